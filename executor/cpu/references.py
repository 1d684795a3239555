"""Memory that native code writes where it lies: the caller's arrays, and those that the trips of a loop share.

Here a `load` makes no copy. Whatever still reads the memory gets one when the memory is next written.
"""

import functools

from to_static.ir import INT64, ArrayType, Operation, Primitive, RefType, Value
from to_static.ir.core import Resource
from to_static.ir.primitives import effects, indexing
from to_static.ir.primitives.shapes import same_type


_own = functools.partial(Primitive, is_folded=False, has_gradient=False, is_saved=False, reads=Resource.ARGUMENTS)
# Memory that starts as the operand; and what it holds in the end, after which it is not used.
cell = _own("cell", lambda x: RefType(x.dtype, x.type.shape))
contents = _own("contents", same_type)
# To `scatter` what `store` is to `update`. Either may have a `shape`, under which it sees the memory.
store_scattered = _own("store_scattered", lambda *_, **__: [], multiple=True, writes=Resource.ARGUMENTS)
STORES = effects.store, store_scattered
# Stands for all references, which a host call may write.
ANY = Value(ArrayType(INT64))


def key_of(op: Operation) -> list[indexing.Entry[Value]]:
    """What a read or a write may touch."""
    is_plain = "spec" in op.attributes and "shape" not in op.attributes
    return indexing.key_of(op) if is_plain else [None] * op.operands[0].ndim


def written_by(op: Operation) -> set[Value]:
    if op.primitive in STORES:
        return {op.operands[0]}
    if op.regions:
        return {ref for region in op.regions for inner in region.ops for ref in written_by(inner)}
    return {ANY} if Resource.ARGUMENTS in op.primitive.writes and not effects.only_raises(op) else set()
