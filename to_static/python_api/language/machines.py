"""Generators that the run steps through. One is a function that takes a step, and a dict of its variables."""

import functools
import operator
import types
from typing import Any, NoReturn

from to_static import rewrite
from to_static.boundary import current_trace, traced
from to_static.boundary.variables import readable
from to_static.ir import ConversionError, ops
from to_static.ir.primitives.control import UNBOUNDED
from to_static.python_api.language import steps
from to_static.tracing import Arguments, Exporter, Family, Function, Keywords, Parts, family, scalar, settle
from to_static.tracing.forms import Composite
from to_static.tracing.markers import UNBOUND, Dead, Thunk, holds, without
from to_static.tracing.signatures import signature_of
from to_static.values import StagedArray, StagedRange, iteration
from to_static.values.iteration import Cursor, Generator, Pushable


class Machine:
    __slots__ = ("step", "state")

    def __init__(self, step: object, state: object) -> None:
        self.step, self.state = step, state

    def _refuse(self, *_: object) -> NoReturn:
        cause = "a generator that yields under run-time conditions can only be looped over or given to `next`"
        raise ConversionError(cause, "Make a `list` of it.")

    def __iter__(self) -> iteration.Advancing:
        return iteration.Advancing(self)

    send = throw = close = _refuse


class _MachineForm(Composite):
    is_mutable = False

    def build(self, parts: list[object]) -> Machine:
        return Machine(*parts)

    def export_element(self, exporter: Exporter, columns: object) -> NoReturn:
        Machine(None, None)._refuse()


def _whole(machine: Machine) -> Generator:
    return Generator(machine, functools.partial(traced, steps.drain, _step), iteration.Advancing)


@family(Machine)
class Machines(Family[Machine]):
    methods: dict[str, Function] = {"__iter__": _whole, "__next__": lambda x: traced(steps.required, _step(x))}

    def parts(self, value: Machine) -> Parts:
        return _MachineForm(), [value.step, value.state]

    def method(self, value: Machine, name: str) -> Function | None:
        return self.methods.get(name)

    def export(self, value: Machine, exporter: Exporter) -> NoReturn:
        value._refuse()


class _Steppers(dict[types.FunctionType, tuple[Function, list[str]]]):
    """For each generator function, the one that takes a step and the names of its variables."""


def is_wanted(function: types.FunctionType) -> bool:
    """For the generator that the expression being traced is about to make."""
    return current_trace().site((Machine, function.__code__)) in current_trace().policy.shared


def request_for(function: types.FunctionType) -> Thunk:
    """What begins the trace again with a machine in place of that generator, if it can have one."""
    site, policy = current_trace().site((Machine, function.__code__)), current_trace().policy
    return lambda: policy.share(frozenset([site] * rewrite.suits_a_machine(function)))


def machine_of(function: types.FunctionType, prepared: Function, arguments: Arguments, keywords: Keywords) -> Machine:
    trace, given = current_trace(), signature_of(prepared, follow_wrapped=False).bind(*arguments, **keywords)
    if function not in (known := trace.part(_Steppers)):
        known[function] = rewrite.stepping(function, trace.operators)
    given.apply_defaults()
    step, (resume, *names) = known[function]
    return Machine(step, trace.heap.new({resume: 0, **{name: given.arguments.get(name, UNBOUND) for name in names}}))


def is_machine(iterable: object) -> bool:
    """Whether this is what a loop takes a machine as."""
    return isinstance(iterable, Generator) and iterable.pull is iteration.Advancing


def _from_recipe(iterable: object) -> object:
    """The cursors in a recipe were fresh when it was written."""
    if not isinstance(iterable, Cursor) or iterable.recipe is None:
        return stepper(iterable)
    name, *given = iterable.recipe
    if name == "count":
        return steps.Counting(given[0], given[1], UNBOUNDED)
    if name == "zip":
        return steps.Zipped(tuple(map(_from_recipe, given)))
    if name == "enumerate":
        return steps.Zipped((steps.Counting(traced(operator.index, given[1]), 1, UNBOUNDED), _from_recipe(given[0])))
    return steps.At(given[0], traced(len, given[0]) - 1, -1) if name == "reversed" else stepper(*given)


def _stepper(iterable: Any) -> object:
    if isinstance(iterable, types.GeneratorType):
        iterable = current_trace().part(Pushable).get(id(iterable), iterable)
    if isinstance(iterable, Generator):
        iterable.ask_for_steps()
        return iterable.iterable if is_machine(iterable) else iterable
    if isinstance(iterable, range | StagedRange) and (indexed := iteration.as_indexed(iterable)) is not None:
        numbers = iterable.start, iterable.step, indexed.length()
        return steps.Counting(*(scalar(ops.settled(number), True) for number in numbers))
    if type(iterable) in (list, tuple) or (isinstance(iterable, StagedArray) and iterable.sizes):
        return steps.At(iterable, 0, 1)
    if isinstance(iterable, Cursor) and iterable.has_recipe():
        iterable.take_rest()
        return _from_recipe(iterable)
    return iterable if isinstance(iterable, Machine) else traced(iter, iterable)


def stepper(iterable: object) -> object:
    """An iterator that can be passed from path to path, if there is one for this."""
    return settle(_stepper, iterable)


def _step(machine: Machine) -> object:
    if isinstance(machine.state, Dead):
        raise machine.state.error()
    return settle(functools.partial(traced, steps.resumed), machine.step, machine.state)


def _advanced(iterator: object) -> object:
    if isinstance(iterator, steps.At | steps.Counting | steps.Zipped):
        return traced(type(iterator).advanced, iterator, advanced)
    return _step(iterator) if isinstance(iterator, Machine) else traced(next, iterator, steps.END), iterator


def advanced(iterator: object) -> object:
    """The next item of what `stepper` gave, or what `no_item` gives, and the iterator to go on with."""
    return settle(_advanced, iterator)


def zipped(leader: object, *others: object) -> object:
    """A loop takes the first whole, and steps through the others."""
    return traced(steps.zipped, leader, advanced, steps.Zipped(tuple(map(stepper, others))))


def no_item() -> object:
    return steps.END


def is_item(item: object) -> object:
    return scalar(ops.settled(~ops.as_value(holds(item, steps.END))), True)


def as_item(item: object) -> object:
    return without(item, steps.END)


def bound(value: object, name: str) -> object:
    message = f"cannot access local variable '{name}' where it is not associated with a value"
    return readable(value, name, lambda: (UnboundLocalError, message))
