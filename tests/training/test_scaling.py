"""Loss scaling and master weights. `tests/cuda` has `auto_cast`, which changes only what a GPU computes."""

import numpy as np
import pytest

import to_static as ts


@pytest.mark.parametrize("compiled", [lambda step: step, ts.to_static], ids=["eager", "static"])
def test_a_step_that_overflows_is_skipped(compiled):
    weight = ts.ones([2], requires_grad=True)
    optimizer = ts.optimizer.SGD(0.5, [weight])
    scaler = ts.amp.GradScaler(init_loss_scaling=8, incr_every_n_steps=2)

    @compiled
    def step(x):
        scaler.scale((weight * x).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()

    seen = []
    for x in (1.0, np.inf, 2.0, 1.0, np.nan):
        step(ts.to_tensor([x, 0.0]))
        seen.append((weight[0].item(), scaler.state_dict()["scale"].item()))
    assert seen == [(0.5, 8), (0.5, 4), (-0.5, 4), (-1, 8), (-1, 4)]
    assert not hasattr(step, "cache_info") or step.cache_info().misses == 1


def test_gradients_are_unscaled_once():
    weight = ts.ones([1], requires_grad=True)
    optimizer, scaler = ts.optimizer.SGD(1.0, [weight]), ts.amp.GradScaler()
    scaler.scale(weight.sum() * 3).backward()
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match="already"):
        scaler.unscale_(optimizer)
    scaler.minimize(optimizer)
    assert (weight.grad.item(), weight.item()) == (3, -2)


def test_a_scaler_resumes(tmp_path):
    first, second = ts.amp.GradScaler(init_loss_scaling=4, incr_every_n_steps=2), ts.amp.GradScaler()
    first.update()
    ts.save(first.state_dict(), tmp_path / "scaler")
    second.load_state_dict(ts.load(tmp_path / "scaler"))
    second.update()
    assert second.scale(ts.ones([])).item() == 8


@pytest.mark.parametrize("compiled", [lambda step: step, ts.to_static], ids=["eager", "static"])
def test_master_weights_keep_steps_that_half_precision_would_lose(compiled):
    weight = ts.ones([1], "float16", requires_grad=True)
    optimizer = ts.optimizer.SGD(2.0**-13, [weight], multi_precision=True)

    @compiled
    def step():
        weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    for start in (1.0, 2.0):
        weight.set_value(np.float16([start]))
        for _ in range(8):
            step()
        assert weight.item() == start - 2.0**-10


def test_auto_cast_leaves_the_cpu_alone():
    with pytest.warns(UserWarning, match="only what is computed on a GPU"), ts.amp.auto_cast():
        assert ts.amp.is_autocast_enabled() and (ts.ones([1, 1]) @ ts.ones([1, 1])).dtype == ts.float32
