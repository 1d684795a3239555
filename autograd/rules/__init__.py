"""Vector-Jacobian products, written with `ops`, so that they build programs or evaluate eagerly."""

from to_static.autograd.rules import convolution, elementwise, indexing, linalg, lists, reductions, shapes
from to_static.autograd.rules.table import RULES, accumulate, contribution
