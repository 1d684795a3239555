"""The classes that traced code makes. Their methods are rewritten, so a run in which one leaves makes it anew."""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from to_static import rewrite
from to_static.ir import ConversionError
from to_static.tracing.journal import CellSlot, fields_of
from to_static.tracing.markers import ABSENT, UNBOUND, Function
from to_static.tracing.runs import ElementMaker, Maker, Run

if TYPE_CHECKING:
    from to_static.tracing.exports import Exporter

# The key, among a run's objects, of the real classes and cells, which all its host calls share.
_REAL = "real classes"
_FIELD_OPTIONS = "default", "default_factory", "init", "repr", "hash", "compare", "kw_only"


@dataclasses.dataclass
class MadeClass:
    cls: Any
    birth: int
    # `create(bases, namespace)` made it, and then each decorator was applied.
    create: Callable[..., type]
    bases: tuple[object, ...]
    namespace: dict[str, object]
    decorators: tuple[Function, ...] = ()
    # The attributes that were set afterwards.
    written: dict[str, None] = dataclasses.field(default_factory=dict)


class MadeClasses(dict[type, MadeClass]):
    """A part of the trace."""

    def __init__(self) -> None:
        self.fields: set[dataclasses.Field[object]] = set()
        # Gives the guard variable that holds a cell of the caller's.
        self.source_of_cell: Callable[[types.CellType, str], str] = lambda cell, name: ""
        self.makers: dict[tuple[Exporter, type], Maker] = {}

    def find(self, item: object) -> MadeClass | None:
        return self.get(item) if self and isinstance(item, type) else None

    def export(self, item: Any, exporter: Exporter, plainly: Callable[[object], Maker]) -> Maker:
        if not self:
            return plainly(item)
        if self.find(item):
            return self.real_class(item, exporter)
        if isinstance(item, dict | set | frozenset) and not exporter.trace.heap.source_of(item) and self._is_in(*item):
            return _with_keys(plainly(item), [exporter.export(key) for key in item])
        if type(item) not in self:
            return plainly(item)
        real = self.real_class(type(item), exporter)
        if isinstance(item, enum.Enum):
            return lambda run: real(run)(item.value)
        make, key = plainly(item), id(item)
        return lambda run: _keep(run, key, _recast(make(run), real(run)))

    def export_element(self, cls: object, make: ElementMaker, exporter: Exporter) -> ElementMaker:
        if (made := self.find(cls)) is None:
            return make
        real = self.real_class(made.cls, exporter)
        return lambda run, leaves: _recast(make(run, leaves), real(run))

    def _is_in(self, *keys: object) -> bool:
        return any(
            type(key) in self or self.find(key) or (isinstance(key, tuple) and self._is_in(*key)) for key in keys
        )

    def real_class(self, cls: type, exporter: Exporter) -> Maker:
        if (exporter, cls) not in self.makers:
            exporter.trace.needs_objects = True
            self.makers[exporter, cls] = remaker = _Remaker(id(cls), self[cls].create, self[cls].decorators)
            _Parts(self, exporter, remaker).export(self[cls])
        return self.makers[exporter, cls]


@dataclasses.dataclass
class _Remaker:
    """The class is made with empty cells, which are then filled, since they may hold the class itself."""

    key: int
    create: Callable[..., type]
    decorators: tuple[Function, ...]
    bases: list[Maker] = dataclasses.field(default_factory=list)
    namespace: dict[str, Maker] = dataclasses.field(default_factory=dict)
    attributes: dict[str, Maker] = dataclasses.field(default_factory=dict)
    cells: dict[int, Maker] = dataclasses.field(default_factory=dict)

    def __call__(self, run: Run) -> object:
        if self.key in run.made:
            return run.made[self.key]
        real, bases = run.objects.setdefault(_REAL, {}), tuple(base(run) for base in self.bases)
        if self.key not in real:
            cls = self.create(bases, {name: make(run) for name, make in self.namespace.items()})
            real[self.key] = functools.reduce(lambda cls, decorate: decorate(cls), self.decorators, cls)  # type: ignore[arg-type,return-value]
        cls = run.made[self.key] = real[self.key]
        for key, contents in self.cells.items():
            CellSlot(_real_cell(key, run)).set(contents(run))
        for name, make in self.attributes.items():
            set_on_class(cls, name, make(run))
        return cls


@dataclasses.dataclass
class _Parts:
    classes: MadeClasses
    exporter: Exporter
    remaker: _Remaker

    def export(self, made: MadeClass) -> None:
        remaker, current = self.remaker, vars(made.cls)
        remaker.bases = [self.part(base) for base in made.bases]
        remaker.namespace = {name: self.part(value) for name, value in made.namespace.items()}
        # A host call may have had the class made earlier in the run, when its lists and arrays held other things.
        data = (name for name, value in made.namespace.items() if current.get(name) is value and name[:2] != "__")
        names = [name for name in data if not hasattr(type(current[name]), "__get__")]
        remaker.attributes = {name: self.part(current.get(name, UNBOUND)) for name in (*names, *made.written)}

    def part(self, item: Any) -> Maker:
        if self.classes.find(item):
            return self.classes.real_class(item, self.exporter)
        if self.exporter.trace.heap.source_of(item):
            return self.exporter.export(item)
        if rewrite.is_local_function(item):
            return self._function(item)
        if isinstance(item, dataclasses.Field):
            options = {name: self.part(getattr(item, name)) for name in _FIELD_OPTIONS}
            field = functools.partial(dataclasses.field, metadata=dict(item.metadata))
            return lambda run: field(**{name: make(run) for name, make in options.items()})
        if type(item) is enum.auto:
            return lambda run: enum.auto()
        if names := _WRAPPERS.get(type(item)):
            cls, functions = type(item), [self.part(getattr(item, name)) for name in names]
            return lambda run: cls(*(function(run) for function in functions))
        return self.exporter.export(item)

    def _function(self, function: types.FunctionType) -> Maker:
        """The function as the user wrote it."""
        if (code := rewrite.origin_of(function.__code__).code) is None:
            cause = "this takes a class out of the static function, and one of its functions shares a line with another"
            raise ConversionError(cause, "Write each `lambda` on a line of its own.")
        own = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        cells = [self._cell(own.get(name, types.CellType()), name) for name in code.co_freevars]
        defaults = [self.part(item) for item in function.__defaults__ or ()]
        keywords, fields = (
            {name: self.part(item) for name, item in table.items()}
            for table in (function.__kwdefaults__ or {}, vars(function))
        )
        namespace = function.__globals__

        def make(run: Run) -> object:
            given, closure = (tuple(each(run) for each in makers) or None for makers in (defaults, cells))
            real = types.FunctionType(code, namespace, None, given, closure)
            real.__kwdefaults__ = {name: each(run) for name, each in keywords.items()} or None
            vars(real).update({name: each(run) for name, each in fields.items()})
            return functools.update_wrapper(real, real.__wrapped__) if "__wrapped__" in fields else real  # type: ignore[attr-defined]

        return make

    def _cell(self, cell: types.CellType, name: str) -> Maker:
        contents = CellSlot(cell).get()
        if self.exporter.trace.heap.find(cell) is None and contents is not UNBOUND:
            return self.exporter.outside(self.classes.source_of_cell(cell, name))
        if id(cell) not in self.remaker.cells:
            self.remaker.cells[id(cell)] = lambda run: UNBOUND
            if contents is not ABSENT:
                self.remaker.cells[id(cell)] = self.part(contents)
        return functools.partial(_real_cell, id(cell))


# The attributes that each is made from.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    functools.cached_property: ("func",),
}


def _real_cell(key: int, run: Run) -> types.CellType:
    return run.objects.setdefault(_REAL, {}).setdefault(key, types.CellType())


def set_on_class(cls: type, name: str, value: object) -> None:
    if value is not UNBOUND:
        type.__setattr__(cls, name, value)
    elif name in vars(cls):
        type.__delattr__(cls, name)


def _keep(run: Run, key: int, item: object) -> object:
    run.made[key] = item
    return item


def _recast(instance: object, cls: type) -> object:
    try:
        object.__setattr__(instance, "__class__", cls)
    except TypeError:  # Python cannot tell that two classes with slots at several levels are alike.
        fields, instance = fields_of(instance), object.__new__(cls)
        for name, value in fields.items():
            object.__setattr__(instance, name, value)
    return instance


def _with_keys(make: Maker, keys: list[Maker]) -> Maker:
    def remake(run: Run) -> object:
        container, real_keys = make(run), [key(run) for key in keys]
        if isinstance(container, frozenset):
            return frozenset(real_keys)
        contents = dict(zip(real_keys, container.values())) if isinstance(container, dict) else real_keys
        container.clear()
        container.update(contents)
        return container

    return remake
