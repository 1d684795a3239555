"""What one run of a program hands back, from which Python's objects are made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


class Run:
    """One call's values, the outside objects that its guards found, and what has been rebuilt so far."""

    __slots__ = ("values", "objects", "made", "tensor")

    def __init__(self, values: Sequence[Any], objects: dict[str, Any], tensor: Any = None) -> None:
        self.values = values
        self.objects = objects
        self.made: dict[int, Any] = {}
        # Makes the Tensor for a value's position, where the tape must know of it.
        self.tensor = tensor


Maker = Callable[[Run], Any]


def once(key: int, make: Maker) -> Maker:
    def shared(run: Run) -> Any:
        if key not in run.made:
            run.made[key] = make(run)
        return run.made[key]

    return shared


def as_ndarray(data: Any) -> Any:
    return np.array(data) if isinstance(data, np.generic) else data
