"""SGD, Momentum, Adam and AdamW. Half-precision parameters always have float32 state."""

from collections.abc import Callable

from to_static.ir import ops
from to_static.optimizer.optimizer import Clip, Decay, Optimizer, Parameters, Rate, Settings, Slot
from to_static.tensor import Tensor
from to_static.tensor.networks import updates


class SGD(Optimizer):
    def __init__(
        self,
        learning_rate: Rate = 0.001,
        parameters: Parameters | None = None,
        weight_decay: Decay = None,
        grad_clip: Clip | None = None,
        *,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, (), weight_decay=weight_decay, grad_clip=grad_clip)
        self._refuse_master_weights(multi_precision)

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings) -> None:
        updates.apply(ops.sgd_step, slot.parameter, grad, slot.state, rate)


class Momentum(Optimizer):
    def __init__(
        self,
        learning_rate: Rate = 0.001,
        momentum: float = 0.9,
        parameters: Parameters | None = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: Clip | None = None,
        *,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        settings = {"momentum": momentum, "use_nesterov": use_nesterov, "weight_decay": weight_decay}
        super().__init__(learning_rate, parameters, ("velocity",), grad_clip=grad_clip, **settings)
        self._refuse_master_weights(multi_precision)

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings) -> None:
        rates = rate, settings["momentum"], bool(settings["use_nesterov"])
        updates.apply(ops.momentum_step, slot.parameter, grad, slot.state, *rates)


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
        *,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        if not (0 <= beta1 < 1 and 0 <= beta2 < 1 and epsilon >= 0):
            raise ValueError("beta1 and beta2 must be in [0, 1), and epsilon must not be negative")
        settings = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "weight_decay": weight_decay}
        state_names = ("moment1", "moment2", "moment2_max")[: 3 if amsgrad else 2]
        super().__init__(learning_rate, parameters, state_names, grad_clip=grad_clip, **settings)
        self._refuse_master_weights(multi_precision)

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings, shrink: float = 1.0) -> None:
        beta1, beta2 = settings["beta1"], settings["beta2"]
        slot.beta1_pow_acc *= beta1
        slot.beta2_pow_acc *= beta2
        correction = (1 - slot.beta2_pow_acc) ** 0.5
        rates = rate * correction / (1 - slot.beta1_pow_acc), beta1, 1 - beta1, beta2, 1 - beta2
        updates.apply(ops.adam_step, slot.parameter, grad, slot.state, shrink, *rates, settings["epsilon"] * correction)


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
        if not isinstance(weight_decay, (int, float)):
            raise TypeError(f"AdamW's weight_decay must be a number, not {type(weight_decay).__name__}")
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip, amsgrad=amsgrad)
        self._refuse_master_weights(multi_precision)
        self._lr_ratio, self._apply_decay_param_fun = lr_ratio, apply_decay_param_fun

    def _penalized(self, x: Tensor, grad: Tensor, weight_decay: Decay) -> Tensor:
        return super()._penalized(x, grad, None)

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings, shrink: float = 1.0) -> None:
        if self._lr_ratio is not None:
            rate = rate * self._lr_ratio(slot.parameter)
        if self._apply_decay_param_fun is None or self._apply_decay_param_fun(slot.parameter.name):
            shrink = 1 - rate * settings["weight_decay"]
        super()._update(slot, grad, rate, settings, shrink)
