"""Reads arguments as records, dates or durations. NumPy itself says, of tiny examples, which dtype a result has."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.boundary import current_trace, foreign
from to_static.ir import FLOAT64, INT64, Value, ops
from to_static.numpy_api.arguments import examples
from to_static.numpy_api.arguments.conversion import Unsupported, as_array, concrete, holds_staged, value_of
from to_static.numpy_api.encoded.units import NAT, in_unit, is_generic
from to_static.numpy_api.functions.indexing import stored_value
from to_static.numpy_api.functions.registry import require
from to_static.tracing import Form, Function, StagedScalar, StandIn, is_number, weakness
from to_static.tracing.markers import Deferred
from to_static.values import StagedArray, items_of
from to_static.values.arrays.encoded import Encoded, EncodedForm, as_instance, constants_of, field, from_values
from to_static.values.arrays.encodings import TIMES, is_encodable, is_text, is_time, leaves_of
from to_static.values.containers import lists
from to_static.values.containers.items import element_at

IMPLEMENTATIONS: dict[object, Function] = {}


def implements(*originals: object) -> Callable[[Function], Function]:
    """An implementation is first given the function that it stands in for."""

    def register(implementation: Function) -> Function:
        IMPLEMENTATIONS.update(dict.fromkeys(originals, implementation))
        return implementation

    return register


def _holds_encoded_form(form: Form) -> bool:
    return isinstance(form, EncodedForm) or any(map(_holds_encoded_form, form.children))


def holds_encoded(item: object) -> bool:
    if isinstance(item, list) and (items := items_of(item)) is not None:
        return _holds_encoded_form(items.element)
    return any(map(holds_encoded, item)) if isinstance(item, list | tuple) else isinstance(item, Encoded | TIMES)


def names_the_present(item: object) -> bool:
    """Whether NumPy would read the clock to make a date of it."""
    texts = (part for part in foreign.nested(item) if isinstance(part, str | bytes))
    return any(text.lower() in ("now", "today", b"now", b"today") for text in texts)


def example(item: Any) -> Any:
    """Like it in kind, dtype and rank, with one element that is 1."""
    if isinstance(item, Encoded):
        return as_instance(item.cls, _ones([1] * len(item.sizes), item.dtype))
    if isinstance(item, StagedArray):
        return np.ones([1] * len(item.sizes), item.dtype)
    if isinstance(item, StagedScalar):
        return item.dtype.type(1).item() if item.weak is True else item.dtype.type(1)
    if isinstance(item, list) and (items := items_of(item)) is not None:
        mark = current_trace().mark()
        found = [example(element_at(items, 0)[0])]
        current_trace().rewind(mark)
        return found
    if type(item) in (list, tuple):
        return type(item)(map(example, item))
    require(isinstance(item, TIMES | str | bytes | type | np.dtype | None) or is_number(item))
    return item


def _ones(shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    return np.ones(shape, INT64).view(dtype) if dtype.kind == "m" else np.zeros(shape, dtype)


def outcome(function: Function, *arguments: object, **keywords: object) -> Any:
    """What NumPy gives for examples of the arguments. A TypeError is one for any values, and so for the real ones."""
    given = example(arguments), {name: example(item) for name, item in keywords.items()}
    try:
        return examples.quietly(function, *given)
    except TypeError as error:
        raise error.with_traceback(None) from None
    except Exception:
        raise Unsupported from None


def like(model: Any, values: Sequence[Value], ordered: bool = True) -> Any:
    """A new value with the class and dtype of a real one."""
    return from_values(type(model), model.dtype, values, ordered)


def is_ordered(*items: object) -> bool:
    doubtful = (x for x in items if not (isinstance(x, Encoded) and (x.is_packed or len(x.sizes) < 2)))
    arrays = (item.leaves[0] if isinstance(item, Encoded) else item for item in doubtful)
    return all(array.is_ordered for array in arrays if isinstance(array, StagedArray))


def as_encoded(item: object) -> Encoded:
    """As `np.asarray`, for what has an encoded dtype of its own."""
    if isinstance(item, Encoded) and item.is_array:
        return item
    # A list of run-time length may be empty, and then holds floats.
    require(holds_encoded(item) and items_of(item) is None)
    require(is_encodable(dtype := outcome(np.asarray, item).dtype))
    return from_values(np.ndarray, dtype, converted(item, dtype))


def as_times(item: object, kinds: str = "Mm") -> Encoded:
    require((array := as_encoded(item)).dtype.kind in kinds)
    return array


def rank_in(values: Sequence[Value], dtype: np.dtype) -> int:
    return values[0].ndim - len(leaves_of(dtype)[0].shape)


def converted(item: Any, dtype: np.dtype) -> list[Value]:
    """The leaves of `np.array(item, dtype)`. The dtype may also be one of numbers."""
    if not holds_staged(item):
        require(not foreign.holds_foreign(item) and not names_the_present(item))
        return constants_of(np.array(concrete(item), dtype))
    if isinstance(item, list) and items_of(item) is not None:
        places = range(len(leaves_of(dtype)))
        columns = [lists.column_of(item, lambda element, k=k: converted(element, dtype)[k]) for k in places]
        return [ops.list_stack(column, lists.length(item)) for column in columns]
    if isinstance(item, tuple) and dtype.names:
        require(len(item) == len(dtype.names))
        return _by_field(item, dtype, ())
    if isinstance(item, list | tuple):
        return [ops.stack(parts) for parts in zip(*(converted(part, dtype) for part in item))]
    if isinstance(item, Encoded):
        return _recoded(item, dtype)
    require(isinstance(item, StandIn) and not is_text(dtype))
    if dtype.names:
        require(isinstance(weak := weakness(item), bool))
        item = item if weak else as_array(item)
        return _by_field([item] * len(dtype.names), dtype, ops.shape(value_of(item)), spreads=True)
    if is_time(dtype):
        return [_as_ticks(item, dtype)]
    return [stored_value(item, dtype, as_python=dtype.kind == "i")]


def _by_field(
    parts: Sequence[object], dtype: np.dtype, sizes: Sequence[ops.Index], spreads: bool = False
) -> list[Value]:
    """With `spreads`, each element of a part fills the whole of its subarray."""
    values = []
    for name, part in zip(dtype.names or (), parts):
        base, own = dtype[name].base, dtype[name].shape
        require(not isinstance(part, Deferred))
        found = converted(part, base)
        require(rank_in(found, base) <= len(sizes) + len(own))
        for value, leaf in zip(found, leaves_of(base)):
            value = ops.reshape(value, [*sizes, *[1] * len(own), *leaf.shape]) if spreads else value
            values.append(ops.broadcast_to(value, [*sizes, *own, *leaf.shape]))
    return values


def _as_ticks(number: StandIn, dtype: np.dtype) -> Value:
    value = value_of(number)
    require(dtype.kind == "m" or not is_generic(dtype))
    if value.dtype.kind == "i" or (isinstance(number, StagedArray) and value.dtype.kind in "bu"):
        return ops.cast(value, INT64)
    require(isinstance(number, StagedArray) and value.dtype in (FLOAT64, np.float32))
    return truncated(value)


def truncated(value: Value) -> Value:
    """NaT for a float that is no count."""
    fits = ops.abs(value) < 2.0**63
    return ops.where(fits, ops.cast(ops.where(fits, value, 0.0), INT64), NAT)


def _recoded(item: Encoded, dtype: np.dtype) -> list[Value]:
    if item.dtype == dtype:
        return item.values
    if item.dtype.names and dtype.names:
        # Fields go by their position.
        shapes = [[each[name].shape for name in each.names or ()] for each in (item.dtype, dtype)]
        require(shapes[0] == shapes[1])
        return _by_field([field(item, name, as_view=True) for name in item.dtype.names], dtype, item.sizes)
    require(is_time(item.dtype))
    if dtype.kind == item.dtype.kind:
        return [in_unit(item.values[0], item.dtype, dtype)]
    # A single one is converted by way of Python's `datetime`, unless it is an array.
    require(item.is_array and (dtype.kind in "biu" or dtype in (FLOAT64, np.float32)))
    return [ops.cast(item.values[0], dtype)]
