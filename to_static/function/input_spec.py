"""`InputSpec`: an argument's dtype and shape, with the dimensions that may vary."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from to_static.ir import Constant, Device, is_device_array, moved
from to_static.tensor import Tensor, wrap
from to_static.tracing import Keywords
from to_static.tracing.scalars import PlainInt


class InputSpec:
    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: DTypeLike = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        is_listed = isinstance(shape, list | tuple)
        if not is_listed or not all(n is None or (isinstance(n, int | np.integer) and n >= -1) for n in shape):
            raise ValueError(f"a shape is a list of sizes, with None or -1 for one that varies; got {shape!r}")
        self.shape = tuple(-1 if size is None else int(size) for size in shape)
        self.dtype = np.dtype(dtype)
        self.name, self.stop_gradient = name, stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor | np.ndarray, name: str | None = None) -> InputSpec:
        return cls(tuple(tensor.shape), tensor.dtype, name)

    from_numpy = from_tensor

    def __repr__(self) -> str:
        return (
            f"InputSpec(shape={self.shape}, dtype={self.dtype}, name={self.name}, stop_gradient={self.stop_gradient})"
        )


class ArraySpec(InputSpec):
    """One that is known to stand for a NumPy or CuPy array."""


def described(item: Any, path: str, dynamic: set[str]) -> object:
    """An argument with a spec in place of each array, and nothing that keeps another object alive."""
    if type(item) in (list, tuple):
        return type(item)(described(part, f"{path}[{position}]", dynamic) for position, part in enumerate(item))
    if type(item) is dict:
        return {key: described(part, f"{path}[{key!r}]", dynamic) for key, part in item.items()}
    if isinstance(item, Tensor | np.ndarray | np.generic) or is_device_array(item):
        shape = [None if f"{path}.shape[{axis}]" in dynamic else size for axis, size in enumerate(item.shape)]
        return (InputSpec if isinstance(item, Tensor) else ArraySpec)(shape, item.dtype)
    item = int(item) if isinstance(item, PlainInt) else item
    return item if item is None or type(item) in (bool, int, float, str) else type(item)


def _pairs(spec: object, argument: object, path: str) -> Iterator[tuple[InputSpec, Any, str]]:
    if isinstance(spec, InputSpec):
        yield spec, argument, path
    elif isinstance(spec, dict) and isinstance(argument, dict):
        for key in spec.keys() & argument.keys():
            yield from _pairs(spec[key], argument[key], f"{path}[{key!r}]")
    elif isinstance(spec, list | tuple) and isinstance(argument, list | tuple):
        for position, pair in enumerate(zip(spec, argument)):
            yield from _pairs(*pair, f"{path}[{position}]")


def declared_axes(
    specs: Sequence[object], names: Sequence[str], arguments: Keywords, skip_self: bool = True
) -> set[str]:
    """Check the arguments against their specs, and name the dynamic axes as the guards do."""
    if skip_self and names and names[0] in ("self", "cls"):
        names = names[1:]
    axes = set()
    for name, top in zip(names, specs):
        for spec, argument, path in _pairs(top, arguments[name], name) if name in arguments else ():
            shape = tuple(argument.shape) if isinstance(argument, Tensor) else np.shape(argument)
            if len(shape) != len(spec.shape) or any(want not in (-1, have) for want, have in zip(spec.shape, shape)):
                raise ValueError(f"`{path}` has shape {shape}, but its InputSpec says {spec.shape}")
            if getattr(argument, "dtype", spec.dtype) != spec.dtype:
                raise ValueError(f"`{path}` has dtype {argument.dtype}, but its InputSpec says {spec.dtype}")
            axes |= {f"{path}.shape[{axis}]" for axis, size in enumerate(spec.shape) if size == -1}
    return axes


def example_arguments(item: Any, device: Device) -> Any:
    """The arguments, with a Tensor in place of each spec."""
    if isinstance(item, InputSpec):
        data = np.broadcast_to(np.zeros((), item.dtype), [2 if size == -1 else size for size in item.shape])
        return wrap(Constant(moved(data, device)), item.stop_gradient)
    if type(item) in (list, tuple, dict):
        parts = [example_arguments(part, device) for part in (item.values() if isinstance(item, dict) else item)]
        if any(new is not old for new, old in zip(parts, item.values() if isinstance(item, dict) else item)):
            return dict(zip(item, parts)) if isinstance(item, dict) else type(item)(parts)
    return item


def leaves_of(item: object, name: str = "") -> Iterator[tuple[str, object]]:
    """In order, each with Paddle's name for it."""
    if isinstance(item, dict | list | tuple):
        for key, part in item.items() if isinstance(item, dict) else enumerate(item):
            yield from leaves_of(part, str(key) if isinstance(item, dict) else f"{name}_{key}")
    else:
        yield name, item


def named_inputs(arguments: Sequence[object], names: Sequence[str], specs: Sequence[object] | None) -> list[InputSpec]:
    """The specs among the arguments. Where one of `specs` has no name, the argument's is used."""
    found = [pair for pairs in map(leaves_of, arguments, names) for pair in pairs if isinstance(pair[1], InputSpec)]
    given = itertools.chain(
        (x.name for _, x in leaves_of(list(specs or ())) if isinstance(x, InputSpec)), itertools.repeat(None)
    )
    return [InputSpec(x.shape, x.dtype, own or name, x.stop_gradient) for (name, x), own in zip(found, given)]  # type: ignore[attr-defined]


class OutputSpec(InputSpec):
    """Describes the Tensor at `position` among a function's results."""

    position: int
