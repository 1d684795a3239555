"""Finding a point among a spline's knots."""

import numpy as np

from to_static.ir.core import Primitive
from to_static.ir.primitives.signatures import are_arrays
from to_static.ir.types import FLOAT64, INT64

# For each of a vector of points, how many of the rising knots are at or before it. Unlike `searchsorted` it first
# tries the last point's answer, which is usually right for a curve.
knots_before = Primitive(
    "knots_before",
    lambda knots, points: (INT64, points.sizes),
    lambda knots, points: np.searchsorted(knots, points, "right").astype(np.int64),
    lambda knots, points: are_arrays(knots, points) and (knots.dtype, knots.ndim, points.ndim) == (FLOAT64, 1, 1),
    has_gradient=False,
)
