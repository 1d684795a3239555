"""Writes LLVM IR as text. Variables are stack slots, which LLVM turns into registers."""

import contextlib
import math
import re
import struct
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from to_static.executor.cpu.llvm.routines import EXITS, Routines
from to_static.ir import BOOL, FLOAT32, FLOAT64

# A size, an offset or an index: a Python int, or the name of an i64.
Int = int | str
# A type, and a value of it.
Argument = tuple[str, Int]
CONTEXT = "ptr", "%context"
# Work is counted in instructions as they are written. This much is done between two looks at Ctrl-C.
WORK_BETWEEN_POLLS = 1 << 20
# A nest over fewer elements than this is not worth a call; nor, in a loop, is one over fewer than the second.
LEAST_SHARED_ELEMENTS, LEAST_SHARED_IN_A_LOOP = 65, 2048
# Beside a call of a loop nest, this many instructions take too little time to be worth optimising.
_MOST_LINES_PER_CALL = 40
_LOOP_OVER_TASKS = re.compile(r"\nbody\d+:\n.* = phi .*\n.* = call i32 @task")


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


def literal(value: ArrayLike, dtype: np.dtype, width: int = 1) -> str:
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
    def __init__(self, vector_bytes: int, registers: int, is_long: bool = False) -> None:
        self.vector_bytes, self.registers = vector_bytes, registers
        # A short module takes little time to compile, and is fastest with every loop in line.
        self.routines = Routines() if is_long else None
        self.declarations: dict[str, str] = {}
        self.definitions: list[str] = []
        self._constants: dict[bytes, str] = {}
        self.loop_count = 0
        # The names of the task functions, by their text.
        self.tasks: dict[str, str] = {}
        self.task_bodies: dict[Hashable, Code] = {}

    def constant(self, data: bytes) -> str:
        if data not in self._constants:
            name = self._constants[data] = f"@constant{len(self._constants)}"
            text = 'c"\\' + data.hex("\\") + '"' if any(data) else "zeroinitializer"
            self.definitions.append(f"{name} = private unnamed_addr constant [{len(data)} x i8] {text}, align 64")
        return self._constants[data]

    def function(self, signature: str, lines: Iterable[str]) -> str:
        """Whatever was still allocated at a failure is freed with the call's context."""
        exits = ["ret i32 0", "failed:", "ret i32 1", "out_of_memory:", "ret i32 2"]
        attributes = f'nounwind "min-legal-vector-width"="{8 * self.vector_bytes}"'
        return "\n".join([f"define {signature} {attributes} {{", *lines, *exits, "}"])

    def text(self) -> str:
        shared = list[str]()
        for routine in (self.routines or {}).values():
            shared += [self.function(routine.signature(), routine.lines()), *routine.table_definitions()]
        hints = ['!0 = !{!"llvm.loop.isvectorized", i32 1}', '!1 = !{!"llvm.loop.unroll.disable"}']
        hints += ['!2 = !{!"branch_weights", i32 1, i32 100000}']
        hints += [f"!{k} = distinct !{{!{k}, !0, !1}}" for k in range(3, 3 + self.loop_count)]
        return "\n".join([*self.declarations.values(), *self.definitions, *shared, *hints])


@dataclass
class Trip:
    """One pass through a loop's body, which may set `goes_on` to a further condition for the next."""

    index: str
    goes_on: str = "true"


class Code:
    """One function being written. It returns 0, or 1 if it must stop, or 2 if memory ran out."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines: list[str] = []
        self.slots: list[str] = []
        self._count = 0
        self._places: dict[tuple[str, str], tuple[str, int]] = {}
        # The work left until the next poll. What is known now is added up instead, and spent by an enclosing loop.
        self._budget = self.slot("i64")
        self._repeated_work = self._spendings = self.open_loops = 0
        self.may_poll = True
        # Whether this code is itself one of several tasks that run at once.
        self.is_task = False
        self.store("i64", WORK_BETWEEN_POLLS, self._budget)

    def finish(self, signature: str) -> None:
        # Most of a long program's functions are such, and LLVM takes a third of the time over one that it leaves alone.
        signature += " optnone" if "noinline" in signature and self._only_calls() else ""
        self.module.definitions.append(self.module.function(signature, [*self.slots, *self.lines]))

    @contextlib.contextmanager
    def diverted(self, body: "Code") -> Iterator[None]:
        """What is written meanwhile goes to the body of a task, and may still name the values of this function."""
        own, continued = dict(vars(self)), {"_count": self._count, "may_poll": self.may_poll, "is_task": True}
        vars(self).update(vars(body) | continued)
        yield
        own["_count"] = self._count
        vars(body).update(vars(self))
        vars(self).update(own)

    def _only_calls(self) -> bool:
        """Whether it leaves its work to routines and tasks: it has no vectors, and loops only to call a task."""
        if self.module.routines is None or " <" in (text := "\n".join(self.lines)):
            return False
        if text.count("\nbody") > len(_LOOP_OVER_TASKS.findall(text)):
            return False
        return len(self.lines) <= _MOST_LINES_PER_CALL * (text.count("i32 @routine") + text.count("@task"))

    @contextlib.contextmanager
    def shared(self, *shapes: Sequence[Int]) -> Iterator[None]:
        """A loop nest over arrays of these shapes, which may become a call. Its results must all be in memory."""
        first_line, first_slot, loops = len(self.lines), len(self.slots), self.module.loop_count
        yield
        if (routines := self.module.routines) is None or self.module.loop_count == loops:
            return
        # An unknown size may be large, but in a loop it is as likely to be tiny.
        unknown, least = (1, LEAST_SHARED_IN_A_LOOP) if self.open_loops else (LEAST_SHARED_ELEMENTS,) * 2
        if all(math.prod(n if isinstance(n, int) else unknown for n in shape) < least for shape in shapes):
            return
        lines = self.slots[first_slot:] + self.lines[first_line:]
        if (call := routines.call_for(lines)) is not None:
            del self.lines[first_line:], self.slots[first_slot:]
            status = self.let(call)
            if any(map("\n".join(lines).__contains__, EXITS)):
                self.leave_unless_done(status)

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

    def stack_array(self, size: int, align: int) -> str:
        """LLVM 22's SROA merges vector stores that come out of order into invalid code, unless a lifetime is marked."""
        name = self.slot(f"[{size} x i8]", align)
        self.module.declarations.setdefault("lifetime", "declare void @llvm.lifetime.start.p0(i64, ptr)")
        self.slots.append(f"call void @llvm.lifetime.start.p0(i64 {size}, ptr {name})")
        return name

    def variable(self, type: str, initial: Int) -> str:
        self.store(type, initial, slot := self.slot(type))
        return slot

    def load(self, type: str, pointer: str) -> str:
        return self.let(f"load {type}, ptr {pointer}")

    def store(self, type: str, value: Int, pointer: str) -> None:
        self.do(f"store {type} {value}, ptr {pointer}")

    def offset(self, pointer: str, type: str, count: Int) -> str:
        if count == 0:
            return pointer
        name = self.let(f"getelementptr {type}, ptr {pointer}, i64 {count}")
        if isinstance(count, int):
            origin, distance = self.place_of(pointer, type)
            self._places[name, type] = origin, distance + count
        return name

    def place_of(self, pointer: str, type: str) -> tuple[str, int]:
        """A pointer that this one is a fixed number of elements after, and that number."""
        return self._places.get((pointer, type), (pointer, 0))

    def call(self, result: str, function: str, *arguments: Argument, attributes: str = "") -> str:
        """`arguments` are pairs of a type and a value. The function is declared if need be."""
        types = ", ".join(type.replace(" align 1", "") for type, _ in arguments)
        self.module.declarations.setdefault(function, f"declare {result} @{function}({types}) {attributes}")
        text = f"call {result} @{function}({', '.join(f'{type} {value}' for type, value in arguments)})"
        if result != "void":
            return self.let(text)
        self.do(text)
        return ""

    def prefetch(self, pointer: str) -> None:
        """For reading, into the nearest cache of data. Any address will do."""
        self.call("void", "llvm.prefetch.p0", ("ptr", pointer), ("i32", 0), ("i32", 3), ("i32", 1))

    def copy(self, target: str, source: str, size: Int) -> None:
        self.call("void", "llvm.memcpy.p0.p0.i64", ("ptr", target), ("ptr", source), ("i64", size), ("i1", "false"))
        self.spend(size)

    def add(self, a: Int, b: Int) -> Int:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return b if a == 0 else a if b == 0 else self.let(f"add nsw i64 {a}, {b}")

    def sub(self, a: Int, b: Int) -> Int:
        return self.add(a, -b) if isinstance(b, int) else self.let(f"sub nsw i64 {a}, {b}")

    def mul(self, *factors: Int) -> Int:
        product: Int = math.prod([factor for factor in factors if isinstance(factor, int)])
        for factor in factors:
            if isinstance(factor, str) and product != 0:
                product = factor if product == 1 else self.let(f"mul i64 {product}, {factor}")
        return product

    def quotient(self, a: Int, b: Int) -> Int:
        return a // max(b, 1) if isinstance(a, int) and isinstance(b, int) else self.let(f"udiv i64 {a}, {b}")

    def rounded_up_quotient(self, a: Int, b: Int) -> Int:
        return self.quotient(self.add(a, self.sub(b, 1)), b)

    def rounded_down(self, size: Int, width: int) -> Int:
        return self.sub(size, size % width if isinstance(size, int) else self.let(f"urem i64 {size}, {width}"))

    def at_least_one(self, size: Int) -> Int:
        return max(size, 1) if isinstance(size, int) else self.call("i64", "llvm.smax.i64", ("i64", size), ("i64", 1))

    def negated(self, condition: Int) -> str:
        return self.let(f"xor i1 {condition}, true")

    def compare(self, predicate: str, a: Int, b: Int) -> str:
        return self.let(f"icmp {predicate} i64 {a}, {b}")

    def select(self, condition: str, type: str, a: Int, b: Int) -> str:
        return self.let(f"select i1 {condition}, {type} {a}, {type} {b}")

    def smaller(self, a: Int, b: Int) -> Int:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return self.select(self.compare("slt", a, b), "i64", a, b)

    def splat(self, value: Int, type: str, width: int) -> str:
        if width == 1:
            return str(value)
        if not str(value).startswith("%"):
            return f"splat ({type} {value})"
        first = self.let(f"insertelement <{width} x {type}> poison, {type} {value}, i64 0")
        vector = f"<{width} x {type}>"
        return self.let(f"shufflevector {vector} {first}, {vector} poison, <{width} x i32> zeroinitializer")

    def shuffle(self, type: str, width: int, a: str, b: str, lanes: Sequence[int]) -> str:
        if len(lanes) == 1:
            return self.let(f"extractelement <{width} x {type}> {a}, i64 {lanes[0]}")
        vector = f"<{width} x {type}>"
        return self.let(f"shufflevector {vector} {a}, {vector} {b}, <{len(lanes)} x i32> {lane_numbers(lanes)}")

    def label(self, name: str) -> None:
        self.do(f"{name}:")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: str, then: str, orelse: str, rare: bool = False) -> None:
        self.do(f"br i1 {condition}, label %{then}, label %{orelse}" + ", !prof !2" * rare)

    def leave_if(self, condition: str, target: str) -> None:
        self.branch(condition, target, onward := self.name("onward"), rare=True)
        self.label(onward)

    def leave_unless_done(self, status: str) -> None:
        """Pass on the failure of another function."""
        onward = self.name("onward")
        self.do(f"switch i32 {status}, label %{onward} [i32 1, label %failed i32 2, label %out_of_memory]")
        self.label(onward)

    @contextlib.contextmanager
    def when(self, condition: str, rare: bool = False) -> Iterator[None]:
        then, done = self.name("then"), self.name("done")
        self.branch(condition, then, done, rare)
        self.label(then)
        yield
        self.jump(done)
        self.label(done)

    def spend(self, work: Int) -> None:
        """Count work that no instruction here shows."""
        if isinstance(work, int):
            self._repeated_work += work
        else:
            self._spendings += 1
            self.store("i64", self.sub(self.load("i64", self._budget), work), self._budget)

    def _poll(self) -> None:
        """Let Python run its signal handlers, and leave if one raises."""
        attributes = "cold nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)"
        self.leave_if(self.call("i1", "ts_poll", CONTEXT, attributes=attributes), "failed")

    def _poll_if_due(self, work: int) -> None:
        self.store("i64", left := self.sub(self.load("i64", self._budget), work), self._budget)
        with self.when(self.compare("slt", left, 0), rare=True):
            self.store("i64", WORK_BETWEEN_POLLS, self._budget)
            self._poll()

    @contextlib.contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """Loops in here only count their work, and the loop around them polls."""
        outer, self.may_poll = self.may_poll, False
        yield
        self.may_poll = outer

    @contextlib.contextmanager
    def trips(
        self, start: Int, stop: Int, step: int, most: int | None, enters: str = "true", is_final: bool = False
    ) -> Iterator[Trip]:
        """A loop of at most `most` trips, which polls if it can be long. With `is_final`, LLVM leaves it as it is.

        An innermost loop runs in stretches and polls between them, so that its trips cost nothing more.
        """
        labels = "before head body latch after again done".split()
        before, head, body, latch, after, again, done = map(self.name, labels)
        first, limit, index, following = (self.name() for _ in range(4))
        self.jump(before)
        self.label(before)
        self.branch(self.let(f"and i1 {enters}, {self.compare('slt', start, stop)}"), head, done)
        self.label(head)
        top, repeated, spendings = len(self.lines), self._repeated_work, self._spendings
        self.jump(body)
        self.label(body)
        self.do(f"{index} = phi i64 [{first}, %{head}], [{following}, %{latch}]")
        self.open_loops += 1
        yield (trip := Trip(index))
        self.open_loops -= 1
        work, self._repeated_work = len(self.lines) - top + self._repeated_work - repeated, repeated
        is_innermost = spendings == self._spendings
        is_short = most is not None and most * work <= WORK_BETWEEN_POLLS
        if polls_each_trip := self.may_poll and not is_innermost:
            self._poll_if_due(min(work, WORK_BETWEEN_POLLS))
        in_stretches = self.may_poll and is_innermost and not is_short
        self.jump(latch)
        self.label(latch)
        self.do(f"{following} = add nsw i64 {index}, {step}")
        more = self.let(f"and i1 {trip.goes_on}, {self.compare('slt', following, limit if in_stretches else stop)}")
        hint = f", !llvm.loop !{3 + self.module.loop_count}" * is_final
        self.do(f"br i1 {more}, label %{body}, label %{after}{hint}")
        self.module.loop_count += is_final
        self.label(after)
        opening = [f"{first} = phi i64 [{start}, %{before}]" + f", [{following}, %{again}]" * in_stretches]
        if in_stretches:
            end, is_nearer = self.name(), self.name()
            opening.append(f"{end} = add nsw i64 {first}, {max(WORK_BETWEEN_POLLS // work, 1) * step}")
            opening.append(f"{is_nearer} = icmp slt i64 {end}, {stop}")
            opening.append(f"{limit} = select i1 {is_nearer}, i64 {end}, i64 {stop}")
            with self.when(self.let(f"and i1 {trip.goes_on}, {self.compare('slt', following, stop)}"), rare=True):
                self._poll()
                self.jump(again)
                self.label(again)
                self.jump(head)
                self.label(self.name("unreachable"))
        self.lines[top:top] = opening
        if not polls_each_trip:
            each = -(-min(work, WORK_BETWEEN_POLLS) // step)
            self.spend((most or 0) * work if is_short else self.mul(self.sub(following, start), each))
        self.jump(done)
        self.label(done)

    @contextlib.contextmanager
    def loop(self, stop: Int, step: int = 1, start: Int = 0) -> Iterator[Int]:
        """A loop that LLVM leaves as it is written."""
        most = len(range(start, stop, step)) if isinstance(stop, int) and isinstance(start, int) else None
        if most == 1:
            yield start
            return
        with self.trips(start, stop, step, most, is_final=True) as trip:
            yield trip.index

    @contextlib.contextmanager
    def loops(self, sizes: Sequence[Int]) -> Iterator[list[Int]]:
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(self.loop(size)) for size in sizes]
