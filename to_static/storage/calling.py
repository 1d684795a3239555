"""Calls a loaded program, by replaying it into the trace around it. From there on it is like any traced code."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from to_static.autograd import tape
from to_static.boundary import current_trace
from to_static.function.input_spec import ArraySpec, InputSpec
from to_static.ir import ArrayType, Constant, Program, Value, ops
from to_static.ir.analysis.dataflow import upstream
from to_static.ir.passes import Replay
from to_static.numpy_api.arguments.conversion import concrete, value_of
from to_static.python_api.language import containers
from to_static.storage import records
from to_static.storage.state import Json, decoded
from to_static.storage.streams import Reader
from to_static.tensor import Tensor, ir_value, wrap
from to_static.tensor.wrapping import as_tensor
from to_static.tracing import is_number, parts_of, scalar
from to_static.tracing.markers import Keywords, type_of
from to_static.values import StagedArray, items_of, new_array, require_tracked
from to_static.values.arrays.encodings import leaves_of
from to_static.values.containers import lists

# Each kind of result, with the ranks that its output may have. The plural ones are lists, saved stacked.
RESULT_KINDS = {
    **dict.fromkeys(("tensor", "array"), range(64)),
    **dict.fromkeys(("scalar", "number"), range(1)),
    **dict.fromkeys(("tensors", "arrays"), range(1, 64)),
    "numbers": range(1, 2),
}


class Argument(NamedTuple):
    """One array or number among the arguments. `kind` is "tensor", "array", "number", or None where either will do."""

    name: str
    kind: str | None
    type: ArrayType
    number: float | None = None


@dataclass
class Variant:
    program: Program
    # For each input: the position of an argument, or the name of a weight or a constant.
    inputs: list[int | str]
    constants: dict[str, np.ndarray]
    result: Json
    updates: dict[int, int]


@dataclass
class SavedFunction:
    names: list[str]
    structure: list[Json]
    arguments: list[Argument]
    # By the kind of array and by training mode; text says why there is none.
    variants: dict[tuple[str, bool], Variant | str]
    recipe: tuple[object, ...]

    def __reduce__(self) -> tuple[object, ...]:
        return self.recipe

    def specs(self) -> list[object]:
        """The `input_spec` that describes the same arguments."""

        def spec(leaf: str, content: Any) -> InputSpec | float | None:
            if leaf == records.KIND:
                _, dtype, parts = records.read(content)
                shape = decoded(parts[0], spec).shape
                return ArraySpec(shape[: len(shape) - len(leaves_of(dtype)[0].shape)], dtype)
            x = self.arguments[content]
            kind = ArraySpec if x.kind == "array" else InputSpec
            return x.number if x.kind == "number" else kind(x.type.shape, x.type.dtype, x.name)

        return decoded(self.structure, spec)

    def _leaves(self, arguments: tuple[object, ...], keywords: Keywords) -> list[object]:
        """Numbers and text may be left out, and then have their saved values."""
        leaves: list[object] = [argument.number for argument in self.arguments]
        is_plain = [
            not isinstance(x, dict | list)
            or (isinstance(x, dict) and "argument" in x and leaves[x["argument"]] is not None)
            for x in self.structure
        ]
        needed = [name for name, plain in zip(self.names, is_plain) if not plain]
        given = dict(zip(needed if len(arguments) == len(needed) and not keywords else self.names, arguments))
        are_known = len(arguments) <= len(self.names) and set(keywords) <= set(self.names) - set(given)
        if not are_known or not set(needed) <= {*given, *keywords}:
            raise TypeError(f"the loaded program takes these arguments: {', '.join(self.names)}")

        def match(saved: Any, item: object, name: str) -> None:
            require_tracked(item)
            if (items := items_of(item)) is not None:
                items.refuse(f"the length of `{name}`")
            whole = "tuple" if isinstance(saved, list) else "", saved
            kind, parts = next(iter(saved.items())) if isinstance(saved, dict) else whole
            if kind == "argument":
                leaves[parts] = item
            elif kind == records.KIND:
                cls, dtype, own = records.read(parts)
                if type_of(item) is not cls or getattr(item, "dtype", None) != dtype or not (found := parts_of(item)):
                    raise ValueError(f"`{name}` must be a {cls.__name__} of dtype {dtype}")
                for part, leaf in zip(own, found[1]):
                    match(part, leaf, name)
            elif kind == "dict" and isinstance(item, dict) and set(item) == {key for key, _ in parts}:
                if list(item) != (keys := [key for key, _ in parts]):
                    raise ValueError(f"`{name}` must have its keys in the order that was saved: {keys}")
                for key, part in parts:
                    match(part, item[key], f"{name}[{key!r}]")
            elif kind == "tuple" and isinstance(item, list | tuple) and len(item) == len(parts):
                for position, part in enumerate(parts):
                    match(part, item[position], f"{name}[{position}]")
            elif kind or type_of(item) is not type(saved) or concrete(item) != saved:
                raise ValueError(f"`{name}` must be as it was when the program was saved" + f": {saved!r}" * (not kind))

        for name, item in {**given, **keywords}.items():
            match(self.structure[self.names.index(name)], item, name)
        return leaves

    def call(
        self, training: bool, weights: dict[str, Tensor], arguments: tuple[object, ...], keywords: Keywords
    ) -> object:
        trace, leaves = current_trace(), self._leaves(arguments, keywords)
        trace.outside.guard_identity(self)
        kind = "tensor" if any(isinstance(leaf, Tensor) for leaf in leaves) else "array"
        keys = [(each, mode) for mode in (training, False) for each in (kind, "tensor", "array")]
        if isinstance(variant := next(self.variants[key] for key in keys if key in self.variants), str):
            raise RuntimeError(f"this program could be saved only for evaluation, because in training {variant}")
        for position, (argument, leaf) in enumerate(zip(self.arguments, leaves)):
            if argument.kind == "number" and position not in variant.inputs and concrete(leaf) != argument.number:
                raise ValueError(f"`{argument.name}` must be {argument.number}, as it was when the program was saved")
        sources = [leaves[x] if isinstance(x, int) else weights[x] if x in weights else None for x in variant.inputs]
        values = [
            Constant(variant.constants[str(name)])
            if item is None and name in variant.constants
            else _fitted(item, value.type, self.arguments[name].name if isinstance(name, int) else name)
            for item, name, value in zip(sources, variant.inputs, variant.program.inputs)
        ]
        holders = [item.buffer if isinstance(item, StagedArray) else item for item in sources]
        if any(sum(other is holders[position] for other in holders) > 1 for position in variant.updates):
            raise ValueError("the loaded program changes an argument, so no other argument may be the same array")
        location, outputs = trace.location, Replay(trace).block(variant.program.block, values)
        trace.location = location
        for position, output in variant.updates.items():
            _overwrite(sources[position], ops.reshape(outputs[output], ops.shape(values[position])))
        tracked = [value for item, value in zip(sources, values) if isinstance(item, Tensor) and not item.stop_gradient]

        def part(kind: str, content: Any) -> object:
            if kind == records.KIND:
                cls, dtype, own = records.read(content)
                return records.stand_in(cls, dtype, decoded(own, part))
            if kind != "streams":
                return _result(kind, outputs[content], tracked)
            return Reader({name: outputs[position] for name, position in content[1].items()}).read(content[0])

        return decoded(variant.result, part, trace.heap.new)


def _fitted(item: object, type: ArrayType, name: str) -> Value:
    if not isinstance(item, Tensor | StagedArray) and not is_number(item):
        raise TypeError(f"`{name}` must be a Tensor, an array or a number, not {type_of(item).__name__}")
    value = ir_value(item) if isinstance(item, Tensor) else value_of(item)
    if type_of(item) in (int, float) and np.can_cast(value.dtype, type.dtype, "same_kind"):
        value = ops.cast(value, type.dtype)
    if (value.dtype, value.ndim) != (type.dtype, len(type.shape)):
        raise ValueError(f"`{name}` is {value.type}, but the program was saved for {type}")
    for size, wanted in zip(ops.shape(value), type.shape):
        if wanted is not None:
            message = "an argument has size {} where the saved one had {}"
            ops.check(ops.same(size, wanted), ValueError, message, size, wanted)
    sizes = [size if wanted is None else wanted for size, wanted in zip(ops.shape(value), type.shape)]
    return ops.reshape(value, sizes)


def _overwrite(item: object, value: Value) -> None:
    if isinstance(item, Tensor):
        item.set_value(wrap(ops.stop_gradient(value)))
    elif isinstance(item, StagedArray):
        item.assign(value)


def _result(kind: str, value: Value, tracked: list[Value]) -> object:
    if kind.startswith("tensor"):
        made: object = as_tensor(value, tracked, tape.mode.enabled and not upstream([value]).isdisjoint(tracked))
    elif kind == "numbers":
        return lists.from_vector(value, weak=True)
    else:
        made = new_array(value) if kind.startswith("array") else scalar(value, kind == "number")
    return containers.to_list(made) if kind.endswith("s") else made
