"""A long block is compiled as a row of functions, and those that are alike are compiled once."""

from to_static.executor.cpu.sections import lowering
from to_static.executor.cpu.sections.cuts import mark_long_blocks

__all__ = ["lowering", "mark_long_blocks"]
