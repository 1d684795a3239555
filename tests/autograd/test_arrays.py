"""`value_and_grad` where arrays and Tensors meet."""

import numpy as np
import pytest

import to_static as ts

X = np.array([0.5, 1.0])
SLOPE = 1 - np.tanh(X) ** 2


@pytest.fixture(autouse=True)
def _interpreted(monkeypatch):
    monkeypatch.setenv("TO_STATIC_BACKEND", "interpreter")


def gradient(function, x=X):
    return np.asarray(ts.value_and_grad(function)(x)[1])


WAYS_OUT = {
    "numpy": lambda t: t.numpy().sum(),
    "item": lambda t: t.sum().item(),
    "float": lambda t: float(t.sum()),
    "asarray": lambda t: np.asarray(t).sum(),
    "ufunc": lambda t: np.positive(t).sum(),
    "tolist": lambda t: sum(t.tolist()),
    "to_tensor": lambda t: ts.to_tensor(t).sum(),
    "full": lambda t: ts.full([1], t.sum(), "float64").sum(),
}


@pytest.mark.parametrize("way", WAYS_OUT)
@pytest.mark.parametrize("stop_gradient", [True, False])
def test_a_term_survives_conversion(way, stop_gradient):
    leave = WAYS_OUT[way]
    np.testing.assert_allclose(gradient(lambda x: leave(ts.tanh(ts.to_tensor(x, stop_gradient=stop_gradient)))), SLOPE)


def test_a_term_survives_a_layer():
    layer = ts.nn.Linear(2, 3)
    found = gradient(lambda x: layer(ts.to_tensor(x, "float32")).numpy().sum())
    np.testing.assert_allclose(found, layer.weight.numpy().sum(1), rtol=1e-5)


def test_tensor_gradients_still_end_at_an_array():
    def scaled(t):
        return (t * ts.to_tensor(t.numpy())).sum()

    def inner(x):
        t = ts.to_tensor(x, stop_gradient=False)
        return ts.grad(scaled(t), t, create_graph=True)[0].numpy().sum()

    t = ts.to_tensor(X, stop_gradient=False)
    ts.to_static(scaled)(t).backward()
    np.testing.assert_array_equal(t.grad.numpy(), X)
    value, slope = ts.value_and_grad(inner)(X)
    assert (value, slope.tolist()) == (X.sum(), [1, 1])


def test_detach_and_no_grad_stop_tensors():
    def function(x):
        t = ts.to_tensor(x)
        with ts.no_grad():
            weight = ts.tanh(t)
        return (weight * t.detach() * t).numpy().sum()

    np.testing.assert_allclose(gradient(function), np.tanh(X) * X)


def test_no_grad_stops_arrays_and_numbers():
    def function(x):
        view, kept = x[::-1], x * 1
        with ts.no_grad():
            weight, first, copy = np.tanh(view)[::-1], x[0], x.copy()
            kept[1] = x[0]
            inner = ts.value_and_grad(lambda y: (y * y).sum())(x)
            with ts.enable_grad():
                followed = x * 2
        return (weight * x + copy + view + kept + followed + inner[1]).sum() + first + inner[0]

    np.testing.assert_allclose(gradient(function), np.tanh(X) + [4, 3])


def test_a_loop_under_no_grad_keeps_the_gradient_of_what_it_leaves_alone():
    def function(x):
        y, best = x * 1, x[0]
        with ts.no_grad():
            while y[0] < 3:
                y[0] += 1
                best = y[0] if y[0] > 9 else best
        return y.sum() + best

    assert gradient(function).tolist() == [1, 1]


class CubeRoot(ts.autograd.PyLayer):
    @staticmethod
    def forward(ctx, a, tolerance=1e-13):
        low, high = a * 0, a * 0 + 10
        for _ in range(60):
            middle = np.round((low + high) / 2 / tolerance) * tolerance
            low, high = np.where(middle**3 > a, low, middle), np.where(middle**3 > a, middle, high)
        ctx.save_for_backward(low)
        return low

    @staticmethod
    def backward(ctx, grad):
        return grad / (3 * ctx.saved_tensor()[0] ** 2)


class Reversed(ts.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, factor=lambda: 1):
        return x * factor()

    @staticmethod
    def backward(ctx, grad):
        return -grad


def test_a_pylayer_on_arrays_to_second_order():
    first = ts.value_and_grad(lambda x: CubeRoot.apply(x[::-1], 1e-13).sum())
    np.testing.assert_allclose(first(X)[1], X ** (-2 / 3) / 3)
    np.testing.assert_allclose(gradient(lambda x: first(x)[1].sum()), -2 / 9 * X ** (-5 / 3))


@pytest.mark.parametrize("convert", [lambda x: x, ts.to_tensor, np.sum, lambda x: float(x.sum())])
def test_a_pylayer_on_anything(convert):
    def function(x):
        y = Reversed.apply(convert(x))
        return y if isinstance(y, float) else y.sum()

    assert gradient(function).tolist() == [-1, -1]


def test_a_pylayer_that_hides_an_input_is_refused():
    with pytest.raises(ts.ConversionError, match="gives no gradient"):
        gradient(lambda x: Reversed.apply(x, lambda: x[0] * 2 + total).sum() if (total := x.sum()) else 0.0)
