"""Special methods of users' classes, which must be rewritten like any other callee."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from collections.abc import Callable
from types import FunctionType
from typing import Any

from to_static.ir import ConversionError
from to_static.tracing.trace import active_trace, current_trace, is_our_file

_STANDARD_LIBRARY = os.path.join(sysconfig.get_paths()["stdlib"], "")
LIBRARIES = frozenset({"numpy", "scipy", "ml_dtypes", "to_static", "cupy", "cupyx"})
# These keep state in their attributes, so they are traced and guarded like a user's code.
_TRACED_MODULES = ("to_static.nn.layers.", "to_static.nn.clip", "to_static.optimizer.", "to_static.regularizer")


def package_of(item: Any) -> str:
    module = getattr(item, "__module__", None)
    return module.partition(".")[0] if isinstance(module, str) else ""


def is_users_function(function: Any) -> bool:
    """Whether this is Python code to trace into. Installed packages count, but for NumPy and SciPy."""
    if not isinstance(function, FunctionType):
        return False
    if str(function.__globals__.get("__name__")).startswith(_TRACED_MODULES):
        return True
    file, module = function.__code__.co_filename, str(function.__globals__.get("__name__")).partition(".")[0]
    is_standard = file.startswith(("<frozen", _STANDARD_LIBRARY)) and module in sys.stdlib_module_names
    return not (is_standard or module in LIBRARIES or is_our_file(file) or module.startswith("namedtuple_"))


def is_users_class(cls: type) -> bool:
    package = package_of(cls)
    is_library = package in LIBRARIES or (package in sys.stdlib_module_names and _is_standard_module(package))
    return bool(cls.__flags__ & (1 << 9)) and (not is_library or cls.__module__.startswith(_TRACED_MODULES))


def is_untraced_class(cls: type) -> bool:
    """Whether this is one of our own classes whose methods a trace simply calls."""
    return package_of(cls) == "to_static" and not is_users_class(cls)


@functools.cache
def _is_standard_module(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__file__", None)
    return file is None or file.startswith(_STANDARD_LIBRARY)


def class_attribute(cls: type, name: str, after: type | None = None) -> tuple[type | None, Any]:
    """Where along the MRO a name is defined, and as what."""
    for base in cls.__mro__[cls.__mro__.index(after) + 1 if after else 0 :]:
        if name in vars(base):
            return base, vars(base)[name]
    return None, None


def special_method(instance: Any, name: str) -> Callable[..., Any] | None:
    """The bound method, if the user wrote it."""
    if not type(instance).__flags__ & (1 << 9):
        return None
    base, function = class_attribute(type(instance), name)
    if not is_users_function(function) and not hasattr(type(function), "dygraph_function"):
        return None
    from to_static.tracing.calls import call  # Calls are built on these protocols.

    return functools.partial(call, current_trace().outside.class_member(base, name).read(), instance)


def pinned(item: Any) -> Any:
    """For an object that library code is about to look into, where no guard can follow."""
    record = trace.heap.find(item) if (trace := active_trace()) else None
    if record is None or record.source is None or isinstance(item, list | dict | set):
        return item
    if isinstance(item, FunctionType | type) or not any(
        hasattr(type(item), name) for name in ("__len__", "__iter__", "__array__", "__float__", "__getitem__")
    ):
        current_trace().outside.guard_identity(item)
        return item
    raise ConversionError(
        f"an object of type `{type(item).__name__}` from outside the function cannot be followed from call to call",
        "Convert it to an ndarray, a list, a tuple or a dict before the call.",
    )
