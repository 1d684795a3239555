"""Writes the function that a run goes through for one host call. It is generated, since each step costs the caller."""

import types
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from to_static import rewrite
from to_static.boundary.results import OPAQUE
from to_static.boundary.running import calls
from to_static.ir import Value
from to_static.ir.errors import relay_at
from to_static.tracing import HAS_ACTED, Exporter, Run, family_of
from to_static.tracing.markers import Arguments, HostObject, Keywords, Marker, Staged, type_of
from to_static.tracing.runs import held_in, hold
from to_static.tracing.scalars import PYTHON_DTYPES, StagedScalar, StandIn
from to_static.tracing.trace import current_trace

_CONSTANTS = {type(None), str, bytes, np.ufunc, type(np.concatenate), types.MethodDescriptorType, *PYTHON_DTYPES}
_TEMPLATE = """
def run({values}):
    state = calls.__dict__
    objects = state["objects"]
    {acts}
    try:
        try:
            state["is_inside"] = {may_raise}
            if {may_raise} and state["interruption"] is not None and (error := state["interruption"]()) is not None:
                {interrupt}
            {prepare}
            result = {call}
        finally:
            state["is_inside"] = False
    except BaseException as error:
        if (outputs := failed(error, objects)) is None:
            raise
        return outputs
    if not ({fits}):
        raise unforeseen(objects)
    return [{outputs}]
"""


def _is_constant(item: object) -> bool:
    if isinstance(item, types.FunctionType):
        return not rewrite.is_rewritten(item.__code__) and not current_trace().heap.source_of(item)
    if isinstance(item, types.BuiltinFunctionType):
        return current_trace().heap.find(item) is None
    return type(item) in _CONSTANTS or (type(item) is tuple and all(map(_is_constant, item)))


def _source(item: object) -> str | None:
    """Of an object of the caller's that the host is given as it is."""
    return None if isinstance(item, Staged) or family_of(item).has_shadow else current_trace().heap.source_of(item)


def _is_plain_sequence(item: Any) -> bool:
    """A tuple, or a list that the trace made and whose length it knows."""
    if type(item) is list and not current_trace().heap.source_of(item):
        return family_of(item).describe(item) is None
    return type(item) is tuple


def _is_flat(item: Any) -> bool:
    if _is_plain_sequence(item):
        return all(map(_is_flat, item))
    return _is_constant(item) or isinstance(item, StandIn | HostObject) or bool(_source(item))


def _raise(error: BaseException) -> None:
    raise error


class CallCode:
    """No text of the user's is in the source: every object and name is a constant of its namespace."""

    def __init__(self, exporter: Exporter, everything: Sequence[object]) -> None:
        self.exporter = exporter
        self.namespace: dict[str, Any] = {"calls": calls, "Run": Run, "held_in": held_in, "hold": hold}
        self.steps: list[str] = []
        self._names: dict[int, str] = {}
        # An array that is inside another argument too must be one object, and only the exporter sees to that.
        self._takes_arrays = exporter.copies and all(map(_is_flat, everything))
        self._needs_run = False
        self._relays = [self.constant(relay_at(*link)) for link in current_trace().call_chain()]  # type: ignore[attr-defined]

    def constant(self, item: object) -> str:
        self.namespace[name := f"c{len(self.namespace)}"] = item
        return name

    def _value(self, value: Value) -> str:
        self.exporter.value(value)
        return f"v{len(self.exporter.values) - 1}"

    def _expression(self, item: Any) -> str:
        if isinstance(item, StagedScalar) and isinstance(item.weak, bool) and self.exporter.copies:
            return f"{self.constant(item.real_type())}({self._value(item.value)})"
        if isinstance(item, HostObject):
            return f"held_in(objects, {self._value(item.handle)})"
        if self._takes_arrays and isinstance(item, StandIn) and type_of(item) is np.ndarray and item.value.ndim:
            return self._value(item.value)
        if self._takes_arrays and _is_plain_sequence(item):
            return ("({})" if type(item) is tuple else "[{}]").format("".join(f"{self.name_for(x)}, " for x in item))
        if source := _source(item):
            self.exporter.sources.add(source)
            return f"objects[{self.constant(source)}]"
        self._needs_run = True
        return f"{self.constant(self.exporter.export(item))}(whole)"

    def name_for(self, item: object) -> str:
        if _is_constant(item):
            return self.constant(item)
        if id(item) not in self._names:
            expression = self._expression(item)
            self._names[id(item)] = name = f"a{len(self._names)}"
            self.steps.append(f"{name} = {expression}")
        return self._names[id(item)]

    def _relayed(self, function: str, arguments: str, keywords: str) -> tuple[str, str, str]:
        """The call, from frames that look like the user's, for tracebacks, warnings and log records."""
        for relay in self._relays[::-1]:
            function, arguments, keywords = relay, f"({function}, {arguments}, {keywords})", "{}"
        return function, arguments, keywords

    def call(self, function: object, arguments: Arguments, keywords: Keywords) -> tuple[str, str]:
        """The expressions for a function and for the tuple of its arguments."""
        given = "".join(f"{self.name_for(item)}, " for item in arguments)
        named = ", ".join(f"{self.constant(name)}: {self.name_for(item)}" for name, item in keywords.items())
        return self._relayed(self.name_for(function), f"({given})", f"{{{named}}}")[:2]

    def _read(self, sample: Any, x: str, static_shapes: bool, tests: list[str], outputs: list[str]) -> None:
        """Adds what must hold of the result `x` for it to be like the sample, and its leaves."""
        kind = self.constant(type(sample))
        if sample is OPAQUE:
            outputs.append(f"hold(objects, {x})")
        elif isinstance(sample, Marker):
            tests.append(f"{x} is {self.constant(sample)}")
        elif sample is None:
            tests.append(f"{x} is None")
        elif isinstance(sample, dict):
            tests.append(f"type({x}) is {kind} and list({x}) == {self.constant(list(sample))}")
            for key, part in sample.items():
                self._read(part, f"{x}[{self.constant(key)}]", static_shapes, tests, outputs)
        elif isinstance(sample, tuple):
            tests.append(f"isinstance({x}, (tuple, list)) and len({x}) == {len(sample)}")
            for position, part in enumerate(sample):
                self._read(part, f"{x}[{position}]", static_shapes, tests, outputs)
        else:
            tests.append(f"type({x}) is {kind}")
            outputs.append(x)
            if type(sample) is int:
                tests.append(f"{-(2**63)} <= {x} < {2**63}")
            elif isinstance(sample, np.ndarray):
                fits = f"{x}.shape == {sample.shape}" if static_shapes else f"{x}.ndim == {sample.ndim}"
                tests.append(f"{x}.dtype == {self.constant(sample.dtype)} and {fits}")

    def reading(self, sample: object, x: str, static_shapes: bool) -> tuple[str, str]:
        """A test of `x`, and its leaves. With a sample of None, any result is dropped."""
        tests, outputs = list[str](), list[str]()
        if sample is not None:
            self._read(sample, x, static_shapes, tests, outputs)
        return " and ".join(tests) or "True", "".join(f"{leaf}, " for leaf in outputs)

    def compile(
        self, call: str, result: tuple[str, str], acts: bool, may_raise: bool, is_caught: bool, **helpers: object
    ) -> Callable[..., Any]:
        source = _TEMPLATE.format(
            values=self.values(),
            acts=f"objects[{HAS_ACTED!r}] = True" * acts,
            may_raise=may_raise,
            interrupt="{}(*{})".format(*self._relayed(self.constant(_raise), "(error,)", "{}")),
            prepare=self.preparation(),
            call=call,
            fits=result[0],
            outputs=result[1] + "0.0" * is_caught,
        )
        return self.defined(source, "run", **helpers)

    def values(self) -> str:
        return "".join(f"v{k}, " for k in range(len(self.exporter.values)))

    def preparation(self) -> str:
        """The statements that make, of the values, all that has been given a name."""
        return "; ".join([f"whole = Run(({self.values()}), objects)"] * self._needs_run + self.steps)

    def defined(self, source: str, name: str, **helpers: object) -> Callable[..., Any]:
        exec(compile(source, "<to_static host call>", "exec"), namespace := self.namespace | helpers)
        return cast(Callable[..., Any], namespace.pop(name))
