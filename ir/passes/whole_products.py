"""Takes the vector products of a loop's trips from products of matrices, which is many times faster.

Each trip multiplies its own row or column of one matrix by some of another, and the loop changes neither.
"""

from typing import NamedTuple

from to_static.ir import ops
from to_static.ir.analysis.facts import Facts
from to_static.ir.analysis.inequalities import Affine
from to_static.ir.analysis.trips import makes_every_trip
from to_static.ir.builder import Builder
from to_static.ir.core import Operation, Program, Value
from to_static.ir.passes.dead_code import remove_dead_code
from to_static.ir.passes.replay import Replay
from to_static.ir.primitives import indexing, linalg, shapes
from to_static.ir.structured import Loop
from to_static.ir.text.dump import dumped
from to_static.ir.types import FLOAT32, FLOAT64

# The trips must use this share of the product. Smaller products than the second are quick either way.
_LEAST_SHARE, _LEAST_MULTIPLICATIONS = 0.3, 1 << 18
# So many trips share one product, which bounds its memory.
_MOST_ROWS = 128


class _Factor(NamedTuple):
    """`entry` of a matrix along the axis that is not summed."""

    matrix: Value
    summed: int
    entry: indexing.Entry[Value]

    @property
    def size(self) -> int:
        return self.matrix.type.least_shape[1 - self.summed]


def _factor(x: Value, summed: int, loop: Loop) -> _Factor | None:
    body, is_vector = loop.body.block, x.type.shape[1 - summed] == 1
    if x.block is body and x.made_by(shapes.transpose):
        return _factor(x.made_by(shapes.transpose)[0], 1 - summed, loop)
    if x.block is not body:
        return _Factor(x, summed, None) if x.type.size is not None and not is_vector else None
    x = x.made_by(shapes.reshape)[0] if is_vector and x.made_by(shapes.reshape) else x
    if (read := x.producer) is None or read.primitive is not indexing.read or read.block is not body:
        return None
    matrix, key = read.operands[0], indexing.key_of(read)
    summed = key.index(None) if x.ndim == 1 and None in key else summed
    if matrix.block is body or matrix.ndim != 2 or matrix.type.size is None or key[summed] is not None:
        return None
    return _Factor(matrix, summed, key[1 - summed]) if x.ndim == 1 or not is_vector else None


def _mean_length(factor: _Factor, loop: Loop, count: int) -> float:
    if not isinstance(factor.entry, tuple):
        return factor.size if factor.entry is None else 1
    facts = Facts()
    ((index, _),), length = facts.form(loop.body.index).terms.items(), facts.form(factor.entry[1])
    slope = length.terms.get(index, 0)
    return length.constant + slope * (count - 1) / 2 if not (length - Affine(0, {index: slope})).terms else 0


def _offset(factor: _Factor, loop: Loop) -> int | None:
    """Of its row or column from the number of the trip, if that is fixed."""
    if not isinstance(factor.entry, Value):
        return None
    gap = (facts := Facts()).form(factor.entry) - facts.form(loop.body.index)
    return None if gap.terms else gap.constant


def _factors(op: Operation, loop: Loop) -> list[_Factor]:
    count = ops.settled(loop.limit)
    if op.primitive is not linalg.matmul or op.attributes or op.results[0].ndim != 2 or not isinstance(count, int):
        return []
    a, b = _factor(op.operands[0], 1, loop), _factor(op.operands[1], 0, loop)
    if a is None or b is None or op.results[0].dtype not in (FLOAT32, FLOAT64):
        return []
    size, used = a.size * b.size, count * _mean_length(a, loop, count) * _mean_length(b, loop, count)
    is_thin = [_offset(x, loop) is None for x in (a, b) if isinstance(x.entry, Value)] == [False]
    is_large = size * a.matrix.type.least_shape[a.summed] >= _LEAST_MULTIPLICATIONS
    return [a, b] if is_thin and is_large and used >= _LEAST_SHARE * size else []


def _thin_products(op: Operation) -> dict[Operation, list[_Factor]]:
    if not makes_every_trip(op):
        return {}
    loop = Loop(op)
    return {inner: factors for inner in loop.body.block.ops if (factors := _factors(inner, loop))}


class _WholeProducts(Replay):
    def __init__(self, name: str) -> None:
        super().__init__(Builder(Program(name), skips_checks=True))

    def loop(self, old: Loop) -> list[Value]:
        """The loop carries the products for some of its trips, and makes the next ones when it comes to them."""
        if not (products := _thin_products(old.op)):
            return super().loop(old)
        blocks = [ops.full(_block_shape(factors), 0, op.results[0].dtype) for op, factors in products.items()]
        body = ops.loop_body(old.count, [x.type for x in (*old.body.carried, *blocks)])
        self.mapping.update(zip(old.body.block.arguments, body.block.arguments))
        now = dict(zip(products, body.carried[len(old.initial) :]))
        with self.builder.inside(body.block):
            for op in old.body.block.ops:
                if op in products:
                    now[op] = self.take_product(op, products[op], now[op], body.index)
                else:
                    self.step(op)
            body.close(old.body.goes_on, [*map(self.__getitem__, old.body.updated), *now.values()])
        new = self.finish_loop(old, old.count, old.condition, [*old.initial, *blocks], body)
        return [new.trips, *new.final[: len(old.final)]]

    def take_product(self, op: Operation, factors: list[_Factor], block: Value, trip: Value) -> Value:
        self.builder.location = op.location
        thin, other = _thin_first(factors)
        assert isinstance(thin.entry, Value)
        height, own = ops.dim(block, 0), self[thin.entry]
        first = ops.minimum(own - trip % height, thin.size - height)

        def multiplied() -> list[Value]:
            left, right = (
                self[x.matrix] if x.summed == k else ops.swap_last(self[x.matrix]) for x, k in ((thin, 1), (other, 0))
            )
            return [ops.matmul(ops.narrow(left, 0, first, height), right)]

        (block,) = ops.cond(ops.eq(trip % height, 0), multiplied, lambda: [block])
        sizes = [ops.dim(self[x], axis) for axis, x in enumerate(op.operands)]
        self.mapping[op.results[0]] = ops.reshape(ops.read(block, [own - first, self.entry(other.entry)]), sizes)
        return block


def _thin_first(factors: list[_Factor]) -> list[_Factor]:
    return sorted(factors, key=lambda factor: not isinstance(factor.entry, Value))


def _block_shape(factors: list[_Factor]) -> list[int]:
    thin, other = _thin_first(factors)
    return [-(-thin.size // -(-thin.size // _MOST_ROWS)), other.size]


@dumped
def with_whole_products(program: Program) -> Program:
    if not any(map(_thin_products, program.block.walk())):
        return program
    return remove_dead_code(_WholeProducts(program.name).program(program))
