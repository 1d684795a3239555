"""The plane rotations of LAPACK, which SciPy's iterative solvers call. These are traced."""

import math
from typing import Any

import numpy as np

from to_static.tracing import Function, Role, declare

declare(__name__, Role.TRACED)


def _rotation(f: Any, g: Any) -> tuple[float, float, float]:
    """LAPACK's plane rotation: `c` is never negative, and `r` has the sign of `f`."""
    f, g = float(f), float(g)
    if g == 0:
        return 1.0, 0.0, f
    if f == 0:
        return 0.0, math.copysign(1.0, g), abs(g)
    r = math.copysign(math.hypot(f, g), f)
    return f / r, g / r, r


def _complex_rotation(f: Any, g: Any) -> tuple[float, complex, complex]:
    f, g = complex(f), complex(g)
    if g == 0:
        return 1.0, 0j, f
    length = math.hypot(abs(f), abs(g))
    phase = 1 + 0j if f == 0 else f / abs(f)
    return abs(f) / length, phase * g.conjugate() / length, phase * length


def _single_rotation(f: Any, g: Any) -> tuple[float, ...]:
    return tuple(float(np.float32(part)) for part in _rotation(np.float32(f), np.float32(g)))


def _single_complex_rotation(f: Any, g: Any) -> tuple[float, complex, complex]:
    c, s, r = _complex_rotation(np.complex64(f), np.complex64(g))
    return float(np.float32(c)), complex(np.complex64(s)), complex(np.complex64(r))


# By the names that f2py gives them.
ROUTINES: dict[str, Function] = {
    "function dlartg": _rotation,
    "function zlartg": _complex_rotation,
    "function slartg": _single_rotation,
    "function clartg": _single_complex_rotation,
}
