"""Turns the thin products that a backward loop adds up, such as a weight's gradient, into a few large ones.

A thin product reads and writes the whole sum for a few multiplications each. So each trip only keeps its two factors,
and they are multiplied once enough have gathered. Forward loops are left alone, to add in Python's order.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from to_static.ir import Attributes, Block, Builder, Loop, Operation, Program, Value, bind, ops
from to_static.ir.passes import Replay, remove_dead_code
from to_static.ir.primitives import control, indexing, linalg, shapes
from to_static.ir.primitives import elementwise as each
from to_static.ir.text.dump import dumped

# A product of more terms than the second is already as fast as a large one.
GATHERED_TERMS, MOST_TERMS = 256, 8
# Keeping the factors must cost much less than a pass over the sum.
LEAST_SIDE = 16


class _Term(NamedTuple):
    """`product`, seen through `views`, is added to the sum by `addition`, whose operand `total` is the sum so far."""

    product: Value
    factors: list[Value]
    views: list[Operation]
    addition: Operation
    total: int


def _thin_factors(op: Operation) -> list[Value]:
    """The matrices that `op` multiplies, if it is worth deferring. An outer product is elementwise."""
    is_outer = op.primitive in (each.mul, each.scale)
    if not (is_outer or op.primitive is linalg.matmul) or any(x.ndim != 2 or x.type.size is None for x in op.operands):
        return []
    factors = op.operands[::-1] if is_outer and op.operands[0].type.shape[0] == 1 else op.operands
    (rows, terms), (other_terms, columns) = (x.type.least_shape for x in factors)
    is_thin = 0 < terms == other_terms <= (1 if is_outer else MOST_TERMS)
    return factors if is_thin and min(rows, columns) >= LEAST_SIDE else []


def _attributes(term: _Term) -> Attributes:
    """Those of a matrix product that gives the same as the term's."""
    op = term.product.producer
    assert op is not None
    return {"absorbing": term.factors.index(op.operands[0])} if op.primitive is each.scale else op.attributes


def _term(addition: Operation, total: int, uses: Counter[Value], body: Block) -> _Term | None:
    value, views = addition.operands[1 - total], list[Operation]()
    while value.block is body and uses[value] == 1 and (op := value.producer) is not None:
        if factors := _thin_factors(op):
            return _Term(value, factors, views, addition, total)
        if op.primitive not in (shapes.transpose, shapes.reshape) or any(x.block is body for x in op.operands[1:]):
            break
        value, views = op.operands[0], [op, *views]
    return None


def _terms(loop: Loop) -> Iterator[_Term]:
    """Those added to a carried value that nothing in the body reads, except to add to it."""
    body = loop.body.block
    uses = Counter([*body.yields, *(value for op in body.ops for value in op.inputs())])
    for argument, value in zip(loop.body.carried, loop.body.updated):
        additions = []
        while value.block is body and uses[value] == 1 and (op := value.producer) is not None:
            if op.primitive is each.add:
                total = int(op.operands[1] is argument)
            elif op.primitive is indexing.update and op.attributes["mode"] == "add":
                total = 0
            else:
                break
            if op.operands[total].type != argument.type:
                break
            additions += [] if any(index.block is body for index in op.operands[2:]) else [(op, total)]
            value = op.operands[total]
        if value is argument and uses[argument] == 1 and argument.dtype.kind == "f":
            yield from filter(None, (_term(op, total, uses, body) for op, total in additions))


def _deferrable(op: Operation) -> list[_Term]:
    if op.primitive is not control.for_ or op.location is None or not op.location.is_backward:
        return []
    return list(_terms(loop)) if ops.settled((loop := Loop(op)).body.goes_on) is True else []


class _Deferral(Replay):
    def loop(self, old: Loop) -> list[Value]:
        if not (terms := _deferrable(old.op)):
            return super().loop(old)
        stores = [store for term in terms for store in self.empty_stores(term, ops.settled(old.limit))]
        body = ops.loop_body(old.limit, [x.type for x in (*old.body.carried, *stores)])
        self.mapping.update(zip(old.body.block.arguments, body.block.arguments))
        stores_now, by_addition = body.carried[len(old.initial) :], {t.addition: k for k, t in enumerate(terms)}
        with self.builder.inside(body.block):
            for inner in old.body.block.ops:
                if (k := by_addition.get(inner)) is None:
                    self.step(inner)
                else:
                    pair = slice(2 * k, 2 * k + 2)
                    stores_now[pair] = self.gather(terms[k], stores_now[pair], body.index, old.limit)
            body.close(old.body.goes_on, [*(self[value] for value in old.body.updated), *stores_now])
        new = self.finish_loop(old, old.limit, old.condition, [*old.initial, *stores], body)
        return [new.trips, *new.final[: len(old.final)]]

    def empty_stores(self, term: _Term, count: ops.Index) -> list[Value]:
        (rows, terms), (_, columns) = (x.type.least_shape for x in term.factors)
        trips = GATHERED_TERMS // terms
        trips = max(min(trips, count), 1) if isinstance(count, int) else trips
        return [ops.full([trips, terms, side], 0, term.product.dtype) for side in (rows, columns)]

    def gather(self, term: _Term, stores: list[Value], index: Value, count: Value) -> list[Value]:
        """Keep this trip's factors, and add their products when the stores are full or the loop ends."""
        self.builder.location = term.addition.location
        (left, right), room = (self[x] for x in term.factors), ops.dim(stores[0], 0)
        slot, total = index % room, self[term.addition.operands[term.total]]
        stores = [ops.update(store, [slot], x) for store, x in zip(stores, (ops.swap_last(left), right))]

        def add_gathered() -> list[Value]:
            length = (slot + 1) * ops.dim(right, 0)
            a, b = (ops.reshape(ops.read(x, [(0, slot + 1, 1)]), [length, ops.dim(x, 2)]) for x in stores)
            self.mapping[term.product] = bind(linalg.matmul, ops.swap_last(a), b, **_attributes(term))
            for op in [*term.views, term.addition]:
                self.step(op)
            return [self[term.addition.results[0]]]

        is_due = (slot >= room - 1) | (index >= count - 1)
        self.mapping[term.addition.results[0]] = ops.cond(is_due, add_gathered, lambda: [total])[0]
        return stores


@dumped
def deferred(program: Program) -> Program:
    if not any(map(_deferrable, program.block.walk())):
        return program
    return remove_dead_code(_Deferral(Builder(Program(program.name))).program(program))
