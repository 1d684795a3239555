"""The operations whose result shares the memory of their argument."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.ir import Constant, Value, current_builder, ops
from to_static.tensor import keys, sharing
from to_static.tensor.sharing import Step
from to_static.tensor.tensor import Tensor, ir_value, own_value, wrap
from to_static.tensor.wrapping import on_tensors
from to_static.tracing import StagedScalar
from to_static.values import StagedArray


def sizes_of(tensor: Tensor) -> Sequence[ops.Index]:
    return ops.shape(own_value(tensor)) if current_builder() else own_value(tensor).type.shape  # type: ignore[return-value]


def frozen(item: Any) -> Any:
    """With IR values in place of all that could change later."""
    if isinstance(item, slice):
        return slice(*map(frozen, (item.start, item.stop, item.step)))
    if type(item) in (list, tuple):
        return type(item)(map(frozen, item))
    if isinstance(item, StagedScalar | StagedArray):
        return item.value
    return ir_value(item) if isinstance(item, Tensor) else item.copy() if isinstance(item, np.ndarray) else item


def _linked(view: Tensor, parent: Tensor, pick: Any = None, *arguments: object, is_contiguous: bool = True) -> Tensor:
    return sharing.link(
        view, parent, Step(sizes_of(parent), pick, arguments, False, not tape.mode.enabled), is_contiguous
    )


def detach(self: Tensor) -> Tensor:
    value = ir_value(self)
    view = wrap(value if isinstance(value, Constant) else ops.stop_gradient(value))
    return sharing.link(view, self, Step(sizes_of(self), detaches=True))


def indexed(parent: Tensor, key: object) -> Tensor:
    result, parts = on_tensors(lambda x: keys.item(x, key))(parent), key if type(key) is tuple else (key,)
    if not all(map(keys.is_basic, parts)):
        return result
    cuts = [part for part in parts if part is not None]
    while cuts and (cuts[-1] is ... or _is_whole(cuts[-1])):
        cuts.pop()
    has_steps = any(isinstance(part, slice) and part.step is not None for part in cuts)
    has_gaps = has_steps or any(part is ... or isinstance(part, slice) for part in cuts[:-1])
    return _linked(result, parent, keys.item, frozen(key), is_contiguous=not has_gaps or not result.ndim)


def _is_whole(part: object) -> bool:
    return isinstance(part, slice) and part.start is part.stop is part.step is None


def is_contiguous(self: Tensor) -> bool:
    return self._view is None or self._view.is_contiguous


def _merges_axes(old: Sequence[ops.Index], new: Sequence[ops.Index]) -> bool:
    def cuts(sizes: Sequence[ops.Index]) -> set[ops.Index]:
        long = [size for size in sizes if size != 1]
        return set(itertools.accumulate(long[:-1], lambda a, b: ops.product([a, b])))

    return not cuts(old) <= cuts(new)


def reshaped(result: Tensor, parent: Tensor, *_: object) -> None:
    """Axes whose elements lie apart can be merged only in a copy."""
    if is_contiguous(parent) or not _merges_axes(sizes_of(parent), sizes_of(result)):
        _linked(result, parent)


def _again(x: Value, function: Callable[..., Any], part: int | None, rest: Any, named: Any) -> Value:
    result = function(x, *rest, **dict(named))
    return result if part is None else result[part]


def selected(result: Any, parent: Tensor, function: Callable[..., Any], rest: object, named: dict[str, object]) -> None:
    given = frozen(rest), frozen(tuple(named.items()))
    for k, view in [(None, result)] if isinstance(result, Tensor) else enumerate(result):
        _linked(view, parent, _again, function, k, *given, is_contiguous=False)
