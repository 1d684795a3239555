"""Elementwise primitives. Along each axis, an operand has the result's size or a static size of 1."""

import functools
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import Constant, Described, Kind, Primitive, Size, Value
from to_static.ir.primitives.signatures import are_arrays, are_indices, are_whole
from to_static.ir.types import BFLOAT16, BOOL, DTYPE_NAMES, ArrayType, is_float

Bounds = tuple[int, int]
Kernel = Callable[..., np.ndarray | np.generic]
_ALL = "biufc"


def common_sizes(operands: tuple[Value, ...]) -> tuple[Size, ...]:
    if len(shapes := {operand.sizes for operand in operands} - {()}) < 2:
        return shapes.pop() if shapes else ()
    rank = max(map(len, shapes))
    sizes: list[Size] = [1] * rank
    for operand in operands:
        for axis, size in enumerate(operand.sizes, rank - operand.ndim):
            if sizes[axis] == 1 or (type(size) is int and size != 1):
                sizes[axis] = size
    return tuple(sizes)


def _are_of(kinds: str, *operands: Value) -> bool:
    """Arrays of one dtype, of one of NumPy's kinds. bfloat16 counts as floating-point."""
    return are_arrays(*operands) and operands[0].dtype.kind.replace("V", "f") in kinds


def _define(
    arity: int, name: str, kernel: Kernel, takes: str = "fc", gives: Callable[..., np.dtype] | None = None, **more: Any
) -> Primitive:
    """`takes` is the kinds of its operands' dtype, from which `gives` finds the result's. `more` is other fields."""

    def infer(*operands: Value, **attributes: object) -> Described:
        last, sizes = operands[-1].type, common_sizes(operands)
        if gives is None and last.shape == sizes and type(last) is ArrayType:
            return last
        return gives(last.dtype, **attributes) if gives else last.dtype, sizes

    more.setdefault("accepts", lambda *operands: len(operands) == arity and _are_of(takes, *operands))
    return Primitive(name, infer, kernel, kind=Kind.ELEMENTWISE, is_total=True, **more)


_unary, _binary = functools.partial(_define, 1), functools.partial(_define, 2)
_predicate = functools.partial(_binary, gives=lambda dtype: BOOL, has_gradient=False)


def _real_dtype(dtype: np.dtype) -> np.dtype:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _cast(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = x.real
    return x.astype(dtype)


def _complex(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real.dtype, np.complex64))
    result.real, result.imag = real, imag
    return result


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    if base.dtype.kind == "i":
        exponent = np.maximum(exponent, 0)  # A negative one has failed its check already.
    return np.power(base, exponent)


def _from_c(names: str, takes: str = "fc", is_costly: bool = False) -> list[Primitive]:
    """Functions that NumPy and C's math library both have, under these names."""
    ufuncs = {name: getattr(np, name) for name in names.split()}
    return [_define(f.nin, name, f, takes, in_libm=True, is_costly=is_costly) for name, f in ufuncs.items()]


def _from_math(function: Callable[[float], float]) -> Kernel:
    each = np.vectorize(function, otypes=[np.float64])
    return lambda x: each(x.astype(np.float64)).astype(x.dtype)


def _from_scipy(name: str, **more: Any) -> Primitive:
    def kernel(x: np.ndarray, **attributes: int) -> np.ndarray:
        import scipy.special  # Only programs that use its functions need SciPy.

        with warnings.catch_warnings(action="ignore"):
            wide = getattr(scipy.special, name)(*attributes.values(), x.astype(np.float64))
        return np.asarray(wide).astype(x.dtype)

    return _unary(name, kernel, runs_by_kernel=True, **more)


def bounds_of(value: Value) -> Bounds:
    if value.bounds is not None:
        return value.bounds
    if value.dtype == BOOL:
        return 0, 1
    limits = np.iinfo(value.dtype)
    return int(limits.min), int(limits.max)


def _corners(function: Callable[[int, int], int]) -> Callable[[Value, Value], Bounds]:
    def rule(a: Value, b: Value) -> Bounds:
        values = [function(x, y) for x in bounds_of(a) for y in bounds_of(b)]
        return min(values), max(values)

    return rule


def _where_bounds(_: Value, a: Value, b: Value) -> Bounds:
    return min(bounds_of(a) + bounds_of(b)), max(bounds_of(a) + bounds_of(b))


def _mod_bounds(a: Value, b: Value) -> Bounds | None:
    return (0, max(bounds_of(b)[1] - 1, 0)) if bounds_of(b)[0] >= 0 else None


def _floordiv_bounds(a: Value, b: Value) -> Bounds | None:
    return _corners(operator.floordiv)(a, b) if bounds_of(b)[0] > 0 else None


def _is(value: Value, number: float) -> bool:
    return isinstance(value, Constant) and not value.sizes and value.data[()] == number


def _is_integer_scalar(*values: Value) -> bool:
    return all(value.dtype.kind in "iu" and not value.ndim for value in values)


def _fold_add(a: Value, b: Value) -> Value | None:
    if not _is_integer_scalar(a, b):
        return None
    if isinstance(a, Constant) and not isinstance(b, Constant):
        return bind(add, b, a)
    if _is(b, 0):
        return a
    if isinstance(b, Constant) and (inner := a.made_by(add)) and isinstance(inner[1], Constant):
        return inner[0] + (inner[1] + b)
    return None


def _offset_form(value: Value) -> tuple[Value, int]:
    inner = value.made_by(add)
    return (inner[0], int(inner[1].data)) if inner and isinstance(inner[1], Constant) else (value, 0)


def _fold_sub(a: Value, b: Value) -> Value | None:
    if not _is_integer_scalar(a, b):
        return None
    if isinstance(b, Constant):
        return a + -b
    (left, left_offset), (right, right_offset) = _offset_form(a), _offset_form(b)
    return Constant(left_offset, a.dtype) - Constant(right_offset, a.dtype) if left is right else None


def _fold_mul(a: Value, b: Value) -> Value | None:
    if a.dtype.kind == "c":
        return None
    if _is_integer_scalar(a, b) and (_is(a, 0) or _is(b, 0)):
        return Constant(0, a.dtype)
    return b if _is(a, 1) else a if _is(b, 1) else None


def _fold_div(a: Value, b: Value) -> Value | None:
    # Only a power of two has an exact reciprocal.
    if isinstance(b, Constant) and not b.ndim and is_float(b.dtype) and b.dtype != BFLOAT16:
        mantissa, exponent = math.frexp(float(b.data))
        if mantissa in (-0.5, 0.5) and -12 < exponent < 12:
            return a * (1 / float(b.data))
    return None


def _fold_scale(a: Value, b: Value) -> Value | None:
    is_plain = (isinstance(b, Constant) and np.isfinite(b.data).all()) or (isinstance(a, Constant) and a.data.all())
    return a * b if is_plain else None


def _fold_pow(a: Value, b: Value) -> Value | None:
    return a if _is(b, 1) else a * a if _is(b, 2) else None


def _comparison(name: str, kernel: Kernel, outcomes: Callable[[int, int], tuple[bool, bool]]) -> Primitive:
    """From the bounds of `a - b`, `outcomes` says whether it always holds, and whether it never does."""

    def fold(a: Value, b: Value) -> Value | None:
        if not _is_integer_scalar(a, b):
            return None
        (a_low, a_high), (b_low, b_high) = bounds_of(a), bounds_of(b)
        always, never = outcomes(0, 0) if a is b else outcomes(a_low - b_high, a_high - b_low)
        return Constant(always) if always or never else None

    return _predicate(name, kernel, _ALL, is_cheap=True, fold=fold)


def _fold_extreme(largest: bool) -> Callable[[Value, Value], Value | None]:
    def fold(a: Value, b: Value) -> Value | None:
        if _is_integer_scalar(a, b):
            for low, high in ((a, b), (b, a)):
                if low is high or bounds_of(low)[1] <= bounds_of(high)[0]:
                    return high if largest else low
        return None

    return fold


def _fold_logic(neutral: bool) -> Callable[[Value, Value], Value | None]:
    def fold(a: Value, b: Value) -> Value | None:
        if a.dtype == BOOL:
            for known, other in ((a, b), (b, a)):
                if _is(known, neutral) or known is other:
                    return other
                if _is(known, not neutral) and not other.ndim:
                    return known
        return None

    return fold


def _fold_where(condition: Value, a: Value, b: Value) -> Value | None:
    sizes = common_sizes((condition, a, b))
    chosen = a if a is b or _is(condition, True) else b if _is(condition, False) else None
    if a.dtype == BOOL and _is(a, True) and _is(b, False):
        chosen = condition
    return chosen if chosen is not None and chosen.sizes == sizes else None


def _overflow_test(name: str, exact: Callable[[int, int], int]) -> Primitive:
    def kernel(a: np.ndarray, b: np.ndarray) -> np.bool_:
        return np.bool_(not -(2**63) <= exact(int(a), int(b)) < 2**63)

    def fold(a: Value, b: Value) -> Value | None:
        low, high = _corners(exact)(a, b)
        return Constant(False) if -(2**63) <= low and high < 2**63 else None

    return _predicate(name, kernel, accepts=lambda a, b: are_indices(a, b), fold=fold)


def _fold_neg(x: Value) -> Value | None:
    return next(iter(x.made_by(neg)), None)


def _fold_not(x: Value) -> Value | None:
    return next(iter(x.made_by(not_)), None)


def _fold_floordiv(a: Value, b: Value) -> Value | None:
    return a if _is_integer_scalar(b) and _is(b, 1) else None


add = _binary("add", np.add, _ALL, is_cheap=True, fold=_fold_add, bounds=_corners(operator.add))
sub = _binary("sub", np.subtract, "iufc", is_cheap=True, fold=_fold_sub, bounds=_corners(operator.sub))
mul = _binary("mul", np.multiply, _ALL, is_cheap=True, fold=_fold_mul, bounds=_corners(operator.mul))
# A product that is 0 wherever the first factor is, even against infinity or NaN. A path that was not taken
# has a zero cotangent, which must not turn into NaN.
scale = _binary("scale", lambda a, b: np.where(a == 0, a, a * b), _ALL, is_cheap=True, fold=_fold_scale)
div = _binary("div", np.divide, is_costly=True, fold=_fold_div)
floordiv = _binary("floordiv", np.floor_divide, "iuf", fold=_fold_floordiv, bounds=_floordiv_bounds)
mod = _binary("mod", np.remainder, "iuf", bounds=_mod_bounds)
fmod = _binary("fmod", np.fmod, "iuf", in_libm=True)
pow = _binary("pow", _power, "iufc", is_costly=True, in_libm=True, fold=_fold_pow)
gcd = _binary("gcd", np.gcd, "iu", has_gradient=False)
neg = _unary(
    "neg", np.negative, "iufc", is_cheap=True, fold=_fold_neg, bounds=lambda x: (-bounds_of(x)[1], -bounds_of(x)[0])
)
abs = _unary("abs", np.abs, _ALL, _real_dtype, is_cheap=True)
sign = _unary("sign", np.sign, "iufc")
maximum = _binary("maximum", np.maximum, _ALL, is_cheap=True, fold=_fold_extreme(largest=True), bounds=_corners(max))
minimum = _binary("minimum", np.minimum, _ALL, is_cheap=True, fold=_fold_extreme(largest=False), bounds=_corners(min))
fmax = _binary("fmax", np.fmax, _ALL, in_libm=True)
fmin = _binary("fmin", np.fmin, _ALL, in_libm=True)
# What the `mode` of a reduction or a write stands for.
COMBINERS = {primitive.name: primitive for primitive in (add, mul, maximum, minimum)}
UFUNCS = {mode: primitive.kernel for mode, primitive in COMBINERS.items() if isinstance(primitive.kernel, np.ufunc)}

lt = _comparison("lt", np.less, lambda low, high: (high < 0, low >= 0))
le = _comparison("le", np.less_equal, lambda low, high: (high <= 0, low > 0))
eq = _comparison("eq", np.equal, lambda low, high: (low == high == 0, low > 0 or high < 0))
ne = _comparison("ne", np.not_equal, lambda low, high: (low > 0 or high < 0, low == high == 0))
signbit = _unary("signbit", np.signbit, "f", lambda dtype: BOOL, has_gradient=False)
add_overflows = _overflow_test("add_overflows", operator.add)
sub_overflows = _overflow_test("sub_overflows", operator.sub)
mul_overflows = _overflow_test("mul_overflows", operator.mul)

and_ = _binary("and", np.bitwise_and, "biu", is_cheap=True, has_gradient=False, fold=_fold_logic(neutral=True))
or_ = _binary("or", np.bitwise_or, "biu", is_cheap=True, has_gradient=False, fold=_fold_logic(neutral=False))
xor = _binary("xor", np.bitwise_xor, "biu", is_cheap=True, has_gradient=False)
not_ = _unary("not", np.invert, "biu", is_cheap=True, has_gradient=False, fold=_fold_not)
shl = _binary("shl", np.left_shift, "iu", has_gradient=False)
shr = _binary("shr", np.right_shift, "iu", has_gradient=False)

sqrt, exp, expm1 = _from_c("sqrt exp expm1", is_costly=True)
log, log1p, sin, cos, tanh = _from_c("log log1p sin cos tanh", is_costly=True)
exp2, log2, log10, tan, sinh, cosh, rint = _from_c("exp2 log2 log10 tan sinh cosh rint")
asin, acos, atan, asinh, acosh, atanh = _from_c("asin acos atan asinh acosh atanh")
floor, ceil, trunc, cbrt = _from_c("floor ceil trunc cbrt", "f")
hypot, copysign, nextafter, atan2 = _from_c("hypot copysign nextafter atan2", "f")
erf = _unary("erf", _from_math(math.erf), "f", is_costly=True, in_libm=True)
erfc = _unary("erfc", _from_math(math.erfc), "f", is_costly=True, in_libm=True)
gammaln, gamma, erfinv, ndtri = (_from_scipy(name, is_costly=True) for name in "gammaln gamma erfinv ndtri".split())
polygamma = _from_scipy("polygamma", accepts=lambda x, order: _are_of("fc", x) and are_whole((order,), 0, 1000))

conj = _unary("conj", np.conj, "iufc")
real = _unary("real", lambda x: x.real.copy(), "c", _real_dtype)
imag = _unary("imag", lambda x: x.imag.copy(), "c", _real_dtype)
complex = _binary(
    "complex",
    _complex,
    gives=lambda dtype: np.result_type(dtype, np.complex64),
    accepts=lambda a, b: _are_of("f", a, b) and a.dtype.itemsize >= 4,
)
where = _define(
    3,
    "where",
    np.where,
    accepts=lambda test, a, b: _are_of("b", test) and _are_of(_ALL, a, b),
    is_cheap=True,
    fold=_fold_where,
    bounds=_where_bounds,
)
cast = _unary(
    "cast",
    _cast,
    gives=lambda _, dtype: dtype,
    accepts=lambda x, dtype: _are_of(_ALL, x) and isinstance(dtype, np.dtype) and dtype in DTYPE_NAMES,
    is_cheap=True,
    fold=lambda x, dtype: x if x.dtype == dtype else None,
    bounds=lambda x, dtype: bounds_of(x) if x.dtype.kind in "biu" else None,
)
# Makes a value that a gradient can be asked for.
identity = _unary(
    "identity",
    lambda x, **_: x,
    accepts=lambda x, **marks: _are_of(_ALL, x) and all(isinstance(mark, int) for mark in marks.values()),
    is_cheap=True,
    is_transparent=True,
    is_folded=False,
)
stop_gradient = _unary("stop_gradient", lambda x: x, _ALL, is_cheap=True, is_transparent=True)
