"""Loops over time that threads share by the rows of a batch, and those that only look as if they could be."""

import numpy as np
import pytest

import to_static as ts
from tests import sharing
from tests.sampling import some
from to_static.executor.cpu.passes import batch_tiles

STEPS = 40


@pytest.fixture(autouse=True)
def short_loops_are_shared(monkeypatch):
    monkeypatch.setattr(batch_tiles, "LEAST_SHARED", 1)


def plain(h, x, w, t):
    return np.tanh(h @ w + x[t])


def gated(h, x, w, t):
    both = np.concatenate([h @ w, x[t] @ w.T], 1)
    return np.tanh(both[:, ::2]) * both[:, 1::2] + w[0]


def normalised(h, x, w, t):
    y = h @ w + x[t]
    return (y - y.mean(1, keepdims=True)) / (1 + np.abs(y).max(1, keepdims=True))


def in_heads(h, x, w, t):
    heads = (h @ w).reshape(len(h), 4, -1)
    return np.tanh(heads.transpose(0, 2, 1).reshape(h.shape) + np.sin(0.3 * t))


def centred_over_the_batch(h, x, w, t):
    y = h @ w + x[t]
    return np.tanh(y - y.mean(0))


def reversed_rows(h, x, w, t):
    return np.tanh(h @ w + x[t])[::-1]


def attending(h, x, w, t):
    y = np.tanh(h @ w)
    return 0.1 * (y @ y.T) @ x[t]


def with_first_row(h, x, w, t):
    return np.tanh(h @ w + h[0])


def regrouped(h, x, w, t):
    return np.tanh(h @ w + x[t]).T.reshape(h.shape)


INDEPENDENT = [plain, gated, normalised, in_heads]
MIXING = [centred_over_the_batch, reversed_rows, attending, with_first_row, regrouped]


def over_time(step):
    def run(h, x, w):
        outputs, clock = np.zeros(x.shape), 1.0
        for t in range(STEPS):
            h = step(h, x, w, t) * clock
            outputs[t] = h + 0.5 * outputs[max(t - 1, 0)]
            clock = 0.9 * clock + 0.09
        return np.sin(outputs).sum() + (h * x[0]).sum() + clock

    return run


def arguments(rows):
    rng = np.random.default_rng(rows)
    # A square state has two axes that could be taken for the batch.
    return rng.normal(size=(rows, 16)), rng.normal(size=(STEPS, rows, 16)), rng.normal(size=(16, 16)) / 8


@pytest.mark.parametrize("rows", some([16, 20, 64], 3))
@pytest.mark.parametrize("step", INDEPENDENT + MIXING)
def test_values_and_gradients(step, rows):
    run, given = over_time(step), arguments(rows)
    compiled = ts.value_and_grad(ts.to_static(run, backend="native"), argnums=(0, 1, 2))
    value, gradients = compiled(*given)
    np.testing.assert_allclose(value, run(*given), rtol=1e-11)
    for k, gradient in enumerate(gradients):
        nudge = np.random.default_rng(k).normal(size=gradient.shape) * 1e-7
        up, down = (run(*given[:k], given[k] + sign * nudge, *given[k + 1 :]) for sign in (1, -1))
        np.testing.assert_allclose((gradient * nudge).sum(), (up - down) / 2, rtol=1e-5, atol=1e-12)
    assert ("shared among threads: 2" in compiled.explain(*given)) == (step in INDEPENDENT)
    with sharing.without_workers():
        np.testing.assert_array_equal(compiled(*given)[1][2], gradients[2])


def test_a_list_of_states_is_whole():
    def states(h, x, w):
        found = []
        for t in range(STEPS):
            found.append(h := plain(h, x, w, t))
        return np.stack(found), found[-2]

    for found, expected in zip(ts.to_static(states, backend="native")(*arguments(16)), states(*arguments(16))):
        np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("layer", some([ts.nn.LSTM, ts.nn.GRU, ts.nn.SimpleRNN], 3))
def test_recurrent_layers_match_eager_mode(layer):
    ts.seed(0)
    model = layer(3, 16, direction="bidirect")
    x, lengths = ts.randn([16, STEPS, 3]), ts.to_tensor(np.arange(16) % STEPS + 1)

    def gradients(x):
        return ts.grad(model(x, sequence_length=lengths)[0].square().sum(), model.parameters())

    compiled = ts.to_static(gradients, backend="native")
    for found, expected in zip(compiled(x), gradients(x), strict=True):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=1e-3, atol=1e-4)
    assert "its gradient" in compiled.explain(x)
