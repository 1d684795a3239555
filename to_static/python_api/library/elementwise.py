"""A function of numbers, applied to each element of arrays. This is traced like users' code."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.tracing import Function, Role, declare

declare(__name__, Role.TRACED)


def applied(function: Function, arguments: Sequence[Any], dtype: Any) -> Any:
    arrays = np.broadcast_arrays(*arguments)
    columns, results = [array.flatten() for array in arrays], np.empty(arrays[0].size, dtype)
    for k in range(len(results)):
        results[k] = function(*[column[k] for column in columns])
    return results.reshape(arrays[0].shape)


def vectorized(function: Function, dtypes: str | None, *arguments: Any, **keywords: Any) -> Any:
    """As `np.vectorize` does it: the first element is tried once more for the dtypes, and the rest are Python's."""
    names, count = tuple(keywords), len(arguments)
    arrays = [np.asarray(item) for item in (*arguments, *keywords.values())]

    def call(items: Sequence[Any]) -> Any:
        return function(*items[:count], **{name: items[count + k] for k, name in enumerate(names)})

    if dtypes is not None:
        return _filled(call, arrays, [np.dtype(code) for code in dtypes])
    for array in arrays:
        if array.size == 0:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    first = call([array.flat[0] for array in arrays])
    return _filled(call, arrays, [np.asarray(part).dtype for part in (first if isinstance(first, tuple) else (first,))])


def _filled(call: Function, arrays: Sequence[Any], dtypes: Sequence[Any]) -> Any:
    spread = np.broadcast_arrays(*arrays)
    columns, shape = [array.flatten() for array in spread], spread[0].shape
    results = [np.empty(spread[0].size, dtype) for dtype in dtypes]
    for k in range(spread[0].size):
        answer: Any = call([column[k].item() for column in columns])
        for position, result in enumerate(results):
            result[k] = answer[position] if len(dtypes) > 1 else answer
    return tuple([result.reshape(shape) for result in results]) if len(dtypes) > 1 else results[0].reshape(shape)
