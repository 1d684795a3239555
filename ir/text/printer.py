"""Programs as text. `parser` reads it back."""

import os
import re
from collections.abc import Sequence

import numpy as np

from to_static.ir.core import Block, Constant, Operation, Program, Value
from to_static.ir.types import DTYPE_NAMES, ArrayType


def print_program(program: Program) -> str:
    printer = _Printer()
    lines = [f"program {_identifier(program.name)}({printer.definitions(program.inputs)}) {{"]
    return "\n".join([*lines, *printer.block(program.block, "  "), "}"])


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _attribute(value: object) -> str:
    if isinstance(value, np.dtype):
        return f"dtype {DTYPE_NAMES[value]}"
    if isinstance(value, ArrayType):
        return str(value)
    if isinstance(value, tuple):
        return "(" + ", ".join(map(_attribute, value)) + ")"
    if isinstance(value, Program):
        return "@" + _identifier(value.name)
    if callable(value):
        return "@" + _identifier(getattr(value, "__name__", type(value).__name__))
    return repr(value)


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.uses: dict[str, int] = {}

    def definitions(self, values: Sequence[Value]) -> str:
        for value in values:
            hint = _identifier(value.name or "")
            number = self.uses[hint] = self.uses.get(hint, -1) + 1
            self.names[value] = f"%{number}" if not hint else f"%{hint}.{number}" if number else f"%{hint}"
        return ", ".join(f"{self.names[value]}: {value.type}" for value in values)

    def operands(self, values: Sequence[Value]) -> str:
        return ", ".join(
            f"{value.type}{{{', '.join(map(repr, value.data.ravel().tolist()))}}}"
            if isinstance(value, Constant)
            else self.names.get(value, "%undefined")
            for value in values
        )

    def block(self, block: Block, indent: str) -> list[str]:
        lines = [line for op in block.ops for line in self.operation(op, indent)]
        return [*lines, f"{indent}yield({self.operands(block.yields)})"]

    def operation(self, op: Operation, indent: str) -> list[str]:
        settings = [f"{key}={_attribute(value)}" for key, value in op.attributes.items()]
        call = f"{op.primitive.name}({', '.join(filter(None, [self.operands(op.operands), *settings]))})"
        lines = [indent + (f"{self.definitions(op.results)} = " if op.results else "") + call]
        for region in op.regions:
            arguments = f" |{self.definitions(region.arguments)}|" if region.arguments else ""
            lines[-1] += " {" + arguments
            lines += [*self.block(region, indent + "  "), indent + "}"]
        if op.location is not None:
            lines[0] += f"  # {os.path.basename(op.location.file)}:{op.location.line}"
        return lines


Program.as_text = print_program
