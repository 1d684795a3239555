"""Training steps inside static functions do what they do eagerly."""

import copy

import numpy as np
import pytest

import to_static as ts
from tests.sampling import in_turns
from to_static import nn
from to_static.nn import functional as F

X = np.random.default_rng(0).standard_normal((6, 4)).astype("float32")


def plain(model, optimizer, x):
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    return loss


def clears_first(model, optimizer, x):
    optimizer.clear_grad()
    (loss := model(x).abs().sum()).backward()
    optimizer.step()
    return loss.item()


def accumulates(model, optimizer, x):
    for part in x.split(2):
        (loss := model(part).sum()).backward()
    if x[0, 0] > 0:
        optimizer.step()
        optimizer.clear_grad()
    return loss


def many_steps(model, optimizer, x):
    losses = []
    for k in range(20):
        losses.append(plain(model, optimizer, x * (1 + k / 20)).detach())
    return ts.stack(losses).sum()


def until_small(model, optimizer, x):
    steps = 0
    while plain(model, optimizer, x) > 0.05 and steps < 30:
        steps += 1
    return steps


def clips_in_place(model, optimizer, x):
    (model(x).sum() * 50 + sum(p.square().sum() for p in model.parameters())).backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    nn.utils.clip_grad_value_(model.parameters(), 0.1)
    optimizer.step()
    model.clear_gradients(False)
    return norm


def by_hand(model, optimizer, x):
    F.l1_loss(model(x), x[:, :2]).backward()
    with ts.no_grad():
        for parameter in model.parameters():
            if parameter.grad is not None:
                parameter.subtract_(0.1 * parameter.grad)
                parameter.clear_grad()
    return model[0].bias.sum()


def penalizes_the_gradient(model, optimizer, x):
    x = x.detach()
    x.stop_gradient = False
    (slope,) = ts.grad(model(x).sum(), x, create_graph=True)
    slope.square().sum().backward()
    optimizer.step()
    optimizer.clear_grad()
    return x.grad.abs().sum()


def switches_mode(model, optimizer, x):
    model.train()
    plain(model, optimizer, x)
    model.eval()
    return model(x).sum()


def backward_in_a_branch(model, optimizer, x):
    hidden = model[0](x)
    hidden.retain_grads()
    if x[0, 0] > 0:
        model[1:](hidden).tanh().sum().backward()
    else:
        hidden.square().sum().backward()
    optimizer.step()
    optimizer.clear_grad(set_to_zero=False)
    return hidden.grad.sum()


def network():
    return nn.Sequential(
        nn.Linear(4, 5, bias_attr=nn.initializer.Normal()),
        nn.Tanh(),
        nn.BatchNorm1D(5),
        nn.Dropout(0.1),
        nn.Linear(5, 2),
    )


STEPS = plain, clears_first, accumulates, many_steps, until_small, clips_in_place, by_hand
STEPS += penalizes_the_gradient, switches_mode, backward_in_a_branch


@pytest.mark.parametrize("step, backend", in_turns(STEPS, ["native"], ["interpreter"]), indirect=["backend"])
def test_compiled_steps_match_eager_ones(step, backend):
    outcomes = []
    for function in (step, ts.to_static(step)):
        ts.seed(1)
        model = network().to(dtype="float64")
        optimizer = ts.optimizer.Adam(0.02, epsilon=1e-4, parameters=model.parameters())
        results = [float(function(model, optimizer, ts.to_tensor(X * sign, "float64"))) for sign in (-1, 1, 2, -1, 1)]
        grads = [None if p.grad is None else p.grad.numpy() for p in model.parameters()]
        assert all(p.is_leaf for p in model.parameters())
        outcomes.append([results, *(p.numpy() for p in model.parameters()), *grads])
    for eager, compiled in zip(*outcomes, strict=True):
        assert compiled is None if eager is None else np.allclose(compiled, eager, 1e-7, 1e-9)


def test_new_rates_and_weights_cause_no_retrace():
    model, x = nn.Linear(4, 1, bias_attr=False), ts.to_tensor(X)
    optimizer, step = ts.optimizer.SGD(0.1, model.parameters()), ts.to_static(plain)
    for rate in (0.1, 0.5, 0):
        optimizer.set_lr(rate)
        model.set_state_dict({"weight": (weight := np.full((4, 1), rate + 1))})
        step(model, optimizer, x)
        np.testing.assert_allclose(model.weight.numpy(), weight - rate * X.T @ X @ weight / 3, atol=1e-5)
    assert step.cache_info().misses == 1
    assert step.get_concrete_program(model, optimizer, x).backward_program is None


def test_dropout_follows_the_mode_and_the_seed():
    layer, x = ts.to_static(nn.Dropout(0.25)), ts.ones([200, 200])
    ts.seed(5)
    first, second = layer(x).numpy() > 0, layer(x).numpy() > 0
    ts.seed(5)
    np.testing.assert_array_equal(F.dropout(x, 0.25).numpy() > 0, first)
    pairs = first & second, first[1:] & first[:-1], first[:, 1:] & first[:, :-1]
    np.testing.assert_allclose([first.mean(), *(both.mean() for both in pairs)], [0.75, *[0.75**2] * 3], atol=0.01)
    assert (layer.eval()(x) == 1).all() and not (layer.train()(x) == 1).any()
    assert layer.forward.cache_info().misses == 2


def test_the_graph_is_freed_as_it_is_eagerly():
    model, x = network(), ts.to_tensor(X)

    @ts.to_static
    def step(x, retain, twice):
        (loss := model(x).sum()).backward(retain_graph=retain)
        if twice:
            loss.backward()
        return loss

    with pytest.raises(RuntimeError, match="freed"):
        step(x, False, False).backward()
    with pytest.raises(RuntimeError, match="freed"):
        step(x, False, True)
    model.clear_gradients()
    step(x, True, False).backward()
    assert model[4].bias.grad.tolist() == [12, 12]


def test_a_gradient_that_would_leave_the_function_is_refused():
    outer = ts.to_tensor(X, stop_gradient=False) * 2
    with pytest.raises(ts.ConversionError, match=r"(?s)test_steps.py:\d+.*not a leaf"):
        ts.to_static(lambda x: x.sum().backward())(outer)


def test_a_static_layer_sees_changes_to_its_structure():
    model, x = ts.to_static(nn.Sequential(nn.Linear(4, 4), nn.ReLU())), ts.to_tensor(X)
    changes = [
        lambda: model.append(nn.Linear(4, 3)),
        lambda: model.__setitem__(1, nn.LeakyReLU(0.5)),
        lambda: setattr(model[1], "negative_slope", 0.1),
        lambda: setattr(model[0], "bias", ts.create_parameter([4], "float32")),
        lambda: model[0].register_forward_post_hook(lambda layer, inputs, output: output * 3),
        lambda: model[2].register_forward_pre_hook(lambda layer, inputs: inputs[0] - 1),
    ]
    for change in changes:
        before = model(x).numpy()
        change()
        np.testing.assert_allclose(after := model(x).numpy(), nn.Sequential(*model)(x).numpy(), atol=1e-5)
        assert not np.array_equal(before, after)


def test_a_copy_of_a_static_layer_has_its_own_weights():
    model, x = ts.to_static(nn.Linear(4, 1)), ts.to_tensor(X)
    twin = copy.deepcopy(model)
    twin.weight.set_value(np.ones((4, 1)))
    np.testing.assert_allclose(
        [twin(x).numpy(), model(x).numpy()], [X.sum(1)[:, None], X @ model.weight.numpy()], atol=1e-6
    )
    assert model.forward.rollback() == model.forward and not hasattr(model.forward, "cache_info")


def test_a_deep_stack_indexed_in_a_loop():
    layers, x = nn.LayerList([nn.Linear(4, 4) for _ in range(20)]), ts.to_tensor(X)

    def step(x):
        for depth in range(len(layers)):
            x = x + layers[depth](x).tanh()
        x.sum().backward()
        total = 0
        for parameter in layers.parameters():
            total += parameter.grad.sum()
            parameter.clear_grad()
        return total

    np.testing.assert_allclose(float(ts.to_static(step, backend=None)(x)), float(step(x)), rtol=1e-4)


def test_a_tensors_own_attributes_are_followed():
    x = ts.ones([2])

    @ts.to_static
    def scaled(x):
        x.calls += 1
        return x * (x.factor if x.name == "on" else 0)

    x.calls, found = 0, []
    for x.name, x.factor in (("on", 2), ("on", 3), ("off", 3)):
        found.append(scaled(x)[0].item())
    assert (found, x.calls) == ([2, 3, 0], 3)
