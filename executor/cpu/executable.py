"""Compiles a program to one native function."""

from to_static.executor.cpu.llvm.arrays import Buffer, dense
from to_static.executor.cpu.llvm.code import Code, Module
from to_static.executor.cpu.lowerings import parallel
from to_static.executor.cpu.lowerings.clock import Clock
from to_static.executor.cpu.lowerings.compiler import Compiler
from to_static.executor.cpu.lowerings.host import HostCalls, write_slots
from to_static.executor.cpu.passes.deferral import deferred
from to_static.executor.cpu.passes.equal_sizes import by_equal_sizes
from to_static.executor.cpu.passes.prepare import flattened, prepare, regrouped
from to_static.executor.cpu.passes.tiling import tiled
from to_static.executor.cpu.runtime import jit, libraries
from to_static.executor.interpreter import Executable
from to_static.ir import ListType, Program

# A program that touches fewer elements than this, and has no loop, keeps the GIL.
SHORT_PROGRAM_ELEMENTS = 1 << 14


def _rewritten(source: Program) -> Program:
    return tiled(deferred(prepare(source)))


def _generate(program: Program, clock: Clock | None = None) -> tuple[str, Compiler]:
    target, host = jit.target(), HostCalls()
    code = Code(Module(target.vector_bytes, target.registers))
    compiler = Compiler(code, block := program.block, host, clock)
    for position, value in enumerate(program.inputs):
        # After its header, an ndarray holds its data pointer, its rank and a pointer to its shape.
        fields = code.offset(code.load("ptr", code.offset("%arrays", "ptr", position)), "i8", object.__basicsize__)
        sizes = code.load("ptr", code.offset(fields, "ptr", 2))
        shape = [
            code.load("i64", code.offset(sizes, "i64", k)) if n is None else n for k, n in enumerate(value.type.shape)
        ]
        compiler.bind(value, dense(code, value.dtype, shape, Buffer(code.load("ptr", fields))))

    def finish() -> None:
        last = {value: position for position, value in enumerate(block.yields)}
        results = [compiler.take(value, True, last[value] == position) for position, value in enumerate(block.yields)]
        for array in results:
            # The block's header says how much to copy out, and an array can be smaller than its allocation.
            code.store("i64", code.mul(*array.shape, array.dtype.itemsize), code.offset(array.pointer, "i64", -3))
        write_slots(code, "%slots", results)

    compiler.block(block, [], finish)
    code.finish("i32 @program(ptr noalias %context, ptr noalias %arrays, ptr noalias %slots)")
    code.module.definitions += [clock.definition()] if clock else []
    return code.module.text(), compiler


def _is_short(program: Program) -> bool:
    values = [*program.inputs, *(result for op in program.block.walk() for result in op.results)]
    has_loop = any(op.primitive.is_loop for op in program.block.walk())
    elements = sum(SHORT_PROGRAM_ELEMENTS if value.type.size is None else value.type.size for value in values)
    return not has_loop and elements < SHORT_PROGRAM_ELEMENTS


def compile_native(program: Program) -> Executable:
    return by_equal_sizes(program, compile_once)


def compile_once(source: Program, clock: Clock | None = None) -> Executable:
    program = _rewritten(source)
    text, compiler = _generate(program, clock)
    with jit.lock:
        compiler.host.allocate = libraries.allocator()
        if "ts_parallel" in compiler.code.module.declarations:
            libraries.load_pool()
        if any("cblas" in name for name in compiler.code.module.declarations):
            libraries.load_blas()
        types = [[value.type for value in values] for values in (program.inputs, program.outputs)]
        library = jit.Library(text, title=program.name)
        if clock is not None:
            clock.library = library
        function = libraries.python_callable(library, types[0], types[1], compiler.host, not _is_short(program))
    if not any(isinstance(value.type, ListType) for value in source.inputs + source.outputs):
        return function
    outputs = [value.type for value in source.outputs]
    return lambda *arguments: regrouped(outputs, function(*flattened(arguments)))


def describe(source: Program) -> list[str]:
    program = _rewritten(source)
    compiler = _generate(program)[1]
    parallel_count = sum(op.primitive is parallel.tiles for op in program.block.walk())
    lines = [f"Fused kernels: {compiler.kernel_count}, with {parallel_count} groups of them run in parallel tiles"]
    return [*lines, f"Host calls: {len(compiler.host.names)}", *(f"  {name}" for name in compiler.host.names)]
