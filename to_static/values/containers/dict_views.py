"""What `keys`, `values` and `items` give for a dict that has a hash table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from to_static.tracing import Family, Function, Parts, Staged, family
from to_static.tracing.forms import Composite


class View(Staged):
    __slots__ = ("owner", "shows", "methods", "kind")

    def __init__(self, owner: dict[Any, Any], shows: str, methods: Mapping[str, Function]) -> None:
        self.owner, self.shows, self.methods, self.kind = owner, shows, methods, type(getattr({}, shows)())

    def __iter__(self) -> Iterator[object]:
        self.refuse("what this dict holds")


@dataclass(frozen=True, eq=False, kw_only=True)
class ViewForm(Composite):
    shows: str
    methods: Mapping[str, Function]
    is_mutable = False

    def build(self, parts: list[Any]) -> View:
        return View(parts[0], self.shows, self.methods)

    def build_real(self, parts: list[object]) -> object:
        return getattr(parts[0], self.shows)()


@family(View)
class Views(Family[View]):
    def method(self, value: View, name: str) -> Function | None:
        return value.methods.get(name)

    def parts(self, value: View) -> Parts:
        return ViewForm(shows=value.shows, methods=value.methods), [value.owner]
