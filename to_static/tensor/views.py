"""Where an indexed, reshaped, transposed or detached Tensor came from, so that a write to it can reach there too.

Values are never shared: a view keeps what it was made with, and a write is repeated on each Tensor above it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from to_static.autograd import tape
from to_static.boundary import active_trace
from to_static.ir import ConversionError, Value, building, current_builder, ops
from to_static.numpy_api.functions import indexing
from to_static.tensor.kinds import Operand
from to_static.tensor.parameter import Parameter
from to_static.tensor.tensor import Tensor, ir_value, rebind, sources_of
from to_static.tensor.wrapping import on_tensors, operand
from to_static.tracing import Function
from to_static.values.arrays import views

Change = Callable[[Tensor], Tensor]


class View(NamedTuple):
    parent: weakref.ref[Tensor]
    above: View | None
    # The parent's, when the view was made. `reshape_` may change them later.
    sizes: Sequence[ops.Index]
    # "index", with its key; "reshape", with the new sizes; "select", with a function of the parent; "detach"; or
    # "returned", for one that came out of a static function.
    kind: str
    detail: Any
    is_contiguous: bool


def _sizes(tensor: Tensor) -> Sequence[ops.Index]:
    return ops.shape(ir_value(tensor)) if current_builder() else tensor._value.type.shape


def link(view: Tensor, parent: Tensor, kind: str, detail: object = None, is_contiguous: bool = True) -> Tensor:
    if current_builder() is None or active_trace() is not None:
        above = parent._view
        is_contiguous = is_contiguous and (above is None or above.is_contiguous)
        above = None if above is None or (above.above is None and above.parent() is None) else above
        view._view = View(weakref.ref(parent), above, _sizes(parent), kind, detail, is_contiguous)
    return view


def _item(x: Value, key: object) -> Value:
    selection = indexing.parse(ops.shape(x), key)
    view = views.read(x, selection.steps)
    return selection.gather(view) if selection.arrays else view


def with_item(x: Value, key: object, value: Operand, mode: str = "set") -> Value:
    selection, value = indexing.parse(ops.shape(x), key), operand(value, x.dtype)
    if selection.arrays:
        value = selection.scatter(views.read(x, selection.steps), value, mode)
    return ops.update(x, *views.written_part(x, selection.steps, ops.broadcast_to(value, selection.steps[-1].shape)))


def indexed(parent: Tensor, key: object) -> Tensor:
    result, parts = on_tensors(lambda x: _item(x, key))(parent), key if type(key) is tuple else (key,)
    if not all(map(_is_basic, parts)):
        return result
    cuts = [part for part in parts if part is not None]
    while cuts and (cuts[-1] is ... or _is_whole(cuts[-1])):
        cuts.pop()
    has_steps = any(isinstance(part, slice) and part.step is not None for part in cuts)
    has_gaps = has_steps or any(part is ... or isinstance(part, slice) for part in cuts[:-1])
    return link(result, parent, "index", key, not has_gaps or not result.ndim)


def _is_basic(part: object) -> bool:
    is_mask = isinstance(part, bool) or getattr(part, "dtype", None) == np.bool_
    return not (is_mask or isinstance(part, list | tuple | range) or getattr(part, "ndim", 0))


def _is_whole(part: object) -> bool:
    return isinstance(part, slice) and part.start is part.stop is part.step is None


def reshaping(function: Callable[..., Tensor], may_copy: bool) -> Callable[..., Tensor]:
    def note(parent: Tensor, result: Tensor, _: object) -> None:
        if not may_copy or parent._view is None or parent._view.is_contiguous:
            link(result, parent, "reshape", _sizes(result))

    return _noting(function, note)


def selecting(function: Callable[..., Any]) -> Callable[..., Any]:
    def note(parent: Tensor, result: Any, again: Callable[..., Any]) -> None:
        if isinstance(result, Tensor):
            link(result, parent, "select", again, False)
        for k, part in enumerate(result) if isinstance(result, list) else ():
            link(part, parent, "select", lambda x, k=k: again(x)[k], False)

    return _noting(function, note)


def _noting(function: Function, note: Callable[[Tensor, Any, Any], None]) -> Callable[..., Any]:
    def noted(*arguments: object, **keywords: object) -> Any:
        result = function(*arguments, **keywords)
        name = None if arguments else "x" if "x" in keywords else "input"
        if isinstance(parent := arguments[0] if name is None else keywords[name], Tensor):
            rest, named = arguments[1:], {key: item for key, item in keywords.items() if key != name}
            note(parent, result, lambda x: function(x, *rest, **named))
        return result

    noted.__wrapped__, noted.__doc__ = function, function.__doc__  # type: ignore[attr-defined]
    noted.__name__ = noted.__qualname__ = function.__name__
    return noted


def _reshaped(x: Tensor, sizes: Sequence[ops.Index]) -> Tensor:
    return on_tensors(lambda x: ops.reshape(x, sizes))(x)


def _changed(x: Tensor, path: Sequence[View], change: Change) -> Tensor:
    """`x`, with `change` made to the part that these views lead to."""
    if not path:
        return change(x)
    view, whole = path[0], _reshaped(x, path[0].sizes)
    if view.kind == "returned":
        cause = "this Tensor came out of a static function as a view of an argument, so a write cannot reach that"
        raise ConversionError(cause, "Write to a `.clone()` of it, or to the argument itself.")
    if view.kind == "index":
        part = _changed(indexed(whole, view.detail), path[1:], change)
        new = on_tensors(lambda x, part: with_item(x, view.detail, part))(whole, part)
    elif view.kind == "select":
        numbered = on_tensors(lambda x: ops.reshape(ops.iota(ops.size(x)), ops.shape(x)))(whole)
        part = _changed(view.detail(whole), path[1:], change)
        new = on_tensors(lambda x, at, part: with_item(ops.flatten(x), at, part))(whole, view.detail(numbered), part)
    else:
        new = _changed(_reshaped(whole, view.detail) if view.kind == "reshape" else whole, path[1:], change)
    return _reshaped(new, _sizes(x))


def _with_gradient_of(new: Value, old: Value) -> Value:
    zero = old - ops.stop_gradient(old)
    return new + ops.where(ops.eq(zero, 0), zero, 0)


def write_through(tensor: Tensor, change: Change, is_recorded: bool) -> None:
    """`change` must be pure. Unless `is_recorded`, gradients flow as if it had not been made."""
    for source, path in sources_of(tensor):
        records = is_recorded and tape.mode.enabled and all(view.kind != "detach" for view in path)
        stops, takes_gradients = source.stop_gradient, source.is_leaf and not source.stop_gradient
        if takes_gradients and records and not isinstance(source, Parameter):
            # It may be the input of a `grad` that is still to come.
            continue
        with tape.GradMode(records and not takes_gradients):
            new = _changed(source, path, change).astype(source.dtype)
        if not records and (not source.is_leaf or (stops and tape.mode.follows_arrays)):
            with tape.GradMode(True):
                new = on_tensors(_with_gradient_of)(new, source)
        # The tape keeps the old value whole, so a gradient that needs it can still be computed.
        is_cut = new.stop_gradient
        rebind(source, new._value, is_cut and stops, active_trace() is not None, becomes_leaf=is_cut and not stops)


def write_back(tensor: Tensor) -> None:
    """Pass on what a static function wrote."""
    write_through(tensor, lambda old: _reshaped(tensor, _sizes(old)), not tensor.is_leaf)


def can_write_back(written: Sequence[Tensor], used: Sequence[Tensor]) -> bool:
    """Whether passing these Tensors' new values on, after the call, is the same as passing on each write."""
    reached: dict[Tensor, Tensor] = {}
    with building(None), tape.GradMode(False):
        for tensor in written:
            for source, path in sources_of(tensor):
                if any(source is other for other in used) or any(view.kind == "returned" for view in path):
                    return False
                same = _changed(source, path, lambda old, new=tensor: _reshaped(new, _sizes(old)))  # type: ignore[misc]
                counts = reached[source] if source in reached else source.zeros_like("int32")
                reached[source] = _changed(counts, path, lambda old: old + 1)
                if reached[source].numpy().max(initial=0) > 1 or same.numpy().tobytes() != source.numpy().tobytes():
                    return False
    return True
