"""Generated matrix products and convolutions, at sizes that reach every kind of block, tail and task."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import to_static as ts
from to_static.executor.cpu.passes.deferral import deferred
from to_static.executor.cpu.runtime import jit

SIZES = st.sampled_from([0, 1, 2, 5, 7, 16, 33, 70, 200, 531])
QUICK = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def specs(arrays, dynamic):
    return [ts.static.InputSpec([None if next(dynamic) else n for n in x.shape], x.dtype) for x in arrays]


@pytest.mark.parametrize("masked", ["", "avx512"])
@QUICK
@given(
    st.tuples(SIZES, SIZES, SIZES),
    st.lists(st.booleans(), min_size=8, max_size=8),
    st.sampled_from([(), (), (3,)]),
    st.sampled_from("fdl"),
)
def test_matrix_products(masked, sizes, flags, batch, dtype):
    (rows, inner, columns), rng = sizes, np.random.default_rng(0)
    shapes = (rows, inner)[:: 1 - 2 * flags[0]], (inner, columns)[:: 1 - 2 * flags[1]]
    a, b = (rng.integers(-4, 5, batch + shape).astype(dtype) for shape in shapes)

    def product(a, b):
        return (a.mT if flags[0] else a) @ (b.mT if flags[1] else b)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TO_STATIC_MASK_FEATURES", masked)
        np.testing.assert_array_equal(
            ts.to_static(product, specs([a, b], iter(flags[2:])), backend="native")(a, b), product(a, b)
        )


@pytest.mark.parametrize("vector_bytes, registers", [(16, 16), (16, 32), (32, 16), (64, 32)])
@pytest.mark.parametrize("rows", range(1, 8))
def test_every_tail_of_every_block_shape(rows, vector_bytes, registers, monkeypatch):
    # The shape of a block follows the CPU's registers, and LLVM splits vectors that this one does not have.
    monkeypatch.setattr(jit.target(), "vector_bytes", vector_bytes)
    monkeypatch.setattr(jit.target(), "registers", registers)
    rng, inputs = np.random.default_rng(0), [ts.static.InputSpec(shape, "float64") for shape in ([rows, 3], [3, None])]
    compiled = ts.to_static(lambda a, b: a @ b, inputs, backend="native")
    for columns in range(100):
        a, b = (rng.integers(1, 9, shape).astype("d") for shape in ((rows, 3), (3, columns)))
        np.testing.assert_array_equal(compiled(a, b), a @ b)


@pytest.mark.parametrize("vector_bytes, registers", [(32, 16), (64, 32)])
@pytest.mark.parametrize("shape, dtype", [((192, 192), "d"), ((531, 203), "d"), ((197, 1100), "f")])
def test_a_matrix_times_its_own_transpose(shape, dtype, vector_bytes, registers, monkeypatch):
    monkeypatch.setattr(jit.target(), "vector_bytes", vector_bytes)
    monkeypatch.setattr(jit.target(), "registers", registers)

    def products(x, y):
        return x @ x.T, x.T @ x + 1, x[::-1] @ x.T, x @ y.T

    x, y = np.random.default_rng(0).integers(-4, 5, (2, *shape)).astype(dtype)
    for got, wanted in zip(ts.to_static(products, backend="native")(x, y), products(x, y)):
        np.testing.assert_array_equal(got, wanted)


@settings(QUICK, max_examples=QUICK.max_examples // 2)
@given(
    st.tuples(*[st.sampled_from([1, 3, 16, 40])] * 3),
    st.tuples(st.integers(7, 30), st.integers(7, 30)),
    st.tuples(*[st.integers(1, 3)] * 4, st.integers(0, 2)),
    st.lists(st.sampled_from([False, False, True]), min_size=8, max_size=8),
)
def test_convolutions_and_their_gradients(counts, image, window, dynamic):
    (batch, channels, filters), (height, width, stride, dilation, padding) = counts, window
    rng = np.random.default_rng(0)
    arrays = [
        rng.integers(-2, 3, shape).astype("d")
        for shape in ((batch, channels, *image), (filters, channels, height, width))
    ]

    def step(x, weight):
        y = ts.nn.functional.conv2d(x, weight, None, stride, padding, dilation)
        return y.detach(), *ts.grad((y * y).sum(), [x, weight])

    tensors = [ts.to_tensor(x, stop_gradient=False) for x in arrays]
    for got, want in zip(ts.to_static(step, specs(arrays, iter(dynamic)), backend="native")(*tensors), step(*tensors)):
        np.testing.assert_array_equal(got.numpy(), want.numpy())


@pytest.mark.parametrize("filters, side", [(37, 5), (70, 20)])
def test_a_large_kernel_on_a_small_image_and_on_a_large_one(filters, side):
    rng = np.random.default_rng(0)
    x, kernel = (rng.integers(-2, 3, shape).astype("f") for shape in ((1, 90, side, side), (filters, 90, 3, 3)))

    def both(x, kernel):
        return ts.nn.functional.conv2d(x, kernel), kernel.transpose([2, 3, 1, 0]).clone()

    result, turned = ts.to_static(both, backend="native")(ts.to_tensor(x), ts.to_tensor(kernel))
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    np.testing.assert_array_equal(result.numpy(), np.einsum("nihwab,oiab->nohw", windows, kernel))
    np.testing.assert_array_equal(turned.numpy(), kernel.transpose(2, 3, 1, 0))


RECURRENCES = {
    "rows": lambda w, h: h @ w[0],
    "twice": lambda w, h: np.tanh(h @ w[0]) @ w[0].T + h @ w[1],
    "columns": lambda w, h: (w[0] @ h.T).T,
    "vector": lambda w, h: h + w[1] @ h[0],
    "outer": lambda w, h: h * (w[0] * (h[0][:, None] * h[-1])).sum(0),
}


@pytest.mark.parametrize("batch", [1, 7])
@pytest.mark.parametrize("recurrence", RECURRENCES)
def test_weight_gradients_summed_over_any_number_of_trips(recurrence, batch):
    step, rng = RECURRENCES[recurrence], np.random.default_rng(0)
    w, direction, h = rng.normal(0, 0.2, (2, 16, 16)), rng.normal(size=(2, 16, 16)), rng.normal(size=(batch, 16))

    def loss(w, h, trips):
        while trips > 0:
            h, trips = h + 0.01 * np.tanh(step(w, h)), trips - 1
        return (h * h).sum()

    compiled = ts.value_and_grad(ts.to_static(loss, backend="native"))
    for trips in np.array([0, 1, 35, 36, 37, 256, 257, 600]):
        # A complex step gives the slope with no cancellation.
        slope = loss(w + 1e-30j * direction, h, trips).imag * 1e30
        assert (compiled(w, h, trips)[1] * direction).sum() == pytest.approx(slope, rel=1e-9)


def test_a_weight_gradient_is_deferred_only_in_the_backward_loop():
    def loss(w, h):
        total = np.zeros_like(w)
        for _ in range(1000):
            h = np.tanh(h @ w)
            total += h.T @ h
        return total.sum()

    program = ts.value_and_grad(loss).get_concrete_program(np.eye(16), np.ones((2, 16))).main_program
    flushes = [op for op in deferred(program).block.walk() if op.primitive.name == "if"]
    assert [op.location.is_backward for op in flushes] == [True]
