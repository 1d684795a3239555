"""Distinct elements, and operations on sets of them."""

from typing import Any

import numpy as np

from to_static.ir import ops
from to_static.numpy_api.arguments import versions
from to_static.numpy_api.arguments.conversion import as_array, concrete, value_of
from to_static.numpy_api.arguments.kinds import Array, Axis, Operand
from to_static.numpy_api.arguments.promotion import common
from to_static.numpy_api.arguments.shapes import axis_of
from to_static.numpy_api.functions.registry import implements, require
from to_static.values import new_array

_MOST_COMPARED_IN_TURN = 64


@implements("unique")
def unique(
    ar: Operand,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axis = None,
    *,
    equal_nan: bool = True,
) -> Any:
    x, wanted = value_of(ar), concrete((return_index, return_inverse, return_counts))
    if axis is None or (axis_of(axis, x.ndim) == 0 and x.ndim == 1 and not concrete(equal_nan)):
        results = ops.unique(x, return_index, return_inverse, return_counts, concrete(equal_nan))
    else:
        # Versions of NumPy differ on NaN in a vector that is given an axis.
        require((x.ndim > 1 or x.dtype.kind in "biu") and x.dtype.kind != "c" and x.type.size != 0)
        along = axis_of(axis, x.ndim)
        results = ops.unique_slices(ops.move_axis(x, along, 0), *wanted)
        results[0] = ops.move_axis(results[0], 0, along)
        if wanted[1] and not versions.INVERSE_ALONG_AN_AXIS_IS_FLAT:
            at = 2 if wanted[0] else 1
            results[at] = ops.expand_dims(results[at], [k for k in range(x.ndim) if k != along])
    arrays = tuple(new_array(result, axis is None) for result in results)
    return arrays if len(arrays) > 1 else arrays[0]


def _define_unique(name: str, with_index: bool, with_inverse: bool, with_counts: bool) -> None:
    named = type(getattr(np, name)([0]))
    implements(name)(lambda x: named(*unique(x, with_index, with_inverse, with_counts, equal_nan=False)))


_define_unique("unique_all", True, True, True)
_define_unique("unique_inverse", False, True, False)
_define_unique("unique_counts", False, False, True)


@implements("isin")
def isin(element: Operand, test_elements: Operand, *, invert: bool = False) -> Array:
    x, known = value_of(element), ops.flatten(value_of(test_elements))
    if x.dtype == known.dtype and x.dtype.kind in "iuf" and (known.type.size or np.inf) > _MOST_COMPARED_IN_TURN:
        is_found = ops.is_among(x, known)
        return new_array(~is_found if invert else is_found)
    found = np.any(as_array(element)[..., None] == np.ravel(as_array(test_elements)), axis=-1)
    return as_array(~found if invert else found)


implements("union1d")(lambda ar1, ar2: unique(np.concatenate([as_array(ar1), as_array(ar2)], axis=None)))
implements("intersect1d")(lambda ar1, ar2: (x := unique(common(value_of(ar1), value_of(ar2))[0]))[isin(x, ar2)])
implements("setdiff1d")(lambda ar1, ar2: (x := unique(ar1))[isin(x, ar2, invert=True)])
