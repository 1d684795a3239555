"""The user's source, with a mark on each line for how it runs and for its share of the time."""

import ast
import collections
import functools
import html
import linecache
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from to_static.executor import Way
from to_static.function.progress import Place
from to_static.ir import Location, place_name
from to_static.tracing.ownership import is_numerical_file

# These are translucent, so that they suit light and dark themes.
_PYTHON, _COMPILED, _TIME = "#e6911459", "#2ea04333", "#388bfd66"
_CELL = "text-align:left;padding:0 .6em;white-space:pre;font-family:monospace;border:0"


class Row(NamedTuple):
    number: int
    way: str
    share: float | None
    source: str


def _is_users(location: Location) -> bool:
    is_library = is_numerical_file(location.file) or "IPython" in PurePath(location.file).parts
    return not is_library and bool(linecache.getline(*location[:2]))


def _users_lines(locations: Sequence[Location], home: Location) -> dict[Location, Place]:
    """A line of NumPy or SciPy counts as the user's line that led to it.

    Only operations that may raise know their callers, so the others go by their neighbours in the library.
    """
    is_users = functools.cache(_is_users)
    called_from = {at: next(filter(is_users, at.callers[::-1]), None) for at in locations if not is_users(at)}
    latest = next(filter(None, called_from.values()), home)
    lines: dict[Location, Place] = {}
    for at in locations:
        latest = called_from.get(at) or latest
        lines.setdefault(at, (latest if at in called_from else at)[:2])
    return lines


def _spans(file: str, numbers: Iterable[int]) -> list[range]:
    """The outermost functions that have these lines, in order."""
    try:
        pending: list[ast.AST] = [ast.parse("".join(linecache.getlines(file)))]
    except (SyntaxError, ValueError):
        pending = []
    functions = []
    while pending:
        if isinstance(node := pending.pop(), ast.FunctionDef | ast.Lambda):
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            functions.append(range(first, (node.end_lineno or first) + 1))
        else:
            pending.extend(ast.iter_child_nodes(node))
    spans = {next((span for span in functions if n in span), range(n, n + 1)) for n in numbers}
    return sorted(spans, key=lambda span: span.start)


def _mark(ways: Iterable[Way]) -> str:
    if calls := dict.fromkeys(way.call for way in ways if way.call):
        return f"Python: {', '.join([name for name in calls if not name.startswith('_')] or calls)}"
    return max((way.name for way in ways), key=len, default="")


class Listing:
    """`times` has a weight for each location."""

    def __init__(self, home: Location, ways: Sequence[Way], times: dict[Location, float], note: str) -> None:
        self.note, lines = note, _users_lines([*(way.location for way in ways), *times], home)
        self.ways: dict[Place, list[Way]] = collections.defaultdict(list, {home[:2]: []})
        for way in ways:
            for place in (lines[way.location], *(at[:2] for at in way.location.callers if _is_users(at))):
                self.ways[place].append(way)
        self.shares: dict[Place, float] = collections.defaultdict(float)
        total = sum(times.values())
        for location, time in times.items():
            self.shares[lines[location]] += time / total

    def _functions(self) -> Iterator[tuple[str, list[Row]]]:
        places = [place for place in [*self.ways, *self.shares] if linecache.getline(*place)]
        for file in dict.fromkeys(file for file, _ in places):
            for span in _spans(file, (number for name, number in places if name == file)):
                rows = [
                    Row(n, _mark(self.ways.get((file, n), ())), self.shares.get((file, n)), linecache.getline(file, n))
                    for n in span
                ]
                yield place_name(file, span.start), rows

    def text(self) -> str:
        lines = []
        for title, rows in self._functions():
            width = max(len(row.way) for row in rows)
            lines += [title, *(f"{_percent(s):>6} {way:{width}} {n:4}  {text}".rstrip() for n, way, s, text in rows)]
        return "\n".join([*lines, self.note])

    def html(self) -> str:
        parts = []
        for title, rows in self._functions():
            parts.append(f'<tr><th colspan="4" style="{_CELL}">{html.escape(title)}</th></tr>')
            parts.extend(map(_html_row, rows))
        return f'<table style="border-collapse:collapse">{"".join(parts)}</table><p>{html.escape(self.note)}</p>'


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def _html_row(row: Row) -> str:
    bar = f"background:linear-gradient(to right,{_TIME} {row.share or 0:.0%},transparent 0);min-width:5em"
    colour = _PYTHON if row.way.startswith("Python") else _COMPILED if row.way else "none"
    cells = {bar: _percent(row.share), f"background:{colour}": row.way, "opacity:.5": str(row.number), "": row.source}
    # `tex2jax_ignore` keeps a notebook from reading the text between two dollar signs as a formula.
    columns = (f'<td style="{_CELL};{style}">{html.escape(text.rstrip())}</td>' for style, text in cells.items())
    return f'<tr class="tex2jax_ignore mathjax_ignore" style="background:none">{"".join(columns)}</tr>'
