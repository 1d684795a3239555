"""The families of instances, exceptions, methods and partial functions."""

import copy
import functools
import sys
import types
from dataclasses import dataclass

from to_static.boundary import current_trace
from to_static.tracing import Exporter, Family, Form, Maker, Parts, Record, family
from to_static.tracing.forms import Composite
from to_static.tracing.journal import fields_of
from to_static.tracing.markers import UNBOUND
from to_static.tracing.ownership import is_heap_type, is_untraced_class, is_users_class, package_of
from to_static.tracing.trace import Trace
from to_static.tracing.tracebacks import ORIGIN, with_origin
from to_static.values.containers.contents import require_tracked
from to_static.values.objects_in_pools import InstancePool, InstancePools, instance_row

# Only their constructors can set their fields.
_SEALED = UnicodeError | BaseExceptionGroup


@dataclass(frozen=True, eq=False, kw_only=True)
class ObjectForm(Composite):
    cls: type
    names: tuple[str, ...]

    def build(self, parts: list[object]) -> object:
        result = self.cls() if self.cls.__name__ == "SimpleNamespace" else object.__new__(self.cls)
        for name, part in zip(self.names, parts):
            if part is not UNBOUND:
                object.__setattr__(result, name, part)
        return result


@family(object)
class Objects(Family[object]):
    def on_creation(self, value: object, record: Record) -> None:
        cls, trace = type(value), current_trace()
        if is_users_class(cls) and package_of(cls) != "to_static" and all(map(is_heap_type, cls.__mro__[:-1])):
            record.sites = frozenset([site := f"{cls.__module__}.{cls.__qualname__}"])
            if site in trace.policy.shared:
                trace.part(InstancePools).setdefault(cls, InstancePool(cls, site)).add(value)

    def describe(self, value: object) -> Form | None:
        return row.form(value) if (row := instance_row(value)) is not None else None

    def parts(self, value: object) -> Parts | None:
        """Of an instance that the trace made, whose fields are all there is to it."""
        record, cls = Trace.current().heap.find(value), type(value)
        if record is None or record.source is not None or is_untraced_class(cls):
            return None
        if cls.__name__ != "SimpleNamespace" and not all(map(is_heap_type, cls.__mro__[:-1])):
            return None
        row = instance_row(value)
        fields = fields_of(value) if row is None else {name: row.read(name) for name in row.pool.attributes}
        return ObjectForm(cls=cls, names=tuple(fields)), list(fields.values())

    def export(self, value: object, exporter: Exporter) -> Maker:
        require_tracked(value)
        return exporter.by_parts(value) if (row := instance_row(value)) is None else row.export(exporter)


@dataclass(frozen=True, eq=False, kw_only=True)
class ExceptionForm(Composite):
    """Its parts are the named fields, and then the arguments. Each run makes a real one of its own."""

    cls: type[BaseException]
    names: tuple[str, ...]
    sealed: BaseException | None = None

    def build(self, parts: list[object]) -> BaseException:
        if self.sealed is not None:
            error = copy.copy(self.sealed)
        else:
            bases = (b for b in self.cls.__mro__ if b.__module__ == "builtins" and issubclass(b, BaseException))
            error = next(bases).__new__(self.cls)
            error.args = tuple(parts[len(self.names) :])
        for name, part in zip(self.names, parts):
            # To OSError, a file name that was set to None differs from one that was never set.
            if part is not None or getattr(error, name, True) is not None:
                object.__setattr__(error, name, part)
        return error

    def build_real(self, parts: list[object]) -> BaseException:
        return with_origin(error := self.build(parts), vars(error).pop(ORIGIN, None))


@family(BaseException)
class Exceptions(Family[BaseException]):
    def parts(self, value: BaseException) -> Parts | None:
        if Trace.current().heap.source_of(value):
            return None
        if isinstance(value, _SEALED):
            return ExceptionForm(cls=type(value), names=tuple(vars(value)), sealed=value), list(vars(value).values())
        fields = fields_of(value)
        del fields["__suppress_context__"]
        if isinstance(value, AttributeError):
            del fields["obj"]
        return ExceptionForm(cls=type(value), names=tuple(fields)), [*fields.values(), *value.args]


@family(types.MethodType)
class Methods(Family[types.MethodType]):
    def guard(self, real: types.MethodType, source: str, path: str) -> types.MethodType:
        outside = current_trace().outside
        function = outside.bring(real.__func__, f"{source}.__func__", path)
        return types.MethodType(function, *outside.bring_fields(real, source, path, "__self__"))

    def export(self, value: types.MethodType, exporter: Exporter) -> Maker:
        function, owner = exporter.export(value.__func__), exporter.export(value.__self__)
        return lambda run: types.MethodType(function(run), owner(run))


@family(functools.partial)
class Partials(Family[functools.partial[object]]):
    def guard(self, real: functools.partial[object], source: str, path: str) -> object:
        if type(real) is not functools.partial:
            return None
        function, given, named = current_trace().outside.bring_fields(real, source, path, "func", "args", "keywords")
        return functools.partial(function, *given, **named)

    def export(self, value: functools.partial[object], exporter: Exporter) -> Maker:
        function, given, named = (exporter.export(part) for part in (value.func, value.args, value.keywords))
        return lambda run: functools.partial(function(run), *given(run), **named(run))


if sys.version_info >= (3, 14):
    from string.templatelib import Interpolation, Template

    @family(Template, Interpolation)
    class Templates(Family[Template | Interpolation]):
        """What a t-string makes. Its values may be stand-ins."""

        def export(self, value: Template | Interpolation, exporter: Exporter) -> Maker:
            is_whole, cls = isinstance(value, Template), type(value)
            names = "value", "expression", "conversion", "format_spec"
            parts = exporter.export(tuple(value) if is_whole else tuple(getattr(value, name) for name in names))
            return lambda run: cls(*parts(run))
