"""The hash and the equality of keys. Hashes are CPython's, since they decide the order of a set."""

import dataclasses
import functools
import operator
import sys
from typing import Any

import numpy as np

from to_static.boundary import classes, current_trace, traced
from to_static.boundary.cupy_names import cupy_raises
from to_static.ir import FLOAT64, INT64, Constant, ConversionError, Value, ops
from to_static.numpy_api.arguments.conversion import concrete, index_of
from to_static.tracing import Staged, StagedScalar, is_number, is_users_class, scalar, settle
from to_static.tracing.markers import Choice, type_of
from to_static.values import condition_of
from to_static.values.arrays.staged import is_cupys
from to_static.values.containers.pools import row_of

_UINT64 = np.dtype(np.uint64)
_BITS, _MODULUS = 61, np.uint64(2**61 - 1)
# The primes of xxHash, by which a tuple mixes its items.
_PRIME_1, _PRIME_2, _PRIME_5 = map(np.uint64, (11400714785074694791, 14029467366897019727, 2870177450012600261))
_IN_PLACE_OF_MINUS_ONE = 1546275796


def require_hashable(key: object) -> None:
    if is_cupys(key):
        cupy_raises("hashing an array")
    is_array = isinstance(key, Staged) and issubclass(type_of(key), np.ndarray)
    if is_array or type(key).__hash__ is None:
        raise TypeError(f"unhashable type: '{'numpy.' * is_array}{type_of(key).__name__}'")
    for part in key if isinstance(key, tuple) else ():
        require_hashable(part)


def _rotated(x: Value, by: Value | np.uint64, width: int) -> Value:
    return ops.elementwise("shl", x, by) | ops.elementwise("shr", x, np.uint64(width) - by)


def _signed(magnitude: Value, is_negative: Value) -> Value:
    result = ops.where(is_negative, -(positive := ops.cast(magnitude, INT64)), positive)
    return _never_minus_one(result)


def _never_minus_one(hash: Value, instead: int = -2) -> Value:
    return ops.where(ops.eq(hash, -1), instead, hash)


def _of_integer(x: Value) -> Value:
    wide = x if x.dtype == _UINT64 else ops.cast(x, INT64)
    magnitude = ops.cast(ops.abs(wide), _UINT64)
    folded = (magnitude & _MODULUS) + ops.elementwise("shr", magnitude, np.uint64(_BITS))
    return _signed(ops.where(folded >= _MODULUS, folded - _MODULUS, folded), wide < 0)


def _not_a_key(_: str) -> ConversionError:
    cause = "NaN is used as a key, which Python finds again only if it is the very same object"
    return ConversionError(cause, "Leave NaN out first.")


def _of_float(x: Value) -> Value:
    """The number times a power of two is an integer, and such a power only rotates it modulo 2**61 - 1."""
    x = ops.untracked(ops.cast(x, FLOAT64))
    ops.check(ops.eq(x, x), _not_a_key, "")
    is_ordinary = ops.is_finite(x) & ops.ne(x, 0.0)
    size = ops.where(is_ordinary, ops.abs(x), 1.0)
    shift = 55 - ops.cast(ops.elementwise("floor", ops.elementwise("log2", size)), INT64)
    for part in (shift // 2, shift - shift // 2):
        size = size * ops.elementwise("exp2", ops.cast(part, FLOAT64))
    rotated = _rotated(ops.cast(ops.cast(size, INT64), _UINT64), ops.cast(-shift % _BITS, _UINT64), _BITS) & _MODULUS
    special = ops.where(ops.eq(x, 0.0), 0, ops.as_value(sys.hash_info.inf))
    return _signed(ops.where(is_ordinary, ops.cast(rotated, INT64), special), x < 0)


def _of_tuple(items: tuple[object, ...]) -> Value:
    total: Value = Constant(_PRIME_5)
    for item in items:
        total = _rotated(total + ops.cast(hash_of(item), _UINT64) * _PRIME_2, np.uint64(31), 64) * _PRIME_1
    total = total + (np.uint64(len(items)) ^ _PRIME_5 ^ np.uint64(3527539))
    return _never_minus_one(ops.cast(total, INT64), _IN_PLACE_OF_MINUS_ONE)


def _of_instance(key: object) -> Value:
    trace, method = current_trace(), type(key).__hash__
    if dataclasses.is_dataclass(key) and getattr(getattr(method, "__code__", None), "co_filename", "") == "<string>":
        fields = (x.name for x in dataclasses.fields(key) if (x.compare if x.hash is None else x.hash))
        return _of_tuple(tuple(trace.operators.attribute(key, name) for name in fields))
    if (own := classes.special_method(key, "__hash__")) is not None:
        return _never_minus_one(ops.as_value(index_of(own())))
    if (row := row_of(key)) is not None:
        # Python hashes its address, so any order of such keys is one that Python might have.
        return ops.as_value(row.index)
    trace.policy.share(trace.heap.sites_of(key))
    return ops.as_value(hash(concrete(key, "a dict key or set member")))


def hash_of(key: Any) -> Value:
    if isinstance(key, Choice):
        return ops.as_value(index_of(settle(lambda option: scalar(hash_of(option), True), key)))
    require_hashable(key)
    if isinstance(key, StagedScalar) or (is_number(key) and key != key):
        x = key.value if isinstance(key, StagedScalar) else Constant(key)
        if x.dtype.kind == "c":
            return _never_minus_one(_of_float(ops.real(x)) + _of_float(ops.imag(x)) * sys.hash_info.imag)
        return _of_integer(x) if x.dtype.kind in "biu" else _of_float(x)
    if isinstance(key, tuple) and type(key).__hash__ is tuple.__hash__:
        return _of_tuple(key)
    if is_users_class(type(key)) and not isinstance(key, (*classes.UNCHANGING, str, int, float)):
        return _of_instance(key)
    return ops.as_value(hash(concrete(key, "a dict key or set member")))


def are_equal(first: object, second: object) -> ops.Condition:
    if first is second:
        return True
    if isinstance(first, Choice) or isinstance(second, Choice):
        return condition_of(settle(lambda a, b: scalar(ops.as_value(are_equal(a, b)), True), first, second))
    if type(first).__eq__ is type(second).__eq__ is tuple.__eq__ and isinstance(first, tuple):
        if not isinstance(second, tuple) or len(first) != len(second):
            return False
        return functools.reduce(operator.and_, map(ops.as_value, map(are_equal, first, second)), ops.as_value(True))
    if is_number(first) != is_number(second) and isinstance(second if is_number(first) else first, tuple | str | None):
        return False
    return condition_of(traced(operator.eq, first, second))
