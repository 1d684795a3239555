"""Loop nests that are compiled once as functions, however often a module has them.

Nests that differ only in their sizes and strides are one routine, which reads those that differ from a table.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

EXITS = "%failed", "%out_of_memory"
_DEFINED = re.compile(r"^(?:%(\w+) =|(\w+):)", re.MULTILINE)
_NAME = re.compile(r"%\w+|@constant\d+|^\w+(?=:)", re.MULTILINE)
# An instruction spells the type of each operand, except that two of one type share it.
_TYPED = re.compile(r"\b(ptr|i\d+|float|double)(?: align 1)? ([-%@\w]+)(?:, (%\w+))?")
# Not a division or a mask, which is much cheaper with a constant.
_INDEXING = re.compile(r"%\w+ = (?:icmp \w+|add nsw|sub nsw|mul|select i1 %\w+,|getelementptr \w+, ptr %\w+,) i64 ")
_NUMBER = re.compile(r"(?<= )-?\d+(?=,|$)")
_LOOP_HINT = re.compile(r"!llvm.loop !\d+")
_HOLE = "\0"


@dataclass
class Routine:
    name: str
    parameters: str
    # With a hole for each number.
    body: str
    # The name of the table for each set of numbers that it is called with.
    tables: dict[tuple[str, ...], str] = field(default_factory=dict)

    def signature(self) -> str:
        return f"internal i32 {self.name}({self.parameters}) noinline"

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


class Routines(dict[str, Routine]):
    """By their text."""

    def call_for(self, lines: Sequence[str]) -> str | None:
        """A call that does what these lines do. None if they read a value that cannot be passed."""
        text = "\n".join(lines)
        own = {value or label for value, label in _DEFINED.findall(text)}
        types = {name: type for type, *names in _TYPED.findall(text) for name in names}
        renamed, given = {name: name for name in EXITS}, list[str]()

        def rename(match: re.Match[str]) -> str:
            is_label = (name := match[0])[0] not in "%@"
            if (name := "%" * is_label + name) not in renamed:
                renamed[name] = f"%n{len(renamed)}"
                given.extend([name] * (name[1:] not in own))
            return renamed[name][is_label:]

        text = _NAME.sub(rename, text)
        if not all(name in types for name in given):
            return None
        body, numbers = _without_numbers(text)
        parameters = ", ".join(["ptr %numbers", *(f"{types[name]} {renamed[name]}" for name in given)])
        routine = self.setdefault(
            parameters + _LOOP_HINT.sub("", body), Routine(f"@routine{len(self)}", parameters, body)
        )
        table = routine.tables.setdefault(numbers, f"{routine.name}.numbers{len(routine.tables)}")
        return f"call i32 {routine.name}({', '.join([f'ptr {table}', *(f'{types[name]} {name}' for name in given)])})"


def _without_numbers(text: str) -> tuple[str, tuple[str, ...]]:
    lines, numbers = text.split("\n"), list[str]()
    for k, line in enumerate(lines):
        if _INDEXING.match(line):
            numbers += _NUMBER.findall(line)
            lines[k] = _NUMBER.sub(_HOLE, line)
    return "\n".join(lines), tuple(numbers)
