"""Native code for sparse products, and for ordering entries."""

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Mapped, Splat
from to_static.executor.cpu.llvm.code import Int, literal
from to_static.executor.cpu.llvm.numbers import Number, Variable, constant
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers, refined
from to_static.executor.cpu.lowerings.elements import element, put, whole
from to_static.ir import INT64, Operation
from to_static.ir.primitives import sparse


def _wide(position: Number) -> Int:
    return (position if position.dtype == INT64 else position.convert("sext", INT64)).text


@lowers(sparse.compressed_product)
def _compressed_product(compiler: Compiler, op: Operation) -> None:
    code, result, is_transposed = compiler.code, op.results[0], op.attributes["transposed"]
    values, indices, starts, x = (compiler.written_out(value) for value in op.operands[:4])
    target = compiler.allocate(x.dtype, refined(result, [compiler.integer(op.operands[4]), *x.shape[1:]]))
    sums_rows = result.ndim == 1 and not is_transposed
    if not sums_rows:
        compiler.fill(target, Splat(literal(0, x.dtype), x.dtype, target.shape))
    with code.uninterrupted(), code.loop((x if is_transposed else target).shape[0]) as line:
        first, last = (_wide(element(compiler, starts, code.add(line, k))) for k in range(2))
        total = Variable(constant(code, 0, x.dtype))
        with code.loop(last, start=first) as entry:
            value, index = element(compiler, values, entry), _wide(element(compiler, indices, entry))
            row, column = (index, line) if is_transposed else (line, index)
            if sums_rows:
                total.set(total.get() + value * element(compiler, x, column))
            else:
                source, sums = (
                    views.sliced(code, a, [k, None][: result.ndim]) for a, k in ((x, column), (target, row))
                )
                factors = [Splat(value.text, x.dtype), source]
                compiler.fill(sums, Mapped(x.dtype, sums.shape, factors, lambda pair: pair[0] * pair[1]), "add")
        if sums_rows:
            put(compiler, target, total.get(), line)
    compiler.bind(result, target)


@lowers(sparse.order_by_counting)
def _order_by_counting(compiler: Compiler, op: Operation) -> None:
    code, keys = compiler.code, compiler.written_out(op.operands[0])
    target, places = compiler.allocate(INT64, keys.shape), compiler.allocate(INT64, [compiler.integer(op.operands[1])])
    compiler.fill(places, Splat(0, INT64, places.shape))

    def take_place(entry: Int) -> Number:
        key = element(compiler, keys, entry).text
        put(compiler, places, (place := element(compiler, places, key)) + 1, key)
        return place

    with code.loop(keys.shape[0]) as entry:
        take_place(entry)
    before = Variable(whole(compiler, 0))
    with code.loop(places.shape[0]) as key:
        count = element(compiler, places, key)
        put(compiler, places, before.get(), key)
        before.set(before.get() + count)
    with code.loop(keys.shape[0]) as entry:
        put(compiler, target, whole(compiler, entry), take_place(entry).text)
    compiler.free(places.buffers[0])
    compiler.bind(op.results[0], target)
