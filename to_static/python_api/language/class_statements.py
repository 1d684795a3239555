"""The `class` statement."""

import enum
import functools
import types
from collections.abc import Callable
from typing import Any, NoReturn

from to_static.boundary import classes, current_trace
from to_static.ir import ConversionError
from to_static.numpy_api.arguments.conversion import concrete
from to_static.python_api.language import attributes, expressions
from to_static.tracing import Keywords, Staged, is_users_class
from to_static.tracing.made_classes import MadeClass, MadeClasses
from to_static.tracing.ownership import is_users_function
from to_static.values import require_tracked


def make_class(name: str, bases: tuple[object, ...], keywords: Keywords, members: dict[str, object]) -> type:
    require_tracked(members)
    bases, keywords, members = concrete(bases, "a base class"), concrete(keywords), dict(members)
    parents = [base for base in types.resolve_bases(bases) if isinstance(base, type)]
    for metaclass in (keywords.get("metaclass", type), *map(type, parents)):
        if not isinstance(metaclass, type) or is_users_class(metaclass):
            refuse("has a metaclass of your own")
    for parent in parents:
        if is_users_function(getattr(classes.class_attribute(parent, "__init_subclass__")[1], "__func__", None)):
            refuse("runs an `__init_subclass__` of your own")
    if any(issubclass(parent, enum.Enum) for parent in parents):
        if not members.keys().isdisjoint(("__init__", "__new__")):
            refuse("is an enum with a constructor")
        concrete(list(members.values()), "the value of an enum's member")
    # Python would call these hooks unseen, so such a member is added afterwards.
    hooks = {key: hook for key, item in members.items() if (hook := classes.special_method(item, "__set_name__"))}
    made = register(functools.partial(_create, name, keywords), bases, members | dict.fromkeys(hooks))
    for key, hook in hooks.items():
        current_trace().outside.member(made.cls, key).write(members[key])
        hook(made.cls, key)
    return made.cls


def refuse(reason: str) -> NoReturn:
    raise ConversionError(f"a class cannot be defined here if it {reason}", "Define it outside the static function.")


def _create(name: str, keywords: Keywords, bases: tuple[object, ...], members: dict[str, object]) -> type:
    def fill(namespace: dict[str, object]) -> None:
        for key, value in members.items():
            namespace[key] = value

    return types.new_class(name, bases, keywords, fill)


def register(create: Callable[..., type], bases: tuple[object, ...], members: dict[str, object]) -> MadeClass:
    """Make a class, in the way that a run can make it again."""
    trace = current_trace()
    table, outside = trace.part(MadeClasses), trace.outside
    table.source_of_cell = lambda cell, name: outside.guards.fetch(outside.cell_variable(cell, name).owner)
    made = MadeClass(create(bases, members), trace.journal.now(), create, bases, members)
    table[made.cls] = made
    return made


def _is_a_value(item: object) -> bool:
    return isinstance(item, Staged | list | tuple | dict) or is_users_class(type(item)) and not isinstance(item, type)


def _fixed(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return type(item)(map(_fixed, item))
    if not isinstance(item, type | types.ModuleType) and attributes.is_outside(item):
        current_trace().outside.guard_identity(item)
        return item
    return concrete(item, "this annotation")


def type_item(owner: Any, key: object) -> object:
    """`owner[key]` in an annotation or among the bases."""
    return expressions.item(owner, key) if _is_a_value(owner) else _fixed(owner)[_fixed(key)]


def type_union(left: object, right: object) -> object:
    return expressions.binary("or", left, right) if _is_a_value(left) else _fixed(left) | _fixed(right)
