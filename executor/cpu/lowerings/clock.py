"""Counts the cycles that native code spends on each line, for a profile."""

import ctypes
from collections.abc import Callable, Hashable

from to_static.executor.cpu.llvm.code import Code
from to_static.executor.cpu.runtime import jit
from to_static.ir import Location, Operation


def _now(code: Code) -> str:
    if jit.target().is_arm:
        # Only the kernel may read Arm's count of cycles, and LLVM has no intrinsic for the timer that others may.
        return code.let('call i64 asm sideeffect "mrs $0, cntvct_el0", "=r"()')
    return code.call("i64", "llvm.readcyclecounter")


class Clock:
    """Operations with one key share a counter. Every thread adds to it."""

    def __init__(self, key: Callable[[Operation], Hashable], can_stop: bool = False) -> None:
        self.key, self.can_stop = key, can_stop
        self.counters: dict[Hashable, int] = {}
        self.library: jit.Library | None = None

    def start(self, code: Code) -> str:
        """The slot for the time of this function's last tick."""
        return code.variable("i64", _now(code))

    def tick(self, code: Code, slot: str, op: Operation | None) -> None:
        """Charge the time since the last tick to `op`, or to nothing."""
        now = _now(code)
        if op is not None:
            counter = code.offset("@cycles", "i64", self.counters.setdefault(self.key(op), len(self.counters)))
            code.let(f"atomicrmw add ptr {counter}, i64 {code.sub(now, code.load('i64', slot))} monotonic")
        code.store("i64", now, slot)
        if self.can_stop:
            code.leave_if(code.compare("ne", code.let("load volatile i64, ptr @stop"), 0), "out_of_memory")

    def stop(self) -> None:
        """From another thread. The run ends at its next tick, with a MemoryError."""
        assert self.library is not None
        ctypes.c_int64.from_address(self.library.address("stop")).value = 1

    def definition(self) -> str:
        return f"@cycles = global [{len(self.counters) + 1} x i64] zeroinitializer\n@stop = global i64 0"

    def by_location(self) -> dict[Location, float]:
        """The counts, where the keys are locations."""
        assert self.library is not None
        counts = (ctypes.c_int64 * len(self.counters)).from_address(self.library.address("cycles"))
        return {key: count for key, count in zip(self.counters, counts) if isinstance(key, Location) and count}
