"""Static functions in other processes. Each script is a user's own, with its functions in `__main__`."""

import pickle
import re
import sys

import numpy as np
import pytest

import to_static as ts
from tests.function.scripts import launcher, run_script
from tests.storage.programs import collatz_roots

SWEEP = """
import numpy as np
import to_static as ts

def escaped(x):
    if abs(x) > 2:
        return True
    return False

@ts.to_static
def steps(c):
    x, count = np.float64(0), 0
    while not escaped(x) and count < 500:
        x, count = x * x + c, count + 1
    return x * count

if __name__ == "__main__":
    values, slope = list(np.linspace(0.2, 1, 6)), ts.value_and_grad(steps)
    expected = [steps.dygraph_function(c) for c in values], [slope(c) for c in values]
    assert steps(values[0]) == expected[0][0]
    {setup}
    assert (list(run(steps, values)), list(run(slope, values))) == expected
"""
ENGINES = {
    "fork": "import multiprocessing; run = multiprocessing.get_context('fork').Pool(2).map",
    "spawn": "import multiprocessing; run = multiprocessing.get_context('spawn').Pool(2).map",
    "joblib": "import joblib; run = lambda f, xs: joblib.Parallel(2)(map(joblib.delayed(f), xs))",
    "dask": "from distributed import Client; client = Client(n_workers=2, dashboard_address=None); "
    "import atexit; atexit.register(client.close); run = lambda f, xs: client.gather(client.map(f, xs))",
}
TRAINING = """
import sys
import numpy as np
import to_static as ts
from to_static import distributed, nn

class Model(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
        self.rare, self.unused = nn.Linear(4, 1), nn.Linear(1, 1)

    def forward(self, x):
        is_large = x[:, :1] > 50
        return self.body(x) + self.rare(x / 99) * is_large if is_large.any() else self.body(x)

def step(model, optimizer, x):
    with model.no_sync():
        model(x / 2).square().mean().backward()
    (model(x) - 1).square().mean().backward()
    optimizer.step()
    optimizer.clear_grad(set_to_zero=False)

distributed.init_parallel_env()
rank, size, states = distributed.get_rank(), distributed.get_world_size(), []
batches = np.random.default_rng(0).standard_normal((4, 8, 4)).astype("float32")
batches[2, -1, 0] = 99
for mode in ("eager", "model", "step"):
    ts.seed(rank)
    model = ts.DataParallel(ts.to_static(Model()) if mode == "model" else Model(), comm_buffer_size=1e-4)
    optimizer = ts.optimizer.AdamW(0.01, parameters=model.parameters(), weight_decay=0.5)
    run = ts.to_static(step) if mode == "step" else step
    for batch in batches:
        run(model, optimizer, ts.to_tensor(np.split(batch, size)[rank]))
    states.append(model.state_dict())
distributed.all_reduce(largest := ts.to_tensor(rank), distributed.ReduceOp.MAX)
assert largest == size - 1
ts.save(states, f"{rank} of {size}")
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_a_sweep(engine, tmp_path):
    if engine == "fork" and sys.platform != "linux":
        pytest.skip("Windows cannot fork, and the libraries of macOS are not safe after it")
    done = run_script(SWEEP.format(setup=ENGINES[engine]), tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_worker_needs_no_source_file(tmp_path):
    done = run_script(SWEEP.format(setup=f"import os; os.remove(__file__); {ENGINES['joblib']}"), tmp_path)
    assert done.returncode == 0, done.stderr


LARGE = """
import joblib, numpy as np, to_static as ts
total, as_key = ts.to_static(lambda x: x.sum()), ts.to_static(lambda x: id(x))
run = lambda f: joblib.Parallel(2)([joblib.delayed(f)(np.ones(300_000))])
assert run(total) == [300_000]
run(as_key)
"""


def test_joblib_maps_large_arrays_and_errors_name_the_script(tmp_path):
    assert re.search(r"ConversionError: \S*script.py:3: .*\n    total, as_key", run_script(LARGE, tmp_path).stderr)


def test_a_pickle_holds_no_machine_code():
    compiled = ts.to_static(collatz_roots, backend=None)
    before, result = pickle.dumps(compiled), compiled(np.array([4.0]))
    copy = pickle.loads(after := pickle.dumps(compiled))
    assert before == after and copy.cache_info().currsize == 0 and copy(np.array([4.0])) == result
    assert copy.get_concrete_program(np.array([4.0])).backend == "interpreter"


def test_two_ranks_reach_the_weights_of_one_process(tmp_path):
    for command in (launcher(2), ()):
        done = run_script(TRAINING, tmp_path, *command)
        assert done.returncode == 0, done.stderr
    alone, *ranks = (ts.load(tmp_path / name, return_numpy=True) for name in ("0 of 1", "0 of 2", "1 of 2"))
    for first, second in zip(*ranks, strict=True):
        for key, expected in alone[0].items():
            np.testing.assert_array_equal(first[key], second[key])
            np.testing.assert_allclose(first[key], expected, atol=1e-5, err_msg=key)


SYNCHRONIZED = """
import numpy as np
import to_static as ts

rank, data = ts.distributed.get_rank(), np.random.default_rng(0).standard_normal((2, 5, 3)).astype("float32")
own = slice(0, 2) if rank else slice(2, 5)

def step(layer, x, weights):
    y = layer(x)
    (y * weights).sum().backward()
    return y

def outcome(layer, run, rows):
    x, weights = ts.to_tensor(data[0, rows], stop_gradient=False), ts.to_tensor(data[1, rows])
    return [z.numpy() for z in (run(layer, x, weights), x.grad, layer._variance)]

y, slope, variance = outcome(ts.nn.BatchNorm1D(3), step, slice(None))
for run in (step, ts.to_static(step)):
    layer = ts.nn.SyncBatchNorm.convert_sync_batchnorm(ts.nn.BatchNorm1D(3))
    for got, want in zip(outcome(layer, run, own), (y[own], slope[own], variance)):
        np.testing.assert_allclose(got, want, atol=1e-5)
"""


def test_synchronized_statistics_are_those_of_the_whole_batch(tmp_path):
    done = run_script(SYNCHRONIZED, tmp_path, *launcher(2))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ts.DataParallel(ts.nn.Linear(2, 1 + rank))", "differ between the ranks"),
        ("ts.distributed.all_reduce(ts.ones([2], ['int32', 'float32'][rank]))", "differ between the ranks"),
        ("ts.distributed.all_reduce(ts.to_tensor(rank), ts.distributed.ReduceOp.AVG)", "an average cannot be kept"),
        ("1 / rank; ts.distributed.barrier()", "ZeroDivisionError"),
    ],
)
def test_a_mistake_on_one_rank_stops_them_all(line, message, tmp_path):
    done = run_script(f"import to_static as ts\nrank = ts.distributed.get_rank()\n{line}", tmp_path, *launcher(2))
    assert done.returncode and message in done.stderr
