"""Turns traced values back into Python objects: results, write-backs and the arguments of host calls."""

from __future__ import annotations

import copy
import enum
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static import rewrite
from to_static.autograd import tape
from to_static.autograd.reverse.activity import upstream
from to_static.ir import Constant, ConversionError, Location, Value, ops
from to_static.ir.devices import moved
from to_static.ir.types import is_inexact
from to_static.tensor.tensor import Tensor, gradient_fields, ir_value, set_gradient_fields, sources_of, wrap
from to_static.tracing.forms import Form, items_of, parts_of, rebuild
from to_static.tracing.heap import require_tracked
from to_static.tracing.markers import ABSENT, UNBOUND, VARIES, Choice, Dead, Deferred, HostObject, NeedsConcrete
from to_static.tracing.ownership import Role, role_of
from to_static.tracing.placement import Placement
from to_static.tracing.raised import ORIGIN, Route, with_origin
from to_static.tracing.runs import Maker, Run, as_ndarray, once
from to_static.tracing.scalars import StagedScalar
from to_static.tracing.trace import current_trace
from to_static.values.arrays.leaving import settle_arrays
from to_static.values.arrays.staged import Buffer, StagedArray
from to_static.values.iteration import StagedRange


def _number(data: Any, weak: Any) -> Any:
    return data.item() if weak else data[()]


def _with_gradient(make: Maker, has_grad: Maker, grad: Maker, run: Run) -> Tensor:
    set_gradient_fields(tensor := make(run), has_grad(run), grad(run))
    return tensor


def _as_view(make: Maker, parent: Maker, run: Run) -> Tensor:
    return make(run)._link(parent(run), "returned")


def _off_the_tape(data: Any, location: Location | None) -> Tensor:
    """A Tensor that leaves before the run has ended, when the tape does not know of the run yet."""

    def refuse(*_: Any) -> Any:
        raise ConversionError(
            "this gradient would pass through a Tensor that left a static function by `append`, or before an exception",
            "Return that Tensor, and store it outside.",
            location,
        )

    return wrap(tape.Variable(data, tape.Node([tape.Variable(0.0)], 1, refuse), 0), False)


def _rebuilt(kind: tuple[Any, ...], children: list[Any]) -> Any:
    item = rebuild(kind, children)
    return with_origin(item, vars(item).pop(ORIGIN, None)) if kind[0] == "exception" else item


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
        # The positions in `values` of Tensors that gradients flow through.
        self.differentiable: list[int] = []
        self._makers: dict[int, tuple[Any, Maker]] = {}
        self.arrays: dict[Buffer, list[tuple[StagedArray, list[Maker]]]] = {}
        self._active: set[int] = set()

    def value(self, value: Any) -> Maker:
        if not isinstance(value, Value):
            return lambda run: value
        position = len(self.values)
        self.values.append(value)
        return lambda run: run.values[position]

    def outside(self, source: str) -> Maker:
        self.sources.add(source)
        return lambda run: run.objects[source]

    def export(self, item: Any) -> Maker:
        if id(item) not in self._makers:
            if id(item) in self._active:
                raise ConversionError(
                    "an object that contains itself cannot leave a static function", "Make that link after the call."
                )
            self._active.add(id(item))
            self._makers[id(item)] = item, self._export(item)
            self._active.remove(id(item))
        return self._makers[id(item)][1]

    def _export(self, item: Any) -> Maker:
        if isinstance(item, Dead):
            raise item.error()
        if isinstance(item, StagedScalar):
            data, weak, placement = self.value(item.value), self.value(item.weak), self.placement
            return lambda run: _number(placement.number(data(run)), weak(run))
        if isinstance(item, StagedArray):
            self.arrays.setdefault(item.buffer, []).append((item, later := list[Maker]()))
            return once(id(item), lambda run: later[0](run))
        if isinstance(item, Choice):
            tag, options = (
                self.value(item.tag),
                {tag: self.export(option) for tag, option in item.options.items()},
            )
            return lambda run: options[int(tag(run))](run)
        if isinstance(item, Deferred):
            function, arguments = item.function, [self.export(argument) for argument in item.arguments]
            return lambda run: function(*(argument(run) for argument in arguments))
        if isinstance(item, HostObject):
            handle, self.trace.needs_objects = self.value(item.handle), True
            return lambda run: run.held(handle(run))
        if isinstance(item, Route):
            return lambda run: item
        if isinstance(item, StagedRange):
            bounds = [self.value(bound) for bound in (item.start, item.stop, item.step)]
            return lambda run: range(*(int(bound(run)) for bound in bounds))
        record = self.trace.heap.find(item)
        if record is not None and record.source is not None:
            if not (self.copies and isinstance(item, list | dict | set | Tensor)):
                return self.outside(record.source)
        return once(id(item), self.contents(item))

    def contents(self, item: Any) -> Maker:
        require_tracked(item)
        if isinstance(item, Tensor):
            # A parameter that only some paths update is still a leaf, though its value has a history.
            is_leaf = id(item) in self.trace.leaves and item.is_leaf
            made = self._tensor(ir_value(item), item.stop_gradient, is_leaf)
            for parent, _ in sources_of(item) if not self.copies else ():
                if (source := self.trace.heap.record(parent).source) is not None:
                    made = functools.partial(_as_view, made, self.outside(source))
            has_grad, grad = gradient_fields(item)
            if has_grad is np.False_:
                return made
            return functools.partial(_with_gradient, made, self.export(has_grad), self.export(grad))
        if (items := items_of(item)) is not None:
            form = items.element
            if (
                form.family == "tensor"
                and form.same is VARIES
                and form.traits[0] is not True
                and None not in form.sizes
            ):
                # As one Tensor they are one output of the tape's node.
                stacked = self._tensor(ops.list_stack(items.columns[0], items.length), stop_gradient=False)
                return lambda run: list(stacked(run))
            length, columns = self.value(ops.as_value(items.length)), [self.value(c) for c in items.columns]
            element = self._element(items.element, iter(range(len(columns))))
            return lambda run: [element(run, [c(run)[k] for c in columns]) for k in range(int(length(run)))]
        if (parts := parts_of(item)) is not None:
            kind, children = parts[0], [self.export(child) for child in parts[1]]
            return lambda run: _rebuilt(kind, [child(run) for child in children])
        if isinstance(item, set):
            members = frozenset(item)
            return lambda run: set(members)
        if isinstance(item, types.MethodType):
            function, owner = self.export(item.__func__), self.export(item.__self__)
            return lambda run: types.MethodType(function(run), owner(run))
        if isinstance(item, functools.partial):
            pieces = [self.export(part) for part in (item.func, item.args, item.keywords)]
            return lambda run: functools.partial(pieces[0](run), *pieces[1](run), **pieces[2](run))
        is_local_function = isinstance(item, types.FunctionType) and rewrite.is_rewritten(item.__code__)
        is_ours = role_of(type(item).__module__) is Role.TRACER and item is not UNBOUND and item is not ABSENT
        if is_local_function or is_ours or (hasattr(item, "__next__") and not isinstance(item, type | enum.Enum)):
            raise ConversionError(
                "a function or iterator made inside a static function cannot leave it",
                "Return arrays, numbers, text, and containers or objects that hold them.",
            )
        if getattr(self.trace.heap.find(item), "library_site", None) and not self.copies:
            return lambda run: copy.deepcopy(item)
        return lambda run: item

    def _tensor(self, value: Value, stop_gradient: bool, is_leaf: bool = False) -> Maker:
        position, given, placement = len(self.values), self.value(value), self.trace.placement

        def data(run: Run) -> Any:
            return moved(given(run), placement.device)

        inputs = [x for x, _ in self.trace.outside.differentiable]
        # One that no gradient flows through, such as a parameter updated under `no_grad`, stays a leaf.
        if stop_gradient or is_leaf or not is_inexact(value.dtype) or (sources := upstream([value])).isdisjoint(inputs):
            return lambda run: wrap(Constant(data(run)), stop_gradient)
        if not sources.isdisjoint(self.trace.freed):
            return lambda run: wrap(tape.freed_variable(data(run)), False)
        self.differentiable.append(position)
        location = self.trace.locate()
        return lambda run: run.tensor(position) if run.tensor else _off_the_tape(data(run), location)

    def _element(self, form: Form, columns: Any) -> Callable[[Run, list[Any]], Any]:
        """Rebuilds one element of a list from its leaves. `columns` counts them off."""
        family, placement, on_device = form.family, self.placement, self.trace.placement
        if form.same is not VARIES:
            same = self.export(form.same)
            return lambda run, leaves: same(run)
        if family == "host":
            column = next(columns)
            return lambda run, leaves: run.held(leaves[column])
        if family in ("scalar", "array", "tensor"):
            data = next(columns)
            if family == "tensor":
                if form.traits[0] is not True:
                    raise NeedsConcrete(
                        "the length of a returned list that mixes shapes or kinds, and holds Tensors with gradients",
                        None,
                        "Return `ts.concat` of it, or one list for each kind of item.",
                    )
                return lambda run, leaves: wrap(Constant(moved(leaves[data], on_device.device)), True)
            extra = next(columns) if family == "array" or form.traits[0] is None else None
            if family == "array":
                return lambda run, leaves: placement.array(as_ndarray(leaves[data]))
            return lambda run, leaves: _number(
                placement.number(leaves[data]), form.traits[0] if extra is None else leaves[extra]
            )
        tag = next(columns) if family == "choice" else None
        children = [self._element(child, columns) for child in form.children]
        if tag is not None:
            return lambda run, leaves: children[int(leaves[tag])](run, leaves)
        if family == "deferred":
            return lambda run, leaves: form.kind[2](*(child(run, leaves) for child in children))
        return lambda run, leaves: _rebuilt(form.kind, [child(run, leaves) for child in children])

    def finish(self) -> None:
        settle_arrays(self)
