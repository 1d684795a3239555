"""What the standard library has for defining classes: descriptors, dataclasses and named tuples."""

import abc
import collections
import dataclasses
import functools
import inspect
import typing
from typing import Any

from to_static.boundary import current_trace, foreign
from to_static.boundary.class_variables import is_being_defined
from to_static.numpy_api.arguments.conversion import concrete, holds_staged
from to_static.python_api.language import class_statements
from to_static.tracing import Arguments, Function, Keywords
from to_static.tracing.made_classes import MadeClasses
from to_static.tracing.markers import Dead
from to_static.values import StagedArray

# These only keep or mark what they are given.
_HOLDERS = property, staticmethod, classmethod, functools.cached_property, dataclasses.field
_MARKERS = abc.abstractmethod, typing.final
_UNWRITTEN = Dead("this docstring would show a default that only the run knows", "Give the class a docstring.")


def call(function: Any, arguments: Arguments, keywords: Keywords) -> object:
    """NotImplemented for any other function."""
    trace, is_accessor = current_trace(), isinstance(getattr(function, "__self__", None), property)
    if any(function is holder for holder in _HOLDERS) or (is_accessor and function.__name__.endswith("ter")):
        return trace.heap.new(function(*arguments, **keywords))
    if any(function is marker for marker in _MARKERS) and not any(map(trace.heap.source_of, arguments)):
        return function(*arguments, **keywords)
    if function is dataclasses.dataclass and not arguments:
        inspect.signature(function).bind(**keywords)
        return functools.partial(function, **keywords)
    if function is dataclasses.dataclass and is_being_defined(arguments[0]):
        return _dataclass(*arguments, **concrete(keywords))
    if function is functools.total_ordering and len(arguments) == 1 and is_being_defined(arguments[0]):
        return _decorated(arguments[0], function)
    if function is collections.namedtuple and not holds_staged(given := [arguments, keywords]):
        return NotImplemented if foreign.holds_foreign(given) else _namedtuple(*arguments, **keywords)
    return NotImplemented


def _decorated(cls: Any, decorator: Function) -> Any:
    table = current_trace().part(MadeClasses)
    made, result = table[cls], typing.cast(type, decorator(cls))
    table[result] = dataclasses.replace(made, cls=result, decorators=(*made.decorators, decorator))
    return result


def _dataclass(cls: Any, /, **options: bool) -> type:
    defaults = [item.default if isinstance(item, dataclasses.Field) else item for item in vars(cls).values()]
    inherited = [field.default for field in getattr(cls, "__dataclass_fields__", {}).values()]
    if not cls.__doc__ and holds_staged(defaults + inherited):
        cls.__doc__ = _UNWRITTEN
    result = _decorated(cls, functools.partial(dataclasses.dataclass, **options))
    own = [field for field in dataclasses.fields(result) if field.name in inspect.get_annotations(result)]
    for field in own:
        if isinstance(field.default, StagedArray):
            problem = f"mutable default <class 'numpy.ndarray'> for field {field.name} is not allowed"
            raise ValueError(f"{problem}: use default_factory")
    current_trace().part(MadeClasses).fields.update(own)
    return result


def _namedtuple(*arguments: Any, **keywords: Any) -> type:
    """Where it is called from names its module."""
    keywords["module"] = keywords.get("module") or current_trace().call_chain()[-1][1].get("__name__", "__main__")
    given = inspect.signature(collections.namedtuple).bind(*arguments, **keywords).arguments
    for name in ("field_names", "defaults"):
        if not isinstance(given.get(name), str | None):
            given[name] = tuple(given[name])
    known = concrete(dict(given))
    return class_statements.register(lambda *_: collections.namedtuple(**known), (), {}).cls  # type: ignore[misc]
