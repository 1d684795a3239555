"""Native code for reductions and scans."""

from to_static.executor.cpu.llvm import kernels
from to_static.executor.cpu.llvm.arrays import Lanes, Position
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.ir import Operation
from to_static.ir.primitives import reductions


@lowers(reductions.reduce)
def _reduce(compiler: Compiler, op: Operation) -> None:
    source, axes, result = compiler[op.operands[0]], op.attributes["axes"], op.results[0]
    target = compiler.result(result, [size for axis, size in enumerate(source.shape) if axis not in axes])
    with compiler.code.shared(source.shape):
        kernels.reduce(compiler.code, target, source, axes, op.attributes["mode"])
    compiler.kernel_count += 1
    compiler.bind(result, target)


@lowers(reductions.scan)
def _scan(compiler: Compiler, op: Operation) -> None:
    code, source = compiler.code, compiler[op.operands[0]]
    target = compiler.result(op.results[0], source.shape)
    with code.loops(source.shape[:-1]) as outer:
        total = kernels.Accumulator(source, code, 1, op.attributes["mode"])
        with code.loop(source.shape[-1]) as position:
            index = tuple(map(Position, [*outer, position]))
            total.add(source.at(Lanes(code), index))
            target.put(Lanes(code), index, total.get())
