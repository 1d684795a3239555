"""Questions about dtypes and shapes."""

from collections.abc import Sequence

import ml_dtypes
import numpy as np

from to_static.ir.types import is_float
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor.tensor import Tensor
from to_static.tensor.wrapping import dtype_of

# PyTorch's names.
DTYPE_ALIASES = {
    **{"half": "float16", "float": "float32", "double": "float64", "cfloat": "complex64", "cdouble": "complex128"},
    **{"byte": "uint8", "char": "int8", "short": "int16", "int": "int32", "long": "int64"},
}


class finfo:
    """The limits of a floating-point dtype, as Python numbers."""

    def __init__(self, dtype: DType) -> None:
        own = ml_dtypes.finfo(dtype_of(dtype))
        self.bits, self.dtype = dtype_of(dtype).itemsize * 8, dtype_of(dtype).name
        self.min, self.max, self.eps, self.resolution = map(float, (own.min, own.max, own.eps, own.resolution))
        self.tiny = self.smallest_normal = float(own.smallest_normal)

    def __repr__(self) -> str:
        return f"finfo({', '.join(f'{name}={value}' for name, value in vars(self).items())})"


class iinfo:
    def __init__(self, dtype: DType) -> None:
        own = np.iinfo(dtype_of(dtype))
        self.min, self.max, self.bits, self.dtype = own.min, own.max, own.bits, own.dtype.name

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, bits={self.bits}, dtype={self.dtype})"


def _dtype(x: Tensor) -> np.dtype:
    if not isinstance(x, Tensor):
        raise TypeError(f"a Tensor is needed, not {type(x).__name__}")
    return x.dtype


def is_floating_point(x: Tensor) -> bool:
    return is_float(_dtype(x))


def is_integer(x: Tensor) -> bool:
    return _dtype(x).kind in "iu"


def is_complex(x: Tensor) -> bool:
    return _dtype(x).kind == "c"


def broadcast_shapes(*shapes: Sequence[int]) -> list[int]:
    return list(np.broadcast_shapes(*map(tuple, shapes)))


def broadcast_shape(x_shape: Sequence[int], y_shape: Sequence[int]) -> list[int]:
    return broadcast_shapes(x_shape, y_shape)


FUNCTIONS = "finfo iinfo is_floating_point is_integer is_complex broadcast_shape broadcast_shapes".split()
