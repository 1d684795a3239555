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
from to_static.ir import FLOAT64, ArrayType, Block, ConversionError, Value, ops
from to_static.ir.primitives import effects
from to_static.ir.primitives import elementwise as each
from to_static.ir.types import BOOL
from to_static.python_api.library import callbacks
from to_static.python_api.library.implicit import Piece, attached
from to_static.tracing import Arguments, Function, Keywords

Scalar = Callable[[Value], Value]
# An input with more numbers than this has all their integrals taken together.
_MOST_SEPARATE = 16
_ODD_FRACTION = 1 / math.e
_ROUNDING = each.floor, each.ceil, each.trunc, each.rint, each.sign, each.mod, each.fmod, each.floordiv, each.copysign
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


def _may_jump(piece: Piece) -> bool:
    """Whether it decides anything by a float, or rounds one."""
    checked = {op.operands[0] for op in piece.block.walk() if op.primitive is effects.check}
    for op in piece.block.walk():
        takes_float = any(operand.dtype.kind == "f" for operand in op.operands) and op.primitive.elementwise
        gives_whole = any(x.dtype.kind in "iu" or (x.dtype == BOOL and x not in checked) for x in op.results)
        if takes_float and (gives_whole or op.primitive in _ROUNDING):
            return True
    return False


def with_leibniz_rule(value: Value, function: Scalar, ends: Sequence[Value], options: Keywords) -> Value:
    """The gradient of an integral is the integral of the gradient, and the integrand at each end that moves."""
    piece, is_weighted = Piece(function, value), options.get("weight") is not None
    moving = [end for end in ends if end.block is not None]
    inputs = list(dict.fromkeys([*piece.inputs, *moving]))
    if is_weighted and moving:
        raise ConversionError("the ends of a weighted integral have no gradient")

    def backward(grad: Value) -> list[Value]:
        parts = {x: _integrated(piece, x, value, ends, options) for x in piece.inputs}
        for end, sign in zip(ends, (-1.0, 1.0)):
            if end.block is not None:
                inside = ops.cond(
                    ops.is_finite(end), functools.partial(lambda x: [piece.pull(x, None)[0]], end), lambda: [value * 0]
                )
                parts[end] = parts.get(end, 0.0) + sign * inside[0]
        return [ops.cast(grad * parts[x], x.dtype) for x in inputs]

    return attached(value, inputs, backward)


def _integrated(piece: Piece, wanted: Value, like: Value, ends: Sequence[Value], options: Keywords) -> Value:
    """Each input has a call of its own, so that those whose gradient nobody needs cost nothing."""
    block = Block()

    def run() -> None:
        y, (_, slope) = piece.pull(block.add_argument(like.type), None, [wanted])
        block.yields = [y, slope]

    callbacks.apart(run, block)
    captured = list(dict.fromkeys([wanted, *block.captures()]))
    program = callbacks.Subprogram(block, captured, "integrand")
    program.require_gradient()
    may_jump = _may_jump(piece)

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
    if x.size > _MOST_SEPARATE and options.get("weight") is None:
        total = library.quad_vec(slope, a, b, points=options.get("points"))[0]
    else:
        complex_func = x.dtype.kind == "c"
        total = [
            library.quad(lambda t, k=k: slope(t)[k], a, b, complex_func=complex_func, **options)[0]
            for k in range(x.size)
        ]
    total = np.array(total, x.dtype).reshape(x.shape)
    if may_jump:
        _require_no_moving_jump(lambda at: _unevenly(lambda t: program.run(at, *rest, t)[0], a, b, options), x, total)
    return total


def _unevenly(function: Function, a: float, b: float, options: Keywords) -> Any:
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
    step = (1e-3 * (np.abs(x) + 1e-2) * np.linspace(1, 0.5, x.size).reshape(x.shape)).astype(x.dtype)
    with warnings.catch_warnings(action="ignore"):
        (above, error), (below, other) = integral_at(x + step), integral_at(x - step)
    found, foretold = (above - below) / 2, float(np.real((gradient * step).sum()))
    noise = 10 * (error + other) + 100 * np.finfo(x.dtype).eps * abs(above) + 1e-6 * abs(above)
    if abs(found - foretold) > 0.02 * (abs(found) + np.abs(gradient * step).sum()) + noise:
        cause = "the integrand of `quad` jumps at a point that moves with what is differentiated"
        raise ConversionError(cause, "Split the integral there, so that the point is one of its ends.")
