"""Tensors that share memory in a trace do so outside it too."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from to_static.ir import Constant, Value, moved
from to_static.tensor import sharing
from to_static.tensor.sharing import Step
from to_static.tensor.tensor import Tensor, ir_value, wrap
from to_static.tracing import Exporter, Maker, Run
from to_static.tracing.runs import once


class Leaving(NamedTuple):
    tensor: Tensor
    # Makes it, with memory of its own.
    make: Maker


def keep_together(exporter: Exporter, leaving: list[Leaving]) -> Iterator[Maker]:
    heap, placement = exporter.trace.heap, exporter.trace.placement
    makers = {id(tensor): once(id(make), make) for tensor, make in leaving}
    roots = [id(sharing.root_of(tensor)) for tensor, _ in leaving]
    for tensor, _ in leaving:
        root = sharing.root_of(tensor)
        source = heap.source_of(root)
        if root is tensor or (source is None and roots.count(id(root)) == 1):
            yield makers[id(tensor)]
            continue
        if source is not None:
            makers[id(root)] = exporter.outside(source)
        elif id(root) not in makers:
            data = exporter.value(ir_value(root))
            makers[id(root)] = once(id(data), lambda run, data=data: wrap(Constant(moved(data(run), placement.device))))  # type: ignore[misc]
        way = sharing.way_to(tensor)
        steps = [_later(tuple(view.step), exporter) for view in way]
        yield functools.partial(_as_view, makers[id(tensor)], makers[id(root)], steps, way[-1].is_contiguous)


def _later(item: Any, exporter: Exporter) -> Maker:
    """The same nest, with the run's numbers in place of IR values."""
    if isinstance(item, Value) and not isinstance(item, Constant):
        given = exporter.value(item)
        return lambda run: Constant(given(run))
    if isinstance(item, slice):
        bounds = _later((item.start, item.stop, item.step), exporter)
        return lambda run: slice(*bounds(run))
    if type(item) in (list, tuple):
        parts = [_later(part, exporter) for part in item]
        return lambda run: type(item)(part(run) for part in parts)
    return lambda run: item


def _as_view(make: Maker, root: Maker, steps: Sequence[Maker], is_contiguous: bool, run: Run) -> Tensor:
    return sharing.link(make(run), root(run), sharing.joined([Step(*step(run)) for step in steps]), is_contiguous)
