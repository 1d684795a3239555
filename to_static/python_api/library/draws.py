"""Random draws. They come from NumPy's or Python's own generator: natively where we can, and otherwise on the host."""

import contextlib
import functools
import random
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.boundary import OPAQUE, call_lending, call_on_host, current_trace, foreign, has_form, traced
from to_static.ir import ConversionError, Value, ops
from to_static.numpy_api import encoded_results, random_arrays
from to_static.numpy_api.arguments.conversion import Unsupported, holds_staged, index_of
from to_static.numpy_api.arguments.shapes import axis_of
from to_static.numpy_api.declared import sample_of, twin_of
from to_static.numpy_api.dispatch import accepts
from to_static.numpy_api.encoded import access
from to_static.python_api.language import containers, prelude
from to_static.python_api.library import python_draws
from to_static.tracing import Arguments, package_of, scalar, settle
from to_static.tracing.markers import Function, Keywords, type_of
from to_static.values import Items, StagedArray, new_array
from to_static.values.arrays.encoded import Encoded
from to_static.values.containers import lists
from to_static.values.generators import SOURCES, made_by, stream_of

_GENERATORS = tuple(SOURCES)
_MAKERS = [(np.random.default_rng, np.random.Generator), *((kind, kind) for kind in _GENERATORS)]
_UNBOUND = random.Random.random, random.Random.getrandbits
_OTHERS = np.random.seed, *_UNBOUND, *(maker for maker, _ in _MAKERS)


def is_draw(function: object) -> bool:
    is_method = issubclass(type_of(getattr(function, "__self__", None)), _GENERATORS)
    return is_method or any(function is other for other in _OTHERS)


def call(function: Function, arguments: tuple[object, ...], keywords: Keywords) -> Any:
    name, owner, trace = function.__name__, getattr(function, "__self__", None), current_trace()
    if function in _UNBOUND and arguments:
        owner, *rest = arguments
        function, arguments = types.MethodType(function, owner), tuple(rest)
    trace.outside.exposure.changed_packages.add(package_of(type_of(owner)))
    for maker, kind in _MAKERS:
        if function is maker:
            return settle(functools.partial(_made, maker, kind, keywords), *arguments)
    if name == "seed":
        return call_on_host(function, arguments, keywords, name=name)
    if (
        name == "spawn"
        and type_of(owner) is np.random.Generator
        and len(counts := [*arguments, *keywords.values()]) == 1
    ):
        children = call_on_host(function, arguments, keywords, OPAQUE, name=name)
        child = functools.partial(_child, children)
        return containers.to_list(traced(map, child, traced(range, *counts)))
    trace.host_calls += 1
    return settle(lambda *items: _draw(function, owner, items, keywords), *arguments)


def _made(maker: Function, kind: type, keywords: Keywords, *arguments: object) -> object:
    seeds = [*arguments, *keywords.values()]
    if maker is np.random.default_rng and len(seeds) == 1 and type_of(seeds[0]) is kind:
        return seeds[0]
    return made_by(maker, arguments, keywords, kind)


def _child(children: object, position: object) -> object:
    return made_by(list.__getitem__, (children, position), {}, np.random.Generator)


def _draw(function: Function, owner: object, arguments: tuple[object, ...], keywords: Keywords) -> object:
    name, stream = function.__name__, stream_of(owner)
    if name == "shuffle":
        order = functools.partial(_order, function, stream)
        if _shuffle(order, owner, arguments, keywords):
            return None
    elif stream is not None:
        with contextlib.suppress(Unsupported):
            return _natively(stream, name, arguments, keywords)
    return _on_host(function, owner, arguments, keywords)


def _natively(stream: ops.Stream, name: str, arguments: Arguments, keywords: Keywords) -> object:
    if stream.source == SOURCES[random.Random]:
        return python_draws.call(stream, name, *arguments, **keywords)
    ours = random_arrays.METHODS.get((stream.source, name))
    if ours is None or foreign.holds_foreign((arguments, keywords)) or not accepts(ours, 1 + len(arguments), *keywords):
        raise Unsupported
    return ours(stream, *arguments, **keywords)


def _shuffle(order: Callable[[object], StagedArray], owner: object, arguments: Arguments, keywords: Keywords) -> bool:
    """Whether it could be done by drawing the new order."""
    is_pythons, first = issubclass(type_of(owner), random.Random), arguments[0] if arguments else None
    is_alone = len(arguments) == 1 and not keywords
    takes_axis = type_of(owner) is np.random.Generator and len(arguments) + len(keywords) == 2
    if isinstance(first, list) and is_alone:
        lists.assign_all(first, containers.to_list(traced(prelude.picked, first, order(traced(len, first)))))
    elif not isinstance(first, StagedArray | Encoded) or not first.sizes:
        return False
    elif isinstance(first, Encoded):
        if is_pythons or not is_alone:
            return False
        access.set_item(first, ..., access.get_item(first, order(traced(len, first))))
    # Python's shuffle swaps the rows of a matrix as views, which repeats some of them.
    elif (is_alone or (takes_axis and keywords.keys() <= {"axis"})) and (len(first.sizes) == 1 or not is_pythons):
        axis = axis_of([*arguments[1:], *keywords.values(), 0][0], len(first.sizes))
        # NumPy draws nothing for an array without elements.
        count = ops.choose(ops.product(first.sizes) > 0, first.sizes[axis], 0) if first.sizes[1:] else first.sizes[0]
        positions = order(scalar(count, True)).value
        if count is not first.sizes[axis]:
            positions = ops.update(ops.iota(first.sizes[axis]), [(0, count, 1)], ops.reshape(positions, [count]))
        first.assign(ops.reshape(ops.take(first.value, positions, axis), first.sizes))
    else:
        return False
    return True


def _on_host(function: Function, owner: object, arguments: tuple[object, ...], keywords: Keywords) -> object:
    name, first = function.__name__, arguments[0] if arguments else None
    is_pythons = issubclass(type_of(owner), random.Random)
    if name == "choice" and is_pythons and isinstance(first, StagedArray | Encoded | list | tuple):
        return traced(prelude.chosen, first, lambda count: call_on_host(_position, (function, count), {}, 0, name=name))
    if isinstance(out := keywords.get("out"), StagedArray):
        call_lending(function, arguments, keywords, None, [out], name=name)
        return out
    sample = None if name == "shuffle" else _sample(owner, name, arguments, keywords)
    # A single record may be a view.
    if encoded_results.are_encoded(sample) and not isinstance(sample, np.void):
        return encoded_results.call(function, arguments, keywords, sample, name=name, pure=False)
    if sample is None or not has_form(sample) or (type(sample) is int and abs(sample) >= 2**62):
        return foreign.call(function, arguments, keywords)
    sizes = [x for x in foreign.nested((arguments, keywords)) if _may_set_a_size(x)]
    return call_on_host(function, arguments, keywords, sample, name=name, static_shapes=not sizes)


def _sample(owner: object, name: str, arguments: tuple[object, ...], keywords: Keywords) -> object:
    if foreign.holds_foreign((arguments, keywords)):
        return None
    for fill in range(3):
        try:
            sampled = [sample_of(item, fill + position) for position, item in enumerate(arguments)]
            named = {label: sample_of(item, fill + len(arguments)) for label, item in keywords.items()}
            if name == "choice":
                # No sample would add up to 1.
                named.pop("p", None)
                sampled[3:4] = [None][: len(sampled) > 3]
            twin = random.Random(0) if isinstance(owner, random.Random) else twin_of(owner)
            return getattr(twin, name)(*sampled, **named)
        except ConversionError:
            raise
        except Exception:
            continue
    return None


def _position(choice: Callable[[range], int], count: int) -> int:
    return choice(range(count))


def _order(shuffle: Function, stream: ops.Stream | None, count: object) -> StagedArray:
    if stream is not None:
        return new_array(stream.order(index_of(count)))
    return call_on_host(_shuffled_positions, (shuffle, count), {}, np.zeros(1, int), name="shuffle")


def _shuffled_positions(shuffle: Function, count: int) -> np.ndarray:
    shuffle(positions := np.arange(count))
    return positions


def _may_set_a_size(item: object) -> bool:
    if isinstance(item, list | tuple | dict | Items):
        return isinstance(item, Items) and isinstance(item.length, Value)
    if isinstance(item, StagedArray) and item.sizes:
        return any(isinstance(size, Value) for size in item.sizes)
    return holds_staged(item) and getattr(item, "dtype", np.dtype(int)).kind in "iu"
