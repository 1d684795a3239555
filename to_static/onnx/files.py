"""Writes a model and its weights: in one file if they fit, and otherwise in two."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from to_static.onnx.graph import element_type
from to_static.storage.files import write_atomically

if TYPE_CHECKING:
    from onnx import ModelProto

# Protocol Buffers cannot hold more.
LARGEST_MODEL = 2**31 - 1
# Shape inference reads small constants, and only from the model itself. This also bounds a tensor's own description.
_SMALL = 1024
# So that a runtime can map the weights into memory.
_ALIGNMENT = 4096


def write_model(path: str, model: ModelProto, arrays: dict[str, np.ndarray]) -> None:
    import onnx  # Only exporting needs it.

    fits = model.ByteSize() + sum(array.nbytes + len(name) + _SMALL for name, array in arrays.items()) <= LARGEST_MODEL
    outside = {} if fits else {name: array for name, array in arrays.items() if array.nbytes > _SMALL}
    tensors, data = model.graph.initializer, Path(f"{path}.data")
    tensors.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items() if name not in outside)

    def write_weights(target: Path) -> None:
        with open(target, "wb") as file:
            for name, array in outside.items():
                file.write(bytes(-file.tell() % _ALIGNMENT))
                tensor = tensors.add(name=name, dims=array.shape, data_type=element_type(array.dtype))
                tensor.data_location = onnx.TensorProto.EXTERNAL
                for key, value in {"location": data.name, "offset": file.tell(), "length": array.nbytes}.items():
                    tensor.external_data.add(key=key, value=str(value))
                file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        # If the export is killed from here on, an earlier model must not be left with these weights.
        Path(path).unlink(missing_ok=True)

    if outside:
        write_atomically(data, write_weights)
    write_atomically(path, lambda file: file.write_bytes(model.SerializeToString()))
