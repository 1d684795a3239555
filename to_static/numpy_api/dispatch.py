"""Calls a NumPy function through our implementation, if that takes every argument, and as a declared one if not."""

import contextlib
import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from to_static.boundary import foreign
from to_static.numpy_api.arguments.conversion import Unsupported, holds_staged, lifted, value_of
from to_static.numpy_api.arguments.promotion import AmbiguousKind
from to_static.numpy_api.declared import call_pure, mapped
from to_static.numpy_api.encoded import routing
from to_static.numpy_api.encoded.operands import names_the_present
from to_static.numpy_api.functions import special, ufuncs
from to_static.numpy_api.functions.registry import IMPLEMENTATIONS, scipy_implementation, signature_of
from to_static.tracing import Arguments, Function, Keywords, StagedScalar, is_number
from to_static.tracing.control.branches import each_kind, find_choice, settle


def _implementation(function: Function) -> Function | None:
    if isinstance(function, np.ufunc):
        return ufuncs.apply
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return ufuncs.METHODS.get(function.__name__)
    if str(getattr(function, "__module__", "")).startswith("scipy.special"):
        return special.FUNCTIONS.get(function.__name__)
    return IMPLEMENTATIONS.get(function) or scipy_implementation(function) if isinstance(function, Hashable) else None


def call_numpy(function: Function, /, *arguments: object, **keywords: object) -> Any:
    if find_choice((*arguments, *keywords.values()), 2) is not None:
        count, names = len(arguments), list(keywords)

        def again(*items: object) -> object:
            return call_numpy(function, *items[:count], **dict(zip(names, items[count:])))

        return settle(again, *arguments, *keywords.values(), depth=1)
    if routing.is_about_encoded(function, arguments, keywords):
        if (result := try_encoded(function, arguments, keywords)) is not NotImplemented:
            return result
        return call_pure(function, arguments, keywords, names_the_present((arguments, keywords)))
    implementation = None if foreign.holds_foreign((arguments, keywords)) else _implementation(function)
    is_known = implementation is ufuncs.apply and all(is_number(x) and not holds_staged(x) for x in arguments)
    if implementation is not None and not (is_known and not keywords):
        owner = function if isinstance(function, np.ufunc) else getattr(function, "__self__", None)
        given = (owner, *arguments) if isinstance(owner, np.ufunc) else arguments
        rest = dict(keywords)
        out = None if "out" in signature_of(implementation).parameters else rest.pop("out", None)
        if accepts(implementation, len(given), *rest):
            try:
                result = lifted(implementation(*given, **rest))
                return result if out is None else ufuncs.store_result(function.__name__, value_of(result), out)
            except Unsupported:
                pass
            except AmbiguousKind as unknown:
                return with_each_kind(unknown.scalar, functools.partial(call_numpy, function), arguments, keywords)
    return call_pure(function, arguments, keywords)


def try_encoded(function: Function, arguments: Arguments, keywords: Keywords) -> Any:
    """Our implementation's result for records, dates or durations, or NotImplemented."""
    implementation, everything = routing.implementation_of(function), (arguments, keywords)
    if implementation is None or foreign.holds_foreign(everything) or names_the_present(everything):
        return NotImplemented
    with contextlib.suppress(Unsupported):
        if accepts(implementation.func, 1 + len(arguments), *keywords):
            return implementation(*arguments, **keywords)
    return NotImplemented


def with_each_kind(chosen: StagedScalar, function: Function, arguments: Arguments, keywords: Keywords) -> object:
    """Make the call once with that scalar as a Python number, and once with it as a NumPy scalar."""

    def again(known: object) -> object:
        replaced = functools.partial(mapped, lambda leaf: known if leaf is chosen else leaf)
        return function(*replaced(arguments), **replaced(keywords))

    return each_kind(chosen, again)


@functools.lru_cache(maxsize=1024)
def accepts(implementation: Function, count: int, *names: str) -> bool:
    try:
        signature_of(implementation).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True
