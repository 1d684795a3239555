"""What a transform gives. The function is an argument of the compiled program, so a new closure can reuse it."""

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Generic, Self, overload

from to_static import rewrite
from to_static.boundary import active_trace, current_trace
from to_static.function import pickling, trees, wrappers
from to_static.function.static_function import DEFAULT_BACKEND, Others, Parameters, StaticFunction, backend_name
from to_static.ir import Location
from to_static.python_api.language import attributes
from to_static.tracing import Exporter, Family, Function, Maker, Staged, family
from to_static.tracing.ownership import Inlined

# How many pairs of a transform and a function keep their programs.
_REMEMBERED = 256
_DEEPEST = 6


class Transform(Inlined):
    """A subclass is a frozen dataclass of settings. `inline` takes the function, and then its arguments."""

    @property
    def name(self) -> str:
        return type(self).__name__.lstrip("_").lower()

    def __call__(self, function: Function, /, *arguments: object, **keywords: object) -> Any:
        if active_trace() is not None:
            return self.inline(function, *arguments, **keywords)
        return _shared(self, function)(function, *arguments, **keywords)

    def argument_names(self, function: Function) -> Sequence[str]:
        return trees.argument_names(function, 0)

    def of(self, function: Callable[Parameters, Any]) -> "Transformed[Parameters]":
        require_callable(function, self.name)
        return (
            Transformed(self, function)
            if (trace := active_trace()) is None
            else trace.heap.new(Transformed(self, function))
        )


def require_callable(function: object, name: str) -> None:
    if not callable(function) and not isinstance(function, Staged):
        raise TypeError(f"{name} takes something callable, not {type(function).__name__}")


class _Shared(StaticFunction):
    """It keeps no function alive."""

    def __init__(self, transform: Transform, function: Function, backend: str) -> None:
        model: StaticFunction = StaticFunction(function, None, backend, True)
        self._place, names = model._location(), transform.argument_names(function)
        super().__init__(transform, None, backend, True)
        self._always_traces, self._given_names = True, [self._place.function.strip("<>") + "()", *names]

    def _location(self) -> Location:
        return self._place


def _inner(function: object) -> object | None:
    if isinstance(function, types.MethodType):
        return function.__func__
    is_wrapper = isinstance(function, Inlined | functools.partial)
    return (getattr(function, "dygraph_function", None) or getattr(function, "func", None)) if is_wrapper else None


def _key(function: object, depth: int = _DEEPEST) -> tuple[object, ...]:
    """Alike for functions that may share programs. The guards decide whether they do."""
    if isinstance(function, types.FunctionType):
        cells = (cell.cell_contents for cell in function.__closure__ or () if depth and cell != types.CellType())
        return id(function.__code__), *(_key(item, depth - 1) for item in cells if callable(item))
    if (inner := _inner(function)) is not None:
        return function.transform if isinstance(function, Transformed) else type(function), _key(inner, depth)
    return getattr(function, "__name__", None) if callable(function) else None, type(function)


def backend_of(function: object) -> str:
    while function is not None and not isinstance(function, StaticFunction):
        function = getattr(function, "__func__", None) or _inner(function)
    return backend_name(DEFAULT_BACKEND if function is None else function._backend)


@functools.lru_cache(_REMEMBERED)
def _slot(key: Any) -> list[StaticFunction]:
    return []


def _shared(transform: Transform, function: Function) -> StaticFunction:
    backend = backend_of(function)
    if not (slot := _slot((transform, _key(function), backend))):
        slot.append(_Shared(transform, function, backend))
    return slot[0]


class Transformed(Inlined, Generic[Parameters]):
    def __init__(self, transform: Transform, function: Function) -> None:
        wrappers.stand_for(self, function)
        self.transform, self.func = transform, function

    @functools.cached_property
    def _static(self) -> Any:
        return _shared(self.transform, self.func)

    def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Any:
        if active_trace() is not None:
            return self.inline(*args, **kwargs)
        return self._static(self.func, *args, **kwargs)

    def inline(self, /, *arguments: object, **keywords: object) -> object:
        if attributes.is_outside(self):
            outside = current_trace().outside
            source = f"{outside.source_of(self)}.transform"
            outside.guards.require_equal(source, self.transform, "the transform has the same settings")
        return self.transform.inline(attributes.get(self, "func"), *arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name in ("explain", "profile", "picture", "get_concrete_program"):
            return functools.partial(getattr(self._static, name), self.func)
        if name in ("cache_info", "program_cache"):
            return getattr(self._static, name)
        raise AttributeError(f"a transformed function has no attribute '{name}'")

    def _title(self) -> str:
        return f"{self.transform.name}({wrappers.name_of(self.func)})"

    def __repr__(self) -> str:
        return wrappers.shown("static function", self)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: "Transformed[Concatenate[Any, Others]]", instance: object, owner: type | None = None
    ) -> Callable[Others, Any]: ...

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickling.name_of(self) or (_restored, (self.transform, self.func, pickling.sources_of(self.func)))


@family(Transformed)
class _Transformeds(Family[Transformed]):
    def export(self, value: Transformed, exporter: Exporter) -> Maker:
        transform, function = value.transform, exporter.export(value.func)
        return lambda run: Transformed(transform, function(run))


def _restored(transform: Transform, function: Function, texts: dict[str, str]) -> Transformed:
    rewrite.remember_texts(texts)
    return Transformed(transform, function)
