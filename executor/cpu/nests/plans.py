"""Finds whether the trips of a loop can run at once, and what that takes."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass

from to_static.executor.cpu.lowerings.compiler import is_lowered
from to_static.ir import Block, ListType, Loop, Operation, RefType, Value
from to_static.ir.analysis.trips import Plan, Trips, is_ordered, within
from to_static.ir.primitives import effects, indexing


def is_asked_for(loop: Loop) -> bool:
    return "parallel" in loop.op.attributes


def calls_python(op: Operation) -> bool:
    return op.primitive is not effects.check and not op.regions and not is_lowered(op)


def independent(trips: Trips, loose: Container[Value]) -> Plan | None:
    """A rounded sum is reordered only under `prange`, in a gradient, or if its argument is `loose`."""
    loop, plan = trips.loop, Plan(trips.loop)
    if any(map(is_ordered, trips.operations)) or any(map(calls_python, loop.body.block.ops)):
        return None
    may_reorder = is_asked_for(loop) or (loop.op.location is not None and loop.op.location.is_backward)
    # Scalars come first, since they are the quickest to rule out.
    for name in sorted([*loop.body.carried, *trips.references], key=lambda x: x.ndim):
        fold = None if isinstance(name.type, RefType | ListType) else trips.folds.get(name)
        if name.ndim and trips.is_apart(name):
            plan.arrays[name] = trips.arrays[name]
        elif fold is not None and (fold.is_exact or may_reorder or name in loose):
            plan.folds.append(fold)
        elif is_asked_for(loop) and name in trips.arrays and all(x.is_keyed for x in trips.arrays[name].found):
            plan.arrays[name] = trips.arrays[name]
            plan.watched.append(name)
        else:
            return None
    return plan


@dataclass
class Split:
    """A body in two parts. The head needs nothing of earlier trips, and the tail needs the `crossing` values of it."""

    head: list[Operation]
    tail: list[Operation]
    crossing: list[Value]


def split(trips: Trips) -> Split | None:
    body: Block = trips.loop.body.block
    acts = any(is_ordered(op) and op.primitive.writes for op in trips.operations)
    tied, head, tail = {*trips.loop.body.carried, *trips.references}, list[Operation](), list[Operation]()
    for op in body.ops:
        inputs = op.inputs()
        reads_memory = acts and any(isinstance(x.type, RefType) for x in inputs)
        if tied.isdisjoint(inputs) and not (any(map(is_ordered, within([op]))) or calls_python(op) or reads_memory):
            head.append(op)
        else:
            tail.append(op)
            tied.update(op.results)
    # What takes no work is better done again than kept.
    needed = dict.fromkeys([*(x for op in tail for x in op.inputs()), *body.yields])
    again = []
    for op in reversed(head):
        is_free = op.primitive in (indexing.read, effects.load) or op.primitive.is_cheap and not op.results[0].ndim
        sources = (x.producer for x in op.operands if x.block is body and x is not body.arguments[0])
        if is_free and op.results[0] in needed and not any(source and source.regions for source in sources):
            again.append(op)
            del needed[op.results[0]]
            needed.update(dict.fromkeys(op.operands))
    crossing = [result for op in head for result in op.results if result in needed]
    if not crossing or any(isinstance(x.type, ListType) or x.type.size is None for x in crossing):
        return None
    kept = {*tail, *again}
    return Split(head, [op for op in body.ops if op in kept], crossing)
