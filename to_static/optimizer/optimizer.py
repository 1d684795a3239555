"""What all optimizers share: parameter groups, the learning rate, clipping, penalties and saved state."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from to_static.ir import is_half
from to_static.nn.clip import Pairs
from to_static.nn.state import checked_array
from to_static.numpy_api.arguments.kinds import DType
from to_static.optimizer.lr import LRScheduler
from to_static.optimizer.regularizer import L2Decay
from to_static.tensor import Tensor, stored_gradient, to_tensor
from to_static.tensor.gradients import no_grad
from to_static.tensor.networks import updates
from to_static.tensor.parameter import Parameter, Regularize

Rate = float | LRScheduler
# Tensors, or groups that each have "params" and settings of their own.
Parameters = Iterable[Tensor] | Iterable[Mapping[str, object]]
Decay = float | Regularize | None
Clip = Callable[[Pairs], Pairs]
Settings = dict[str, Any]


class Slot:
    """One parameter's state. It exists from the start, so that the first step is the same program as the rest."""

    # The float32 copy of a half-precision parameter, and what a subclass has added, by name.
    master: Tensor | None = None
    added: Mapping[str, Tensor] = {}

    def __init__(self, parameter: Tensor, state_count: int) -> None:
        self.parameter = parameter
        self.state = tuple([updates.zero_state(parameter) for _ in range(state_count)])
        # NumPy scalars are inputs of a compiled step, so a new value causes no retrace.
        self.beta1_pow_acc = self.beta2_pow_acc = np.float64(1)

    @property
    def weights(self) -> Tensor:
        return self.parameter if self.master is None else self.master


def _setting(name: str) -> property:
    def read(self: Optimizer) -> Any:
        if name not in self._groups[0][0]:
            raise AttributeError(f"{type(self).__name__} has no setting named {name!r}")
        return self._groups[0][0][name]

    def write(self: Optimizer, value: object) -> None:
        for settings, _ in self._groups:
            settings[name] = value

    return property(read, write)


class Optimizer:
    """`parameters` is Tensors, or dicts that each have "params" and settings of their own.

    A subclass overrides `step`, or else `_append_optimize_op` and perhaps `_create_accumulators`, as in Paddle.
    """

    __run_time_attributes__ = ("_learning_rate",)
    _scalar_names: ClassVar[tuple[str, ...]] = ()
    _is_grouped = False

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Parameters | None = None,
        weight_decay: Decay = None,
        grad_clip: Clip | None = None,
        name: str | None = None,
    ) -> None:
        self._set_up(learning_rate, parameters, (), weight_decay=weight_decay, grad_clip=grad_clip)

    def _set_up(self, learning_rate: Rate, parameters: Any, state_names: tuple[str, ...], **settings: Any) -> None:
        self._learning_rate = learning_rate if isinstance(learning_rate, LRScheduler) else _rate(learning_rate)
        is_list = isinstance(parameters, Iterable) and not isinstance(parameters, (Tensor, Mapping))
        if not is_list or not (parameters := list(parameters)):
            raise ValueError("`parameters` must be a list that is not empty, such as `model.parameters()`")
        if not isinstance(learning_rate, LRScheduler) and not learning_rate >= 0:
            raise ValueError(f"the learning rate must not be negative, but is {learning_rate}")
        self._state_names = state_names
        self._groups: list[tuple[Settings, tuple[Slot, ...]]] = []
        self._is_grouped = isinstance(parameters[0], Mapping)
        for group in parameters if self._is_grouped else [{"params": parameters}]:
            own = {"learning_rate": 1.0, **settings, **group}
            # A subclass may have settings that this class does not know.
            is_ours = type(self).__module__.startswith("to_static.")
            if is_ours and (unknown := set(group) - {"params", "learning_rate", *settings}):
                raise ValueError(f"a parameter group has no setting named {sorted(unknown)}")
            tensors = own["params"] = [own["params"]] if isinstance(own["params"], Tensor) else list(own["params"])
            if not all(isinstance(x, Tensor) and x.is_leaf for x in tensors):
                raise TypeError("every parameter must be a leaf Tensor")
            if own["grad_clip"] is not None and not callable(own["grad_clip"]):
                raise TypeError("grad_clip must be a ClipGradByGlobalNorm, ClipGradByNorm or ClipGradByValue")
            self._groups.append((own, tuple(Slot(x, len(state_names)) for x in dict.fromkeys(tensors))))
        self._parameter_list = [slot.parameter for _, slots in self._groups for slot in slots]
        if len(set(self._parameter_list)) < len(self._parameter_list):
            raise ValueError("a parameter is in more than one group")

    def _slots(self) -> list[tuple[Slot, Settings]]:
        return [(slot, settings) for settings, slots in self._groups for slot in slots]

    def _keep_master_weights(self, multi_precision: bool) -> None:
        for slot, _ in self._slots() if multi_precision else ():
            if is_half(slot.parameter.dtype) and slot.master is None:
                slot.master = updates.master_copy(slot.parameter)

    @property
    def _param_groups(self) -> list[Any]:
        """The parameters; or each group, as its settings and its "params"."""
        return [settings for settings, _ in self._groups] if self._is_grouped else self._parameter_list

    @property
    def regularization(self) -> Regularize | None:
        decay = self._groups[0][0].get("weight_decay")
        return decay if decay is None or callable(decay) else L2Decay(decay)

    # Paddle programs change these between steps.
    _grad_clip, _momentum, _beta1, _beta2, _epsilon = map(_setting, "grad_clip momentum beta1 beta2 epsilon".split())

    def get_lr(self) -> float:
        rate = self._learning_rate
        return rate() if isinstance(rate, LRScheduler) else rate

    def set_lr(self, value: float) -> None:
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("this optimizer's learning rate follows a scheduler, so it cannot be set")
        self._learning_rate = _rate(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"an LRScheduler is needed, not {type(scheduler).__name__}")
        self._learning_rate = scheduler

    def step(self) -> None:
        """A parameter whose `.grad` is None is left alone, and so is its state."""
        with no_grad():
            for settings, slots in self._groups:
                self._step_group(settings, slots)

    def _step_group(self, settings: Settings, slots: tuple[Slot, ...]) -> None:
        pairs: list[tuple[Tensor, Tensor]] = []
        waiting = {}
        # Going through a dict keeps a trace from making one loop of unlike parameters.
        for position, slot in dict(enumerate(slots)).items():
            if not slot.parameter.stop_gradient:
                present, grad = stored_gradient(slot.parameter)
                if grad is not None:
                    waiting[position] = slot, present, len(pairs)
                    pairs.append((slot.parameter, grad))
        if settings["grad_clip"] is not None:
            pairs = settings["grad_clip"](pairs)
        is_subclassed = type(self)._append_optimize_op is not Optimizer._append_optimize_op
        if is_subclassed:
            self._create_accumulators(None, [x for x, _ in pairs])
        for slot, present, position in waiting.values():
            x, grad = pairs[position]
            if present and is_subclassed:
                self._append_optimize_op(None, (x, self._penalized(x, grad, settings["weight_decay"])))
            elif present:
                self._move(slot, self._penalized(x, grad, settings["weight_decay"]), settings)
        self._finish_update(None, pairs)

    def _rate_of(self, x: Tensor, settings: Settings) -> float:
        rate = self.get_lr() * settings["learning_rate"]
        return rate * x.optimize_attr["learning_rate"] if isinstance(x, Parameter) else rate

    def _move(self, slot: Slot, grad: Tensor, settings: Settings) -> None:
        x, master = slot.parameter, slot.master
        if master is not None:
            # What was loaded into the parameter since the last step takes the place of its copy.
            master.set_value((master.astype(x.dtype) == x).where(master, x.astype(master.dtype)))
        self._update(slot, grad, self._rate_of(x, settings), settings)
        if master is not None:
            x.set_value(master)

    # What a subclass overrides or calls, under Paddle's names. `block` is always None.

    def _create_accumulators(self, block: None, parameters: list[Tensor]) -> None:
        pass

    def _append_optimize_op(self, block: None, param_and_grad: tuple[Tensor, Tensor]) -> None:
        slot, settings = self._slot_of(param_and_grad[0])
        self._move(slot, param_and_grad[1], settings)

    def _finish_update(self, block: None, parameters_and_grads: Pairs) -> None:
        pass

    def _slot_of(self, param: Tensor) -> tuple[Slot, Settings]:
        for slot, settings in dict(enumerate(self._slots())).values():
            if slot.parameter is param:
                return slot, settings
        raise ValueError("this Tensor is not one of the optimizer's parameters")

    def _add_accumulator(
        self, name: str, param: Tensor, dtype: DType = None, fill_value: float = 0.0, shape: Sequence[int] | None = None
    ) -> Tensor:
        slot = self._slot_of(param)[0]
        if name not in slot.added:
            made = param.new_full(param.shape if shape is None else shape, fill_value, dtype=dtype)
            slot.added = {**slot.added, name: made}
        return slot.added[name]

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        slot = self._slot_of(param)[0]
        return slot.state[self._state_names.index(name)] if name in self._state_names else slot.added[name]

    def _create_param_lr(self, param_and_grad: tuple[Tensor, Tensor]) -> Tensor:
        return param_and_grad[0].new_full([], self._rate_of(param_and_grad[0], self._slot_of(param_and_grad[0])[1]))

    def _global_learning_rate(self) -> Tensor:
        return self._parameter_list[0].new_full([], self.get_lr())

    def _penalized(self, x: Tensor, grad: Tensor, weight_decay: Decay) -> Tensor:
        penalty = x.regularizer if isinstance(x, Parameter) and x.regularizer is not None else weight_decay
        if penalty is None:
            return grad
        return (penalty if callable(penalty) else L2Decay(penalty))(x, grad)

    def _update(self, slot: Slot, grad: Tensor, rate: float, settings: Settings) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define `step` or `_append_optimize_op`")

    def minimize(self, loss: Tensor) -> None:
        """As in Paddle's eager mode, this is `step()`: call `loss.backward()` first."""
        self.step()

    def clear_grad(self, set_to_zero: bool = True) -> None:
        for parameter in self._parameter_list:
            parameter.clear_grad(set_to_zero)

    clear_gradients = clear_grad

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.clear_grad(not set_to_none)

    def _named_slots(self) -> dict[str, tuple[Slot, Settings]]:
        uses = collections.Counter(x.name for x in self._parameter_list)
        names = [x.name if x.name and uses[x.name] == 1 else f"param_{k}" for k, x in enumerate(self._parameter_list)]
        return dict(zip(names, self._slots()))

    def _tensors_of(self, slot: Slot) -> dict[str, Tensor]:
        master = {} if slot.master is None else {"fp32_master": slot.master}
        return {**dict(zip(self._state_names, slot.state)), **slot.added, **master}

    def state_dict(self) -> dict[str, Any]:
        """Paddle's keys. "parameter_names" lets another instance of the model, whose names differ, load it."""
        found: dict[str, Any] = {"parameter_names": list(self._named_slots())}
        for name, (slot, settings) in self._named_slots().items():
            found.update({f"{name}_{kind}_0": tensor for kind, tensor in self._tensors_of(slot).items()})
            for kind in self._scalar_names:
                # Paddle keeps the power that the next step will use.
                found[f"{name}_{kind}_0"] = to_tensor(
                    np.array([getattr(slot, kind) * float(settings[kind[:5]])]), place="cpu"
                )
        if isinstance(self._learning_rate, LRScheduler):
            found["LR_Scheduler"] = self._learning_rate.state_dict()
        return found

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """After an error nothing has changed."""
        self._create_accumulators(None, [x for x in self._parameter_list if not x.stop_gradient])
        slots, tensors, scalars = self._named_slots(), [], []
        names = state_dict.get("parameter_names", list(slots))
        names = list(slots) if sorted(names) == sorted(slots) else names
        if len(names) != len(slots):
            raise ValueError(f"the state is for {len(names)} parameters, but this optimizer has {len(slots)}")

        def fetch(key: str, shape: Sequence[int]) -> np.ndarray:
            if key not in state_dict:
                raise KeyError(f"{key!r} is not in the optimizer's state dict. Nothing was loaded.")
            return checked_array(key, state_dict[key], tuple(shape))

        for name, (slot, settings) in zip(names, slots.values()):
            if slot.parameter.stop_gradient and not any(key.startswith(f"{name}_") for key in state_dict):
                continue
            tensors += [(x, fetch(f"{name}_{kind}_0", x.shape)) for kind, x in self._tensors_of(slot).items()]
            for kind in self._scalar_names:
                scalars.append(
                    (slot, kind, np.float64(fetch(f"{name}_{kind}_0", [1])[0]) / (float(settings[kind[:5]]) or 1))
                )
        if isinstance(self._learning_rate, LRScheduler):
            if "LR_Scheduler" not in state_dict:
                raise KeyError("'LR_Scheduler' is not in the optimizer's state dict. Nothing was loaded.")
            self._learning_rate.set_state_dict(state_dict["LR_Scheduler"])
        for tensor, array in tensors:
            tensor.set_value(array)
        for slot, kind, value in scalars:
            setattr(slot, kind, value)

    load_state_dict = set_state_dict


def _rate(value: object) -> float:
    if not isinstance(value, (int, float, np.floating)):
        raise TypeError(f"a learning rate must be a number or an LRScheduler, not {type(value).__name__}")
    return float(value)


def keep_master_weights(optimizer: Optimizer) -> None:
    optimizer._keep_master_weights(True)


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return optimizer._parameter_list
