"""Calls of SciPy's sparse matrices, distributions and splines."""

from to_static.tracing import Arguments, Function, Keywords


def call(function: Function, arguments: Arguments, keywords: Keywords) -> object:
    return NotImplemented
