"""Sums of exponentials, shifted by their peak so that none overflows."""

from collections.abc import Sequence

import numpy as np

from to_static.ir.core import Value
from to_static.ir.ops.control import repeat
from to_static.ir.ops.elementwise import abs, exp, log, stop_gradient, where
from to_static.ir.ops.indexing import read, update
from to_static.ir.ops.reductions import reduce, reduce_sum
from to_static.ir.ops.shapes import move_axis, reshape, squeeze
from to_static.ir.ops.sizes import dim, shape
from to_static.ir.ops.special import logaddexp


def _finite_peak(x: Value, axes: Sequence[int]) -> Value:
    peak = stop_gradient(reduce("maximum", x, axes, keepdims=True))
    return where(abs(peak) < np.inf, peak, 0)


def _log_total(shifted: Value, axes: Sequence[int]) -> Value:
    return log(reduce_sum(exp(shifted), axes, keepdims=True))


def logsumexp(x: Value, axes: Sequence[int], keepdims: bool = False) -> Value:
    peak = _finite_peak(x, axes)
    result = _log_total(x - peak, axes) + peak
    return result if keepdims else squeeze(result, axes)


def softmax(x: Value, axes: Sequence[int], spreads_infinity: bool = False) -> Value:
    """An infinite element gives NaN: there, or with `spreads_infinity` throughout its slice, as in SciPy."""
    weights = exp(x - _finite_peak(x, axes))
    total = reduce_sum(weights, axes, keepdims=True)
    return weights / where(total < np.inf, total, np.nan) if spreads_infinity else weights * (1 / total)


def log_softmax(x: Value, axes: Sequence[int]) -> Value:
    shifted = x - _finite_peak(x, axes)
    return shifted - _log_total(shifted, axes)


def logcumsumexp(x: Value, axis: int) -> Value:
    def step(i: Value, totals: Value) -> list[Value]:
        return [update(totals, [i + 1], logaddexp(read(totals, [i]), read(totals, [i + 1])))]

    rows = move_axis(x, axis, 0)
    return move_axis(reshape(repeat(dim(rows, 0) - 1, [rows], step)[0], shape(rows)), 0, axis)
