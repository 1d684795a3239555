"""What native code needs to run: the JIT, the entry point, the thread pool and BLAS."""

from to_static.executor.cpu.runtime.cores import thread_count

__all__ = ["thread_count"]
