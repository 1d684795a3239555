"""Whose code a function, a class or a file is: the user's, a library's, or ours."""

import enum
import functools
import os
import pathlib
import sys
import sysconfig
from types import FunctionType, WrapperDescriptorType
from typing import Any, TypeGuard

from to_static.ir.builder import current_builder

LIBRARIES = frozenset({"numpy", "scipy", "ml_dtypes", "to_static", "cupy", "cupyx"})
_STANDARD_LIBRARY = os.path.join(sysconfig.get_paths()["stdlib"], "")
_HEAP_TYPE = 1 << 9
# The modules whose classes are followed as the user's are, and those among them that have ways of their own.
_FOLLOWED = "scipy.", "numpy.polynomial.", "numpy.poly1d"
_NOT_FOLLOWED = (
    "scipy.sparse._",
    "scipy.stats._distn",
    "scipy.stats._continuous",
    "scipy.stats._discrete",
    "scipy.stats._multivariate",
    "scipy.stats._qmc",
    "scipy.stats._sampling",
    "scipy._lib._uarray",
    "scipy.io.",
)


class Role(enum.Enum):
    """What a module of ours is to a trace. One that declares nothing is simply called, once for each option."""

    # It keeps state in attributes, or has loops to stage, so it is rewritten and guarded like a user's code.
    TRACED = enum.auto()
    # It is part of the tracer. Its functions take a Choice as it is, and its objects cannot leave a trace.
    TRACER = enum.auto()


_roles: dict[str, Role] = {}


def declare(module: str, role: Role) -> None:
    """A module or package calls this with its own `__name__`."""
    _roles[module] = role
    role_of.cache_clear()
    _has_users_classes.cache_clear()


@functools.lru_cache(maxsize=4096)
def role_of(module: str) -> Role | None:
    return _roles.get(module) or (role_of(module.rpartition(".")[0]) if module else None)


def module_of(function: FunctionType) -> str:
    """Where it was written, which `functools.wraps` hides from `__module__`."""
    return str(function.__globals__.get("__name__"))


def package_of(item: object) -> str:
    module = getattr(item, "__module__", None)
    return module.partition(".")[0] if isinstance(module, str) else ""


@functools.lru_cache(maxsize=4096)
def is_our_file(file: str) -> bool:
    own, *checkout = sys.modules["to_static"].__path__
    folders = [own, *(os.path.join(root, name) for root in checkout for name in ("ir", "autograd", "executor"))]
    is_under = pathlib.Path(os.path.abspath(file)).is_relative_to
    return file.startswith("<to_static") or any(is_under(os.path.abspath(folder)) for folder in folders)


def is_users_function(function: object) -> bool:
    """Whether this is Python code to trace into. Installed packages count, but for NumPy and SciPy."""
    if not isinstance(function, FunctionType):
        return False
    if role_of(module_of(function)) is Role.TRACED:
        return True
    file, package = function.__code__.co_filename, module_of(function).partition(".")[0]
    is_standard = file.startswith(("<frozen", _STANDARD_LIBRARY)) and package in sys.stdlib_module_names
    return not (is_standard or package in LIBRARIES or is_our_file(file) or package.startswith("namedtuple_"))


def is_numerical_source(function: object) -> TypeGuard[FunctionType]:
    """Whether this is Python code of NumPy or SciPy."""
    return isinstance(function, FunctionType) and module_of(function).partition(".")[0] in ("numpy", "scipy")


def is_numerical_file(file: str) -> bool:
    folders = (folder for name in ("numpy", "scipy") for folder in getattr(sys.modules.get(name), "__path__", ()))
    return any(pathlib.PurePath(file).is_relative_to(folder) for folder in folders)


def is_users_module(name: str) -> bool:
    package = name.partition(".")[0]
    return package not in LIBRARIES and not (package in sys.stdlib_module_names and _is_standard_module(package))


@functools.cache
def _is_standard_module(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__file__", None)
    return file is None or file.startswith(_STANDARD_LIBRARY)


def is_installed(function: FunctionType, own_package: str) -> bool:
    """Whether this is part of an installed package other than the user's own."""
    return _is_among_packages(function.__code__.co_filename) and package_of(function) != own_package


@functools.lru_cache(maxsize=4096)
def _is_among_packages(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(pathlib.PurePath(file).parts)


def is_heap_type(cls: type) -> bool:
    """Whether it was made while Python ran, as every `class` statement's is."""
    return bool(cls.__flags__ & _HEAP_TYPE)


def is_users_class(cls: type) -> bool:
    if not cls.__flags__ & _HEAP_TYPE:
        return False
    module = getattr(cls, "__module__", None)
    if isinstance(module, str) and not _has_users_classes(module):
        return is_followed_class(cls)
    return not _is_written_in_c(cls)


def is_followed_class(cls: type) -> bool:
    """Whether this is a class of NumPy or SciPy that the trace treats as the user's own."""
    if not cls.__flags__ & _HEAP_TYPE or package_of(cls) not in ("numpy", "scipy") or not _can_be_followed(cls):
        return False
    policy = getattr(current_builder(), "policy", None)
    return policy is None or (policy.enters_libraries and policy.on_host.isdisjoint(cls.__mro__))


@functools.cache
def _can_be_followed(cls: type) -> bool:
    name = f"{cls.__module__}.{cls.__name__}"
    bases = [base for base in cls.__mro__[:-1] if base is not dict]
    is_python = all(is_heap_type(base) and not _is_written_in_c(base) for base in bases)
    has_source = str(getattr(sys.modules.get(cls.__module__), "__file__", "")).endswith(".py")
    is_listed = name.startswith(_FOLLOWED) and not name.startswith(_NOT_FOLLOWED)
    return is_listed and is_python and has_source and not issubclass(cls, enum.Enum)


@functools.lru_cache(maxsize=4096)
def _has_users_classes(module: str) -> bool:
    return is_users_module(module) or role_of(module) is Role.TRACED


def _is_written_in_c(cls: type) -> bool:
    members = cls.__dict__
    for name in "__call__", "__init__", "__getattribute__", "__repr__":
        if type(member := members.get(name)) is WrapperDescriptorType and member.__objclass__ is cls:
            return True
    return False


def is_untraced_class(cls: type) -> bool:
    """Whether this is one of our own classes whose methods a trace simply calls."""
    return package_of(cls) == "to_static" and not is_users_class(cls)


class Inlined:
    """A callable of ours that takes part in the trace around it."""

    def inline(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError
