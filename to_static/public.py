"""The names of the top-level package."""

import math
from typing import Any

import numpy as np

from to_static import amp, autograd, decomposition, device, distributed, distribution, fft, incubate, io, jit, linalg
from to_static import metric, nn, onnx, optimizer, regularizer, released, signal, static
from to_static.autograd.reverse.recompute import set_automatic_recompute
from to_static.autograd.reverse.residuals import set_checkpoint_budget
from to_static.function.callbacks import callback
from to_static.function.decorator import to_static
from to_static.function.differentiate import value_and_grad
from to_static.function.transforms import custom_jvp, custom_vjp, fixed_point, grad, hessian, jacobian, jvp
from to_static.function.transforms import stop_gradient, vjp, vmap
from to_static.ir import ConversionError
from to_static.ir.types import DTYPES
from to_static.nn.initializer import create_parameter
from to_static.nn.layers.parallel import DataParallel
from to_static.python_api.library.parallel_range import prange
from to_static.static.graph import disable_static, enable_static, in_dynamic_mode
from to_static.storage.state import load, save
from to_static.tensor import custom, gradients, inquiries, leaves, wrapping
from to_static.tensor.creation import as_tensor, get_rng_state, seed, set_rng_state, to_tensor
from to_static.tensor.functions import methods
from to_static.tensor.custom import recompute
from to_static.tensor.default_dtype import get_default_dtype, set_default_dtype
from to_static.tensor.exchange import from_dlpack
from to_static.tensor.gradients import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from to_static.tensor.parameter import ParamAttr
from to_static.tensor.places import CPUPlace, CUDAPlace, get_device, is_compiled_with_cuda, set_device
from to_static.tensor.tensor import Shape, Tensor


def is_tensor(x: object) -> bool:
    return isinstance(x, Tensor)


__all__ = [
    "CPUPlace", "CUDAPlace", "ConversionError", "DataParallel", "ParamAttr", "Tensor", "autograd", "callback",
    "create_parameter", "decomposition", "device", "disable_static", "distributed", "enable_grad", "enable_static",
    "from_dlpack", "get_default_dtype", "get_device", "grad", "in_dynamic_mode", "is_compiled_with_cuda",
    "is_grad_enabled", "is_tensor", "jit", "linalg", "load", "nn", "no_grad", "onnx", "optimizer", "recompute",
    "regularizer", "save", "seed", "set_default_dtype", "set_device", "set_grad_enabled", "static", "to_static",
    "to_tensor", "value_and_grad", "custom_jvp", "custom_vjp", "fixed_point", "hessian", "incubate", "jacobian", "jvp",
    "prange", "stop_gradient", "vjp", "vmap", "as_tensor", "get_rng_state", "set_rng_state",
]  # fmt: skip

_ALSO_HERE = """
    adaptive_avg_pool1d cholesky conv1d conv2d conv3d cross diag_embed diagonal eigvalsh group_norm layer_norm matmul
    matrix_transpose norm sigmoid softmax tanh unfold vecdot
""".split()
_ELSEWHERE = {*nn.functional.__all__, *linalg.__all__, *signal.__all__, "astype", "gaussian", "fill_constant"} - {
    *_ALSO_HERE
}
_GENERATED: dict[str, object] = {
    **{name: function for name, function in wrapping.FUNCTIONS.items() if name not in _ELSEWHERE and "." not in name},
    **methods.IN_PLACE,
    **{dtype.name: dtype for dtype in DTYPES.values()},
    **{name: np.dtype(dtype) for name, dtype in inquiries.DTYPE_ALIASES.items()},
    **{name: getattr(inquiries, name) for name in inquiries.FUNCTIONS},
    **{"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan, "newaxis": None, "dtype": np.dtype},
    **{"manual_seed": seed, "asarray": as_tensor, "Size": Shape, "tolist": vars(Tensor)["tolist"]},
    **{"amp": amp, "distribution": distribution, "fft": fft, "io": io, "metric": metric, "signal": signal},
    **{name: getattr(amp, name) for name in ("autocast", "is_autocast_enabled", "get_autocast_dtype")},
    "batch": io.batch,
}
# Kept out of this module's own namespace, where `bool`, `sum` and the like would hide the builtins. `import *` leaves
# out these, which a script has often imported already, or needs as they are.
_NOT_STARRED = "range complex float int e pi inf nan dtype io signal fft batch metric".split()
__all__ += [name for name in _GENERATED if name not in _NOT_STARRED]


def __getattr__(name: str) -> Any:
    if name in _GENERATED:
        return _GENERATED[name]
    raise AttributeError(name)


def every_name() -> dict[str, object]:
    return {**{name: globals()[name] for name in __all__ if name not in _GENERATED}, **_GENERATED}


# Paddle users look for these in `autograd`, which itself knows nothing of Tensors.
vars(autograd).update(
    PyLayer=custom.PyLayer,
    Function=custom.PyLayer,
    PyLayerContext=custom.PyLayerContext,
    backward=leaves.backward,
    hessian=gradients.hessian,
    jacobian=gradients.jacobian,
    set_automatic_recompute=set_automatic_recompute,
    set_checkpoint_budget=set_checkpoint_budget,
)


released.keep_importable()
