"""`fixed_point`, whose derivative comes from the equation that its answer satisfies."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.autograd.reverse.mode import at_levels
from to_static.boundary import active_trace, current_trace, traced
from to_static.function import results, trees
from to_static.function.transformed import require_callable
from to_static.function.transforms import settling
from to_static.function.transforms.custom_rules import Compiled, levels_for
from to_static.ir import BOOL, FLOAT64, INT64, ArrayType, Constant, ConversionError, Value, ops
from to_static.numpy_api.arguments.conversion import value_of
from to_static.python_api.library import implicit
from to_static.tensor.gradients import is_grad_enabled
from to_static.tracing import Function, family_of, ir_value_of, settle

# A derivative starts from nothing, while the answer may have had a good start.
_LEAST_STEPS, _LOOSEST = 10_000, 1e-10


def fixed_point(fn: Function, x0: Any, *args: object, tol: float = 1e-10, max_steps: int = 1000) -> Any:
    """Repeats `x = fn(x, *args)` until no element moves by more than `tol * (1 + abs(x))`, or raises RuntimeError."""
    require_callable(fn, "fixed_point")
    if active_trace() is None:
        if is_grad_enabled() and next(trees.linked_tensors((x0, args)), None) is not None:
            return Compiled()(fixed_point, fn, x0, *args, tol=tol, max_steps=max_steps)
        return settling.iterate(fn, x0, args, tol, max_steps)
    first = trees.leaves_of(results.unified(x0, "x0"))
    starts = {path: ir_value_of(leaf) for path, leaf in first.items() if trees.is_numeric(leaf)}
    # Nothing is differentiated through the steps, so no rule inside them is needed.
    with at_levels(()):
        answer = traced(settling.iterate, fn, x0, args, tol, max_steps)
    return settle(functools.partial(_as_solution, fn, starts, args, tol, max_steps), answer)


def _joined(values: Sequence[Value], dtype: np.dtype) -> Value:
    return values[0] if len(values) == 1 else ops.concat([ops.flatten(ops.cast(x, dtype)) for x in values], 0)


def _like(start: Value | None, answer: Value) -> Value:
    """A start of another shape has no element that is merely handed on, but the answer may still depend on it."""
    if start is None:
        return ops.zeros_like(answer)
    start, sizes = ops.cast(start, answer.dtype), ops.shape(answer)
    is_alike = start.ndim == answer.ndim and ops.same(ops.size(start), ops.size(answer))
    (found,) = ops.cond(
        is_alike, lambda: [ops.reshape(start, sizes)], lambda: [ops.broadcast(ops.reduce_sum(start), sizes)]
    )
    return ops.reshape(found, sizes)


def _by_iteration(tol: Value, steps: Value, side: Value, product: implicit.Linear) -> Value:
    """The product is that of `J - I`, so the solution is a series. Its terms shrink without a floor of rounding."""
    eps, sizes = float(np.finfo(side.dtype).eps), ops.shape(side)
    body = ops.loop_body(steps, [side.type, side.type, ArrayType(BOOL)])
    with ops.active_builder().inside(body.block):
        total, term = (ops.reshape(x, sizes) for x in body.carried[:2])
        term = ops.reshape(term + product(term), sizes)
        size = ops.abs(total := total + term)
        largest, tolerance = ops.reduce("maximum", size), ops.cast(ops.clip(tol, eps, max(_LOOSEST, eps)), size.dtype)
        is_settled = ~ops.reduce("maximum", ops.abs(term) > tolerance * size + eps * tolerance * largest)
        body.close(~is_settled & ops.is_finite(largest), [total, term, is_settled & ~ops.is_infinite(largest)])
    found, _, is_settled = ops.add_loop(steps, True, [-side, -side, Constant(False)], body).final
    cause = "the iteration of `fixed_point` does not contract at its answer, which may therefore depend on `x0`"
    advice = "If the step conserves something, such as a sum, have it set that. If it overshoots, damp it."
    implicit.refuse_unless(is_settled, cause, advice)
    return ops.reshape(found, sizes)


def _as_solution(
    fn: Function, starts: dict[str, Value], args: Sequence[object], tol: object, max_steps: object, answer: object
) -> object:
    answer = results.unified(answer, "result")
    leaves = {path: leaf for path, leaf in trees.leaves_of(answer).items() if trees.is_floating(leaf)}
    values = list(map(ir_value_of, leaves.values()))
    if not values or not (levels := levels_for(list(leaves.values()))):
        return answer
    dtype, trace = np.result_type(*(x.dtype for x in values)), current_trace()

    def state_of(x: Value) -> object:
        parts = [x] if len(values) == 1 else ops.split(x, list(map(ops.size, values)), 0)
        shaped = dict(zip(leaves, (ops.reshape(ops.cast(a, b.dtype), ops.shape(b)) for a, b in zip(parts, values))))
        return trees.mapped(lambda leaf, at: family_of(leaf).like(leaf, shaped[at]) if at in shaped else leaf, answer)

    def change(x: Value) -> Value:
        moved = trees.leaves_of(results.of_one_form(traced(fn, state_of(x), *args), "result"))
        parts = [ops.reshape(ops.cast(ir_value_of(moved[at]), y.dtype), ops.shape(y)) for at, y in zip(leaves, values)]
        return _joined(parts, dtype) - x

    steps = ops.maximum(3 * ops.minimum(value_of(max_steps, INT64), 2**60), _LEAST_STEPS)
    solve = functools.partial(_by_iteration, ops.stop_gradient(value_of(tol, FLOAT64)), steps)
    with trace.attempt() as attempt, at_levels(levels):
        try:
            x = _joined(values, dtype)
            start = _joined([_like(starts.get(path), value) for path, value in zip(leaves, values)], dtype)
            piece, point = implicit.Piece(change, x), ops.stop_gradient(x)
            # An element that the function only hands on, as a boundary value is, stays what it was at the start.
            is_held = ops.eq(point, start) & ops.eq(piece.push(point, {}, implicit.uneven(x)), 0)

            def residual(x: Value) -> Value:
                return piece.at(x) + ops.where(is_held, start - x, 0)

            return state_of(implicit.as_solution(x, residual, solve, "fixed_point", is_sure=True, probes=True))
        except ConversionError:
            attempt.undo()
    return state_of(implicit.without_gradient(_joined(values, dtype), "fixed_point"))
