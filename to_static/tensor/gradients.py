"""`grad`, `backward` and the gradient mode: on the tape when eager, and as markers in a program."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, overload

from to_static.autograd import tape
from to_static.autograd.reverse.expand import mark_gradient, merged_into
from to_static.boundary import active_trace, traced
from to_static.ir import Value, current_builder, is_inexact, ops
from to_static.ir.analysis.dataflow import upstream
from to_static.tensor import precision
from to_static.tensor.tensor import Hooks, Tensor, gradient_target, ir_value, wrap
from to_static.tensor.traced import traced_tensors
from to_static.tracing import NeedsConcrete
from to_static.tracing.markers import Decorated
from to_static.values import items_of
from to_static.values.containers import lists

OneOrMore = Tensor | Collection[Tensor]


def _within(new_context: Callable[[], tape.GradMode], function: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def decorated(*arguments: object, **keywords: object) -> object:
        with new_context():
            return call_user(function, *arguments, **keywords)

    return decorated


class set_grad_enabled(tape.GradMode):
    """A context manager, and a decorator."""

    def __call__(self, function: Decorated) -> Decorated:
        return _within(functools.partial(tape.GradMode, self.enabled), function)


class Casting(tape.GradMode):
    """What `auto_cast` gives. To a trace it is, like the gradient mode, a context that leaves nothing to the run."""

    def __init__(self, policy: precision.Policy | None) -> None:
        self.policy = policy
        self._earlier: list[precision.Policy | None] = []

    def __enter__(self) -> None:
        self._earlier.append(precision.state.policy)
        precision.state.policy = self.policy

    def __exit__(self, *_: object) -> None:
        precision.state.policy = self._earlier.pop()

    def __call__(self, function: Decorated) -> Decorated:
        return _within(functools.partial(Casting, self.policy), function)


@overload
def no_grad(function: None = None) -> set_grad_enabled: ...


@overload
def no_grad(function: Decorated) -> Decorated: ...


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    return set_grad_enabled(False) if function is None else set_grad_enabled(False)(function)


@overload
def enable_grad(function: None = None) -> set_grad_enabled: ...


@overload
def enable_grad(function: Decorated) -> Decorated: ...


def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    return set_grad_enabled(True) if function is None else set_grad_enabled(True)(function)


def is_grad_enabled() -> bool:
    return tape.mode.enabled


def call_user(function: Callable[..., Any], /, *arguments: object, **keywords: object) -> Any:
    return function(*arguments, **keywords) if active_trace() is None else traced(function, *arguments, **keywords)


def through_hooks(hooks: Hooks, grad: Value) -> Value:
    for (hook,) in hooks:
        given = wrap(grad, not isinstance(grad, tape.Variable))
        if not isinstance(new := call_user(hook, given), Tensor | None):
            raise TypeError(f"a hook must return a Tensor or None, not {type(new).__name__}")
        changed = ops.cast(ir_value(given if new is None else new), grad.dtype)
        grad = ops.require_shape(changed, ops.shape(grad), "a hook must not change the shape of the gradient")
    return grad


def tensors_in(given: object, what: str, allow_none: bool = False) -> list[Any]:
    if (items := items_of(given)) is not None:
        raise NeedsConcrete(f"the number of {what}", items.witness())
    tensors = list(given) if isinstance(given, list | tuple | set) else [given]
    if not all(isinstance(item, Tensor) or (allow_none and item is None) for item in tensors):
        raise TypeError(f"{what} must be a Tensor, or a list or tuple of Tensors")
    return tensors


def seeds_for(outputs: Sequence[Tensor], given: object) -> list[Value]:
    seeds = [None] * len(outputs) if given is None else tensors_in(given, "grad_outputs", allow_none=True)
    if len(seeds) != len(outputs):
        raise ValueError("grad_outputs must be as many as the outputs")
    values = []
    for output, seed in zip(outputs, seeds):
        sizes = ops.shape(ir_value(output))
        value = ops.full(sizes, 1, output.dtype) if seed is None else ops.cast(ir_value(seed), output.dtype)
        values.append(ops.conj(ops.require_shape(value, sizes, "a gradient must have the shape of its output")))
    return values


def grad(
    outputs: OneOrMore,
    inputs: OneOrMore,
    grad_outputs: OneOrMore | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: OneOrMore | None = None,
) -> list[Any]:
    """The gradients of the sum of `outputs`, one for each input."""
    if not only_inputs:
        raise ValueError("only_inputs=False is not supported; call `backward()` to reach every leaf")
    outputs, inputs = tensors_in(outputs, "outputs"), tensors_in(inputs, "inputs")
    blocked = [ir_value(tensor) for tensor in tensors_in([] if no_grad_vars is None else no_grad_vars, "no_grad_vars")]
    pairs = [(y._value, seed) for y, seed in zip(outputs, seeds_for(outputs, grad_outputs)) if not y.stop_gradient]
    values, seeds = [y for y, _ in pairs], [seed for _, seed in pairs]
    wanted = [gradient_target(x) for x in inputs if not x.stop_gradient and is_inexact(x.dtype)]
    if current_builder() is None:
        keeps = create_graph if retain_graph is None else retain_graph
        found = tape.backward(values, seeds, wanted, retain_graph=keeps, create_graph=create_graph, blocked=blocked)
    else:
        found = _marked(values, seeds, wanted, blocked)
    by_value, results = dict(zip(wanted, found)), list[Any]()
    for position, x in enumerate(inputs):
        value = None if x.stop_gradient else by_value.get(gradient_target(x))
        if value is None and not allow_unused:
            reason = "has stop_gradient=True" if x.stop_gradient else "is not used to compute the outputs"
            raise ValueError(f"input {position} {reason}. Pass allow_unused=True to get None for it.")
        if value is not None and active_trace() is not None:
            value = through_hooks(traced_tensors().hooks_of(x), value)
        results.append(None if value is None else _result(ops.conj(value), create_graph))
    return results if active_trace() is None else lists.new_list(results)


def _result(value: Value, create_graph: bool) -> Tensor:
    return (
        wrap(value, False) if create_graph else wrap(value if current_builder() is None else ops.stop_gradient(value))
    )


def _marked(outputs: list[Value], seeds: list[Value], inputs: list[Value], blocked: list[Value]) -> list[Value | None]:
    reached = upstream(outputs, blocked.__contains__)
    if active_trace() is not None:
        traced_tensors().note_gradient(outputs)
    # What an unfinished loop carries may yet turn out to depend on an input from before it.
    top = ops.active_builder().program.block
    carried = [x.block for x in reached if x.producer is None and x.block and x.block is not top and x.block.open]
    used = [x for x in inputs if x not in blocked and (x in reached or _may_be_reached(x, reached, carried))]
    grads = dict(zip(used, mark_gradient(outputs, seeds, used, blocked))) if used else {}
    return [grads.get(x) for x in inputs]


def _may_be_reached(x: Value, reached: set[Value], carried: list[Any]) -> bool:
    """Expanding the gradient then finds out, and refuses it if it would be partial."""
    earlier = merged_into(x)
    is_carried = any(each.producer is None for each in (x, *earlier))
    return not reached.isdisjoint(earlier) or any(is_carried or x.block is not block for block in carried)


def jacobian(ys: OneOrMore, xs: OneOrMore, batch_axis: int | None = None) -> Any:
    """`[M, N]` for vectors, or `[B, M, N]` with `batch_axis=0`. A number has no axis. Sequences give tuples."""
    if batch_axis not in (None, 0):
        raise ValueError("batch_axis must be None or 0")
    if not isinstance(ys, Tensor):
        return tuple(jacobian(y, xs, batch_axis) for y in tensors_in(ys, "ys"))
    if not isinstance(xs, Tensor):
        return tuple(jacobian(ys, x, batch_axis) for x in tensors_in(xs, "xs"))
    if xs.stop_gradient:
        raise ValueError("xs has stop_gradient=True")
    lead = [0] * (batch_axis == 0)
    with tape.GradMode(True):
        flat, rows = ys.reshape([*lead, -1]), []
        for position in range(flat.shape[-1]):
            (row,) = grad(flat[..., position], xs, create_graph=True, allow_unused=True)
            rows.append((xs.zeros_like() if row is None else row).reshape([*lead, -1]))
        whole = ops.stack([row._value for row in rows], -2)
        # Paddle's `[:]` keeps the axis of a batch of numbers that are computed from vectors.
        lacking = [-2] * (ys.ndim == len(lead) and (not lead or xs.ndim == 1)) + [-1] * (xs.ndim == len(lead))
        return wrap(ops.squeeze(whole, lacking), False)


def hessian(ys: Tensor, xs: OneOrMore, batch_axis: int | None = None) -> Any:
    """`ys` holds one number, or one for each row of the batch."""
    if ys.size != (1 if batch_axis is None else ys.shape[0]):
        raise ValueError("the Hessian needs an output of one number, or one for each row of the batch")
    with tape.GradMode(True):
        slopes = grad(ys, xs, create_graph=True)
    return jacobian(slopes[0] if isinstance(xs, Tensor) else slopes, xs, batch_axis)
