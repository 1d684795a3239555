"""Exchanges of Tensors between processes, over MPI."""

import enum
from collections.abc import Callable

import numpy as np

from to_static.ir import BOOL, FLOAT32, Value, bind, is_half, is_inexact, ops
from to_static.ir.primitives import effects
from to_static.tensor.custom import with_pull_back
from to_static.tensor.ranks import Job, get_world_size, job
from to_static.tensor.tensor import Tensor
from to_static.tensor.wrapping import on_tensors

Exchange = Callable[[Job, np.ndarray], object]


class ReduceOp(enum.Enum):
    SUM, MAX, MIN, PROD, AVG = range(5)


def _reduction(name: str) -> Exchange:
    return lambda own, array: own.world.Allreduce(own.mpi.IN_PLACE, array, getattr(own.mpi, name))


def _exchanged(x: Value, name: str, detail: object, exchange: Exchange) -> Value:
    """Eager and compiled code make the same call, in the same order."""

    def on_host(array: np.ndarray) -> list[np.ndarray]:
        array = np.array(array, order="C")
        if (own := job()) is not None:
            require_same_everywhere((name, detail, array.shape, array.dtype.name), f"the arguments of `{name}`")
            exchange(own, array.reshape(-1))
        return [array]

    on_host.__name__ = name
    # MPI has no half precision, and no arithmetic on booleans.
    wide = ops.cast(x, FLOAT32 if is_half(x.dtype) else "int32" if x.dtype == BOOL else x.dtype)
    return ops.reshape(bind(effects.host, wide, function=on_host, types=(wide.type,))[0], ops.shape(x))


def _collective(tensor: Tensor, name: str, detail: object, exchange: Exchange) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} takes a Tensor, not {type(tensor).__name__}")
    tensor.set_value(on_tensors(lambda x: _exchanged(x, name, detail, exchange), differentiable=False)(tensor))


def summed_over_ranks(x: Value) -> Value:
    """Its gradient is summed over the ranks too."""

    def total(part: Value) -> Value:
        return _exchanged(ops.stop_gradient(part), "all_reduce", "SUM", _reduction("SUM"))

    return with_pull_back(x, total(x), total)


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM) -> None:
    """Combine the Tensor with every other rank's, in place."""
    if op is ReduceOp.AVG and isinstance(tensor, Tensor) and not is_inexact(tensor.dtype):
        raise TypeError(f"an average cannot be kept in a Tensor of {tensor.dtype}")
    name = "SUM" if op is ReduceOp.AVG else ReduceOp(op).name
    _collective(tensor, "all_reduce", name, _reduction(name))
    if op is ReduceOp.AVG:
        tensor.set_value(tensor / get_world_size())


def broadcast(tensor: Tensor, src: int) -> None:
    """Give the Tensor the values that it has on rank `src`, in place."""
    if not 0 <= src < get_world_size():
        raise ValueError(f"there is no rank {src} among {get_world_size()}")
    _collective(tensor, "broadcast", src, lambda own, array: own.world.Bcast(array, src))


def barrier() -> None:
    all_reduce(on_tensors(lambda: ops.as_value(0))())


def require_same_everywhere(description: object, what: str) -> None:
    if (own := job()) is not None and any(other != description for other in own.gathered(description)):
        raise ValueError(f"{what} differ between the ranks")
