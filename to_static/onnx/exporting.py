"""From a function or a Layer to an ONNX file."""

import importlib.util
import os
import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from to_static.function.entry import compiling
from to_static.ir import Constant, ConversionError, Value
from to_static.ir.passes import simplify
from to_static.onnx.expansions import in_onnx_terms
from to_static.onnx.files import write_model
from to_static.onnx.graph import model_of
from to_static.storage.capture import Captured, Signature
from to_static.storage.files import with_suffix
from to_static.storage.portable import portable
from to_static.storage.saving import in_mode
from to_static.storage.state import decoded


def _arithmetic(captured: Captured) -> tuple[object, ...]:
    with compiling():
        operations = simplify(captured.program).block.walk()
    found = [(op.name(), x.dtype.name) for op in operations for x in op.results if op.primitive.elementwise]
    return len(captured.updates), *sorted(found)


def _numbers_in(result: object) -> Iterator[Value]:
    """Those that the trace knew are outputs too, or the positions of the others would depend on what it knew."""
    if isinstance(result, dict | list | tuple):
        for item in result.values() if isinstance(result, dict) else result:
            yield from _numbers_in(item)
    elif isinstance(result, Value):
        yield result
    elif (data := np.asarray(result)).dtype.kind in "biuf":
        yield Constant(data)


def export(
    layer: Callable[..., object], path: str | os.PathLike[str], input_spec: Sequence[object] | None = None
) -> None:
    """Write `path + ".onnx"`. A Layer is exported in evaluation mode, and Python numbers are fixed."""
    if importlib.util.find_spec("onnx") is None:
        raise RuntimeError('Exporting needs the onnx package. Install it with `pip install "to-static[onnx]"`.')
    target = with_suffix(path, ".onnx")

    signature = Signature(layer, input_spec)
    with in_mode(signature.layer, training=False):
        found = dict(signature.captures(for_own_format=False))
    is_numpy = signature.likely_kind is None and "array" in found and found["array"].uses_numpy
    captured = found["array"] if is_numpy else next(iter(found.values()))
    if signature.likely_kind is None and not is_numpy and len(set(map(_arithmetic, found.values()))) > 1:
        warnings.warn(
            f"`{signature.location.function}` computes one thing on arrays and another on Tensors, and is exported "
            "for Tensors. For arrays, call the static function with arrays first, or give arrays as the input_spec.",
            stacklevel=2,
        )
    names = [argument.name for argument in signature.arguments]
    if len(set(names)) < len(names):
        raise ValueError(f"two inputs have the same name: {names}")
    keys = {} if signature.layer is None else {id(x): key for key, x in reversed(signature.layer.state_dict().items())}
    inputs = [names[x] if type(x) is int else (keys.get(id(x), "constant"), np.asarray(x)) for x in captured.inputs]
    computed = captured.program.outputs
    results = _numbers_in(decoded(captured.result, lambda _, position: computed[position]))
    outputs = {f"output_{position}": value for position, value in enumerate(results)}
    for position, output in captured.updates.items():
        if not isinstance(inputs[position], str):
            cause = f"this function changes `{inputs[position][0]}` in place, and an ONNX model has no state"
            raise ConversionError(cause, "Pass it in and return its new value.", signature.location)
        outputs[f"{inputs[position]}_after"] = computed[output]
    if not outputs:
        cause = "this function gives no array or number, and an ONNX model must have an output"
        raise ConversionError(cause, "Return an array or a number.", signature.location)
    if taken := set(names) & set(outputs):
        raise ValueError(f"an input has the name of an output: {sorted(taken)}")
    captured.program.block.yields = list(outputs.values())
    with compiling():
        model, arrays = model_of(in_onnx_terms(portable(captured.program, "exported to ONNX")), inputs, list(outputs))
    # An operation on one would have been refused by now, at its own line.
    for name, value in [*zip(inputs, captured.program.inputs), *outputs.items()]:
        if isinstance(name, str) and value.dtype.kind == "c":
            cause = f"`{name}` holds complex numbers, so it cannot be exported to ONNX"
            raise ConversionError(cause, "Compute it outside the function, or use `ts.jit.save`.", signature.location)
    write_model(target, model, arrays)
