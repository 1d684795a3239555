"""Functions and attributes that see how an array lies in memory. A copy would give NumPy's own the wrong answer."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from to_static.boundary import call_on_host, current_trace
from to_static.ir import Constant, ConversionError, Value, ops
from to_static.numpy_api.arguments.conversion import as_array, concrete, holds_staged, supported_dtype, value_of
from to_static.numpy_api.arguments.kinds import DType, Operand, Shape
from to_static.numpy_api.arguments.shapes import new_shape, shape_of
from to_static.numpy_api.functions.creation import array, on_this_device
from to_static.numpy_api.functions.indexing import set_item
from to_static.numpy_api.functions.joining import put
from to_static.numpy_api.functions.manipulation import reshape
from to_static.numpy_api.functions.registry import IMPLEMENTATIONS, implements, require
from to_static.tracing import Slot, StagedScalar
from to_static.tracing.markers import UNBOUND
from to_static.values import StagedArray, new_array
from to_static.values.arrays import layouts, views
from to_static.values.arrays.given import GivenLayout

_FLAG_NAMES = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}
_LAYOUT_FLAGS = ("c_contiguous", "f_contiguous", "contiguous", "fortran", "fnc", "forc")


def _refusal(what: str) -> ConversionError:
    cause = f"{what} looks at an array's memory, which compiled code lays out in its own way"
    return ConversionError(cause, "Use it outside the static function.")


def is_writeable(a: StagedArray) -> bool:
    if any(step.is_read_only for step in a.steps):
        return False
    if isinstance(a.buffer.layout, GivenLayout):
        return a.buffer.layout.flag("writeable")
    given = (getattr(alias.item, "layout", None) for alias in a.buffer.record.aliases)
    may_be_locked = any(isinstance(layout, GivenLayout) and not layout.flag("writeable") for layout in given)
    if may_be_locked or (a.buffer.record.aliases and not a.buffer.is_whole):
        raise _refusal("`flags.writeable`")
    return True


def is_aligned(a: StagedArray) -> bool:
    records = a.buffer.record, *a.buffer.record.aliases
    layouts = (getattr(record.item, "layout", None) for record in records if record.source is not None)
    return all(isinstance(layout, GivenLayout) and layout.flag("aligned") for layout in layouts)


def set_flags(a: StagedArray, write: object = None, align: object = None, uic: object = None) -> None:
    """NumPy and SciPy lock the tables that they keep, and never write to them afterwards."""
    trials = current_trace().trials
    if not (trials and trials[-1].is_numerical) or a.buffer.record.source is not None or a.buffer.record.aliases:
        raise _refusal("`setflags`")


class Flags:
    """`array.flags`."""

    _array: StagedArray

    def __init__(self, array: StagedArray) -> None:
        vars(self)["_array"] = array

    def __getattr__(self, name: str) -> bool:
        if name.startswith("__") or not hasattr(np.empty(0).flags, name):
            raise AttributeError(f"'numpy._core.multiarray.flagsobj' object has no attribute '{name}'")
        if name == "writeable":
            return is_writeable(self._array)
        if name == "aligned":
            return is_aligned(self._array)
        if name not in _LAYOUT_FLAGS:
            raise _refusal(f"`flags.{name}`")
        if name in ("c_contiguous", "contiguous", "forc", "fnc") and layouts.is_contiguous(self._array):
            return name != "fnc"
        return getattr(layouts.example(self._array).flags, name)

    def __getitem__(self, key: str) -> bool:
        np.empty(0).flags[key]  # type: ignore[index]
        return getattr(self, _FLAG_NAMES.get(key, key.lower()))

    def _refuse(self, *_: object) -> NoReturn:
        raise _refusal("this use of `flags`")

    __setattr__ = __setitem__ = __repr__ = __eq__ = _refuse


# It is made inside a trace, and like the tracer's other objects it cannot leave one.
Flags.__module__ = layouts.__name__


def strides(a: StagedArray) -> tuple[int, ...]:
    real = layouts.example(a)
    if any(size < 2 for size in real.shape):
        raise _refusal("`strides`, which is arbitrary along an axis of size 0 or 1,")
    return real.strides


@implements("isfortran")
def isfortran(a: StagedArray) -> bool:
    require(isinstance(a, StagedArray))
    return not a.is_ordered and Flags(a).fnc


@implements("require")
def require_(
    a: Operand, dtype: DType = None, requirements: Iterable[str] | None = None, *, like: object = None
) -> StagedArray:
    np.require(np.empty(0), None, requirements := concrete(requirements))
    on_this_device(like=like)
    letters = {name.upper()[0] for name in requirements or ()}
    letters |= {"C" for name in requirements or () if name.upper() == "CONTIGUOUS"}
    if letters & {"A", "O"} and isinstance(a, StagedArray):
        if "O" in letters or not is_aligned(a):
            raise _refusal("`np.require` with this requirement")
    order = "F" if "F" in letters else "C" if "C" in letters else "A" if letters else "K"
    result = array(as_array(a), dtype, copy=None, order=order)
    return array(result, order=order) if "W" in letters and not is_writeable(result) else result


@implements("lib.stride_tricks.as_strided")
def as_strided(
    x: Operand, shape: Shape | None = None, strides: Shape | None = None, subok: bool = False, writeable: bool = True
) -> StagedArray:
    x = as_array(x)
    real = layouts.example(x)
    sizes = real.shape if shape is None else layouts.known(new_shape(shape))
    steps = None if strides is None else layouts.known(shape_of(strides))
    remake = functools.partial(np.lib.stride_tricks.as_strided, shape=sizes, strides=steps, writeable=bool(writeable))
    wanted = remake(real)
    if not wanted.size:
        return new_array(ops.full(sizes, 0, x.dtype))
    positions = _positions_in(real, wanted)

    def read(value: Value) -> Value:
        return ops.gather(ops.flatten(value), [positions()])

    return x.maybe_view(read(x.value), remake) if writeable else x.with_step(views.fixed(sizes, read, remake))


def _offsets(real: np.ndarray) -> np.ndarray:
    along = np.ix_(*(np.arange(size) * stride for size, stride in zip(real.shape, real.strides)))
    return sum(along, np.zeros(real.shape, np.int64))


def _positions_in(real: np.ndarray, wanted: np.ndarray) -> Callable[[], Value]:
    """A function that gives, for each element of one view, which element of the other it is."""
    if real.flags.c_contiguous and all(step >= 0 and not step % real.itemsize for step in wanted.strides):
        steps = [step // real.itemsize for step in wanted.strides]
        if sum((size - 1) * step for size, step in zip(wanted.shape, steps)) < real.size:
            return lambda: sum((ops.positions(wanted.shape, k) * step for k, step in enumerate(steps)), Constant(0))
    own, asked = _offsets(real).ravel(), _offsets(wanted)
    if not np.isin(asked, own).all():
        raise ConversionError(
            "this `as_strided` reaches memory that is not among the elements of its array",
            "Apply it to the whole array that this one is a view of, with strides that stay inside that.",
        )
    order = np.argsort(own)
    return lambda: Constant(order[np.searchsorted(own[order], asked)])


def view(a: StagedArray | StagedScalar, *arguments: object, **keywords: object) -> Any:
    arguments, keywords = concrete((arguments, keywords))
    kinds = [item for item in (*arguments, *keywords.values()) if isinstance(item, type)]
    if any(issubclass(kind, np.ndarray) and kind is not np.ndarray for kind in kinds):
        cause = "a view as a subclass of ndarray cannot be compiled"
        raise ConversionError(cause, "Return the plain array, and take the view outside the static function.")
    if isinstance(a, StagedScalar):
        return view(as_array(a), *arguments, **keywords)[()]
    dtype = supported_dtype(np.empty(0, a.dtype).view(*arguments, **keywords).dtype)
    if dtype == a.dtype:
        return a[...]
    sizes, own, new = list(a.sizes), a.dtype.itemsize, dtype.itemsize
    if own != new:
        if not sizes or not layouts.is_contiguous(a):
            layouts.example(a).view(dtype)
        message = "When changing to a larger dtype, its size must be a divisor of the total size of the last axis."
        ops.check(ops.same(sizes[-1] * own % new, 0), ValueError, message)
        sizes[-1] = ops.settled(sizes[-1] * own // new)
    if isinstance(a.value, Constant):
        value: Value = Constant(_bits_as(a.value.data, dtype))
    else:
        sample = np.zeros([1] * len(sizes), dtype)
        value = call_on_host(_bits_as, (a, dtype), {}, sample, name="view", pure=True).value
    return a.maybe_view(ops.reshape(value, sizes), lambda real: real.view(dtype))


def _bits_as(real: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.array(real, order="C").view(dtype)


def set_attribute(a: StagedArray, name: str, value: Any) -> None:
    """`a.name = value`."""
    if value is UNBOUND or name not in ("shape", "real", "imag", "flat", "dtype", "strides", "data"):
        real = np.empty(0)
        delattr(real, name) if value is UNBOUND else setattr(real, name, None)
    if name == "imag" and a.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    if name in ("real", "imag"):
        set_item(getattr(a, name), ..., value)
    elif name == "flat":
        put(a, ops.iota(ops.product(a.sizes)), new_array(value_of(value, a.dtype)))
    elif name == "shape":
        _set_shape(a, value)
    else:
        raise ConversionError(f"setting an array's `{name}` cannot be compiled", "Do it outside the static function.")


def _set_shape(a: StagedArray, shape: Shape) -> None:
    journal, record = current_trace().journal, a.buffer.record
    is_shared = a.steps[-1].source if a.steps else record.source is not None or record.aliases
    if is_shared or any(region.staged and a.birth < region.start for region in journal.regions):
        cause = "setting `shape` cannot be compiled for an array from outside this function, branch or loop"
        raise ConversionError(cause, "Write `a = a.reshape(...)`.")
    reshaped = reshape(a, shape)
    if reshaped.buffer is not a.buffer:
        if not reshaped.buffer.is_whole:
            raise layouts.UnknownLayout
        raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()` to make a copy.")
    journal.write(Slot(a, "steps"), a.birth, reshaped.steps)
    journal.write(Slot(a, "_cached"), a.birth, None)


def _ndarray(*arguments: object, **keywords: object) -> object:
    """Without memory of its own to lay out, it is `np.empty`."""
    if len(arguments) <= 2 and keywords.keys() <= {"shape", "dtype", "order"}:
        return IMPLEMENTATIONS[np.empty](*arguments, **keywords)
    require(holds_staged((arguments, keywords)))
    raise _refusal("`np.ndarray`")


IMPLEMENTATIONS[np.ndarray] = _ndarray


def _define_refusal(name: str) -> None:
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        require(holds_staged((arguments, keywords)))
        raise _refusal(f"`np.{name}`")

    IMPLEMENTATIONS[operator.attrgetter(name)(np)] = refuse


REFUSED = """
    nditer nested_iters shares_memory may_share_memory lib.array_utils.byte_bounds frombuffer from_dlpack
"""
for _name in REFUSED.split():
    _define_refusal(_name)
