"""Losses that ask for a margin between scores or distances."""

from collections.abc import Callable

from to_static.ir import INT64, Value, ops
from to_static.tensor.gradients import call_user
from to_static.tensor.networks.functional import pairwise_distance
from to_static.tensor.networks.losses import cross_entropy, reduced, shaped
from to_static.tensor.tensor import Tensor
from to_static.tensor.wrapping import FUNCTIONS, composite, in_float32, on_tensors, operand, promoted, register


def _hinge(x: Value) -> Value:
    return ops.clip(x, 0, None)


@composite()
def margin_ranking_loss(
    input: Value, other: Value, label: Value, margin: float = 0.0, reduction: str = "mean"
) -> Value:
    x, y, sign = promoted(input, other, label)
    return reduced(ops.clip((y - x) * sign + margin, 0, None, on_a_bound="none"), reduction)


@composite()
def hinge_embedding_loss(input: Value, label: Value, margin: float = 1.0, reduction: str = "mean") -> Value:
    return reduced(
        ops.where(ops.eq(label, 1), input, ops.where(ops.eq(label, -1), _hinge(margin - input), 0)), reduction
    )


@composite()
def cosine_embedding_loss(
    input1: Value, input2: Value, label: Value, margin: float = 0, reduction: str = "mean"
) -> Value:
    a, b = promoted(input1, shaped(input2, ops.shape(input1), "input2"))
    both, first, second = (ops.reduce_sum(x, [-1]) for x in (a * b, a * a, b * b))
    cosine = both / ops.sqrt((first + 1e-11) * (second + 1e-11))
    return reduced(
        ops.where(ops.eq(label, 1), 1 - cosine, ops.where(ops.eq(label, -1), _hinge(cosine - margin), 0)), reduction
    )


@composite()
def soft_margin_loss(input: Value, label: Value, reduction: str = "mean") -> Value:
    return reduced(in_float32(ops.softplus, -input * operand(shaped(label, ops.shape(input)), input.dtype)), reduction)


@composite()
def multi_label_soft_margin_loss(
    input: Value, label: Value, weight: Value | None = None, reduction: str = "mean"
) -> Value:
    y = operand(shaped(label, ops.shape(input)), input.dtype)
    loss = y * in_float32(ops.softplus, -input) + (1 - y) * in_float32(ops.softplus, input)
    return reduced(ops.mean(loss if weight is None else loss * operand(weight, input.dtype), [-1]), reduction)


@composite()
def multi_margin_loss(
    input: Value, label: Value, p: int = 1, margin: float = 1.0, weight: Value | None = None, reduction: str = "mean"
) -> Value:
    classes = ops.checked_indices(shaped(ops.flatten(label), ops.shape(input)[:-1]), ops.dim(input, 1), 1)
    gaps = _hinge(margin - ops.take_along(input, ops.expand_dims(classes, [1]), 1) + input) ** p
    loss = ops.mean(ops.where(ops.one_hot(classes, ops.dim(input, 1)), 0, gaps), [1])
    if weight is not None:
        loss = loss * ops.take(operand(shaped(weight, ops.shape(input)[1:], "the weight"), input.dtype), classes, 0)
    return reduced(loss, reduction)


@composite()
def multi_label_margin_loss(input: Value, label: Value, reduction: str = "mean") -> Value:
    """Each row of `label` lists its classes, up to the first -1."""
    classes, count = ops.cast(shaped(label, ops.shape(input)), INT64), ops.dim(input, -1)
    ops.check(
        ops.reduce("minimum", (classes >= -1) & (classes < count)), ValueError, "a label is not in [-1, {})", count
    )
    is_listed = ops.scan("minimum", classes, -1) >= 0
    is_target = ops.reduce("maximum", ops.one_hot(classes, count) & ops.expand_dims(is_listed, [-1]), [-2], True)
    gaps = _hinge(
        1 - ops.expand_dims(ops.take_along(input, ops.maximum(classes, 0), -1), [-1]) + ops.expand_dims(input, [-2])
    )
    loss = ops.reduce_sum(ops.where(ops.expand_dims(is_listed, [-1]) & ~is_target, gaps, 0), [-2, -1])
    return reduced(loss / ops.count_along(input, [-1]), reduction)


def _triplet(near: Value, far: Value, other: Value | None, margin: float, reduction: str) -> Value:
    if margin < 0:
        raise ValueError(f"the margin must not be negative, but is {margin}")
    return reduced(_hinge(near - (far if other is None else ops.minimum(far, other)) + margin), reduction)


@composite()
def triplet_margin_loss(
    input: Value,
    positive: Value,
    negative: Value,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> Value:
    near, far = (pairwise_distance(input, x, p, epsilon) for x in (positive, negative))
    return _triplet(near, far, pairwise_distance(positive, negative, p, epsilon) if swap else None, margin, reduction)


def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    distance = FUNCTIONS["pairwise_distance"] if distance_function is None else distance_function
    near, far = (call_user(distance, input, x) for x in (positive, negative))
    return on_tensors(_triplet)(near, far, call_user(distance, positive, negative) if swap else None, margin, reduction)


register("triplet_margin_with_distance_loss", triplet_margin_with_distance_loss)


@composite()
def npair_loss(anchor: Value, positive: Value, labels: Value, l2_reg: float = 0.002) -> Value:
    classes = ops.reshape(labels, ops.resolve_shape(ops.shape(labels), [ops.dim(anchor, 0), 1]))
    alike = ops.cast(ops.eq(classes, ops.swap_last(classes)), anchor.dtype)
    targets = alike / ops.reduce_sum(alike, [1], True)
    penalty = ops.mean(ops.reduce_sum(anchor * anchor + positive * positive, [1])) * (0.25 * l2_reg)
    return penalty + cross_entropy(anchor @ ops.swap_last(positive), targets, soft_label=True)
