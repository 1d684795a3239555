"""Turns a captured program into one that text can hold whole."""

import builtins
from collections.abc import Callable, Hashable

import numpy as np

from to_static.ir import ArrayType, Builder, Constant, ConversionError, Operation, Program, Value, ops
from to_static.ir.passes import Replay, simplify
from to_static.ir.primitives import control, draws, effects, lists, sparse
from to_static.ir.text.dump import dumped
from to_static.tensor.creation import DRAWS

FUNCTIONS = {function.__name__: function for function in DRAWS.values()}


def standard_error(error: Callable[[str], BaseException], message: str) -> tuple[type, str]:
    """The nearest exception type that every process has, and a message that keeps what that loses."""
    if not isinstance(error, type):
        made = error("")
        error, message = type(made), ops.escaped(str(getattr(made, "cause", made)))
    known = (ConversionError, np.linalg.LinAlgError)
    base = next(kind for kind in error.__mro__ if kind in known or vars(builtins).get(kind.__name__) is kind)
    takes_a_message = issubclass(base, Exception) and not issubclass(base, UnicodeError | BaseExceptionGroup)
    base = base if takes_a_message else RuntimeError
    return base, message if base is error else f"{error.__name__}: {message}"


class _Portable(Replay):
    def __init__(self, name: str, refusal: str) -> None:
        super().__init__(Builder(Program(name), keep_distinct=True))
        self.refusal = refusal

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        attributes = op.attributes
        if op.primitive in (effects.load, effects.store):
            # A written argument's new contents are an output already.
            return operands[: len(op.results)]
        if op.primitive in (effects.host, effects.pure_host) and attributes["function"] not in FUNCTIONS.values():
            cause = f"`{attributes['function'].__name__}` runs in Python, so it cannot be {self.refusal}"
            raise ConversionError(cause, "Remove the call, or make it outside the function.", op.location)
        if op.primitive is draws.draw:
            cause = f"this draws from a generator of this process, so it cannot be {self.refusal}"
            raise ConversionError(cause, "Draw outside the function, and pass the numbers in.", op.location)
        if op.primitive is sparse.sparse_solve:
            cause = f"`spsolve` runs in Python, so it cannot be {self.refusal}"
            raise ConversionError(cause, "Remove the call, or make it outside the function.", op.location)
        if op.primitive is effects.check:
            error, message = standard_error(attributes["error"], attributes["message"])
            return self.builder.add(op.primitive, operands, {"error": error, "message": message})
        if op.primitive is lists.list_set:
            return self.builder.add(op.primitive, operands, {})
        if op.primitive is control.custom_gradient:
            backward = portable(attributes["backward"], self.refusal)
            return self.builder.add(op.primitive, operands, {"outputs": attributes["outputs"], "backward": backward})
        return super().operation(op, operands)


@dumped
def portable(source: Program, refusal: str) -> Program:
    """The source is used up. `refusal` ends the sentence "... cannot be"."""
    for value in source.inputs:
        value.type = ArrayType(value.dtype, value.type.shape)
    return simplify(_Portable(source.name, refusal).program(source), keep_gradient_stops=True)


def lift_constants(program: Program) -> list[np.ndarray]:
    """Works in place. Each constant that text would hold badly becomes a further input; gives their data."""
    inputs: dict[Hashable, tuple[Value, np.ndarray]] = {}

    def lifted(value: Value) -> Value:
        if not isinstance(value, Constant) or (not value.ndim and value.dtype.kind != "c"):
            return value
        if (key := (value.type, value.data.tobytes())) not in inputs:
            inputs[key] = program.block.add_argument(value.type, "constant"), value.data
        return inputs[key][0]

    for op in program.block.walk():
        op.operands = list(map(lifted, op.operands))
    for block in [program.block, *(region for op in program.block.walk() for region in op.regions)]:
        block.yields = list(map(lifted, block.yields))
    return [data for _, data in inputs.values()]
