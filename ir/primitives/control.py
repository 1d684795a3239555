"""Operations with regions, whose parts `structured` names, and the markers of gradients."""

import functools

from to_static.ir.core import Described, Kind, Operation, Primitive, Program, Resource, Value
from to_static.ir.primitives.shapes import same_type, size_of
from to_static.ir.primitives.signatures import are_arrays, are_indices, are_whole
from to_static.ir.types import BOOL, INT64, is_inexact, is_subtype

UNBOUNDED = 2**62

if_ = Primitive("if", kind=Kind.IF, multiple=True)
for_ = Primitive("for", kind=Kind.FOR, multiple=True)
while_ = Primitive("while", kind=Kind.WHILE, multiple=True)
composite = Primitive("composite", kind=Kind.COMPOSITE, multiple=True)


def _fits_backward(*operands: Value, outputs: int, backward: object, forward: object = None) -> bool:
    if not isinstance(backward, Program) or not are_whole((outputs,), 1, len(operands)):
        return False
    given, inputs = [*operands[:outputs], *operands], operands[outputs : outputs + len(backward.outputs)]
    types_fit = all(is_subtype(x.type, y.type) for x, y in zip(given, backward.inputs))
    takes = len(given) == len(backward.inputs) and types_fit
    return takes and [(x.dtype, x.ndim) for x in inputs] == [(x.dtype, x.ndim) for x in backward.outputs]


def _gradient_types(*operands: Value, outputs: int, inputs: int, follows_arrays: bool = False) -> list[Described]:
    return [(x.dtype, x.sizes) for x in operands[2 * outputs : 2 * outputs + inputs]]


_marker = functools.partial(Primitive, kind=Kind.MARKER, is_folded=False)
_unsaved = functools.partial(_marker, has_gradient=False, is_saved=False)
# Gives its first `outputs` operands unchanged. The rest are the inputs whose gradients the program `backward`
# gives, then whatever else that reads. It takes the cotangents, then every operand. A program `forward`, if any,
# takes the inputs' tangents, then every operand, and gives the outputs' tangents.
custom_gradient = _marker(
    "custom_gradient",
    lambda *operands, outputs, **_: [(x.dtype, x.sizes) for x in operands[:outputs]],
    accepts=_fits_backward,
    multiple=True,
    is_transparent=True,
)


def custom_inputs(op: Operation) -> list[Value]:
    first = op.attributes["outputs"]
    return op.operands[first : first + len(op.attributes["backward"].outputs)]


# Operands: the outputs, their cotangents, the inputs, then values that gradients do not pass.
grad = _unsaved(
    "grad",
    _gradient_types,
    accepts=lambda *xs, outputs, inputs, follows_arrays=False: all(
        is_inexact(x.dtype) for x in xs[: 2 * outputs + inputs]
    ),
    multiple=True,
)
# Gives its first operand, whose tangent is the second. It is impure so that no two are ever merged.
dual = _unsaved(
    "dual", same_type, accepts=lambda x, tangent: are_arrays(x, tangent), reads=Resource.PYTHON, has_gradient=True
)
# The tangents of its first `outputs` operands. The rest are each the result of a `dual`.
tangent = _unsaved(
    "tangent",
    lambda *operands, outputs, **_: [(x.dtype, x.sizes) for x in operands[:outputs]],
    accepts=lambda *operands, outputs, **_: all(is_inexact(x.dtype) for x in operands),
    multiple=True,
)
# In place of a tangent that has no rule. Its `error` is raised if anything turns out to need it.
unknown = _unsaved("unknown", lambda x, error: x.type, accepts=lambda x, error: isinstance(error, Exception))
# Every index below a count at once. What is computed from it is computed for each, and all else just once.
lane = _unsaved("lane", lambda count: (INT64, ()), accepts=lambda count: are_indices(count), reads=Resource.PYTHON)
# Operands: a count, its `lane`, and values. Gives each value for all the indices, along a new first axis.
collect = _unsaved(
    "collect",
    lambda count, index, *values: [(x.dtype, (size_of(count), *x.sizes)) for x in values],
    accepts=lambda count, index, *values: are_indices(count, index),
    multiple=True,
)
# Operands: `outputs` outputs, then inputs. Has the program return what their backward pass needs, and tells `receiver`.
pullback = _unsaved(
    "pullback", lambda *_, **__: [], accepts=lambda *_, outputs, receiver: True, multiple=True, may_raise=True
)
# Whether any later operand was computed from the first, on the path that the run took.
reaches = _unsaved("reaches", lambda *_: (BOOL, ()), accepts=lambda source, *_: True)
# A function's call of itself, whose `callee` is its block. `passes.recursion` removes it once that block is complete.
call = _unsaved("call", multiple=True, may_raise=True)
