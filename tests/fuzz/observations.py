"""Snapshots of all that a caller can see, and how two of them may differ."""

import collections
import io
import types

import numpy as np

from tests.dy2static.oracle import TOLERANCE_BY_BITS

NUMBERS = np.ndarray | np.generic | int | float | complex


class Difference(AssertionError):
    pass


def _attributes(value):
    names = vars(value) if hasattr(value, "__dict__") else value.__slots__
    return {name: snapshot(getattr(value, name)) for name in sorted(names) if not name.startswith("_")}


def snapshot(value):
    """A copy made of dicts, numbers and strings, which does not depend on which load of a program made the value."""
    kind = type(value)
    if isinstance(value, NUMBERS):
        return value.copy() if isinstance(value, np.ndarray | np.void) else value
    if isinstance(value, BaseException):
        if kind.__module__ == "fuzzed":
            return {"type": kind.__name__, "args": snapshot(value.args), **_attributes(value)}
        return next(each.__name__ for each in kind.__mro__ if not each.__name__.startswith(("_", "UFunc")))
    if isinstance(value, dict):
        return {"type": kind.__name__, **{repr(key): snapshot(item) for key, item in value.items()}}
    if isinstance(value, list | tuple | set | collections.deque):
        items = sorted(value, key=repr) if kind is set else value
        return {"type": kind.__name__, **dict(enumerate(map(snapshot, items)))}
    if kind is types.FunctionType:
        return snapshot([cell.cell_contents for cell in value.__closure__ or () if cell.cell_contents is not value])
    if hasattr(value, "cache_info"):
        return kind.__name__
    if kind is np.random.Generator:
        return repr(value.bit_generator.state)
    if kind is io.StringIO:
        return value.getvalue()
    if kind is type and value.__module__ == "fuzzed":
        return {name: item for name, item in vars(value).items() if isinstance(item, NUMBERS | str) and name[0] != "_"}
    if kind.__module__ == "fuzzed":
        return {"type": kind.__name__, **_attributes(value)}
    return repr(value)


def assert_same(got, want, where, least_tolerance=0.0):
    if type(got) is not type(want):
        raise Difference(f"{where}: got {type(got).__name__} {got!r}, want {type(want).__name__} {want!r}")
    if isinstance(want, dict) and list(got) == list(want):
        for key in want:
            assert_same(got[key], want[key], f"{where}[{key}]", least_tolerance)
    elif isinstance(want, dict) or not _is_same(got, want, least_tolerance):
        raise Difference(f"{where}: got {got!r}, want {want!r}")


def _is_same(got, want, least_tolerance):
    if not isinstance(want, np.ndarray | np.generic | float | complex):
        return got == want
    got, want = np.asarray(got), np.asarray(want)
    if got.dtype != want.dtype or got.shape != want.shape:
        return False
    if got.tobytes() == want.tobytes():
        return True
    if want.dtype.names:
        return all(_is_same(got[name], want[name], least_tolerance) for name in want.dtype.names)
    if want.dtype.kind not in "fc":
        return False
    tolerance = max(least_tolerance, TOLERANCE_BY_BITS[np.finfo(want.dtype).bits])
    return np.allclose(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)
