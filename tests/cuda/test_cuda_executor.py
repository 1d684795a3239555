"""Launches, waits, graphs, devices and shared memory."""

import copy
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import to_static as ts
from benchmarks import workloads
from tests.cuda import double
from tests.nn.test_steps import X, plain
from tests.sampling import some
from tests.transforms.checks import assert_close, differences
from to_static import nn
from to_static.tensor.tensor import data_of

EXAMPLES = Path(__file__).parents[2] / "examples"


def counted(counts, function, *arguments):
    """The result and the counts of a call that follows two others."""
    arguments = [double.asarray(x) if isinstance(x, np.ndarray) else x for x in arguments]
    for _ in range(3):
        counts.clear()
        result = function(*arguments)
    return result, +counts


@pytest.mark.parametrize("dynamic", some([True, False], 2))
def test_cuda_norm_gelu_softmax_takes_at_most_three_launches(dynamic, emulated):
    x, specs = np.random.default_rng(0).standard_normal((80, 1024), "float32"), [ts.static.InputSpec([None, 1024])]
    compiled = ts.to_static(lambda x: workloads.norm_gelu_softmax(x, x), specs if dynamic else None)
    result, counts = counted(emulated, compiled, x)
    assert counts["kernels"] == counts["launches"] <= 3 and not counts["waits"]
    np.testing.assert_allclose(result.get(), workloads.norm_gelu_softmax(x, x), rtol=1e-5)
    full_size = ts.to_static(workloads.norm_gelu_softmax).explain(*[double.empty((32768, 1024), "float32")] * 2)
    assert "Fused kernels: 3," in full_size


def test_cuda_loop_bodies_replay_as_graphs_without_waiting(emulated):
    w, xs = workloads.arguments("gru")
    _, counts = counted(emulated, ts.value_and_grad(workloads.gru), w, xs[:30])
    assert counts["replays"] >= 60 and counts["launches"] < 2 * 60 + 20 and counts["kernels"] > 4 * 60
    assert not counts["waits"] + counts["captures"] + counts["uploads"]


def test_cuda_transforms(cupy):
    def grown(x):
        while x.sum() < 4:
            x = x + np.exp(x[::-1]) / 4
        return x

    x, want = cupy.asarray(start := np.array([0.3, -0.7, 1.1])), differences(grown, start)
    assert_close(ts.jacobian(grown)(x).get(), want)
    assert_close(ts.vjp(grown, x)[1](x)[0].get(), start @ want)
    assert_close(ts.vmap(grown)(cupy.asarray(np.stack([start, -start]))).get(), [grown(start), grown(-start)])


def test_cuda_the_host_waits_once_for_each_predicate(emulated):
    @ts.to_static
    def halve(x):
        trips = 0
        while x.max() > 1:
            x, trips = x / 2 + trips * 0, trips + 1
        return x, trips

    (x, trips), counts = counted(emulated, halve, np.array([3.0, 20.0]))
    assert (trips, type(trips), counts["waits"], x.get().tolist()) == (5, int, 6, [3 / 32, 20 / 32])


def test_cuda_writes_in_a_loop_copy_nothing(emulated):
    def prefix_sums(x):
        out = x * 1
        for i in range(1, len(x)):
            out[i] += out[i - 1]
        return out

    result, counts = counted(emulated, ts.to_static(prefix_sums), x := np.arange(120.0).reshape(40, 3))
    assert (
        np.array_equal(result.get(), x.cumsum(0))
        and counts["launches"] <= counts["kernels"] + 1
        and not counts["waits"]
    )


def test_cuda_a_training_step_waits_only_for_its_check(emulated):
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3)).to("gpu")
    optimizer = ts.optimizer.Adam(parameters=model.parameters())

    @ts.to_static
    def step(x, labels):
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
        optimizer.clear_grad()

    _, counts = counted(emulated, step, ts.to_tensor(X).cuda(), ts.to_tensor([0, 1, 2, 0, 1, 2]).cuda())
    assert (counts["waits"], counts["replays"], counts["launches"], counts["uploads"]) == (1, 1, 2, 0)


def take_and_store(x, positions, out):
    picked = x[positions]
    out[:] = picked
    return picked / int(picked[0])


def test_cuda_an_index_out_of_range_is_an_error_and_writes_nothing(cupy):
    compiled, (x, out) = ts.to_static(take_and_store), (cupy.asarray(np.arange(1.0, n)) for n in (5, 3))
    with pytest.raises(IndexError, match="index 1000000000 is out of bounds") as caught:
        compiled(x, cupy.asarray(np.array([0, 10**9])), out)
    assert "x[positions]" in str(caught.traceback[-1].statement) and out.get().tolist() == [1, 2]
    assert compiled(x, cupy.asarray(np.array([1, -1])), out).get().tolist() == [1, 2] and out.get().tolist() == [2, 4]


def test_cuda_keeps_numpys_results_where_cupy_differs(cupy):
    def differences(x, positions):
        y = np.zeros(2, "float32")
        y[positions] = x
        return y, x * np.float32(1e-40), (-x).astype("uint8")

    arguments = np.arange(1, 600, dtype="float32"), np.arange(599) % 2
    for got, want in zip(ts.to_static(differences)(*map(cupy.asarray, arguments)), differences(*arguments)):
        np.testing.assert_array_equal(got.get(), want, strict=True)
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        ts.to_static(lambda a: np.linalg.solve(a, a))(cupy.asarray(np.ones((2, 2))))


def test_cuda_functions_of_cupy_itself(cupy):
    compiled = ts.to_static(lambda x: cupy.tanh(x) + cupy.zeros(2, "float64") + cupy.get_array_module(x).exp(x))
    np.testing.assert_allclose(compiled(cupy.asarray(np.ones(2))).get(), [np.tanh(1) + np.e] * 2)


def test_cuda_views_of_the_callers_array_are_written(cupy):
    def fill(part):
        part[1:] += 1

    whole = cupy.asarray(np.zeros((3, 2)))
    ts.to_static(fill)(whole[:, 1])
    assert whole.get().tolist() == [[0, 0], [0, 1], [0, 1]]


def test_cuda_the_device_is_part_of_the_key(emulated):
    compiled = ts.to_static(lambda x: x * 2 + x.new_full([2], 1))
    for device in ("cpu", "gpu:0", "gpu:1", "cpu", "gpu:1"):
        result = compiled(ts.to_tensor([1.0, 2.0], place=device))
        assert (str(result.place), result.tolist()) == (f"Place({device})", [3, 5])
    fresh = ts.to_static(lambda: ts.ones([2]))
    assert [str(fresh().place) for device in ("cpu", "gpu") if ts.set_device(device)] == ["Place(cpu)", "Place(gpu:0)"]
    assert compiled.cache_info().misses == 3


def test_cuda_mixing_devices_is_a_clear_error(cupy):
    here, there = ts.ones([2]), ts.ones([2]).cuda()
    with pytest.raises(ValueError, match="`add` was given Tensors on cpu and gpu:0"):
        here + there
    for arguments in ((here, there), (np.ones(2), cupy.asarray(np.ones(2)))):
        with pytest.raises(
            ts.ConversionError, match=r"executor.py:\d+: `.` is on .* but a static function has one device"
        ):
            ts.to_static(lambda a, b: a + b)(*arguments)
    with pytest.raises(ts.ConversionError, match="a new Tensor is on cpu"):
        ts.to_static(lambda a: a + ts.ones([2]))(there)


def test_cuda_gradients_cross_devices_eagerly(cupy):
    x = ts.to_tensor([1.0, 2.0], stop_gradient=False)
    y = x.to("gpu", "float64")
    y.retain_grads()
    (y * y).sum().cpu().backward()
    assert (x.grad.place, y.grad.place, x.grad.tolist()) == (ts.CPUPlace(), ts.CUDAPlace(0), [2, 4])


def test_cuda_a_layer_takes_its_optimizers_state_along(cupy, tmp_path):
    outcomes = []
    for devices in (["cpu"] * 3, ["cpu", "gpu", "cpu"]):
        ts.seed(0)
        model, step = nn.Linear(4, 2), ts.to_static(plain)
        optimizer = ts.optimizer.Momentum(0.1, parameters=model.parameters())
        for device in devices:
            step(model.to(device), optimizer, ts.to_tensor(X, place=device))
            assert copy.deepcopy(model).weight.place == ts.to_tensor(0, place=device).place
            ts.save(model.state_dict(), tmp_path / "weights")
            model.set_state_dict(ts.load(tmp_path / "weights"))
        outcomes.append(model.weight.numpy())
    np.testing.assert_allclose(*outcomes, rtol=1e-5)


def test_cuda_hand_built_programs(cupy):
    with ts.static.program_guard(program := ts.static.Program()):
        y = ts.static.data("x", [None]).square().sum()
    assert ts.static.Executor(ts.CUDAPlace(0)).run(program, {"x": np.ones(3, "float32")}, [y]) == [3]


def test_cuda_memory_is_shared_without_copies(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        array = cupy.asarray(np.arange(3.0))
        described = types.SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
        for tensor in (ts.from_dlpack(array), ts.from_dlpack(described)):
            assert cupy.from_dlpack(tensor).data.ptr == cupy.asarray(tensor).data.ptr == array.data.ptr
            assert tensor.__cuda_array_interface__["stream"] == stream.ptr and (tensor * 2).tolist() == [0, 2, 4]
    assert cupy.asarray(ts.to_tensor(array)).data.ptr != array.data.ptr


def test_host_memory_is_shared_without_copies():
    tensor = ts.from_dlpack(array := np.arange(3.0))
    assert array.flags.writeable and not hasattr(tensor, "__cuda_array_interface__")
    array[0] = 5
    assert np.from_dlpack(tensor).tolist() == [5, 1, 2]
    # NumPy 2.0 speaks only the old DLPack.
    assert np.shares_memory(np.from_dlpack(tensor), array) != np.__version__.startswith("2.0.")


def test_a_consumer_of_the_old_dlpack_gets_a_copy():
    tensor = ts.from_dlpack(array := np.arange(3.0))

    class Old:
        def __dlpack__(self, **_):
            return tensor.__dlpack__()

    assert (taken := np.from_dlpack(Old())).tolist() == [0, 1, 2] and not np.shares_memory(taken, array)


def test_cuda_errors_say_what_to_install(emulated, monkeypatch):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    with pytest.raises(RuntimeError, match="no gpu:2"):
        ts.set_device("gpu:2")
    monkeypatch.setattr(double.cupy.cuda.runtime, "getDeviceCount", no_driver)
    with pytest.raises(RuntimeError, match="Install an NVIDIA driver"):
        ts.ones([1]).cuda()
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r"pip install .to-static\[cuda12\]"):
        ts.set_device("gpu")
    assert ts.get_device() == "cpu" and not ts.is_compiled_with_cuda()


@pytest.mark.gpu
@pytest.mark.parametrize("cupy", ["real"], indirect=True)
@pytest.mark.parametrize(
    "example",
    [path for path in sorted(EXAMPLES.glob("*.py")) if "--device" in path.read_text()],
    ids=lambda path: path.stem,
)
def test_cuda_examples(example, cupy, tmp_path):
    done = subprocess.run(
        [sys.executable, example, "--quick", "--device", "gpu"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_cuda_uploads_are_safe(emulated, monkeypatch):
    batch = np.arange(3.0)
    monkeypatch.setattr(double, "pinned", {batch.ctypes.data})
    scaled = ts.to_static(lambda x, batch: x * ts.to_tensor(batch, place="gpu"))
    assert np.signbit(scaled(ts.to_tensor(-0.0, place="gpu"), batch).numpy()).all()


def test_cuda_an_array_stays_on_its_own_device(emulated):
    with double.Device(1):
        array = double.asarray(np.arange(3.0))
    described = types.SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
    for tensor in (ts.from_dlpack(described), ts.to_tensor(described), ts.exp(array)):
        assert tensor.place == ts.CUDAPlace(1)


def test_cuda_no_stream_reads_what_another_has_queued(cupy):
    """The constants, the record of checks and a graph's own arrays all outlast a call."""

    def shifted(x, k):
        for _ in range(12):
            x = (x - x.mean())[::-1] * np.array([1.0, 0.5, 0.25])
        return x if k is None else x[k]

    static, start = ts.to_static(shifted), np.arange(3.0)
    x, k, streams = (
        cupy.asarray(start),
        cupy.asarray(np.array([2])),
        [cupy.cuda.Stream(non_blocking=True) for _ in range(3)],
    )
    cupy.cuda.Device(0).synchronize()
    with streams[0]:
        static(x, None)
    for stream in streams[1:]:
        with stream:
            np.testing.assert_allclose(static(x, None).get(), shifted(start, None))
    with streams[0]:
        static(x, k)
        with pytest.raises(IndexError):
            static(x, k + 1)
    with streams[1]:
        np.testing.assert_allclose(static(x, k).get(), shifted(start, [2]))


def test_cuda_a_tensor_is_handed_over_after_its_own_devices_stream(cupy, front_end):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(1):
        own, consumers = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    with cupy.cuda.Device(1), own, cupy.cuda.Device(0):
        tensor = ts.to_tensor([1.0, 2.0], place="gpu:1") * 2
        capsule, interface = tensor.__dlpack__(stream=consumers.ptr), tensor.__cuda_array_interface__
        total = ts.to_static(lambda a: float(a.sum()))(data_of(tensor))
    producer = types.SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=tensor.__dlpack_device__)
    with cupy.cuda.Device(1), consumers:
        assert cupy.from_dlpack(producer).get().tolist() == [2, 4]
    assert (interface["stream"], total) == (own.ptr, 6)


def test_cuda_a_choice_between_scalars_needs_no_wait(cupy):
    def peaks(x):
        step = 0.25
        for k in range(len(x)):
            step = max(step, x[k] / 2)
            x = x - x * step
        return x

    static, x = ts.to_static(peaks, [ts.static.InputSpec([None], "float64")]), np.array([0.1, 0.9, 3.0, -1.0])
    np.testing.assert_allclose(static(cupy.asarray(x)).get(), peaks(x))
    assert "Waits for a scalar: 0" in static.explain(cupy.asarray(x))
