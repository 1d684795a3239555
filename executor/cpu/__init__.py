"""The native backend: one LLVM module for the whole program, control flow included."""

from to_static.executor.cpu.executable import as_compiled, compile_native, describe

__all__ = ["as_compiled", "compile_native", "describe"]
