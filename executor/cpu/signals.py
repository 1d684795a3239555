"""Native code that looks whether a signal handler has left an exception."""

from __future__ import annotations

from to_static.executor.cpu.arrays import Splat
from to_static.executor.cpu.control import LOWERINGS, Compiler
from to_static.ir import Operation
from to_static.ir.primitives import effects
from to_static.ir.types import BOOL


def _interrupted(compiler: Compiler, op: Operation) -> None:
    code = compiler.code
    address = code.let(f"inttoptr i64 {compiler.integer(op.operands[0])} to ptr")
    flag = code.let(f"icmp ne i8 {code.let(f'load volatile i8, ptr {address}')}, 0")
    compiler.bind(op.results[0], Splat(code.call("i1", "llvm.expect.i1", ("i1", flag), ("i1", "false")), BOOL))


LOWERINGS[effects.interrupted] = _interrupted
