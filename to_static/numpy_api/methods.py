"""The methods and operators of staged arrays and scalars."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import ops
from to_static.numpy_api import arithmetic, indexing
from to_static.numpy_api.conversion import as_array, holds_staged
from to_static.numpy_api.dispatch import call_numpy, call_pure
from to_static.tracing import iteration, lists
from to_static.tracing.markers import NeedsConcrete
from to_static.tracing.standins import (
    Flat,
    StagedArray,
    StagedScalar,
    StandIn,
    is_number,
    new_array,
    scalar,
    type_of,
)

FORWARDED = """
    all any argmax argmin argsort choose clip cumprod cumsum diagonal dot max mean min nonzero prod
    ravel repeat round searchsorted squeeze std sum swapaxes take trace var astype put
""".split()
_PYTHON_NUMBER_ATTRIBUTES = {"real", "imag", "conjugate", "is_integer", "bit_length"}


def _define(name: str, member: Any, owner: type = StandIn) -> None:
    setattr(owner, name, member)


def _forward(function: Any) -> Callable[..., Any]:
    return lambda *arguments, **keywords: call_numpy(function, *arguments, **keywords)


def is_operand(item: Any) -> bool:
    return is_number(item) or isinstance(item, StandIn | np.ndarray | list | tuple | range | iteration.StagedRange)


def _define_operator(name: str) -> None:
    def forward(self: Any, other: Any) -> Any:
        return arithmetic.operate(name, self, other) if is_operand(other) or name in ("eq", "ne") else NotImplemented

    def reflected(self: Any, other: Any) -> Any:
        return arithmetic.operate(name, other, self) if is_operand(other) else NotImplemented

    if arithmetic.UFUNCS[name].nin == 1:
        _define(f"__{name}__", lambda self: arithmetic.operate(name, self))
        return
    _define(f"__{name}__", forward)
    if name not in ("lt", "le", "gt", "ge", "eq", "ne"):
        _define(f"__r{name}__", reflected)
        _define(f"__i{name}__", lambda self, other: arithmetic.operate_in_place(name, self, other))


def _packed(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments


def _length(self: StagedArray) -> int:
    if not self.sizes:
        raise TypeError("len() of unsized object")
    if not isinstance(self.sizes[0], int):
        raise NeedsConcrete("this length", self.sizes[0])
    return self.sizes[0]


def _item(self: Any, *index: Any) -> Any:
    if index:
        self = indexing.get_item(
            np.ravel(self) if len(index) == 1 and not isinstance(index[0], tuple) else self, _packed(index)
        )
    return arithmetic.to_python(as_array(self))


def _tolist(self: Any) -> Any:
    array = as_array(self)
    if not array.sizes:
        return _item(array)
    if len(array.sizes) == 1 and not (
        isinstance(array.sizes[0], int) and array.sizes[0] <= iteration.UNROLLED_LIST_LENGTH
    ):
        dtype = type(np.zeros((), array.dtype).item())
        return lists.from_vector(ops.cast(array.value, dtype), weak=True)
    return lists.new_list([_tolist(row) for row in iteration.iterate(array)])


def _conjugate(self: Any) -> Any:
    if self.dtype.kind != "c":
        return self  # Unlike the ufunc, the method makes no copy.
    return scalar(ops.conj(self.value), self.weak) if isinstance(self, StagedScalar) else call_numpy(np.conj, self)


def _sort(self: StagedArray, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    self.assign(call_numpy(np.sort, self, axis).value)


def _view(self: StagedArray, dtype: Any = None) -> Any:
    return self[...] if dtype is None else call_pure(np.ndarray.view, (self, dtype), {})  # type: ignore[index]


def _part(function: Any) -> property:
    def get(self: Any) -> Any:
        result = call_numpy(function, self)
        return (
            scalar(result.value, self.weak)
            if isinstance(self, StagedScalar) and isinstance(result, StagedScalar)
            else result
        )

    return property(get)


def check_attribute(owner: Any, name: str) -> None:
    """A Python number has none of a NumPy scalar's attributes."""
    if isinstance(owner, StagedScalar) and owner.weak is not False and name not in _PYTHON_NUMBER_ATTRIBUTES:
        kind = type(np.zeros((), owner.dtype).item()).__name__
        ops.check(~ops.as_value(owner.weak), AttributeError, f"'{kind}' object has no attribute '{name}'")
    if not name.startswith("__") and not hasattr(np.ndarray, name) and name not in _PYTHON_NUMBER_ATTRIBUTES:
        raise AttributeError(f"'{type_of(owner).__name__}' object has no attribute '{name}'")


def _array_ufunc(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if "out" in options and not holds_staged(options["out"]):
        raise NeedsConcrete("what is written to an array from library code", self.value)
    return call_numpy(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **options)


for _name in arithmetic.UFUNCS:
    _define_operator(_name)
for _name in FORWARDED:
    _define(_name, _forward(getattr(np, _name)))
for _name in ("shape", "ndim", "size"):
    _define(_name, property(_forward(getattr(np, _name))))

METHODS: dict[str, Any] = {
    "__array_ufunc__": _array_ufunc,
    "__array_function__": lambda self, function, types, arguments, keywords: call_numpy(
        function, *arguments, **keywords
    ),
    "__getitem__": indexing.get_item,
    "__divmod__": lambda self, other: (self // other, self % other),
    "__rdivmod__": lambda self, other: (other // self, other % self),
    "T": property(_forward(np.transpose)),
    "mT": property(_forward(np.matrix_transpose)),
    "real": _part(np.real),
    "imag": _part(np.imag),
    "itemsize": property(lambda self: self.dtype.itemsize),
    "nbytes": property(lambda self: self.size * self.dtype.itemsize),
    "reshape": lambda self, *shape, order="C": call_numpy(np.reshape, self, _packed(shape), order),
    "transpose": lambda self, *axes: call_numpy(np.transpose, self, _packed(axes) if axes else None),
    "flatten": lambda self, order="C": new_array(call_numpy(np.ravel, self, order).value),
    "copy": lambda self, order="C": self if isinstance(self, StagedScalar) else call_numpy(np.copy, self, order),
    "compress": lambda self, condition, axis=None: call_numpy(np.compress, condition, self, axis),
    "argpartition": _forward(np.argpartition),
    **dict.fromkeys(("conj", "conjugate"), _conjugate),
    "item": _item,
    "tolist": _tolist,
}
ARRAY_METHODS: dict[str, Any] = {
    "__setitem__": indexing.set_item,
    "__len__": _length,
    "__iter__": iteration.iterate,
    "flat": property(Flat),
    "fill": lambda self, value: indexing.set_item(self, ..., value),
    "sort": _sort,
    "view": _view,
}
for _name, _member in METHODS.items():
    _define(_name, _member)
for _name, _member in ARRAY_METHODS.items():
    _define(_name, _member, StagedArray)
_define("is_integer", lambda self: scalar(ops.eq(self.value % 1, 0), True), StagedScalar)
_define("__iter__", iteration.iterate, StagedScalar)
