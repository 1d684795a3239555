"""Brings the caller's objects into a trace, guarding each as it is read. The real ones are never changed."""

import builtins
import functools
import operator
import sys
import types
from typing import Any

import numpy as np

from to_static.boundary import classes
from to_static.boundary.class_variables import ClassVariable, is_made_here
from to_static.boundary.cupy_names import numpy_twin
from to_static.boundary.exposure import Exposure
from to_static.boundary.guards import MISSING, Guards, cell_contents, typed_members
from to_static.boundary.trace import CallTrace
from to_static.boundary.variables import AppendedList, Variable, reads_appended_list
from to_static.boundary.write_backs import all_given
from to_static.ir import ArrayType, Constant, ConversionError, Value, ops
from to_static.ir.devices import Device, device_of, is_device_array, name_of
from to_static.ir.types import DTYPE_NAMES
from to_static.tracing import PYTHON_DTYPES, StagedScalar, identical
from to_static.tracing.journal import fields_of
from to_static.tracing.markers import UNBOUND, Function, HostObject, Keywords, NeedsConcrete, Staged, Thunk
from to_static.tracing.ownership import is_followed_class, is_users_class, is_users_function, is_users_module
from to_static.tracing.protocol import T, family_for, family_of
from to_static.tracing.scalars import PlainInt

_EQUAL_BY_VALUE = (str, bytes, int, float, complex, range, frozenset, np.dtype, np.generic, types.BuiltinFunctionType)
_DESCRIPTORS = (property, staticmethod, classmethod, functools.cached_property, functools._lru_cache_wrapper)
_SAME_BY_IDENTITY = (*(kind for kind in classes.UNCHANGING if kind is not types.FunctionType), *_DESCRIPTORS)
_CONSTANTS = types.ModuleType | str | bytes | int | float | tuple | frozenset | None


# What `==` leaves out: a range's bounds, and the order and types of a set's members.
_DETAILS: dict[type, Function] = {
    range: operator.attrgetter("start", "stop", "step"),
    frozenset: typed_members,
    **dict.fromkeys((np.datetime64, np.timedelta64, np.longdouble), repr),
}


class Outside:
    def __init__(self, trace: CallTrace) -> None:
        self.trace = trace
        self.guards = Guards()
        # For each program input, the expression that feeds it and the path that names it.
        self.feeds: list[str] = []
        self.input_paths: list[str] = []
        self.paths: dict[Value, list[str]] = {}
        self.variables: dict[tuple[int, str, str], Variable] = {}
        self.written: dict[Variable, None] = {}
        # By the id of a real object: its guard variable, its stand-in and itself.
        self.brought: dict[int, tuple[str, Any, object]] = {}
        self.may_defer_list = False
        # Whether the program writes back before its end, and how often it has written a variable or read such a one.
        self.has_flushed = False
        self.uses_of_written = self.writes = 0
        self.reads: list[Variable] = []
        self.exposure = Exposure(self)
        # For each class, the names that a lookup did not find in it.
        self.absent: dict[type, set[str]] = {}
        self.seen: Keywords = {}
        # The path that the user knows each guard variable by.
        self.names: dict[str, str] = {}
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
        self.names[source] = path
        if real is MISSING:
            guards.require(f"{source} is MISSING", f"{path} is not defined")
            return UNBOUND
        if id(real) in self.trace.policy.on_host:
            self.trace.host_sources.add(source)
            guards.require_same(f"type({source})", type(real), f"{path} is of type {type(real).__name__}")
            return HostObject(Constant(-float(source[1:])))
        if id(real) in self.brought:
            first, stand_in, _ = self.brought[id(real)]
            if isinstance(stand_in, AppendedList) and not defer_list:
                raise reads_appended_list()
            guards.require(f"{source} is {first}", f"{path} is the same object as {self.names[first]}")
            return stand_in
        if (twin := numpy_twin(cupy := sys.modules.get("cupy"), real)) is not None:
            current = cupy.cuda.runtime.getDevice  # type: ignore[union-attr]
            guards.require_same(source, real, f"{path} is CuPy's")
            if not self.trace.placement.uses_cupy and twin is not np.ndarray:
                guards.require(f"{guards.constant(current)}() == {current()}", "CuPy's current device is the same")
                self.trace.placement.note_array(current(), f"the result of `{path}`")
            # A call tells by the function whose arrays it makes.
            is_told_apart = self.trace.policy.follows_cupy and (twin is np.ndarray or not isinstance(twin, type))
            return real if is_told_apart else twin
        if str(type(real).__module__).startswith("numba.core.types.scalars") and hasattr(np, str(real)):
            guards.require_same(source, real, f"{path} is Numba's {real}")
            return getattr(np, str(real))
        is_of_a_module = type(real) is types.BuiltinFunctionType and isinstance(real.__self__, types.ModuleType)
        if isinstance(real, _SAME_BY_IDENTITY) or is_of_a_module or _is_library_function(real):
            guards.require_same(source, real, f"{path} is {getattr(real, '__name__', real)}")
            return real
        kind = type(real)
        if isinstance(real, PlainInt):
            return self.bring(int(real), f"{source}.real", path)
        guards.require_same(f"type({source})", kind, f"{path} is of type {kind.__name__}")
        self.trace.has_entered_library |= is_followed_class(kind)
        if kind in PYTHON_DTYPES or (isinstance(real, np.generic) and real.dtype in DTYPE_NAMES):
            return self._number(real, source, path)
        if isinstance(real, np.generic) and (staged := family_for(kind).guard(real, source, path)) is not None:
            return staged
        # A structure such as `sys.float_info` has hidden fields, and cannot be built from its items.
        is_structure = isinstance(real, tuple) and hasattr(kind, "n_fields")
        if isinstance(real, _EQUAL_BY_VALUE) or is_structure:
            meaning = f"{path} is {getattr(real, '__name__', None) or repr(real)[:40]}"
            if kind in _DETAILS:
                guards.require_alike(_DETAILS[kind], source, real, meaning)
            else:
                guards.require_equal(source, real, meaning)
            if is_users_class(kind):
                return self.remember(real, real, source)
            owner = getattr(real, "__self__", None)
            if isinstance(owner, list | dict | set | np.ndarray):
                return getattr(self.bring(owner, f"{source}.__self__", path), real.__name__)
            return real
        if kind is list and defer_list:
            self.trace.heap.record(appended := AppendedList()).written = 1
            return self.remember(real, appended, source)
        if isinstance(real, types.FunctionType):
            self._guard_function(real, source, path)
        is_array = is_device_array(real) and real.dtype in DTYPE_NAMES
        stand_in = family_for(np.ndarray if is_array else kind).guard(real, source, path)
        return self.remember(real, real, source) if stand_in is None else stand_in

    def bring_fields(self, real: object, source: str, path: str, *names: str) -> list[Any]:
        return [self.bring(getattr(real, name), f"{source}.{name}", f"{path}.{name}") for name in names]

    def _guard_function(self, real: types.FunctionType, source: str, path: str) -> None:
        code, namespace = map(self.guards.constant, (real.__code__, real.__globals__))
        test = f"{source}.__code__ is {code} and {source}.__globals__ is {namespace}"
        self.guards.require(test, f"{path} is the same function")
        for position, cell in enumerate(real.__closure__ or ()):
            self._note_cell(cell, f"{source}.__closure__[{position}]")

    def _note_cell(self, cell: types.CellType, expression: str) -> None:
        if id(cell) in self._cells:
            self.guards.require(f"{expression} is {self._cells[id(cell)]}", "two closures share a variable")
        self._cells.setdefault(id(cell), expression)

    def remember(self, real: object, stand_in: T, source: str) -> T:
        self.brought[id(real)] = source, stand_in, real
        record = self.trace.heap.record(family_of(stand_in).memory(stand_in))
        record.source, record.birth = source, 0
        return stand_in

    def changes(self, path: str, value: object) -> bool:
        policy = self.trace.policy
        self.seen[path] = value
        earlier = policy.history.get(path, value)
        if type(earlier) is type(value) and not identical(earlier, value):
            policy.changing.add(path)
        return path in policy.declared or (path in policy.changing and path not in policy.fixed)

    def _number(self, real: Any, source: str, path: str) -> object:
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

    def shaped_input(self, real: np.ndarray, source: str, path: str, own_axes: int = 0) -> Value:
        """The last `own_axes` are those of a field of `path`, whose dtype fixes them."""
        guards, axes = self.guards, [f"{path}.shape[{axis}]" for axis in range(real.ndim - own_axes)]
        shape = tuple(None if self.changes(name, size) else size for name, size in zip(axes, real.shape))
        shape += real.shape[len(axes) :]
        type = ArrayType(real.dtype, shape)
        sizes = [f"{source}.shape[{axis}] == {size}" for axis, size in enumerate(shape) if size is not None]
        tests = [f"{source}.ndim == {real.ndim}", *sizes] if None in shape else [f"{source}.shape == {shape}"]
        fits = " and ".join(tests)
        guards.require(f"{source}.dtype == {guards.constant(real.dtype)} and {fits}", f"{path} is {type}")
        value = self.add_input(type, source, path, [name for name, size in zip(axes, shape) if size is None])
        return value if None not in shape else self.trace.at_entry(lambda: self._share_sizes(value, real, source, axes))

    def _share_sizes(self, value: Value, real: np.ndarray, source: str, axes: list[str]) -> Value:
        """Dynamic sizes that are equal now are assumed to stay so, until a call shows otherwise."""
        sizes = list(ops.shape(value))
        for axis, size in enumerate(real.shape):
            if isinstance(own := sizes[axis], Value) and axes[axis] not in self.trace.policy.declared:
                shared, where = self._dynamic_sizes.setdefault(size, (own, f"{source}.shape[{axis}]"))
                if shared is not own:
                    self.guards.require(f"{source}.shape[{axis}] == {where}", f"{axes[axis]} equals another size")
                sizes[axis] = shared
        return ops.reshape(value, sizes)

    def guarded_device(self, real: np.ndarray, source: str, path: str) -> Device:
        meaning = f"{path} is on {name_of(device := device_of(real))}"
        if device is None:
            self.guards.require_same(f"type({source})", type(real), meaning)
        else:
            self.guards.require(f"{source}.device.id == {device}", meaning)
        return device

    def adopt(self, item: object) -> None:
        """An object that the trace did not make is the caller's, however it was reached."""
        record = self.trace.heap.find(item)
        if record is None or (record.source is None and record.birth == 0):
            self.remember(item, item, self.guards.constant(item))

    def guard_code(self, function: types.FunctionType) -> None:
        """For one that no read led to, such as a property's. Reloading a module in place replaces its code."""
        if id(function) not in self.brought:
            is_same = f"{self.guards.constant(function)}.__code__ is {self.guards.constant(function.__code__)}"
            self.guards.require(is_same, f"`{function.__name__}` has the same code")

    def field_names(self, instance: object) -> tuple[str, ...]:
        names, source = _field_names(instance), self.source_of(instance)
        self.guards.require_alike(_field_names, source, instance, "it has the same attributes")
        written = (key for key, variable in self.variables.items() if variable in self.written)
        if any(owner == id(instance) and name not in names for owner, _, name in written):
            cause = "this takes all the attributes of an object that has just gained one"
            raise ConversionError(cause, "Set the attribute before the call.")
        return names

    def guard_fields(self, instance: object) -> None:
        """For an object whose own `==` or hash is about to run unseen."""
        for name in self.field_names(instance):
            variable = self.attribute(instance, name)
            if isinstance(value := variable.read(), Staged) or variable in self.written:
                raise NeedsConcrete(f"`{variable.path}`", value.witness() if isinstance(value, Staged) else None)
            classes.pinned(value)

    def writes_so_far(self) -> tuple[int, ...]:
        items = (item for _, item, _ in self.brought.values() if not isinstance(item, AppendedList))
        records = (self.trace.heap.record(family_of(item).memory(item)) for item in items)
        return self.writes, max((record.written for record in records), default=0)

    def finish(self) -> None:
        constant = self.guards.constant
        for cls, names in self.absent.items():
            if is_made_here(cls):
                continue
            members, absent = constant(vars(cls).keys()), constant(tuple(names - self.trace.policy.moving_attributes))
            self.guards.require(f"{members}.isdisjoint({absent})", f"{cls.__name__} has gained no member")
            if len(cls.__mro__) > 2:
                self.guards.require_same(f"{constant(cls)}.__mro__", cls.__mro__, f"{cls.__name__} has the same bases")
        self.exposure.finish()
        self.guard_disjoint_writes()

    def source_of(self, real: object) -> str:
        """The guard variable that holds an outside object, or a constant for one that no read led to."""
        return self.brought[id(real)][0] if id(real) in self.brought else self.guards.constant(real)

    def guard_identity(self, real: object) -> None:
        source = self.source_of(real)
        self.guards.require_same(source, real, f"{self.names.get(source, 'it')} is the same object")

    def _variable(self, kind: str, owner: object, expression: str, name: str, path: str, real: Thunk) -> Variable:
        if (key := (id(owner), kind, name)) not in self.variables:
            self.variables[key] = Variable(self, kind, expression, name, path, real())
        return self.variables[key]

    def _path(self, owner: object, name: str) -> str:
        return f"{self.names.get(self.source_of(owner)) or getattr(owner, '__name__', type(owner).__name__)}.{name}"

    def global_variable(self, namespace: Keywords, name: str) -> Variable:
        owner = self.guards.constant(namespace)
        return self._variable("global", namespace, owner, name, name, lambda: namespace.get(name, MISSING))

    def load_global(self, namespace: Keywords, name: str) -> object:
        if str(namespace.get("__name__")).startswith("to_static."):
            return namespace[name] if name in namespace else getattr(builtins, name)
        if _is_part_of_library(namespace, found := namespace.get(name, vars(builtins).get(name, MISSING))):
            return found
        variable = self.global_variable(namespace, name)
        if _is_librarys(namespace) and _never_changes(found) and variable not in self.written:
            self.guards.require_same(f"{variable.owner}[{name!r}]", found, f"{name} is the same")
            return found
        trials = self.trace.trials
        is_librarys = trials and not trials[-1].is_numerical and not is_users_module(str(namespace.get("__name__")))
        is_constant = variable.real is MISSING or callable(variable.real) or isinstance(variable.real, _CONSTANTS)
        if is_librarys and not is_constant:
            raise trials.failure(self.trace.policy, f"it reads `{name}` of its module")
        if variable.load() is not UNBOUND or not hasattr(builtins, name):
            return variable.read()
        found, everyones = getattr(builtins, name), self.guards.constant(vars(builtins))
        if not isinstance(found, type | types.BuiltinFunctionType):
            return self.global_variable(vars(builtins), name).read()
        self.guards.require_same(f"{everyones}[{name!r}]", found, f"{name} is the built-in one")
        return found

    def cell_variable(self, cell: types.CellType, name: str) -> Variable:
        owner = self._cells.get(id(cell)) or self.guards.constant(cell)
        return self._variable("cell", cell, owner, name, name, lambda: cell_contents(cell))

    def attribute(self, owner: object, name: str) -> Variable:
        if isinstance(owner, types.ModuleType) and name in vars(owner):
            return self.global_variable(vars(owner), name)
        if is_made_here(owner):
            return ClassVariable(self, "attribute", "", name, name, owner)
        source, path = self.source_of(owner), self._path(owner, name)
        if name in getattr(type(owner), "__run_time_attributes__", ()):
            self.trace.policy.changing.add(path)
        return self._variable("attribute", owner, source, name, path, lambda: getattr(owner, name, MISSING))

    def member(self, owner: object, name: str) -> Variable:
        """An entry of the `__dict__` of a class or an instance, before any binding."""
        if is_made_here(owner):
            return ClassVariable(self, "member", "", name, name, owner)
        source, path = self.source_of(owner), self._path(owner, name)
        return self._variable("member", owner, source, name, path, lambda: vars(owner).get(name, MISSING))

    def guard_disjoint_writes(self) -> None:
        """What the trace wrote must not be reachable by a second route that it took to be another object."""
        for given in all_given():
            given.guard_writes()
        owners = {variable.owner for variable in self.written}
        kinds: dict[type, tuple[list[str], list[str]]] = {}
        for source, stand_in, real in self.brought.values():
            is_written = self.trace.heap.record(stand_in).written
            kinds.setdefault(type(real), ([], []))[bool(source in owners or is_written)].append(source)
        for kind, (read, written) in kinds.items():
            self._require_distinct(written, read, f"each {kind.__name__} that is changed is reached in only one way")

    def guard_distinct(self, stand_ins: list[object]) -> None:
        sources = dict.fromkeys(self.trace.heap.record(item).source for item in stand_ins)
        self._require_distinct([source for source in sources if source], [], "the same layers and Tensors are shared")

    def _require_distinct(self, sources: list[str], others: list[str], meaning: str) -> None:
        """`others` may equal each other."""
        own, other = ("".join(f"id({source}), " for source in group) for group in (sources, others))
        if sources and len(sources + others) > 1:
            self.guards.require(f"len(ids := {{{own}}}) == {len(sources)} and ids.isdisjoint(({other}))", meaning)


def _is_librarys(namespace: Keywords) -> bool:
    return str(namespace.get("__name__")).partition(".")[0] in ("numpy", "scipy")


def _never_changes(item: object) -> bool:
    if type(item) in (tuple, frozenset):
        return all(map(_never_changes, item))  # type: ignore[call-overload]
    return type(item) in (str, *PYTHON_DTYPES) or isinstance(item, np.number | np.dtype | type)


def _is_part_of_library(namespace: Keywords, item: object) -> bool:
    """Whether this is one of the functions, classes and modules by which NumPy and SciPy name their own parts."""
    is_named = isinstance(item, type | types.ModuleType | types.BuiltinFunctionType | np.ufunc)
    return _is_librarys(namespace) and (is_named or _is_library_function(item))


def _field_names(instance: object) -> tuple[str, ...]:
    return tuple(fields_of(instance))


def _is_library_function(real: object) -> bool:
    is_function = isinstance(real, (types.FunctionType, types.MethodDescriptorType, type(np.concatenate)))
    return is_function and not is_users_function(real)
