"""Sorting, heaps and bisection, traced like users' code. Ties break, and a heap lies, as in Python."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from to_static.python_api.language.comparisons import require_ordered
from to_static.python_api.language.positions import in_range, item_at, put_at
from to_static.tracing import Role, declare
from to_static.tracing.protocol import T

declare(__name__, Role.TRACED)

Key = Callable[[Any], Any] | None


def ranking(scores: Sequence[Any], reverse: bool) -> list[int]:
    """The positions of the scores in stable order, by merging ever longer runs."""
    count, order, waiting = len(scores), [], []
    for position in range(count):
        require_ordered(item_at(scores, position))
        order.append(position)
        waiting.append(position)

    def precedes(later: int, earlier: int) -> bool:
        first, second = item_at(scores, earlier), item_at(scores, later)
        return first < second if reverse else second < first

    width = 1
    while in_range(width) < count:
        for start in range(0, count - width, 2 * width):
            right, end = in_range(start) + width, min(start + 2 * width, count)
            if precedes(item_at(order, right), item_at(order, right - 1)):
                for position in range(start, right):
                    put_at(waiting, position, item_at(order, position))
                left = start
                while left < start + width:
                    free = in_range(left) + in_range(right) - start - width
                    earlier, later = item_at(waiting, left), item_at(order, min(right, end - 1))
                    # By arithmetic, since a branch on the data would be mispredicted half of the time.
                    takes_later = int(right < end and bool(precedes(later, earlier)))
                    put_at(order, free, earlier + (in_range(later) - in_range(earlier)) * takes_later)
                    left, right = left + 1 - takes_later, right + takes_later
        width *= 2
    return order


def sorted_(items: Sequence[T], scores: Sequence[Any], reverse: bool) -> list[T]:
    return [item_at(items, position) for position in ranking(scores, reverse)]


def _rise(heap: list[Any], item: Any, position: int, top: int) -> None:
    """Store the item where it belongs on the way from a free position up to `top`."""
    while in_range(position) > top:
        parent = item_at(heap, (position - 1) >> 1)
        if not item < parent:
            break
        put_at(heap, position, parent)
        position = (position - 1) >> 1
    put_at(heap, position, item)


def _sink(heap: list[Any], item: Any, top: int) -> None:
    """The free position at `top` moves down to a leaf by the smaller children, from where the item rises."""
    position, count = top, len(heap)
    while 2 * in_range(position) + 1 < count:
        child = 2 * in_range(position) + 1
        if child + 1 < count:
            child += not item_at(heap, child) < item_at(heap, child + 1)
        put_at(heap, position, item_at(heap, child))
        position = child
    _rise(heap, item, position, top)


def heappush(heap: list[T], item: T) -> None:
    heap.append(item)
    _rise(heap, item, len(heap) - 1, 0)


def heappop(heap: list[T]) -> T:
    if not heap:
        raise IndexError("index out of range")
    least, last = heap[0], heap.pop()
    if heap:
        _sink(heap, last, 0)
    return least


def heapreplace(heap: list[T], item: T) -> T:
    if not heap:
        raise IndexError("index out of range")
    least = heap[0]
    _sink(heap, item, 0)
    return least


def heappushpop(heap: list[Any], item: Any) -> object:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: list[T]) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, heap[top], top)


def nsmallest(n: int, iterable: Iterable[Any], key: Key = None) -> list[object]:
    return sorted(iterable, key=key)[: max(n, 0)]


def nlargest(n: int, iterable: Iterable[Any], key: Key = None) -> list[object]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def _bisect(a: Sequence[Any], x: Any, lo: int, hi: int | None, key: Key, is_left: bool) -> int:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    low, high = int(lo), len(a) if hi is None or hi == -1 else int(hi)
    while low < high:
        middle = (low + high) >> 1
        score = a[middle] if key is None else key(a[middle])
        if score < x if is_left else not x < score:
            low = middle + 1
        else:
            high = middle
    return low


def bisect_left(a: Sequence[Any], x: object, lo: int = 0, hi: int | None = None, *, key: Key = None) -> int:
    return _bisect(a, x, lo, hi, key, True)


def bisect_right(a: Sequence[Any], x: object, lo: int = 0, hi: int | None = None, *, key: Key = None) -> int:
    return _bisect(a, x, lo, hi, key, False)


def insort_left(a: list[Any], x: object, lo: int = 0, hi: int | None = None, *, key: Key = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, True), x)


def insort_right(a: list[Any], x: object, lo: int = 0, hi: int | None = None, *, key: Key = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, False), x)
