"""The family of Tensors: how they pass through joins, come into a trace and leave it."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from to_static.autograd import tape
from to_static.boundary import current_trace
from to_static.ir import BOOL, INT64, ArrayType, Constant, ConversionError, Location, Value, is_inexact, moved, ops
from to_static.ir.analysis.dataflow import upstream
from to_static.tensor import joined_views, leaving, renewed, sharing
from to_static.tensor.given import GivenTensors
from to_static.tensor.parameter import Parameter
from to_static.tensor.tensor import Shape, Tensor, held_by, ir_value, value_slot, wrap
from to_static.tensor.traced import traced_tensors
from to_static.tracing import DeadForm, Exporter, NumericForm, Packer, Slot, Unpacker, scalar
from to_static.tracing.markers import VARIES, Dead, NeedsConcrete
from to_static.tracing.protocol import Family, Form, Indexed, Trait, family
from to_static.tracing.runs import ElementMaker, Maker, Run
from to_static.values.containers.families import Containers


@dataclass(frozen=True, eq=False, kw_only=True)
class TensorForm(NumericForm[Tensor]):
    stop_gradient: Trait
    # Whether three more leaves say whose memory it shares, where, and whether its gradient goes there.
    is_located: bool = False
    is_mutable = True

    @property
    def takes_gradients(self) -> bool:
        return self.stop_gradient is not True

    @property
    def may_be_stale(self) -> bool:
        return self.is_located and self.same is VARIES

    def refreshed(self, leaves: list[Value]) -> list[Value]:
        return [joined_views.as_listed_now(*leaves), *leaves[1:]] if self.may_be_stale else leaves

    def own_leaves(self) -> list[ArrayType]:
        (own,) = super().own_leaves()
        return [own, ArrayType(INT64), ArrayType(INT64, own.shape), ArrayType(BOOL)] if self.is_located else [own]

    def pack(self, value: Tensor, packer: Packer) -> None:
        heap, root = current_trace().heap, sharing.root_of(value)
        packer.values.append(ir_value(value))
        sources = filter(lambda source: source is not None, sharing.sources_of(value)) if root is not value else ()
        packer.add_source(value).update(map(heap.viewed, sources))
        if self.is_located:
            place = traced_tensors().located.get(record := heap.record(root))
            number, positions = (
                place if place and heap.is_perhaps_a_view(record) else (joined_views.number_of(root), None)
            )
            packer.values += [ops.as_value(number), sharing.positions_of(value, positions), Constant(not value.is_leaf)]

    def unpack(self, unpacker: Unpacker) -> Tensor:
        tensor = wrap(self.shaped(next(unpacker.values)), stop_gradient=self.stop_gradient is True)
        unpacker.made.append(record := current_trace().heap.born(tensor))
        if self.is_located:
            traced_tensors().located[record] = next(unpacker.values), self.shaped(next(unpacker.values))
            next(unpacker.values)
        return tensor

    def export_element(self, exporter: Exporter, columns: Iterator[int]) -> ElementMaker:
        if self.takes_gradients:
            raise NeedsConcrete(
                "the length of a returned list that mixes shapes or kinds, and holds Tensors with gradients",
                None,
                "Return `ts.concat` of it, or one list for each kind of item.",
            )
        (data, *_), placement = [next(columns) for _ in self.own_leaves()], exporter.trace.placement
        return lambda run, leaves: wrap(Constant(moved(leaves[data], placement.device)), True)

    def export_table(self, exporter: Exporter, columns: Sequence[Value], length: ops.Index) -> Maker:
        if self.same is not VARIES or not self.takes_gradients or None in self.sizes:
            return super().export_table(exporter, columns, length)
        # As one Tensor they are one output of the tape's node.
        stacked = _exported(exporter, ops.list_stack(columns[0], length), stop_gradient=False)
        return lambda run: list(stacked(run))


@family(Tensor)
class Tensors(Family[Tensor]):
    has_shadow = True
    may_reach_host = False

    def describe(self, value: Tensor) -> Form:
        contents = root if isinstance(root := held_by(sharing.root_of(value)), Dead) else held_by(value)
        if isinstance(contents, Dead):
            return DeadForm(value, cause=contents)
        stops, is_located = value.stop_gradient, current_trace().policy.locates_views
        return TensorForm(value, sizes=contents.sizes, dtype=contents.dtype, stop_gradient=stops, is_located=is_located)

    def guard(self, real: Tensor, source: str, path: str) -> Tensor:
        return current_trace().part(GivenTensors).bring(real, source, path)

    def export(self, value: Tensor, exporter: Exporter) -> Maker:
        # A parameter that only some paths update is still a leaf, though its value has a history.
        is_leaf = id(value) in traced_tensors().leaves and value.is_leaf
        made = _exported(exporter, ir_value(value), value.stop_gradient, is_leaf)
        if value._memory is not None and not exporter.copies:
            made = exporter.together(leaving.Leaving(value, made), leaving.keep_together)
        if value._has_grad is np.False_:
            return made
        return functools.partial(_with_gradient, made, exporter.export(value._has_grad), exporter.export(value._grad))

    def slots(self, value: Tensor, field: str | None = None) -> list[Slot]:
        return [value_slot(value)]

    def indexed(self, value: Tensor) -> Indexed:
        if not value.ndim:
            raise TypeError("iteration over a 0-d Tensor")
        return Indexed(lambda: ops.dim(ir_value(value), 0), lambda k: value[scalar(k, True)])

    def ir_value(self, value: Tensor) -> Value:
        return ir_value(value)

    def like(self, value: Tensor, contents: Value) -> Tensor:
        return wrap(contents, value.stop_gradient)

    def takes_gradients(self, value: Tensor) -> bool:
        return not value.stop_gradient


@family(Parameter)
class Parameters(Tensors):
    keeps_identity = True


Containers.followed.add(Shape)


def _exported(exporter: Exporter, value: Value, stop_gradient: bool, is_leaf: bool = False) -> Maker:
    position, given, placement = len(exporter.values), exporter.value(value), exporter.trace.placement

    def data(run: Run) -> np.ndarray:
        return moved(given(run), placement.device)

    tensors = exporter.trace.part(GivenTensors)
    if not (stop_gradient or is_leaf):
        renewed.pass_gradients_on(tensors, value)
    inputs = [x for x, _ in tensors.differentiable]
    # One that no gradient flows through, such as a parameter updated under `no_grad`, stays a leaf.
    if stop_gradient or is_leaf or not is_inexact(value.dtype) or (sources := upstream([value])).isdisjoint(inputs):
        return lambda run: wrap(Constant(data(run)), stop_gradient)
    if not sources.isdisjoint(traced_tensors().freed):
        return lambda run: wrap(tape.freed_variable(data(run)), False)
    traced_tensors().note_gradient([value], is_inside=False)
    exporter.differentiable.append(position)
    location = exporter.trace.locate()
    return lambda run: run.recorded(position) if run.recorded else _off_the_tape(data(run), location)


def _with_gradient(make: Maker, has_grad: Maker, grad: Maker, run: Run) -> Tensor:
    tensor = make(run)
    tensor._has_grad, tensor._grad = has_grad(run), grad(run)
    return tensor


def _off_the_tape(data: np.ndarray, location: Location | None) -> Tensor:
    """A Tensor that leaves before the run has ended, when the tape does not know of the run yet."""

    def refuse(*_: object) -> NoReturn:
        raise ConversionError(
            "this gradient would pass through a Tensor that left a static function by `append`, or before an exception",
            "Return that Tensor, and store it outside.",
            location,
        )

    return wrap(tape.Variable(data, tape.Node([tape.Variable(0.0)], 1, refuse), 0), False)
