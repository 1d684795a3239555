"""Samples of the tables that are slow to compile. The rest of each is left to the sweep."""

import pytest


def some(items, every):
    """A quick run takes one item of every so many."""
    return [pytest.param(item, marks=[pytest.mark.sweep] * bool(k % every)) for k, item in enumerate(items)]


def in_turns(rows, first, second, every=1):
    """Each row with both settings. A quick run takes one of them, for one row of every so many."""
    return [
        pytest.param(row, *setting, marks=[pytest.mark.sweep] * bool(k % every or (k // every + turn) % 2))
        for k, row in enumerate(rows)
        for turn, setting in enumerate((first, second))
    ]
