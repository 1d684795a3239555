"""Loop nests that are compiled once as functions, however often a module has them.

Nests that differ only in their sizes and strides are one routine, which reads those that differ from a table.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

EXITS = "%failed", "%out_of_memory"
_NAME = re.compile(r"(%@?\w+)")
_DEFINED = re.compile(r"^(%\w+)(?: =|:)", re.MULTILINE)
_LABEL = re.compile(r"^%(\w+:)", re.MULTILINE)
# An instruction spells the type of each operand, except that two of one type share it.
_TYPED = re.compile(r"(?<![\w%])(ptr|i\d+|float|double|\{ptr, i64, i64\})(?: align 1)? ([-%@\w]+)(?:, (%\w+))?")
# Not a division or a mask, which is much cheaper with a constant.
_INDEXING = re.compile(r"%\w+ = (?:icmp \w+|add nsw|sub nsw|mul|select i1 %\w+,|getelementptr \w+, ptr %\w+,) i64 ")
_NUMBER = re.compile(r"(?<= )-?\d+(?=,|$)")
_LOOP_HINT = re.compile(r"!llvm.loop !\d+")
_HOLE = "\0"


@dataclass
class Routine:
    name: str
    # Their types, by name.
    parameters: dict[str, str]
    # With a hole for each number.
    body: str
    # The name of the table for each set of numbers that it is called with.
    tables: dict[tuple[str, ...], str] = field(default_factory=dict)

    def signature(self) -> str:
        given = "".join(f", {type} {name}" for name, type in self.parameters.items())
        return f"internal i32 {self.name}(ptr %numbers{given}) noinline"

    def columns(self) -> list[tuple[str, ...]]:
        """The numbers of each hole, in the order of `tables`."""
        return list(zip(*self.tables))

    def _varying(self) -> list[tuple[str, ...]]:
        return [column for column in dict.fromkeys(self.columns()) if len(set(column)) > 1]

    def lines(self) -> Iterator[str]:
        names = {column: f"%number{k}" for k, column in enumerate(self._varying())}
        for k, name in enumerate(names.values()):
            yield f"{name}.place = getelementptr i64, ptr %numbers, i64 {k}"
            yield f"{name} = load i64, ptr {name}.place"
        numbers = [*(names.get(column, column[0]) for column in self.columns()), ""]
        yield "".join(piece + number for piece, number in zip(self.body.split(_HOLE), numbers, strict=True))

    def table_definitions(self) -> Iterator[str]:
        varying = self._varying()
        for row, name in enumerate(self.tables.values()):
            entries = ", ".join(f"i64 {column[row]}" for column in varying)
            yield f"{name} = private unnamed_addr constant [{len(varying)} x i64] [{entries}]"


class _Holes(dict[str, tuple[str, list[str]]]):
    """Each line with holes for its sizes and strides, and those numbers. Most lines come again and again."""

    def __missing__(self, line: str) -> tuple[str, list[str]]:
        self[line] = (_NUMBER.sub(_HOLE, line), _NUMBER.findall(line)) if _INDEXING.match(line) else (line, [])
        return self[line]


class Routines(dict[str, Routine]):
    """By their text."""

    def __init__(self) -> None:
        self._holes = _Holes()

    def call_for(self, lines: Sequence[str]) -> str | None:
        """A call that does what these lines do. None if they read a value that cannot be passed."""
        text, originals = renumbered(lines)
        holed = list(map(self._holes.__getitem__, text.split("\n")))
        body = "\n".join([line for line, _ in holed])
        if (key := _LOOP_HINT.sub("", body)) not in self:
            if (parameters := free_names(text)) is None:
                return None
            self[key] = Routine(f"@routine{len(self)}", parameters, with_plain_labels(body))
        routine, numbers = self[key], tuple([number for _, found in holed for number in found])
        table = routine.tables.setdefault(numbers, f"{routine.name}.numbers{len(routine.tables)}")
        given = "".join(f", {type} {originals[name]}" for name, type in routine.parameters.items())
        return f"call i32 {routine.name}(ptr {table}{given})"


def renumbered(lines: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The text with its values, labels and constants named in order, and what each of them was called."""
    # A search is several times faster when all that it finds starts with one character.
    text = "\n".join(["%" + line if line[-1] == ":" else line for line in lines]).replace("@constant", "%@constant")
    pieces = _NAME.split(text)
    renamed = {name: name if name in EXITS else f"%n{k}" for k, name in enumerate(dict.fromkeys(pieces[1::2]))}
    pieces[1::2] = map(renamed.__getitem__, pieces[1::2])
    return "".join(pieces), {new: old.replace("%@", "@") for old, new in renamed.items()}


def with_plain_labels(text: str) -> str:
    """For a text that was renumbered."""
    return _LABEL.sub(r"\1", text)


def free_names(text: str) -> dict[str, str] | None:
    """The type of each name that the text reads and does not define, if all are known."""
    own = {*_DEFINED.findall(text), *EXITS}
    types = {name: type for type, *names in _TYPED.findall(text) for name in names}
    given = [name for name in dict.fromkeys(_NAME.findall(text)) if name not in own]
    return {name: types[name] for name in given} if all(name in types for name in given) else None
