"""Calls of `scipy.sparse`, and of any library that is given a sparse matrix."""

import numpy as np

from to_static.boundary import current_trace, foreign
from to_static.boundary.declarations import qualified_name
from to_static.boundary.host import source_site
from to_static.numpy_api import sparse_functions
from to_static.numpy_api.arguments.conversion import Unsupported
from to_static.numpy_api.dispatch import accepts
from to_static.numpy_api.functions.registry import IMPLEMENTATIONS
from to_static.numpy_api.sparse_formats import example
from to_static.numpy_api.sparse_methods import are_constant
from to_static.python_api.library import sources
from to_static.tracing import Arguments, Function, Keywords, StandIn, package_of, settle
from to_static.tracing.markers import type_of
from to_static.values import sparse

# The others in `scipy.sparse` look inside a matrix, which a trace of their source could take a long time to find out.
_ONLY_MULTIPLY = frozenset("aslinearoperator bicg bicgstab cg cgs gmres lsmr lsqr minres qmr tfqmr".split())


def call(function: Function, arguments: Arguments, keywords: Keywords) -> object:
    """NotImplemented for any other call."""
    owner = getattr(function, "__self__", None)
    if package_of(function) == "scipy" and str(function.__module__).startswith("scipy.sparse"):
        result = settle(lambda *items: _of_sparse(function, owner, items, keywords), *arguments)
        if result is not NotImplemented:
            return result
    if any(isinstance(item, sparse.StagedSparse) for item in foreign.nested((arguments, keywords))):
        if len(arguments) == 1 and isinstance(matrix := arguments[0], sparse.StagedSparse) and not keywords:
            if function in (np.iscomplexobj, np.isrealobj, np.ndim, np.shape):
                return matrix.shape if function is np.shape else function(example(matrix))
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
    name, trace = foreign.name_of(function), current_trace()
    if not isinstance(function, np.ufunc) and qualified_name(function).partition(".")[0] not in ("numpy", "scipy"):
        return
    is_sparse_code = qualified_name(function).startswith("scipy.sparse.")
    is_worth_a_trial = not is_sparse_code or name in _ONLY_MULTIPLY or bool(trace.trials)
    can_be_tried = sources.source_of(function) is not None and source_site(name) not in trace.policy.on_host
    if not (is_worth_a_trial and can_be_tried) or function in IMPLEMENTATIONS:
        sparse.leave_to_scipy(f"`{name}`")
