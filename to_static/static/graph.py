"""Programs under construction, their inputs and their gradients."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike

from to_static import ir
from to_static.function.input_spec import InputSpec
from to_static.ir import ArrayType, Builder, Value, building, current_builder
from to_static.ir.builder import set_builder
from to_static.tensor import Tensor, ir_value, wrap
from to_static.tensor.creation import Random
from to_static.tensor.gradients import OneOrMore, grad, tensors_in

Executable = Callable[..., tuple[np.ndarray, ...]]


class Program(ir.Program):
    def __init__(self) -> None:
        super().__init__()
        # One builder for the program's life, so that entering it again keeps the insertion point.
        self._builder = Builder(self, keep_distinct=True)
        self._parameters: dict[Value, tuple[Tensor, np.ndarray]] = {}
        self._executables: dict[Hashable, tuple[Executable, list[Value]]] = {}

    def all_parameters(self) -> list[Tensor]:
        return [tensor for tensor, _ in self._parameters.values()]


_MAIN, _STARTUP = Program(), Program()


def default_main_program() -> Program:
    program = getattr(current_builder(), "program", None)
    return program if isinstance(program, Program) else _MAIN


def default_startup_program() -> Program:
    """Always empty: parameters get their values when they are created."""
    return _STARTUP


def enable_static() -> None:
    if current_builder() is None:
        set_builder(_MAIN._builder)


def disable_static() -> None:
    set_builder(None)


def in_dynamic_mode() -> bool:
    """True while tracing a static function too, since that must do what eager code does."""
    return not isinstance(getattr(current_builder(), "program", None), Program)


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    if not isinstance(main_program, Program):
        raise TypeError(f"program_guard takes a ts.static.Program, not {type(main_program).__name__}")
    with building(main_program._builder):
        yield


def _new_input(spec: InputSpec) -> Tensor:
    if in_dynamic_mode():
        raise RuntimeError("call `ts.enable_static()` or enter `program_guard` first")
    program = default_main_program()
    if spec.name is not None and any(value.name == spec.name for value in program.inputs):
        raise ValueError(f"the program already has an input named {spec.name!r}")
    type = ArrayType(spec.dtype, tuple(None if size == -1 else size for size in spec.shape))
    tensor = wrap(program.block.add_argument(type, spec.name), spec.stop_gradient)
    tensor.name = spec.name
    return tensor


def data(name: str, shape: Sequence[int | None], dtype: DTypeLike = "float32", lod_level: int = 0) -> Tensor:
    return _new_input(InputSpec(shape, dtype or "float32", name, stop_gradient=True))


def create_parameter(shape: Sequence[int], dtype: DTypeLike, name: str | None = None, is_bias: bool = False) -> Tensor:
    """Starts as zeros if `is_bias`, and otherwise Xavier-uniform. Feed its name to give it other values."""
    parameters = default_main_program()._parameters
    tensor = _new_input(InputSpec(shape, dtype, name or f"parameter_{len(parameters)}"))
    limit = 0 if is_bias else np.sqrt(6 / max(sum([*shape, *shape, 1, 1][:2]), 1))
    parameters[ir_value(tensor)] = tensor, Random.generator.uniform(-limit, limit, tuple(shape)).astype(tensor.dtype)
    return tensor


def gradients(
    targets: OneOrMore,
    inputs: OneOrMore,
    target_gradients: OneOrMore | None = None,
    no_grad_set: OneOrMore | None = None,
) -> list[Tensor | None]:
    """None for an input that the targets do not depend on."""
    return grad(targets, inputs, target_gradients, create_graph=True, allow_unused=True, no_grad_vars=no_grad_set)


def append_backward(
    loss: Tensor, parameter_list: OneOrMore | None = None, no_grad_set: OneOrMore | None = None
) -> list[tuple[Tensor, Tensor]]:
    """A pair of each parameter that the loss depends on, and its gradient."""
    given = default_main_program().all_parameters() if parameter_list is None else parameter_list
    parameters = tensors_in(given, "parameter_list")
    slopes = gradients(loss, parameters, None, no_grad_set)
    return [(x, slope) for x, slope in zip(parameters, slopes) if slope is not None]
