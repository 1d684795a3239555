"""A view is a chain of steps from a buffer. Reading applies them, and writing undoes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from to_static.ir import ConversionError, Value, ops
from to_static.ir.primitives.indexing import numpy_entry
from to_static.values.arrays.strided import Grid, packed_strides

Shape = Sequence[ops.Index]


class Barrier(NamedTuple):
    """Why an array of the caller's cannot be written: it is read-only, or else it overlaps itself."""

    path: str
    is_read_only: bool

    def error(self) -> Exception:
        if self.is_read_only:
            return ValueError("assignment destination is read-only")
        cause = f"`{self.path}` is written, and some of its elements share memory with each other"
        return ConversionError(cause, "Pass a `.copy()` of it, or write to the array that it is a view of.")


@dataclass(frozen=True)
class Step:
    """`kind` is "index" with a full key, "transpose" with axes, "reshape", "part" with "real" or "imag", or "fixed".

    A "held" view is the array itself, through which no derivative is read. It is always the last step.
    A "fixed" view, such as a broadcast, has a function of IR values, and cannot be written. A "strided" one has a
    `Grid`, and is the first step from a vector that several of the caller's arrays share.
    """

    kind: str
    shape: Shape
    detail: Any = None
    # For a "fixed" view, `remake(array, *indices)` takes it of a real array.
    remake: Callable[..., np.ndarray] = np.asarray
    indices: Sequence[Any] = ()
    barrier: Barrier | None = None
    # If it gives an array of the caller's, the guard variable that holds that.
    source: str | None = None

    @property
    def is_read_only(self) -> bool:
        return self.kind == "fixed" or (self.barrier is not None and self.barrier.is_read_only)

    @property
    def numbers(self) -> Sequence[Any]:
        """What `apply_to_array` needs to know."""
        if self.kind == "strided":
            return self.shape, *self.detail
        return {"index": self.detail, "transpose": self.detail, "reshape": self.shape}.get(self.kind, self.indices)


def index(shape: Shape, key: Sequence[ops.Entry]) -> Step:
    return Step("index", ops.key_shape(shape, key), [*key, *[None] * (len(shape) - len(key))])


def transpose(shape: Shape, axes: Sequence[int]) -> Step:
    return Step("transpose", [shape[axis] for axis in axes], list(axes))


def reshape(shape: Shape) -> Step:
    return Step("reshape", list(shape))


def part(shape: Shape, name: str) -> Step:
    return Step("part", list(shape), name)


def fixed(
    shape: Shape, function: Callable[[Value], Value], remake: Callable[..., np.ndarray], *indices: object
) -> Step:
    return Step("fixed", list(shape), function, remake, indices)


def extended(base: Shape, steps: tuple[Step, ...], step: Step) -> tuple[Step, ...]:
    """Add a step. Indexing merges into one step next to the buffer, so that an access costs O(slice)."""
    last = steps[-1] if steps else None
    before = steps[-2].shape if len(steps) > 1 else base
    if last is None or last.kind == "fixed":
        return (*steps, step)
    if last.kind == "held":
        return steps if step.kind == "held" else (*extended(base, steps[:-1], step), Step("held", step.shape))
    if last.kind == "strided" and (grid := _moved(last, step)) is not None:
        return (Step("strided", step.shape, grid, barrier=last.barrier),)
    if last.kind == "part" and step.kind not in ("fixed", "held"):
        return (*extended(base, steps[:-1], step), part(step.shape, last.detail))
    if last.kind == step.kind == "transpose":
        return (*steps[:-1], transpose(before, [last.detail[axis] for axis in step.detail]))
    if step.kind == "index" and last.kind == "index":
        inner = iter(step.detail)
        key = [_compose(e, next(inner)) if e is None or isinstance(e, tuple) else e for e in last.detail]
        return (*steps[:-1], index(before, key))
    if step.kind == "index" and last.kind == "transpose":
        key = [step.detail[last.detail.index(axis)] for axis in range(len(before))]
        kept = [axis for axis, entry in enumerate(key) if entry is None or isinstance(entry, tuple)]
        first = index(before, key)
        axes = [kept.index(axis) for axis in last.detail if axis in kept]
        merged = extended(base, steps[:-1], first)
        return merged if axes == sorted(axes) else (*merged, transpose(first.shape, axes))
    return (*steps, step)


def _moved(strided: Step, step: Step) -> Grid | None:
    grid = Grid(*strided.detail)
    if step.kind == "transpose":
        return Grid(grid.offset, [grid.strides[axis] for axis in step.detail])
    if step.kind == "reshape" and grid.is_packed(strided.shape):
        return Grid(grid.offset, packed_strides(step.shape))
    return grid.indexed(step.detail) if step.kind == "index" else None


def _compose(outer: tuple[ops.Index, ops.Index, ops.Index] | None, inner: ops.Entry) -> ops.Entry:
    if outer is None or inner is None:
        return inner if outer is None else outer
    start, _, step = outer
    if isinstance(inner, tuple):
        return start + inner[0] * step, inner[1], inner[2] * step
    return start + inner * step


def read(value: Value, steps: Sequence[Step]) -> Value:
    for step in steps:
        if step.kind == "index":
            value = ops.read(value, step.detail)
        elif step.kind == "transpose":
            value = ops.transpose(value, step.detail)
        elif step.kind in ("part", "held"):
            value = ops.elementwise(step.detail or "stop_gradient", value)
        elif step.kind == "strided":
            value = Grid(*step.detail).read(value, step.shape)
        else:
            value = ops.reshape(value, step.shape) if step.kind == "reshape" else step.detail(value)
    return value


def written_part(whole: Value, steps: Sequence[Step], value: Value) -> tuple[Sequence[ops.Entry], Value]:
    """The key into `whole`, and the new contents there, once the view is given `value`."""
    if not steps:
        return [], ops.broadcast(value, ops.shape(whole))
    step = steps[0]
    if step.kind == "fixed":
        raise ValueError("assignment destination is read-only")
    if step.barrier is not None:
        raise step.barrier.error()
    if len(steps) > 1:
        inner = read(whole, [step])
        value = ops.update(inner, *written_part(inner, steps[1:], value))
    value = ops.broadcast(value, step.shape)
    if step.kind == "index":
        return step.detail, value
    if step.kind == "strided":
        return Grid(*step.detail).written(whole, step.shape, value)
    if step.kind == "transpose":
        return [], ops.transpose(value, [step.detail.index(axis) for axis in range(whole.ndim)])
    if step.kind == "part":
        real, imag = (value if name == step.detail else ops.elementwise(name, whole) for name in ("real", "imag"))
        return [], ops.elementwise("complex", real, imag)
    return [], ops.reshape(value, ops.shape(whole))


def keeps_order(steps: Sequence[Step]) -> bool:
    return all(step.kind in ("index", "reshape", "part", "held") or _is_packed(step) for step in steps)


def _is_packed(step: Step) -> bool:
    return step.kind == "strided" and Grid(*step.detail).is_packed(step.shape)


def is_contiguous(steps: Sequence[Step]) -> bool:
    """Whether this view of a C-ordered buffer is surely C-contiguous."""
    for step in steps:
        if step.kind == "index":
            ranges = [e for e in step.detail if e is None or isinstance(e, tuple)]
            trailing = step.detail[len(step.detail) - len(ranges) :]
            if any(e is not None for e in trailing[1:]) or (ranges and trailing[0] is not ranges[0]):
                return False
            if ranges and ranges[0] is not None and ranges[0][2] != 1:
                return False
        elif step.kind not in ("reshape", "held") and not _is_packed(step):
            return False
    return True


def apply_to_array(array: np.ndarray, step: Step, numbers: Sequence[Any]) -> np.ndarray:
    """One step on a real array, given the step's `numbers` as Python ints."""
    if step.kind == "index":
        return array[(*map(numpy_entry, numbers), ...)]
    if step.kind == "transpose":
        return array.transpose(numbers)
    if step.kind == "reshape":
        return array.reshape(numbers)
    if step.kind == "strided":
        shape, offset, strides = numbers
        steps = [stride * array.strides[0] for stride in strides]
        return np.lib.stride_tricks.as_strided(array[offset:], shape, steps, writeable=not step.is_read_only)
    return getattr(array, step.detail) if step.kind == "part" else step.remake(array, *numbers)
