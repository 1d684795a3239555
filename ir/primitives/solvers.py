"""Triangular, LU and banded solves. None raises: a singular matrix gives infinities, or says so in a result."""

import numpy as np

from to_static.ir.core import Conditions, Described, Primitive, Value
from to_static.ir.primitives.linalg import are_matrices, can_solve, thin_size
from to_static.ir.primitives.shapes import equal, same_type, shape_of
from to_static.ir.primitives.signatures import are_whole
from to_static.ir.types import INT64, is_half


def _suit_lapack(*matrices: Value) -> bool:
    return are_matrices(*matrices) and not is_half(matrices[0].dtype)


def _substituted(a: np.ndarray, b: np.ndarray, lower: bool, unit: bool) -> np.ndarray:
    x = np.array(b)
    for k in range(a.shape[-1]) if lower else reversed(range(a.shape[-1])):
        solved = slice(k) if lower else slice(k + 1, None)
        x[..., k, :] -= (a[..., k, None, solved] @ x[..., solved, :])[..., 0, :]
        if not unit:
            x[..., k, :] /= a[..., k, k, None]
    return x


def _lu(a: np.ndarray) -> list[np.ndarray]:
    packed, pivots = np.array(a), np.zeros(min(a.shape), np.int64)
    for k in range(len(pivots)):
        # LAPACK measures a complex pivot in this way.
        pivots[k] = k + np.argmax(abs(packed[k:, k].real) + abs(packed[k:, k].imag))
        packed[[k, pivots[k]]] = packed[[pivots[k], k]]
        if packed[k, k] != 0:
            packed[k + 1 :, k] /= packed[k, k]
        packed[k + 1 :, k + 1 :] -= packed[k + 1 :, k, None] * packed[k, k + 1 :]
    return [packed, pivots]


def _banded_solve(band: np.ndarray, b: np.ndarray, below: int, above: int, definite: bool) -> list[np.ndarray]:
    import scipy.linalg  # Only programs that use its functions need SciPy.

    if not b.size:
        return [np.array(b), np.zeros((), np.int64)]
    general, hermitian = scipy.linalg.get_lapack_funcs(("gbsv", "pbsv"), (band,))
    found = (
        hermitian(band[above:], b, lower=True)
        if definite
        else general(below, above, np.pad(band, ((below, 0), (0, 0))), b)
    )
    return [found[-2], np.asarray(found[-1], np.int64)]


def _is_band(band: Value, b: Value, below: int, above: int, definite: bool) -> bool:
    return _suit_lapack(band, b) and band.ndim == 2 and are_whole((below, above), 0, 2**20) and type(definite) is bool


def _band_fits(band: Value, b: Value, below: int, above: int, definite: bool) -> Conditions:
    rows, columns = shape_of(band)
    return (rows > below + above, rows <= below + above + 1, *equal([columns], shape_of(b)[:1]))


def _lu_types(a: Value) -> list[Described]:
    return [same_type(a), (INT64, (thin_size(a),))]


# Only the one triangle is read, and with `unit` not its diagonal.
triangular_solve = Primitive(
    "triangular_solve",
    lambda a, b, **_: same_type(b),
    _substituted,
    lambda a, b, lower, unit: _suit_lapack(a, b) and type(lower) is type(unit) is bool,
    can_solve,
)
# Of one matrix: both factors in one array, and the row that each row was swapped with in turn.
lu = Primitive("lu", _lu_types, _lu, lambda a: _suit_lapack(a) and a.ndim == 2, multiple=True)
# `band[above + i - j, j]` is the entry at `[i, j]`. The second result is LAPACK's `info`, which is positive for a
# matrix that is singular, or that is not `definite` as promised.
banded_solve = Primitive(
    "banded_solve",
    lambda band, b, **_: [same_type(b), (INT64, ())],
    _banded_solve,
    _is_band,
    _band_fits,
    multiple=True,
)
