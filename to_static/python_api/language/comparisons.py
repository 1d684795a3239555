"""What the traced modules ask about values. These are called as they are, and not traced."""

import collections
import functools
from typing import Any

from to_static.boundary import classes, current_trace, traced
from to_static.ir import ConversionError, ops
from to_static.tracing import Function, is_number, number_value
from to_static.values.containers.contents import backing_of, library_class


def are_one(first: object, second: object) -> bool:
    """Containers take an object to equal itself without asking it, even if it is NaN or an array."""
    return first is second


def is_a(container: object, cls: type) -> bool:
    return isinstance(container, cls)


def backing_parts(container: object) -> Any:
    return backing_of(container).usable_parts()  # type: ignore[union-attr]


def plain_method(container: object, name: str) -> Function:
    """The method as the library wrote it, whatever a subclass has put in its place."""
    return functools.partial(getattr(library_class(type(container)), name), container)


def empty_like(mapping: dict[Any, Any]) -> object:
    cls = library_class(type(mapping))
    return current_trace().heap.new(cls(mapping.default_factory) if cls is collections.defaultdict else cls())  # type: ignore[attr-defined]


def on_missing(mapping: dict[Any, Any], key: object) -> object:
    """What indexing gives for a key that a dict does not have."""
    if (own := classes.special_method(mapping, "__missing__")) is not None:
        return own(key)
    if isinstance(mapping, collections.Counter):
        return 0
    if not isinstance(mapping, collections.defaultdict) or mapping.default_factory is None:
        raise KeyError(key)
    current_trace().operators.set_item(value := traced(mapping.default_factory), mapping, key)
    return value


def _unordered(_: str) -> ConversionError:
    cause = "this sorts a list that holds NaN, where the order depends on the steps of Python's own sort"
    return ConversionError(cause, "Leave NaN out first, or use `np.sort`, which puts it last.")


def require_ordered(score: object) -> None:
    for part in score if isinstance(score, tuple) else [score]:
        if is_number(part) and not isinstance(part, int) and (value := number_value(part)).dtype.kind == "f":
            ops.check(ops.eq(value, value), _unordered, "")
