"""Brings the caller's objects into a trace, guarding each as it is read. The real ones are never changed."""

from __future__ import annotations

import builtins
import collections
import functools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.boundary import classes
from to_static.boundary.exposure import Exposure
from to_static.boundary.guards import MISSING, Guards, cell_contents
from to_static.boundary.variables import AppendedList, Variable, readable, reads_appended_list
from to_static.ir import ArrayType, Constant, ConversionError, Value, ops
from to_static.ir.devices import Device, device_of, is_device_array, name_of
from to_static.ir.types import DTYPE_NAMES, is_inexact
from to_static.tensor.tensor import STOP_GRADIENT_SOURCE, VALUE_SOURCE, VIEW_SOURCE, Shape, Tensor, data_of, wrap
from to_static.tracing.forms import identical
from to_static.tracing.heap import attribute_slot, fields_of
from to_static.tracing.markers import UNBOUND, HostObject, NeedsConcrete, Staged, TraceAgain
from to_static.tracing.ownership import is_users_class, is_users_function, is_users_module
from to_static.tracing.placement import numpy_twin
from to_static.tracing.scalars import PYTHON_DTYPES, StagedScalar
from to_static.tracing.trace import Trace, current_trace
from to_static.values.arrays.given import bring_array, guard_overlaps
from to_static.values.arrays.staged import StagedArray
from to_static.values.containers.given import bring_container, bring_elements, typed_members

_EQUAL_BY_VALUE = (str, bytes, int, bool, range, frozenset, np.dtype)
_DESCRIPTORS = (property, staticmethod, classmethod, functools.cached_property, functools._lru_cache_wrapper)
_SAME_BY_IDENTITY = (*(kind for kind in classes.UNCHANGING if kind is not types.FunctionType), *_DESCRIPTORS)
_CONSTANTS = types.ModuleType | str | bytes | int | float | tuple | frozenset | None
_DICTS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)


# What `==` leaves out: a range's bounds, and the order and types of a set's members.
_DETAILS: dict[type, Callable[[Any], Any]] = {
    range: operator.attrgetter("start", "stop", "step"),
    frozenset: typed_members,
    **dict.fromkeys((np.datetime64, np.timedelta64, np.longdouble), repr),
}


class Outside:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.guards = Guards()
        # For each program input, the expression that feeds it and the path that names it.
        self.feeds: list[str] = []
        self.input_paths: list[str] = []
        self.tensor_inputs: dict[int, Tensor] = {}
        self.paths: dict[Value, list[str]] = {}
        self.variables: dict[Any, Variable] = {}
        self.written: dict[Variable, None] = {}
        # By the id of a real object: its guard variable, its stand-in and itself.
        self.brought: dict[int, tuple[str, Any, Any]] = {}
        self.shadows: list[tuple[Any, Any]] = []
        self.arrays: list[tuple[str, np.ndarray, str]] = []
        self.stored: dict[str, Value] = {}
        self.differentiable: list[tuple[Value, str]] = []
        # The caller's Tensors, by the id of their stand-ins, and the values that those began with.
        self.tensors: dict[int, Tensor] = {}
        self.given_tensors: set[Value] = set()
        self.may_defer_list = False
        # Whether the program writes back before its end, and how often it has written a variable or read such a one.
        self.has_flushed = False
        self.uses_of_written = self.writes = 0
        self.reads: list[Variable] = []
        self.exposure = Exposure(self)
        # For each class, the names that a lookup did not find in it.
        self.absent: dict[type, set[str]] = {}
        self.copies: dict[str, str] = {}
        self.seen: dict[str, Any] = {}
        self._names: dict[str, str] = {}
        self._cells: dict[int, str] = {}
        self._dynamic_sizes: dict[int, tuple[Value, str]] = {}

    def add_input(self, type: ArrayType, feed: str, path: str, changing: list[str]) -> Value:
        value = self.trace.program.block.add_argument(type, path.rpartition(".")[2])
        self.feeds.append(feed)
        self.input_paths.append(path)
        self.paths[value] = changing
        return value

    def bring(self, real: Any, expression: str, path: str, defer_list: bool = False) -> Any:
        guards = self.guards
        source = guards.fetch(expression)
        self._names[source] = path
        if real is MISSING:
            guards.require(f"{source} is MISSING", f"{path} is not defined")
            return UNBOUND
        if id(real) in self.trace.policy.on_host:
            self.trace.host_sources.add(source)
            guards.require(
                f"type({source}) is {guards.constant(type(real))}", f"{path} is of type {type(real).__name__}"
            )
            return HostObject(Constant(-float(source[1:])))
        if id(real) in self.brought:
            first, stand_in, _ = self.brought[id(real)]
            if isinstance(stand_in, AppendedList) and not defer_list:
                raise reads_appended_list()
            guards.require(f"{source} is {first}", f"{path} is the same object as {self._names[first]}")
            return stand_in
        if (twin := numpy_twin(cupy := sys.modules.get("cupy"), real)) is not None:
            current = cupy.cuda.runtime.getDevice  # type: ignore[union-attr]
            guards.require(f"{source} is {guards.constant(real)}", f"{path} is CuPy's")
            if not self.trace.placement.uses_cupy and twin is not np.ndarray:
                guards.require(f"{guards.constant(current)}() == {current()}", "CuPy's current device is the same")
                self.trace.placement.note_array(current(), f"the result of `{path}`")
            return twin
        if cupy is not None and real is cupy.get_array_module:
            return _array_module
        if isinstance(real, _SAME_BY_IDENTITY):
            guards.require(f"{source} is {guards.constant(real)}", f"{path} is {getattr(real, '__name__', real)}")
            return real
        kind = type(real)
        guards.require(f"type({source}) is {guards.constant(kind)}", f"{path} is of type {kind.__name__}")
        if kind in PYTHON_DTYPES or (isinstance(real, np.generic) and real.dtype in DTYPE_NAMES):
            return self._number(real, source, path)
        # A structure such as `sys.float_info` has hidden fields, and cannot be built from its items.
        by_value = (*_EQUAL_BY_VALUE, types.BuiltinFunctionType, float, complex, np.generic)
        if (
            isinstance(real, by_value)
            or _is_library_function(real)
            or (isinstance(real, tuple) and hasattr(kind, "n_fields"))
        ):
            detail = _DETAILS.get(kind)
            seen, wanted = (f"{guards.constant(detail)}({source})", detail(real)) if detail else (source, real)
            guards.require(
                f"{seen} == {guards.constant(wanted)}",
                f"{path} is {getattr(real, '__name__', None) or repr(real)[:40]}",
            )
            if is_users_class(kind):
                return self.remember(real, real, source)
            owner = getattr(real, "__self__", None)
            if isinstance(owner, list | dict | set | np.ndarray):
                return getattr(self.bring(owner, f"{source}.__self__", path), real.__name__)
            return real
        if kind is list and defer_list:
            self.trace.heap.record(appended := AppendedList()).written = 1
            return self.remember(real, appended, source)
        return self._composite(real, source, path)

    def _composite(self, real: Any, source: str, path: str) -> Any:
        kind = type(real)

        def part(name: str) -> Any:
            return self.bring(getattr(real, name), f"{source}.{name}", path if name == "__func__" else f"{path}.{name}")

        if isinstance(real, tuple):
            if kind.__iter__ is not tuple.__iter__ or kind.__len__ is not tuple.__len__:
                raise ConversionError(
                    f"`{path}` is a tuple with its own way to loop, which cannot be followed",
                    "Convert it to the plain type before the call.",
                )
            made = tuple.__new__(kind, bring_elements(self, real, source, path))
            if hasattr(real, "__dict__"):
                vars(made).update(self.bring(vars(real), f"{source}.__dict__", path))
            return made
        if kind is slice:
            return slice(part("start"), part("stop"), part("step"))
        if kind is types.MethodType or kind.__name__ == "BoundStaticFunction":
            return types.MethodType(part("__func__"), part("__self__"))
        if kind is functools.partial:
            return functools.partial(part("func"), *part("args"), **part("keywords"))
        # joblib hands large arrays to its workers as memory maps.
        if (kind in (np.ndarray, np.memmap) or is_device_array(real)) and real.dtype in DTYPE_NAMES:
            return bring_array(self, real, source, path)
        if isinstance(real, Tensor):
            return self._tensor(real, source, path)
        if kind in (list, set, Shape, *_DICTS):
            return bring_container(self, real, source, path)
        if isinstance(real, np.ndarray):
            is_plain = kind in (np.ndarray, np.memmap)
            raise ConversionError(
                f"`{path}` has dtype {real.dtype}, which cannot be compiled"
                if is_plain
                else f"`{path}` is a `{kind.__name__}`, and a subclass of ndarray cannot be followed",
                "Pass arrays of a boolean or numeric dtype in native byte order, as `astype(float)` gives."
                if is_plain
                else "Convert it with `np.asarray` before the call.",
            )
        if isinstance(real, list | set | dict):
            raise ConversionError(
                f"`{path}` is a `{kind.__name__}`, and a subclass of list, dict or set cannot be followed",
                "Convert it to the plain type before the call.",
            )
        if kind is types.FunctionType:
            code, namespace = map(self.guards.constant, (real.__code__, real.__globals__))
            self.guards.require(
                f"{source}.__code__ is {code} and {source}.__globals__ is {namespace}",
                f"{path} is the same function",
            )
            for position, cell in enumerate(real.__closure__ or ()):
                self._note_cell(cell, f"{source}.__closure__[{position}]")
        return self.remember(real, real, source)

    def _note_cell(self, cell: Any, expression: str) -> None:
        if id(cell) in self._cells:
            self.guards.require(f"{expression} is {self._cells[id(cell)]}", "two closures share a variable")
        self._cells.setdefault(id(cell), expression)

    def remember(self, real: Any, stand_in: Any, source: str, tracked: Any = None) -> Any:
        self.brought[id(real)] = source, stand_in, real
        record = self.trace.heap.record(stand_in if tracked is None else tracked)
        record.source, record.birth = source, 0
        return stand_in

    def changes(self, path: str, value: Any) -> bool:
        policy = self.trace.policy
        self.seen[path] = value
        earlier = policy.history.get(path, value)
        if type(earlier) is type(value) and not identical(earlier, value):
            policy.changing.add(path)
        return path in policy.declared or (path in policy.changing and path not in policy.fixed)

    def _number(self, real: Any, source: str, path: str) -> Any:
        kind, guards = type(real), self.guards
        if isinstance(real, np.generic) and path not in self.trace.policy.fixed:
            return StagedScalar(self.add_input(ArrayType(real.dtype), source, path, [path]), False)
        if kind in (int, float, complex) and self.changes(path, real) and (kind is not int or abs(real) < 2**63):
            if kind is int:
                guards.require(f"{-(2**63)} < {source} < {2**63}", f"{path} fits in 64 bits")
            return StagedScalar(self.add_input(ArrayType(PYTHON_DTYPES[kind]), source, path, [path]), True)
        if kind in (int, bool) or (kind is float and real == real and real):
            condition = f"{source} == {guards.constant(real)}"
        elif kind is float:
            condition = f"bits({source}) == {guards.namespace['bits'](real)!r}"
        else:
            condition = f"array({source}).tobytes() == {np.array(real).tobytes()!r}"
        guards.require(condition, f"{path} is {real!r}")
        return real

    def shaped_input(self, real: np.ndarray, source: str, path: str) -> Value:
        guards, axes = self.guards, [f"{path}.shape[{axis}]" for axis in range(real.ndim)]
        shape = tuple(None if self.changes(name, size) else size for name, size in zip(axes, real.shape))
        type = ArrayType(real.dtype, shape)
        sizes = [f"{source}.shape[{axis}] == {size}" for axis, size in enumerate(shape) if size is not None]
        fits = (
            " and ".join([f"{source}.ndim == {real.ndim}", *sizes]) if None in shape else f"{source}.shape == {shape}"
        )
        guards.require(f"{source}.dtype == {guards.constant(real.dtype)} and {fits}", f"{path} is {type}")
        value = self.add_input(type, source, path, [name for name, size in zip(axes, shape) if size is None])
        return value if None not in shape else self.trace.at_entry(lambda: self._share_sizes(value, real, source, axes))

    def _share_sizes(self, value: Value, real: np.ndarray, source: str, axes: list[str]) -> Value:
        """Dynamic sizes that are equal now are assumed to stay so, until a call shows otherwise."""
        sizes = list(ops.shape(value))
        for axis, size in enumerate(real.shape):
            if isinstance(sizes[axis], Value) and axes[axis] not in self.trace.policy.declared:
                shared, where = self._dynamic_sizes.setdefault(size, (sizes[axis], f"{source}.shape[{axis}]"))
                if shared is not sizes[axis]:
                    self.guards.require(f"{source}.shape[{axis}] == {where}", f"{axes[axis]} equals another size")
                sizes[axis] = shared
        return ops.reshape(value, sizes)

    def guarded_device(self, real: Any, source: str, path: str) -> Device:
        device = device_of(real)
        condition = (
            f"type({source}) is {self.guards.constant(type(real))}"
            if device is None
            else f"{source}.device.id == {device}"
        )
        self.guards.require(condition, f"{path} is on {name_of(device)}")
        return device

    def _tensor(self, real: Tensor, source: str, path: str) -> Tensor:
        data = self.guards.fetch(f"{VALUE_SOURCE.format(source)}.data")
        self.guards.require(
            f"{STOP_GRADIENT_SOURCE.format(source)} is {real.stop_gradient}",
            f"{path}.stop_gradient is {real.stop_gradient}",
        )
        self.trace.placement.require(self.guarded_device(data_of(real), data, path), f"`{path}`")
        value = self.shaped_input(data_of(real), data, path)
        tensor = wrap(value, real.stop_gradient, type(real))
        self.tensors[id(tensor)] = self.tensor_inputs[len(self.feeds) - 1] = real
        self.given_tensors.add(value)
        if not real.stop_gradient and is_inexact(real.dtype):
            self.differentiable.append((self.trace.program.inputs[-1], source))
            self.trace.note_leaf(tensor)
        self.shadows.append((tensor, (value, real.stop_gradient)))
        return self.remember(real, tensor, source)

    def copy_at_entry(self, source: str) -> str:
        """The guard variable that the items of a container were read from, made a copy of it."""
        self.guards.redefine(self.copies[source], f"{source}.copy()")
        return self.copies[source]

    def adopt(self, item: Any) -> None:
        """An object that the trace did not make is the caller's, however it was reached."""
        record = self.trace.heap.find(item)
        if record is None or (record.source is None and record.birth == 0):
            self.remember(item, item, self.guards.constant(item))

    def guard_code(self, function: types.FunctionType) -> None:
        """For one that no read led to, such as a property's. Reloading a module in place replaces its code."""
        if id(function) not in self.brought:
            is_same = f"{self.guards.constant(function)}.__code__ is {self.guards.constant(function.__code__)}"
            self.guards.require(is_same, f"`{function.__name__}` has the same code")

    def field_names(self, instance: Any) -> tuple[str, ...]:
        names, source = tuple(fields_of(instance)), self.source_of(instance)
        self.guards.require(
            f"tuple({self.guards.constant(fields_of)}({source})) == {names!r}", "it has the same attributes"
        )
        if any(
            key[0] == id(instance) and key[2] not in names and v in self.written for key, v in self.variables.items()
        ):
            raise ConversionError(
                "this takes all the attributes of an object that has just gained one",
                "Set the attribute before the call.",
            )
        return names

    def guard_fields(self, instance: Any) -> None:
        """For an object whose own `==` or hash is about to run unseen."""
        for name in self.field_names(instance):
            variable = self.attribute(instance, name)
            if isinstance(value := variable.read(), Staged) or variable in self.written:
                raise NeedsConcrete(f"`{variable.path}`", value.witness() if isinstance(value, Staged) else None)
            classes.pinned(value)

    def writes_so_far(self) -> tuple[int, ...]:
        records = (
            self.trace.heap.record(getattr(item, "buffer", item) if isinstance(item, StagedArray) else item)
            for _, item, _ in self.brought.values()
            if not isinstance(item, AppendedList)
        )
        return self.writes, max((record.written for record in records), default=0)

    def finish(self) -> None:
        for cls, names in self.absent.items():
            members, absent = self.guards.constant(vars(cls).keys()), names - self.trace.policy.moving_attributes
            self.guards.require(
                f"{members}.isdisjoint({self.guards.constant(tuple(absent))})", f"{cls.__name__} has gained no member"
            )
            if len(cls.__mro__) > 2:
                self.guards.require(
                    f"{self.guards.constant(cls)}.__mro__ is {self.guards.constant(cls.__mro__)}",
                    f"{cls.__name__} has the same bases",
                )
        self.exposure.finish()
        self.guard_disjoint_writes()

    def source_of(self, real: Any) -> str:
        """The guard variable that holds an outside object, or a constant for one that no read led to."""
        return self.brought[id(real)][0] if id(real) in self.brought else self.guards.constant(real)

    def is_leaf(self, tensor: Tensor) -> bool:
        source, answer = self.source_of(real := self.tensors[id(tensor)]), real.is_leaf
        self.guards.require(f"{source}.is_leaf is {answer}", f"{self._names[source]}.is_leaf is {answer}")
        return answer

    def tensor_field(self, tensor: Tensor, name: str) -> Any:
        if id(tensor) in self.tensors:
            return self.attribute(self.tensors[id(tensor)], name).read()
        return readable(getattr(tensor, name), name, lambda: (AttributeError, name))

    def set_tensor_field(self, tensor: Tensor, name: str, value: Any) -> None:
        if id(tensor) in self.tensors:
            self.attribute(self.tensors[id(tensor)], name).overwrite(value)
        else:
            self.trace.journal.write(attribute_slot(tensor, name), self.trace.heap.record(tensor).birth, value)

    def guard_identity(self, real: Any) -> None:
        source = self.source_of(real)
        self.guards.require(
            f"{source} is {self.guards.constant(real)}", f"{self._names.get(source, 'it')} is the same object"
        )

    def _variable(
        self, kind: str, owner: Any, expression: str, name: str, path: str, real: Callable[[], Any]
    ) -> Variable:
        key = id(owner), kind, name
        if key not in self.variables:
            self.variables[key] = Variable(self, kind, expression, name, path, real())
        return self.variables[key]

    def global_variable(self, namespace: dict[str, Any], name: str) -> Variable:
        owner = self.guards.constant(namespace)
        return self._variable("global", namespace, owner, name, name, lambda: namespace.get(name, MISSING))

    def load_global(self, namespace: dict[str, Any], name: str) -> Any:
        if str(namespace.get("__name__")).startswith("to_static."):
            return namespace[name] if name in namespace else getattr(builtins, name)
        variable = self.global_variable(namespace, name)
        is_librarys = self.trace.trials and not is_users_module(str(namespace.get("__name__")))
        if is_librarys and not (
            variable.real is MISSING or callable(variable.real) or isinstance(variable.real, _CONSTANTS)
        ):
            self.trace.policy.on_host.add(self.trace.trials[0])
            raise TraceAgain
        if variable.load() is not UNBOUND or not hasattr(builtins, name):
            return variable.read()
        found, everyones = getattr(builtins, name), self.guards.constant(vars(builtins))
        if not isinstance(found, type | types.BuiltinFunctionType):
            return self.global_variable(vars(builtins), name).read()
        self.guards.require(f"{everyones}[{name!r}] is {self.guards.constant(found)}", f"{name} is the built-in one")
        return found

    def cell_variable(self, cell: Any, name: str) -> Variable:
        owner = self._cells.get(id(cell)) or self.guards.constant(cell)
        return self._variable("cell", cell, owner, name, name, lambda: cell_contents(cell))

    def attribute(self, owner: Any, name: str) -> Variable:
        if isinstance(owner, types.ModuleType) and name in vars(owner):
            return self.global_variable(vars(owner), name)
        source = self.source_of(owner)
        path = f"{self._names.get(source) or getattr(owner, '__name__', type(owner).__name__)}.{name}"
        if name in getattr(type(owner), "__run_time_attributes__", ()):
            self.trace.policy.changing.add(path)
        return self._variable("attribute", owner, source, name, path, lambda: getattr(owner, name, MISSING))

    def member(self, owner: Any, name: str) -> Variable:
        """An entry of the `__dict__` of a class or an instance, before any binding."""
        source = self.source_of(owner)
        path = f"{self._names.get(source) or getattr(owner, '__name__', type(owner).__name__)}.{name}"
        return self._variable("member", owner, source, name, path, lambda: vars(owner).get(name, MISSING))

    def guard_disjoint_writes(self) -> None:
        """What the trace wrote must not be reachable by a second route that it took to be another object."""
        guard_overlaps(self)
        owners = {variable.owner for variable in self.written}
        kinds: dict[type, tuple[list[str], list[str]]] = {}
        for source, stand_in, real in self.brought.values():
            is_written = not isinstance(stand_in, StagedArray) and self.trace.heap.record(stand_in).written
            kinds.setdefault(type(real), ([], []))[bool(source in owners or is_written)].append(source)
        for kind, (read, written) in kinds.items():
            self._require_distinct(written, read, f"each {kind.__name__} that is changed is reached in only one way")
        self._guard_written_views()

    def _guard_written_views(self) -> None:
        used = {source: entry for source, *entry in self.brought.values() if isinstance(entry[1], Tensor)}
        written = [source for source, (stand_in, _) in used.items() if self.trace.heap.record(stand_in).has_new_data]
        if not written:
            return
        can_write_back = used[written[0]][1]._can_write_back
        if not can_write_back([used[source][1] for source in written], [real for _, real in used.values()]):
            raise ConversionError(
                "a view is written, and the Tensor behind it is also used here or has changed since the view was made",
                "Pass a `.clone()` of the view, or make the view inside the function.",
            )
        check = f"{self.guards.constant(can_write_back)}([{', '.join(written)}], [{', '.join(used)}])"
        no_views = " is ".join(map(VIEW_SOURCE.format, written))
        self.guards.require(f"{no_views} is None or {check}", "no written view shares its Tensor with another")

    def guard_distinct(self, stand_ins: list[Any]) -> None:
        sources = dict.fromkeys(self.trace.heap.record(item).source for item in stand_ins)
        self._require_distinct([source for source in sources if source], [], "the same layers and Tensors are shared")

    def _require_distinct(self, sources: list[str], others: list[str], meaning: str) -> None:
        """`others` may equal each other."""
        own, other = ("".join(f"id({source}), " for source in group) for group in (sources, others))
        if sources and len(sources + others) > 1:
            self.guards.require(f"len(ids := {{{own}}}) == {len(sources)} and ids.isdisjoint(({other}))", meaning)


def _is_library_function(real: Any) -> bool:
    is_function = isinstance(real, types.FunctionType) or type(real).__name__ in (
        "_ArrayFunctionDispatcher",
        "method_descriptor",
    )
    return is_function and not is_users_function(real)


def _array_module(*_: Any) -> types.ModuleType:
    return sys.modules["cupy"] if current_trace().placement.uses_cupy else np
