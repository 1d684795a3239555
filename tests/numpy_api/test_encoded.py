"""Records, dates and durations, against NumPy on seeded data."""

import ast
import re

import numpy as np
import pytest

import to_static as ts
from tests import sampling
from tests.dy2static import oracle
from tests.fuzz import compare
from tests.fuzz.observations import assert_same, snapshot
from tests.numpy_api import encoded_rows

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")
HEADER = "import copy, datetime, itertools\nimport numpy as np\nfrom tests.numpy_api.encoded_rows import BODY, POINT\n"


@pytest.fixture(autouse=True)
def slips_are_reported(monkeypatch):
    """Raw, one might pass for the exception that NumPy raises."""
    monkeypatch.delenv("TO_STATIC_RAW_ERRORS")


def function_of(row):
    names = [name for name in encoded_rows.arguments(0, 4) if re.search(rf"(?<![\w.\"]){name}\b", row)]
    *body, last = map(ast.unparse, statements := ast.parse(row).body)
    body.append(f"return {last}" if isinstance(statements[-1], ast.Expr) else last)
    lines = "".join(f"    {line}\n" for line in body)
    return compare.load(f"{HEADER}def f({', '.join(names)}):\n{lines}")["f"], names


def observe(function, names, seed, n, capsys):
    given = [encoded_rows.arguments(seed, n)[name] for name in names]
    try:
        result = function(*given)
    except ts.ConversionError:
        raise
    except Exception as error:
        result = error
    arrays = [np.asarray(x) for x in (*oracle.leaves(result), *given) if isinstance(x, np.ndarray | np.void)]
    sharing = [np.shares_memory(a, b) for a in arrays for b in arrays]
    return snapshot({"result": result, "arguments": given, "sharing": sharing, "printed": capsys.readouterr().out})


def check(row, backend, capsys):
    function, names = function_of(row)
    compiled = ts.to_static(function, backend=backend)
    # From the third call on, the size is known only at run time. Past 16, NumPy's sort stops being stable.
    for seed, n in enumerate([5, 5, 7, 40]):
        want = observe(function, names, seed, n, capsys)
        assert_same(observe(compiled, names, seed, n, capsys), want, f"seed {seed}")


def calls_the_host(row):
    """Other than to raise an exception."""
    function, names = function_of(row)
    try:
        function(*(encoded_rows.arguments(0, 5)[name] for name in names))
    except Exception:
        return False
    program = ts.to_static(function).get_concrete_program(*(encoded_rows.arguments(0, 5)[name] for name in names))
    return "host" in str(program.main_program)


@pytest.mark.parametrize("row", sampling.some(encoded_rows.COMPILED, 2))
def test_compiled(row, capsys):
    check(row, "interpreter", capsys)
    assert not calls_the_host(row)


@pytest.mark.parametrize("row", sampling.some(encoded_rows.COMPILED + encoded_rows.ON_HOST, 12))
def test_native(row, capsys):
    check(row, "native", capsys)


@pytest.mark.parametrize("row", encoded_rows.ON_HOST)
def test_on_host(row, capsys):
    check(row, "interpreter", capsys)
