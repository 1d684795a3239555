"""Native code for indexed reads and writes."""

from collections.abc import Sequence

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Computed, Index, Lanes, Part, Position, Strided
from to_static.executor.cpu.llvm.code import Int
from to_static.executor.cpu.llvm.numbers import Number
from to_static.executor.cpu.lowerings.compiler import Compiler, define, lowers, refined
from to_static.executor.cpu.lowerings.overlaps import readers_elsewhere, unaffected
from to_static.ir import INT64, Operation, Value
from to_static.ir.primitives import indexing
from to_static.ir.primitives.indexing import split_spec

# So many elements of a mask are passed over at once if none is set.
_AT_A_GLANCE = 16


def selection(compiler: Compiler, op: Operation, array: views.Source) -> views.Source:
    key = split_spec(op.attributes["spec"], compiler.integers(indexing.key_operands(op)))
    return views.sliced(compiler.code, array, list(key))


@lowers(indexing.read)
def _read(compiler: Compiler, op: Operation) -> None:
    view = selection(compiler, op, whole := compiler[op.operands[0]])
    if isinstance(view, Strided) and isinstance(whole, Strided) and whole.part is None:
        view.part = Part(whole, op, exact=True)
    compiler.bind(op.results[0], view)


def _writable(compiler: Compiler, op: Operation, spared: Sequence[Value] = ()) -> Strided:
    target = compiler.take(op.operands[0], is_last_use=op.operands[0] not in op.operands[1:], spared=spared)
    compiler.bind(op.results[0], target)
    return target


def write(compiler: Compiler, op: Operation, whole: Strided) -> None:
    """An update or a store, whose value may read the memory that it goes to."""
    value = unaffected(compiler, op, whole)
    compiler.fill(selection(compiler, op, whole), value, op.attributes.get("mode", "set"))


@lowers(indexing.update)
def _update(compiler: Compiler, op: Operation) -> None:
    spared = [*(x for x in op.operands[1:2] if x in compiler.dying), *readers_elsewhere(compiler, op)]
    write(compiler, op, _writable(compiler, op, spared))


@lowers(indexing.gather)
def _gather(compiler: Compiler, op: Operation) -> None:
    source, *indices = [compiler[value] for value in op.operands]
    rank = len(indices[0].shape)

    def recipe(lanes: Lanes, index: Index) -> Number:
        # Where the lanes run along a trailing axis, they all share one index.
        shared = all(position.step == 0 and position.lanes is None for position in index[:rank])
        reader = Lanes(lanes.code) if shared else lanes
        found = [reader.position_of(each.at(reader, index[:rank])) for each in indices]
        return source.at(lanes, (*found, *index[rank:]))

    shape = refined(op.results[0], [*indices[0].shape, *source.shape[len(indices) :]])
    define(compiler, op, Computed(source.dtype, shape, [source, *indices], recipe))


@lowers(indexing.scatter)
def _scatter(compiler: Compiler, op: Operation) -> None:
    scatter_into(compiler, op, _writable(compiler, op))


def scatter_into(compiler: Compiler, op: Operation, target: Strided) -> None:
    code, (values, *indices) = compiler.code, [compiler[value] for value in op.operands[1:]]
    rest = [None] * (len(target.shape) - len(indices))
    with code.loops(indices[0].shape) as numbers:
        texts = [each.at(Lanes(code), tuple(map(Position, numbers))).text for each in indices]
        place = views.sliced(code, target, [*(text if text.startswith("%") else int(text) for text in texts), *rest])
        compiler.fill(place, views.sliced(code, values, [*numbers, *rest]), op.attributes["mode"])


@lowers(indexing.nonzero)
def _nonzero(compiler: Compiler, op: Operation) -> None:
    code, mask = compiler.code, compiler.written_out(op.operands[0])
    target, count = compiler.allocate(INT64, mask.shape, on_heap=True), code.variable("i64", 0)

    def note(position: Int) -> None:
        # Always written, and kept only if the count then moves on.
        code.store("i64", position, code.offset(target.pointer, "i64", found := code.load("i64", count)))
        is_set = mask.at(Lanes(code), (Position(position),)).convert("zext", INT64)
        code.store("i64", code.add(found, is_set.text), count)

    with code.loop(whole := code.rounded_down(mask.shape[0], _AT_A_GLANCE), _AT_A_GLANCE) as first:
        with code.when(mask.at(Lanes(code, _AT_A_GLANCE), (Position(first, 1),)).any()):
            for offset in range(_AT_A_GLANCE):
                note(code.add(first, offset))
    with code.loop(mask.shape[0], start=whole) as position:
        note(position)
    target.shape = [code.load("i64", count)]
    compiler.bind(op.results[0], target)
