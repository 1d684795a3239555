"""Parameters: the Tensors that layers own and optimizers change."""

from __future__ import annotations

import collections
import copy
import dataclasses
import weakref
from collections.abc import Callable

from to_static.boundary import require_eager
from to_static.ir import Constant
from to_static.tensor.tensor import Tensor, data_of, fill

_uses: collections.Counter[str] = collections.Counter()


def unique_name(stem: str) -> str:
    _uses[stem] += 1
    return f"{stem}_{_uses[stem] - 1}"


# Each takes the parameter, and then None or its gradient.
Initialize = Callable[[Tensor, None], object]
Regularize = Callable[[Tensor, Tensor], Tensor]


@dataclasses.dataclass
class ParamAttr:
    """How a layer makes one parameter. `learning_rate` multiplies the optimizer's."""

    name: str | None = None
    initializer: Initialize | None = None
    learning_rate: float = 1.0
    regularizer: Regularize | None = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True


# What layers take for one: also an initializer alone, a name alone, or False for no parameter at all.
Attr = ParamAttr | Initialize | str | bool | None


class Parameter(Tensor):
    """Made by `create_parameter`, or from a Tensor."""

    # Weak references to the Tensors that must follow it to another device.
    __slots__ = ("_optimizer_state",)
    _optimizer_state: list[weakref.ref[Tensor]]
    # What `backward()` calls once it has given this parameter a gradient.
    _after_backward: Callable[[], None] | None = None
    optimize_attr: dict[str, float]
    regularizer: Regularize | None
    need_clip: bool

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        require_eager("making or initializing a parameter", "Do it in `__init__`.")
        if not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made from a Tensor, not from {type(data).__name__}")
        fill(self, Constant(data_of(data)), not requires_grad)
        self.name, self.optimize_attr = unique_name("parameter"), {"learning_rate": 1.0}
        self.regularizer, self.need_clip = None, True

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable

    def __deepcopy__(self, memo: dict[int, object]) -> Parameter:
        rebuild, arguments, attributes = self.__reduce__()
        twin = memo[id(self)] = rebuild(*arguments)
        vars(twin).update(copy.deepcopy(attributes, memo))
        twin.name = unique_name(f"{self.name}_deepcopy")
        return twin

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def call_after_backward(parameter: Parameter, action: Callable[[], None]) -> None:
    parameter._after_backward = action


def move_along_with(parameter: Parameter, state: Tensor) -> None:
    living = [reference for reference in getattr(parameter, "_optimizer_state", ()) if reference() is not None]
    parameter._optimizer_state = [*living, weakref.ref(state)]
