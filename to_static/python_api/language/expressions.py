"""Python's operators on any traced values."""

import collections.abc
import dataclasses
import functools
import operator
import sys
from typing import Any

import numpy as np

from to_static.boundary import call_lending, call_on_host, classes, current_trace, foreign, traced
from to_static.ir import ConversionError, ops
from to_static.numpy_api import arithmetic, cupy_rules
from to_static.numpy_api.arguments import versions
from to_static.numpy_api.arguments.conversion import concrete, holds_staged, index_of, lifted, rank_of
from to_static.numpy_api.declared import call_pure
from to_static.numpy_api.dispatch import call_numpy
from to_static.numpy_api.methods import defers_to, is_operand
from to_static.python_api.language import attributes, containers, dict_methods, jitted, keyed, prelude, text
from to_static.tensor.functions import operators as tensor_operators
from to_static.tensor.tensor import Shape, Tensor
from to_static.tracing import branch, is_users_class, package_of, settle
from to_static.tracing.forms import MAX_OPTIONS
from to_static.tracing.markers import (
    Choice,
    Dead,
    Deferred,
    Function,
    HostObject,
    Staged,
    Thunk,
    choice,
    type_of,
    without,
)
from to_static.tracing.scalars import StagedScalar, StandIn, is_number, number_value, scalar, weakness
from to_static.values import Flat, StagedArray, require_tracked
from to_static.values.arrays.encoded import Encoded
from to_static.values.arrays.encodings import TIMES
from to_static.values.containers.contents import backing_of
from to_static.values.containers.pools import row_of
from to_static.values.iteration import StagedRange, as_indexed
from to_static.values.truth import condition_of, truth

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_SYMBOLS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_PLAIN = (int, float, bool)
_CONTAINERS = {tuple, list, dict, set, collections.deque}


def _by_users_methods(name: str, left: object, right: object) -> object:
    if name in _MIRRORED and type(left) is type(right) and dataclasses.is_dataclass(left):
        method = getattr(type(left), "__eq__" if name == "ne" else f"__{name}__")
        if getattr(getattr(method, "__code__", None), "co_filename", "") == "<string>":
            names = [field.name for field in dataclasses.fields(left) if field.compare]
            fields = [tuple(attributes.get(side, n) for n in names) for side in (left, right)]
            if name not in ("eq", "ne") or sys.version_info < (3, 13):
                return binary(name, *fields)
            # Since 3.13, the instance equals itself, and fields are compared one by one.
            equal = or_(_is(left, right), lambda: traced(prelude.all_equal, *fields))
            return equal if name == "eq" else not_(equal)
    attempts = [(left, f"__{name}__", right), (right, f"__{_MIRRORED.get(name, 'r' + name)}__", left)]
    if isinstance(left, StandIn) and weakness(left) is False and is_operand(right) and not defers_to(right):
        return NotImplemented  # NumPy's operator goes first, and takes it.
    if type(right) is not type(left) and isinstance(right, type(left)):
        attempts.reverse()
    for owner, method_name, other in attempts:
        method = classes.special_method(owner, method_name)
        if method is not None and (result := method(other)) is not NotImplemented:
            return result
    if name == "ne" and (equal := _by_users_methods("eq", left, right)) is not NotImplemented:
        return not_(equal)
    return NotImplemented


def binary(name: str, left: object, right: object) -> object:
    left, right = jitted.operands(name, left, right)
    if type(left) in _PLAIN and type(right) in _PLAIN:
        return arithmetic.python_operator(name)(left, right)
    if isinstance(left, Choice) or isinstance(right, Choice):
        return settle(binary, name, left, right)
    if isinstance(left, Tensor) or isinstance(right, Tensor):
        return _with_tensor(name, left, right)
    if (result := _by_users_methods(name, left, right)) is not NotImplemented:
        return result
    if any(foreign.answers(side, f"__{name}__", f"__r{name}__") for side in (left, right)):
        return call_pure(arithmetic.python_operator(name), (left, right), {})
    if (result := _on_sequences(name, left, right)) is not NotImplemented:
        return result
    if isinstance(left, StandIn) or isinstance(right, StandIn):
        left, right = _plain_number(left, right), _plain_number(right, left)
        if any(isinstance(side, np.ndarray) and type(side) is not np.ndarray for side in (left, right)):
            return call_pure(arithmetic.python_operator(name), (left, right), {})
        if (is_operand(left) and is_operand(right)) or name in ("eq", "ne"):
            return cupy_rules.operate(name, left, right)
        kinds = type(left), type(right)
        if any(package_of(cls) not in ("builtins", "to_static") and not is_users_class(cls) for cls in kinds):
            return call_pure(arithmetic.python_operator(name), (left, right), {})
        names = f"'{type_of(left).__name__}' and '{type_of(right).__name__}'"
        raise TypeError(f"unsupported operand type(s) for {name}: {names}")
    if name in ("eq", "ne") and any(is_users_class(c) and c.__eq__ is object.__eq__ for c in map(type, (left, right))):
        return _is(left, right) if name == "eq" else not_(_is(left, right))
    _require_operands(name, left, right)
    for side in (left, right):
        require_tracked(side)
    is_structural = type(left) is type(right) and isinstance(left, tuple | dict) and name in ("add", "or")
    with np.errstate(all="ignore"):
        result = arithmetic.python_operator(name)(*((left, right) if is_structural else concrete((left, right))))
    return current_trace().heap.new(result) if isinstance(result, list | dict | set) else lifted(result)


def _with_tensor(name: str, left: object, right: object) -> object:
    concrete([side for side in (left, right) if isinstance(side, HostObject)], "this operand")
    for attempt in (tensor_operators.operate, _by_users_methods):
        if (result := attempt(name, left, right)) is not NotImplemented:
            return result
    if name == "mod" and type_of(left) in (str, bytes):
        return text.now_or_later(type_of(left), operator.mod, left, right)
    items, count = (right, left) if isinstance(left, Tensor) else (left, right)
    if name == "mul" and issubclass(type_of(items), list | tuple | str):
        return binary(name, items, scalar(index_of(count), True))
    if name in ("eq", "ne"):
        return name == "ne"
    names = f"'{type_of(left).__name__}' and '{type_of(right).__name__}'"
    raise TypeError(f"unsupported operand type(s) for {name}: {names}")


def _require_operands(name: str, *sides: object) -> None:
    """Python's TypeError for objects without an order, or a container and a constant, whatever they hold."""
    kinds = set(map(type, sides))
    has_no_order = (cls is dict or all(map(is_users_class, cls.__mro__[:-1])) for cls in kinds)
    if name in _SYMBOLS and all(has_no_order):
        names = " and ".join(f"'{type(side).__name__}'" for side in sides)
        raise TypeError(f"'{_SYMBOLS[name]}' not supported between instances of {names}")
    if kinds & _CONTAINERS and kinds & {*_PLAIN, type(None), str, object} and (name, type(sides[0])) != ("mod", str):
        arithmetic.python_operator(name)(*(type(side)() if type(side) in _CONTAINERS else side for side in sides))


def _plain_number(item: object, other: object) -> object:
    """An instance of a subclass, such as an IntEnum, is a number to Python, and to NumPy one with a dtype."""
    base = next((kind for kind in (int, float, complex) if isinstance(item, kind)), None)
    if base is None or is_number(item):
        return item
    is_weak = weakness(other) is True or versions.SUBCLASSES_ARE_WEAK
    return base.__mul__(item, 1) if is_weak else np.asarray(item)[()]  # type: ignore[operator]


def _on_sequences(name: str, left: object, right: object) -> object:
    is_text = type_of(left) is str and (name == "mod" or (name in ("add", "mul") and holds_staged([left, right])))
    is_text |= name == "add" and isinstance(left, Deferred) and left.kind is np.str_ and isinstance(right, str)
    if is_text or (name == "add" and isinstance(right, Deferred)):
        return text.now_or_later(str, arithmetic.python_operator(name), left, right)
    if name in _MIRRORED and any(isinstance(side, Deferred) for side in (left, right)):
        return call_on_host(arithmetic.python_operator(name), (left, right), {}, False, name="compare", pure=True)
    if name == "add" and isinstance(left, list) and isinstance(right, list):
        return containers.concatenated(left, right)
    if name == "add" and isinstance(left, tuple) and isinstance(right, tuple):
        return (*left, *right)
    if name == "mul":
        for items, count in ((left, right), (right, left)):
            if isinstance(items, list | tuple) and issubclass(type_of(count), int | np.integer):
                return containers.repeated(items, count)
    both = any(isinstance(left, kind) and isinstance(right, kind) for kind in (list, tuple))
    both |= Shape in (type(left), type(right)) and all(isinstance(side, list | tuple) for side in (left, right))
    if name in _MIRRORED and both and containers.needs_tracing([left, right]):
        if (result := _compared_at_once(name, left, right)) is not None:
            return result
        if_unequal = name == "ne" if name in ("eq", "ne") else None
        return traced(prelude.compare_sequences, left, right, functools.partial(_compared, name), if_unequal)
    counting = dict_methods.COUNTER_METHODS.get(f"__{name}__")
    if counting and isinstance(left, collections.Counter) and containers.needs_tracing([left, right]):
        return traced(counting, left, right)
    if name in ("eq", "ne") and type(left) is type(right) is dict and containers.needs_tracing([left, right]):
        equal = traced(prelude.compare_dicts, left, right)
        return equal if name == "eq" else not_(equal)
    if name in ("eq", "ne") and holds_staged([left, right]) and not any(isinstance(x, Staged) for x in (left, right)):
        return name == "ne" if not isinstance(left, type(right)) else NotImplemented
    return NotImplemented


def _compared_at_once(name: str, left: Any, right: Any) -> object:
    """Two tuples that are as long, and hold real numbers, need no branch."""
    if not isinstance(left, tuple) or len(left) != len(right) or not left or name in ("eq", "ne"):
        return None
    if not all(is_number(x) and number_value(x).dtype.kind != "c" for x in (*left, *right) if type(x) is not int):
        return None
    result = ops.as_value(name in ("le", "ge"))
    for a, b in list(zip(left, right))[::-1]:
        if a is not b:
            is_equal, decides = (ops.as_value(condition_of(binary(each, a, b))) for each in ("eq", name))
            result = ops.where(is_equal, result, decides)
    return scalar(result, True)


def _compared(name: str, left: object, right: object) -> object:
    return truth(binary(name, left, right))


def inplace(name: str, left: object, right: object) -> object:
    if isinstance(left, Choice) or isinstance(right, Choice):
        return settle(inplace, name, left, right)
    if isinstance(left, StagedArray):
        if not foreign.is_foreign(right):
            return cupy_rules.operate_in_place(name, left, right)
        call_lending(getattr(operator, f"i{name}"), (left, right), {}, None, [left], name=f"i{name}")
        return left
    if foreign.answers(left, f"__i{name}__"):
        return foreign.call(getattr(operator, f"i{name}"), (left, right), {})
    if hasattr(type(left), f"__i{name}__"):
        foreign.before_change(left)
    if (method := classes.special_method(left, f"__i{name}__")) is not None:
        if (result := method(right)) is not NotImplemented:
            return result
    if isinstance(left, list) and name == "add":
        containers.extend(left, right)
    elif isinstance(left, list) and name == "mul":
        containers.set_item(left, slice(None), containers.repeated(left, right))
    elif not isinstance(left, dict | set) or not hasattr(type(left), f"__i{name}__"):
        return binary(name, left, right)
    elif keyed.call_method(left, f"__i{name}__", [right], {}) is NotImplemented:
        return binary(name, left, right)
    return left


def unary(name: str, operand: object) -> object:
    if isinstance(operand, Choice):
        return settle(unary, name, operand)
    if foreign.is_foreign(operand):
        return foreign.look(arithmetic.python_operator(name), operand)
    if isinstance(operand, StagedArray):
        return cupy_rules.operate(name, operand)
    method = classes.special_method(operand, f"__{name}__")
    if method is not None:
        return method()
    return arithmetic.python_operator(name)(operand if isinstance(operand, Tensor) else classes.pinned(operand))


def not_(operand: object) -> object:
    return scalar(~ops.as_value(condition_of(operand)), True)


def _pin_identity(left: object, right: object) -> None:
    """Guard what an identity test between these two relies on."""
    trace = current_trace()
    records = [trace.heap.find_memory(side) for side in (left, right)]
    if left is not right and records[0] is not None and records[1] is not None:
        if records[1] in records[0].aliases:
            trace.policy.share(records[0].sites & records[1].sites)
            raise ConversionError("whether these are one object is known only at run time", "Keep a flag instead.")
        if records[0].source and records[1].source and records[0] is not records[1]:
            trace.outside.guards.require(f"{records[0].source} is not {records[1].source}", "two objects are distinct")


def _is(left: object, right: object) -> object:
    if left is not right and (isinstance(left, HostObject) or isinstance(right, HostObject)):
        return foreign.ask(operator.is_, left, right)
    for flag, other in ((left, right), (right, left)):
        if isinstance(flag, StagedScalar) and flag.dtype == bool and type(other) is bool:
            return scalar(ops.eq(flag.value, other) & flag.weak, True)
    if left is not right and all(isinstance(side, StagedScalar | int | float) for side in (left, right)):
        if holds_staged([left, right]) and type_of(left) is type_of(right):
            raise ConversionError("`is` between run-time numbers cannot be compiled", "Compare them with `==`.")
    if left is not right and (row := row_of(left)) is not None:
        return scalar(ops.as_value(row.is_same(row_of(right))), True)
    backings = backing_of(left), backing_of(right)
    if left is not right and backings[0] and backings[1] and backings[0].parts and backings[1].parts:
        return _is(backings[0].parts[0], backings[1].parts[0])
    _pin_identity(left, right)
    return left is right


def _in(item: object, container: Any) -> object:
    if (method := classes.special_method(container, "__contains__")) is not None:
        return truth(method(item))
    if foreign.is_foreign(container) or (isinstance(item, HostObject) and not isinstance(container, list | tuple)):
        return foreign.look(operator.contains, container, item, like=False)
    if isinstance(container, StagedArray):
        return truth(call_numpy(np.any, binary("eq", container, item)))
    is_integer = issubclass(type_of(item), int | np.integer)
    if isinstance(container, range | StagedRange) and is_integer and holds_staged([item, container]):
        offset = index_of(item) - container.start
        position = offset // container.step
        inside = (position >= 0) & (position < as_indexed(container).length())  # type: ignore[union-attr]
        return scalar(ops.same(offset % container.step, 0) & inside, True)
    if isinstance(container, Deferred):
        concrete(container, "this text")
    if isinstance(container, dict | set | frozenset):
        return keyed.contains(container, item)
    require_tracked(container)
    is_keyed = isinstance(container, collections.abc.KeysView)
    is_compared = isinstance(container, list | tuple) and containers.needs_tracing([item, container])
    is_users = is_users_class(type(container)) and not isinstance(container, list | tuple | str)
    if holds_staged(item) or is_compared or is_users or hasattr(container, "__next__"):
        return traced(prelude.contains, container, item)
    return concrete(item) in (container if is_keyed else concrete(container))


def compare(name: str, left: object, right: object) -> object:
    if name in _MIRRORED:
        return binary(name, left, right)
    result = settle(_is if name.startswith("is") else _in, left, right)
    return not_(result) if "not" in name else result


def compare_chain(left: object, *links: tuple[str, Thunk]) -> object:
    (name, thunk), rest = links[0], links[1:]
    result = compare(name, left, right := thunk())
    return and_(result, lambda: compare_chain(right, *rest)) if rest else result


def _known(item: object, outcome: bool) -> object:
    """What `item` is, given its truth."""
    if isinstance(item, StagedScalar) and item.dtype == bool:
        return scalar(ops.as_value(outcome), item.weak)
    if isinstance(item, Choice) and outcome:
        return without(item, None)
    return item


def and_(left: object, *rest: Thunk) -> object:
    return branch(condition_of(left), lambda: and_(rest[0](), *rest[1:]), lambda: _known(left, False)) if rest else left


def or_(left: object, *rest: Thunk) -> object:
    return branch(condition_of(left), lambda: _known(left, True), lambda: or_(rest[0](), *rest[1:])) if rest else left


def if_expression(test: object, then: Thunk, orelse: Thunk) -> object:
    return branch(condition_of(test), then, orelse)


def _for_each_option(function: Function, owner: object, key: object, *value: object) -> object:
    def with_key(owner: object) -> object:
        # A table takes each option of a key in one step.
        is_table = backing_of(owner) is not None and isinstance(owner, dict) and not is_users_class(type(owner))
        return (
            function(owner, key, *value) if is_table else settle(lambda key: function(owner, key, *value), key, depth=2)
        )

    return settle(with_key, owner)


def _get_item(owner: Any, key: object) -> object:
    if foreign.is_foreign(owner) or (isinstance(owner, StandIn | str | bytes) and foreign.holds_foreign(key)):
        return foreign.look(operator.getitem, owner, key)
    if isinstance(owner, StagedScalar) and weakness(owner) is not False:
        ops.check(~ops.as_value(owner.weak), TypeError, "a Python number is not subscriptable")
    if isinstance(owner, Flat | StandIn | np.generic):
        return cupy_rules.get_item(owner, key)
    cupy_rules.check_subscript(owner, key)
    if (method := classes.special_method(owner, "__getitem__")) is not None:
        return method(key)
    if isinstance(owner, dict) and not attributes.is_outside(owner):
        return keyed.call_method(owner, "__getitem__", [key], {})
    if isinstance(owner, list | tuple) and not attributes.is_outside(owner):
        return containers.get_item(owner, key)
    if type(owner) is str and isinstance(key, StandIn) and len(owner) <= MAX_OPTIONS:
        position = ops.checked_index(index_of(key), len(owner), "string index out of range")
        return choice(ops.as_value(position), dict(enumerate(owner)))
    if isinstance(owner, Tensor) or owner is np.s_:
        return owner[key]
    if isinstance(owner, range | StagedRange) and not isinstance(key, slice):
        sequence: Any = as_indexed(owner)
        return sequence.item(ops.checked_index(index_of(key), sequence.length(), "range object index out of range"))
    if (owner is np.r_ or owner is np.c_) and holds_staged(key):
        parts = [part if rank_of(part) else [part] for part in (key if isinstance(key, tuple) else (key,))]
        return call_numpy(np.concatenate if owner is np.r_ else np.column_stack, parts)
    if type(owner).__module__.startswith("numpy.lib"):
        return lifted(operator.getitem(owner, concrete(key)))
    return lifted(operator.getitem(concrete(owner, "this sequence"), concrete(key, "this index")))


def _set_item(owner: object, key: object, value: object) -> None:
    owner = owner.elements() if isinstance(owner, Flat) else owner
    foreign.before_change(owner)
    cupy_rules.check_subscript(owner, key, value)
    if foreign.is_foreign(owner):
        foreign.call(operator.setitem, (owner, key, value), {}, None)
    elif isinstance(owner, StagedArray) and foreign.holds_foreign(key):
        call_lending(operator.setitem, (owner, key, value), {}, None, [owner], name="setitem")
    elif isinstance(owner, StagedArray) and (foreign.holds_foreign(value) or isinstance(value, Encoded | TIMES)):
        owner[key] = foreign.as_array_like(value, owner[key])  # type: ignore[index]
    elif isinstance(owner, StagedArray | Tensor):
        settle(owner.__setitem__, key, value)
    elif (method := classes.special_method(owner, "__setitem__")) is not None:
        method(key, value)
    elif isinstance(owner, dict):
        keyed.call_method(owner, "__setitem__", [key, value], {})
    elif isinstance(owner, list):
        containers.set_item(owner, key, value)
    elif hasattr(type_of(owner), "__setitem__"):
        cause = f"writing to a `{type(owner).__name__}` cannot be compiled"
        raise ConversionError(cause, "Use an ndarray, a list or a dict.")
    else:
        raise TypeError(f"'{type_of(owner).__name__}' object does not support item assignment")


def _delete_item(owner: object, key: object) -> None:
    if foreign.is_foreign(owner):
        foreign.call(operator.delitem, (owner, key), {}, None)
    elif (method := classes.special_method(owner, "__delitem__")) is not None:
        method(key)
    elif isinstance(owner, dict):
        keyed.call_method(owner, "__delitem__", [key], {})
    elif isinstance(owner, list):
        containers.delete_item(owner, key)
    else:
        cause = f"deleting from a `{type_of(owner).__name__}` cannot be compiled"
        raise ConversionError(cause, "Use a list or a dict.")


def item(owner: object, key: object) -> object:
    return _alive(_for_each_option(_get_item, _alive(owner), key))


def _alive(value: object) -> object:
    if isinstance(value, Dead):
        raise value.error()
    return value


def set_item(value: object, owner: object, key: object) -> None:
    _for_each_option(_set_item, owner, key, value)


def delete_item(owner: object, key: object) -> None:
    _for_each_option(_delete_item, owner, key)
