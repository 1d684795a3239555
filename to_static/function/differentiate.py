"""`value_and_grad`: a static function that also returns its gradient."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.autograd.reverse.expand import mark_gradient
from to_static.boundary import Handler, current_trace, foreign
from to_static.function.static_function import DEFAULT_BACKEND, StaticFunction
from to_static.ir import Constant, ConversionError, Value, ops
from to_static.ir.types import FLOAT64, is_float, is_inexact
from to_static.numpy_api.sparse_formats import is_sparse, staged
from to_static.python_api import calls
from to_static.python_api.language import attributes
from to_static.tensor import Tensor, wrap
from to_static.tracing import StagedScalar, ends_trace, family_of, ir_value_of, is_number, scalar, settle, weakness
from to_static.tracing.markers import Function, HostObject, Keywords, NeedsConcrete, type_of
from to_static.tracing.ownership import Inlined
from to_static.values import StagedArray, items_of, new_array, sparse
from to_static.values.arrays.encoded import Encoded, encoded
from to_static.values.arrays.encodings import TIMES
from to_static.values.arrays.given import tracked_in_place
from to_static.values.sparse import FIELDS, format_of


def value_and_grad(fn: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Any:
    """`fn` returns a real scalar, or `(scalar, anything)` with `has_aux`. The gradient is shaped like its argument."""
    if not callable(fn):
        raise TypeError(f"value_and_grad takes something callable, not {type(fn).__name__}")
    if not all(isinstance(k, int) for k in ([argnums] if not isinstance(argnums, list | tuple) else argnums)):
        raise TypeError("argnums must be an int or a sequence of ints")
    inner = fn if isinstance(fn, StaticFunction) else None
    differentiated = _Differentiated(fn, argnums if isinstance(argnums, int) else tuple(argnums), has_aux)
    input_spec, backend = (inner._input_spec, inner._backend) if inner else (None, DEFAULT_BACKEND)
    result = StaticFunction(differentiated, input_spec, backend, True)
    result._always_traces = True
    return result


class _Differentiated(Inlined):
    def __init__(self, function: Function, argnums: int | tuple[int, ...], has_aux: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.func, self.argnums, self.has_aux = function, argnums, has_aux

    def __call__(self, /, *arguments: object, **keywords: object) -> object:
        return value_and_grad(self.func, self.argnums, self.has_aux)(*arguments, **keywords)

    def inline(self, /, *arguments: object, **keywords: object) -> object:
        outside = current_trace().outside
        for name in ("argnums", "has_aux") if attributes.is_outside(self) else ():
            source = f"{outside.source_of(self)}.{name}"
            outside.guards.require_equal(source, getattr(self, name), f"{name} is the same")
        return settle(functools.partial(self._differentiate, keywords), *arguments, depth=1)

    def _differentiate(self, keywords: Keywords, *arguments: object) -> object:
        positions = [self.argnums] if isinstance(self.argnums, int) else self.argnums
        if not all(-len(arguments) <= position < len(arguments) for position in positions):
            raise TypeError(f"argnums is {self.argnums}, but {len(arguments)} positional arguments were given")
        leaves, given = _Leaves(), list(arguments)
        with tape.GradMode(True), tape.following_arrays():
            for position in dict.fromkeys(k % len(arguments) for k in positions):
                given[position] = _mapped(leaves.track, arguments[position])
            shapes = [_mapped(lambda leaf: leaf, given[position]) for position in positions]
            with leaves.writing_back():
                result = calls.call(attributes.get(self, "func"), *given, **keywords)
        if self.has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("with has_aux=True, the function must return a pair: (value, anything)")
        grads = settle(leaves.gradients, result[0] if self.has_aux else result)
        if tape.mode.follows_arrays and not tape.mode.enabled:
            result = settle(functools.partial(_mapped, _stopped), result)
        by_leaf = {id(tracked): grad for (_, tracked, _), grad in zip(leaves.entries, grads)}
        shaped = tuple(_mapped(lambda leaf: by_leaf[id(leaf)], shape, np.zeros_like) for shape in shapes)
        return result, shaped[0] if isinstance(self.argnums, int) else shaped


def _mapped(function: Callable[[object], Any], item: object, other: Callable[..., object] = lambda x: x) -> object:
    """`other` is for those fields of records that hold no floats."""
    if isinstance(item, Encoded) and item.dtype.names:
        leaves = [function(leaf) if is_inexact(leaf.dtype) else other(leaf) for leaf in item.leaves]
        return encoded(item.cls, item.dtype, leaves)
    if isinstance(item, Encoded | TIMES):
        return function(item)
    if is_sparse(item):
        return _mapped_entries(function, item, keeps_zeros=other is not np.zeros_like)
    if (items := items_of(item)) is not None:
        raise NeedsConcrete("the length of a list that is differentiated", items.witness(), "Pass an array instead.")
    if (parts := attributes.parts_or_fields(item)) is not None:
        return current_trace().heap.new(parts[0].build([_mapped(function, child, other) for child in parts[1]]))
    return item if item is None or isinstance(item, str) else function(item)


def _mapped_entries(function: Callable[[object], Any], item: object, keeps_zeros: bool) -> object:
    """The gradient of a sparse matrix has the same pattern."""
    trace = current_trace()
    if format_of(type_of(item)) not in FIELDS or foreign.is_foreign(item) or not sparse.is_enabled():
        reason = trace.policy.reasons.get(sparse.ALL_SPARSE, "its format, or something that is done with it")
        cause = f"this sparse matrix has no gradient, since only SciPy can handle {reason}"
        raise ConversionError(cause, "Give it as CSR, CSC or COO, and use only the operations that the docs list.")
    matrix = staged(item)
    result = matrix.holding(function(matrix.stored), matrix.zeros if keeps_zeros else None)
    result.is_borrowed = keeps_zeros
    return result


class _Leaves:
    def __init__(self) -> None:
        # Each leaf, what stands for it in the function, and the value that the gradient is taken at.
        self.entries: list[tuple[Any, Any, Value]] = []

    def track(self, leaf: object) -> object:
        value = ir_value_of(leaf) if _is_numeric(leaf) else None
        if value is None or not is_inexact(value.dtype):
            has_dtype = value is not None or isinstance(leaf, Encoded)
            what = (
                f"dtype {getattr(leaf if value is None else value, 'dtype', None)}"
                if has_dtype
                else type_of(leaf).__name__
            )
            raise TypeError(f"a gradient needs floating-point inputs, not {what}")
        start = ops.identity(value)
        tracked: object = tracked_in_place(leaf, start) if isinstance(leaf, StagedArray) else None
        if tracked is None:
            tracked = wrap(start, False) if isinstance(leaf, Tensor) else family_of(leaf).like(leaf, start)
        self.entries.append((leaf, tracked, start))
        return tracked

    def _written(self) -> list[tuple[StagedArray, StagedArray]]:
        arrays = (entry for entry in self.entries if isinstance(entry[0], StagedArray) and entry[0] is not entry[1])
        return [(leaf, tracked) for leaf, tracked, start in arrays if tracked.buffer.contents is not start]

    @contextlib.contextmanager
    def writing_back(self) -> Iterator[None]:
        """What the function writes to an argument reaches the real one, however the function ends."""

        def write_back(_: object = None) -> None:
            for leaf, tracked in self._written():
                leaf.assign(tracked.value)

        failures = current_trace().failures
        handler = Handler(write_back, cleans_up=lambda: bool(self._written()))
        try:
            with failures.within([*failures.handlers, handler], failures.active):
                yield
        except Exception as error:
            if not ends_trace(error):
                write_back()
            raise
        write_back()

    def gradients(self, result: object) -> list[object]:
        if isinstance(result, HostObject):
            result.refuse("what is differentiated")
        if not _is_numeric(result):
            kind = type_of(result).__name__
            raise TypeError(f"value_and_grad needs a function that returns a real scalar, not {kind}")
        output = ir_value_of(result)
        if weakness(result) is True and output.dtype.kind in "bi":
            output = ops.cast(output, FLOAT64)
        if not is_float(output.dtype) or output.type.size != 1:
            raise TypeError(f"value_and_grad needs a function that returns a real scalar, not {output.type}")
        seed = ops.broadcast(Constant(1, output.dtype), ops.shape(output))
        grads = mark_gradient([output], [seed], [start for _, _, start in self.entries], follows_arrays=True)
        return [_like(leaf, grad) for (leaf, _, _), grad in zip(self.entries, grads)]


def _stopped(item: object) -> object:
    if isinstance(item, StagedScalar):
        return scalar(tape.unless_disabled(item.value), item.weak)
    return _like(item, ir_value_of(item)) if isinstance(item, Tensor | StagedArray) else item


def _is_numeric(item: object) -> bool:
    return isinstance(item, Tensor | StagedArray) or is_number(item)


def _like(leaf: object, grad: Value) -> object:
    grad = tape.unless_disabled(grad)
    if isinstance(leaf, Tensor):
        return wrap(grad, False)
    return new_array(grad) if isinstance(leaf, StagedArray) else scalar(grad)
