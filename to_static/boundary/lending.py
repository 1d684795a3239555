"""Host calls that may write to the arrays that they are given, or keep them. They get copies, which are watched."""

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.boundary.host import call_on_host
from to_static.boundary.running import calls
from to_static.boundary.trace import current_trace
from to_static.ir import ConversionError, Location, Value, at_location, ops
from to_static.tracing import Arguments, Function, Keywords, Objects, Record, Slot, branch, family_of
from to_static.tracing.scalars import StandIn, number_value, scalar

# The key, among a run's objects, of the arrays that host calls have kept, each with the bytes that it had.
KEPT = "kept"
_ADVICE = "Give that call a `.copy()` of the array."
_BYTES = np.ndarray.tobytes
# Each array has a bit that says whether it was changed. Those from this one on share it.
_LAST_FLAG = 60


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


def _unfollowed_write(name: str) -> ConversionError:
    cause = f"`{name}` wrote to an array in a way that cannot be followed"
    return ConversionError(cause, "Have the function write to a `.copy()` of the array, and return that.")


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


def _changes(arrays: Sequence[np.ndarray], before: Sequence[bytes]) -> int:
    return sum({1 << min(k, _LAST_FLAG) for k, data in enumerate(before) if arrays[k].tobytes() != data})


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
    why: str = "",
) -> Any:
    """`arrays` are among the arguments. Without `may_keep`, the function is known to write to them."""
    trace, arrays = current_trace(), list({id(array): array for array in arrays}.values())
    records = {id(array): array.record for array in arrays}
    # Taking back an array that was probably only read would cost it its gradient.
    returned = arrays if writes and not (may_keep and tape.mode.follows_arrays) else []
    exposure = trace.outside.exposure
    probes = exposure.probes if exposure.is_verified and may_keep and writes else None

    def watch_state(objects: Objects, call: Function, given: Arguments) -> object:
        if probes is None or probes.read is None:
            return call(*given)
        before = probes.read(objects)
        try:
            return call(*given)
        finally:
            after = probes.read(objects)
            if len(after) != len(before) or any(map(operator.is_not, after, before)):
                cause = f"`{name}` runs in Python, and changed a variable that the static function uses too"
                raise ConversionError(cause, "Call it outside the static function.")

    if not arrays:
        watcher = (watch_state, ()) if probes else None
        return call_on_host(function, arguments, keywords, sample, name=name, pure=pure, watcher=watcher, why=why)

    def watch(objects: Objects, call: Function, given: Arguments, *lent: np.ndarray) -> object:
        before, counts, has_failed = list(map(_BYTES, lent)), list(map(sys.getrefcount, lent)), True
        try:
            result, has_failed = watch_state(objects, call, given), False
        finally:
            is_changed = list(map(_BYTES, lent)) != before
            if is_changed and (has_failed or not returned):
                raise _unfollowed_write(name)
        changes = _changes(lent, before) if is_changed else 0
        if has_kept := may_keep and (now := list(map(sys.getrefcount, lent))) != counts:
            kept = [k for k, count in enumerate(counts) if now[k] > count]
            _note_kept([lent[k] for k in kept if is_used(arrays[k])])
            has_kept = bool(kept)
        return None if sample is None else result, changes * 2 + has_kept, *lent[: len(returned)]

    def watch_one(objects: Objects, call: Function, given: Arguments, lent: np.ndarray) -> object:
        """As `watch`, in half the time."""
        before, count = lent.tobytes(), sys.getrefcount(lent)
        try:
            result = watch_state(objects, call, given)
        except BaseException:
            if lent.tobytes() != before:
                raise _unfollowed_write(name) from None
            raise
        if (is_changed := lent.tobytes() != before) and not returned:
            raise _unfollowed_write(name)
        if (has_kept := may_keep and sys.getrefcount(lent) > count) and is_used(arrays[0]):
            _note_kept([lent])
        return (None if sample is None else result, is_changed * 2 + has_kept, lent)[: 2 + len(returned)]

    def is_used(array: Lendable) -> bool:
        """Whether the program or its caller could notice a write to the copy that the host keeps."""
        record = records[id(array)]
        return bool(record.source or record.aliases or record.birth < loop_start or record.last_read > lent_at)

    form = sample, 0, *(np.zeros((1,) * len(array.sizes), array.dtype) for array in returned)
    watching: Function = watch_one if len(arrays) == 1 else watch
    result, flags, *contents = call_on_host(
        function, arguments, keywords, form, name=name, pure=pure, watcher=(watching, arrays), why=why
    )
    for position, (array, new) in enumerate(zip(returned, contents)):
        is_changed = ops.ne(flags.value & (2 << min(position, _LAST_FLAG)), 0)
        value = ops.reshape(new.value, array.sizes)
        branch(is_changed, lambda array=array, value=value: array.assign(value), lambda: None)  # type: ignore[misc]
    lent_at, loop_start = trace.journal.now(), trace.open_loops[-1].start if trace.open_loops else 0
    if may_keep and arrays:
        trace.journal.write(
            Slot(trace, "has_lent"), 0, scalar(number_value(trace.has_lent) | ops.ne(flags.value & 1, 0), True)
        )
        trace.heap.before_lent_write = lambda: ops.check(~number_value(trace.has_lent), _kept_and_written, "")
        for array in arrays:
            array.record.is_lent = True
    return result
