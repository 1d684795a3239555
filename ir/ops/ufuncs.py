"""The ufuncs of NumPy and SciPy that have no primitive of their own."""

from to_static.ir.builder import bind
from to_static.ir.core import Constant, Value
from to_static.ir.ops.elementwise import cast
from to_static.ir.ops.shapes import broadcast, broadcast_shapes
from to_static.ir.ops.sizes import shape
from to_static.ir.primitives import ufuncs


def call_ufunc(name: str, *operands: Value | float) -> list[Value]:
    """`name` is as "numpy.frexp" or "scipy.special.jv". The operands are promoted and broadcast as it would."""
    values = [x if isinstance(x, Value) else Constant(x) for x in operands]
    loop, sizes = ufuncs.loop_of(name, tuple(x.dtype for x in values)), broadcast_shapes(*map(shape, values))
    return bind(ufuncs.ufunc, *(broadcast(cast(x, dtype), sizes) for x, dtype in zip(values, loop)), function=name)


def special_function(name: str, *operands: Value | float) -> Value:
    """A function of `scipy.special` that has one result."""
    return call_ufunc(f"scipy.special.{name}", *operands)[0]
