"""The Tensor class. It holds an IR value: a constant or a tape variable eagerly, and any value in a trace.

A Tensor's members are Paddle's, so what the rest of the package needs of its insides are functions of this module.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from to_static.autograd import tape
from to_static.boundary import active_trace
from to_static.ir import Constant, Value, building, current_builder, is_inexact, ops
from to_static.ir.devices import Device, device_of, moved, name_of
from to_static.ir.primitives import elementwise
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor.printing import elements_text
from to_static.tensor.traced import FlagSlot, traced_tensors
from to_static.tracing import Slot, scalar
from to_static.tracing.markers import Choice, Dead, NeedsConcrete
from to_static.tracing.scalars import PlainInt
from to_static.values import WrappedArray

# Each is in a tuple of its own, which tells it from another registration of the same function.
Hooks = tuple[tuple[Callable[..., object]], ...]


class Shape(list[Any]):
    """A list that also equals the tuple of the same sizes."""

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class Size(PlainInt):
    """The number of elements. Called, it gives the shape, or the size of one axis."""

    shape: list[int]

    def __call__(self, dim: int | None = None) -> list[int] | int:
        return self.shape if dim is None else self.shape[dim]


class Memory:
    """What a Tensor, its root, shares with its views. They keep its data alive, but not the root's graph."""

    __slots__ = ("_root", "data", "is_traced")

    def __init__(self, root: Tensor) -> None:
        self._root: Callable[[], Tensor | None] = weakref.ref(root)
        self.is_traced = active_trace() is not None
        self.data: Any = None if self.is_traced else root._value.data

    @property
    def root(self) -> Tensor:
        if (root := self._root()) is None:
            with building(None):
                heir = root = wrap(Constant(self.data))
            self._root = lambda: heir
        return root

    @property
    def version(self) -> object:
        """The same object for as long as the contents stay the same."""
        if (root := self._root()) is None:
            return self.data
        return root._value if self.is_traced else root._value.data

    def abandon(self) -> None:
        """The root moves elsewhere, and the views stay together."""
        self.root._memory, self._root = None, lambda: None


class Tensor(WrappedArray):
    __slots__ = ("_value", "_stop_gradient", "_grad", "_has_grad", "name", "__weakref__", "__dict__")
    __slots__ += ("_memory", "_view", "_own", "_seen")  # type: ignore[assignment]
    __array_priority__ = 100
    _value: Any
    _stop_gradient: bool
    # See `leaves`.
    _grad: Tensor | None
    _has_grad: np.bool_
    # See `sharing`. A view leaves `_value` unset, so that each read of it can ask whether the memory has changed.
    _memory: Memory | None
    _view: Any
    _own: Any
    _seen: dict[Value, object]
    name: str | None
    # See `hooks`. The second applies them all.
    _hooks: Hooks = ()
    _hook: Callable[[Value], Value] | None = None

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
            value.hook = self._hook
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
        value, trace = own_value(self), active_trace()
        if trace is None:
            return Shape(-1 if size is None else size for size in value.type.shape)
        return trace.heap.new(Shape(scalar(size, True) for size in ops.shape(value)))

    @property
    def dtype(self) -> np.dtype:
        return own_value(self).dtype

    @property
    def ndim(self) -> int:
        return own_value(self).ndim

    @property
    def size(self) -> int:
        count = scalar(ops.size(own_value(self)), True)
        if current_builder() is None:
            count = Size(count)
            count.shape = self.shape
        return count

    @property
    def is_leaf(self) -> bool:
        value, trace = own_value(self), active_trace()
        if isinstance(value, Constant):
            return isinstance(getattr(value, "node", None), tape.Alias | None)
        if self._stop_gradient or (trace is not None and trace.heap.find(self) in traced_tensors().origins):
            return True
        if (op := value.producer) is not None and op.primitive is elementwise.identity:
            return "leaf" in op.attributes
        if trace is not None:
            tensors = traced_tensors()
            return id(self) in tensors.leaves and (id(self) not in tensors.given or tensors.is_given_leaf(self))
        return value.block is not None and value in value.block.arguments and value.block.owner is None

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
        if (data := self._data("this integer")).size != 1:
            raise TypeError(f"a Tensor of {data.size} elements cannot be interpreted as an integer")
        return data.reshape(()).__index__()

    def __format__(self, spec: str) -> str:
        return format(self._data("this text").item(), spec) if not self.ndim else format(str(self), spec)

    def __hash__(self) -> int:
        return id(self)

    def __reduce__(self) -> Any:
        data = self._data("a pickled Tensor")
        own = {name: item for name, item in vars(self).items() if name not in ("_hooks", "_hook")}
        return _rebuilt, (data, self._stop_gradient, type(self), self.name, device_holding(self)), own

    def __repr__(self) -> str:
        header = f"Tensor(shape={list(self._value.type.shape)}, dtype={self.dtype}, "
        header += f"place=Place({name_of(device_holding(self))}), stop_gradient={self._stop_gradient}"
        if not isinstance(self._value, Constant):
            return header + ")"
        return f"{header},\n       {elements_text(self._data('this text'), 7)})"


def wrap(value: Value, stop_gradient: bool = True, cls: type[Tensor] = Tensor) -> Tensor:
    return fill(object.__new__(cls), value, stop_gradient)


def fill(tensor: Tensor, value: Value, stop_gradient: bool) -> Tensor:
    tensor._grad = tensor._memory = tensor._view = tensor.name = None
    tensor._has_grad = np.False_
    tensor._stop_gradient = stop_gradient
    tensor._value = tensor._adopted(value)
    if (trace := active_trace()) is not None:
        trace.heap.born(tensor)
        traced_tensors().note_if_leaf(tensor)
    return tensor


def ir_value(tensor: Tensor) -> Value:
    if isinstance(value := tensor._value, Dead):
        raise value.error()
    return value


def held_by(tensor: Tensor) -> Value | Dead:
    """What the Tensor was last given, or why a trace can no longer read it. A view's elements may be out of date."""
    return tensor._value if tensor._view is None else tensor._own


def own_value(tensor: Tensor) -> Value:
    if isinstance(value := held_by(tensor), Dead):
        raise value.error()
    return value


class _ValueSlot(Slot):
    __slots__ = ()

    def set(self, value: object) -> None:
        if isinstance(value, Choice):
            cause = "this value is a Tensor that only some paths give another dtype or number of axes in place"
            value = Dead(cause, "Assign the result to a variable.")
        super().set(value)


def value_slot(tensor: Tensor) -> Slot:
    return _ValueSlot(tensor, "_value" if tensor._view is None else "_own")


def gradient_target(tensor: Tensor) -> Value:
    """The value whose gradient is this Tensor's. A leaf keeps it when a write to shared memory changes its data."""
    if not tensor.is_leaf or tensor._stop_gradient:
        return ir_value(tensor)
    value, trace = own_value(tensor), active_trace()
    if trace is not None:
        return traced_tensors().origins.get(trace.heap.record(tensor), value)
    return node.inputs[0] if (node := getattr(value, "node", None)) else value


def hold(tensor: Tensor, value: Value) -> None:
    """Give a Tensor a value that is up to date."""
    memory = tensor._memory
    if tensor._view is None:
        tensor._value = value
        if memory is not None and not memory.is_traced:
            memory.data = value.data  # type: ignore[attr-defined]
    else:
        assert memory is not None
        # A trace may go back to an earlier value.
        tensor._seen = tensor._seen if memory.is_traced else {}
        tensor._own, tensor._seen[value] = value, memory.version


def leave_memory(tensor: Tensor) -> None:
    """Eagerly, share no more with other Tensors."""
    if tensor._view is not None:
        tensor._value = tensor._value
        tensor._view = tensor._memory = None
        del tensor._own, tensor._seen
    elif tensor._memory is not None:
        tensor._memory.abandon()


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
        traced_tensors().origins.pop(record, None)
        trace.journal.touch(value_slot(tensor), record.birth)
        if stop_gradient != tensor._stop_gradient:
            trace.journal.write(FlagSlot(record), record.birth, stop_gradient)
    elif changes_data and isinstance(old := held_by(tensor), tape.Variable):
        old.overwritten = True
    tensor._stop_gradient = stop_gradient
    if tensor._memory is None:
        tensor._value = tensor._adopted(value)
    else:
        hold(tensor, tensor._adopted(value))
    if trace is not None:
        traced_tensors().note_if_leaf(tensor)


def take_over(tensor: Tensor, other: Tensor) -> None:
    """Become `other`, as an in-place operation does."""
    is_same = other._value.data is tensor._value.data
    rebind(tensor, Constant(other._value.data) if other.is_leaf else other._value, other._stop_gradient, not is_same)


def data_of(tensor: Tensor) -> np.ndarray:
    """Of an eager Tensor, on whichever device it is."""
    return tensor._value.data


def device_holding(tensor: Tensor) -> Device:
    if (trace := active_trace()) is not None:
        return trace.placement.device
    return device_of(value.data) if isinstance(value := held_by(tensor), Constant) else None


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
