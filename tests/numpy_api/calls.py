"""One call made both ways, and compared in all that a caller can see of arrays."""

import copy
import warnings

import numpy as np

import to_static as ts
from tests.dy2static import oracle


def twin(item):
    """A copy that keeps an array's strides, and whether it can be written."""
    if isinstance(item, list | tuple):
        return type(item)(map(twin, item))
    if isinstance(item, dict):
        return {name: twin(part) for name, part in item.items()}
    if type(item) is not np.ndarray or not item.size:
        return copy.copy(item)
    reaches = [(size - 1) * stride for size, stride in zip(item.shape, item.strides)]
    memory = np.zeros(sum(map(abs, reaches)) + item.itemsize, np.uint8)
    made = np.ndarray(item.shape, item.dtype, memory, -sum(min(reach, 0) for reach in reaches), item.strides)
    made[...] = item
    made.flags.writeable = item.flags.writeable
    return made


def _observe(function, arguments):
    arguments, result, error = twin(arguments), None, None
    with warnings.catch_warnings(action="ignore"):
        try:
            result = function(*arguments)
        except Exception as raised:
            error = raised
    return oracle.Observation(result, error, arguments, "")


def _arrays(item):
    return [leaf for leaf in oracle.leaves(item) if isinstance(leaf, np.ndarray)]


def _views(seen):
    """For each array of the result and each argument that it shares memory with: whether it can be written."""
    with warnings.catch_warnings(action="ignore"):
        return [
            [made.flags.writeable if np.shares_memory(made, given) else None for given in _arrays(seen.arguments)]
            for made in _arrays(seen.result)
        ]


def assert_as_numpy(function, *arguments, compiled=None, where=""):
    """Return what each way gave, the compiled one first."""
    got, want = _observe(compiled or ts.to_static(function), arguments), _observe(function, arguments)
    where = where or repr(arguments)
    oracle.assert_same_call(got, want, where)
    assert [*map(type, oracle.leaves(got.result))] == [*map(type, oracle.leaves(want.result))], where
    assert _views(got) == _views(want), where
    return got, want


def with_run_time_numbers(function, *examples):
    """A static function that has seen each of its arguments change, from the first example to the second."""
    compiled = ts.to_static(function)
    for arguments in examples:
        _observe(compiled, arguments)
    return compiled
