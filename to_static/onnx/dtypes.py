"""The dtype in which an operator runs: its operands' own if it can be, and otherwise one that holds them."""

import functools
from typing import Any

import numpy as np

from to_static.ir.types import BFLOAT16, FLOAT32, FLOAT64, INT64, is_float

OPSET = 18
_INT32 = np.dtype(np.int32)
# The opset allows these many dtypes that ONNX Runtime has no working kernel for.
_ONLY_COMMON = {"Where", "Max", "Min", "Pad", "CumSum", "ReduceMax", "ReduceMin", "ScatterElements", "MatMul"}


def schema_of(kind: str) -> Any:
    import onnx  # Only exporting needs it.

    return onnx.defs.get_schema(kind, OPSET)


@functools.cache
def working_dtype(kind: str, dtype: np.dtype) -> np.dtype:
    """uint64 wraps around into int64, which serves wherever order plays no part."""
    allowed = next(each.allowed_type_strs for each in schema_of(kind).type_constraints if each.type_param_str == "T")
    if dtype in (_INT32, INT64, FLOAT32, FLOAT64):
        return dtype
    if f"tensor({dtype.name})" in allowed and kind not in _ONLY_COMMON and dtype != BFLOAT16:
        return dtype
    return FLOAT32 if is_float(dtype) else _INT32 if dtype.itemsize < 4 else INT64


def item_dtype(dtype: np.dtype) -> np.dtype:
    """Of a list's items. No sequence holds bfloat16."""
    return FLOAT32 if dtype == BFLOAT16 else dtype
