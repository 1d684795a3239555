"""SciPy's solvers: the quick ways to call some, and the equation that each one's answer satisfies."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from to_static.autograd import tape
from to_static.boundary import current_trace, foreign, traced
from to_static.boundary.declarations import qualified_name
from to_static.boundary.host import source_site
from to_static.ir import FLOAT64, ConversionError, Value, ops
from to_static.ir.types import is_inexact
from to_static.numpy_api.arguments.conversion import holds_staged, value_of
from to_static.numpy_api.functions.registry import signature_of
from to_static.python_api.language import expressions
from to_static.python_api.library import implicit, integrals, trajectories
from to_static.python_api.library.implicit import as_solution, solve_all, solve_each
from to_static.tracing import Arguments, Keywords, StandIn, Thunk, family_of, scalar, settle
from to_static.values import array_or_scalar

_BRACKETING = "brentq", "brenth", "ridder", "bisect"
_FITTING = "lsqr", "lsmr"
_KRYLOV = "cg", "cgs", "bicg", "bicgstab", "gmres", "qmr", "minres", "tfqmr", *_FITTING
# The others take an `args` that is no tuple for one argument.
_UNPACK_LISTS = "newton", "fixed_point", "fminbound", "least_squares"
_NAMES = {
    **dict.fromkeys(
        (*_BRACKETING, "toms748", "newton", "fixed_point", "fsolve", "root", "root_scalar"), "scipy.optimize"
    ),
    **dict.fromkeys(("minimize", "minimize_scalar", "fminbound", "brent", "golden", "least_squares"), "scipy.optimize"),
    **dict.fromkeys(_KRYLOV, "scipy.sparse.linalg"),
    **dict.fromkeys(("quad", "solve_ivp"), "scipy.integrate"),
}


class _Problem:
    """The arguments of one call, by name."""

    def __init__(self, function: Any, given: inspect.BoundArguments) -> None:
        self.name, self.passed = function.__name__, set(given.arguments)
        given.apply_defaults()
        self.given = given.arguments
        self.function, extra = next(iter(self.given.values())), self.given.get("args", ())
        self.extra = tuple(extra) if isinstance(extra, list) and self.name in _UNPACK_LISTS else extra
        self.extra = self.extra if isinstance(self.extra, tuple) else (self.extra,)

    def at(self, x: Value, is_weak: bool = False, keeps_rank: bool = False) -> Value:
        argument = scalar(x, True) if is_weak else implicit.new_array(x) if keeps_rank else array_or_scalar(x)
        answer = traced(self.function, argument, *self.extra, **self.given.get("kwargs") or {})
        return value_of(
            answer[0] if any(self.given.get(k) is True for k in ("jac", "fprime", "fprime2")) else answer, x.dtype
        )

    def at_number(self, x: Value) -> Value:
        """As a compiled core reads the answer."""
        return value_of(traced(float, traced(self.function, scalar(x, True), *self.extra)))

    def like(self, x: Value) -> Value:
        return ops.reshape(self.at(x), ops.shape(x))


def _changed(item: object, change: Callable[[Value], Value], name: str) -> Any:
    """A number or an array, with another gradient, or with none if that cannot be had."""

    def each(item: object) -> object:
        if not isinstance(item, StandIn) or not is_inexact(item.dtype):
            return item
        trace = current_trace()
        with trace.attempt() as attempt:
            try:
                return family_of(item).like(item, change(item.value))
            except ConversionError:
                attempt.undo()
        # Newton's steps, which are traced, come to the same gradient.
        return item if name == "newton" else family_of(item).like(item, implicit.without_gradient(item.value, name))

    return settle(each, item)


def _first_changed(result: object, change: Callable[[Any], object]) -> object:
    return settle(lambda x: (change(x[0]), *x[1:]) if type(x) is tuple else change(x), result)


def _root(problem: _Problem, result: object) -> object:
    name, given = problem.name, problem.given
    if name == "newton" and given["disp"] is not True and "maxiter" in problem.passed:
        return result  # It may have been stopped early on purpose, and Newton's own steps lead to the same gradient.
    residual = problem.at_number if name in _BRACKETING else problem.like
    residual = (lambda x: problem.like(x) - x) if name == "fixed_point" else residual
    solve = solve_all if name in ("fixed_point", "fsolve", "root") else solve_each

    def change(x: object) -> object:
        return _changed(x, lambda value: as_solution(_with_sizes(value, given.get("x0")), residual, solve, name), name)

    def each(result: Any) -> object:
        if isinstance(result, dict):
            key = "x" if name == "root" else "root"
            return _with_items(result, **{key: change(expressions.item(result, key))})
        if type(result) is tuple and isinstance(result[1], dict) and "root" in result[1]:
            return (x := change(result[0])), _with_items(result[1], root=x)
        return _first_changed(result, change)

    return settle(each, result)


def _with_sizes(x: Value, start: object) -> Value:
    """What a host call gives has unknown sizes."""
    return ops.reshape(x, [ops.size(value_of(start))]) if x.ndim == 1 and x.type.size is None else x


def _with_items(report: object, **items: object) -> object:
    for key, item in items.items():
        expressions.set_item(item, report, key)
    return report


def _minimum(problem: _Problem, result: object) -> object:
    name, given = problem.name, problem.given
    is_many = name in ("minimize", "least_squares")
    if is_many and (problem.passed & {"bounds", "constraints", "loss"}):
        return result
    cost = (lambda x: ops.reduce_sum(problem.at(x) ** 2) / 2) if name == "least_squares" else problem.at
    slope = implicit.slope_of(cost)
    bounds = (given["x1"], given["x2"]) if name == "fminbound" else None if is_many else given.get("bounds")

    def residual(x: Value) -> Value:
        """A search ends within its tolerance of a bound that it presses on."""
        result = slope(x)
        tolerances = given.get("xtol"), (given.get("options") or {}).get("xatol"), given.get("tol"), 1e-5
        near = 2 * value_of(next(item for item in tolerances if item is not None), x.dtype) + 1e-7 * ops.abs(x)
        for k in () if bounds is None else (0, 1):
            bound = value_of(expressions.item(bounds, k), x.dtype)
            result = ops.where(ops.abs(x - bound) <= near, x - bound, result)
        return result

    def change(x: object) -> object:
        return _changed(
            x, lambda value: as_solution(_with_sizes(value, given.get("x0")), residual, solve_all, name), name
        )

    def at(x: object, value: object, function: Callable[[Value], Value]) -> object:
        return settle(
            lambda x: _changed(value, lambda y: implicit.as_value_at(y, function, value_of(x, y.dtype)), name), x
        )

    def each(result: Any) -> object:
        if type(result) is tuple:
            return (x := change(result[0])), at(x, result[1], cost), *result[2:]
        if not isinstance(result, dict):
            return change(result)
        x, key = change(expressions.item(result, "x")), "cost" if name == "least_squares" else "fun"
        return _with_items(result, x=x, **{key: at(x, expressions.item(result, key), cost)})

    return settle(each, result)


def _linear(problem: _Problem, result: object) -> object:
    name, given, library = problem.name, problem.given, sys.modules["scipy.sparse.linalg"]
    if name == "minres" and "shift" in problem.passed:
        return result

    def times(matrix: object, x: Value, how: str = "matvec") -> Value:
        product = traced(traced(getattr, traced(library.aslinearoperator, matrix), how), implicit.new_array(x))
        return value_of(product, x.dtype)

    def residual(x: Value) -> Value:
        misfit = times(given["A"], x) - ops.flatten(value_of(given["b"], x.dtype))
        if name not in _FITTING:
            return misfit
        moved = x if given["x0"] is None else x - value_of(given["x0"], x.dtype)
        return times(given["A"], misfit, "rmatvec") + value_of(given["damp"], x.dtype) ** 2 * moved

    def solve(grad: Value, product: implicit.Linear) -> Value:
        piece = None if given.get("M") is None else implicit.Piece(functools.partial(times, given["M"]), grad)
        options = {"restart": given["restart"]} if "restart" in given else {}
        method = name if name in ("cg", "bicgstab", "gmres") else "cg" if name in _FITTING else "gmres"
        return implicit.solve_by(
            method, options, None if piece is None else lambda v: piece.pull(v, v)[1][0], grad, product
        )

    def each(result: Any) -> object:
        def solved() -> object:
            return _changed(result[0], lambda x: as_solution(x, residual, solve, name), name)

        if not problem.passed & {"maxiter", "iter_lim"}:
            return solved(), *result[1:]
        # A solver that was told to stop early means its steps.
        if name in _FITTING:
            return result
        return expressions.if_expression(result[1], lambda: result[0], solved), result[1]

    return settle(each, result)


def _quad_options(problem: _Problem) -> Keywords:
    named = problem.passed - {"func", "a", "b", "args", "full_output", "complex_func"}
    return {name: item for name, item in problem.given.items() if name in named}


def _integral(problem: _Problem, result: object) -> object:
    options = _quad_options(problem)
    if problem.given["complex_func"] or holds_staged(options.get("wvar")):
        return result

    def change(value: Value) -> Value:
        ends = [value_of(problem.given[end], FLOAT64) for end in "ab"]
        return integrals.with_leibniz_rule(value, problem.at_number, ends, options)

    def without_error(result: Any) -> object:
        """The estimate of the error is a constant."""
        error = _changed(result[1], ops.stop_gradient, "quad")
        return _changed(result[0], change, "quad"), error, *result[2:]

    return settle(lambda result: without_error(result) if type(result) is tuple else result, result)


def _quickly(function: Any, problem: _Problem) -> object:
    given = problem.given
    if problem.name not in (*_BRACKETING, "quad") or given["full_output"] or given.get("complex_func"):
        return NotImplemented
    if not foreign.holds_users_code(problem.function) or foreign.holds_foreign(tuple(given.values())):
        return NotImplemented
    if problem.name == "quad":
        return integrals.integral(function, problem.at_number, (given["a"], given["b"]), _quad_options(problem))
    return integrals.root(function, problem.at_number, (given["a"], given["b"]), given)


def call(function: Any, arguments: Arguments, keywords: Keywords, otherwise: Thunk) -> object:
    """`otherwise` makes the call in the usual way. NotImplemented for any other function."""
    name = getattr(function, "__name__", "")
    if name not in _NAMES or not qualified_name(function).startswith(_NAMES[name]) or not inspect.isfunction(function):
        return NotImplemented
    if vars(sys.modules[_NAMES[name]]).get(name) is not function:
        return NotImplemented
    try:
        problem = _Problem(function, signature_of(function).bind(*arguments, **keywords))
    except TypeError:
        return NotImplemented
    is_wanted = tape.mode.follows_arrays and tape.mode.enabled and not current_trace().solvers_begun
    if name == "solve_ivp":
        with (
            trajectories.watched(problem.given["t_span"], problem.given["y0"])
            if is_wanted
            else contextlib.nullcontext()
        ):
            return otherwise()
    if (result := _quickly(function, problem)) is NotImplemented:
        if name in (*_BRACKETING, "quad"):
            current_trace().policy.on_host.add(source_site(name))
        result = otherwise()
    if not is_wanted:
        return result
    if name in _KRYLOV or name == "quad":
        return (_integral if name == "quad" else _linear)(problem, result)
    return (
        _minimum if name in ("minimize", "minimize_scalar", "fminbound", "brent", "golden", "least_squares") else _root
    )(problem, result)
