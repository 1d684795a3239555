"""Runs programs that were written for NumPy arrays on the GPU, with each call's data moved there and back."""

import numpy as np

from to_static.executor import compile_program
from to_static.ir import RefType
from to_static.ir.devices import moved


def _each(item, device):
    if isinstance(item, list):
        return [_each(part, device) for part in item]
    return (
        item if item is None or (device is not None and not isinstance(item, np.ndarray)) else moved(item, device)[()]
    )


def compile_for_gpu(program, backend, device=None):
    executable = compile_program(program, backend, 0)

    def run(*arguments):
        there = [_each(argument, 0) for argument in arguments]
        try:
            return tuple(_each(result, None) for result in executable(*there))
        finally:
            for value, argument, array in zip(program.inputs, arguments, there):
                if isinstance(value.type, RefType):
                    argument[...] = array.get()

    # This stands in for a frame of the backend's, which a warning's `stacklevel` passes over.
    run.__code__ = run.__code__.replace(co_filename="<to_static routing>")
    return run
