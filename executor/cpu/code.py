"""Writes LLVM IR as text. Variables are stack slots, which LLVM turns into registers."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from to_static.ir.types import BOOL, FLOAT32, FLOAT64

# A size, an offset or an index: a Python int, or the name of an i64.
Int = Any


def is_native(dtype: np.dtype) -> bool:
    """Other dtypes are moved around as opaque bits, and NumPy computes on them."""
    return dtype.kind in "biu" or dtype in (FLOAT32, FLOAT64)


def scalar_type(dtype: np.dtype) -> str:
    if dtype == BOOL:
        return "i1"
    return "float" if dtype == FLOAT32 else "double" if dtype == FLOAT64 else f"i{8 * dtype.itemsize}"


def memory_type(dtype: np.dtype) -> str:
    return "i8" if dtype == BOOL else scalar_type(dtype)


def vector(type: str, width: int) -> str:
    return type if width == 1 else f"<{width} x {type}>"


def suffix(type: str, width: int) -> str:
    """How an intrinsic's name spells a type."""
    return (f"v{width}" if width > 1 else "") + {"float": "f32", "double": "f64"}.get(type, type)


def literal(value: Any, dtype: np.dtype, width: int = 1) -> str:
    data = np.asarray(value, dtype)
    if dtype == BOOL:
        text = "true" if data else "false"
    elif dtype in (FLOAT32, FLOAT64):
        text = "0x" + struct.pack(">d", float(data)).hex().upper()
    else:
        text = str(int.from_bytes(data.tobytes(), "little", signed=True))
    return text if width == 1 else f"splat ({scalar_type(dtype)} {text})"


def lane_numbers(numbers: Sequence[int], type: str = "i32") -> str:
    return "<" + ", ".join(f"{type} {number}" for number in numbers) + ">"


class Module:
    def __init__(self, vector_bytes: int, registers: int) -> None:
        self.vector_bytes = vector_bytes
        self.registers = registers
        self.declarations: dict[str, str] = {}
        self.definitions: list[str] = []
        self._constants: dict[bytes, str] = {}
        self.loop_count = 0
        # The names of the task functions, by their text.
        self.tasks: dict[str, str] = {}

    def constant(self, data: bytes) -> str:
        if data not in self._constants:
            name = self._constants[data] = f"@constant{len(self._constants)}"
            text = 'c"\\' + data.hex("\\") + '"' if any(data) else "zeroinitializer"
            self.definitions.append(f"{name} = private unnamed_addr constant [{len(data)} x i8] {text}, align 64")
        return self._constants[data]

    def text(self) -> str:
        hints = ['!0 = !{!"llvm.loop.isvectorized", i32 1}', '!1 = !{!"llvm.loop.unroll.disable"}']
        hints += ['!2 = !{!"branch_weights", i32 1, i32 100000}']
        hints += [f"!{k} = distinct !{{!{k}, !0, !1}}" for k in range(3, 3 + self.loop_count)]
        return "\n".join([*self.declarations.values(), *self.definitions, *hints])


class Code:
    """One function being written."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines: list[str] = []
        self.slots: list[str] = []
        self._count = 0

    def finish(self, signature: str) -> None:
        attributes = f'nounwind "min-legal-vector-width"="{8 * self.module.vector_bytes}"'
        self.module.definitions.append(
            "\n".join([f"define {signature} {attributes} {{", *self.slots, *self.lines, "}"])
        )

    def name(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        self.lines.append(f"{(name := self.name())} = {instruction}")
        return name

    def slot(self, type: str, align: int = 0) -> str:
        self.slots.append(f"{(name := self.name('%s'))} = alloca {type}" + (f", align {align}" if align else ""))
        return name

    def variable(self, type: str, initial: Any) -> str:
        self.store(type, initial, slot := self.slot(type))
        return slot

    def load(self, type: str, pointer: str) -> str:
        return self.let(f"load {type}, ptr {pointer}")

    def store(self, type: str, value: Any, pointer: str) -> None:
        self.do(f"store {type} {value}, ptr {pointer}")

    def offset(self, pointer: str, type: str, count: Int) -> str:
        return pointer if count == 0 else self.let(f"getelementptr {type}, ptr {pointer}, i64 {count}")

    def call(self, result: str, function: str, *arguments: tuple[str, Any], attributes: str = "") -> str:
        """`arguments` are pairs of a type and a value. The function is declared if need be."""
        types = ", ".join(type.replace(" align 1", "") for type, _ in arguments)
        self.module.declarations.setdefault(function, f"declare {result} @{function}({types}) {attributes}")
        text = f"call {result} @{function}({', '.join(f'{type} {value}' for type, value in arguments)})"
        if result != "void":
            return self.let(text)
        self.do(text)
        return ""

    def copy(self, target: str, source: str, size: Int) -> None:
        self.call("void", "llvm.memcpy.p0.p0.i64", ("ptr", target), ("ptr", source), ("i64", size), ("i1", "false"))

    def add(self, a: Int, b: Int) -> Int:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return b if a == 0 else a if b == 0 else self.let(f"add nsw i64 {a}, {b}")

    def sub(self, a: Int, b: Int) -> Int:
        return self.add(a, -b) if isinstance(b, int) else self.let(f"sub nsw i64 {a}, {b}")

    def mul(self, *factors: Int) -> Int:
        product: Int = 1
        for factor in sorted(factors, key=lambda factor: isinstance(factor, str)):
            if isinstance(factor, int) or product == 0:
                product = product * factor if isinstance(factor, int) else 0
            else:
                product = factor if product == 1 else self.let(f"mul i64 {product}, {factor}")
        return product

    def compare(self, predicate: str, a: Int, b: Int) -> str:
        return self.let(f"icmp {predicate} i64 {a}, {b}")

    def select(self, condition: str, type: str, a: Any, b: Any) -> str:
        return self.let(f"select i1 {condition}, {type} {a}, {type} {b}")

    def smaller(self, a: Int, b: Int) -> Int:
        both = isinstance(a, int) and isinstance(b, int)
        return min(a, b) if both else self.select(self.compare("slt", a, b), "i64", a, b)

    def splat(self, value: Any, type: str, width: int) -> str:
        if width == 1:
            return value
        if not str(value).startswith("%"):
            return f"splat ({type} {value})"
        first = self.let(f"insertelement <{width} x {type}> poison, {type} {value}, i64 0")
        return self.let(
            f"shufflevector <{width} x {type}> {first}, <{width} x {type}> poison, <{width} x i32> zeroinitializer"
        )

    def shuffle(self, type: str, width: int, a: str, b: str, lanes: Sequence[int]) -> str:
        if len(lanes) == 1:
            return self.let(f"extractelement <{width} x {type}> {a}, i64 {lanes[0]}")
        return self.let(
            f"shufflevector <{width} x {type}> {a}, <{width} x {type}> {b}, <{len(lanes)} x i32> {lane_numbers(lanes)}"
        )

    def label(self, name: str) -> None:
        self.do(f"{name}:")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: str, then: str, orelse: str, rare: bool = False) -> None:
        self.do(f"br i1 {condition}, label %{then}, label %{orelse}" + ", !prof !2" * rare)

    def leave_if(self, condition: str, target: str) -> None:
        self.branch(condition, target, onward := self.name("onward"), rare=True)
        self.label(onward)

    @contextlib.contextmanager
    def when(self, condition: str, rare: bool = False) -> Iterator[None]:
        then, done = self.name("then"), self.name("done")
        self.branch(condition, then, done, rare)
        self.label(then)
        yield
        self.jump(done)
        self.label(done)

    @contextlib.contextmanager
    def loop(self, stop: Int, step: int = 1, start: Int = 0) -> Iterator[Int]:
        """A loop that LLVM leaves as it is written."""
        if isinstance(stop, int) and isinstance(start, int) and 0 < stop - start <= step:
            yield start
            return
        before, body, latch, done = (self.name(hint) for hint in ("before", "body", "latch", "done"))
        index, following = self.name(), self.name()
        self.jump(before)
        self.label(before)
        self.branch(self.compare("slt", start, stop), body, done)
        self.label(body)
        self.do(f"{index} = phi i64 [{start}, %{before}], [{following}, %{latch}]")
        yield index
        self.jump(latch)
        self.label(latch)
        self.do(f"{following} = add nsw i64 {index}, {step}")
        more = self.compare("slt", following, stop)
        self.do(f"br i1 {more}, label %{body}, label %{done}, !llvm.loop !{3 + self.module.loop_count}")
        self.module.loop_count += 1
        self.label(done)

    @contextlib.contextmanager
    def loops(self, sizes: Sequence[Int]) -> Iterator[list[Int]]:
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(self.loop(size)) for size in sizes]
