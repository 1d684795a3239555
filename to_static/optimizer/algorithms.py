"""The optimizers. Half-precision parameters always have float32 state."""

from collections.abc import Callable

import numpy as np

from to_static.ir import ops
from to_static.optimizer.optimizer import Clip, Decay, Optimizer, Parameters, Rate, Settings, Slot
from to_static.tensor import Tensor
from to_static.tensor.networks import updates


def _decay_rates(beta1: float, beta2: float, epsilon: float) -> Settings:
    """Each may be a Tensor of one element."""
    if not (0 <= beta1 < 1 and 0 <= beta2 < 1 and epsilon >= 0):
        raise ValueError("beta1 and beta2 must be in [0, 1), and epsilon must not be negative")
    return {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}


def _advanced(slot: Slot, settings: Settings) -> tuple[float, float]:
    """The two betas, whose powers have now been taken one step on."""
    beta1, beta2 = float(settings["beta1"]), float(settings["beta2"])
    slot.beta1_pow_acc *= beta1
    slot.beta2_pow_acc *= beta2
    return beta1, beta2


class SGD(Optimizer):
    def __init__(
        self,
        learning_rate: Rate = 0.001,
        parameters: Parameters | None = None,
        weight_decay: Decay = None,
        grad_clip: Clip | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        self._set_up(learning_rate, parameters, (), weight_decay=weight_decay, grad_clip=grad_clip)
        self._keep_master_weights(multi_precision)

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings) -> None:
        updates.apply(ops.sgd_step, slot.weights, grad, slot.state, rate)


class Momentum(Optimizer):
    _rescale_grad = 1.0

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        momentum: float = 0.9,
        parameters: Parameters | None = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: Clip | None = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        """A compiled step always updates all parameters together, as `use_multi_tensor` asks."""
        self._rescale_grad = rescale_grad
        settings = {"momentum": momentum, "use_nesterov": use_nesterov, "weight_decay": weight_decay}
        self._set_up(learning_rate, parameters, ("velocity",), grad_clip=grad_clip, **settings)
        self._keep_master_weights(multi_precision)

    def _penalized(self, x: Tensor, grad: Tensor, weight_decay: Decay) -> Tensor:
        return super()._penalized(x, grad if self._rescale_grad == 1 else grad * self._rescale_grad, weight_decay)

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings) -> None:
        rates = rate, settings["momentum"], bool(settings["use_nesterov"])
        updates.apply(ops.momentum_step, slot.weights, grad, slot.state, *rates)


class Adam(Optimizer):
    """Gradients are always dense, so `lazy_mode` changes nothing."""

    _scalar_names = ("beta1_pow_acc", "beta2_pow_acc")

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters | None = None,
        weight_decay: Decay = None,
        grad_clip: Clip | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        settings = {**_decay_rates(beta1, beta2, epsilon), "weight_decay": weight_decay}
        state_names = ("moment1", "moment2", "moment2_max")[: 3 if amsgrad else 2]
        self._set_up(learning_rate, parameters, state_names, grad_clip=grad_clip, **settings)
        # For a beta that is a Tensor, Paddle's first power is that of the default.
        for slot, own in self._slots():
            for kind, default in zip(self._scalar_names, (0.9, 0.999)):
                if isinstance(beta := own[kind[:5]], Tensor) and beta > 0:  # type: ignore[operator]
                    setattr(slot, kind, np.float64(default / float(beta)))
        self._keep_master_weights(multi_precision)

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings, shrink: float = 1.0) -> None:
        beta1, beta2 = _advanced(slot, settings)
        correction = (1 - slot.beta2_pow_acc) ** 0.5
        rates = rate * correction / (1 - slot.beta1_pow_acc), beta1, 1 - beta1, beta2, 1 - beta2
        updates.apply(
            ops.adam_step, slot.weights, grad, slot.state, shrink, *rates, float(settings["epsilon"]) * correction
        )


class AdamW(Adam):
    """`apply_decay_param_fun` takes a parameter's name, and `lr_ratio` the parameter."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters | None = None,
        weight_decay: float = 0.01,
        *,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str | None], bool] | None = None,
        grad_clip: Clip | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        if not isinstance(weight_decay, (int, float, Tensor)):
            raise TypeError(f"AdamW's weight_decay must be a number, not {type(weight_decay).__name__}")
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip, amsgrad=amsgrad)
        self._keep_master_weights(multi_precision)
        self._lr_ratio, self._apply_decay_param_fun = lr_ratio, apply_decay_param_fun

    def _penalized(self, x: Tensor, grad: Tensor, weight_decay: Decay) -> Tensor:
        return super()._penalized(x, grad, None)

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings, shrink: float = 1.0) -> None:
        if self._lr_ratio is not None:
            rate = rate * self._lr_ratio(slot.parameter)
        if self._apply_decay_param_fun is None or self._apply_decay_param_fun(slot.parameter.name):
            shrink = 1 - rate * float(settings["weight_decay"])
        super()._update(slot, grad, rate, settings, shrink)


class Adamax(Optimizer):
    _scalar_names = ("beta1_pow_acc",)

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters | None = None,
        weight_decay: Decay = None,
        grad_clip: Clip | None = None,
        name: str | None = None,
    ) -> None:
        settings = {**_decay_rates(beta1, beta2, epsilon), "weight_decay": weight_decay, "grad_clip": grad_clip}
        self._set_up(learning_rate, parameters, ("moment", "inf_norm"), **settings)

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings) -> None:
        betas = _advanced(slot, settings)
        rates = rate / (1 - slot.beta1_pow_acc), *betas, float(settings["epsilon"])
        updates.apply(ops.adamax_step, slot.weights, grad, slot.state, *rates)


class Lamb(Optimizer):
    """A parameter that does not decay takes Adam's plain step, unless `always_adapt`."""

    _scalar_names = ("beta1_pow_acc", "beta2_pow_acc")

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Parameters | None = None,
        grad_clip: Clip | None = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        settings = {**_decay_rates(beta1, beta2, epsilon), "lamb_weight_decay": lamb_weight_decay}
        self._set_up(
            learning_rate, parameters, ("moment1", "moment2"), weight_decay=None, grad_clip=grad_clip, **settings
        )
        self._keep_master_weights(multi_precision)
        self._is_excluded, self.always_adapt = exclude_from_weight_decay_fn, always_adapt

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings) -> None:
        is_excluded = self._is_excluded is not None and self._is_excluded(slot.parameter)
        decay, betas = 0.0 if is_excluded else settings["lamb_weight_decay"], _advanced(slot, settings)
        rates = rate, decay, *betas, 1 - slot.beta1_pow_acc, 1 - slot.beta2_pow_acc, float(settings["epsilon"])
        updates.apply(ops.lamb_step, slot.weights, grad, slot.state, bool(decay > 0 or self.always_adapt), *rates)


class Adagrad(Optimizer):
    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        parameters: Parameters | None = None,
        weight_decay: Decay = None,
        grad_clip: Clip | None = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        settings = {"epsilon": epsilon, "initial_accumulator_value": initial_accumulator_value}
        self._set_up(learning_rate, parameters, ("moment",), weight_decay=weight_decay, grad_clip=grad_clip, **settings)
        for slot, own in self._slots():
            slot.state[0].fill_(own["initial_accumulator_value"])

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings) -> None:
        updates.apply(ops.adagrad_step, slot.weights, grad, slot.state, rate, settings["epsilon"])


class Adadelta(Optimizer):
    def __init__(
        self,
        learning_rate: Rate = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters | None = None,
        weight_decay: Decay = None,
        grad_clip: Clip | None = None,
        name: str | None = None,
    ) -> None:
        settings = {"epsilon": epsilon, "rho": rho, "weight_decay": weight_decay, "grad_clip": grad_clip}
        self._set_up(learning_rate, parameters, ("_avg_squared_grad", "_avg_squared_update"), **settings)

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings) -> None:
        updates.apply(ops.adadelta_step, slot.weights, grad, slot.state, rate, settings["rho"], settings["epsilon"])


class RMSProp(Optimizer):
    def __init__(
        self,
        learning_rate: Rate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters | None = None,
        weight_decay: Decay = None,
        grad_clip: Clip | None = None,
        name: str | None = None,
    ) -> None:
        if min(rho, epsilon, momentum) < 0:
            raise ValueError("rho, epsilon and momentum must not be negative")
        settings = {"rho": rho, "epsilon": epsilon, "momentum": momentum, "centered": centered}
        names = "momentum", "mean_square", "mean_grad"
        self._set_up(learning_rate, parameters, names, weight_decay=weight_decay, grad_clip=grad_clip, **settings)

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings) -> None:
        rates = rate, settings["rho"], settings["epsilon"], settings["momentum"], bool(settings["centered"])
        updates.apply(ops.rmsprop_step, slot.weights, grad, slot.state, *rates)
