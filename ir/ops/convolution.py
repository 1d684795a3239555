"""Convolution over images that are `[batch, height, width, channels]`, and volumes, which have a depth too."""

import functools
import itertools
from collections.abc import Sequence

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.elementwise import add, mul
from to_static.ir.ops.indexing import flip, gather, positions, take, update
from to_static.ir.ops.shapes import expand_dims, full, move_axis, reshape
from to_static.ir.ops.sizes import Index, as_value, dim, larger, product, settled, shape
from to_static.ir.primitives import convolution


def conv(
    x: Value, kernel: Value, sizes: Sequence[Index], strides: Sequence[int], dilations: Sequence[int], **how: int
) -> Value:
    """`sizes` is the result's height and width, whose windows must be known to fit."""
    if x.ndim == 5:
        return _conv_volumes(x, kernel, sizes, strides, dilations, **how)
    steps = {"strides": tuple(strides), "dilations": tuple(dilations)}
    return bind(convolution.conv, x, kernel, *map(as_value, sizes), **steps, **how)


def _conv_volumes(
    x: Value, kernel: Value, sizes: Sequence[Index], strides: Sequence[int], dilations: Sequence[int], **how: int
) -> Value:
    """Each plane of the result is an image whose channels are those of all the planes that it reads."""
    (batch, _, height, width, channels), (deep, *taps, _, filters) = shape(x), shape(kernel)
    planes = positions([sizes[0], deep], 0) * strides[0] + positions([sizes[0], deep], 1) * dilations[0]
    images = reshape(
        move_axis(take(x, planes, 1), 2, 4), [product([batch, sizes[0]]), height, width, product([deep, channels])]
    )
    flat = reshape(move_axis(kernel, 0, 2), [*taps, product([deep, channels]), filters])
    return reshape(conv(images, flat, sizes[1:], strides[1:], dilations[1:], **how), [batch, *sizes, filters])


def spread(x: Value, sizes: Sequence[Index], starts: Sequence[Index], steps: Sequence[int], fill: float = 0) -> Value:
    """A larger image of `fill`, that holds the pixels of `x` from `starts` on, `steps` apart."""
    if tuple(map(settled, sizes)) == shape(x)[1:-1]:
        return x
    key = [None, *zip(starts, shape(x)[1:-1], steps)]
    return update(full([dim(x, 0), *sizes, dim(x, -1)], fill, x.dtype), key, x)


def transposed_conv(
    y: Value, kernel: Value, sizes: Sequence[Index], strides: Sequence[int], dilations: Sequence[int], **how: int
) -> Value:
    """The adjoint of `conv` in its image, whose height and width are `sizes`."""
    axes = range(len(sizes))
    reach = [larger((dim(kernel, axis) - 1) * dilations[axis], 0) for axis in axes]
    padded = spread(y, [size + extra for size, extra in zip(sizes, reach)], reach, strides)
    turned = move_axis(functools.reduce(flip, axes, kernel), -1, -2)
    return conv(padded, turned, sizes, [1] * len(sizes), dilations, **how)


def sampled(x: Value, taps: Sequence[Sequence[tuple[Value, Value | None]]]) -> Value:
    """Weighted sums of pixels. Each spatial axis has pairs of positions that are in range, and their weights.

    Those have one shape, which begins with the batch, and to which the result adds the channels.
    """
    terms = []
    for corner in itertools.product(*taps):
        places = [place for place, _ in corner]
        pixels = gather(x, [positions([dim(x, 0), *[1] * (places[0].ndim - 1)], 0), *places])
        weights = [expand_dims(weight, [-1]) for _, weight in corner if weight is not None]
        terms.append(functools.reduce(mul, weights) * pixels if weights else pixels)
    return functools.reduce(add, terms)


def cubic_weights(share: Value) -> list[Value]:
    """Of the four pixels around a point that lies this far past the second: Keys' kernel, with a = -0.75."""
    near = [(1.25 * t - 2.25) * t * t + 1 for t in (share, 1 - share)]
    far = [((-0.75 * t + 3.75) * t - 6) * t + 3 for t in (share + 1, 2 - share)]
    return [far[0], *near, far[1]]
