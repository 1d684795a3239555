"""The layer tree, initializers, saved state and errors."""

import copy
import hashlib

import numpy as np
import pytest

import to_static as ts
from tests.nn.test_steps import X, network, plain
from to_static import nn
from to_static.nn import functional as F
from to_static.nn import initializer
from to_static.utils.download import get_weights_path_from_url


class Tied(nn.Layer):
    def __init__(self):
        super().__init__()
        self.scale = None
        self.scale = self.create_parameter([2], default_initializer=initializer.Constant(3))
        self.first = self.second = nn.Linear(2, 2)
        self.more = nn.LayerDict({"norm": nn.RMSNorm(2)})
        self.register_buffer("count", ts.zeros([], "int64"))
        self.register_buffer("scratch", ts.zeros([2]), persistable=False)

    def forward(self, x):
        self.count += 1
        return self.more["norm"](x) * self.scale


def test_names_and_sharing():
    model = Tied()
    assert [name for name, _ in model.named_parameters()] == ["scale", "first.weight", "first.bias", "more.norm.weight"]
    assert (
        list(model.state_dict())
        == "scale count first.weight first.bias second.weight second.bias more.norm.weight".split()
    )
    assert [name for name, _ in model.named_sublayers()] == ["first", "more", "more.norm"]
    assert [name for name, _ in model.named_buffers()] == ["count", "scratch"]
    with pytest.raises(TypeError, match="`scale` must be a Parameter"):
        model.scale = ts.ones([2])


def test_a_buffer_that_is_rebound_in_a_static_layer():
    model = ts.to_static(Tied())
    results = [model(ts.to_tensor([3.0, 4.0])).numpy() for _ in range(3)]
    np.testing.assert_allclose(results[-1], np.array([9, 12]) / np.sqrt(12.5), rtol=1e-5)
    assert (int(model.state_dict()["count"]), model.cache_info().misses) == (3, 1)


def test_a_removed_hook_no_longer_runs():
    layer, seen = nn.Identity(), []
    handle = layer.register_forward_post_hook(lambda layer, inputs, output: seen.append(output))
    layer(1), handle.remove(), layer(2)
    assert seen == [1]


def test_a_wrong_shape_names_the_key_and_changes_nothing():
    model = network()
    before = {key: x.numpy() for key, x in model.state_dict().items()}
    with pytest.raises(ValueError, match=r"'4.bias' has shape \[3\], but \[2\]"):
        model.set_state_dict({**{key: x + 1 for key, x in before.items()}, "4.bias": np.zeros(3)})
    assert all(np.array_equal(x.numpy(), before[key]) for key, x in model.state_dict().items())


def test_a_missing_key_is_named():
    model = nn.Linear(2, 2)
    with pytest.warns(UserWarning, match="weight"):
        assert model.set_state_dict({"bias": np.ones(2), "other": 1}) == (["weight"], ["other"])
    assert model.bias.tolist() == [1, 1] and model.bias.dtype == "float32"


def test_training_resumes_exactly_in_a_new_model(tmp_path):
    def start():
        model = network().eval()
        return model, ts.optimizer.AdamW(ts.optimizer.lr.StepDecay(0.1, 1), parameters=model.parameters())

    def go_on(model, optimizer):
        optimizer._learning_rate.step()
        return [plain(model, optimizer, ts.to_tensor(X)).item() for _ in range(3)]

    first, second = start(), start()
    go_on(*first)
    ts.save([part.state_dict() for part in first], tmp_path / "checkpoint")
    states = ts.load(tmp_path / "checkpoint")
    key = f"{first[0][4].bias.name}_moment2_0"
    with pytest.raises(KeyError, match=key):
        second[1].set_state_dict({name: item for name, item in states[1].items() if name != key})
    for part, state in zip(second, states):
        part.set_state_dict(state)
    assert go_on(*second) == go_on(*first)


@pytest.mark.parametrize(
    ("initial", "deviation", "bound"),
    [
        (initializer.Normal(0, 2), 2, np.inf),
        (initializer.Uniform(-3, 3), 3**0.5, 3),
        (initializer.TruncatedNormal(), 0.8796, 2),
        (initializer.XavierNormal(), (2 / 900) ** 0.5, np.inf),
        (initializer.XavierUniform(), (2 / 900) ** 0.5, (6 / 900) ** 0.5),
        (initializer.KaimingNormal(), (2 / 360) ** 0.5, np.inf),
        (initializer.KaimingUniform(), (2 / 360) ** 0.5, (6 / 360) ** 0.5),
        (initializer.Orthogonal(), 360**-0.5, 1),
    ],
)
def test_initializers(initial, deviation, bound):
    ts.seed(0)
    values = nn.Conv2D(40, 60, 3, weight_attr=initial).weight.numpy()
    assert values.std() == pytest.approx(deviation, rel=0.02) and np.abs(values).max() <= bound


RECURRENT = nn.GRU(4, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.conv2d(x, ts.ones([2, 2, 1, 1])), "3 channels, but the weight is for 2"),
        (lambda x: F.conv2d(x, ts.ones([2, 3, 5, 5])), "window covers 5"),
        (lambda x: F.conv2d(x[0], ts.ones([2, 3, 1, 1])), "4 dimensions"),
        (lambda x: F.max_pool2d(x, 2, 0), "stride"),
        (lambda x: F.cross_entropy(x[0, 0], x[0, 0, 0].astype("int64") * 7), r"label 7 is not in \[0, 4\)"),
        (lambda x: F.cross_entropy(x[0, 0], x[0, :, 0, 0].astype("int64")), r"shape \(3,\), but \(4,\)"),
        (lambda x: F.embedding(-x.astype("int64"), x[0, 0]), "the id -1"),
        (lambda x: F.binary_cross_entropy(x * 2, x), "from 0 to 1"),
        (lambda x: F.batch_norm(x, *[ts.ones([1])] * 2, training=True), "3 channels, but the parameters are for 1"),
        (lambda x: F.group_norm(x, 1, weight=ts.ones([4])), "3 channels, but the parameters are for 4"),
        (lambda x: F.interpolate(x, scale_factor=0.1), "size 0"),
        (lambda x: RECURRENT(x[0], None, ts.to_tensor([2])), "needs 3 numbers"),
        (lambda x: RECURRENT(x[0], None, ts.to_tensor([2, 5, 1])), "from 0 to 4"),
    ],
)
def test_bad_input_is_an_error_in_both_modes(call, message):
    for function in (call, ts.to_static(call)):
        with pytest.raises(ValueError, match=message):
            function(ts.ones([2, 3, 4, 4]))


def test_a_parameter_made_in_a_static_function_is_refused():
    with pytest.raises(ts.ConversionError, match=r"test_layers.py:\d+: making or initializing a parameter"):
        ts.to_static(lambda x: nn.Linear(4, 2)(x))(ts.to_tensor(X))


def test_weights_are_fetched_once_and_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    (source := tmp_path / "weights").write_bytes(b"numbers")
    with pytest.raises(ValueError, match="MD5"):
        get_weights_path_from_url(source.as_uri(), "0" * 32)
    path = get_weights_path_from_url(source.as_uri(), digest := hashlib.md5(b"numbers").hexdigest())
    source.unlink()
    assert get_weights_path_from_url(source.as_uri(), digest) == path and open(path, "rb").read() == b"numbers"


def test_common_slips_are_named():
    layer = nn.Linear(4, 2)
    for call, message in [
        (lambda: ts.optimizer.SGD(layer.parameters(), 0.1), "learning rate must be a number"),
        (lambda: ts.optimizer.SGD(-1.0, layer.parameters()), "not be negative"),
        (lambda: nn.Sequential([layer, nn.ReLU()]), "one by one"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_optimizer_state_follows_the_names_where_they_match():
    first = nn.Linear(4, 4)
    second = copy.deepcopy(first)
    assert second.weight.name != first.weight.name
    old, new = (ts.optimizer.Momentum(parameters=[a.weight, b.weight]) for a, b in ((first, second), (second, first)))
    (first.weight.sum() + 2 * second.weight.sum()).backward()
    old.step()
    new.set_state_dict(old.state_dict())
    assert new.state_dict()[f"{second.weight.name}_velocity_0"].tolist() == [[2] * 4] * 4


@pytest.mark.parametrize("compiled", [lambda step: step, ts.to_static])
def test_settings_change_between_steps(compiled):
    weight, average = ts.to_tensor([0.0], stop_gradient=False), ts.zeros([1])
    optimizer = ts.optimizer.Momentum(1.0, 0.5, [weight])

    @compiled
    def step():
        (4 * weight).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        ts.assign(0.5 * average + 0.5 * weight.detach(), average)

    step()
    optimizer._momentum, optimizer._grad_clip = 0.25, nn.ClipGradByValue(1.0)
    step()
    assert (weight.item(), average.item()) == (-6, -4)


def test_an_assigned_tensor_moves_with_its_layer():
    layer = nn.Linear(4, 2)
    layer.table = ts.ones([2])
    assert layer.astype("float64").table.dtype == "float64"


def test_momentum_rescales_the_gradient_as_paddle_documents():
    weight = ts.ones([1], requires_grad=True)
    weight.sum().backward()
    ts.optimizer.Momentum(1.0, parameters=[weight], rescale_grad=0.25).step()
    assert weight.item() == 0.75


def test_a_spectral_norm_comes_to_one():
    layer = nn.utils.spectral_norm(nn.Linear(3, 4), n_power_iterations=30)
    plain = nn.SpectralNorm([3, 4], power_iters=60)(layer.weight_orig)
    ts.to_static(layer)(ts.ones([1, 3])).sum().backward()
    for weight in (layer.weight, plain):
        assert np.linalg.norm(weight.numpy(), 2) == pytest.approx(1, abs=1e-3)
    assert layer.weight_orig.grad.abs().sum() > 0


def test_a_weight_norm_can_be_removed():
    layer, x = nn.Linear(3, 2), ts.ones([1, 3])
    expected = layer(x).numpy()
    nn.utils.weight_norm(layer, dim=1).weight_g.data.scale_(2.0)
    assert sorted(nn.utils.remove_weight_norm(layer).state_dict()) == ["bias", "weight"]
    np.testing.assert_allclose(layer(x).numpy(), 2 * expected, rtol=1e-5)


def test_parameters_as_one_vector():
    layer = nn.Linear(2, 2)
    nn.utils.vector_to_parameters(ts.arange(6.0), layer.parameters())
    assert layer.bias.tolist() == [4, 5] and nn.utils.parameters_to_vector(layer.parameters()).tolist() == [*range(6)]


def test_a_dirac_convolution_passes_its_input_through():
    x = ts.rand([1, 2, 5])
    assert nn.Conv1D(2, 2, 3, padding=1, weight_attr=nn.initializer.Dirac())(x).tolist() == x.tolist()


def test_what_backbones_use_beside_the_usual_layers():
    layer = ts.incubate.nn.FusedLinear(3, 2, nn.initializer.Assign(np.eye(2, 3)), transpose_weight=True)

    @ts.to_static
    def forward(x):
        with ts.static.amp.fp16_guard():
            return layer(x)

    assert forward(ts.arange(3.0)).tolist() == [0, 1]
    assert layer.create_parameter([2], nn.initializer.Assign(np.ones((2, 3)))).shape == [2, 3]
