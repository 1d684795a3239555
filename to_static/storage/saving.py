"""`jit.save`. docs/saved-format.md describes the file."""

import contextlib
import json
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from to_static.ir import ConversionError, Program
from to_static.ir.types import DTYPE_NAMES
from to_static.nn import Layer
from to_static.optimizer.regularizer import L2Decay, coefficient_of
from to_static.storage import records
from to_static.storage.capture import Captured, Signature
from to_static.storage.files import FilePath, with_suffix, write_arrays
from to_static.storage.loading import PENALTIES, SUFFIX, read_manifest
from to_static.storage.portable import lift_constants, portable
from to_static.storage.state import Json, decoded
from to_static.tensor import Parameter, Tensor


@contextlib.contextmanager
def in_mode(layer: Layer | None, training: bool) -> Iterator[None]:
    modes = [] if layer is None else [(each, each.training) for each in layer.sublayers(include_self=True)]
    try:
        if layer is not None:
            layer.train() if training else layer.eval()
        yield
    finally:
        for each, was_training in modes:
            each.training = was_training


def _settings(parameter: Parameter) -> dict[str, object]:
    """What `ParamAttr` gave it for training, where that is not the default."""
    rate = float(parameter.optimize_attr["learning_rate"])
    found: dict[str, object] = {"learning_rate": rate, "need_clip": bool(parameter.need_clip)}
    if isinstance(penalty := parameter.regularizer, L2Decay) and type(penalty) in PENALTIES.values():
        found[type(penalty).__name__] = coefficient_of(penalty)
    elif penalty is not None:
        warnings.warn(f"the regularizer of {parameter.name} is not L1Decay or L2Decay, and is not saved", stacklevel=2)
    return {name: value for name, value in found.items() if name in PENALTIES or value != 1}


class _Writer:
    def __init__(self, layer: Layer | None) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.roles: dict[str, str] = {}
        self.settings: dict[str, dict[str, object]] = {}
        self._names: dict[Hashable, str] = {}
        keys = {name: self.stored(x, name) for name, x in ({} if layer is None else layer.state_dict()).items()}
        self.aliases = {name: first for name, first in keys.items() if name != first}

    def stored(self, item: Any, name: str | None = None) -> str:
        array = None if isinstance(item, Tensor) else np.asarray(item)
        key = id(item) if array is None else (array.dtype, array.shape, array.tobytes())
        if key not in self._names:
            name = name or f"{'tensor' if array is None else 'constant'}_{len(self.arrays)}"
            while name in self.arrays:
                name += "_"
            self._names[key], self.arrays[name] = name, np.asarray(item)
            if array is None:
                untrained = "frozen" if isinstance(item, Parameter) else "buffer"
                self.roles[name] = untrained if item.stop_gradient else "trained"
            if isinstance(item, Parameter) and (settings := _settings(item)):
                self.settings[name] = settings
        return self._names[key]

    def programs(self, program: Program, found: list[Json]) -> list[Json]:
        """A program comes after the custom gradients that it names."""
        for op in program.block.walk():
            if (backward := op.attributes.get("backward")) is not None:
                self.programs(backward, found)
        program.name = f"program_{len(found)}"
        constants = [self.stored(data) for data in lift_constants(program)]
        found.append({"text": str(program), "constants": constants})
        return found

    def variant(self, captured: Captured) -> dict[str, object]:
        return {
            "programs": self.programs(portable(captured.program, "saved"), []),
            "inputs": [item if type(item) is int else self.stored(item) for item in captured.inputs],
            "result": captured.result,
            "updates": list(captured.updates.items()),
        }


def save(
    layer: Callable[..., object],
    path: FilePath,
    input_spec: Sequence[object] | None = None,
    *,
    output_spec: Sequence[object] | None = None,
) -> None:
    """Write a function or a Layer to `path + ".program.safetensors"`.

    Without `input_spec`, the one given to `to_static` is used, or else the arguments of the latest trace.
    `output_spec` keeps only some of the Tensors that are returned: by position, as items of the static function's
    `outputs`, or as results of its latest call.
    """
    name = with_suffix(path, SUFFIX)
    signature = Signature(layer, input_spec, output_spec)
    writer, variants = _Writer(signature.layer), list[dict[str, object]]()
    for training in [False, True] if signature.layer is not None else [False]:
        try:
            with in_mode(signature.layer, training):
                captures = signature.captures(for_own_format=True)
                found = [{"kind": kind, **writer.variant(captured)} for kind, captured in captures]
        except ConversionError as error:
            if not training:
                raise
            # Inference must not depend on what only training does.
            found = [{"kind": "tensor", "refusal": f"{error.cause}"}]
        if not training or [{**variant, "training": False} for variant in found] != variants:
            variants += [{**variant, "training": training} for variant in found]
    manifest = {
        "names": signature.names[: len(signature.structure)],
        "structure": signature.structure,
        "arguments": [
            {"name": name, "kind": kind, "dtype": DTYPE_NAMES[type.dtype], "shape": type.shape, "number": number}
            for name, kind, type, number in signature.arguments
        ],
        "roles": writer.roles,
        "aliases": writer.aliases,
        "settings": writer.settings,
        "variants": variants,
    }
    text = json.dumps(manifest)
    # What could not be loaded must not replace a file that could.
    read_manifest(text, writer.arrays)
    kinds: set[str] = set()
    decoded([*signature.structure, *(variant.get("result") for variant in variants)], lambda kind, _: kinds.add(kind))
    # The oldest version that can hold it, so that older releases open it.
    version = 2 if kinds & {"streams", records.KIND} else 1
    write_arrays(name, writer.arrays, {"to_static": f"program {version}", "manifest": text})
