"""`jit.load`. Nothing in a file is trusted: it is checked whole before anything is compiled."""

import functools
import itertools
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from to_static.function.decorator import to_static
from to_static.function.entry import compiling
from to_static.function.input_spec import InputSpec
from to_static.function.static_function import always_trace
from to_static.ir import ArrayType, Constant, Program, parse_program
from to_static.ir.passes.preconditions import with_preconditions
from to_static.ir.primitives import effects
from to_static.ir.types import DTYPES, INT64, is_subtype
from to_static.nn.layers.loaded import TranslatedLayer
from to_static.optimizer.regularizer import L1Decay, L2Decay
from to_static.storage import records
from to_static.storage.calling import RESULT_KINDS, Argument, SavedFunction, Variant
from to_static.storage.files import FilePath, read_arrays, understanding
from to_static.storage.portable import FUNCTIONS
from to_static.storage.state import decoded
from to_static.storage.streams import is_well_formed
from to_static.tensor import ParamAttr

VERSION, SUFFIX = 2, ".program.safetensors"
LARGEST_MANIFEST = 32 << 20
PENALTIES = {"L1Decay": L1Decay, "L2Decay": L2Decay}
Item = TypeVar("Item")


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _at(items: Sequence[Item], position: int) -> Item:
    _require(type(position) is int and 0 <= position < len(items), "a position is out of range")
    return items[position]


def _type_of(array: np.ndarray) -> ArrayType:
    return ArrayType(array.dtype, array.shape)


def _program(entry: Any, arrays: dict[str, np.ndarray], earlier: dict[str, Any]) -> Program:
    """With its constants back in place, and a check of everything that its operations assume."""
    source = parse_program(entry["text"], {**FUNCTIONS, **earlier})
    constants = [Constant(arrays[name]) for name in entry["constants"]]
    count = len(source.inputs) - len(constants)
    _require([x.type for x in source.inputs[count:]] == [x.type for x in constants], "a constant has the wrong type")
    for op in source.block.walk():
        _require(op.primitive.is_saved, f"a saved program cannot hold `{op.primitive.name}`")
        if op.primitive is effects.check:
            error = op.attributes["error"]
            _require(isinstance(error, type) and isinstance(error(""), Exception), "a check must raise an exception")
        elif op.primitive is effects.host:
            is_draw = op.attributes["function"] in FUNCTIONS.values() and len(op.results) == 1
            takes_arrays = is_draw and all(type(x.type) is ArrayType for x in op.operands)
            _require(takes_arrays and op.operands[0].type == ArrayType(INT64), "a host call must be a random draw")
    return with_preconditions(source, constants)


def _argument(entry: Any) -> Argument:
    kind, number, shape = entry["kind"], entry["number"], tuple(entry["shape"])
    has_kind = kind in (None, "tensor", "array", "number")
    _require(has_kind and isinstance(entry["name"], str), "an argument is of no kind")
    _require(all(size is None or (type(size) is int and size >= 0) for size in shape), "an argument has no shape")
    _require(kind != "number" or (type(number) in (int, float) and not shape), "an argument is not a number")
    return Argument(entry["name"], kind, ArrayType(DTYPES[entry["dtype"]], shape), number)


def _require_result(outputs: list[ArrayType], kind: str, content: Any) -> None:
    if kind == records.KIND:
        _, dtype, parts = records.read(content)
        found = decoded(parts, lambda _, position: _at(outputs, position))
        _require(records.are_leaves(found, dtype), "a result does not fit its dtype")
        decoded(parts, functools.partial(_require_result, outputs))
    elif kind == "streams":
        schema, positions = content
        types = {name: _at(outputs, position) for name, position in positions.items()}
        _require(is_well_formed(schema, types), "a result has no schema")
    else:
        _require(len(_at(outputs, content).shape) in RESULT_KINDS[kind], "a result has the wrong rank")


def _variant(
    entry: Any, arguments: list[Argument], arrays: dict[str, np.ndarray], roles: dict[str, str]
) -> Variant | str:
    if "refusal" in entry:
        return str(entry["refusal"])
    programs: dict[str, Program] = {}
    for part in entry["programs"]:
        program = _program(part, arrays, programs)
        programs[program.name] = program
    inputs, program = entry["inputs"], list(programs.values())[-1]
    given = [_type_of(arrays[item]) if isinstance(item, str) else _at(arguments, item).type for item in inputs]
    wanted = [x.type for x in program.inputs]
    _require(len(given) == len(wanted) and all(map(is_subtype, given, wanted)), "an input has the wrong type")
    _require(all(type(value.type) is ArrayType for value in program.outputs), "an output is not an array")
    decoded(entry["result"], functools.partial(_require_result, [x.type for x in program.outputs]))
    for position, output in entry["updates"]:
        old, new = _at(program.inputs, position), _at(program.outputs, output)
        is_writable = type(inputs[position]) is int or inputs[position] in roles
        _require((old.dtype, old.ndim) == (new.dtype, new.ndim) and is_writable, "an update does not fit")
    constants = {item: arrays[item] for item in inputs if isinstance(item, str) and item not in roles}
    return Variant(program, inputs, constants, entry["result"], dict(entry["updates"]))


@dataclass
class Manifest:
    function: SavedFunction
    # None for a buffer.
    weights: dict[str, ParamAttr | None]
    aliases: dict[str, str]


def _attributes(role: str, settings: dict[str, Any]) -> ParamAttr | None:
    are_known = set(settings) <= {"learning_rate", "need_clip", *PENALTIES}
    _require(are_known and all(type(x) in (bool, float) for x in settings.values()), "a weight has an unknown setting")
    penalty = next((kind(settings[name]) for name, kind in PENALTIES.items() if name in settings), None)
    rate, clips = settings.get("learning_rate", 1.0), settings.get("need_clip", True)
    return None if role == "buffer" else ParamAttr(None, None, rate, penalty, role == "trained", need_clip=clips)


def read_manifest(text: str, arrays: dict[str, np.ndarray]) -> Manifest:
    _require(len(text) <= LARGEST_MANIFEST, f"the program takes more than {LARGEST_MANIFEST >> 20} MiB")
    manifest = json.loads(text)
    names, structure, roles = manifest["names"], manifest["structure"], manifest["roles"]
    have_roles = all(role in ("trained", "frozen", "buffer") for role in roles.values())
    _require(have_roles and all(name and name in arrays for name in roles), "a weight is missing")
    are_paired = type(names) is type(structure) is list and len(names) == len(structure)
    _require(are_paired and all(isinstance(name, str) for name in names), "the arguments have no names")
    arguments, used = [_argument(entry) for entry in manifest["arguments"]], list[int]()

    def use(kind: str, content: Any) -> object:
        if kind == records.KIND:
            _, dtype, parts = records.read(content)
            _require(records.are_leaves(decoded(parts, use), dtype), "an argument does not fit its dtype")
            return None
        used.append(content if kind == "argument" else -1)
        return _at(arguments, used[-1]).type

    decoded(structure, use)
    _require(used == list(range(len(arguments))), "the arguments are not all in place")
    with compiling(), np.errstate(all="ignore"):
        entries = manifest["variants"]
        variants = {(x["kind"], x["training"]): _variant(x, arguments, arrays, roles) for x in entries}
    _require(set(variants) <= set(itertools.product(("tensor", "array"), (False, True))), "a program is of no kind")
    for_inference = (item for (_, training), item in variants.items() if not training)
    _require(any(isinstance(item, Variant) for item in for_inference), "there is no program")
    aliases, settings = manifest.get("aliases", {}), manifest.get("settings", {})
    _require(all(name and name not in arrays and first in roles for name, first in aliases.items()), "a key is wrong")
    weights = {name: _attributes(role, settings.get(name, {})) for name, role in roles.items()}
    return Manifest(SavedFunction(names, structure, arguments, variants, (_function, (text, arrays))), weights, aliases)


def _function(text: str, arrays: dict[str, np.ndarray]) -> SavedFunction:
    return read_manifest(text, arrays).function


def load(path: FilePath) -> TranslatedLayer:
    """A Layer in evaluation mode that does what the saved function or Layer did."""
    name = os.fspath(path).removesuffix(SUFFIX) + SUFFIX
    arrays, metadata = read_arrays(name, {"program": VERSION})
    if "to_static" not in metadata:
        raise ValueError(f"{name} was not written by `jit.save`")
    with understanding(name):
        manifest = read_manifest(metadata["manifest"], arrays)
        layer = TranslatedLayer(manifest.function, manifest.weights, manifest.aliases, arrays)
    # Declaring the dynamic sizes spares a second trace.
    specs: list[Any] = list(itertools.takewhile(lambda spec: isinstance(spec, InputSpec), manifest.function.specs()))
    forward: Any = to_static(layer.eval(), specs).forward
    always_trace(forward.__func__, ["self", *manifest.function.names])
    return layer
