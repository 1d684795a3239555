"""Counts of elements, as products that can be compared before the sizes in them are known."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from dataclasses import dataclass

from to_static.ir import Value
from to_static.ir.core import Size
from to_static.ir.primitives import elementwise
from to_static.ir.primitives.shapes import size_of


@dataclass(frozen=True)
class Extent:
    factor: int = 1
    # Each unknown size, with its power.
    symbols: frozenset[tuple[Size, int]] = frozenset()

    @classmethod
    def of(cls, sizes: Iterable[Size]) -> Extent:
        factor, symbols, pending = 1, collections.Counter[Size](), list(sizes)
        while pending:
            size = pending.pop()
            if isinstance(size, int):
                factor *= size
            elif isinstance(size, Value) and (factors := size.made_by(elementwise.mul)):
                pending += map(size_of, factors)
            else:
                symbols[size] += 1
        return cls(factor, frozenset(symbols.items()))

    @property
    def known(self) -> int | None:
        return None if self.symbols else self.factor


ONE = Extent()
