"""Memory that native code writes where it lies: the caller's arrays, and those that the trips of a loop share.

Here a `load` makes no copy. Whatever still reads the memory gets one when the memory is next written.
"""

import functools

from to_static.ir import INT64, ArrayType, Operation, Primitive, RefType, Value
from to_static.ir.core import Resource
from to_static.ir.primitives import effects
from to_static.ir.primitives.shapes import same_type

_own = functools.partial(Primitive, is_folded=False, has_gradient=False, is_saved=False, reads=Resource.ARGUMENTS)
# Memory that starts as the operand; and what it holds in the end, after which it is not used.
cell = _own("cell", lambda x: RefType(x.dtype, x.type.shape))
contents = _own("contents", same_type)
# A cell of which every element is written before it is read.
blank = _own("blank", lambda type: RefType(type.dtype, type.shape))
# To `scatter` what `store` is to `update`. Either may have a `shape`, under which it sees the memory.
store_scattered = _own("store_scattered", lambda *_, **__: [], multiple=True, writes=Resource.ARGUMENTS)
# Takes a shadow of an array, a tile's number and a key. The tile gives up if it shares a written element with another.
claim = _own("claim", lambda *_, spec, writes: [], multiple=True, writes=Resource.ARGUMENTS)
# An element of a shadow has a bit for each tile that has touched it, and another for each that has written it.
MOST_CLAIMANTS = 32
STORES = effects.store, store_scattered
# Stands for all references, which a host call may write.
ANY = Value(ArrayType(INT64))


def written_by(op: Operation) -> set[Value]:
    if op.primitive in STORES:
        return {op.operands[0]}
    if op.primitive is claim:
        return set()
    if op.regions:
        return {ref for region in op.regions for inner in region.ops for ref in written_by(inner)}
    return {ANY} if Resource.ARGUMENTS in op.primitive.writes and not effects.only_raises(op) else set()
