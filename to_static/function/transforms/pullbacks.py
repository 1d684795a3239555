"""`vjp`. In a trace, `back` marks a gradient. Outside, it runs a program of its own on what the call saved."""

import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from to_static.boundary import active_trace, current_trace, running
from to_static.function import results, trees
from to_static.function.input_spec import InputSpec
from to_static.function.static_function import Result, StaticFunction, always_trace
from to_static.function.tracking import Tracked, unless_disabled
from to_static.function.transformed import Transform, backend_of, require_callable
from to_static.ir import Builder, ConversionError, Kind, Operation, Program, Value, ops
from to_static.ir.passes import Replay
from to_static.ir.primitives import control, effects
from to_static.python_api.library import implicit
from to_static.tensor import Tensor, wrap
from to_static.tensor.given import GivenTensors
from to_static.tracing import Exporter, Family, Function, Maker, Objects, Run, family, ir_value_of, settle
from to_static.tracing.ownership import Inlined

_OFF_THE_TAPE = (
    "this gradient would pass through `back`, of a `vjp` that was called outside a static function",
    "Call `ts.vjp` and `back` inside one static function.",
)


def _floating(result: object) -> dict[str, Value]:
    return {path: ir_value_of(y) for path, y in trees.leaves_of(result).items() if trees.is_floating(y)}


def _copy(item: object) -> object:
    """The caller may go on to change the original."""
    stops = not current_trace().part(GivenTensors).differentiable

    def each(leaf: object, _: str) -> object:
        return wrap(ir_value_of(leaf), stops) if isinstance(leaf, Tensor) else results.like(leaf, ir_value_of(leaf))

    return trees.mapped(each, item)


class _Back(Inlined):
    """In the trace that made it. It can leave only from the outermost call, which says for which `backend`."""

    def __init__(self, tracked: Tracked, result: object, backend: str | None) -> None:
        self.tracked, self.outputs, self.form, self.backend = tracked, _floating(result), _copy(result), backend

    def __call__(self, cotangent: object) -> object:
        return self.inline(cotangent)

    def inline(self, cotangent: object) -> object:
        def pull(given: object) -> object:
            seeds = results.matched(given, "cotangent", self.form, "value", self.outputs)
            return self.tracked.shaped(self.tracked.pulled(list(self.outputs.values()), seeds))

        return settle(pull, cotangent, depth=1)


class _Context:
    """The objects of one forward run, which the host calls of its backward program find by this one's `id`."""

    living: "weakref.WeakValueDictionary[int, _Context]" = weakref.WeakValueDictionary()

    def __init__(self, objects: Objects) -> None:
        self.objects, self.living[id(self)] = objects, self


def _call_in_context(function: Function, key: int, *values: object) -> Any:
    with running.among(_Context.living[int(key)].objects):
        return function(*values)


class _Replayed(Replay):
    def __init__(self, builder: Builder, key: Value) -> None:
        super().__init__(builder)
        self.key = key

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op.primitive.kind is not Kind.CALL:
            return super().operation(op, operands)
        call = functools.partial(_call_in_context, op.attributes["function"])
        function = running.HostFunction(op.label(), call, effects.only_raises(op))
        return self.builder.add(op.primitive, [self.key, *operands], {**op.attributes, "function": function})


class _Pull(Inlined):
    def __init__(self, program: Program) -> None:
        self.program = program

    def __call__(self, *_: object) -> NoReturn:
        raise TypeError("this is only ever traced")

    def inline(
        self, saved: Sequence[object], key: object, _: _Context, forms: object, value: object, given: object
    ) -> object:
        trace, leaves = current_trace(), list(trees.leaves_of(forms).values())
        trace.outside.guards.require_same(trace.outside.source_of(self), self, "`back` is of the same function")
        inputs = [*map(ir_value_of, saved), *results.matched(given, "cotangent", value, "value", _floating(value))]
        for k, (x, own) in enumerate(zip(inputs, self.program.inputs)):
            inputs[k] = ops.reshape(x, [m if n is None else n for n, m in zip(own.type.shape, ops.shape(x))])
        grads = _Replayed(trace, ir_value_of(key)).block(self.program.block, inputs)
        tracked = (
            x for x in (*leaves, *trees.leaves_of(value).values()) if isinstance(x, Tensor) and not x.stop_gradient
        )
        for alarm in (implicit.alarm(ir_value_of(tensor), *_OFF_THE_TAPE) for tensor in tracked):
            grads = [grad + ops.cast(alarm, grad.dtype) for grad in grads]
        shaped = (ops.reshape(grad, ops.shape(ir_value_of(leaf))) for leaf, grad in zip(leaves, grads))
        return trees.rebuilt(forms, map(results.like, leaves, shaped))


@family(_Back)
class _Backs(Family[_Back]):
    def export(self, value: _Back, exporter: Exporter) -> Maker:
        if (backend := value.backend) is None:
            cause = "the function that `vjp` gives inside a static function cannot leave it"
            raise ConversionError(cause, "Call it inside, or call `ts.vjp` outside.")
        tracked, latest = value.tracked, list[tuple[StaticFunction, slice]]()

        def receive(program: Program, places: slice) -> None:
            saved = program.inputs[: places.stop - places.start]
            static: StaticFunction = StaticFunction(
                _Pull(program), [[InputSpec(x.type.shape, x.dtype) for x in saved]], backend, True
            )
            always_trace(static, ["saved", "key", "context", "primals", "value", "cotangent"])
            latest[:] = [(static, places)]

        def make(run: Run) -> object:
            (static, places), context = latest[0], _Context(run.objects)
            return functools.partial(static, tuple(run.values[places]), np.int64(id(context)), context, *forms(run))

        operands = [*value.outputs.values(), *tracked.region.starts]
        exporter.trace.append(control.pullback, operands, {"outputs": len(value.outputs), "receiver": receive})
        primals = tracked.shaped(list(map(results.like, tracked.leaves.values(), tracked.region.starts)))
        forms = exporter.export((_copy(primals), value.form))
        return make


@dataclass(frozen=True)
class _Vjp(Transform):
    backend: str | None

    def inline(self, function: object, /, *primals: object) -> object:
        def call(*settled: object) -> object:
            tracked = Tracked(function, settled, tuple(range(len(settled))))
            result = results.with_leaves(results.of_one_form(tracked.call({}), "result"))[0]
            return unless_disabled(result), current_trace().heap.new(_Back(tracked, result, self.backend))

        return settle(call, *primals, depth=1)


def vjp(fn: Callable[..., Result], *primals: object) -> tuple[Result, Callable[[Any], tuple[Any, ...]]]:
    """`(value, back)`. `back(cotangent)` gives a tuple with the gradient of each primal, and can be called again."""
    require_callable(fn, "vjp")
    return _Vjp(backend_of(fn) if active_trace() is None else None)(fn, *primals)
