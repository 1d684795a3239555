"""Convolution and sliding windows over images that are `[batch, height, width, channels]`."""

from collections.abc import Sequence

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.indexing import flip, update
from to_static.ir.ops.shapes import full, transpose
from to_static.ir.ops.sizes import Index, as_value, dim, larger, settled, shape
from to_static.ir.primitives import convolution


def conv(
    x: Value, kernel: Value, sizes: Sequence[Index], strides: Sequence[int], dilations: Sequence[int], **how: int
) -> Value:
    """`sizes` is the result's height and width, whose windows must be known to fit."""
    steps = {"strides": tuple(strides), "dilations": tuple(dilations)}
    return bind(convolution.conv, x, kernel, *map(as_value, sizes), **steps, **how)


def spread(x: Value, sizes: Sequence[Index], starts: Sequence[Index], steps: Sequence[int], fill: float = 0) -> Value:
    """A larger image of `fill`, that holds the pixels of `x` from `starts` on, `steps` apart."""
    if tuple(map(settled, sizes)) == shape(x)[1:3]:
        return x
    key = [None, *zip(starts, shape(x)[1:3], steps)]
    return update(full([dim(x, 0), *sizes, dim(x, 3)], fill, x.dtype), key, x)


def transposed_conv(
    y: Value, kernel: Value, sizes: Sequence[Index], strides: Sequence[int], dilations: Sequence[int], **how: int
) -> Value:
    """The adjoint of `conv` in its image, whose height and width are `sizes`."""
    reach = [larger((dim(kernel, axis) - 1) * dilations[axis], 0) for axis in range(2)]
    padded = spread(y, [size + extra for size, extra in zip(sizes, reach)], reach, strides)
    return conv(padded, transpose(flip(flip(kernel, 0), 1), [0, 1, 3, 2]), sizes, (1, 1), dilations, **how)
