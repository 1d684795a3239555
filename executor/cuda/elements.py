"""Writes the C that computes one element of a value, following fused operations back to memory."""

import collections
import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from to_static.executor.cuda import scalars
from to_static.executor.cuda.extents import ONE, Extent
from to_static.ir import Constant, Operation, Value
from to_static.ir.core import Size
from to_static.ir.primitives import indexing, shapes

# One C expression for each axis.
Index = tuple[str, ...]
# What a kernel is passed: the value of an "input", "output", "target" or "scalar", a "check", or the "status".
Word = tuple[str, Any]


@dataclass
class Context:
    """What all kernels of a program share."""

    on_device: set[Value]
    # The host scalar that holds each unknown dimension.
    dimensions: dict[tuple[Value, int], Value]

    def is_in_memory(self, value: Value) -> bool:
        if isinstance(value, Constant):
            return not value.is_uniform()
        # A complex number does not fit in one word.
        return value in self.on_device or value.dtype.kind == "c"

    def size_value(self, size: Value | tuple[Value, int]) -> Value:
        return self.dimensions[size] if isinstance(size, tuple) else size


class Writer:
    """A kernel's body. Its thread works on `row`, and in a loop over the row on `column`, which is element `flat`."""

    def __init__(
        self, context: Context, fused: set[Value], width: Extent, member: Callable[[Value, str], str | None]
    ) -> None:
        self.context, self.fused, self.width, self.member = context, fused, width, member
        self.words: dict[Word, str] = {}
        self.declarations: list[str] = []
        self.lines: list[str] = []
        self.largest: int | None = 0
        self._known: collections.ChainMap[Hashable, str] = collections.ChainMap()
        # For the axes of an index that are not 0, the position in C order that they were made from.
        self._positions: dict[tuple[tuple[str, Size], ...], str] = {}
        self._count = 0

    def name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def let(self, type: str, text: str) -> str:
        if (type, text) not in self._known:
            self._known[type, text] = name = self.name()
            self.lines.append(f"const {type} {name} = {text};")
        return self._known[type, text]

    @contextlib.contextmanager
    def scope(self, opening: str) -> Iterator[None]:
        self.lines.append(f"{opening} {{")
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents
        self.lines.append("}")

    def word(self, kind: str, item: Value | Operation | None, declaration: str) -> str:
        """`declaration` is formatted with the new name and the word."""
        if (kind, item) not in self.words:
            name = f"w{len(self.words)}"
            self.declarations.append(declaration.format(name, f"arguments.word[{len(self.words)}]"))
            self.words[kind, item] = name
        return self.words[kind, item]

    def pointer(self, kind: str, value: Value) -> str:
        self.largest = None if self.largest is None or value.type.size is None else max(self.largest, value.type.size)
        type = "const " * (kind == "input") + scalars.memory_type(value.dtype)
        return self.word(kind, value, f"{type} *__restrict__ const {{}} = ({type} *){{}};")

    def size(self, size: Size) -> str:
        return str(size) if isinstance(size, int) else self.element(self.context.size_value(size), ())

    def count(self, sizes: Sequence[Size]) -> str:
        return " * ".join(["(Offset)1", *(self.size(size) for size in sizes if size != 1)])

    def unravel(self, position: str, sizes: Sequence[Size]) -> Index:
        """The index of an element, given its position in C order."""
        axes = [axis for axis, size in enumerate(sizes) if size != 1]
        cuts = (k for k in range(len(sizes) + 1) if position == "flat" and Extent.of(sizes[k:]) == self.width != ONE)
        if (cut := next(cuts, None)) is not None:
            index = [*self.unravel("row", sizes[:cut]), *self.unravel("column", sizes[cut:])]
        else:
            index, rest = ["0"] * len(sizes), position
            for axis in axes[:0:-1]:
                size = self.size(sizes[axis]) if sizes[axis] != 0 else "1"
                index[axis], rest = self.let("Offset", f"{rest} % {size}"), self.let("Offset", f"{rest} / {size}")
            for axis in axes[:1]:
                index[axis] = rest
        self._positions[tuple((index[axis], sizes[axis]) for axis in axes)] = position
        return tuple(index)

    def ravel(self, index: Index, sizes: Sequence[Size]) -> str:
        pairs = tuple((place, size) for place, size in zip(index, sizes, strict=True) if size != 1)
        if not pairs or pairs in self._positions:
            return self._positions[pairs] if pairs else "0"
        position = pairs[0][0]
        for place, size in pairs[1:]:
            position = self.let("Offset", f"(Offset){position} * {self.size(size)} + {place}")
        return position

    def element(self, value: Value, index: Index) -> str:
        if isinstance(value, Constant) and value.is_uniform():
            return scalars.literal(value.data.flat[0] if value.data.size else np.zeros((), value.dtype), value.dtype)
        index = tuple("0" if size == 1 else place for place, size in zip(index, value.sizes, strict=True))
        if (value, index) not in self._known:
            if value in self.fused:
                assert value.producer is not None
                self._known[value, index] = self.compute(value.producer, index)
            else:
                self._known[value, index] = self._load(value, index)
        return self._known[value, index]

    def _load(self, value: Value, index: Index) -> str:
        type = scalars.register_type(value.dtype)
        if not self.context.is_in_memory(value):
            return self.word("scalar", value, f"const {type} {{}} = {scalars.from_word('{}', value.dtype)};")
        position = self.ravel(index, value.sizes)
        own = self.member(value, position)
        return own or self.let(type, scalars.loaded(f"{self.pointer('input', value)}[{position}]", value.dtype))

    def compute(self, op: Operation, index: Index) -> str:
        result = op.results[0]
        if op.primitive.elementwise:
            operands = [self.element(value, index[len(index) - value.ndim :]) for value in op.operands]
            text = scalars.expression(op.primitive, operands, op.operands[-1].dtype, result.dtype)
            return self.let(scalars.register_type(result.dtype), text)
        if op.primitive is shapes.iota:
            return self.let("i64", index[0])
        if op.primitive is shapes.concat:
            return self._concat(op, index)
        source = op.operands[0]
        if op.primitive is shapes.reshape:
            return self.element(source, self._reshaped(index, result.sizes, source.sizes))
        if op.primitive is shapes.transpose:
            return self.element(source, tuple(index[op.attributes["axes"].index(axis)] for axis in range(source.ndim)))
        if op.primitive is shapes.broadcast:
            places = zip(index[len(index) - source.ndim :], source.sizes, result.sizes[len(index) - source.ndim :])
            index = tuple(
                at if isinstance(n, int) or n == m else self.let("Offset", f"{self.size(n)} == 1 ? 0 : {at}")
                for at, n, m in places
            )
            return self.element(source, index)
        return self._guarded(source, *self.selected(op, index))

    def _reshaped(self, index: Index, sizes: Sequence[Size], wanted: Sequence[Size]) -> Index:
        own = [(place, size) for place, size in zip(index, sizes) if size != 1]
        if [size for _, size in own] != [size for size in wanted if size != 1]:
            return self.unravel(self.ravel(index, sizes), wanted)
        rest = iter(own)
        return tuple("0" if size == 1 else next(rest)[0] for size in wanted)

    def selected(self, op: Operation, index: Index) -> tuple[list[str], list[int]]:
        """The place that an indexed read or write reaches, and the axes on which that could be out of range."""
        if "spec" not in op.attributes:
            rank = (indices := indexing.key_operands(op))[0].ndim
            return [*(self.element(x, index[:rank]) for x in indices), *index[rank:]], list(range(len(indices)))
        places, doubtful, rest = [], [], iter(index)
        for axis, entry in enumerate(indexing.key_of(op)):
            if isinstance(entry, tuple):
                start, step = self.element(entry[0], ()), self.element(entry[2], ())
                places.append(self.let("i64", f"{start} + {next(rest)} * {step}"))
            else:
                places.append(next(rest) if entry is None else self.element(entry, ()))
            numbers = () if entry is None else entry if isinstance(entry, tuple) else (entry,)
            if not all(isinstance(x, Constant) for x in numbers):
                doubtful.append(axis)
        return places, doubtful

    def in_range(self, places: Sequence[str], sizes: Sequence[Size], axes: Sequence[int]) -> str:
        return " && ".join(f"(u64){places[axis]} < (u64){self.size(sizes[axis])}" for axis in axes) or "true"

    def _guarded(self, source: Value, places: list[str], doubtful: list[int]) -> str:
        """A failed check is noticed only later, so a wrong index must do no harm until then."""
        for axis in list(doubtful):
            if isinstance(size := source.sizes[axis], int) and size:
                places[axis] = self.let("Offset", f"clamped<i64>({places[axis]}, {size - 1})")
                doubtful.remove(axis)
        if not doubtful:
            return self.element(source, tuple(places))
        is_inside = self.in_range(places, source.sizes, doubtful)
        return self._choice(source.dtype, [(is_inside, lambda: self.element(source, tuple(places)))])

    def _concat(self, op: Operation, index: Index) -> str:
        axis, start, options = op.attributes["axis"], "0", []
        for part in op.operands[1:]:
            place = (*index[:axis], self.let("Offset", f"{index[axis]} - {start}"), *index[axis + 1 :])
            start = self.let("Offset", f"{start} + {self.size(part.sizes[axis])}")
            options.append((f"{index[axis]} < {start}", lambda part=part, place=place: self.element(part, place)))
        return self._choice(op.results[0].dtype, options)

    def _choice(self, dtype: np.dtype, options: Sequence[tuple[str, Callable[..., str]]]) -> str:
        """The first option whose condition holds, and zero if none does."""
        self.lines.append(f"{scalars.register_type(dtype)} {(name := self.name())} = {{}};")
        for position, (condition, compute) in enumerate(options):
            with self.scope("else " * bool(position) + f"if ({condition})"):
                self.lines.append(f"{name} = {compute()};")
        return name
