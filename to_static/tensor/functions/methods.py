"""Gives Tensor its operators, its methods and their in-place forms."""

from collections.abc import Callable

from to_static.ir.devices import Devices, name_of
from to_static.ir.types import DTYPES
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor import exchange, hooks, in_place, inquiries, leaves, sharing, views
from to_static.tensor.functions import (
    constructors,
    factorizations,
    fourier,
    joining,
    linalg,
    manipulation,
    math,
    operators,
    ordering,
    reductions,
    sampling,
    search,
    statistics,
)
from to_static.tensor.functions.operators import OPERATORS, operate
from to_static.tensor.gradients import call_user
from to_static.tensor.inquiries import DTYPE_ALIASES
from to_static.tensor.places import place_of
from to_static.tensor.tensor import Tensor, device_holding
from to_static.tensor.wrapping import FUNCTIONS, on_tensors, register

# Importing these registers their functions.
_REGISTERED = factorizations, fourier, joining, linalg, manipulation, math, ordering, reductions, search, statistics
# Each is also a function and a method that ends in an underscore.
_IN_PLACE = """
    abs acos acosh add addmm asin asinh atan atanh baddbmm bitwise_and bitwise_invert bitwise_left_shift bitwise_not
    bitwise_or bitwise_right_shift bitwise_xor ceil clamp clip copysign cos cosh cumprod cumsum digamma div divide equal
    erf erfinv exp expm1 fill_diagonal_tensor floor floor_divide floor_mod frac gammainc gammaincc gammaln gcd
    greater_equal greater_than hypot i0 index_add index_fill index_put lcm ldexp lerp less less_equal less_than lgamma
    log log10 log1p log2 logical_and logical_not logical_or logical_xor logit masked_fill masked_scatter mod mul
    multigammaln multiply nan_to_num neg not_equal polygamma pow put_along_axis reciprocal remainder renorm round rsqrt
    scale scatter scatter_add sigmoid sin sinc sinh sqrt square sub subtract tan tanh tril triu trunc
""".split()
IN_PLACE: dict[str, Callable[..., Tensor]] = {
    **{f"{name}_": in_place.method(FUNCTIONS[name]) for name in _IN_PLACE},
    **{f"{name}_": in_place.method(FUNCTIONS[name], False) for name in ("reshape", "flatten", "squeeze", "unsqueeze")},
    **{name: in_place.filling(draw) for name, draw in sampling.FILLS.items()},
    "fill_diagonal_": in_place.method(on_tensors(constructors.fill_diagonal)),
    "where_": lambda condition, x, y: in_place.overwrite(x, lambda old: FUNCTIONS["where"](condition, old, y)),
    "increment": lambda x, value=1.0: in_place.increment(x, value),
}
register("assign", in_place.assign)


def _new(fill: float | None) -> Callable[..., Tensor]:
    def make(x: Tensor, *given: object, dtype: DType = None, device: object = None, **named: object) -> Tensor:
        function = FUNCTIONS["full" if fill is None else "ones" if fill else "zeros"]
        device = x.place if device is None and Devices.in_use else device
        return function(*given, dtype=x.dtype if dtype is None else dtype, device=device, **named)

    return make


def _as(dtype: str) -> Callable[[Tensor], Tensor]:
    return lambda x: x.to(dtype)


def _detach_in_place(x: Tensor) -> Tensor:
    x.stop_gradient = True
    return x


def _set_requires_grad(x: Tensor, flag: bool) -> None:
    _requiring_grad(x, flag)


def _requiring_grad(x: Tensor, requires_grad: bool = True) -> Tensor:
    x.stop_gradient = not requires_grad
    return x


def _define_operator(name: str) -> None:
    setattr(Tensor, f"__{name}__", lambda self, other: operate(name, self, other))
    if name not in ("lt", "le", "gt", "ge", "eq", "ne"):
        setattr(Tensor, f"__r{name}__", lambda self, other: operate(name, other, self))


_MEMBERS: dict[str, object] = {
    **IN_PLACE,
    **{name: FUNCTIONS[name] for name in "where add_n block_diag trapezoid cumulative_trapezoid polar".split()},
    **{name: _as(dtype) for name, dtype in DTYPE_ALIASES.items()},
    **{dtype.name: _as(dtype.name) for dtype in DTYPES.values()},
    "__getattr__": sharing.unset_attribute,
    "fill_": in_place.method(FUNCTIONS["full_like"]),
    "zero_": in_place.method(FUNCTIONS["zeros_like"]),
    "copy_": in_place.copy_,
    "detach": views.detach,
    "detach_": _detach_in_place,
    "data": property(views.detach, in_place.set_value),
    "requires_grad": property(lambda self: not self.stop_gradient, _set_requires_grad),
    "requires_grad_": _requiring_grad,
    "register_hook": hooks.register_hook,
    "gradient": lambda self: None if (grad := self.grad) is None else grad.numpy(),
    "apply": lambda self, func: call_user(func, self),
    "apply_": lambda self, func: in_place.overwrite(self, lambda old: call_user(func, old)),
    "type_as": lambda self, other: self.to(other.dtype),
    "element_size": lambda self: self.dtype.itemsize,
    "itemsize": property(lambda self: self.dtype.itemsize),
    "is_floating_point": inquiries.is_floating_point,
    "is_integer": inquiries.is_integer,
    "is_complex": inquiries.is_complex,
    "is_contiguous": views.is_contiguous,
    "device": property(lambda self: name_of(device_holding(self))),
    "is_cuda": property(lambda self: self.place.is_gpu_place()),
    "__neg__": FUNCTIONS["neg"],
    "__abs__": FUNCTIONS["abs"],
    "__invert__": FUNCTIONS["bitwise_not"],
    "__rdivmod__": operators.reflected_divmod,
    "__pos__": lambda self: self,
    "__getitem__": lambda self, key: views.indexed(self, in_place.key_of(key, self)),
    "__setitem__": in_place.set_item,
    "__array_ufunc__": operators.ArrayUfunc(),
    "__array_function__": operators.array_function,
    "__cupy_override_elementwise_kernel__": operators.cupy_ufunc,
    "__cupy_get_ndarray__": property(exchange.cupy_array),
    "place": property(lambda self: place_of(device_holding(self))),
    "T": property(lambda self: self.transpose(list(range(self.ndim))[::-1])),
    "mT": property(FUNCTIONS["matrix_transpose"]),
    "backward": lambda self, grad_tensor=None, retain_graph=False, *, grad_tensors=None: leaves.backward(
        self, grad_tensors if grad_tensor is None else grad_tensor, retain_graph
    ),
    "grad": property(leaves.get_grad, leaves.set_grad),
    "clear_grad": leaves.clear_grad,
    "clear_gradient": leaves.clear_grad,
    "retain_grads": leaves.retain_grads,
    "set_value": in_place.set_value,
    "numpy": exchange.to_numpy,
    "item": exchange.item,
    "tolist": lambda self: exchange.to_numpy(self).tolist(),
    **{"new_full": _new(None), "new_zeros": _new(0), "new_empty": _new(0), "new_ones": _new(1)},
    "ndimension": lambda self: self.ndim,
    "dim": lambda self: self.ndim,
    "to": exchange.to,
    "cpu": lambda self: exchange.on_device(self, None),
    "cuda": exchange.cuda,
    "__dlpack__": exchange.to_dlpack,
    "__dlpack_device__": lambda self: exchange.shared_data(self).__dlpack_device__(),
    "__cuda_array_interface__": property(exchange.cuda_array_interface),
    "contiguous": lambda self: self if views.is_contiguous(self) else self.clone(),
}
for _name in OPERATORS:
    _define_operator(_name)
for _name, _member in _MEMBERS.items():
    setattr(Tensor, _name, _member)
