"""Random draws from a NumPy or Python generator, which is given by its `id` and moves on as it would in Python."""

import _ctypes
import math
from typing import Any

import numpy as np

from to_static.ir.core import Described, Primitive, Resource, Value
from to_static.ir.primitives.elementwise import _unary, bounds_of
from to_static.ir.primitives.shapes import size_of
from to_static.ir.primitives.signatures import are_arrays, are_indices

# The three classes of generator: NumPy's Generator, its RandomState, and Python's Random.
GENERATOR, LEGACY, PYTHON = "generator", "legacy", "python"
Options = tuple[tuple[str, object], ...]


def generator_at(identity: object) -> Any:
    return _ctypes.PyObj_FromPtr(int(identity))  # type: ignore[call-overload]


def _integers(generator: Any, source: str, shape: list[int], low: np.ndarray, high: np.ndarray) -> object:
    if source == PYTHON:
        return int(low) + generator._randbelow(int(high) - int(low) + 1)
    if source == GENERATOR:
        return generator.integers(low, high, shape, low.dtype, endpoint=True)
    end = high.astype(object if high.dtype.itemsize == 8 else np.int64) + 1
    return generator.randint(low, end, shape, low.dtype)


def _order(generator: Any, source: str, shape: list[int]) -> object:
    positions = np.array(np.broadcast_to(np.arange(shape[-1]), shape), order="C")
    return generator.permuted(positions, axis=-1) if len(shape) > 1 else (generator.shuffle(positions), positions)[1]


def _drawn(
    generator: Any, source: str, method: str, shape: list[int], /, *given: np.ndarray, **options: object
) -> object:
    if method == "integers":
        return _integers(generator, source, shape, *given)
    if method == "order":
        return _order(generator, source, shape)
    if source == PYTHON:
        return getattr(generator, method)(*((0.0, 1.0) if method == "gauss" else map(int, given)))
    if method == "subset":
        return generator.choice(int(given[0]), shape, replace=False, **options)
    is_of_rows = method in ("multinomial", "multivariate_hypergeometric")
    return getattr(generator, method)(*(x[()] for x in given), size=shape[:-1] if is_of_rows else shape, **options)


def _draw(
    identity: np.ndarray, *rest: np.ndarray, source: str, method: str, arity: int, dtype: np.dtype, options: Options
) -> np.ndarray:
    shape = [int(size) for size in rest[arity:]]
    return np.asarray(_drawn(generator_at(identity), source, method, shape, *rest[:arity], **dict(options)), dtype)


def _type(identity: Value, *rest: Value, arity: int, dtype: np.dtype, **_: object) -> Described:
    return dtype, tuple(map(size_of, rest[arity:]))


def _bounds(identity: Value, *rest: Value, method: str, **_: object) -> tuple[int, int] | None:
    if method in ("order", "subset"):
        return 0, max(bounds_of(rest[-1 if method == "order" else 0])[1] - 1, 0)
    return (bounds_of(rest[0])[0], bounds_of(rest[1])[1]) if method == "integers" else None


# The operands are the generator, `arity` parameters and the result's sizes. A parameter is valid, and is a scalar or
# has those sizes. `method` is the generator's own, or one of these:
#   integers   from the first parameter to the second, both included
#   order      the positions along the last axis, shuffled
#   subset     distinct numbers below the parameter
# `multinomial` and `multivariate_hypergeometric` fill the last axis from a vector of parameters.
draw = Primitive(
    "draw",
    _type,
    _draw,
    lambda identity, *rest, arity, **_: are_indices(identity, *rest[arity:]) and all(map(are_arrays, rest)),
    reads=Resource.PYTHON,
    writes=Resource.PYTHON,
    bounds=_bounds,
    is_folded=False,
    is_saved=False,
)


def _exp_of_c(x: float) -> float:
    try:
        return math.exp(x)
    except OverflowError:
        return math.inf


# C's `exp`, whose last bit vector code does not match.
exp_of_c = _unary("exp_of_c", np.vectorize(_exp_of_c, otypes=[np.float64]), "f", is_costly=True, is_saved=False)
