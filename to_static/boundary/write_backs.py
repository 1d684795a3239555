"""Gives the caller's variables, containers and Tensors what the trace has written, and nothing else."""

from __future__ import annotations

import functools
from typing import Any

from to_static.ir import Constant
from to_static.ir.devices import moved
from to_static.tensor.tensor import Tensor, data_of, held_by, ir_value, is_view, rebind, take_over
from to_static.tracing import forms
from to_static.tracing.exports import Exporter
from to_static.tracing.journal import ContentsSlot
from to_static.tracing.markers import UNBOUND
from to_static.tracing.placement import Placement
from to_static.tracing.runs import Maker, Run
from to_static.tracing.trace import current_trace


def has_unwritten_state() -> bool:
    trace = current_trace()
    return any(variable.is_changed() for variable in trace.outside.written) or any(
        trace.heap.record(shadow).written and _is_due(shadow, original) for shadow, original in trace.outside.shadows
    )


def _is_due(shadow: Any, original: Any) -> bool:
    """A change that was undone must still go back, if a host call may have been shown it."""
    trace = current_trace()
    was_shown = trace.outside.has_flushed and trace.heap.record(shadow).written and not isinstance(shadow, Tensor)
    return bool(was_shown) or is_changed(shadow, original)


def write_backs(exporter: Exporter) -> list[Maker]:
    trace, actions, written = exporter.trace, list[Maker](), []
    for variable in trace.outside.written:
        if variable.is_changed():
            makers = (
                exporter.outside(variable.owner),
                exporter.export(variable._value),
                exporter.export(variable._was_written),
            )
            actions.append(functools.partial(_assign, variable.kind, variable.name, *makers))
    for shadow, original in trace.outside.shadows:
        if not _is_due(shadow, original):
            continue
        source = trace.heap.record(shadow).source
        assert source is not None
        target = exporter.outside(source)
        if not isinstance(shadow, Tensor):
            exporter.outside(before := trace.outside.copy_at_entry(source))
            actions.append(functools.partial(_write_items, target, before, exporter.contents(shadow)))
        elif not (record := trace.heap.record(shadow)).has_new_data and record.is_stopped is not None:
            actions.append(functools.partial(_set_flag, target, exporter.export(record.is_stopped)))
        elif shadow.is_leaf:
            actions.append(_new_data(source, len(exporter.values), shadow.stop_gradient, trace.placement))
            exporter.value(ir_value(shadow))
        else:
            actions.append(functools.partial(_take_over, target, exporter.contents(shadow)))
        if trace.heap.record(shadow).has_new_data:
            written.append(source)
    return [*actions, functools.partial(_pass_on_writes, written)] if written else actions


def is_changed(shadow: Any, original: Any) -> bool:
    if isinstance(shadow, Tensor):
        return held_by(shadow) is not original[0] or shadow.stop_gradient != original[1]
    if isinstance(shadow, set):
        return shadow != original
    now = ContentsSlot(shadow).get()
    if isinstance(shadow, dict):
        now, original = (
            [x for pair in now.items() for x in pair],
            [x for pair in original.items() for x in pair],
        )
    return len(now) != len(original) or not all(map(forms.identical, now, original))


def _assign(kind: str, name: str, owner: Maker, value: Maker, was_written: Maker, run: Run) -> None:
    if not was_written(run):
        return
    target, new = owner(run), value(run)
    if kind == "global":
        target.pop(name, None) if new is UNBOUND else target.__setitem__(name, new)
        return
    attribute = "cell_contents" if kind == "cell" else name
    # Hooks written in Python were traced already.
    base = _built_in_base(type(target))  # type: ignore[arg-type]
    if new is not UNBOUND:
        base.__setattr__(target, attribute, new)
    elif kind == "cell" or attribute in getattr(target, "__dict__", ()) or _is_filled_slot(target, attribute):
        base.__delattr__(target, attribute)


@functools.lru_cache(maxsize=256)
def _built_in_base(cls: type) -> Any:
    return next(base for base in cls.__mro__ if isinstance(vars(base).get("__setattr__"), type(object.__setattr__)))


def _is_filled_slot(target: Any, name: str) -> bool:
    return hasattr(getattr(type(target), name, None), "__delete__") and hasattr(target, name)


def _new_data(source: str, position: int, stop_gradient: bool, placement: Placement) -> Maker:
    """A short way for what a training step does to every parameter."""

    def assign(run: Run) -> None:
        tensor, data = run.objects[source], run.values[position]
        rebind(
            tensor,
            Constant(data if placement.device is None else moved(data, placement.device)),
            stop_gradient,
            data is not data_of(tensor),
        )

    return assign


def _pass_on_writes(sources: list[str], run: Run) -> None:
    for source in sources:
        if is_view(run.objects[source]):
            run.objects[source]._write_back()


def _set_flag(target: Maker, is_stopped: Maker, run: Run) -> None:
    target(run).stop_gradient = is_stopped(run)


def _take_over(target: Maker, contents: Maker, run: Run) -> None:
    take_over(target(run), contents(run))


def _write_items(container: Maker, snapshot: str, contents: Maker, run: Run) -> None:
    """Only what differs from the snapshot is written, since other threads may have changed the rest."""
    target, old, new = container(run), run.objects[snapshot], contents(run)
    run.objects[snapshot] = new
    if isinstance(target, set):
        target -= set(old) - new
        target |= new - set(old)
    elif isinstance(target, dict):
        _write_entries(target, old, new)
    else:
        for position, (before, after) in enumerate(zip(old, new)):
            if before is not after and not forms.identical(before, after):
                target[position : position + 1] = [after]
        del target[len(new) : len(old)]
        target += new[len(old) :]


def _write_entries(target: dict[Any, Any], old: dict[Any, Any], new: dict[Any, Any]) -> None:
    for key in old.keys() - new.keys():
        target.pop(key, None)
    for key, item in new.items():
        if key not in old or not forms.identical(old[key], item):
            target[key] = item
    if [key for key in target if key in new] != list(new):
        for key in new:
            target[key] = target.pop(key, new[key])
