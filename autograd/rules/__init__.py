"""Vector-Jacobian products, written with `ops`, so that they build programs or evaluate eagerly."""

from to_static.autograd.rules import elementwise, indexing, linalg, lists, reductions, shapes
from to_static.autograd.rules.table import RULES, accumulate, contribution

__all__ = [
    "RULES",
    "accumulate",
    "contribution",
    "elementwise",
    "indexing",
    "linalg",
    "lists",
    "reductions",
    "shapes",
]
