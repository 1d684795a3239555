"""What rewritten code calls as `_ts`: one operator for each Python construct."""
# ruff: noqa: F401

import builtins
import collections.abc
import importlib
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

from to_static.boundary import call_on_host, classes, current_trace, foreign
from to_static.boundary.variables import AppendedList, readable
from to_static.ir import ConversionError, Value, ops
from to_static.python_api.calls import call, trace_into
from to_static.python_api.language import attributes, keyed
from to_static.python_api.language.backings import fill_table, for_each, make_table, require_table
from to_static.python_api.language.class_statements import make_class, type_item, type_union
from to_static.python_api.language.exceptions import caught, raise_
from to_static.python_api.language.expressions import and_, binary, compare, compare_chain, delete_item, if_expression
from to_static.python_api.language.expressions import inplace, item, not_, or_, set_item, unary
from to_static.python_api.language.frames import Frame
from to_static.python_api.language.generators import Twins, delegate, generator
from to_static.python_api.language.machines import advanced, as_item, bound, is_item, no_item, stepper
from to_static.python_api.language.managers import Manager
from to_static.python_api.language.record_dicts import hold
from to_static.python_api.language.text import format_value, join_text
from to_static.python_api.library import builtin_functions
from to_static.python_api.library.routines import call as call_routine
from to_static.python_api.library.sources import call_public as call_source
from to_static.tensor.tensor import Tensor, held_by
from to_static.tracing import StagedScalar, branch, settle
from to_static.tracing.control.jumps import Cells, cell_slots
from to_static.tracing.journal import CellSlot
from to_static.tracing.markers import ABSENT, UNBOUND, Choice, Thunk, Unreachable, type_of
from to_static.tracing.protocol import T
from to_static.values import StagedArray, iteration, require_tracked
from to_static.values.containers import lists
from to_static.values.iteration import iterate
from to_static.values.truth import condition_of, truth

slice = builtins.slice
manager = Manager
attribute = attributes.get


def enter(shared: Cells) -> Frame:
    return Frame(sys._getframe(1).f_globals, shared)


def local(cell: Thunk) -> object:
    (slot,) = cell_slots(cell)
    if (value := slot.get()) is ABSENT:
        raise Unreachable
    return bound(value, slot.name)


def load_cell(cell: Thunk) -> object:
    return cell_value(*cell_slots(cell))


def cell_value(slot: CellSlot) -> object:
    trace = current_trace()
    if trace.heap.find(slot.owner) is None:
        return trace.outside.cell_variable(slot.owner, slot.name).read()
    message = f"cannot access free variable '{slot.name}' where it is not associated with a value"
    return readable(slot.get(), slot.name, lambda: (NameError, message))


def store_cell(cell: Thunk, value: object) -> object:
    trace, (slot,) = current_trace(), cell_slots(cell)
    if (record := trace.heap.find(slot.owner)) is None:
        trace.outside.cell_variable(slot.owner, slot.name).write(value)
    else:
        trace.journal.write(slot, record.birth, named(slot.name, value))
    return value


def delete_cell(cell: Thunk, is_local: bool) -> None:
    if is_local:
        local(cell)
        cell_slots(cell)[0].set(UNBOUND)
    else:
        load_cell(cell)
        store_cell(cell, UNBOUND)


def named(name: str, value: object) -> object:
    """Give the IR value the user's name, for the printer."""
    held: object = value.value if isinstance(value, StagedScalar) else None
    if isinstance(value, Tensor):
        held = held_by(value)
    elif isinstance(value, StagedArray) and not value.steps:
        held = value.buffer.contents
    if isinstance(held, Value) and held.block is not None and held.name is None and not name.startswith("_ts"):
        held.name = name
    elif isinstance(value, iteration.Walk) and (rest := value.take_rest()) is not None:
        return iteration.Cursor(rest)
    elif isinstance(value, iteration.Generator | types.GeneratorType):
        current_trace().last_named = current_trace().journal.now()
    return value


def closure(
    function: types.FunctionType,
    defaults: tuple[object, ...],
    keyword_defaults: Iterable[tuple[str, object]],
    twin: types.FunctionType | None = None,
) -> types.FunctionType:
    made = types.FunctionType(function.__code__, function.__globals__, None, defaults or None, function.__closure__)
    made.__kwdefaults__ = dict(keyword_defaults) or None
    current_trace().heap.born(made)
    if twin is not None:
        current_trace().part(Twins)[made] = closure(twin, defaults, keyword_defaults)
    return made


def set_attribute(value: object, owner: object, name: str) -> None:
    attributes.put(owner, name, value)


def delete_attribute(owner: object, name: str) -> None:
    attributes.put(owner, name, UNBOUND)


def append_method(owner: Any, name: str | None = None) -> object:
    """`owner().append`, or `owner.name.append`. A log that only grows need not be read, or guarded."""
    outside = current_trace().outside
    outside.may_defer_list = not current_trace().policy.reads_appended_lists
    try:
        target = owner() if name is None else attributes.get(owner, name)
    finally:
        outside.may_defer_list = False
    if isinstance(target, AppendedList):
        return lambda value: call_on_host(list.append, (target, value), {}, name="append", keeps_arguments=True)
    return attributes.get(target, "append")


def size_method(owner: object) -> object:
    """`owner.size`, about to be called. A Tensor's is also a number."""
    if isinstance(owner, Choice):
        return lambda *arguments, **keywords: settle(
            lambda option: call(size_method(option), *arguments, **keywords), owner
        )
    if not isinstance(owner, Tensor):
        return attribute(owner, "size")
    return lambda dim=None: owner.shape if dim is None else item(owner.shape, dim)


def new(display: object) -> object:
    return current_trace().heap.new(display)


def new_set(members: tuple[object, ...]) -> object:
    keyed.call_method(result := new(set()), "update", [members], {})
    return result


def new_dict(*parts: tuple[object, ...]) -> object:
    """Each part is a key and its value, or a mapping alone."""
    if all(len(part) == 2 and type(part[0]) is str for part in parts):
        return new(dict(parts))  # type: ignore[arg-type]
    result = new({})
    for part in parts:
        if len(part) == 1 and not isinstance(part[0], Choice) and not call(hasattr, part[0], "keys"):
            raise TypeError(f"'{type_of(part[0]).__name__}' object is not a mapping")
        if len(part) == 1:
            settle(lambda mapping: keyed.call_method(result, "update", [mapping], {}), *part)
        else:
            set_item(part[1], result, part[0])
    return result


def mapping(value: T) -> T:
    require_tracked(value)
    return value if type(value) is dict else classes.pinned(value)


def unpack(value: object, count: int, star: int | None) -> tuple[object, ...]:
    if isinstance(value, Choice):
        return settle(unpack, value, count, star)
    if foreign.is_foreign(value) and star is None:
        return foreign.unpack(value, count)
    sequence = iteration.as_indexed(value := iteration.lazily(value))
    if sequence is not None and isinstance(length := sequence.length(), Value) and star is None:
        ops.check(length <= count, ValueError, f"too many values to unpack (expected {count})")
        ops.check(length >= count, ValueError, f"not enough values to unpack (expected {count}, got {{}})", length)
        return tuple(sequence.item(position) for position in range(count))
    source = iterate(value) if sequence is None else iteration.Cursor(sequence)
    items = list(source) if star is not None else [x for _, x in zip(range(count + 1), source)]
    if star is None and len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count - (star is not None):
        raise ValueError(f"not enough values to unpack (expected {count - (star is not None)}, got {len(items)})")
    if star is None:
        return tuple(items)
    end = len(items) - (count - star - 1)
    return (*items[:star], lists.new_list(items[star:end]), *items[end:])


def assertion_error(*message: object) -> object:
    return call(AssertionError, *message)


def import_module(name: str, whole: bool) -> object:
    return importlib.import_module(name) if whole else builtins.__import__(name)


def unsupported(construct: str) -> object:
    raise ConversionError(f"{construct} cannot be compiled", "Move it outside the static function.")


def native_cleanup() -> None:
    current_trace().failures.generators_with_cleanup.add(sys._getframe(1).f_code)


def match_sequence(subject: object, count: int, star: int | None) -> object:
    def attempt(subject: object) -> object:
        if not isinstance(subject, collections.abc.Sequence) or isinstance(subject, str | bytes | bytearray):
            return None
        length = builtin_functions.length(subject)
        fits = length == count if star is None else length >= count - 1
        return branch(condition_of(fits), lambda: unpack(subject, count, star), lambda: None)

    return settle(attempt, subject)


def match_mapping(subject: object, keys: tuple[object, ...]) -> object:
    def attempt(subject: object) -> object:
        if not isinstance(subject, collections.abc.Mapping) or not all(key in mapping(subject) for key in keys):
            return None
        rest = new({key: value for key, value in subject.items() if key not in keys})
        return (*(item(subject, key) for key in keys), rest)

    return settle(attempt, subject)


def match_class(subject: object, cls: type, positional: int, keywords: tuple[str, ...]) -> object:
    def parts() -> object:
        if positional == 1 and cls in (bool, bytes, dict, float, frozenset, int, list, set, str, tuple):
            return (subject,)
        names = getattr(cls, "__match_args__", ())[:positional]
        if len(names) < positional:
            raise TypeError(f"{cls.__name__}() accepts {len(names)} positional sub-patterns ({positional} given)")
        values = tuple(call(getattr, subject, name, UNBOUND) for name in (*names, *keywords))
        return None if any(value is UNBOUND for value in values) else values

    return branch(condition_of(call(isinstance, subject, cls)), parts, lambda: None)
