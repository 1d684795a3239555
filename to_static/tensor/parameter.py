"""Parameters: the Tensors that layers own and optimizers change."""

from __future__ import annotations

import collections
import copy
import dataclasses
import weakref
from typing import Any

from to_static.tensor.tensor import Tensor

_uses: collections.Counter[str] = collections.Counter()


def unique_name(stem: str) -> str:
    _uses[stem] += 1
    return f"{stem}_{_uses[stem] - 1}"


@dataclasses.dataclass
class ParamAttr:
    """How a layer makes one parameter. `learning_rate` multiplies the optimizer's."""

    name: str | None = None
    initializer: Any = None
    learning_rate: float = 1.0
    regularizer: Any = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True


class Parameter(Tensor):
    """Made by `create_parameter`."""

    # Weak references to the Tensors that must follow it to another device.
    __slots__ = ("_optimizer_state",)
    _optimizer_state: list[Any]
    # What `backward()` calls once it has given this parameter a gradient.
    _after_backward: Any = None
    optimize_attr: dict[str, float]
    regularizer: Any
    need_clip: bool

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        rebuild, arguments, attributes = self.__reduce__()
        twin = memo[id(self)] = rebuild(*arguments)
        vars(twin).update(copy.deepcopy(attributes, memo))
        twin.name = unique_name(f"{self.name}_deepcopy")
        return twin

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def call_after_backward(parameter: Parameter, action: Any) -> None:
    parameter._after_backward = action


def move_along_with(parameter: Parameter, state: Tensor) -> None:
    living = [reference for reference in getattr(parameter, "_optimizer_state", ()) if reference() is not None]
    parameter._optimizer_state = [*living, weakref.ref(state)]
