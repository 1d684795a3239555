"""Which blocks are cut into sections, and where.

LLVM's time grows faster than the function that it is given. A cut depends only on the operations near it, so that a
layer or a helper that repeats is cut in the same way each time.
"""

import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

from to_static.executor.cpu.llvm.memory import is_small
from to_static.executor.cpu.llvm.products import THIN_ROWS
from to_static.executor.cpu.lowerings import ends, references
from to_static.executor.cpu.lowerings.compiler import Compiler, in_sections, is_lowered
from to_static.executor.cpu.lowerings.control import overwritten
from to_static.executor.fusion import MAX_FUSED_DEPTH, fused_values
from to_static.ir import ArrayType, Block, Kind, Loop, Operation, Value
from to_static.ir.primitives import effects, indexing, shapes

# A weight is roughly how much code an operation takes, where one on scalars has 1.
HEAVIEST_SECTION = 256
# Values cross a cut through memory, which a loop pays for on each trip.
HEAVIEST_WHOLE_BLOCK, HEAVIEST_WHOLE_BODY = 1024, 4096
# How many operations before a place decide whether it is cut.
_CONTEXT = 4


def _own_weight(op: Operation) -> int:
    if op.primitive.kind is Kind.VIEW or op.primitive is ends.argument:
        return 1
    if op.primitive.kind in (Kind.PRODUCT, Kind.REDUCTION):
        return 12
    return 4 if op.regions or any(value.type.shape for value in op.results or op.operands) else 1


def _step_weight(op: Operation) -> int:
    """LLVM's schedulers take a time that is quadratic in a row of loads and stores, as a program's two ends are."""
    return 8 if op.primitive in (ends.argument, ends.deliver) else 0


def _weight(op: Operation) -> int:
    return _own_weight(op) + sum(_own_weight(inner) for region in op.regions for inner in region.walk())


def mark_long_blocks(block: Block, is_repeated: bool = False) -> int:
    """Put the operations of each long block into one `in_sections`, in place. Gives the block's weight."""
    weights = []
    for op in block.ops:
        if op.primitive.is_structured:
            repeats = is_repeated or op.primitive.is_loop
            weights.append(_own_weight(op) + sum(mark_long_blocks(region, repeats) for region in op.regions))
        else:
            weights.append(_weight(op))
            for loop in (inner for region in op.regions for inner in region.ops if inner.primitive.is_loop):
                mark_long_blocks(Loop(loop).body.block, is_repeated=True)
    # Cutting cannot divide the heaviest operation.
    if sum(weights) - max(weights, default=0) > (HEAVIEST_WHOLE_BODY if is_repeated else HEAVIEST_WHOLE_BLOCK):
        (body := Block()).adopt(block.ops)
        body.yields = [value for value in dict.fromkeys(block.yields) if value.block is body]
        block.ops = [whole := Operation(in_sections, [], {}, block, block.ops[-1].location, [body])]
        results = {value: whole.add_result(value.type) for value in body.yields}
        block.yields = [results.get(value, value) for value in block.yields]
    return sum(weights)


def _is_costly_to_repeat(op: Operation, users: Sequence[Operation]) -> bool:
    """Whether it is a view that would be written out again in each section that reads it."""
    if len(users) < 2:
        return False
    if op.primitive is shapes.reshape and (source := op.operands[0].producer) is not None:
        before, after = ([size for size in x.type.shape if size != 1] for x in (op.operands[0], op.results[0]))
        return source.primitive in (shapes.transpose, indexing.read) and before != after
    products = [user for user in users if user.primitive.kind is Kind.PRODUCT and user.operands[1] is op.results[0]]
    wide = [user for user in products if (user.operands[0].type.shape[-2] or THIN_ROWS + 1) > THIN_ROWS]
    return op.primitive is shapes.transpose and len(wide) > 1


def _overwrites(op: Operation) -> set[Value]:
    if op.regions:
        return {*op.operands, *overwritten(op)}
    return {op.operands[0]} if op.primitive.in_place else set()


def _recipes(compiler: Compiler, block: Block) -> dict[Value, Operation]:
    """The values that take no memory, so that each section that needs one works it out for itself."""
    fused, recipes = fused_values(block, compiler.inputs) - set(block.yields), dict[Value, Operation]()
    users: dict[Value, list[Operation]] = {}
    # The arrays in memory that each recipe reads, how deep it is, and where each array may last be overwritten.
    roots, depths, last_write = dict[Value, set[Value]](), dict[Value, int](), dict[Value, int]()
    stores: dict[Value, list[int]] = {}
    for position, op in enumerate(block.ops):
        for value in dict.fromkeys(compiler.inputs(op)):
            users.setdefault(value, []).append(op)
        for value in _overwrites(op):
            last_write.update(dict.fromkeys(roots.get(value, [value]), position))
        for ref in references.written_by(op):
            stores.setdefault(ref, []).append(position)
        if op.primitive is effects.load and not is_small(op.results[0].type):
            roots[op.results[0]] = {op.operands[0], references.ANY}
        elif op.primitive is ends.argument and (op.results[0].ndim or type(op.results[0].type) is not ArrayType):
            roots[op.results[0]] = set()
        elif op.results and op.results[0] in fused and is_lowered(op):
            depth = 1 + max((depths.get(value, 0) for value in op.operands), default=0)
            if depth <= 2 * MAX_FUSED_DEPTH:
                depths[op.results[0]] = depth
                roots[op.results[0]] = {root for x in op.operands if x.ndim for root in roots.get(x, [x])}
    runs_at: dict[Operation, int] = {}
    for position, op in reversed(list(enumerate(block.ops))):
        runs_at[op] = position
        if op.results and (value := op.results[0]) in roots and not _is_costly_to_repeat(op, users.get(value, [])):
            needed = max((runs_at[user] for user in users.get(value, [])), default=position)
            # To be read after a write, it would have to keep the whole of the old array.
            writes = (k for root in roots[value] for k in stores.get(root) or [last_write.get(root, 0)])
            if not any(position < k < needed for k in writes):
                recipes[value], runs_at[op] = op, needed
    return recipes


def _ranks(steps: Sequence[Operation]) -> list[tuple[int, int]]:
    """For the place after each step. The rarest come first, since they occur only once in each repeat."""
    numbers: dict[Hashable, int] = {}
    looks = [(op.primitive, *(value.type.shape for value in op.results or op.operands)) for op in steps]
    kinds = [numbers.setdefault(look, len(numbers)) for look in looks]
    # Not `hash`, which may differ between processes and so miss the disk cache.
    contexts = [zlib.crc32(str(kinds[max(k - _CONTEXT, 0) : k]).encode()) for k in range(1, len(steps) + 1)]
    counts = Counter(contexts)
    return [(counts[context].bit_length(), context) for context in contexts]


def _runs(steps: Sequence[Operation], weights: Sequence[int]) -> Iterator[Sequence[Operation]]:
    ranks, start = _ranks(steps), 0
    while start < len(steps):
        stop, total = start + 1, weights[start]
        while stop < len(steps) and (total := total + weights[stop]) <= HEAVIEST_SECTION:
            stop += 1
        if stop < len(steps):
            stop = 1 + min(reversed(range(start, stop)), key=ranks.__getitem__)
        yield steps[start:stop]
        start = stop


def cut(compiler: Compiler, block: Block) -> Iterator[list[Operation]]:
    """The operations of each section. One that gives a recipe comes just before its first use in each."""
    recipes = _recipes(compiler, block)

    def with_recipes(operations: Iterable[Operation], found: dict[Operation, None]) -> dict[Operation, None]:
        for op in operations:
            if op not in found:
                with_recipes([recipes[value] for value in compiler.inputs(op) if value in recipes], found)[op] = None
        return found

    steps = [op for op in block.ops if not (op.results and op.results[0] in recipes)]
    for run in _runs(steps, [_step_weight(op) + sum(map(_weight, with_recipes([op], {}))) for op in steps]):
        yield list(with_recipes(run, {}))
