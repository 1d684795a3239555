"""Python's builtins, and the few standard library functions that must look inside stand-ins."""

import abc
import builtins
import contextlib
import copy
import dataclasses
import functools
import itertools
import math
import operator
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from to_static.boundary import OPAQUE, call_on_host, classes, current_trace, foreign, has_form, traced
from to_static.ir import ConversionError, Value, ops
from to_static.ir.primitives.control import UNBOUNDED
from to_static.numpy_api import arithmetic
from to_static.numpy_api.arguments.conversion import concrete, holds_staged, index_of
from to_static.numpy_api.declared import call_pure
from to_static.numpy_api.dispatch import call_numpy
from to_static.numpy_api.encoded_methods import is_field_attribute
from to_static.numpy_api.functions.registry import signature_of
from to_static.python_api.language import attributes, containers, machines, prelude, steps, text
from to_static.python_api.language.exceptions import or_else
from to_static.python_api.language.for_loops import asked_of_host
from to_static.python_api.library import copies
from to_static.python_api.library.parallel_range import prange
from to_static.tensor import Tensor
from to_static.tracing import branch, family_of, is_users_class, settle
from to_static.tracing.markers import UNBOUND, Function, HostObject, Keywords, Staged, Thunk, type_of
from to_static.tracing.protocol import Indexed, T, parts_of
from to_static.tracing.scalars import PYTHON_TYPES, StagedScalar, StandIn, is_number, number_value, scalar, weakness
from to_static.values import StagedArray, items_of, iteration, require_tracked
from to_static.values.arrays.encoded import Encoded
from to_static.values.iteration import Cursor, Generator, ParallelRanges, StagedRange, Walk, as_indexed, iterate, lazily
from to_static.values.truth import condition_of, truth

Decorated = TypeVar("Decorated", bound=Function)
REPLACEMENTS: dict[object, Function] = {}


def replaces(original: object, settled: bool = True) -> Callable[[Decorated], Decorated]:
    """With `settled`, the replacement never sees a Choice as a positional argument."""

    def register(function: Decorated) -> Decorated:
        @functools.wraps(function, assigned=(), updated=())
        def each(*arguments: object, **keywords: object) -> object:
            return settle(functools.partial(function, **keywords), *arguments)

        REPLACEMENTS[original] = each if settled else function
        return function

    return register


def replacement_for(function: Function, arguments: tuple[object, ...], keywords: Keywords) -> Function | None:
    """None unless ours takes all that was passed. An opaque object is for the host to convert or ask."""
    replacement = REPLACEMENTS.get(function) if type(function).__hash__ is not None else None
    if replacement is None:
        return None
    if function in _ON_OPAQUE_OBJECTS and arguments:
        like, *methods = _ON_OPAQUE_OBJECTS[function]
        if foreign.answers(arguments[0], *methods):
            asked = functools.partial(function, **keywords) if keywords else function
            return lambda *given, **_: foreign.look(asked, *given, like=like)
    if keywords or function in (iter, type):
        try:
            signature_of(replacement).bind(*arguments, **keywords)
        except TypeError:
            return None
        except ValueError:
            pass  # It is a built-in itself, which does not say.
    return replacement


# The form of each one's result, and the special methods that it asks of its first argument.
_ON_OPAQUE_OBJECTS: dict[object, tuple[Any, ...]] = {
    len: (0, "__len__"),
    int: (0, "__int__"),
    float: (0.0, "__float__"),
    complex: (0j, "__complex__"),
    operator.index: (0, "__index__"),
    callable: (False,),
    **{function: (OPAQUE,) for function in (type, vars)},
    **{function: (OPAQUE, "__iter__") for function in (iter, tuple, set, frozenset, dict, reversed)},
    **{function: (OPAQUE, "__abs__", "__round__") for function in (abs, round)},
    **{function: (OPAQUE, "__reduce_ex__", "__new__") for function in (copy.copy, copy.deepcopy)},
}


def _born(item: T) -> T:
    return current_trace().heap.new(item)


@replaces(len)
def length(item: Any) -> Any:
    if isinstance(item, StagedScalar):
        raise TypeError(f"object of type '{type_of(item).__name__}' has no len()")
    if isinstance(item, StagedArray) and not item.sizes:
        raise TypeError("len() of unsized object")
    if isinstance(item, StagedArray | Tensor | StagedRange | list):
        return scalar(as_indexed(item).length(), True)  # type: ignore[union-attr]
    if (method := classes.special_method(item, "__len__")) is not None:
        return method()
    require_tracked(item)
    return len(concrete(item) if isinstance(item, Staged) else classes.pinned(item))


@replaces(range)
def _range(*arguments: object) -> object:
    bounds = [index_of(argument) for argument in arguments]
    if ops.are_known(bounds):
        return range(*bounds)
    return StagedRange(*([0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1])[:3])


@replaces(prange)
def _prange(*arguments: object) -> object:
    numbers = _range(*arguments)
    current_trace().part(ParallelRanges)[id(numbers)] = numbers
    return numbers


def _is_indexable(item: object) -> bool:
    return isinstance(item, range | StagedRange | StagedArray | Encoded | Tensor | Cursor | Walk | list | tuple)


def _recipe(name: str, *arguments: object) -> tuple[object, ...] | None:
    is_fresh = all(x.has_recipe() for x in arguments if isinstance(x, Cursor))
    return (name, *arguments) if is_fresh and not any(isinstance(x, Walk) for x in arguments) else None


@replaces(enumerate)
def _enumerate(iterable: object, start: object = 0) -> object:
    iterable = asked_of_host(iterable) if foreign.is_foreign(iterable) else lazily(iterable)
    if isinstance(iterable, Generator):
        return traced(steps.enumerated, iterable, scalar(index_of(start), True))
    recipe = _recipe("enumerate", iterable, start)
    if not _is_indexable(iterable) or (inner := as_indexed(iterable)) is None:
        return _born(zip(_born(itertools.count(concrete(start))), iterate(iterable)))
    first = index_of(start)
    return Cursor(dataclasses.replace(inner, item=lambda k: (scalar(k + first, True), inner.item(k))), recipe)


@replaces(itertools.count)
def _count(start: object = 0, step: object = 1) -> object:
    return Cursor(Indexed(lambda: UNBOUNDED, lambda k: start + scalar(k, True) * step), ("count", start, step))


def _leads_a_zip(first: object, *others: object) -> bool:
    """Whether a loop can take a generator whole, and index the others."""
    is_fresh = type(first) is Generator and first.is_fresh()
    return is_fresh and all(_is_indexable(item) and not isinstance(item, Cursor | Walk) for item in others)


def _zip_pusher(others: tuple[object, ...]) -> Function:
    return functools.partial(traced, prelude.zipped, others)


def _stepwise_zip(*iterables: object) -> Any:
    return zip(*map(iterate, iterables))


@replaces(zip)
def _zip(*iterables: object, strict: bool = False) -> object:
    if any(map(foreign.is_foreign, iterables)):
        return foreign.call(zip, iterables, {"strict": strict})
    iterables = tuple(map(lazily, iterables))
    if not strict and any(type(x) is Generator for x in iterables[1:]) and not current_trace().policy.is_plain:
        current_trace().is_ambitious = True
        return machines.zipped(*iterables)
    if iterables and not strict and _leads_a_zip(*iterables):
        led = Generator(iterables[0], _zip_pusher(iterables[1:]), lambda first: _stepwise_zip(first, *iterables[1:]))
        led.ask_for_steps = iterables[0].ask_for_steps  # type: ignore[attr-defined]
        return led
    cursors = [id(iterable) for iterable in iterables if isinstance(iterable, Cursor | Walk)]
    if not iterables or not all(map(_is_indexable, iterables)) or len(set(cursors)) < len(cursors):
        return _born(zip(*map(iterate, iterables), strict=strict))
    recipe = None if strict else _recipe("zip", *iterables)
    parts: list[Any] = [as_indexed(iterable) for iterable in iterables]

    def shortest() -> ops.Index:
        return functools.reduce(ops.smaller, (part.length() for part in parts))

    def length() -> ops.Index:
        """If the lengths must agree and do not, there is one more item, which raises."""
        longest = functools.reduce(ops.larger, (part.length() for part in parts))
        return ops.smaller(longest, shortest() + 1) if strict else shortest()

    def item(position: ops.Index) -> object:
        ops.check(not strict or position < shortest(), ValueError, "zip() arguments differ in length")
        return tuple(part.item(position) for part in parts)

    may_grow, prefers_unrolling = any(p.may_grow for p in parts), any(p.prefers_unrolling for p in parts)
    return Cursor(Indexed(length, item, may_grow, prefers_unrolling), recipe)


@replaces(reversed)
def _reversed(sequence: Any) -> object:
    if isinstance(sequence, Cursor | Walk) or not _is_indexable(sequence) or (inner := as_indexed(sequence)) is None:
        method = classes.special_method(sequence, "__reversed__")
        if method is None:
            require_tracked(sequence)
        return method() if method else _born(reversed(classes.pinned(sequence)))
    count = inner.length()
    recipe = None if isinstance(sequence, StagedRange) else ("reversed", sequence)

    def item(position: ops.Index) -> object:
        if ops.same(inner.length(), count) is not True:
            ops.check(count - 1 - position < inner.length(), _shortened, "")
        return inner.item(count - 1 - position)

    return Cursor(Indexed(lambda: count, item, False, inner.prefers_unrolling), recipe)


def _shortened(_: str) -> ConversionError:
    return ConversionError("a list has lost items that `reversed` had yet to give", "Reverse it after the change.")


@replaces(next)
def _next(iterator: object, default: object = prelude.NOTHING) -> object:
    iterator = iterator.iterator if isinstance(iterator, iteration.Advancing) else iterator
    iterator = lazily(iterator) if isinstance(iterator, types.GeneratorType) else iterator
    iterator = iterator.iterable if isinstance(iterator, Generator) and machines.is_machine(iterator) else iterator
    if (method := classes.special_method(iterator, "__next__")) is not None:
        return method() if default is prelude.NOTHING else or_else(method, StopIteration, lambda: default)
    if foreign.is_foreign(iterator):
        return _next_on_host(iterator, default)
    if isinstance(iterator, Generator) and iterator.is_fresh() and iterator.birth > current_trace().last_named:
        return traced(prelude.first, iterator, default)
    if isinstance(iterator, Cursor):
        index = iterator.index()

        def step() -> object:
            iterator.move(scalar(index + 1, True))
            return iterator.sequence.item(index)

        return branch(index < iterator.sequence.length(), step, lambda: traced(prelude.first, (), default))
    try:
        return iteration.advance(iterator)
    except StopIteration:
        return traced(prelude.first, (), default)


def _next_on_host(iterator: Any, default: object) -> object:
    is_copyable = type(iterator).__name__ in ("list_iterator", "tuple_iterator", "range_iterator", "iterator")
    sample = next(copy.copy(iterator), 0.0) if is_copyable else None

    def step() -> object:
        if sample is None or not has_form(sample):
            return foreign.call(next, [iterator], {})
        return call_on_host(next, [iterator], {}, sample, name="next")

    return step() if default is prelude.NOTHING else or_else(step, StopIteration, lambda: default)


def _extreme(largest: bool, *arguments: Any, key: object = None, default: object = prelude.NOTHING) -> object:
    if len(arguments) < 2 or key is not None or not all(map(is_number, arguments)):
        return traced(prelude.extreme, arguments[0] if len(arguments) == 1 else arguments, key, default, largest)
    best = arguments[0]
    for item in arguments[1:]:
        better = condition_of(item > best if largest else item < best)
        if isinstance(better, Value) and (new := number_value(item)).dtype == (old := number_value(best)).dtype:
            best = scalar(ops.where(better, new, old), ops.choose(better, weakness(item), weakness(best)))
        else:
            best = branch(better, lambda item=item: item, lambda best=best: best)  # type: ignore[misc]
        if not is_number(best):
            return traced(prelude.extreme, arguments, None, default, largest)
    return best


def _conversion(original: Function, name: str, staged: Function) -> None:
    def convert(item: object = 0, /, *rest: object, ndigits: object = None) -> object:
        rest += (ndigits,) * (ndigits is not None)
        if isinstance(item, StandIn | Tensor):
            return staged(item, *rest)
        method = classes.special_method(item, name)
        return method(*rest) if method else call_pure(original, (item, *rest), {})

    replaces(original)(convert)


def _round(item: object, digits: object = None) -> object:
    if digits is None:
        return arithmetic.to_int(item, "rint")
    return call_numpy(np.round, item, digits) if weakness(item) is False else call_pure(round, (item, digits), {})


def _complex(real: object, imaginary: object = 0.0) -> object:
    a, b = (arithmetic.single_value(part) for part in (real, imaginary))
    x, y = ops.cast(a, float), ops.cast(b, float)
    x = x - ops.cast(ops.elementwise("imag", b), float) if b.dtype.kind == "c" else x
    y = y + ops.cast(ops.elementwise("imag", a), float) if a.dtype.kind == "c" else y
    return scalar(ops.elementwise("complex", x, y), True)


_conversion(float, "__float__", arithmetic.to_float)
_conversion(int, "__int__", arithmetic.to_int)
_conversion(abs, "__abs__", abs)
_conversion(round, "__round__", _round)
replaces(complex)(lambda *parts: _complex(*parts) if holds_staged(parts) else complex(*parts))
replaces(operator.index)(lambda item: scalar(index_of(item), True))


def _type(item: object) -> type:
    if isinstance(item, StagedScalar) and isinstance(item.weak, Value):
        return branch(item.weak, lambda: PYTHON_TYPES[item.dtype], lambda: item.dtype.type)
    return type_of(item)


def _guard_registration(cls: type, abstract: type) -> None:
    guards = current_trace().outside.guards
    test = f"issubclass({guards.constant(cls)}, {guards.constant(abstract)})"
    with contextlib.suppress(TypeError):  # A protocol with data members has no `issubclass`.
        guards.require(f"{test} is {issubclass(cls, abstract)}", f"{abstract.__name__} has the same subclasses")


@replaces(isinstance)
def _isinstance(item: object, kinds: Any) -> object:
    if isinstance(kinds, HostObject) or (isinstance(item, HostObject) and item.kind is object):
        return foreign.ask(isinstance, item, kinds)
    for kind in foreign.nested(kinds) if not isinstance(item, Staged) else ():
        if (hook := classes.special_method(kind, "__instancecheck__")) is not None and kind is kinds:
            return truth(hook(item))
        if isinstance(kind, abc.ABCMeta) and is_users_class(kind) and kind not in type(item).__mro__:
            _guard_registration(type(item), kind)
    if not isinstance(item, Staged):
        return isinstance(item, kinds)
    return settle(lambda kind: issubclass(kind, kinds), _type(item))


@replaces(getattr, settled=False)
def _getattr(owner: object, name: str, default: object = prelude.NOTHING) -> object:
    if default is prelude.NOTHING:
        return attributes.get(owner, concrete(name))
    return settle(_attribute_or, owner, concrete(name), lambda: default)


def _attribute_or(owner: object, name: str, default: Thunk) -> object:
    if isinstance(owner, StandIn):
        return settle(lambda kind: attributes.get(owner, name) if hasattr(kind, name) else default(), _type(owner))
    return or_else(lambda: attributes.get(owner, name), AttributeError, default)


@replaces(hasattr)
def _hasattr(owner: object, name: str) -> object:
    if isinstance(owner, Staged) and not isinstance(owner, HostObject):
        is_own = is_field_attribute(owner, name) or family_of(owner).has_own_attribute(owner, name)
        return is_own or settle(lambda kind: hasattr(kind, name), _type(owner))
    return or_else(lambda: (attributes.get(owner, name), True)[1], AttributeError, lambda: False)


@replaces(tuple)
def _tuple(iterable: object = ()) -> object:
    return iterable if type(iterable) is tuple else tuple(iterate(iterable))


@replaces(vars)
def _vars(*owner: object) -> object:
    if not owner or attributes.is_outside(owner[0]):
        raise ConversionError("`vars()` cannot be compiled here", "Read the attributes by name.")
    return attributes.own_dict(owner[0])


replaces(copy.copy)(lambda item: copies.shallow(item))
replaces(copy.deepcopy)(copies.deep_copy)


@replaces(dataclasses.replace)
def _replace(instance: Any, /, **changes: object) -> object:
    names = (field.name for field in dataclasses.fields(instance) if field.init and field.name not in changes)
    kept = {name: attributes.get(instance, name) for name in names}
    return traced(type(instance), **kept, **changes)


def _as_plain(item: object, make: Function, has_names: bool) -> object:
    """What `dataclasses.asdict` and `astuple` make of a value."""

    def convert(part: object) -> object:
        return settle(lambda option: _as_plain(option, make, has_names), part)

    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        parts = [(field.name, convert(attributes.get(item, field.name))) for field in dataclasses.fields(item)]
        return traced(make, _born(parts if has_names else [part for _, part in parts]))
    if items_of(item) is not None:
        return containers.to_list(traced(prelude.map_, convert, item))
    if isinstance(item, list | tuple | dict) and (split := parts_of(item)) is not None:
        return _born(split[0].build(list(map(convert, split[1]))))
    return copies.deep_copy(item)


def _from_dataclass(name: str, instance: object, make: Function) -> object:
    if not dataclasses.is_dataclass(instance) or isinstance(instance, type):
        raise TypeError(f"{name}() should be called on dataclass instances")
    return _as_plain(instance, make, name == "asdict")


def _forbid(name: str) -> None:
    def refuse(*_: object, **__: object) -> object:
        raise ConversionError(f"`{name}()` cannot be compiled", "Use it outside the static function.")

    REPLACEMENTS[getattr(builtins, name)] = refuse


_original: object
_definition: Any
for _name in "locals globals eval exec breakpoint id dir compile".split():
    _forbid(_name)
for _original, _definition in {
    sum: prelude.sum_,
    any: prelude.any_,
    all: prelude.all_,
    map: prelude.map_strictly if sys.version_info >= (3, 14) else prelude.map_,
    filter: prelude.filter_,
    np.fromiter: prelude.from_iterable,
    np.apply_along_axis: prelude.along_axis,
    math.prod: prelude.prod,
    functools.reduce: prelude.reduce,
}.items():
    REPLACEMENTS[_original] = functools.partial(traced, _definition)
for _original in (str, repr, format, ascii):
    REPLACEMENTS[_original] = functools.partial(text.now_or_later, str, _original)
for _original, _definition in {
    max: functools.partial(_extreme, True),
    min: functools.partial(_extreme, False),
    bool: lambda item=False: truth(item),
    type: _type,
    list: containers.to_list,
    sorted: containers.to_sorted,
    frozenset: lambda iterable=(): frozenset(iterate(iterable)),
    iter: iterate,
    callable: lambda item: not isinstance(item, Staged) and callable(item),
    delattr: lambda owner, name: attributes.put(owner, name, UNBOUND),
    dataclasses.asdict: lambda obj, *, dict_factory=dict: _from_dataclass("asdict", obj, dict_factory),
    dataclasses.astuple: lambda obj, *, tuple_factory=tuple: _from_dataclass("astuple", obj, tuple_factory),
    dataclasses.fields: lambda item: dataclasses.fields(item),
    dataclasses.is_dataclass: lambda item: dataclasses.is_dataclass(item),
    object.__getattribute__: attributes.get_plain,
}.items():
    replaces(_original)(_definition)
REPLACEMENTS.update(
    {
        setattr: attributes.put,
        object.__setattr__: attributes.set_plain,
        slice: slice,
        typing.cast: lambda typ, val: val,
        super: super,
        functools.partial: functools.partial,
        print: lambda *arguments, **keywords: call_on_host(print, arguments, keywords, name="print"),
    }
)
