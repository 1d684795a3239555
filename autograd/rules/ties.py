"""Division by the gaps between eigenvalues or singular values, where a tie makes it zero over zero.

The limit is zero for a function of the vectors that does not involve the tied values. For any other, such as
`V f(w) V.T`, it holds a derivative of `f` that the cotangents do not, and NaN says so.
"""

from collections.abc import Sequence

import numpy as np

from to_static.autograd.rules.matrices import column, row
from to_static.ir import Constant, Value, ops
from to_static.ir.analysis.dataflow import upstream
from to_static.ir.primitives import control, indexing
from to_static.ir.primitives import elementwise as each

# Through these, a cotangent may be zero because a value is left out, and not because a factor happens to be zero.
_SELECTING = {each.where, each.maximum, each.minimum, each.fmax, each.fmin, indexing.read, indexing.gather}
_SELECTING |= {control.if_, control.for_, control.while_}


def _may_involve(grads: Sequence[Value], values: Value) -> bool:
    """Whether the cotangents may have been computed from `values`. Nothing shows where one from outside came from."""
    if isinstance(values, Constant):
        return True
    root = values.block
    while root is not None and root.owner is not None:
        root = root.owner.block
    reached = upstream(grads, lambda x: x.producer is values.producer, follows_arrays=True)
    given = [x for x in reached if x.producer is None and x.block is not None and x.block.owner is None]
    return values in reached or any(x.block is not root or x.name == "grad" for x in given)


def _involves_all(grads: Sequence[Value], values: Value) -> bool:
    """Whether the cotangents are surely a smooth function of every one of `values`."""
    if isinstance(values, Constant) or values.ndim > 1:
        return False

    def selects(x: Value) -> bool:
        if x.producer is None:
            return x.block is not None and (x.block is not values.block or x.name == "grad")
        return x.producer.primitive in _SELECTING

    reached = upstream(grads, lambda x: x.producer is values.producer or selects(x), follows_arrays=True)
    return values in reached and not any(map(selects, reached))


def _largest(x: Value, axis: int) -> Value:
    return ops.reduce("maximum", ops.abs(x), [axis])


class Gaps:
    """`vector_grads` has a column for each of `values`."""

    def __init__(self, values: Value, value_grad: Value | None, vector_grads: Sequence[Value]) -> None:
        self.values = values
        # Below this ratio, a difference has lost three quarters of its digits.
        self.tolerance = float(np.finfo(values.dtype).eps) ** 0.75
        self.least_gap = ops.expand_dims(_largest(values, -1), [-2, -1]) * self.tolerance
        self.sizes = _largest(ops.concat(vector_grads, values.ndim - 1), -2)
        # For each value, whether the limit is unknown if it ties.
        self.is_involved = ops.full(ops.shape(values), False, np.dtype(bool))
        # Whether zero cotangents cannot mean that the factorization is unused.
        self.is_surely_used = _involves_all(vector_grads, values)
        if value_grad is not None and _may_involve(vector_grads, values):
            self.is_involved = ops.ne(self.sizes, 0) | ops.ne(value_grad, 0) | self.is_surely_used

    def _divided(self, part: Value, gap: Value, size: Value, is_involved: Value) -> Value:
        is_lost = (ops.abs(gap) <= self.least_gap) & (ops.abs(part) <= size * self.tolerance)
        return ops.where(is_lost, ops.where(is_involved, Constant(np.nan, part.dtype), 0), ops.scale(part, 1 / gap))

    def _over_pairs(self, part: Value, gap: Value) -> Value:
        count = ops.dim(self.values, -1)
        size, is_involved = row(self.sizes) + column(self.sizes), row(self.is_involved) | column(self.is_involved)
        return ops.where(ops.eye(count, count, part.dtype) > 0, 0, self._divided(part, gap, size, is_involved))

    def over_differences(self, part: Value) -> Value:
        return self._over_pairs(part, row(self.values) - column(self.values))

    def over_sums(self, part: Value) -> Value:
        return self._over_pairs(part, row(self.values) + column(self.values))

    def over_values(self, part: Value) -> Value:
        return self._divided(part, row(self.values), row(self.sizes), row(self.is_involved))
