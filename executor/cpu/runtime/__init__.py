"""What native code needs to run: the JIT, the entry point, the thread pool and BLAS."""

from to_static.executor.cpu.runtime.cores import thread_count
from to_static.executor.cpu.runtime.libraries import core, load_blas, load_pool

__all__ = ["core", "load_blas", "load_pool", "thread_count"]
