"""From a function or a Layer to an ONNX file."""

import importlib.util
import os
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from to_static.function.entry import compiling
from to_static.ir import ConversionError
from to_static.ir.passes import simplify
from to_static.onnx.expansions import in_onnx_terms
from to_static.onnx.graph import model_of
from to_static.storage.capture import Captured, Signature
from to_static.storage.files import with_suffix, write_atomically
from to_static.storage.portable import portable
from to_static.storage.saving import in_mode

# Protocol Buffers cannot hold more.
LARGEST_MODEL = 2**31 - 1


def _arithmetic(captured: Captured) -> tuple[object, ...]:
    with compiling():
        operations = simplify(captured.program).block.walk()
    found = [(op.name(), x.dtype.name) for op in operations for x in op.results if op.primitive.elementwise]
    return len(captured.updates), *sorted(found)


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
    outputs = [f"output_{position}" for position in range(len(captured.program.outputs))]
    for position, output in captured.updates.items():
        if not isinstance(inputs[position], str):
            cause = f"this function changes `{inputs[position][0]}` in place, and an ONNX model has no state"
            raise ConversionError(cause, "Pass it in and return its new value.", signature.location)
        outputs[output] = f"{inputs[position]}_after"
    with compiling():
        model = model_of(in_onnx_terms(portable(captured.program, "exported to ONNX")), inputs, outputs)
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) > LARGEST_MODEL:
        raise ValueError("the weights take more than 2 GiB, which one ONNX file cannot hold")
    write_atomically(target, lambda file: file.write_bytes(model.SerializeToString()))
