"""Elementwise primitives as LLVM instructions, with NumPy's results for every special value.

Products and sums are never contracted into fused multiply-adds, so a value that is computed twice is equal to itself.
"""

import functools
import operator
from collections.abc import Callable

import numpy as np

from to_static.executor.cpu.llvm import vector_math
from to_static.executor.cpu.llvm.code import is_native, scalar_type, suffix, vector
from to_static.executor.cpu.llvm.numbers import Number, Variable, from_libm, lane_by_lane
from to_static.executor.cpu.runtime import jit
from to_static.ir import BOOL, FLOAT64, PRIMITIVES, Operation, Primitive
from to_static.ir.primitives import elementwise as each
from to_static.ir.primitives.elementwise import COMBINERS


def _cast(x: Number, dtype: np.dtype) -> Number:
    if dtype.kind == "c":
        real = _cast(x, part := np.finfo(dtype).dtype)
        return _complex(real, _cast(_part(x, 1), part) if x.dtype.kind == "c" else real.like(0))
    if x.dtype.kind == "c":
        return _cast(_part(x, 0), dtype) | _cast(_part(x, 1), dtype) if dtype == BOOL else _cast(_part(x, 0), dtype)
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        return x.compare("ne", 0)
    is_signed = x.dtype.kind == "i"
    if dtype.kind == "f":
        if x.is_float:
            return x.convert("fpext" if dtype.itemsize > x.dtype.itemsize else "fptrunc", dtype)
        return x.convert("sitofp" if is_signed else "uitofp", dtype)
    if x.is_float:
        return _float_to_integer(x, dtype)
    if scalar_type(dtype) == x.element:
        return x.named(x.text, dtype)
    return x.convert("trunc" if dtype.itemsize < x.dtype.itemsize else "sext" if is_signed else "zext", dtype)


def _float_to_integer(x: Number, dtype: np.dtype) -> Number:
    """Out of range, NumPy's result depends on the machine. This is what it gives here for one element."""
    if jit.target().is_arm:
        wide = np.dtype(f"{dtype.kind}{max(dtype.itemsize, 4)}")
        types = ".".join(suffix(type, x.width) for type in (scalar_type(wide), x.element))
        name = f"llvm.fpto{'s' if dtype.kind == 'i' else 'u'}i.sat.{types}"
        return _cast(x.named(x.code.call(vector(scalar_type(wide), x.width), name, (x.type, x.text)), wide), dtype)
    wide = np.dtype(np.int64 if dtype.itemsize == 8 or dtype == np.uint32 else np.int32)
    least = -(2 ** (8 * wide.itemsize - 1))
    fits = x.intrinsic("fabs") < -float(least)
    result = fits.where(x, float(least)).convert("fptosi", wide)
    if dtype == np.uint64:
        large = x.compare("ge", 2.0**63) & (x < 2.0**64)
        unsigned = large.where(large.where(x, 0).convert("fptoui", dtype), result.named(result.text, dtype))
        # This one depends on the compiler that built NumPy.
        with np.errstate(invalid="ignore"):
            return x.compare("ge", 2.0**64).where(np.array(np.inf, x.dtype).astype(dtype), unsigned)
    return _cast(result, dtype)


def _divmod(a: Number, b: Number) -> tuple[Number, Number]:
    if a.is_float:
        return _float_divmod(a, b)
    is_zero = b.compare("eq", 0)
    if a.dtype.kind == "u":
        safe = is_zero.where(1, b)
        return is_zero.where(0, a.instruction("udiv", safe)), a.instruction("urem", safe)
    # The least integer divided by -1 would trap.
    is_minus_one = b.compare("eq", -1)
    safe = (is_zero | is_minus_one).where(1, b)
    quotient, remainder = a.instruction("sdiv", safe), a.instruction("srem", safe)
    adjust = remainder.compare("ne", 0) & ((remainder ^ b) < 0)
    quotient = is_zero.where(0, is_minus_one.where(-a, adjust.where(quotient - 1, quotient)))
    return quotient, adjust.where(remainder + b, remainder)


def _float_divmod(a: Number, b: Number) -> tuple[Number, Number]:
    remainder = from_libm("fmod", a, b)
    exact = (a - remainder) / b
    adjust = ((remainder < 0) & (b > 0)) | ((remainder > 0) & (b < 0))
    exact = adjust.where(exact - 1, exact)
    floor = exact.intrinsic("floor")
    nearest = ((exact - floor) > 0.5).where(floor + 1, floor)
    quotient = exact.compare("eq", 0).where(a.like(0).intrinsic("copysign", a / b), nearest)
    adjusted = adjust.where(remainder + b, remainder)
    remainder = remainder.compare("eq", 0).where(a.like(0).intrinsic("copysign", b), adjusted)
    return b.compare("eq", 0).where(a / b, quotient), remainder


def _fmod(a: Number, b: Number) -> Number:
    if a.is_float:
        return from_libm("fmod", a, b)
    if a.dtype.kind == "u":
        return _divmod(a, b)[1]
    return a.instruction("srem", (b.compare("eq", 0) | b.compare("eq", -1)).where(1, b))


def _iterated(initial: list[Number], is_done: Callable[..., Number], step: Callable[..., list[Number]]) -> Number:
    """A scalar `while` loop. Returns its first variable."""
    code = initial[0].code
    variables = list(map(Variable, initial))
    test, body, done = code.name("test"), code.name("body"), code.name("done")
    code.jump(test)
    code.label(test)
    state = [variable.get() for variable in variables]
    code.branch(is_done(*state).text, done, body)
    code.label(body)
    for variable, x in zip(variables, step(*state)):
        variable.set(x)
    code.jump(test)
    code.label(done)
    return state[0]


def _integer_power(a: Number, b: Number) -> Number:
    return _iterated(
        [a.like(1), a, b],
        lambda result, base, rest: rest.compare("le", 0),
        lambda result, base, rest: [(rest & 1).compare("ne", 0).where(result * base, result), base * base, rest >> 1],
    )


def _gcd(a: Number, b: Number) -> Number:
    return _iterated([_abs(a), _abs(b)], lambda x, y: y.compare("eq", 0), lambda x, y: [y, x.instruction("urem", y)])


def _abs(x: Number) -> Number:
    return x.intrinsic("fabs") if x.is_float else (x < 0).where(-x, x)


def _sign(x: Number) -> Number:
    zero = x.is_nan().where(x, 0) if x.is_float else x.like(0)
    return (x > 0).where(1, zero if x.dtype.kind == "u" else (x < 0).where(-1, zero))


def _extreme(relation: str, keeps_nan: bool) -> Callable[[Number, Number], Number]:
    def extreme(a: Number, b: Number) -> Number:
        wins = a.compare(relation, b)
        return ((wins | (a if keeps_nan else b).is_nan()) if a.is_float else wins).where(a, b)

    return extreme


def _shift(left: bool) -> Callable[[Number, Number], Number]:
    def shift(a: Number, b: Number) -> Number:
        bits = 8 * a.dtype.itemsize
        fits = b.emit(f"icmp ult {b}, {b.like(bits).text}", BOOL)
        amount = fits.where(b, bits - 1)
        return a >> amount if not left and a.dtype.kind == "i" else fits.where(a << amount if left else a >> amount, 0)

    return shift


def _overflows(name: str, a: Number, b: Number) -> Number:
    pair = a.code.call("{i64, i1}", f"llvm.s{name}.with.overflow.i64", ("i64", a.text), ("i64", b.text))
    return a.emit(f"extractvalue {{i64, i1}} {pair}, 1", BOOL)


def _part(z: Number, shift: int) -> Number:
    """A complex number is one wide integer, so that it moves as any other element does."""
    dtype = np.finfo(z.dtype).dtype
    parts = z.code.let(f"bitcast {z} to {vector(scalar_type(dtype), 2 * z.width)}")
    return Number(z.code, parts, dtype, 2 * z.width).lanes(range(shift, 2 * z.width, 2))


def _complex(real: Number, imaginary: Number) -> Number:
    code, width, dtype = real.code, real.width, np.result_type(real.dtype, np.complex64)
    if width == 1:
        first = code.let(f"insertelement {vector(real.element, 2)} poison, {real}, i64 0")
        parts = code.let(f"insertelement {vector(real.element, 2)} {first}, {imaginary}, i64 1")
    else:
        parts = real.lanes([lane + side for lane in range(width) for side in (0, width)], imaginary).text
    return real.emit(f"bitcast {vector(real.element, 2 * width)} {parts} to {vector(scalar_type(dtype), width)}", dtype)


def times_i(z: Number) -> Number:
    return _complex(-_part(z, 1), _part(z, 0))


def _log_gamma(x: Number) -> Number:
    """As SciPy's, which keeps the sign of an infinity, and overflows where `1 / x` does."""
    wide = x if x.dtype == FLOAT64 else _cast(x, FLOAT64)
    is_tiny = (1 / wide).intrinsic("fabs").compare("eq", np.inf)
    return x.compare("eq", -np.inf).where(x, is_tiny.where(np.inf, from_libm("lgamma", x)))


def _in_libm(primitive: Primitive) -> Callable[..., Number]:
    """LLVM knows some of them itself."""
    if primitive in (each.sqrt, each.floor, each.ceil, each.trunc, each.copysign):
        return lambda x, *others: x.intrinsic(primitive.name, *others)
    return functools.partial(from_libm, primitive.name)


INSTRUCTIONS: dict[Primitive, Callable[..., Number]] = {
    **{primitive: _in_libm(primitive) for primitive in PRIMITIVES.values() if primitive.in_libm},
    **{each.add: operator.add, each.sub: operator.sub, each.mul: operator.mul, each.div: operator.truediv},
    **{each.and_: operator.and_, each.or_: operator.or_, each.xor: operator.xor, each.not_: operator.invert},
    each.neg: operator.neg,
    each.lt: operator.lt,
    each.le: lambda a, b: a.compare("le", b),
    each.eq: lambda a, b: a.compare("eq", b),
    each.ne: lambda a, b: a.compare("ne", b),
    each.add_overflows: functools.partial(_overflows, "add"),
    each.sub_overflows: functools.partial(_overflows, "sub"),
    each.mul_overflows: functools.partial(_overflows, "mul"),
    each.rint: lambda x: x.intrinsic("rint"),
    each.floordiv: lambda a, b: _divmod(a, b)[0],
    each.mod: lambda a, b: _divmod(a, b)[1],
    each.fmod: _fmod,
    each.pow: lambda a, b: from_libm("pow", a, b) if a.is_float else lane_by_lane(_integer_power, a, b),
    each.gcd: functools.partial(lane_by_lane, _gcd),
    each.gammaln: _log_gamma,
    each.gamma: functools.partial(from_libm, "tgamma"),
    each.hypot: vector_math.hypot,
    each.abs: _abs,
    each.sign: _sign,
    each.signbit: lambda x: x.bits() < 0,
    each.maximum: _extreme("gt", keeps_nan=True),
    each.minimum: _extreme("lt", keeps_nan=True),
    each.fmax: _extreme("gt", keeps_nan=False),
    each.fmin: _extreme("lt", keeps_nan=False),
    each.shl: _shift(left=True),
    each.shr: _shift(left=False),
    each.scale: lambda a, b: a.compare("eq", 0).where(a, a * b),
    each.where: lambda condition, a, b: condition.where(a, b),
    each.cast: _cast,
    each.real: lambda z: _part(z, 0),
    each.imag: lambda z: _part(z, 1),
    each.complex: _complex,
    each.conj: lambda z: _complex(_part(z, 0), -_part(z, 1)) if z.dtype.kind == "c" else z,
    each.identity: lambda x, **_: x,
    each.stop_gradient: lambda x: x,
}


def is_lowered(op: Operation) -> bool:
    only_moves_bits = op.primitive in (each.where, each.real, each.imag, each.complex) or op.primitive.is_transparent
    takes_complex = op.primitive in (each.cast, each.conj)
    are_native = all(is_native(x.dtype) or (takes_complex and x.dtype.kind == "c") for x in op.operands + op.results)
    return only_moves_bits or (op.primitive in INSTRUCTIONS and are_native)


def can_combine(mode: str, dtype: np.dtype) -> bool:
    return is_native(dtype) or (dtype.kind == "c" and mode in ("add", "mul"))


def combined(mode: str, a: Number, b: Number) -> Number:
    if a.dtype.kind != "c":
        return INSTRUCTIONS[COMBINERS[mode]](a, b)
    p, q, r, s = (_part(z, shift) for z in (a, b) for shift in range(2))
    return _complex(p + r, q + s) if mode == "add" else _complex(p * r - q * s, p * s + q * r)


def apply(op: Operation, operands: list[Number]) -> Number:
    """An array's elements all use our vector math, even the odd one at the end of a row. Scalars use libm."""
    if op.results[0].ndim and op.primitive in vector_math.FUNCTIONS:
        return vector_math.FUNCTIONS[op.primitive](*operands)
    return INSTRUCTIONS[op.primitive](*operands, **op.attributes)


def cost_of(primitive: Primitive) -> int:
    """In additions, roughly."""
    if primitive in (each.div, each.sqrt):
        return 6
    if primitive in (each.floor, each.ceil, each.trunc, each.rint, each.copysign, each.fmax, each.fmin):
        return 1
    return 24 if primitive.is_costly or primitive.in_libm or primitive in (each.floordiv, each.mod, each.gcd) else 1
