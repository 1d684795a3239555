"""Reverse and forward rules, written with `ops`, so that they build programs or evaluate eagerly."""

from to_static.autograd.rules import (
    convolution,
    draws,
    elementwise,
    factor_tangents,
    factorizations,
    fourier,
    indexing,
    linalg,
    lists,
    reductions,
    shapes,
    solvers,
    sparse,
    statistics,
    ufuncs,
)
from to_static.autograd.rules.table import RULES, accumulate, contribution, has_forward_rule, pushed
