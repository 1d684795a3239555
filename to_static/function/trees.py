"""Containers of arrays, as the transforms take and give them: in a trace, or real."""

import copy
import dataclasses
import inspect
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from to_static.boundary import active_trace, current_trace, foreign
from to_static.ir import ConversionError
from to_static.ir.types import is_inexact
from to_static.numpy_api.sparse_formats import is_sparse, staged
from to_static.python_api.language import attributes
from to_static.tensor import Tensor
from to_static.tracing import ir_value_of, is_number, is_users_class
from to_static.tracing.markers import Choice, Marker, NeedsConcrete, choice, type_of
from to_static.tracing.signatures import signature_of
from to_static.values import StagedArray, items_of, sparse
from to_static.values.arrays.encoded import Encoded, encoded
from to_static.values.arrays.encodings import TIMES
from to_static.values.containers.contents import backing_of
from to_static.values.containers.given_nests import GivenNests
from to_static.values.sparse import FIELDS, format_of

# Takes a leaf, and the path by which the user knows it.
Visit = Callable[[Any, str], object]
# Says what is not looked into.
Skips = Callable[[object], bool] | None
# The parts of a container by what each adds to a path, and a function that builds a like one from a list of parts.
Branches = tuple[dict[str, object], Callable[[list[object]], object]]


def _steps(item: object, names: Iterable[str], count: int) -> list[str]:
    if isinstance(item, dict) and len(item) == count:
        steps = [f"[{key!r}]" for key in item]
        return steps if len(set(steps)) == count else [f"{step}, entry {k}" for k, step in enumerate(steps)]
    names = [f".{name}" for name in names]
    return [f"[{k}]" for k in range(count - len(names))] + names


def _real_branches(item: Any) -> Branches | None:
    if isinstance(item, tuple | list):
        build = getattr(item, "_make", type(item))
        return dict(zip(_steps(item, (), len(item)), item)), build
    is_record = dataclasses.is_dataclass(type(item)) or isinstance(item, types.SimpleNamespace)
    if not (isinstance(item, dict) or is_record or (is_users_class(type(item)) and hasattr(item, "__dict__"))):
        return None
    names = [field.name for field in dataclasses.fields(item)] if dataclasses.is_dataclass(item) else None
    parts = item if isinstance(item, dict) else {name: getattr(item, name) for name in names or vars(item)}

    def changed(new: list[object]) -> object:
        result = copy.copy(item)
        for key, part in zip(parts, new):
            (type(item).__setitem__ if isinstance(item, dict) else object.__setattr__)(result, key, part)
        return result

    return dict(zip(_steps(item, parts, len(parts)), parts.values())), changed


def is_whole(item: object) -> bool:
    """Whether it is made of arrays, but is no container."""
    return is_sparse(item) or isinstance(item, Encoded)


def branches(item: object) -> Branches | None:
    if active_trace() is None:
        return _real_branches(item)
    if isinstance(item, Choice):
        steps = [f", of kind {tag}" for tag in item.options]
        return dict(zip(steps, item.options.values())), lambda new: choice(item.tag, dict(zip(item.options, new)))
    if (items := items_of(item)) is not None or (isinstance(item, dict) and backing_of(item)):
        current_trace().part(GivenNests).follow_items(item)
    if items is not None:
        what = "the length of a list that is differentiated or mapped"
        raise NeedsConcrete(what, items.witness(), "Pass an array instead.")
    if (parts := attributes.parts_or_fields(item)) is None:
        if isinstance(item, dict):
            raise NeedsConcrete("each key of a dict that is differentiated or mapped", None, "Pass an array instead.")
        return None
    form, children = parts
    steps = _steps(item, getattr(form, "names", ()), len(children))
    return dict(zip(steps, children)), lambda new: current_trace().heap.new(form.build(new))


def mapped(visit: Visit, item: object, path: str = "", is_gradient: bool = False, skips: Skips = None) -> Any:
    """Text and None stay as they are. So do the fields of records that hold no floats, unless it `is_gradient`."""

    def walk(item: object, path: str, around: tuple[object, ...]) -> Any:
        if skips is not None and skips(item):
            return item
        if isinstance(item, Encoded) and item.dtype.names:
            other: Callable[[Any], object] = np.zeros_like if is_gradient else lambda leaf: leaf
            parts = enumerate(item.leaves)
            leaves = [visit(x, f"{path}, part {k}") if is_inexact(x.dtype) else other(x) for k, x in parts]
            return encoded(item.cls, item.dtype, leaves)
        if isinstance(item, Encoded | TIMES):
            return visit(item, path)
        if is_sparse(item) and active_trace() is not None:
            return _mapped_entries(lambda stored: visit(stored, f"{path}.data"), item, keeps_zeros=not is_gradient)
        if any(item is outer for outer in around):
            raise TypeError(f"`{path}` leads back to what holds it, so it is no container of arrays. Pass the arrays")
        if (found := branches(item)) is not None:
            return found[1]([walk(part, path + step, (*around, item)) for step, part in found[0].items()])
        return item if item is None or isinstance(item, str | Marker) else visit(item, path)

    return walk(item, path, ())


def linked_tensors(item: object) -> Iterator[Tensor]:
    """Outside a trace. The objects may be linked in any way. Functions and layers are not looked into."""
    pending, seen = [item], dict[int, object]()
    while pending:
        if isinstance(item := pending.pop(), Tensor):
            yield item
        elif id(item) not in seen and not callable(item) and (found := _real_branches(item)) is not None:
            seen[id(item)] = item
            pending.extend(found[0].values())


def _mapped_entries(function: Callable[[object], Any], item: object, keeps_zeros: bool) -> object:
    """The gradient of a sparse matrix has the same pattern."""
    trace = current_trace()
    if format_of(type_of(item)) not in FIELDS or foreign.is_foreign(item) or not sparse.is_enabled():
        reason = trace.policy.reasons.get(sparse.ALL_SPARSE, "its format, or something that is done with it")
        cause = f"this sparse matrix has no gradient, since only SciPy can handle {reason}"
        raise ConversionError(cause, "Give it as CSR, CSC or COO, and use only the operations that the docs list.")
    matrix = staged(item)
    result = matrix.holding(function(matrix.stored), matrix.zeros if keeps_zeros else None)
    result.is_borrowed = keeps_zeros
    return result


def leaves_of(item: object, path: str = "", skips: Skips = None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    mapped(lambda leaf, at: found.setdefault(at, leaf), item, path, skips=skips)
    return found


def rebuilt(item: object, leaves: Iterable[object]) -> Any:
    """A container like this one, with derivatives for its leaves."""
    rest = iter(leaves)
    return mapped(lambda *_: next(rest), item, is_gradient=True)


def is_numeric(item: object) -> bool:
    return isinstance(item, Tensor | StagedArray) or is_number(item)


def is_floating(item: object) -> bool:
    return is_numeric(item) and is_inexact(ir_value_of(item).dtype)


def argument_names(function: Any, count: int) -> list[str]:
    """For messages."""
    try:
        parameters: Sequence[inspect.Parameter] = list(signature_of(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    rest = next((parameter.name for parameter in parameters if parameter.kind is parameter.VAR_POSITIONAL), "*args")
    return names + [f"{rest}[{position}]" for position in range(count - len(names))]
