"""Calls of `scipy.sparse`, and of any library that is given a sparse matrix."""

from to_static.boundary import current_trace, foreign
from to_static.boundary.host import source_site
from to_static.numpy_api import sparse_functions
from to_static.numpy_api.arguments.conversion import Unsupported
from to_static.numpy_api.dispatch import accepts
from to_static.numpy_api.functions.registry import IMPLEMENTATIONS
from to_static.numpy_api.sparse_methods import are_constant
from to_static.python_api.library import sources
from to_static.tracing import Arguments, Function, Keywords, StandIn, package_of, settle
from to_static.tracing.markers import type_of
from to_static.values import sparse


def call(function: Function, arguments: Arguments, keywords: Keywords) -> object:
    """NotImplemented for any other call."""
    owner = getattr(function, "__self__", None)
    if package_of(function) == "scipy" and str(function.__module__).startswith("scipy.sparse"):
        result = settle(lambda *items: _of_sparse(function, owner, items, keywords), *arguments)
        if result is not NotImplemented:
            return result
    if any(isinstance(item, sparse.StagedSparse) for item in foreign.nested((arguments, keywords))):
        _require_source(function)
    return NotImplemented


def _of_sparse(function: Function, owner: object, arguments: Arguments, keywords: Keywords) -> object:
    name, everything = foreign.name_of(function), (arguments, keywords)
    if name.startswith(("issparse", "isspmatrix")) and len(arguments) == 1 and type_of(arguments[0]) is not object:
        kind = type_of(arguments[0])
        return (
            function(kind((1, 1)) if sparse.format_of(kind) else None) if _is_stand_in(arguments[0]) else NotImplemented
        )
    if foreign.holds_foreign((everything, owner)) or are_constant(everything) or not sparse.is_enabled():
        return NotImplemented
    if sparse.format_of(type(owner)) and name in sparse.METHODS:
        return sparse.METHODS[name](owner, *arguments, **keywords)
    ours = sparse_functions.implementation_of(function)
    if ours is None or not accepts(ours, 1 + len(arguments), *keywords):
        return NotImplemented
    try:
        return ours(function, *arguments, **keywords)
    except Unsupported:
        sparse.leave_to_scipy(f"`{name}` with these arguments")


def _is_stand_in(item: object) -> bool:
    return isinstance(item, sparse.StagedSparse | StandIn)


def _require_source(function: Function) -> None:
    """Only code that is traced can be given a stand-in."""
    name = foreign.name_of(function)
    has_failed = source_site(name) in current_trace().policy.on_host
    if sources.source_of(function) is None or has_failed or function in IMPLEMENTATIONS:
        sparse.leave_to_scipy(f"`{name}`")
