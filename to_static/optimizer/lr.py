"""Learning-rate schedules. Call `step()` after each epoch or batch, inside a static function or outside."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any


class LRScheduler:
    """A subclass defines `get_lr`, from `base_lr` and `last_epoch`."""

    # A trace takes these as inputs from the start, so that no step is a retrace.
    __run_time_attributes__: tuple[str, ...] = ("last_lr", "last_epoch")
    keys: Sequence[str] = ("last_epoch", "last_lr")

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        if not isinstance(learning_rate, (int, float)):
            raise TypeError(f"the learning rate must be a number, not {type(learning_rate).__name__}")
        if learning_rate < 0:
            raise ValueError(f"the learning rate must not be negative, but is {learning_rate}")
        self.base_lr = self.last_lr = float(learning_rate)
        self.last_epoch, self.verbose = last_epoch, verbose
        self._first_step()

    def _first_step(self) -> None:
        self.step()

    def __call__(self) -> float:
        return self.last_lr

    def get_lr(self) -> float:
        raise NotImplementedError(f"{type(self).__name__} does not define `get_lr`")

    def step(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.last_lr = float(self.get_lr())
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {self.last_lr}.")

    def state_keys(self) -> None:
        """Override this to set `self.keys` to the attributes that are saved."""
        self.keys = list(type(self).keys)

    def state_dict(self) -> dict[str, Any]:
        self.state_keys()
        return {key: getattr(self, key) for key in self.keys if hasattr(self, key)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if missing := [key for key in self.state_dict() if key not in state_dict]:
            raise KeyError(f"the scheduler's state dict lacks {missing}")
        for key in self.keys:
            if key in state_dict:
                setattr(self, key, state_dict[key])

    set_dict = set_state_dict


def _positive(**numbers: float) -> None:
    for name, number in numbers.items():
        if not number > 0:
            raise ValueError(f"{name} must be positive, not {number}")


def _cosine(start: float, end: float, fraction: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * fraction)) / 2


class ExponentialDecay(LRScheduler):
    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        _positive(gamma=gamma)
        self.gamma = float(gamma)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class NaturalExpDecay(ExponentialDecay):
    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(ExponentialDecay):
    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class StepDecay(ExponentialDecay):
    def __init__(
        self, learning_rate: float, step_size: int, gamma: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        _positive(step_size=step_size)
        self.step_size = step_size
        super().__init__(learning_rate, gamma, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class MultiStepDecay(ExponentialDecay):
    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if list(milestones) != sorted(milestones):
            raise ValueError("the milestones must increase")
        self.milestones = milestones
        super().__init__(learning_rate, gamma, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** sum(self.last_epoch >= milestone for milestone in self.milestones)


class PiecewiseDecay(LRScheduler):
    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        if len(values) <= len(boundaries):
            raise ValueError("there must be one more value than boundaries")
        self.boundaries, self.values = boundaries, [float(value) for value in values]
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def get_lr(self) -> float:
        for boundary, value in zip(self.boundaries, self.values):
            if self.last_epoch < boundary:
                return value
        return self.values[-1]


class NoamDecay(LRScheduler):
    def __init__(
        self, d_model: int, warmup_steps: int, learning_rate: float = 1.0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        _positive(d_model=d_model, warmup_steps=warmup_steps)
        self.d_model, self.warmup_steps = d_model, warmup_steps
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        falling, rising = 1 / math.sqrt(max(self.last_epoch, 1)), self.last_epoch * self.warmup_steps**-1.5
        return self.base_lr / math.sqrt(self.d_model) * min(falling, rising)


class PolynomialDecay(LRScheduler):
    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _positive(decay_steps=decay_steps, power=power)
        self.decay_steps, self.end_lr, self.power, self.cycle = decay_steps, end_lr, power, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        span = self.decay_steps * (max(-(-self.last_epoch // self.decay_steps), 1) if self.cycle else 1)
        return self.end_lr + (self.base_lr - self.end_lr) * (1 - min(self.last_epoch, span) / span) ** self.power


class LinearLR(LRScheduler):
    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _positive(total_steps=total_steps)
        self.total_steps, self.start_factor, self.end_factor = total_steps, start_factor, end_factor
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        fraction = min(self.last_epoch / self.total_steps, 1.0)
        return self.base_lr * (self.start_factor + (self.end_factor - self.start_factor) * fraction)


class LinearWarmup(LRScheduler):
    """After the warm-up, the rate is `learning_rate`: a number, or another schedule from its start."""

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _positive(warmup_steps=warmup_steps)
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.start_lr, self.end_lr = start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return self.start_lr + (self.end_lr - self.start_lr) * self.last_epoch / self.warmup_steps
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        if not isinstance(self.learning_rate, LRScheduler):
            return super().state_dict()
        return {**super().state_dict(), "LinearWarmup_LR": self.learning_rate.state_dict()}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().set_state_dict(state_dict)
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict["LinearWarmup_LR"])


class LambdaDecay(LRScheduler):
    def __init__(
        self, learning_rate: float, lr_lambda: Callable[[int], float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(LambdaDecay):
    def get_lr(self) -> float:
        return self.base_lr * math.prod(self.lr_lambda(epoch) for epoch in range(1, self.last_epoch + 1))


class CosineAnnealingDecay(LRScheduler):
    def __init__(
        self, learning_rate: float, T_max: int, eta_min: float = 0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        _positive(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _positive(T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        period, position = self.T_0, self.last_epoch % self.T_0 if self.T_mult == 1 else self.last_epoch
        while position >= period:
            period, position = period * self.T_mult, position - period
        return _cosine(self.base_lr, self.eta_min, position / period)


class OneCycleLR(LRScheduler):
    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _positive(total_steps=total_steps, divide_factor=divide_factor)
        if anneal_strategy not in ("cos", "linear") or not 0 <= phase_pct <= (0.5 if three_phase else 1):
            raise ValueError("anneal_strategy must be 'cos' or 'linear', and phase_pct must leave room for each phase")
        self.total_steps, self.anneal_strategy, first = total_steps, anneal_strategy, max_learning_rate / divide_factor
        peak = phase_pct * total_steps - 1
        # The steps at which a phase ends, with the rate there.
        self._corners = [
            (0.0, first),
            (peak, max_learning_rate),
            *[(2 * peak, first)] * three_phase,
            (total_steps - 1.0, end_learning_rate),
        ]
        super().__init__(first, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"the schedule has only {self.total_steps} steps")
        rate = self.base_lr
        for (start, low), (end, high) in zip(self._corners, self._corners[1:]):
            if self.last_epoch > start and end > start:
                fraction = (self.last_epoch - start) / (end - start)
                rate = _cosine(low, high, fraction) if self.anneal_strategy == "cos" else low + (high - low) * fraction
        return rate


class CyclicLR(LRScheduler):
    """Rises to `max_learning_rate` and falls back, again and again. `mode` or `scale_fn` lowers the later peaks."""

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        down = step_size_up if step_size_down is None else step_size_down
        _positive(step_size_up=step_size_up, step_size_down=down)
        if (scale_fn is None and mode not in ("triangular", "triangular2", "exp_range")) or scale_mode not in (
            "cycle",
            "iterations",
        ):
            raise ValueError("mode must be triangular, triangular2 or exp_range, and scale_mode cycle or iterations")
        self.up, self.down, self.amplitude = step_size_up, down, max_learning_rate - base_learning_rate
        self.mode, self.gamma, self.scale_fn, self.scale_mode = mode, float(exp_gamma), scale_fn, scale_mode
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        done, step = divmod(self.last_epoch, self.up + self.down)
        height = step / self.up if step <= self.up else (self.up + self.down - step) / self.down
        if self.scale_fn is not None:
            height *= self.scale_fn(done + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode != "triangular":
            height *= 0.5**done if self.mode == "triangular2" else self.gamma**self.last_epoch
        return self.base_lr + self.amplitude * height


class ReduceOnPlateau(LRScheduler):
    """`step` takes the metric that is watched."""

    keys = ("cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr")
    __run_time_attributes__ = keys

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs") or not factor < 1:
            raise ValueError("mode must be 'min' or 'max', threshold_mode 'rel' or 'abs', and factor below 1")
        self.mode, self.factor, self.patience, self.cooldown = mode, factor, patience, cooldown
        self.threshold, self.threshold_mode, self.min_lr, self.epsilon = threshold, threshold_mode, min_lr, epsilon
        self.cooldown_counter = self.num_bad_epochs = 0
        self.best: float | None = None
        super().__init__(learning_rate, -1, verbose)

    def _first_step(self) -> None:
        LRScheduler.step(self)

    def get_lr(self) -> float:
        return self.last_lr

    def _improves(self, metric: float, best: float) -> bool:
        margin = self.threshold * (best if self.threshold_mode == "rel" else 1)
        return metric < best - margin if self.mode == "min" else metric > best + margin

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self.best is None or self._improves(float(metrics), self.best):
            self.best, self.num_bad_epochs = float(metrics), 0
        elif self.num_bad_epochs < self.patience:
            self.num_bad_epochs += 1
        else:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            if self.last_lr - (lower := max(self.last_lr * self.factor, float(self.min_lr))) > self.epsilon:
                self.last_lr = lower
        super().step(epoch)


__all__ = [name for name, item in dict(globals()).items() if isinstance(item, type) and issubclass(item, LRScheduler)]
