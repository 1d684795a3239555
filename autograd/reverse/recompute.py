"""Chooses what the forward pass saves: the cheapest cut from which the backward pass can recompute the rest."""

import math
from collections.abc import Callable, Sequence

from to_static.ir import Kind, Operation, Value
from to_static.ir.primitives import indexing

# From this many elements, writing an array and reading it back costs more than any elementwise function.
_MEMORY_BOUND_SIZE = 1 << 16
_ASSUMED_DIMENSION = 256
Node = tuple[str, Value | None]
Network = dict[Node, dict[Node, float]]
_SINK: Node = "sink", None


class Settings:
    automatic = True


def set_automatic_recompute(enabled: bool) -> None:
    """With False, programs built from now on save every value that their backward pass reads."""
    Settings.automatic = bool(enabled)


def _elements(value: Value) -> int:
    bounds = (size.bounds if isinstance(size, Value) else None for size in value.sizes)
    guesses = (min(sum(known) // 2 + 1, _ASSUMED_DIMENSION) if known else _ASSUMED_DIMENSION for known in bounds)
    return math.prod(max(guess, 1) if size is None else size for size, guess in zip(value.type.shape, guesses))


def is_recomputable(op: Operation) -> bool:
    if op.primitive.kind is Kind.VIEW and op.primitive is not indexing.read:
        return True
    if Settings.automatic and op.primitive is indexing.gather:
        # To save one of unknown size takes an allocation.
        return op.results[0].type.size is None
    if not Settings.automatic or not (op.primitive.elementwise or op.primitive.is_cheap):
        return False
    is_native = op.results[0].dtype.kind in "biu" or op.results[0].dtype.name in ("float32", "float64")
    return is_native and (op.primitive.is_cheap or _elements(op.results[0]) >= _MEMORY_BOUND_SIZE)


def cheapest_cut(
    needed: Sequence[Value], parents: Callable[[Value], Sequence[Value] | None], is_free: Callable[[Value], bool]
) -> list[Value]:
    """`parents(value)` is what it can be recomputed from, or None. This is a minimum cut, by augmenting paths."""
    residual: Network = {}

    def connect(start: Node, end: Node, capacity: float) -> None:
        residual.setdefault(start, {})[end] = capacity
        residual.setdefault(end, {}).setdefault(start, 0)

    values, seen = list(dict.fromkeys(needed)), set(needed)
    for value in values:
        # Each saved value also costs a store and a load, whatever its size.
        connect(("out", value), ("in", value), 0 if is_free(value) else 16 + _elements(value) * value.dtype.itemsize)
        sources = parents(value)
        if sources is None:
            connect(("in", value), _SINK, math.inf)
        for source in sources or ():
            connect(("in", value), ("out", source), math.inf)
            if source not in seen:
                seen.add(source)
                values.append(source)
    # Flow runs from what is needed toward what cannot be recomputed, so ties favour recomputing less.
    stuck: set[Node] = set()
    for value in needed:
        while _augment(residual, ("out", value), stuck):
            pass
    return [value for value in values if ("out", value) in stuck and ("in", value) not in stuck]


def _augment(residual: Network, start: Node, stuck: set[Node]) -> bool:
    """Push flow along one path to the sink. If there is none, all that was reached is stuck for good."""
    previous, queue = dict[Node, Node | None]({start: None}), [start]
    for node in queue:
        for neighbour, capacity in residual[node].items():
            if capacity > 0 and neighbour not in previous and neighbour not in stuck:
                previous[neighbour] = node
                queue.append(neighbour)
        if _SINK in previous:
            break
    else:
        stuck.update(queue)
        return False
    edges, node = list[tuple[Node, Node]](), _SINK
    while (before := previous[node]) is not None:
        edges.append((before, node))
        node = before
    flow = min(residual[a][b] for a, b in edges)
    for a, b in edges:
        residual[a][b] -= flow
        residual[b][a] += flow
    return True
