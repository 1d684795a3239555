"""`custom_vjp`, `custom_jvp` and `stop_gradient`."""

import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, Self, overload

from to_static.autograd import tape
from to_static.autograd.jacobians import Repeater
from to_static.autograd.reverse.custom import with_rules
from to_static.autograd.reverse.mode import at_levels
from to_static.boundary import active_trace, current_trace
from to_static.function import pickling, results, trees, wrappers
from to_static.function.static_function import Others, Parameters, Result
from to_static.function.transformed import Transform, require_callable
from to_static.ir import Block, Constant, Operation, Value, ops
from to_static.ir.analysis.dataflow import upstream
from to_static.ir.passes.lanes import spread
from to_static.numpy_api.arguments.conversion import lifted
from to_static.python_api import calls
from to_static.python_api.language import attributes
from to_static.tensor import Tensor, traced_tensors, wrap
from to_static.tensor.custom import backward_block, refusing
from to_static.tracing import Function, Staged, family_of, ir_value_of, is_number, settle
from to_static.tracing.markers import Arguments, Keywords
from to_static.tracing.ownership import Inlined
from to_static.tracing.signatures import signature_of
from to_static.values import StagedArray
from to_static.values.arrays import views

# `backward()` outside the static function may take a gradient, and with `create_graph` a second one.
_TAPE_LEVELS = False, False


def _is_tracked(item: object) -> bool:
    return isinstance(item, Tensor) and not item.stop_gradient


def levels_for(leaves: Sequence[object]) -> tuple[bool, ...]:
    """The derivatives that may pass through a rule on these values."""
    if not tape.mode.enabled:
        return ()
    is_on_tape = any(map(_is_tracked, leaves)) and not current_trace().part(_OpenRules)
    return (*_TAPE_LEVELS * is_on_tape, *tape.mode.levels)


@dataclass(frozen=True)
class Compiled(Transform):
    """The function itself. The eager tape then sees the rules inside it."""

    def inline(self, function: object, /, *arguments: object, **keywords: object) -> object:
        return calls.call(function, *arguments, **keywords)


class _OpenRules(list[object]):
    """The functions whose rules are being traced."""


def _numbers(item: object) -> dict[str, Any]:
    """The leaves that can carry a derivative. Functions and layers are not looked into."""
    return {path: leaf for path, leaf in trees.leaves_of(item, skips=callable).items() if trees.is_floating(leaf)}


def _values(leaves: dict[str, Any]) -> dict[str, Value]:
    return {path: ir_value_of(leaf) for path, leaf in leaves.items()}


class _Custom(Inlined, Generic[Parameters, Result]):
    definer: str

    def __init__(self, fn: Callable[Parameters, Result]) -> None:
        require_callable(fn, type(self).__name__)
        wrappers.stand_for(self, fn)
        self.func, self.rules = fn, tuple[Function, ...]()

    def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if active_trace() is not None:
            return self.inline(*args, **kwargs)
        if tape.mode.enabled and any(map(_is_tracked, trees.linked_tensors((args, kwargs)))):
            return Compiled()(self, *args, **kwargs)
        return self.func(*args, **kwargs)

    def __repr__(self) -> str:
        return wrappers.shown(f"{type(self).__name__} function", self)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: "_Custom[Concatenate[Any, Others], Result]", instance: object, owner: type | None = None
    ) -> Callable[Others, Result]: ...

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickling.name_of(self) or (type(self), (self.func,), {"rules": self.rules})

    def inline(self, /, *arguments: object, **keywords: object) -> Any:
        return settle(functools.partial(self._call, keywords), *arguments, depth=1)

    def _call(self, keywords: Keywords, *arguments: object) -> object:
        function, opened = attributes.get(self, "func"), current_trace().part(_OpenRules)
        may_need_rule = tape.mode.levels or traced_tensors().are_used
        levels = levels_for(list(_numbers((arguments, keywords)).values())) if may_need_rule else ()
        # A rule calls its own function, which needs the rule again only for a derivative of higher order.
        if opened.count(self) >= len(levels):
            return calls.call(function, *arguments, **keywords)
        if not (rules := attributes.get(self, "rules")):
            raise TypeError(f"`{self._name()}` is differentiated, but has no rule. Give it one with `{self.definer}`")
        given, block = _distinct(_positional(function, arguments, keywords)), current_trace().block
        leaves = _numbers(given)
        with self._opened(levels):
            return self._apply(_Call(self._name(), given, leaves, _values(leaves), block, len(block.ops)), *rules)  # type: ignore[misc]

    def _name(self) -> str:
        return getattr(self, "__name__", "fn")

    @contextlib.contextmanager
    def _opened(self, levels: tuple[bool, ...]) -> Iterator[None]:
        (opened := current_trace().part(_OpenRules)).append(self)
        try:
            with at_levels(levels):
                yield
        finally:
            opened.pop()

    def _apply(self, call: "_Call", *rules: Any) -> object:
        raise NotImplementedError


def _distinct(item: Any) -> Any:
    """So that what the function reads through its arguments can be told from the same values in its closure."""
    if type(item) is tuple:
        return tuple(map(_distinct, item))
    if not trees.is_floating(item) or isinstance(ir_value_of(item), Constant):
        return item
    value = ops.identity(ir_value_of(item))
    return item.twin(value) if isinstance(item, StagedArray) else family_of(item).like(item, value)


def _positional(function: Any, arguments: Arguments, keywords: Keywords) -> tuple[object, ...]:
    """A rule is given every argument by position, the defaults too."""
    if not keywords and not isinstance(inspect.unwrap(function), types.FunctionType):
        return tuple(arguments)
    bound = signature_of(function).bind(*arguments, **keywords)
    by_name = list(bound.kwargs)
    bound.apply_defaults()
    if only_by_name := [name for name in by_name if name in bound.kwargs]:
        raise TypeError(f"a function with a custom rule cannot take `{only_by_name[0]}` by keyword only")
    return tuple(map(lifted, bound.args))


@dataclass
class _Call:
    """One call that is traced by its rule, from position `first` of the block on."""

    name: str
    arguments: tuple[object, ...]
    leaves: dict[str, Any]
    inputs: dict[str, Value]
    block: Block
    first: int

    def operations(self) -> list[Operation]:
        return self.block.ops[self.first :]

    def pair(self, answer: object, rule: str, second: str) -> tuple[object, object]:
        if not isinstance(answer := results.without_none(answer, rule), tuple | list) or len(answer) != 2:
            raise TypeError(f"the {rule} of `{self.name}` must return a pair: (value, {second})")
        return results.of_one_form(answer[0], "value"), answer[1]

    def others(self, outputs: Sequence[Value]) -> list[Value]:
        """What the outputs depend on beside the arguments."""
        made = {value for op in self.operations() for value in op.results}
        own = {*self.inputs.values(), *(x.buffer.contents for x in self.leaves.values() if isinstance(x, StagedArray))}

        def is_older(x: Value) -> bool:
            return x.block is not None and x.block.open and x not in made

        reached = upstream(outputs, is_older, follows_arrays=True)
        read = dict.fromkeys([*outputs, *(x for op in self.operations() for x in op.inputs())])
        return [x for x in read if x in reached and is_older(x) and x not in own]

    def result(self, value: object, attached: Sequence[Value], others: Sequence[Value]) -> object:
        new = dict(zip(_numbers(value), refusing(attached, others)))
        stops = not any(map(_is_tracked, self.leaves.values()))

        def replaced(leaf: object, path: str) -> object:
            if isinstance(leaf, Tensor) and path in new:
                return wrap(ops.untracked(new[path]), True) if stops and leaf.stop_gradient else wrap(new[path], False)
            return family_of(leaf).like(leaf, ops.untracked(new[path])) if path in new else leaf

        return trees.mapped(replaced, value, skips=callable)


class custom_vjp(_Custom[Parameters, Result]):
    """A function whose gradient is given by `defvjp`."""

    definer = "defvjp"

    def defvjp(self, forward: Function, backward: Function) -> None:
        """`forward(*args)` gives `(value, residual)`, and `backward(residual, cotangent)` a tuple of gradients."""
        for rule in (forward, backward):
            require_callable(rule, "defvjp")
        self.rules = forward, backward

    def _apply(self, call: _Call, forward: Function, backward: Function) -> object:  # type: ignore[override]
        answer = calls.call(forward, *call.arguments)
        value, residual = call.pair(answer, "forward rule", "residual")
        outputs, mistakes = _values(leaves := _numbers(value)), list[Exception]()
        others = call.others(list(outputs.values()))
        if not outputs:
            return value

        def pull_back(grads: list[Value]) -> list[Any]:
            given = dict(zip(leaves, map(results.like, leaves.values(), grads)))
            cotangent = trees.mapped(lambda _, path: given.get(path), value, skips=callable)
            parts = results.without_none(calls.call(backward, residual, cotangent), "backward")
            try:
                if not isinstance(parts, tuple | list) or len(parts) != len(call.arguments):
                    wanted = f"a tuple of {len(call.arguments)} gradients, one for each argument"
                    raise TypeError(f"the backward rule of `{call.name}` must return {wanted}")
                return results.matched(parts, f"{call.name}'s gradients", call.arguments, "args", call.inputs)
            except (TypeError, ValueError) as error:
                mistakes.append(error)
                return [None] * len(call.inputs)

        block = backward_block(list(call.inputs.values()), list(outputs.values()), pull_back, may_call=True)
        if mistakes:
            raise mistakes[0]
        return call.result(value, with_rules(list(call.inputs.values()), list(outputs.values()), block), others)


class custom_jvp(_Custom[Parameters, Result]):
    """A function whose derivative is given by `defjvp`, for both modes."""

    definer = "defjvp"

    def defjvp(self, rule: Function) -> Function:
        """`rule(primals, tangents)` gives `(value, tangent)`, and the tangent is linear in `tangents`."""
        require_callable(rule, "defjvp")
        self.rules = (rule,)
        return rule

    def _apply(self, call: _Call, rule: Function) -> object:  # type: ignore[override]
        """The rule is traced once, on zeros. What depends on those is then copied, as a function of them."""
        zeros = {path: ops.identity(ops.zeros_like(x)) for path, x in call.inputs.items()}

        def tangent_of(leaf: object, path: str) -> object:
            if not trees.is_numeric(leaf):
                return None
            return results.like(leaf, zeros.get(path, ops.zeros_like(ir_value_of(leaf))))

        answer = calls.call(rule, call.arguments, trees.mapped(tangent_of, call.arguments, skips=callable))
        value, tangent = call.pair(answer, "rule", "tangent")
        outputs = _values(_numbers(value))
        tangent = results.without_none(tangent, "tangent")
        found = results.matched(tangent, f"{call.name}'s tangent", value, "value", outputs)
        (traced := Block()).ops = call.operations()
        linear, trace = spread(traced, set(zeros.values())) - set(zeros.values()), current_trace()
        others = call.others(list(outputs.values()))
        if not outputs:
            return value
        with trace.inside(block := Block()):
            replay = Repeater(trace)
            for x in zeros.values():
                replay.mapping[x] = ops.reshape(block.add_argument(x.type), ops.shape(x))
            for op in (op for op in traced.ops if not linear.isdisjoint(op.results)):
                replay.step(op)
            block.yields = [replay[t] for t in found]
        return call.result(value, with_rules(list(call.inputs.values()), list(outputs.values()), None, block), others)


def _stopped(leaf: object, _: str) -> object:
    if isinstance(leaf, Tensor):
        return leaf.detach()
    if active_trace() is None or not trees.is_floating(leaf) or (is_number(leaf) and not isinstance(leaf, Staged)):
        return leaf
    if not isinstance(leaf, StagedArray):
        return family_of(leaf).like(leaf, ops.stop_gradient(ir_value_of(leaf)))
    return leaf.with_step(views.Step("held", list(leaf.sizes)))


def stop_gradient(x: Any) -> Any:
    """`x`, which may be a container, with no derivative through it."""
    if active_trace() is None and next(trees.linked_tensors(x), None) is None:
        return x
    return trees.mapped(_stopped, x, skips=callable)
