"""Automatic mixed precision: which functions compute in half precision, and which in float32."""

import functools
import threading
from typing import Any, NamedTuple

import numpy as np

from to_static.ir import FLOAT32, Devices, is_half
from to_static.tensor.tensor import Tensor, device_holding

_PRODUCTS = "matmul mm bmm mv addmm baddbmm linear einsum scaled_dot_product_attention".split()
_WHITE = frozenset([*_PRODUCTS, "conv1d", "conv2d", "conv3d"])
_ALWAYS_BLACK = frozenset("interpolate upsample scatter".split())
_BLACK = _ALWAYS_BLACK.union(
    """
    acos asin atanh cosh sinh tan erfinv exp expm1 log log2 log10 pow reciprocal rsqrt square softplus tanhshrink
    cumprod cumsum mean prod sum dist norm renorm softmax log_softmax layer_norm group_norm cross_entropy
    softmax_with_cross_entropy binary_cross_entropy_with_logits nll_loss smooth_l1_loss log_loss triplet_margin_loss
    """.split()
)
# Paddle's lists name its operators, which these functions use.
_OPERATORS = {
    **dict.fromkeys(("matmul", "matmul_v2", "mul"), [name for name in _PRODUCTS if name != "einsum"]),
    **{"elementwise_add": ["add"], "elementwise_sub": ["subtract"], "elementwise_mul": ["multiply"]},
    **{"elementwise_div": ["divide"], "conv2d": ["conv1d", "conv2d"], "depthwise_conv2d": ["conv2d"]},
    **{f"reduce_{name}": [name] for name in ("sum", "mean", "prod", "max", "min")},
    **{"linear_v2": ["linear"], "lookup_table_v2": ["embedding"], "softmax_with_cross_entropy": ["cross_entropy"]},
    **{"sigmoid_cross_entropy_with_logits": ["binary_cross_entropy_with_logits"]},
}


class Policy(NamedTuple):
    dtype: np.dtype
    white: frozenset[str]
    black: frozenset[str]
    # Whether any other function that is given some half precision computes in that, and not in float32.
    narrows: bool


def _functions(names: frozenset[str]) -> frozenset[str]:
    return frozenset(function for name in names for function in _OPERATORS.get(name, [name]))


@functools.cache
def policy(dtype: np.dtype, level: str, white: frozenset[str], black: frozenset[str], promotes: bool) -> Policy:
    """Equal settings give the same object, which a guard can check at once."""
    white, black = _functions(white), _functions(black)
    usual = _ALWAYS_BLACK if level == "O2" else _BLACK
    return Policy(dtype, (_WHITE | white) - black, (usual | black) - white, level == "O2" and not promotes)


class _State(threading.local):
    # None outside `auto_cast`.
    policy: Policy | None = None


state = _State()


def _cast(item: Any, dtype: np.dtype) -> Any:
    if type(item) in (list, tuple) and any(isinstance(part, Tensor) for part in item):
        return type(item)(_cast(part, dtype) for part in item)
    is_wanted = isinstance(item, Tensor) and item.dtype != dtype and (item.dtype == FLOAT32 or is_half(item.dtype))
    return item.astype(dtype) if is_wanted else item


def cast_for(policy: Policy, function: str, arguments: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    given = [item for item in (*arguments, *keywords.values()) if isinstance(item, Tensor)]
    # As in Paddle. A CPU would only lose time and digits.
    if not Devices.in_use or all(device_holding(x) is None for x in given):
        return arguments, keywords
    narrows = policy.narrows and len(given) > 1 and function not in ("batch_norm", "assign")
    if function in policy.black:
        dtype = FLOAT32
    elif function in policy.white or (narrows and any(is_half(x.dtype) for x in given)):
        dtype = policy.dtype
    else:
        return arguments, keywords
    return [_cast(item, dtype) for item in arguments], {name: _cast(item, dtype) for name, item in keywords.items()}
