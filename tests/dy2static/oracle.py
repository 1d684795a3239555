"""What Python and NumPy do with a function, and whether a compiled one did the same."""

import contextlib
import copy
import dataclasses
import io
import re

import numpy as np

TOLERANCE_BY_BITS = {16: 1e-2, 32: 1e-4, 64: 1e-9}


@dataclasses.dataclass
class Observation:
    """All that a caller can see of one call."""

    result: object
    error: Exception | None
    arguments: tuple
    printed: str


def observe(function, arguments):
    arguments, printed = copy.deepcopy(arguments), io.StringIO()
    result = error = None
    with contextlib.redirect_stdout(printed):
        try:
            result = function(*arguments)
        except Exception as raised:
            error = raised
    return Observation(result, error, arguments, printed.getvalue())


def is_refusal(error):
    """Whether this is a ConversionError that names a source line."""
    return type(error).__name__ == "ConversionError" and bool(re.search(r"\.py:\d+", str(error)))


def is_same_error(got, want):
    if got is None or want is None or type(got).__name__ == "ConversionError":
        return False
    public = next(kind for kind in type(want).__mro__ if not kind.__name__.startswith(("_", "UFunc")))
    return isinstance(got, public)


def assert_same_call(got, want, where, tolerance=0.0):
    """Compare two observations. An error that Python did not raise is raised again as it is."""
    if got.error is not None and not is_same_error(got.error, want.error):
        raise got.error
    assert (got.error is None) == (want.error is None), f"{where}: Python raises {want.error!r}"
    assert got.printed == want.printed, f"{where}: printed {got.printed!r}, want {want.printed!r}"
    assert_same(got.arguments, want.arguments, f"{where} arguments", tolerance)
    assert_same(got.result, want.result, f"{where} result", tolerance)


def assert_same(got, want, where, tolerance=0.0):
    """Compare containers, dtypes, shapes and values, to `tolerance` or the dtype's own if that is wider."""
    if dataclasses.is_dataclass(want) and type(got) is type(want):
        got, want = vars(got), vars(want)
    if isinstance(want, dict | list | tuple):
        assert type(got) is type(want) and len(got) == len(want), f"{where}: got {got!r}, want {want!r}"
        if isinstance(want, dict):
            assert list(got) == list(want), f"{where}: keys {list(got)}, want {list(want)}"
        for key in want if isinstance(want, dict) else range(len(want)):
            assert_same(got[key], want[key], f"{where}[{key!r}]", tolerance)
    elif isinstance(want, np.ndarray | np.generic | int | float | complex):
        _assert_same_numbers(got, want, where, tolerance)
    else:
        assert type(got) is type(want) and got == want, f"{where}: got {got!r}, want {want!r}"


def _assert_same_numbers(got, want, where, tolerance):
    numeric = isinstance(got, np.ndarray | np.generic | int | float | complex)
    assert numeric, f"{where}: got {got!r}, want {want!r}"
    actual, expected = np.asarray(got), np.asarray(want)
    # A Python number may come back as a NumPy scalar, so only NumPy's own values pin a dtype.
    if isinstance(want, np.ndarray | np.generic):
        assert actual.dtype == expected.dtype, f"{where}: dtype {actual.dtype}, want {expected.dtype}"
    assert actual.shape == expected.shape, f"{where}: shape {actual.shape}, want {expected.shape}"
    if expected.dtype.names:
        assert type(got) is type(want), f"{where}: got a {type(got)}, want a {type(want)}"
        for name in expected.dtype.names:
            _assert_same_numbers(actual[name], expected[name], f"{where}[{name!r}]", tolerance)
        return
    if expected.dtype.kind in "fc":
        tolerance = max(tolerance, TOLERANCE_BY_BITS[np.finfo(expected.dtype).bits])
        same = np.allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    else:
        same = np.array_equal(actual, expected, equal_nan=expected.dtype.kind in "Mm")
    assert same, f"{where}: got {got!r}, want {want!r}"


def leaves(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def weighted_sum(result):
    """Reduce the floats of a result to one scalar, weighting them unequally."""
    total = 0.0
    for position, leaf in enumerate(leaves(result)):
        if isinstance(leaf, float):
            total = total + (position + 1) * (leaf + 0.01 * leaf * leaf)
        elif "float" in str(getattr(leaf, "dtype", "")):
            total = total + (position + 1) * (leaf + 0.01 * leaf * leaf).sum()
    return total


def central_differences(function, arguments, step=1e-6):
    """The gradient of a scalar function with respect to its first argument."""
    gradient = np.zeros_like(arguments[0])
    for index in np.ndindex(gradient.shape):
        for sign in (1, -1):
            moved = copy.deepcopy(arguments)
            moved[0][index] += sign * step
            gradient[index] += sign * function(*moved) / (2 * step)
    return gradient
