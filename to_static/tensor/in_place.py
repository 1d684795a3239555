"""The operations that change a Tensor."""

import sys
from collections.abc import Callable

from to_static.autograd import tape
from to_static.boundary import foreign
from to_static.ir import ConversionError, Value, current_builder, is_device_array, ops
from to_static.tensor import creation, joined_views, keys, sharing, views
from to_static.tensor.kinds import Operand
from to_static.tensor.parameter import Parameter
from to_static.tensor.tensor import Size, Tensor, data_of, ir_value, leave_memory, own_value, rebind, wrap
from to_static.tensor.wrapping import FUNCTIONS, on_tensors, operand


def overwrite(self: Tensor, change: Callable[[Tensor], Tensor], changes_elements: bool = True) -> Tensor:
    if self.is_leaf and not self.stop_gradient and tape.mode.enabled:
        raise ValueError("a leaf Tensor that takes gradients cannot be changed in place, except under `no_grad`")
    old, stops = wrap(ir_value(self), self.stop_gradient), self.stop_gradient
    if not stops and tape.mode.enabled:
        # The operation keeps a value of its own, which this write does not make stale.
        old = old.clone()
    result = change(old)
    result = result if result.dtype == self.dtype else result.astype(self.dtype)
    if changes_elements and (self._memory is not None or isinstance(self, Parameter)):
        result = on_tensors(lambda new: _fitting(new, self))(result)
    value, is_cut = ir_value(result), result.stop_gradient
    if changes_elements:
        sharing.write(self, result, True)
    _become(self, value, is_cut and stops, is_cut and not stops, changes_elements)
    return self


def _fitting(new: Value, tensor: Tensor) -> Value:
    message = "an operation in place cannot change the shape of a parameter, or of a Tensor that shares its memory"
    return ops.require_shape(new, views.sizes_of(tensor), message)


def _become(tensor: Tensor, value: Value, stops: bool, becomes_leaf: bool, changes_elements: bool = True) -> None:
    rebind(tensor, value, stops, becomes_leaf=becomes_leaf)
    if changes_elements:
        joined_views.note_write(sharing.root_of(tensor))


def method(function: Callable[..., Tensor], changes_elements: bool = True) -> Callable[..., Tensor]:
    def change(x: Tensor, *arguments: object, **keywords: object) -> Tensor:
        return overwrite(x, lambda old: function(old, *arguments, **keywords), changes_elements)

    return change


def filling(draw: Callable[..., Value]) -> Callable[..., Tensor]:
    """`draw` takes the Tensor's value and the method's arguments."""

    def fill(self: Tensor, *arguments: object, **keywords: object) -> Tensor:
        drawn = on_tensors(draw, differentiable=False)(self, *arguments, **keywords)
        return overwrite(self, lambda _: drawn)

    return fill


def key_of(key: object, owner: Tensor) -> object:
    if type(key) is Size:
        return int(key)
    if isinstance(key, slice):
        return slice(key_of(key.start, owner), key_of(key.stop, owner), key_of(key.step, owner))
    if isinstance(key, tuple):
        return tuple([key_of(part, owner) for part in key])
    if "cupy" in sys.modules and current_builder() is None and any(map(_is_on_gpu, foreign.nested(key))):
        return ir_value(creation.to_tensor(key, place=owner.place))
    return ir_value(key) if isinstance(key, Tensor) else key


def _is_on_gpu(item: object) -> bool:
    return is_device_array(data_of(item) if isinstance(item, Tensor) else item)


def set_item(self: Tensor, key: object, value: Tensor | Operand) -> None:
    fixed = key_of(key, self)
    method(on_tensors(lambda x, new: keys.with_item(x, fixed, new)))(self, value)


def set_value(self: Tensor, value: Tensor | Operand) -> None:
    def convert(_: Value, new: Operand) -> Value:
        message = "set_value needs a value of the Tensor's own shape"
        return ops.require_shape(operand(new, self.dtype), views.sizes_of(self), message)

    if is_device_array(value) or (isinstance(value, Tensor) and current_builder() is None):
        value = creation.to_tensor(value, place=self.place)
    new = on_tensors(convert, differentiable=False)(self, value)
    sharing.write(self, new, False)
    _become(self, ir_value(new), self.stop_gradient, not self.stop_gradient)


def copy_(self: Tensor, src: Tensor | Operand, blocking: bool = True) -> Tensor:
    """Gradients flow to `src`, unless this Tensor is a leaf that takes them itself."""
    if isinstance(src, Tensor) and not src.stop_gradient and (self.stop_gradient or not self.is_leaf):
        set_item(self, ..., src)
    else:
        set_value(self, src)
    return self


def assign(x: Tensor | Operand, output: Tensor | None = None) -> Tensor:
    """A copy of `x`, in `output` if that is given. An output of another shape or dtype takes on those of `x`."""
    copy = FUNCTIONS["clone"](x)
    if output is None:
        return copy
    if not isinstance(output, Tensor):
        raise TypeError(f"an output must be a Tensor, not {type(output).__name__}")
    pairs = zip(own_value(copy).type.shape, own_value(output).type.shape)
    is_alike = (copy.ndim, copy.dtype) == (output.ndim, output.dtype)
    if is_alike and all(a == b or (output._memory is not None and None in (a, b)) for a, b in pairs):
        return copy_(output, copy)
    if current_builder() is not None and output._memory is not None:
        cause = "a Tensor that shares its memory with a view cannot take another shape or dtype here"
        raise ConversionError(cause, "Assign the result to a variable.")
    leave_memory(output)
    keeps_flag = copy.stop_gradient or (output.is_leaf and not output.stop_gradient)
    value, stops = ir_value(copy.detach() if keeps_flag else copy), keeps_flag and output.stop_gradient
    _become(output, value, stops, keeps_flag and not stops)
    return output


def increment(x: Tensor, value: float) -> Tensor:
    if x.ndim and ops.settled(ops.same(ops.size(ir_value(x)), 1)) is False:
        raise ValueError(f"increment takes a Tensor of one element, not one of shape {list(x.shape)}")
    return overwrite(x, lambda old: old + on_tensors(lambda like: operand(value, like.dtype), False)(old))
