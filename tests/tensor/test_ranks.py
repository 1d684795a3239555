"""How ranks share a machine, and how they end."""

import os

import pytest

from tests.function.scripts import launcher, run_script
from tests.sampling import some
from to_static.executor.cpu.runtime.cores import affinity, group_quotas
from to_static.tensor.ranks import share_of_cores

SHARES = {
    "free": ([range(8)] * 2, [{}] * 2, [4, 4]),
    "pinned": ([range(4), range(4, 8)], [{}] * 2, [4, 4]),
    "pinned to sockets": ([range(6)] * 3 + [range(6, 12)], [{}] * 4, [2, 2, 2, 6]),
    "overlapping": ([range(4), range(2, 8)], [{}] * 2, [3, 5]),
    "tenths that add up": ([range(20)] * 10, [{}] * 10, [2] * 10),
    "more ranks than cores": ([range(2)] * 3, [{}] * 3, [1, 1, 1]),
    "one quota": ([range(8), range(8, 16)], [{"job": 5.0}] * 2, [2, 2]),
    "a quota each": ([range(16)] * 2, [{"first": 4.0}, {"second": 3.0}], [4, 3]),
    "nested quotas": ([range(16)] * 2, [{"first": 2.0, "job": 8.0}, {"job": 8.0}], [2, 4]),
}


@pytest.mark.parametrize("case", SHARES)
def test_shares_of_cores(case):
    cores, quotas, expected = SHARES[case]
    everyones = list(zip(map(frozenset, cores), quotas))
    assert [share_of_cores(own, everyones) for own in everyones] == expected


def test_a_host_with_no_affinity_and_no_groups(monkeypatch, tmp_path):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 12)
    own = affinity(), group_quotas(tmp_path)
    assert share_of_cores(own, [own] * 3) == 4


def test_containers_with_one_name_for_their_groups_share_no_quota(tmp_path):
    for root in (roots := [tmp_path / "first", tmp_path / "second"]):
        for name, text in {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "400000 100000"}.items():
            (root / name).parent.mkdir(parents=True)
            (root / name).write_text(text)
    first, second = ((frozenset(range(16)), group_quotas(root)) for root in roots)
    assert (share_of_cores(first, [first, second]), share_of_cores(first, [first, first])) == (4, 2)


PINNED = """
import multiprocessing, os, sys
import to_static as ts
from to_static.tensor import ranks

def child(place):
    ts.distributed.init_parallel_env()
    assert (ts.distributed.get_rank(), ts.distributed.get_world_size()) == place
    try:
        ts.distributed.barrier()
    except RuntimeError as error:
        sys.exit(0 if "only a rank" in str(error) else 1)
    sys.exit(1)

if __name__ == "__main__":
    from mpi4py import MPI
    rank = MPI.COMM_WORLD.rank
    os.environ.pop("TO_STATIC_NUM_THREADS", None)
    os.sched_getaffinity, ranks.group_quotas = lambda _: range(4 * rank, 4 * rank + 4), dict
    ts.distributed.init_parallel_env()
    assert os.environ["TO_STATIC_NUM_THREADS"] == "4"
    if rank:
        (process := multiprocessing.get_context("spawn").Process(target=child, args=[(1, 2)])).start()
        process.join()
        assert process.exitcode == 0
    ts.distributed.barrier()
"""


@pytest.mark.sweep
def test_pinned_ranks_keep_their_cores_and_their_children_are_no_ranks(tmp_path):
    done = run_script(PINNED, tmp_path, *launcher(2))
    assert done.returncode == 0, done.stderr


ENDING = """
import pathlib, sys, time
import to_static as ts
from mpi4py import MPI

if ts.distributed.get_rank() == 1:
    {}
else:
    {}
    time.sleep(0.2)
    pathlib.Path("finished").touch()
"""
WAITS, COMPILED = "ts.distributed.barrier()", "ts.to_static(lambda x: ts.distributed.all_reduce(x))(ts.ones([2]))"


@pytest.mark.parametrize(
    "row",
    some(
        [("sys.exit(0)", WAITS), ("sys.exit(3)", WAITS), ("raise SystemExit('no data')", COMPILED), ("pass", WAITS)], 4
    ),
    ids=str,
)
def test_a_collective_fails_once_a_rank_has_exited(row, tmp_path):
    done = run_script(ENDING.format(*row), tmp_path, *launcher(2))
    assert done.returncode and "rank 1 has exited" in done.stderr and not (tmp_path / "finished").exists()


@pytest.mark.sweep
@pytest.mark.parametrize("row", [("sys.exit(3)", 3), ("sys.exit()", 0), ("MPI.Finalize()", 0)], ids=str)
def test_ranks_that_need_no_more_of_one_that_exited_finish(row, tmp_path):
    done = run_script(ENDING.format(row[0], "pass"), tmp_path, *launcher(2))
    assert done.returncode == row[1] and (tmp_path / "finished").exists(), done.stderr


@pytest.mark.sweep
@pytest.mark.parametrize(("line", "options", "code"), [("1 / 0", (), 1), ("sys.exit(3)", ("-m", "mpi4py"), 3)])
def test_an_abort_stops_a_rank_that_waits_in_mpi4py_itself(line, options, code, tmp_path):
    done = run_script(ENDING.format(line, "MPI.COMM_WORLD.recv(source=1)"), tmp_path, *launcher(2), options=options)
    assert done.returncode == code, done.stderr
