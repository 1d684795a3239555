"""The guard function's source. It reads what the trace read, and decides whether the program still applies."""

import itertools
import operator
import re
import struct
from collections.abc import Callable, Collection, Iterable
from types import CellType
from typing import Any

import numpy as np

from to_static.tracing import Arguments, Function, Keywords

MISS = object()
MISSING = object()
_LOOSER_THAN_NOT = re.compile(r"\b(?:and|or|if|lambda)\b|:=")


def cell_contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def typed_members(members: Iterable[object]) -> list[object]:
    return [(member, type(member), _detail_of(member)) for member in members]


def _detail_of(member: object) -> object:
    if isinstance(member, tuple | frozenset):
        return typed_members(member)
    return isinstance(member, float) and repr(member)


def overlap(a: np.ndarray, b: np.ndarray) -> bool:
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray):
        # CuPy's exact test would launch kernels and wait, so only the bounds are compared.
        return type(a) is type(b) and bool(np.may_share_memory(a, b))
    return bool(np.may_share_memory(a, b) and np.shares_memory(a, b))


def _as_operand(condition: str) -> str:
    """For `not`. Python takes nearly twice as long to compile guards that all have brackets."""
    return f"({condition})" if _LOOSER_THAN_NOT.search(condition) else condition


_HELPERS = {
    "MISS": MISS,
    "MISSING": MISSING,
    "array": np.array,
    "bits": struct.Struct("d").pack,
    "contents": cell_contents,
    "is_": operator.is_,
    "overlap": overlap,
}


class Guards:
    def __init__(self) -> None:
        self.namespace: dict[str, Any] = dict(_HELPERS)
        # Each is a statement, or a condition with what it means.
        self.lines: list[tuple[str, str | None]] = []
        self._constants: dict[int, str] = {}
        self._conditions: set[str] = set()

    def constant(self, value: object) -> str:
        if id(value) not in self._constants:
            self._constants[id(value)] = name = f"c{len(self._constants)}"
            self.namespace[name] = value
        return self._constants[id(value)]

    def fetch(self, expression: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append((f"{name} = {expression}", None))
        return name

    def redefine(self, name: str, expression: str) -> None:
        self.lines[int(name[1:])] = f"{name} = {expression}", None

    def assign(self, name: str, expression: str) -> None:
        """Give a variable that was fetched earlier a value from this line on."""
        self.lines.append((f"{name} = {expression}", None))

    def require(self, condition: str, meaning: str) -> None:
        if condition not in self._conditions:
            self._conditions.add(condition)
            self.lines.append((condition, meaning))

    def require_same(self, expression: str, value: object, meaning: str) -> None:
        self.require(f"{expression} is {self.constant(value)}", meaning)

    def require_equal(self, expression: str, value: object, meaning: str) -> None:
        self.require(f"{expression} == {self.constant(value)}", meaning)

    def require_alike(self, view: Function, source: str, real: object, meaning: str) -> None:
        """`view` must find in the guard variable what it finds in `real` now."""
        test = f"{self.constant(view)}({source}) == {self.constant(view(real))}"
        if view is typed_members and isinstance(real, Collection):
            members = self.constant(tuple(real))
            test = f"(len({source}) == {len(real)} and all(map(is_, {source}, {members}))) or {test}"
        self.require(test, meaning)

    def meanings(self) -> list[str]:
        return list(dict.fromkeys(meaning for _, meaning in self.lines if meaning is not None))

    def compile(self, tail: list[str], explain: bool = False) -> Callable[[Arguments, Keywords], Any]:
        """A function of `(args, kwargs)` that runs `tail`, or returns MISS or the failed guard's meaning."""
        body: list[str] = []
        outcomes = ((text, meaning and (repr(meaning) if explain else "MISS")) for text, meaning in self.lines)
        for outcome, group in itertools.groupby(outcomes, lambda line: line[1]):
            texts = [text for text, _ in group]
            body += [f"if not {' or not '.join(map(_as_operand, texts))}: return {outcome}"] if outcome else texts
        failed = repr("everything that it read still exists") if explain else "MISS"
        source = ["def enter(args, kwargs):", "  try:", *(f"    {line}" for line in body or ["pass"])]
        source.append(f"  except (AttributeError, LookupError, TypeError): return {failed}")
        source += [f"  {line}" for line in tail]
        exec(compile("\n".join(source), "<to_static guards>", "exec"), self.namespace)
        return self.namespace.pop("enter")
