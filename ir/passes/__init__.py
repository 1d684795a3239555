"""Whole-program transformations."""

from to_static.ir.passes.dead_code import remove_dead_code
from to_static.ir.passes.replay import Replay, copy_program
from to_static.ir.passes.simplify import inline_composites, simplify

__all__ = ["Replay", "copy_program", "inline_composites", "remove_dead_code", "simplify"]
