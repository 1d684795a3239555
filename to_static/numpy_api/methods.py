"""The methods and operators of staged arrays and scalars."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.boundary import classes
from to_static.ir import Constant, ConversionError, ops
from to_static.numpy_api import arithmetic, encoded_methods
from to_static.numpy_api.arguments import versions
from to_static.numpy_api.arguments.conversion import as_array, concrete, holds_staged, index_of, rank_of
from to_static.numpy_api.arguments.kinds import Axes, Copy, DType, Operand, Order, Shape
from to_static.numpy_api.dispatch import call_numpy, call_pure
from to_static.numpy_api.encoded import access
from to_static.numpy_api.functions import indexing, manipulation, memory
from to_static.numpy_api.functions.registry import IMPLEMENTATIONS, require, with_out_by_name
from to_static.tracing import Function, NeedsConcrete, scalars
from to_static.tracing.markers import type_of
from to_static.tracing.scalars import StagedScalar, StandIn, integer_too_large, is_number, scalar, weakness
from to_static.values import Flat, StagedArray, iteration, read_only
from to_static.values.arrays.encoded import Encoded
from to_static.values.containers import lists
from to_static.values.containers.families import UNROLLED_LIST_LENGTH

FORWARDED = """
    argmax argmin argsort cumprod cumsum diagonal max mean min nonzero prod
    ravel repeat round searchsorted squeeze std sum swapaxes take trace var put
""".split()


def _forward(function: Function) -> Function:
    def call(*arguments: object, **keywords: object) -> object:
        arguments, keywords = with_out_by_name(function, arguments, keywords)
        return call_numpy(function, *arguments, **keywords)

    return call


def _logical(ufunc: np.ufunc) -> Function:
    """Unlike the function, the method may have a `dtype` before `out`."""
    if not versions.ALL_TAKES_A_DTYPE:
        return _forward(np.all if ufunc is np.logical_and else np.any)

    def call(
        self: StandIn,
        /,
        axis: Axes = None,
        dtype: DType = None,
        out: object = None,
        keepdims: bool = False,
        **rest: Any,
    ) -> object:
        dtype = bool if dtype is None else dtype
        return call_numpy(ufunc.reduce, self, axis, dtype, out=out, keepdims=keepdims, **rest)

    return call


def is_operand(item: object) -> bool:
    if is_number(item) or isinstance(item, StandIn | Flat | np.ndarray | list | tuple | range | iteration.StagedRange):
        return True
    return any(classes.special_method(item, name) for name in ("__array__", "__array_ufunc__"))


def defers_to(other: Any) -> bool:
    """Whether an array's operator returns NotImplemented, so that the reflected one of `other` is tried."""
    if hasattr(type(other), "__array_ufunc__"):
        return type(other).__array_ufunc__ is None
    priority = getattr(type(other), "__array_priority__", None)
    return isinstance(priority, int | float) and priority > 0


def _define_operator(name: str) -> None:
    def forward(self: StandIn, other: object) -> object:
        return arithmetic.operate(name, self, other) if is_operand(other) or name in ("eq", "ne") else NotImplemented

    def reflected(self: StandIn, other: object) -> object:
        return arithmetic.operate(name, other, self) if is_operand(other) else NotImplemented

    if arithmetic.UFUNCS[name].nin == 1:
        setattr(StandIn, f"__{name}__", lambda self: arithmetic.operate(name, self))
        return
    setattr(StandIn, f"__{name}__", forward)
    if name not in ("lt", "le", "gt", "ge", "eq", "ne"):
        setattr(StandIn, f"__r{name}__", reflected)
        setattr(StandIn, f"__i{name}__", lambda self, other: arithmetic.operate_in_place(name, self, other))


def _packed(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments


def _length(self: StagedArray) -> int:
    if not self.sizes:
        raise TypeError("len() of unsized object")
    if not isinstance(self.sizes[0], int):
        raise NeedsConcrete("this length", self.sizes[0])
    return self.sizes[0]


def _item(self: StandIn, *index: object) -> object:
    if index:
        is_flat = len(index) == 1 and not isinstance(index[0], tuple)
        self = indexing.get_item(np.ravel(self) if is_flat else self, _packed(index))
    return arithmetic.to_python(as_array(self))


def _tolist(self: StandIn) -> object:
    array = as_array(self)
    if not array.sizes:
        return _item(array)
    if len(array.sizes) == 1 and not (isinstance(array.sizes[0], int) and array.sizes[0] <= UNROLLED_LIST_LENGTH):
        dtype = type(np.zeros((), array.dtype).item())
        if array.dtype == np.uint64:
            ops.check(ops.reduce("maximum", array.value) < 2**63, integer_too_large, "")
        return lists.from_vector(ops.cast(array.value, dtype), weak=True)
    return lists.new_list([_tolist(row) for row in iteration.iterate(array)])


def _conjugate(self: StandIn) -> object:
    if self.dtype.kind != "c":
        return self.real  # Unlike the ufunc, the method makes no copy.
    return scalar(ops.conj(self.value), self.weak) if isinstance(self, StagedScalar) else call_numpy(np.conj, self)


def _sort(
    self: StagedArray, /, axis: int = -1, kind: str | None = None, order: Order = None, **options: object
) -> None:
    np.zeros(1).sort(**concrete(options))  # Which there are depends on the release.
    result = call_numpy(np.sort, self, scalar(index_of(axis)), kind, order, **options)
    self.assign(ops.reshape(result.value, self.sizes))


def _partitioning(function: Function) -> Callable[..., Any]:
    def call(self: StandIn, kth: Operand, /, axis: Axes = -1, *rest: object, **options: object) -> object:
        # NumPy checks the kind and the order, neither of which changes the result.
        given = dict(zip(("kind", "order", "descending"), concrete(rest))) | concrete(options)
        getattr(np.zeros(1), function.__name__)(0, -1, *concrete(rest), **concrete(options))
        return call_numpy(function, self, kth, axis, **({"descending": True} if given.get("descending") else {}))

    return call


def _partition(self: StagedArray, kth: Operand, /, axis: int = -1, *rest: object, **options: object) -> None:
    result = _partitioning(np.partition)(self, kth, scalar(index_of(axis)), *rest, **options)
    self.assign(ops.reshape(result.value, self.sizes))


def _reshape(self: StandIn, /, *shape: Shape, order: Order = "C", copy: Copy = None) -> object:
    if not shape:
        raise TypeError("reshape() takes exactly 1 argument (0 given)")
    if copy is None:
        return call_numpy(np.reshape, self, _packed(shape), order)
    np.zeros(1).reshape(1, copy=None)  # NumPy 2.0 lacks the argument.
    return manipulation.reshape(self, _packed(shape), order, copy=copy)


def _copy(self: StandIn, /, order: Order = "C") -> object:
    result = call_numpy(np.copy, self, "C" if order is None else order)
    return self if isinstance(self, StagedScalar) else result


def _astype(self: StandIn, /, *arguments: object, **keywords: object) -> object:
    result = call_numpy(np.ndarray.astype, as_array(self), *arguments, **keywords)
    if not isinstance(self, StagedScalar):
        return result
    return access.get_item(result, ()) if isinstance(result, Encoded) else result[()]


def _view(self: StandIn, /, *arguments: object, **keywords: object) -> object:
    if isinstance(self, StagedArray):
        if (times := encoded_methods.view_of_numbers(self, *arguments, **keywords)) is not NotImplemented:
            return times
    return memory.view(self, *arguments, **keywords)  # type: ignore[arg-type]


def _clip(
    self: StandIn, /, min: Operand | None = None, max: Operand | None = None, out: object = None, **options: object
) -> object:
    return call_numpy(np.clip, self, min, max, out=out, **options)


def _fill(self: StagedArray, /, value: Operand) -> None:
    if rank_of(value):
        raise ValueError("setting an array element with a sequence.")
    indexing.set_item(self, ..., value)


def _unbound(name: str) -> Function:
    """`np.ndarray.name(a, ...)`. NumPy's own would be given a copy, and so miss a layout or lose a write."""

    def call(self: StandIn, /, *arguments: object, **keywords: object) -> object:
        require(isinstance(self, StagedArray))
        return getattr(self, name)(*arguments, **keywords)

    return call


def attribute_of(owner: StandIn, name: str) -> object:
    _check_attribute(owner, name)
    if name in _PROTOCOLS and weakness(owner) is False:
        return _PROTOCOLS[name]
    if name.startswith("__") and not hasattr(type(owner), name) and hasattr(kind := type_of(owner), name):
        raise ConversionError(f"`{kind.__name__}.{name}` is not supported", "Use it outside the static function.")
    return getattr(owner, name)


def _wrapped(array: Any, context: object = None, return_scalar: bool = False, /) -> object:
    return array[()] if return_scalar and not rank_of(array) else array


# Traced code may ask for these. They are no attributes of stand-ins, since NumPy itself would act on them.
_PROTOCOLS: dict[str, object] = {"__array_wrap__": _wrapped, "__array_namespace__": lambda api_version=None: np}


def _check_attribute(owner: StandIn, name: str) -> None:
    """Raise AttributeError where the real object would."""
    if name.startswith("__"):
        return
    weak = ops.as_value(weakness(owner))
    kinds = [(np.ndarray if isinstance(owner, StagedArray) else owner.dtype.type, weak)]
    if isinstance(owner, StagedScalar) and owner.weak is not False:
        kinds.append((scalars.PYTHON_TYPES[owner.dtype], ~weak))
    for kind, is_another in kinds:
        if not hasattr(kind, name):
            prefix = "" if kind.__module__ == "builtins" else "numpy."
            ops.check(is_another, AttributeError, f"'{prefix}{kind.__name__}' object has no attribute '{name}'")


def _on_host(name: str) -> Function:
    """A method of numbers that Python runs."""

    def call(self: StandIn, /, *arguments: object, **keywords: object) -> object:
        return call_pure(operator.methodcaller(name, *concrete(arguments), **concrete(keywords)), (self,), {})

    return call


def _to_ndarray(self: StandIn, *_: object, **__: object) -> np.ndarray:
    if not isinstance(self.value, Constant):
        raise NeedsConcrete("an array that is passed to library code", self.value)
    return read_only(self.value.data)


def _array_ufunc(self: StandIn, ufunc: np.ufunc, method: str, *inputs: object, **options: object) -> object:
    if "out" in options and not holds_staged(options["out"]):
        raise NeedsConcrete("what is written to an array from library code", self.value)
    return call_numpy(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **options)


METHODS: dict[str, object] = {
    **{name: _forward(getattr(np, name)) for name in FORWARDED},
    **{name: property(_forward(getattr(np, name))) for name in ("shape", "ndim", "size", "real", "imag")},
    "__array__": _to_ndarray,
    "__array_ufunc__": _array_ufunc,
    "__array_function__": lambda self, function, types, given, named: call_numpy(function, *given, **named),
    "__getitem__": indexing.get_item,
    "__divmod__": lambda self, other: (self // other, self % other),
    "__rdivmod__": lambda self, other: (other // self, other % self),
    "T": property(_forward(np.transpose)),
    "mT": property(_forward(np.matrix_transpose)),
    "itemsize": property(lambda self: self.dtype.itemsize),
    "nbytes": property(lambda self: self.size * self.dtype.itemsize),
    "reshape": _reshape,
    "any": _logical(np.logical_or),
    "all": _logical(np.logical_and),
    "astype": _astype,
    "clip": _clip,
    "view": _view,
    "device": "cpu",
    "transpose": lambda self, *axes: call_numpy(np.transpose, self, _packed(axes) if axes else None),
    "flatten": manipulation.flatten,
    "copy": _copy,
    "compress": lambda self, condition, *rest, **keywords: _forward(np.compress)(condition, self, *rest, **keywords),
    "dot": lambda self, other, /, out=None: call_numpy(np.dot, self, other, out=out),
    "choose": lambda self, *choices, **keywords: call_numpy(np.choose, self, _packed(choices), **keywords),
    "argpartition": _partitioning(np.argpartition),
    **dict.fromkeys(("conj", "conjugate"), _conjugate),
    "item": _item,
    "tolist": _tolist,
}
ARRAY_METHODS: dict[str, object] = {
    "__setitem__": indexing.set_item,
    "__len__": _length,
    "__iter__": iteration.iterate,
    "flat": property(Flat),
    "fill": _fill,
    "sort": _sort,
    "partition": _partition,
    "flags": property(memory.Flags),
    "setflags": memory.set_flags,
    "strides": property(memory.strides),
    "set_attribute": memory.set_attribute,
}
SCALAR_METHODS: dict[str, object] = {
    **{name: _on_host(name) for name in ("bit_length", "bit_count", "hex")},
    "is_integer": lambda self: scalar(ops.eq(self.value % 1, 0), True) if self.dtype.kind == "f" else True,
    "numerator": property(lambda self: self.real),
    "denominator": 1,
    "__iter__": iteration.iterate,
}
for _name in arithmetic.UFUNCS:
    _define_operator(_name)
for _owner, _members in {StandIn: METHODS, StagedArray: ARRAY_METHODS, StagedScalar: SCALAR_METHODS}.items():
    for _name, _member in _members.items():
        setattr(_owner, _name, _member)
for _name, _member in vars(np.ndarray).items():
    if inspect.ismethoddescriptor(_member) and (not _name.startswith("__") or hasattr(StagedArray, _name)):
        IMPLEMENTATIONS.setdefault(_member, _unbound(_name))
