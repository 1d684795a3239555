"""The rule for a ufunc that is called by name. `special` has the derivatives."""

from collections.abc import Sequence

import numpy as np

from to_static.autograd.rules.special import DERIVATIVES, ONLY_REAL
from to_static.autograd.rules.table import FORWARD_RULES, RULES, Tangents, summed
from to_static.ir import FLOAT64, ConversionError, Value, ops
from to_static.ir.primitives import ufuncs
from to_static.ir.types import COMPLEX128


def _widened(x: Value, is_complex: bool = False) -> Value:
    return ops.cast(x, COMPLEX128 if is_complex or x.dtype.kind == "c" else FLOAT64)


def _slopes(position: int, out: Sequence[Value], operands: Sequence[Value], function: str) -> list[Value]:
    """Of each result, by one operand."""
    is_complex = any(x.dtype.kind == "c" for x in (*out, *operands))
    derivatives = () if is_complex and function in ONLY_REAL else DERIVATIVES.get(function, ())
    name = function.rpartition(".")[2].lstrip("_")
    if position >= len(derivatives) or (derivative := derivatives[position]) is None:
        which = f" with respect to its argument {position + 1}" if derivatives else ""
        raise ConversionError(
            f"the derivative of `{name}`{which} is not known",
            "Give it one with a `PyLayer`, or compute that argument under `ts.no_grad()`. Or use `ts.custom_jvp`.",
        )
    results = [_widened(x) for x in out]
    slopes = derivative(results if len(out) > 1 else results[0], *map(_widened, operands))
    return [_widened(slope, is_complex) for slope in (slopes if isinstance(slopes, list) else [slopes])]


def _times(change: Value, slope: Value, dtype: np.dtype) -> Value:
    product = ops.scale(ops.cast(change, slope.dtype), slope)
    return ops.cast(product if dtype.kind == "c" else ops.real(product), dtype)


def _ufunc(position: int, grads: Tangents, out: Sequence[Value], *operands: Value, function: str) -> Value | None:
    pairs = zip(grads, _slopes(position, out, operands, function), strict=True)
    return summed(_times(grad, slope, operands[position].dtype) for grad, slope in pairs if grad is not None)


def _tangent(tangents: Tangents, out: Sequence[Value], *operands: Value, function: str) -> Tangents:
    slopes = [(t, _slopes(k, out, operands, function)) for k, t in enumerate(tangents) if t is not None]
    return [summed(_times(t, each[k], y.dtype) for t, each in slopes) for k, y in enumerate(out)]


RULES[ufuncs.ufunc], FORWARD_RULES[ufuncs.ufunc] = _ufunc, _tangent
