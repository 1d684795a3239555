"""The compiled cores of `scipy.interpolate`. The Python around them is traced from SciPy."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.boundary import current_trace, foreign, traced
from to_static.ir import FLOAT64, INT64, Value, ops
from to_static.ir.ops import splines
from to_static.numpy_api.arguments.conversion import Unsupported, concrete
from to_static.numpy_api.arguments.requirements import numbers, require
from to_static.numpy_api.arguments.shapes import static
from to_static.numpy_api.dispatch import accepts
from to_static.python_api.language import attributes
from to_static.tracing import Arguments, Function, Keywords, is_number, package_of, scalar
from to_static.values import StagedArray, new_array

# What FITPACK does outside the knots.
_EXTRAPOLATES, _GIVES_ZERO, _RAISES, _HOLDS = range(4)


def _vector(item: object) -> Value:
    require((value := numbers(item, FLOAT64)).ndim == 1)
    return value


def _whole(item: object) -> int:
    require(is_number(item) and (number := concrete(item, "a spline's degree or derivative")) == int(number) >= 0)
    return int(number)


def _for_one_curve(coefficients: Value) -> Value:
    """Without an axis of size 1, the loop over the points can use vectors."""
    return ops.squeeze(coefficients, [-1]) if coefficients.sizes[-1] == 1 else coefficients


def _piecewise(c: object, x: object, points: object, nu: object, extrapolate: object, out: StagedArray) -> None:
    coefficients, breaks, flag = numbers(c), _vector(x), bool(concrete(extrapolate))
    require(coefficients.ndim == 3)
    ops.check(
        ops.same(ops.dim(coefficients, 1) + 1, ops.dim(breaks, 0)), ValueError, "x and c have incompatible shapes"
    )
    degree = static(ops.dim(coefficients, 0), "a spline's degree") - 1
    values = splines.piecewise_polynomial(
        _for_one_curve(coefficients), breaks, _vector(points), degree, _whole(nu), flag
    )
    out.assign(ops.reshape(values, out.sizes))


def _in_basis(knots: Value, coefficients: Value, points: Value, degree: int, order: int, extrapolates: bool) -> Value:
    count = ops.dim(knots, 0) - degree - 1
    are_consistent = ops.as_value(count > degree) & (ops.dim(coefficients, 0) >= count)
    ops.check(are_consistent, ValueError, "Knots, coefficients and degree are inconsistent.")
    return splines.b_spline(knots, _for_one_curve(coefficients), points, degree, order, extrapolates)


def _b_spline(t: object, c: object, k: object, points: object, nu: object, extrapolate: object) -> StagedArray:
    require((coefficients := numbers(c, FLOAT64)).ndim == 2)
    flag = bool(concrete(extrapolate))
    values = _in_basis(_vector(t), coefficients, _vector(points), _whole(k), _whole(nu), flag)
    return new_array(ops.reshape(values, [ops.dim(values, 0), ops.dim(coefficients, 1)]))


def _splev(x: object, tck: object, der: object = 0, ext: object = 0) -> StagedArray:
    require(isinstance(tck, tuple | list) and len(tck) == 3)
    assert isinstance(tck, tuple | list)
    knots, coefficients, given = _vector(tck[0]), ops.expand_dims(_vector(tck[1]), [1]), numbers(x, FLOAT64)
    degree, order, outside = _whole(tck[2]), _whole(der), _whole(ext)
    require(order <= degree <= 5 and outside <= (_RAISES if order else _HOLDS))
    points, (low, high) = ops.flatten(given), (ops.read(knots, [k]) for k in (degree, ops.dim(knots, 0) - degree - 1))
    ops.check(ops.dim(points, 0) > 0, ValueError, "Invalid input data")
    is_outside = (points < low) | (points > high)
    if outside == _RAISES:
        ops.check(~ops.reduce("maximum", is_outside), ValueError, "Found x value not in the domain")
    points = ops.clip(points, low, high) if outside == _HOLDS else points
    values = ops.flatten(_in_basis(knots, coefficients, points, degree, order, True))
    return new_array(
        ops.reshape(ops.where(is_outside, 0, values) if outside == _GIVES_ZERO else values, ops.shape(given))
    )


def _fitted_spline(spline: object, x: object, nu: object = 0, ext: object = None) -> object:
    """Its own source takes a lock, which only FITPACK needs."""
    require(ext is None and ops.settled(ops.size(numbers(x)) > 0) is not False)
    return _splev(x, attributes.get(spline, "_eval_args"), nu, attributes.get(spline, "ext"))


def _collocate(x: object, t: object, k: object, band: StagedArray, offset: object) -> None:
    """The basis at each point is a row of a matrix. `band` is LAPACK's form of it for `gbsv`, transposed."""
    points, degree = _vector(x), _whole(k)
    first, basis = splines.b_spline_basis(_vector(t), points, degree, 0)
    columns = ops.expand_dims(first, [1]) + ops.iota(degree + 1)
    diagonals = 2 * degree + _whole(offset) + ops.expand_dims(ops.iota(ops.dim(points, 0)), [1]) - columns
    is_inside = ops.reduce("minimum", (diagonals >= 0) & (diagonals < band.sizes[1]) & (columns < band.sizes[0]))
    ops.check(is_inside, np.linalg.LinAlgError, "Colocation matrix is singular.")
    band.assign(ops.scatter(band.value, [columns, diagonals], ops.cast(ops.stack(basis, 1), band.dtype)))


def _find_interval(t: object, k: object, x: object, previous: object, extrapolate: object) -> object:
    """Its caller has made sure that the point is within the knots."""
    first, _ = splines.b_spline_basis(_vector(t), ops.flatten(numbers(x, FLOAT64)), _whole(k), 0)
    return scalar(ops.read(first, [0]) + _whole(k), True)


def _basis_at(t: object, k: object, x: object, interval: object, nu: object = 0) -> StagedArray:
    _, basis = splines.b_spline_basis(_vector(t), ops.flatten(numbers(x, FLOAT64)), _whole(k), _whole(nu))
    return new_array(ops.concat(basis, 0))


def _solve_banded(below: object, above: object, band: object, sides: object, **_: bool) -> tuple[object, ...]:
    """LAPACK's `dgbsv`. Its callers here use neither the factors nor what it overwrites."""
    matrix, low = numbers(band, FLOAT64), _whole(below)
    matrix = ops.narrow(matrix, 0, low, ops.dim(matrix, 0) - low)
    solved, info = ops.banded_solve(matrix, numbers(sides, FLOAT64), low, _whole(above))
    return None, None, new_array(solved), scalar(ops.cast(info, INT64), True)


# By the module that has each, and its path there.
_CORES: dict[tuple[str, str], Function] = {
    ("_ppoly", "evaluate"): _piecewise,
    ("_dierckx", "evaluate_spline"): _b_spline,
    ("_dierckx", "_coloc"): _collocate,
    ("_dierckx", "find_interval"): _find_interval,
    ("_dierckx", "evaluate_all_bspl"): _basis_at,
    ("_fitpack_impl", "splev"): _splev,
    ("_fitpack2", "UnivariateSpline.__call__"): _fitted_spline,
}


def _found(module: str, path: str) -> Any:
    item: object = sys.modules.get(f"scipy.interpolate.{module}")
    for name in path.split("."):
        item = getattr(item, name, None)
    return item


def _find_routines(real: Function, names: object, arrays: Sequence[object]) -> tuple[Function]:
    require(names == ("gbsv",) and all(numbers(array).dtype == FLOAT64 for array in arrays))
    return (_solve_banded,)


def _sparing(real: Function, *arguments: object, **keywords: object) -> object:
    """What the solver may overwrite is never read again."""
    require(keywords.get("overwrite_ab") is True)
    return traced(real, *arguments, **{**keywords, "overwrite_ab": False, "overwrite_b": False})


# For calls of `scipy.linalg`, by the function that makes them and the one that it calls.
_ADAPTERS: dict[tuple[str, str], Function] = {
    ("make_interp_spline", "get_lapack_funcs"): _find_routines,
    ("__init__", "solve_banded"): _sparing,
}


def _adapter(function: Function, name: str) -> Function | None:
    if package_of(function) != "scipy" or not any(name == callee for _, callee in _ADAPTERS):
        return None
    location, namespace = current_trace().call_chain()[-1]
    is_inside = str(namespace.get("__name__")).startswith("scipy.interpolate.")
    adapter = _ADAPTERS.get((location.function, name)) if is_inside else None
    return adapter and functools.partial(adapter, function)


def call(function: Function, arguments: Arguments, keywords: Keywords) -> object:
    """NotImplemented for any other call."""
    name, trace = foreign.name_of(function), current_trace()
    ours = next((ours for key, ours in _CORES.items() if key[1].endswith(name) and _found(*key) is function), None)
    ours = ours or _adapter(function, name)
    if ours is None or not trace.policy.enters_libraries or not accepts(ours, len(arguments), *keywords):
        return NotImplemented
    trace.has_entered_library = True
    try:
        return NotImplemented if foreign.holds_foreign((arguments, keywords)) else ours(*arguments, **keywords)
    except Unsupported:
        return NotImplemented
