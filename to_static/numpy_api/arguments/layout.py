"""The layout of a function's results, which NumPy itself is asked for, and the `order` argument."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.ir import Value
from to_static.numpy_api.arguments import examples
from to_static.numpy_api.arguments.kinds import Array
from to_static.tracing import Arguments, Function, Keywords
from to_static.values import StagedArray, items_of, new_array
from to_static.values.arrays import layouts
from to_static.values.arrays.families import ArrayForm
from to_static.values.arrays.pooled import PooledArrayForm

# Working out a layout calls NumPy on arrays of the real size, so for more it is done only if it must be.
_MOST_ELEMENTS_TO_TRY = 2**20
_FUNCTIONS_DEEP = 200


def order_of(order: Any, default: str) -> str:
    """One of "C", "F", "A" and "K". NumPy checks it."""
    np.empty(0).ravel(order)
    return default if order is None else (order.decode() if isinstance(order, bytes) else order).upper()


def c_or_fortran(order: str, like: StagedArray) -> str:
    """What "A" means for this array."""
    if order != "A":
        return order
    return "F" if not like.is_ordered and layouts.example(like).flags.fnc else "C"


def in_order(value: Value, order: str, *like: object) -> StagedArray:
    """A new array. Unless the order is "C" or "F", it follows the arrays that it is made from."""
    result = new_array(value, order == "C" or (order != "F" and all_ordered(like)))
    result.buffer.is_fortran = order == "F" and value.ndim > 1
    return result


def all_ordered(item: object) -> bool:
    """Whether a result computed from the arrays in or under `item` is surely in C order."""
    if isinstance(item, StagedArray):
        return item.is_ordered
    if (items := items_of(item)) is not None:
        if isinstance(form := items.element, PooledArrayForm):
            return form.is_ordered
        return not isinstance(form, ArrayForm) or len(form.sizes) < 2 or form.is_ordered is True
    return not isinstance(item, list | tuple) or all(map(all_ordered, item))


def cheap_example(array: StagedArray) -> np.ndarray | None:
    is_small = all(isinstance(n, int) for n in array.sizes) and math.prod(array.sizes) <= _MOST_ELEMENTS_TO_TRY
    is_free = not isinstance(array.buffer.layout, _AsNumPyMakesIt)
    return layouts.example_if_known(array) if is_small or is_free else None


def _laid_out_example(array: StagedArray) -> np.ndarray:
    layouts.known(array.sizes)
    return layouts.example(array) if len(array.sizes) > 1 else examples.same_size(array)


def _snapshot(item: Any) -> Array:
    return type(item)(map(_snapshot, item)) if type(item) in (list, tuple) else item


def _parts(result: object) -> Sequence[Any]:
    return result if isinstance(result, tuple | list) else [result]


class _AsNumPyMakesIt(layouts.Layout):
    """The layout of one result of a call, from making that call on examples."""

    depth = 0

    def __init__(
        self, result: StagedArray, position: int, function: Function, arguments: Arguments, keywords: Keywords
    ) -> None:
        super().__init__(self._find)
        self.sizes, self.position, self.function = result.sizes, position, function
        self.arguments, self.keywords = _snapshot(arguments), dict(keywords)

    def _find(self) -> tuple[int, ...]:
        if _AsNumPyMakesIt.depth > _FUNCTIONS_DEEP:
            raise layouts.UnknownLayout
        _AsNumPyMakesIt.depth += 1
        try:
            arguments, keywords = examples.replaced((self.arguments, self.keywords), _laid_out_example)
        except examples.NoExample:
            raise layouts.UnknownLayout from None
        finally:
            _AsNumPyMakesIt.depth -= 1
        try:
            made = _parts(examples.quietly(self.function, arguments, keywords))[self.position]
        except Exception:  # The function does not take zeros.
            raise layouts.UnknownLayout from None
        if made.shape != layouts.known(self.sizes):
            raise layouts.UnknownLayout
        return made.strides


def laid_out(
    result: object, since: int, function: Function, arguments: Arguments, keywords: Keywords, is_sure: bool = True
) -> Any:
    """Let NumPy tell the layout of each array that a call made after `since`, where that may not be C order.

    Unless `is_sure`, a claim of C order counts only if every argument is in C order too.
    """
    for position, part in enumerate(_parts(result)):
        if isinstance(part, StagedArray) and len(part.sizes) > 1 and not part.steps:
            buffer = part.buffer
            if buffer.record.birth > since and buffer.is_whole:
                if not (buffer.ordered and (is_sure or all_ordered([arguments, list(keywords.values())]))):
                    buffer.ordered = False
                    buffer.layout = _AsNumPyMakesIt(part, position, function, arguments, keywords)
    return result


def is_ordered(*items: object) -> bool:
    return all(item.is_ordered for item in items if isinstance(item, StagedArray))
