"""Special methods of users' classes, which must be rewritten like any other callee."""

from __future__ import annotations

import datetime
import enum
import fractions
import functools
import os
import pathlib
import re
import sys
import sysconfig
from collections.abc import Callable
from types import FunctionType, ModuleType, WrapperDescriptorType
from typing import Any

import numpy as np

from to_static.ir import ConversionError
from to_static.tracing.trace import active_trace, current_trace, is_our_file

_STANDARD_LIBRARY = os.path.join(sysconfig.get_paths()["stdlib"], "")
LIBRARIES = frozenset({"numpy", "scipy", "ml_dtypes", "to_static", "cupy", "cupyx"})
# These keep state in their attributes, so they are traced and guarded like a user's code.
_TRACED_MODULES = ("to_static.nn.layers.", "to_static.nn.clip", "to_static.optimizer.", "to_static.regularizer")


# Their instances never change, so knowing which one it is says all.
UNCHANGING = (
    *(
        type(None),
        type(...),
        type(NotImplemented),
        type,
        ModuleType,
        FunctionType,
        enum.Enum,
        np.ufunc,
        np.finfo,
        np.iinfo,
    ),
    *(re.Pattern, fractions.Fraction, pathlib.PurePath, datetime.date, datetime.timedelta),
    *(type(np.s_), type(np.r_), type(np.c_), type(np.mgrid), type(np.ogrid)),
)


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


def is_users_module(name: str) -> bool:
    package = name.partition(".")[0]
    return package not in LIBRARIES and not (package in sys.stdlib_module_names and _is_standard_module(package))


def is_installed(function: FunctionType, own_package: str) -> bool:
    """Whether this is part of an installed package other than the user's own."""
    folders = pathlib.PurePath(function.__code__.co_filename).parts
    return bool({"site-packages", "dist-packages"} & set(folders)) and package_of(function) != own_package


def is_users_class(cls: type) -> bool:
    is_traced = is_users_module(package_of(cls)) or cls.__module__.startswith(_TRACED_MODULES)
    return bool(cls.__flags__ & (1 << 9)) and is_traced and not _is_written_in_c(cls)


def _is_written_in_c(cls: type) -> bool:
    members = map(vars(cls).get, ("__call__", "__init__", "__getattribute__", "__repr__"))
    return any(isinstance(member, WrapperDescriptorType) and member.__objclass__ is cls for member in members)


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
        if (
            base.__flags__ & (1 << 9)
            and (trace := active_trace())
            and is_users_class(base)
            and package_of(base) != "to_static"
        ):
            trace.outside.absent.setdefault(base, set()).add(name)
    return None, None


def special_method(instance: Any, name: str) -> Callable[..., Any] | None:
    """The bound method, if the user wrote it."""
    if not type(instance).__flags__ & (1 << 9):
        return None
    base, function = class_attribute(type(instance), name)
    if not is_users_function(function) and not hasattr(type(function), "dygraph_function"):
        return None
    from to_static.tracing.calls import call  # Calls are built on these protocols.

    return functools.partial(call, current_trace().outside.member(base, name).read(), instance)


def pinned(item: Any) -> Any:
    """For an object that library code is about to look into, where no guard can follow."""
    record = trace.heap.find(item) if (trace := active_trace()) else None
    if record is None or record.source is None or isinstance(item, list | dict | set | int | float | str | enum.Enum):
        return item
    if is_users_class(type(item)) and type(item).__eq__ is not object.__eq__:
        current_trace().outside.guard_fields(item)
    if isinstance(item, FunctionType | type) or not any(
        hasattr(type(item), name) for name in ("__len__", "__iter__", "__array__", "__float__", "__getitem__")
    ):
        current_trace().outside.guard_identity(item)
        return item
    raise ConversionError(
        f"an object of type `{type(item).__name__}` from outside the function cannot be followed from call to call",
        "Convert it to an ndarray, a list, a tuple or a dict before the call.",
    )
