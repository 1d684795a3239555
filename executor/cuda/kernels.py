"""One CUDA kernel: operations that each work along the same rows, so that a row passes through all of them at once.

A team of threads takes each row. A member of the kernel gives an element for every column, a reduction of those, or
one value for the row. Members that need a finished reduction run in a later stage, which is a later loop over the row.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from to_static.executor.cuda import scalars
from to_static.executor.cuda.elements import Context, Index, Word, Writer
from to_static.executor.cuda.extents import ONE, Extent
from to_static.ir import Kind, Operation, Value
from to_static.ir.core import Size
from to_static.ir.primitives import effects, indexing, reductions
from to_static.ir.primitives.elementwise import COMBINERS
from to_static.ir.primitives.reductions import neutral_element
from to_static.ir.types import is_float

BLOCK = 256
# A thread keeps at most this many elements of a value in registers from one stage to the next.
MOST_KEPT = 16
MOST_MEMBERS = 48


@dataclass
class Member:
    op: Operation
    # "element", "reduction" or "row".
    kind: str
    stage: int


class _Elsewhere(Exception):
    """An operation reads an element of a member that another thread computes."""


def _space(op: Operation) -> tuple[list[Size], list[Size]]:
    """The sizes of the rows that an operation works on, and of each row."""
    if op.primitive is reductions.reduce:
        sizes = op.operands[0].sizes
        return list(op.results[0].sizes), [sizes[axis] for axis in op.attributes["axes"]]
    return list((op.operands[1] if op.primitive.kind is Kind.WRITE else (op.results or op.operands)[0]).sizes), []


def _team(op: Operation) -> int:
    """Neighbouring threads must read neighbouring elements."""
    last = max((axis for axis, size in enumerate(op.operands[0].sizes) if size != 1), default=0)
    rows, width = (Extent.of(sizes).known for sizes in _space(op))
    if last not in op.attributes["axes"] or (width is not None and width <= 8):
        return 1
    return 32 if width is not None and width <= (32 * MOST_KEPT if rows is None or rows > 64 else 64) else BLOCK


class Kernel:
    def __init__(self, context: Context, op: Operation, fused: set[Value]) -> None:
        self.context, self.fused = context, set(fused)
        self.rows, self.columns = _space(op)
        self.team = _team(op) if op.primitive is reductions.reduce else 1
        self.members = [Member(op, "reduction" if op.primitive is reductions.reduce else "row", 0)]
        self.made = dict.fromkeys(op.results, self.members[0])

    def add(self, op: Operation, fused: set[Value], inputs: Sequence[Value]) -> bool:
        """Take in an operation if it fits. `fused` is the values that it computes for itself, from `inputs`."""
        if len(self.members) >= MOST_MEMBERS or Kind.WRITE in (op.primitive.kind, self.members[0].op.primitive.kind):
            return False
        (rows, columns), members, team = _space(op), self.members, self.team
        own_rows, own_total, total = map(Extent.of, (self.rows, self.rows + self.columns, rows + columns))
        is_connected = any(value in self.made for value in inputs)
        if op.primitive is not reductions.reduce:
            kind, rows, columns = "row" if total == own_rows else "element", self.rows, self.columns
            fits = total == own_rows or (total == own_total and team > 1 and is_connected)
        elif not self.columns and (team := _team(op)) > 1 and is_connected:
            # What had one thread for each element now has a team for each row.
            kind, members = "reduction", [Member(member.op, "element", 0) for member in members]
            fits = total == own_total and all(member.op.results for member in members)
        else:
            kind, team = "reduction", self.team
            fits = (Extent.of(rows), total, _team(op)) == (own_rows, own_total, team) and bool(self.columns)
        if not fits or any(value in self.made for value in fused):
            return False
        made = {result: member for member in members for result in member.op.results}
        new = Member(op, kind, max((m.stage for m in members if not m.op.results), default=0) if not op.results else 0)
        if is_connected and not self._find_stage(new, made, fused, rows, columns):
            return False
        self.rows, self.columns, self.team, self.members = rows, columns, team, [*members, new]
        self.made, self.fused = {**made, **dict.fromkeys(op.results, new)}, self.fused | fused
        return True

    def _find_stage(
        self, new: Member, made: dict[Value, Member], fused: set[Value], rows: list[Size], columns: list[Size]
    ) -> bool:
        def note(value: Value, position: str) -> str | None:
            if (member := made.get(value)) is None:
                return None
            is_element = member.kind == "element"
            is_own = position == ("flat" if is_element else "row") or Extent.of(rows + columns * is_element) == ONE
            if not is_own or (is_element and new.kind == "row"):
                raise _Elsewhere
            new.stage = max(new.stage, member.stage + (not is_element and new.kind != "row"))
            return "0"

        try:
            _operands(Writer(self.context, fused, Extent.of(columns), note), new)
        except _Elsewhere:
            return False
        return True

    def write(self, needed: set[Value]) -> tuple[str, list[Word]]:
        """The body, and what its words are. Results that are not `needed` may stay in registers."""
        return _Body(self, needed).write()


def _operands(writer: Writer, member: Member) -> list[str]:
    """What a member stores, adds up or checks."""
    op = member.op
    if op.primitive is effects.check:
        return [writer.element(value, ()) for value in op.operands]
    if member.kind != "reduction":
        return [writer.compute(op, writer.unravel("row" if member.kind == "row" else "flat", op.results[0].sizes))]
    source, axes = op.operands[0], op.attributes["axes"]
    kept, (rows, columns) = [axis for axis in range(source.ndim) if axis not in axes], _space(op)
    if all(source.sizes[axis] == 1 or axis < min(axes) for axis in kept) and Extent.of(columns) != ONE:
        return [writer.element(source, writer.unravel("flat", source.sizes))]
    places = dict(zip([*kept, *axes], writer.unravel("row", rows) + writer.unravel("column", columns)))
    return [writer.element(source, tuple(places[axis] for axis in range(source.ndim)))]


def _combiner(mode: str, value: Value) -> str:
    type = scalars.register_type(value.dtype)
    return f"[]({type} a, {type} b) {{ return {scalars.expression(COMBINERS[mode], 'ab', value.dtype, value.dtype)}; }}"


class _Body:
    def __init__(self, kernel: Kernel, needed: set[Value]) -> None:
        self.kernel, self.needed = kernel, needed
        width = Extent.of(kernel.columns)
        self.writer = Writer(kernel.context, kernel.fused, width, self._member)
        self.items = None if width.known is None else max(-(-width.known // kernel.team), 1)
        self.keeps = self.items is not None and self.items <= MOST_KEPT
        self.names: dict[Value, str] = {}
        # Where each element that a later stage reads is stored, which is at the end of the stage that computes it.
        self.ends: dict[int, list[str]] = {}
        self.kept: dict[Value, str] = {}
        self.stage = 0

    def _member(self, value: Value, position: str) -> str | None:
        if (member := self.kernel.made.get(value)) is None:
            return None
        if member.kind != "element" or member.stage == self.stage:
            return self.names[value]
        if value not in self.kept and self.keeps:
            name = self.writer.name()
            self.writer.declarations.append(f"{scalars.register_type(value.dtype)} {name}[{self.items}];")
            self.kept[value] = f"{name}[item]"
            self.ends[member.stage].append(f"{name}[item] = {self.names[value]};")
        elif value not in self.kept:
            self.kept[value] = scalars.loaded(f"{self.writer.pointer('output', value)}[flat]", value.dtype)
            self.ends[member.stage] += [self._store(value, "flat")] * (value not in self.needed)
        return self.writer.let(scalars.register_type(value.dtype), self.kept[value])

    def _store(self, value: Value, position: str) -> str:
        return f"{self.writer.pointer('output', value)}[{position}] = {scalars.stored(self.names[value], value.dtype)};"

    def write(self) -> tuple[str, list[Word]]:
        kernel, writer = self.kernel, self.writer
        writer.lines += [
            f"const i64 team = ((i64)blockIdx.x * {BLOCK} + threadIdx.x) / {kernel.team};",
            f"if (team >= {writer.count(kernel.rows)}) return;",
            f"const Offset row = team, lane = threadIdx.x % {kernel.team}, width = {writer.count(kernel.columns)};",
        ]
        if kernel.members[0].op.primitive.kind is Kind.WRITE:
            self._write_in_place(kernel.members[0].op)
        else:
            for self.stage in range(max(member.stage for member in kernel.members) + 1):
                self._stage([member for member in kernel.members if member.stage == self.stage])
        elements = Extent.of(kernel.rows + kernel.columns).known
        sizes = [writer.largest, elements, *(value.type.size for value in kernel.fused)]
        # Dividing 64-bit numbers is slow on a GPU.
        offset = "i32" if all(size is not None and size < 2**30 for size in sizes) else "i64"
        lines = [part for line in writer.lines for part in ([line] if isinstance(line, str) else line)]
        return "\n".join([f"typedef {offset} Offset;", *writer.declarations, *lines]), list(writer.words)

    def _stage(self, members: list[Member]) -> None:
        writer, reductions = self.writer, [member.op for member in members if member.kind == "reduction"]
        for op in reductions:
            (result,), self.names[result] = op.results, writer.name()
            start = scalars.literal(neutral_element(op.attributes["mode"], result.dtype), result.dtype)
            writer.lines.append(f"{scalars.register_type(result.dtype)} {self.names[result]} = {start};")
        if looped := [member for member in members if member.kind != "row"]:
            self._loop(looped)
        for op in reductions:
            (result,), team = op.results, self.kernel.team
            if team > 1:
                total, shared = self.names[result], writer.name()
                writer.declarations.append(f"__shared__ {scalars.register_type(result.dtype)} {shared}[{team // 32}];")
                combiner = _combiner(op.attributes["mode"], result)
                writer.lines.append(f"{total} = across_team<{team}>({total}, {shared}, {combiner});")
        for member in members:
            if not member.op.results:
                self._check(member)
            elif member.kind != "element":
                (result,) = member.op.results
                self.names[result] = _operands(writer, member)[0] if member.kind == "row" else self.names[result]
                writer.lines += [f"if (lane == 0) {self._store(result, 'row')}"] if result in self.needed else []

    def _loop(self, members: list[Member]) -> None:
        writer, team = self.writer, self.kernel.team
        writer.lines += ["#pragma unroll"] * self.keeps
        with contextlib.ExitStack() as scopes:
            if self.keeps:
                scopes.enter_context(writer.scope(f"for (int item = 0; item < {self.items}; ++item)"))
                writer.lines.append(f"const Offset column = lane + item * {team};")
                scopes.enter_context(writer.scope("if (column < width)"))
            else:
                scopes.enter_context(writer.scope(f"for (Offset column = lane; column < width; column += {team})"))
            writer.lines.append("const Offset flat = row * width + column;")
            for member in members:
                (result,), (text,) = member.op.results, _operands(writer, member)
                if member.kind == "reduction":
                    combiner = COMBINERS[member.op.attributes["mode"]]
                    total = scalars.expression(combiner, [self.names[result], text], result.dtype, result.dtype)
                    writer.lines.append(f"{self.names[result]} = {total};")
                else:
                    self.names[result] = text
                    writer.lines += [self._store(result, "flat")] if result in self.needed else []
            writer.lines.append(self.ends.setdefault(self.stage, []))  # type: ignore[arg-type]

    def _check(self, member: Member) -> None:
        """The first failure leaves its number and its arguments for the host."""
        writer, (condition, *arguments) = self.writer, _operands(self.writer, member)
        status = writer.word("status", None, "i64 *const {} = (i64 *){};")
        with writer.scope(f"if (lane == 0 && !{condition} && !{status}[0])"):
            writer.lines.append(f"{status}[0] = {writer.word('check', member.op, 'const i64 {} = {};')};")
            for position, (text, value) in enumerate(zip(arguments, member.op.operands[1:]), 1):
                word = f"bits<i64>((f64){text})" if is_float(value.dtype) else text
                writer.lines.append(f"{status}[{position}] = {word};")

    def _write_in_place(self, op: Operation) -> None:
        writer, (result,), mode = self.writer, op.results, op.attributes["mode"]
        index: Index = writer.unravel("row", op.operands[1].sizes)
        text, (places, doubtful) = writer.element(op.operands[1], index), writer.selected(op, index)
        with writer.scope(f"if ({writer.in_range(places, result.sizes, doubtful)})"):
            place = f"{writer.pointer('target', result)}[{writer.ravel(tuple(places), result.sizes)}]"
            if op.primitive is indexing.update and mode == "add":
                old = writer.let(scalars.register_type(result.dtype), scalars.loaded(place, result.dtype))
                text = scalars.expression(COMBINERS[mode], [old, text], result.dtype, result.dtype)
            if op.primitive is indexing.update or mode == "set":
                writer.lines.append(f"{place} = {scalars.stored(text, result.dtype)};")
            elif mode == "add":
                type = scalars.memory_type(result.dtype).replace("i", "u")
                writer.lines.append(f"atomicAdd(({type} *)&{place}, ({type}){text});")
            else:
                bits = 8 * result.dtype.itemsize
                writer.lines.append(f"atomically<u{bits}>(&{place}, {text}, {_combiner(mode, result)});")
