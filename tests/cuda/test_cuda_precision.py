"""Which functions `auto_cast` runs in half precision: those of Paddle's lists. And how numbers are rounded to it."""

import numpy as np
import pytest

import to_static as ts


def dtypes(x):
    product = x @ x
    return [y.dtype.name for y in (product, product.tanh(), product.exp(), product + x)]


def test_cuda_auto_cast(gpu_tensors):
    x, static = ts.ones([2, 2]), ts.to_static(dtypes)
    for options, expected in [
        ({"enable": False}, ["float32"] * 4),
        ({}, ["float16", "float16", "float32", "float32"]),
        ({"dtype": "bfloat16", "custom_white_list": ["elementwise_add"]}, ["bfloat16"] * 2 + ["float32", "bfloat16"]),
        ({"custom_black_list": {"matmul_v2"}}, ["float32"] * 4),
        ({"level": "O2", "use_promote": False}, ["float16"] * 4),
    ]:
        with ts.amp.auto_cast(**options):
            assert dtypes(x) == static(x) == expected


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_cuda_mixed_precision_step(level, gpu_tensors):
    layer = ts.nn.Linear(2, 1, ts.nn.initializer.Constant(1.0), False)
    layer, optimizer = ts.amp.decorate(layer, ts.optimizer.SGD(0.25, layer.parameters()), level)
    scaler = ts.amp.GradScaler(init_loss_scaling=2.0**15)

    @ts.to_static
    def step(x):
        with ts.amp.auto_cast(level=level):
            loss = layer(x).sum()
        scaler.scale(loss).backward()
        scaler.minimize(optimizer)
        optimizer.clear_grad()

    # The first gradient, 2 ** 16, is too large for float16.
    for expected in ([[1], [1]], [[0.75], [0.5]]):
        step(ts.to_tensor([[1.0, 2.0]]))
        np.testing.assert_array_equal(layer.weight.numpy(), expected)
    assert layer.weight.dtype == {"O1": ts.float32, "O2": ts.float16}[level]


@pytest.mark.filterwarnings("ignore:overflow")
def test_cuda_rounding_to_16_bits_is_numpys(cupy):
    """On and beside each kind of tie: normal, subnormal, and with infinity."""

    def rounded(x):
        return x.astype("float16"), x.astype(ts.bfloat16), np.cumsum(x[None], 0).astype("float16")

    ties = np.array([1 + 2.0**-11, 1 + 3 * 2.0**-11, 1 + 2.0**-8, 65520, 2.0**-25, 3 * 2.0**-25, 1e-60, 1e60, 0])
    x = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [np.inf]])
    x = np.concatenate([x, -x])
    for got, want in zip(ts.to_static(rounded)(cupy.asarray(x)), rounded(x), strict=True):
        np.testing.assert_array_equal(got.get().view("u2"), want.view("u2"))
