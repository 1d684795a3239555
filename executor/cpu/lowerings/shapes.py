"""Native code for the operations that read or change a shape."""

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Computed, Splat
from to_static.executor.cpu.llvm.code import Int, literal
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers, refined
from to_static.ir import INT64, Operation
from to_static.ir.primitives import shapes


@lowers(shapes.dim)
def _dim(compiler: Compiler, op: Operation) -> None:
    compiler.bind(op.results[0], Splat(compiler[op.operands[0]].shape[op.attributes["axis"]], INT64))


@lowers(shapes.reshape)
def _reshape(compiler: Compiler, op: Operation) -> None:
    source, shape = op.operands[0], compiler.integers(op.operands[1:])
    array = views.reshaped(compiler.code, compiler[source], shape)
    compiler.bind(op.results[0], array or views.reshaped(compiler.code, compiler.written_out(source), shape))  # type: ignore[arg-type]


@lowers(shapes.transpose)
def _transpose(compiler: Compiler, op: Operation) -> None:
    compiler.bind(op.results[0], views.transposed(compiler.code, compiler[op.operands[0]], op.attributes["axes"]))


@lowers(shapes.broadcast)
def _broadcast(compiler: Compiler, op: Operation) -> None:
    source, *sizes = op.operands
    compiler.bind(op.results[0], views.broadcast(compiler.code, compiler[source], compiler.integers(sizes)))


@lowers(shapes.iota)
def _iota(compiler: Compiler, op: Operation) -> None:
    numbers = Computed(INT64, compiler.integers(op.operands), [], lambda lanes, at: lanes.spelled_out(at[0]))
    compiler.bind(op.results[0], numbers)


@lowers(shapes.undefined)
def _undefined(compiler: Compiler, op: Operation) -> None:
    result = op.results[0]
    if result.ndim:
        compiler.result(result, result.type.least_shape)
    else:
        compiler.bind(result, Splat(literal(0, result.dtype), result.dtype))


@lowers(shapes.concat)
def _concat(compiler: Compiler, op: Operation) -> None:
    code, axis, parts = compiler.code, op.attributes["axis"], [compiler[value] for value in op.operands[1:]]
    shape = [compiler.integer(op.operands[0]) if k == axis else size for k, size in enumerate(parts[0].shape)]
    target = compiler.result(op.results[0], refined(op.results[0], shape))
    start: Int = 0
    for part in parts:
        key = [(start, part.shape[axis], 1) if k == axis else None for k in range(len(shape))]
        compiler.fill(views.sliced(code, target, key), part)
        start = code.add(start, part.shape[axis])
