"""Native code for a long block: a call for each section, and a function for each that is unlike the others.

Whatever differs between the calls of one function is in a constant table: where in the frame each input and output
lies, and the constants.
"""

import struct
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from to_static.executor.cpu.llvm.arrays import Buffer, Splat, dense
from to_static.executor.cpu.llvm.code import CONTEXT, Code, Int
from to_static.executor.cpu.llvm.memory import List
from to_static.executor.cpu.lowerings.compiler import Channel, Compiler, in_sections, lowers
from to_static.executor.cpu.lowerings.control import overwritten
from to_static.executor.cpu.lowerings.ends import PARAMETERS
from to_static.executor.cpu.sections import frames
from to_static.executor.cpu.sections.cuts import cut
from to_static.executor.cpu.sections.patterns import Pattern
from to_static.ir import Constant, Operation, Value

# A guess will do, since a long section polls by itself.
_SECTION_WORK = 1 << 15
# A section's function, its table, and the number of its first host call.
_ROW = "{ptr, ptr, i64}"


@dataclass
class _Section:
    pattern: Pattern
    outputs: list[Value] = field(default_factory=list)
    # For each input: its layout if it is lent, or else whether this section may overwrite it and must free it.
    terms: list[frames.Layout | bool] = field(default_factory=list)
    # The offsets of the inputs and the outputs, and then the constants, in 8 bytes each.
    words: list[bytes] = field(default_factory=list)
    # The names of its function and of its table.
    function: str = ""
    table: str = ""

    def key(self) -> Hashable:
        outputs = tuple(self.pattern.numbers[value] for value in self.outputs)
        return tuple(self.pattern.key), outputs, tuple(self.terms)


def _word(constant: Value) -> bytes:
    assert isinstance(constant, Constant)
    return constant.data.tobytes().ljust(8, b"\0")


def _define(caller: Compiler, section: _Section, varying: Sequence[int]) -> tuple[str, int]:
    """Gives the function's name and its number of kernels. The table holds the words at the `varying` positions."""
    code, pattern = Code(caller.code.module), section.pattern
    count = len(pattern.inputs) + len(section.outputs)
    block = pattern.as_block([pattern.constants[k - count] for k in varying if k >= count], section.outputs)
    compiler = Compiler(code, block, caller.clock, "%first_call")
    entries = {k: code.offset("%table", "i64", position) for position, k in enumerate(varying)}

    def place(k: int) -> str:
        offset: Int = code.load("i64", entries[k]) if k in entries else struct.unpack("q", section.words[k])[0]
        return code.offset("%frame", "i8", offset)

    for k, (value, terms) in enumerate(zip(block.arguments, section.terms)):
        if isinstance(terms, frames.Layout):
            compiler.bind(value, frames.borrowed(code, value.type, terms, place(k)))
        else:
            compiler.bind(value, frames.received(compiler, value.type, place(k), terms))
    for value, k in zip(block.arguments[len(pattern.inputs) :], (k for k in varying if k >= count)):
        compiler.bind(value, dense(code, value.dtype, [], Buffer(entries[k])))

    def finish() -> None:
        channels = [Channel(compiler, x.type, place(k)) for k, x in enumerate(block.yields, len(pattern.inputs))]
        compiler.send(channels, block.yields)

    compiler.block(block, [], finish)
    # Not internal, or LLVM might make a copy of it for each table.
    name = f"@section{len(code.module.definitions)}"
    code.finish(f"i32 {name}({PARAMETERS}, ptr noalias %frame, ptr noalias %table, i64 %first_call) noinline")
    return name, compiler.kernel_count


def _send_captures(
    compiler: Compiler, op: Operation, places: dict[Value, str]
) -> tuple[set[Value], dict[Value, frames.Layout]]:
    """Gives those that now belong to the sections, and the layouts of the arrays that are lent."""
    wanted, given, layouts = overwritten(op), set[Value](), dict[Value, frames.Layout]()
    channels = {value: Channel(compiler, value.type, place) for value, place in places.items()}
    for value, channel in channels.items():
        is_free_to_give = value in wanted or all(len(buffer.holders) == 1 for buffer in compiler[value].buffers)
        if channel.in_place or (is_free_to_give and compiler.evict_readers(value)):
            channel.send(channel.prepare(value, is_last_use=True))
            given.add(value)
    for value, channel in channels.items():
        if value in given:
            continue
        array = compiler[value]
        if isinstance(array, List) or (isinstance(array, Splat) and not array.shape):
            channel.send(array)
        else:
            lent = array if isinstance(array, Splat) else compiler.written_out(value, needs_dense=False)
            layouts[value] = frames.lend(compiler.code, lent, places[value])
    return given, layouts


def _call_in_turn(compiler: Compiler, sections: Sequence[_Section], frame: str) -> None:
    """From a list, so that the caller's own code does not grow with their number."""
    code, rows = compiler.code, list[str]()
    for section in sections:
        number = compiler.host.first_among(section.pattern.operations)
        rows.append(f"{_ROW} {{ptr {section.function}, ptr {section.table}, i64 {number}}}")
    name = f"@calls{len(code.module.definitions)}"
    code.module.definitions.append(f"{name} = private constant [{len(rows)} x {_ROW}] [{', '.join(rows)}]")
    with code.loop(len(rows)) as position:
        row = code.load(_ROW, code.offset(name, _ROW, position))
        function, table, first_call = (code.let(f"extractvalue {_ROW} {row}, {k}") for k in range(3))
        given = f"ptr {frame}, ptr {table}, i64 {code.add(compiler.host.first, first_call)}"
        code.leave_unless_done(code.let(f"call i32 {function}({' '.join(CONTEXT)}, ptr %arrays, ptr %slots, {given})"))
        code.spend(_SECTION_WORK)


@lowers(in_sections)
def _in_sections(compiler: Compiler, op: Operation) -> None:
    code, (body,), frame = compiler.code, op.regions, frames.Frame()
    label = compiler.clock.key if compiler.clock else lambda _: None
    sections = [_Section(Pattern(part, compiler.host.numbers, label)) for part in cut(compiler, body)]
    last_reader: dict[Value, _Section | None] = {x: section for section in sections for x in section.pattern.inputs}
    last_reader.update(dict.fromkeys(body.yields))
    offsets = {value: frame.reserve(value.type) for value in compiler.captures(body)}
    captures = list(offsets)
    for section in sections:
        pattern = section.pattern
        section.outputs = [x for inner in pattern.operations for x in inner.results if x in last_reader]
        offsets.update({value: frame.reserve(value.type) for value in section.outputs})
        section.words = [struct.pack("q", offsets[value]) for value in pattern.inputs + section.outputs]
        section.words += [_word(inner.operands[k]) for inner, k in pattern.constants]
        for value in pattern.inputs:
            if last_reader[value] is section:
                frame.vacate(offsets[value])

    memory = compiler.allocate(np.dtype(np.uint8), [frame.size], on_heap=True)
    places = {value: code.offset(memory.pointer, "i8", offsets[value]) for value in captures}
    given, layouts = _send_captures(compiler, op, places)
    alike: dict[Hashable, list[_Section]] = {}
    for section in sections:
        for value in section.pattern.inputs:
            is_owned = value.block is body or value in given
            section.terms.append(layouts.get(value, is_owned and last_reader[value] is section))
        alike.setdefault(section.key(), []).append(section)
    for group in alike.values():
        varying = [k for k, words in enumerate(zip(*(section.words for section in group))) if len(set(words)) > 1]
        name, kernel_count = _define(compiler, group[0], varying)
        compiler.kernel_count += kernel_count * len(group)
        for section in group:
            section.function, section.table = name, code.module.constant(b"".join(section.words[k] for k in varying))

    compiler.tick(op)
    _call_in_turn(compiler, sections, memory.pointer)
    compiler.tick(None)
    for result, value in zip(op.results, body.yields):
        place = code.offset(memory.pointer, "i8", offsets[value])
        compiler.bind(result, frames.received(compiler, value.type, place, is_given=True))
    compiler.free(memory.buffers[0])
