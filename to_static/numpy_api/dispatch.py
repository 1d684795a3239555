"""Calls a pure library function: through our implementation, or else NumPy's own, now or at run time."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import Constant, ConversionError
from to_static.numpy_api import special, ufuncs
from to_static.numpy_api.conversion import AmbiguousKind, concrete, holds_staged, lifted
from to_static.numpy_api.registry import IMPLEMENTATIONS, Unsupported, signature_of
from to_static.tensor.tensor import Tensor
from to_static.tracing import lists
from to_static.tracing.branches import each_kind, find_choice, settle
from to_static.tracing.forms import items_of, parts_of, rebuild
from to_static.tracing.host import call_on_host
from to_static.tracing.markers import Deferred, NeedsConcrete
from to_static.tracing.standins import StagedArray, StagedScalar, is_number, read_only
from to_static.tracing.trace import current_trace

UFUNC_METHODS: dict[str, Callable[..., Any]] = {"outer": ufuncs.outer}


def _implementation(function: Any) -> Callable[..., Any] | None:
    if isinstance(function, np.ufunc):
        return ufuncs.apply
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return UFUNC_METHODS.get(function.__name__)
    if str(getattr(function, "__module__", "")).startswith("scipy.special"):
        return special.FUNCTIONS.get(function.__name__)
    return IMPLEMENTATIONS.get(function)


def call_numpy(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if find_choice((*arguments, *keywords.values()), 2) is not None:
        count, names = len(arguments), list(keywords)

        def again(*items: Any) -> Any:
            return call_numpy(function, *items[:count], **dict(zip(names, items[count:])))

        return settle(again, *arguments, *keywords.values(), depth=1)
    implementation = _implementation(function)
    is_known = implementation is ufuncs.apply and all(is_number(x) and not holds_staged(x) for x in arguments)
    if implementation is not None and not (is_known and not keywords):
        owner = function if isinstance(function, np.ufunc) else getattr(function, "__self__", None)
        given = (owner, *arguments) if isinstance(owner, np.ufunc) else arguments
        out = keywords.get("out") if "out" not in signature_of(implementation).parameters else None
        rest = {
            name: item
            for name, item in keywords.items()
            if name != "out" or "out" in signature_of(implementation).parameters
        }
        if _accepts(implementation, given, rest):
            try:
                result = lifted(implementation(*given, **rest))
                return result if out is None else ufuncs.store_result(function.__name__, ufuncs.value_of(result), out)
            except Unsupported:
                pass
            except AmbiguousKind as unknown:
                return _with_each_kind(unknown.scalar, function, arguments, keywords)
    return call_pure(function, arguments, keywords)


def _with_each_kind(chosen: StagedScalar, function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    def again(known: Any) -> Any:
        replaced = functools.partial(_mapped, lambda leaf: known if leaf is chosen else leaf)
        return call_numpy(function, *replaced(arguments), **replaced(keywords))

    return each_kind(chosen, again)


def _accepts(implementation: Callable[..., Any], arguments: Any, keywords: dict[str, Any]) -> bool:
    try:
        signature_of(implementation).bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def _mapped(function: Callable[[Any], Any], item: Any) -> Any:
    if isinstance(item, list | tuple | dict | slice) and items_of(item) is None and (parts := parts_of(item)):
        return rebuild(parts[0], [_mapped(function, child) for child in parts[1]])
    return function(item)


def _leaves(item: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(found.append, item)
    return found


def call_pure(function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    """Call now if every argument is known, and from the compiled program if not."""
    name, leaves = getattr(function, "__name__", repr(function)), _leaves((arguments, keywords))
    if any(callable(leaf) and not isinstance(leaf, type | np.ufunc) for leaf in leaves):
        raise ConversionError(
            f"`{name}` is given a function, which it would call outside the trace", "Write the loop out."
        )
    try:
        known, failure = concrete((arguments, keywords)), None
    except NeedsConcrete as error:
        known, failure = None, error
    if known is not None:
        try:
            result = _quietly(function, *known)
        except ValueError as error:
            if "read-only" in str(error):
                raise _cannot_compile(name) from None
            raise
        return _aliasing(lifted(result), result, leaves, _leaves(known))
    for fill in (1, 0, 2):
        try:
            samples = sample_of((arguments, keywords), fill)
            sample = _quietly(function, *samples)
        except ConversionError:
            raise
        except Exception:
            continue
        if isinstance(sample, str):
            return Deferred(str, lambda *a: function(*a[0], **a[1]), frozen((arguments, keywords)))
        if sample is None:
            break
        result = call_on_host(
            function,
            arguments,
            keywords,
            tuple(sample) if type(sample) is list else sample,
            name=name,
            pure=True,
        )
        result = lists.new_list(list(result)) if type(sample) is list else result
        return _aliasing(result, sample, leaves, _leaves(samples))
    raise NeedsConcrete(f"each argument of `{name}`", failure.value if failure else None, _cannot_compile(name).advice)


def frozen(item: Any) -> Any:
    """A copy that later writes do not reach."""

    def freeze(leaf: Any) -> Any:
        if isinstance(leaf, StagedArray):
            return np.copy(leaf)
        if isinstance(leaf, Tensor):
            return Tensor._wrap(leaf._value, leaf.stop_gradient)
        if items_of(leaf) is None and (parts := parts_of(leaf)) is not None and not isinstance(leaf, Deferred):
            return current_trace().heap.born(rebuild(parts[0], [frozen(child) for child in parts[1]])).object
        return list(leaf) if type(leaf) is list else leaf

    return _mapped(freeze, item)


def _cannot_compile(name: str) -> ConversionError:
    return ConversionError(
        f"`{name}` cannot be compiled",
        "Use a function that the docs list, or call it outside the static function.",
    )


def _quietly(function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    with np.errstate(all="ignore"):
        try:
            return function(*arguments, **keywords)
        except Warning:
            with warnings.catch_warnings(action="ignore"):
                return function(*arguments, **keywords)


def sample_of(item: Any, fill: int) -> Any:
    """A harmless value like the one that the run will have."""
    return _mapped(functools.partial(_sample, fill=fill), item)


def _sample(item: Any, fill: int) -> Any:
    if isinstance(item, StagedScalar):
        number = item.dtype.type(fill if item.dtype.kind != "f" else 0.5 + fill / 8)
        return number if item.weak is False else number.item()
    if (items := items_of(item)) is not None:
        return [sample_of(lists.element_at(items, 0)[0], fill)] * 3
    if not isinstance(item, StagedArray) or isinstance(item.value, Constant):
        return concrete(item)
    shape = [size if isinstance(size, int) else 4 for size in item.sizes]
    if item.dtype.kind in "biu":
        return read_only(np.full(shape, fill).astype(item.dtype))
    array = np.linspace(0.1, 0.9, np.prod(shape, dtype=int)).reshape(shape)
    if len(shape) > 1 and shape[-1] == shape[-2]:
        array = array + array.swapaxes(-1, -2) + 2 * shape[-1] * np.eye(shape[-1])
    return read_only(array.astype(item.dtype))


def _aliasing(result: Any, real: Any, arguments: list[Any], real_arguments: list[Any]) -> Any:
    """Mark each result that NumPy made as a view of an argument."""
    if isinstance(real, tuple | list) and len(real) == len(result):
        parts = [_aliasing(*pair, arguments, real_arguments) for pair in zip(result, real)]
        return tuple.__new__(type(real), parts) if isinstance(real, tuple) else lists.new_list(parts)
    for argument, array in zip(arguments, real_arguments) if isinstance(result, StagedArray) else ():
        if isinstance(argument, StagedArray) and np.may_share_memory(real, array):
            return argument.maybe_view(result.value)
    return result
