"""A program's inputs and outputs as operations, so that each can be read or handed over in any function."""

from to_static.executor.cpu.llvm.arrays import Buffer, dense
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.executor.cpu.lowerings.host import write_slots
from to_static.ir import INT64, Constant, Operation, Primitive, Program

# Those of the program's function, as `ts_enter` calls it.
PARAMETERS = "ptr noalias %context, ptr noalias %arrays, ptr noalias %slots"
# Takes a position among the inputs.
argument = Primitive("argument", has_gradient=False, is_saved=False)
# Takes an output, and the first of its slots.
deliver = Primitive("deliver", multiple=True, has_gradient=False, is_saved=False)


def close_ends(program: Program) -> None:
    """Works in place, and leaves a block that takes and yields nothing."""
    block, first, slot = program.block, [], 0
    for position, value in enumerate(block.arguments):
        value.producer = Operation(argument, [Constant(position, INT64)], {}, block)
        value.producer.results.append(value)
        first.append(value.producer)
    block.ops[:0] = first
    for value in block.yields:
        block.ops.append(Operation(deliver, [value, Constant(slot, INT64)], {}, block))
        slot += 1 + value.ndim
    block.arguments, block.yields = [], []


@lowers(argument)
def _argument(compiler: Compiler, op: Operation) -> None:
    code, value = compiler.code, op.results[0]
    array = code.load("ptr", code.offset("%arrays", "ptr", compiler.integer(op.operands[0])))
    # After its header, an ndarray holds its data pointer, its rank and a pointer to its shape.
    fields = code.offset(array, "i8", object.__basicsize__)
    sizes = code.load("ptr", code.offset(fields, "ptr", 2)) if None in value.type.shape else ""
    shape = [code.load("i64", code.offset(sizes, "i64", k)) if n is None else n for k, n in enumerate(value.type.shape)]
    compiler.bind(value, dense(code, value.dtype, shape, Buffer(code.load("ptr", fields))))


@lowers(deliver)
def _deliver(compiler: Compiler, op: Operation) -> None:
    code, array = compiler.code, compiler.take(op.operands[0], on_heap=True)
    # The block's header says how much to copy out, and an array can be smaller than its allocation.
    code.store("i64", code.mul(*array.shape, array.dtype.itemsize), code.offset(array.pointer, "i64", -3))
    write_slots(code, code.offset("%slots", "i64", compiler.integer(op.operands[1])), [array])
