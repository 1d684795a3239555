"""A leaf that a static function changes before it uses it still gets its gradient from a `backward()` outside."""

import numpy as np
import pytest

import to_static as ts


def clipped(w, x):
    with ts.no_grad():
        w.clip_(-1, 1)
    return (w * w * x).sum()


def through_data(w, x):
    w.data.clip_(-1, 1)
    return (w * w * x).sum()


def through_a_view(w, x):
    with ts.no_grad():
        w[:1].zero_()
    return (w.exp() * x).sum()


def used_before_too(w, x):
    before = (w + x).sum()
    w.set_value(x)
    return before + (w * w).sum()


def on_one_path(w, x):
    if x[0] > 0:
        with ts.no_grad():
            w[0] = 0.5
    return (w * w * x).sum()


def in_a_loop(w, x):
    total = x.sum()
    while w.abs().max() > 0.5:
        with ts.no_grad():
            w.scale_(0.5)
        total = total + (w + x).sum()
    return total + (w * w).sum()


def differentiated_inside_too(w, x):
    before = (w + x).sum()
    w.set_value(x)
    (before + (w * w).sum()).backward()
    return (w * w * w).sum()


@pytest.mark.parametrize(
    "function",
    [clipped, through_data, through_a_view, used_before_too, on_one_path, in_a_loop, differentiated_inside_too],
)
def test_as_in_eager_mode(function):
    found = []
    for run in (function, ts.to_static(function, backend="interpreter")):
        w, history = ts.to_tensor([3.0, -0.25], stop_gradient=False), []
        for x in ([1.0, 2.0], [-1.0, 4.0]):
            run(w, ts.to_tensor(x)).backward()
            history += [w.tolist(), w.grad.tolist()]
            assert w.is_leaf
        found.append(history)
    np.testing.assert_allclose(found[1], found[0], rtol=1e-6)


def test_a_model_that_clips_its_weights_trains():
    class Clipped(ts.nn.Linear):
        def forward(self, x):
            self.weight.data.clip_(-1, 1)
            return super().forward(x)

    model = ts.to_static(Clipped(2, 1))
    model.weight.set_value([[5.0], [0.5]])
    optimizer, x = ts.optimizer.SGD(0.125, parameters=model.parameters()), ts.to_tensor([[1.0, 3.0]])
    assert ts.grad(model(x), model.weight)[0].tolist() == [[1], [3]]
    (model(x) + model(x)).backward()
    optimizer.step()
    assert model.weight.tolist() == [[0.75], [-0.25]]


def test_an_argument_that_begins_to_take_gradients_inside():
    def curvature(x):
        x.stop_gradient = False
        return ts.grad((x**3).sum(), x, create_graph=True)[0].sum()

    compiled, x = ts.to_static(curvature, backend="interpreter"), ts.to_tensor([1.0, 2.0])
    for calls in (1, 2):
        compiled(x).backward()
        assert (x.grad.tolist(), x.stop_gradient, x.is_leaf) == ([6 * calls, 12 * calls], False, True)
