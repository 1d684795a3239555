"""Groups operations that treat rows independently, so that each tile of rows passes through all of them in cache.

The tiles of a group also run on several threads. Their number depends only on shapes, so results repeat exactly.
"""

import functools
import math
import os
from collections.abc import Callable, Container, Sequence

from to_static.executor.cpu.lowerings.compiler import is_lowered
from to_static.executor.cpu.lowerings.matmul import LEAST_BLAS_SIZE_IN_TILE, is_symmetric
from to_static.executor.cpu.lowerings.parallel import tiles
from to_static.executor.fusion import homes_of
from to_static.ir import FLOAT32, INT64, ArrayType, Block, Builder, Kind, Operation, Program, Value, ops
from to_static.ir.passes import Replay, remove_dead_code
from to_static.ir.primitives import convolution, effects, elementwise, indexing, linalg, reductions, shapes, ufuncs
from to_static.ir.primitives.shapes import size_of
from to_static.ir.text.dump import dumped

# Rough counts of vector work: the least that repays waking other threads, and what one tile's widest array holds.
LEAST_WORK = 200_000
TILE_ELEMENTS, _LARGEST_TILE = 1 << 14, 1 << 19
# A product packs its right factor again for each tile, so tiles with one are taller.
MATMUL_TILE_ROWS, LARGEST_REPACKED = 128, 1 << 17
_MOST_BLAS_ROWS = 256
_UNKNOWN_SIZE = 512
_WRITES = indexing.update, effects.store
# Less work than this, which needs nothing of a group, would only make its one function longer.
_LEAST_UNCONNECTED_WORK = 1 << 12
# How far a group looks for more members. Without an end, the search is quadratic in a long program.
_MOST_PASSED_OVER = 1024


def _elements(value: Value) -> int:
    return math.prod(_UNKNOWN_SIZE if size is None else size for size in value.type.shape)


def _work(op: Operation) -> int:
    if op.primitive is convolution.conv:
        kernel = op.operands[1]
        return _elements(op.results[0]) * _elements(kernel) // (8 * (kernel.type.shape[3] or _UNKNOWN_SIZE))
    if op.primitive is linalg.matmul:
        return _elements(op.operands[0]) * max((op.operands[1].type.shape[-1] or _UNKNOWN_SIZE) // 8, 1)
    size = max(map(_elements, op.operands[1:2] if op.primitive.kind is Kind.WRITE else op.results))
    size = (
        size
        if op.primitive is indexing.gather or op.primitive.kind is Kind.WRITE
        else max(size, _elements(op.operands[0]))
    )
    return 0 if op.primitive.kind is Kind.VIEW else size * (4 if op.primitive.is_costly else 1)


def _rows(value: Value) -> tuple[Value | tuple[Value, int] | None, int]:
    """The leading size, as a symbol (None if it is static) times a factor."""
    size = value.sizes[0]
    if isinstance(size, int):
        return None, size
    if isinstance(size, Value) and (factors := size.made_by(elementwise.mul)):
        symbol, factor = map(size_of, factors)
        if isinstance(factor, int) and factor > 0 and not isinstance(symbol, int):
            return symbol, factor
    return size, 1


def _row_operands(op: Operation) -> list[int] | None:
    """Which operands are cut into rows along with the result, or None if the operation mixes rows."""
    primitive = op.primitive
    if op.regions or op.primitive.is_ordered or len(op.results) != 1 or not op.operands or not is_lowered(op):
        return None
    result, first = op.results[0], op.operands[0]
    if primitive is reductions.reduce:
        return [0] if 0 not in op.attributes["axes"] or _elements(result) <= TILE_ELEMENTS // 4 else None
    if primitive is indexing.scatter:
        is_small = (result.type.size or TILE_ELEMENTS) <= TILE_ELEMENTS // 4 and op.operands[2].ndim
        # NumPy's own order loses so much in single precision that another would show.
        may_reorder = result.dtype != FLOAT32 or (op.location is not None and op.location.is_backward)
        return list(range(1, len(op.operands))) if is_small and may_reorder and op.attributes["mode"] == "add" else None
    if primitive is indexing.gather:
        return list(range(1, len(op.operands))) if op.operands[1].ndim else None
    if not result.ndim or primitive.kind is Kind.LIST:
        return None
    if op.primitive.elementwise or primitive is shapes.broadcast:
        cut = [k for k, x in enumerate(op.operands) if x.ndim == result.ndim and x.sizes[0] != 1]
        return cut if primitive is not shapes.broadcast or not cut or first.sizes[0] == result.sizes[0] else None
    if primitive is ufuncs.ufunc:
        return list(range(len(op.operands)))
    if primitive is linalg.matmul:
        # With few rows and a large factor, it is better shared out by columns.
        has_few_rows = (first.type.shape[0] or _UNKNOWN_SIZE) <= MATMUL_TILE_ROWS
        is_wide = has_few_rows and _elements(op.operands[1]) > LARGEST_REPACKED
        return [0, 1] if result.ndim > 2 else None if is_wide or is_symmetric(op) else [0]
    if primitive is convolution.conv:
        # One that gives a kernel's gradient has few rows, and shares out its own work.
        return [0] if _elements(result) >= 4 * _elements(op.operands[1]) else None
    if primitive is shapes.concat:
        return list(range(1, len(op.operands))) if op.attributes["axis"] else None
    if primitive in (indexing.read, indexing.update) and op.attributes["spec"][0] == ":":
        return [0] if primitive is indexing.read else [0, 1]
    if primitive is shapes.transpose:
        return [0] if op.attributes["axes"][0] == 0 else None
    keeps_rows = (primitive is shapes.reshape and first.ndim) or (primitive is reductions.scan and result.ndim > 1)
    return [0] if keeps_rows else None


def _product_rows(op: Operation) -> int:
    """Large products are quickest with tall tiles, as many for each core, however many threads may run."""
    rows, sizes = op.operands[0].type.shape[0], op.operands[1].type.least_shape
    if rows is None or min(sizes) < LEAST_BLAS_SIZE_IN_TILE:
        return MATMUL_TILE_ROWS
    cores = os.cpu_count() or 1
    return max(-(-rows // (-(-rows // (cores * _MOST_BLAS_ROWS)) * cores)), MATMUL_TILE_ROWS)


def _is_partial(op: Operation) -> bool:
    return op.primitive is indexing.scatter or (op.primitive is reductions.reduce and 0 in op.attributes["axes"])


class _Group:
    def __init__(self) -> None:
        self.ops: dict[Operation, list[int]] = {}
        self.rows: set[Value] = set()
        # The leading sizes are all multiples of `symbol` times `unit`.
        self.symbol: Value | tuple[Value, int] | None = None
        self.unit = 0
        self.largest: Value | None = None

    def add(self, op: Operation) -> bool:
        cut = _row_operands(op)
        if cut is None or any(x in self.rows and k not in cut for k, x in enumerate(op.operands)):
            return False
        is_connected = any(value in self.rows for value in op.operands)
        # A view of an outside array is free wherever it is, and a write to one would copy all of it.
        if (op.primitive.kind is Kind.VIEW or op.primitive is indexing.update) and op.operands[0] not in self.rows:
            return False
        values = [*(op.operands[k] for k in cut), *([] if _is_partial(op) else op.results)]
        symbols = {_rows(value)[0] for value in values} | ({self.symbol} if self.ops else set())
        unit = math.gcd(self.unit, *(_rows(value)[1] for value in values))
        if len(symbols) > 1 or not unit or (symbols == {None} and unit < 2):
            return False
        # A large array must not get the few, huge tiles of a small one.
        largest = max([self.largest, *values], key=lambda x: 0 if x is None else _elements(x))
        if largest is not None and unit < _rows(largest)[1] and _elements(largest) > unit * _LARGEST_TILE:
            return False
        least_work = _LEAST_UNCONNECTED_WORK if self.ops else TILE_ELEMENTS
        if not is_connected and (unit < self.unit or _work(op) < least_work):
            return False
        self.symbol, self.unit, self.largest, self.ops[op] = symbols.pop(), unit, largest, cut
        self.rows.update([] if _is_partial(op) else op.results)
        return True

    def drop_early(self, homes: dict[Value, Operation | None]) -> list[Operation]:
        """Give up the cheap work that needs nothing else here, and that a later loop would do on the way."""
        early: dict[Operation, None] = {}
        for op in self.ops:
            home, inputs = homes.get(op.results[0]), (x.producer for x in op.operands if x in self.rows)
            is_for_later = (
                home is not None and home not in self.ops and (home.primitive.elementwise or home.primitive in _WRITES)
            )
            if is_for_later and op.primitive.is_cheap and all(source in early for source in inputs):
                early[op] = None
        kept = [op for op in self.ops if op not in early]
        # What stays must not need any of it.
        if not kept or any(x.producer in early for op in kept for x in op.operands):
            return []
        for op in early:
            del self.ops[op]
            self.rows.remove(op.results[0])
        return list(early)

    def could_yield_to(self, op: Operation) -> bool:
        """Whether an operation that does not fit this group may start the next."""
        return bool(self.ops) and _Group().add(op)


def _is_one_fill(group: _Group, homes: dict[Value, Operation | None]) -> bool:
    """Whether all of it would be fused into loops that share themselves among the threads."""
    computed = [op.results[0] for op in group.ops if op.primitive.kind is not Kind.VIEW]
    loops = {homes.get(value) for value in computed}
    is_static = all(value.type.size is not None for value in computed)
    return all(op and (op.primitive in _WRITES or (op.primitive.elementwise and is_static)) for op in loops)


class _Tiler(Replay):
    def block(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        self.mapping.update(zip(block.arguments, arguments))
        users, stretch = block.users(), list[Operation]()
        homes = functools.cache(functools.partial(homes_of, block))
        for item in [*block.ops, None]:
            if item and not item.regions and (not item.primitive.is_ordered or item.primitive is effects.check):
                stretch.append(item)
                continue
            # Nothing moves across any other effect, or a region.
            while stretch:
                stretch = self.first_group(stretch, users, homes, allows_dynamic=block.owner is None)
            if item is not None:
                self.step(item)
        return [self[value] for value in block.yields]

    def first_group(
        self,
        stretch: list[Operation],
        users: dict[Value, list[Operation | None]],
        homes: Callable[[], dict[Value, Operation | None]],
        allows_dynamic: bool,
    ) -> list[Operation]:
        """Emit one group and whatever does not depend on it. Returns the rest."""
        sizes = (value.type.size or 0 for op in stretch for value in op.operands + op.results)
        if not allows_dynamic and all(size < TILE_ELEMENTS for size in sizes):
            for op in stretch:
                self.step(op)
            return []
        group, waiting, later = _Group(), set[Value](), list[Operation]()
        for position, op in enumerate(stretch):
            is_allowed = allows_dynamic or all(value.type.size is not None for value in op.operands + op.results)
            is_ready = waiting.isdisjoint(op.operands)
            if is_ready and is_allowed and group.add(op):
                waiting.update(op.results if _is_partial(op) else [])
            elif is_ready and group.rows.isdisjoint(op.operands) and not (is_allowed and group.could_yield_to(op)):
                self.step(op)
            elif op.primitive.is_ordered or len(later) > _MOST_PASSED_OVER:
                # A check guards what follows it, so if it must wait, so must the rest.
                later += stretch[position:]
                break
            else:
                waiting.update(op.results)
                later.append(op)
        later[:0] = group.drop_early(homes()) if group.ops else []
        leaving = [op for op in group.ops if any(user not in group.ops for user in users.get(op.results[0], []))]
        if sum(map(_work, group.ops)) < LEAST_WORK or _is_one_fill(group, homes()):
            for op in group.ops:
                self.step(op)
        else:
            self.emit(group, leaving, homes())
        return later

    def tile_size(self, group: _Group, units: ops.Index) -> ops.Index:
        """How many units of rows one tile takes."""
        operands = (op.operands[k] for op, cut in group.ops.items() for k in cut)
        arrays = [self[operand] for operand in operands if operand not in group.rows]
        width: ops.Index = 1
        for x in (x for x in group.rows if None not in x.type.shape[1:]):
            width = max(width, _elements(x) // (x.type.shape[0] or _UNKNOWN_SIZE) * _rows(x)[1] // group.unit)
        for x in arrays:
            width = ops.larger(width, ops.settled(ops.size(x) // ops.larger(units, 1)))
        wanted = ops.larger(ops.settled(TILE_ELEMENTS // width), 1)
        for op in group.ops:
            if op.primitive is linalg.matmul and op.results[0].ndim == 2 and op.results[0].type.shape[1] != 1:
                tall: ops.Index = max(_product_rows(op) * group.unit // _rows(op.results[0])[1], 1)
                tall = ops.smaller(tall, ops.settled(_elements(op.operands[1]) * 8 // width))
                wanted = ops.larger(wanted, ops.smaller(tall, ops.settled((units + 1) // 2)))
        if isinstance(units, int) and isinstance(wanted, int):
            wanted = min(wanted, (units + 1) // 2)
            # A size that divides the rows keeps every shape in the tile static.
            wanted = next((size for size in range(wanted, wanted // 2, -1) if units % size == 0), wanted)
        return wanted

    def emit(self, group: _Group, leaving: list[Operation], fused: Container[Value]) -> None:
        symbol = group.symbol
        whole = (
            1 if symbol is None else ops.dim(self[symbol[0]], symbol[1]) if isinstance(symbol, tuple) else self[symbol]
        )
        units = ops.settled(whole * group.unit)
        size = self.tile_size(group, units)
        count = ops.settled((units + size - 1) // size)
        body, inner = Block(), Replay(self.builder)
        tile = body.add_argument(ArrayType(INT64))
        with self.builder.inside(body):
            start = tile * size
            length = size if isinstance(count, int) and count * size == units else ops.smaller(size, units - start)

            def span(value: Value) -> tuple[Value, ops.Index, int]:
                factor = _rows(value)[1] // group.unit
                return start * factor, ops.settled(length * factor), 1

            @functools.cache
            def rows_of(value: Value) -> Value:
                """What was never written out is computed here, and not written out for the tiles."""
                op = value.producer
                cut = (_row_operands(op) if op and value in fused and op.primitive.elementwise else None) or []
                if op is None or {op.operands[k].sizes[0] for k in cut} != {value.sizes[0]}:
                    return ops.read(self[value], [span(value)])
                parts = [rows_of(x) if k in cut else self[x] for k, x in enumerate(op.operands)]
                return self.builder.add(op.primitive, parts, op.attributes)[0]

            for op, cut in group.ops.items():
                operands = [inner[x] if x in group.rows else self[x] for x in op.operands]
                for k in cut:
                    if op.operands[k] not in group.rows:
                        operands[k] = rows_of(op.operands[k])
                if op.primitive is indexing.scatter:
                    operands[0] = ops.zeros_like(operands[0])
                if op.primitive in (shapes.reshape, shapes.broadcast):
                    operands[1] = ops.as_value(span(op.results[0])[1])
                self.builder.location = op.location
                inner.mapping[op.results[0]] = self.builder.add(op.primitive, operands, op.attributes)[0]
            # Each result is followed by the row of the whole at which it goes.
            for op in leaving:
                part = inner[op.results[0]]
                body.yields += [ops.expand_dims(part, [0]), tile] if _is_partial(op) else [part, span(op.results[0])[0]]
        # The original operations give the results their shapes. Nothing else uses them, so they are removed.
        for op in group.ops:
            self.step(op)
        wholes = [[*[count] * _is_partial(op), *ops.shape(self[op.results[0]])] for op in leaving]
        numbers = [count, *(n for shape in wholes for n in shape)]
        node = self.builder.append(tiles, list(map(ops.as_value, numbers)), {}, [body])
        for op, shape in zip(leaving, wholes):
            known = tuple(n if isinstance(n, int) else None for n in shape)
            result = node.add_result(ArrayType(op.results[0].dtype, known))
            result = ops.reshape(result, shape)
            result = ops.reduce(op.attributes["mode"], result, [0]) if _is_partial(op) else result
            self.mapping[op.results[0]] = self[op.operands[0]] + result if op.primitive is indexing.scatter else result


@dumped
def tiled(program: Program) -> Program:
    values = (value for op in program.block.walk() for value in op.operands + op.results)
    if all(value.type.size is not None and value.type.size < TILE_ELEMENTS for value in values):
        return program
    return remove_dead_code(_Tiler(Builder(Program(program.name))).program(program))
