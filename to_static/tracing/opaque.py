"""The families of what only Python can compute: objects of host calls, and text that is made later."""

from collections.abc import Iterator
from dataclasses import dataclass

from to_static.ir import FLOAT64, ArrayType
from to_static.tracing.exports import Exporter
from to_static.tracing.forms import Composite
from to_static.tracing.heap import Heap
from to_static.tracing.markers import VARIES, Deferred, Function, HostObject
from to_static.tracing.packing import Packer, Unpacker
from to_static.tracing.protocol import Family, Form, Parts, family
from to_static.tracing.runs import ElementMaker, Maker, held_in
from to_static.tracing.trace import in_scope


@dataclass(frozen=True, eq=False, kw_only=True)
class HostForm(Form[HostObject]):
    cls: type

    def own_leaves(self) -> list[ArrayType]:
        return [ArrayType(FLOAT64)]

    def pack(self, value: HostObject, packer: Packer) -> None:
        packer.values.append(value.handle)

    def unpack(self, unpacker: Unpacker) -> HostObject:
        return HostObject(next(unpacker.values), self.cls)

    def is_older(self, start: int, heap: Heap) -> bool:
        return isinstance(self.same, HostObject) and in_scope(self.same.handle)

    def export_element(self, exporter: Exporter, columns: Iterator[int]) -> ElementMaker:
        column = next(columns)
        return lambda run, leaves: held_in(run.objects, leaves[column])


def handle_leaves(form: Form) -> list[bool]:
    """For each leaf, whether it holds the handles of opaque objects."""
    if form.same is not VARIES:
        return []
    inner = [is_handle for child in form.children for is_handle in handle_leaves(child)]
    return [isinstance(form, HostForm)] * len(form.own_leaves()) + inner


@family(HostObject)
class HostObjects(Family[HostObject]):
    def describe(self, value: HostObject) -> Form:
        return HostForm(value, cls=value.kind)

    def export(self, value: HostObject, exporter: Exporter) -> Maker:
        handle, exporter.trace.needs_objects = exporter.value(value.handle), True
        return lambda run: held_in(run.objects, handle(run))


@dataclass(frozen=True, eq=False, kw_only=True)
class DeferredForm(Composite):
    cls: type
    function: Function
    is_mutable = False

    def build(self, parts: list[object]) -> Deferred:
        return Deferred(self.cls, self.function, tuple(parts))

    def build_real(self, parts: list[object]) -> object:
        return self.function(*parts)


@family(Deferred)
class Deferreds(Family[Deferred]):
    def parts(self, value: Deferred) -> Parts:
        return DeferredForm(cls=value.kind, function=value.function), list(value.arguments)
