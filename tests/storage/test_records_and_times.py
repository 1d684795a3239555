"""Records and times are arrays of numbers to a saved program, so it can use them, but not take or give them."""

import numpy as np
import pytest

import to_static as ts

RATES = np.array([("2020-01-01", 0.5), ("2020-03-01", 2.0), ("2021-01-01", 3.0)], [("since", "M8[D]"), ("rate", "f8")])


def interest(amounts, days):
    book = np.zeros(len(days), [("on", "M8[D]"), ("amount", "f8")])
    book["on"], book["amount"] = np.datetime64("2020-01-01") + days, amounts
    book.sort(order="on")
    for row in book:
        if row["on"].astype("M8[M]") > np.datetime64("2020-01"):
            row["amount"] *= RATES[np.searchsorted(RATES["since"], row["on"], "right") - 1]["rate"]
    return book["amount"], np.diff(book["on"]) / np.timedelta64(1, "W")


def test_a_saved_program_uses_them(tmp_path, backend):
    ts.jit.save(
        interest, tmp_path / "f", [ts.static.InputSpec([None], "float64"), ts.static.InputSpec([None], "int64")]
    )
    loaded, rng = ts.jit.load(tmp_path / "f"), np.random.default_rng(0)
    for n in (3, 20):
        given = rng.normal(size=n), rng.integers(0, 500, n)
        for got, want in zip(loaded(*given), interest(*given), strict=True):
            np.testing.assert_allclose(got, want)


@pytest.mark.parametrize("given", [RATES, RATES["since"], RATES["since"][0]])
def test_they_are_no_arguments(tmp_path, given):
    with pytest.raises(TypeError, match="pass its fields"):
        ts.jit.save(lambda a: a.ndim, tmp_path / "f", [given])


def test_they_are_no_results(tmp_path):
    with pytest.raises(ts.ConversionError, match="holds records or times"):
        ts.jit.save(lambda k: k.astype("M8[D]"), tmp_path / "f", [np.arange(3)])
