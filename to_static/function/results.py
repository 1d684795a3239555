"""Brings what a transformed function gives, and the tangents for it, to one form that can be differentiated."""

import bisect
import functools
from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.boundary import active_trace
from to_static.function.trees import branches, is_numeric, is_whole, leaves_of
from to_static.ir import ConversionError, Value, ops
from to_static.ir.types import is_inexact
from to_static.numpy_api.arguments.conversion import value_of
from to_static.tensor import Tensor, wrap
from to_static.tracing import ir_value_of, is_number, scalar, weakness
from to_static.tracing.markers import Choice, HostObject, holds, type_of, without
from to_static.values import StagedArray, making_like, new_array

_ONE_FORM = "Have every path return the same containers, and arrays of the same rank."


def as_state(item: object) -> object:
    return item if active_trace() is None else without_none(item, "result")


def snapshot(item: object, path: str) -> tuple[Any, ...]:
    """A copy of each leaf, as an array."""
    if active_trace() is None:
        leaves = (leaf.numpy() if isinstance(leaf, Tensor) else leaf for leaf in leaves_of(item, path).values())
        return tuple(leaf.copy() if hasattr(leaf, "copy") else np.array(leaf) for leaf in leaves)
    return tuple(new_array(ops.stop_gradient(value_of(leaf))) for leaf in leaves_of(unified(item, path)).values())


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
    ops.check(~ops.as_value(is_none), error, f"`{ops.escaped(path)}` is None on some paths through the function")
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


def like(model: object, value: Value) -> object:
    """A derivative or a result, as a Tensor, an array or a NumPy scalar."""
    value = tape.unless_disabled(value)
    if isinstance(model, Tensor):
        return wrap(value, False)
    with making_like(model):
        return new_array(value) if isinstance(model, StagedArray) or value.ndim else scalar(value)


def with_leaves(result: object) -> tuple[object, dict[str, Any]]:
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
    found, values, paths = dict[str, Any](), [], sorted(models)

    def pair(part: object, own: object, path: str) -> None:
        following = bisect.bisect_left(paths, path)
        if following == len(paths) or not paths[following].startswith(path):
            return
        inner, theirs = (None if is_whole(x) else branches(x) for x in (own, part))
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
        message = f"`{ops.escaped(name + path)}` has shape {ops.shape_template(own)}, but "
        message += f"`{ops.escaped(model_name + path)}` has shape {ops.shape_template(sizes)}"
        values.append(ops.require_shape(ops.cast(change, value.dtype), sizes, message, *own, *sizes))
    return values
