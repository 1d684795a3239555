"""`inspect`'s questions about functions and classes. They are answered while tracing, under guards."""

import functools
import inspect
import types
from typing import Any

from to_static import rewrite
from to_static.boundary import classes, current_trace, foreign, traced
from to_static.ir import ConversionError
from to_static.numpy_api.arguments.conversion import concrete
from to_static.python_api.language import attributes
from to_static.tracing import Arguments, Exporter, Family, Keywords, Maker, Slot, Staged, family, is_users_class, settle
from to_static.tracing.markers import UNBOUND, type_of
from to_static.tracing.ownership import Inlined, is_users_function

# These look only at an object's type, or at the flags of its code.
_TESTS = "isfunction ismethod isclass ismodule isbuiltin isroutine isgeneratorfunction iscoroutinefunction".split()


def call(function: Any, arguments: Arguments, keywords: Keywords) -> object:
    """NotImplemented for any other function."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, inspect.Signature | inspect.BoundArguments) and not attributes.is_outside(owner):
        return _on_signature(owner, name, arguments, keywords)
    if name not in (*_TESTS, "signature", "getfullargspec") or function is not getattr(inspect, name):
        return NotImplemented
    if len(arguments) != 1 or foreign.is_foreign(arguments[0]) or keywords.get("eval_str"):
        return NotImplemented
    return settle(functools.partial(_ask, function, concrete(keywords)), *arguments)


def _ask(function: Any, keywords: Keywords, subject: object) -> object:
    if function.__name__ in _TESTS:
        return function(None if isinstance(subject, Staged) else subject, **keywords)
    if isinstance(subject, Staged):
        raise TypeError(f"a '{type_of(subject).__name__}' is not a callable object")
    result = function(_twin(subject), **keywords)
    for part in result if isinstance(result, tuple) else [result]:
        if isinstance(part, list | dict):
            current_trace().heap.born(part)
    return result


def _own(owner: object, name: str) -> Any:
    """An attribute, or UNBOUND, with its guard if it is the caller's."""
    if attributes.is_outside(owner):
        return current_trace().outside.attribute(owner, name).load()
    return getattr(owner, name, UNBOUND)


def _twin(subject: Any) -> object:
    """Something with the same signature, made only of what has been guarded."""
    outside = current_trace().outside
    if isinstance(subject, types.MethodType):
        return types.MethodType(_twin(subject.__func__), subject.__self__)  # type: ignore[arg-type]
    if type(subject) is functools.partial:
        return functools.partial(_twin(subject.func), *subject.args, **subject.keywords)  # type: ignore[arg-type,misc,operator]
    if isinstance(subject, Inlined):
        return _twin(attributes.get(subject, "__wrapped__"))
    if is_users_function(subject):
        return _twin_function(subject)
    if isinstance(subject, type) and is_users_class(subject):
        if classes.special_method(subject, "__call__") or _own(subject, "__signature__") is not UNBOUND:
            return subject
        constructors = []
        for name in ("__new__", "__init__"):
            if is_users_function(method := outside.attribute(subject, name).read()):
                constructors.append((subject.__mro__.index(classes.class_attribute(subject, name)[0]), method))
        return (
            types.MethodType(_twin_function(min(constructors, key=lambda entry: entry[0])[1]), subject)
            if constructors
            else subject
        )
    if classes.special_method(subject, "__call__") is not None:
        return _twin(attributes.get(subject, "__call__"))
    return classes.pinned(subject)


def _twin_function(function: Any) -> types.FunctionType:
    outside, code = current_trace().outside, function.__code__
    if not rewrite.is_rewritten(code):
        outside.adopt(function)
        outside.guard_code(function)
    twin = types.FunctionType(code, {}, None, _own(function, "__defaults__"), function.__closure__)
    twin.__kwdefaults__, twin.__annotations__ = _own(function, "__kwdefaults__"), _own(function, "__annotations__")
    if (signature := _own(function, "__signature__")) is not UNBOUND:
        vars(twin)["__signature__"] = classes.pinned(signature)
    elif (wrapped := _own(function, "__wrapped__")) is not UNBOUND:
        vars(twin)["__wrapped__"] = _twin(wrapped)
    elif rewrite.is_rewritten(code) and rewrite.origin_of(code).is_annotated:
        cause = "the annotations of a function that is defined inside a static function are not kept"
        raise ConversionError(cause, "Define it outside, or leave its annotations out.")
    return twin


@family(inspect.Parameter, inspect.Signature)
class Signatures(Family[inspect.Parameter | inspect.Signature]):
    """Their defaults may be stand-ins."""

    def export(self, value: inspect.Parameter | inspect.Signature, exporter: Exporter) -> Maker:
        if isinstance(value, inspect.Parameter):
            default, blank = exporter.export(value.default), value.replace(default=value.empty)
            return lambda run: blank.replace(default=default(run))
        parameters, bare = [exporter.export(item) for item in value.parameters.values()], value.replace(parameters=[])
        return lambda run: bare.replace(parameters=[make(run) for make in parameters])


def _on_signature(owner: Any, name: str, arguments: Arguments, keywords: Keywords) -> object:
    trace = current_trace()
    if name in ("bind", "bind_partial"):
        bound = trace.heap.new(getattr(owner, name)(*arguments, **keywords))
        for table in (bound.arguments, *(item for item in bound.arguments.values() if type(item) is dict)):
            if not any(table is item for item in (*arguments, *keywords.values())):
                trace.heap.born(table)
        return bound
    if name != "apply_defaults":
        return NotImplemented
    filled = inspect.BoundArguments(owner.signature, traced(dict, owner.arguments))
    filled.apply_defaults()
    trace.journal.write(Slot(owner, "arguments"), trace.heap.record(owner).birth, trace.heap.new(filled.arguments))
    return None
