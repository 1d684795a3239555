"""NumPy copies one vector to another element by element, with no buffer, if their strides have one sign.

Where they overlap and the strides differ, as in `a[::2] = a[:3]`, an element may then be read after it was overwritten.
"""

from collections.abc import Sequence

from to_static.ir import Value, ops
from to_static.values.arrays import layouts
from to_static.values.arrays.staged import StagedArray
from to_static.values.arrays.strided import Grid, packed_strides


def _grid(array: StagedArray, strides: Sequence[ops.Index]) -> Grid | None:
    """Where a view lies, given the strides of its buffer."""
    grid, shape = Grid(0, strides), list(array.buffer.shape)
    for step in array.steps:
        if step.kind == "strided":
            grid = Grid(*step.detail)
        elif step.kind == "index":
            grid = grid.indexed(step.detail)
        elif step.kind == "transpose":
            grid = Grid(grid.offset, [grid.strides[axis] for axis in step.detail])
        elif step.kind == "reshape" and grid.is_packed(shape):
            grid = Grid(grid.offset, packed_strides(step.shape))
        else:
            return None
        shape = list(step.shape)
    return grid


def _real_strides(array: StagedArray) -> Sequence[ops.Index] | None:
    buffer, is_shared = array.buffer, bool(array.steps) and array.steps[0].kind == "strided"
    if is_shared or layouts.is_contiguous(StagedArray(buffer)):
        return packed_strides(buffer.shape)
    try:
        return None if buffer.layout is None else buffer.layout.strides()
    except layouts.UnknownLayout:
        return None


def _grids(target: StagedArray, source: StagedArray, strides: Sequence[ops.Index] | None) -> tuple[Grid, Grid] | None:
    """Unless their strides are surely equal."""
    if strides is None or (first := _grid(target, strides)) is None or (second := _grid(source, strides)) is None:
        return None
    return None if ops.same(first.strides[0], second.strides[0]) is True else (first, second)


def as_copied(target: StagedArray, source: StagedArray) -> Value:
    """What `target[:] = source` writes."""
    value = source.value
    if target.buffer is not source.buffer or not len(target.sizes) == len(source.sizes) == 1:
        return value
    # Asking for the real strides may cost a guard, so it comes second.
    grids = _grids(target, source, packed_strides(target.buffer.shape)) and _grids(
        target, source, _real_strides(target)
    )
    if not grids:
        return value
    (start, (step,)), (origin, (stride,)), count = *grids, source.sizes[0]
    if (is_direct := ops.settled(step * stride > 0)) is False:
        return value
    # It goes up through memory, or down if the target begins inside the source.
    lowest, first_read = (at + ops.smaller((count - 1) * by, 0) for at, by in ((start, step), (origin, stride)))
    goes_down = ops.as_value(first_read < lowest) & (first_read + count * ops.abs(ops.as_value(stride)) > lowest)
    own, step = ops.iota(count), ops.as_value(ops.choose(is_direct, step, 1))
    distance = own * stride + (origin - start)
    writer = distance // step
    is_earlier = ops.where(ops.eq(goes_down, step < 0), writer < own, writer > own)
    is_overwritten = is_earlier & ops.eq(distance % step, 0) & (writer >= 0) & (writer < count) & is_direct
    # Each link of a chain scales the distance from one point by the ratio of the strides, so chains are short.
    longest = (count if isinstance(count, int) else 2**63).bit_length()
    links = ops.where(is_overwritten, writer, own)
    for _ in range(longest.bit_length()):
        links = ops.take(links, links, 0)
    return ops.take(value, links, 0)
