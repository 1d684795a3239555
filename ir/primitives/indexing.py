"""Indexed reads and writes. Every index is already in range and not negative.

A `spec` has one letter for each axis: `:` takes all of it, `i` takes one operand as an index,
and `s` takes three as a slice's start, length and step.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from to_static.ir.core import Constant, Primitive, Value
from to_static.ir.primitives.shapes import LARGEST_SIZE, size_of
from to_static.ir.types import INT64

COMBINERS: dict[str, Any] = {"add": np.add, "mul": np.multiply, "maximum": np.maximum, "minimum": np.minimum}


def split_spec(spec: str, operands: Sequence[Any]) -> Iterator[Any]:
    """For each axis: None, an index, or `(start, length, step)`."""
    rest = iter(operands)
    for letter in spec:
        yield None if letter == ":" else next(rest) if letter == "i" else (next(rest), next(rest), next(rest))


def numpy_entry(entry: Any) -> int | slice:
    if not isinstance(entry, tuple):
        return slice(None) if entry is None else int(entry)
    start, length, step = map(int, entry)
    stop = start + length * step
    return slice(start, stop if stop >= 0 else None, step) if length else slice(0, 0)


def numpy_key(spec: str, operands: Sequence[Any]) -> tuple[Any, ...]:
    if len(spec) == len(operands) and "s" not in spec:
        return tuple(map(int, operands))
    return tuple(map(numpy_entry, split_spec(spec, operands)))


def _read_type(x: Value, *operands: Value, spec: str) -> Any:
    entries = zip(split_spec(spec, operands), x.sizes)
    return x.dtype, tuple(n if e is None else size_of(e[1]) for e, n in entries if not isinstance(e, Value))


def _same(a: Value, b: Value) -> bool:
    return a is b or (isinstance(a, Constant) and isinstance(b, Constant) and bool(a.data == b.data))


def _fold_read(x: Value, *operands: Value, spec: str) -> Value | None:
    op = x.producer
    if op is not None and op.primitive is update and op.attributes == {"spec": spec, "mode": "set"}:
        # Forwarding an array would give it a second use, which keeps it from fusing into the write.
        if set(spec) == {"i"} and all(map(_same, operands, op.operands[2:])):
            return op.operands[1]
    if op is not None and op.name() == "broadcast" and not op.operands[0].ndim and set(spec) == {"i"}:
        return op.operands[0]
    return None


def update_in_place(x: Any, value: Any, *operands: Any, spec: str, mode: str) -> Any:
    if mode == "add":
        x[numpy_key(spec, operands)] += value
    else:
        x[numpy_key(spec, operands)] = value
    return x


def scatter_in_place(x: Any, value: Any, *indices: Any, mode: str) -> Any:
    if mode == "set":
        # Contiguous indices make NumPy write in order, so that the last duplicate wins.
        x[tuple(np.array(index, order="C") for index in indices)] = np.array(value, order="C")
    else:
        COMBINERS[mode].at(x, indices, value)
    return x


def _unchanged_type(x: Value, *_: Value, **__: Any) -> Any:
    return x.dtype, x.sizes


read = Primitive(
    "read",
    _read_type,
    lambda x, *operands, spec: x[numpy_key(spec, operands)].copy(),
    fold=_fold_read,
    bounds=lambda x, *_, spec: x.bounds,
)
# The value has the shape of the matching read. `mode` is "set" or "add".
update = Primitive("update", _unchanged_type, lambda x, *rest, **how: update_in_place(np.array(x), *rest, **how))
# The indices share one shape and select along the leading axes.
gather = Primitive(
    "gather",
    lambda x, *indices: (x.dtype, indices[0].sizes + x.sizes[len(indices) :]),
    lambda x, *indices: np.array(x[indices]),
    bounds=lambda x, *_: x.bounds,
)
scatter = Primitive("scatter", _unchanged_type, lambda x, *rest, mode: scatter_in_place(np.array(x), *rest, mode=mode))
# The positions at which a boolean vector is true.
nonzero = Primitive(
    "nonzero",
    lambda mask: (INT64, (None,)),
    lambda mask: np.flatnonzero(mask).astype(np.int64),
    bounds=lambda mask: (0, max((mask.type.shape[0] or LARGEST_SIZE) - 1, 0)),
)
