"""Many processes, over MPI. Start them with `mpiexec -n 2 python train.py`."""

from to_static.tensor.collectives import ReduceOp, all_reduce, barrier, broadcast
from to_static.tensor.ranks import get_rank, get_world_size, init_parallel_env

__all__ = ["ReduceOp", "all_reduce", "barrier", "broadcast", "get_rank", "get_world_size", "init_parallel_env"]
