"""`np.ndindex`, `np.ndenumerate` and `itertools`, as iterators whose loops can be staged.

If a trace that uses one of these is refused, the function is traced again with the library's own, step by step.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from to_static.boundary import current_trace, foreign, traced
from to_static.boundary.declarations import qualified_name
from to_static.ir import FLOAT64, INT64, Value, ops
from to_static.ir.primitives.control import UNBOUNDED
from to_static.numpy_api.arguments.conversion import Unsupported, as_array, index_of
from to_static.numpy_api.functions import indexing
from to_static.numpy_api.functions.registry import require, signature_of
from to_static.python_api.language import containers, steps
from to_static.python_api.language.nests import Level, Nest, Positions
from to_static.python_api.library import streams
from to_static.tracing import Arguments, Function, Indexed, Keywords, is_number, scalar, settle
from to_static.tracing.markers import type_of
from to_static.values import StagedArray, StagedRange, making_like
from to_static.values.arrays.staged import is_cupys
from to_static.values.iteration import Cursor, Generator, as_indexed, lazily

# With more items than this, even a short list of numbers is indexed at run time.
_MOST_TO_UNROLL = 32
_LONGEST_COMBINATION = 4


def _digits(counts: Sequence[ops.Index], number: ops.Index) -> Positions:
    digits = []
    for count in counts[:0:-1]:
        digits.append(ops.settled(number % ops.larger(count, 1)))
        number = ops.settled(number // ops.larger(count, 1))
    return [number, *digits[::-1]][: len(counts)]


def _grid(counts: Sequence[ops.Index], item_at: Callable[[Positions], object], unrolled: Iterable[bool] = ()) -> Nest:
    flags = itertools.chain(unrolled, itertools.repeat(False))
    levels = [Level(lambda _, count=count: count, flag) for count, flag in zip(counts, flags)]  # type: ignore[misc]
    require(not ops.are_known(counts) or math.prod(counts) < UNBOUNDED)
    return Nest(levels, item_at, ops.product(counts), functools.partial(_digits, counts))


def _coordinates(positions: Positions) -> tuple[object, ...]:
    return tuple(scalar(position, True) for position in positions)


def _ndindex(*shape: Any) -> Nest:
    sizes = [index_of(size) for size in (shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape)]
    for size in sizes:
        ops.check(size >= 0, ValueError, "negative dimensions are not allowed")
    return _grid(sizes, _coordinates)


def _ndenumerate(arr: object) -> Nest:
    require(isinstance(arr, StagedArray | list | tuple) or is_number(arr))
    array = as_array(arr)
    return _grid(array.sizes, lambda at: (key := _coordinates(at), indexing.get_item(array, key)))


def _pool(iterable: object) -> tuple[Indexed, bool]:
    """The items as they are now, and whether they are all numbers."""
    if isinstance(iterable, StagedArray) and iterable.sizes:
        with making_like(iterable):
            iterable = iterable.copy() if len(iterable.sizes) == 1 and not is_cupys(iterable) else iterable
    elif not isinstance(iterable, range | StagedRange | tuple):
        iterable = containers.to_list(iterable)
    pool = as_indexed(iterable)
    if pool is None:
        raise Unsupported
    return pool, isinstance(iterable, list | tuple) and all(map(is_number, iterable))


def _is_unrolled(pool: Indexed, holds_numbers: bool, total: ops.Index) -> bool:
    return pool.prefers_unrolling and not (holds_numbers and (isinstance(total, Value) or total > _MOST_TO_UNROLL))


def _product(*iterables: object, repeat: object = 1) -> Nest:
    require(type(repeat) is int and repeat >= 0)
    pools = [_pool(iterable) for iterable in iterables] * index_of(repeat)  # type: ignore[operator]
    counts = [pool.length() for pool, _ in pools]
    unrolled = [_is_unrolled(pool, holds_numbers, ops.product(counts)) for pool, holds_numbers in pools]
    return _grid(counts, lambda at: tuple(pool.item(k) for (pool, _), k in zip(pools, at)), unrolled)


def _binomial(n: ops.Index, r: int) -> ops.Index:
    """For `n` that is not negative."""
    result: ops.Index = 1
    for k in range(r):
        result = result * (n - k) // (k + 1)
    return ops.settled(result)


def _nth_combination(n: ops.Index, r: int, number: ops.Index) -> list[ops.Index]:
    """Counted from the end, its number is a sum of binomials, each the largest that fits in what is left."""
    rest, chosen = _binomial(n, r) - 1 - number, []
    for size in range(r, 0, -1):
        # The root is too small by less than `size`, and rounding may take one more.
        root = ops.plain_power(ops.cast(ops.as_value(rest), FLOAT64) * math.factorial(size), _real(1 / size))
        top = ops.settled(ops.cast(root, INT64) + size) if size > 1 else rest
        for _ in range(size + 1 if size > 1 else 0):
            top = ops.choose(_binomial(top, size) > rest, top - 1, top)
        rest = ops.settled(rest - _binomial(top, size))
        chosen.append(ops.settled(n - 1 - top))
    return chosen


def _real(number: float) -> Value:
    return ops.full([], number, FLOAT64)


def _combinations(spacing: int, iterable: object, r: Any) -> Nest:
    """Each index is at least `spacing` more than the one before. A level counts how much more than that."""
    require(type(r) is int and 0 < r <= _LONGEST_COMBINATION)
    pool, holds_numbers = _pool(iterable)
    choices = ops.larger(pool.length() - spacing * (r - 1), 0)
    total = _binomial(choices + r - 1, r)

    def item_at(gaps: Positions) -> object:
        return tuple(pool.item(ops.settled(sum(gaps[: k + 1]) + spacing * k)) for k in range(r))

    def locate(number: ops.Index) -> Positions:
        chosen = _nth_combination(choices + r - 1, r, number)
        return [ops.settled(later - earlier - 1) for earlier, later in itertools.pairwise([-1, *chosen])]

    level = Level(lambda gaps: choices - sum(gaps), _is_unrolled(pool, holds_numbers, total))
    return Nest([level] * r, item_at, total, locate)


def _permutations(iterable: object, r: Any = None) -> Nest:
    require(type(r) is int and 0 < r <= _LONGEST_COMBINATION)
    pool, holds_numbers = _pool(iterable)
    counts = [ops.larger(pool.length() - k, 0) for k in range(r)]

    def item_at(ranks: Positions) -> object:
        """Each rank counts among the items that the earlier ones have left."""
        chosen: list[ops.Index] = []
        for rank in ranks[::-1]:
            chosen = [rank, *(ops.choose(later >= rank, later + 1, later) for later in chosen)]
        return tuple(pool.item(ops.settled(index)) for index in chosen)

    return _grid(counts, item_at, [_is_unrolled(pool, holds_numbers, ops.product(counts))] * r)


def _repeat(object: object, times: object = UNBOUNDED) -> Cursor:
    count = ops.larger(index_of(times), 0)
    return Cursor(Indexed(lambda: count, lambda _: object))


def _islice(iterable: object, *bounds: object) -> object:
    require(0 < len(bounds) < 4 and all(x is None or issubclass(type_of(x), int | np.integer) for x in bounds))
    iterable = _started(iterable)
    span = slice(*bounds)
    given = zip((span.start, span.stop, span.step), (0, UNBOUNDED, 1))
    start, stop, step = (default if bound is None else index_of(bound) for bound, default in given)
    ops.check((start >= 0) & (stop >= 0), ValueError, "Indices for islice() must be None or an integer: 0 <= x.")
    ops.check(step > 0, ValueError, "Step for islice() must be a positive integer or None.")
    if isinstance(iterable, Generator):
        return traced(steps.sliced, iterable, *(scalar(ops.as_value(bound), True) for bound in (start, stop, step)))
    if (whole := as_indexed(iterable)) is None:
        raise Unsupported

    def length() -> ops.Index:
        return ops.larger(ops.settled((ops.smaller(stop, whole.length()) - start - 1) // step + 1), 0)

    return Cursor(Indexed(length, lambda k: whole.item(start + k * step), whole.may_grow, whole.prefers_unrolling))


def _started(iterable: object) -> object:
    """What may not be iterable is left to the library, which asks for an iterator at once."""
    iterable, is_array = lazily(iterable), isinstance(iterable, StagedArray) and iterable.sizes
    require(is_array or isinstance(iterable, range | StagedRange | list | tuple | Cursor | Generator))
    return iterable


def _accumulate(iterable: object, func: object = None, *, initial: object = None) -> object:
    items = _started(iterable) if initial is None else traced(streams.chained, ((initial,), _started(iterable)))
    return traced(streams.accumulated, items, func)


def _groupby(iterable: object, key: object = None) -> object:
    require(key is None and isinstance(iterable, StagedArray) and len(iterable.sizes) == 1)
    return traced(streams.grouped, iterable)


_MAKERS: dict[str, Function] = {
    "numpy.ndindex": _ndindex,
    "numpy.ndenumerate": _ndenumerate,
    "itertools.product": _product,
    "itertools.combinations": functools.partial(_combinations, 1),
    "itertools.combinations_with_replacement": functools.partial(_combinations, 0),
    "itertools.permutations": _permutations,
    "itertools.repeat": _repeat,
    "itertools.islice": _islice,
    "itertools.chain": lambda *parts: traced(streams.chained, parts),
    "itertools.chain.from_iterable": lambda parts, /: traced(streams.chained, _started(parts)),
    "itertools.pairwise": lambda iterable, /: traced(streams.pairwise, _started(iterable)),
    "itertools.accumulate": _accumulate,
    "itertools.groupby": _groupby,
    "itertools.takewhile": lambda test, iterable, /: traced(steps.taken_while, test, _started(iterable)),
    "itertools.dropwhile": lambda test, iterable, /: traced(steps.dropped_while, test, _started(iterable)),
}


def staged(function: Function, arguments: Arguments, keywords: Keywords) -> object:
    """Our iterator for this call, or None."""
    trace, make = current_trace(), _MAKERS.get(qualified_name(function))
    if make is None or trace.policy.steps_iterators or foreign.holds_foreign((arguments, keywords)):
        return None
    try:
        signature_of(make).bind(*arguments, **keywords)
    except TypeError:
        return None
    trace.staged_iterator = True
    try:
        return settle(functools.partial(make, **keywords), *arguments)
    except Unsupported:
        return None
