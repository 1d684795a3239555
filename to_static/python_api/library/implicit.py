"""Gives the answer of a solver its gradient from the equation that it solves, whatever steps were taken."""

import functools
import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from to_static.autograd.forward.push import mark_tangents
from to_static.autograd.reverse.custom import WithoutEffects, with_rules
from to_static.autograd.reverse.expand import mark_gradient
from to_static.autograd.reverse.mode import at_levels, mode
from to_static.boundary import current_trace, traced
from to_static.boundary.running import HostFunction
from to_static.ir import FLOAT64, Block, Constant, ConversionError, ListType, Location, RefType, Value, bind, ops
from to_static.ir.passes.dead_code import find_live
from to_static.ir.primitives import control, effects, elementwise, reductions
from to_static.ir.types import BOOL, is_inexact
from to_static.python_api.library.callbacks import apart
from to_static.values import new_array

# Up to so many unknowns, the equation's Jacobian is built and factorized.
_MOST_DENSE = 128
# An answer is taken for a solution if one step of Newton's method would move it by less than this much of 1 + |x|.
_LARGEST_CORRECTION = 1e-2
_ADVICE = "Tighten its tolerance or allow it more steps, or call it under `ts.no_grad()`."
_ROUNDING = [getattr(elementwise, name) for name in "floor ceil trunc rint sign mod fmod floordiv copysign".split()]
_KINKED = frozenset("abs maximum minimum fmax fmin sort pure_host".split())
_SEARCHES = reductions.searchsorted, reductions.arg_extreme, reductions.argsort, reductions.argpartition
Linear = Callable[[Value], Value]
# Solves linear equations, given the right side and their product with any vector.
Solver = Callable[[Value, Linear], Value]


class Piece:
    """A function of one value, traced once, and what else it reads."""

    def __init__(self, function: Callable[[Value], Value], like: Value) -> None:
        self.block = block = Block()

        def run() -> None:
            block.yields = [function(ops.reshape(block.add_argument(like.type), ops.shape(like)))]

        is_whole = apart(run, block).survives
        acts = (op for op in block.walk() if op.primitive.writes and op.primitive not in (effects.host, effects.store))
        sources = find_live([], block.yields, within={block, *(each for op in block.walk() for each in op.regions)})[0]
        used = {
            *block.yields,
            *(x for op in sources for x in (*op.operands, *(y for each in op.regions for y in each.yields))),
        }
        read = [x for x in block.captures() if x in used and is_inexact(x.dtype) and not isinstance(x.type, RefType)]
        if not is_whole or any(acts) or any(isinstance(value.type, ListType) for value in read):
            raise ConversionError("this function cannot be evaluated again for its gradient")
        self.inputs = read

    def may_jump(self) -> bool:
        """Whether it decides anything by a float, or rounds one."""
        checked = {op.operands[0] for op in self.block.walk() if op.primitive is effects.check}
        for op in self.block.walk():
            takes_float = any(operand.dtype.kind == "f" for operand in op.operands)
            gives_whole = any(x.dtype.kind in "iu" or (x.dtype == BOOL and x not in checked) for x in op.results)
            is_about_values = op.primitive.elementwise or op.primitive in _SEARCHES
            if takes_float and is_about_values and (gives_whole or op.primitive in _ROUNDING):
                return True
        return False

    def is_smooth(self) -> bool:
        kinds = (
            {op.primitive.name, op.attributes.get("mode")}
            for op in self.block.walk()
            if op.results and is_inexact(op.results[0].dtype)
        )
        return not self.may_jump() and all(map(_KINKED.isdisjoint, kinds))

    def at(self, x: Value, changes: Mapping[Value, Value] = {}) -> Value:
        replay = WithoutEffects(ops.active_builder())
        replay.mapping = dict(changes)
        return replay.block(self.block, [x])[0]

    def pull(self, x: Value, grad: Value | None, wanted: Sequence[Value] = ()) -> tuple[Value, list[Value]]:
        """Its value at `x`, and the gradients of `x` and of the `wanted` inputs. A `grad` of None is all ones."""
        replay = WithoutEffects(ops.active_builder())
        replay.mapping = {value: ops.identity(value) for value in wanted}
        (y,) = replay.block(self.block, [start := ops.identity(x)])
        seed = (
            ops.broadcast(Constant(1, y.dtype), ops.shape(y))
            if grad is None
            else ops.reshape(ops.cast(grad, y.dtype), ops.shape(y))
        )
        return y, mark_gradient([y], [seed], [start, *(replay[value] for value in wanted)], follows_arrays=True)

    def push(self, x: Value, changes: Mapping[Value, Value], of_x: Value | None = None) -> Value:
        """Its tangent at `x`, from those of some inputs and of `x`."""
        replay = WithoutEffects(ops.active_builder())
        replay.mapping = {value: bind(control.dual, value, change) for value, change in changes.items()}
        start = x if of_x is None else bind(control.dual, x, ops.reshape(ops.cast(of_x, x.dtype), ops.shape(x)))
        duals = [*replay.mapping.values(), *([] if of_x is None else [start])]
        (y,) = replay.block(self.block, [start])
        return mark_tangents([y], duals)[0] if duals else ops.zeros_like(y)


def _rule(levels: tuple[bool, ...], likes: Sequence[Value], rule: Callable[..., Sequence[Value]]) -> Block:
    block = Block()

    def run() -> None:
        block.yields = list(rule(*(ops.reshape(block.add_argument(x.type), ops.shape(x)) for x in likes)))

    with at_levels(levels):
        if not apart(run, block).survives:
            raise ConversionError("the gradient of this solver always raises")
    return block


def attached(
    value: Value,
    inputs: Sequence[Value],
    backward: Callable[[Value], Sequence[Value]],
    forward: Callable[..., Value] | None = None,
) -> Value:
    """Each rule is itself differentiated only by the derivatives around the one that it serves."""
    levels, push = mode.levels, None
    if forward is not None and any(levels):
        outer = levels[: len(levels) - 1 - levels[::-1].index(True)]
        push = _rule(outer, inputs, lambda *tangents: [ops.cast(forward(*tangents), value.dtype)])
    return with_rules(inputs, [value], _rule(levels[:-1], [value], backward), push)[0]


def refuse_unless(holds: Value, cause: str, advice: str, location: Location | None = None) -> None:
    """For a backward pass, which keeps only the checks that always fail."""
    with (builder := ops.active_builder()).inside(Block()) as failing:
        error = functools.partial(ConversionError, advice=advice, location=location)
        builder.append(effects.check, [Constant(False)], {"error": error, "message": cause})
    ops.add_if(holds, Block(), failing)


def alarm(source: Value, cause: str, advice: str, location: Location | None = None) -> Value:
    """A zero. If a backward pass gives it any other gradient, then one that needs `source` is refused.

    Its tangent is NaN if `source` has one.
    """
    if source.block is None or not is_inexact(source.dtype):
        return Constant(0.0)

    def backward(grad: Value) -> list[Value]:
        refuse_unless(ops.eq(grad, 0), cause, advice, location)
        return [grad * 0]

    # The gradient of no elements costs nothing, however large the source is.
    nothing = ops.reduce_sum(ops.narrow(ops.flatten(source), 0, 0, 0))
    return attached(Constant(0.0), [ops.cast(ops.real(nothing), FLOAT64)], backward, lambda _: Constant(math.nan))


def without_gradient(value: Value, name: str) -> Value:
    """A gradient that needs this is refused."""
    function = HostFunction(name, _same)
    function.is_rare = True
    return ops.reshape(bind(effects.pure_host, value, function=function, types=(value.type,))[0], ops.shape(value))


def _same(value: object) -> list[object]:
    return [value]


def uneven(like: Value) -> Value:
    """A direction that no symmetry of a problem hides."""
    return ops.cast(
        ops.reshape(1.5 + ops.sin(ops.cast(ops.iota(ops.size(like)), FLOAT64)), ops.shape(like)), like.dtype
    )


def _total(x: Value) -> Value:
    return ops.reduce_sum(ops.abs(x))


def as_solution(
    x: Value, residual: Callable[[Value], Value], solve: Solver, name: str, is_sure: bool = False, probes: bool = False
) -> Value:
    """`x`, with the derivatives of the point at which `residual` is zero. Unless it `is_sure`, that is checked.

    With `probes`, forward mode also solves for a side that lacks no direction, so that `solve` can refuse.
    """
    piece = Piece(residual, x)
    cause = f"`{name}` did not end at a smooth solution, so its answer has no gradient"

    def solved(side: Value, product: Linear) -> Value:
        """The steps of a solver say nothing of a further derivative, least of all if the side is zero."""
        found = ops.where(ops.eq(_total(side), 0), 0, solve(side, product))
        return as_solution(found, lambda guess: product(guess) - side, solve, name, True) if mode.levels else found

    def like_x(y: Value) -> Value:
        return ops.reshape(ops.cast(y, x.dtype), ops.shape(x))

    def backward(grad: Value) -> list[Value]:
        adjoint = solved(grad, lambda vector: piece.pull(x, vector)[1][0])
        rest, parts = piece.pull(x, adjoint, piece.inputs)
        if not is_sure:
            moved = ops.abs(ops.reduce_sum(ops.flatten(adjoint) * ops.flatten(rest)))
            room = _LARGEST_CORRECTION * ops.reduce_sum(ops.abs(grad) * (1 + ops.abs(x)))
            refuse_unless((moved <= room) | ops.eq(_total(grad), 0) | ops.isnan(room), cause, _ADVICE)
        return [-part for part in parts[1:]]

    def forward(*tangents: Value) -> Value:
        def product(vector: Value) -> Value:
            return like_x(piece.push(x, {}, vector))

        if probes:
            solve(uneven(x), product)
        if not is_sure:
            rest = like_x(piece.at(x))
            is_fit = ops.eq(rest, 0) | (ops.abs(solve(rest, product)) <= _LARGEST_CORRECTION * (1 + ops.abs(x)))
            refuse_unless(ops.reduce("minimum", is_fit | ops.isnan(x)), cause, _ADVICE)
        return solved(-like_x(piece.push(x, dict(zip(piece.inputs, tangents)))), product)

    return attached(x, piece.inputs, backward, forward)


def as_value_at(value: Value, function: Callable[[Value], Value], x: Value) -> Value:
    """`value`, which is `function(x)`, with the derivatives of that."""
    piece = Piece(function, x)
    others = [each for each in piece.inputs if each is not x]

    def forward(of_x: Value, *tangents: Value) -> Value:
        return ops.reshape(piece.push(x, dict(zip(others, tangents)), of_x), ops.shape(value))

    return attached(value, [x, *others], lambda grad: piece.pull(x, grad, others)[1], forward)


def slope_of(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """Of a function with one real value."""

    def slope(x: Value) -> Value:
        with at_levels((*mode.levels, False)):
            y = ops.reduce_sum(function(start := ops.identity(x)))
        return mark_gradient([y], [Constant(1, y.dtype)], [start], follows_arrays=True)[0]

    return slope


def solve_each(grad: Value, product: Linear) -> Value:
    """For equations that have one unknown each."""
    return ops.where(ops.eq(grad, 0) & ops.eq(slope := product(grad * 0 + 1), 0), 0, grad / slope)


def solve_all(grad: Value, product: Linear) -> Value:
    if (count := grad.type.size) is None or count > _MOST_DENSE:
        return solve_by("gmres", {}, None, grad, product)
    if count == 1:
        return solve_each(grad, product)

    def add_column(k: Value, columns: Value) -> list[Value]:
        unit = ops.cast(ops.eq(ops.iota(count), k), grad.dtype)
        return [ops.update(columns, [k], ops.flatten(product(ops.reshape(unit, ops.shape(grad)))))]

    (columns,) = ops.repeat(count, [ops.broadcast(Constant(0, grad.dtype), [count, count])], add_column)
    # Where the solution is one of many, what is the same for all of them still has a gradient.
    shift = ops.where(ops.eq(ops.slogdet(columns)[0], 0), 1e-12 * _total(columns) + 1e-30, 0)
    matrix = ops.swap_last(columns) + ops.cast(shift, grad.dtype) * ops.eye(count, count, grad.dtype)
    adjoint = ops.solve(matrix, ops.flatten(grad), quiet=True)
    is_unique = ~(shift * _total(adjoint) > 1e-3 * _total(grad))
    refuse_unless(is_unique, "the solver's answer is one of many, so it has no gradient", _ADVICE)
    return ops.reshape(adjoint, ops.shape(grad))


def solve_by(
    method: str, options: dict[str, Any], preconditioner: Linear | None, grad: Value, product: Linear
) -> Value:
    """By one of SciPy's own iterations."""
    # Some take a tiny side for a breakdown.
    size = ops.cast(ops.stop_gradient(ops.where(ops.eq(_total(grad), 0), 1, _total(grad))), grad.dtype)
    library, right = importlib.import_module("scipy.sparse.linalg"), new_array(ops.flatten(grad) / size)

    def operator(apply: Linear) -> object:
        def times(vector: Any) -> object:
            return new_array(ops.flatten(apply(ops.reshape(vector.value, ops.shape(grad)))))

        return traced(library.LinearOperator, right.shape * 2, matvec=times, dtype=grad.dtype)

    options = {"rtol": 1e-10 if grad.dtype.itemsize // (1 + (grad.dtype.kind == "c")) > 4 else 1e-5, **options}
    helper = None if preconditioner is None else operator(preconditioner)
    trace = current_trace()
    trace.solvers_begun += 1
    try:
        adjoint, status = traced(getattr(library, method), operator(product), right, M=helper, **options)
    finally:
        trace.solvers_begun -= 1
    refuse_unless(ops.eq(getattr(status, "value", status), 0), f"`{method}` did not converge for the gradient", _ADVICE)
    return ops.reshape(adjoint.value * size, ops.shape(grad))
