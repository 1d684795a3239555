"""Replaces composite operations, such as `softmax`, by the primitives that they are made of."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from to_static.ir import Program
from to_static.ir.passes import inline_composites

__all__ = ["decompose"]


def decompose(
    program: Program, src_vars: Sequence[Any], blacklist: Iterable[str] = (), whitelist: Iterable[str] = ()
) -> list[Any]:
    """Works in place, inside sub-blocks too. The blacklist wins over the whitelist. `src_vars` stay valid."""
    if not isinstance(program, Program):
        raise TypeError(f"decompose takes a Program, not {type(program).__name__}")
    never, only = ({name.removeprefix("pd_op.") for name in names} for names in (blacklist, whitelist))
    inline_composites(program.block, lambda name: name not in never and (not only or name in only))
    return list(src_vars)
