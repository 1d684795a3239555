"""The results of host calls. A *sample* is one like the real ones, and says what the program holds of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from to_static.boundary.trace import current_trace
from to_static.ir import ArrayType, Value
from to_static.ir.types import DTYPE_NAMES, FLOAT64
from to_static.tracing import Slot, family_of
from to_static.tracing.markers import HostObject, Marker
from to_static.tracing.ownership import is_followed_class
from to_static.tracing.scalars import PYTHON_DTYPES, number_value, scalar

# In a sample, stands for any object.
OPAQUE = Marker("opaque")
# The fields of SciPy's reports whose types do not depend on how the search went.
_STEADY_FIELDS = frozenset(
    "x fun cost jac grad optimality success status nit nfev njev t y root iterations function_calls converged".split()
)


def is_report(sample: object) -> bool:
    """Whether this is one of the dicts with attributes in which SciPy's solvers answer."""
    return isinstance(sample, dict) and is_followed_class(type(sample)) and not vars(sample)


def has_form(sample: object) -> bool:
    """Whether a result like this one can be held as numbers and arrays."""
    if isinstance(sample, tuple):
        return not getattr(sample, "__dict__", None) and not hasattr(sample, "n_fields") and all(map(has_form, sample))
    if type(sample) is np.ndarray or isinstance(sample, np.generic):
        return sample.dtype in DTYPE_NAMES
    return sample is None or type(sample) in PYTHON_DTYPES


def loosely(sample: Any) -> object:
    """A sample in which each part that has no form is opaque."""
    if has_form(sample):
        return sample
    if is_report(sample):
        parts = {key: loosely(part) if key in _STEADY_FIELDS else OPAQUE for key, part in sample.items()}
        (report := dict.__new__(type(sample))).update(parts)
        return report
    return tuple(map(loosely, sample)) if type(sample) is tuple else OPAQUE


def leaves_of(sample: object) -> list[Any]:
    if isinstance(sample, tuple | dict):
        return [leaf for part in (sample.values() if isinstance(sample, dict) else sample) for leaf in leaves_of(part)]
    return [] if sample is None else [sample]


def types_for(sample: object, static_shapes: bool) -> tuple[ArrayType, ...]:
    arrays = (np.empty((), FLOAT64) if leaf is OPAQUE else np.asarray(leaf) for leaf in leaves_of(sample))
    return tuple(ArrayType(x.dtype, x.shape if static_shapes else (None,) * x.ndim) for x in arrays)


def new_object(handle: Value) -> HostObject:
    trace = current_trace()
    trace.journal.write(Slot(trace, "objects_made"), 0, scalar(number_value(trace.objects_made) + 1, True))
    return HostObject(handle)


def stand_in(sample: object, values: Iterator[Value]) -> object:
    if isinstance(sample, tuple):
        return tuple.__new__(type(sample), [stand_in(part, values) for part in sample])
    if isinstance(sample, dict):
        (report := dict.__new__(type(sample))).update({key: stand_in(part, values) for key, part in sample.items()})
        return current_trace().heap.born(report).item
    if sample is None:
        return None
    value = next(values)
    return new_object(value) if sample is OPAQUE else family_of(sample).like(sample, value)
