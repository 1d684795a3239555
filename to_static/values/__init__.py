"""The families of NumPy's and Python's values. Importing this registers them."""

from to_static.tracing import Role, declare
from to_static.values import generators, iteration, objects, sparse
from to_static.values.arrays import families as array_families
from to_static.values.arrays.staged import (
    Flat,
    StagedArray,
    WrappedArray,
    array_or_scalar,
    making_like,
    new_array,
    read_only,
)
from to_static.values.containers import dict_views
from to_static.values.containers import families as container_families
from to_static.values.containers.contents import require_tracked
from to_static.values.containers.items import Items, items_of
from to_static.values.iteration import StagedRange
from to_static.values.truth import condition_of

declare(__name__, Role.TRACER)
