"""The other paths by which Paddle's programs reach its names, and what a module says of a name that it lacks."""

import contextlib
import importlib
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from to_static import nn, public
from to_static.boundary import active_trace, traced
from to_static.tensor import FUNCTIONS, Tensor, arrays
from to_static.tensor.lacking import lacking_in

_PUBLIC = """
    amp autograd device distributed distribution fft incubate incubate.nn io jit linalg metric nn nn.functional
    nn.initializer nn.utils optimizer optimizer.lr regularizer signal static static.amp static.nn utils
""".split()
# For each of Paddle's packages: the module that has its names here, and the modules inside it.
_PATHS = {
    "tensor": ("", "array attribute creation einsum linalg logic manipulation math ops random search stat tensor"),
    "nn.layer": ("nn", "activation common container conv distance layers loss norm pooling rnn transformer vision"),
    "nn.functional": ("nn.functional", "activation common conv distance extension input loss norm pooling vision"),
    "nn": ("nn", "loss"),
    "framework": ("", "io random"),
    "base": ("", "core core.eager dygraph dygraph.base framework"),
    "jit": ("jit", "api"),
}


class _TensorPackage(types.ModuleType):
    def __call__(self, *arguments: object, **keywords: object) -> object:
        """`paddle.tensor(...)`, as in PyTorch."""
        return public.as_tensor(*arguments, **keywords)  # type: ignore[arg-type]


@contextlib.contextmanager
def guard(place: object = None) -> Iterator[None]:
    """`paddle.base.dygraph.guard`: older programs turn on eager mode with this."""
    was_eager = public.in_dynamic_mode()
    public.disable_static()
    try:
        yield
    finally:
        if not was_eager:
            public.enable_static()


def to_variable(
    value: Any, name: str | None = None, zero_copy: bool | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """Paddle 2's `to_tensor`, except that a Tensor comes back as it is, and so keeps its gradient."""
    if isinstance(value, Tensor):
        return value
    if zero_copy:
        raise ValueError("a Tensor cannot share an array's memory; leave out `zero_copy`")
    # Python's floats became float64 there, whatever the default dtype.
    tensor = public.to_tensor(traced(np.asarray, value) if active_trace() else np.asarray(value), dtype)
    if name is not None:
        tensor.name = name
    return tensor


def _module(path: str) -> types.ModuleType:
    name = f"to_static.{path}".rstrip(".")
    if name not in sys.modules:
        parent, _, own = path.rpartition(".")
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError:
            sys.modules[name] = types.ModuleType(name)
            setattr(_module(parent), own, sys.modules[name])
    return sys.modules[name]


def _serve(module: types.ModuleType, names: Mapping[str, object]) -> None:
    """Through `__getattr__`, since `sum` among a module's own globals would hide the builtin."""
    lacking = lacking_in(module.__name__, lambda: [*names, *getattr(module, "__all__", ())], names)
    module.__getattr__ = lacking  # type: ignore[method-assign]


def install() -> None:
    top = public.every_name()
    _serve(_module(""), top)
    for path in _PUBLIC:
        _serve(_module(path), {})
    inner = {key: function for key, function in FUNCTIONS.items() if "." not in key}
    older = {
        "guard": guard,
        "to_variable": to_variable,
        "Layer": nn.Layer,
        "in_dygraph_mode": public.in_dynamic_mode,
    }
    names = {**inner, **top, **{name: getattr(arrays, name) for name in arrays.__all__}, **older}
    for package, (source, modules) in _PATHS.items():
        own = vars(_module(source)) if source else names
        served = {name: item for name, item in own.items() if not name.startswith("_")}
        for path in [package, *(f"{package}.{name}" for name in modules.split())]:
            if path != source:
                _serve(_module(path), served)
    _module("tensor").__class__ = _TensorPackage
