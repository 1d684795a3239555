"""The operations that change a Tensor."""

from collections.abc import Callable

from to_static.autograd import tape
from to_static.ir import Value, current_builder, is_device_array, ops
from to_static.tensor import creation, views
from to_static.tensor.kinds import Operand
from to_static.tensor.tensor import Tensor, ir_value, rebind, wrap
from to_static.tensor.wrapping import FUNCTIONS, on_tensors, operand


def overwrite(self: Tensor, change: views.Change, changes_elements: bool = True) -> Tensor:
    """`change` must be pure, since it is repeated on whatever this Tensor is a view of."""
    if self.is_leaf and not self.stop_gradient and tape.mode.enabled:
        raise ValueError("a leaf Tensor that takes gradients cannot be changed in place, except under `no_grad`")
    old, stops = wrap(ir_value(self), self.stop_gradient), self.stop_gradient
    if not stops and tape.mode.enabled:
        # The operation keeps a value of its own, which this write does not make stale.
        old = old.clone()
    result = change(old)
    result = result if result.dtype == self.dtype else result.astype(self.dtype)
    if changes_elements and self._view is not None:
        sizes = old.shape
        views.write_through(self, lambda part: change(part.reshape(sizes)).reshape(part.shape), True)
    rebind(self, result._value, result.stop_gradient and stops, becomes_leaf=result.stop_gradient and not stops)
    return self


def method(function: Callable[..., Tensor], changes_elements: bool = True) -> Callable[..., Tensor]:
    def change(self: Tensor, *arguments: object, **keywords: object) -> Tensor:
        # An argument may be one of the Tensors that the write reaches.
        given = arguments if self._view is None else list(map(_snapshot, arguments))
        named = keywords if self._view is None else {name: _snapshot(item) for name, item in keywords.items()}
        return overwrite(self, lambda old: function(old, *given, **named), changes_elements)

    return change


def _snapshot(item: object) -> object:
    return item.clone() if isinstance(item, Tensor) else item


def filling(draw: Callable[..., Value]) -> Callable[..., Tensor]:
    """`draw` takes the Tensor's value and the method's arguments."""

    def fill(self: Tensor, *arguments: object, **keywords: object) -> Tensor:
        drawn = on_tensors(draw, differentiable=False)(self, *arguments, **keywords)
        return overwrite(self, lambda _: drawn)

    return fill


def key_of(key: object) -> object:
    if isinstance(key, slice):
        return slice(*map(key_of, (key.start, key.stop, key.step)))
    return tuple(map(key_of, key)) if isinstance(key, tuple) else ir_value(key) if isinstance(key, Tensor) else key


def set_item(self: Tensor, key: object, value: Tensor | Operand) -> None:
    fixed = key_of(key)
    method(on_tensors(lambda x, new: views.with_item(x, fixed, new)))(self, value)


def set_value(self: Tensor, value: Tensor | Operand) -> None:
    def convert(_: Value, new: Operand) -> Value:
        message = "set_value needs a value of the Tensor's own shape"
        return ops.require_shape(operand(new, self.dtype), ops.shape(self._value), message)

    if is_device_array(value) or (isinstance(value, Tensor) and current_builder() is None):
        value = creation.to_tensor(value, place=self.place)
    new = on_tensors(convert, differentiable=False)(self, value)
    if self._view is not None:
        views.write_through(self, lambda part: new.reshape(part.shape), False)
    rebind(self, new._value, self.stop_gradient, becomes_leaf=not self.stop_gradient)


def copy_(self: Tensor, src: Tensor | Operand, blocking: bool = True) -> Tensor:
    """Gradients flow to `src`, unless this Tensor is a leaf that takes them itself."""
    if isinstance(src, Tensor) and not src.stop_gradient and (self.stop_gradient or not self.is_leaf):
        set_item(self, ..., src)
    else:
        set_value(self, src)
    return self


def assign(x: Tensor | Operand, output: Tensor | None = None) -> Tensor:
    """A copy of `x`, in `output` if that is given."""
    return FUNCTIONS["clone"](x) if output is None else copy_(output, x)
