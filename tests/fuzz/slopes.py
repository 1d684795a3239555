"""Checks one entry of a gradient against finite differences taken on each side."""

import numpy as np

from tests.fuzz.observations import Difference

STEP = 1e-5


def _one_sided(loss, centre, step):
    """The slope and its error, or None if there is a jump, another kink or an infinite slope within the step."""
    values = [loss(step * fraction) for fraction in (1, 0.5, 0.25)]
    if not np.isfinite([centre, *values]).all():
        return None
    wide, middle, narrow = ((value - centre) / (step * part) for value, part in zip(values, (1, 0.5, 0.25)))
    coarse, fine = 2 * middle - wide, 2 * narrow - middle
    error = 1e-6 * (1 + abs(fine)) + 1e-8 * abs(centre)
    return (fine, 10 * error) if abs(coarse - fine) < error else None


def check(got, loss, centre, where):
    """`loss(step)` moves the entry. Returns whether differences could tell anything."""
    sides = [_one_sided(loss, centre, step) for step in (-STEP, STEP)]
    if None in sides:
        return False
    (low, high), error = sorted(slope for slope, _ in sides), max(error for _, error in sides)
    is_kink = high - low > error
    if not (low - error <= got <= high + error or (is_kink and np.isnan(got))):
        raise Difference(f"{where}: got {got}, but the one-sided slopes are {low} and {high}")
    return True


def check_nearby(got, loss, entry, size, where):
    """For ranks among ties, where no gradient fits the slopes of every entry: the median of zeros has none along any.

    It must then lie among the slopes at points nearby, where the ties are broken. `loss(steps)` moves every entry.
    """
    step, found = np.eye(size)[entry] * 1e-8, []
    for nearby in np.random.default_rng(0).uniform(-1e-5, 1e-5, (100, size)):
        found.append((loss(nearby + step) - loss(nearby - step)) / 2e-8)
    if not min(found) - 1e-3 <= got <= max(found) + 1e-3:
        raise Difference(f"{where}: got {got}, but the slopes nearby are from {min(found)} to {max(found)}")
