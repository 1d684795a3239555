"""Scaling the loss, so that small gradients survive half precision. A trace follows this as it does a user's code."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from to_static.optimizer import Optimizer
from to_static.optimizer.optimizer import parameters_of
from to_static.tensor import Tensor, stored_gradient
from to_static.tracing import Role, declare

declare(__name__, Role.TRACED)
_SETTINGS = "incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf", "use_dynamic_loss_scaling"


class GradScaler:
    """A step whose gradients are not finite is skipped. The scale falls after such steps, and rises after good ones."""

    _scale: np.float32

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**16,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        if enable and not (incr_ratio > 1 and 0 < decr_ratio < 1 and init_loss_scaling > 0):
            raise ValueError("incr_ratio must be above 1, decr_ratio between 0 and 1, and the scale positive")
        self._enable, self._use_dynamic_loss_scaling = enable, use_dynamic_loss_scaling
        self._incr_ratio, self._decr_ratio = incr_ratio, decr_ratio
        self._incr_every_n_steps, self._decr_every_n_nan_or_inf = incr_every_n_steps, decr_every_n_nan_or_inf
        self.set_init_loss_scaling(init_loss_scaling)
        # NumPy scalars are inputs of a compiled step, so a new value causes no retrace.
        self._incr_count = self._decr_count = np.int64(0)
        self._found_inf = np.False_
        # Since the last `update`: the optimizers that were unscaled, with whether all was finite; and that stepped.
        self._unscaled: tuple[tuple[Optimizer, Any], ...] = ()
        self._stepped: tuple[Optimizer, ...] = ()

    def scale(self, var: Tensor) -> Tensor:
        if not isinstance(var, Tensor):
            raise TypeError(f"the loss must be a Tensor, not {type(var).__name__}")
        return var.to("float32" if var.itemsize < 4 else var.dtype) * self._scale if self._enable else var

    def _was_finite(self, optimizer: Optimizer) -> Any:
        for other, is_finite in self._unscaled:
            if other is optimizer:
                return is_finite
        return None

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the gradients by the scale, so that they can be read or clipped before `step`."""
        if not self._enable:
            return
        if self._was_finite(optimizer) is not None:
            raise RuntimeError("this optimizer's gradients have been unscaled already, since the last `update`")
        is_finite = np.True_
        # Going through a dict keeps a trace from making one loop of unlike parameters.
        for parameter in dict(enumerate(parameters_of(optimizer))).values():
            grad = None if parameter.stop_gradient else stored_gradient(parameter)[1]
            if grad is not None:
                grad.set_value(grad.to("float32" if grad.itemsize < 4 else grad.dtype) * (1 / self._scale))
                is_finite = is_finite & grad.isfinite().all().numpy()[()]
        self._unscaled += ((optimizer, is_finite),)
        self._found_inf = self._found_inf | ~is_finite

    def step(self, optimizer: Optimizer) -> None:
        if not self._enable:
            return optimizer.step()
        if any([other is optimizer for other in self._stepped]):
            raise RuntimeError("`step` has been called for this optimizer already, since the last `update`")
        if self._was_finite(optimizer) is None:
            self.unscale_(optimizer)
        if self._was_finite(optimizer):
            optimizer.step()
        self._stepped += (optimizer,)
        if not self._use_dynamic_loss_scaling:
            self.update()

    def update(self) -> None:
        if self._enable and self._use_dynamic_loss_scaling:
            bad = (self._decr_count + 1) * self._found_inf
            good = (self._incr_count + 1) * ~self._found_inf
            falls, rises = bad >= self._decr_every_n_nan_or_inf, good >= self._incr_every_n_steps
            if falls or rises:
                new = self._scale * np.float32(self._decr_ratio if falls else self._incr_ratio)
                self._scale = new if np.isfinite(new) else self._scale
            self._decr_count, self._incr_count = bad * ~falls, good * ~rises
        self._unscaled, self._stepped, self._found_inf = (), (), np.False_

    def minimize(self, optimizer: Optimizer, loss: Tensor | None = None) -> None:
        """`step`, and then `update`. Call `backward()` first."""
        self.step(optimizer)
        self.update()

    def is_enable(self) -> bool:
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        return self._use_dynamic_loss_scaling

    def get_init_loss_scaling(self) -> float:
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        self._init_loss_scaling, self._scale = new_init_loss_scaling, np.float32(new_init_loss_scaling)

    def state_dict(self) -> dict[str, Any]:
        counts = {
            "scale": np.array([self._scale]),
            "incr_count": int(self._incr_count),
            "decr_count": int(self._decr_count),
        }
        return {**counts, **{name: getattr(self, f"_{name}") for name in _SETTINGS}} if self._enable else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if not self._enable:
            return
        if missing := [key for key in self.state_dict() if key not in state_dict]:
            raise KeyError(f"the scaler's state dict lacks {missing}")
        self._scale = np.float32(np.asarray(state_dict["scale"]).item())
        self._incr_count, self._decr_count = np.int64(state_dict["incr_count"]), np.int64(state_dict["decr_count"])
        for name in _SETTINGS:
            setattr(self, f"_{name}", state_dict[name])


def _define_accessors(name: str) -> None:
    setattr(GradScaler, f"get_{name}", lambda self: getattr(self, f"_{name}"))
    setattr(GradScaler, f"set_{name}", lambda self, value: setattr(self, f"_{name}", value))


for _name in _SETTINGS[:4]:
    _define_accessors(_name)
