"""The types of IR values. Rank and dtype are static; a dimension may be unknown."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

BOOL = np.dtype(np.bool_)
INT64 = np.dtype(np.int64)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
COMPLEX128 = np.dtype(np.complex128)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)

DTYPES: dict[str, np.dtype] = {
    "bool": BOOL,
    "bf16": BFLOAT16,
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"c{bits}": np.dtype(f"complex{bits}") for bits in (64, 128)},
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def is_half(dtype: np.dtype) -> bool:
    return dtype.itemsize == 2 and is_float(dtype)


def is_inexact(dtype: np.dtype) -> bool:
    return dtype.kind in "fc" or dtype == BFLOAT16


@dataclass(frozen=True, slots=True)
class ArrayType:
    dtype: np.dtype
    shape: tuple[int | None, ...] = ()

    @property
    def size(self) -> int | None:
        return None if None in self.shape else math.prod(self.shape)  # type: ignore[arg-type]

    @property
    def least_shape(self) -> list[int]:
        """With each unknown size as 0, which is how a value that was never set reads."""
        return [size or 0 for size in self.shape]

    def __str__(self) -> str:
        sizes = ",".join("?" if size is None else str(size) for size in self.shape)
        return DTYPE_NAMES[self.dtype] + (f"[{sizes}]" if self.shape else "")


@dataclass(frozen=True, slots=True)
class ListType(ArrayType):
    """A list of arrays; `dtype` and `shape` describe its elements."""

    def __str__(self) -> str:
        return f"list<{ArrayType(self.dtype, self.shape)}>"


@dataclass(frozen=True, slots=True)
class RefType(ArrayType):
    """The caller's own memory, which `store` writes."""

    def __str__(self) -> str:
        return f"ref<{ArrayType(self.dtype, self.shape)}>"


def is_subtype(narrow: ArrayType, wide: ArrayType) -> bool:
    """Whether a `narrow` value may stand where `wide` is declared."""
    if isinstance(wide, ListType):
        return narrow == wide
    is_alike = type(narrow) is type(wide) and narrow.dtype == wide.dtype and len(narrow.shape) == len(wide.shape)
    return is_alike and all(b is None or a == b for a, b in zip(narrow.shape, wide.shape))


def join_types(first: ArrayType, second: ArrayType) -> ArrayType:
    if type(first) is not type(second) or first.dtype != second.dtype or len(first.shape) != len(second.shape):
        raise TypeError(f"no type holds both {first} and {second}")
    return type(first)(first.dtype, tuple(a if a == b else None for a, b in zip(first.shape, second.shape)))
