"""Rules for convolution."""

from to_static.autograd.rules.table import bilinear, vjp
from to_static.ir import Value, ops
from to_static.ir.primitives import convolution
from to_static.ir.primitives.convolution import Pair


def _image(
    grad: Value, out: Value, x: Value, kernel: Value, *_: Value, strides: Pair, dilations: Pair, **__: int
) -> Value:
    return ops.transposed_conv(grad, kernel, ops.shape(x)[1:3], strides, dilations, absorbing=0)


def _kernel(
    grad: Value, out: Value, x: Value, kernel: Value, *_: Value, strides: Pair, dilations: Pair, **__: int
) -> Value:
    """The batch and the channels change roles, and so do strides and dilations."""
    images, taps = ops.transpose(x, [3, 1, 2, 0]), ops.transpose(grad, [1, 2, 0, 3])
    turned = ops.conv(images, taps, ops.shape(kernel)[:2], dilations, strides, absorbing=1)
    return ops.transpose(turned, [1, 2, 0, 3])


vjp(convolution.conv, _image, _kernel)


def _of_signal(grad: Value, out: Value, x: Value, w: Value, *sizes: Value, **_: int) -> Value:
    return ops.convolve(grad, w, [(0, size) for size in ops.shape(x)], absorbing=0)


vjp(
    convolution.correlate,
    _of_signal,
    lambda grad, out, x, w, *_, **__: ops.correlate(x, grad, ops.shape(w), absorbing=1),
)
bilinear(convolution.conv)
bilinear(convolution.correlate)
