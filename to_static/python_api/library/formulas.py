"""A distribution of `scipy.stats` at any point. Its formulas are traced from SciPy, and used only on its support."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.boundary import current_trace
from to_static.ir import FLOAT64, Value, ops
from to_static.numpy_api.arguments.conversion import value_of
from to_static.numpy_api.arguments.requirements import require
from to_static.values import array_or_scalar

TAILS = "cdf", "logcdf", "sf", "logsf"


class Formulas:
    """The private methods of a distribution, for these shape parameters."""

    def __init__(self, distribution: Any, shapes: Sequence[Value]) -> None:
        self.distribution, self.shapes = distribution, shapes

    def _call(self, name: str, *points: Value) -> Any:
        given = [array_or_scalar(value) for value in (*points, *self.shapes)]
        method = getattr(type(self.distribution), name)
        return current_trace().operators.trace_into(method, self.distribution, *given)

    def at(self, name: str, x: Value) -> Value:
        return value_of(self._call(f"_{name}", x), FLOAT64)

    def holds(self, name: str, *points: Value) -> Value:
        return value_of(self._call(name, *points), bool)

    def support(self) -> list[Value]:
        return [value_of(end, FLOAT64) for end in self._call("_get_support")]


def _real(x: Value) -> Value:
    return ops.cast(x, FLOAT64)


def _promoted(operation: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    dtype = np.result_type(a.dtype, b.dtype)
    return operation(ops.cast(a, dtype), ops.cast(b, dtype))


def _beyond(name: str, is_above: Value) -> Value:
    """What a tail's probability is outside the support."""
    never, surely = (-np.inf, 0.0) if name.startswith("log") else (0.0, 1.0)
    return ops.where(is_above, *((surely, never) if name.endswith("cdf") else (never, surely)))


def of_continuous(formulas: Formulas, name: str, x: Value, centre: Value, spread: Value) -> Value:
    shifted = _promoted(ops.sub, x, centre)
    z = _real(_promoted(ops.div, shifted if shifted.dtype.kind == "f" else _real(shifted), spread))
    inside, is_valid = formulas.at(name, z), formulas.holds("_argcheck") & (_real(spread) > 0) & ~ops.isnan(z)
    if name in TAILS:
        low, high = formulas.support()
        result = ops.where((low < z) & (z < high), inside, _beyond(name, z >= high))
    elif name == "pdf":
        result = ops.where(formulas.holds("_support_mask", z), inside / _real(spread), 0.0)
    else:
        logarithm = _real(ops.log(spread if spread.dtype.kind == "f" else _real(spread)))
        result = ops.where(formulas.holds("_support_mask", z), inside - logarithm, -np.inf)
    return ops.where(is_valid, result, np.nan)


def of_discrete(formulas: Formulas, name: str, x: Value, centre: Value, _: Value) -> Value:
    k, (low, high) = _real(_promoted(ops.sub, x, centre)), formulas.support()
    inside, is_valid = formulas.at(name, k), formulas.holds("_argcheck")
    inside = inside if name.startswith("log") else ops.clip(inside, 0.0, 1.0)
    if name in TAILS:
        result = ops.where((low <= k) & (k < high), inside, _beyond(name, k >= high))
        # Here SciPy lets the end of the support outweigh a bad parameter.
        is_valid = is_valid | (k >= high) if name == "logcdf" else is_valid
    else:
        is_possible = (low <= k) & (k <= high) & ops.eq(ops.floor(k), k)
        result = ops.where(is_possible, inside, -np.inf if name == "logpmf" else 0.0)
    return ops.where(is_valid & ~ops.isnan(k), result, np.nan)


def quantile(formulas: Formulas, name: str, q: Value, centre: Value, spread: Value) -> Value:
    require(q.dtype == FLOAT64 or q.dtype.kind != "f")
    q, (first, last) = _real(q), formulas.support()[:: 1 if name == "ppf" else -1]
    # Some formulas raise at the ends.
    inside = formulas.at(name, ops.where((q > 0) & (q < 1), q, 0.5))
    standard = ops.where(ops.eq(q, 0), first, ops.where(ops.eq(q, 1), last, inside))
    is_valid = formulas.holds("_argcheck") & (_real(spread) > 0) & (q >= 0) & (q <= 1)
    return ops.where(is_valid, standard * _real(spread) + _real(centre), np.nan)
