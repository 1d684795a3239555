"""`quad` and the bracketing root finders, whose compiled cores call a function of one number."""

import functools
import importlib
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.boundary import call_on_host, current_trace
from to_static.executor.cpu.runtime.crossing import of_one_number
from to_static.ir import FLOAT64, ArrayType, Block, Constant, ConversionError, Value, ops
from to_static.python_api.library import callbacks
from to_static.python_api.library.implicit import Piece, alarm, attached
from to_static.tracing import Arguments, Function, Keywords

Scalar = Callable[[Value], Value]
# An input with more numbers than this has all their integrals taken together.
_MOST_SEPARATE = 16
_ODD_FRACTION = 1 / math.e
_SINGULAR = (
    "the integrand of `quad` is infinite at an end that moves with what is differentiated",
    "Change the variable of integration, so that the ends are fixed.",
)
_WHY = "its core is compiled code; the function that it is given is compiled"


class _NotANumber(Exception):
    """SciPy's core does not look for one."""


class _OfOneNumber:
    def __init__(self, program: callbacks.Subprogram) -> None:
        self.program = program

    @functools.cached_property
    def entry(self) -> Callable[..., float]:
        return of_one_number(self.program.run)

    def bound(self, captured: Sequence[object]) -> Callable[[float], float]:
        return functools.partial(self.entry, *map(np.asarray, captured))


def _compiled(function: Scalar) -> tuple[_OfOneNumber, list[Value]] | None:
    """None if it changes anything, or always raises."""
    twins = callbacks.compiled([lambda block, _: [function(block.add_argument(ArrayType(FLOAT64)))]])
    (program,) = twins.programs
    if twins.state.forms or program.has_effects or not program.program.outputs:
        return None
    return _OfOneNumber(program), list(map(callbacks.as_array, twins.captured))


def _staged(values: Sequence[Value]) -> list[object]:
    return [callbacks.as_argument(value) for value in values]


def integral(routine: Function, function: Scalar, ends: Arguments, options: Keywords) -> Any:
    """NotImplemented where the general way must be taken."""
    if (found := _compiled(function)) is None:
        return NotImplemented
    twin, captured = found

    def run(a: float, b: float, *values: object, **options: object) -> object:
        return routine(twin.bound(values), a, b, **options)

    return call_on_host(run, (*ends, *_staged(captured)), options, (0.0, 0.0), name="quad", pure=True, why=_WHY)


def root(routine: Any, function: Scalar, ends: Arguments, options: Keywords) -> Any:
    """SciPy's wrapper costs more for each call than the function does, so it is run only to word an error."""

    def checked(x: Value) -> Value:
        ops.check(~ops.isnan(y := function(x)), lambda _: _NotANumber(), "")
        return y

    name = routine.__name__
    core = getattr(routine.__globals__.get("_zeros"), f"_{name}", None)
    if (found := _compiled(checked)) is None:
        return NotImplemented
    twin, captured = found

    def run(a: float, b: float, xtol: float, rtol: float, maxiter: int, disp: bool, *values: object) -> object:
        compiled = twin.bound(values)
        if core is not None and xtol > 0 and rtol >= least:
            try:
                return core(compiled, a, b, xtol, rtol, maxiter, (), False, disp)
            except (_NotANumber, TypeError):
                pass
        return routine(functools.partial(_or_nan, compiled), a, b, xtol=xtol, rtol=rtol, maxiter=maxiter, disp=disp)

    least = float(4 * np.finfo(float).eps)
    settings = [options[key] for key in ("xtol", "rtol", "maxiter", "disp")]
    return call_on_host(run, (*ends, *settings, *_staged(captured)), {}, 0.0, name=name, pure=True, why=_WHY)


def _or_nan(function: Callable[[float], float], x: float) -> float:
    try:
        return function(x)
    except _NotANumber:
        return math.nan


def with_leibniz_rule(value: Value, function: Scalar, ends: Sequence[Value], options: Keywords) -> Value:
    """The gradient of an integral is the integral of the gradient, and the integrand at each end that moves."""
    piece, is_weighted = Piece(function, value), options.get("weight") is not None
    moving = [k for k, end in enumerate(ends) if end.block is not None]
    if is_weighted and moving:
        raise ConversionError("the ends of a weighted integral have no gradient")

    def at_end(end: Value, other: Value) -> list[Value]:
        """The limit from inside, and whether it grows without bound."""
        length = ops.where(ops.is_finite(other), other - end, ops.sign(other) * (1 + ops.abs(end)))
        nearest = end + ops.sign(length) * (4e-16 * ops.abs(end) + 1e-300)
        limit, further = (piece.at(x) for x in (nearest, nearest + 1e-8 * length))
        room = 1e-2 * (ops.abs(further) + ops.abs(value / length))
        return [limit, ops.cast(ops.is_infinite(limit) | (ops.abs(limit) - ops.abs(further) > room), FLOAT64)]

    def backward(grad: Value) -> list[Value]:
        parts = [ops.cast(grad * _integrated(piece, x, value, ends, options), x.dtype) for x in piece.inputs]
        for k in moving:
            inside = functools.partial(at_end, ends[k], ends[1 - k])
            limit, is_singular = ops.cond(ops.is_finite(ends[k]), inside, lambda: [Constant(0.0)] * 2)
            parts += [grad * limit * (2 * k - 1), is_singular]
        return parts

    per_end = [x for k in moving for x in (ops.identity(ends[k]), alarm(ends[k], *_SINGULAR))]
    return attached(value, [*piece.inputs, *per_end], backward)


def _integrated(piece: Piece, wanted: Value, like: Value, ends: Sequence[Value], options: Keywords) -> Value:
    """Each input has a call of its own, so that those whose gradient nobody needs cost nothing."""
    block = Block()

    def run() -> None:
        y, (_, slope) = piece.pull(block.add_argument(like.type), None, [wanted])
        block.yields = [y, slope]

    if not callbacks.apart(run, block).survives:
        raise ConversionError("the gradient of this integrand always raises")
    captured = list(dict.fromkeys([wanted, *block.captures()]))
    program = callbacks.Subprogram(block, captured, "integrand")
    program.require_gradient()
    may_jump = piece.may_jump() or options.get("points") is not None

    def integrate(*values: Any) -> object:
        return _integrate(program, may_jump, *values)

    given = *_staged(ends), options, *_staged(list(map(callbacks.as_array, captured)))
    sample = np.zeros([0] * wanted.ndim, wanted.dtype)
    total = call_on_host(integrate, given, {}, sample, name="quad", pure=True, may_raise=False, why=_WHY)
    current_trace().needs_objects = True
    return ops.reshape(total.value, ops.shape(wanted))


def _integrate(
    program: callbacks.Subprogram, may_jump: bool, a: Any, b: Any, options: Keywords, x: Any, *rest: Any
) -> Any:
    library, x, a, b = importlib.import_module("scipy.integrate"), np.asarray(x), float(a), float(b)
    slope = functools.cache(lambda t: np.ravel(program.run(x, *rest, t)[1]))
    guided = _with_breaks(lambda t: program.run(x, *rest, t)[0], a, b, options)
    if x.size > _MOST_SEPARATE and options.get("weight") is None:
        total = library.quad_vec(slope, a, b, points=guided.get("points"))[0]
    else:
        complex_func = x.dtype.kind == "c"
        total = [
            library.quad(lambda t, k=k: slope(t)[k], a, b, complex_func=complex_func, **guided)[0]
            for k in range(x.size)
        ]
    total = np.array(total, x.dtype).reshape(x.shape)
    if may_jump:

        def by(method: Function, at: Any) -> Any:
            return method(lambda t: program.run(at, *rest, t)[0], a, b, **options)

        with warnings.catch_warnings(action="ignore"):
            # Split elsewhere, it may miss a narrow peak.
            (plain, error), (uneven, other) = by(library.quad, x), by(_unevenly, x)
            method = _unevenly if abs(plain - uneven) <= 10 * (error + other) + 1e-3 * abs(plain) else library.quad
            _require_no_moving_jump(functools.partial(by, method), x, total)
    return total


def _with_breaks(function: Function, a: float, b: float, options: dict[str, Any]) -> Keywords:
    """The options, with the parts that the integrand needed: its slope may be zero wherever `quad` looks first."""
    if options.get("weight") is not None or not math.isfinite(b - a) or a == b:
        return options
    report = importlib.import_module("scipy.integrate").quad(function, a, b, full_output=True, **options)[2]
    breaks = np.sort(report["alist"][: report["last"]])[1:]
    return {**options, "points": breaks, "limit": options.get("limit", 50) + len(breaks)} if len(breaks) else options


def _unevenly(function: Function, a: float, b: float, **options: Any) -> Any:
    """An integral and its error. `quad` would not see a jump move a little from a break point or a midpoint."""
    quad = importlib.import_module("scipy.integrate").quad
    if options.get("weight") is not None:
        return quad(function, a, b, **options)
    if math.isfinite(b - a):
        middle = a + _ODD_FRACTION * (b - a)
    else:
        middle = next((end for end in (a, b) if math.isfinite(end)), 0) + math.copysign(
            _ODD_FRACTION, (b if math.isfinite(a) else a)
        )
    return np.add(quad(function, a, middle, limit=200), quad(function, middle, b, limit=200))


def _require_no_moving_jump(integral_at: Callable[[Any], tuple[float, float]], x: Any, gradient: Any) -> None:
    """A jump that the input moves adds a term which no derivative of the integrand shows, but a difference does."""
    units = np.eye(x.size) if x.size <= _MOST_SEPARATE else [np.linspace(1, 0.5, x.size)]
    if all(_agrees(integral_at, x, gradient, (np.abs(x) + 1e-2) * unit.reshape(x.shape)) for unit in units):
        return
    cause = "the integrand of `quad` jumps, or is infinite, at a point that moves with what is differentiated"
    raise ConversionError(cause, "Split the integral there, so that the point is one of its ends.")


def _agrees(integral_at: Callable[[Any], tuple[float, float]], x: Any, gradient: Any, direction: Any) -> bool:
    """A narrow peak needs a shorter difference, for as long as that would still show a jump."""
    gap = math.inf
    for length in (1e-3, 1e-4, 1e-5, 1e-6):
        step = (length * direction).astype(x.dtype)
        (above, error), (below, other) = integral_at(x + step), integral_at(x - step)
        found, foretold = (above - below) / 2, float(np.real((gradient * step).sum()))
        noise = 10 * (error + other) + 100 * np.finfo(x.dtype).eps * abs(above) + 1e-3 * length * abs(above)
        if gap / 10 < noise:
            return False
        if not (gap := abs(found - foretold)) > 0.02 * (abs(found) + np.abs(gradient * step).sum()) + noise:
            return True
    return False
