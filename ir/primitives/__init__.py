"""Every primitive: its type rule, its reference kernel and its folds. Build programs with `ops`."""

from to_static.ir.primitives import (
    control,
    convolution,
    effects,
    elementwise,
    indexing,
    linalg,
    lists,
    reductions,
    shapes,
)

__all__ = ["control", "convolution", "effects", "elementwise", "indexing", "linalg", "lists", "reductions", "shapes"]
