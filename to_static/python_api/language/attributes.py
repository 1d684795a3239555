"""Reading and writing attributes, with users' properties and hooks traced like any other callee."""

import dataclasses
import enum
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.boundary import classes, current_trace, foreign, readable, traced
from to_static.boundary.class_variables import is_being_defined
from to_static.ir import ConversionError
from to_static.numpy_api import cupy_methods, encoded_methods
from to_static.numpy_api.arguments.conversion import concrete, lifted
from to_static.numpy_api.methods import attribute_of
from to_static.tensor import Tensor
from to_static.tensor.traced import FlagSlot, flagging, traced_tensors
from to_static.tracing import ORIGIN, Parts, StandIn, branch, family_of, markers, parts_of, scalar, settle
from to_static.tracing.journal import Slot, attribute_slot
from to_static.tracing.markers import UNBOUND, Choice, Dead, Deferred, HostObject, Staged, Thunk, holds, without
from to_static.tracing.ownership import is_untraced_class, is_users_class
from to_static.values import StagedArray, StagedRange, require_tracked
from to_static.values.arrays.encoded import Encoded
from to_static.values.containers.read_by_key import require_read_whole
from to_static.values.objects import ObjectForm
from to_static.values.objects_in_pools import instance_row

_WITHOUT_ATTRIBUTES = int, float, complex, str, bytes, tuple, list, dict, set, type(None), np.generic, np.ndarray


def is_outside(owner: object) -> bool:
    if isinstance(owner, types.ModuleType | type):
        return True
    return current_trace().heap.source_of(owner) is not None and not family_of(owner).has_shadow


def parts_or_fields(item: object) -> Parts | None:
    """As `parts_of`, but also for an instance of the caller's, all of whose attributes are then read."""
    require_read_whole(item)
    if not is_outside(item) or not is_users_class(type(item)):
        return parts_of(item)
    names = current_trace().outside.field_names(item)
    return ObjectForm(cls=type(item), names=names), [get_plain(item, name) for name in names]


def _note_owner(owner: object) -> None:
    is_instance = is_users_class(type(owner)) and not isinstance(owner, type | tuple | BaseException)
    if is_instance or isinstance(owner, foreign.NAMESPACES):
        current_trace().outside.adopt(owner)


def get(owner: Any, name: str) -> object:
    if name == "__class__" and isinstance(owner, Staged):
        return traced(type, owner)
    if isinstance(owner, HostObject):
        member = getattr(owner.kind, name, None) if owner.kind is not object else None
        return types.MethodType(member, owner) if callable(member) else foreign.look(getattr, owner, name)
    is_link = name in ("__cause__", "__context__", "__traceback__")
    if is_link and isinstance(owner, BaseException) and not is_outside(owner):
        _, causes, context = vars(owner).get(ORIGIN, (None, (), None))
        if name == "__traceback__":
            return foreign.look(getattr, owner, name)
        return context if name == "__context__" else settle(lambda causes: next(iter(causes), None), causes)
    if isinstance(owner, Tensor) and name == "stop_gradient":
        return FlagSlot(current_trace().heap.record(owner)).get()
    _note_owner(owner)
    if isinstance(owner, StandIn):
        uses_cupy = current_trace().placement.uses_cupy
        return cupy_methods.attribute_of(owner, name) if uses_cupy else attribute_of(owner, name)
    if isinstance(owner, Encoded):
        return encoded_methods.get_attribute(owner, name)
    if isinstance(owner, Choice):
        # Binding a method to each option would make a choice of methods, so the call is what gets settled.
        kinds = [type(option) for option in owner.options.values() if option is not None]
        if any(inspect.isroutine(getattr(kind, name, None)) for kind in kinds) and not any(map(is_users_class, kinds)):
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
        base, member = classes.class_attribute(cls, name, owner.__thisclass__)
        return getattr(owner, name) if base is None else _bound(base, name, member, instance, cls)
    if isinstance(owner, type) and not isinstance(owner, enum.EnumType) and is_users_class(owner):
        if name in current_trace().policy.moving_attributes:
            return _inherited(owner.__mro__, name, None, owner)
        return current_trace().outside.attribute(owner, name).read()
    if isinstance(owner, types.ModuleType):
        if owner.__name__.partition(".")[0] == "to_static" and not hasattr(owner, name):
            return getattr(owner, name)  # It names the nearest that there is.
        return current_trace().outside.attribute(owner, name).read()
    if (hook := classes.special_method(owner, "__getattribute__")) is not None:
        return hook(name)
    return get_plain(owner, name)


def _call_method(owner: object, name: str, /, *arguments: object, **keywords: object) -> object:
    if isinstance(owner, Deferred):
        return traced(getattr(owner.kind, name), owner, *arguments, **keywords)
    return settle(lambda option: traced(get(option, name), *arguments, **keywords), owner)


def own_dict(owner: object) -> object:
    """The `__dict__` of an instance that the trace made. A change to it is one to the instance."""
    heap, entries = current_trace().heap, vars(classes.pinned(owner))
    if (record := heap.find(owner)) is not None and type(entries) is dict:
        heap.born(entries, record.birth).part_of = record
    return entries


def get_plain(owner: Any, name: str) -> object:
    outside = current_trace().outside
    base, member = classes.class_attribute(type(owner), name)
    if base is not None and is_users_class(base):
        if isinstance(member, property) or classes.special_method(member, "__get__"):
            return _bound(base, name, member, owner, type(owner))
    if id(owner) in traced_tensors().given and (base is None or name == "name"):
        return traced_tensors().field(owner, name)
    if (row := instance_row(owner)) is not None:
        return own_dict(owner) if name == "__dict__" else _own_or_inherited(row.read(name), owner, name)
    if not is_users_class(type(owner)) and (ours := family_of(owner).method(owner, name)) is not None:
        return functools.partial(ours, owner) if callable(member) else traced(ours, owner)
    fallback = classes.special_method(owner, "__getattr__")
    if is_outside(owner) and not isinstance(owner, type):
        if name == "__dict__":
            cause = "the `__dict__` of an outside object cannot be followed"
            raise ConversionError(cause, "Read its attributes by name.")
        if name in outside.trace.policy.moving_attributes and _is_in_dict(owner, member):
            return _own_or_inherited(outside.member(owner, name).load(), owner, name)
        if fallback is not None and base is None and name not in getattr(owner, "__dict__", ()):
            test = f"{name!r} not in vars({outside.source_of(owner)})"
            outside.guards.require(test, f"{name} is still not an attribute")
            return fallback(name)
        return outside.attribute(owner, name).read()
    if name == "__dict__" and is_users_class(type(owner)) and hasattr(owner, name):
        return own_dict(owner)
    if not is_users_class(type(owner)) and not isinstance(owner, foreign.NAMESPACES):
        if name not in ("default_factory", "__class__") and base is not None:
            require_tracked(owner)
        result = getattr(owner, name)
        if isinstance(owner, BaseException):
            return readable(result, name, lambda: (AttributeError, name))
        return lifted(result) if isinstance(result, np.ndarray) else result
    can_own = hasattr(owner, "__dict__") or isinstance(member, types.MemberDescriptorType)
    return _own_or_inherited(attribute_slot(owner, name).get() if can_own else UNBOUND, owner, name)


def _is_in_dict(owner: object, member: object) -> bool:
    return hasattr(owner, "__dict__") and not hasattr(type(member), "__set__")


def _unless_unbound(value: object, name: str, use: Callable[[object], Any], otherwise: Thunk) -> object:
    if isinstance(value, Dead):
        raise value.error(name)
    return branch(holds(value, UNBOUND), otherwise, lambda: use(without(value, UNBOUND)))


def _own_or_inherited(own: object, owner: object, name: str) -> object:
    cls = type(owner)
    return _unless_unbound(own, name, lambda value: value, lambda: _inherited(cls.__mro__, name, owner, cls))


def _inherited(bases: tuple[type, ...], name: str, instance: object, cls: type) -> object:
    """What the first of these classes that has the name gives."""
    trace = current_trace()
    for position, base in enumerate(bases):
        if name in trace.policy.moving_attributes and is_users_class(base):
            rest = functools.partial(_inherited, bases[position + 1 :], name, instance, cls)
            member = trace.outside.member(base, name).load()
            return _unless_unbound(member, name, lambda found: _applied(found, name, instance, cls), rest)
        if name in vars(base) and not isinstance(vars(base)[name], types.MemberDescriptorType):
            return _bound(base, name, vars(base)[name], instance, cls)
    if instance is not None and (fallback := classes.special_method(instance, "__getattr__")) is not None:
        return fallback(name)
    what = f"type object '{cls.__name__}'" if instance is None else f"'{cls.__name__}' object"
    raise AttributeError(f"{what} has no attribute '{name}'")


def _bound(base: type, name: str, member: Any, instance: object, cls: type) -> object:
    """What a class's entry gives when it is reached through an instance."""
    if not is_users_class(base):
        return member.__get__(instance, cls) if hasattr(type(member), "__get__") else member
    outside = current_trace().outside
    is_raw = hasattr(type(member), "__get__") or name in outside.trace.policy.moving_attributes
    variable = outside.member(base, name) if is_raw else outside.attribute(base, name)
    return _applied(variable.read(), name, instance, cls)


def _applied(member: Any, name: str, instance: object, cls: type) -> object:
    if isinstance(member, property) and instance is not None:
        if member.fget is None:
            raise AttributeError(f"property '{name}' has no getter")
        return traced(member.fget, instance)
    if isinstance(member, functools.cached_property):
        set_plain(instance, name, value := traced(member.func, instance))
        return value
    if (getter := classes.special_method(member, "__get__")) is not None:
        return getter(instance, cls)
    return member.__get__(instance, cls) if hasattr(type(member), "__get__") else member


def put(owner: object, name: str, value: object) -> None:
    """Assign, or delete if the value is UNBOUND."""
    if isinstance(owner, Choice):
        return settle(lambda option: put(option, name, value), owner)
    if foreign.is_foreign(owner):
        if value is UNBOUND:
            return foreign.call(delattr, (owner, name), {}, None)
        return foreign.call(setattr, (owner, name, value), {}, None)
    hook = classes.special_method(owner, "__delattr__" if value is UNBOUND else "__setattr__")
    if getattr(getattr(type(owner), "__dataclass_params__", None), "frozen", False):
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
    if hook is not None:
        return hook(name) if value is UNBOUND else hook(name, value)
    set_plain(owner, name, value)


def set_plain(owner: object, name: str, value: object) -> None:
    trace = current_trace()
    if isinstance(owner, StagedArray):
        return owner.set_attribute(name, value)
    if isinstance(owner, Encoded):
        return encoded_methods.set_attribute(owner, name, value)
    foreign.before_change(owner)
    _note_owner(owner)
    _, member = classes.class_attribute(type(owner), name)
    if isinstance(owner, Tensor) and not isinstance(member, property):
        return traced_tensors().set_field(owner, name, value)
    if isinstance(owner, Tensor) and name == "stop_gradient":
        with flagging(owner, value := concrete(value, "this flag")):
            return setattr(owner, name, value)
    if is_untraced_class(type(owner)) and not isinstance(owner, Staged) and not is_outside(owner):
        return settle(functools.partial(setattr, owner, name), value)
    if isinstance(member, property):
        action = member.fdel if value is UNBOUND else member.fset
        if action is None:
            raise AttributeError(f"property '{name}' of '{type(owner).__name__}' object cannot be changed")
        return traced(action, owner, *([] if value is UNBOUND else [value]))
    if (setter := classes.special_method(member, "__set__")) is not None:
        return setter(owner, value)
    if value is UNBOUND:
        get(owner, name)
    plain_kinds = foreign.NAMESPACES | types.FunctionType | types.ModuleType | type | BaseException
    is_plain = is_users_class(type(owner)) or isinstance(owner, plain_kinds)
    kind = markers.type_of(owner)
    if issubclass(kind, _WITHOUT_ATTRIBUTES) and not kind.__dictoffset__ and not hasattr(kind, name):
        raise AttributeError(f"'{kind.__name__}' object has no attribute '{name}'")
    if not is_plain:
        cause = f"setting `{name}` on this kind of object cannot be compiled"
        raise ConversionError(cause, "Make a new object instead.")
    if not hasattr(owner, "__dict__") and not isinstance(member, types.MemberDescriptorType):
        raise AttributeError(f"'{type(owner).__name__}' object has no attribute '{name}'")
    if is_outside(owner):
        return _set_outside(owner, name, member, value)
    if (row := instance_row(owner)) is not None:
        if value is UNBOUND:
            row.pool.may_lack({name})
        return row.write(name, value)
    record = trace.heap.record(owner)
    if name == "__dict__" or (record.source is not None and isinstance(owner, list | dict | set)):
        raise ConversionError(f"setting `{name}` on this container cannot be compiled", "Keep it in an item instead.")
    trace.heap.before_write(record, field=name)
    is_built_in = isinstance(owner, BaseException) and isinstance(member, types.GetSetDescriptorType)
    trace.journal.write(Slot(owner, name) if is_built_in else attribute_slot(owner, name), record.birth, value)


def _set_outside(owner: object, name: str, member: object, value: object) -> None:
    trace, is_class = current_trace(), isinstance(owner, type)
    if is_class and name.startswith("__") and not is_being_defined(owner):
        raise ConversionError(f"setting `{name}` on a class cannot be compiled", "Set it outside the static function.")
    is_in_dict = _is_in_dict(owner, member) and not isinstance(owner, types.ModuleType)
    if is_in_dict and name in trace.policy.moving_attributes:
        if value is UNBOUND:
            readable(trace.outside.member(owner, name).load(), name, lambda: (AttributeError, name))
        return trace.outside.member(owner, name).write(value)
    # After such a write, reading the attribute is no longer what Python's `getattr` gave before the call.
    is_supplied = classes.special_method(owner, "__getattr__") and name not in getattr(owner, "__dict__", ())
    if is_in_dict and (is_class or value is UNBOUND or is_supplied):
        trace.policy.moving_attributes.add(name)
        raise markers.TraceAgain
    variable = trace.outside.attribute(owner, name)
    variable.is_inherited = is_in_dict and classes.class_attribute(type(owner), name)[0] is not None
    variable.write(value)
