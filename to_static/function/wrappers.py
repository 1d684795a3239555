"""What makes a static or transformed function pass for the user's own, in a `repr` and to IPython's `%autoreload`."""

import functools
import sys
from typing import Any

from to_static.tracing.ownership import Inlined
from to_static.tracing.signatures import signature_of


def stand_for(wrapper: Any, function: Any) -> None:
    functools.update_wrapper(wrapper, function, updated=())
    # A reload makes new wrappers before it updates the old ones, so this is never too late.
    rules = getattr(sys.modules.get("IPython.extensions.autoreload"), "UPDATE_RULES", None)
    if rules is not None and (_is_reloaded, _reload) not in rules:
        rules.append((_is_reloaded, _reload))


def _is_reloaded(old: object, new: object) -> bool:
    return isinstance(old, Inlined) or isinstance(new, Inlined)


def _reload(old: Any, new: Any) -> None:
    """`from module import name` holds the old object, and `%autoreload` itself updates only functions and classes."""
    if type(old) is type(new):
        old.__dict__ = dict(vars(new))
    else:
        plain = (getattr(each, "dygraph_function", each) for each in (old, new))
        if not _is_reloaded(*(pair := tuple(plain))):
            sys.modules["IPython.extensions.autoreload"].update_generic(*pair)


def name_of(function: Any) -> str:
    """With the transforms around it."""
    if isinstance(function, Inlined) and hasattr(function, "_title"):
        return function._title()
    if isinstance(function, functools.partial):
        return f"partial({name_of(function.func)})"
    return getattr(function, "__qualname__", type(function).__qualname__).rpartition("<locals>.")[2]


def shown(kind: str, wrapper: Any) -> str:
    try:
        signature = str(signature_of(wrapper))
    except (TypeError, ValueError):
        signature = "(...)"
    return f"<{kind} {name_of(wrapper)}{signature}>"
