"""The base class of layers: a tree of parameters, buffers and sublayers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from to_static.function.static_function import Model
from to_static.nn import state
from to_static.nn.initializer import create_parameter
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor import Tensor
from to_static.tensor.exchange import destination, move_in_place
from to_static.tensor.parameter import Attr, Initialize, Parameter, unique_name
from to_static.tensor.places import Place
from to_static.tracing import Function

# A layer that `to_static` was given passes these on to its `forward`.
_STATIC_ATTRIBUTES = (
    *"cache_info code concrete_program explain get_concrete_program main_program".split(),
    *"picture profile program_cache rollback".split(),
)


class HookHandle:
    def __init__(self, hooks: list[Any], entry: object) -> None:
        self._hooks = hooks
        self._entry = entry

    def remove(self) -> None:
        self._hooks[:] = [entry for entry in self._hooks if entry is not self._entry]


class Layer:
    training = True
    _dtype: DType = None
    _name_scope: str | None = None
    _full_name = ""
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _sub_layers: dict[str, Any]
    _unsaved_buffers: set[str]
    # Each is when it runs, the function, and whether that takes keyword arguments.
    _hooks: list[tuple[str, Callable[..., Any], bool]]

    def __new__(cls, /, *_: object, **__: object) -> Self:
        layer = object.__new__(cls)
        for name in ("_parameters", "_buffers", "_sub_layers"):
            object.__setattr__(layer, name, {})
        object.__setattr__(layer, "_unsaved_buffers", set())
        object.__setattr__(layer, "_hooks", [])
        return layer

    def __init__(self, name_scope: str | None = None, dtype: DType = None) -> None:
        self._name_scope = name_scope
        self._dtype = dtype

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define `forward`")

    def __call__(self, /, *inputs: Any, **kwargs: Any) -> Any:
        if not self._hooks:
            return self.forward(*inputs, **kwargs)
        for when, hook, with_kwargs in tuple(self._hooks):
            if when == "before":
                changed = hook(self, inputs, kwargs) if with_kwargs else hook(self, inputs)
                if changed is not None and with_kwargs:
                    inputs, kwargs = changed
                elif changed is not None:
                    inputs = changed if isinstance(changed, tuple) else (changed,)
        output = self.forward(*inputs, **kwargs)
        for when, hook, with_kwargs in tuple(self._hooks):
            if when == "after":
                changed = hook(self, inputs, kwargs, output) if with_kwargs else hook(self, inputs, output)
                output = output if changed is None else changed
        return output

    def _add_hook(self, entry: tuple[str, Callable[..., Any], bool], prepend: bool) -> HookHandle:
        self._hooks.insert(0 if prepend else len(self._hooks), entry)
        return HookHandle(self._hooks, entry)

    def register_forward_pre_hook(
        self, hook: Function, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """`hook(layer, inputs)` may return new inputs."""
        return self._add_hook(("before", hook, with_kwargs), prepend)

    def register_forward_post_hook(
        self, hook: Function, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """`hook(layer, inputs, output)` may return a new output."""
        return self._add_hook(("after", hook, with_kwargs), prepend)

    def __getattr__(self, name: str) -> Any:
        if name in self._parameters:
            return self._parameters[name]
        if name in self._sub_layers:
            return self._sub_layers[name]
        if name in self._buffers:
            return self._buffers[name]
        if name in _STATIC_ATTRIBUTES and hasattr(self.forward, name):
            return getattr(self.forward, name)
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: object) -> None:
        if isinstance(value, Parameter):
            self._register(self._parameters, name, value)
        elif isinstance(value, Layer):
            self._register(self._sub_layers, name, value)
        elif name in self._parameters or name in self._sub_layers:
            if value is not None:
                kind = "Parameter" if name in self._parameters else "Layer"
                raise TypeError(f"`{name}` must be a {kind} or None, not {type(value).__name__}")
            (self._parameters if name in self._parameters else self._sub_layers)[name] = None
        elif name in self._buffers:
            self._buffers[name] = value
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        for table in (self._parameters, self._sub_layers, self._buffers):
            if name in table:
                del table[name]
                return
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        return [*object.__dir__(self), *self._parameters, *self._sub_layers, *self._buffers]

    def _register(self, table: dict[str, Any], name: str, value: Any) -> Any:
        if not isinstance(name, str) or not name:
            raise KeyError(f"a name must be a string that is not empty, not {name!r}")
        if name not in table and not hasattr(type(self), name) and hasattr(self, name):
            delattr(self, name)
        table[name] = value
        return value

    def add_parameter(self, name: str, parameter: Parameter | None) -> Any:
        if parameter is not None and not isinstance(parameter, Parameter):
            raise TypeError(f"`{name}` must be made by `create_parameter`, but is a {type(parameter).__name__}")
        return self._register(self._parameters, name, parameter)

    def add_sublayer(self, name: str, sublayer: Layer | None) -> Any:
        if sublayer is not None and not isinstance(sublayer, Layer):
            raise TypeError(f"`{name}` must be a Layer, not {type(sublayer).__name__}")
        return self._register(self._sub_layers, name, sublayer)

    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """State that is not trained. `persistable` says whether `state_dict` has it."""
        if tensor is not None and not isinstance(tensor, Tensor):
            raise TypeError(f"the buffer `{name}` must be a Tensor, not {type(tensor).__name__}")
        self._register(self._buffers, name, tensor)
        self._unsaved_buffers.discard(name) if persistable else self._unsaved_buffers.add(name)

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Attr = None,
        dtype: DType = None,
        is_bias: bool = False,
        default_initializer: Initialize | None = None,
    ) -> Any:
        name = unique_name(f"{self.full_name()}.{'b' if is_bias else 'w'}")
        dtype = self._dtype if dtype is None else dtype
        return create_parameter(shape, dtype, name, attr, is_bias, default_initializer)

    def full_name(self) -> str:
        if not self._full_name:
            words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__)
            self._full_name = unique_name(self._name_scope or words.lower())
        return self._full_name

    def _tree(self, prefix: str) -> list[tuple[str, Layer]]:
        """Depth first. A layer that is used twice comes twice."""
        found: list[tuple[str, Layer]] = [(prefix, self)]
        for name, child in self._sub_layers.items():
            if child is not None:
                found += child._tree(_joined(prefix, name))
        return found

    def _members(self, table: str, prefix: str, include_sublayers: bool) -> list[tuple[str, Any]]:
        found = []
        for path, layer in self._tree(prefix) if include_sublayers else [(prefix, self)]:
            for name, item in getattr(layer, table).items():
                if item is not None:
                    found.append((_joined(path, name), item))
        return found

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return iter(state.distinct(self._members("_parameters", prefix, include_sublayers), remove_duplicate))

    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return iter(state.distinct(self._members("_buffers", prefix, include_sublayers), remove_duplicate))

    def named_sublayers(
        self, prefix: str = "", include_self: bool = False, *, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Layer]]:
        return iter(state.distinct(self._tree(prefix), remove_duplicate)[0 if include_self else 1 :])

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        return iter(state.distinct(self._members("_sub_layers", "", False), True))

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        return [parameter for _, parameter in self.named_parameters("", include_sublayers)]

    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        return [buffer for _, buffer in self.named_buffers("", include_sublayers)]

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        return [layer for _, layer in self.named_sublayers("", include_self)]

    def children(self) -> Iterator[Layer]:
        return iter([layer for _, layer in self.named_children()])

    def apply(self, fn: Callable[[Layer], object]) -> Self:
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        for layer in self.sublayers(include_self=True):
            layer.training = bool(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        for parameter in self.parameters():
            parameter.clear_grad(set_to_zero)

    def state_dict(self, include_sublayers: bool = True, structured_name_prefix: str = "") -> dict[str, Tensor]:
        """The layer's own Tensors, not copies. One that is shared has an entry under each of its names."""
        found = {}
        for path, layer in self._tree("") if include_sublayers else [("", self)]:
            for name, tensor in (*layer._parameters.items(), *layer._buffers.items()):
                if tensor is not None and name not in layer._unsaved_buffers:
                    found[structured_name_prefix + _joined(path, name)] = tensor
        return found

    def set_state_dict(
        self, state_dict: Mapping[str, object], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Gives the missing keys, with a warning, and the unexpected ones. After an error nothing has changed."""
        own = self.state_dict()
        return state.restore(own if use_structured_name else {str(x.name): x for x in own.values()}, state_dict)

    set_dict = load_dict = set_state_dict
    to_static_state_dict = state_dict

    # PyTorch's names.

    def load_state_dict(self, state_dict: Mapping[str, object], strict: bool = True) -> tuple[list[str], list[str]]:
        if strict and (unlike := sorted(set(self.state_dict()) ^ set(state_dict))):
            raise RuntimeError(f"these keys are missing or unexpected, so nothing was loaded: {', '.join(unlike)}")
        return self.set_state_dict(state_dict)

    def modules(self) -> Iterator[Layer]:
        return iter(self.sublayers(include_self=True))

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, Layer]]:
        return self.named_sublayers(prefix, include_self=True)

    def add_module(self, name: str, module: Layer | None) -> None:
        self.add_sublayer(name, module)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self.add_parameter(name, param)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.clear_gradients(not set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.stop_gradient = not requires_grad
        return self

    register_forward_hook = register_forward_post_hook

    def to(self, device: str | Place | None = None, dtype: DType = None, blocking: bool | None = None) -> Self:
        """Move the parameters, buffers and Tensor attributes in place, and cast the floating-point ones."""
        device, dtype = destination(device, dtype)
        layers = self.sublayers(include_self=True)
        # Paddle counts a Tensor that is simply assigned as a buffer.
        assigned = [x for layer in layers for x in vars(layer).values() if isinstance(x, Tensor) and x.is_leaf]
        for tensor in (*self.parameters(), *self.buffers(), *assigned):
            move_in_place(tensor, device, dtype)
        for layer in layers if dtype is not None else ():
            layer._dtype = dtype
        return self

    def cuda(self, device: int = 0) -> Self:
        return self.to(f"gpu:{device}")

    def cpu(self) -> Self:
        return self.to("cpu")

    def astype(self, dtype: DType) -> Self:
        return self.to(dtype=dtype)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={list(x.shape)}" for name, x in self.named_parameters(include_sublayers=False))

    def __repr__(self) -> str:
        children = "".join(f"\n({name}): {child!r}".replace("\n", "\n  ") for name, child in self._sub_layers.items())
        return f"{type(self).__name__}({self.extra_repr()}{children and children + chr(10)})"


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


Model.register(Layer)
