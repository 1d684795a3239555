"""Runs the host's programs on the GPU, or the GPU's on the host, with each call's data moved there and back."""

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


def _all_moved(item, device):
    if isinstance(item, list):
        return [_all_moved(part, device) for part in item]
    return None if item is None else moved(item, device)


def compile_for_host(program, backend, device=None):
    interpreter = compile_program(program, "interpreter")

    def run(*arguments):
        here = _all_moved(list(arguments), None)
        try:
            return tuple(_all_moved(list(interpreter(*here)), device))
        finally:
            for value, argument, array in zip(program.inputs, arguments, here):
                if isinstance(value.type, RefType):
                    argument[...] = moved(array, device)

    return interpreter if device is None else run


def evaluate_on_host(device, primitive, arrays, attributes):
    with np.errstate(all="ignore"):
        results = primitive.kernel(*(moved(array, None) for array in arrays), **attributes)
    return [moved(np.asarray(result), device) for result in (results if primitive.multiple else [results])]
