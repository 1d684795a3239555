"""What operands and attributes each primitive takes. Its type rule, kernel and lowerings all assume these."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.ir.core import Operation, Program, Value
from to_static.ir.primitives.indexing import COMBINERS
from to_static.ir.types import BOOL, DTYPE_NAMES, INT64, ArrayType, ListType, RefType, is_inexact, is_subtype

_BINARY = """
    add sub mul div floordiv mod fmod pow scale maximum minimum fmax fmin hypot copysign nextafter atan2 gcd shl shr
    and or xor lt le eq ne complex add_overflows sub_overflows mul_overflows
""".split()
# The kinds of dtype that an elementwise primitive takes, where that is not just floating-point and complex ones.
_KINDS = {
    **dict.fromkeys(
        "add mul scale maximum minimum fmax fmin lt le eq ne abs cast where identity stop_gradient".split(), "biufc"
    ),
    **dict.fromkeys("sub neg pow sign conj".split(), "iufc"),
    **dict.fromkeys("floordiv mod fmod".split(), "iuf"),
    **dict.fromkeys("and or xor not".split(), "biu"),
    **dict.fromkeys("shl shr gcd".split(), "iu"),
    **dict.fromkeys("real imag".split(), "c"),
    **dict.fromkeys("floor ceil trunc cbrt hypot copysign nextafter atan2 signbit erf erfc complex".split(), "f"),
}


def _arrays(*values: Value, rank: int = 0) -> bool:
    """Arrays of one dtype, each with at least this many axes."""
    return all(type(x.type) is ArrayType and x.dtype == values[0].dtype and x.ndim >= rank for x in values)


def _indices(*values: Value) -> bool:
    return all(value.type == ArrayType(INT64) for value in values)


def _whole(numbers: Any, least: int, most: int) -> bool:
    return type(numbers) is tuple and all(type(number) is int and least <= number <= most for number in numbers)


def _elementwise(op: Operation) -> bool:
    name, operands, attributes = op.primitive.name, op.operands, op.attributes
    if name == "where" and (len(operands) != 3 or type(operands[0].type) is not ArrayType or operands[0].dtype != BOOL):
        return False
    data = operands[name == "where" :]
    if len(data) != 1 + (name in _BINARY or name == "where") or not _arrays(*data):
        return False
    if name.endswith("overflows"):
        return _indices(*data) and not attributes
    if name == "complex" and data[0].dtype.itemsize < 4:
        return False
    if ("f" if data[0].dtype.kind == "V" else data[0].dtype.kind) not in _KINDS.get(name, "fc"):
        return False
    if name == "cast":
        return (
            list(attributes) == ["dtype"]
            and isinstance(attributes["dtype"], np.dtype)
            and attributes["dtype"] in DTYPE_NAMES
        )
    if name == "polygamma":
        return list(attributes) == ["order"] and _whole((attributes["order"],), 0, 1000)
    return not attributes or (name == "identity" and all(isinstance(item, int) for item in attributes.values()))


def _keyed(x: Value, operands: Sequence[Value], spec: Any, value: Value | None = None) -> bool:
    if not isinstance(spec, str) or not re.fullmatch("[:is]*", spec) or len(spec) != x.ndim:
        return False
    fits = value is None or (_arrays(value) and value.dtype == x.dtype and value.ndim == len(spec) - spec.count("i"))
    return fits and len(operands) == spec.count("i") + 3 * spec.count("s") and _indices(*operands)


def _gathered(x: Value, indices: Sequence[Value]) -> bool:
    is_alike = _arrays(*indices) and len({index.ndim for index in indices}) == 1
    return _arrays(x, rank=len(indices)) and is_alike and indices[0].dtype == INT64


def _check(condition: Value, *arguments: Value, error: Any, message: Any) -> bool:
    is_plain = isinstance(message, str) and not re.search("[{}]", re.sub(r"{{|}}|{}", "", message))
    has_all = is_plain and re.findall(r"{{|}}|{}", message).count("{}") <= len(arguments) < 32
    return (
        condition.type == ArrayType(BOOL)
        and callable(error)
        and has_all
        and all(_arrays(x) and not x.ndim for x in arguments)
    )


def _custom_gradient(*operands: Value, outputs: Any, backward: Any) -> bool:
    if not isinstance(backward, Program) or not _whole((outputs,), 1, len(operands)):
        return False
    given, inputs = [*operands[:outputs], *operands], operands[outputs : outputs + len(backward.outputs)]
    takes = len(given) == len(backward.inputs) and all(
        is_subtype(x.type, y.type) for x, y in zip(given, backward.inputs)
    )
    return takes and [(x.dtype, x.ndim) for x in inputs] == [(x.dtype, x.ndim) for x in backward.outputs]


def _square(*matrices: Value) -> bool:
    return _arrays(*matrices, rank=2) and matrices[0].dtype.kind in "fc" and len({x.ndim for x in matrices}) == 1


def _list(items: Value, *positions: Value) -> bool:
    return isinstance(items.type, ListType) and _indices(*positions)


def _element(items: Value) -> ArrayType:
    return ArrayType(items.dtype, items.type.shape)


def _call(*_: Value, function: Any, types: Any) -> bool:
    return callable(function) and all(type(item) is ArrayType for item in types)


_SIGNATURES: dict[str, Callable[..., bool]] = {
    "dim": lambda x, axis: not isinstance(x.type, ListType) and _whole((axis,), 0, x.ndim - 1),
    "reshape": lambda x, *sizes: _arrays(x) and _indices(*sizes),
    "broadcast": lambda x, *sizes: _arrays(x) and _indices(*sizes) and x.ndim <= len(sizes),
    "transpose": lambda x, axes: _arrays(x) and _whole(axes, 0, x.ndim) and sorted(axes) == list(range(x.ndim)),
    "iota": lambda count: _indices(count),
    "concat": lambda total, *parts, axis: (
        _indices(total)
        and _arrays(*parts)
        and len({x.ndim for x in parts}) == 1
        and _whole((axis,), 0, parts[0].ndim - 1)
    ),
    "undefined": lambda type: type.__class__ is ArrayType,
    "read": lambda x, *key, spec: _arrays(x) and _keyed(x, key, spec),
    "update": lambda x, value, *key, spec, mode: _arrays(x) and _keyed(x, key, spec, value) and mode in ("set", "add"),
    "gather": lambda x, *indices: _gathered(x, indices),
    "scatter": lambda x, value, *indices, mode: (
        _gathered(x, indices)
        and _arrays(x, value)
        and value.ndim == indices[0].ndim + x.ndim - len(indices)
        and mode in ("set", *COMBINERS)
    ),
    "nonzero": lambda mask: _arrays(mask) and (mask.dtype, mask.ndim) == (BOOL, 1),
    "reduce": lambda x, axes, mode: (
        _arrays(x) and _whole(axes, 0, x.ndim - 1) and list(axes) == sorted(set(axes)) and mode in COMBINERS
    ),
    "scan": lambda x, mode: _arrays(x, rank=1) and mode in COMBINERS,
    "arg_extreme": lambda x, mode: _arrays(x, rank=1) and mode in ("maximum", "minimum"),
    "argsort": lambda x, stable: _arrays(x, rank=1) and isinstance(stable, bool),
    "searchsorted": lambda table, x, side: _arrays(table, x) and table.ndim == 1 and side in ("left", "right"),
    "matmul": lambda a, b, absorbing=0: _arrays(a, b, rank=2) and a.ndim == b.ndim and _whole((absorbing,), 0, 1),
    "conv": lambda x, kernel, rows, columns, strides, dilations, absorbing=0: (
        _arrays(x, kernel)
        and _whole((absorbing,), 0, 1)
        and x.ndim == kernel.ndim == 4
        and _indices(rows, columns)
        and all(_whole(pair, 1, 2**20) and len(pair) == 2 for pair in (strides, dilations))
    ),
    "solve": lambda a, b, quiet=False: _square(a, b) and isinstance(quiet, bool),
    **dict.fromkeys(("cholesky", "eigh", "svd"), lambda a, quiet=False: _square(a) and isinstance(quiet, bool)),
    **dict.fromkeys(("det", "slogdet"), lambda a: _square(a)),
    "fft": lambda x, inverse: _arrays(x, rank=1) and x.dtype.kind == "c" and isinstance(inverse, bool),
    "list_new": lambda type: isinstance(type, ListType),
    "list_length": lambda items: _list(items),
    "list_get": lambda items, position, type: _list(items, position) and type == _element(items),
    "list_set": lambda items, position, item: _list(items, position) and is_subtype(item.type, _element(items)),
    "list_truncate": lambda items, length: _list(items, length),
    "check": _check,
    "interrupted": lambda address: _indices(address),
    "host": _call,
    "pure_host": _call,
    "load": lambda ref: isinstance(ref.type, RefType),
    "store": lambda ref, value, *key, spec: isinstance(ref.type, RefType) and _keyed(ref, key, spec, value),
    "custom_gradient": _custom_gradient,
    "grad": lambda *operands, outputs, inputs, follows_arrays=False: all(
        is_inexact(x.dtype) for x in operands[: 2 * outputs + inputs]
    ),
    "reaches": lambda source, *outputs: True,
}


def fits_signature(op: Operation) -> bool:
    if op.primitive.elementwise:
        return _elementwise(op)
    try:
        return _SIGNATURES[op.primitive.name](*op.operands, **op.attributes)
    except (LookupError, TypeError):
        return False
