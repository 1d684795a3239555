"""Native code for checks, and for an exception that a signal handler has left."""

from to_static.executor.cpu.llvm.arrays import Splat
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.ir import BOOL, Operation
from to_static.ir.primitives import effects


@lowers(effects.check)
def _check(compiler: Compiler, op: Operation) -> None:
    code = compiler.code
    failure, onward = code.name("failure"), code.name("onward")
    code.branch(code.negated(compiler.scalar(op.operands[0])), failure, onward, rare=True)
    code.label(failure)
    compiler.host.fail(compiler, op)
    code.jump("failed")
    code.label(onward)


@lowers(effects.interrupted)
def _interrupted(compiler: Compiler, op: Operation) -> None:
    code = compiler.code
    address = code.let(f"inttoptr i64 {compiler.integer(op.operands[0])} to ptr")
    flag = code.let(f"icmp ne i8 {code.let(f'load volatile i8, ptr {address}')}, 0")
    compiler.bind(op.results[0], Splat(code.call("i1", "llvm.expect.i1", ("i1", flag), ("i1", "false")), BOOL))
