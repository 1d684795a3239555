"""`scipy.special`, by name, so that SciPy is not imported."""

import sys
from collections.abc import Callable

import numpy as np

from to_static.ir import Value, ops
from to_static.numpy_api.arguments.conversion import value_of
from to_static.numpy_api.arguments.kinds import Array, Axes, Operand
from to_static.numpy_api.arguments.promotion import inexact
from to_static.numpy_api.arguments.shapes import axes_of
from to_static.numpy_api.functions.registry import require
from to_static.tracing import Function
from to_static.values import array_or_scalar


def _real(x: Value) -> Value:
    require(x.dtype.kind == "f")
    return x


def _unary(name: str) -> Callable[[Value], Value]:
    return lambda x: ops.elementwise(name, _real(x))


# These fuse with their neighbours, and every backend has them. Any other ufunc is called by its name.
UFUNCS: dict[str, Callable[..., Value]] = {
    **{name: _unary(name) for name in "erf erfc erfinv gamma gammaln ndtri expm1 log1p cbrt exp2".split()},
    "psi": lambda x: ops.elementwise("polygamma", _real(x), order=0),
    "expit": ops.sigmoid,
    "logit": lambda p: ops.log(p / (1 - p)),
    "log_expit": ops.log_sigmoid,
    "ndtr": lambda x: ops.normal_cdf(_real(x)),
    "xlogy": lambda x, y: ops.x_log_y(_real(x), y),
    "xlog1py": lambda x, y: ops.x_log_y(_real(x), y, ops.log1p),
    "entr": ops.entropy,
    "rel_entr": ops.relative_entropy,
    "exprel": ops.exprel,
}


def _rejects_empty_matrix() -> bool:
    """Some versions of SciPy fail on the `logsumexp` of nothing over several axes."""
    try:
        sys.modules["scipy.special"].logsumexp(np.empty((0, 0)))
    except (IndexError, ValueError):
        return True
    return False


def _logits(x: Operand, axis: Axes) -> tuple[Value, tuple[int, ...]]:
    # SciPy subtracts and exponentiates in the dtype of a narrow or unsigned integer.
    require((value := value_of(x)).dtype.kind == "f" or value.dtype in (np.int32, np.int64))
    return inexact(value), axes_of(axis, value.ndim)


def logsumexp(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    x, axes = _logits(a, axis)
    if len(axes) > 1 and _rejects_empty_matrix():
        ops.check(ops.size(x) > 0, IndexError, "too many indices for array")
    return array_or_scalar(ops.logsumexp(x, axes, keepdims))


def _with_peak(x: Operand, axis: Axes) -> tuple[Value, tuple[int, ...]]:
    ops.require_elements("maximum", *(logits := _logits(x, axis)))
    return logits


FUNCTIONS: dict[str, Function] = {
    "logsumexp": logsumexp,
    "softmax": lambda x, axis=None: array_or_scalar(ops.softmax(*_with_peak(x, axis), spreads_infinity=True)),
    "log_softmax": lambda x, axis=None: array_or_scalar(ops.log_softmax(*_with_peak(x, axis))),
}
