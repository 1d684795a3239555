"""Reads the text that `printer` writes."""

import ast
import builtins
import math
import re
import warnings
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from to_static.ir.analysis.verifier import InvalidProgram, verify
from to_static.ir.core import PRIMITIVES, Block, Constant, Location, Operation, Program, Value
from to_static.ir.errors import ConversionError
from to_static.ir.primitives.shapes import LARGEST_SIZE
from to_static.ir.types import DTYPES, ArrayType, ListType, RefType

_TOKEN = re.compile(r"""#.*|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|[%@]?[\w.+-]+|\S""")
MOST_AXES, MOST_NESTED = 64, 256
Item = TypeVar("Item")
_ERRORS = {name: x for name, x in vars(builtins).items() if isinstance(x, type) and issubclass(x, Exception)}
_ERRORS.update(LinAlgError=np.linalg.LinAlgError, ConversionError=ConversionError)


def parse_program(text: str, functions: Mapping[str, object] | None = None) -> Program:
    """Parse and verify. `functions` supplies what `@name` stands for, exception types aside."""
    parser = _Parser(text, {**_ERRORS, **(functions or {})})
    try:
        program = parser.program()
    except (KeyError, ValueError, TypeError, SyntaxError, OverflowError, RecursionError, MemoryError) as error:
        raise InvalidProgram(f"line {parser.line}: {type(error).__name__}: {str(error)[:200]}") from None
    verify(program)
    return program


class _Parser:
    def __init__(self, text: str, functions: Mapping[str, object]) -> None:
        self.functions = functions
        self.values: dict[str, Value] = {}
        self.locations: dict[int, Location] = {}
        self.tokens: list[tuple[str, int]] = []
        self.line = 1
        self.depth = 0
        for number, line in enumerate(text.split("\n"), 1):
            for token in _TOKEN.findall(line):
                if not token.startswith("#"):
                    self.tokens.append((token, number))
                elif place := re.fullmatch(r"# ([^\0]{1,255}):([1-9]\d{0,8})", token):
                    self.locations[number] = Location(place[1], int(place[2]), "<program>")
        self.tokens.reverse()

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[-1 - ahead][0] if len(self.tokens) > ahead else ""

    def take(self, expected: str | None = None) -> str:
        if not self.tokens:
            raise ValueError("the text ends early")
        token, self.line = self.tokens.pop()
        if expected not in (None, token):
            raise ValueError(f"expected {expected!r}, found {token!r}")
        return token

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.take())

    def sequence(self, item: Callable[[], Item], end: str) -> list[Item]:
        items: list[Item] = []
        while not self.accept(end):
            if items:
                self.take(",")
            items.append(item())
        return items

    def program(self) -> Program:
        self.take("program")
        program = Program(self.take())
        self.take("(")
        self.block(program.block, self.sequence(self.definition, ")"), opening="{")
        if self.tokens:
            raise ValueError(f"unexpected {self.take()!r}")
        return program

    def type(self) -> ArrayType:
        name = self.take()
        if name in ("list", "ref"):
            self.take("<")
            element = self.type()
            self.take(">")
            return (ListType if name == "list" else RefType)(element.dtype, element.shape)
        shape = self.sequence(lambda: None if self.accept("?") else int(self.take()), "]") if self.accept("[") else []
        sizes = [max(size, 1) if size >= 0 else math.inf for size in shape if size is not None]
        if len(shape) > MOST_AXES or math.prod(sizes) > LARGEST_SIZE:
            raise ValueError("no array has this shape")
        return ArrayType(DTYPES[name], tuple(shape))

    def definition(self) -> tuple[str, ArrayType]:
        name = self.take()
        self.take(":")
        return name, self.type()

    def define(self, name: str, value: Value) -> None:
        hint = name[1:].split(".")[0]
        value.name = None if hint.isdigit() else hint
        if self.values.setdefault(name, value) is not value:
            raise ValueError(f"{name} is defined twice")

    def number(self) -> complex:
        if self.accept("("):
            return complex("".join(self.sequence(self.take, ")")))
        token = self.take()
        if token in ("True", "False"):
            return token == "True"
        return int(token) if token.lstrip("-").isdigit() else complex(token) if "j" in token else float(token)

    def operand(self) -> Value:
        if self.peek().startswith("%"):
            return self.values[self.take()]
        type = self.type()
        self.take("{")
        with np.errstate(all="ignore"):
            return Constant(np.array(self.sequence(self.number, "}"), type.dtype).reshape(type.shape))

    def attribute(self) -> object:
        if self.accept("("):
            return tuple(self.sequence(self.attribute, ")"))
        if self.accept("dtype"):
            return DTYPES[self.take()]
        if self.peek() in DTYPES or self.peek() in ("list", "ref"):
            return self.type()
        token = self.take()
        with warnings.catch_warnings(action="ignore"):
            return self.functions[token[1:]] if token.startswith("@") else ast.literal_eval(token)

    def argument(self) -> Value | tuple[str, object]:
        if self.peek(1) != "=":
            return self.operand()
        key, _ = self.take(), self.take("=")
        return key, self.attribute()

    def block(self, block: Block, arguments: list[tuple[str, ArrayType]], opening: str | None = None) -> Block:
        if opening:
            self.take(opening)
        self.depth += 1
        if self.depth > MOST_NESTED:
            raise ValueError("regions are nested too deeply")
        for name, type in arguments:
            self.define(name, block.add_argument(type))
        while not self.accept("yield"):
            self.operation(block)
        self.take("(")
        block.yields = self.sequence(self.operand, ")")
        self.take("}")
        self.depth -= 1
        return block

    def operation(self, block: Block) -> None:
        results = self.sequence(self.definition, "=") if self.peek().startswith("%") else []
        primitive, location = PRIMITIVES[self.take()], self.locations.get(self.line)
        self.take("(")
        arguments, regions = self.sequence(self.argument, ")"), []
        while self.accept("{"):
            regions.append(self.block(Block(), self.sequence(self.definition, "|") if self.accept("|") else []))
        operands = [item for item in arguments if isinstance(item, Value)]
        attributes = dict(item for item in arguments if isinstance(item, tuple))
        op = Operation(primitive, operands, attributes, block, location, regions)
        block.ops.append(op)
        for name, type in results:
            self.define(name, op.add_result(type))
