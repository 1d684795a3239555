"""The attributes, methods and operators of staged records, dates and durations."""

import contextlib
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.boundary import foreign
from to_static.ir import ConversionError, ops
from to_static.numpy_api import arithmetic
from to_static.numpy_api.arguments.conversion import Unsupported, as_array, concrete, holds_staged
from to_static.numpy_api.declared import call_pure
from to_static.numpy_api.dispatch import accepts, call_numpy, try_encoded
from to_static.numpy_api.encoded import access, arranging, creation, ordering
from to_static.numpy_api.encoded.operands import example, names_the_present
from to_static.numpy_api.encoded.routing import names_encoded_dtype
from to_static.numpy_api.functions.registry import require
from to_static.tracing import Function, is_users_class, scalar
from to_static.tracing.markers import UNBOUND
from to_static.values import StagedArray, condition_of, iteration
from to_static.values.arrays import encoded
from to_static.values.arrays.encoded import Encoded
from to_static.values.arrays.encodings import leaves_of

_FORWARDED = (
    "argmax argmin argsort clip cumsum max mean min ravel repeat searchsorted squeeze sum swapaxes take".split()
)
# These change nothing, so NumPy can run them on a copy.
_ONLY_READ = "all any argpartition compress item nonzero prod std tobytes tolist var".split()
_COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"


def _operate(name: str, *operands: Any) -> object:
    if not holds_staged(operands):
        return NotImplemented
    if any(is_users_class(type(item)) for item in operands):
        concrete(operands, "what is combined with an object of your own class")
    if name in ("eq", "ne") and isinstance(operands[0], Encoded):
        with contextlib.suppress(Unsupported):
            equal = ordering.texts_equal(*operands)
            return equal if name == "eq" else ~equal
    # A scalar does not take a list for an array, but asks it to repeat itself.
    repeats = name == "mul" and any(isinstance(item, list | tuple) for item in operands)
    if not repeats and (result := try_encoded(arithmetic.UFUNCS[name], operands, {})) is not NotImplemented:
        return result
    return call_pure(arithmetic.python_operator(name), operands, {}, names_the_present(operands))


def _define_operator(name: str) -> None:
    methods: dict[str, Function] = {f"__{name}__": lambda *operands: _operate(name, *operands)}
    if arithmetic.UFUNCS[name].nin == 2 and name not in _COMPARISONS:
        methods[f"__r{name}__"] = lambda self, other: _operate(name, other, self)
        in_place = arithmetic.UFUNCS[name]
        encoded.ARRAY_METHODS[f"__i{name}__"] = lambda self, other: call_numpy(in_place, self, other, out=self)
    for table in (encoded.ARRAY_METHODS, encoded.RECORD_METHODS, encoded.TIME_METHODS):
        table.update(methods)
    if arithmetic.UFUNCS[name].nin == 2:
        encoded.REAL_TIME_METHODS.update(methods)


def _length(self: Encoded) -> object:
    if not self.is_array:
        return len(self.dtype.names or ())
    if not self.sizes:
        raise TypeError("len() of unsized object")
    return scalar(self.sizes[0], True)


def _truth(self: Encoded) -> object:
    if self.dtype.kind == "m" and self.is_array:
        return scalar(ops.as_value(condition_of(self.leaves[0])), True)
    if self.dtype.kind == "m":
        return scalar(ops.ne(self.values[0], 0), True)
    return foreign.ask(bool, self)


def _contains(self: Encoded, item: object) -> object:
    return call_numpy(np.any, _operate("eq", self, item))


def _on_host(name: str) -> Function:
    def call(self: Encoded, /, *arguments: object, **keywords: object) -> object:
        return call_pure(getattr(self.cls, name), (self, *arguments), keywords)

    return call


def _or_on_host(name: str, ours: Callable[..., object]) -> Function:
    def call(self: Encoded, /, *arguments: object, **keywords: object) -> object:
        with contextlib.suppress(Unsupported):
            require(accepts(ours, 1 + len(arguments), *keywords))
            return ours(self, *arguments, **keywords)
        return _on_host(name)(self, *arguments, **keywords)

    return call


def _as_function(function: Function) -> Function:
    def call(self: Encoded, /, *arguments: object, **keywords: object) -> object:
        require((result := try_encoded(function, (self, *arguments), keywords)) is not NotImplemented)
        return result

    return call


def _packed(arguments: tuple[object, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments


def _as_tuple(self: Encoded) -> object:
    """One record of numbers, as Python's."""
    require(
        not self.is_array
        and all(len(x.path) == 1 and x.dtype == x.stored and not x.shape for x in leaves_of(self.dtype))
    )
    return tuple(arithmetic.to_python(as_array(item)) for item in iteration.iterate(self))


def _sort(self: Encoded, /, axis: int = -1, *arguments: object, **keywords: object) -> None:
    access.set_item(self, ..., call_numpy(np.sort, self, operator.index(axis), *arguments, **keywords))


def _fill(self: Encoded, value: object, /) -> None:
    single = encoded.from_values(np.ndarray, self.dtype, encoded.constants_of(np.zeros((), self.dtype)))
    access.set_item(single, (), value)
    access.set_item(self, ..., single)


def _transposed(self: Encoded, /, *axes: object) -> object:
    if len(self.sizes) < 2 and not axes:
        return access.get_item(self, ...) if self.is_array else self
    return call_numpy(np.transpose, self, _packed(axes) if axes else None)


_OURS: dict[str, Function] = {
    **{name: _as_function(getattr(np, name)) for name in _FORWARDED},
    "astype": _as_function(np.ndarray.astype),
    "reshape": lambda self, first, /, *rest: arranging.reshaped(self, _packed((first, *rest))),
    "copy": lambda self, /, order="C": arranging.copy(self, order=order),
    "flatten": arranging.flatten,
    "view": creation.view,
    **dict.fromkeys(("item", "tolist"), _as_tuple),
}
_METHODS: dict[str, Function] = {
    **{name: _on_host(name) for name in _ONLY_READ},
    **{name: _or_on_host(name, ours) for name, ours in _OURS.items()},
    "transpose": _transposed,
}
_ARRAY_METHODS: dict[str, Function] = {**_METHODS, "sort": _sort, "fill": _fill}
_PROPERTIES: dict[str, Callable[[Encoded], object]] = {
    "dtype": lambda self: self.dtype,
    "shape": lambda self: tuple(scalar(size, True) for size in self.sizes),
    "ndim": lambda self: len(self.sizes),
    "size": lambda self: scalar(ops.product(self.sizes), True),
    "itemsize": lambda self: self.dtype.itemsize,
    "nbytes": lambda self: scalar(ops.product(self.sizes) * self.dtype.itemsize, True),
    "T": _transposed,
}


def is_field_attribute(owner: object, name: str) -> bool:
    """An attribute of the class comes first."""
    if not isinstance(owner, Encoded) or owner.cls not in (np.recarray, np.record):
        return False
    return name in (owner.dtype.names or ()) and not hasattr(owner.cls, name)


def get_attribute(owner: Encoded, name: str) -> object:
    if is_field_attribute(owner, name):
        return access.get_item(owner, name)
    getattr(example(owner), name)
    if name in _PROPERTIES:
        return _PROPERTIES[name](owner)
    if (method := (_ARRAY_METHODS if owner.is_array else _METHODS).get(name)) is None:
        raise _unsupported(owner, name)
    return functools.partial(method, owner)


def set_attribute(owner: Encoded, name: str, value: object) -> None:
    if value is not UNBOUND and is_field_attribute(owner, name):
        return access.set_item(owner, name, value)
    if owner.cls is not np.recarray and not hasattr(owner.cls, name):
        raise AttributeError(f"'numpy.{owner.cls.__name__}' object has no attribute '{name}'")
    raise _unsupported(owner, name)


def _unsupported(owner: Encoded, name: str) -> ConversionError:
    cause = f"`{name}` cannot be compiled for dtype {owner.dtype}"
    return ConversionError(cause, "Use it on one field, on the `.view('int64')` of times, or outside the function.")


def view_of_numbers(array: StagedArray, *arguments: object, **keywords: object) -> object:
    """`array.view(...)`, if that makes times of integers."""
    with contextlib.suppress(Unsupported):
        if encoded.is_enabled() and any(map(names_encoded_dtype, (*arguments, *keywords.values()))):
            return creation.view(array, *arguments, **keywords)
    return NotImplemented


for _name in arithmetic.UFUNCS:
    _define_operator(_name)
for _table in (encoded.ARRAY_METHODS, encoded.RECORD_METHODS, encoded.TIME_METHODS):
    _table.update(__getitem__=access.get_item, __bool__=_truth)
for _table in (encoded.ARRAY_METHODS, encoded.RECORD_METHODS):
    _table.update(__setitem__=access.set_item, __len__=_length)
encoded.ARRAY_METHODS["__contains__"] = _contains
# For the iterators of a library, which run unseen.
Encoded.__iter__ = iteration.iterate  # type: ignore[attr-defined]
