"""Elementwise primitives as C expressions, with NumPy's results for special values. Operands are plain names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.ir import Operation
from to_static.ir.types import BOOL, DTYPE_NAMES, is_float, is_half

_MATH = {
    **{
        name: name
        for name in """sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan atan2
        asinh acosh atanh hypot nextafter erf erfc erfinv floor ceil trunc rint copysign pow fmod fmax fmin""".split()
    },
    **{"abs": "fabs", "gammaln": "lgamma", "gamma": "tgamma", "ndtri": "normcdfinv"},
}
_FOR_ALL = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}.items()},
    **{name: f"{name}({{0}}, {{1}})" for name in ("maximum", "minimum")},
    **dict.fromkeys(("identity", "stop_gradient", "conj"), "{0}"),
    "sign": "sign({0})",
}
_FOR_FLOATS = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in {"add": "+", "sub": "-", "mul": "*", "div": "/"}.items()},
    **{name: f"float_{name}({{0}}, {{1}})" for name in ("mod", "floordiv")},
    "neg": "-{0}",
    "scale": "{0} == 0 ? {0} : {0} * {1}",
    "signbit": "bits<i64>((f64){0}) < 0",
}
# Signed overflow is undefined in C, so arithmetic is done on `{u}`, an unsigned type.
_FOR_INTEGERS = {
    **{
        name: f"({{u}}){{0}} {symbol} ({{u}}){{1}}"
        for name, symbol in {"add": "+", "sub": "-", "mul": "*", "scale": "*"}.items()
    },
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in {"and": "&", "or": "|", "xor": "^"}.items()},
    **{name: f"integer_{name}({{0}}, {{1}})" for name in ("mod", "floordiv", "fmod", "pow")},
    **{
        name: f"{name}({{0}}, {{1}})"
        for name in ("shl", "shr", "gcd", "add_overflows", "sub_overflows", "mul_overflows")
    },
    **dict.fromkeys(("floor", "ceil", "trunc"), "{0}"),
    **{"fmax": "maximum({0}, {1})", "fmin": "minimum({0}, {1})"},
    **{"neg": "0 - ({u}){0}", "not": "~{0}", "abs": "integer_abs({0})"},
}
_FOR_BOOLEANS = {
    **dict.fromkeys(("add", "or", "fmax"), "{0} || {1}"),
    **dict.fromkeys(("mul", "and", "fmin"), "{0} && {1}"),
    **{"xor": "{0} != {1}", "not": "!{0}", "abs": "{0}"},
}
_FOR_COMPLEX = {"identity": "{0}", "real": "{0}.re", "imag": "{0}.im"}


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


def _template(name: str, dtype: np.dtype) -> str | None:
    if name == "where":
        return "{0} ? {1} : {2}"
    if dtype.kind == "c":
        return _FOR_COMPLEX.get(name)
    if name == "complex":
        return f"c{16 * dtype.itemsize}{{{{{{0}}, {{1}}}}}}"
    if is_float(dtype) and name in _MATH and not (name == "nextafter" and is_half(dtype)):
        return _MATH[name] + "f" * (dtype.itemsize < 8) + "({all})"
    return (_FOR_FLOATS if is_float(dtype) else _FOR_BOOLEANS if dtype == BOOL else _FOR_INTEGERS).get(
        name
    ) or _FOR_ALL.get(name)


def has_expression(op: Operation) -> bool:
    if op.primitive.name == "cast":
        return "c" not in (op.operands[0].dtype.kind, op.results[0].dtype.kind)
    return _template(op.primitive.name, op.operands[-1].dtype) is not None


def expression(name: str, operands: Sequence[str], dtype: np.dtype, result: np.dtype) -> str:
    """`dtype` is that of the last operand."""
    if name == "cast":
        text = (
            f"to_integer<{register_type(result)}>({operands[0]})"
            if is_float(dtype) and result.kind in "iu"
            else operands[0]
        )
    else:
        text = str(_template(name, dtype)).format(
            *operands, all=", ".join(operands), u="u64" if dtype.itemsize == 8 else "u32"
        )
    if is_half(result) and name != "where":
        return loaded(stored(text, result), result)
    return text if result.kind == "c" else f"({register_type(result)})({text})"
