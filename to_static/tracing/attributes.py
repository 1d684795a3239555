"""Reading and writing attributes, with users' properties and hooks traced like any other callee."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import types
from typing import Any

import numpy as np

from to_static.ir import ConversionError
from to_static.numpy_api.conversion import lifted
from to_static.numpy_api.methods import check_attribute
from to_static.tensor.tensor import Tensor
from to_static.tracing import protocols
from to_static.tracing.branches import settle
from to_static.tracing.containers import traced
from to_static.tracing.heap import attribute_slot, require_tracked
from to_static.tracing.iteration import StagedRange
from to_static.tracing.markers import UNBOUND, Choice, Deferred, Staged
from to_static.tracing.standins import StandIn, scalar
from to_static.tracing.trace import current_trace
from to_static.tracing.variables import readable


def is_outside(owner: Any) -> bool:
    if isinstance(owner, types.ModuleType | type):
        return True
    record = current_trace().heap.find(owner)
    return record is not None and record.source is not None and not isinstance(owner, list | dict | set | Tensor)


def get(owner: Any, name: str) -> Any:
    if isinstance(owner, StandIn):
        check_attribute(owner, name)
        return getattr(owner, name)
    if isinstance(owner, Choice):
        # Binding a method to each option would make a choice of methods, so the call is what gets settled.
        kinds = [type(option) for option in owner.options.values() if option is not None]
        if any(inspect.isroutine(getattr(kind, name, None)) for kind in kinds) and not any(
            map(protocols.is_users_class, kinds)
        ):
            return functools.partial(_call_method, owner, name)
        return settle(get, owner, name)
    if isinstance(owner, Deferred):
        if callable(getattr(owner.kind, name, None)):
            return functools.partial(_call_method, owner, name)
        return Deferred(object, getattr, (owner, name))
    if isinstance(owner, StagedRange):
        return scalar(getattr(owner, name), True)
    if type(owner).__name__ == "super":
        instance, cls = owner.__self__, owner.__self_class__
        base, member = protocols.class_attribute(cls, name, owner.__thisclass__)
        return getattr(owner, name) if base is None else _bound(base, name, member, instance, cls)
    if isinstance(owner, type) and not isinstance(owner, enum.EnumType) and protocols.is_users_class(owner):
        return current_trace().outside.attribute(owner, name).read()
    if isinstance(owner, types.ModuleType):
        return current_trace().outside.attribute(owner, name).read()
    if (hook := protocols.special_method(owner, "__getattribute__")) is not None:
        return hook(name)
    return get_plain(owner, name)


def _call_method(owner: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    if isinstance(owner, Deferred):
        return traced(getattr(owner.kind, name), owner, *arguments, **keywords)
    return settle(lambda option: traced(get(option, name), *arguments, **keywords), owner)


def get_plain(owner: Any, name: str) -> Any:
    outside = current_trace().outside
    base, member = protocols.class_attribute(type(owner), name)
    if any(variable.name == name and variable.is_on_class for variable in outside.written):
        raise _set_on_class(name)
    is_users = base is not None and protocols.is_users_class(base)
    if is_users and (isinstance(member, property) or protocols.special_method(member, "__get__")):
        return _bound(base, name, member, owner, type(owner))
    if id(owner) in outside.tensors and (base is None or name == "name"):
        return outside.tensor_field(owner, name)
    fallback = protocols.special_method(owner, "__getattr__")
    if is_outside(owner) and not isinstance(owner, type):
        if name == "__dict__":
            raise ConversionError(
                "the `__dict__` of an outside object cannot be followed", "Read its attributes by name."
            )
        if fallback is not None and base is None and name not in getattr(owner, "__dict__", ()):
            outside.guards.require(
                f"{name!r} not in vars({outside.source_of(owner)})", f"{name} is still not an attribute"
            )
            return fallback(name)
        return outside.attribute(owner, name).read()
    if not protocols.is_users_class(type(owner)) and not isinstance(owner, types.SimpleNamespace):
        require_tracked(owner)
        result = getattr(owner, name)
        return lifted(result) if isinstance(result, np.ndarray) else result
    own = (
        attribute_slot(owner, name).get()
        if hasattr(owner, "__dict__") or isinstance(member, types.MemberDescriptorType)
        else UNBOUND
    )
    if own is UNBOUND and base is not None and not isinstance(member, types.MemberDescriptorType):
        return _bound(base, name, member, owner, type(owner))
    if own is UNBOUND and fallback is not None:
        return fallback(name)
    return readable(own, name, lambda: (AttributeError, f"'{type(owner).__name__}' object has no attribute '{name}'"))


def _set_on_class(name: str) -> ConversionError:
    return ConversionError(f"`{name}` is set on a class and read through its instances", "Use the class for both.")


def _bound(base: Any, name: str, member: Any, instance: Any, cls: type) -> Any:
    """What a class's entry gives when it is reached through an instance."""
    if not protocols.is_users_class(base):
        return member.__get__(instance, cls) if hasattr(type(member), "__get__") else member
    outside = current_trace().outside
    member = (
        outside.class_member(base, name).read()
        if hasattr(type(member), "__get__")
        else outside.attribute(base, name).read()
    )
    if isinstance(member, property):
        if member.fget is None:
            raise AttributeError(f"property '{name}' has no getter")
        return traced(member.fget, instance)
    if isinstance(member, functools.cached_property):
        set_plain(instance, name, value := traced(member.func, instance))
        return value
    if (getter := protocols.special_method(member, "__get__")) is not None:
        return getter(instance, cls)
    return member.__get__(instance, cls) if hasattr(type(member), "__get__") else member


def put(owner: Any, name: str, value: Any) -> None:
    """Assign, or delete if the value is UNBOUND."""
    if isinstance(owner, Choice):
        return settle(lambda option: put(option, name, value), owner)
    hook = protocols.special_method(owner, "__delattr__" if value is UNBOUND else "__setattr__")
    if getattr(getattr(type(owner), "__dataclass_params__", None), "frozen", False):
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
    if hook is not None:
        return hook(name) if value is UNBOUND else hook(name, value)
    set_plain(owner, name, value)


def set_plain(owner: Any, name: str, value: Any) -> None:
    trace = current_trace()
    _, member = protocols.class_attribute(type(owner), name)
    if isinstance(owner, Tensor) and not isinstance(member, property):
        return trace.outside.set_tensor_field(owner, name, value)
    if protocols.is_untraced_class(type(owner)) and not isinstance(owner, Staged) and not is_outside(owner):
        return settle(functools.partial(setattr, owner, name), value)
    if isinstance(member, property):
        action = member.fdel if value is UNBOUND else member.fset
        if action is None:
            raise AttributeError(f"property '{name}' of '{type(owner).__name__}' object cannot be changed")
        return traced(action, owner, *([] if value is UNBOUND else [value]))
    if (setter := protocols.special_method(member, "__set__")) is not None:
        return setter(owner, value)
    if value is UNBOUND:
        get(owner, name)
    is_plain = protocols.is_users_class(type(owner)) or isinstance(
        owner, types.SimpleNamespace | types.FunctionType | types.ModuleType | type | BaseException
    )
    if not is_plain:
        raise ConversionError(
            f"setting `{name}` on this kind of object cannot be compiled", "Make a new object instead."
        )
    if not hasattr(owner, "__dict__") and not isinstance(member, types.MemberDescriptorType):
        raise AttributeError(f"'{type(owner).__name__}' object has no attribute '{name}'")
    if is_outside(owner):
        if isinstance(owner, type) and any(key[2] == name and key[0] != id(owner) for key in trace.outside.variables):
            raise _set_on_class(name)
        trace.outside.attribute(owner, name).is_on_class = isinstance(owner, type)
        return trace.outside.attribute(owner, name).write(value)
    record = trace.heap.record(owner)
    trace.heap.before_write(record)
    trace.journal.write(attribute_slot(owner, name), record.birth, value)
