"""Compiles a program to native code."""

from collections.abc import Collection

from to_static.executor.cpu.llvm.code import Code, Module
from to_static.executor.cpu.lowerings import draws, ends, parallel
from to_static.executor.cpu.lowerings.clock import Clock
from to_static.executor.cpu.lowerings.compiler import Compiler, in_sections
from to_static.executor.cpu.lowerings.host import host_callable, report
from to_static.executor.cpu.nests import scheduled_nests
from to_static.executor.cpu.passes.adjoint_writes import merged_adjoints
from to_static.executor.cpu.passes.batch_tiles import in_batch_tiles
from to_static.executor.cpu.passes.deferral import deferred
from to_static.executor.cpu.passes.equal_sizes import by_equal_sizes
from to_static.executor.cpu.passes.in_place import in_place
from to_static.executor.cpu.passes.prepare import flattened, prepare, regrouped
from to_static.executor.cpu.passes.shared_rows import shared_rows
from to_static.executor.cpu.passes.sweeps import in_one_sweep
from to_static.executor.cpu.passes.tiling import tiled
from to_static.executor.cpu.runtime import jit, libraries
from to_static.executor.cpu.sections import mark_long_blocks
from to_static.executor.interpreter import Executable
from to_static.ir import ListType, Operation, Program, place_name
from to_static.ir.passes.restructuring import restructured

# A program that touches fewer elements than this, and has no loop, keeps the GIL.
SHORT_PROGRAM_ELEMENTS = 1 << 14


def _rewritten(source: Program) -> Program:
    program = merged_adjoints(in_one_sweep(deferred(restructured(prepare(source)))))
    return shared_rows(tiled(in_batch_tiles(scheduled_nests(in_place(program)))))


def _generate(program: Program, clock: Clock | None = None) -> tuple[str, Compiler]:
    """This uses the program up."""
    ends.close_ends(program)
    mark_long_blocks(program.block)
    target = jit.target()
    is_long = any(op.primitive is in_sections for op in program.block.walk())
    code = Code(Module(target.vector_bytes, target.registers, is_long))
    compiler = Compiler(code, program.block, clock)
    compiler.block(program.block, [], lambda: None)
    code.finish(f"i32 @program({ends.PARAMETERS})")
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
    types = [[value.type for value in values] for values in (program.inputs, program.outputs)]
    releases_gil, locks = not _is_short(program), draws.locks_for(program)
    text, compiler = _generate(program, clock)
    host = host_callable(compiler.host.numbers)
    with jit.lock:
        libraries.core()
        if "ts_parallel" in compiler.code.module.declarations:
            libraries.load_pool()
        library = jit.Library(text, title=program.name)
        if clock is not None:
            clock.library = library
        function = locks.holding(
            libraries.python_callable(library, types[0], types[1], locks.releasing(host), releases_gil)
        )
    if not any(isinstance(value.type, ListType) for value in source.inputs + source.outputs):
        return function
    outputs = [value.type for value in source.outputs]
    return lambda *arguments: regrouped(outputs, function(*flattened(arguments)))


def as_compiled(source: Program) -> tuple[Program, Collection[Operation]]:
    """The program that becomes machine code, and those of its operations that may call Python."""
    program = _rewritten(source)
    return program, _generate(program)[1].host.numbers


def describe(source: Program) -> list[str]:
    program = _rewritten(source)
    compiler = _generate(program)[1]
    parallel_count = sum(op.primitive is parallel.tiles for op in program.block.walk())
    lines = [f"Fused kernels: {compiler.kernel_count}, with {parallel_count} groups of them run in parallel tiles"]
    shared = (op.location for op in program.block.walk() if "in_tiles" in op.attributes and op.location)
    if places := dict.fromkeys(f"  {place_name(*at[:2])}" + ", its gradient" * at.is_backward for at in shared):
        lines += [f"Loops that are shared among threads: {len(places)}", *places]
    return [*lines, *report(compiler.host.numbers)]
