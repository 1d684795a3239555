"""What native code needs of NumPy's and Python's generators: where their state lies, their C functions, and locks.

No layout is assumed. Each is found in the memory of a generator whose state is known, and is None if it is not there.
"""

import ctypes
import functools
import random
import struct
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from to_static.executor.cpu.runtime import symbols
from to_static.executor.interpreter import Executable
from to_static.ir.primitives.draws import GENERATOR, LEGACY, PYTHON, generator_at

# The words of NumPy's `bitgen_t`: the state, and four functions of it.
BITGEN_WORDS = "state", "next_uint64", "next_uint32", "next_double", "next_raw"
TWISTER_WORDS = 624
# Later versions have corrected the binomial sampler that they export, and keep the old one for RandomState.
SHARES_BINOMIALS = np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0"


def _find(item: object, pattern: bytes) -> int | None:
    position = ctypes.string_at(id(item), type(item).__basicsize__).find(pattern)
    return None if position < 0 else position


def _bitgen_in(generator: object, bits: np.random.BitGenerator) -> int | None:
    return _find(generator, ctypes.string_at(bits.ctypes.bit_generator.value, 8 * len(BITGEN_WORDS)))


def _legacy_state() -> int | None:
    """A pointer to the `bitgen_t`, an int that says if a normal draw is waiting, and that draw."""
    generator = np.random.RandomState(bits := np.random.MT19937(0))
    generator.set_state({**generator.get_state(legacy=False), "has_gauss": 1, "gauss": np.pi})  # type: ignore[arg-type]
    if (bitgen := _bitgen_in(generator, bits)) is None:
        return None
    return _find(generator, struct.pack("Pid", id(generator) + bitgen, 1, np.pi))


def _twister_state() -> int | None:
    """The position of the next word, and then the words."""
    *words, position = (generator := random.Random(0)).getstate()[1]
    return _find(generator, struct.pack(f"i{TWISTER_WORDS}I", position, *words))


@functools.cache
def numpy_library() -> ctypes.CDLL:
    return ctypes.CDLL(np.random._generator.__file__)  # type: ignore[attr-defined]


@functools.cache
def state_offset(source: str) -> int | None:
    """How far from a generator's `id` its state is."""
    if source == PYTHON:
        return _twister_state()
    if not hasattr(numpy_library(), "random_standard_normal"):
        return None
    bits = np.random.PCG64(0)
    return _bitgen_in(np.random.Generator(bits), bits) if source == GENERATOR else _legacy_state()


@functools.cache
def linked(name: str) -> str:
    """Makes a function of NumPy's distributions known to native code."""
    return symbols.define_from([numpy_library()], name)


# Python's generators rely on the GIL, which native code lets go of.
_python_locks = weakref.WeakKeyDictionary[random.Random, AbstractContextManager[bool]]()


def _lock_of(identity: object, source: str) -> Any:
    generator = generator_at(identity)
    if source == PYTHON:
        return _python_locks.get(generator) or _python_locks.setdefault(generator, threading.RLock())
    return (generator._bit_generator if source == LEGACY else generator.bit_generator).lock


def _take(locks: Sequence[Any]) -> None:
    for lock in locks:
        lock.acquire()


def _let_go(locks: Sequence[Any]) -> None:
    for lock in locks:
        try:
            lock.release()
        except RuntimeError:
            pass  # Ctrl-C came before it was taken.


class _Held(threading.local):
    locks: Sequence[Any] = ()


class Locks:
    """A program holds the locks of the caller's generators, except while it has called back into Python."""

    def __init__(self, sources: dict[int, str]) -> None:
        # By the position of the input.
        self.sources, self.held = list(sources.items()), _Held()

    def holding(self, program: Executable) -> Executable:
        sources, held = self.sources, self.held

        def run(*arguments: object) -> tuple[object, ...]:
            locks = [_lock_of(arguments[position], source) for position, source in sources]
            if len(locks) > 1:
                # In one order, so that no two threads wait for each other.
                locks = sorted(set(locks), key=id)
            outer, held.locks = held.locks, locks
            try:
                _take(locks)
                return program(*arguments)
            finally:
                _let_go(locks)
                held.locks = outer

        return run if sources else program

    def releasing(self, host: Callable[..., object]) -> Callable[..., Any]:
        def call(*arguments: object) -> object:
            _let_go(locks := self.held.locks)
            try:
                return host(*arguments)
            finally:
                _take(locks)

        return call if self.sources else host
