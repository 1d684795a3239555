"""Native code for lists. Small elements lie side by side; others are a pointer and a shape each."""

from to_static.executor.cpu.llvm.arrays import Buffer, Splat, Strided, dense, dense_strides
from to_static.executor.cpu.llvm.code import CONTEXT, Int
from to_static.executor.cpu.llvm.memory import LIST, List, element_bytes, is_boxed
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.executor.cpu.lowerings.host import write_slots
from to_static.ir import INT64, Operation
from to_static.ir.primitives import lists


def _fields(compiler: Compiler, items: List) -> list[str]:
    return [compiler.code.let(f"extractvalue {LIST} {items.text}, {k}") for k in range(3)]


@lowers(lists.list_new)
def _new(compiler: Compiler, op: Operation) -> None:
    compiler.bind(op.results[0], List(op.results[0].type, "zeroinitializer", compiler.scope))


@lowers(lists.list_length)
def _length(compiler: Compiler, op: Operation) -> None:
    compiler.bind(op.results[0], Splat(_fields(compiler, compiler.held_as(List, op.operands[0]))[1], INT64))


@lowers(lists.list_get)
def _get(compiler: Compiler, op: Operation) -> None:
    code, items, position = compiler.code, compiler.held_as(List, op.operands[0]), compiler.integer(op.operands[1])
    (data, length, _), type, size = _fields(compiler, items), items.type, element_bytes(items.type)
    stored = code.offset(data, "i8", code.mul(position, size))
    pointer = code.select(code.compare("ult", position, length), "ptr", stored, code.module.constant(bytes(size)))
    shape: list[Int] = list(type.least_shape)
    if is_boxed(type):
        shape = [
            code.load("i64", code.offset(pointer, "i64", 1 + k)) if n is None else n for k, n in enumerate(type.shape)
        ]
        pointer = code.load("ptr", pointer)
        if type.size is not None:
            slot = code.variable("ptr", pointer)
            with code.when(code.let(f"icmp eq ptr {pointer}, null"), rare=True):
                zeros = code.call("ptr", "ts_zeros", CONTEXT, ("i64", type.size * type.dtype.itemsize))
                code.store("ptr", compiler.require(zeros), slot)
            pointer = code.load("ptr", slot)
    element = Strided(type.dtype, shape, items.buffers, pointer, dense_strides(code, shape), is_dense=True)
    compiler.bind(op.results[0], element)


def _overwrite(compiler: Compiler, op: Operation, items: List, position: Int) -> None:
    """The list's fields stay as they are, so no loop carries them. A false promise writes to a spare place."""
    code, type, (data, length, capacity) = compiler.code, items.type, _fields(compiler, items)
    size = element_bytes(type)
    stored, spare = code.offset(data, "i8", code.mul(position, size)), code.slot(f"[{size} x i8]")
    pointer = code.select(code.compare("ult", position, length), "ptr", stored, spare)
    compiler.fill(dense(code, type.dtype, type.least_shape, Buffer(pointer)), compiler[op.operands[2]])
    compiler.bind(op.results[0], compiler.new_list(type, data, length, capacity))


@lowers(lists.list_set)
def _set(compiler: Compiler, op: Operation) -> None:
    code, items = compiler.code, compiler.take_list(op.operands[0])
    (data, length, capacity), type, size = _fields(compiler, items), items.type, element_bytes(items.type)
    position = compiler.integer(op.operands[1])
    if op.attributes.get("is_within") and not is_boxed(type):
        return _overwrite(compiler, op, items, position)
    data_slot, capacity_slot = code.variable("ptr", data), code.variable("i64", capacity)
    is_beyond = code.let(f"or i1 {code.compare('uge', position, capacity)}, {code.compare('ugt', position, length)}")
    with code.when(is_beyond, rare=True):
        has_room = code.compare("ult", position, capacity)
        room = code.select(has_room, "i64", capacity, code.add(code.mul(position, 2), 16))
        arguments = ("i64", position), ("i64", capacity), ("i64", room)
        extended = compiler.list_call("ptr", "ts_list_extend", items.text, type, *arguments)
        code.store("ptr", compiler.require(extended), data_slot)
        code.store("i64", room, capacity_slot)
    data = code.load("ptr", data_slot)
    pointer, is_old = code.offset(data, "i8", code.mul(position, size)), code.compare("ult", position, length)
    if is_boxed(type):
        item = compiler.take(op.operands[2], on_heap=True)
        with code.when(is_old):
            code.call("void", "ts_free", CONTEXT, ("ptr", code.load("ptr", pointer)))
        write_slots(code, pointer, [item])
    else:
        compiler.fill(dense(code, type.dtype, type.least_shape, Buffer(pointer)), compiler[op.operands[2]])
    length = code.select(is_old, "i64", length, code.add(position, 1))
    compiler.bind(op.results[0], compiler.new_list(type, data, length, code.load("i64", capacity_slot)))


@lowers(lists.list_truncate)
def _truncate(compiler: Compiler, op: Operation) -> None:
    code, items = compiler.code, compiler.take_list(op.operands[0])
    data, length, capacity = _fields(compiler, items)
    kept = code.smaller(length, compiler.integer(op.operands[1]))
    if is_boxed(items.type):
        with code.loop(length, start=kept) as position:
            element = code.load("ptr", code.offset(data, "i8", code.mul(position, element_bytes(items.type))))
            code.call("void", "ts_free", CONTEXT, ("ptr", element))
    compiler.bind(op.results[0], compiler.new_list(items.type, data, kept, capacity))
