"""Reads a large matrix once for both `a @ x` and `y @ a`, a few rows at a time. Reading it is what takes the time.

`y` may be computed, element by element, from the first product, as the gradient of a regression is.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from to_static.ir import FLOAT32, FLOAT64, Block, Builder, Constant, Operation, Program, Value, bind, ops
from to_static.ir.passes import Replay, remove_dead_code
from to_static.ir.primitives import linalg, shapes
from to_static.ir.text.dump import dumped

# A smaller matrix is still in cache for the second product, as these bytes of a larger one are.
_LEAST_BYTES, _CACHED_BYTES = 1 << 22, 1 << 18
_LEAST_ROWS, _MOST_ROWS, _MOST_STEPS = 4, 256, 32


class _Product(NamedTuple):
    """Of a matrix and a vector. It sums `matrix` along `axis`."""

    op: Operation
    matrix: Value
    vector: Value
    axis: int

    def of(self, matrix: Value, vector: Value) -> Value:
        how = {name: int((self.op.operands[k] is self.vector) == self.axis) for name, k in self.op.attributes.items()}
        factors = (matrix, ops.expand_dims(vector, [1])) if self.axis else (ops.expand_dims(vector, [0]), matrix)
        return ops.flatten(bind(linalg.matmul, *factors, **how))


def _product(op: Operation) -> _Product | None:
    if op.primitive is not linalg.matmul or op.results[0].ndim != 2 or 1 not in op.results[0].type.shape:
        return None
    axis = int(op.results[0].type.shape[1] == 1)
    matrix, vector = op.operands if axis else op.operands[::-1]
    if source := matrix.made_by(shapes.transpose):
        matrix, axis = source[0], 1 - axis
    if matrix.dtype not in (FLOAT32, FLOAT64) or (matrix.type.size or 0) * matrix.dtype.itemsize < _LEAST_BYTES:
        return None
    return _Product(op, matrix, vector, axis) if matrix.type.least_shape[0] >= 16 * _rows_at_a_time(matrix) else None


def _rows_at_a_time(matrix: Value) -> int:
    fitting = _CACHED_BYTES // (matrix.type.least_shape[1] * matrix.dtype.itemsize)
    return max(min(1 << max(fitting.bit_length() - 1, 0), _MOST_ROWS), _LEAST_ROWS)


def _steps_to(value: Value, earlier: set[Value], block: Block) -> list[Operation] | None:
    """The operations that make a vector, element by element, from earlier values."""
    steps, pending = dict[Operation, None](), [value]
    for x in pending:
        if x.block is block and x not in earlier and x.producer not in steps:
            op = x.producer
            if op is None or not (
                op.primitive.elementwise or op.primitive in (shapes.reshape, shapes.broadcast, shapes.transpose)
            ):
                return None
            steps[op] = None
            pending += op.operands
        if len(steps) > _MOST_STEPS or not (x.type.size == 1 or x.type.size == value.type.size in x.type.shape):
            return None
    return [op for op in block.ops if op in steps]


class _Pair(NamedTuple):
    across: _Product
    down: _Product
    # Those that give the vectors, which must now come before the first product.
    steps: list[Operation]


def _pairs(block: Block) -> Iterator[tuple[Operation, _Pair]]:
    waiting: dict[tuple[Value, int], _Product] = {}
    for later in filter(None, map(_product, block.ops)):
        if (first := waiting.pop((later.matrix, 1 - later.axis), None)) is None:
            waiting[later.matrix, later.axis] = later
            continue
        # Only the sum along each row is known as soon as that row is read.
        before = block.ops[: block.ops.index(first.op) + first.axis]
        earlier = {*block.arguments, *(result for op in before for result in op.results)}
        if (steps := _steps_to(later.vector, earlier, block)) is not None:
            yield first.op, _Pair(*((first, later) if first.axis else (later, first)), steps)


class _Sweeps(Replay):
    def __init__(self, name: str) -> None:
        super().__init__(Builder(Program(name), skips_checks=True))
        self.pairs: dict[Operation, _Pair] = {}
        self.done: dict[Operation, Value] = {}

    def block(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        self.pairs.update(_pairs(block))
        return super().block(block, arguments)

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op in self.pairs:
            self.sweep(self.pairs[op], op)
        if op in self.done:
            return [ops.reshape(self.done[op], op.results[0].type.least_shape)]
        return super().operation(op, operands)

    def sweep(self, pair: _Pair, first: Operation) -> None:
        across, down, steps = pair
        matrix, height = self[across.matrix], _rows_at_a_time(across.matrix)
        rows, columns = matrix.type.least_shape
        if first is down.op:
            for op in steps:
                self.step(op)
            steps = []

        def some_rows(start: ops.Index, count: int, sums: Value, total: Value) -> list[Value]:
            part = ops.narrow(matrix, 0, start, count)
            found = {across.op.results[0]: across.of(part, ops.flatten(self[across.vector]))}

            def own(x: Value) -> Value:
                if x in found:
                    return found[x]
                return (
                    ops.reshape(self[x], []) if x.type.size == 1 else ops.narrow(ops.flatten(self[x]), 0, start, count)
                )

            for op in steps:
                is_view = not op.primitive.elementwise
                found[op.results[0]] = (
                    own(op.operands[0]) if is_view else bind(op.primitive, *map(own, op.operands), **op.attributes)
                )
            sums = ops.update(sums, [(start, count, 1)], found[across.op.results[0]])
            return [sums, total + down.of(part, ops.broadcast(own(down.vector), [count]))]

        state = [ops.full([size], 0, matrix.dtype) for size in (rows, columns)]
        with self.builder.inside((body := ops.loop_body(rows // height, [x.type for x in state])).block):
            body.close(Constant(True), some_rows(body.index * height, height, *body.carried))
        loop = ops.add_loop(rows // height, True, state, body)
        loop.op.attributes["parallel"] = True
        state = some_rows(rows - rows % height, rows % height, *loop.final) if rows % height else loop.final
        self.done[across.op], self.done[down.op] = state


@dumped
def in_one_sweep(program: Program) -> Program:
    blocks = [program.block, *(region for op in program.block.walk() for region in op.regions)]
    if not any(any(_pairs(block)) for block in blocks):
        return program
    return remove_dead_code(_Sweeps(program.name).program(program))
