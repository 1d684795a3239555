"""Calls of SciPy's sparse matrices, distributions and splines."""

import sys

from to_static.python_api.library import densities, sparse_calls, splines
from to_static.tracing import Arguments, Function, Keywords


def call(function: Function, arguments: Arguments, keywords: Keywords) -> object:
    """NotImplemented for any other call."""
    for package, module in (("sparse", sparse_calls), ("stats", densities), ("interpolate", splines)):
        if f"scipy.{package}" in sys.modules:
            if (result := module.call(function, arguments, keywords)) is not NotImplemented:
                return result
    return NotImplemented
