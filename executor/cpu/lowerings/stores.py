"""Native code for memory that is written where it lies."""

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Strided, dense_strides
from to_static.executor.cpu.llvm.memory import is_small
from to_static.executor.cpu.llvm.numbers import constant
from to_static.executor.cpu.lowerings import references
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.executor.cpu.lowerings.elements import whole
from to_static.executor.cpu.lowerings.indexing import scatter_into, selection, write
from to_static.ir import INT64, Operation
from to_static.ir.primitives import effects


def _view(compiler: Compiler, op: Operation) -> Strided:
    memory = compiler.held_as(Strided, op.operands[0])
    shape = op.attributes.get("shape", memory.shape)
    strides = dense_strides(compiler.code, shape) if "shape" in op.attributes else memory.strides
    return Strided(memory.dtype, shape, memory.buffers, memory.pointer, strides, is_dense=True)


@lowers(effects.load)
def _load(compiler: Compiler, op: Operation) -> None:
    view = _view(compiler, op)
    if view.shape and is_small(op.results[0].type):
        view = compiler.copy_of(view)
    elif view.shape:
        compiler.loaded[view.buffers[0]] = op.operands[0]
    compiler.bind(op.results[0], view)


@lowers(references.cell)
def _cell(compiler: Compiler, op: Operation) -> None:
    compiler.bind(op.results[0], compiler.take(op.operands[0]))


@lowers(references.blank)
def _blank(compiler: Compiler, op: Operation) -> None:
    compiler.bind(op.results[0], compiler.allocate(op.results[0].dtype, op.results[0].type.least_shape))


@lowers(references.contents)
def _contents(compiler: Compiler, op: Operation) -> None:
    compiler.bind(op.results[0], compiler[op.operands[0]])


@lowers(effects.store)
def _store(compiler: Compiler, op: Operation) -> None:
    # As in NumPy, Ctrl-C never leaves the caller's array half written.
    with compiler.code.uninterrupted():
        write(compiler, op, _view(compiler, op))


@lowers(references.store_scattered)
def _store_scattered(compiler: Compiler, op: Operation) -> None:
    compiler.detach_readers((target := _view(compiler, op)).buffers[0])
    with compiler.code.uninterrupted():
        scatter_into(compiler, op, target)


@lowers(references.claim)
def _claim(compiler: Compiler, op: Operation) -> None:
    code, shadow = compiler.code, selection(compiler, op, compiler.held_as(Strided, op.operands[0]))
    half, writes = references.MOST_CLAIMANTS, op.attributes["writes"]
    touch = constant(code, 1, INT64) << whole(compiler, compiler.integer(op.operands[1]))
    own = touch | touch << half
    wanted, rivals = (own, ~own) if writes else (touch, ~own & -(1 << half))
    with code.loops(shadow.shape) as index:
        place = views.sliced(code, shadow, index).pointer
        known = touch.emit(f"load atomic i64, ptr {place} monotonic, align 8")
        with code.when((known & wanted).compare("ne", wanted).text):
            before = touch.emit(f"atomicrmw or ptr {place}, {wanted} seq_cst")
            code.leave_if((before & rivals).compare("ne", 0).text, "out_of_memory")
