"""What the prelude asks about values that it compares. These are called as they are, and not traced."""

from to_static.ir import ConversionError, ops
from to_static.tracing import is_number, number_value


def are_one(first: object, second: object) -> bool:
    """Containers take an object to equal itself without asking it, even if it is NaN or an array."""
    return first is second


def _unordered(_: str) -> ConversionError:
    cause = "this sorts a list that holds NaN, where the order depends on the steps of Python's own sort"
    return ConversionError(cause, "Leave NaN out first, or use `np.sort`, which puts it last.")


def require_ordered(score: object) -> None:
    for part in score if isinstance(score, tuple) else [score]:
        if is_number(part) and not isinstance(part, int) and (value := number_value(part)).dtype.kind == "f":
            ops.check(ops.eq(value, value), _unordered, "")
