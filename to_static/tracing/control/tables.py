"""Loops that are better unrolled, because staged they copy a whole list of arrays on each trip to index it."""

from collections.abc import Iterable, Iterator

from to_static.ir import Constant, ConversionError, Operation
from to_static.ir.primitives import lists
from to_static.tracing.trace import MAX_OPERATIONS, Trace

# Unrolled trips are alike and are compiled once, so they may take this many times the operations of the staged loop.
_WORTH_UNROLLING = 32
_FEWEST_TRIPS = 64


def room_to_unroll(staged: Iterable[Operation], count: int, op_count: int) -> int:
    """How many operations a loop that was staged as these may take unrolled, in a trace that had `op_count`."""
    if count < _FEWEST_TRIPS:
        return 0
    inside = [inner for op in staged if op.primitive.is_loop for inner in op.regions[0].walk()]
    entries = (op.operands[1:] for op in inside if op.primitive is lists.list_set)
    copies = sum(isinstance(position, Constant) and item.ndim > 0 for position, item in entries)
    return max(min(_WORTH_UNROLLING * len(inside), MAX_OPERATIONS // 4 - op_count), 0) if copies >= count else 0


def within(room: int, trace: Trace, positions: Iterable[int]) -> Iterator[int]:
    limit = trace.op_count + room
    for position in positions:
        if trace.op_count > limit:
            raise ConversionError("this loop is better left as a loop")
        yield position
