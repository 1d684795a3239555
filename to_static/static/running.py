"""Runs a hand-built program."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from to_static import executor, ir
from to_static.autograd.reverse.expand import expand_gradients
from to_static.executor.cpu.passes.equal_sizes import Executable
from to_static.function.static_function import DEFAULT_BACKEND, backend_name
from to_static.ir import Constant, Device, Value, building, moved
from to_static.ir.passes import simplify
from to_static.static.graph import Program, default_main_program
from to_static.tensor import Tensor, ir_value, wrap
from to_static.tensor.places import Place
from to_static.tensor.wrapping import new_device


class Executor:
    def __init__(self, place: str | Place | None = None) -> None:
        self.place = place

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[str, ArrayLike] | None = None,
        fetch_list: Tensor | str | Sequence[Tensor | str] | None = None,
        return_numpy: bool = True,
    ) -> list[Any]:
        """Only the inputs that the fetched values need must be fed."""
        program, feed = program or default_main_program(), feed or {}
        wanted = [] if fetch_list is None else fetch_list if isinstance(fetch_list, list | tuple) else [fetch_list]
        fetched = tuple(_find(program, item) for item in wanted)
        if unknown := set(feed) - {value.name for value in program.inputs}:
            raise ValueError(f"the program has no input named {sorted(unknown)}")
        device = new_device(self.place)
        key = fetched, len(program.block.ops), len(program.inputs), backend_name(DEFAULT_BACKEND), device
        with building(None):
            if key not in program._executables:
                program._executables[key] = _compiled(program, fetched, *key[-2:])
            function, used = program._executables[key]
            results = function(*(_fed(program, value, feed) for value in used))
            return [np.asarray(moved(x, None)) if return_numpy else wrap(Constant(moved(x, device))) for x in results]


def _find(program: Program, item: object) -> Value:
    if isinstance(item, Tensor) and ir_value(item).block in (None, program.block):
        return ir_value(item)
    for value in program.inputs if isinstance(item, str) else ():
        if value.name == item:
            return value
    raise ValueError(f"{item!r} is not a value at the top level of this program")


def _compiled(
    program: Program, fetched: tuple[Value, ...], backend: str, device: Device
) -> tuple[Executable, list[Value]]:
    program.block.yields = list(fetched)
    try:
        simple: ir.Program = simplify(expand_gradients(program))
    finally:
        program.block.yields = []
    read = {*simple.outputs, *(value for op in simple.block.ops for value in op.inputs())}
    used = [old for old, new in zip(program.inputs, simple.inputs) if new in read]
    simple.block.arguments = [value for value in simple.inputs if value in read]
    return executor.compile_program(simple, backend, device), used


def _fed(program: Program, value: Value, feed: Mapping[str, ArrayLike]) -> np.ndarray:
    if value.name not in feed:
        if value not in program._parameters:
            raise ValueError(f"the input {value.name!r} must be fed")
        return program._parameters[value][1]
    given = moved(feed[str(value.name)], None)
    array = np.asarray(given, None if hasattr(given, "dtype") else value.dtype)
    shape = value.type.shape
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape))
    if array.dtype != value.dtype or not fits:
        raise ValueError(f"the input {value.name!r} is {value.type}, but was fed {array.dtype} of shape {array.shape}")
    return array
