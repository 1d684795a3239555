"""`TO_STATIC_DUMP`: prints what a function becomes, stage by stage."""

import functools
import os
import sys
from collections.abc import Callable
from typing import ParamSpec

from to_static.ir.core import Program

STAGES = ("ir", "llvm", "asm", "cuda")
Parameters = ParamSpec("Parameters")


def is_wanted(stage: str) -> bool:
    if (setting := os.environ.get("TO_STATIC_DUMP", "")) in ("", "0"):
        return False
    chosen = STAGES if setting in ("1", "all") else [part.strip() for part in setting.split(",")]
    if not set(chosen) <= set(STAGES):
        raise ValueError(f"TO_STATIC_DUMP must be 1, all, or a comma list of {', '.join(STAGES)}, not {setting!r}")
    return stage in chosen


def show(stage: str, title: str, text: Program | str) -> None:
    if is_wanted(stage):
        print(f"==== {stage}: {title} ====\n{text}", file=sys.stderr)


def dumped(run_pass: Callable[Parameters, Program]) -> Callable[Parameters, Program]:
    """Marks a pass, whose result is shown under its name."""

    @functools.wraps(run_pass)
    def run(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Program:
        program = run_pass(*arguments, **keywords)
        show("ir", f"{program.name} after {run_pass.__name__}", program)
        return program

    return run
