"""Exchanges of Tensors between processes, over MPI."""

import enum
import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType, TracebackType
from typing import Any

import numpy as np

from to_static.executor.cpu.runtime import thread_count
from to_static.ir import BOOL, FLOAT32, Value, bind, is_half, is_inexact, ops
from to_static.ir.primitives import effects
from to_static.tensor.custom import with_pull_back
from to_static.tensor.tensor import Tensor
from to_static.tensor.wrapping import on_tensors
from to_static.tracing import Function

# A launcher sets one of these in each process.
_RANK_VARIABLES = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")


class ReduceOp(enum.Enum):
    SUM, MAX, MIN, PROD, AVG = range(5)


@functools.cache
def _mpi() -> ModuleType:
    try:
        from mpi4py import MPI, run
    except (ImportError, RuntimeError) as error:
        raise RuntimeError('Many processes need MPI. Install it with `pip install "to-static[mpi]"`.') from error

    def report_and_abort(
        kind: type[BaseException],
        error: BaseException,
        traceback: TracebackType | None,
        report: Function = sys.excepthook,
    ) -> None:
        # Otherwise the other ranks would wait for this one for ever.
        report(kind, error, traceback)
        run.set_abort_status(error)

    sys.excepthook = report_and_abort
    # The ranks on one machine share its cores.
    neighbours = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED).size
    os.environ.setdefault("TO_STATIC_NUM_THREADS", str(max(thread_count() // neighbours, 1)))
    return MPI


def _world() -> Any:
    """None in a process that runs alone, which then needs no MPI."""
    is_launched = _mpi.cache_info().currsize or any(name in os.environ for name in _RANK_VARIABLES)
    return _mpi().COMM_WORLD if is_launched else None


def init_parallel_env() -> None:
    _mpi()


def get_rank() -> int:
    return 0 if (world := _world()) is None else world.rank


def get_world_size() -> int:
    return 1 if (world := _world()) is None else world.size


def _exchanged(x: Value, name: str, detail: object, exchange: Callable[[Any, np.ndarray], Any]) -> Value:
    """Eager and compiled code make the same call, in the same order."""

    def on_host(array: np.ndarray) -> list[np.ndarray]:
        array = np.array(array, order="C")
        if (world := _world()) is not None:
            require_same_everywhere((name, detail, array.shape, array.dtype.name), f"the arguments of `{name}`")
            exchange(world, array.reshape(-1))
        return [array]

    on_host.__name__ = name
    # MPI has no half precision, and no arithmetic on booleans.
    wide = ops.cast(x, FLOAT32 if is_half(x.dtype) else "int32" if x.dtype == BOOL else x.dtype)
    return ops.reshape(bind(effects.host, wide, function=on_host, types=(wide.type,))[0], ops.shape(x))


def _collective(tensor: Tensor, name: str, detail: object, exchange: Callable[[Any, np.ndarray], Any]) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} takes a Tensor, not {type(tensor).__name__}")
    tensor.set_value(on_tensors(lambda x: _exchanged(x, name, detail, exchange), differentiable=False)(tensor))


def summed_over_ranks(x: Value) -> Value:
    """Its gradient is summed over the ranks too."""

    def total(part: Value) -> Value:
        return _exchanged(
            ops.stop_gradient(part), "all_reduce", "SUM", lambda world, x: world.Allreduce(_mpi().IN_PLACE, x)
        )

    return with_pull_back(x, total(x), total)


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM) -> None:
    """Combine the Tensor with every other rank's, in place."""
    if op is ReduceOp.AVG and isinstance(tensor, Tensor) and not is_inexact(tensor.dtype):
        raise TypeError(f"an average cannot be kept in a Tensor of {tensor.dtype}")
    name = "SUM" if op is ReduceOp.AVG else ReduceOp(op).name
    _collective(tensor, "all_reduce", name, lambda world, x: world.Allreduce(_mpi().IN_PLACE, x, getattr(_mpi(), name)))
    if op is ReduceOp.AVG:
        tensor.set_value(tensor / get_world_size())


def broadcast(tensor: Tensor, src: int) -> None:
    """Give the Tensor the values that it has on rank `src`, in place."""
    if not 0 <= src < get_world_size():
        raise ValueError(f"there is no rank {src} among {get_world_size()}")
    _collective(tensor, "broadcast", src, lambda world, array: world.Bcast(array, src))


def barrier() -> None:
    all_reduce(on_tensors(lambda: ops.as_value(0))())


def require_same_everywhere(description: object, what: str) -> None:
    if (world := _world()) is not None and any(other != description for other in world.allgather(description)):
        raise ValueError(f"{what} differ between the ranks")
