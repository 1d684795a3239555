"""Arrays while code is being generated: memory with strides, or a recipe for each element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from to_static.executor.cpu.llvm.code import Argument, Code, Int, lane_numbers, memory_type, scalar_type, suffix, vector
from to_static.executor.cpu.llvm.numbers import Number
from to_static.ir import BOOL, INT64, Block, Operation, Value


class Position(NamedTuple):
    """An index along one axis for every lane: `base + lane * step`, plus that lane of `lanes` if given."""

    base: Int
    step: Int = 0
    lanes: str | None = None


Index = tuple[Position, ...]


@dataclass
class Lanes:
    """One step of a vector loop. Lanes outside `mask` must not touch memory."""

    code: Code
    width: int = 1
    mask: str | None = None
    known: dict[tuple[Array, Index], Number] = field(default_factory=dict)

    def anew(self) -> Lanes:
        """The same lanes in other code, where nothing that they computed can be reused."""
        return Lanes(self.code, self.width, self.mask)

    def reversed(self) -> Lanes:
        order = range(self.width)[::-1]
        return Lanes(
            self.code, self.width, self.mask and self.code.shuffle("i1", self.width, self.mask, "poison", order)
        )

    def combined(self, index: Sequence[Position], strides: Sequence[Int], start: Int = 0) -> Position:
        code, (base, step, lanes) = self.code, Position(start)
        for position, stride in zip(index, strides):
            base = code.add(base, code.mul(position.base, stride)) if position.base else base
            step = code.add(step, code.mul(position.step, stride)) if position.step else step
            if position.lanes is not None and stride != 0:
                scaled = self.integers(position.lanes) * self.integers(code.splat(stride, "i64", self.width))
                lanes = (scaled if lanes is None else scaled + self.integers(lanes)).text
        return Position(base, step, lanes)

    def integers(self, text: str) -> Number:
        return Number(self.code, text, INT64, self.width)

    def spelled_out(self, position: Position) -> Number:
        result = self.integers(self.code.splat(position.base, "i64", self.width))
        if position.step != 0 and self.width > 1:
            steps = self.integers(self.code.splat(position.step, "i64", self.width))
            result = result + steps * self.integers(lane_numbers(range(self.width), "i64"))
        return result if position.lanes is None else result + self.integers(position.lanes)

    def position_of(self, indices: Number) -> Position:
        return Position(indices.text) if self.width == 1 else Position(0, 0, indices.text)

    def masking(self) -> list[Argument]:
        """The alignment and the mask, as LLVM's masked loads and stores take them."""
        return [("i32", 1), (f"<{self.width} x i1>", self.mask or "splat (i1 true)")]


@dataclass(eq=False)
class Buffer:
    """An allocation. `holders` is the live IR values whose arrays read it."""

    pointer: str
    # The scope that may reuse or free it; None if it belongs to someone else.
    owner: Block | None = None
    on_heap: bool = False
    holders: dict[Value, None] = field(default_factory=dict)


class Array:
    def __init__(self, dtype: np.dtype, shape: Sequence[Int], buffers: Sequence[Buffer]) -> None:
        self.dtype = dtype
        self.shape = list(shape)
        self.buffers = list(dict.fromkeys(buffers))
        # The largest element that computing this array handles, which sets the vector width.
        self.itemsize = dtype.itemsize
        # Roughly how many instructions an element takes, and how many reads of memory.
        self.cost = self.loads = 1

    def at(self, lanes: Lanes, index: Index) -> Number:
        index = tuple(Position(0) if size == 1 else position for size, position in zip(self.shape, index, strict=True))
        if (self, index) not in lanes.known:
            lanes.known[self, index] = self.compute(lanes, index)
        return lanes.known[self, index]

    def compute(self, lanes: Lanes, index: Index) -> Number:
        raise NotImplementedError

    def flattened(self, size: Int, memo: dict[Array, Array | None]) -> Array | None:
        """The same elements as a vector, if that takes no index arithmetic."""
        return None


class Computed(Array):
    def __init__(
        self, dtype: np.dtype, shape: Sequence[Int], sources: Sequence[Array], recipe: Callable[[Lanes, Index], Number]
    ) -> None:
        super().__init__(dtype, shape, [buffer for source in sources for buffer in source.buffers])
        self.itemsize = max([self.itemsize, *(source.itemsize for source in sources)])
        self.cost, self.recipe = 1 + sum(source.cost for source in sources), recipe
        self.loads = sum(source.loads for source in sources)

    def compute(self, lanes: Lanes, index: Index) -> Number:
        return self.recipe(lanes, index)


class Splat(Array):
    """One scalar at every index. With an empty shape it is the scalar itself."""

    def __init__(self, text: Int, dtype: np.dtype, shape: Sequence[Int] = ()) -> None:
        super().__init__(dtype, shape, [])
        self.text, self.cost, self.loads = text, 0, 0

    def compute(self, lanes: Lanes, index: Index) -> Number:
        text = lanes.code.splat(self.text, scalar_type(self.dtype), lanes.width)
        return Number(lanes.code, text, self.dtype, lanes.width)

    def flattened(self, size: Int, memo: dict[Array, Array | None]) -> Array:
        return Splat(self.text, self.dtype, [size])


class Mapped(Array):
    """A function of operands that broadcast."""

    def __init__(
        self,
        dtype: np.dtype,
        shape: Sequence[Int],
        operands: Sequence[Array],
        function: Callable[[list[Number]], Number],
        own_cost: int = 1,
    ) -> None:
        super().__init__(dtype, shape, [buffer for operand in operands for buffer in operand.buffers])
        self.itemsize = max([self.itemsize, *(operand.itemsize for operand in operands)])
        self.operands, self.function, self.own_cost = list(operands), function, own_cost
        self.cost = own_cost + sum(operand.cost for operand in dict.fromkeys(operands))
        self.loads = sum(operand.loads for operand in dict.fromkeys(operands))

    def of(self, operands: Sequence[Array], shape: Sequence[Int]) -> Mapped:
        return Mapped(self.dtype, shape, operands, self.function, self.own_cost)

    def compute(self, lanes: Lanes, index: Index) -> Number:
        return self.function([operand.at(lanes, index[len(index) - len(operand.shape) :]) for operand in self.operands])

    def flattened(self, size: Int, memo: dict[Array, Array | None]) -> Array | None:
        if self not in memo:
            rank, parts = sum(n != 1 for n in self.shape), []
            for operand in self.operands:
                is_full = isinstance(operand, Splat) or sum(n != 1 for n in operand.shape) == rank
                parts.append(operand.flattened(size, memo) if is_full else None)
            memo[self] = self.of(list(filter(None, parts)), [size]) if all(parts) else None
        return memo[self]


def dense_strides(code: Code, shape: Sequence[Int]) -> list[Int]:
    strides: list[Int] = [1]
    for size in reversed(shape[1:]):
        strides.insert(0, code.mul(strides[0], size))
    return strides[: len(shape)]


class Part(NamedTuple):
    """Where a view lies: among the elements that `read` takes from `whole`. It is `exact` if it is just those."""

    whole: Strided
    read: Operation
    exact: bool


class Strided(Array):
    """Strides count elements. `is_dense` says that they are those of C order."""

    def __init__(
        self,
        dtype: np.dtype,
        shape: Sequence[Int],
        buffers: Sequence[Buffer],
        pointer: str,
        strides: Sequence[Int],
        is_dense: bool = False,
    ) -> None:
        super().__init__(dtype, shape, buffers)
        self.pointer = pointer
        self.strides = list(strides)
        self.is_dense = is_dense
        # Whether it is all of its buffer, so that it can be overwritten or given away.
        self.is_whole = False
        self.part: Part | None = None

    def flattened(self, size: Int, memo: dict[Array, Array | None]) -> Array | None:
        return Strided(self.dtype, [size], self.buffers, self.pointer, [1], True) if self.is_dense else None

    def compute(self, lanes: Lanes, index: Index) -> Number:
        code, element = lanes.code, memory_type(self.dtype)
        loaded = self._load(lanes, lanes.combined(index, self.strides))
        if self.dtype == BOOL:
            loaded = code.let(f"icmp ne {vector(element, lanes.width)} {loaded}, zeroinitializer")
        return Number(code, loaded, self.dtype, lanes.width)

    def _load(self, lanes: Lanes, where: Position) -> str:
        code, element, width = lanes.code, memory_type(self.dtype), lanes.width
        type, name = vector(element, width), suffix(element, width)
        if width == 1 or (where.step == 0 and where.lanes is None):
            pointer = code.offset(self.pointer, element, where.base)
            return code.splat(code.let(f"load {element}, ptr {pointer}, align 1"), element, width)
        if where.lanes is None and isinstance(where.step, str):
            # A stride that only the run knows is nearly always 1.
            slot, is_unit = code.slot(type), code.compare("eq", where.step, 1)
            with code.when(is_unit):
                code.store(type, self._load(lanes, Position(where.base, 1)), slot)
            with code.when(code.negated(is_unit)):
                code.store(type, self._load(lanes, lanes.position_of(lanes.spelled_out(where))), slot)
            return code.load(type, slot)
        if where.lanes is None and where.step == -1:
            forward = self._load(lanes.reversed(), Position(code.add(where.base, 1 - width), 1))
            return code.shuffle(element, width, forward, "poison", range(width)[::-1])
        if where.lanes is not None or where.step != 1:
            intrinsic, place = f"gather.{name}.v{width}p0", self._pointers(lanes, where)
        else:
            intrinsic, place = f"load.{name}.p0", ("ptr", code.offset(self.pointer, element, where.base))
            if lanes.mask is None:
                return code.let(f"load {type}, ptr {place[1]}, align 1")
        return code.call(type, f"llvm.masked.{intrinsic}", place, *lanes.masking(), (type, "zeroinitializer"))

    def _pointers(self, lanes: Lanes, where: Position) -> tuple[str, str]:
        instruction = f"getelementptr {memory_type(self.dtype)}, ptr {self.pointer}, {lanes.spelled_out(where)}"
        return f"<{lanes.width} x ptr>", lanes.code.let(instruction)

    def put(self, lanes: Lanes, index: Index, value: Number) -> None:
        code, element, width = lanes.code, memory_type(self.dtype), lanes.width
        where, type, name = lanes.combined(index, self.strides), vector(element, width), suffix(element, width)
        text = code.let(f"zext {value} to {type}") if self.dtype == BOOL else value.text
        if width > 1 and where.lanes is None and where.step == -1:
            lanes, where = lanes.reversed(), Position(code.add(where.base, 1 - width), 1)
            text = code.shuffle(element, width, text, "poison", range(width)[::-1])
        if width > 1 and where.step != 1:
            intrinsic, place = f"scatter.{name}.v{width}p0", self._pointers(lanes, where)
        else:
            intrinsic, place = f"store.{name}.p0", ("ptr", code.offset(self.pointer, element, where.base))
            if lanes.mask is None and type == "<3 x i8>":
                # LLVM 22 aborts for Arm on a store of three bytes that were narrowed from 64 bits.
                for lane in range(3):
                    byte = code.shuffle(element, 3, text, "poison", [lane])
                    code.store(element, byte, code.offset(place[1], element, lane))
                return None
            if lanes.mask is None:
                return code.do(f"store {type} {text}, ptr {place[1]}, align 1")
        code.call("void", f"llvm.masked.{intrinsic}", (type, text), place, *lanes.masking())


def dense(code: Code, dtype: np.dtype, shape: Sequence[Int], buffer: Buffer) -> Strided:
    array = Strided(dtype, shape, [buffer], buffer.pointer, dense_strides(code, shape), is_dense=True)
    array.is_whole = True
    return array
