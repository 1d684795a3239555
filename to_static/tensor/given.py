"""The caller's Tensors: their guards, and what is written back to them."""

import functools
from collections.abc import Iterator

import numpy as np

from to_static.boundary import Given, current_trace
from to_static.ir import Constant, Value, building, is_inexact, moved
from to_static.tensor import sharing, views
from to_static.tensor.sharing import Step
from to_static.tensor.tensor import Tensor, data_of, device_holding, held_by, hold, ir_value, rebind, take_over, wrap
from to_static.tensor.traced import traced_tensors
from to_static.tracing import Exporter, Maker, Run, family_of
from to_static.tracing.markers import TraceAgain
from to_static.tracing.placement import Placement


class GivenTensors(Given):
    def __init__(self) -> None:
        self.trace, self.traced = current_trace(), traced_tensors()
        # By guard variable: the stand-in, the real one, and the value and flag that the stand-in began with.
        self.shadows: dict[str, tuple[Tensor, Tensor, Value, bool]] = {}
        # The real ones by their position among the inputs, and the inputs that take gradients.
        self.inputs: dict[int, Tensor] = {}
        self.differentiable: list[tuple[Value, str]] = []
        # See `renewed`: each input, the way to it, and the new leaves whose gradients take it.
        self.arguments: dict[str, Value] = {}
        self.bridges: dict[str, Value] = {}
        self.bridged: set[Value] = set()

    def bring(self, real: Tensor, source: str, path: str) -> Tensor:
        outside, stops = self.trace.outside, real.stop_gradient
        data = outside.guards.fetch(f"{source}._value.data")
        outside.guards.require(f"{source}._stop_gradient is {stops}", f"{path}.stop_gradient is {stops}")
        self.trace.placement.require(outside.guarded_device(data_of(real), data, path), f"`{path}`")
        value = outside.shaped_input(data_of(real), data, path)
        tensor = wrap(value, stops, type(real))
        self.traced.given[id(tensor)] = self.inputs[len(outside.feeds) - 1] = real
        self.traced.given_values.add(value)
        self.arguments[source] = self.trace.program.inputs[-1]
        if not stops and is_inexact(real.dtype):
            self.differentiable.append((self.arguments[source], source))
            self.traced.note_leaf(tensor)
        self.shadows[source] = tensor, real, value, stops
        outside.remember(real, tensor, source)
        if real._view is not None and self.trace.policy.brings_roots:
            self._link_to_root(tensor, real, source, path)
        return tensor

    def _link_to_root(self, tensor: Tensor, real: Tensor, source: str, path: str) -> None:
        outside, guards = self.trace.outside, self.trace.outside.guards
        with building(None):
            detaches, positions = _detaches(real), _positions(real)
        guards.require(f"{guards.constant(_detaches)}({source}) is {detaches}", f"{path} is a view")
        root = outside.bring(sharing.root_of(real), f"{guards.constant(sharing.root_of)}({source})", f"{path}'s root")
        places = outside.shaped_input(positions, guards.fetch(f"{guards.constant(_positions)}({source})"), path)
        step = Step(views.sizes_of(root), sharing.at_positions, (places,), bool(detaches))
        sharing.link(tensor, root, step, is_contiguous=views.is_contiguous(real))
        guards.require(f"{source}._view.is_contiguous is {views.is_contiguous(real)}", f"{path} is laid out alike")
        # What came in is the view of what the root was when it came in.
        tensor._seen[tensor._own] = self.shadows[outside.source_of(sharing.root_of(real))][2]

    def changed(self) -> Iterator[tuple[str, Tensor]]:
        for source, (tensor, _, value, stops) in self.shadows.items():
            if held_by(tensor) is not value or tensor.stop_gradient != stops:
                yield source, tensor

    def has_changes(self) -> bool:
        return any(self.trace.heap.record(tensor).written for _, tensor in self.changed())

    def _has_new_data(self, tensor: Tensor) -> bool:
        return self.trace.heap.record(tensor) in self.traced.with_new_data

    def write_backs(self, exporter: Exporter) -> Iterator[Maker]:
        # Roots come before their views.
        for source, tensor in (changed := sorted(self.changed(), key=lambda pair: pair[1]._view is not None)):
            target, flag = exporter.outside(source), self.traced.run_time_flags.get(self.trace.heap.record(tensor))
            if flag is not None and not self._has_new_data(tensor):
                yield functools.partial(_set_flag, target, exporter.export(flag))
            elif source in self.bridges and tensor.is_leaf and not tensor.stop_gradient:
                yield functools.partial(_same_leaf, source, exporter.value(ir_value(tensor)), self.trace.placement)
            elif tensor.is_leaf:
                yield _new_data(source, len(exporter.values), tensor.stop_gradient, self.trace.placement)
                exporter.value(ir_value(tensor))
            else:
                yield functools.partial(_take_over, target, family_of(tensor).export(tensor, exporter))
        if written := [source for source, x in changed if self._has_new_data(x) and x._view is None]:
            yield functools.partial(_pass_on_writes, written)

    def guard_writes(self) -> None:
        roots = {source: (x, real) for source, (x, real, *_) in self.shadows.items() if x._view is None}
        written = [source for source, (tensor, _) in roots.items() if self._has_new_data(tensor)]
        if not written:
            return
        if _share_memory([roots[source][1] for source in written], [real for _, real in roots.values()]):
            self.trace.policy.brings_roots = True
            raise TraceAgain
        guards = self.trace.outside.guards
        check = f"{guards.constant(_share_memory)}([{', '.join(written)}], [{', '.join(roots)}])"
        no_views = " is ".join(f"{source}._view" for source in roots)
        guards.require(f"{no_views} is None or not {check}", "no written Tensor shares its memory with another")


def _share_memory(written: list[Tensor], given: list[Tensor]) -> bool:
    memories = [x._memory for x in given if x._memory is not None]
    return len(set(memories)) < len(memories) and any(memories.count(x._memory) > 1 for x in written)  # type: ignore[arg-type]


def _detaches(real: Tensor) -> bool | None:
    return None if real._view is None else any(view.step.detaches for view in sharing.way_to(real))


def _positions(view: Tensor) -> np.ndarray:
    return moved(sharing.positions_of(view).data, device_holding(view))  # type: ignore[attr-defined]


def _new_data(source: str, position: int, stop_gradient: bool, placement: Placement) -> Maker:
    """A short way for what a training step does to every parameter."""

    def assign(run: Run) -> None:
        tensor, data = run.objects[source], run.values[position]
        value = Constant(data if placement.device is None else moved(data, placement.device))
        rebind(tensor, value, stop_gradient, data is not data_of(tensor))

    return assign


def _same_leaf(source: str, data: Maker, placement: Placement, run: Run) -> None:
    tensor, value = run.objects[source], Constant(moved(data(run), placement.device))
    rebind(tensor, sharing.aliased(value, ir_value(tensor)), False, changes_data=False)


def _pass_on_writes(sources: list[str], run: Run) -> None:
    for source in sources:
        if (view := run.objects[source])._view is not None:
            sharing.write(view, view, not view.is_leaf)
            hold(view, held_by(view))  # type: ignore[arg-type]


def _set_flag(target: Maker, is_stopped: Maker, run: Run) -> None:
    target(run).stop_gradient = is_stopped(run)


def _take_over(target: Maker, contents: Maker, run: Run) -> None:
    take_over(target(run), contents(run))
