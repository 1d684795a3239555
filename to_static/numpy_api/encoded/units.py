"""Converts counts of one unit of time to another, by the proleptic Gregorian calendar."""

from fractions import Fraction

import numpy as np

from to_static.ir import Value, ops
from to_static.numpy_api.arguments import versions
from to_static.numpy_api.functions.registry import require

NAT = -(2**63)
_SECONDS = {"W": Fraction(604800), "D": Fraction(86400), "h": Fraction(3600), "m": Fraction(60)}
_SECONDS |= {unit: Fraction(1, 1000**power) for power, unit in enumerate("s ms us ns ps fs as".split())}
_MONTHS = {"Y": Fraction(12), "M": Fraction(1)}
# The calendar repeats after an era of 400 years. One begins on 0000-03-01, so that a leap day ends its year.
_DAYS_IN_ERA, _DAYS_BEFORE_1970, _MONTHS_BEFORE_1970 = 146097, 719468, 1970 * 12 - 2


def is_nat(ticks: Value) -> Value:
    return ops.eq(ticks, NAT)


def checked(name: str, a: Value, b: Value, has_nat: Value) -> Value:
    """`name` is add, sub or mul. Later releases of NumPy raise where the counts would wrap round, or become NaT."""
    result = ops.elementwise(name, a, b)
    if versions.TIME_ARITHMETIC_IS_CHECKED:
        if name == "mul":
            wraps = ops.ne(a, 0) & (ops.ne(result // a, b) | ops.ne(result % a, 0))
        else:
            wraps = ops.ne(result < a, b < 0 if name == "add" else b > 0)
        fits = ops.reduce("minimum", has_nat | ~(wraps | is_nat(result)))
        ops.check(fits, OverflowError, "Overflow in arithmetic on datetime64 or timedelta64")
    return ops.where(has_nat, NAT, result)


def is_generic(dtype: np.dtype) -> bool:
    return np.datetime_data(dtype)[0] == "generic"


def _scaled(ticks: Value, factor: Fraction) -> Value:
    """Rounds down."""
    require(max(factor.numerator, factor.denominator) < 2**63)
    ticks = ticks if factor.numerator == 1 else ticks * factor.numerator
    return ticks if factor.denominator == 1 else ticks // factor.denominator


def _days_before(year_of_era: Value) -> Value:
    return year_of_era * 365 + year_of_era // 4 - year_of_era // 100


def _first_day(months: Value) -> Value:
    months = months + _MONTHS_BEFORE_1970
    year, month = months // 12, months % 12
    return year // 400 * _DAYS_IN_ERA + _days_before(year % 400) + (153 * month + 2) // 5 - _DAYS_BEFORE_1970


def _month_of(days: Value) -> Value:
    days = days + _DAYS_BEFORE_1970
    era, day = days // _DAYS_IN_ERA, days % _DAYS_IN_ERA
    year = (day - day // 1460 + day // 36524 - day // (_DAYS_IN_ERA - 1)) // 365
    return (era * 400 + year) * 12 + (5 * (day - _days_before(year)) + 2) // 153 - _MONTHS_BEFORE_1970


def in_unit(ticks: Value, source: np.dtype, target: np.dtype) -> Value:
    """Both are dates, or the source is a duration."""
    (old, old_count), (new, new_count) = np.datetime_data(source), np.datetime_data(target)
    if (old, old_count) == (new, new_count) or old == "generic":
        return ticks
    require(new != "generic")
    lengths = _SECONDS | _MONTHS
    before, after = lengths[old] * old_count, lengths[new] * new_count
    if (old in _MONTHS) == (new in _MONTHS):
        if versions.TIME_CASTS_ARE_CHECKED and (factor := before / after).numerator > 1:
            most, least = (2**63 - 1) // factor.numerator, -((2**63 - factor.denominator) // factor.numerator)
            fits = ops.reduce("minimum", is_nat(ticks) | ((ticks >= least) & (ticks <= most)))
            ops.check(fits, OverflowError, "Overflow when converting between datetime64 units")
        result = _scaled(ticks, before / after)
    else:
        # How long a month lasts is a matter of convention, which is left to NumPy.
        require(source.kind == "M")
        if old in _MONTHS:
            result = _scaled(_first_day(_scaled(ticks, before)), _SECONDS["D"] / after)
        else:
            result = _scaled(_month_of(_scaled(ticks, before / _SECONDS["D"])), 1 / after)
    return ops.where(is_nat(ticks), NAT, result)
