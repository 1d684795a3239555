"""How a function in `cases/` becomes a test."""

import dataclasses
import importlib
import pkgutil
from collections.abc import Callable

import numpy as np

from tests.dy2static import cases


@dataclasses.dataclass(frozen=True)
class Case:
    function: Callable
    calls: tuple[tuple, ...] = ()
    grad: bool = False
    refused: str = ""

    def __str__(self):
        return f"{self.function.__module__.rpartition('.')[2]}.{self.function.__name__}"


_CASES = []
_SCENARIOS = []


def case(*calls, grad=False, refused=""):
    """Register a function that is compiled once, then called with each tuple of arguments.

    grad: also check the gradient with respect to the first argument, a float64 array.
    refused: every call must raise a ConversionError whose cause has this text.
    """

    def register(function):
        _CASES.append(Case(function, calls, grad, refused))
        return function

    return register


def scenario(*, refused=""):
    """Register `function(jit)`, which must return the same whether or not `jit` compiles, unless it is `refused`."""

    def register(function):
        _SCENARIOS.append(Case(function, refused=refused))
        return function

    return register


def load():
    """Return every case and every scenario."""
    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"{cases.__name__}.{module.name}")
    return _CASES, _SCENARIOS


def rand(*shape, seed=0, dtype="float64"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)
