"""Vector-Jacobian products, written with `ops`, so that they build programs or evaluate eagerly."""

from to_static.autograd.rules import (
    convolution,
    draws,
    elementwise,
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
from to_static.autograd.rules.table import RULES, accumulate, contribution
