"""Arrays that leave a program, as the views that they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from to_static.ir import Value
from to_static.tracing import views
from to_static.tracing.runs import Maker, Run, as_ndarray, once

if TYPE_CHECKING:
    from to_static.tracing.exports import Exporter


def settle_arrays(exporter: Exporter) -> None:
    """Arrays are settled last: views that leave together, or of the caller's array, must stay views."""
    for buffer, arrays in exporter.arrays.items():
        source = None if exporter.copies else buffer.record.source
        whole: Maker | None = None
        for array, later in arrays:
            is_plain = all(step.kind != "fixed" for step in array.steps)
            if not is_plain or (source is None and (exporter.copies or len(arrays) == 1)):
                later.append(_array(exporter, array.value))
                continue
            if whole is None:
                whole = exporter.outside(source) if source else once(id(buffer), _array(exporter, buffer.value))
            later.append(_view(exporter, whole, array.steps))


def _array(exporter: Exporter, value: Value) -> Maker:
    data, placement = exporter.value(value), exporter.placement
    return lambda run: placement.array(as_ndarray(data(run)))


def _view(exporter: Exporter, whole: Maker, steps: Sequence[views.Step]) -> Maker:
    details = [_indices(exporter, step.shape if step.kind == "reshape" else step.detail) for step in steps]

    def make(run: Run) -> Any:
        array = whole(run)
        for step, detail in zip(steps, details):
            array = views.apply_to_array(array, step.kind, detail(run))
        return array

    return make


def _indices(exporter: Exporter, detail: Any) -> Maker:
    if isinstance(detail, list | tuple):
        parts = [_indices(exporter, part) for part in detail]
        return lambda run: tuple(part(run) for part in parts)
    index = exporter.value(detail)
    return index if detail is None else lambda run: int(index(run))
