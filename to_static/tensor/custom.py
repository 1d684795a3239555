"""`PyLayer`, whose backward pass the user writes, and `recompute`, whose backward pass runs the forward again."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

from to_static.autograd import custom, tape
from to_static.ir import Block, Value, current_builder, ops
from to_static.ir.types import is_inexact
from to_static.numpy_api.conversion import value_of
from to_static.tensor.creation import Random
from to_static.tensor.gradients import call_user, tensors_in
from to_static.tensor.tensor import Tensor
from to_static.tracing import branches
from to_static.tracing.standins import StagedArray, StagedScalar, new_array, scalar
from to_static.tracing.trace import active_trace


class PyLayerContext:
    def __init__(self) -> None:
        self._saved: tuple[Any, ...] = ()
        self._constant: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: Any) -> None:
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        return self._saved

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self._constant = tensors


class PyLayer:
    """Subclasses define the static methods `forward(ctx, ...)` and `backward(ctx, *grads)`, and call `apply`."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]

    @classmethod
    def apply(cls, *arguments: Any, **keywords: Any) -> Any:
        context = PyLayerContext()
        if (trace := active_trace()) is not None:
            trace.heap.born(context)
        given = [*arguments, *keywords.values()]
        inputs = [
            x for item in given for x in (item if isinstance(item, list | tuple) else [item]) if isinstance(x, Tensor)
        ]
        with tape.GradMode(False):
            result = call_user(cls.forward, context, *arguments, **keywords)
        returned = list(result) if isinstance(result, list | tuple) else [result]
        outputs = [y for y in returned if isinstance(y, Tensor)]
        if not tape.mode.enabled or all(x.stop_gradient for x in inputs):
            return result

        def pull_back(grads: list[Value]) -> list[Value | None]:
            tensors = [Tensor._wrap(g, not isinstance(g, tape.Variable) and current_builder() is None) for g in grads]
            parts = tensors_in(call_user(cls.backward, context, *tensors), "what backward returns", allow_none=True)
            if len(parts) != len(inputs):
                raise ValueError(
                    f"{cls.__name__}.backward must return {len(inputs)} gradients, but returned {len(parts)}"
                )
            return [None if part is None else _fitted(part._value, x._value) for part, x in zip(parts, inputs)]

        values = (_on_tape if current_builder() is None else _in_program)(
            [x._value for x in inputs], [y._value for y in outputs], pull_back
        )
        new = {
            id(y): y.detach() if any(y is c for c in context._constant) else Tensor._wrap(v, False)
            for y, v in zip(outputs, values)
        }
        if current_builder() is None:
            context._saved = tuple(new.get(id(y), y) if not any(y is x for x in inputs) else y for y in context._saved)
        returned = [new.get(id(y), y) for y in returned]
        return type(result)(returned) if isinstance(result, list | tuple) else returned[0]


def _fitted(grad: Value, x: Value) -> Value:
    ops.check(ops.same(ops.size(grad), ops.size(x)), ValueError, "backward returned a gradient of the wrong size")
    return ops.reshape(ops.cast(grad, x.dtype), ops.shape(x))


def _on_tape(inputs: list[Value], outputs: list[Any], pull_back: Callable[[list[Value]], Any]) -> list[Value]:
    def backward(grads: tape.Cotangents, wanted: list[bool]) -> Any:
        return pull_back([ops.zeros_like(y) if grad is None else grad for grad, y in zip(grads, outputs)])

    node = tape.Node(inputs, len(outputs), backward)
    return [tape.Variable(y.data, node, k) if is_inexact(y.dtype) else y for k, y in enumerate(outputs)]


def _in_program(inputs: list[Value], outputs: list[Value], pull_back: Callable[[list[Value]], Any]) -> list[Value]:
    block = Block()
    for output in outputs:
        block.add_argument(output.type, "grad")

    def build() -> None:
        block.yields = [ops.placeholder(x.type) for x in inputs]
        grads = [ops.reshape(grad, ops.shape(y)) for grad, y in zip(block.arguments, outputs)]
        block.yields = [ops.zeros_like(x) if part is None else part for part, x in zip(pull_back(grads), inputs)]

    if active_trace() is not None:
        branches.trace_path(build, block)
    else:
        with ops.active_builder().inside(block):
            build()
    return custom.with_backward(inputs, outputs, block)


def recompute(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Save only what `function` is given, and run it again in the backward pass.

    `recompute(fn)` returns the wrapped function; `recompute(fn, x, ...)` calls it.
    """

    @functools.wraps(function)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        run = functools.partial(call_user, function, *arguments, **keywords)
        if not tape.mode.enabled:
            return run()
        return _recompute_on_tape(run) if current_builder() is None else _recompute_in_program(run)

    return wrapped(*arguments, **keywords) if arguments or keywords else wrapped


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]


def _like(result: Any, parts: list[Any]) -> Any:
    return type(result)(parts) if isinstance(result, list | tuple) else parts[0]


def _recompute_on_tape(run: Callable[[], Any]) -> Any:
    start, generator = tape.now(), copy.deepcopy(Random.generator)
    parts = _listed(result := run())
    tracked = [k for k, y in enumerate(parts) if isinstance(y, Tensor) and not y.stop_gradient]
    inputs = tape.variables_from_before([parts[k]._value for k in tracked], start)

    def backward(grads: tape.Cotangents, wanted: list[bool]) -> Any:
        tape.require_unchanged(inputs)
        current, Random.generator, create_graph = (
            Random.generator,
            copy.deepcopy(generator),
            tape.mode.enabled,
        )
        try:
            with tape.GradMode(True):
                since, again = tape.now(), _listed(run())
        finally:
            Random.generator = current
        pairs = [(again[k]._value, grad) for k, grad in zip(tracked, grads) if grad is not None]
        outputs, seeds = zip(*pairs)
        return tape.backward(outputs, seeds, inputs, create_graph=create_graph, retain_graph=create_graph, since=since)

    node, plain = tape.Node(inputs, len(tracked), backward), list(parts)
    for position, k in enumerate(tracked):
        plain[k] = Tensor._wrap(tape.Variable(parts[k]._value.data, node, position), False)
    return _like(result, plain)


def _recompute_in_program(run: Callable[[], Any]) -> Any:
    builder = ops.active_builder()
    start = len(builder.block.ops)
    parts = _listed(result := run())
    staged = [
        k for k, y in enumerate(parts) if isinstance(y, Tensor | StagedArray | StagedScalar) and is_inexact(y.dtype)
    ]
    values = [parts[k]._value if isinstance(parts[k], Tensor) else value_of(parts[k]) for k in staged]
    for k, value in zip(staged, custom.recomputed(builder.block.ops[start:], values)):
        if isinstance(old := parts[k], Tensor):
            parts[k] = old if old.stop_gradient else Tensor._wrap(value, False)
        else:
            parts[k] = new_array(value) if isinstance(old, StagedArray) else scalar(value, old.weak)
    return _like(result, parts)
