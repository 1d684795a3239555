"""Runs programs: in an interpreter, as native code, or on a GPU."""

import collections
import os
from typing import NamedTuple

from to_static.executor import cpu
from to_static.executor.cuda import executable as cuda
from to_static.executor.interpreter import Executable, Interpreter
from to_static.ir import Device, Devices, Kind, Location, Operation, Program, verify
from to_static.ir.primitives import effects
from to_static.ir.text import dump

BACKENDS = ("native", "interpreter")
# How many programs each backend has been given.
compiled: collections.Counter[str] = collections.Counter()
Devices.evaluate = staticmethod(cuda.evaluate)


def compile_program(program: Program, backend: str, device: Device = None) -> Executable:
    """A function from the program's inputs to its outputs. Outputs of rank 0 are NumPy scalars."""
    if os.environ.get("TO_STATIC_VERIFY"):
        verify(program)
    compiled[backend] += 1
    dump.show("ir", f"{program.name} as the backend gets it", program)
    if device is not None:
        return cuda.Executable(program, device, fuses=backend != "interpreter")
    if backend == "interpreter":
        return Interpreter(program)
    return cpu.compile_native(program)


def describe(program: Program, backend: str, device: Device = None) -> list[str]:
    """Lines for a report on how the backend runs this program."""
    if device is not None:
        return cuda.Executable(program, device, fuses=backend != "interpreter").describe()
    if backend != "interpreter":
        return cpu.describe(program)
    return [f"Interpreted: {sum(1 for _ in program.block.walk())} operations, none fused"]


class Way(NamedTuple):
    """How one operation runs. `call` names what Python does for it, if anything."""

    location: Location
    name: str
    call: str


def ways(program: Program, backend: str, device: Device = None) -> list[Way]:
    if device is None and backend != "interpreter":
        name, (program, on_host) = "native", cpu.as_compiled(program)
    else:
        name = "interpreted" if device is None else "GPU"
        on_host = {op for op in program.block.walk() if op.primitive.kind is Kind.CALL}

    def call_of(op: Operation) -> str:
        is_call = op in on_host and op.primitive is not effects.check and not effects.is_rare(op)
        return getattr(op.attributes.get("function"), "__name__", op.label()) if is_call else ""

    placed = (op for op in program.block.walk() if op.location)
    return [Way(op.location, name + ", threads" * ("in_tiles" in op.attributes), call_of(op)) for op in placed]  # type: ignore[arg-type]
