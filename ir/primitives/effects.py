"""Checks, the caller's memory, and calls back into Python."""

import ctypes
import functools
import re
from collections.abc import Callable

import numpy as np

from to_static.ir import devices
from to_static.ir.core import Constant, Kind, Operation, Primitive, Resource, Value
from to_static.ir.primitives.indexing import fits_spec, numpy_key
from to_static.ir.primitives.shapes import same_type
from to_static.ir.primitives.signatures import are_arrays, are_indices
from to_static.ir.types import BOOL, ArrayType, RefType


def _check(
    condition: bool, *arguments: np.ndarray, error: Callable[[str], BaseException], message: str
) -> list[np.ndarray]:
    if not condition:
        raise error(message.format(*(argument.item() for argument in arguments)))
    return []


def _fits_message(condition: Value, *arguments: Value, error: object, message: object) -> bool:
    if not isinstance(message, str) or re.search("[{}]", re.sub(r"{{|}}|{}", "", message)):
        return False
    has_all = re.findall(r"{{|}}|{}", message).count("{}") <= len(arguments) < 32
    are_scalars = all(are_arrays(x) and not x.ndim for x in arguments)
    return condition.type == ArrayType(BOOL) and callable(error) and has_all and are_scalars


def _store(ref: np.ndarray, value: np.ndarray, *operands: np.ndarray, spec: str) -> list[np.ndarray]:
    ref[numpy_key(spec, operands)] = value
    return []


def _call(*arguments: np.ndarray | list[np.ndarray], function: Callable[..., object], types: object) -> object:
    # Copies, since the function may keep or change what it is given.
    return function(*([np.array(x) for x in item] if isinstance(item, list) else np.array(item) for item in arguments))


_effect = functools.partial(Primitive, has_gradient=False, is_folded=False)
check = _effect(
    "check",
    lambda *_, **__: [],
    _check,
    _fits_message,
    multiple=True,
    may_raise=True,
    fold=lambda condition, *_, **__: [] if isinstance(condition, Constant) and condition.data else None,
)
# `function` takes arrays and lists of arrays, and returns a sequence of arrays of `types`.
_calling = functools.partial(
    _effect,
    infer=lambda *_, function, types: list(types),
    kernel=_call,
    accepts=lambda *_, function, types: callable(function) and all(type(item) is ArrayType for item in types),
    kind=Kind.CALL,
    multiple=True,
    may_raise=True,
    runs_by_kernel=True,
)
host = _calling("host", reads=Resource.EVERYTHING, writes=Resource.EVERYTHING)
pure_host = _calling("pure_host", is_saved=False)
# Only eager code moves data; a program runs on one device.
move = Primitive("move", same_type, devices.moved, kind=Kind.TRANSFER, runs_by_kernel=True, is_saved=False)
# A copy of the caller's array, which later stores do not reach.
load = _effect(
    "load",
    same_type,
    lambda ref: np.array(ref, order="C"),
    lambda ref: isinstance(ref.type, RefType),
    reads=Resource.ARGUMENTS,
    is_saved=False,
)
store = _effect(
    "store",
    lambda *_, **__: [],
    _store,
    lambda ref, value, *key, spec: isinstance(ref.type, RefType) and fits_spec(ref, key, spec, value),
    multiple=True,
    writes=Resource.ARGUMENTS,
    is_saved=False,
)
# Whether the byte at this address is set. A signal handler sets it when it has an exception for the program to raise.
interrupted = _effect(
    "interrupted",
    lambda address: (BOOL, ()),
    lambda address: np.bool_(ctypes.c_bool.from_address(int(address)).value),
    lambda address: are_indices(address),
    reads=Resource.PYTHON,
    is_saved=False,
)


def only_raises(op: Operation) -> bool:
    """Whether it is a host call that does nothing until it ends the run."""
    return getattr(op.attributes.get("function"), "only_raises", False)


def acts(op: Operation) -> bool:
    """Whether a run that goes on has changed something by it."""
    return bool(op.primitive.writes) and not only_raises(op)


def is_rare(op: Operation) -> bool:
    """Whether it is a host call that only warns, handles an exception or keeps our own books."""
    return getattr(op.attributes.get("function"), "is_rare", False) or only_raises(op)
