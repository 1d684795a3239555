"""Datasets, samplers and loaders."""

import multiprocessing
import os
import time

import numpy as np
import pytest

import to_static as ts
from to_static import io


class Squares(io.Dataset):
    def __init__(self, on_read=abs):
        self.on_read = on_read

    def __len__(self):
        return 7

    def __getitem__(self, k):
        self.on_read(k)
        return np.float32([k, k * k]), {"label": k, "name": f"n{k}"}


class Stream(io.IterableDataset):
    def __iter__(self):
        info = io.get_worker_info()
        return iter(range(7) if info is None else range(info.id * 5, min(info.id * 5 + 5, 7)))


def labels(loader):
    return [extra["label"].tolist() for _, extra in loader]


@pytest.mark.parametrize("num_workers", [0, 2])
def test_batches_come_in_order_as_tensors(num_workers):
    batches = list(loader := io.DataLoader(Squares(), batch_size=3, num_workers=num_workers))
    x, extra = batches[1]
    assert (x.dtype, x.tolist(), extra["name"]) == (ts.float32, [[3, 9], [4, 16], [5, 25]], ["n3", "n4", "n5"])
    assert labels(batches) == labels(loader()) == [[0, 1, 2], [3, 4, 5], [6]] and len(loader) == 3


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_shuffle_is_numpys(num_workers):
    np.random.seed(3)
    if num_workers:
        np.random.randint(2**63 - 1, dtype=np.int64)  # As in Paddle, the workers' seed is drawn first.
    want = np.random.permutation(7)[:6].reshape(2, 3).tolist()
    np.random.seed(3)
    assert labels(io.DataLoader(Squares(), batch_size=3, shuffle=True, drop_last=True, num_workers=num_workers)) == want


def test_each_worker_reads_its_part_of_a_stream():
    assert [x.tolist() for x in io.DataLoader(Stream(), batch_size=4)] == [[0, 1, 2, 3], [4, 5, 6]]
    loader = io.DataLoader(Stream(), batch_size=2, num_workers=2, persistent_workers=True)
    for _ in range(2):
        assert [x.tolist() for x in loader] == [[0, 1], [5, 6], [2, 3], [4]]


# Only on Linux are workers forked. Elsewhere they are sent these by name.
def one_draw(_):
    return np.random.rand(1)


def divide(k):
    return 1 / (k - 4)


def die(k):
    return k == 4 and os._exit(1)


def stall(k):
    return k == 4 and time.sleep(60)


def test_workers_draw_apart_and_as_the_seed_says():
    def draws():
        np.random.seed(0)
        return [x.item() for x in io.DataLoader(Squares(), collate_fn=one_draw, num_workers=2)]

    assert draws() == draws() and len(set(draws())) == 7


def wait_for_no_workers(before):
    deadline = time.monotonic() + 20
    while set(multiprocessing.active_children()) - before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not set(multiprocessing.active_children()) - before


@pytest.mark.parametrize(
    ("on_read", "error", "message"),
    [
        (divide, ZeroDivisionError, "division"),
        (die, RuntimeError, "has died"),
        (stall, RuntimeError, "no batch in 2 seconds"),
    ],
)
def test_a_failing_worker_is_reported_and_all_end(on_read, error, message):
    before = set(multiprocessing.active_children())
    with pytest.raises(error, match=message):
        list(io.DataLoader(Squares(on_read), num_workers=2, timeout=2 if "seconds" in message else 0))
    wait_for_no_workers(before)


def test_workers_end_with_a_loop_that_is_left():
    before = set(multiprocessing.active_children())
    next(iter(io.DataLoader(Squares(), num_workers=2)))
    wait_for_no_workers(before)


def test_datasets_of_others():
    pairs = io.TensorDataset([ts.arange(4), ts.arange(4) * 2])
    assert [int(x) for x in io.ComposeDataset([pairs, io.Subset(pairs, [3, 2, 1, 0])])[1]] == [1, 2, 2, 4]
    assert [io.ConcatDataset([[0, 1], [], [2]])[k] for k in (1, 2, -1)] == [1, 2, 2]
    assert list(io.ChainDataset([Stream(), Stream()])) == [*range(7)] * 2
    parts = io.random_split(range(10), [0.35, 0.65])
    assert list(map(len, parts)) == [4, 6] and sorted(x for part in parts for x in part) == [*range(10)]


def test_samplers():
    ranks = [io.DistributedBatchSampler(range(7), 2, 3, rank) for rank in range(3)]
    assert list(map(list, ranks)) == [[[0, 1], [6]], [[2, 3], [0]], [[4, 5], [1]]] and len(ranks[0]) == 2
    assert set(io.WeightedRandomSampler([0, 1, 3], 99)) == {1, 2}
    assert sorted(io.SubsetRandomSampler([5, 9, 7])) == [5, 7, 9]
    assert list(io.BatchSampler(sampler=io.SequenceSampler("abc"), batch_size=2)) == [[0, 1], [2]]


@pytest.mark.paddle
def test_orders_are_paddles():
    def orders(module):
        np.random.seed(0)
        shared = module.DistributedBatchSampler(Squares(), 2, 2, 1, shuffle=True)
        samplers = shared, shared, module.RandomSampler(Squares()), module.WeightedRandomSampler(np.arange(4.0), 9)
        return [list(sampler) for sampler in samplers]

    assert orders(io) == orders(pytest.importorskip("paddle").io)


def test_slips_are_named():
    with pytest.raises(ValueError, match="differ in shape"):
        next(iter(io.DataLoader([np.ones(1), np.ones(2)], batch_size=2)))
    with pytest.raises(ValueError, match="batch_size must be a positive"):
        io.DataLoader(Squares(), batch_size=0)
    loader = io.DataLoader(Squares())
    with pytest.raises(ts.ConversionError, match="DataLoader"):
        ts.to_static(lambda: sum(x.sum() for x, _ in loader))()


class BadLine(Exception):
    def __init__(self, path, line):
        super().__init__(f"{path}:{line}")


class Unreadable(io.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        raise BadLine("a.txt", 3)


def test_an_exception_that_cannot_be_unpickled_keeps_its_message():
    with pytest.raises(RuntimeError, match="raised BadLine: a.txt:3"):
        list(io.DataLoader(Unreadable(), num_workers=1))
