"""The loop of `fixed_point`, which runs as Python or is traced like a user's code."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.function import results
from to_static.tracing import Function, Role, declare

declare(__name__, Role.TRACED)


def _has_settled(old: Any, new: Any, tol: float) -> Any:
    """A tolerance below the rounding of the largest element could never be met."""
    if np.shape(old) != np.shape(new):
        return False
    if new.dtype.kind in "biu":
        return np.all(old == new)
    size = np.abs(new)
    rounding = 4 * np.finfo(new.dtype).eps * np.max(size, initial=0.0)
    return np.all((np.abs(new - old) <= tol * (1 + size) + rounding) & np.isfinite(new))


def iterate(fn: Function, x: object, args: Sequence[object], tol: float, max_steps: int) -> object:
    if not tol >= 0 or max_steps < 1:
        raise ValueError(f"fixed_point needs tol >= 0 and max_steps >= 1, not {tol} and {max_steps}")
    steps, is_settled = 0, False
    while not is_settled:
        if steps == max_steps:
            raise RuntimeError(f"fixed_point has not settled after {max_steps} steps")
        # The function may write to its argument.
        before = results.snapshot(x, "x0")
        x = results.as_state(fn(x, *args))
        after = results.snapshot(x, "result")
        if len(before) != len(after):
            raise ValueError("the function of fixed_point must return a container of the same form as `x0`")
        steps, is_settled = steps + 1, True
        for old, new in zip(before, after):
            is_settled = is_settled & bool(_has_settled(old, new, tol))
    return x
