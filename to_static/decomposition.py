"""Replaces composite operations, such as `softmax`, by the primitives that they are made of."""

from to_static.ir.passes.composites import decompose

__all__ = ["decompose"]
