"""Typed LLVM scalars and vectors with Python's operators, so that formulas read as formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from to_static.executor.cpu.llvm.code import Code, literal, scalar_type, suffix, vector
from to_static.ir import BOOL

# A constant takes the type of the number beside it.
Operand: TypeAlias = "Number | float | np.number | np.ndarray"


def _arithmetic(on_floats: str, on_integers: str, reflected: bool = False) -> Callable[[Number, Operand], Number]:
    def method(self: Number, other: Operand) -> Number:
        a, b = (self.like(other), self) if reflected else (self, self.like(other))
        return a.instruction(on_floats if self.is_float else on_integers, b)

    return method


class Number:
    def __init__(self, code: Code, text: str, dtype: np.dtype, width: int = 1) -> None:
        self.code, self.text, self.dtype = code, text, dtype
        self.width = width
        self.element = scalar_type(dtype)
        self.type = vector(self.element, width)
        self.is_float = self.element in ("float", "double")

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def like(self, value: Operand) -> Number:
        return value if isinstance(value, Number) else self.named(literal(value, self.dtype, self.width))

    def named(self, text: str, dtype: np.dtype | None = None) -> Number:
        return Number(self.code, text, self.dtype if dtype is None else dtype, self.width)

    def emit(self, instruction: str, dtype: np.dtype | None = None) -> Number:
        return self.named(self.code.let(instruction), dtype)

    def instruction(self, name: str, other: Operand) -> Number:
        return self.emit(f"{name} {self}, {self.like(other).text}")

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__ = _arithmetic("", "shl")

    def __rshift__(self, other: Operand) -> Number:
        return self.instruction("ashr" if self.dtype.kind == "i" else "lshr", other)

    def __neg__(self) -> Number:
        return self.emit(f"fneg {self}") if self.is_float else 0 - self

    def __invert__(self) -> Number:
        return self ^ ~np.zeros((), self.dtype)

    def compare(self, relation: str, other: Operand) -> Number:
        if self.is_float:
            predicate = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        else:
            sign = "" if relation in ("eq", "ne") else "s" if self.dtype.kind == "i" else "u"
            predicate = f"icmp {sign}{relation}"
        return self.emit(f"{predicate} {self}, {self.like(other).text}", BOOL)

    def __lt__(self, other: Number | float) -> Number:
        return self.compare("lt", other)

    def __gt__(self, other: Number | float) -> Number:
        return self.compare("gt", other)

    def is_nan(self) -> Number:
        return self.compare("ne", self)

    def where(self, a: Operand, b: Operand) -> Number:
        """`a` where this is true, else `b`."""
        model = next(x for x in (a, b) if isinstance(x, Number))
        return model.emit(f"select {self}, {model.like(a)}, {model.like(b)}")

    def convert(self, instruction: str, dtype: DTypeLike) -> Number:
        return self.emit(f"{instruction} {self} to {vector(scalar_type(np.dtype(dtype)), self.width)}", np.dtype(dtype))

    def bits(self) -> Number:
        return self.convert("bitcast", f"i{self.dtype.itemsize}")

    def intrinsic(self, name: str, *others: Operand) -> Number:
        arguments = [(self.type, self.like(each).text) for each in (self, *others)]
        return self.named(self.code.call(self.type, f"llvm.{name}.{suffix(self.element, self.width)}", *arguments))

    def times_plus(self, factor: Operand, addend: Operand) -> Number:
        return self.intrinsic("fmuladd", factor, addend) if self.is_float else self * factor + addend

    def polynomial(self, coefficients: Sequence[float]) -> Number:
        """Lowest degree first."""
        result = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = result.times_plus(self, coefficient)
        return result

    def lanes(self, numbers: Sequence[int], other: Number | None = None) -> Number:
        text = self.code.shuffle(self.element, self.width, self.text, other.text if other else "poison", numbers)
        return Number(self.code, text, self.dtype, len(numbers))

    def any(self) -> str:
        if self.width == 1:
            return self.text
        return self.code.call("i1", f"llvm.vector.reduce.or.v{self.width}i1", (self.type, self.text))


class Variable:
    """A stack slot, which holds `start` at first."""

    def __init__(self, start: Number) -> None:
        self.start, self.slot = start, start.code.variable(start.type, start.text)

    def get(self) -> Number:
        return self.start.named(self.start.code.load(self.start.type, self.slot))

    def set(self, value: Number) -> None:
        value.code.store(value.type, value.text, self.slot)


def constant(code: Code, value: ArrayLike, dtype: np.dtype, width: int = 1) -> Number:
    return Number(code, literal(value, dtype, width), dtype, width)


def lane_by_lane(function: Callable[..., Number], *operands: Number) -> Number:
    first, code = operands[0], operands[0].code
    if first.width == 1:
        return function(*operands)
    result = Variable(first.named("poison"))
    with code.loop(first.width) as lane:
        computed = function(*(Number(code, code.let(f"extractelement {x}, i64 {lane}"), x.dtype) for x in operands))
        result.set(first.emit(f"insertelement {result.get()}, {computed}, i64 {lane}"))
    return result.get()


def from_libm(name: str, *operands: Number) -> Number:
    def one(*parts: Number) -> Number:
        type, arguments = parts[0].type, [(part.type, part.text) for part in parts]
        function = name + "f" * (type == "float")
        called = parts[0].code.call(type, function, *arguments, attributes="nounwind willreturn memory(none)")
        return parts[0].named(called)

    return lane_by_lane(one, *operands)
