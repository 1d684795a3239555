"""The library functions that compile, by the function that each one stands in for."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
NAMES: dict[Any, str] = {}


class Unsupported(Exception):
    """These arguments have no implementation, so NumPy's own function must be called."""


def implements(*names: str) -> Callable[[Function], Function]:
    """Register for `numpy.<name>`. Names that this NumPy lacks are skipped."""

    def register(implementation: Function) -> Function:
        for name in names:
            original = functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), np)  # type: ignore[arg-type,return-value]
            if original is not None:
                IMPLEMENTATIONS[original], NAMES[original] = implementation, name
        return implementation

    return register


signature_of = functools.cache(inspect.signature)


def require(supported: Any) -> None:
    if not supported:
        raise Unsupported
