"""A result whose structure depends on data leaves a saved program as streams of numbers, one for each dtype.

A schema is a list of options. Each value is written as the number of its option, and then as that option says.
"""

import collections
import functools
from typing import Any

import numpy as np

from to_static.boundary import current_trace, traced
from to_static.ir import INT64, ArrayType, ConversionError, Value, ops
from to_static.ir.types import DTYPE_NAMES, DTYPES
from to_static.numpy_api.arguments.conversion import index_of, value_of
from to_static.python_api import operators
from to_static.python_api.language.set_methods import in_any_order
from to_static.tracing import Slot, StagedScalar, each_option, forms, is_number, number_value, scalar, settle
from to_static.tracing.control.branches import each_kind
from to_static.tracing.markers import Choice
from to_static.tracing.scalars import weakness
from to_static.values import StagedArray, new_array
from to_static.values.containers import lists, storage
from to_static.values.containers.items import empty

Schema = list[list[Any]]

DEEPEST = 12
_CONSTANTS = type(None), str
_FACTORIES = {"list": list, "set": set, "dict": dict, "int": int, "float": float}
_CONTAINERS: dict[str, Any] = {
    **{cls.__name__: cls for cls in (list, set, dict, collections.OrderedDict, collections.Counter, collections.deque)},
    **{f"defaultdict of {name}": functools.partial(collections.defaultdict, x) for name, x in _FACTORIES.items()},
}
_COUNTS = DTYPE_NAMES[INT64]


def _cannot_give(path: str) -> ConversionError:
    cause = f"{path} is of a kind that a saved program cannot give"
    return ConversionError(cause, "Return arrays, numbers and text, in tuples, lists, dicts and sets.")


def _container_name(item: object) -> str | None:
    if type(item) is collections.defaultdict:
        return next((f"defaultdict of {name}" for name, x in _FACTORIES.items() if x is item.default_factory), "dict")
    if type(item) is collections.deque and operators.attribute(item, "maxlen") is not None:
        return None
    return name if _CONTAINERS.get(name := type(item).__name__) is type(item) else None


class Writer:
    def __init__(self, path: str) -> None:
        self.path, self.streams = path, dict[str, list[object]]()

    def _put(self, number: ops.Index) -> None:
        lists.append(self._stream((value := ops.as_value(number)).dtype), value)

    def _stream(self, dtype: np.dtype) -> list[object]:
        if (name := DTYPE_NAMES[dtype]) not in self.streams:
            self.streams[name] = storage.lasting(lambda: empty(forms.ValueForm(dtype=dtype)))
        return self.streams[name]

    def _choose(self, schema: Schema, *key: object, parts: int = 0) -> list[Schema]:
        """The schemas of the parts of the option with this key."""
        keys = [tuple(option[: len(key)]) for option in schema]
        if key not in keys:
            schema.append([*key, *([] for _ in range(parts))])
        self._put(position := [*keys, key].index(key))
        return schema[position][len(key) :]

    def write(self, schema: Schema, depth: int, item: Any) -> None:
        again = functools.partial(self.write, schema, depth)
        if depth > DEEPEST:
            raise _cannot_give(self.path)
        if isinstance(item, Choice):
            each_option(item, again)
        elif isinstance(item, StagedScalar) and isinstance(item.weak, Value):
            each_kind(item, again)
        elif is_number(item):
            value = value_of(item)
            self._choose(schema, "number" if weakness(item) is True else "scalar", DTYPE_NAMES[value.dtype])
            self._put(value)
        elif isinstance(item, StagedArray):
            self._choose(schema, "array", DTYPE_NAMES[item.dtype], len(item.sizes))
            self._stream(item.dtype)
            for size in item.sizes:
                self._put(size)
            operators.for_each(new_array(ops.reshape(item.value, [ops.product(item.sizes)])), self._put_number)
        elif type(item) in _CONSTANTS:
            self._choose(schema, "constant", item)
        elif isinstance(item, tuple):
            for own, part in zip(self._choose(schema, "tuple", len(item), parts=len(item)), item):
                self.write(own, depth + 1, part)
        elif (name := _container_name(item)) is not None:
            (own,) = self._choose(schema, "container", name, parts=1)
            self._put(index_of(traced(len, item)))
            elements = (
                traced(operators.attribute(item, "items")) if isinstance(item, dict) else traced(in_any_order, item)
            )
            operators.for_each(elements, lambda element: self.write(own, depth + 1, element))
        else:
            raise _cannot_give(self.path)

    def _put_number(self, number: object) -> None:
        self._put(number_value(number))

    def vectors(self) -> dict[str, Value]:
        stored = {name: storage.own(stream) for name, stream in self.streams.items()}
        return {name: ops.list_stack(items.columns[0], items.length) for name, items in stored.items()}


class _Stream:
    def __init__(self, vector: Value) -> None:
        self.array, self.birth = new_array(vector), current_trace().journal.now()
        self.position: Any = 0

    def take(self, count: ops.Index | None = None) -> Any:
        """One number, or a vector of so many."""
        start = self.position
        end = start + (1 if count is None else scalar(count, True))
        current_trace().journal.write(Slot(self, "position"), self.birth, end)
        return operators.item(self.array, start if count is None else slice(start, end))


class Reader:
    """It indexes as users' code does, with every check, since a file may be damaged."""

    def __init__(self, vectors: dict[str, Value]) -> None:
        self.streams = {name: _Stream(vector) for name, vector in vectors.items()}

    def _count(self) -> Any:
        return scalar(number_value(self.streams[_COUNTS].take()), True)

    def read(self, schema: Schema) -> object:
        tag = ops.as_value(index_of(self._count()))
        ops.check(bool(schema), ValueError, "the saved program gave a value of no kind")
        return each_option(Choice(tag, dict(enumerate(schema))), lambda option: self._read(id(option), *option))

    def _read(self, site: int, kind: str, detail: Any, *parts: Any) -> object:
        if kind in ("number", "scalar"):
            return scalar(number_value(self.streams[detail].take()), kind == "number")
        if kind == "array":
            sizes = tuple(self._count() for _ in range(parts[0]))
            flat = self.streams[detail].take(ops.product(list(map(index_of, sizes))))
            return traced(np.copy, traced(np.reshape, flat, sizes))
        if kind == "tuple":
            return tuple(map(self.read, parts))
        if (kind, detail) == ("container", "deque"):
            return traced(collections.deque, self._container(site, [], parts[0]))
        return detail if kind == "constant" else self._container(site, _CONTAINERS[detail](), parts[0])

    def _container(self, site: int, made: Any, schema: Schema) -> object:
        def add(element: Any) -> None:
            if isinstance(made, dict):
                operators.set_item(element[1], made, element[0])
            else:
                traced(operators.attribute(made, "append" if isinstance(made, list) else "add"), element)

        if isinstance(made, list):
            lists.note_site(made, site)
        else:
            current_trace().heap.born(made).sites = frozenset([site])
            operators.make_table(made)
        operators.for_each(traced(range, self._count()), lambda _: settle(add, self.read(schema)))
        return made


def is_well_formed(schema: object, types: dict[str, ArrayType], depth: int = 0) -> bool:
    """`types` are those of the streams."""

    def is_option(kind: object, detail: Any, *parts: Any) -> bool:
        if kind in ("number", "scalar", "array"):
            has_rank = [part in range(65) and type(part) is int for part in parts] == [True] * (kind == "array")
            return has_rank and detail in types and (kind != "number" or detail in ("bool", _COUNTS, "f64", "c128"))
        if kind == "constant":
            return type(detail) in _CONSTANTS and not parts
        if kind == "container" and detail in _CONTAINERS and len(parts) == 1:
            fits = detail in ("list", "set", "deque") or all(option[:2] == ["tuple", 2] for option in parts[0])
        else:
            fits = kind == "tuple" and detail == len(parts)
        return fits and all(is_well_formed(part, types, depth + 1) for part in parts)

    are_vectors = all((type.dtype, len(type.shape)) == (DTYPES[name], 1) for name, type in types.items())
    if not (are_vectors and _COUNTS in types and depth <= DEEPEST + 1 and isinstance(schema, list)):
        return False
    return all(isinstance(option, list) and is_option(*option) for option in schema)
