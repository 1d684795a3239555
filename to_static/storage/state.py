"""`save` and `load`: Tensors, arrays and plain values in nested dicts, lists and tuples."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from to_static.ir import moved
from to_static.ir.types import DTYPE_NAMES
from to_static.storage.files import FilePath, read_arrays, understanding, write_arrays
from to_static.tensor import Tensor, to_tensor
from to_static.tracing.scalars import PlainInt

VERSION = 1
PLAIN = type(None), bool, int, float, str
Json: TypeAlias = "None | bool | int | float | str | Sequence[Json] | Mapping[str, Json]"


def encoded(
    item: object, leaf: Callable[[object, str], Json], path: str = "", opens: Callable[[object], bool] = lambda _: True
) -> Json:
    """A structure as JSON. `leaf(item, path)` encodes whatever is not a container or a plain value."""
    item = int(item) if isinstance(item, PlainInt) else item
    if isinstance(item, None | bool | int | float | str) and type(item) in PLAIN:
        return item
    if isinstance(item, Mapping) and opens(item):
        if not all(type(key) in PLAIN for key in item):
            raise TypeError(f"the keys of {path or 'a dict'} must be strings or numbers")
        pairs = [[key, encoded(x, leaf, f"{path}/{key}" if path else str(key), opens)] for key, x in item.items()]
        return {"dict": pairs}
    if isinstance(item, list | tuple) and opens(item):
        parts = [encoded(part, leaf, f"{path}/{k}" if path else str(k), opens) for k, part in enumerate(item)]
        return parts if isinstance(item, list) else {"tuple": parts}
    return leaf(item, path)


def decoded(
    item: Any, leaf: Callable[[str, Any], object], made: Callable[[object], object] = lambda container: container
) -> Any:
    """`made` is told of each new list and dict."""
    if not isinstance(item, dict):
        return made([decoded(part, leaf, made) for part in item]) if isinstance(item, list) else item
    ((kind, content),) = item.items()
    if kind == "dict":
        return made({key: decoded(part, leaf, made) for key, part in content})
    return tuple(decoded(part, leaf, made) for part in content) if kind == "tuple" else leaf(kind, content)


def save(obj: object, path: FilePath) -> None:
    """A flat dict of Tensors gives a file that any safetensors reader opens, with the same keys."""
    arrays: dict[str, np.ndarray] = {}

    def leaf(item: object, name: str) -> Json:
        item = moved(item, None)
        if not isinstance(item, Tensor | np.ndarray | np.generic) or item.dtype not in DTYPE_NAMES:
            advice = " Save its `state_dict()`." * hasattr(item, "state_dict")
            raise TypeError(f"{name or 'this'} is a {type(item).__name__}, which cannot be saved.{advice}")
        while not name or name in arrays or name == "__metadata__":
            name += "_"
        arrays[name] = np.asarray(item)
        return {"tensor" if isinstance(item, Tensor) else "array" if isinstance(item, np.ndarray) else "scalar": name}

    structure = json.dumps(encoded(obj, leaf))
    write_arrays(path, arrays, {"to_static": f"state {VERSION}", "structure": structure})


def load(path: FilePath, return_numpy: bool = False) -> Any:
    """What `save` was given. Any other safetensors file gives a dict of Tensors."""
    arrays, metadata = read_arrays(path, {"state": VERSION})

    def leaf(kind: str, name: str) -> Tensor | np.ndarray | np.generic:
        if kind == "tensor" and not return_numpy:
            return to_tensor(arrays[name])
        return arrays[name][()] if kind == "scalar" else arrays[name]

    if "to_static" not in metadata:
        return {name: leaf("tensor", name) for name in arrays}
    with understanding(path):
        return decoded(json.loads(metadata["structure"]), leaf)
