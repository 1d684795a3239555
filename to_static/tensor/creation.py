"""Making Tensors, from data, from shapes and at random."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.boundary.trace import current_trace
from to_static.ir import ArrayType, Constant, Value, bind, current_builder, ops
from to_static.ir.devices import copy_of, shared_from
from to_static.ir.primitives import effects
from to_static.ir.types import FLOAT64, INT64, is_inexact
from to_static.numpy_api.conversion import holds_staged, value_of
from to_static.tensor.tensor import Tensor, device_holding, wrap
from to_static.tensor.wrapping import dtype_of, index, new_device, on_tensors, operand, promoted, public, sizes_of
from to_static.tracing.scalars import StandIn
from to_static.values.arrays.staged import StagedArray


def to_tensor(data: Any, dtype: Any = None, place: Any = None, stop_gradient: bool = True) -> Tensor:
    """A copy of `data`. Python floats become the default dtype, float32; arrays keep theirs.

    Without `place`, a Tensor or a GPU array stays on its device, and anything else goes to the default one.
    """
    wanted = None if dtype is None else dtype_of(dtype)
    if not isinstance(data, Tensor | StandIn) and hasattr(data, "__cuda_array_interface__"):
        data = wrap(Constant(copy_of(shared_from(data))))
    if isinstance(data, np.ndarray | np.generic) or not holds_staged(data):
        array = np.array(data, wanted)
        if array.dtype.kind not in "biufcV":
            raise ValueError(f"a Tensor cannot be made from data of dtype {array.dtype}")
        is_python = dtype is None and not isinstance(data, np.ndarray | np.generic) and is_inexact(array.dtype)
        value = ops.cast(Constant(array), operand(array.dtype.type(0).item()).dtype if is_python else array.dtype)
        device = new_device(place)
    elif isinstance(data, StagedArray):
        value, trace = tape.unless_disabled(data.value), current_trace()
        device = trace.placement.device if place is None and trace.placement.uses_cupy else new_device(place)
    else:
        converted = _converted(data, wanted)
        value, device = converted._value, device_holding(converted) if place is None else new_device(place)
    value = value if wanted is None else ops.cast(value, wanted)
    tensor = wrap(value if current_builder() else ops.on_device(value, device))
    tensor.stop_gradient = stop_gradient
    return tensor


_converted = on_tensors(operand, differentiable=False)


def new_sizes(shape: Any) -> list[ops.Index]:
    sizes = sizes_of(shape)
    for size in sizes:
        ops.check(size >= 0, ValueError, "a size must not be negative, but is {}", size)
    return sizes


@public(differentiable=False)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Value:
    chosen = dtype_of(dtype, np.dtype(bool) if isinstance(fill_value, bool) else None)
    return ops.broadcast_to(operand(fill_value, chosen), new_sizes(shape))


@public(differentiable=False)
def full_like(x: Value, fill_value: Any, dtype: Any = None) -> Value:
    return ops.broadcast_to(operand(fill_value, dtype_of(dtype, x.dtype)), ops.shape(x))


def _define_fills(name: str, fill: int) -> None:
    public(name, differentiable=False)(lambda shape, dtype=None: full(shape, fill, dtype))
    public(f"{name}_like", differentiable=False)(lambda x, dtype=None: full_like(x, fill, dtype))


for _name, _fill in {"zeros": 0, "ones": 1, "empty": 0}.items():
    _define_fills(_name, _fill)


@public(differentiable=False)
def arange(start: Any = 0, end: Any = None, step: Any = 1, dtype: Any = None) -> Value:
    given = (0, start, step) if end is None else (start, end, step)
    natural = promoted(*given)[0].dtype
    first, last, stride = [ops.reshape(operand(x, FLOAT64 if is_inexact(natural) else INT64), ()) for x in given]
    ops.check(ops.ne(stride, 0), ValueError, "the step of arange must not be zero")
    count = ops.larger(ops.cast(ops.steps_between(first, last, stride), INT64), 0)
    return ops.cast(ops.progression(first, stride, count), dtype_of(dtype, natural))


@public(differentiable=False)
def linspace(start: Any, stop: Any, num: Any, dtype: Any = None) -> Value:
    (count,), ends = new_sizes(num), (operand(end, FLOAT64) for end in (start, stop))
    first, last = (ops.reshape(x, ops.resolve_shape(ops.shape(x), [])) for x in ends)
    return ops.cast(ops.linspace(first, last, count)[0], dtype_of(dtype))


@public(differentiable=False)
def eye(num_rows: Any, num_columns: Any = None, dtype: Any = None) -> Value:
    rows, columns = new_sizes([num_rows, num_rows if num_columns is None else num_columns])
    return ops.eye(rows, columns, dtype_of(dtype))


@public()
def clone(x: Any) -> Value:
    return operand(x)


public("tril")(lambda x, diagonal=0: ops.tril(x, index(diagonal)))
public("triu")(lambda x, diagonal=0: ops.triu(x, index(diagonal)))


@public()
def diagonal(x: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    return ops.diagonal(ops.transpose(x, ops.moved_order(x.ndim, (axis1, axis2), (0, 1))), offset)


@public()
def diag(x: Value, offset: int = 0, padding_value: Any = 0) -> Value:
    return diagonal(x, offset) if x.ndim == 2 else ops.diagonal_matrix(x, offset, operand(padding_value, x.dtype))


@public()
def meshgrid(*args: Any) -> list[Value]:
    vectors = [ops.flatten(x) for x in (args[0] if isinstance(args[0], list) else args)]
    return ops.grids(vectors, range(len(vectors)))


_UINT32 = np.dtype(np.uint32)


class Random:
    generator = np.random.default_rng()


def seed(seed: int) -> None:
    Random.generator = np.random.default_rng(seed)


def _drawing(method: str) -> Callable[..., list[np.ndarray]]:
    def function(rank: Any, *values: Any) -> list[np.ndarray]:
        size = [] if method == "permutation" else [tuple(map(int, values[:rank]))]
        return [np.asarray(getattr(Random.generator, method)(*(x[()] for x in values[rank:]), *size))]

    function.__name__ = f"draw_{method}"
    return function


# Each takes a rank, that many sizes, and the distribution's parameters.
DRAWS = {method: _drawing(method) for method in ("uniform", "standard_normal", "random", "integers", "permutation")}


def draw(method: str, sizes: list[ops.Index], dtype: np.dtype, *parameters: Any) -> Value:
    """Eager and compiled code draw from one stream, in the same order."""
    drawn = INT64 if method in ("integers", "permutation") else FLOAT64
    type = ArrayType(drawn, tuple(size if isinstance(size, int) else None for size in sizes))
    operands = *map(ops.as_value, [len(sizes), *sizes]), *map(value_of, parameters)
    (result,) = bind(effects.host, *operands, function=DRAWS[method], types=(type,))
    return ops.cast(ops.reshape(result, sizes), dtype)


def random_mask(sizes: list[ops.Index], probability: Value) -> Value:
    """True with this probability. Only two keys come from the stream; each element is a hash of them and its position.

    So the mask is computed in the loop that uses it, on any device, and the backward pass can compute it again.
    """
    first, second = (ops.read(keys, [k]) for keys in [draw("integers", [2], _UINT32, 0, 2**32)] for k in range(2))
    bits = ops.cast(ops.iota(ops.product(sizes)), _UINT32) * 0x9E3779B1 + first
    for key, shift, factor in ((0, 16, 0x85EBCA6B), (second, 13, 0xC2B2AE35), (0, 16, 0x27D4EB2F)):
        bits = (ops.elementwise("xor", bits, ops.elementwise("shr", bits, shift)) + key) * factor
    below = ops.cast(probability * 2**24, _UINT32)
    return ops.reshape(ops.elementwise("shr", bits, 8) < below, sizes)


def _random(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return public(name, differentiable=False)


@_random("uniform")
def uniform(shape: Any, dtype: Any = None, min: Any = -1.0, max: Any = 1.0) -> Value:
    return draw("uniform", new_sizes(shape), dtype_of(dtype), min, max)


@_random("normal")
def normal(mean: Any = 0.0, std: Any = 1.0, shape: Any = None) -> Value:
    centre, spread = promoted(mean, std, 0.0)[:2]
    sizes = ops.broadcast_shapes(ops.shape(centre), ops.shape(spread)) if shape is None else new_sizes(shape)
    return draw("standard_normal", sizes, centre.dtype) * spread + centre


@_random("randint")
def randint(low: Any = 0, high: Any = None, shape: Any = (1,), dtype: Any = None) -> Value:
    return draw("integers", new_sizes(shape), dtype_of(dtype, INT64), *((0, low) if high is None else (low, high)))


_random("rand")(lambda shape, dtype=None: uniform(shape, dtype, 0.0, 1.0))
_random("randn")(lambda shape, dtype=None: draw("standard_normal", new_sizes(shape), dtype_of(dtype)))
_random("rand_like")(lambda input, dtype=None: uniform(list(ops.shape(input)), dtype_of(dtype, input.dtype), 0.0, 1.0))
_random("randn_like")(lambda x, dtype=None: draw("standard_normal", list(ops.shape(x)), dtype_of(dtype, x.dtype)))
_random("standard_normal")(lambda shape, dtype=None: draw("standard_normal", new_sizes(shape), dtype_of(dtype)))
_random("randperm")(lambda n, dtype="int64": draw("permutation", new_sizes(n), dtype_of(dtype), n))
_random("bernoulli")(lambda x: ops.cast(draw("random", list(ops.shape(x)), FLOAT64) < ops.cast(x, FLOAT64), x.dtype))


@_random("multinomial")
def multinomial(x: Value, num_samples: Any = 1, replacement: bool = False) -> Value:
    """Each row of `x` holds weights, which need not add up to 1."""
    (count,), weights, (*rows, size) = new_sizes(num_samples), ops.cast(x, FLOAT64), ops.shape(x)
    ops.check(
        ops.reduce("minimum", (weights >= 0) & (weights < np.inf)), ValueError, "a weight is negative or not finite"
    )
    choices = ops.reduce("minimum", ops.reduce_sum(ops.cast(weights > 0, INT64), [-1]))
    ops.check(choices >= (1 if replacement else count), ValueError, "a row has only {} weights above zero", choices)
    if not replacement:
        # The order in which exponential clocks with these rates ring.
        return ops.narrow(ops.argsort(-ops.log(draw("random", [*rows, size], FLOAT64)) / weights, -1), -1, 0, count)
    totals = ops.expand_dims(ops.scan("add", weights, -1), [-2])
    points = draw("random", [*rows, count, 1], FLOAT64) * ops.narrow(totals, -1, size - 1, 1)
    return ops.reduce_sum(ops.cast(totals <= points, INT64), [-1])
