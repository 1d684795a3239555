"""State that holds only within a `with` block."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def assigned(owner: object, name: str, value: object) -> Iterator[None]:
    outer = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, outer)
