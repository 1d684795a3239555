"""Operations with regions, and the `grad` marker. The executors run these themselves.

`if (condition)` has two blocks, which yield its results.

`for` and `while` share one layout, and differ in whether the count bounds the loop:
    operands   count, condition, *initial
    arguments  index, *carried
    yields     condition, *carried
    results    trips, *final
"""

from __future__ import annotations

from typing import Any

from to_static.ir.core import Primitive, Value
from to_static.ir.types import BOOL

UNBOUNDED = 2**62


def _structural(*_: Any, **__: Any) -> Any:
    raise TypeError("this operation has no kernel")


def _gradient_types(*operands: Value, outputs: int, inputs: int, follows_arrays: bool = False) -> Any:
    return [(x.dtype, x.sizes) for x in operands[2 * outputs : 2 * outputs + inputs]]


def _leading_types(*operands: Value, outputs: int, backward: Any) -> Any:
    return [(x.dtype, x.sizes) for x in operands[:outputs]]


if_ = Primitive("if", _structural, _structural, multiple=True)
for_ = Primitive("for", _structural, _structural, multiple=True)
while_ = Primitive("while", _structural, _structural, multiple=True)
LOOPS = (for_, while_)
# A named group of operations, such as `softmax`; decomposing it inlines its one block.
composite = Primitive("composite", _structural, _structural, multiple=True)
# A backend may add operations with regions of its own, which passes leave as they are.
STRUCTURED = (if_, for_, while_, composite)
# Gives its first `outputs` operands unchanged. The rest are the inputs whose gradients the program `backward`
# gives, then whatever else that reads. It takes the cotangents, then every operand.
custom_gradient = Primitive("custom_gradient", _leading_types, _structural, multiple=True)
# Operands: the outputs, their cotangents, the inputs, then values that gradients do not pass.
grad = Primitive("grad", _gradient_types, _structural, multiple=True)
# Whether any later operand was computed from the first, on the path that the run took.
reaches = Primitive("reaches", lambda *_: (BOOL, ()), _structural)
