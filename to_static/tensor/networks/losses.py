"""Losses, with Paddle's arguments."""

import math
from collections.abc import Sequence

from to_static.ir import INT64, Value, ops
from to_static.tensor.wrapping import axis_of, composite, in_float32, operand, promoted


def reduced(loss: Value, reduction: str, weights: Value | None = None) -> Value:
    """With `weights`, a mean divides by their sum."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if reduction == "mean" and weights is not None:
        total = ops.reduce_sum(weights)
        return ops.reduce_sum(loss) / ops.where(ops.eq(total, 0), 1, total)
    return loss if reduction == "none" else ops.mean(loss) if reduction == "mean" else ops.reduce_sum(loss)


def shaped(label: Value, sizes: Sequence[ops.Index], what: str = "the label") -> Value:
    message = f"{what} has shape {ops.shape_template(ops.shape(label))}, but {ops.shape_template(sizes)} is needed"
    return ops.require_shape(label, sizes, message, *ops.shape(label), *sizes)


def _difference(input: Value, label: Value) -> Value:
    return ops.sub(*promoted(input, label))


composite("square_error_cost")(lambda input, label: _difference(input, label) ** 2)
composite("mse_loss")(lambda input, label, reduction="mean": reduced(_difference(input, label) ** 2, reduction))
composite("l1_loss")(lambda input, label, reduction="mean": reduced(ops.abs(_difference(input, label)), reduction))


@composite()
def smooth_l1_loss(
    input: Value, label: Value, reduction: str = "mean", delta: float = 1.0, is_huber: bool = True
) -> Value:
    gap = ops.abs(_difference(input, label))
    loss = ops.where(gap <= delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta))
    return reduced(loss if is_huber else loss / delta, reduction)


@composite()
def kl_div(input: Value, label: Value, reduction: str = "mean", log_target: bool = False) -> Value:
    x, y = promoted(input, label)
    loss = ops.exp(y) * (y - x) if log_target else ops.where(y <= 0, 0, y * (ops.log(y) - x))
    if reduction == "batchmean":
        return ops.reduce_sum(loss) / ops.count_along(x, [0][: x.ndim])
    return reduced(loss, reduction)


@composite()
def binary_cross_entropy(input: Value, label: Value, weight: Value | None = None, reduction: str = "mean") -> Value:
    x, y = promoted(input, shaped(label, ops.shape(input)))
    ops.check(ops.reduce("minimum", (x >= 0) & (x <= 1)), ValueError, "the input must be probabilities, from 0 to 1")
    loss = (y - 1) * ops.maximum(ops.log1p(-x), -100) - y * ops.maximum(ops.log(x), -100)
    return reduced(loss if weight is None else loss * ops.cast(weight, x.dtype), reduction)


@composite()
def binary_cross_entropy_with_logits(
    logit: Value, label: Value, weight: Value | None = None, reduction: str = "mean", pos_weight: Value | None = None
) -> Value:
    x, y = promoted(logit, shaped(label, ops.shape(logit)))
    surprise = in_float32(lambda x: ops.softplus(-x), x)
    loss = (1 - y) * x + (surprise if pos_weight is None else surprise * (1 + (ops.cast(pos_weight, x.dtype) - 1) * y))
    return reduced(loss if weight is None else loss * ops.cast(weight, x.dtype), reduction)


@composite()
def label_smooth(label: Value, prior_dist: Value | None = None, epsilon: float = 0.1) -> Value:
    prior = 1 / ops.count_along(label, [-1]) if prior_dist is None else ops.cast(prior_dist, label.dtype)
    return (1 - epsilon) * label + epsilon * prior


def _classes(label: Value, scores: Value, ignore_index: int) -> tuple[Value, Value]:
    """Each label as a boolean row, and whether it counts. The classes are the last axis of `scores`."""
    if label.dtype.kind not in "iu":
        raise TypeError(f"labels must be integers, not {label.dtype}; pass soft_label=True for probabilities")
    label, count = ops.cast(shaped(label, ops.shape(scores)[:-1]), INT64), ops.dim(scores, -1)
    counts = ops.ne(label, ignore_index)
    wrong = counts & ((label < 0) | (label >= count))
    worst = ops.reduce("maximum", ops.where(wrong, label, -(2**63)))
    ops.check(~ops.reduce("maximum", wrong), ValueError, "the label {} is not in [0, {})", worst, count)
    return ops.one_hot(label, count), counts


def _negative_log_likelihood(
    logs: Value, label: Value, weight: Value | None, ignore_index: int, smoothing: float = 0
) -> tuple[Value, Value]:
    """The loss at each label, and the weight that it has in a mean."""
    chosen, counts = _classes(label, logs, ignore_index)
    loss, weights = -ops.reduce_sum(ops.where(chosen, logs, 0), [-1]), ops.cast(counts, logs.dtype)
    if smoothing:
        loss = (1 - smoothing) * loss - smoothing * ops.mean(logs, [-1])
    if weight is not None:
        weight = ops.cast(shaped(weight, ops.shape(logs)[-1:], "the weight"), logs.dtype)
        weights *= (1 - smoothing) * ops.reduce_sum(ops.where(chosen, weight, 0), [-1]) + smoothing * ops.mean(weight)
    return ops.where(counts, loss if weight is None else loss * weights, 0), weights


@composite()
def nll_loss(
    input: Value, label: Value, weight: Value | None = None, ignore_index: int = -100, reduction: str = "mean"
) -> Value:
    if input.ndim < 2:
        raise ValueError("the input must have a batch axis and then the classes")
    if label.ndim == input.ndim == 2:
        label = ops.flatten(shaped(label, [ops.dim(input, 0), 1]))
    loss, weights = _negative_log_likelihood(ops.move_axis(input, 1, -1), label, weight, ignore_index)
    return reduced(loss, reduction, weights)


@composite()
def cross_entropy(
    input: Value,
    label: Value,
    weight: Value | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
) -> Value:
    """A label is a class, with or without an axis of size 1, or with `soft_label` a probability for each class."""
    along, keeps_axis = axis_of(axis, input.ndim), label.ndim == input.ndim
    label = ops.move_axis(label, along, -1) if keeps_axis else label

    def compute(x: Value) -> Value:
        x = ops.move_axis(x, along, -1)
        logs, weights = ops.log_softmax(x, [x.ndim - 1]) if use_softmax else ops.log(x), None
        if soft_label or (label_smoothing and label.dtype.kind not in "iu"):
            target = ops.cast(shaped(label, ops.shape(x)), x.dtype)
            target = (1 - label_smoothing) * target + label_smoothing / ops.count_along(x, [-1])
            loss = -ops.reduce_sum(ops.scale(target, logs), [-1])
            if weight is not None:
                weights = ops.reduce_sum(target * ops.cast(weight, x.dtype), [-1])
                loss = loss * weights
        else:
            rows, has_spare_axis = ops.shape(x)[:-1], keeps_axis and label.dtype.kind in "iu"
            classes = ops.reshape(shaped(label, [*rows, 1]), rows) if has_spare_axis else label
            loss, weights = _negative_log_likelihood(logs, classes, weight, ignore_index, label_smoothing)
            # In Paddle, labels that a negative `ignore_index` leaves out still count in an unweighted mean.
            weights = None if ignore_index < 0 and weight is None else weights
        return reduced(ops.expand_dims(loss, [along]) if keeps_axis else loss, reduction, weights)

    return in_float32(compute, input)


@composite()
def softmax_with_cross_entropy(
    logits: Value,
    label: Value,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Value | tuple[Value, Value]:
    """It is always computed in the stable way."""
    along = axis_of(axis, logits.ndim)
    label = label if label.ndim == logits.ndim else ops.expand_dims(label, [along])
    loss = cross_entropy(logits, label, None, ignore_index, "none", soft_label, axis)
    return (loss, in_float32(ops.softmax, logits, [along])) if return_softmax else loss


@composite()
def log_loss(input: Value, label: Value, epsilon: float = 1e-4) -> Value:
    x, y = promoted(input, label)
    return -y * ops.log(x + epsilon) - (1 - y) * ops.log(1 - x + epsilon)


@composite()
def sigmoid_focal_loss(
    logit: Value,
    label: Value,
    normalizer: Value | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
) -> Value:
    x, y = promoted(logit, label)
    chance = in_float32(ops.sigmoid, x)
    loss = binary_cross_entropy_with_logits(x, y, None, "none") * (alpha * y + (1 - alpha) * (1 - y))
    loss = loss * ops.power(chance * (1 - y) + (1 - chance) * y, operand(gamma, x.dtype))
    return reduced(loss if normalizer is None else loss / operand(normalizer, x.dtype), reduction)


@composite()
def dice_loss(input: Value, label: Value, epsilon: float = 1e-5) -> Value:
    rows = ops.shape(input)[:-1]
    chosen = ops.cast(_classes(ops.reshape(shaped(label, [*rows, 1]), rows), input, -(2**63))[0], input.dtype)
    common, both = (ops.reduce_sum(x, range(1, input.ndim)) for x in (input * chosen, input + chosen))
    return ops.mean(1 - 2 * common / (both + epsilon))


@composite()
def poisson_nll_loss(
    input: Value,
    label: Value,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: str = "mean",
) -> Value:
    x, y = promoted(input, shaped(label, ops.shape(input)))
    loss = ops.exp(x) - y * x if log_input else x - y * ops.log(x + epsilon)
    if full:
        loss = loss + ops.where(y > 1, y * ops.log(y) - y + 0.5 * ops.log(2 * math.pi * y), 0)
    return reduced(loss, reduction)


@composite()
def gaussian_nll_loss(
    input: Value, label: Value, variance: Value, full: bool = False, epsilon: float = 1e-6, reduction: str = "mean"
) -> Value:
    x, y, spread = promoted(input, label, variance if variance.ndim == input.ndim else ops.expand_dims(variance, [-1]))
    ops.check(ops.reduce("minimum", spread >= 0), ValueError, "a variance must not be negative")
    spread = spread + ops.stop_gradient(ops.maximum(spread, epsilon) - spread)
    return reduced(0.5 * (ops.log(spread) + (x - y) ** 2 / spread + math.log(2 * math.pi) * full), reduction)


@composite()
def ctc_loss(
    log_probs: Value,
    labels: Value,
    input_lengths: Value,
    label_lengths: Value,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Value:
    """`log_probs` is `[time, batch, classes]`, and goes through a softmax. `norm_by_times` scales only the gradient."""
    if log_probs.ndim != 3 or labels.ndim != 2:
        raise ValueError("log_probs must be [time, batch, classes], and labels [batch, longest label]")
    count, batch, classes = ops.shape(log_probs)
    frames, lengths = (ops.cast(shaped(x, [batch], "a length"), INT64) for x in (input_lengths, label_lengths))
    fits = (frames >= 0) & (frames <= count) & (lengths >= 0) & (lengths <= ops.dim(labels, 1))
    ops.check(ops.reduce("minimum", fits), ValueError, "a length is negative, or longer than what was given")
    is_used = ops.iota(ops.dim(labels, 1)) < ops.expand_dims(lengths, [1])
    labels = ops.where(is_used, ops.cast(shaped(labels, [batch, ops.dim(labels, 1)]), INT64), blank)
    fits = ops.reduce("minimum", (labels >= 0) & (labels < classes)) & (0 <= blank) & (blank < classes)
    ops.check(fits, ValueError, "a label or the blank is not in [0, {})", classes)

    def compute(x: Value) -> Value:
        loss = -ops.alignment_likelihood(ops.log_softmax(x, [2]), labels, frames, lengths, blank)
        loss = ops.where(ops.is_infinite(loss), 0, loss) if zero_infinity else loss
        if norm_by_times:
            change = ops.where(ops.is_finite(loss), loss - ops.stop_gradient(loss), 0)
            loss = ops.stop_gradient(loss) + change / ops.cast(ops.maximum(frames, 1), x.dtype)
        return reduced(loss / ops.cast(lengths, x.dtype) if reduction == "mean" else loss, reduction)

    return in_float32(compute, log_probs)
