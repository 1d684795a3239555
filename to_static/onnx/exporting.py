"""From a function or a Layer to an ONNX file."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.ir import ConversionError
from to_static.nn import Layer
from to_static.onnx.expansions import in_onnx_terms
from to_static.storage.capture import Signature
from to_static.storage.files import write_atomically
from to_static.storage.portable import portable
from to_static.storage.saving import in_mode
from to_static.tracing.entry import compiling

# Protocol Buffers cannot hold more.
LARGEST_MODEL = 2**31 - 1


def export(layer: Any, path: str | os.PathLike[str], input_spec: Sequence[Any] | None = None) -> None:
    """Write `path + ".onnx"`. A Layer is exported in evaluation mode, and Python numbers are fixed."""
    if importlib.util.find_spec("onnx") is None:
        raise RuntimeError('Exporting needs the onnx package. Install it with `pip install "to-static[onnx]"`.')
    if not os.path.basename(path):
        raise ValueError(f"the path is the start of a file's name, such as 'folder/model', not {os.fspath(path)!r}")
    from to_static.onnx.nodes import model_of  # It imports onnx.

    signature = Signature(layer, input_spec)
    with in_mode(layer if isinstance(layer, Layer) else None, training=False):
        found = dict(signature.captures(frees_numbers=False))
    is_numpy = signature.likely_kind is None and "array" in found and found["array"].uses_numpy
    captured = found["array"] if is_numpy else next(iter(found.values()))
    names = [argument.name for argument in signature.arguments]
    if len(set(names)) < len(names):
        raise ValueError(f"two inputs have the same name: {names}")
    keys = {} if signature.layer is None else {id(x): key for key, x in reversed(signature.layer.state_dict().items())}
    inputs = [names[x] if type(x) is int else (keys.get(id(x), "constant"), np.asarray(x)) for x in captured.inputs]
    outputs = [f"output_{position}" for position in range(len(captured.program.outputs))]
    for position, output in captured.updates.items():
        if not isinstance(inputs[position], str):
            raise ConversionError(
                f"this function changes `{inputs[position][0]}` in place, and an ONNX model has no state",
                "Pass it in and return its new value.",
                signature.location,
            )
        outputs[output] = f"{inputs[position]}_after"
    with compiling():
        model = model_of(in_onnx_terms(portable(captured.program, "exported to ONNX")), inputs, outputs)
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) > LARGEST_MODEL:
        raise ValueError("the weights take more than 2 GiB, which one ONNX file cannot hold")
    write_atomically(os.fspath(path) + ".onnx", lambda file: file.write_bytes(model.SerializeToString()))
