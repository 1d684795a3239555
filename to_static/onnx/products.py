"""The products and determinants that a runtime's MatMul, Conv and Det cannot give."""

from collections.abc import Callable

import numpy as np

from to_static.ir import Primitive, Value, bind, ops
from to_static.ir.primitives import convolution, linalg
from to_static.ir.types import BOOL, FLOAT32, FLOAT64, INT64, is_float

Product = Callable[[Value, Value], Value]


def _multiplied(product: Product, a: Value, b: Value, absorbing: int | None) -> Value:
    """The zeros of factor number `absorbing` give zero even against infinity or NaN."""
    if a.dtype == BOOL:
        return product(ops.cast(a, INT64), ops.cast(b, INT64)) > 0
    result = product(a, b)
    if absorbing is None or not is_float(a.dtype):
        return result

    def mended() -> list[Value]:
        factors = [a, b]
        is_finite = ops.is_finite(factors[1 - absorbing])
        spoiling = [ops.cast(ops.ne(x, 0) if k == absorbing else ~is_finite, a.dtype) for k, x in enumerate(factors)]
        factors[1 - absorbing] = ops.where(is_finite, factors[1 - absorbing], 0)
        return [ops.where(product(*spoiling) > 0, result, product(*factors))]

    return ops.reshape(
        ops.cond(ops.reduce("maximum", ops.isnan(result)), mended, lambda: [result])[0], ops.shape(result)
    )


def _matmul(a: Value, b: Value, absorbing: int | None = None) -> Value:
    return _multiplied(lambda a, b: bind(linalg.matmul, a, b), a, b, absorbing)


def _conv(
    x: Value,
    kernel: Value,
    *counts: Value,
    strides: convolution.Pair,
    dilations: convolution.Pair,
    absorbing: int | None = None,
) -> Value:
    def product(x: Value, kernel: Value) -> Value:
        if x.dtype == FLOAT32:
            return bind(convolution.conv, x, kernel, *counts, strides=strides, dilations=dilations)
        places = [ops.dim(x, 0), *(ops.settled(count) for count in counts)]
        rows, (height, width, inputs, outputs) = ops.product(places), ops.shape(kernel)

        def add_tap(k: Value, total: Value) -> list[Value]:
            tap = [k // width, k % width]
            spans = [(at * gap, count, step) for at, gap, count, step in zip(tap, dilations, places[1:], strides)]
            window = ops.reshape(ops.read(x, [None, *spans]), [rows, inputs])
            return [ops.reshape(total, [rows, outputs]) + bind(linalg.matmul, window, ops.read(kernel, tap))]

        (total,) = ops.repeat(height * width, [ops.full([rows, outputs], 0, x.dtype)], add_tap)
        return ops.reshape(total, [*places, outputs])

    return _multiplied(product, x, kernel, absorbing)


def _determinant(a: Value) -> Value:
    """As NumPy finds it: by elimination in float64, with a sum of the pivots' logarithms."""
    *batch, size, _ = ops.shape(a)
    count, rows = ops.product(batch), ops.iota(size)

    def eliminate(k: Value, matrices: Value, sign: Value, logarithm: Value) -> list[Value]:
        matrices = ops.reshape(matrices, [count, size, size])
        best = ops.arg_extreme("maximum", ops.where(rows < k, -1, ops.abs(ops.read(matrices, [None, None, k]))), -1)
        pivot_row = ops.gather(matrices, [ops.iota(count), best])
        pivot = ops.read(pivot_row, [None, k])
        # Row `k` takes the pivot row's place. The rows up to `k` are not read again.
        is_best = ops.eq(ops.expand_dims(rows, [0, 2]), ops.expand_dims(best, [1, 2]))
        matrices = ops.where(is_best, ops.read(matrices, [None, (k, 1, 1)]), matrices)
        divisor = ops.expand_dims(ops.where(ops.eq(pivot, 0), np.inf, pivot), [1, 2])
        return [
            matrices - ops.read(matrices, [None, None, (k, 1, 1)]) / divisor * ops.expand_dims(pivot_row, [1]),
            ops.reshape(sign, [count]) * ops.sign(ops.where(ops.eq(best, k), pivot, -pivot)),
            ops.reshape(logarithm, [count]) + ops.log(ops.abs(pivot)),
        ]

    start = [ops.reshape(ops.cast(a, FLOAT64), [count, size, size]), *(ops.full([count], n, FLOAT64) for n in (1, 0))]
    _, sign, logarithm = ops.repeat(size, start, eliminate)
    return ops.cast(ops.reshape(sign, batch) * ops.exp(ops.reshape(logarithm, batch)) + 0, a.dtype)


PRODUCTS: dict[Primitive, Callable[..., Value]] = {
    linalg.matmul: _matmul,
    convolution.conv: _conv,
    linalg.det: _determinant,
}
