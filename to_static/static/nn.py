"""Branches and loops written as calls. They work eagerly, in a static function, and in a program being built."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from to_static.boundary import active_trace, traced
from to_static.ir import Block, Value, current_builder, ops
from to_static.ir.types import BOOL, is_inexact, join_types
from to_static.python_api.language import prelude
from to_static.tensor import Tensor, ir_value, wrap
from to_static.tensor.gradients import tensors_in
from to_static.values.truth import only_element

__all__ = ["cond", "while_loop"]


def _predicate(pred: object) -> Value:
    return ops.cast(only_element(ir_value(pred)), BOOL) if isinstance(pred, Tensor) else ops.as_value(bool(pred))


def _leaves(item: object) -> list[Tensor]:
    if isinstance(item, list | tuple | dict):
        return [leaf for part in (item.values() if isinstance(item, dict) else item) for leaf in _leaves(part)]
    return [] if item is None else tensors_in(item, "what a branch or loop body returns")


def _refilled(item: object, leaves: Iterator[Tensor]) -> Any:
    if isinstance(item, dict):
        return {key: _refilled(part, leaves) for key, part in item.items()}
    if isinstance(item, list | tuple):
        return type(item)(_refilled(part, leaves) for part in item)
    return None if item is None else next(leaves)


def cond(
    pred: object,
    true_fn: Callable[[], object] | None = None,
    false_fn: Callable[[], object] | None = None,
    name: str | None = None,
) -> Any:
    if active_trace() is not None:
        return traced(prelude.cond, pred, true_fn, false_fn)
    if current_builder() is None:
        return prelude.cond(pred, true_fn, false_fn)
    condition, blocks, results = _predicate(pred), (Block(), Block()), []
    for block, function in zip(blocks, (true_fn, false_fn)):
        with ops.active_builder().inside(block):
            results.append(function and function())
            block.yields = [ir_value(tensor) for tensor in _leaves(results[-1])]
    if [(x.dtype, x.ndim) for x in blocks[0].yields] != [(x.dtype, x.ndim) for x in blocks[1].yields]:
        raise TypeError("both branches must return the same number of Tensors, with the same dtypes and ranks")
    stops = [a.stop_gradient and b.stop_gradient for a, b in zip(*map(_leaves, results))]
    return _refilled(results[0], map(wrap, ops.add_if(condition, *blocks), stops))


def while_loop(
    cond: Callable[..., object],
    body: Callable[..., object],
    loop_vars: Sequence[object],
    is_test: bool = False,
    name: str | None = None,
) -> Any:
    if not isinstance(loop_vars, list | tuple) or not loop_vars:
        raise ValueError("loop_vars must be a non-empty list or tuple")
    if active_trace() is not None:
        return traced(prelude.while_loop, cond, body, loop_vars)
    if current_builder() is None:
        return prelude.while_loop(cond, body, loop_vars)
    first, initial = _predicate(cond(*loop_vars)), [ir_value(tensor) for tensor in _leaves(loop_vars)]
    types = [value.type for value in initial]

    def tensors(values: Sequence[Value]) -> list[Any]:
        return _refilled(list(loop_vars), (wrap(value, not is_inexact(value.dtype)) for value in values))

    while True:
        with ops.active_builder().inside((trip := ops.loop_body(None, types)).block):
            state = body(*tensors(trip.carried))
            state = state if isinstance(state, list | tuple) else [state]
            trip.close(_predicate(cond(*state)), list(map(ir_value, _leaves(state))))
        if len(trip.updated) != len(trip.carried):
            raise ValueError("the body must return as many Tensors as there are in loop_vars")
        # A size that the body changes becomes dynamic, and the body is built again.
        wider = [join_types(type, value.type) for type, value in zip(types, trip.updated)]
        if wider == types:
            return tensors(ops.add_loop(None, first, initial, trip).final)
        types = wider
