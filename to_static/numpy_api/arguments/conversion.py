"""From what users pass to IR values, indices and concrete objects."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from to_static.boundary import classes, foreign
from to_static.ir import Constant, ConversionError, Value, ops
from to_static.ir.types import DTYPE_NAMES, FLOAT64, INT64
from to_static.tracing.control.branches import branch, each_option, settle
from to_static.tracing.forms import NumericForm, options_of
from to_static.tracing.markers import Choice, HostObject, NeedsConcrete, Staged, type_of
from to_static.tracing.protocol import Form, family_of, ir_value_of, parts_of
from to_static.tracing.scalars import ScalarForm, StagedScalar, StandIn, is_number, number_value, weakness
from to_static.values.arrays import layouts
from to_static.values.arrays.staged import Flat, StagedArray, WrappedArray, new_array, read_only
from to_static.values.containers import lists
from to_static.values.containers.contents import require_tracked
from to_static.values.containers.items import items_of
from to_static.values.iteration import StagedRange


class Unsupported(Exception):
    """These arguments have no implementation, so NumPy's own function must be called."""


def require(supported: Any) -> None:
    if not supported:
        raise Unsupported


def supported_dtype(dtype: Any) -> np.dtype:
    dtype = np.dtype(dtype)
    if dtype not in DTYPE_NAMES:
        raise ConversionError(f"arrays of dtype {dtype} cannot be compiled", "Use a boolean or numeric dtype.")
    return dtype


def holds_staged(item: Any) -> bool:
    """Whether there is a stand-in in or under `item`, even one whose value is known."""
    if isinstance(item, Staged | WrappedArray):
        return True
    if isinstance(item, dict):
        item = list(item.values())
    if isinstance(item, slice):
        item = item.start, item.stop, item.step
    return isinstance(item, list | tuple) and any(map(holds_staged, item))


def concrete(item: Any, what: str = "this argument") -> Any:
    """The real object. Arrays come read-only."""
    if isinstance(item, StagedArray) and isinstance(item.value, Constant):
        return read_only(item.value.data)
    if isinstance(item, HostObject):
        item.refuse(what)
    if isinstance(item, Staged | WrappedArray):
        raise NeedsConcrete(what, ir_value_of(item) if isinstance(item, WrappedArray) else item.witness())
    require_tracked(item)
    if isinstance(item, list | tuple | dict | slice) and (parts := parts_of(item)) is not None:
        children = [concrete(child, what) for child in parts[1]]
        return item if all(map(operator.is_, children, parts[1])) else parts[0].build(children)
    return classes.pinned(item)


def lifted(item: Any) -> Any:
    """A library's result, with stand-ins for its arrays, which traced code may go on to change."""
    if type(item) is np.ndarray and item.dtype in DTYPE_NAMES:
        array = new_array(Constant(np.array(item, order="C")), ordered=item.flags.c_contiguous)
        if not item.flags.c_contiguous:
            array.buffer.layout = layouts.Layout(lambda: item.strides)
        return array
    if isinstance(item, tuple) and any(isinstance(part, np.ndarray | list | tuple) for part in item):
        return tuple.__new__(type(item), map(lifted, item))
    if type(item) is dict and any(isinstance(part, np.ndarray) for part in item.values()):
        raise ConversionError("library code that gives a dict of arrays cannot be compiled", "Build the dict yourself.")
    if type(item) is list and any(isinstance(part, np.ndarray) for part in item):
        return lists.new_list([lifted(part) for part in item])
    return item


def cast_number(item: Any, dtype: np.dtype, as_python: bool = False) -> Value:
    """As NumPy converts a number: a Python one must fit an integer dtype, and a NumPy one wraps around."""
    if not isinstance(item, StagedScalar):
        return Constant(np.array(item.item() if as_python and isinstance(item, np.generic) else item, dtype))
    value, wraps = item.value, ~ops.as_value(as_python or item.weak)
    if value.dtype.kind == "c" and dtype.kind not in "cb":
        ops.check(
            ~ops.as_value(item.weak), TypeError, "float() argument must be a string or a real number, not 'complex'"
        )
    if dtype.kind in "iu" and value.dtype.kind in "iuf" and not np.can_cast(value.dtype, dtype):
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        if value.dtype.kind == "f":
            ops.check(ops.eq(value, value) | wraps, ValueError, "cannot convert float NaN to integer")
            whole = ops.elementwise("trunc", ops.cast(value, FLOAT64))
            fits = (whole >= float(low)) & (whole < float(high + 1))
        else:
            own = np.iinfo(value.dtype)
            fits = (value >= max(low, int(own.min))) & (value <= min(high, int(own.max)))
        ops.check(fits | wraps, OverflowError, f"Python integer {{}} out of bounds for {dtype}", value)
    return ops.cast(value, dtype)


class ForeignArray(Unsupported, ConversionError):
    """An operand with rules of its own. A NumPy function is left to NumPy, and any other use is refused."""


def _require_plain(item: Any) -> None:
    if isinstance(item, np.generic) or type(item) in (np.ndarray, np.memmap):
        return
    if any(hasattr(type(item), name) for name in ("__array_ufunc__", "__array_function__", "__array_wrap__")):
        raise ForeignArray(
            f"a `{type(item).__name__}` has rules of its own, which cannot be compiled",
            "Convert it with `np.asarray`, if its plain values are what you mean.",
        )


def unwrapped(item: Any) -> Any:
    """What `np.asarray` sees in a user's object with `__array__`, or in a subclass. Anything else is left as it is."""
    if isinstance(item, np.ndarray):
        return item if type(item) is np.ndarray else np.asarray(concrete(item))
    if (method := classes.special_method(item, "__array__")) is None:
        return item
    if type_of(result := method()) is not np.ndarray and not isinstance(result, np.ndarray | Choice):
        raise ValueError("object __array__ method not producing an array")
    return unwrapped(result)


def value_of(item: Any, dtype: Any = None) -> Value:
    """As `np.asarray` would read it."""
    dtype = None if dtype is None else supported_dtype(dtype)
    if isinstance(item, StagedScalar) and dtype is not None and item.weak is not False:
        return cast_number(item, dtype)
    if isinstance(item, StandIn | WrappedArray | Value):
        value = ir_value_of(item)
        if family_of(item).takes_gradients(item):
            value = ops.untracked(value)
    elif isinstance(item, StagedRange):
        value = ops.iota(item.length()) * item.step + item.start
    elif isinstance(item, Choice):
        merged = each_option(item, lambda option: new_array(value_of(option, dtype)))
        if isinstance(merged, Choice):
            raise NeedsConcrete("the dtype and rank of this value", item.tag)
        value = merged.value
    elif items_of(item) is not None:
        value = _stack_items(item, dtype)
    elif isinstance(item, Flat):
        value = item.elements().value
    elif isinstance(item, list | tuple) and _holds_arrays(item):
        dtype = dtype or np.result_type(*_leaf_dtypes(item))
        value = ops.stack([value_of(part, dtype) for part in item])
    else:
        _require_plain(item)
        if classes.special_method(item, "__array__") is not None:
            return value_of(unwrapped(item), dtype)
        array = np.array(concrete(item), dtype)
        return Constant(array, supported_dtype(array.dtype))
    return value if dtype is None else ops.cast(value, dtype)


def rank_of(item: Any) -> int:
    """`np.ndim`, which cannot itself read a list of stand-ins."""
    if isinstance(item, StagedArray):
        return len(item.sizes)
    return value_of(item).ndim if holds_staged(item) or _holds_arrays(item) else np.ndim(item)


def _holds_arrays(item: Any) -> bool:
    """Whether NumPy could not read this sequence as it stands."""
    if isinstance(item, list | tuple):
        return any(map(_holds_arrays, item))
    return isinstance(item, Staged | WrappedArray | Flat) or classes.special_method(item, "__array__") is not None


def _leaf_dtypes(item: Any) -> list[np.dtype]:
    if isinstance(item, Choice):
        kinds = {dtype for option in item.options.values() for dtype in _leaf_dtypes(option)}
        if len(kinds) > 1:
            raise NeedsConcrete("the dtype of this element", item.tag)
        return list(kinds)
    if isinstance(item, list | tuple) and items_of(item) is None:
        return [dtype for part in item for dtype in _leaf_dtypes(part)]
    return [value_of(item).dtype]


def _form_dtypes(form: Form) -> list[np.dtype]:
    own = [form.dtype] if isinstance(form, NumericForm) else []
    return own + [dtype for child in form.children for dtype in _form_dtypes(child)]


def possible_dtypes(container: list[Any]) -> list[np.dtype]:
    """Those of the elements that a list of run-time length may hold."""
    items = items_of(container)
    assert items is not None
    return _form_dtypes(items.element)


def element_dtype(container: list[Any]) -> np.dtype:
    """The dtype of an array made from a list of run-time length, checked to hold on this run."""
    items = items_of(container)
    assert items is not None
    options = [np.result_type(*_form_dtypes(form) or [FLOAT64]) for form in options_of(items.element)]
    dtype = np.result_type(*options)
    if any(option != dtype for option in options):
        enough = [tag for tag, option in enumerate(options) if option == dtype]

        def look(i: Value, found: Value) -> list[Value]:
            tag = ops.list_get(items.columns[0], i)
            return [ops.where(ops.reduce("maximum", ops.eq(tag, Constant(enough, INT64))), True, found)]

        ops.check(ops.repeat(items.length, [Constant(False)], look)[0] | ops.same(items.length, 0), _mixed, "")
    return dtype


def _mixed(_: str) -> ConversionError:
    return ConversionError(
        "the dtype of an array made from this list depends on which kinds of element it came to hold",
        "Give every element one type (write 0.0 for 0), or pass `dtype=`.",
    )


def _stack_items(container: list[Any], dtype: np.dtype | None) -> Value:
    length, chosen = lists.length(container), dtype or element_dtype(container)
    return ops.list_stack(lists.column_of(container, lambda item: value_of(item, chosen)), length)


def with_emptiness_settled(action: Any, item: Any, dtype: Any = None) -> Any:
    """`np.array([])` is a float64 vector whatever the list might have held, so that case is its own branch."""
    items = items_of(item)
    if items is None or (
        isinstance(form := items.element, ScalarForm) and (dtype is not None or form.dtype == FLOAT64)
    ):
        return action(item)
    return branch(ops.settled(items.length > 0), lambda: action(item), lambda: action([]))


def as_array(item: Any) -> Any:
    """A staged array. Its methods and NumPy's functions work on it as on a real one, so it is typed as anything."""
    if isinstance(item, StagedArray):
        return item
    if classes.special_method(item, "__array__") is not None:
        _require_plain(item)
        return as_array(unwrapped(item))
    return new_array(value_of(item))


def on_this_device(device: Any = None, like: Any = None) -> None:
    """NumPy's `device` and `like`, which change nothing for an ndarray."""
    np.empty(0, device=concrete(device))
    require(like is None or isinstance(like, StagedArray))


def is_ordered(*items: Any) -> bool:
    return all(item.is_ordered for item in items if isinstance(item, StagedArray))


def index_of(item: Any) -> ops.Index:
    """As `operator.index`."""
    if isinstance(item, Choice):
        return index_of(settle(lambda option: _as_python_int(index_of(option)), item))
    if isinstance(item, StandIn | WrappedArray | Value):
        value = ir_value_of(item)
        is_single = not value.ndim or (isinstance(item, WrappedArray) and value.type.size == 1)
        if not is_single or (
            value.dtype.kind not in "iu" and not (value.dtype.kind == "b" and weakness(item) is not False)
        ):
            raise TypeError(f"'{type_of(item).__name__}' object cannot be interpreted as an integer")
        return ops.settled(as_int64(ops.reshape(value, ())))
    if (method := classes.special_method(item, "__index__")) is not None:
        return index_of(method())
    return foreign.index(item) if foreign.is_foreign(item) else operator.index(item)


def as_int64(index: Value) -> Value:
    """A uint64 that is too large stays large, and does not come to count from the end."""
    return ops.cast(ops.minimum(index, 2**63 - 1) if index.dtype == np.uint64 else index, INT64)


def _as_python_int(index: ops.Index) -> Any:
    return StagedScalar(index, True) if isinstance(index, Value) else index


def shape_of(shape: Any) -> list[ops.Index]:
    if isinstance(shape, StagedArray | WrappedArray) and (value := value_of(shape)).ndim == 1:
        if isinstance(shape, StagedArray) and value.dtype.kind not in "iu" and ops.dim(value, 0) != 0:
            raise TypeError(f"'numpy.{value.dtype}' object cannot be interpreted as an integer")
        return [ops.settled(ops.cast(ops.read(value, [k]), INT64)) for k in range(static(ops.dim(value, 0), "a rank"))]
    if isinstance(shape, Sequence | np.ndarray) and np.ndim(shape if isinstance(shape, np.ndarray) else [0]):
        return [index_of(size) for size in shape]
    return [index_of(shape)]


def new_shape(shape: Any) -> list[ops.Index]:
    sizes = shape_of(shape)
    for size in sizes:
        ops.check(size >= 0, ValueError, "negative dimensions are not allowed")
    # In floating point, since the exact product may wrap around.
    total: Any = 1.0
    for size in sizes:
        total = total * (ops.cast(size, FLOAT64) if isinstance(size, Value) else float(size))
    if (
        any(isinstance(size, Value) and (size.bounds or (0, 2**63))[1] > 2**48 for size in sizes)
        or not isinstance(total, Value)
        or len(sizes) > 1
    ):
        ops.check(
            total < 2.0**48,
            MemoryError,
            "Unable to allocate an array with shape " + ops.shape_template(sizes),
            *sizes,
        )
    return sizes


def static(index: ops.Index, what: str) -> int:
    if isinstance(index, Value):
        raise NeedsConcrete(what, index)
    return index


def axis_of(axis: Any, rank: int) -> int:
    return normalize_axis_index(static(index_of(axis), "an axis"), rank)


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(concrete(axis, "an axis"), rank)


def with_axis(a: Any, axis: Any) -> tuple[Value, int]:
    """An axis of None means the flattened array."""
    x = value_of(a)
    return (ops.flatten(x), 0) if axis is None else (x, axis_of(axis, x.ndim))


def inexact(value: Value) -> Value:
    return ops.cast(value, FLOAT64) if value.dtype.kind in "biu" else value


def common(*items: Any, wraps: bool = False) -> list[Value]:
    """The items in the dtype that NumPy promotes them to. Python numbers are weak, and must fit unless they wrap."""
    values = [item if is_number(item) else value_of(item) for item in items]
    outcomes = {np.result_type(*(_promotes_as(value, guess) for value in values)) for guess in (True, False)}
    if len(outcomes) > 1:
        raise AmbiguousKind(next(v for v in values if isinstance(v, StagedScalar) and isinstance(v.weak, Value)))
    dtype = outcomes.pop()
    if wraps and dtype.kind in "iu":
        return [ops.cast(value_of(value), dtype) for value in values]
    return [ops.cast(value, dtype) if isinstance(value, Value) else cast_number(value, dtype) for value in values]


class AmbiguousKind(Exception):
    """The result depends on whether this scalar is a Python number, which only the run knows."""

    def __init__(self, scalar: StagedScalar) -> None:
        self.scalar = scalar


def _promotes_as(item: Any, guess: bool) -> Any:
    if isinstance(item, Value):
        return item.dtype
    weak = weakness(item)
    if weak is True or (isinstance(weak, Value) and guess):
        return np.zeros((), item.dtype).item() if isinstance(item, Staged) else type(item)()  # type: ignore[attr-defined]
    return number_value(item).dtype
