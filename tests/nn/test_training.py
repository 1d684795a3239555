"""Three steps of training, against Paddle's: recorded in CI, and live where Paddle is installed."""

import functools
import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import to_static as ts
from tests.nn.training import CASES, RECORDED, SCHEDULES, rates, train
from tests.sampling import in_turns

EXPECTED = json.loads(RECORDED.read_text("utf-8"))
MODES = {
    "eager": {},
    "interpreted_step": {"compile_step": functools.partial(ts.to_static, backend="interpreter")},
    "interpreted_model": {"compile_model": functools.partial(ts.to_static, backend="interpreter")},
    "native_step": {"compile_step": ts.to_static},
    "native_model": {"compile_model": ts.to_static},
}


@pytest.mark.parametrize(
    ("case", "mode"),
    [(case, "eager") for case in CASES]
    + in_turns(CASES, ["interpreted_model"], ["interpreted_step"])
    + in_turns(CASES, ["native_step"], ["native_model"], every=2),
)
def test_losses_are_those_recorded_from_paddle(case, mode):
    losses, _, step = train(ts, case, **MODES[mode])
    np.testing.assert_allclose(losses, EXPECTED[case], rtol=3e-5)
    assert not mode.endswith("step") or step.cache_info().misses == 1 + (case == "signs")


@pytest.mark.parametrize("case", SCHEDULES)
def test_rates_are_those_recorded_from_paddle(case):
    np.testing.assert_allclose(rates(ts, case)[0], EXPECTED[case], atol=1e-7)
    found, step = rates(ts, case, ts.to_static)
    np.testing.assert_allclose(found, EXPECTED[case], atol=1e-7)
    assert step.cache_info().misses == 1 + (case == "plateau")


@pytest.mark.parametrize("case", CASES)
@pytest.mark.paddle
def test_state_against_paddle(case):
    expected = train(pytest.importorskip("paddle"), case)[1]
    for options in MODES.values():
        state = train(ts, case, **options)[1]
        assert sorted(state) == sorted(expected)
        for name, array in expected.items():
            np.testing.assert_allclose(state[name], array, atol=2e-5, err_msg=name)


@pytest.mark.paddle
def test_paddles_own_resnet_runs_with_the_import_changed(tmp_path):
    paddle = pytest.importorskip("paddle")
    source = Path(paddle.vision.models.resnet.__file__).read_text("utf-8")
    changed = source.replace("import paddle\n", "import to_static as paddle\n").replace("from paddle", "from to_static")
    (tmp_path / "resnet.py").write_text(changed)
    ours, theirs = runpy.run_path(str(tmp_path / "resnet.py"))["resnet18"](), paddle.vision.models.resnet18()
    assert ours.set_state_dict({name: x.numpy() for name, x in theirs.state_dict().items()}) == ([], [])
    x = np.random.default_rng(0).standard_normal((2, 3, 96, 96)).astype("float32")
    for is_static in (False, True):
        for mode in ("train", "eval"):
            model = ts.to_static(ours) if is_static else ours
            getattr(model, mode)(), getattr(theirs, mode)()
            expected = theirs(paddle.to_tensor(x)).numpy()
            np.testing.assert_allclose(model(ts.to_tensor(x)).numpy(), expected, atol=2e-4 * np.abs(expected).max())
