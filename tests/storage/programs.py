"""Functions and models to save and export, each with its specs and calls of three sizes."""

import runpy
from pathlib import Path

import numpy as np

import to_static as ts
from to_static import nn
from to_static.static import InputSpec

EXAMPLES = Path(__file__).parents[2] / "examples"
rng = np.random.default_rng(0)


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def floats(*shape):
    return rng.standard_normal(shape).astype("float32")


def collatz_roots(a):
    x, steps = np.ones_like(a), 0
    while np.abs(x * x - a).max() > 1e-12:
        if steps % 2 and x.mean() > 3:
            x[::2] = (2 * x[::2] + a[::2] / x[::2]) / 3
        else:
            x = (x + a / x) / 2
        steps += 1
    return x.var(), x, steps


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(3, 4, 2, "bidirect"), nn.Linear(8, 2)

    def forward(self, x):
        outputs, (hidden, _) = self.lstm(x)
        return self.head(outputs), hidden


class Greedy(nn.Layer):
    """It stops when a token comes up for the second time."""

    def __init__(self):
        super().__init__()
        self.embed, self.cell, self.head = (
            nn.Embedding(30, 8, weight_attr=nn.initializer.Normal(0, 3)),
            nn.GRUCell(8, 8),
            nn.Linear(8, 30),
        )

    def forward(self, prompt):
        state, token, tokens = self.embed(prompt).mean(0, keepdim=True), prompt[-1:], []
        seen = ts.zeros([30], "int64")
        for _ in range(40):
            state, _ = self.cell(self.embed(token), state)
            token = self.head(state).argmax(-1)
            if seen[token]:
                break
            seen[token] = 1
            tokens.append(token)
        return ts.concat(tokens)


def integers(count, high):
    return rng.integers(0, high, count)


def cnn():
    return (
        example("digits")["network"](),
        [InputSpec([None, 1, 8, 8], name="images")],
        [(floats(n, 1, 8, 8),) for n in (1, 3, 8)],
    )


def lstm():
    return Tagger(), [InputSpec([None, None, 3])], [(floats(*sizes, 3),) for sizes in ((1, 1), (2, 7), (5, 20))]


def greedy():
    return Greedy(), [InputSpec([None], "int64", "prompt")], [(integers(n, 30),) for n in (1, 4, 9)]


def numpy_while():
    return collatz_roots, [InputSpec([None], "float64", "a")], [(rng.uniform(1, 40, n),) for n in (1, 4, 30)]


def neural_ode():
    return example("neural_ode")["NeuralODE"](1e-3), [InputSpec([None, 2]), 4], [(floats(n, 2), 4) for n in (1, 2, 5)]


def seq2seq():
    return example("seq2seq")["Sorter"](), [InputSpec([None], "int64")], [(integers(n, 10),) for n in (1, 3, 6)]


def mixture_of_experts():
    return example("mixture_of_experts")["Mixture"](), [InputSpec([None, 1])], [(floats(n, 1),) for n in (1, 5, 50)]


def gpt2():
    module, specs = example("gpt2"), [InputSpec([None], "int64"), InputSpec([], "int64")]
    return module["GPT2"](module["TINY"]), specs, [(integers(n, 99), np.array(5)) for n in (1, 3, 12)]


MODELS = cnn, lstm, greedy, numpy_while, neural_ode, seq2seq, mixture_of_experts, gpt2


def built(make):
    """The model, its specs, its calls, and what it gives for each when run as plain Python."""
    ts.seed(0)
    model, specs, calls = make()
    if isinstance(model, nn.Layer):
        model.eval()
        calls = [[ts.to_tensor(x) if isinstance(x, np.ndarray) else x for x in call] for call in calls]
    return model, specs, calls, [model(*call) for call in calls]


def assert_close(got, want):
    got, want = ([np.asarray(x) for x in (item if isinstance(item, list | tuple) else [item])] for item in (got, want))
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-5, strict=True)
