"""What the release pickled still loads and works."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import to_static as ts
from tests.released import objects


@pytest.fixture
def loaded():
    return pickle.loads(Path(__file__).with_name("version_1.pickle").read_bytes())


def test_static_functions(loaded, backend):
    x = np.array([3.0, -1.0])
    assert loaded["function"](x) == objects.halved(x)
    np.testing.assert_allclose(loaded["gradient"](x)[1], 2 * x / 16)
    with pytest.raises(ValueError, match="InputSpec"):
        loaded["function"](np.ones((2, 2)))


def test_static_layer(loaded):
    layer = loaded["static layer"]
    assert layer(ts.to_tensor([[-1.0, -3.0]])).tolist() == [[2.0, 2.0]]
    assert layer.forward.cache_info().misses == 1


def test_training_goes_on(loaded):
    model, optimizer, schedule = loaded["training"]
    assert model.linear.weight.tolist() == [[0.5 - 0.5 * 1.25] * 2] * 2
    schedule.step()
    model(ts.ones([1, 2])).sum().backward()
    optimizer.step()
    velocity = 0.9 * 1.25 + (-1 + 0.5 * -0.125)
    np.testing.assert_allclose(model.linear.weight.numpy(), -0.125 - 0.05 * velocity, rtol=1e-6)


def test_plain_objects(loaded):
    assert loaded["tensor"].tolist() == [1.0, 2.0] and not loaded["tensor"].stop_gradient
    assert loaded["info"].misses == 0 and "Some advice." in str(loaded["error"])
    place, operation, decay = loaded["plain"]
    assert place == ts.CPUPlace() and operation is ts.distributed.ReduceOp.MAX
    assert decay(ts.to_tensor(-2.0), ts.to_tensor(1.0)).item() == 0.75
    assert loaded["names"] == objects.made()["names"]


def test_a_function_that_moved_is_found_by_its_old_name():
    assert pickle.loads(b"cto_static.callbacks\ncallback\n.") is ts.callback
    assert pickle.loads(b"cto_static.static_function\nto_static\n.") is ts.to_static
