"""Every primitive: its type rule, its reference kernel and its folds. Build programs with `ops`."""

from to_static.ir.primitives import control, effects, elementwise, indexing, linalg, lists, reductions, shapes

__all__ = ["control", "effects", "elementwise", "indexing", "linalg", "lists", "reductions", "shapes"]
