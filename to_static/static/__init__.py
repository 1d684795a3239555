"""Paddle's static-graph interface: build a program by hand, then run it."""

from to_static.function.input_spec import InputSpec
from to_static.static import amp, nn
from to_static.static.graph import Program, append_backward, create_parameter, data
from to_static.static.graph import default_main_program, default_startup_program, gradients, program_guard
from to_static.static.running import Executor

__all__ = [
    "Executor", "InputSpec", "Program", "amp", "append_backward", "create_parameter", "data", "default_main_program",
    "default_startup_program", "gradients", "nn", "program_guard",
]  # fmt: skip
