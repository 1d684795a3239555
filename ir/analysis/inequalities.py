"""Linear inequalities over the integers, and Fourier and Motzkin's proof that some of them have no solution."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

# Elimination can square the number of rows at each step. Past this many, nothing is proved.
_MOST_ROWS = 160
Terms = frozenset[tuple[Hashable, int]]


@dataclass(frozen=True)
class Affine:
    """A constant, plus whole multiples of variables."""

    constant: int = 0
    terms: dict[Hashable, int] = field(default_factory=dict)

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.constant + other, self.terms)
        terms = {**self.terms, **{name: self.terms.get(name, 0) + factor for name, factor in other.terms.items()}}
        return Affine(self.constant + other.constant, {name: factor for name, factor in terms.items() if factor})

    def __mul__(self, factor: int) -> Affine:
        return Affine(self.constant * factor, {name: own * factor for name, own in self.terms.items() if factor})

    def __sub__(self, other: Affine | int) -> Affine:
        return self + other * -1


def _tightest(rows: Iterable[Affine]) -> list[Affine]:
    """Dividing by the common factor rounds the constant down, which is how integers rule out more than reals."""
    found: dict[Terms, Affine] = {}
    for row in rows:
        if (divisor := math.gcd(*row.terms.values())) > 1:
            row = Affine(row.constant // divisor, {name: factor // divisor for name, factor in row.terms.items()})
        key = frozenset(row.terms.items())
        if key not in found or row.constant < found[key].constant:
            found[key] = row
    return list(found.values())


def are_contradictory(given: Iterable[Affine]) -> bool:
    """Whether the rows surely cannot all be at least zero."""
    rows = _tightest(given)
    while len(rows) <= _MOST_ROWS:
        if any(row.constant < 0 for row in rows if not row.terms):
            return True
        signs = Counter((name, factor > 0) for row in rows for name, factor in row.terms.items())
        if not signs:
            return False
        name = min((name for name, _ in signs), key=lambda name: signs[name, True] * signs[name, False])
        lower, upper = ([row for row in rows if row.terms.get(name, 0) * sign > 0] for sign in (1, -1))
        joined = [a * -b.terms[name] + b * a.terms[name] for a in lower for b in upper]
        rows = _tightest([*(row for row in rows if name not in row.terms), *joined])
    return False
