"""Native code for sparse matrices."""

import contextlib
from collections.abc import Iterator, Sequence

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Array, Mapped, Splat, Strided
from to_static.executor.cpu.llvm.branching import either, until_accepted
from to_static.executor.cpu.llvm.code import Int, literal
from to_static.executor.cpu.llvm.numbers import Number, Variable, constant
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers, refined
from to_static.executor.cpu.lowerings.elements import element, put, whole
from to_static.ir import INT64, Operation
from to_static.ir.primitives import sparse


def _position(compiler: Compiler, vector: Array, index: Int) -> Number:
    found = element(compiler, vector, index)
    return found if found.dtype == INT64 else found.convert("sext", INT64)


def _put_position(compiler: Compiler, vector: Strided, position: Number, index: Int) -> None:
    put(compiler, vector, position if vector.dtype == INT64 else position.convert("trunc", vector.dtype), index)


@contextlib.contextmanager
def _along(compiler: Compiler, matrix: Sequence[Array], line: Int) -> Iterator[tuple[Number, Number]]:
    """A loop over one line of a compressed matrix, which gives each value and its place."""
    values, places, starts = matrix
    first, last = (_position(compiler, starts, compiler.code.add(line, k)).text for k in range(2))
    with compiler.code.loop(last, start=first) as entry:
        yield element(compiler, values, entry), _position(compiler, places, entry)


@lowers(sparse.lines_of_entries)
def _lines_of_entries(compiler: Compiler, op: Operation) -> None:
    code, starts, result = compiler.code, compiler.written_out(op.operands[0]), op.results[0]
    target = compiler.allocate(INT64, refined(result, [compiler.integer(op.operands[1])]))
    with code.uninterrupted(), code.loop(code.sub(starts.shape[0], 1)) as line:
        first, last = (_position(compiler, starts, code.add(line, k)).text for k in range(2))
        with code.loop(last, start=first) as entry:
            put(compiler, target, whole(compiler, line), entry)
    compiler.bind(result, target)


@lowers(sparse.sparse_product)
def _product(compiler: Compiler, op: Operation) -> None:
    code, result, layout = compiler.code, op.results[0], op.attributes["layout"]
    *matrix, x = (compiler.written_out(value) for value in op.operands[:4])
    target = compiler.allocate(x.dtype, refined(result, [compiler.integer(op.operands[4]), *x.shape[1:]]))

    def add(value: Number, row: Int, column: Int) -> None:
        source, sums = (views.sliced(code, a, [k, None][: result.ndim]) for a, k in ((x, column), (target, row)))
        factors = [Splat(value.text, x.dtype), source]
        compiler.fill(sums, Mapped(x.dtype, sums.shape, factors, lambda pair: pair[0] * pair[1]), "add")

    sums_rows = result.ndim == 1 and layout == "csr"
    if not sums_rows:
        compiler.fill(target, Splat(literal(0, x.dtype), x.dtype, target.shape))
    with code.uninterrupted(), code.loop({"csr": target, "csc": x, "coo": matrix[0]}[layout].shape[0]) as line:
        if layout == "coo":
            add(element(compiler, matrix[0], line), *(_position(compiler, each, line).text for each in matrix[1:]))
        elif sums_rows:
            total = Variable(constant(code, 0, x.dtype))
            with _along(compiler, matrix, line) as (value, place):
                total.set(total.get() + value * element(compiler, x, place.text))
            put(compiler, target, total.get(), line)
        else:
            with _along(compiler, matrix, line) as (value, place):
                add(value, *((line, place.text) if layout == "csr" else (place.text, line)))
    compiler.bind(result, target)


@lowers(sparse.grouped)
def _grouped(compiler: Compiler, op: Operation) -> None:
    code, count = compiler.code, compiler.integer(op.operands[1])
    keys, sources = compiler.written_out(op.operands[0]), [compiler[value] for value in op.operands[2:]]
    starts = compiler.allocate(INT64, [code.add(count, 1)], on_heap=True)
    targets = [compiler.allocate(source.dtype, keys.shape) for source in sources]
    compiler.fill(starts, Splat(0, INT64, starts.shape))

    def take_place(entry: Int) -> Number:
        """Each key's cursor is kept where the next key's start belongs, which is what it ends as."""
        cursor = (_position(compiler, keys, entry) + 1).text
        put(compiler, starts, (place := element(compiler, starts, cursor)) + 1, cursor)
        return place

    with code.loop(keys.shape[0]) as entry:
        take_place(entry)
    before = Variable(whole(compiler, 0))
    with code.loop(starts.shape[0]) as key:
        size = element(compiler, starts, key)
        put(compiler, starts, before.get(), key)
        before.set(before.get() + size)
    with code.loop(keys.shape[0]) as entry:
        place = take_place(entry).text
        for source, target in zip(sources, targets):
            put(compiler, target, element(compiler, source, entry), place)
    for result, target in zip(op.results, [starts, *targets]):
        compiler.bind(result, target)


def _sort(compiler: Compiler, vector: Strided, first: Number, last: Number) -> None:
    """Shell's method, which for a short stretch is plain insertion."""
    code, gaps = compiler.code, Variable((last - first) >> 4)

    def one_pass() -> tuple[Number, Number]:
        gap = (gaps.get() < 1).where(1, gaps.get())
        gaps.set((gap * 7) >> 4)
        with code.loop(last.text, start=(first + gap).text) as index:
            moved, hole = element(compiler, vector, index), Variable(whole(compiler, index))

            def shift() -> tuple[Number, Number]:
                here = hole.get()
                is_first = here - gap < first
                before = either(is_first, lambda: moved, lambda: element(compiler, vector, (here - gap).text))
                put(compiler, vector, (is_larger := before > moved).where(before, moved), here.text)
                hole.set(here - gap)
                return here, ~is_larger

            until_accepted(code, shift)
        return gap, gap.compare("eq", 1)

    until_accepted(code, one_pass)


def _most_entries(compiler: Compiler, matrices: Sequence[Sequence[Array]], width: Int, is_product: bool) -> Int:
    code, (left, *others) = compiler.code, matrices
    if not is_product:
        return code.add(left[0].shape[0], others[0][0].shape[0] if others else 0)
    total = Variable(whole(compiler, 0))
    with code.loop(code.sub(left[2].shape[0], 1)) as row:
        terms = Variable(whole(compiler, 0))
        with _along(compiler, left, row) as (_, inner):
            first, last = (_position(compiler, others[0][2], (inner + k).text) for k in range(2))
            terms.set(terms.get() + last - first)
        total.set(total.get() + whole(compiler, code.smaller(terms.get().text, width)))
    return total.get().text


@lowers(sparse.merged_rows)
def _merged_rows(compiler: Compiler, op: Operation) -> None:
    """Gustavson's method: each row is added up in a dense vector, which notes the last row that used each column."""
    code, width, is_product = compiler.code, compiler.integer(op.operands[0]), op.attributes["is_product"]
    vectors = [compiler.written_out(value) for value in op.operands[1:]]
    matrices = [vectors[k : k + 3] for k in range(0, len(vectors), 3)]
    room = _most_entries(compiler, matrices, width, is_product)
    values, columns = (compiler.allocate(x.dtype, [room], on_heap=True) for x in vectors[:2])
    starts, count = compiler.allocate(vectors[2].dtype, vectors[2].shape), Variable(whole(compiler, 0))
    sums, users = compiler.allocate(values.dtype, [width]), compiler.allocate(INT64, [width])
    compiler.fill(users, Splat(-1, INT64, users.shape))
    _put_position(compiler, starts, count.get(), 0)

    def add(row: Number, value: Number, column: Number) -> None:
        with code.when(element(compiler, users, column.text).compare("ne", row).text):
            put(compiler, users, row, column.text)
            put(compiler, sums, value.like(0), column.text)
            _put_position(compiler, columns, column, count.get().text)
            count.set(count.get() + 1)
        put(compiler, sums, element(compiler, sums, column.text) + value, column.text)

    with code.loop(code.sub(starts.shape[0], 1)) as row, code.uninterrupted():
        first = count.get()
        for matrix in matrices[: 1 if is_product else None]:
            with _along(compiler, matrix, row) as (value, place), contextlib.ExitStack() as inner:
                if is_product:
                    factor, place = inner.enter_context(_along(compiler, matrices[1], place.text))
                    value = value * factor
                add(whole(compiler, row), value, place)
        _sort(compiler, columns, first, last := count.get())
        count.set(first)
        with code.loop(last.text, start=first.text) as entry:
            column, kept = _position(compiler, columns, entry), count.get()
            put(compiler, values, total := element(compiler, sums, column.text), kept.text)
            _put_position(compiler, columns, column, kept.text)
            count.set(kept + (1 if op.attributes["keeps_zeros"] else total.compare("ne", 0).convert("zext", INT64)))
        _put_position(compiler, starts, count.get(), code.add(row, 1))
    for scratch in (sums, users):
        compiler.free(scratch.buffers[0])
    values.shape = columns.shape = [count.get().text]
    for result, array in zip(op.results, (values, columns, starts)):
        compiler.bind(result, array)
