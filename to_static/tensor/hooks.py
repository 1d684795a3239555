"""`Tensor.register_hook`: a function that sees a Tensor's whole gradient, and may replace it."""

import dataclasses
import functools
import weakref
from collections.abc import Callable

from to_static.autograd import tape
from to_static.autograd.reverse import custom
from to_static.boundary import active_trace, require_eager
from to_static.ir import ConversionError, Location, Operation, Program, Value, current_builder, ops
from to_static.ir.analysis.dataflow import upstream
from to_static.tensor.custom import backward_block
from to_static.tensor.gradients import through_hooks
from to_static.tensor.tensor import Hooks, Tensor, gradient_target
from to_static.tensor.traced import traced_tensors
from to_static.tracing import current_trace
from to_static.tracing.journal import CellSlot


@dataclasses.dataclass
class _Traced:
    """A hook that was registered in a trace, and the gradients taken there while it was."""

    value: Value
    rule: Operation
    location: Location | None
    first: int
    # The variables that it reads from the code around it, and what they held.
    closure: list[tuple[CellSlot, object]]
    end: int | None = None

    def require_same_closure(self, outputs: list[Value]) -> None:
        """Python would read the variables when the gradient of these outputs is taken."""
        is_changed = self.end is None and any(slot.get() is not held for slot, held in self.closure)
        if is_changed and self.value in upstream(outputs):
            cause = "a variable that this hook reads is assigned again before the gradient is taken"
            advice = "Bind it as a default argument, or assign it before the hook is registered."
            raise ConversionError(cause, advice, self.location)


class _Pending(list[_Traced]):
    pass


class HookHandle:
    def __init__(self, tensor: Tensor, entry: tuple[Callable[[Tensor], object]], traced: _Traced | None) -> None:
        self._tensor, self._entry, self._traced = weakref.ref(tensor), entry, traced

    def remove(self) -> bool:
        if self._traced is None:
            require_eager("removing a hook that was registered outside")
        elif ops.active_builder().block is not self._traced.rule.block:
            raise ConversionError("a hook is removed on only some paths", "Test the condition inside the hook.")
        elif self._traced.end is None:
            self._traced.end = len(traced_tensors().differentiated)
        if (tensor := self._tensor()) is None:
            return False
        old = _hooks_of(tensor)
        _set_hooks(tensor, kept := tuple(entry for entry in old if entry is not self._entry))
        return len(kept) < len(old)


def _hooks_of(tensor: Tensor) -> Hooks:
    return tensor._hooks if active_trace() is None else traced_tensors().hooks.get(id(tensor), ())


def _set_hooks(tensor: Tensor, hooks: Hooks) -> None:
    if active_trace() is not None:
        traced_tensors().hooks[id(tensor)] = hooks
        return
    tensor._hooks, tensor._hook = hooks, functools.partial(through_hooks, hooks) if hooks else None
    if isinstance(variable := gradient_target(tensor), tape.Variable):
        variable.hook = tensor._hook


def register_hook(self: Tensor, hook: Callable[[Tensor], object]) -> HookHandle:
    """One that is registered in a static function lasts for that call."""
    if self.stop_gradient:
        raise RuntimeError("a hook cannot be registered on a Tensor with stop_gradient=True")
    if current_builder() is not None and active_trace() is None:
        raise ConversionError("a hook cannot be used in a hand-built program", "Use a `PyLayer`.")
    traced = None if (trace := active_trace()) is None else _traced(gradient_target(self), hook)
    _set_hooks(self, (*_hooks_of(self), entry := (hook,)))
    handle = HookHandle(self, entry, traced)
    return handle if trace is None else trace.heap.new(handle)


def _traced(value: Value, hook: Callable[[Tensor], object]) -> _Traced:
    trace = current_trace()
    if trace.block is not (value.block if value.block is not trace.prologue else trace.program.block):
        cause = "this hook is registered in a branch or loop, on a Tensor from before that"
        raise ConversionError(cause, "Register it where the Tensor is made, and test the condition inside the hook.")
    backward = backward_block([value], [value], lambda grads: [through_hooks(((hook,),), grads[0])], True, "hook")
    (hooked,) = custom.with_rules([value], [value], backward)
    assert hooked.producer is not None
    closure = [(slot, slot.get()) for slot in map(CellSlot, getattr(hook, "__closure__", None) or ())]
    found = _Traced(value, hooked.producer, trace.locate(), len(traced_tensors().differentiated), closure)
    trace.part(_Pending).append(found)
    traced_tensors().before_gradient.append(found.require_same_closure)
    return found


def put_hooks_in_place(program: Program) -> None:
    """When the trace has ended, send every use of a hooked value through its hook, even those that came before it."""
    calls = traced_tensors().differentiated
    for hook in current_trace().parts.get(_Pending, ()):
        if not any(op is hook.rule for op in program.block.walk()) or hook.end == hook.first:
            continue
        others = calls[: hook.first] + ([] if hook.end is None else calls[hook.end :])
        if hook.value in upstream([value for outputs in others for value in outputs]):
            cause = "this hook is in place for only some of the gradients that pass through its Tensor"
            raise ConversionError(cause, "Use a `PyLayer`, or take the gradients in separate calls.", hook.location)
        _move_up(hook)


def _move_up(hook: _Traced) -> None:
    rule, value = hook.rule, hook.value
    block = rule.block
    place = next((k + 1 for k, op in enumerate(block.ops) if op is value.producer), 0)
    stopped, _, *extras = rule.operands
    if any(x.producer in block.ops[place:] for x in extras if x.producer is not None):
        cause = "this hook reads a value that is computed after its Tensor"
        raise ConversionError(cause, "Compute that value first.", hook.location)
    assert stopped.producer is not None
    stop = Operation(stopped.producer.primitive, [value], {}, block, rule.location)
    rule.operands[:2] = stop.add_result(value.type), value
    stop.results[0].sizes = rule.results[0].sizes = value.sizes
    block.ops.remove(rule)
    inner = [each for op in block.walk() for each in op.regions]
    for used in [*(op.operands for op in block.walk()), *(each.yields for each in (block, *inner))]:
        used[:] = [rule.results[0] if x is value else x for x in used]
    block.ops[place:place] = stop, rule
