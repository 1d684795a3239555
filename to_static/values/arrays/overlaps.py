"""Which real arrays share memory. Guards ask this on every call, so the cost grows only with their number."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from to_static.boundary.guards import overlap

# Up to this many pairs, asking NumPy about each is the quickest way.
FEW_PAIRS = 12


def overlaps_itself(array: np.ndarray) -> bool:
    axes = sorted((abs(stride), size) for stride, size in zip(array.strides, array.shape) if size > 1)
    reach = array.itemsize
    for stride, size in axes:
        if stride < reach:
            offsets = np.sort(sum(np.ix_(*(np.arange(n) * step for step, n in axes))), axis=None)
            return bool(array.size and (np.diff(offsets) < array.itemsize).any())
        reach += stride * (size - 1)
    return False


def address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0] if isinstance(array, np.ndarray) else array.data.ptr


def bounds(array: np.ndarray) -> tuple[int, int]:
    """The address of its first byte, and the one after its last."""
    low = high = address(array)
    for size, stride in zip(array.shape, array.strides):
        if stride < 0:
            low += (size - 1) * stride
        else:
            high += (size - 1) * stride
    return low, high + array.itemsize


def clusters(arrays: Sequence[np.ndarray]) -> Iterator[list[int]]:
    """The positions of each group of two or more whose bounds chain into one stretch of memory."""
    members: list[int] = []
    end = 0
    for low, high, position in sorted((*bounds(array), k) for k, array in enumerate(arrays) if array.size):
        if low >= end:
            if len(members) > 1:
                yield members
            members = []
        members.append(position)
        end = max(end, high)
    if len(members) > 1:
        yield members


def touching(arrays: Sequence[np.ndarray], positions: Sequence[int]) -> list[list[int]]:
    """These positions, in groups that chain by shared elements."""
    groups: list[list[int]] = []
    for k in positions:
        near = [group for group in groups if any(overlap(arrays[k], arrays[other]) for other in group)]
        groups = [*(group for group in groups if group not in near), [k, *(other for each in near for other in each)]]
    return groups


def clash(written: Sequence[np.ndarray], read: Sequence[np.ndarray]) -> tuple[int, int] | None:
    """The positions, in `(*written, *read)`, of a written array and of another that shares memory with it."""
    arrays = (*written, *read)
    for cluster in clusters(arrays) if len(arrays) > FEW_PAIRS else [list(range(len(arrays)))]:
        own = sorted(k for k in cluster if k < len(written))
        is_crowded = len(own) > FEW_PAIRS and all(isinstance(arrays[k], np.ndarray) for k in cluster)
        for suspect in _marked_twice(arrays, sorted(cluster), len(written)) if is_crowded else own:
            for other in cluster:
                if other != suspect and min(other, suspect) < len(written) and overlap(arrays[suspect], arrays[other]):
                    return min(suspect, other), max(suspect, other)
    return None


def _marked_twice(arrays: Sequence[np.ndarray], cluster: list[int], written: int) -> Iterator[int]:
    """For arrays that interleave, as a matrix's columns do: each marks its place in a map, the written ones first."""
    starts = {k: address(arrays[k]) for k in cluster}
    lows, highs = zip(*(bounds(arrays[k]) for k in cluster))
    axes = {k: [(n, step) for n, step in zip(arrays[k].shape, arrays[k].strides) if n > 1 and step] for k in cluster}
    low, steps = min(lows), (step for k in cluster for _, step in axes[k])
    unit = math.gcd(*(start - low for start in starts.values()), *steps, *(arrays[k].itemsize for k in cluster))
    marks = np.zeros((max(highs) - low) // unit, bool)
    for k in cluster:
        shape, strides = zip(*axes[k], (arrays[k].itemsize // unit, unit))
        place = np.ndarray(shape, bool, marks, (starts[k] - low) // unit, [step // unit for step in strides])
        if place.any():
            yield k
        if k < written:
            place[...] = True


def are_apart(written: Sequence[np.ndarray], read: Sequence[np.ndarray]) -> bool:
    """Whether no written array shares memory with any other."""
    arrays = (*written, *read)
    owners = {id(array) for array in arrays if isinstance(array, np.ndarray) and array.flags.owndata}
    return len(owners) == len(arrays) or clash(written, read) is None
