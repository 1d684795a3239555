"""Whole-program transformations."""

from to_static.ir.passes.dead_code import remove_dead_code
from to_static.ir.passes.replay import Replay, copy_program
from to_static.ir.passes.simplify import simplify
