"""Sums of exponentials, shifted by their peak so that none overflows."""

from collections.abc import Sequence

import numpy as np

from to_static.ir.core import Constant, Value
from to_static.ir.ops.control import repeat
from to_static.ir.ops.elementwise import abs, eq, exp, log, ne, stop_gradient, where
from to_static.ir.ops.indexing import narrow, pad, read, take_along, update
from to_static.ir.ops.reductions import reduce, reduce_sum
from to_static.ir.ops.shapes import broadcast, expand_dims, full, iota, move_axis, reshape, squeeze, stack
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


def alignment_likelihood(logs: Value, labels: Value, frames: Value, lengths: Value, blank: int) -> Value:
    """Connectionist temporal classification: the logarithm of the total chance of the paths that spell each label.

    `logs` is `[time, batch, classes]`. The states are the labels, with a blank before, between and after.
    """
    (count, batch, _), width = shape(logs), 2 * dim(labels, 1) + 1
    sizes, place, nothing = [batch, width], iota(width), Constant(-np.inf, logs.dtype)
    states = update(full(sizes, blank, labels.dtype), [None, (1, dim(labels, 1), 2)], labels)

    def before(x: Value, by: int, fill: Value) -> Value:
        return reshape(narrow(pad(x, 1, by, 0, "constant", [fill, fill]), 1, 0, width), sizes)

    may_skip = ne(states, before(states, 2, Constant(blank, labels.dtype))) & eq(place % 2, 1)

    def step(t: Value, old: Value) -> list[Value]:
        old = reshape(old, sizes)
        ways = stack([old, before(old, 1, nothing), where(may_skip, before(old, 2, nothing), nothing)])
        new = _log_sum_or_nothing(ways) + take_along(read(logs, [t]), states, 1)
        return [where(expand_dims(t < frames, [1]), new, old)]

    (last,) = repeat(count, [broadcast(where(eq(place, 0), 0, nothing), sizes)], step)
    ends = expand_dims(2 * lengths, [1])
    return _log_sum_or_nothing(
        move_axis(where(eq(place, ends) | eq(place, ends - 1), reshape(last, sizes), nothing), 1, 0)
    )


def _log_sum_or_nothing(x: Value) -> Value:
    """Over the first axis. Where all are -inf, so is the result, and it has no slope."""
    is_possible = reduce("maximum", x, [0]) > -np.inf
    return where(is_possible, logsumexp(where(is_possible, x, 0), [0]), -np.inf)
