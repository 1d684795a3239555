"""Gives Tensor its operators, its methods and their in-place forms."""

from typing import Any

import numpy as np

from to_static.boundary import active_trace
from to_static.ir import Constant, is_device_array, ops
from to_static.numpy_api import arithmetic
from to_static.numpy_api.dispatch import call_numpy
from to_static.tensor import exchange, in_place, leaves, views
from to_static.tensor.functions import constructors, linalg, manipulation, math, sampling, search
from to_static.tensor.kinds import Integers
from to_static.tensor.places import place_of
from to_static.tensor.tensor import Tensor, device_holding, ir_value, wrap
from to_static.tensor.wrapping import FUNCTIONS, on_tensors
from to_static.tracing import Function, is_number
from to_static.values import StagedArray

# Importing these registers their functions.
_REGISTERED = linalg, manipulation, math, search
_OPERATORS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "pow": "pow", "matmul": "matmul", "eq": "equal", "ne": "not_equal"},
    **{"lt": "less_than", "le": "less_equal", "gt": "greater_than", "ge": "greater_equal"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
    **{"lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift"},
}
IN_PLACE = """
    add subtract multiply divide remainder pow scale clip exp log sqrt rsqrt reciprocal square abs neg floor ceil round
    tanh sin cos sigmoid lerp scatter index_add index_put masked_fill tril triu cumsum
""".split()
_RESHAPES = "reshape", "flatten", "squeeze", "unsqueeze"
_SELECTIONS = "diagonal", "moveaxis", "slice", "t", "transpose", "unbind"
FUNCTIONS.update({name: views.reshaping(FUNCTIONS[name], may_copy="squeeze" not in name) for name in _RESHAPES})
FUNCTIONS.update({name: views.selecting(FUNCTIONS[name]) for name in _SELECTIONS})
FUNCTIONS["assign"] = in_place.assign


def operate(name: str, left: object, right: object) -> Tensor | bool:
    kinds = Tensor, np.ndarray, StagedArray, list
    if all(isinstance(side, kinds) or is_number(side) or is_device_array(side) for side in (left, right)):
        return FUNCTIONS[_OPERATORS[name]](left, right)
    if name in ("eq", "ne"):
        return name == "ne"
    raise TypeError(f"unsupported operand type(s) for {name}: '{type(left).__name__}' and '{type(right).__name__}'")


def _detach(self: Tensor) -> Tensor:
    value = ir_value(self)
    return views.link(wrap(value if isinstance(value, Constant) else ops.stop_gradient(value)), self, "detach")


def _as_arrays(item: Any) -> Any:
    if type(item) in (list, tuple):
        return type(item)(map(_as_arrays, item))
    return exchange.to_numpy(item) if isinstance(item, Tensor) else item


def _array_function(
    self: Tensor, function: Function, types: object, arguments: Any, keywords: dict[str, object]
) -> object:
    return function(*_as_arrays(arguments), **{name: _as_arrays(item) for name, item in keywords.items()})


def _array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *inputs: object, **options: object) -> object:
    """`array + tensor` is a Tensor; any other ufunc computes on the data."""
    name = next((name for name in _OPERATORS if arithmetic.UFUNCS[name] is ufunc), None)
    if name is not None and method == "__call__" and not options:
        return operate(name, *inputs)
    function, arrays = ufunc if method == "__call__" else getattr(ufunc, method), _as_arrays(inputs)
    return function(*arrays, **options) if active_trace() is None else call_numpy(function, *arrays, **options)


def _reshape(self: Tensor, *shape: Integers | Tensor, **named: object) -> Tensor:
    return FUNCTIONS["reshape"](self, *([list(shape)] if len(shape) > 1 else shape), **named)


def _define_operator(name: str) -> None:
    setattr(Tensor, f"__{name}__", lambda self, other: operate(name, self, other))
    if name not in ("lt", "le", "gt", "ge", "eq", "ne"):
        setattr(Tensor, f"__r{name}__", lambda self, other: operate(name, other, self))


_MEMBERS: dict[str, object] = {
    **{name: FUNCTIONS[name] for name in (*_RESHAPES, *_SELECTIONS, "assign")},
    **{f"{name}_": in_place.method(FUNCTIONS[name]) for name in IN_PLACE},
    **{f"{name}_": in_place.method(FUNCTIONS[name], changes_elements=False) for name in _RESHAPES},
    "fill_": in_place.method(FUNCTIONS["full_like"]),
    "zero_": in_place.method(FUNCTIONS["zeros_like"]),
    "uniform_": in_place.filling(lambda x, min=-1.0, max=1.0: sampling.uniform(list(ops.shape(x)), x.dtype, min, max)),
    "normal_": in_place.filling(lambda x, mean=0.0, std=1.0: sampling.normal(mean, std, list(ops.shape(x)))),
    "copy_": in_place.copy_,
    "detach": _detach,
    "data": property(_detach, in_place.set_value),
    "__neg__": FUNCTIONS["neg"],
    "__abs__": FUNCTIONS["abs"],
    "__invert__": FUNCTIONS["bitwise_not"],
    "__pos__": lambda self: self,
    "__getitem__": lambda self, key: views.indexed(self, in_place.key_of(key)),
    "__setitem__": in_place.set_item,
    "__array_ufunc__": _array_ufunc,
    "__array_function__": _array_function,
    "place": property(lambda self: place_of(device_holding(self))),
    "T": property(lambda self: self.transpose(list(range(self.ndim))[::-1])),
    "mT": property(views.selecting(on_tensors(ops.swap_last))),
    "backward": lambda self, grad_tensor=None, retain_graph=False, *, grad_tensors=None: leaves.backward(
        self, grad_tensors if grad_tensor is None else grad_tensor, retain_graph
    ),
    "grad": property(leaves.get_grad, leaves.set_grad),
    "clear_grad": leaves.clear_grad,
    "clear_gradient": leaves.clear_grad,
    "retain_grads": leaves.retain_grads,
    "set_value": in_place.set_value,
    "reshape": _reshape,
    "numpy": exchange.to_numpy,
    "item": lambda self, *index: exchange.to_numpy(self).item(*index),
    "tolist": lambda self: exchange.to_numpy(self).tolist(),
    "new_full": lambda self, shape, fill_value: on_tensors(
        lambda x: constructors.full(shape, fill_value, x.dtype), False
    )(self),
    "dim": lambda self: self.ndim,
    "to": exchange.to,
    "cpu": lambda self: exchange.on_device(self, None),
    "cuda": exchange.cuda,
    "__dlpack__": lambda self, **options: exchange.shared_data(self).__dlpack__(**options),
    "__dlpack_device__": lambda self: exchange.shared_data(self).__dlpack_device__(),
    "__cuda_array_interface__": property(exchange.cuda_array_interface),
    "contiguous": lambda self: self,
}
for _name in _OPERATORS:
    _define_operator(_name)
for _name, _member in _MEMBERS.items():
    setattr(Tensor, _name, _member)
