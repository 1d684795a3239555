"""This process among the others of an MPI job: joining them, sharing a machine's cores with them, and leaving."""

import atexit
import collections
import functools
import math
import os
import sys
from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction
from types import ModuleType, TracebackType
from typing import Any

from to_static.executor.cpu.runtime.cores import affinity, group_quotas

# A launcher sets one of these in each process.
_RANK_VARIABLES = ("PMI_RANK", "PMI_ID", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
# A rank's process id, number and job size. Its children inherit the launcher's variables too, but are no ranks.
_PLACE_VARIABLE = "TO_STATIC_RANK"
# The cores that a process may run on, and the quota of each control group that it is in.
Allowance = tuple[frozenset[int], Mapping[Hashable, float]]


def share_of_cores(own: Allowance, everyones: Sequence[Allowance]) -> int:
    """Each core and each quota is divided among just the ranks that have it."""
    on_core = collections.Counter(core for cores, _ in everyones for core in cores)
    in_group = collections.Counter(group for _, quotas in everyones for group in quotas)
    cores = math.floor(sum(Fraction(1, on_core[core]) for core in own[0]))
    return max(min([cores, *(math.floor(quota / in_group[group]) for group, quota in own[1].items())]), 1)


class Job:
    def __init__(self) -> None:
        try:
            from mpi4py import MPI, run
        except (ImportError, RuntimeError) as error:
            advice = 'Install it with `pip install "to-static[mpi]"`' + ", and MS-MPI" * (sys.platform == "win32")
            raise RuntimeError(f"Many processes need MPI. {advice}.") from error
        self.mpi: ModuleType = MPI
        # A copy, so that our messages never meet those of the user's own MPI calls.
        self.world = MPI.COMM_WORLD.Dup()
        self._process, self._must_leave = os.getpid(), True
        self._watch_the_end(run)
        machine = self.world.Split_type(MPI.COMM_TYPE_SHARED)
        everyones = machine.allgather(own := (affinity(), group_quotas()))
        machine.Free()
        if not os.environ.get("TO_STATIC_NUM_THREADS"):
            os.environ["TO_STATIC_NUM_THREADS"] = str(share_of_cores(own, everyones))
        if self.world.size > 1:
            os.environ[_PLACE_VARIABLE] = f"{self._process} {self.world.rank} {self.world.size}"

    def _watch_the_end(self, run: ModuleType) -> None:
        """However this rank ends, the others must not wait for it for ever."""
        report, set_abort_status = sys.excepthook, self.mpi._set_abort_status

        def report_and_abort(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
            report(kind, error, traceback)
            run.set_abort_status(error)

        def note_abort(status: int) -> None:
            self._must_leave = not status
            set_abort_status(status)

        sys.excepthook = report_and_abort
        # mpi4py aborts only after Python's exit handlers, and cannot be asked if it will, as under `python -m mpi4py`.
        vars(self.mpi)["_set_abort_status"] = note_abort
        atexit.register(self._leave)
        # A call of `MPI.Finalize` begins by deleting this attribute.
        self.mpi.COMM_SELF.Set_attr(self.mpi.Comm.Create_keyval(delete_fn=lambda *_: self._leave()), True)

    def _leave(self) -> None:
        """No hook hears of `sys.exit`. So a rank that ends answers each later `gathered` with None, until all do."""
        if self._must_leave and os.getpid() == self._process:
            self._must_leave = False
            while any(self.world.allgather(None)):
                pass

    def gathered(self, item: object) -> list[Any]:
        """Every rank's item. Each collective begins with this."""
        answers = self.world.allgather([item])
        if None in answers:
            raise RuntimeError(f"rank {answers.index(None)} has exited, so it cannot take part in this collective")
        return [answer[0] for answer in answers]


_joined = functools.cache(Job)


def _parents_place() -> tuple[int, int] | None:
    """In a rank's child, such as a DataLoader's worker, which must not use MPI in the rank's name."""
    process, *place = os.environ.get(_PLACE_VARIABLE, str(os.getpid())).split()
    return None if int(process) == os.getpid() else (int(place[0]), int(place[1]))


def job() -> Job | None:
    """None in a process that runs alone, which then needs no MPI."""
    if (place := _parents_place()) is not None:
        raise RuntimeError(
            f"this process was started by rank {place[0]}, and only a rank can take part in a collective"
        )
    return _joined() if _joined.cache_info().currsize or any(name in os.environ for name in _RANK_VARIABLES) else None


def init_parallel_env() -> None:
    if _parents_place() is None:
        _joined()


def _place() -> tuple[int, int]:
    return _parents_place() or ((0, 1) if (own := job()) is None else (own.world.rank, own.world.size))


def get_rank() -> int:
    return _place()[0]


def get_world_size() -> int:
    return _place()[1]
