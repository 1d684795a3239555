"""Saved programs: in other processes, under training, and from files that cannot be trusted."""

import copy
import json
import pickle
import shutil
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pytest

import to_static as ts
from tests.dy2static import oracle, registry
from tests.fuzz import files
from tests.nn.test_steps import X, network, plain
from tests.sampling import some
from tests.storage.programs import MODELS, assert_close, built, example, floats
from tests.systems import importing_from
from to_static import nn
from to_static.static import InputSpec
from to_static.storage.files import read_arrays, write_arrays

ROOT = Path(__file__).parents[2]
SUFFIX = ".program.safetensors"
LOAD = """
import to_static as ts
model = ts.jit.load("model")
ts.save([model(*call) for call in ts.load("calls")], "results")
"""


def python(code, folder):
    return subprocess.Popen([sys.executable, "-c", code], cwd=folder, env=importing_from(ROOT), stdout=subprocess.PIPE)


def reloaded(function, folder, specs=None):
    ts.jit.save(function, folder / "model", specs)
    return ts.jit.load(folder / "model")


@pytest.mark.parametrize("make", some(MODELS, 2))
def test_a_fresh_process_gets_the_same_results(make, tmp_path):
    model, specs, calls, expected = built(make)
    ts.jit.save(model, tmp_path / "model", specs)
    ts.save(calls, tmp_path / "calls")
    assert python(LOAD, tmp_path).wait() == 0
    for got, want in zip(ts.load(tmp_path / "results"), expected, strict=True):
        assert type(got) is type(want)
        assert_close(got, want)


def test_gradients_inside_a_saved_function(tmp_path):
    function, rng = (module := example("maml"))["adapted_error"], np.random.default_rng(0)
    arguments = module["initial_weights"](rng), *module["sample_task"](rng)
    want = function(*arguments)
    got = reloaded(function, tmp_path)(*arguments)
    assert_close([*got, *ts.grad(got[0], arguments[0])], [*want, *ts.grad(want[0], arguments[0])])


# A third of the cases, chosen by name so that a new case does not change the others' lot.
SAMPLE = [case for case in registry.load()[0] if not case.refused and zlib.crc32(str(case).encode()) % 3 == 0]
# A saved program changes only copies of the lists and dicts that it is given.
SAMPLE = [case for case in SAMPLE if str(case) != "nests.inner_dicts_are_changed"]
REFUSED = {
    "arrays.view_chosen_by_a_branch_or_a_loop_is_still_a_view": "shares memory with the caller's",
    "corners.text_built_from_run_time_pieces": "a saved program cannot give",
    "everyday.history_of_dicts_is_returned": "`print` runs in Python",
    "classes.instances_are_printed": "`print` runs in Python",
    "recursion.handlers_at_each_level": "a saved program cannot give",
    "records.writes_before_an_error_stay": "holds records or times in a form",
    "times.counts_by_day": "`print` runs in Python",
    "times.unit_depends_on_the_path": "a saved program cannot give",
    "recursion.no_base_case": "always raises RecursionError",
    "reflection.a_signature_leaves": "a saved program cannot give",
    "tables.dataclasses_as_keys": "a saved program cannot give",
    "everyday.generator_seeded_inside_gives_the_same_stream_each_call": "`default_rng` runs in Python",
    "exceptions.generator_manager_defined_inside_is_used_while_nothing_raises": "`print` runs in Python",
    "exceptions.manager_is_given_a_traceback": "`print` runs in Python",
    "host_calls.generators_made_inside_are_objects": "`default_rng` runs in Python",
    "host_calls.library_writes_reach_the_array": "`solve_triangular` runs in Python",
    "host_calls.callback_gives_a_result_of_a_known_form": "`_in_python` runs in Python",
    "host_calls.text_made_by_the_run_is_taken_apart": "a saved program cannot give",
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case", some([case for case in SAMPLE if str(case) not in REFUSED], 7), ids=str)
def test_a_case_is_the_same_after_loading(case, tmp_path):
    want, loaded = oracle.observe(case.function, case.calls[0]), reloaded(case.function, tmp_path, case.calls[0])
    oracle.assert_same_call(oracle.observe(loaded, case.calls[0]), want, "call")


@pytest.mark.parametrize("name", REFUSED)
def test_a_case_is_refused_with_its_reason(name, tmp_path):
    (case,) = [case for case in SAMPLE if str(case) == name]
    with pytest.raises(ts.ConversionError, match=REFUSED[name]):
        reloaded(case.function, tmp_path, case.calls[0])(*copy.deepcopy(case.calls[0]))


@pytest.mark.parametrize("step", [plain, ts.to_static(plain)], ids=["eager", "static"])
def test_fine_tuning_matches_the_original(step, tmp_path):
    model = network()
    model[0].bias.trainable = False
    loaded, states = reloaded(model, tmp_path, [InputSpec([None, 4])]), []
    assert model.training and not loaded.training
    for each in (model, loaded.train()):
        ts.seed(0)
        optimizer = ts.optimizer.Momentum(0.1, parameters=each.parameters())
        for _ in range(3):
            step(each, optimizer, ts.to_tensor(X))
        states.append({key: x.numpy() for key, x in each.state_dict().items()})
    oracle.assert_same(*states, "state")
    again = pickle.loads(pickle.dumps(reloaded(loaded, tmp_path, [InputSpec([None, 4])])))
    assert_close(again(ts.to_tensor(X[:2])), model.eval()(ts.to_tensor(X[:2])))


class Doubled(ts.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        return x.round()

    @staticmethod
    def backward(context, grad):
        return grad * ts.to_tensor([2.0, 3.0])


def test_custom_gradients_and_stops_are_kept(tmp_path):
    loaded = reloaded(lambda x: Doubled.apply(x) + x.detach() * x, tmp_path, [InputSpec([2])])
    x = ts.to_tensor([0.4, 5.0], stop_gradient=False)
    assert_close(ts.grad(loaded(x), x)[0], np.float32([2.4, 8]))


def test_tensors_and_arrays_keep_their_own_rules(tmp_path):
    loaded, x = reloaded(lambda x: {"spread": x.var()}, tmp_path, [InputSpec([None])]), floats(5)
    assert_close([loaded(x)["spread"], loaded(ts.to_tensor(x))["spread"]], [x.var(), x.var(ddof=1)])


def test_saving_again_keeps_the_rules_and_the_names(tmp_path):
    once = reloaded(lambda x, k: x.var() * k, tmp_path, [InputSpec([None]), 2])
    twice, x = reloaded(once, tmp_path), floats(5)
    assert_close([twice(x, k=3), twice(x=ts.to_tensor(x))], [3 * x.var(), 2 * x.var(ddof=1)])
    with pytest.raises(ValueError, match="`x` has dtype float64"):
        twice(np.ones(3))


def test_arguments_that_the_program_could_tell_apart_are_refused(tmp_path):
    def bump(a, b, named):
        a += 1
        return np.concatenate([a, b, *named.values()])

    x, y = np.ones(2), np.ones(2)
    loaded = reloaded(bump, tmp_path, [x, y, {"p": y, "q": y}])
    for arguments, message in [((x, x, {"p": y, "q": y}), "same array"), ((x, y, {"q": y, "p": y}), "order")]:
        with pytest.raises(ValueError, match=message):
            loaded(*arguments)
    with pytest.raises(ValueError, match="same array"):
        loaded(x, x[::-1], {"p": y, "q": y})


def test_a_method_keeps_its_modes_its_keys_and_its_training_settings(tmp_path):
    class Model(nn.Layer):
        def __init__(self):
            super().__init__()
            slow = ts.ParamAttr(None, nn.initializer.Constant(1.0), 0.5, ts.regularizer.L2Decay(2.0))
            self.first = self.second = nn.Linear(1, 1, slow, False)
            self.dropout = nn.Dropout(1.0)

        def predict(self, x):
            return self.first(x) + self.dropout(x)

    loaded, x = reloaded(Model().predict, tmp_path, [InputSpec([1])]), ts.ones([1])
    assert list(loaded.state_dict()) == ["first.weight", "second.weight"]
    assert (loaded(x).item(), loaded.train()(x).item()) == (2, 1)
    loaded(x).backward()
    ts.optimizer.SGD(1.0, loaded.parameters()).step()
    assert [weight.item() for weight in loaded.parameters()] == [1 - 0.5 * (1 + 2)]


def checked_power(x, count, mode):
    if (x < 0).any():
        raise np.linalg.LinAlgError("a {negative} number")
    return [x[0] ** k for k in range(count)] if mode == "list" else None


def test_arguments_and_errors(tmp_path):
    loaded = reloaded(checked_power, tmp_path, [np.ones(2), 3, "list"])
    assert loaded(x := np.array([2.0, 1])) == [1, 2, 4] and loaded(x, count=20)[-1] == 2**19
    with pytest.raises(np.linalg.LinAlgError, match="a {negative} number"):
        loaded(-x)
    for arguments, message in [
        ((np.ones(3),), "shape"),
        ((x.astype("f"),), "dtype"),
        ((x, 3, "other"), "`mode` must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            loaded(*arguments)


def test_what_cannot_be_saved_is_named(tmp_path):
    with pytest.raises(ts.ConversionError, match=r"test_programs.py:\d+: `print` runs in Python"):
        reloaded(lambda x: print(x), tmp_path, [InputSpec([2])])
    with pytest.raises(ValueError, match="needs an input_spec"):
        reloaded(nn.Linear(2, 2), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_version_1_file_still_loads():
    """It holds `network()` from tests/nn/test_steps.py, inside a loop with a branch. Never write it again."""
    loaded = ts.jit.load(Path(__file__).with_name("version_1"))
    state, x = {key: tensor.numpy() for key, tensor in loaded.state_dict().items()}, X.copy()
    while np.abs(x).sum() < 500:
        hidden = (np.tanh(x @ state["inner.0.weight"] + state["inner.0.bias"]) - state["inner.2._mean"]) / np.sqrt(
            state["inner.2._variance"] + 1e-5
        )
        y = (hidden * state["inner.2.weight"] + state["inner.2.bias"]) @ state["inner.4.weight"] + state["inner.4.bias"]
        x = x * 2 + (np.concatenate([y, y], 1) if y.sum() > 0 else np.float32([1, 2, 3, 4]))
    assert_close(loaded(ts.to_tensor(X)), x)
    assert ts.load(Path(__file__).with_name("version_1.state"), return_numpy=True)["values"][1].tolist() == [1 + 2j]


def test_a_version_1_file_of_factorizations_and_checks_still_loads():
    """Never write it again."""
    loaded = ts.jit.load(Path(__file__).with_name("version_1_linalg"))
    a = np.random.default_rng(0).standard_normal((3, 3))
    m = a @ a.T + np.eye(3)
    parts = [np.linalg.solve(m, a[:, 1]), np.linalg.cholesky(m)[2], np.linalg.eigvalsh(m), np.linalg.svd(m)[1]]
    assert_close(loaded(a, np.int64(1)), np.stack(parts) + np.sort(a[:, 0]) * np.linalg.det(m))
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        loaded(a, np.int64(3))
    with pytest.raises(ValueError, match="negative"):
        loaded(a, np.int64(-1))


def test_killing_a_save_leaves_the_earlier_file(tmp_path):
    ts.jit.save(lambda x: x + 1, tmp_path / "model", [np.ones(1)])
    child = python(
        "import numpy as np, to_static as ts\nbig = np.ones(20_000_000)\n"
        "ts.jit.save(lambda x: x + big.sum(), 'model', [np.ones(1)])",
        tmp_path,
    )
    while len(list(tmp_path.iterdir())) < 2:
        assert child.poll() is None
        time.sleep(0.001)
    child.kill()
    child.wait()
    assert ts.jit.load(tmp_path / "model")(np.ones(1)) == 2


@pytest.fixture
def saved(tmp_path):
    return Path(shutil.copy(Path(__file__).with_name("version_1" + SUFFIX), tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data + bytes(1 << 20), "cut short, damaged"),
        (lambda data: (2**60).to_bytes(8, "little") + data[8:], "cut short, damaged"),
        (lambda data: data.replace(b"tanh", b"sinh"), "checksum"),
        (lambda data: data.replace(b"program 1", b"program 7"), "needs a newer to_static"),
    ],
)
def test_damaged_files(change, message, saved):
    saved.write_bytes(change(saved.read_bytes()))
    with pytest.raises(ValueError, match=message):
        ts.jit.load(saved)


def forged(path, old, new):
    """Change the manifest, and give the file a right checksum again."""
    arrays, metadata = read_arrays(path, {"program": 1})
    assert old in metadata["manifest"]
    write_arrays(path, arrays, {**metadata, "manifest": metadata["manifest"].replace(old, new)})
    return ts.jit.load(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("mode='add'", "mode='add i64 0, 0; call void @abort()'"),
        ("tanh(", "host(function=@print, types=(), "),
        ("f32[?,4]", "f32[?,99999999999999999]"),
        ('"roles"', '"padding": "' + "x" * (33 << 20) + '", "roles"'),
    ],
    ids=["code", "call", "shape", "size"],
)
def test_forged_files_are_rejected(old, new, saved):
    with pytest.raises(ValueError, match="is damaged"):
        forged(saved, old, new)


def test_a_forged_index_is_an_error_and_not_a_wild_read(tmp_path):
    ts.jit.save(lambda x: x[1] * x, tmp_path / "model", [np.ones(3)])
    with pytest.raises(ValueError, match="`read` has sizes or indices that do not fit"):
        forged(tmp_path / f"model{SUFFIX}", "i64{1}", "i64{100000000000}")(np.ones(3))


def test_names_in_a_file_are_only_ever_data(tmp_path):
    name = "x'] or print('ran') or ['\n\"\\"
    (model := nn.Layer()).add_sublayer(name, nn.Linear(2, 1))
    model.forward = lambda x: model._sub_layers[name](x)
    loaded = reloaded(model, tmp_path, [InputSpec([2], name=name)])
    assert_close(loaded(ts.ones([2])), model(ts.ones([2])))
    assert json.dumps(name)[1:-1] in read_arrays(tmp_path / f"model{SUFFIX}", {"program": 1})[1]["manifest"]


def test_fuzzed_files_give_only_clear_errors(tmp_path):
    outcomes = files.fuzz(tmp_path, range(400), runs=False)
    assert outcomes["rejected"] > 200 and outcomes["loaded"] > 5


def test_a_large_nest_is_an_argument(tmp_path):
    def first_column(picks, rows):
        return sum(rows[k][0] for k in picks)

    rows = np.arange(100).reshape(10, 10).tolist()
    assert reloaded(first_column, tmp_path, [np.ones(3, int), rows])(np.array([1, 4, 9]), rows) == 140
