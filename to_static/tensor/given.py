"""The caller's Tensors: their guards, and what is written back to them."""

import functools
from collections.abc import Iterator

from to_static.boundary import Given, current_trace
from to_static.ir import Constant, ConversionError, Value, is_inexact, moved
from to_static.tensor.tensor import Tensor, data_of, ir_value, rebind, take_over, wrap
from to_static.tensor.traced import traced_tensors
from to_static.tensor.views import can_write_back, write_back
from to_static.tracing import Exporter, Maker, Run, family_of
from to_static.tracing.placement import Placement


class GivenTensors(Given):
    def __init__(self) -> None:
        self.trace, self.traced = current_trace(), traced_tensors()
        # By guard variable: the stand-in, the real one, and the value and flag that the stand-in began with.
        self.shadows: dict[str, tuple[Tensor, Tensor, Value, bool]] = {}
        # The real ones by their position among the inputs, and the inputs that take gradients.
        self.inputs: dict[int, Tensor] = {}
        self.differentiable: list[tuple[Value, str]] = []

    def bring(self, real: Tensor, source: str, path: str) -> Tensor:
        outside, stops = self.trace.outside, real.stop_gradient
        data = outside.guards.fetch(f"{source}._value.data")
        outside.guards.require(f"{source}._stop_gradient is {stops}", f"{path}.stop_gradient is {stops}")
        self.trace.placement.require(outside.guarded_device(data_of(real), data, path), f"`{path}`")
        value = outside.shaped_input(data_of(real), data, path)
        tensor = wrap(value, stops, type(real))
        self.traced.given[id(tensor)] = self.inputs[len(outside.feeds) - 1] = real
        self.traced.given_values.add(value)
        if not stops and is_inexact(real.dtype):
            self.differentiable.append((self.trace.program.inputs[-1], source))
            self.traced.note_leaf(tensor)
        self.shadows[source] = tensor, real, value, stops
        return outside.remember(real, tensor, source)

    def changed(self) -> Iterator[tuple[str, Tensor]]:
        for source, (tensor, _, value, stops) in self.shadows.items():
            if tensor._value is not value or tensor.stop_gradient != stops:
                yield source, tensor

    def has_changes(self) -> bool:
        return any(self.trace.heap.record(tensor).written for _, tensor in self.changed())

    def _has_new_data(self, tensor: Tensor) -> bool:
        return self.trace.heap.record(tensor) in self.traced.with_new_data

    def write_backs(self, exporter: Exporter) -> Iterator[Maker]:
        for source, tensor in (changed := list(self.changed())):
            target, flag = exporter.outside(source), self.traced.run_time_flags.get(self.trace.heap.record(tensor))
            if flag is not None and not self._has_new_data(tensor):
                yield functools.partial(_set_flag, target, exporter.export(flag))
            elif tensor.is_leaf:
                yield _new_data(source, len(exporter.values), tensor.stop_gradient, self.trace.placement)
                exporter.value(ir_value(tensor))
            else:
                yield functools.partial(_take_over, target, family_of(tensor).export(tensor, exporter))
        if written := [source for source, tensor in changed if self._has_new_data(tensor)]:
            yield functools.partial(_pass_on_writes, written)

    def guard_writes(self) -> None:
        written = {source: real for source, (tensor, real, *_) in self.shadows.items() if self._has_new_data(tensor)}
        if not written:
            return
        if not can_write_back(list(written.values()), [real for _, real, *_ in self.shadows.values()]):
            raise ConversionError(
                "a view is written, and the Tensor behind it is also used here or has changed since the view was made",
                "Pass a `.clone()` of the view, or make the view inside the function.",
            )
        guards = self.trace.outside.guards
        check = f"{guards.constant(can_write_back)}([{', '.join(written)}], [{', '.join(self.shadows)}])"
        no_views = " is ".join(f"{source}._view" for source in written)
        guards.require(f"{no_views} is None or {check}", "no written view shares its Tensor with another")


def _new_data(source: str, position: int, stop_gradient: bool, placement: Placement) -> Maker:
    """A short way for what a training step does to every parameter."""

    def assign(run: Run) -> None:
        tensor, data = run.objects[source], run.values[position]
        value = Constant(data if placement.device is None else moved(data, placement.device))
        rebind(tensor, value, stop_gradient, data is not data_of(tensor))

    return assign


def _pass_on_writes(sources: list[str], run: Run) -> None:
    for source in sources:
        if run.objects[source]._view is not None:
            write_back(run.objects[source])


def _set_flag(target: Maker, is_stopped: Maker, run: Run) -> None:
    target(run).stop_gradient = is_stopped(run)


def _take_over(target: Maker, contents: Maker, run: Run) -> None:
    take_over(target(run), contents(run))
