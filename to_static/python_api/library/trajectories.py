"""Mends or refuses the gradient of `solve_ivp` where that of its steps is not that of the solution."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from to_static.boundary import current_trace, traced
from to_static.ir import FLOAT64, Constant, ConversionError, Location, Value, ops
from to_static.numpy_api.arguments.conversion import value_of
from to_static.python_api.language import attributes
from to_static.python_api.library.implicit import Piece, alarm, attached, refuse_unless, uneven
from to_static.tracing import Arguments, StandIn, Thunk, family_of, scalar, settle
from to_static.values import new_array

# Each round of the search for a jump keeps a quarter of its interval.
_ROUNDS = 16
# Of the size of the slope.
_LEAST_JUMP = 1e-4
# A step of so many time constants is too long for every method's derivative.
_LONGEST_STEP = 2.0
_JUMPS = (
    "the function given to `solve_ivp` jumps at a point that moves with what is differentiated",
    "Solve up to that point, as the end of `t_span` or a terminal event, and go on from there with another function.",
)
_RESTS = (
    "`solve_ivp` took steps too long for a gradient, since a part of the solution is at rest",
    "Give it a `max_step` below the system's shortest time constant.",
)


@dataclass
class _Solve:
    span: object
    start: object
    location: Location | None
    is_smooth: bool = True


class _Solves(list[_Solve]):
    """Those that are being traced for a gradient, outermost first."""


@contextlib.contextmanager
def watched(span: object, start: object) -> Iterator[None]:
    (solves := current_trace().part(_Solves)).append(_Solve(span, start, current_trace().locate()))
    try:
        yield
    finally:
        solves.pop()


def call(name: str, arguments: Arguments, trace_it: Thunk) -> object:
    """Traces a method of one of SciPy's classes, which has this qualified name."""
    solves = current_trace().part(_Solves)
    if solves and name == "RungeKutta._step_impl":
        return _step(solves[-1], arguments[0], trace_it)
    is_frozen = solves and name.endswith("._estimate_error_norm") and not solves[-1].is_smooth
    return _as_constant(trace_it()) if is_frozen else trace_it()


def _as_constant(number: object) -> object:
    return settle(lambda x: family_of(x).like(x, ops.stop_gradient(x.value)) if isinstance(x, StandIn) else x, number)


def _step(solve: _Solve, solver: object, take: Thunk) -> object:
    step = None
    with current_trace().attempt() as attempt:
        try:
            step = _Step(solve, attributes.get(solver, "fun_single"), *_position(solver))
            solve.is_smooth = step.field.is_smooth()
        except ConversionError:
            attempt.undo()  # A function with effects cannot be looked at again.
            solve.is_smooth = False
    if not solve.is_smooth:
        # Near a kink, the derivative of the step size is so large that its product with the step's error counts.
        attributes.put(solver, "h_abs", _as_constant(attributes.get(solver, "h_abs")))
    result = take()
    with current_trace().attempt() as attempt:
        try:
            if step is not None:
                attributes.put(solver, "y", new_array(step.end(*_position(solver))))
        except ConversionError:
            attempt.undo()
    return result


def _position(solver: object) -> tuple[Value, Value]:
    return value_of(attributes.get(solver, "t"), FLOAT64), value_of(attributes.get(solver, "y"))


def _largest(x: Value) -> Value:
    return ops.reduce("maximum", ops.abs(x))


def _nudged(x: Value) -> Value:
    return x + ops.cast(1e-5 * (ops.abs(x) + 1e-3), x.dtype) * uneven(x)


class _Step:
    next_t: Value
    next_y: Value

    def __init__(self, solve: _Solve, function: Any, t: Value, y: Value) -> None:
        self.t, self.y, self.location, self.start = t, y, solve.location, value_of(solve.start)
        self.first_time = value_of(traced(lambda first, *_: first, *traced(tuple, solve.span)), FLOAT64)
        self.time = ops.elementwise("identity", self.t, barrier=True)
        self.field = Piece(lambda y: value_of(traced(function, scalar(self.time), new_array(y)), y.dtype), self.y)
        self.parameters = [x for x in self.field.inputs if x is not self.time]

    def end(self, t: Value, y: Value) -> Value:
        """`y`, which the step has come to, with a gradient that is checked."""
        self.next_t, self.next_y, location = t, ops.reshape(y, ops.shape(self.y)), self.location
        sources = [self.start, *self.parameters]
        inputs = [self.next_y, *(alarm(x, *_RESTS, location) for x in sources)]
        if may_jump := self.field.may_jump():
            inputs += [
                *(ops.identity(t) for t in (self.t, self.next_t)),
                *(alarm(x, *_JUMPS, location) for x in sources),
            ]

        def backward(grad: Value) -> list[Value]:
            parts = [grad, *self._rest()]
            if may_jump:
                early, late, *moves = self._jump()
                parts += [*(ops.real(ops.reduce_sum(ops.scale(lack, grad))) for lack in (early, late)), *moves]
            return parts

        def forward(tangent: Value, *others: Value) -> Value:
            self._refuse(self._rest(), others, _RESTS)
            if may_jump:
                (early, late, *moves), (of_start, of_end, *alarms) = self._jump(), others[len(sources) :]
                self._refuse(moves, alarms, _JUMPS)
                tangent += early * ops.cast(of_start, early.dtype) + late * ops.cast(of_end, late.dtype)
            return tangent

        return attached(self.next_y, inputs, backward, forward)

    def _refuse(self, flags: Sequence[Value], alarms: Sequence[Value], reason: tuple[str, str]) -> None:
        for flag, tangent in zip(flags, alarms):
            refuse_unless(ops.eq(flag, 0) | ops.eq(tangent, 0), *reason, self.location)

    def _rest(self) -> list[Value]:
        """For each source, whether it stirs what has never moved, and so has not held the steps back."""
        start = ops.reshape(ops.cast(self.start, self.y.dtype), ops.shape(self.y))
        rests = ops.abs(self.y - start) + ops.abs(self.next_y - start) <= 1e-12 * ops.abs(start)

        def iterate(_: Value, vector: Value, size: Value, __: Value) -> list[Value]:
            image = ops.reshape(ops.where(rests, self.field.pull(self.y, vector)[1][0], 0), ops.shape(vector))
            return [image / ops.cast(ops.maximum(grown := _largest(image), 1e-300), image.dtype), grown, size]

        def look() -> list[Value]:
            # Two steps of the power method are taken together, for the sake of oscillators.
            _, last, earlier = ops.repeat(6, [vector := ops.where(rests, uneven(self.y), 0), *_zeros(2)], iterate)
            is_long = ops.abs(self.next_t - self.t) * ops.sqrt(last * earlier) > _LONGEST_STEP
            parts = self.field.pull(self.y, vector, self.parameters)[1][1:]
            return _flags([is_long, *(is_long & (_largest(part) > 0) for part in parts)])

        return ops.cond(ops.reduce("maximum", rests), look, lambda: _zeros(1 + len(self.parameters)))

    def _slope(self, fraction: Value, changes: Mapping[Value, Value] = {}, is_nudged: bool = False) -> Value:
        y = self.y + ops.cast(fraction, self.y.dtype) * (self.next_y - self.y)
        time = self.t + fraction * (self.next_t - self.t)
        return ops.reshape(self.field.at(_nudged(y) if is_nudged else y, {self.time: time, **changes}), ops.shape(y))

    def _slopes(self, low: Value, high: Value, count: int, **how: Any) -> Value:
        def fill(k: Value, table: Value) -> list[Value]:
            fraction = low + (high - low) * ops.cast(k, FLOAT64) / (count - 1)
            return [ops.update(table, [k], self._slope(fraction, **how))]

        return ops.repeat(count, [ops.full([count, *ops.shape(self.y)], 0, self.y.dtype)], fill)[0]

    def _search(self) -> list[Value]:
        """Whether there is a jump, the fractions of the step between which it lies, and the size of each slope."""
        least = 1e-4 * (ops.abs(self.y) + 1e-4 * _largest(self.y)) / ops.abs(self.next_t - self.first_time) + 1e-300
        initial = [Constant(True), Constant(0.0), Constant(1.0), least]
        body = ops.loop_body(_ROUNDS, [x.type for x in initial])
        with ops.active_builder().inside(body.block):
            _, low, high, sizes = body.carried
            slopes = self._slopes(low, high, 5)
            sizes = ops.maximum(ops.reshape(sizes, ops.shape(least)), ops.reduce("maximum", ops.abs(slopes), [0]))
            rises = ops.narrow(slopes, 0, 1, 4) - ops.narrow(slopes, 0, 0, 4)
            oddness = ops.reduce("maximum", ops.abs(rises - ops.reduce_sum(rises, [0]) / 4) / sizes, [1])
            low = low + ops.cast(ops.arg_extreme("maximum", oddness, 0), FLOAT64) * (width := (high - low) / 4)
            body.close(is_odd := _largest(oddness) > _LEAST_JUMP, [is_odd, low, low + width, sizes])
        return ops.add_loop(_ROUNDS, True, initial, body).final

    def _jump(self) -> list[Value]:
        """What the derivatives by the step's two times lack, and for each source, whether it moves a jump."""
        is_found, low, high, sizes = self._search()
        between = functools.partial(self._slopes, low, high, 2)

        def height(slopes: Value) -> Value:
            return _largest((ops.read(slopes, [1]) - ops.read(slopes, [0])) / ops.reshape(sizes, ops.shape(self.y)))

        def mend() -> list[Value]:
            # The step's own derivative moves the jump along with the step, whose times depend on everything.
            slopes, mean = between(), (self.next_y - self.y) / ops.cast(self.next_t - self.t, self.y.dtype)
            lacks = [ops.read(slopes, [k]) - mean for k in (0, 1)]
            by_state = height(between(is_nudged=True)) < (half := height(slopes) / 2)
            moves = [by_state | (height(between(changes={x: _nudged(x)})) < half) for x in self.parameters]
            return [-lacks[0], lacks[1], *_flags([by_state, *moves])]

        found = ops.cond(is_found, mend, lambda: [ops.zeros_like(self.y)] * 2 + _zeros(1 + len(self.parameters)))
        return [*(ops.reshape(lack, ops.shape(self.y)) for lack in found[:2]), *found[2:]]


def _zeros(count: int) -> list[Value]:
    return [Constant(0.0)] * count


def _flags(conditions: list[Value]) -> list[Value]:
    return [ops.cast(condition, FLOAT64) for condition in conditions]
