"""From what users pass to IR values, indices and concrete objects."""

import operator
from typing import Any

import numpy as np

from to_static.boundary import classes, foreign
from to_static.ir import Constant, ConversionError, Value, ops
from to_static.ir.types import DTYPE_NAMES, FLOAT64, INT64
from to_static.numpy_api.arguments.kinds import DType
from to_static.tracing import Form, each_option, family_of, ir_value_of, parts_of, settle
from to_static.tracing.forms import NumericForm, options_of
from to_static.tracing.markers import Choice, HostObject, NeedsConcrete, Staged, type_of
from to_static.tracing.scalars import StagedScalar, StandIn, scalar, weakness
from to_static.values import Items, StagedRange, items_of, require_tracked
from to_static.values.arrays import layouts
from to_static.values.arrays.encoded import Encoded, constants_of, from_values, is_enabled
from to_static.values.arrays.encodings import is_encodable_value
from to_static.values.arrays.staged import Flat, StagedArray, WrappedArray, new_array, read_only
from to_static.values.containers import lists
from to_static.values.containers.contents import backing_of
from to_static.values.containers.pools import Pool, RowForm

FLOAT_OF_COMPLEX = "float() argument must be a string or a real number, not 'complex'"


class Unsupported(Exception):
    """These arguments have no implementation, so NumPy's own function must be called."""


def supported_dtype(dtype: DType) -> np.dtype:
    dtype = np.dtype(dtype)
    if dtype not in DTYPE_NAMES:
        raise ConversionError(f"arrays of dtype {dtype} cannot be compiled", "Use a boolean or numeric dtype.")
    return dtype


def holds_staged(item: object) -> bool:
    """Whether there is a stand-in in or under `item`, even one whose value is known."""
    if isinstance(item, Staged | WrappedArray):
        return True
    if (backing := backing_of(item)) is not None:
        if not backing.parts:
            raise backing.error()
        return True
    if isinstance(item, dict):
        item = list(item.values())
    if isinstance(item, slice):
        item = item.start, item.stop, item.step
    return isinstance(item, list | tuple) and any(map(holds_staged, item))


def concrete(item: object, what: str = "this argument") -> Any:
    """The real object. Arrays come read-only."""
    if isinstance(item, StagedArray) and isinstance(item.value, Constant):
        return read_only(item.value.data)
    if isinstance(item, Encoded) and (real := item.known()) is not None:
        return real
    if isinstance(item, HostObject):
        item.refuse(what)
    if isinstance(item, Staged | WrappedArray):
        raise NeedsConcrete(what, ir_value_of(item) if isinstance(item, WrappedArray) else item.witness())
    require_tracked(item)
    if isinstance(item, list | tuple | dict | slice) and (parts := parts_of(item)) is not None:
        children = [concrete(child, what) for child in parts[1]]
        return item if all(map(operator.is_, children, parts[1])) else parts[0].build(children)
    return classes.pinned(item)


def lifted(item: object) -> Any:
    """A library's result, with stand-ins for its arrays, which traced code may go on to change."""
    if type(item) is np.ndarray and item.dtype in DTYPE_NAMES:
        array = new_array(Constant(np.array(item, order="C")), ordered=item.flags.c_contiguous)
        if not item.flags.c_contiguous:
            array.buffer.layout = layouts.Layout(lambda: item.strides)
        return array
    if isinstance(item, np.ndarray | np.void) and is_encodable_value(item) and is_enabled():
        return from_values(type(item), item.dtype, constants_of(np.asarray(item)), item.flags.c_contiguous)
    if isinstance(item, tuple) and any(isinstance(part, np.ndarray | list | tuple) for part in item):
        return tuple.__new__(type(item), map(lifted, item))
    if type(item) is dict and any(isinstance(part, np.ndarray) for part in item.values()):
        raise ConversionError("library code that gives a dict of arrays cannot be compiled", "Build the dict yourself.")
    if type(item) is list and any(isinstance(part, np.ndarray) for part in item):
        return lists.new_list([lifted(part) for part in item])
    return item


def cast_number(item: object, dtype: np.dtype, as_python: bool = False) -> Value:
    """As NumPy converts a number: a Python one must fit an integer dtype, and a NumPy one wraps around."""
    if not isinstance(item, StagedScalar):
        return Constant(np.array(item.item() if as_python and isinstance(item, np.generic) else item, dtype))
    value, wraps = item.value, ~ops.as_value(as_python or item.weak)
    if value.dtype.kind == "c" and dtype.kind not in "cb":
        ops.check(~ops.as_value(item.weak), TypeError, FLOAT_OF_COMPLEX)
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


def _require_plain(item: object) -> None:
    if isinstance(item, np.generic) or type(item) in (np.ndarray, np.memmap):
        return
    if any(hasattr(type(item), name) for name in ("__array_ufunc__", "__array_function__", "__array_wrap__")):
        raise ForeignArray(
            f"a `{type(item).__name__}` has rules of its own, which cannot be compiled",
            "Convert it with `np.asarray`, if its plain values are what you mean.",
        )


def unwrapped(item: object) -> Any:
    """What `np.asarray` sees in a user's object with `__array__`, or in a subclass. Anything else is left as it is."""
    if isinstance(item, np.ndarray):
        return item if type(item) is np.ndarray else np.asarray(concrete(item))
    if (method := classes.special_method(item, "__array__")) is None:
        return item
    if type_of(result := method()) is not np.ndarray and not isinstance(result, np.ndarray | Choice):
        raise ValueError("object __array__ method not producing an array")
    return unwrapped(result)


def value_of(item: object, dtype: DType = None) -> Value:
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
    elif isinstance(item, list) and (items := items_of(item)) is not None:
        length, chosen = lists.length(item), dtype or element_dtype(items)
        value = ops.list_stack(lists.column_of(item, lambda element: value_of(element, chosen)), length)
    elif isinstance(item, Flat):
        value = item.elements().value
    elif isinstance(item, list | tuple) and holds_arrays(item):
        dtype = dtype or _common_dtype(item)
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
    return value_of(item).ndim if holds_staged(item) or holds_arrays(item) else np.ndim(item)


def holds_arrays(item: object) -> bool:
    """Whether NumPy could not read this sequence as it stands."""
    if isinstance(item, list | tuple):
        return any(map(holds_arrays, item))
    return isinstance(item, Staged | WrappedArray | Flat) or classes.special_method(item, "__array__") is not None


def _leaf_dtypes(item: object) -> list[tuple[set[np.dtype], object]]:
    """Those that each element may have, with the element."""
    if isinstance(item, Choice):
        return [({dtype for x in item.options.values() for kinds, _ in _leaf_dtypes(x) for dtype in kinds}, item)]
    if isinstance(item, list | tuple) and items_of(item) is None:
        return [leaf for part in item for leaf in _leaf_dtypes(part)]
    return [({value_of(item).dtype}, item)]


def _common_dtype(item: object) -> np.dtype:
    """An element that is an int on one path and a float on another is no trouble beside one that is always a float."""
    leaves = _leaf_dtypes(item)
    dtype = np.result_type(*(dtype for kinds, _ in leaves for dtype in kinds))
    sure = [dtype for kinds, _ in leaves if len(kinds) == 1 for dtype in kinds]
    for kinds, element in leaves:
        if isinstance(element, Choice) and len(kinds) > 1 and not (sure and np.result_type(*sure) == dtype):
            raise NeedsConcrete("the dtype of this element", element.tag)
    return dtype


def dtypes_in(form: Form, inside: tuple[Pool, ...] = ()) -> list[np.dtype]:
    if isinstance(form, RowForm):
        return [] if form.pool in inside else dtypes_in(form.pool.contents(), (*inside, form.pool))
    own = [form.dtype] if isinstance(form, NumericForm) else []
    return own + [dtype for child in form.children for dtype in dtypes_in(child, inside)]


def element_dtype(items: Items) -> np.dtype:
    """The dtype of an array made from a list of run-time length, checked to hold on this run."""
    options = [np.result_type(*dtypes_in(form) or [FLOAT64]) for form in options_of(items.element)]
    dtype = np.result_type(*options)
    if any(option != dtype for option in options):
        enough = [tag for tag, option in enumerate(options) if option == dtype]

        def look(i: Value, found: Value) -> list[Value]:
            tag = items.leaves_at(i)[0]
            return [ops.where(ops.reduce("maximum", ops.eq(tag, Constant(enough, INT64))), True, found)]

        ops.check(ops.repeat(items.length, [Constant(False)], look)[0] | ops.same(items.length, 0), _mixed, "")
    return dtype


def _mixed(_: str) -> ConversionError:
    cause = "the dtype of an array made from this list depends on which kinds of element it came to hold"
    return ConversionError(cause, "Give every element one type (write 0.0 for 0), or pass `dtype=`.")


def as_array(item: object) -> StagedArray:
    if isinstance(item, StagedArray):
        return item
    if classes.special_method(item, "__array__") is not None:
        _require_plain(item)
        return as_array(unwrapped(item))
    return new_array(value_of(item))


def index_of(item: Any) -> ops.Index:
    """As `operator.index`."""
    if isinstance(item, Choice):
        return index_of(settle(lambda option: scalar(index_of(option), True), item))
    if isinstance(item, StandIn | WrappedArray | Value):
        value = ir_value_of(item)
        is_single = not value.ndim or (isinstance(item, WrappedArray) and value.type.size == 1)
        if not is_single or value.dtype.kind not in ("iu" if weakness(item) is False else "iub"):
            raise TypeError(f"'{type_of(item).__name__}' object cannot be interpreted as an integer")
        # A uint64 that is too large stays large, and does not come to count from the end.
        index = ops.reshape(value, ())
        return ops.settled(ops.cast(ops.minimum(index, 2**63 - 1) if index.dtype == np.uint64 else index, INT64))
    if (method := classes.special_method(item, "__index__")) is not None:
        return index_of(method())
    return foreign.index(item) if foreign.is_foreign(item) else operator.index(item)
