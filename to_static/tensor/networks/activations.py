"""Activations, softmax and dropout."""

import functools
from collections.abc import Callable

from to_static.ir import FLOAT64, Value, ops
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor import in_place
from to_static.tensor.functions import math
from to_static.tensor.functions.joining import split
from to_static.tensor.functions.sampling import random_mask, unit_like
from to_static.tensor.kinds import Integers, Number
from to_static.tensor.tensor import Tensor
from to_static.tensor.wrapping import FUNCTIONS, axes_of, axis_of, composite, dtype_of, in_float32, operand, promoted

# Importing it registers `tanh`.
_REGISTERED = math
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _clamped(x: Value, low: float, high: float | None = None) -> Value:
    return ops.clip(x, low, high, on_a_bound="none")


composite("relu")(lambda x: _clamped(x, 0))
composite("relu6")(lambda x: _clamped(x, 0, 6))
composite("leaky_relu")(lambda x, negative_slope=0.01: ops.where(x >= 0, x, x * operand(negative_slope, x.dtype)))
composite("elu")(lambda x, alpha=1.0: ops.elu(x, operand(alpha, x.dtype)))
composite("gelu")(lambda x, approximate=False: in_float32(ops.gelu, x, approximate))
composite("silu", "swish")(lambda x: in_float32(ops.silu, x))
composite("softsign")(lambda x: x / (1 + ops.abs(x)))
composite("hardsigmoid")(lambda x, slope=0.1666667, offset=0.5: _clamped(x * slope + offset, 0, 1))
composite("hardswish")(lambda x: in_float32(lambda x: x * _clamped(x + 3, 0, 6) / 6, x))
composite("log_sigmoid", "logsigmoid")(lambda x: in_float32(ops.log_sigmoid, x))
composite("softplus")(lambda x, beta=1, threshold=20: ops.where(x * beta > threshold, x, ops.softplus(x * beta) / beta))
composite("mish")(lambda x: in_float32(ops.mish, x))
composite("hardtanh")(lambda x, min=-1.0, max=1.0: _clamped(x, min, max))
composite("tanhshrink")(lambda x: x - ops.tanh(x))
composite("celu")(lambda x, alpha=1.0: ops.where(x > 0, x, alpha * ops.expm1(x / alpha)))
composite("selu")(lambda x, scale=_SELU_SCALE, alpha=_SELU_ALPHA: scale * ops.elu(x, alpha))
composite("hardshrink")(lambda x, threshold=0.5: ops.where(ops.abs(x) <= threshold, 0, x))
composite("softshrink")(lambda x, threshold=0.5: ops.where(ops.abs(x) <= threshold, 0, x - ops.sign(x) * threshold))
composite("thresholded_relu")(lambda x, threshold=1.0, value=0.0: ops.where(x > threshold, x, value))


@composite()
def glu(x: Value, axis: int = -1) -> Value:
    value, gate = split(x, 2, axis)
    return value * in_float32(ops.sigmoid, gate)


@composite()
def swiglu(x: Value, y: Value | None = None) -> Value:
    gate, value = split(x, 2, -1) if y is None else promoted(x, y)
    return in_float32(ops.silu, gate) * value


def _over_axis(compute: Callable[[Value, list[int]], Value], x: Value, axis: Integers, dtype: DType) -> Value:
    return in_float32(compute, ops.cast(x, dtype_of(dtype, x.dtype)), axes_of(axis, x))


composite("functional.softmax")(lambda x, axis=-1, dtype=None: _over_axis(ops.softmax, x, axis, dtype))
# At the top level and as a method, it has PyTorch's old default.
composite("softmax")(
    lambda x, axis=None, dtype=None: _over_axis(
        ops.softmax, x, int(x.ndim not in (0, 1, 3)) if axis is None else axis, dtype
    )
)
composite("log_softmax")(lambda x, axis=-1, dtype=None: _over_axis(ops.log_softmax, x, axis, dtype))


@composite()
def dropout(
    x: Value, p: Number = 0.5, axis: Integers | None = None, training: bool = True, mode: str = "upscale_in_train"
) -> Value:
    if mode not in ("upscale_in_train", "downscale_in_infer"):
        raise ValueError(f"mode must be 'upscale_in_train' or 'downscale_in_infer', not {mode!r}")
    keep = 1 - operand(p, dtype_of("float64"))
    ops.check((keep >= 0) & (keep <= 1), ValueError, "p must be between 0 and 1")
    if not training:
        return x if mode == "upscale_in_train" else x * ops.cast(keep, x.dtype)
    sizes = [size if k in axes_of(axis, x) else 1 for k, size in enumerate(ops.shape(x))]
    kept = random_mask(sizes, keep)
    return ops.where(kept, x * ops.cast(1 / keep, x.dtype) if mode == "upscale_in_train" else x, 0)


@composite()
def dropout2d(x: Value, p: Number = 0.5, training: bool = True, data_format: str = "NCHW") -> Value:
    return dropout(x, p, [0, 1 if data_format.startswith("NC") else x.ndim - 1], training)


composite("dropout3d")(lambda x, p=0.5, training=True, data_format="NCDHW": dropout2d(x, p, training, data_format))
composite("dropout1d")(lambda input, p=0.5, training=True: dropout(input, p, list(range(input.ndim - 1)), training))


def _alpha_dropout(x: Value, p: float, training: bool, kept_axes: int) -> Value:
    """What is dropped becomes the least value of `selu`, and the mean and variance are then put right."""
    if not 0 <= p <= 1:
        raise ValueError("p must be between 0 and 1")
    if not training or p == 1:
        return x * 0 if training else x
    least, sizes = -_SELU_SCALE * _SELU_ALPHA, [size if k < kept_axes else 1 for k, size in enumerate(ops.shape(x))]
    dropped = ops.where(random_mask(sizes, operand(1 - p, FLOAT64)), x, least)
    return (dropped - least * p) * ((1 - p) * (1 + p * least**2)) ** -0.5


composite("alpha_dropout")(lambda x, p=0.5, training=True: _alpha_dropout(x, p, training, x.ndim))
composite("feature_alpha_dropout")(lambda x, p=0.5, training=True: _alpha_dropout(x, p, training, 2))


@composite()
def rrelu(x: Value, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = True) -> Value:
    if not 0 <= lower <= upper <= 1:
        raise ValueError(f"lower and upper must be in order, from 0 to 1, not {lower} and {upper}")
    slope = ops.cast(lower + (upper - lower) * unit_like(x), x.dtype) if training else (lower + upper) / 2
    return ops.where(x >= 0, x, x * slope)


@composite()
def gumbel_softmax(x: Value, temperature: Number = 1.0, hard: bool = False, axis: int = -1) -> Value:
    """A hard sample is one-hot, and has the gradient of the soft one."""
    noise, along = ops.cast(-ops.log(-ops.log1p(-unit_like(x))), x.dtype), axis_of(axis, x.ndim)
    soft = in_float32(ops.softmax, (x + noise) / operand(temperature, x.dtype), [along])
    if not hard:
        return soft
    chosen = ops.move_axis(ops.one_hot(ops.arg_extreme("maximum", soft, along), ops.dim(x, along)), -1, along)
    return ops.cast(chosen, x.dtype) + (soft - ops.stop_gradient(soft))


@composite()
def maxout(x: Value, groups: int, axis: int = 1) -> Value:
    sizes, along = ops.shape(x), axis_of(axis, x.ndim)
    grouped = ops.reshape(x, [*sizes[:along], *ops.resolve_shape([sizes[along]], [-1, groups]), *sizes[along + 1 :]])
    best = ops.expand_dims(ops.arg_extreme("maximum", grouped, along + 1), [along + 1])
    return ops.squeeze(ops.take_along(grouped, best, along + 1), [along + 1])


def _also_in_place(name: str, position: int) -> None:
    """Give a function Paddle's `inplace` argument, at this position."""
    plain = FUNCTIONS[name]

    @functools.wraps(plain)
    def either(*arguments: object, inplace: object = False, **keywords: object) -> Tensor:
        if len(arguments) > position and isinstance(arguments[position], bool):
            inplace, arguments = arguments[position], (*arguments[:position], *arguments[position + 1 :])
        if inplace is not True:
            return plain(*arguments, **keywords)
        given = arguments or (keywords.pop("x" if "x" in keywords else "input"),)
        return in_place.method(plain)(*given, **keywords)

    FUNCTIONS[name] = either


_also_in_place("silu", 1)
_also_in_place("dropout", 4)
_also_in_place("dropout1d", 3)
IN_PLACE = {
    f"{key.rpartition('.')[2]}_": in_place.method(FUNCTIONS[key])
    for key in "elu hardtanh leaky_relu relu functional.softmax tanh thresholded_relu".split()
}
