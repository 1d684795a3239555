"""Traces a function into a program that stands alone: its inputs are arguments and weights, and it calls no Python."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.autograd.reverse.expand import expand_gradients
from to_static.autograd.reverse.mode import at_levels
from to_static.boundary import active_trace, current_trace
from to_static.boundary.guards import MISSING
from to_static.function import entry
from to_static.function.input_spec import ArraySpec, InputSpec
from to_static.function.input_spec import leaves_of as input_leaves
from to_static.function.interface import interface_of, position_among_results
from to_static.function.static_function import device_for
from to_static.ir import ArrayType, Constant, ConversionError, Device, Program, Value, is_device_array, moved, ops
from to_static.ir.primitives import effects
from to_static.ir.types import is_inexact
from to_static.nn import Layer
from to_static.nn.layers.loaded import TranslatedLayer, function_of
from to_static.numpy_api.arguments.conversion import value_of
from to_static.python_api import calls
from to_static.storage import records, streams
from to_static.storage.calling import Argument
from to_static.storage.state import PLAIN, Json, decoded, encoded
from to_static.tensor import Tensor, ir_value, traced_tensors, wrap
from to_static.tensor.families import TensorForm
from to_static.tensor.given import GivenTensors
from to_static.tracing import NumericForm, Policy, identical, ir_value_of, parts_of
from to_static.tracing.markers import type_of
from to_static.tracing.ownership import Inlined
from to_static.tracing.scalars import ScalarForm, is_number, weakness
from to_static.values import StagedArray, items_of
from to_static.values.arrays.encoded import Encoded
from to_static.values.arrays.encodings import TIMES, is_encodable, leaves_of
from to_static.values.arrays.given import GivenArrays
from to_static.values.containers import lists
from to_static.values.containers.given import GivenContainers, Shadow


@dataclasses.dataclass
class Captured:
    program: Program
    # For each input: the position of an Argument, or the caller's own Tensor, or the data of anything else.
    inputs: list[int | Tensor | np.ndarray]
    # The result as JSON, whose leaves give a kind and the position of an output.
    result: Json
    # The inputs that are changed in place, by position, with the outputs that are their new contents.
    updates: dict[int, int]
    uses_numpy: bool


class Signature:
    """What is to be saved, and the arguments that it takes."""

    def __init__(
        self,
        target: Callable[..., object],
        input_spec: Sequence[object] | None,
        output_spec: Sequence[object] | None = None,
    ) -> None:
        if not callable(target):
            raise TypeError(f"a function or a Layer is needed, not {type(target).__name__}")
        if active_trace() is not None:
            raise ConversionError("a program cannot be saved from inside a static function", "Save it outside.")
        if input_spec is not None and not isinstance(input_spec, list | tuple):
            raise TypeError("input_spec must be a list or a tuple")
        self.target, owner = target, getattr(target, "__self__", target)
        self.layer: Layer | None = owner if isinstance(owner, Layer) else None
        # One that was loaded may have a program for each kind of array.
        loaded = function_of(target) if isinstance(target, TranslatedLayer) else None
        self.takes_only_tensors = self.layer is not None and loaded is None
        self.location, own, last, names = interface_of(target.forward if isinstance(target, Layer) else target)
        own = own if loaded is None else loaded.specs()
        given = next((specs for specs in (input_spec, own, last) if specs is not None), None)
        self.names = names(len(given or ()))
        if given is None and self.names:
            needs = "an input_spec, or else one call with positional arguments first"
            raise ValueError(f"`{self.location.function}` needs {needs}")
        self.arguments: list[Argument] = []
        if output_spec is not None and not (isinstance(output_spec, list | tuple) and output_spec):
            raise TypeError("output_spec must be a list that is not empty")
        self.output_spec = output_spec
        self.structure = [self._described(item, name) for item, name in zip(given or (), self.names)]
        # A spec does not say whether it stands for a Tensor or an array, but an earlier call does.
        used = {type(item) for item in last or () if isinstance(item, InputSpec)}
        kinds = {"tensor"} if self.takes_only_tensors or InputSpec in used else {"array"} if used else set()
        kinds = kinds or ({kind for kind, _ in loaded.variants} if loaded else set())
        self.likely_kind = kinds.pop() if len(kinds) == 1 else None

    def _described(self, item: Any, name: str) -> Json:
        def leaf(item: Any, path: str) -> Json:
            if isinstance(item, InputSpec | np.ndarray | TIMES) and is_encodable(item.dtype):
                is_time = isinstance(item, TIMES) or not (item.shape or item.dtype.names)
                cls = item.dtype.type if is_time else np.recarray if item.dtype.type is np.record else np.ndarray
                specs = (ArraySpec([*item.shape, *each.shape], each.stored) for each in leaves_of(item.dtype))
                return records.written(cls, item.dtype, [leaf(spec, f"{path}/{k}") for k, spec in enumerate(specs)])
            if isinstance(item, InputSpec):
                kind, label = "array" if isinstance(item, ArraySpec) else None, item.name
            elif isinstance(item, Tensor | np.ndarray | np.generic) or is_device_array(item):
                kind, label = "tensor" if isinstance(item, Tensor) else "array", None
            else:
                raise TypeError(f"`{path}` is a {type(item).__name__}; a saved program takes arrays, numbers and text")
            if is_encodable(item.dtype):
                raise TypeError(f"`{path}` is a single record, which a saved program cannot take; pass its fields")
            shape = tuple(None if size == -1 else size for size in item.shape)
            self.arguments.append(Argument(label or path.replace("/", "_"), kind, ArrayType(item.dtype, shape)))
            return {"argument": len(self.arguments) - 1}

        if type(item) in (int, float) and abs(item) < 2**63:
            self.arguments.append(Argument(name, "number", ArrayType(np.asarray(item).dtype), item))
            return {"argument": len(self.arguments) - 1}
        return encoded(item, leaf, name)

    def kept(self, returned: object) -> object:
        """What `output_spec` leaves of the result."""
        if self.output_spec is None:
            return returned
        tensors = [x for _, x in input_leaves(returned) if isinstance(x, Tensor | StagedArray)]
        function, chosen = getattr(self.target, "forward", self.target), []
        for item in self.output_spec:
            position = getattr(item, "position", item)
            if isinstance(item, Tensor):
                position = 0 if len(tensors) == 1 else position_among_results(function, item)
            if not isinstance(position, int) or not 0 <= position < len(tensors):
                raise ConversionError(
                    f"each item of output_spec must be a position from 0 to {len(tensors) - 1}, an item of the static "
                    "function's `outputs`, or a Tensor that its latest call gave"
                )
            chosen.append(tensors[position])
        return chosen[0] if len(chosen) == 1 else chosen

    def captures(self, for_own_format: bool) -> Iterator[tuple[str, Captured]]:
        """The program for Tensors and the one for arrays, which can differ. One that cannot be traced is left out."""
        known = {argument.kind for argument in self.arguments} - {"number"}
        possible = ["tensor", "array"] if None in known else ["array" if known == {"array"} else "tensor"]
        kinds = ["tensor"] if self.takes_only_tensors else possible
        errors = []
        for kind in sorted(kinds, key=lambda kind: kind != self.likely_kind):
            try:
                yield kind, self._differentiable(kind, for_own_format)
            except ConversionError as error:
                errors.append(error)
        if len(errors) == len(kinds):
            raise next((error for error in errors if not error.cause.startswith(_ALWAYS_RAISES)), errors[0])

    def _differentiable(self, kind: str, for_own_format: bool) -> Captured:
        """Stops and custom gradients are recorded only for inputs that take gradients, which not all code allows."""
        with contextlib.suppress(ConversionError):
            if kind == "tensor":
                return self._capture(kind, for_own_format, stop_gradient=False)
        return self._capture(kind, for_own_format, stop_gradient=True)

    def _capture(self, kind: str, for_own_format: bool, stop_gradient: bool) -> Captured:
        device, policy = device_for((self.layer,)), Policy(stands_alone=True)
        names = [f"argument{position}" for position in range(len(self.arguments))]
        kinds = ("tensor" if self.takes_only_tensors else argument.kind or kind for argument in self.arguments)
        examples = tuple(_example(*pair, device, stop_gradient) for pair in zip(self.arguments, kinds))
        for name, argument in zip(names, self.arguments):
            policy.declared |= {f"{name}.shape[{axis}]" for axis, n in enumerate(argument.type.shape) if n is None}
            policy.changing |= {name} if for_own_format and argument.kind == "number" else set()
        recorder = _Recorder(self, for_own_format)
        # The loaded program may be differentiated, so it keeps its custom rules.
        with entry.compiling(), tape.GradMode(True), at_levels((False,) * for_own_format):
            call = entry.Call(recorder, examples, {}, names, self.location)
            traced = entry.trace_call(call, policy, lambda traced: traced)
            if not traced.returns:
                failure = [op for op in traced.program.block.walk() if op.primitive is effects.check][-1]
                cause = f"{_ALWAYS_RAISES} {failure.attributes['error'].__name__}: {failure.attributes['message']}"
                raise ConversionError(cause, "Check the input_spec.", failure.location)
            feeds = traced.guards.compile([f"return [{', '.join(traced.feeds)}]"])(examples, {})
            traced.program.block.yields = recorder.outputs
            program = expand_gradients(traced.program)
        # A feed may be an int, such as a generator's address, which must not pass for an argument's position.
        outside, feeds = recorder.outside, [np.asarray(data) if type(data) is int else data for data in feeds]
        inputs = [
            names.index(path) if path in names else recorder.tensors.inputs.get(position, moved(data, None))
            for position, (path, data) in enumerate(zip(outside.input_paths, feeds))
        ]
        uses_numpy = any(item is np for item in outside.guards.namespace.values()) and not recorder.traced.are_used
        return Captured(program, inputs, recorder.result, recorder.updates, uses_numpy)


_ALWAYS_RAISES = "with these arguments the function always raises"


def _example(argument: Argument, kind: str, device: Device, stop_gradient: bool) -> Tensor | np.ndarray | float | None:
    if argument.kind == "number":
        return argument.number
    data = np.zeros([2 if size is None else size for size in argument.type.shape], argument.type.dtype)
    stops = stop_gradient or not is_inexact(data.dtype)
    return wrap(Constant(moved(data, device)), stops) if kind == "tensor" else data


def _cannot_keep(what: str) -> ConversionError:
    cause = f"this function changes {what}, which a saved program cannot do"
    return ConversionError(cause, "Return the value, or keep it in a buffer and change that in place with `set_value`.")


class _Recorder(Inlined):
    def __init__(self, signature: Signature, has_streams: bool) -> None:
        self.signature, self.has_streams = signature, has_streams

    def __call__(self) -> None:
        raise NotImplementedError("this is only ever traced")

    def inline(self, *leaves: object, **_: object) -> None:
        trace, signature = current_trace(), self.signature
        self.tensors, self.traced = trace.part(GivenTensors), traced_tensors()
        self.outside, self.outputs, self.updates = trace.outside, list[Value](), dict[int, int]()
        function = self.outside.bring(signature.target, self.outside.guards.constant(signature.target), "self")

        def given(kind: str, content: Any) -> object:
            if kind != records.KIND:
                return leaves[content]
            cls, dtype, parts = records.read(content)
            return records.stand_in(cls, dtype, decoded(parts, given))

        arguments = [decoded(part, given, trace.heap.new) for part in signature.structure]
        returned = signature.kept(calls.call(function, *arguments))
        self.result = encoded(returned, self._result, "the result", _has_known_parts)
        trace.require_in_scope(self.outputs)
        for variable in self.outside.written:
            if variable.value is not MISSING and not identical(variable.value, variable.original):
                raise _cannot_keep(f"`{variable.path}`")
        for _source, tensor in self.tensors.changed():
            self._note_update(tensor, tensor)
        for shadow in filter(Shadow.is_changed, trace.part(GivenContainers).shadows):
            # A buffer that is given a new Tensor, as by `self.count += 1`, is as good as changed in place.
            if not isinstance(shadow.container, dict) or list(shadow.container) != list(shadow.original):
                raise _cannot_keep("a list, dict or set from outside")
            for old, new in zip(shadow.original.values(), shadow.container.values()):
                if old is not new:
                    self._note_update(old, new)
        for source, stand_in, _real in self.outside.brought.values():
            if source in trace.part(GivenArrays).stored:
                if not self.outside.input_paths[position := self.outside.feeds.index(source)].startswith("argument"):
                    raise _cannot_keep(f"the array `{self.outside.input_paths[position]}`")
                self.updates[position] = self._output(stand_in.value)

    def _note_update(self, old: Tensor, new: object) -> None:
        real = self.traced.given.get(id(old))
        if real is None or not isinstance(new, Tensor) or (old.dtype, old.ndim) != (new.dtype, new.ndim):
            raise _cannot_keep("a list, dict or set from outside")
        (position,) = (position for position, given in self.tensors.inputs.items() if given is real)
        self.updates[position] = self._output(ir_value_of(new))

    def _output(self, value: Value) -> int:
        self.outputs.append(value)
        return len(self.outputs) - 1

    def _result(self, item: Any, path: str) -> Json:
        items = items_of(item)
        if items is not None and isinstance(form := items.element, NumericForm) and items.columns:
            are_numbers = isinstance(form, ScalarForm) and form.weak
            kind = "tensors" if isinstance(form, TensorForm) else "numbers" if are_numbers else "arrays"
            return {kind: self._output(ops.list_stack(items.from_zero().columns[0], lists.length(item)))}
        if isinstance(item, Tensor):
            return {"tensor": self._output(ir_value(item))}
        if isinstance(item, StagedArray) or is_number(item):
            kind = "array" if isinstance(item, StagedArray) else "number" if weakness(item) is True else "scalar"
            return {kind: self._output(value_of(item))}
        if isinstance(item, Encoded | TIMES):
            if self.has_streams and records.can_be_saved(cls := type_of(item)) and (parts := parts_of(item)):
                return records.written(cls, item.dtype, [self._result(part, path) for part in parts[1]])
            cause = f"{path} holds records or times in a form that this program cannot give"
            raise ConversionError(cause, "Return the fields, or the `.view('int64')` of times.")
        if not self.has_streams:
            cause = f"{path} is of a kind that an exported program cannot give, or depends in kind on run-time values"
            raise ConversionError(cause, "Return arrays, numbers and text, in tuples, lists and dicts.")
        writer, schema = streams.Writer(path), streams.Schema()
        writer.write(schema, 0, item)
        return {"streams": [schema, {name: self._output(vector) for name, vector in writer.vectors().items()}]}


def _has_known_parts(container: object) -> bool:
    if isinstance(container, Mapping):
        return all(type(key) in PLAIN for key in container)
    return items_of(container) is None
