"""The tables of NumPy's normal sampler, found by feeding it chosen words.

Nearly every draw takes one word: its low byte picks a layer, the next bit is the sign, and the 52 above that are scaled
by the layer's width, provided that they are below the layer's limit.
"""

import ctypes
import functools
from collections.abc import Callable

import numpy as np

from to_static.executor.cpu.runtime.generators import numpy_library

LAYERS, SIGN_BIT, MAGNITUDE_BITS = 256, 8, 52
# A limit that is too low only sends a few more words to NumPy.
_MARGIN = 1024


def _prober() -> Callable[[int, int, bool], tuple[float, int]]:
    """Gives NumPy's draw for a word, and how many numbers it asked for."""
    word, asked = [0], [0]

    def next_word(_: object) -> int:
        asked[0] += 1
        # Any sampler accepts a word of zeros.
        return word.pop() if word else 0

    def next_double(_: object) -> float:
        asked[0] += 1
        return 0.5

    callbacks = [
        ctypes.CFUNCTYPE(result, ctypes.c_void_p)(function)
        for result, function in (
            (ctypes.c_uint64, next_word),
            (ctypes.c_uint32, next_word),
            (ctypes.c_double, next_double),
        )
    ]
    sample = ctypes.PYFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(("random_standard_normal", numpy_library()))
    bitgen = (ctypes.c_void_p * 5)(None, *(ctypes.cast(callback, ctypes.c_void_p) for callback in callbacks))

    def probe(layer: int, magnitude: int, is_negative: bool) -> tuple[float, int]:
        word[:], asked[0] = [(magnitude << 1 | is_negative) << SIGN_BIT | layer], 0
        return sample(bitgen), asked[0]

    probe.callbacks = callbacks  # type: ignore[attr-defined]
    return probe


@functools.cache
def tables() -> tuple[np.ndarray, np.ndarray] | None:
    """The width and the limit of each layer, or None if NumPy does not draw in this way."""
    probe = _prober()
    widths = np.array([probe(layer, 1, False)[0] for layer in range(LAYERS)])
    if not (widths > 0).all():
        return None
    # A point is surely under the curve if the layer above reaches as far. The top layer has none above it.
    shares = np.roll(widths, 1) / widths
    limits = np.where(shares < 1, shares * 2.0**MAGNITUDE_BITS - _MARGIN, 0).astype(np.int64)
    for layer in map(int, np.flatnonzero(limits)):
        magnitude = int(limits[layer]) - 1
        if probe(layer, magnitude, True) != (-magnitude * widths[layer], 1):
            return None
    return widths, limits
