"""Ways to give a parameter its first values. They draw from the stream that `ts.seed` sets."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from to_static.boundary import require_eager
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor import FUNCTIONS, Tensor, ir_value, wrap
from to_static.tensor.creation import Random, to_tensor
from to_static.tensor.parameter import Attr, Initialize, ParamAttr, Parameter, unique_name
from to_static.tensor.wrapping import dtype_of

Shape = tuple[int, ...]


class Initializer:
    """Calling one gives a parameter new values."""

    def __call__(self, param: Tensor, block: object = None) -> None:
        require_eager("making or initializing a parameter", "Do it in `__init__`.")
        param.set_value(self._values(tuple(param.shape)))

    def _values(self, shape: Shape) -> np.ndarray:
        raise NotImplementedError(f"{type(self).__name__} must define `__call__(param, block=None)`")


@dataclasses.dataclass
class Constant(Initializer):
    value: float = 0.0

    def _values(self, shape: Shape) -> np.ndarray:
        return np.full(shape, self.value)


@dataclasses.dataclass
class Assign(Initializer):
    value: ArrayLike
    name: str | None = None

    def __call__(self, param: Tensor, block: object = None) -> None:
        """As in Paddle, a value that does not fill the parameter gives it its own shape."""
        require_eager("making or initializing a parameter", "Do it in `__init__`.")
        value = np.asarray(self.value)
        value = value.reshape(param.shape) if value.size == param.size else value
        FUNCTIONS["assign"](to_tensor(value, param.dtype, param.place), param)


@dataclasses.dataclass
class Uniform(Initializer):
    low: float = -1.0
    high: float = 1.0
    name: str | None = None

    def _values(self, shape: Shape) -> np.ndarray:
        return Random.generator.uniform(self.low, self.high, shape)


@dataclasses.dataclass
class Normal(Initializer):
    mean: float = 0.0
    std: float = 1.0
    name: str | None = None

    def _values(self, shape: Shape) -> np.ndarray:
        return Random.generator.normal(self.mean, self.std, shape)


@dataclasses.dataclass
class TruncatedNormal(Initializer):
    """`a` and `b` bound the values themselves."""

    mean: float = 0.0
    std: float = 1.0
    a: float = -2.0
    b: float = 2.0
    name: str | None = None

    def _values(self, shape: Shape) -> np.ndarray:
        values = Random.generator.normal(self.mean, self.std, shape)
        for _ in range(10_000):
            if not (outside := (values < self.a) | (values > self.b)).any():
                return values
            values[outside] = Random.generator.normal(self.mean, self.std, outside.sum())
        raise ValueError(f"[{self.a}, {self.b}] holds almost none of this normal distribution")


def _fans(shape: Shape) -> tuple[int, int]:
    """A matrix is `[in, out]`, and a convolution's weight `[out, in, *kernel]`."""
    if len(shape) < 3:
        return max((1, *shape[:1])), max((1, *shape[-1:]))
    return max(math.prod(shape[1:]), 1), max(shape[0] * math.prod(shape[2:]), 1)


def _centred(shape: Shape, deviation: float, uniform: bool) -> np.ndarray:
    bound = math.sqrt(3) * deviation
    return (Uniform(-bound, bound) if uniform else Normal(0, deviation))._values(shape)


@dataclasses.dataclass
class XavierNormal(Initializer):
    fan_in: float | None = None
    fan_out: float | None = None
    gain: float = 1.0
    name: str | None = None
    _uniform = False

    def _values(self, shape: Shape) -> np.ndarray:
        total = (self.fan_in or _fans(shape)[0]) + (self.fan_out or _fans(shape)[1])
        return _centred(shape, self.gain * math.sqrt(2 / total), self._uniform)


class XavierUniform(XavierNormal):
    _uniform = True


@dataclasses.dataclass
class KaimingNormal(Initializer):
    fan_in: float | None = None
    negative_slope: float = 0.0
    nonlinearity: str = "relu"
    mode: str = "fan_in"
    _uniform = False

    def _values(self, shape: Shape) -> np.ndarray:
        if self.mode not in ("fan_in", "fan_out"):
            raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {self.mode!r}")
        fan = self.fan_in or _fans(shape)[self.mode == "fan_out"]
        return _centred(shape, calculate_gain(self.nonlinearity, self.negative_slope) / math.sqrt(fan), self._uniform)


class KaimingUniform(KaimingNormal):
    _uniform = True


@dataclasses.dataclass
class Orthogonal(Initializer):
    gain: float = 1.0
    name: str | None = None

    def _values(self, shape: Shape) -> np.ndarray:
        if len(shape) < 2:
            raise ValueError("only a Tensor of two or more dimensions can be orthogonal")
        rows, columns = shape[0], math.prod(shape[1:])
        q, r = np.linalg.qr(Random.generator.standard_normal((max(rows, columns), min(rows, columns))))
        q = q * np.sign(np.diagonal(r))
        return self.gain * (q.T if rows < columns else q).reshape(shape)


@dataclasses.dataclass
class Dirac(Initializer):
    """A convolution that passes its input through."""

    groups: int = 1
    name: str | None = None

    def _values(self, shape: Shape) -> np.ndarray:
        if len(shape) not in (3, 4, 5) or shape[0] % self.groups:
            raise ValueError("Dirac takes a convolution's weight, whose filters divide into the groups")
        values, each = np.zeros(shape), shape[0] // self.groups
        for group, k in np.ndindex(self.groups, min(each, shape[1])):
            values[group * each + k, k, *(size // 2 for size in shape[2:])] = 1
        return values


class Bilinear(Initializer):
    """A transposed convolution that enlarges its input by interpolation."""

    def _values(self, shape: Shape) -> np.ndarray:
        if len(shape) != 4 or shape[2] != shape[3]:
            raise ValueError("Bilinear takes the weight of a square convolution of images")
        factor = math.ceil(shape[3] / 2)
        # Paddle's rows are not whole numbers, and run on through the filters.
        k, centre = np.arange(math.prod(shape)), (2 * factor - 1 - factor % 2) / (2 * factor)
        across, down = (1 - abs(at % shape[3] / factor - centre) for at in (k, k / shape[3]))
        return (across * down).reshape(shape)


class _Global:
    weight: Initialize | None = None
    bias: Initialize | None = None


def set_global_initializer(weight_init: Initialize | None, bias_init: Initialize | None = None) -> None:
    """For the parameters made from now on whose `attr` names no initializer."""
    _Global.weight, _Global.bias = weight_init, bias_init


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    slope = 0.01 if param is None else param
    gains = {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2)), "selu": 0.75}
    plain = ["sigmoid", "linear", *(f"conv{rank}d{kind}" for rank in "123" for kind in ("", "_transpose"))]
    if nonlinearity not in [*gains, *plain]:
        raise ValueError(f"no gain is known for {nonlinearity!r}")
    return gains.get(nonlinearity, 1.0)


def create_parameter(
    shape: Sequence[int],
    dtype: DType,
    name: str | None = None,
    attr: Attr = None,
    is_bias: bool = False,
    default_initializer: Initialize | None = None,
) -> Any:
    """`attr` is a ParamAttr, an initializer, a name, or False for no parameter at all."""
    if attr is False:
        return None
    require_eager("making or initializing a parameter", "Do it in `__init__`.")
    if not isinstance(attr, ParamAttr):
        if not (attr is None or attr is True or isinstance(attr, str) or callable(attr)):
            raise TypeError(f"attr must be a ParamAttr, an initializer, a name or False, not {type(attr).__name__}")
        attr = ParamAttr(attr if isinstance(attr, str) else None, attr if callable(attr) else None)
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
        raise ValueError(f"a parameter's shape must be sizes that are not negative, not {list(shape)}")
    parameter: Any = wrap(ir_value(to_tensor(np.zeros(shape, dtype_of(dtype)))), not attr.trainable, Parameter)
    parameter.name = attr.name or name or unique_name("parameter")
    parameter.optimize_attr = {"learning_rate": attr.learning_rate}
    parameter.regularizer, parameter.need_clip = attr.regularizer, attr.need_clip
    chosen = attr.initializer or (_Global.bias if is_bias else _Global.weight) or default_initializer
    (chosen or (Constant() if is_bias else XavierUniform()))(parameter, None)
    return parameter


__all__ = [name for name, item in dict(globals()).items() if isinstance(item, type) and issubclass(item, Initializer)]
__all__ += ["calculate_gain", "set_global_initializer"]
