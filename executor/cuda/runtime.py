"""What a running program needs of CuPy: arrays, compiled kernels, and the record of a failed check."""

import functools
import hashlib
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from to_static.executor import disk_cache
from to_static.ir import Operation, at_location
from to_static.ir.devices import uploaded
from to_static.ir.text import dump
from to_static.ir.types import is_float

# As on the CPU, a value that is computed twice must equal itself, so products and sums are not contracted.
OPTIONS = ("--std=c++17", "--fmad=false")
_STATUS_WORDS = 32
# The one handle that CUDA gives every thread's own default stream.
_PER_THREAD_STREAM = 2
MOST_STREAMS = 32

State = TypeVar("State")


def cupy() -> Any:
    return sys.modules["cupy"]


class PerStream(Generic[State]):
    """What outlasts a call on the device, once for each stream.

    One stream does not wait for what another has queued, and CuPy's pool hands freed memory straight back to the stream
    that allocated it. So no stream may read what another one made.
    """

    def __init__(self, make: Callable[[], State]) -> None:
        self._make, self._lock = make, threading.Lock()
        self._states: dict[tuple[int, int | None], State] = {}

    def current(self) -> State:
        handle = cupy().cuda.get_current_stream().ptr
        key = handle, threading.get_ident() if handle == _PER_THREAD_STREAM else None
        with self._lock:
            state = self._states.pop(key) if key in self._states else self._make()
            if len(self._states) == MOST_STREAMS:
                del self._states[next(iter(self._states))]
            return self._states.setdefault(key, state)


class Held:
    """A value on the device. `array` is in C order; a reshape shares it, and only `shape` differs."""

    __slots__ = ("array", "shape", "is_ours")

    def __init__(self, array: Any, shape: Sequence[int] | None = None, is_ours: bool = True) -> None:
        self.array = array
        self.shape = array.shape if shape is None else tuple(shape)
        self.is_ours = is_ours

    def shaped(self) -> Any:
        return self.array if self.array.shape == self.shape else self.array.reshape(self.shape)


def held(item: Any) -> Held:
    """Uploading does not make the host wait."""
    return item if type(item) is Held else Held(uploaded(item))


def _references(items: list[Any], position: int) -> tuple[int, int]:
    return sys.getrefcount(items[position]), sys.getrefcount(items[position].array)


_ONE_OWNER = _references([Held(object(), ())], 0)


def owned(items: list[Any], position: int) -> Held:
    """The item in memory that nothing else reads: its own if only `items` reaches it, or else a copy."""
    if type(items[position]) is not Held:
        return held(items[position])
    if _references(items, position) == _ONE_OWNER and items[position].is_ours:
        return items[position]
    return Held(items[position].array.copy(), items[position].shape)


def downloaded(item: Any) -> Any:
    if isinstance(item, list):
        return [None if part is None else downloaded(part) for part in item]
    if type(item) is not Held:
        return item
    status().wait()
    return item.shaped().get()[()]


class FailedCheck(BaseException):
    """Carries an error past the handlers that would blame the line at which the host noticed it."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Status:
    """A kernel whose check fails notes that here. The host looks only when it has to wait anyway."""

    def __init__(self) -> None:
        self._streams = PerStream(lambda: cupy().zeros(_STATUS_WORDS, np.int64))
        self._words: Any = None
        self._pending: dict[int, Operation] = {}

    def pointer(self, checks: dict[int, Operation]) -> int:
        if not self._pending:
            self._words = self._streams.current()
        self._pending.update(checks)
        return self._words.data.ptr

    def wait(self) -> None:
        if not self._pending:
            return
        checks, self._pending, words = self._pending, {}, self._words.get()
        if words[0]:
            self._words.fill(0)
            op = checks[int(words[0])]
            pairs = zip(words[1:], op.operands[1:])
            arguments = [(word.view(np.float64) if is_float(x.dtype) else word).astype(x.dtype) for word, x in pairs]
            try:
                op.primitive.kernel(False, *arguments, **op.attributes)
            except Exception as error:
                raise FailedCheck(at_location(error, op.location)) from None


class _Thread(threading.local):
    def __init__(self) -> None:
        self.statuses: dict[int, Status] = {}
        self.device = 0


thread = _Thread()


def status() -> Status:
    return thread.statuses.get(thread.device) or thread.statuses.setdefault(thread.device, Status())


def source_of(body: str, word_count: int, in_table: bool) -> str:
    """A kernel gets its words by value or, in a graph, from a table that is filled before each replay."""
    parameter = "const Arguments *__restrict__ table" if in_table else "const Arguments arguments"
    lines = _prelude(), f"struct Arguments {{ i64 word[{max(word_count, 1)}]; }};"
    opening = f'extern "C" __global__ void fused({parameter}) {{' + "\nconst Arguments &arguments = *table;" * in_table
    return "\n".join([*lines, opening, body, "}", ""])


@functools.cache
def _prelude() -> str:
    return Path(__file__).with_name("prelude.cuh").read_text()


@functools.cache
def _packing(word_count: int) -> np.dtype:
    return np.dtype([("word", np.int64, (word_count,))])


def by_value(words: Sequence[int]) -> np.ndarray:
    """CuPy passes a NumPy array of one structured element as a C struct."""
    return np.array(words or [0], np.int64).view(_packing(len(words) or 1))


@functools.lru_cache(maxsize=4096)
def compiled(source: str, module: Any, device: int) -> Any:
    """A RawKernel. `RawKernel(source)` itself would compile with `-ftz=true`, and turn denormal floats into zero."""
    dump.show("cuda", "one kernel", source)
    version, capability = module.cuda.nvrtc.getVersion(), module.cuda.Device(device).compute_capability
    key = f"cuda {version} {capability} {OPTIONS}\n{source}"
    if (code := disk_cache.load(key)) is None:
        disk_cache.store(key, code := module.cuda.compiler.compile_using_nvrtc(source, OPTIONS)[0])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, hashlib.sha256(code).hexdigest() + ".cubin")
        # CuPy drops the last byte of what NVRTC gives, which is a zero.
        path.write_bytes(code + b"\0")
        return module.RawModule(path=str(path)).get_function("fused")
