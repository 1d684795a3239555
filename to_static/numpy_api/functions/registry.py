"""The library functions that compile, by the function that each one stands in for."""

import contextlib
import functools
import inspect
import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from to_static.boundary import classes, current_trace, traced
from to_static.ir import ConversionError, ops
from to_static.numpy_api.arguments import examples
from to_static.numpy_api.arguments.conversion import Unsupported, concrete
from to_static.numpy_api.arguments.layout import laid_out
from to_static.tracing import Arguments, Function, Keywords, NeedsConcrete, branch

Implementation = TypeVar("Implementation", bound=Function)

IMPLEMENTATIONS: dict[Any, Function] = {}
NAMES: dict[Any, str] = {}
# By a function's name, then by its module below `scipy`. SciPy is never imported to fill this.
SCIPY: dict[str, dict[str, Function]] = {}
# These say rightly when a result is in C order. For the rest that is believed only of arguments in C order.
_KNOW_THEIR_LAYOUT = frozenset(
    """
    array asarray asanyarray ascontiguousarray copy astype ndarray.astype require full full_like zeros_like
    ones_like empty_like reshape ravel dot tensordot linalg.tensordot outer linalg.outer take repeat compress
    linalg.solve linalg.inv linalg.matmul linalg.multi_dot
    """.split()
)
# These take any array, or raise TypeError for some sizes.
_NOT_CHECKED = ("shape", "ndim", "average", "ptp", "quantile", "percentile", "polyfit")


def implements(*names: str, is_listed: bool = True) -> Callable[[Implementation], Implementation]:
    """Register for `numpy.<name>`. Names that this NumPy lacks are skipped. The docs name those that are listed."""

    def register(implementation: Implementation) -> Implementation:
        for name in names:
            original: Any = np
            for part in name.split("."):
                original = getattr(original, part, None)
            if original is not None:
                IMPLEMENTATIONS[original] = as_numpy_does(original, implementation, name)
                NAMES.update({original: name} if is_listed else {})
        return implementation

    return register


def implements_scipy(*names: str) -> Callable[[Implementation], Implementation]:
    """Register for `scipy.<name>`."""

    def register(implementation: Implementation) -> Implementation:
        for name in names:
            module, _, own = name.rpartition(".")
            SCIPY.setdefault(own, {})[module] = unless_known(implementation)
        return implementation

    return register


def scipy_implementation(function: Function) -> Function | None:
    name = getattr(function, "__name__", None)
    for module, implementation in SCIPY.get(name, {}).items() if isinstance(name, str) else ():
        if getattr(sys.modules.get(f"scipy.{module}"), str(name), None) is function:
            return _as_scipy_does(function, implementation, f"scipy.{module}.{name}")
    return None


def unless_known(implementation: Implementation) -> Implementation:
    """Leave a call to the library if all its arguments are known, since its result then is; or if a setting is not."""

    @functools.wraps(implementation)
    def call(*arguments: object, **keywords: object) -> object:
        with contextlib.suppress(ConversionError):
            concrete((arguments, keywords))
            raise Unsupported
        try:
            return implementation(*arguments, **keywords)
        except NeedsConcrete:
            raise Unsupported from None

    return cast(Implementation, call)


def as_numpy_does(original: Function, implementation: Function, name: str) -> Callable[..., Any]:
    """The implementation, with NumPy to decide on overrides, on what is an error, and on the result's layout."""
    is_sure, is_dispatched = name in _KNOW_THEIR_LAYOUT, hasattr(original, "_implementation")

    @functools.wraps(implementation)
    def call(*arguments: Any, **keywords: object) -> Any:
        top = (part for item in arguments for part in (item if type(item) in (list, tuple) else [item]))
        for item in top if is_dispatched else ():
            if (override := classes.special_method(item, "__array_function__")) is not None:
                if (result := override(original, (type(item),), arguments, keywords)) is NotImplemented:
                    raise TypeError(f"no implementation found for 'numpy.{name}' on {type(item).__name__}")
                return result
        if name not in _NOT_CHECKED:
            examples.check_types(original, arguments, keywords)
        since = current_trace().journal.now()
        try:
            result = implementation(*arguments, **keywords)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as ours:
            if examples.rejects_too(original, arguments, keywords, ours):
                raise
            raise Unsupported from None
        return laid_out(result, since, original, arguments, keywords, is_sure)

    return call


_as_scipy_does = functools.cache(as_numpy_does)
signature_of = functools.cache(inspect.signature)


def with_out_by_name(function: Function, arguments: Arguments, keywords: Keywords) -> tuple[Any, dict[str, Any]]:
    """The same call, with `out` and what follows it passed by name, since implementations have no place for it."""
    try:
        names = [p.name for p in signature_of(function).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    except ValueError:
        return arguments, keywords
    start = names.index("out") if "out" in names else len(arguments)
    if len(arguments) > len(names) or not keywords.keys().isdisjoint(names[start : len(arguments)]):
        return arguments, keywords
    moved = {name: item for name, item in zip(names[start:], arguments[start:]) if item is not np._NoValue}  # type: ignore[attr-defined]
    return arguments[:start], moved | keywords


def require(supported: object) -> None:
    if not supported:
        raise Unsupported


def warn_if(condition: ops.Condition, message: str, category: type[Warning]) -> None:
    """As the library would. A saved program cannot call Python, and stays quiet."""
    if not current_trace().policy.stands_alone:
        branch(condition, lambda: traced(warnings.warn, message, category), lambda: None)
