"""Loops whose trips run on several threads, or across the lanes of vectors."""

import copy
import math
import os
import subprocess
import sys

import numpy as np
import pytest

import to_static as ts
from tests import sharing
from tests.fuzz import compare
from tests.sampling import some
from to_static import prange
from to_static.executor.cpu.runtime import cores

N = 70


@pytest.fixture(autouse=True)
def small_loops_are_shared():
    with sharing.of_any_work():
        yield


def arguments():
    rng = np.random.default_rng(0)
    return rng.uniform(0.1, 1, N), rng.uniform(0.1, 1, (N, N)), rng.permutation(N)


def shifted_rows(x, m, order):
    for i in range(N // 2):
        m[2 * i + 1, 1:] = m[2 * i, :-1] * x[i]
    return m.sum()


def both_triangles(x, m, order):
    out = np.zeros((N, N))
    for i in range(N):
        out[i:, i] = out[i, i:] = np.sin(m[i, i:] * x[i])
    return (out * m).sum()


def columns_of_one_row(x, m, order):
    m = m.copy()
    for i in range(N):
        for j in range(i, N):
            m[i, j] -= 0.01 * x[i] * (m[i, :i] @ m[:i, j])
    return (m * m).sum()


def three_scalar_loops(x, m, order):
    out = np.zeros((N, N))
    for i in range(N):
        for j in range(N):
            total = 0.0
            for k in range(N):
                total += x[k] * m[i, k] * m[k, j]
            out[i, j] = total
    return np.sin(out).sum()


def exact_folds(x, m, order):
    count, least, place, seen, last = 0, np.inf, (-1, -1), False, 0.0
    for i in range(N):
        for j in range(N):
            count += int(order[j]) if m[i, j] > x[i] else 1
            seen = seen or m[i, j] > 0.999
            if m[i, j] * x[i] < least:
                least, place = m[i, j] * x[i], (i, j)
        last = x[i] * 2
    return least + last + count + place[0] + 100 * place[1]


def a_sum_in_order(x, m, order):
    total = 0.0
    for i in range(N):
        total = total * 0.9 + np.exp(m * x[i]).sum()
    return total


def sums_of_all_kinds(x, m, order):
    total, wave, vector, product = 0, 0j, np.zeros(3), 1.0
    for i in prange(N):
        for j in range(i):
            total += math.sqrt(x[i] + m[i, j])
            wave += m[i, j] * 1j - x[j]
            vector[order[j] % 3] += x[j]
        product *= 1 + x[i] / 100
    return total + abs(wave) + (vector * vector).sum() + product


def opposite_forces(x, m, order):
    forces = np.zeros(len(x))
    for i in prange(len(x)):
        for j in range(i):
            pull = np.tanh(x[i] - x[j])
            forces[i] += pull
            forces[j] -= pull
    return (forces * forces).sum()


def unequal_trips(x, m, order):
    roots = np.empty(len(x))
    for i in prange(len(x)):
        root = 1.0
        while abs(root * root - x[i]) > 1e-14:
            root = (root + x[i] / root) / 2
        roots[i] = root
    return (roots * m[0]).sum()


def permuted_rows(x, m, order):
    for i in prange(N):
        for j in range(N):
            m[order[i], j] = math.sin(m[order[i], j] * x[j])
    return m.sum()


def a_race(x, m, order):
    for i in prange(1, N):
        for j in range(N):
            m[i, j] = 0.5 * m[i - 1, j] + x[j]
    return m.sum()


def a_handler_that_is_not_needed(x, m, order):
    out = np.zeros(N)
    try:
        for i in prange(N):
            if x[i] < 0:
                raise ValueError
            out[i] = np.sin(m[i] * x[i]).sum()
    except ValueError:
        return out[0]
    return out.sum()


def an_early_exit(x, m, order):
    total = 0.0
    for i in prange(N):
        if order[i] == 0:
            break
        total += np.sin(m[i] * x[i]).sum()
        m[i] = 0
    return total


SHARED = [shifted_rows, both_triangles, columns_of_one_row, three_scalar_loops, exact_folds, a_sum_in_order]
SHARED += [sums_of_all_kinds, opposite_forces, unequal_trips, permuted_rows, a_race]
SHARED += [a_handler_that_is_not_needed, an_early_exit]


def shared_loops(function, *given):
    return function.explain(*given).partition("shared among threads")[2].partition("Host calls")[0]


@pytest.mark.parametrize("function", SHARED)
def test_shared_loops_give_what_python_does_on_any_number_of_threads(function):
    compiled, plain, together, alone = ts.to_static(function), arguments(), arguments(), arguments()
    assert shared_loops(compiled, *together)
    result = compiled(*together)
    np.testing.assert_allclose(result, function(*plain), rtol=1e-12)
    np.testing.assert_allclose(together[1], plain[1], rtol=1e-12)
    with sharing.without_workers():
        assert compiled(*alone) == result
    np.testing.assert_array_equal(alone[1], together[1])


@pytest.mark.parametrize("function", some(SHARED, 2))
def test_their_gradients_agree_with_finite_differences(function):
    def loss(x, m, order):
        return function(x, m.copy(), order)

    x, m, order = arguments()
    direction = np.random.default_rng(1).normal(size=N) * 1e-7
    wanted = (loss(x + direction, m, order) - loss(x - direction, m, order)) / 2
    np.testing.assert_allclose(ts.value_and_grad(loss)(x, m, order)[1] @ direction, wanted, rtol=1e-4)


@pytest.mark.parametrize("function", [opposite_forces, unequal_trips])
def test_the_gradient_of_a_prange_is_shared_too_at_any_size(function):
    both = ts.to_static(ts.value_and_grad(function), [ts.static.InputSpec([None], "float64")])
    assert "its gradient" in shared_loops(both, *arguments())


def test_a_prange_has_second_derivatives():
    x, m, order = arguments()
    slope, direction = ts.grad(opposite_forces), np.linspace(-1, 1, 12) * 1e-6
    wanted = (slope(x[:12] + direction, m, order) - slope(x[:12] - direction, m, order)) / 2
    np.testing.assert_allclose(ts.hessian(opposite_forces)(x[:12], m, order) @ direction, wanted, rtol=1e-5)


def from_the_row_before(x, m, order):
    for i in range(1, N):
        m[i] = m[i - 1] * x[i]


def into_the_same_row(x, m, order):
    for i in range(N):
        m[i // 2] = np.sin(x * i)


def a_sum_of_floats(x, m, order):
    total = 0.0
    for i in range(N):
        total += x[i] * m[i, i]
    return total


def every_record(x, m, order):
    best, records = 0.0, 0
    for i in range(N):
        if x[i] > best:
            best, records = x[i], records + 1
    return records


@pytest.mark.parametrize("function", [a_sum_of_floats, every_record, from_the_row_before])
def test_trips_that_depend_on_their_order_keep_it(function):
    compiled, plain, given = ts.to_static(function), arguments(), arguments()
    assert not shared_loops(compiled, *given)
    assert compiled(*given) == function(*plain)
    np.testing.assert_array_equal(given[1], plain[1])


def test_the_last_of_two_writes_stays():
    ts.to_static(into_the_same_row)(*(given := arguments()))
    into_the_same_row(*(plain := arguments()))
    np.testing.assert_allclose(given[1], plain[1], atol=1e-15)


def logarithms(x, out):
    for i in range(len(x)):
        out[i] += math.log(x[i]) + 1 / float(x[i] - 3)


def rows_that_raise(x, out):
    for i in prange(len(x)):
        out[i] += 1
        if x[i] < 0 or x[i] == 3:
            raise KeyError(i)


@pytest.mark.parametrize("function", [logarithms, rows_that_raise])
def test_the_first_trip_to_raise_wins_and_later_ones_leave_no_trace(function):
    for first, second in [(-1, 3), (3, -1)]:
        x, got, wanted = np.full(5000, 2.0), np.ones(5000), np.ones(5000)
        x[1234], x[2600] = first, second
        with pytest.raises(Exception) as plain:
            function(x, wanted)
        with pytest.raises(plain.type) as compiled:
            ts.to_static(function)(x, got)
        assert plain.type is not KeyError or compiled.value.args == (1234,)
        np.testing.assert_allclose(got, wanted, rtol=1e-15)


def test_a_later_trip_that_never_ends_does_not_hide_an_error():
    def spin(x, out):
        for i in range(len(x)):
            value = math.sqrt(x[i])
            while value > 1:
                value = math.sin(value) + 3
            out[i] = value

    x = np.full(64, 4.0)
    x[:10] = [0.5] * 9 + [-1]
    with pytest.raises(ValueError, match="domain|nonnegative"):
        ts.to_static(spin)(x, np.zeros(64))


def test_prints_stay_in_order(capsys):
    def report(x):
        for i in prange(20):
            print(i, np.sin(x * i).sum() > 0)

    report(x := np.linspace(0, 1, 500))
    wanted = capsys.readouterr().out
    ts.to_static(report)(x)
    assert capsys.readouterr().out == wanted


@pytest.mark.parametrize("size", [0, 1, 3, 17, 600])
def test_lanes_of_any_number_stay_within_their_arrays(size, features):
    def waves(x, y):
        for i in range(1, len(x)):
            y[i] += math.cos(x[i - 1]) if x[i] > 0.5 else 1.0

    compiled = ts.to_static(waves, [ts.static.InputSpec([None], "float64")] * 2)
    x, plain = np.random.default_rng(0).random(size), np.zeros(size + 8)
    compiled(x, (got := copy.copy(plain))[:size])
    waves(x, plain[:size])
    np.testing.assert_allclose(got, plain, rtol=1e-15)


def test_prange_is_range_outside_a_static_function():
    assert ts.prange(2, 9, 3) == range(2, 9, 3)
    with pytest.raises(TypeError):
        ts.prange(1.5)


@pytest.mark.parametrize("seed", [*range(5, 115, 10), 42225])
def test_random_nests_match_python(seed):
    verdict = compare.judge(seed, native_every=1)
    assert (verdict.failure, verdict.refusal, verdict.is_native) == (None, None, True)


@pytest.mark.parametrize(
    "groups, files, wanted",
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "350000 100000"}, 3),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "800000 100000"}, 2),
        (
            "4:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "4000", "cpu,cpuacct/cpu.cfs_period_us": "1000"},
            4,
        ),
        ("1:cpu:/\n3:cpuset:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
        ("0::/", {}, 16),
    ],
)
def test_the_pool_keeps_to_the_quota(groups, files, wanted, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cores.allowed_cores(tmp_path) == wanted


SCRIPT = """
import os, sys
if sys.argv[1:]:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numpy as np, to_static as ts

@ts.to_static
def total(x):
    result = 0.0
    for i in ts.prange(len(x)):
        result += np.sin(x * x[i]).sum()
    return result

before = len(os.listdir("/proc/self/task"))
print(total(np.linspace(0, 9, 999)).hex(), len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_the_number_of_threads_follows_the_affinity_and_changes_no_bit(tmp_path):
    def run(threads, *pinned):
        settings = os.environ | {"TO_STATIC_NUM_THREADS": threads}
        return subprocess.check_output([sys.executable, script, *pinned], env=settings, text=True).split()

    (script := tmp_path / "sums.py").write_text(SCRIPT)
    (alone, none), (together, workers) = run("", "pinned"), run("5")
    assert (alone, none, workers) == (together, "0", "4")


def test_what_a_tile_wrote_on_a_stale_value_is_undone():
    def chain(x):
        marks = np.zeros(len(x))
        for i in prange(1, len(x)):
            if x[i - 1] == 0:
                marks[i] = 1
            x[i] = 1 + np.sin(np.arange(300.0) * i).max()
        return marks

    compiled = ts.to_static(chain)
    for _ in range(20):
        np.testing.assert_array_equal(np.flatnonzero(compiled(np.zeros(200))), [1])


def guarded_best(x):
    best, place = 0.0, -1
    for i in range(len(x)):
        if x[i] > best:
            place = i
        if i % 2 == 0:
            best = max(best, x[i])
    return best, place


def guarded_follower(x):
    best, place = 0.0, -1
    for i in range(len(x)):
        is_better = x[i] > best
        if is_better:
            best = x[i]
        if i % 2 == 0:
            if is_better:
                place = i
    return best, place


def discarded_best(x):
    best, place = 0.0, -1
    for i in range(len(x)):
        old = best
        if x[i] > best:
            best, place = x[i], i
        if i % 2:
            best = old
    return best, place


def best_before_the_row(x):
    best, place = 0.0, -1
    for i in range(len(x) // 10):
        old = best
        for j in range(10):
            if x[10 * i + j] > old:
                best, place = x[10 * i + j], 10 * i + j
    return best, place


def product_past_zero(x):
    product = 1.0
    for i in prange(len(x)):
        product *= 1e200 * x[i] if i > 100 else 0.0
    return product


@pytest.mark.parametrize(
    "function", [guarded_best, guarded_follower, discarded_best, best_before_the_row, product_past_zero]
)
def test_what_only_looks_like_a_fold(function):
    x = np.full(400, 0.5)
    x[[0, 301, 302, 305, 350]] = 2, 4, 3, 2.5, 2.75
    assert ts.to_static(function)(x) == function(x)


@pytest.mark.parametrize("loop", [range, prange])
def test_a_guard_on_earlier_trips_still_keeps_a_long_trip_from_starting(loop):
    def within_budget(sizes):
        spent, total = 0, 0.0
        for i in loop(len(sizes)):
            spent += int(sizes[i])
            if spent > 10**6:
                raise ValueError("over budget")
            part = 0.0
            for j in range(sizes[i]):
                part += math.sin(j)
            total += part
        return total

    with pytest.raises(ValueError, match="over budget"):
        ts.to_static(within_budget)(np.array([50] * 10 + [10**13] * 30))
