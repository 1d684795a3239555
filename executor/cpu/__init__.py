"""The native backend: one LLVM module for the whole program, control flow included."""

from to_static.executor.cpu.executable import compile_native, describe

__all__ = ["compile_native", "describe"]
