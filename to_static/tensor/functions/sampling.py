"""Random Tensors."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from to_static.ir import FLOAT64, INT64, Constant, Value, is_inexact, ops
from to_static.numpy_api.arguments.kinds import DType
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor.creation import draw
from to_static.tensor.kinds import Integer, Integers, Number
from to_static.tensor.spellings import gathered
from to_static.tensor.wrapping import constant, dtype_of, index, new_sizes, operand, promoted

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
def uniform(shape: Integers, dtype: DType = None, min: Number = 0.0, max: Number = 1.0, seed: int = 0) -> Value:
    """A `seed` other than 0 gives the same numbers on every call."""
    if seed:
        low, high = (operand(end, FLOAT64) for end in (min, max))
        return ops.cast(low + (high - low) * _seeded("random", seed, shape), dtype_of(dtype))
    return draw("uniform", new_sizes(shape), dtype_of(dtype), min, max)


def _seeded(method: str, seed: int, shape: Integers) -> Value:
    sizes = [static(size, "the shape of a draw with a seed of its own") for size in new_sizes(shape)]
    return Constant(getattr(np.random.default_rng(static(index(seed), "the seed")), method)(sizes))


@constant()
def gaussian(shape: Integers, mean: Number = 0.0, std: Number = 1.0, seed: int = 0, dtype: DType = None) -> Value:
    unit = _seeded("standard_normal", seed, shape) if seed else draw("standard_normal", new_sizes(shape), FLOAT64)
    return ops.cast(unit * operand(std, FLOAT64) + operand(mean, FLOAT64), dtype_of(dtype))


@constant()
def normal(mean: Number = 0.0, std: Number = 1.0, shape: Integers | None = None) -> Value:
    centre, spread = promoted(mean, std, 0.0)[:2]
    sizes = ops.broadcast_shapes(ops.shape(centre), ops.shape(spread)) if shape is None else new_sizes(shape)
    return draw("standard_normal", sizes, centre.dtype) * spread + centre


@constant()
def randint(low: Number = 0, high: Number | None = None, shape: Integers = (1,), dtype: DType = None) -> Value:
    return draw("integers", new_sizes(shape), dtype_of(dtype, INT64), *((0, low) if high is None else (low, high)))


constant("rand", respell=gathered(0))(lambda shape, dtype=None: uniform(shape, dtype, 0.0, 1.0))
constant("randn", "standard_normal", respell=gathered(0))(
    lambda shape, dtype=None: draw("standard_normal", new_sizes(shape), dtype_of(dtype))
)
constant("rand_like")(lambda input, dtype=None: uniform(list(ops.shape(input)), dtype_of(dtype, input.dtype), 0.0, 1.0))
constant("randn_like")(lambda x, dtype=None: draw("standard_normal", list(ops.shape(x)), dtype_of(dtype, x.dtype)))
constant("randperm")(lambda n, dtype="int64": draw("permutation", new_sizes(n), dtype_of(dtype), n))
constant("log_normal")(lambda mean=1.0, std=2.0, shape=None: ops.exp(normal(mean, std, shape)))
constant("randint_like")(
    lambda x, low=0, high=None, dtype=None: randint(low, high, list(ops.shape(x)), dtype_of(dtype, x.dtype))
)


def unit_like(x: Value) -> Value:
    return draw("random", list(ops.shape(x)), FLOAT64)


@constant()
def bernoulli(x: Value, p: Number | None = None) -> Value:
    return ops.cast(unit_like(x) < operand(x if p is None else p, FLOAT64), x.dtype)


def _with_parameters(method: str, dtype: np.dtype, *parameters: Value) -> Value:
    given = [ops.stop_gradient(x) if is_inexact(x.dtype) else x for x in parameters]
    return draw(method, ops.broadcast_shapes(*map(ops.shape, given)), dtype, *given)


constant("poisson")(lambda x: _with_parameters("poisson", x.dtype, ops.cast(x, FLOAT64)))
constant("standard_gamma")(lambda x: _with_parameters("standard_gamma", x.dtype, ops.cast(x, FLOAT64)))
constant("binomial")(
    lambda count, prob: _with_parameters("binomial", INT64, operand(count, INT64), operand(prob, FLOAT64))
)

# What the methods that fill a Tensor draw, from its value and their arguments.
FILLS: dict[str, Callable[..., Value]] = {
    "uniform_": lambda x, min=0.0, max=1.0, seed=0: uniform(list(ops.shape(x)), x.dtype, min, max, seed),
    "normal_": lambda x, mean=0.0, std=1.0: normal(mean, std, list(ops.shape(x))),
    "log_normal_": lambda x, mean=1.0, std=2.0: ops.exp(normal(mean, std, list(ops.shape(x)))),
    "bernoulli_": lambda x, p=0.5: bernoulli(x, p),
    "exponential_": lambda x, lam=1.0: -ops.log1p(-unit_like(x)) / operand(lam, FLOAT64),
    "cauchy_": lambda x, loc=0, scale=1: ops.elementwise("tan", (unit_like(x) - 0.5) * np.pi) * scale + loc,
    # As in Paddle, this is not rounded up to a whole number of trials.
    "geometric_": lambda x, probs: ops.log1p(-unit_like(x)) / ops.log1p(-operand(probs, FLOAT64)),
    "random_": lambda x, from_=0, to=None: _whole_numbers(x, from_, to),
}


def _whole_numbers(x: Value, low: int, high: int | None) -> Value:
    if high is None:
        own = 2 ** (ml_dtypes.finfo(x.dtype).nmant + 1) if is_inexact(x.dtype) else int(np.iinfo(x.dtype).max)
        low, high = (0, low) if low else (0, own)
    return randint(low, high, list(ops.shape(x)), x.dtype)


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
