"""Typed LLVM scalars and vectors with Python's operators, so that formulas read as formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.executor.cpu.llvm.code import Code, literal, scalar_type, suffix, vector
from to_static.ir.types import BOOL


def _arithmetic(on_floats: str, on_integers: str, reflected: bool = False) -> Callable[[Number, Any], Number]:
    def method(self: Number, other: Any) -> Number:
        a, b = (self.like(other), self) if reflected else (self, self.like(other))
        return a.instruction(on_floats if self.is_float else on_integers, b)

    return method


class Number:
    def __init__(self, code: Code, text: str, dtype: np.dtype, width: int = 1) -> None:
        self.code = code
        self.text = text
        self.dtype = dtype
        self.width = width
        self.element = scalar_type(dtype)
        self.type = vector(self.element, width)
        self.is_float = self.element in ("float", "double")

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def like(self, value: Any) -> Number:
        return value if isinstance(value, Number) else self.named(literal(value, self.dtype, self.width))

    def named(self, text: str, dtype: np.dtype | None = None) -> Number:
        return Number(self.code, text, self.dtype if dtype is None else dtype, self.width)

    def emit(self, instruction: str, dtype: np.dtype | None = None) -> Number:
        return self.named(self.code.let(instruction), dtype)

    def instruction(self, name: str, other: Any) -> Number:
        return self.emit(f"{name} {self}, {self.like(other).text}")

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__ = _arithmetic("", "shl")

    def __rshift__(self, other: Any) -> Number:
        return self.instruction("ashr" if self.dtype.kind == "i" else "lshr", other)

    def __neg__(self) -> Number:
        return self.emit(f"fneg {self}") if self.is_float else 0 - self

    def __invert__(self) -> Number:
        return self ^ ~np.zeros((), self.dtype)

    def compare(self, relation: str, other: Any) -> Number:
        if self.is_float:
            predicate = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        else:
            predicate = (
                "icmp " + ("" if relation in ("eq", "ne") else "s" if self.dtype.kind == "i" else "u") + relation
            )
        return self.emit(f"{predicate} {self}, {self.like(other).text}", BOOL)

    def __lt__(self, other: Any) -> Number:
        return self.compare("lt", other)

    def __gt__(self, other: Any) -> Number:
        return self.compare("gt", other)

    def is_nan(self) -> Number:
        return self.compare("ne", self)

    def where(self, a: Any, b: Any) -> Number:
        """`a` where this is true, else `b`."""
        model = a if isinstance(a, Number) else b
        return model.emit(f"select {self}, {model.like(a)}, {model.like(b)}")

    def convert(self, instruction: str, dtype: Any) -> Number:
        return self.emit(f"{instruction} {self} to {vector(scalar_type(np.dtype(dtype)), self.width)}", np.dtype(dtype))

    def bits(self) -> Number:
        return self.convert("bitcast", f"i{self.dtype.itemsize}")

    def intrinsic(self, name: str, *others: Any) -> Number:
        arguments = [(self.type, self.like(each).text) for each in (self, *others)]
        return self.named(self.code.call(self.type, f"llvm.{name}.{suffix(self.element, self.width)}", *arguments))

    def times_plus(self, factor: Any, addend: Any) -> Number:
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


def lane_by_lane(function: Callable[..., Number], *operands: Number) -> Number:
    first, code = operands[0], operands[0].code
    if first.width == 1:
        return function(*operands)
    result = code.variable(first.type, "poison")
    with code.loop(first.width) as lane:
        parts = [Number(code, code.let(f"extractelement {x}, i64 {lane}"), x.dtype) for x in operands]
        computed = function(*parts)
        code.store(
            first.type,
            code.let(f"insertelement {first.type} {code.load(first.type, result)}, {computed}, i64 {lane}"),
            result,
        )
    return first.named(code.load(first.type, result))


def from_libm(name: str, *operands: Number) -> Number:
    def one(*parts: Number) -> Number:
        type, arguments = parts[0].type, [(part.type, part.text) for part in parts]
        function = name + "f" * (type == "float")
        return parts[0].named(
            parts[0].code.call(type, function, *arguments, attributes="nounwind willreturn memory(none)")
        )

    return lane_by_lane(one, *operands)
