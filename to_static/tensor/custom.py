"""`PyLayer`, whose backward pass the user writes, and `recompute`, whose backward pass runs the forward again."""

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, overload

from to_static.autograd import tape
from to_static.autograd.reverse import custom
from to_static.boundary import Handler, active_trace
from to_static.ir import ArrayType, Block, Constant, ConversionError, ListType, Value, bind, current_builder, ops
from to_static.ir.primitives import effects
from to_static.ir.types import is_inexact
from to_static.numpy_api.arguments.conversion import value_of
from to_static.tensor import precision
from to_static.tensor.creation import Random
from to_static.tensor.gradients import Casting, call_user, tensors_in
from to_static.tensor.tensor import Tensor, ir_value, wrap
from to_static.tracing import StagedScalar, is_number, scalar, weakness
from to_static.tracing.control import branches
from to_static.tracing.markers import Decorated, Unreachable
from to_static.values import StagedArray, new_array

# From the outputs' gradients to the inputs'.
PullBack = Callable[[list[Value]], list[Value | None]]


class PyLayerContext:
    def __init__(self) -> None:
        self._saved: tuple[Tensor | None, ...] = ()
        self._constant: tuple[Tensor | None, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self._saved = tensors

    def saved_tensor(self) -> tuple[Tensor | None, ...]:
        return self._saved

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self._constant = tensors


class PyLayer:
    """Subclasses define the static methods `forward(ctx, ...)` and `backward(ctx, *grads)`, and call `apply`."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]

    @classmethod
    def apply(cls, *arguments: object, **keywords: object) -> Any:
        context = PyLayerContext()
        if (trace := active_trace()) is not None:
            trace.heap.born(context)
        given = [x for item in [*arguments, *keywords.values()] for x in _listed(item)]
        inputs = [x for x in given if isinstance(x, Tensor)]
        forward = functools.partial(call_user, cls.forward, context, *arguments, **keywords)
        if tape.mode.follows_arrays and tape.mode.enabled:
            return _Followed(cls, context, given).apply(forward)
        with tape.GradMode(False):
            result = forward()
        returned = _listed(result)
        outputs = [y for y in returned if isinstance(y, Tensor)]
        if not tape.mode.enabled or all(x.stop_gradient for x in inputs):
            return result

        def pull_back(grads: list[Value]) -> list[Value | None]:
            tensors = [wrap(g, not isinstance(g, tape.Variable) and current_builder() is None) for g in grads]
            parts = tensors_in(call_user(cls.backward, context, *tensors), "what backward returns", allow_none=True)
            if len(parts) != len(inputs):
                raise _miscounted(cls, len(inputs), len(parts))
            return [None if part is None else _fitted(part._value, x._value) for part, x in zip(parts, inputs)]

        xs, ys = [x._value for x in inputs], [y._value for y in outputs]
        if current_builder() is None:
            values = _on_tape(xs, ys, pull_back)
        else:
            values = custom.with_rules(xs, ys, backward_block(xs, ys, pull_back))
        constant = set(map(id, context._constant))
        new = {id(y): y.detach() if id(y) in constant else wrap(v, False) for y, v in zip(outputs, values)}
        if current_builder() is None:
            context._saved = tuple(new.get(id(y), y) if not any(y is x for x in inputs) else y for y in context._saved)
        return _like(result, [new.get(id(y), y) for y in returned])


def _value(item: object) -> Value:
    return ir_value(item) if isinstance(item, Tensor) else value_of(item)


def _is_real_number(item: object) -> bool:
    return is_number(item) and is_inexact(value_of(item).dtype)


def _same_kind(item: object, value: Value, stop_gradient: bool) -> object:
    if isinstance(item, Tensor):
        return wrap(value, stop_gradient)
    return new_array(value) if isinstance(item, StagedArray) else scalar(value, weakness(item))


class _Followed:
    """One call of a PyLayer under `value_and_grad`, where arrays, numbers and every Tensor can carry a gradient."""

    def __init__(self, layer: type[PyLayer], context: PyLayerContext, given: list[Any]) -> None:
        self.layer, self.context = layer, context
        self.inputs = [x for x in given if isinstance(x, Tensor | StagedArray) or is_number(x)]
        self.values = [_value(x) for x in self.inputs]
        # The positions that `backward` may mean, of which the number of its results picks one.
        kinds: list[Callable[[object], bool]] = [
            lambda x: isinstance(x, Tensor),
            lambda x: isinstance(x, Tensor | StagedArray),
            lambda x: not is_number(x) or _is_real_number(x),
            lambda x: True,
        ]
        self.readings = [found for kind in kinds if (found := [k for k, x in enumerate(self.inputs) if kind(x)])]
        # If `backward` only raises, that is how it answers for every input.
        self.chosen: Sequence[int] = range(len(self.inputs))
        self.stops = all(x.stop_gradient for x in self.inputs if isinstance(x, Tensor))

    def apply(self, forward: Callable[[], object]) -> Any:
        block = ops.active_builder().block
        start = len(block.ops)
        # A second derivative goes on through the arrays that `forward` saves.
        with tape.GradMode(False), tape.following_arrays(False):
            returned = _listed(result := forward())
        outputs = [y for y in returned if isinstance(y, Tensor | StagedArray) or _is_real_number(y)]
        values = [_value(y) for y in outputs]
        is_constant = all(isinstance(x, Constant) for x in self.values)
        if not outputs or (self.stops and (is_constant or not hasattr(self.layer, "backward"))):
            return result
        made = {value for op in block.ops[start:] for value in op.results}
        own = {*made, *self.values, *(x.buffer.value for x in self.inputs if isinstance(x, StagedArray))}
        read = dict.fromkeys([*values, *(x for op in block.ops[start:] for x in op.inputs())])
        others = [x for x in read if x not in own]
        backward = backward_block(self.values, values, functools.partial(self._pull_back, outputs))
        others += [x for k, x in enumerate(self.values) if k not in self.chosen]
        new = {}
        for y, value in zip(outputs, refusing(custom.with_rules(self.values, values, backward), others, is_layer=True)):
            if any(y is constant for constant in self.context._constant):
                new[id(y)] = _same_kind(y, ops.stop_gradient(value), True)
            else:
                is_tracked = isinstance(y, Tensor) and not self.stops
                new[id(y)] = _same_kind(y, value if is_tracked else ops.untracked(value), not is_tracked)
        return _like(result, [new.get(id(y), y) for y in returned])

    def _pull_back(self, outputs: list[Any], grads: list[Value]) -> list[Value | None]:
        # A forward pass on Tensors may also return other things, for which Paddle passes nothing.
        has_tensors = any(isinstance(y, Tensor) for y in outputs)
        given = [_same_kind(y, g, False) for y, g in zip(outputs, grads) if isinstance(y, Tensor) or not has_tensors]
        parts = _listed(call_user(self.layer.backward, self.context, *given))
        self.chosen = next((reading for reading in self.readings if len(reading) == len(parts)), [])
        if not self.chosen:
            raise _miscounted(self.layer, len(self.readings[0]), len(parts))
        found = {k: part for k, part in zip(self.chosen, parts) if part is not None}
        return [_fitted(_value(found[k]), x) if k in found else None for k, x in enumerate(self.values)]


def refusing(outputs: Sequence[Value], others: Iterable[Value], is_layer: bool = False) -> list[Value]:
    """The outputs of a custom rule that also reads `others`. A derivative by one of those is refused."""
    read = [ops.list_get(x, 0) if isinstance(x.type, ListType) else x for x in others]
    for x in (x for x in read if x.block is not None and is_inexact(x.dtype) and type(x.type) is ArrayType):
        refused = ops.reduce_sum(ops.real(ops.elementwise("identity", x, undeclared=1 if is_layer else 2)))
        # As in Paddle, `backward()` passes such a value by. The choice is made only after all derivatives are taken.
        refused, is_own = ops.untracked(refused) if is_layer else refused, ops.identity(Constant(True))
        outputs = [ops.where(is_own, y, ops.cast(refused, y.dtype)) for y in outputs]
    return list(outputs)


def _miscounted(layer: type[PyLayer], wanted: int, given: int) -> ValueError:
    return ValueError(f"{layer.__name__}.backward must return {wanted} gradients, but returned {given}")


def _fitted(grad: Value, x: Value) -> Value:
    ops.check(ops.same(ops.size(grad), ops.size(x)), ValueError, "backward returned a gradient of the wrong size")
    return ops.reshape(ops.cast(grad, x.dtype), ops.shape(x))


def _on_tape(inputs: list[Value], outputs: list[Any], pull_back: PullBack) -> list[Value]:
    def backward(grads: tape.Cotangents, wanted: list[bool]) -> Sequence[Value | None]:
        return pull_back([ops.zeros_like(y) if grad is None else grad for grad, y in zip(grads, outputs)])

    node = tape.Node(inputs, len(outputs), backward)
    return [tape.Variable(y.data, node, k) if is_inexact(y.dtype) else y for k, y in enumerate(outputs)]


def with_pull_back(x: Value, y: Value, pull_back: Callable[[Value], Value]) -> Value:
    """`y`, whose gradient `pull_back` turns into that of `x`. It may call Python."""
    if current_builder() is not None:
        return custom.with_rules([x], [y], backward_block([x], [y], lambda grads: [pull_back(grads[0])], True))[0]
    is_tracked = isinstance(x, tape.Variable) and tape.mode.enabled
    return _on_tape([x], [y], lambda grads: [pull_back(grads[0])])[0] if is_tracked else y


def _in_backward(what: str) -> ConversionError:
    cause = f"the `backward` of a {what}, which a compiled backward pass cannot do"
    return ConversionError(cause, "Keep `backward` to computing gradients, and do the rest after it, with `.grad`.")


def _fail(what: str) -> None:
    """Only a run that takes this gradient is refused."""
    bind(effects.check, Constant(False), error=_in_backward, message=what)


def _refuse_exception(subject: str, error: object) -> NoReturn:
    _fail(f"{subject} raised {type(error).__name__ if isinstance(error, BaseException) else 'an exception'}")
    raise Unreachable


def backward_block(
    inputs: list[Value], outputs: list[Value], pull_back: PullBack, may_call: bool = False, subject: str = ""
) -> Block:
    """That of a `custom_vjp` `may_call` Python, whenever the gradient is taken."""
    block, subject = Block(), subject or ("`custom_vjp`" if may_call else "PyLayer")
    for output in outputs:
        block.add_argument(output.type, "grad")

    def build() -> None:
        block.yields = [ops.placeholder(x.type) for x in inputs]
        grads = [ops.reshape(grad, ops.shape(y)) for grad, y in zip(block.arguments, outputs)]
        block.yields = [ops.zeros_like(x) if part is None else part for part, x in zip(pull_back(grads), inputs)]

    if (trace := active_trace()) is not None:
        before, first_read = trace.effects(), len(trace.outside.reads)
        with trace.failures.within(
            [Handler(functools.partial(_refuse_exception, subject), cleans_up=lambda: True)], []
        ):
            branches.trace_path(build, block)
        variables = trace.outside.reads[first_read:]
        trace.read_early += [(variable, variable.value, trace.journal.now()) for variable in variables]
        if before[may_call:] != trace.effects()[may_call:]:
            block.ops.clear()
            with trace.inside(block):
                _fail(f"{subject} {'writes' if may_call else 'prints, draws or writes'} outside state")
                block.yields = [ops.placeholder(x.type) for x in inputs]
    else:
        with ops.active_builder().inside(block):
            build()
    return block


@overload
def recompute(function: Decorated) -> Decorated: ...


@overload
def recompute(function: Callable[..., Any], *arguments: object, **keywords: object) -> Any: ...


def recompute(function: Callable[..., Any], *arguments: object, **keywords: object) -> Any:
    """Save only what `function` is given, and run it again in the backward pass.

    `recompute(fn)` returns the wrapped function; `recompute(fn, x, ...)` calls it.
    """

    @functools.wraps(function)
    def wrapped(*arguments: object, **keywords: object) -> Any:
        run = functools.partial(call_user, function, *arguments, **keywords)
        if not tape.mode.enabled:
            return run()
        return _recompute_on_tape(run) if current_builder() is None else _recompute_in_program(run)

    return wrapped(*arguments, **keywords) if arguments or keywords else wrapped


def _listed(result: object) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]


def _like(result: object, parts: list[object]) -> object:
    return type(result)(parts) if isinstance(result, list | tuple) else parts[0]


def _recompute_on_tape(run: Callable[[], object]) -> object:
    start, generator, casting = tape.now(), copy.deepcopy(Random.generator), Casting(precision.state.policy)
    parts = _listed(result := run())
    tracked = [k for k, y in enumerate(parts) if isinstance(y, Tensor) and not y.stop_gradient]
    inputs = tape.variables_from_before([parts[k]._value for k in tracked], start)

    def backward(grads: tape.Cotangents, wanted: list[bool]) -> Sequence[Value | None]:
        tape.require_unchanged(inputs)
        current, create_graph = Random.generator, tape.mode.enabled
        Random.generator = copy.deepcopy(generator)
        try:
            with tape.GradMode(True), casting:
                since, again = tape.now(), _listed(run())
        finally:
            Random.generator = current
        pairs = [(again[k]._value, grad) for k, grad in zip(tracked, grads) if grad is not None]
        outputs, seeds = zip(*pairs)
        return tape.backward(outputs, seeds, inputs, create_graph=create_graph, retain_graph=create_graph, since=since)

    node, plain = tape.Node(inputs, len(tracked), backward), list(parts)
    for position, k in enumerate(tracked):
        plain[k] = wrap(tape.Variable(parts[k]._value.data, node, position), False)
    return _like(result, plain)


def _recompute_in_program(run: Callable[[], object]) -> object:
    builder = ops.active_builder()
    start = len(builder.block.ops)
    parts = _listed(result := run())
    kinds = Tensor, StagedArray, StagedScalar
    staged = [k for k, y in enumerate(parts) if isinstance(y, kinds) and is_inexact(y.dtype)]
    values = [_value(parts[k]) for k in staged]
    for k, value in zip(staged, custom.recomputed(builder.block.ops[start:], values)):
        if not (isinstance(parts[k], Tensor) and parts[k].stop_gradient):
            parts[k] = _same_kind(parts[k], value, False)
    return _like(result, parts)
