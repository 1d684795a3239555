"""What stands between the brackets of `x[...]`."""

import numpy as np

from to_static.ir import Value, ops
from to_static.numpy_api.functions import indexing
from to_static.tensor.kinds import Operand
from to_static.tensor.wrapping import operand
from to_static.values.arrays import views


def is_basic(part: object) -> bool:
    is_mask = isinstance(part, bool) or getattr(part, "dtype", None) == np.bool_
    return not (is_mask or isinstance(part, list | tuple | range) or getattr(part, "ndim", 0))


def _is_number(part: object) -> bool:
    return is_basic(part) and part is not None and part is not ... and not isinstance(part, slice)


def _width(part: object) -> int:
    """How many axes it takes."""
    if is_basic(part) or isinstance(part, bool):
        return int(part is not None and part is not ... and not isinstance(part, bool))
    array = operand(list(part) if isinstance(part, range) else part)  # type: ignore[arg-type]
    return array.ndim if array.dtype == np.bool_ else 1


def _in_turn(key: object) -> tuple[object, object] | None:
    """Paddle applies the numbers of a key before its arrays, where NumPy counts them among those."""
    if type(key) is not tuple or all(map(is_basic, key)) or not any(map(_is_number, key)):
        return None
    first = list[object]()
    for part in key:
        first += [part] if _is_number(part) or part is ... else [slice(None)] * _width(part)
    return tuple(first), tuple(part for part in key if not _is_number(part))


def item(x: Value, key: object) -> Value:
    if (parts := _in_turn(key)) is not None:
        return item(item(x, parts[0]), parts[1])
    selection = indexing.parse(ops.shape(x), key)
    view = views.read(x, selection.steps)
    return selection.gather(view) if selection.arrays else view


def with_item(x: Value, key: object, value: Operand, mode: str = "set") -> Value:
    if (parts := _in_turn(key)) is not None:
        return with_item(x, parts[0], with_item(item(x, parts[0]), parts[1], value, mode))
    selection, value = indexing.parse(ops.shape(x), key), operand(value, x.dtype)
    if selection.arrays:
        value = selection.scatter(views.read(x, selection.steps), value, mode)
    return ops.update(x, *views.written_part(x, selection.steps, ops.broadcast_to(value, selection.steps[-1].shape)))
