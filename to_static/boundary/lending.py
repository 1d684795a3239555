"""Host calls that may write to the arrays that they are given, or keep them. They get copies, which are watched."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.boundary.host import call_on_host
from to_static.boundary.running import calls
from to_static.boundary.trace import current_trace
from to_static.ir import ConversionError, Location, Value, at_location, ops
from to_static.tracing import Arguments, Keywords, Objects, Record, Slot, Thunk, branch, family_of
from to_static.tracing.scalars import StandIn, number_value, scalar

# The key, among a run's objects, of the arrays that host calls have kept, each with the bytes that it had.
KEPT = "kept"
_ADVICE = "Give that call a `.copy()` of the array."


class Lendable(StandIn):
    """A stand-in for which a host call gets an ndarray."""

    __slots__ = ()

    @property
    def sizes(self) -> Sequence[ops.Index]:
        raise NotImplementedError

    @property
    def record(self) -> Record:
        return current_trace().heap.record(family_of(self).memory(self))

    def assign(self, value: Value) -> None:
        raise NotImplementedError


def _kept_and_written(_: str = "") -> ConversionError:
    return ConversionError("an array is changed while an object of a library refers to it too", _ADVICE)


def verify_kept(objects: Objects, location: Location | None = None) -> None:
    if any(array.tobytes() != data for array, data in objects.get(KEPT, ())):
        raise at_location(_kept_and_written(), location)


def _note_kept(arrays: list[np.ndarray]) -> None:
    kept = calls.objects.setdefault(KEPT, [])
    for array in arrays:
        kept.append((array, array.tobytes()))
        # At each doubling, let go of those that nothing else refers to.
        if len(kept) > 8 and len(kept).bit_count() == 1:
            verify_kept(calls.objects)
            alone = _references([(np.empty(0), b"")])[0]
            kept[:] = [entry for entry, count in zip(kept, _references(kept)) if count > alone]


def _references(entries: Sequence[tuple[np.ndarray, bytes]]) -> list[int]:
    return [sys.getrefcount(entry[0]) for entry in entries]


def call_lending(
    function: object,
    arguments: Arguments,
    keywords: Keywords,
    sample: object,
    arrays: Sequence[Lendable],
    *,
    name: str,
    may_keep: bool = False,
    writes: bool = True,
    pure: bool = False,
) -> Any:
    """`arrays` are among the arguments. Without `may_keep`, the function is known to write to them."""
    trace, arrays = current_trace(), list({id(array): array for array in arrays}.values())
    records = {id(array): array.record for array in arrays}
    # Taking back an array that was probably only read would cost it its gradient.
    returned = arrays if writes and not (may_keep and tape.mode.follows_arrays) else []
    outside_state = trace.outside.exposure.state if trace.outside.exposure.is_verified and may_keep and writes else None

    def watch(call: Thunk, given: tuple[np.ndarray, ...]) -> object:
        before = [(array, array.tobytes()) for array in given]
        counts, state = _references(before), outside_state(calls.objects) if outside_state else []
        has_failed = True
        try:
            result, has_failed = call(), False
        finally:
            changed = tuple(array.tobytes() != data for array, data in before)
            if any(changed) and (has_failed or not returned):
                cause = f"`{name}` wrote to an array in a way that cannot be followed"
                raise ConversionError(cause, "Have the function write to a `.copy()` of the array, and return that.")
            if outside_state and list(map(id, outside_state(calls.objects))) != list(map(id, state)):
                cause = f"`{name}` runs in Python, and changed a variable that the static function uses too"
                raise ConversionError(cause, "Call it outside the static function.")
        kept = [entry[0] for entry, old, new in zip(before, counts, _references(before)) if may_keep and new > old]
        _note_kept([array for array, staged in zip(given, arrays) if any(array is k for k in kept) and is_used(staged)])
        return None if sample is None else result, given[: len(returned)], changed[: len(returned)], bool(kept)

    def is_used(array: Lendable) -> bool:
        """Whether the program or its caller could notice a write to the copy that the host keeps."""
        record = records[id(array)]
        return bool(record.source or record.aliases or record.birth < loop_start or record.last_read > lent_at)

    likes = tuple(np.zeros((1,) * len(array.sizes), array.dtype) for array in returned)
    form = sample, likes, (False,) * len(returned), False
    watched = call_on_host(function, arguments, keywords, form, name=name, pure=pure, watcher=(watch, tuple(arrays)))
    result, contents, changes, has_kept = watched
    for array, new, is_changed in zip(returned, contents, changes):
        value = ops.reshape(new.value, array.sizes)
        branch(is_changed.value, lambda array=array, value=value: array.assign(value), lambda: None)  # type: ignore[misc]
    lent_at, loop_start = trace.journal.now(), trace.open_loops[-1].start if trace.open_loops else 0
    if may_keep and arrays:
        trace.journal.write(Slot(trace, "has_lent"), 0, scalar(number_value(trace.has_lent) | has_kept.value, True))
        trace.heap.before_lent_write = lambda: ops.check(~number_value(trace.has_lent), _kept_and_written, "")
        for array in arrays:
            array.record.is_lent = True
    return result
