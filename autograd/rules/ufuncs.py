"""The rule for a ufunc that is called by name. `special` has the derivatives."""

from collections.abc import Sequence

from to_static.autograd.rules.special import DERIVATIVES, ONLY_REAL
from to_static.autograd.rules.table import RULES
from to_static.ir import FLOAT64, ConversionError, Value, ops
from to_static.ir.primitives import ufuncs
from to_static.ir.types import COMPLEX128


def _widened(x: Value, is_complex: bool = False) -> Value:
    return ops.cast(x, COMPLEX128 if is_complex or x.dtype.kind == "c" else FLOAT64)


def _ufunc(
    position: int, grads: Sequence[Value | None], out: Sequence[Value], *operands: Value, function: str
) -> Value | None:
    is_complex = any(x.dtype.kind == "c" for x in (*out, *operands))
    derivatives = () if is_complex and function in ONLY_REAL else DERIVATIVES.get(function, ())
    name = function.rpartition(".")[2].lstrip("_")
    if position >= len(derivatives) or (derivative := derivatives[position]) is None:
        which = f" with respect to its argument {position + 1}" if derivatives else ""
        raise ConversionError(
            f"the derivative of `{name}`{which} is not known",
            "Give it one with a `PyLayer`, or compute that argument under `ts.no_grad()`.",
        )
    results = [_widened(x) for x in out]
    slopes = derivative(results if len(out) > 1 else results[0], *map(_widened, operands))
    pairs = zip(grads, slopes if isinstance(slopes, list) else [slopes], strict=True)
    parts = [ops.scale(*(_widened(x, is_complex) for x in (grad, slope))) for grad, slope in pairs if grad is not None]
    total, dtype = sum(parts[1:], parts[0]), operands[position].dtype
    return ops.cast(total if dtype.kind == "c" else ops.real(total), dtype)


RULES[ufuncs.ufunc] = _ufunc
