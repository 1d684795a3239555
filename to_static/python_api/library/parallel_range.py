"""`prange`."""

from typing import SupportsIndex


class prange:
    """`range`, with your word that the trips are independent apart from reductions. They then run on all cores."""

    def __new__(cls, *arguments: SupportsIndex) -> range:  # type: ignore[misc]
        return range(*arguments)
