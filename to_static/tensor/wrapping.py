"""Turns a function on IR values into one on Tensors, and promotes dtypes as Paddle does."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from to_static.autograd import tape
from to_static.boundary import active_trace, current_trace
from to_static.ir import Constant, Value, current_builder, ops
from to_static.ir.devices import Device, Devices, copy_of, device_of, is_device_array, moved, name_of, placed_on
from to_static.ir.scopes import assigned
from to_static.ir.types import BFLOAT16, FLOAT32, is_half, is_inexact
from to_static.numpy_api.arguments import conversion, shapes
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor import precision, spellings
from to_static.tensor.default_dtype import default_dtype
from to_static.tensor.kinds import Axes, Integer, Integers, Operand
from to_static.tensor.places import Place, default_device, device_named
from to_static.tensor.tensor import Size, Tensor, device_holding, ir_value, wrap
from to_static.tracing import is_number, number_value
from to_static.tracing.markers import Dead
from to_static.values import StagedArray, items_of

Function = TypeVar("Function", bound=Callable[..., Any])
# The public functions, by name.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
COMPOSITES: set[str] = set()


class _Asked(threading.local):
    """The `device=` of the call that is being made."""

    place: str | Place | None = None


_asked = _Asked()


def dtype_of(dtype: DType, default: np.dtype | None = None) -> np.dtype:
    return (default or default_dtype()) if dtype is None else conversion.supported_dtype(dtype)


def _unwrapped(item: Any, tracked: list[Value], devices: dict[Device, None]) -> Any:
    if isinstance(item, Tensor):
        value = ir_value(item)
        tracked += [] if item.stop_gradient else [value]
        devices[device_holding(item) if Devices.in_use else None] = None
        if Devices.in_use and current_builder() and isinstance(value, Constant) and device_of(value.data) is not None:
            return Constant(moved(value.data, None))  # A hand-built program keeps its constants on the host.
        return value
    if type(item) is Dead:
        raise item.error()
    if type(item) is Size:
        return int(item)
    if Devices.in_use and is_device_array(item):
        devices[device_of(item)] = None
        return Constant(copy_of(item))
    if isinstance(item, StagedArray | np.ndarray):
        return item.value if isinstance(item, StagedArray) else Constant(np.array(item))
    if (items := items_of(item)) is not None:
        if isinstance(items.element.same, Tensor | Dead):  # Every element is this one, so the list stores none.
            _unwrapped(items.element.same, tracked, devices)
        elif items.element.takes_gradients:
            tracked += items.columns[:1]
        devices[current_trace().placement.device] = None
        return item
    return [_unwrapped(part, tracked, devices) for part in item] if isinstance(item, list | tuple) else item


def as_tensor(value: Value, tracked: Sequence[Value], differentiable: bool = True) -> Tensor:
    """`tracked` is the inputs that gradients can reach."""
    flows = bool(tracked) and differentiable and tape.mode.enabled and is_inexact(value.dtype)
    if current_builder() is None:
        flows = flows and isinstance(value, tape.Variable)
    elif tracked and not flows and is_inexact(value.dtype):
        value = ops.untracked(value) if tape.mode.enabled else ops.stop_gradient(value)
    else:
        value = tape.unless_disabled(value)
    # Each result is a value of its own, so that a gradient can be asked for it alone.
    return wrap(ops.identity(value) if flows and value in tracked else value, not flows)


def new_device(given: str | Place | None = None) -> Device:
    """Where a Tensor goes that is not computed from another."""
    given = _asked.place if given is None else given
    device = default_device() if given is None else device_named(given)
    if (trace := active_trace()) is not None:
        trace.placement.require(device, "a new Tensor")
    return device


def _common_device(devices: dict[Device, None], name: str) -> Device:
    if len(devices) > 1:
        places = " and ".join(map(name_of, devices))
        raise ValueError(f"`{name}` was given Tensors on {places}. Move them to one device with `.to(...)`.")
    return next(iter(devices)) if devices else new_device()


def _wrapped(result: Any, convert: Callable[[Value], Any]) -> Any:
    if isinstance(result, Value):
        return convert(result)
    if not isinstance(result, list | tuple):
        return result
    return _same_kind(result, [_wrapped(part, convert) for part in result])


def _same_kind(like: Any, parts: list[Any]) -> Any:
    return like._make(parts) if hasattr(like, "_make") else type(like)(parts)


# Takes the result, the first argument, the function on IR values, and the other arguments by position and by name.
Sharing = Callable[[Any, Tensor, Any, Any, Any], None]


def on_tensors(
    implementation: Callable[..., Any], differentiable: bool = True, composite: str = "", shares: Sharing | None = None
) -> Callable[..., Any]:
    def function(*arguments: object, **keywords: object) -> Any:
        tracked: list[Value] = []
        devices: dict[Device, None] = {}
        given = _unwrapped(arguments, tracked, devices)
        named = {key: _unwrapped(item, tracked, devices) for key, item in keywords.items()}
        device = _common_device(devices, implementation.__name__)

        def compute() -> Any:
            if composite and current_builder() is not None:
                return _in_composite(composite, lambda: implementation(*given, **named))
            return implementation(*given, **named)

        if device is None or current_builder() is not None:
            result = compute()
        else:
            with placed_on(device):
                result = compute()
            result = _wrapped(result, lambda x: ops.on_device(x, device))
        result = _wrapped(result, lambda x: as_tensor(x, tracked, differentiable))
        if shares is not None and isinstance(arguments[0], Tensor):
            shares(result, arguments[0], implementation, given[1:], named)
        return result

    return functools.update_wrapper(function, implementation)


def _in_composite(name: str, build: Callable[[], Any]) -> Any:
    built, values = [], list[Value]()

    def flat() -> list[Value]:
        built.append(build())
        _wrapped(built[0], values.append)
        return values

    results = iter(ops.composite(name, flat))
    return _wrapped(built[0], lambda _: next(results))


def _with_options(call: Callable[[], Any], options: dict[str, Any]) -> Any:
    """Pinned memory only speeds up a copy to a GPU."""
    with assigned(_asked, "place", device := options.get("device")):
        result = call() if device is None else call().to(device)
    if (out := options.get("out")) is not None:
        if isinstance(result, list | tuple):
            result = _same_kind(result, [FUNCTIONS["assign"](*pair) for pair in zip(result, out, strict=True)])
        else:
            result = FUNCTIONS["assign"](result, out)
    if options.get("requires_grad"):
        result.stop_gradient = False
    return result


def register(key: str, function: Callable[..., Any], respell: spellings.Respelling | None = None) -> None:
    """Make a function on Tensors public. A key such as "functional.unfold" tells apart two of one name.

    One that takes a Tensor first is a method too.
    """
    name, own = key.rpartition(".")[2], spellings.Parameters(function)

    @functools.wraps(function)
    def spelled(*arguments: object, **keywords: object) -> Any:
        if respell is not None:
            arguments = respell(arguments, keywords)
        if len(arguments) > own.positional:
            arguments = own.without_name(arguments)
        options = None
        if keywords:
            keywords = spellings.renamed(name, keywords, own.names)
            options = {key: keywords.pop(key) for key in spellings.OPTIONS.intersection(keywords) - own.names}
            if not arguments and own.first in keywords:
                arguments = (keywords.pop(own.first),)
        if (policy := precision.state.policy) is not None:
            arguments, keywords = precision.cast_for(policy, name, arguments, keywords)
        if options:
            return _with_options(lambda: function(*arguments, **keywords), options)
        return function(*arguments, **keywords)

    spelled.__name__ = spelled.__qualname__ = name
    FUNCTIONS[key] = spelled
    if key == name and own.first in ("x", "input", "arr"):
        setattr(Tensor, name, spelled)


def public(
    *keys: str,
    differentiable: bool = True,
    composite: bool = False,
    respell: spellings.Respelling | None = None,
    shares: Sharing | None = None,
) -> Callable[[Function], Function]:
    """Register under the given keys, or the function's own name. The function itself stays one on IR values."""

    def decorate(implementation: Function) -> Function:
        for key in keys or [implementation.__name__.rstrip("_")]:
            name = key.rpartition(".")[2]
            if implementation.__name__ == "<lambda>" or "<locals>" in implementation.__qualname__:
                implementation.__name__ = implementation.__qualname__ = name
            register(key, on_tensors(implementation, differentiable, name * composite, shares), respell)
            COMPOSITES.update([name] * composite)
        return implementation

    return decorate


# For a function that programs show under its own name, and for one whose result takes no gradient.
composite = functools.partial(public, composite=True)
constant = functools.partial(public, differentiable=False)


def operand(item: Operand, dtype: np.dtype | None = None) -> Value:
    """A Tensor's value, a number or a nested list, in `dtype` if one is given."""
    if isinstance(item, list | tuple) and item and any(isinstance(part, Value | list) for part in item):
        return ops.stack(promoted(*(operand(part, dtype) for part in item)))
    value = item if isinstance(item, Value) else number_value(item) if is_number(item) else conversion.value_of(item)
    if dtype is None and not isinstance(item, Value | np.generic) and is_inexact(value.dtype):
        dtype = default_dtype() if value.dtype.kind == "f" else np.result_type(default_dtype(), np.complex64)
    return value if dtype is None else ops.cast(value, dtype)


def _category(dtype: np.dtype) -> int:
    return 3 if dtype.kind == "c" else 2 if is_inexact(dtype) else int(dtype.kind != "b")


def _wider(a: np.dtype, b: np.dtype) -> np.dtype:
    if a == b or (_category(a) != _category(b) and min(_category(a), _category(b)) < 2):
        return max(a, b, key=_category)
    return np.result_type(*(FLOAT32 if dtype == BFLOAT16 else dtype for dtype in (a, b)))


def promoted(*items: Operand) -> list[Value]:
    """A number takes on the Tensors' dtype, unless it is of a higher category."""
    dtypes = [operand(item).dtype for item in items if not is_number(item)]
    for dtype in [operand(item).dtype for item in items if is_number(item)]:
        if not dtypes or _category(dtype) > max(map(_category, dtypes)):
            dtypes.append(dtype)
    return [operand(item, functools.reduce(_wider, dtypes)) for item in items]


def promoted_by_rank(x: Operand, y: Operand) -> list[Value]:
    """For arithmetic, in which a Tensor with no axes does not widen one of the same category that has some."""
    for own, other in ((x, y), (y, x)):
        if isinstance(own, Value) and isinstance(other, Value) and own.ndim > other.ndim == 0:
            if _category(own.dtype) == _category(other.dtype):
                return [operand(item, own.dtype) for item in (x, y)]
    return promoted(x, y)


def floating(x: Operand) -> Value:
    x = operand(x)
    return x if is_inexact(x.dtype) else ops.cast(x, default_dtype())


def in_float32(function: Callable[..., Value], x: Value, *rest: object) -> Value:
    """Half-precision composites compute in float32."""
    x = floating(x)
    return ops.cast(function(ops.cast(x, FLOAT32), *rest), x.dtype) if is_half(x.dtype) else function(x, *rest)


def index(item: Any) -> ops.Index:
    return conversion.index_of(ops.reshape(item, ()) if isinstance(item, Value) and item.type.size == 1 else item)


def sizes_of(shape: Integers) -> list[ops.Index]:
    if isinstance(shape, Value) and shape.ndim:
        return [index(ops.read(shape, [k])) for k in range(shapes.static(ops.dim(shape, 0), "a rank"))]
    return [index(size) for size in (shape if isinstance(shape, list | tuple) else [shape])]


def new_sizes(shape: Integers) -> list[ops.Index]:
    sizes = sizes_of(shape)
    for size in sizes:
        ops.check(size >= 0, ValueError, "a size must not be negative, but is {}", size)
    return sizes


def axis_of(axis: Integer, rank: int) -> int:
    return shapes.axis_of(index(axis), max(rank, 1))


def axes_of(axis: Axes, x: Value) -> list[int]:
    """None and an empty list mean every axis."""
    axes = [] if axis is None else [axis_of(each, x.ndim) for each in sizes_of(axis)]
    if len(set(axes)) != len(axes):
        raise ValueError("an axis is given twice")
    return axes if axes and x.ndim else list(range(x.ndim))
