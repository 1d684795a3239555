"""Records and times are arrays of numbers to a saved program."""

import numpy as np
import pytest

import to_static as ts
from tests.dy2static import oracle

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


def test_records_and_times_are_taken_and_given(tmp_path):
    def charge(loans, today):
        for loan in loans:
            if today > loan["due"]:
                loan["owed"] *= 1 + (today - loan["due"]) / np.timedelta64(1, "W")
        return loans[::-1].copy().view(np.recarray), today - loans["due"], loans["due"].max()

    dtype, today = (
        np.dtype([("due", "M8[D]"), ("owed", "f4", 2), ("who", "U3")], align=True),
        np.datetime64("2024-03-01"),
    )
    ts.jit.save(charge, tmp_path / "f", [ts.static.InputSpec([None], dtype), today])
    loaded = ts.jit.load(tmp_path / "f")
    loans = np.array([("2024-06-01", 1, "ann"), ("2024-01-01", 2, "bo"), ("NaT", 3, "")], dtype)
    for given in (loans[:2], loans):
        got, want = (oracle.observe(function, (given, today + 3)) for function in (loaded, charge))
        assert repr(got) == repr(want) and want.error is None
    with pytest.raises(ValueError, match="`today` has dtype"):
        loaded(loans, today.astype("M8[s]"))


def test_a_single_record_is_no_argument(tmp_path):
    with pytest.raises(TypeError, match="pass its fields"):
        ts.jit.save(lambda a: a["rate"], tmp_path / "f", [RATES[0]])
