"""Turns traced values back into Python objects: results, write-backs and the arguments of host calls."""

import copy
import enum
from collections.abc import Callable, Iterable, Iterator

from to_static import rewrite
from to_static.ir import ConversionError, Value
from to_static.tracing.made_classes import MadeClasses
from to_static.tracing.markers import VARIES, Dead, Marker, Staged
from to_static.tracing.ownership import Role, role_of
from to_static.tracing.placement import Placement
from to_static.tracing.protocol import Form, T, family_of, parts_of
from to_static.tracing.runs import ElementMaker, Maker, once
from to_static.tracing.trace import current_trace
from to_static.tracing.tracebacks import Route

# Makes each of several values, which it is given together.
Settler = Callable[["Exporter", list[T]], Iterable[Maker]]


class Exporter:
    """Each `export` adds the IR values that it needs to `values`."""

    def __init__(self, copies: bool = False) -> None:
        self.trace = current_trace()
        # Whether objects are only looked at, so that their identity does not matter.
        self.copies = copies
        # What is only looked at, by NumPy or by `print`, is on the host.
        self.placement = Placement() if copies else self.trace.placement
        self.values: list[Value] = []
        self.sources: set[str] = set()
        # The positions in `values` that gradients flow through.
        self.differentiable: list[int] = []
        self._makers: dict[int, tuple[object, Maker]] = {}
        self._waiting: dict[Settler, tuple[list, list[Maker]]] = {}
        self._active: set[int] = set()

    def value(self, value: object) -> Maker:
        if not isinstance(value, Value):
            return lambda run: value
        position = len(self.values)
        self.values.append(value)
        return lambda run: run.values[position]

    def data(self, value: Value, is_numpys: bool = False) -> Maker:
        """The value where the caller expects it, with any rank."""
        given, placement = self.value(value), self.placement
        return lambda run: placement.array(given(run), is_numpys)

    def outside(self, source: str) -> Maker:
        self.sources.add(source)
        return lambda run: run.objects[source]

    def export(self, item: object) -> Maker:
        if id(item) not in self._makers:
            if id(item) in self._active:
                cause = "an object that contains itself cannot leave a static function"
                raise ConversionError(cause, "Make that link after the call.")
            self._active.add(id(item))
            self._makers[id(item)] = item, self.trace.part(MadeClasses).export(item, self, self._export)
            self._active.remove(id(item))
        return self._makers[id(item)][1]

    def _export(self, item: object) -> Maker:
        if isinstance(item, Dead):
            raise item.error()
        family, record = family_of(item), self.trace.heap.find(item)
        if isinstance(item, Staged):
            return family.export(item, self)
        if record is not None and record.source is not None and not (self.copies and family.has_shadow):
            return self.outside(record.source)
        return once(id(item), family.export(item, self))

    def by_parts(self, item: object) -> Maker:
        if (parts := parts_of(item)) is None:
            return self._shared(item)
        build, children = parts[0].build_real, [self.export(child) for child in parts[1]]
        return lambda run: build([child(run) for child in children])

    def _shared(self, item: object) -> Maker:
        """A value without parts is the same one in every run."""
        is_local_function = rewrite.is_local_function(item)
        is_iterator = hasattr(item, "__next__") and not isinstance(item, type | enum.Enum)
        is_ours = role_of(type(item).__module__) is Role.TRACER and not isinstance(item, Marker | Route)
        if is_local_function or is_iterator or is_ours:
            cause = "a function or iterator made inside a static function cannot leave it"
            raise ConversionError(cause, "Return arrays, numbers, text, and containers or objects that hold them.")
        if getattr(self.trace.heap.find(item), "library_site", None) and not self.copies:
            return lambda run: copy.deepcopy(item)
        return lambda run: item

    def element(self, form: Form, columns: Iterator[int]) -> ElementMaker:
        if form.same is VARIES:
            make = form.export_element(self, columns)
            return self.trace.part(MadeClasses).export_element(getattr(form, "cls", None), make, self)
        same = self.export(form.same)
        return lambda run, leaves: same(run)

    def together(self, item: T, settle: Settler[T]) -> Maker:
        """For a value whose way out depends on which others leave with it."""
        items, makers = self._waiting.setdefault(settle, ([], []))
        position = len(items)
        items.append(item)
        return once(id(item), lambda run: makers[position](run))

    def finish(self) -> None:
        for settle, (items, makers) in self._waiting.items():
            makers += settle(self, items)
