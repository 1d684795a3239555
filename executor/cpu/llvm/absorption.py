"""Products in which the zeros of one factor give zero even against infinity or NaN, as gradients need.

The ordinary kernel runs first. One pass over a small array then nearly always shows that its result stands.
"""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from to_static.executor.cpu.llvm import kernels
from to_static.executor.cpu.llvm.arrays import Buffer, Lanes, Mapped, Position, Strided, dense
from to_static.executor.cpu.llvm.code import Code, Int
from to_static.executor.cpu.llvm.instructions import INSTRUCTIONS
from to_static.executor.cpu.llvm.numbers import Number, Variable, constant
from to_static.executor.cpu.llvm.products import assumed
from to_static.ir import FLOAT64
from to_static.ir.primitives import elementwise as each


def _is_not_finite(code: Code, x: Strided) -> str:
    """Whether any element is not. Its bits, less the sign, are then at least those of infinity."""
    order = sorted(range(len(x.shape)), key=lambda axis: x.strides[axis] == 1)
    x = Strided(x.dtype, [x.shape[k] for k in order], [], x.pointer, [x.strides[k] for k in order], x.is_dense)
    bits = constant(code, math.inf, x.dtype).bits()
    sizes = Mapped(bits.dtype, x.shape, [x], lambda numbers: numbers[0].intrinsic("fabs").bits())
    largest = dense(code, bits.dtype, [], Buffer(code.slot(bits.type)))
    kernels.reduce(code, largest, sizes, range(len(order)), "maximum")
    return largest.at(Lanes(code), ()).compare("ge", bits).text


@contextlib.contextmanager
def _until_nan(code: Code, size: Int, total: Variable) -> Iterator[Position]:
    """A loop that ends once the total is NaN. Otherwise a run that has diverged would crawl."""
    with code.trips(0, size, 1, size if isinstance(size, int) else None, is_final=True) as trip:
        yield Position(trip.index)
        trip.goes_on = code.let(f"fcmp ord double {total.get().text}, 0.0")


def absorb(code: Code, c: Strided, a: Strided, b: Strided, absorbing: int, other: Strided, batch_rank: int = 0) -> None:
    """Sum each NaN in `c` again. The shapes are as `products` has them, and `other` holds the other factor."""
    smaller = min(c, other, key=lambda x: math.prod(map(assumed, x.shape)))
    with code.shared(c.shape, other.shape), code.when(_is_not_finite(code, smaller), rare=True):
        _sum_again(code, c, a, b, absorbing, batch_rank)


def _sum_again(code: Code, c: Strided, a: Strided, b: Strided, absorbing: int, batch_rank: int) -> None:
    with code.loops(c.shape) as numbers:
        index = tuple(map(Position, numbers))
        with code.when(c.at(Lanes(code), index).is_nan().text):
            total = Variable(constant(code, 0, FLOAT64))
            with contextlib.ExitStack() as stack:
                terms = [stack.enter_context(_until_nan(code, size, total)) for size in b.shape[batch_rank:-1]]
                left = a.at(Lanes(code), (*index[:-1], *terms))
                factors = [left, b.at(Lanes(code), (*index[:batch_rank], *terms, index[-1]))]
                term = _as(INSTRUCTIONS[each.scale](factors[absorbing], factors[1 - absorbing]), FLOAT64)
                total.set(total.get() + term)
            c.put(Lanes(code), index, _as(total.get(), c.dtype))


def _as(x: Number, dtype: np.dtype) -> Number:
    return x if x.dtype == dtype else INSTRUCTIONS[each.cast](x, dtype)
