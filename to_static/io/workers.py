"""Processes that read batches ahead of the loop that uses them."""

import collections
import concurrent.futures
import dataclasses
import multiprocessing
import os
import pickle
import random
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import numpy as np

from to_static.tensor import creation
from to_static.tensor.places import set_device

# Gives the batch of some indices; or, called with None, an iterator of all batches.
Reader = Callable[[Any], Any]


@dataclasses.dataclass
class WorkerInfo:
    id: int
    num_workers: int
    dataset: object
    seed: int


class _Here:
    """In a worker."""

    info: WorkerInfo | None = None
    read: Reader
    initialize: Callable[[int], object] | None
    batches: Iterator[object]


def get_worker_info() -> WorkerInfo | None:
    """None outside a worker."""
    return _Here.info


def _end_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def _start(info: WorkerInfo, read: Reader, initialize: Callable[[int], object] | None) -> None:
    _Here.info, _Here.read, _Here.initialize = info, read, initialize
    # Ctrl-C reaches the whole group, and is the parent's to answer.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    set_device("cpu")


def _begin_pass(seed: int, is_iterable: bool) -> None:
    assert _Here.info is not None
    _Here.info.seed = seed
    for sow in (random.seed, np.random.seed, creation.seed):
        sow(seed)
    initialize, _Here.initialize = _Here.initialize, None
    if initialize is not None:
        initialize(_Here.info.id)
    if is_iterable:
        _Here.batches = _Here.read(None)


def _read(indices: object) -> list[object]:
    """One batch, or none once an iterable dataset has ended."""
    try:
        return [_Here.read(indices)] if indices is not None else next(([batch] for batch in _Here.batches), [])
    except Exception as error:
        # One that cannot be rebuilt in the parent would look like the death of this process.
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            raise RuntimeError(f"a DataLoader worker raised {type(error).__name__}: {error}") from error
        raise


def _stop(pools: list[ProcessPoolExecutor], busy: set[int]) -> None:
    for process in multiprocessing.active_children():
        if process.pid in busy:
            process.kill()
    for pool in pools:
        pool.shutdown(wait=False, cancel_futures=True)


class Workers:
    """Batches go to the workers in turn, so a seed decides what each of them draws for each sample."""

    def __init__(self, count: int, dataset: object, read: Reader, initialize: Callable[[int], object] | None) -> None:
        # Paddle forks, so its scripts have no `if __name__ == "__main__"`. Elsewhere a fork is unsafe, or missing.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        infos = (WorkerInfo(k, count, dataset, 0) for k in range(count))
        self._pools = [ProcessPoolExecutor(1, context, _start, (info, read, initialize)) for info in infos]
        self._stuck: set[int] = set()
        self.close = weakref.finalize(self, _stop, self._pools, self._stuck)
        self._pids = [pool.submit(os.getpid) for pool in self._pools]

    def batches(self, indices: Iterable[object] | None, ahead: int, timeout: float) -> Iterator[object]:
        """In order. With no `indices`, each worker goes through the dataset by itself."""
        seed, wanted = (
            int(np.random.randint(sys.maxsize, dtype=np.int64)) % 2**31,
            None if indices is None else iter(indices),
        )
        begun = [pool.submit(_begin_pass, seed + k, wanted is None) for k, pool in enumerate(self._pools)]
        waiting: collections.deque[tuple[int, Future[list[object]]]] = collections.deque()

        def ask(k: int) -> None:
            if (batch := None if wanted is None else next(wanted, self)) is not self:
                waiting.append((k, self._pools[k].submit(_read, batch)))

        try:
            for k, beginning in enumerate(begun):
                self._result(k, beginning, timeout)
            for turn in range(ahead * len(self._pools)):
                ask(turn % len(self._pools))
            while waiting:
                k, future = waiting.popleft()
                for batch in self._result(k, future, timeout):
                    ask(k)
                    yield batch
        except BrokenProcessPool as error:
            self.close()
            raise RuntimeError("a DataLoader worker has died. With num_workers=0 the cause may show.") from error
        finally:
            for _, future in waiting:
                future.cancel()

    def _result(self, k: int, future: Future[Any], timeout: float) -> Any:
        if not concurrent.futures.wait([future], timeout or None).done:
            self._stuck.update(pid.result() for pid in self._pids if pid.done())
            self.close()
            raise RuntimeError(f"DataLoader worker {k} gave no batch in {timeout} seconds")
        return future.result()
