"""The families of random generators. The caller's stay themselves, and a program draws from their real state."""

import functools
import operator
import random
from dataclasses import dataclass

import numpy as np

from to_static.boundary import OPAQUE, call_on_host, current_trace, foreign
from to_static.executor.cpu.runtime.generators import state_offset
from to_static.ir import INT64, ArrayType, Value, ops
from to_static.ir.primitives.draws import GENERATOR, LEGACY, PYTHON
from to_static.tracing import Arguments, Function, Keywords, Parts, family, is_number, number_value, scalar
from to_static.tracing.forms import Composite
from to_static.tracing.markers import HostObject, type_of
from to_static.tracing.opaque import HostObjects
from to_static.values.objects import Objects

SOURCES: dict[type, str] = {np.random.Generator: GENERATOR, np.random.RandomState: LEGACY, random.Random: PYTHON}


class MadeGenerator(HostObject):
    """One that a host call has made. Its handle keeps it alive."""

    __slots__ = ("identity",)

    def __init__(self, handle: Value, kind: type, identity: Value) -> None:
        super().__init__(handle, kind)
        self.identity = identity


@dataclass(frozen=True, eq=False, kw_only=True)
class MadeGeneratorForm(Composite):
    is_mutable = False
    cls: type

    def build(self, parts: list[object]) -> MadeGenerator:
        assert isinstance(held := parts[0], HostObject)
        return MadeGenerator(held.handle, self.cls, number_value(parts[1]))

    def build_real(self, parts: list[object]) -> object:
        return parts[0]


@family(MadeGenerator)
class MadeGenerators(HostObjects):
    def describe(self, value: HostObject) -> None:  # type: ignore[override]
        return None

    def parts(self, value: HostObject) -> Parts:
        assert isinstance(value, MadeGenerator)
        return MadeGeneratorForm(cls=value.kind), [HostObject(value.handle), scalar(value.identity, True)]


@family(np.random.Generator)
class NumPyGenerators(Objects):
    def method(self, value: object, name: str) -> Function | None:
        """Draws change the bit generator, so the run must read it."""
        is_state = name == "bit_generator" and type(value) is np.random.Generator and foreign.is_foreign(value)
        return functools.partial(foreign.look, operator.attrgetter(name)) if is_state else None


@family(random.Random)
class PythonGenerators(Objects):
    def method(self, value: object, name: str) -> Function | None:
        """A bound method that is written in C would be guarded by equality, which ties a program to one generator."""
        is_plain = name in ("random", "getrandbits") and current_trace().heap.source_of(value) and _is_unpatched(value)
        return getattr(random.Random, name) if is_plain else None


def _is_unpatched(generator: object) -> bool:
    if is_unpatched := type(generator) is random.Random and vars(generator).keys() == {"gauss_next"}:
        outside = current_trace().outside
        outside.guards.require(f"len(vars({outside.source_of(generator)})) == 1", "the generator has its own methods")
    return is_unpatched


def _with_identity(maker: Function, /, *arguments: object, **keywords: object) -> tuple[object, int]:
    return (generator := maker(*arguments, **keywords)), id(generator)


def made_by(maker: Function, arguments: Arguments, keywords: Keywords, kind: type) -> MadeGenerator:
    function, name = functools.partial(_with_identity, maker), foreign.name_of(maker)
    held, identity = call_on_host(function, arguments, keywords, (OPAQUE, 0), name=name)
    if all(seed is None or is_number(seed) for seed in [*arguments, *keywords.values()]):
        assert held.handle.producer is not None
        held.handle.producer.attributes["function"].is_harmless = True
    return MadeGenerator(held.handle, kind, number_value(identity))


class _Identities(dict[str, Value]):
    """The inputs for the caller's generators, by their guard variables."""


def is_generator_feed(feed: str) -> bool:
    return feed.startswith("id(")


def stream_of(generator: object) -> ops.Stream | None:
    """None if only Python can draw from it."""
    source, trace = SOURCES.get(type_of(generator)), current_trace()
    if source is None or state_offset(source) is None:
        return None
    if isinstance(generator, HostObject):
        return ops.Stream(generator.identity, source) if isinstance(generator, MadeGenerator) else None
    if source == PYTHON and not _is_unpatched(generator):
        return None
    foreign.before_change(generator)
    variable, inputs = trace.outside.source_of(generator), trace.part(_Identities)
    if variable not in inputs:
        inputs[variable] = trace.outside.add_input(ArrayType(INT64), f"id({variable})", "generator", [])
    return ops.Stream(inputs[variable], source)
