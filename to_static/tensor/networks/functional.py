"""Activations, normalizations, dropout, embeddings and attention. Each is a composite of primitives."""

import math
from collections.abc import Callable

from to_static.ir import FLOAT32, INT64, Value, is_half, ops
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor import wrapping
from to_static.tensor.functions.manipulation import split
from to_static.tensor.functions.sampling import random_mask
from to_static.tensor.kinds import Integers, Number
from to_static.tensor.tensor import Tensor
from to_static.tensor.wrapping import axes_of, axis_of, composite, dtype_of, in_float32, operand, promoted, sizes_of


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
composite("log_sigmoid")(lambda x: in_float32(ops.log_sigmoid, x))
composite("softplus")(lambda x, beta=1, threshold=20: ops.where(x * beta > threshold, x, ops.softplus(x * beta) / beta))
composite("mish")(lambda x: in_float32(ops.mish, x))
composite("hardtanh")(lambda x, min=-1.0, max=1.0: _clamped(x, min, max))
composite("tanhshrink")(lambda x: x - ops.tanh(x))
composite("celu")(lambda x, alpha=1.0: ops.where(x > 0, x, alpha * ops.expm1(x / alpha)))
composite("selu")(lambda x, scale=1.0507009873554805, alpha=1.6732632423543772: scale * ops.elu(x, alpha))


@composite()
def prelu(x: Value, weight: Value, data_format: str = "NCHW") -> Value:
    channel = 1 if data_format.startswith("NC") else x.ndim - 1
    sizes = [] if weight.type.size == 1 else _per_channel(x, channel)
    return ops.where(x > 0, x, _affine(x, weight, None, sizes))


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


composite("softmax")(lambda x, axis=-1, dtype=None: _over_axis(ops.softmax, x, axis, dtype))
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


def _require_channels(parameter: Value, count: ops.Index) -> None:
    size = ops.size(parameter)
    message = "the input has {} channels, but the parameters are for {}"
    ops.check(ops.same(size, count), ValueError, message, count, size)


def _affine(x: Value, weight: Value | None, bias: Value | None, sizes: list[ops.Index]) -> Value:
    def fitted(parameter: Value) -> Value:
        _require_channels(parameter, ops.product(sizes))
        return ops.reshape(ops.cast(parameter, x.dtype), ops.resolve_shape(ops.shape(parameter), sizes))

    x = x if weight is None else x * fitted(weight)
    return x if bias is None else x + fitted(bias)


def _per_channel(x: Value, channel: int) -> list[ops.Index]:
    return [size if axis == channel else 1 for axis, size in enumerate(ops.shape(x))]


def _trailing(x: Value, normalized_shape: Integers) -> tuple[list[ops.Index], list[int]]:
    sizes = sizes_of(normalized_shape)
    axes = [axis_of(k, x.ndim) for k in range(-len(sizes), 0)]
    for axis, size in zip(axes, sizes):
        found = ops.dim(x, axis)
        ops.check(ops.same(found, size), ValueError, "normalized_shape has {} where the input has {}", size, found)
    return sizes, axes


@composite()
def layer_norm(
    x: Value, normalized_shape: Integers, weight: Value | None = None, bias: Value | None = None, epsilon: float = 1e-5
) -> Value:
    sizes, axes = _trailing(x, normalized_shape)
    return in_float32(lambda x: _affine(ops.normalized(x, axes, epsilon), weight, bias, sizes), x)


@composite()
def rms_norm(input: Value, normalized_shape: Integers, weight: Value | None = None, eps: float = 1e-5) -> Value:
    sizes, axes = _trailing(input, normalized_shape)
    return in_float32(
        lambda x: _affine(x * (1 / ops.sqrt(ops.mean(x * x, axes, True) + eps)), weight, None, sizes), input
    )


@composite()
def normalize(x: Value, p: float = 2, axis: int = 1, epsilon: float = 1e-12) -> Value:
    axes = [axis_of(axis if x.ndim > 1 else 0, x.ndim)]
    return in_float32(lambda x: x / ops.maximum(ops.expand_dims(ops.vector_norm(x, p, axes), axes), epsilon), x)


@composite()
def cosine_similarity(x1: Value, x2: Value, axis: int = 1, eps: float = 1e-8) -> Value:
    a, b = promoted(x1, x2)
    a, b = (ops.broadcast(x, ops.broadcast_shapes(ops.shape(a), ops.shape(b))) for x in (a, b))
    both, first, second = (ops.reduce_sum(x, [axis_of(axis, a.ndim)]) for x in (a * b, a * a, b * b))
    return both / ops.sqrt(ops.maximum(first * second, eps * eps))


@composite()
def group_norm(
    x: Value,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Value | None = None,
    bias: Value | None = None,
    data_format: str = "NCHW",
) -> Value:
    def compute(x: Value) -> Value:
        first = ops.move_axis(x, channel := 1 if data_format.startswith("NC") else x.ndim - 1, 1)
        batch, channels, *rest = ops.shape(first)
        message = f"{{}} channels do not divide into {num_groups} groups"
        ops.check(ops.same(channels % num_groups, 0), ValueError, message, channels)
        grouped = ops.reshape(first, [batch, num_groups, ops.product([channels // num_groups, *rest])])
        result = ops.move_axis(ops.reshape(ops.normalized(grouped, [2], epsilon), ops.shape(first)), 1, channel)
        return _affine(result, weight, bias, _per_channel(x, channel))

    return in_float32(compute, x)


@composite()
def instance_norm(x: Value, *, weight: Value | None = None, bias: Value | None = None, eps: float = 1e-5) -> Value:
    if x.ndim < 3:
        raise ValueError(f"the input must have a batch, channels and at least one more axis, but has {x.ndim} axes")
    return in_float32(
        lambda x: _affine(ops.normalized(x, [*range(2, x.ndim)], eps), weight, bias, _per_channel(x, 1)), x
    )


def _batch_norm(
    x: Value, mean: Value, variance: Value, weight: Value | None, bias: Value | None, epsilon: float, channel: int
) -> Value:
    def compute(x: Value) -> Value:
        sizes = _per_channel(x, channel)
        centred = _affine(x, None, -mean, sizes)
        scaled = _affine(centred, 1 / ops.sqrt(ops.cast(variance, x.dtype) + epsilon), None, sizes)
        return _affine(scaled, weight, bias, sizes)

    return in_float32(compute, x)


def _batch_statistics(x: Value, running: Value, channel: int) -> list[Value]:
    _require_channels(running, ops.dim(x, channel))
    wide = ops.cast(x, FLOAT32) if is_half(x.dtype) else x
    return [ops.flatten(moment) for moment in ops.moments(wide, [axis for axis in range(x.ndim) if axis != channel])]


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Whenever it uses the batch's statistics, this also updates the running ones in place."""
    channel = 1 if data_format.startswith("NC") else x.ndim - 1
    statistics = [running_mean.detach(), running_var.detach()]
    if training if use_global_stats is None else not use_global_stats:
        statistics = wrapping.on_tensors(_batch_statistics)(x, statistics[0], channel)
        for running, batch in zip((running_mean, running_var), statistics):
            running.set_value(running.detach() * momentum + batch.detach().astype(running.dtype) * (1 - momentum))
    return wrapping.on_tensors(_batch_norm, composite="batch_norm")(x, *statistics, weight, bias, epsilon, channel)


wrapping.FUNCTIONS["batch_norm"] = batch_norm


@composite()
def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """`weight` is `[in, out]`."""
    product = ops.matmul(*promoted(x, weight))
    return product if bias is None else ops.add(*promoted(product, bias))


@composite()
def embedding(x: Value, weight: Value, padding_idx: int | None = None, *, sparse: bool = False) -> Value:
    """Rows of `weight`, with zeros for `padding_idx`. Gradients are dense whatever `sparse` says."""
    if x.dtype.kind not in "iu" or weight.ndim != 2:
        raise TypeError(f"embedding takes integer ids and a matrix, not {x.type} and {weight.type}")
    ids, count = ops.cast(x, INT64), ops.dim(weight, 0)
    for extreme in (ops.reduce("minimum", ops.minimum(ids, 0)), ops.maximum(ops.reduce("maximum", ids), 0)):
        ops.check((extreme >= 0) & (extreme < count), ValueError, "the id {} is not in [0, {})", extreme, count)
    rows = ops.gather(weight, [ids])
    return rows if padding_idx is None else ops.where(ops.expand_dims(ops.eq(ids, padding_idx % count), [-1]), 0, rows)


@composite()
def scaled_dot_product_attention(
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    *,
    scale: Number | None = None,
) -> Value:
    """Each is `[batch, length, heads, width]`. A boolean mask is true where attention is allowed."""
    q, k, v = (ops.move_axis(x, -3, -2) for x in promoted(query, key, value))
    factor = 1 / ops.sqrt(ops.count_along(q, [-1])) if scale is None else operand(scale, q.dtype)
    scores = (q * factor) @ ops.swap_last(k)
    if attn_mask is not None:
        is_boolean = attn_mask.dtype.kind == "b"
        scores = ops.where(attn_mask, scores, -math.inf) if is_boolean else scores + ops.cast(attn_mask, q.dtype)
    if is_causal:
        scores = ops.where(ops.lower_triangle(ops.shape(scores)), scores, -math.inf)
    weights = in_float32(ops.softmax, scores, [scores.ndim - 1])
    return ops.move_axis((dropout(weights, dropout_p) if training and dropout_p else weights) @ v, -2, -3)
