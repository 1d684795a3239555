"""Normalizations, linear maps, embeddings and attention. Each is a composite of primitives."""

import functools
import math

from to_static.ir import FLOAT32, INT64, Value, is_half, ops
from to_static.tensor import collectives, wrapping
from to_static.tensor.functions.manipulation import pad
from to_static.tensor.kinds import Integers, Number
from to_static.tensor.networks.activations import dropout
from to_static.tensor.tensor import Tensor
from to_static.tensor.wrapping import axis_of, composite, in_float32, operand, promoted, sizes_of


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


@composite()
def prelu(x: Value, weight: Value, data_format: str = "NCHW") -> Value:
    channel = 1 if data_format.startswith("NC") else x.ndim - 1
    sizes = [] if weight.type.size == 1 else _per_channel(x, channel)
    return ops.where(x > 0, x, _affine(x, weight, None, sizes))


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
def instance_norm(
    x: Value,
    running_mean: Value | None = None,
    running_var: Value | None = None,
    weight: Value | None = None,
    bias: Value | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
) -> Value:
    """As in Paddle, the statistics are always the input's own."""
    if x.ndim < 3:
        raise ValueError(f"the input must have a batch, channels and at least one more axis, but has {x.ndim} axes")
    if not use_input_stats or not data_format.startswith("NC"):
        raise ValueError("instance_norm always uses the input's statistics, and takes its channels first")
    return in_float32(
        lambda x: _affine(ops.normalized(x, [*range(2, x.ndim)], eps), weight, bias, _per_channel(x, 1)), x
    )


@composite()
def local_response_norm(
    x: Value, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0, data_format: str = "NCHW"
) -> Value:
    def compute(x: Value) -> Value:
        channel = 1 if data_format.startswith("NC") else x.ndim - 1
        squares = ops.pad(x * x, channel, size // 2, (size - 1) // 2, "constant", [operand(0, x.dtype)] * 2)
        total = functools.reduce(ops.add, (ops.narrow(squares, channel, j, ops.dim(x, channel)) for j in range(size)))
        return x / (k + alpha / size * total) ** beta

    return in_float32(compute, x)


@composite()
def pairwise_distance(x: Value, y: Value, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False) -> Value:
    found = in_float32(ops.vector_norm, ops.sub(*promoted(x, y)) + epsilon, p, [-1])
    return ops.expand_dims(found, [-1]) if keepdim else found


@composite()
def bilinear(x1: Value, x2: Value, weight: Value, bias: Value | None = None) -> Value:
    product = ops.einsum("bi,oij,bj->bo", promoted(x1, weight, x2))
    return product if bias is None else ops.add(*promoted(product, bias))


composite("zeropad2d")(lambda x, padding, data_format="NCHW": pad(x, padding, data_format=data_format))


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


def _statistics_of_all_ranks(x: Value, running: Value, channel: int) -> list[Value]:
    """Each rank's squares are about the common mean, so that nothing cancels."""
    _require_channels(running, ops.dim(x, channel))
    x, axes = ops.cast(x, FLOAT32) if is_half(x.dtype) else x, [axis for axis in range(x.ndim) if axis != channel]
    sums = collectives.summed_over_ranks(
        ops.concat([ops.reduce_sum(x, axes), ops.reshape(ops.count_along(x, axes), [1])], 0)
    )
    count = ops.read(sums, [ops.dim(x, channel)])
    mean = ops.narrow(sums, 0, 0, ops.dim(x, channel)) / count
    centred = x - ops.reshape(mean, _per_channel(x, channel))
    return [mean, collectives.summed_over_ranks(ops.reduce_sum(centred * centred, axes)) / count]


_untracked = wrapping.on_tensors(ops.stop_gradient, differentiable=False)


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
    *,
    across_ranks: bool = False,
) -> Tensor:
    """Whenever it uses the batch's statistics, this also updates the running ones in place."""
    channel = 1 if data_format.startswith("NC") else x.ndim - 1
    statistics = list(map(_untracked, (running_mean, running_var)))
    if training if use_global_stats is None else not use_global_stats:
        find = _statistics_of_all_ranks if across_ranks and collectives.get_world_size() > 1 else _batch_statistics
        statistics = wrapping.on_tensors(find)(x, statistics[0], channel)
        for running, batch in zip((running_mean, running_var), statistics):
            running.set_value(_untracked(running) * momentum + _untracked(batch).astype(running.dtype) * (1 - momentum))
    return wrapping.on_tensors(_batch_norm, composite="batch_norm")(x, *statistics, weight, bias, epsilon, channel)


wrapping.FUNCTIONS["batch_norm"] = batch_norm


@composite()
def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """`weight` is `[in, out]`."""
    product = ops.matmul(*promoted(x, weight))
    return product if bias is None else ops.add(*promoted(product, bias))


@composite()
def embedding(
    x: Value,
    weight: Value,
    padding_idx: int | None = None,
    max_norm: None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
) -> Value:
    """Rows of `weight`, with zeros for `padding_idx`. Gradients are dense whatever `sparse` says."""
    if max_norm is not None:
        raise ValueError("max_norm is not supported; `renorm_` the weight under `no_grad`")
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
    backend: str | None = None,
    scale: Number | None = None,
    enable_gqa: bool = True,
) -> Value:
    """Each is `[batch, length, heads, width]`. A boolean mask is true where attention is allowed.

    Each of several heads of the query may share one of the key. `backend` only chooses among Paddle's kernels.
    """
    q, k, v = (ops.move_axis(x, -3, -2) for x in promoted(query, key, value))
    heads, shared = ops.dim(q, -3), ops.dim(k, -3)
    if enable_gqa and isinstance(heads, int) and isinstance(shared, int) and 1 < shared < heads:
        k, v = (ops.repeat_each(x, heads // shared, x.ndim - 3) for x in (k, v))
    factor = 1 / ops.sqrt(ops.count_along(q, [-1])) if scale is None else operand(scale, q.dtype)
    scores = (q * factor) @ ops.swap_last(k)
    if attn_mask is not None:
        is_boolean = attn_mask.dtype.kind == "b"
        scores = ops.where(attn_mask, scores, -math.inf) if is_boolean else scores + ops.cast(attn_mask, q.dtype)
    if is_causal:
        scores = ops.where(ops.lower_triangle(ops.shape(scores)), scores, -math.inf)
    weights = in_float32(ops.softmax, scores, [scores.ndim - 1])
    return ops.move_axis((dropout(weights, dropout_p) if training and dropout_p else weights) @ v, -2, -3)
