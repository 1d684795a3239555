"""The density of `scipy.stats.multivariate_normal`, for a covariance that is positive definite."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import FLOAT64, Constant, Value, ops
from to_static.numpy_api.arguments.requirements import numbers, require
from to_static.numpy_api.arguments.shapes import static

# SciPy takes an eigenvalue that is this much smaller than the largest for zero.
_NEGLIGIBLE = 1e6 * float(np.finfo(FLOAT64).eps)


def parameters(mean: object = None, cov: object = 1) -> tuple[Value, Value]:
    """A vector and a matrix. Only the lower triangle counts."""
    spread = numbers(1 if cov is None else cov, FLOAT64)
    centre = None if mean is None else numbers(mean, FLOAT64)
    count = ops.size(centre) if centre is not None else ops.dim(spread, 0) if spread.ndim == 2 else 1
    count = static(count, "the number of variables")
    centre = Constant(np.zeros(count)) if centre is None else centre
    if count == 1:
        require(spread.type.size == 1)
        centre, spread = ops.reshape(centre, [1]), ops.reshape(spread, [1, 1])
    require(
        count and centre.ndim == 1 and spread.ndim <= 2 and all(static(n, "a size") == count for n in ops.shape(spread))
    )
    spread = spread if spread.ndim == 2 else ops.eye(count, count, FLOAT64) * spread
    fixed = ops.stop_gradient(spread)
    ops.check(ops.reduce("minimum", ops.is_finite(fixed)), ValueError, "array must not contain infs or NaNs")
    values = ops.eigh(fixed)[0]
    least, floor = ops.reduce("minimum", values), _NEGLIGIBLE * ops.reduce("maximum", ops.abs(values))
    ops.check(least >= -floor, ValueError, "The input matrix must be symmetric positive semidefinite.")
    message = "When `allow_singular is False`, the input matrix must be symmetric positive definite."
    ops.check(least > floor, np.linalg.LinAlgError, message)
    return centre, spread


def _log_density(x: object, centre: Value, whiten: Callable[[Value], Value], log_det: Value) -> Value:
    """`whiten` takes and gives a column for each point."""
    points, count = numbers(x, FLOAT64), ops.dim(centre, 0)
    deviations = (ops.expand_dims(points, [1]) if points.ndim == 1 and count == 1 else points) - centre
    *batch, width = ops.shape(deviations)
    require(width == count)
    whitened = whiten(ops.swap_last(ops.reshape(deviations, [ops.product(batch), count])))
    constant = static(count, "the number of variables") * math.log(2 * math.pi)
    density = -0.5 * (constant + log_det + ops.reduce_sum(whitened * whitened, [0]))
    # SciPy drops every axis of size 1.
    return ops.reshape(density, [size for size in batch if static(size, "the number of points") != 1])


def log_density(x: object, mean: object = None, cov: object = 1) -> Value:
    centre, spread = parameters(mean, cov)
    root = ops.cholesky(spread)
    log_det = 2 * ops.reduce_sum(ops.log(ops.gather(root, [ops.iota(ops.dim(root, 0))] * 2)))
    return _log_density(x, centre, functools.partial(ops.solve, root), log_det)


def taken_apart(frozen: Any) -> tuple[object, ...] | None:
    """What `whitened_log_density` needs of a real frozen distribution, unless that is singular."""
    covariance = frozen.cov_object
    if covariance.rank != frozen.dim:
        return None
    return np.asarray(frozen.mean), covariance.whiten(np.eye(frozen.dim)), np.float64(covariance.log_pdet)


def whitened_log_density(x: object, *parts: object) -> Value:
    centre, whitening, log_det = (numbers(part, FLOAT64) for part in parts)
    return _log_density(x, centre, functools.partial(ops.matmul, ops.swap_last(whitening)), log_det)
