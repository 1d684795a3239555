"""Native code for `correlate`: a sum over a view of the windows, which is never written out."""

from to_static.executor.cpu.llvm import instructions, kernels
from to_static.executor.cpu.llvm.arrays import Mapped, Strided
from to_static.executor.cpu.llvm.code import Int, is_native
from to_static.executor.cpu.llvm.numbers import Number
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.ir import Operation
from to_static.ir.primitives import convolution, elementwise


@lowers(convolution.correlate, only_if=lambda op: is_native(op.results[0].dtype))
def _correlate(compiler: Compiler, op: Operation) -> None:
    x, w = (compiler.written_out(value) for value in op.operands[:2])
    target, rank = compiler.result(op.results[0], compiler.integers(op.operands[2:])), len(x.shape)
    absorbing, (places, taps) = op.attributes.get("absorbing"), (target.shape[-1], w.shape[-1])
    # The last axis is the one that vectors run along, so it should be the longer.
    along_taps = isinstance(places, int) and (places < taps if isinstance(taps, int) else places < 16)
    still: list[Int] = [0] * rank
    shape = target.shape + w.shape if along_taps else w.shape + target.shape
    windows = Strided(x.dtype, shape, [], x.pointer, x.strides * 2)
    weights = Strided(x.dtype, shape, [], w.pointer, still + w.strides if along_taps else w.strides + still)

    def term(factors: list[Number]) -> Number:
        product = instructions.INSTRUCTIONS[elementwise.mul if absorbing is None else elementwise.scale]
        return product(*factors[:: -1 if absorbing else 1])

    summed = range(rank, 2 * rank) if along_taps else range(rank)
    kernels.reduce(compiler.code, target, Mapped(x.dtype, shape, [windows, weights], term), summed, "add")
    compiler.kernel_count += 1
