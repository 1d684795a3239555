"""Any elementwise ufunc of NumPy or of `scipy.special`, by name."""

import functools
import importlib
import sys

import numpy as np

from to_static.ir.core import Conditions, Primitive, Value
from to_static.ir.primitives.shapes import equal, shape_of
from to_static.ir.primitives.signatures import are_arrays
from to_static.ir.types import DTYPE_NAMES

# For each prefix of a name, the module that has the private ufuncs too.
_HOMES = {"numpy": "numpy", "scipy.special": "scipy.special._ufuncs"}


@functools.cache
def ufunc_named(name: str) -> np.ufunc:
    """Raises LookupError for a name that is not an elementwise ufunc's."""
    prefix, _, own = name.rpartition(".")
    found = vars(importlib.import_module(_HOMES[prefix])).get(own)
    if not isinstance(found, np.ufunc) or found.signature is not None:
        raise LookupError(name)
    return found


def name_of_ufunc(function: np.ufunc) -> str | None:
    """None for another library's. This imports nothing."""
    for prefix, home in _HOMES.items():
        if function.signature is None and getattr(sys.modules.get(home), function.__name__, None) is function:
            return f"{prefix}.{function.__name__}"
    return None


@functools.cache
def loop_of(name: str, inputs: tuple[np.dtype, ...]) -> tuple[np.dtype, ...]:
    """The dtypes of the operands, then of the results, with which the ufunc computes on such inputs."""
    function = ufunc_named(name)
    return function.resolve_dtypes((*inputs, *[None] * function.nout))


def _loop(operands: tuple[Value, ...], function: str) -> tuple[np.dtype, ...]:
    return loop_of(function, tuple(x.dtype for x in operands))


def _accepts(*operands: Value, function: object) -> bool:
    if not isinstance(function, str) or not all(are_arrays(x) and x.ndim == operands[0].ndim for x in operands):
        return False
    loop = _loop(operands, function)
    return all(x.dtype == dtype for x, dtype in zip(operands, loop)) and all(dtype in DTYPE_NAMES for dtype in loop)


def _have_one_shape(first: Value, *others: Value, function: str) -> Conditions:
    for other in others:
        yield from equal(shape_of(first), shape_of(other))


def _kernel(*arrays: np.ndarray, function: str) -> list[np.ndarray]:
    results = ufunc_named(function)(*arrays)
    return list(results) if isinstance(results, tuple) else [results]


# The operands have one shape, and the dtypes of one of the ufunc's loops.
ufunc = Primitive(
    "ufunc",
    lambda *operands, function: [(dtype, operands[0].sizes) for dtype in _loop(operands, function)[len(operands) :]],
    _kernel,
    _accepts,
    _have_one_shape,
    multiple=True,
    is_costly=True,
)
