"""The Tensor class. It holds an IR value: a constant or a tape variable eagerly, and any value in a trace.

A Tensor's members are Paddle's, so what the rest of the package needs of its insides are functions of this module.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from to_static.autograd import tape
from to_static.boundary import active_trace
from to_static.ir import Constant, Value, current_builder, is_inexact, ops
from to_static.ir.devices import Device, device_of, moved, name_of
from to_static.ir.primitives import elementwise
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor.traced import FlagSlot, traced_tensors
from to_static.tracing import Slot, scalar
from to_static.tracing.markers import Dead, NeedsConcrete
from to_static.values import WrappedArray


class Shape(list[Any]):
    """A list that also equals the tuple of the same sizes."""

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class Tensor(WrappedArray):
    __slots__ = ("_value", "_stop_gradient", "_grad", "_has_grad", "_view", "name", "__weakref__", "__dict__")
    __array_priority__ = 100
    _value: Any
    _stop_gradient: bool
    # See `leaves`.
    _grad: Tensor | None
    _has_grad: np.bool_
    # See `views`.
    _view: Any
    name: str | None

    if TYPE_CHECKING:
        # `methods` attaches the operators, and every function that takes a Tensor first.
        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: object) -> Tensor: ...
        def __add__(self, other: object) -> Tensor: ...
        def __sub__(self, other: object) -> Tensor: ...
        def __mul__(self, other: object) -> Tensor: ...
        def __truediv__(self, other: object) -> Tensor: ...
        def __matmul__(self, other: object) -> Tensor: ...

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("make a Tensor with `to_tensor`")

    def _adopted(self, value: Value) -> Value:
        """The value, made a leaf if gradients should reach it and it is not on the tape yet."""
        if not isinstance(value, Constant):
            return value
        if type(value.data) is np.ndarray:
            value.data.flags.writeable = False
        if self._stop_gradient or not is_inexact(value.dtype):
            return Constant(value.data) if isinstance(value, tape.Variable) else value
        if current_builder() is not None:
            return _new_leaf(value)
        if not isinstance(value, tape.Variable):
            value = tape.Variable(value.data)
            self._receive_gradients(value)
        return value

    def _receive_gradients(self, variable: tape.Variable) -> None:
        reference = weakref.ref(self)

        def receive(grad: Value) -> Tensor | None:
            if (tensor := reference()) is not None and not tensor._stop_gradient:
                new = Constant(ops.conj(grad).data)  # type: ignore[attr-defined]
                tensor._grad = wrap(new if tensor._grad is None else tensor._grad._value + new)
                tensor._has_grad = np.True_
            return tensor

        variable.receiver = receive

    @property
    def stop_gradient(self) -> bool:
        return self._stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if bool(stop) != self._stop_gradient:
            value = ir_value(self)
            if current_builder() is not None:
                value = ops.stop_gradient(value) if stop else _new_leaf(value)
            rebind(self, value, bool(stop), changes_data=False)

    @property
    def shape(self) -> list[Any]:
        value, trace = ir_value(self), active_trace()
        if trace is None:
            return Shape(-1 if size is None else size for size in value.type.shape)
        return trace.heap.new(Shape(scalar(size, True) for size in ops.shape(value)))

    @property
    def dtype(self) -> np.dtype:
        return ir_value(self).dtype

    @property
    def ndim(self) -> int:
        return ir_value(self).ndim

    @property
    def size(self) -> int:
        return scalar(ops.size(ir_value(self)), True)

    @property
    def is_leaf(self) -> bool:
        if isinstance(self._value, Constant):
            return getattr(self._value, "node", None) is None
        if self._stop_gradient:
            return True
        op, trace = self._value.producer, active_trace()
        if op is not None and op.primitive is elementwise.identity:
            return "leaf" in op.attributes
        if trace is not None:
            tensors = traced_tensors()
            return id(self) in tensors.leaves and (id(self) not in tensors.given or tensors.is_given_leaf(self))
        return self._value in self._value.block.arguments and self._value.block.owner is None

    def _data(self, use: str) -> np.ndarray:
        if not isinstance(value := ir_value(self), Constant):
            raise NeedsConcrete(use, value)
        return moved(value.data, None)

    def __array__(self, dtype: DType = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._data("a Tensor that is passed to library code"), dtype)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a 0-d Tensor")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[position] for position in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self._data("this condition"))

    def __float__(self) -> float:
        return float(self._data("this number").item())

    def __int__(self) -> int:
        return int(self._data("this number").item())

    def __complex__(self) -> complex:
        return complex(self._data("this number").item())

    def __index__(self) -> int:
        return self._data("this integer").reshape(()).__index__()

    def __format__(self, spec: str) -> str:
        return format(self._data("this text").item(), spec) if not self.ndim else format(str(self), spec)

    def __hash__(self) -> int:
        return id(self)

    def __reduce__(self) -> Any:
        data = self._data("a pickled Tensor")
        return _rebuilt, (data, self._stop_gradient, type(self), self.name, device_holding(self)), vars(self)

    def __repr__(self) -> str:
        header = f"Tensor(shape={list(self._value.type.shape)}, dtype={self.dtype}, "
        header += f"place=Place({name_of(device_holding(self))}), stop_gradient={self._stop_gradient}"
        if not isinstance(self._value, Constant):
            return header + ")"
        return f"{header},\n       {np.array2string(self._data('this text'), separator=', ', prefix=' ' * 7)})"


def wrap(value: Value, stop_gradient: bool = True, cls: type[Tensor] = Tensor) -> Tensor:
    tensor = object.__new__(cls)
    tensor._grad = tensor._view = tensor.name = None
    tensor._has_grad = np.False_
    tensor._stop_gradient = stop_gradient
    tensor._value = tensor._adopted(value)
    if (trace := active_trace()) is not None:
        trace.heap.born(tensor)
        traced_tensors().note_if_leaf(tensor)
    return tensor


def ir_value(tensor: Tensor) -> Value:
    if isinstance(tensor._value, Dead):
        raise tensor._value.error()
    return tensor._value


def held_by(tensor: Tensor) -> Value | Dead:
    """The value, or why a trace can no longer read it."""
    return tensor._value


def rebind(
    tensor: Tensor, value: Value, stop_gradient: bool, changes_data: bool = True, becomes_leaf: bool = False
) -> None:
    if becomes_leaf and current_builder() is not None:
        value = _new_leaf(value)
    if (trace := active_trace()) is not None:
        record = trace.heap.record(tensor)
        trace.heap.before_write(record, changes_data=changes_data)
        if changes_data:
            traced_tensors().with_new_data.add(record)
        trace.journal.touch(Slot(tensor, "_value"), record.birth)
        if stop_gradient != tensor._stop_gradient:
            trace.journal.write(FlagSlot(record), record.birth, stop_gradient)
    elif changes_data and isinstance(tensor._value, tape.Variable):
        tensor._value.overwritten = True
    tensor._stop_gradient = stop_gradient
    tensor._value = tensor._adopted(value)
    if trace is not None:
        traced_tensors().note_if_leaf(tensor)


def take_over(tensor: Tensor, other: Tensor) -> None:
    """Become `other`, as an in-place operation does."""
    is_same = other._value.data is tensor._value.data
    rebind(tensor, Constant(other._value.data) if other.is_leaf else other._value, other._stop_gradient, not is_same)


def data_of(tensor: Tensor) -> np.ndarray:
    """Of an eager Tensor, on whichever device it is."""
    return tensor._value.data


def sources_of(tensor: Tensor) -> list[tuple[Tensor, list[Any]]]:
    """Each living Tensor that this one is a view of, and the way down from it."""
    view, path, found = tensor._view, list[Any](), []
    while view is not None:
        path, source, view = [view, *path], view.parent(), view.above
        if source is not None and not isinstance(source._value, Dead):
            found.append((source, path))
    return found


def device_holding(tensor: Tensor) -> Device:
    if (trace := active_trace()) is not None:
        return trace.placement.device
    return device_of(tensor._value.data) if isinstance(tensor._value, Constant) else None


# How generated code reads the value of the Tensor `{}`. It runs on every call, so it calls no function.
VALUE_SOURCE = "{}._value"


def _new_leaf(value: Value) -> Value:
    return ops.elementwise("identity", value, leaf=True)


def _rebuilt(
    data: np.ndarray, stop_gradient: bool, cls: type[Tensor] = Tensor, name: str | None = None, device: Device = None
) -> Tensor:
    tensor = wrap(Constant(moved(np.array(data), device)), stop_gradient, cls)
    tensor.name = name
    return tensor
