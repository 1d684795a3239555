"""Random draws. Each is NumPy's or Python's own, made on the host, so the stream is theirs."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.boundary import OPAQUE, call_lending, call_on_host, current_trace, foreign, has_form, traced
from to_static.ir import ConversionError, Value, ops
from to_static.numpy_api import encoded_results
from to_static.numpy_api.arguments.conversion import holds_staged
from to_static.numpy_api.arguments.shapes import axis_of
from to_static.numpy_api.declared import sample_of, twin_of
from to_static.numpy_api.encoded import access
from to_static.python_api.language import containers, prelude
from to_static.tracing import package_of
from to_static.tracing.markers import Function, HostObject, Keywords, type_of
from to_static.values import Items, StagedArray
from to_static.values.arrays.encoded import Encoded
from to_static.values.containers import lists

_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_MAKERS = [(np.random.default_rng, np.random.Generator), *((kind, kind) for kind in _GENERATORS)]


def is_draw(function: object) -> bool:
    is_method = issubclass(type_of(getattr(function, "__self__", None)), _GENERATORS)
    return is_method or function is np.random.seed or any(function is maker for maker, _ in _MAKERS)


def call(function: Function, arguments: tuple[object, ...], keywords: Keywords) -> Any:
    name, owner = function.__name__, getattr(function, "__self__", None)
    current_trace().outside.exposure.changed_packages.add(package_of(type_of(owner)))
    for maker, kind in _MAKERS:
        if function is maker:
            return HostObject(call_on_host(function, arguments, keywords, OPAQUE, name=name).handle, kind)
    if name == "seed":
        return call_on_host(function, arguments, keywords, name=name)
    is_pythons, first = issubclass(type_of(owner), random.Random), arguments[0] if arguments else None
    if name == "choice" and is_pythons and isinstance(first, StagedArray | Encoded | list | tuple):
        return traced(prelude.chosen, first, lambda count: call_on_host(_position, (function, count), {}, 0, name=name))
    if name == "shuffle" and isinstance(first, list) and len(arguments) == 1 and not keywords:
        order = _order(function, traced(len, first))
        return lists.assign_all(first, containers.to_list(traced(prelude.picked, first, order)))
    # Python's shuffle swaps the rows of a matrix as views, which repeats some of them.
    if name == "shuffle" and isinstance(first, StagedArray) and (len(first.sizes) == 1 or not is_pythons):
        takes_axis = type_of(owner) is np.random.Generator
        if first.sizes and len(arguments) + len(keywords) <= 1 + takes_axis and keywords.keys() <= {"axis"}:
            axis = axis_of([*arguments[1:], *keywords.values(), 0][0], len(first.sizes))
            order = _order(function, first.shape[axis])  # type: ignore[attr-defined]
            return first.assign(ops.reshape(ops.take(first.value, order.value, axis), first.sizes))
    is_numpys_shuffle = name == "shuffle" and not is_pythons and len(arguments) == 1 and not keywords
    if is_numpys_shuffle and isinstance(first, Encoded) and first.sizes:
        return access.set_item(first, ..., access.get_item(first, _order(function, traced(len, first))))
    if isinstance(out := keywords.get("out"), StagedArray):
        call_lending(function, arguments, keywords, None, [out], name=name)
        return out
    sample = None if name == "shuffle" else _sample(owner, name, arguments, keywords)
    # A single record may be a view.
    if encoded_results.are_encoded(sample) and not isinstance(sample, np.void):
        return encoded_results.call(function, arguments, keywords, sample, name=name, pure=False)
    if sample is None or not has_form(sample):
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


def _order(shuffle: Function, count: object) -> StagedArray:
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
