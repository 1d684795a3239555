"""What later releases of Python added. The source is text, since earlier ones cannot parse it."""

import sys

import numpy as np
import pytest

import to_static as ts
from tests.rewrite.test_source import imported

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")
HEADER = """
import dataclasses, functools, operator, typing
from functools import Placeholder, partial
if typing.TYPE_CHECKING:
    from numpy.typing import NDArray

@dataclasses.dataclass
class State:
    x: NDArray

def digits(a: NDArray, b, c=0) -> NDArray:
    return 100 * a + 10 * b + c

def halved(x: NDArray):
    return x if x.sum() < 1 else halved(x / 2)

outside = partial(digits, Placeholder, 2)
"""


@pytest.mark.parametrize(
    "expression",
    [
        "State(x).x * halved(x)",
        "outside(x) + partial(digits, Placeholder, Placeholder, x)(1, x)",
        "sum(map(operator.mul, x, x, strict=True)) + sum(map(operator.mul, x, x[:1]))",
        "functools.reduce(operator.mul, x, initial=2.0)",
        "t'{x * 2!r:>{9}} m'.values[0]",
    ],
)
def test_values_and_gradients(expression, tmp_path):
    function = imported(tmp_path, f"{HEADER}\ndef f(x: NDArray): return ({expression}).sum()".encode())
    x, static = np.array([3.0, 1.5]), ts.to_static(function)
    assert static(x) == pytest.approx(function(x)) and "NDArray" in repr(static)
    slopes = [(function(x + step) - function(x - step)) / 2e-6 for step in np.eye(2) * 1e-6]
    np.testing.assert_allclose(ts.grad(function)(x), slopes, 1e-6)


@pytest.mark.parametrize(
    ("expression", "error"), [("outside()", TypeError), ("[*map(max, x, x[:1], strict=True)]", ValueError)]
)
def test_errors(expression, error, tmp_path):
    with pytest.raises(error):
        ts.to_static(imported(tmp_path, f"{HEADER}\ndef f(x): return {expression}".encode()))(np.ones(2))


def test_a_template_that_is_returned_has_the_values_of_the_run(tmp_path):
    function = imported(tmp_path, b"def f(x): return t'a {x * 2!r:>9} b'")
    static = ts.to_static(function)
    assert [repr(static(np.float64(x))) for x in (1, 2)] == [repr(function(np.float64(x))) for x in (1, 2)]
