"""Twins of small compiled helpers that SciPy's and NumPy's Python calls. They are traced like users' code.

One that does not take its arguments gives NotImplemented, and the function around it is then called on the host.
"""

import functools
import math
from typing import Any

import numpy as np

from to_static.tracing import Function, Role, declare

declare(__name__, Role.TRACED)

# `np.pad`'s names for the ways in which `scipy.ndimage` extends a line, in the order of its codes.
_EXTENSIONS = "edge", "wrap", "symmetric", "reflect", "constant", "wrap", "constant"


def _rotation(f: Any, g: Any) -> tuple[float, float, float]:
    """LAPACK's plane rotation: `c` is never negative, and `r` has the sign of `f`."""
    f, g = float(f), float(g)
    if g == 0:
        return 1.0, 0.0, f
    if f == 0:
        return 0.0, math.copysign(1.0, g), abs(g)
    r = math.copysign(math.hypot(f, g), f)
    return f / r, g / r, r


def _complex_rotation(f: Any, g: Any) -> tuple[float, complex, complex]:
    f, g = complex(f), complex(g)
    if g == 0:
        return 1.0, 0j, f
    length = math.hypot(abs(f), abs(g))
    phase = 1 + 0j if f == 0 else f / abs(f)
    return abs(f) / length, phase * g.conjugate() / length, phase * length


def _single_rotation(f: Any, g: Any) -> tuple[float, ...]:
    return tuple(float(np.float32(part)) for part in _rotation(np.float32(f), np.float32(g)))


def _single_complex_rotation(f: Any, g: Any) -> tuple[float, complex, complex]:
    c, s, r = _complex_rotation(np.complex64(f), np.complex64(g))
    return float(np.float32(c)), complex(np.complex64(s)), complex(np.complex64(r))


def _linear_filter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """The transposed direct form, which keeps one delay for each coefficient after the first."""
    dtype = np.result_type(b, a, x, *([] if zi is None else [zi]))
    if dtype.char not in "fdFD" or x.ndim == 0 or (zi is not None and zi.ndim != x.ndim):
        return NotImplemented
    order, signal = max(len(a), len(b)), np.moveaxis(x, axis, 0).astype(dtype)
    if a[0] == 0:
        raise ValueError("BUG: filter coefficient a[0] == 0 not supported yet")
    ahead, back, result = np.zeros(order, dtype), np.zeros(order, dtype), np.empty(signal.shape, dtype)
    ahead[: len(b)], back[: len(a)] = b.astype(dtype) / dtype.type(a[0]), a.astype(dtype) / dtype.type(a[0])
    delays = np.zeros((order, *signal.shape[1:]), dtype)
    if zi is not None:
        if zi.shape[axis] != order - 1:
            raise ValueError("Unexpected shape for zi")
        delays[:-1] = np.moveaxis(zi, axis, 0)
    for n in range(len(signal)):
        result[n] = delays[0] + ahead[0] * signal[n]
        for k in range(1, order):
            delays[k - 1] = delays[k] + ahead[k] * signal[n] - back[k] * result[n]
    filtered = np.moveaxis(result, 0, axis).copy()
    return filtered if zi is None else (filtered, np.moveaxis(delays[:-1], 0, axis).copy())


def _correlate_lines(given: Any, weights: Any, axis: int, output: Any, mode: int, value: Any, origin: int) -> Any:
    if output.dtype.kind != "f":
        return NotImplemented
    lines, before = np.moveaxis(given, axis, -1).astype(np.float64), len(weights) // 2 + origin
    size, total = lines.shape[-1], np.zeros(lines.shape)
    if size > 0:
        positions = np.arange(-before, size + len(weights) - 1 - before)
        extended = lines[..., _folded(positions, size, _EXTENSIONS[mode])]
        if _EXTENSIONS[mode] == "constant":
            extended = np.where((positions >= 0) & (positions < size), extended, value)
        for k in range(len(weights)):
            total += weights[k] * extended[..., k : k + size]
    output[...] = np.moveaxis(total, -1, axis)
    return None


def _average_lines(given: Any, size: int, axis: int, output: Any, mode: int, value: Any, origin: int) -> Any:
    return _correlate_lines(given, np.full(size, 1 / size), axis, output, mode, value, origin)


def _folded(positions: Any, size: int, extension: str) -> Any:
    if extension == "wrap":
        return positions % size
    if extension == "symmetric":
        return np.minimum(positions % (2 * size), (-1 - positions) % (2 * size))
    if extension == "reflect":
        return np.minimum(positions % max(2 * size - 2, 1), -positions % max(2 * size - 2, 1))
    return np.clip(positions, 0, size - 1)


def _distance(metric: str, gaps: Any, p: Any) -> Any:
    if metric == "minkowski":
        return _distance("chebyshev", gaps, p) if p == np.inf else np.linalg.vector_norm(gaps, ord=p, axis=-1)
    if metric == "euclidean":
        return np.linalg.norm(gaps, axis=-1)
    if metric == "chebyshev":
        return np.fmax(np.abs(gaps), 0).max(axis=-1, initial=0)
    return (gaps * gaps if metric == "sqeuclidean" else np.abs(gaps)).sum(axis=-1)


def _distances(metric: str, x: Any, y: Any = None, w: Any = None, out: Any = None, p: Any = 2.0) -> Any:
    """Row by row, so that no table of all the differences is ever made."""
    x = np.asarray(x)
    if w is not None or out is not None or x.ndim != 2 or x.dtype.kind == "c" or not isinstance(p, int | float):
        return NotImplemented
    x, start = x.astype(np.float64), 0
    if y is not None:
        y = np.asarray(y).astype(np.float64)
        table = np.empty((len(x), len(y)))
        for row in range(len(x)):
            table[row] = _distance(metric, x[row] - y, p)
        return table
    pairs = np.empty(len(x) * (len(x) - 1) // 2)
    for row in range(len(x) - 1):
        pairs[start : start + len(x) - row - 1] = _distance(metric, x[row] - x[row + 1 :], p)
        start += len(x) - row - 1
    return pairs


def _pair_distances(metric: str, x: Any, w: Any = None, out: Any = None, p: Any = 2.0) -> Any:
    return _distances(metric, x, None, w, out, p)


def _fill_square(table: Any, pairs: Any) -> None:
    start = 0
    for row in range(len(table)):
        table[row, row + 1 :] = table[row + 1 :, row] = pairs[start : start + len(table) - row - 1]
        start += len(table) - row - 1


def _fill_pairs(table: Any, pairs: Any) -> None:
    start = 0
    for row in range(len(table)):
        pairs[start : start + len(table) - row - 1] = table[row, row + 1 :]
        start += len(table) - row - 1


def _toeplitz(c: Any, r: Any = None) -> Any:
    """SciPy's own walks backwards out of a view."""
    column = np.asarray(c)
    row = column.conj() if r is None else np.asarray(r)
    if column.ndim != 1 or row.ndim != 1:
        return NotImplemented
    return np.concatenate((column[::-1], row[1:]))[
        len(column) - 1 - np.arange(len(column))[:, None] + np.arange(len(row))
    ]


def _circulant(c: Any) -> Any:
    column = np.asarray(c)
    steps = np.arange(column.size)
    return column[steps[:, None] - steps] if column.ndim == 1 else NotImplemented


class _Broadcast:
    """NumPy's own Python asks it only for the shape."""

    def __init__(self, *items: Any) -> None:
        first = np.broadcast_arrays(*items)[0]
        self.shape, self.size, self.ndim = first.shape, first.size, first.ndim


class _Converter:
    """For plain arrays and numbers, which need no wrapping."""

    def __init__(self, *items: Any) -> None:
        self.items = items
        self.scalar_input = tuple([np.ndim(item) == 0 and not isinstance(item, np.ndarray) for item in items])

    def __getitem__(self, position: int) -> Any:
        return self.as_arrays()[position]

    def as_arrays(self, subok: bool = True, pyscalars: str = "convert_if_no_array") -> tuple[Any, ...]:
        are_pythons = [type(item) in (int, float, complex) for item in self.items]
        keeps = pyscalars == "preserve" or (pyscalars != "convert" and not all(are_pythons))
        return tuple([x if keeps and is_pythons else np.asarray(x) for x, is_pythons in zip(self.items, are_pythons)])

    def result_type(self, *, extra_dtype: Any = None, ensure_inexact: bool = False) -> Any:
        extras = [*([] if extra_dtype is None else [extra_dtype]), *([0.0] if ensure_inexact else [])]
        return np.result_type(*self.as_arrays(pyscalars="preserve"), *extras)

    def wrap(self, array: Any, /, *, to_scalar: bool | None = None) -> Any:
        is_scalar = all(self.scalar_input) if to_scalar is None else to_scalar
        return np.asarray(array)[()] if is_scalar and np.ndim(array) == 0 else np.asarray(array)


def _unwrap(p: Any, jump: Any, period: Any, *, signature: object, axis: int) -> Any:
    """NumPy keeps its Python for the dtypes that have no loop."""
    return np.lib._function_base_impl._unwrap_fallback(p, jump, period, axis)  # type: ignore[attr-defined]


_METRICS = "euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski"
# By name. Those that f2py made have the word that it puts first, and a ufunc may have no module.
TWINS: dict[str, Function] = {
    "function dlartg": _rotation,
    "function zlartg": _complex_rotation,
    "function slartg": _single_rotation,
    "function clartg": _single_complex_rotation,
    "scipy.signal._sigtools._linear_filter": _linear_filter,
    "scipy.ndimage._nd_image.uniform_filter1d": _average_lines,
    "._unwrap": _unwrap,
    "numpy.broadcast": _Broadcast,
    "scipy.ndimage._nd_image.correlate1d": _correlate_lines,
    **{f"scipy.spatial._distance_pybind.cdist_{name}": functools.partial(_distances, name) for name in _METRICS},
    **{f"scipy.spatial._distance_pybind.pdist_{name}": functools.partial(_pair_distances, name) for name in _METRICS},
    "scipy.spatial.distance._copy_array_if_base_present": lambda a: a,
    "scipy.spatial._distance_wrap.to_squareform_from_vector_wrap": _fill_square,
    "scipy.spatial._distance_wrap.to_vector_from_squareform_wrap": _fill_pairs,
    "scipy.linalg._special_matrices.toeplitz": _toeplitz,
    "scipy.linalg._special_matrices.circulant": _circulant,
    "numpy._core._multiarray_umath._array_converter": _Converter,
}
