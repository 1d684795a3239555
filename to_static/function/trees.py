"""Containers of arrays, as the transforms take and give them: in a trace, or real."""

import copy
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.boundary import active_trace, current_trace, foreign
from to_static.ir import ConversionError, Value, ops
from to_static.ir.types import is_inexact
from to_static.numpy_api.arguments.conversion import value_of
from to_static.numpy_api.sparse_formats import is_sparse, staged
from to_static.python_api.language import attributes
from to_static.tensor import Tensor, wrap
from to_static.tracing import ir_value_of, is_number, is_users_class, scalar, weakness
from to_static.tracing.markers import Choice, HostObject, Marker, NeedsConcrete, choice, holds, type_of, without
from to_static.values import StagedArray, items_of, new_array, sparse
from to_static.values.arrays.encoded import Encoded, encoded
from to_static.values.arrays.encodings import TIMES
from to_static.values.sparse import FIELDS, format_of

_ONE_FORM = "Have every path return the same containers, and arrays of the same rank."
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
    if (items := items_of(item)) is not None:
        raise NeedsConcrete(
            "the length of a list that is differentiated or mapped", items.witness(), "Pass an array instead."
        )
    if (parts := attributes.parts_or_fields(item)) is None:
        return None
    form, children = parts
    steps = _steps(item, getattr(form, "names", ()), len(children))
    return dict(zip(steps, children)), lambda new: current_trace().heap.new(form.build(new))


def mapped(visit: Visit, item: object, path: str = "", is_gradient: bool = False, skips: Skips = None) -> Any:
    """Text and None stay as they are. So do the fields of records that hold no floats, unless it `is_gradient`."""
    if skips is not None and skips(item):
        return item
    if isinstance(item, Encoded) and item.dtype.names:
        other = np.zeros_like if is_gradient else lambda leaf: leaf
        leaves = [visit(x, f"{path}, part {k}") if is_inexact(x.dtype) else other(x) for k, x in enumerate(item.leaves)]  # type: ignore[operator]
        return encoded(item.cls, item.dtype, leaves)
    if isinstance(item, Encoded | TIMES):
        return visit(item, path)
    if is_sparse(item) and active_trace() is not None:
        return _mapped_entries(lambda stored: visit(stored, f"{path}.data"), item, keeps_zeros=not is_gradient)
    if (found := branches(item)) is not None:
        return found[1]([mapped(visit, part, path + step, is_gradient, skips) for step, part in found[0].items()])
    return item if item is None or isinstance(item, str | Marker) else visit(item, path)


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


def rebuilt(item: object, leaves: Iterable[object], is_gradient: bool = True) -> Any:
    """A container like this one, with other leaves."""
    rest = iter(leaves)
    return mapped(lambda *_: next(rest), item, is_gradient=is_gradient)


def as_state(item: object) -> object:
    return item if active_trace() is None else without_none(item, "result")


def snapshot(item: object, path: str) -> tuple[Any, ...]:
    """A copy of each leaf, as an array."""
    if active_trace() is None:
        leaves = (leaf.numpy() if isinstance(leaf, Tensor) else leaf for leaf in leaves_of(item, path).values())
        return tuple(leaf.copy() if hasattr(leaf, "copy") else np.array(leaf) for leaf in leaves)
    return tuple(new_array(ops.stop_gradient(value_of(leaf))) for leaf in leaves_of(unified(item, path)).values())


def is_numeric(item: object) -> bool:
    return isinstance(item, Tensor | StagedArray) or is_number(item)


def is_floating(item: object) -> bool:
    return is_numeric(item) and is_inexact(ir_value_of(item).dtype)


def unified(item: object, path: str) -> object:
    """Where the dtype of a result depends on the path taken, it gets the one that holds them all."""
    if isinstance(item, HostObject):
        item.refuse(f"`{path}`")
    options = list(item.options.values()) if isinstance(item, Choice) else []
    if options and all(map(is_numeric, options)) and len({getattr(x, "ndim", 0) for x in options}) == 1:
        dtypes = [x.dtype if hasattr(x, "dtype") else np.result_type(type(x)) for x in options]
        return like(next((x for x in options if not is_number(x)), 0), value_of(item, np.result_type(*dtypes)))
    if is_whole(item) or callable(item) or (found := branches(item)) is None:
        return item
    return found[1]([unified(part, path + step) for step, part in found[0].items()])


def without_none(item: object, path: str) -> Any:
    """A function that ends in `while True` seems as if it might also return None. A run in which it does is refused."""
    if not isinstance(item, Choice) or (is_none := holds(item, None)) is False:
        return item
    error = functools.partial(ConversionError, advice=_ONE_FORM)
    ops.check(~ops.as_value(is_none), error, f"`{escaped(path)}` is None on some paths through the function")
    return without(item, None)


def of_one_form(item: object, path: str) -> object:
    if isinstance(item := unified(without_none(item, path), path), Choice):
        cause = f"`{path}` is of another kind, or has another number of dimensions, on each path through the function"
        raise ConversionError(cause, _ONE_FORM)
    if is_whole(item) or callable(item) or (found := branches(item)) is None:
        return item
    return found[1]([of_one_form(part, path + step) for step, part in found[0].items()])


def require_dense(item: object, path: str, subject: str) -> None:
    if is_whole(item):
        raise TypeError(f"{subject} dense arrays of numbers, which `{path}` is not")
    for step, part in (branches(item) or ({},))[0].items():
        require_dense(part, path + step, subject)


def escaped(path: str) -> str:
    """For the message of a check."""
    return path.replace("{", "{{").replace("}", "}}")


def like(model: object, value: Value) -> object:
    """A derivative or a result, as a Tensor, an array or a NumPy scalar."""
    value = tape.unless_disabled(value)
    if isinstance(model, Tensor):
        return wrap(value, False)
    return new_array(value) if isinstance(model, StagedArray) or value.ndim else scalar(value)


def results_of(result: object) -> tuple[object, dict[str, Any]]:
    """What a function gave, and its leaves, which must be numeric."""
    result = unified(result, "result")
    for path, leaf in (leaves := leaves_of(result, "result")).items():
        if not is_numeric(leaf):
            raise TypeError(f"the function must return arrays and numbers, but `{path}` is a {type_of(leaf).__name__}")
    return result, leaves


def real_value(leaf: object) -> Value:
    """A Python int, as in `return 0`, stands for a float."""
    value = ir_value_of(leaf)
    return ops.cast(value, float) if weakness(leaf) is True and not is_inexact(value.dtype) else value


def matched(given: object, name: str, model: object, model_name: str, models: dict[str, Value]) -> list[Value]:
    """The tangents or cotangents for some values, which are leaves of `model`. None stands for zeros."""
    found, values = dict[str, Any](), []

    def pair(part: object, own: object, path: str) -> None:
        inner, theirs = (None if is_whole(x) else branches(x) for x in (own, part))
        if not any(each.startswith(path) for each in models):
            return
        if part is not None and inner is not None:
            if theirs is None or theirs[0].keys() != inner[0].keys():
                raise ValueError(f"`{name}{path}` must be a container of the same form as `{model_name}{path}`")
            for step, each in inner[0].items():
                pair(theirs[0][step], each, path + step)
        elif is_whole(own):
            found.update(leaves_of(part, path))
        else:
            found[path] = part

    pair(unified(given, name), model, "")
    for path, value in models.items():
        if (part := found.get(path)) is None:
            values.append(ops.zeros_like(value))
            continue
        change = ir_value_of(part) if is_numeric(part) else value_of(part)
        if change.dtype.kind == "c" and value.dtype.kind != "c":
            raise TypeError(f"`{name}{path}` is complex, but `{model_name}{path}` is real")
        sizes, own = ops.shape(value), ops.shape(change)
        message = f"`{escaped(name + path)}` has shape {ops.shape_template(own)}, but "
        message += f"`{escaped(model_name + path)}` has shape {ops.shape_template(sizes)}"
        values.append(ops.require_shape(ops.cast(change, value.dtype), sizes, message, *own, *sizes))
    return values


def argument_names(function: Any, count: int) -> list[str]:
    """For messages."""
    try:
        parameters: Sequence[inspect.Parameter] = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    rest = next((parameter.name for parameter in parameters if parameter.kind is parameter.VAR_POSITIONAL), "*args")
    return names + [f"{rest}[{position}]" for position in range(count - len(names))]
