"""Replaces composite operations, such as `softmax`, by the primitives that they are made of."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from to_static.ir.core import Block, Operation, Program
from to_static.ir.primitives import control, elementwise
from to_static.ir.structured import Composite
from to_static.ir.text import dump

Held = TypeVar("Held")


def decompose(
    program: Program, src_vars: Sequence[Held], blacklist: Iterable[str] = (), whitelist: Iterable[str] = ()
) -> list[Held]:
    """Works in place, inside sub-blocks too. The blacklist wins over the whitelist. `src_vars` stay valid."""
    if not isinstance(program, Program):
        raise TypeError(f"decompose takes a Program, not {type(program).__name__}")
    never, only = ({name.removeprefix("pd_op.") for name in names} for names in (blacklist, whitelist))
    _inline(program.block, lambda name: name not in never and (not only or name in only))
    dump.show("ir", f"{program.name} after decompose", program)
    return list(src_vars)


def _inline(block: Block, is_selected: Callable[[str], bool]) -> None:
    """The composites' results stay, so that whoever holds one can still use it."""
    old, block.ops = block.ops, []
    for op in old:
        for region in op.regions:
            _inline(region, is_selected)
        if op.primitive is not control.composite or not is_selected((group := Composite(op)).name):
            block.ops.append(op)
            continue
        block.adopt(group.body.ops)
        for result, value in zip(op.results, group.body.yields):
            result.producer = Operation(elementwise.identity, [value], {}, block, op.location)
            result.producer.results.append(result)
            block.ops.append(result.producer)
