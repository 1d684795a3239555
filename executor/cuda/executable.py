"""The interpreter, with its arrays on a GPU."""

import functools
from collections.abc import Hashable, Sequence
from types import ModuleType

import numpy as np

from to_static.executor.cuda import library, runtime
from to_static.executor.cuda.graphs import Graph
from to_static.executor.cuda.launches import launch
from to_static.executor.cuda.placement import to_host, with_waits
from to_static.executor.cuda.prepare import prepare
from to_static.executor.cuda.runtime import FailedCheck, Held, PerStream, cupy, downloaded, held, owned, status
from to_static.executor.cuda.schedule import schedule
from to_static.executor.cuda.selects import with_selects
from to_static.executor.interpreter import Interpreter, Results, Slots, Step
from to_static.ir import Attributes, Kind, ListType, Operation, Primitive, Program, RefType, Value, building, devices
from to_static.ir.builder import Builder
from to_static.ir.primitives import effects, shapes
from to_static.ir.primitives.indexing import numpy_key
from to_static.ir.types import ArrayType


def _store(arguments: Slots, spec: str) -> Slots:
    # The caller's memory must not change after a check has failed.
    status().wait()
    ref, value, *key = arguments
    ref.array[(*numpy_key(spec, key), ...)] = held(value).shaped()
    return []


def _through_host(op: Operation, arguments: Slots) -> Slots:
    status().wait()
    attributes = {name: item for name, item in op.attributes.items() if name != "swapped"}
    arrays = [downloaded(item) for item in arguments]
    for position in np.flatnonzero(op.attributes.get("swapped", ())):
        arrays[position] = arrays[position].swapaxes(-1, -2)
    results = op.primitive.kernel(*arrays, **attributes)
    listed = results if op.primitive.multiple else [results]
    arrays = [np.asarray(x, value.dtype) for x, value in zip(listed, op.results, strict=True)]
    return [held(array) if array.ndim else array[()] for array in arrays]


def _through_cupy(op: Operation, routine: library.Routine, arguments: Slots) -> Slots:
    if any(0 in item.shape for item in arguments):
        return _through_host(op, arguments)
    results = routine(*(held(item).shaped() for item in arguments), **op.attributes)
    pairs = zip(results if op.primitive.multiple else [results], op.results, strict=True)
    return [Held(array.astype(value.dtype, order="C", copy=False)) for array, value in pairs]


class _Program(Interpreter):
    """`device_inputs` says which scalar inputs are on the device."""

    def __init__(self, program: Program, device_inputs: Sequence[bool], fuses: bool) -> None:
        program = with_waits(with_selects(program, device_inputs) if fuses else program, device_inputs)
        self.context = schedule(program, device_inputs, fuses)
        self.host_calls: list[Operation] = []
        super().__init__(program)
        self._constants = PerStream(functools.partial(_uploaded, self.initial))
        self._has_arrays = any(isinstance(x, np.ndarray) for x in self.initial)

    def step_of(self, op: Operation) -> Step:
        if op.primitive is launch:
            return op.attributes["run"]
        if op.primitive is to_host:
            return lambda arguments: [downloaded(arguments[0])]
        if op.primitive is shapes.reshape and op.operands[0].ndim:
            return lambda arguments: [Held((x := held(arguments[0])).array, list(map(int, arguments[1:])), x.is_ours)]
        if op.primitive is effects.load:
            return lambda arguments: [Held(arguments[0].array.copy(order="C"))]
        if op.primitive is effects.store:
            return functools.partial(_store, **op.attributes)
        is_on_host = not any(x.ndim or x in self.context.on_device for x in op.operands + op.results)
        needs_no_data = op.primitive is shapes.dim or op.primitive.kind is Kind.LIST
        if needs_no_data or (is_on_host and not op.primitive.writes):
            return super().step_of(op)
        if (routine := library.routine(op)) is not None:
            return functools.partial(_through_cupy, op, routine)
        self.host_calls.append(op)
        return functools.partial(_through_host, op)

    def __call__(self, *arguments: object) -> Results:
        slots = list(self._constants.current() if self._has_arrays else self.initial)
        for slot, value, argument in zip(self.input_slots, self.program.inputs, arguments, strict=True):
            slots[slot] = _taken_in(argument, value)
        try:
            try:
                with np.errstate(all="ignore"):
                    results = self.run_slots(slots)
            finally:
                # A check that failed on the device came before whatever else went wrong.
                status().wait()
        except FailedCheck as failure:
            raise failure.error from None
        del slots
        return tuple(_given_out([results.pop(0)], x, x in self.context.on_device) for x in self.program.outputs)


def _uploaded(slots: Slots) -> Slots:
    return [Held(held(x).array, None, False) if isinstance(x, np.ndarray) else x for x in slots]


def _taken_in(argument: object, value: Value) -> object:
    if argument is None or isinstance(argument, list):
        return argument and [_taken_in(item, value) for item in argument]
    if devices.is_device_array(argument):
        is_usable = isinstance(value.type, RefType) or (argument.flags.c_contiguous and argument.dtype == value.dtype)
        return Held(argument, None, False) if is_usable else Held(argument.astype(value.dtype, order="C"))
    array = np.asarray(argument, value.dtype)
    return held(array) if array.ndim else array[()]


def _given_out(holder: Slots, value: Value, is_on_device: bool) -> object:
    """A result that shares memory with nothing."""
    if holder[0] is None or isinstance(holder[0], list):
        items = holder.pop()
        return items and [_given_out([item], value, is_on_device) for item in items]
    is_hosts = not is_on_device or isinstance(value.type, ListType)
    stays_on_host = type(holder[0]) is not Held and not value.ndim and is_hosts
    return holder[0] if stays_on_host else owned(holder, 0).shaped()


class Executable:
    """Arrays come back as CuPy's, and so do the scalars that were computed from them."""

    def __init__(self, program: Program, device: int, fuses: bool) -> None:
        self.device, self.fuses = device, fuses
        self._scalars = [position for position, value in enumerate(program.inputs) if not value.ndim]
        self._program = prepare(program)
        self._variants: dict[tuple[bool, ...], _Program] = {}

    def variant(self, on_device: tuple[bool, ...]) -> _Program:
        if on_device not in self._variants:
            there = dict(zip(self._scalars, on_device))
            inputs = [there.get(position, True) for position in range(len(self._program.inputs))]
            self._variants[on_device] = _Program(self._program, inputs, self.fuses)
        return self._variants[on_device]

    def __call__(self, *arguments: object) -> Results:
        module = cupy() if devices.Devices.in_use else devices.require_gpu(self.device)
        program = self.variant(tuple([_has_device_data(arguments[position]) for position in self._scalars]))
        outer, runtime.thread.device = runtime.thread.device, self.device
        try:
            with module.cuda.Device(self.device):
                return program(*arguments)
        finally:
            runtime.thread.device = outer

    def describe(self) -> list[str]:
        program = next(iter(self._variants.values()), None) or self.variant((False,) * len(self._scalars))
        ops = list(program.program.block.walk())
        runs = [op.attributes["run"] for op in ops if op.primitive is launch]
        graphs = [len(run.launches) for run in runs if isinstance(run, Graph)]
        kernels = len(runs) - len(graphs) + sum(graphs)
        waits = sum(op.primitive is to_host and op.operands[0] in program.context.on_device for op in ops)
        return [
            f"Fused kernels: {kernels}, with {sum(graphs)} of them in {len(graphs)} CUDA graphs",
            f"Waits for a scalar: {waits}",
            f"Host calls: {len(program.host_calls)}",
            *(f"  {op.label()}" for op in program.host_calls),
        ]


def _has_device_data(argument: object) -> bool:
    return any(map(devices.is_device_array, argument if isinstance(argument, list) else [argument]))


@functools.lru_cache(maxsize=4096)
def _single(
    module: ModuleType,
    device: int,
    primitive: Primitive,
    types: tuple[ArrayType, ...],
    attributes: tuple[tuple[str, Hashable], ...],
) -> Executable:
    program = Program(primitive.name)
    with building(builder := Builder(program)):
        arguments = [program.block.add_argument(type) for type in types]
        program.block.yields = builder.add(primitive, arguments, dict(attributes))
    return Executable(program, device, fuses=True)


def evaluate(device: int, primitive: Primitive, arrays: Slots, attributes: Attributes) -> Slots:
    """One eager operation. It runs the kernel that a program would, so the two agree; that kernel takes any sizes."""
    if primitive.elementwise and primitive.is_transparent:
        return arrays
    if primitive is shapes.reshape and devices.is_device_array(arrays[0]) and arrays[0].flags.c_contiguous:
        return [arrays[0].reshape(tuple(map(int, arrays[1:])))]
    if primitive in (effects.check, effects.host):
        return primitive.kernel(*(devices.moved(array, None) for array in arrays), **attributes)
    types = tuple([ArrayType(x.dtype, tuple([1 if size == 1 else None for size in x.shape])) for x in arrays])
    return list(_single(cupy(), device, primitive, types, tuple(attributes.items()))(*arrays))
