"""Random Tensors."""

import numpy as np

from to_static.ir import FLOAT64, INT64, Value, ops
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor.creation import draw
from to_static.tensor.kinds import Integer, Integers, Number
from to_static.tensor.wrapping import constant, dtype_of, new_sizes, promoted

_UINT32 = np.dtype(np.uint32)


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


@constant()
def uniform(shape: Integers, dtype: DType = None, min: Number = -1.0, max: Number = 1.0) -> Value:
    return draw("uniform", new_sizes(shape), dtype_of(dtype), min, max)


@constant()
def normal(mean: Number = 0.0, std: Number = 1.0, shape: Integers | None = None) -> Value:
    centre, spread = promoted(mean, std, 0.0)[:2]
    sizes = ops.broadcast_shapes(ops.shape(centre), ops.shape(spread)) if shape is None else new_sizes(shape)
    return draw("standard_normal", sizes, centre.dtype) * spread + centre


@constant()
def randint(low: Number = 0, high: Number | None = None, shape: Integers = (1,), dtype: DType = None) -> Value:
    return draw("integers", new_sizes(shape), dtype_of(dtype, INT64), *((0, low) if high is None else (low, high)))


constant("rand")(lambda shape, dtype=None: uniform(shape, dtype, 0.0, 1.0))
constant("randn", "standard_normal")(
    lambda shape, dtype=None: draw("standard_normal", new_sizes(shape), dtype_of(dtype))
)
constant("rand_like")(lambda input, dtype=None: uniform(list(ops.shape(input)), dtype_of(dtype, input.dtype), 0.0, 1.0))
constant("randn_like")(lambda x, dtype=None: draw("standard_normal", list(ops.shape(x)), dtype_of(dtype, x.dtype)))
constant("randperm")(lambda n, dtype="int64": draw("permutation", new_sizes(n), dtype_of(dtype), n))
constant("bernoulli")(lambda x: ops.cast(draw("random", list(ops.shape(x)), FLOAT64) < ops.cast(x, FLOAT64), x.dtype))


@constant()
def multinomial(x: Value, num_samples: Integer = 1, replacement: bool = False) -> Value:
    """Each row of `x` holds weights, which need not add up to 1."""
    (count,), weights, (*rows, size) = new_sizes(num_samples), ops.cast(x, FLOAT64), ops.shape(x)
    are_proper = ops.reduce("minimum", (weights >= 0) & (weights < np.inf))
    ops.check(are_proper, ValueError, "a weight is negative or not finite")
    choices = ops.reduce("minimum", ops.reduce_sum(ops.cast(weights > 0, INT64), [-1]))
    ops.check(choices >= (1 if replacement else count), ValueError, "a row has only {} weights above zero", choices)
    if not replacement:
        # The order in which exponential clocks with these rates ring.
        return ops.narrow(ops.argsort(-ops.log(draw("random", [*rows, size], FLOAT64)) / weights, -1), -1, 0, count)
    totals = ops.expand_dims(ops.scan("add", weights, -1), [-2])
    points = draw("random", [*rows, count, 1], FLOAT64) * ops.narrow(totals, -1, size - 1, 1)
    return ops.reduce_sum(ops.cast(totals <= points, INT64), [-1])
