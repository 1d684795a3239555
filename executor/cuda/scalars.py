"""Elementwise primitives as C expressions, with NumPy's results for special values. Operands are plain names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.ir import PRIMITIVES, Operation, Primitive
from to_static.ir.primitives import elementwise as each
from to_static.ir.types import BOOL, DTYPE_NAMES, is_float, is_half


def _infix(symbols: dict[Primitive, str], cast: str = "") -> dict[Primitive, str]:
    return {primitive: f"{cast}{{0}} {symbol} {cast}{{1}}" for primitive, symbol in symbols.items()}


def _in_prelude(*primitives: Primitive, prefix: str = "") -> dict[Primitive, str]:
    return {primitive: f"{prefix}{primitive.name}({{all}})" for primitive in primitives}


_MATH = {primitive: primitive.name for primitive in PRIMITIVES.values() if primitive.in_libm}
_MATH |= {each.abs: "fabs", each.gammaln: "lgamma", each.gamma: "tgamma", each.erfinv: "erfinv"}
_MATH |= {each.ndtri: "normcdfinv"}
_FOR_ALL = {
    **_infix({each.lt: "<", each.le: "<=", each.eq: "==", each.ne: "!="}),
    **_in_prelude(each.maximum, each.minimum, each.sign),
    **dict.fromkeys((each.identity, each.stop_gradient, each.conj), "{0}"),
}
_FOR_FLOATS = {
    **_infix({each.add: "+", each.sub: "-", each.mul: "*", each.div: "/"}),
    **_in_prelude(each.mod, each.floordiv, prefix="float_"),
    each.neg: "-{0}",
    each.scale: "{0} == 0 ? {0} : {0} * {1}",
    each.signbit: "bits<i64>((f64){0}) < 0",
}
# Signed overflow is undefined in C, so arithmetic is done on `{u}`, an unsigned type.
_FOR_INTEGERS = {
    **_infix({each.add: "+", each.sub: "-", each.mul: "*", each.scale: "*"}, cast="({u})"),
    **_infix({each.and_: "&", each.or_: "|", each.xor: "^"}),
    **_in_prelude(each.mod, each.floordiv, each.fmod, each.pow, each.abs, prefix="integer_"),
    **_in_prelude(each.shl, each.shr, each.gcd, each.add_overflows, each.sub_overflows, each.mul_overflows),
    **dict.fromkeys((each.floor, each.ceil, each.trunc), "{0}"),
    **{each.fmax: "maximum({all})", each.fmin: "minimum({all})", each.neg: "0 - ({u}){0}", each.not_: "~{0}"},
}
_FOR_BOOLEANS = {
    **_infix({each.add: "||", each.or_: "||", each.fmax: "||", each.mul: "&&", each.and_: "&&", each.fmin: "&&"}),
    **{each.xor: "{0} != {1}", each.not_: "!{0}", each.abs: "{0}"},
}
_FOR_COMPLEX = {each.identity: "{0}", each.real: "{0}.re", each.imag: "{0}.im"}


def register_type(dtype: np.dtype) -> str:
    return "f32" if is_half(dtype) else DTYPE_NAMES[dtype]


def memory_type(dtype: np.dtype) -> str:
    return "u16" if is_half(dtype) else "u8" if dtype == BOOL else DTYPE_NAMES[dtype]


def loaded(text: str, dtype: np.dtype) -> str:
    return f"from_{DTYPE_NAMES[dtype]}({text})" if is_half(dtype) else f"{text} != 0" if dtype == BOOL else text


def stored(text: str, dtype: np.dtype) -> str:
    return f"to_{DTYPE_NAMES[dtype]}({text})" if is_half(dtype) else text


def word_of(number: Any, dtype: np.dtype) -> int:
    """A real number as the 64 bits that carry it to a kernel."""
    if is_float(dtype):
        return int(np.float64(number).view(np.int64))
    return (int(number) + 2**63) % 2**64 - 2**63


def from_word(text: str, dtype: np.dtype) -> str:
    return f"({register_type(dtype)})" + (f"bits<f64>({text})" if is_float(dtype) else text)


def literal(number: Any, dtype: np.dtype) -> str:
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        return f"{DTYPE_NAMES[dtype]}{{{literal(number.real, part)}, {literal(number.imag, part)}}}"
    if is_float(dtype) and np.isfinite(float(number)):
        return f"(({register_type(dtype)}){float(number)!r})"
    word = word_of(number, dtype)
    return f"({from_word(str(word) if abs(word) < 2**31 and not is_float(dtype) else f'{word % 2**64}ull', dtype)})"


def _template(primitive: Primitive, dtype: np.dtype) -> str | None:
    if primitive is each.where:
        return "{0} ? {1} : {2}"
    if dtype.kind == "c":
        return _FOR_COMPLEX.get(primitive)
    if primitive is each.complex:
        return f"c{16 * dtype.itemsize}{{{{{{0}}, {{1}}}}}}"
    if is_float(dtype) and primitive in _MATH and not (primitive is each.nextafter and is_half(dtype)):
        return _MATH[primitive] + "f" * (dtype.itemsize < 8) + "({all})"
    table = _FOR_FLOATS if is_float(dtype) else _FOR_BOOLEANS if dtype == BOOL else _FOR_INTEGERS
    return table.get(primitive) or _FOR_ALL.get(primitive)


def has_expression(op: Operation) -> bool:
    if op.primitive is each.cast:
        return "c" not in (op.operands[0].dtype.kind, op.results[0].dtype.kind)
    return _template(op.primitive, op.operands[-1].dtype) is not None


def expression(primitive: Primitive, operands: Sequence[str], dtype: np.dtype, result: np.dtype) -> str:
    """`dtype` is that of the last operand."""
    if primitive is each.cast and (dtype, result) == (np.float64, np.float16):
        return loaded(f"f16_from_f64({operands[0]})", result)
    if primitive is each.cast:
        template = f"to_integer<{register_type(result)}>({{0}})" if is_float(dtype) and result.kind in "iu" else "{0}"
    else:
        template = str(_template(primitive, dtype))
    text = template.format(*operands, all=", ".join(operands), u="u64" if dtype.itemsize == 8 else "u32")
    if is_half(result) and primitive is not each.where:
        return loaded(stored(text, result), result)
    return text if result.kind == "c" else f"({register_type(result)})({text})"
