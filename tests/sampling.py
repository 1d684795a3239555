"""Samples of the tables that are slow to compile. The rest of each is left to the sweep."""

import pytest


def some(items, every):
    """A quick run takes one item of every so many."""
    return [pytest.param(item, marks=[pytest.mark.sweep] * bool(k % every)) for k, item in enumerate(items)]


def in_turns(rows, first, second):
    """Each row with both settings, of which a quick run takes one."""
    return [
        pytest.param(row, *setting, marks=[pytest.mark.sweep] * ((k + turn) % 2))
        for k, row in enumerate(rows)
        for turn, setting in enumerate((first, second))
    ]
