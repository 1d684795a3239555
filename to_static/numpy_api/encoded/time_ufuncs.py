"""Arithmetic and comparisons of dates and durations. NaT spreads as NaN does."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import FLOAT64, INT64, Value, ops
from to_static.numpy_api.arguments.conversion import Unsupported, value_of
from to_static.numpy_api.encoded import access
from to_static.numpy_api.encoded.operands import converted, example, is_ordered, outcome, truncated
from to_static.numpy_api.encoded.units import NAT, checked, in_unit, is_nat
from to_static.numpy_api.functions.registry import require
from to_static.numpy_api.functions.ufuncs import store_result
from to_static.values import StagedArray, array_or_scalar, items_of
from to_static.values.arrays.encoded import Encoded, from_values
from to_static.values.arrays.encodings import is_time

Rule = Callable[..., Value]


def _any_nat(*ticks: Value) -> Value:
    return functools.reduce(operator.or_, map(is_nat, ticks))


def _spreading(rule: Rule) -> Rule:
    return lambda *ticks: ops.where(_any_nat(*ticks), NAT, rule(*ticks))


def _skipping(rule: Rule) -> Rule:
    return lambda a, b: ops.where(is_nat(a), b, ops.where(is_nat(b), a, rule(a, b)))


def _comparing(rule: Rule) -> Rule:
    return lambda a, b: rule(a, b) & ~_any_nat(a, b)


def _scaling(rule: Rule) -> Rule:
    """By a float."""
    return lambda a, b: ops.where(is_nat(a), NAT, truncated(rule(ops.cast(a, FLOAT64), b)))


def _dividing(rule: Rule, otherwise: int, by_duration: bool = True) -> Rule:
    def divide(a: Value, b: Value) -> Value:
        fails = (_any_nat(a, b) if by_duration else is_nat(a)) | ops.eq(b, 0)
        return ops.where(fails, otherwise, rule(a, ops.where(fails, 1, b)))

    return divide


def _towards_zero(a: Value, b: Value) -> Value:
    return a // b + ops.cast(ops.ne(a % b, 0) & ops.ne(a < 0, b < 0), INT64)


def _ratio(a: Value, b: Value) -> Value:
    return ops.where(_any_nat(a, b), np.nan, ops.cast(a, FLOAT64) / ops.cast(b, FLOAT64))


def _times_integer(a: Value, b: Value) -> Value:
    return checked("mul", a, b, is_nat(a))


# By ufunc, and by what its loop takes: "t" for a date or a duration, "i" for an integer and "f" for a float.
_RULES: dict[tuple[np.ufunc, str], Rule] = {
    (np.add, "tt"): lambda a, b: checked("add", a, b, _any_nat(a, b)),
    (np.subtract, "tt"): lambda a, b: checked("sub", a, b, _any_nat(a, b)),
    (np.multiply, "ti"): _times_integer,
    (np.multiply, "it"): lambda a, b: _times_integer(b, a),
    (np.multiply, "tf"): _scaling(ops.mul),
    (np.multiply, "ft"): lambda a, b: _scaling(ops.mul)(b, a),
    **{(ufunc, "ti"): _dividing(_towards_zero, NAT, by_duration=False) for ufunc in (np.divide, np.floor_divide)},
    **{(ufunc, "tf"): _scaling(ops.div) for ufunc in (np.divide, np.floor_divide)},
    (np.divide, "tt"): _ratio,
    (np.floor_divide, "tt"): _dividing(ops.floordiv, 0),
    (np.remainder, "tt"): _dividing(ops.mod, NAT),
    (np.negative, "t"): _spreading(ops.neg),
    (np.positive, "t"): lambda a: a,
    (np.absolute, "t"): _spreading(ops.abs),
    (np.maximum, "tt"): _spreading(ops.maximum),
    (np.minimum, "tt"): _spreading(ops.minimum),
    (np.fmax, "tt"): _skipping(ops.maximum),
    (np.fmin, "tt"): _skipping(ops.minimum),
    (np.equal, "tt"): _comparing(ops.eq),
    (np.not_equal, "tt"): lambda a, b: ops.ne(a, b) | _any_nat(a, b),
    (np.less, "tt"): _comparing(operator.lt),
    (np.less_equal, "tt"): _comparing(operator.le),
    (np.greater, "tt"): _comparing(operator.gt),
    (np.greater_equal, "tt"): _comparing(operator.ge),
    (np.isnat, "t"): is_nat,
    (np.isnan, "t"): is_nat,
    (np.isfinite, "t"): lambda a: ~is_nat(a),
}


def _in_loop(item: object, own: np.dtype, dtype: np.dtype) -> Value:
    if is_time(own):
        return in_unit(converted(item, own)[0], own, dtype)
    return ops.cast(value_of(item), INT64 if is_time(dtype) else dtype)


def apply(ufunc: np.ufunc, *operands: object, out: Any = None) -> Any:
    require(len(operands) == ufunc.nin and ufunc.nout == 1 and all(items_of(item) is None for item in operands))
    own = [np.asarray(example(item)).dtype for item in operands]
    require(all(dtype.kind in "Mmbiuf" for dtype in own) and any(map(is_time, own)))
    require(isinstance(out, StagedArray | None) or (isinstance(out, Encoded) and out.is_array))
    try:
        outcome(ufunc, *operands, out=out)
    except TypeError:
        if ufunc in (np.equal, np.not_equal):  # As operators they may yet have an answer.
            raise Unsupported from None
        raise
    *taken, dtype = ufunc.resolve_dtypes((*own, None))
    kinds = "".join("t" if is_time(each) else each.kind for each in taken)
    require((ufunc, kinds) in _RULES)
    value = _RULES[ufunc, kinds](*map(_in_loop, operands, own, taken))
    if not is_time(dtype):
        is_new = out is None
        require(not isinstance(out, Encoded))
        return array_or_scalar(value, is_ordered(*operands)) if is_new else store_result(ufunc.__name__, value, out)
    result = from_values(np.ndarray if value.ndim else dtype.type, dtype, [value], is_ordered(*operands))
    if out is None:
        return result
    require(isinstance(out, Encoded) and value.ndim <= len(out.sizes))
    access.set_item(out, ..., from_values(np.ndarray, dtype, [value]))
    return out
