"""Universal functions: promotion, `out=` and `where=`, and the methods of a ufunc."""

import contextlib
import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from to_static.boundary import classes, current_trace
from to_static.ir import BOOL, INT64, Constant, Value, is_inexact, ops
from to_static.ir.primitives.ufuncs import loop_of, name_of_ufunc
from to_static.ir.types import DTYPE_NAMES
from to_static.numpy_api.arguments import examples, versions
from to_static.numpy_api.arguments.conversion import (
    Unsupported,
    as_array,
    cast_number,
    rank_of,
    supported_dtype,
    value_of,
)
from to_static.numpy_api.arguments.kinds import Casting, DType, Operand
from to_static.numpy_api.arguments.layout import in_order, laid_out, order_of
from to_static.numpy_api.arguments.promotion import AmbiguousKind, operand_of, require_cast
from to_static.numpy_api.functions import special
from to_static.numpy_api.functions.registry import require
from to_static.tracing import Arguments, Function
from to_static.tracing.scalars import PYTHON_TYPES, StagedScalar, is_number, scalar, weakness
from to_static.values import StagedArray
from to_static.values.arrays import layouts

COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
_OPTIONS = {"dtype", "casting", "order", "subok"}
# Functions whose result is broadcast into `out`, like a ufunc's.
_LIKE_UFUNCS = ("clip", "fix", "isposinf", "isneginf", "outer")


def _on_floats(name: str) -> Callable[[Value], Value]:
    return lambda x: ops.elementwise(name, x) if is_inexact(x.dtype) else x


def _logical(name: str) -> Callable[..., Value]:
    return lambda *operands: ops.elementwise(name, *(ops.cast(x, BOOL) for x in operands))


def _or_on_booleans(name: str, logical: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: ops.elementwise(logical if a.dtype == BOOL else name, a, b)


def _contract(subscripts: str, a: Value, b: Value, axis: int) -> Value:
    """Over the last axis of `a` and this one of `b`, which unlike `einsum`'s do not broadcast."""
    require(a.dtype != BOOL)
    if a.ndim and b.ndim >= -axis:
        sizes = ops.dim(a, -1), ops.dim(b, axis)
        ops.check(ops.same(*sizes), ValueError, "mismatch in a core dimension (size {} is different from {})", *sizes)
    return ops.einsum(subscripts, [a, b])


_SAME_NAME = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh sign maximum minimum fmax fmin fmod
    hypot copysign nextafter gcd signbit
"""
UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: partial(ops.elementwise, name) for name in _SAME_NAME.split()},
    **{"arc" + name: partial(ops.elementwise, "a" + name) for name in "sin cos tan tan2 sinh cosh tanh".split()},
    **{name: _on_floats(name) for name in ("floor", "ceil", "trunc", "rint")},
    **{f"bitwise_{name}": partial(ops.elementwise, name) for name in ("and", "or", "xor")},
    **{f"logical_{name}": _logical(name) for name in ("and", "or", "xor", "not")},
    "add": _or_on_booleans("add", "or"),
    "multiply": _or_on_booleans("mul", "and"),
    "subtract": ops.sub,
    "divide": ops.div,
    "floor_divide": ops.floordiv,
    "remainder": ops.mod,
    "divmod": lambda a, b: (a // b, a % b),
    "modf": lambda x: (
        ops.elementwise("copysign", ops.where(ops.is_infinite(x), 0, x - (t := ops.elementwise("trunc", x))), x),
        t,
    ),
    "power": ops.power,
    "float_power": ops.plain_power,
    "negative": ops.neg,
    "positive": lambda x: x,
    "absolute": lambda x: x if x.dtype.kind in "bu" else ops.abs(x),
    "fabs": ops.abs,
    "conjugate": ops.conj,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x if is_inexact(x.dtype) else require(False),
    "invert": ops.not_,
    "left_shift": partial(ops.elementwise, "shl"),
    "right_shift": partial(ops.elementwise, "shr"),
    "less": ops.lt,
    "less_equal": ops.le,
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "equal": ops.eq,
    "not_equal": ops.ne,
    "isnan": ops.isnan,
    "isinf": ops.is_infinite,
    "isfinite": ops.is_finite,
    "lcm": lambda a, b: ops.abs(a) // ops.elementwise("gcd", a, b) * ops.abs(b),
    "logaddexp": ops.logaddexp,
    "logaddexp2": lambda a, b: ops.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    "heaviside": lambda x, half: ops.where(ops.eq(x, 0), half, ops.where(ops.isnan(x), x, ops.cast(x > 0, x.dtype))),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "matmul": lambda a, b: (
        ops.matmul(a, b) if a.dtype != BOOL else ops.matmul(ops.cast(a, INT64), ops.cast(b, INT64)) > 0
    ),
    "vecdot": lambda a, b: _contract("...i,...i", ops.conj(a), b, -1),
    "matvec": lambda a, b: _contract("...ij,...j", a, b, -1),
    "vecmat": lambda a, b: _contract("...i,...ij", ops.conj(a), b, -2),
}


def _kinds(item: object) -> list[Any]:
    """What an operand may promote as."""
    if isinstance(item, Value):
        return [item.dtype]
    weak, dtype = weakness(item), item.dtype if hasattr(item, "dtype") else np.dtype(type(item))
    python = BOOL if dtype == BOOL else PYTHON_TYPES.get(dtype)
    return [python] if weak is True else [dtype] if weak is False else [python, dtype]


def loop_dtypes(ufunc: np.ufunc, operands: list[Any], dtype: DType = None, casting: str = "same_kind") -> set[Any]:
    is_class = dtype is None or (isinstance(dtype, type) and issubclass(dtype, np.dtype))
    signature = (None,) * ufunc.nin + (dtype if is_class else np.dtype(dtype),) * ufunc.nout
    loops = set()
    for kinds in itertools.product(*map(_kinds, operands)):
        if all(isinstance(kind, type) for kind in kinds) and dtype is None:
            kinds = tuple(map(np.dtype, kinds))
        loops.add(ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), signature=signature, casting=casting))  # type: ignore[arg-type]
    return loops


def compute(
    ufunc: np.ufunc,
    inputs: Arguments,
    dtype: DType = None,
    casting: str = "same_kind",
    where: Operand = True,
    function: Callable[..., Any] | None = None,
) -> Any:
    """The result as one IR value, or a tuple of them. `function` stands in for the ufunc's own."""
    table = UFUNCS if getattr(np, ufunc.__name__, None) is ufunc else special.UFUNCS
    function, name = function or table.get(ufunc.__name__), name_of_ufunc(ufunc)
    require(function or name)
    operands = list(map(operand_of, inputs))
    loops = loop_dtypes(ufunc, operands, dtype, casting)
    if len(loops) > 1:
        raise AmbiguousKind(next(x for x in operands if isinstance(x, StagedScalar) and isinstance(x.weak, Value)))
    loop = loops.pop()
    require(function or all(each in DTYPE_NAMES for each in loop))
    dtypes = [supported_dtype(each) for each in loop[: ufunc.nin]]
    if function and ufunc in COMPARISONS and dtypes[0].kind in "iu":
        if dtypes[0] != dtypes[1] or any(_may_not_fit(x, dtypes[0]) for x in operands):
            return _compare_integers(function, operands)
    values = [ops.cast(x, to) if isinstance(x, Value) else cast_number(x, to) for x, to in zip(operands, dtypes)]
    if ufunc is np.power and where is not True and dtypes[0].kind == "i":
        values[1] = ops.where(mask_of(where), values[1], 0)  # An exponent that is left out may be negative.
    if function is not None:
        with contextlib.suppress(Unsupported):
            return function(*values)
    return _by_name(name, values, loop)


def _by_name(name: str | None, values: list[Value], loop: tuple[np.dtype, ...]) -> Value | tuple[Value, ...]:
    """Through the ufunc's own inner loop. Known operands are left to the library, whose result is then known too."""
    if name is None or all(isinstance(x, Constant) for x in values) or loop_of(name, loop[: len(values)]) != loop:
        raise Unsupported
    results = ops.call_ufunc(name, *values)
    return results[0] if len(results) == 1 else tuple(results)


def _compare_integers(compare: Callable[[Value, Value], Value], operands: list[Any]) -> Value:
    """Integers compare exactly, even where one does not fit the other's dtype."""
    huge = [type(x) is int and not -(2**63) <= x < 2**63 for x in operands]
    if any(is_huge and not 0 <= x < 2**64 for x, is_huge in zip(operands, huge)):
        signs = [
            Constant((x > 0) - (x < 0)) if h else ops.full(ops.shape(value_of(x)), 0, INT64)
            for x, h in zip(operands, huge)
        ]
        return compare(*signs)
    a, b = (value_of(x, np.uint64 if is_huge else None) for x, is_huge in zip(operands, huge))
    signed = compare(ops.cast(a, INT64), ops.cast(b, INT64))
    if np.uint64 not in (a.dtype, b.dtype):
        return signed
    # One with its top bit set is larger than any signed integer.
    tops = [ops.cast(x, INT64) < 0 if x.dtype == np.uint64 else Constant(False) for x in (a, b)]
    return ops.where(ops.eq(*tops), signed, compare(*(ops.cast(top, INT64) for top in tops)))


def _may_not_fit(item: object, dtype: np.dtype) -> bool:
    if type(item) is int:
        return not np.iinfo(dtype).min <= item <= np.iinfo(dtype).max
    return isinstance(item, StagedScalar) and item.weak is not False and item.dtype != BOOL


def overridden(ufunc: np.ufunc, method: str, inputs: Arguments, options: dict[str, Any]) -> Any:
    """The answer of a user's `__array_ufunc__`, or NotImplemented if no operand has one."""
    operands = [*inputs, *options.get("out", ())]
    overrides = [found for item in operands if (found := classes.special_method(item, "__array_ufunc__"))]
    for override in overrides:
        if (result := override(ufunc, method, *inputs, **options)) is not NotImplemented:
            return result
    if overrides or any(getattr(type(item), "__array_ufunc__", True) is None for item in operands):
        raise TypeError(f"the operands do not support `{ufunc.__name__}`")
    return NotImplemented


def apply(ufunc: np.ufunc, *inputs: object, out: object = None, **options: Any) -> Any:
    if out is ... and ufunc.nout == 1 and np.lib.NumpyVersion(np.__version__) >= "2.3.0":
        return as_array(apply(ufunc, *inputs, **options))
    require(ufunc.nin <= len(inputs) <= ufunc.nargs and (out is None or len(inputs) == ufunc.nin))
    inputs, outs = inputs[: ufunc.nin], inputs[ufunc.nin :] or (out if isinstance(out, tuple) else (out,))
    outs = outs if any(item is not None for item in outs) else ()
    result = overridden(ufunc, "__call__", inputs, options | ({"out": outs} if outs else {}))
    if result is not NotImplemented:
        return result
    if ufunc.__name__ == "vecdot" and "axis" in options and not outs:
        axis = options.pop("axis")
        inputs = tuple(np.moveaxis(as_array(item), axis, -1) for item in inputs)  # type: ignore[type-var]
    takes = {"where", *_OPTIONS} if ufunc.signature is None else _OPTIONS
    # NumPy has rules of its own for how strictly a Python number is cast.
    is_strict = options.get("casting", "unsafe") not in ("same_kind", "unsafe") and any(map(is_number, inputs))
    if is_strict or not options.keys() <= takes:
        examples.check_types(ufunc, inputs, options)
        require(options.keys() <= takes)
    require(not outs or (len(outs) == ufunc.nout and all(item is not None and item is not ... for item in outs)))
    where, casting = options.get("where", True), options.get("casting", "same_kind")
    order, since = order_of(options.get("order"), "K"), current_trace().journal.now()
    require(isinstance(options.get("subok", True), bool))
    result = compute(ufunc, inputs, options.get("dtype"), casting, where)
    parts = result if isinstance(result, tuple) else (result,)
    if outs:
        broadcasts = ufunc.signature is None
        made = [store_result(ufunc.__name__, *pair, where, casting, broadcasts) for pair in zip(parts, outs)]
    else:
        # A product's own axes are in C order, whatever its operands' are.
        like = [] if ufunc is np.matmul and order == "K" and parts[0].ndim < 3 else inputs
        if where is not True:  # What it leaves out is arbitrary, so it may as well be computed.
            sizes = ops.broadcast_shapes(ops.shape(parts[0]), ops.shape(mask_of(where)))
            parts = tuple(ops.broadcast(part, sizes) for part in parts)
        made = [in_order(part, order, like) if part.ndim else scalar(part) for part in parts]
    return laid_out(tuple(made) if ufunc.nout > 1 else made[0], since, ufunc, inputs, options)


def mask_of(where: Operand) -> Value:
    """NumPy's `where` argument, which as an array must be boolean."""
    if isinstance(where, StagedArray):
        require_cast(where.dtype, BOOL, "safe")
    return value_of(where, BOOL)


def store_result(
    name: str,
    result: Value,
    out: object,
    where: Operand = True,
    casting: Casting = "same_kind",
    broadcasts: bool | None = None,
) -> StagedArray:
    """`broadcasts` is given for a ufunc. Other functions have rules of their own for `out`, so NumPy gets the rest."""
    require(not isinstance(out, np.ndarray | tuple))
    if not isinstance(out, StagedArray):
        raise TypeError("return arrays must be of ArrayType")
    if broadcasts is None:
        require(name not in ("ifft2", "irfft2", "hfft"))  # NumPy ignores `out` in those.
        if not (broadcasts := name in _LIKE_UFUNCS):
            only_rounds = out.dtype.kind == result.dtype.kind == "f" and name not in ("dot", "take", "compress")
            require((out.dtype == result.dtype or only_rounds) and len(out.sizes) == result.ndim)
            require(name != "dot" or layouts.is_contiguous(out))
    for own, wanted in () if broadcasts else zip(ops.shape(result)[::-1], out.sizes[::-1]):
        ops.check(ops.same(own, wanted), ValueError, f"the output of `{name}` has size {{}}, not {{}}", wanted, own)
    if not np.can_cast(result.dtype, out.dtype, casting):
        cast = f"from {result.dtype!r} to {out.dtype!r} with casting rule '{casting}'"
        raise TypeError(f"Cannot cast ufunc '{name}' output {cast}")
    if result.ndim > len(out.sizes):
        raise ValueError("non-broadcastable output operand doesn't match the broadcast shape")
    result = ops.broadcast_to(ops.cast(result, out.dtype), out.sizes)
    if where is not True:
        result = ops.where(ops.broadcast_to(mask_of(where), out.sizes), result, out.value)
    out.assign(result)
    return out


def outer(ufunc: np.ufunc, a: Operand, b: Operand, /, *, out: object = None, **options: object) -> Any:
    require(ufunc.nin == 2 and ufunc.signature is None)
    if versions.OUTER_HAS_WEAK_NUMBERS and not (rank_of(a) and rank_of(b)):
        return apply(ufunc, a, b, out=out, **options)
    left, right = as_array(a), as_array(b)
    return apply(ufunc, left[(..., *[None] * len(right.sizes))], right, out=out, **options)


# `reductions` adds the rest.
METHODS: dict[str, Function] = {"outer": outer}
