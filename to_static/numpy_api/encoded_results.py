"""Host calls that take or give records, dates or durations. They work on copies, so none may give a view."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from to_static.boundary import call_on_host, foreign, has_form
from to_static.ir import ConversionError, ops
from to_static.ir.types import DTYPE_NAMES
from to_static.tracing import Arguments, Function, Keywords
from to_static.values import read_only
from to_static.values.arrays import encodings
from to_static.values.arrays.encoded import Encoded, as_instance, from_values, is_enabled


def sample_like(item: Encoded, fill: int) -> object:
    shape = [size if isinstance(size, int) else 4 for size in item.sizes]
    parts = [np.full([*shape, *leaf.shape], fill, leaf.stored) for leaf in encodings.leaves_of(item.dtype)]
    return as_instance(item.cls, read_only(encodings.assembled(item.dtype, parts)))


def _arrays(item: object) -> Iterator[np.ndarray]:
    return (np.asarray(part) for part in foreign.nested(item) if isinstance(part, np.ndarray | np.void))


def require_no_view(name: str, result: object, arguments: Sequence[object]) -> None:
    for made in _arrays(result):
        for given in _arrays(arguments):
            are_numbers = made.dtype in DTYPE_NAMES and given.dtype in DTYPE_NAMES
            if not are_numbers and np.may_share_memory(made, given):
                cause = f"`{name}` gives a view of records or times, which cannot be followed"
                raise ConversionError(cause, "Take the view by indexing, or outside the static function.")


def without_views(function: Function, name: str) -> Function:
    """For a call that no sample tells of."""

    def call(*arguments: object, **keywords: object) -> object:
        require_no_view(name, result := function(*arguments, **keywords), [arguments, keywords])
        return result

    return call


def are_encoded(sample: object) -> bool:
    """Whether this is such a value, or a tuple of those and of numbers."""
    parts = sample if type(sample) is tuple else (sample,)
    found = [encodings.is_encodable_value(part) for part in parts]
    return is_enabled() and any(found) and all(is_one or has_form(part) for is_one, part in zip(found, parts))


def _as_numbers(result: Any, sample: Any) -> object:
    """None for a result that is not like the sample, which the host call then finds to have another form."""
    if type(sample) is tuple:
        is_like = type(result) is tuple and len(result) == len(sample)
        return tuple(map(_as_numbers, result, sample)) if is_like else None
    if not encodings.is_encodable_value(sample):
        return result
    is_like = type(result) is type(sample) and result.dtype == sample.dtype
    return tuple(encodings.split(np.asarray(result))) if is_like else None


def _as_encoded(staged: Any, sample: Any) -> object:
    if type(sample) is tuple:
        return tuple(map(_as_encoded, staged, sample))
    if not encodings.is_encodable_value(sample):
        return staged
    sizes, about = staged[0].sizes[: sample.ndim], encodings.leaves_of(sample.dtype)
    values = [ops.reshape(array.value, [*sizes, *leaf.shape]) for array, leaf in zip(staged, about)]
    return from_values(type(sample), sample.dtype, values, ordered=sample.ndim < 2)


def call(function: Function, arguments: Arguments, keywords: Keywords, sample: object, name: str, pure: bool) -> object:
    def split(function: Function, /, *arguments: object, **keywords: object) -> object:
        return _as_numbers(function(*arguments, **keywords), sample)

    staged = call_on_host(split, (function, *arguments), keywords, _as_numbers(sample, sample), name=name, pure=pure)
    return _as_encoded(staged, sample)
