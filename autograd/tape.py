"""The eager tape."""

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeGuard

from numpy.typing import ArrayLike

from to_static.autograd import rules
from to_static.autograd.reverse.mode import mode
from to_static.autograd.reverse.squares import smoothed
from to_static.autograd.rules.table import Part, Step
from to_static.ir import Attributes, Constant, Primitive, Value, is_inexact, ops
from to_static.ir.builder import Observed
from to_static.ir.devices import device_of, placed_on, placing
from to_static.ir.primitives import elementwise
from to_static.ir.scopes import assigned

Cotangents = list[Value | None]
Pullback = Callable[[Cotangents, list[bool]], Sequence[Part]]

_clock = itertools.count()


def now() -> int:
    return next(_clock)


class GradMode:
    """A context in which gradients are recorded, or are not."""

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(mode.enabled)
        mode.enabled = self.enabled

    def __exit__(self, *_: object) -> None:
        mode.enabled = self._outer.pop()


def following_arrays(follows: bool = True) -> contextlib.AbstractContextManager[None]:
    return assigned(mode, "follows_arrays", follows)


def unless_disabled(value: Value) -> Value:
    """A value just computed, which under `no_grad` is a constant to `value_and_grad` too."""
    stops = mode.follows_arrays and not mode.enabled and is_inexact(value.dtype) and not isinstance(value, Constant)
    return ops.stop_gradient(value) if stops else value


class Node:
    """One step. `backward(cotangents, wanted)` gives a part for each input; it is None once freed."""

    def __init__(self, inputs: Sequence[Value], outputs: int, backward: Pullback) -> None:
        self.inputs = list(inputs)
        self.outputs = outputs
        self.backward: Pullback | None = backward
        self.time = now()
        self.step: Step | None = None


class Alias(Node):
    """Passes gradients on to a leaf whose data has changed, as often as they come."""

    def __init__(self, leaf: Value) -> None:
        super().__init__([leaf], 1, lambda grads, _: grads)


class Variable(Observed):
    """A value that gradients can reach: a leaf, or one output of a node."""

    __slots__ = ("node", "position", "overwritten", "receiver", "hook")

    def __init__(self, data: ArrayLike, node: Node | None = None, position: int = 0) -> None:
        super().__init__(data)
        self.node, self.position = node, position
        # Whether its Tensor has since been changed in place.
        self.overwritten = False
        # Called with the gradient by a backward pass that names no inputs.
        self.receiver: Callable[[Value], object] | None = None
        # Sees its whole gradient, and gives what goes on in place of that.
        self.hook: Callable[[Value], Value] | None = None

    def observe(
        self, primitive: Primitive, operands: Sequence[Value], attributes: Attributes, results: list[Constant]
    ) -> Sequence[Value]:
        if mode.in_backward:
            require_unchanged(operands)
        if not mode.enabled or primitive is elementwise.stop_gradient or not any(is_inexact(r.dtype) for r in results):
            return results

        step = Step(primitive, operands, attributes)

        def backward(grads: Cotangents, wanted: list[bool]) -> list[Part]:
            return [rules.contribution(step, k, grads, recorded) if want else None for k, want in enumerate(wanted)]

        node = Node(operands, len(results), backward)
        recorded: list[Value] = [Variable(result.data, node, k) for k, result in enumerate(results)]
        # Looking at a GPU's data would wait for it.
        if primitive.multiple or device_of(results[0].data) is not None:
            return recorded
        node.step = step
        result = smoothed(recorded[0], step, _origin)
        if isinstance(result, Variable) and result.node is not None:
            result.node.step = step
        return [result]


def _origin(value: Value) -> Step | None:
    return value.node.step if isinstance(value, Variable) and value.node is not None else None


def require_unchanged(values: Iterable[Value]) -> None:
    if any(isinstance(value, Variable) and value.overwritten for value in values):
        raise RuntimeError(
            "a Tensor that this gradient needs has been changed in place since it was used. "
            "Change a `clone()` of it, or use the form of the operation that returns a new Tensor."
        )


def _key(variable: Variable) -> Hashable:
    return variable if variable.node is None else (variable.node, variable.position)


def _nodes_behind(outputs: Iterable[Value], blocked: set[Value], since: int) -> list[Node]:
    """Those recorded after `since`, in order."""
    seen: set[Node] = set()
    pending = list(outputs)
    while pending:
        value = pending.pop()
        if isinstance(value, Variable) and value not in blocked and value.node is not None and value.node not in seen:
            if value.node.time > since:
                seen.add(value.node)
                pending += value.node.inputs
    return sorted(seen, key=lambda node: node.time)


def variables_from_before(outputs: Sequence[Value], time: int) -> list[Value]:
    """The variables through which the outputs depend on what was recorded before `time`."""
    read = [*outputs, *(value for node in _nodes_behind(outputs, set(), time) for value in node.inputs)]
    return list(dict.fromkeys(x for x in read if isinstance(x, Variable) and (x.node is None or x.node.time < time)))


def backward(
    outputs: Sequence[Value],
    cotangents: Sequence[Value],
    inputs: Sequence[Value] | None = None,
    *,
    retain_graph: bool = False,
    create_graph: bool = False,
    blocked: Iterable[Value] = (),
    since: int = -1,
) -> list[Any]:
    """The gradients of `inputs`, None for one that is unused.

    Without `inputs`, each receiver gets its own, and what those return is given.
    """
    stops, targets = set(blocked), set(inputs or ())
    leading: set[Node] = set()

    def is_wanted(value: Value) -> TypeGuard[Variable]:
        if not isinstance(value, Variable) or value in stops:
            return False
        return inputs is None or value in targets or value.node in leading

    nodes = _nodes_behind(outputs, stops, since)
    for node in nodes:
        if any(map(is_wanted, node.inputs)):
            leading.add(node)
    totals: dict[Hashable, Value] = {}
    reached: dict[Value, None] = {}
    hooked: dict[Hashable, Callable[[Value], Value]] = {}

    def add(variable: Variable, part: Part) -> None:
        device = device_of(variable.data)
        part = ops.on_device(part, device) if isinstance(part, Value) else part
        placing.device = device
        total = rules.accumulate(totals.get(_key(variable)), part, variable)
        totals[_key(variable)] = ops.on_device(ops.zeros_like(variable) if total is None else total, device)
        reached[variable] = None
        if variable.hook is not None:
            hooked[_key(variable)] = variable.hook

    def run_hooks(keys: Iterable[Hashable]) -> None:
        for key in [key for key in keys if key in hooked]:
            totals[key] = hooked.pop(key)(totals[key])

    was_in_backward, mode.in_backward = mode.in_backward, True
    try:
        with GradMode(create_graph), placed_on(None):
            for output, cotangent in zip(outputs, cotangents):
                if is_wanted(output):
                    add(output, cotangent)
            for node in reversed(nodes):
                if hooked:
                    run_hooks((node, position) for position in range(node.outputs))
                grads = [totals.get((node, position)) for position in range(node.outputs)]
                if node in leading and any(grad is not None for grad in grads):
                    placing.device = next(device_of(grad.data) for grad in grads if isinstance(grad, Constant))
                    wanted = [is_wanted(value) for value in node.inputs]
                    for value, part in zip(node.inputs, _run(node, grads, wanted, retain_graph)):
                        if is_wanted(value) and part is not UNUSED:
                            add(value, part)
            # An inner pass, from `since` on, has only a part of what older variables get.
            run_hooks(hooked if since < 0 else ())
    finally:
        mode.in_backward = was_in_backward
    if inputs is not None:
        return [totals.get(_key(value)) if isinstance(value, Variable) else None for value in inputs]
    return [x.receiver(totals[_key(x)]) for x in reached if isinstance(x, Variable) and x.receiver is not None]


# What a node gives for an input that its outputs do not depend on at all.
UNUSED = Constant(0)


def freed_graph() -> RuntimeError:
    return RuntimeError("this graph has been freed by an earlier backward pass. Pass `retain_graph=True` to that one.")


def freed_variable(data: ArrayLike) -> Variable:
    """A result whose backward pass has been run already, inside a compiled program."""
    return Variable(data, _FREED)


_FREED = Node([Variable(0.0)], 1, lambda *_: ())
_FREED.backward = None


def _run(node: Node, grads: Cotangents, wanted: list[bool], retain_graph: bool) -> Sequence[Part]:
    if node.backward is None:
        raise freed_graph()
    parts = node.backward(grads, wanted)
    if not retain_graph and type(node) is not Alias:
        node.backward = node.step = None
    return parts
