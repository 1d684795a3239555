"""What the decorator returns, and the cache of programs behind it."""

import abc
import functools
import inspect
import os
import sys
import traceback
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypeVar, overload

from to_static import executor, rewrite
from to_static.autograd.reverse.residuals import OverBudget
from to_static.boundary import active_trace
from to_static.boundary.guards import MISS
from to_static.boundary.host import UnforeseenResult
from to_static.function import entry, pickling, wrappers
from to_static.function.concrete import ConcreteProgram, compile_apart
from to_static.function.explanations import Explanation
from to_static.function.input_spec import declared_axes, described, example_arguments, named_inputs
from to_static.function.profiling import Profile
from to_static.ir import ConversionError, Device, Devices, Location, Picture, current_builder
from to_static.python_api import calls
from to_static.python_api.language import attributes
from to_static.tensor.tensor import Tensor, device_holding
from to_static.tracing import Function, Keywords, Policy, family
from to_static.tracing.ownership import Inlined, is_our_file
from to_static.tracing.signatures import signature_of
from to_static.tracing.tracebacks import without_our_frames
from to_static.values.objects import Methods

CACHE_SIZE = 64
RETRACES_BEFORE_WARNING = 8
# For type checkers: a function's parameters, those that follow its instance, and its result.
Parameters = ParamSpec("Parameters")
Others = ParamSpec("Others")
Result = TypeVar("Result")


class _Switch:
    enabled = True


def enable_to_static(enable_to_static_bool: bool) -> None:
    """With False, every static function runs as plain Python."""
    _Switch.enabled = bool(enable_to_static_bool)


class Model(abc.ABC):
    """What the decorator knows of a layer. `nn.Layer` registers as one."""

    forward: Function

    @abc.abstractmethod
    def parameters(self) -> list[Tensor]: ...


class CacheInfo(NamedTuple):
    hits: int
    misses: int
    maxsize: int
    currsize: int


class ProgramCache:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        # Replaced, never changed, so that other threads can go on reading it.
        self._programs: list[ConcreteProgram] = []
        self._policy = Policy()
        self._retraces: list[str] = []
        self._hits = self._misses = 0
        # What the latest trace was given, for saving without an input_spec.
        self._last_arguments: list[object] | None = None

    def __len__(self) -> int:
        return len(self._programs)

    def concrete_programs(self) -> list[ConcreteProgram]:
        """The oldest first."""
        return self._programs[::-1]


class _DefaultBackend(str):
    """Native code, unless TO_STATIC_BACKEND says otherwise."""

    def __reduce__(self) -> str:
        return "DEFAULT_BACKEND"


DEFAULT_BACKEND = _DefaultBackend("native")


def backend_name(backend: str | None) -> str:
    if backend is DEFAULT_BACKEND or backend == "CINN":
        backend = os.environ.get("TO_STATIC_BACKEND") or "native"
    if backend is not None and backend not in executor.BACKENDS:
        raise ValueError(f"the backend must be one of {executor.BACKENDS}, 'CINN' or None, not {backend!r}")
    return str(backend or "interpreter")


def _users_level() -> int:
    """The `stacklevel` at which the caller's warning names the user's line."""
    frames = enumerate(traceback.walk_stack(sys._getframe(1)), 1)
    return next((level for level, (frame, _) in frames if not is_our_file(frame.f_code.co_filename)), 1)


class StaticFunction(Inlined, Generic[Parameters, Result]):
    """What `to_static` returns."""

    __name__: str
    __qualname__: str

    def __init__(
        self, function: Function, input_spec: Sequence[object] | None, backend: str | None, full_graph: bool
    ) -> None:
        wrappers.stand_for(self, function)
        self.dygraph_function: Any = function
        self.program_cache = ProgramCache()
        self._input_spec, self._backend, self._full_graph = input_spec, backend, full_graph
        self._runs_eagerly = False
        # Set where Python alone cannot run the function, as with a gradient of NumPy code.
        self._always_traces = False
        # Set where the function itself takes only `*inputs`.
        self._given_names: list[str] = []
        backend_name(backend)
        if isinstance(inner := self._python_function(), types.FunctionType):
            rewrite.remember_source(inner)

    def _python_function(self) -> Any:
        function = self.dygraph_function
        while not isinstance(function, types.FunctionType):
            inner = [getattr(function, name, None) for name in ("dygraph_function", "__func__", "func")]
            call = inspect.getattr_static(type(function), "__call__", None)
            if (function := next(filter(None, inner), call if isinstance(call, types.FunctionType) else None)) is None:
                break
        return function

    def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        cache = self.program_cache
        try:
            if _Switch.enabled and current_builder() is None:
                for program in cache._programs:
                    result: Any = program.enter(args, kwargs)
                    if result is not MISS:
                        cache._hits += 1
                        return result
            return self._call_uncached(args, kwargs)
        except OverBudget as overflow:
            with entry.compiling():
                self._program_for(args, kwargs)._checkpoint(overflow)
        except BaseException as error:
            if isinstance(error, UnforeseenResult) and self._take_any_result(error, args, kwargs):
                return self(*args, **kwargs)
            without_our_frames(error)
            raise
        return self(*args, **kwargs)

    def _take_any_result(self, error: UnforeseenResult, arguments: tuple[object, ...], keywords: Keywords) -> bool:
        """Compile again for a host call whose result changed its type, if the run can start over."""
        cache, site, error.site = self.program_cache, error.site, None
        with entry.compiling():
            programs = cache._programs
            if site is None or site in cache._policy.on_host or any(p._traced.writes_arrays for p in programs):
                return False
            cache._programs = []
            cache._policy.on_host.add(site)
            try:
                self._program_for(arguments, keywords)
            except ConversionError:
                cache._programs = programs
                cache._policy.on_host.discard(site)
                return False
        return True

    def inline(self, /, *arguments: object, **keywords: object) -> object:
        return calls.call(attributes.get(self, "dygraph_function"), *arguments, **keywords)

    def _call_uncached(self, arguments: tuple[object, ...], keywords: Keywords) -> Any:
        if active_trace() is not None:
            return self.inline(*arguments, **keywords)
        if self._runs_eagerly or not (_Switch.enabled or self._always_traces):
            return self.dygraph_function(*arguments, **keywords)
        try:
            with entry.compiling():
                program = self._program_for(arguments, keywords)
                program._prepare()
        except ConversionError as error:
            if self._full_graph or self._always_traces:
                raise
            warnings.warn(f"running eagerly, because this cannot be compiled:\n{error}", stacklevel=_users_level())
            self._runs_eagerly = True
            return self.dygraph_function(*arguments, **keywords)
        if (result := program.enter(arguments, keywords)) is MISS:
            raise ConversionError(
                "what this function reads changes each time it is read, so it never holds "
                f"that {program._failed_guard(arguments, keywords)}",
                "Read it outside the static function, and pass it in.",
                self._location(),
            )
        return result

    def _location(self) -> Location:
        function = self._python_function()
        if function is None:
            return Location("<unknown>", 1, getattr(self, "__name__", "function"))
        if is_our_file(function.__code__.co_filename):
            # A layer of ours has no line of the user's but the one that calls it.
            for frame, line in traceback.walk_stack(sys._getframe()):
                if not is_our_file(frame.f_code.co_filename):
                    return Location(frame.f_code.co_filename, line, function.__name__)
        return Location(rewrite.file_of(function), function.__code__.co_firstlineno, function.__name__)

    def _argument_names(self, count: int) -> list[str]:
        try:
            parameters = signature_of(self.dygraph_function).parameters.values()
        except (TypeError, ValueError):
            parameters = []  # type: ignore[assignment]
        names = self._given_names or [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        return names + [f"args[{position}]" for position in range(len(names), count)]

    def _program_for(self, arguments: tuple[object, ...], keywords: Keywords) -> ConcreteProgram:
        cache, reasons = self.program_cache, []
        for program in cache._programs:
            if (reason := program._failed_guard(arguments, keywords)) is None:
                return program
            reasons.append(reason)
        names = self._argument_names(len(arguments))
        if self._input_spec is not None:
            cache._policy.declared = declared_axes(self._input_spec, names, {**dict(zip(names, arguments)), **keywords})
        call = entry.Call(self.dygraph_function, arguments, keywords, names, self._location())
        finish = functools.partial(ConcreteProgram, backend=backend_name(self._backend))
        cache._policy.compile = functools.partial(compile_apart, backend=backend_name(self._backend))
        program = entry.trace_call(call, cache._policy, finish)
        cache._programs = [program, *cache._programs[: CACHE_SIZE - 1]]
        cache._misses += 1
        dynamic = cache._policy.declared | (cache._policy.changing - cache._policy.fixed)
        given_names = [*names[: len(arguments)], *keywords]
        specs = [described(*pair, dynamic) for pair in zip([*arguments, *keywords.values()], given_names)]
        cache._last_arguments = None if keywords else specs
        program.inputs = named_inputs(specs, given_names, self._input_spec)
        cache._retraces = [*cache._retraces[-CACHE_SIZE:], *reasons[:1]]
        if cache._misses == RETRACES_BEFORE_WARNING + 1 and reasons:
            warnings.warn(
                f"`{call.location.function}` has been traced {cache._misses} times; the last time, it no longer held "
                f"that {reasons[0]}. A value that changes is best passed as an array of one dtype and rank. "
                "`explain` lists every reason.",
                stacklevel=_users_level(),
            )
        return program

    def get_concrete_program(self, /, *args: object, **kwargs: object) -> ConcreteProgram:
        """Trace for these arguments, or for `InputSpec`s that describe them, without running anything."""
        if not args and not kwargs and self._input_spec is not None:
            args = tuple(self._input_spec)
        names = self._argument_names(len(args))
        examples = example_arguments(args, device_for(args))
        with entry.compiling():
            policy = self.program_cache._policy
            outer = policy.declared
            policy.declared = outer | declared_axes(args, names, dict(zip(names, examples)), False)
            try:
                program = self._program_for(examples, kwargs)
                if given := named_inputs(args, names, args) if not kwargs else None:
                    program.inputs = given if len(given) == len(program.inputs) else program.inputs
                return program
            finally:
                policy.declared = outer

    def _latest(self, *instance: object) -> ConcreteProgram:
        if self._input_spec is not None:
            return self.get_concrete_program(*instance, *self._input_spec)
        if not self.program_cache._programs:
            raise ValueError("this function has no program yet: call it, or give `to_static` an input_spec")
        return self.program_cache._programs[0]

    @property
    def concrete_program(self) -> ConcreteProgram:
        """The one for the `input_spec`, or else the one that was traced last."""
        return self._latest()

    main_program = property(lambda self: self.concrete_program.main_program)
    inputs = property(lambda self: self.concrete_program.inputs)
    outputs = property(lambda self: self.concrete_program.outputs)

    def explain(self, /, *args: object, **kwargs: object) -> str:
        """A report of the guards, the reasons for retraces, the kernels, the host calls and the saved residuals."""
        program = self.get_concrete_program(*args, **kwargs)
        retraces = [f"  it no longer held that {reason}" for reason in self.program_cache._retraces]
        with entry.compiling():
            text = "\n".join([*program._report(), f"Retraces: {len(retraces)}", *retraces])
        return Explanation.of(text, program, args, kwargs)

    def profile(self, /, *args: object, **kwargs: object) -> Profile:
        """Call the function once as native code, and report which lines took the time."""
        with entry.compiling():
            traced = self._program_for(args, kwargs)._traced
        if traced.device is not None:
            raise ValueError("a profile by line is made only on the CPU")
        program = ConcreteProgram(traced, "native", (profile := Profile(traced.location))._compile)
        while True:
            try:
                profile.result = program.enter(args, kwargs)
                return profile
            except OverBudget as overflow:
                profile._clocks.clear()
                with entry.compiling():
                    program._checkpoint(overflow)

    def picture(self, /, *args: object, **kwargs: object) -> Picture:
        """The forward program and any backward one, for Graphviz. Jupyter shows it."""
        program = self.get_concrete_program(*args, **kwargs)
        with entry.compiling():
            return Picture(*filter(None, [program.forward_program, program.backward_program]))

    def cache_info(self) -> CacheInfo:
        cache = self.program_cache
        return CacheInfo(cache._hits, cache._misses, CACHE_SIZE, len(cache))

    @property
    def code(self) -> str:
        """The rewritten source."""
        try:
            if (function := self._python_function()) is None:
                raise rewrite.SourceUnavailable("this callable is not written in Python")
            return rewrite.rewritten_source(function)
        except rewrite.SourceUnavailable as reason:
            raise ConversionError(str(reason), location=self._location()) from None

    def rollback(self) -> Callable[..., Any]:
        """The undecorated function."""
        return self.dygraph_function

    @functools.cached_property
    def _picklable(self) -> types.FunctionType:
        return pickling.twin_of(self.dygraph_function)

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickling.reduced(self)

    def __setstate__(self, state: pickling.State) -> None:
        pickling.restore(self, state)

    def _title(self) -> str:
        return wrappers.name_of(self.dygraph_function)

    def __repr__(self) -> str:
        return wrappers.shown("static function", self)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: "StaticFunction[Concatenate[Any, Others], Result]", instance: object, owner: type | None = None
    ) -> "BoundStaticFunction[Others, Result]": ...

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else BoundStaticFunction(self, instance)


class BoundStaticFunction(Inlined, Generic[Parameters, Result]):
    """A static method with its instance. Instances of one class share the cache."""

    def __init__(self, function: StaticFunction, instance: object) -> None:
        self.__func__, self.__self__ = function, instance

    def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return self.__func__(self.__self__, *args, **kwargs)

    def inline(self, /, *arguments: object, **keywords: object) -> object:
        return self.__func__.inline(self.__self__, *arguments, **keywords)

    def get_concrete_program(self, /, *args: object, **kwargs: object) -> ConcreteProgram:
        return self.__func__.get_concrete_program(self.__self__, *(args or self.__func__._input_spec or ()), **kwargs)

    @property
    def concrete_program(self) -> ConcreteProgram:
        return self.__func__._latest(self.__self__)

    main_program, inputs, outputs = (vars(StaticFunction)[name] for name in ("main_program", "inputs", "outputs"))

    def explain(self, /, *args: object, **kwargs: object) -> str:
        return self.__func__.explain(self.__self__, *args, **kwargs)

    def profile(self, /, *args: object, **kwargs: object) -> Profile:
        return self.__func__.profile(self.__self__, *args, **kwargs)

    def picture(self, /, *args: object, **kwargs: object) -> Picture:
        return self.__func__.picture(self.__self__, *args, **kwargs)

    @property
    def dygraph_function(self) -> Callable[..., Any]:
        return types.MethodType(self.__func__.dygraph_function, self.__self__)

    def rollback(self) -> Callable[..., Any]:
        """The undecorated method. A layer whose `forward` this is goes back to it."""
        if isinstance(self.__self__, Model) and getattr(self.__self__.forward, "__func__", None) is self.__func__:
            vars(self.__self__)["forward"] = self.dygraph_function
        return self.dygraph_function

    def __reduce__(self) -> str | tuple[object, ...]:
        return BoundStaticFunction, (self.__func__, self.__self__)

    @property
    def __signature__(self) -> inspect.Signature:
        return signature_of(self.dygraph_function)

    def __repr__(self) -> str:
        return wrappers.shown("bound static function", self)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__func__"), name)


# A trace takes it apart as it does any other method.
family(BoundStaticFunction)(Methods)


def device_for(arguments: tuple[object, ...]) -> Device:
    """Where a Tensor that an InputSpec describes would be: with the layer's parameters, or on the default device."""
    parameters = [parameter for layer in arguments if isinstance(layer, Model) for parameter in layer.parameters()]
    return device_holding(parameters[0]) if parameters else Devices.default


def always_trace(static: StaticFunction, names: list[str]) -> None:
    """For a function that Python alone cannot run, and that takes the arguments of these names as `*inputs`."""
    static._always_traces, static._given_names = True, names
