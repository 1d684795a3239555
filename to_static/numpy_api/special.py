"""`scipy.special`, by name, so that SciPy is not imported."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import Constant, Value, ops
from to_static.numpy_api.conversion import axes_of, inexact, value_of
from to_static.numpy_api.registry import require
from to_static.values.arrays.staged import array_or_scalar


def _unary(name: str, **attributes: Any) -> Callable[[Value], Value]:
    return lambda x: ops.elementwise(name, x, **attributes) if x.dtype.kind == "f" else require(False)  # type: ignore[return-value,func-returns-value]


def _is_flat_at_zero(x: Value) -> bool:
    """Whether its own slope is zero wherever it is, as for a square or a softmax."""
    if (op := x.producer) is None:
        return False
    if op.primitive.name in ("div", "read", "reshape", "transpose", "cast", "identity"):
        return _is_flat_at_zero(op.operands[0])
    if op.primitive.name == "pow":
        return isinstance(power := op.operands[1], Constant) and bool((power.data > 1).all())
    return op.primitive.name == "exp" or (op.primitive.name == "mul" and op.operands[0] is op.operands[1])


def _times(x: Value, logarithm: Value) -> Value:
    """Zero where `x` is, with the logarithm as its slope. An infinite slope times a zero one would be NaN."""
    product = ops.scale(x, logarithm) + 0
    return ops.where(ops.eq(x, 0) & ~(ops.abs(logarithm) < np.inf), 0, product) if _is_flat_at_zero(x) else product


def _times_log(logarithm: Callable[[Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda x, y: ops.where(ops.isnan(y), y, _times(x, logarithm(y)))


def _log_beta(a: Value, b: Value) -> Value:
    return ops.elementwise("gammaln", a) + ops.elementwise("gammaln", b) - ops.elementwise("gammaln", a + b)


def _relative_entropy(x: Value, y: Value) -> Value:
    edge = ops.where(ops.isnan(x + y), x + y, np.inf)
    return ops.where(((x > 0) & (y > 0)) | (ops.eq(x, 0) & (y >= 0)), _times(x, ops.log(x / y)), edge)


UFUNCS: dict[str, Callable[..., Value]] = {
    **{name: _unary(name) for name in "erf erfc erfinv gamma gammaln ndtri expm1 log1p cbrt exp2".split()},
    "psi": _unary("polygamma", order=0),
    "expit": ops.sigmoid,
    "logit": lambda p: ops.log(p / (1 - p)),
    "log_expit": lambda x: -ops.logaddexp(-x, ops.zeros_like(x)),
    "ndtr": lambda x: 0.5 * _unary("erfc")(x * -math.sqrt(0.5)),
    "xlogy": _times_log(ops.log),
    "xlog1py": _times_log(ops.log1p),
    "entr": lambda x: ops.where(x < 0, -np.inf, -_times_log(ops.log)(x, x)),
    "rel_entr": _relative_entropy,
    "betaln": _log_beta,
    "exprel": ops.exprel,
}


def _shifted(x: Any, axis: Any) -> tuple[Value, Value, tuple[int, ...]]:
    # SciPy subtracts and exponentiates in the dtype of a narrow or unsigned integer.
    require((value := value_of(x)).dtype.kind == "f" or value.dtype in (np.int32, np.int64))
    value = inexact(value)
    axes = axes_of(axis, value.ndim)
    peak = ops.stop_gradient(ops.reduce("maximum", value, axes, keepdims=True))
    peak = ops.where(ops.abs(peak) < np.inf, peak, 0)
    return value - peak, peak, axes


def _rejects_empty_matrix() -> bool:
    """Some versions of SciPy fail on the `logsumexp` of nothing over several axes."""
    try:
        sys.modules["scipy.special"].logsumexp(np.empty((0, 0)))
    except (IndexError, ValueError):
        return True
    return False


def logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    shifted, peak, axes = _shifted(a, axis)
    if len(axes) > 1 and _rejects_empty_matrix():
        ops.check(ops.product(ops.shape(shifted)) > 0, IndexError, "too many indices for array")
    result = ops.log(ops.reduce_sum(ops.exp(shifted), axes, keepdims=True)) + peak
    return array_or_scalar(result if keepdims else ops.squeeze(result, axes))


def _logits(x: Any, axis: Any) -> tuple[Value, tuple[int, ...]]:
    shifted, _, axes = _shifted(x, axis)
    has_peak = ops.product([ops.dim(shifted, k) for k in axes]) > 0
    ops.check(has_peak, ValueError, "zero-size array to reduction operation maximum which has no identity")
    return shifted, axes


def softmax(x: Any, axis: Any = None) -> Any:
    shifted, axes = _logits(x, axis)
    weights = ops.exp(shifted)
    total = ops.reduce_sum(weights, axes, keepdims=True)
    # Here SciPy subtracts even an infinite peak, which turns the whole slice into NaN.
    return array_or_scalar(weights / ops.where(total < np.inf, total, np.nan))


def log_softmax(x: Any, axis: Any = None) -> Any:
    shifted, axes = _logits(x, axis)
    return array_or_scalar(shifted - ops.log(ops.reduce_sum(ops.exp(shifted), axes, keepdims=True)))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "logsumexp": logsumexp,
    "softmax": softmax,
    "log_softmax": log_softmax,
}
