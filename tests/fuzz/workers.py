"""Runs seeds in child processes, so that a crash or a hang costs one seed and not the run."""

import contextlib
import gc
import multiprocessing
import multiprocessing.connection
import time

from tests.fuzz.compare import Verdict
from tests.systems import cap_memory

MEMORY_BYTES = 4_000_000_000
# Compiled code is never unloaded, so a process does not live long.
SEEDS_PER_PROCESS = 1000


def _serve(job, connection):
    cap_memory(MEMORY_BYTES)
    gc.freeze()
    gc.set_threshold(20_000)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            connection.send(job(connection.recv()))


class _Worker:
    def __init__(self, job):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(job, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self.served = 0

    def start(self, seed, seconds):
        self.seed, self.deadline = seed, time.monotonic() + seconds
        self.served += 1
        self.connection.send(seed)

    def answer(self):
        try:
            if not self.connection.poll():
                self.stop()
                return Verdict(failure="the process hung")
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            return Verdict(failure=f"the process ended with code {self.process.exitcode}")

    def stop(self):
        self.process.kill()
        self.process.join()


def verdicts(job, seeds, jobs, seconds):
    """Yields each seed with `job(seed)`, as they finish."""
    waiting, busy, idle = list(seeds)[::-1], [], []
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                busy.append(idle.pop() if idle else _Worker(job))
                busy[-1].start(waiting.pop(), seconds)
            ready = multiprocessing.connection.wait([worker.connection for worker in busy], 1)
            for worker in [each for each in busy if each.connection in ready or time.monotonic() > each.deadline]:
                yield worker.seed, worker.answer()
                busy.remove(worker)
                if worker.served < SEEDS_PER_PROCESS and worker.process.is_alive():
                    idle.append(worker)
                else:
                    worker.stop()
    finally:
        for worker in busy + idle:
            worker.stop()
