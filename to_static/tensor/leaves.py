"""`backward()` and `.grad`, eagerly and in a static function.

A leaf has two fields. `_has_grad` says whether `.grad` is a Tensor, and `_grad` is None while that Tensor is all zeros.
So a step that follows `clear_grad` looks the same as the first one, and neither reads nor writes the zeros.
"""

from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.autograd.reverse.expand import mark_gradient
from to_static.autograd.reverse.reach import reach_flags
from to_static.boundary import CallTrace, active_trace
from to_static.ir import INT64, ConversionError, Value, current_builder, ops
from to_static.ir.analysis.dataflow import active_values, upstream
from to_static.tensor.gradients import call_user, seeds_for, tensors_in, through_hooks
from to_static.tensor.parameter import Parameter
from to_static.tensor.tensor import Tensor, held_by, ir_value, wrap
from to_static.tensor.traced import traced_tensors
from to_static.tracing import in_scope, number_value, scalar, settle
from to_static.tracing.markers import choice


def _trace(what: str) -> CallTrace | None:
    if (trace := active_trace()) is None and current_builder() is not None:
        raise ConversionError(f"{what} cannot be used in a hand-built program", "Use `ts.static.gradients`.")
    return trace


def _read(tensor: Tensor, name: str) -> Any:
    if (trace := _trace("`.grad`")) is None:
        return getattr(tensor, name)
    if id(tensor) not in traced_tensors().leaves and trace.heap.record(tensor).aliases and not tensor.stop_gradient:
        cause = "which Tensor this is depends on run-time values, so its `.grad` cannot be followed"
        raise ConversionError(cause, "Read `.grad` from the parameter itself, or use `ts.grad`.")
    return traced_tensors().field(tensor, name)


def _write(tensor: Tensor, name: str, value: object) -> None:
    if _trace("`.grad`") is None:
        setattr(tensor, name, value)
    else:
        traced_tensors().set_field(tensor, name, value)


def stored_gradient(tensor: Tensor) -> tuple[Any, Any]:
    """Whether the Tensor has a gradient, which perhaps only the run knows, and that gradient or zeros."""
    if (present := _read(tensor, "_has_grad")) is np.False_:
        return False, None
    if not isinstance(grad := _read(tensor, "_grad"), Tensor):
        _write(tensor, "_grad", grad := settle(lambda own: tensor.zeros_like() if own is None else own, grad))
    return present, grad


def set_stored_gradient(tensor: Tensor, present: Any, grad: Tensor) -> None:
    _write(tensor, "_grad", grad)
    _write(tensor, "_has_grad", scalar(number_value(present)))


def get_grad(tensor: Tensor) -> Any:
    present, grad = stored_gradient(tensor)
    if isinstance(present, bool | np.bool_):
        return grad if present else None
    return choice(ops.cast(present.value, INT64), {0: None, 1: grad})


def set_grad(tensor: Tensor, grad: Tensor | None) -> None:
    if grad is not None and not isinstance(grad, Tensor):
        raise TypeError(f"`.grad` must be a Tensor or None, not {type(grad).__name__}")
    _write(tensor, "_grad", grad)
    _write(tensor, "_has_grad", np.bool_(grad is not None))


def clear_grad(self: Tensor, set_to_zero: bool = True) -> None:
    _write(self, "_grad", None) if set_to_zero else set_grad(self, None)


def retain_grads(self: Tensor) -> None:
    if _trace("`retain_grads`") is not None:
        if not self.stop_gradient and not self.is_leaf:
            traced_tensors().retained[ir_value(self)] = self
    elif isinstance(self._value, tape.Variable):
        self._receive_gradients(self._value)


def backward(tensors: Any, grad_tensors: Any = None, retain_graph: bool = False) -> None:
    """Add the gradient to `.grad` of every leaf that these Tensors depend on."""
    trace, outputs = _trace("`backward()`"), tensors_in(tensors, "tensors")
    if all(output.stop_gradient for output in outputs):
        raise RuntimeError("this Tensor has stop_gradient=True, so no gradient can be computed from it")
    pairs = [(y._value, seed) for y, seed in zip(outputs, seeds_for(outputs, grad_tensors)) if not y.stop_gradient]
    values, seeds = map(list, zip(*pairs))
    if trace is None:
        actions = [getattr(x, "_after_backward", None) for x in tape.backward(values, seeds, retain_graph=retain_graph)]
    else:
        owners = _in_trace(values, seeds, retain_graph)
        actions = [traced_tensors().field(x, "_after_backward") for x in owners if isinstance(x, Parameter)]
    # In the same order in every process, whichever parameter each of them reached first.
    for action in sorted({id(x): x for x in actions if x is not None}.values(), key=lambda action: action.number):
        call_user(action)


def _in_trace(outputs: list[Value], seeds: list[Value], retain_graph: bool) -> list[Tensor]:
    """Gives the Tensors that got a gradient."""
    tensors = traced_tensors()
    # A branch or a loop that changes a leaf under `no_grad` gives it a value that it has not had before.
    owners = tensors.leaf_values | {own: x for x in tensors.leaves.values() if isinstance(own := held_by(x), Value)}
    reached = upstream(outputs, owners.__contains__)
    targets = {x: owner for x, owner in owners.items() if x in reached and not owner.stop_gradient}
    for value, owner in targets.items():
        if not in_scope(value) or (value in tensors.given_values and not tensors.is_given_leaf(owner)):
            raise ConversionError(
                "this gradient would have to go on to a Tensor that is not a leaf here: "
                "one computed outside the function, or made inside a branch or loop that has ended",
                "Return the loss and call `backward()` outside, or `detach()` that Tensor.",
            )
    graph = active_values(outputs, targets, owners.__contains__) - set(targets)
    if any(in_scope(site) for value in graph for site in tensors.freed.get(value, ())):
        raise tape.freed_graph()
    targets.update({value: owner for value, owner in tensors.retained.items() if value in graph and in_scope(value)})
    if not targets:
        return []
    tensors.note_gradient(outputs)
    grads = mark_gradient(outputs, seeds, list(targets))
    for owner, grad, flag in zip(targets.values(), grads, reach_flags(outputs, list(targets))):
        new = wrap(ops.stop_gradient(through_hooks(tensors.hooks_of(owner), ops.conj(grad))))
        _write(owner, "_grad", settle(lambda old, new=new: new if old is None else old + new, _read(owner, "_grad")))
        had = np.True_ if flag is True else scalar(flag | number_value(_read(owner, "_has_grad")))
        _write(owner, "_has_grad", had)
    for value in () if retain_graph else graph:
        tensors.freed.setdefault(value, []).append(grads[0])
    return list(targets.values())
