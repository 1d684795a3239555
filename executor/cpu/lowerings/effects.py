"""Native code for checks, the caller's memory, and an exception that a signal handler has left."""

from to_static.executor.cpu.llvm.arrays import Lanes, Position, Splat, Strided
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.executor.cpu.lowerings.indexing import selection
from to_static.ir import BOOL, Operation, Primitive
from to_static.ir.core import Resource
from to_static.ir.primitives import effects

# One element of the caller's memory, as it is now.
peek = Primitive("peek", reads=Resource.ARGUMENTS, has_gradient=False, is_saved=False)


@lowers(peek)
def _peek(compiler: Compiler, op: Operation) -> None:
    key = tuple(map(Position, compiler.integers(op.operands[1:])))
    element = compiler[op.operands[0]].at(Lanes(compiler.code), key)
    compiler.bind(op.results[0], Splat(element.text, element.dtype))


@lowers(effects.load)
def _load(compiler: Compiler, op: Operation) -> None:
    source = compiler[op.operands[0]]
    compiler.bind(op.results[0], compiler.copy_of(source) if source.shape else source)


@lowers(effects.store)
def _store(compiler: Compiler, op: Operation) -> None:
    # As in NumPy, Ctrl-C never leaves the caller's array half written.
    with compiler.code.uninterrupted():
        compiler.fill(selection(compiler, op, compiler.held_as(Strided, op.operands[0])), compiler[op.operands[1]])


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
