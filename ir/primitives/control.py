"""Operations with regions, whose parts `structured` names, and the markers of gradients."""

import functools

from to_static.ir.core import Described, Kind, Primitive, Program, Value
from to_static.ir.primitives.signatures import are_whole
from to_static.ir.types import BOOL, is_inexact, is_subtype

UNBOUNDED = 2**62

if_ = Primitive("if", kind=Kind.IF, multiple=True)
for_ = Primitive("for", kind=Kind.FOR, multiple=True)
while_ = Primitive("while", kind=Kind.WHILE, multiple=True)
composite = Primitive("composite", kind=Kind.COMPOSITE, multiple=True)


def _fits_backward(*operands: Value, outputs: int, backward: object) -> bool:
    if not isinstance(backward, Program) or not are_whole((outputs,), 1, len(operands)):
        return False
    given, inputs = [*operands[:outputs], *operands], operands[outputs : outputs + len(backward.outputs)]
    types_fit = all(is_subtype(x.type, y.type) for x, y in zip(given, backward.inputs))
    takes = len(given) == len(backward.inputs) and types_fit
    return takes and [(x.dtype, x.ndim) for x in inputs] == [(x.dtype, x.ndim) for x in backward.outputs]


def _gradient_types(*operands: Value, outputs: int, inputs: int, follows_arrays: bool = False) -> list[Described]:
    return [(x.dtype, x.sizes) for x in operands[2 * outputs : 2 * outputs + inputs]]


_marker = functools.partial(Primitive, kind=Kind.MARKER, is_folded=False)
# Gives its first `outputs` operands unchanged. The rest are the inputs whose gradients the program `backward`
# gives, then whatever else that reads. It takes the cotangents, then every operand.
custom_gradient = _marker(
    "custom_gradient",
    lambda *operands, outputs, backward: [(x.dtype, x.sizes) for x in operands[:outputs]],
    accepts=_fits_backward,
    multiple=True,
    is_transparent=True,
)
# Operands: the outputs, their cotangents, the inputs, then values that gradients do not pass.
grad = _marker(
    "grad",
    _gradient_types,
    accepts=lambda *xs, outputs, inputs, follows_arrays=False: all(
        is_inexact(x.dtype) for x in xs[: 2 * outputs + inputs]
    ),
    multiple=True,
    has_gradient=False,
    is_saved=False,
)
# Whether any later operand was computed from the first, on the path that the run took.
reaches = _marker("reaches", lambda *_: (BOOL, ()), accepts=lambda source, *_: True, has_gradient=False, is_saved=False)
# A function's call of itself, whose `callee` is its block. `passes.recursion` removes it once that block is complete.
call = _marker("call", multiple=True, may_raise=True, has_gradient=False, is_saved=False)
