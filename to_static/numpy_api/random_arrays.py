"""NumPy's draws of whole vectors: choices, permutations and the distributions of several variables."""

import functools
import warnings

import numpy as np

from to_static.boundary import call_on_host
from to_static.executor.cpu.runtime.generators import SHARES_BINOMIALS
from to_static.ir import FLOAT64, INT64, Value, ops
from to_static.ir.primitives.draws import GENERATOR, LEGACY
from to_static.numpy_api.arguments.requirements import known, numbers, require
from to_static.numpy_api.arguments.shapes import axis_of
from to_static.numpy_api.distributions import METHODS, as_result, common_sizes, constrain, method, reject, sizes_of
from to_static.tracing import branch, is_number
from to_static.values import StagedArray, array_or_scalar, new_array

_NOT_DEFINITE = "covariance is not symmetric positive-semidefinite."
# How each class words the errors of `choice`.
_CHOICE_ERRORS = {
    "no number": (
        "a must be a positive integer unless no samples are taken",
        "a must be greater than 0 unless no samples are taken",
    ),
    "empty": ("a cannot be empty unless no samples are taken", "'a' cannot be empty unless no samples are taken"),
    "lengths": ("a and p must have same size", "'a' and 'p' must have same size"),
    "nan": ("Probabilities contain NaN", "probabilities contain NaN"),
    "negative": ("Probabilities are not non-negative", "probabilities are not non-negative"),
    "sum": (
        "Probabilities do not sum to 1. See Notes section of docstring for more information.",
        "probabilities do not sum to 1",
    ),
    "too many": (
        "Cannot take a larger sample than population when replace is False",
        "Cannot take a larger sample than population when 'replace=False'",
    ),
}


def _reject_choice(stream: ops.Stream, is_bad: Value | bool, problem: str) -> None:
    reject(is_bad, _CHOICE_ERRORS[problem][stream.source == LEGACY])


def _chances(stream: ops.Stream, p: object, count: ops.Index) -> Value:
    chances, own = numbers(p, FLOAT64), p.dtype if isinstance(p, StagedArray) and p.dtype.kind == "f" else FLOAT64
    require(chances.ndim == 1)
    _reject_choice(stream, ~ops.as_value(ops.same(ops.dim(chances, 0), count)), "lengths")
    _reject_choice(stream, ops.isnan(total := ops.reduce_sum(chances)), "nan")
    _reject_choice(stream, chances < 0, "negative")
    _reject_choice(stream, ops.abs(total - 1) > float(np.sqrt(np.finfo(own).eps)), "sum")
    return ops.reshape(chances, [count])


@method("choice", GENERATOR)
def _choice(
    stream: ops.Stream,
    a: object,
    size: object = None,
    replace: object = True,
    p: object = None,
    axis: object = 0,
    shuffle: object = True,
) -> object:
    items, sizes, replaces, shuffles = numbers(a), sizes_of(size), known(replace), bool(known(shuffle))
    require(items.ndim <= 1 or stream.source == GENERATOR)
    require(items.ndim or np.can_cast(items.dtype, INT64))
    along, wanted = axis_of(known(axis), items.ndim) if items.ndim else 0, ops.product(sizes)
    count = ops.dim(items, along) if items.ndim else ops.settled(ops.cast(items, INT64))
    _reject_choice(stream, ops.as_value(count <= 0) & (wanted > 0), "empty" if items.ndim else "no number")
    chances = None if p is None else _chances(stream, p, count)
    if not replaces:
        _reject_choice(stream, wanted > count, "too many")
    if replaces:
        positions = stream.below(count, sizes) if chances is None else stream.weighted(chances, sizes)
    elif chances is not None:
        reject(ops.reduce_sum(ops.cast(chances > 0, INT64)) < wanted, "Fewer non-zero entries in p than size")
        positions = stream.weighted_subset(chances, wanted)
    elif stream.source == LEGACY:
        positions = ops.narrow(stream.order(count), 0, 0, wanted)
    else:
        positions = stream.draw("subset", [wanted], ops.as_value(count), result=INT64, shuffle=shuffles)
    positions = ops.reshape(positions, sizes)
    if not items.ndim:
        return as_result(positions, size)
    chosen = ops.take(items, positions, along)
    return array_or_scalar(chosen) if size is None else new_array(chosen)


method("choice", LEGACY)(lambda stream, a, size=None, replace=True, p=None: _choice(stream, a, size, replace, p))


@method("permutation", GENERATOR)
def _permutation(stream: ops.Stream, x: object, axis: object = 0) -> object:
    items = numbers(x)
    if not items.ndim:
        require(is_number(x) and items.dtype == INT64)
        return new_array(stream.order(ops.larger(ops.settled(items), 0)))
    along = axis_of(known(axis), items.ndim)
    is_ordered = not along and getattr(x, "is_ordered", True)
    return new_array(ops.take(items, stream.order(ops.dim(items, along)), along), is_ordered)


method("permutation", LEGACY)(lambda stream, x: _permutation(stream, x))


@method("permuted", GENERATOR)
def _permuted(stream: ops.Stream, x: object, *, axis: object = None, out: object = None) -> object:
    items, is_ordered = numbers(x), getattr(x, "is_ordered", True)
    require(items.ndim and (out is None or (out is x and isinstance(x, StagedArray))))
    if axis is None:
        # NumPy shuffles the elements as they lie in memory.
        require(is_ordered)
        result = ops.take(ops.flatten(items), stream.order(ops.size(items)), 0)
    else:
        rows = ops.move_axis(items, along := axis_of(known(axis), items.ndim), -1)
        result = ops.move_axis(ops.take_along(rows, stream.order(*ops.shape(rows)), -1), -1, along)
    if not isinstance(out, StagedArray):
        return new_array(ops.reshape(result, ops.shape(items)), is_ordered)
    out.assign(ops.reshape(result, out.sizes))
    return out


@method("dirichlet")
def _dirichlet(stream: ops.Stream, alpha: object, size: object = None) -> object:
    weights, sizes = numbers(alpha, FLOAT64), sizes_of(size)
    require(weights.ndim == 1 and weights.sizes != (0,))
    reject(*((weights < 0, "alpha < 0") if stream.source == GENERATOR else (weights <= 0, "alpha <= 0")))
    empty = ops.full([*sizes, ops.dim(weights, 0)], 0.0, FLOAT64)
    (drawn,) = ops.cond(ops.dim(weights, 0) > 0, lambda: [stream.dirichlet(weights, sizes)], lambda: [empty])
    return new_array(ops.reshape(drawn, ops.shape(empty)))


@method("multinomial", GENERATOR)
def _multinomial(stream: ops.Stream, n: object, pvals: object, size: object = None) -> object:
    trials, chances = numbers(n, INT64), numbers(pvals, FLOAT64)
    require(chances.ndim and (stream.source == GENERATOR or (trials.ndim, chances.ndim) == (0, 1)))
    *batch, count = ops.shape(chances)
    require(count != 0)
    message = "pvals must have at least 1 dimension and the last dimension of pvals must be greater than 0."
    reject(count <= 0, message)
    constrain(chances, "pvals", "[0,1]")
    is_too_much = ops.reduce_sum(ops.narrow(chances, -1, 0, count - 1), [-1]) > 1 + 1e-12
    reject(is_too_much, f"sum(pvals[{'...,' * bool(batch)}:-1]) > 1.0")
    constrain(trials, "n", ">=0")
    sizes = common_sizes(size, batch, ops.shape(trials))
    trials = ops.broadcast(trials, sizes) if trials.ndim else trials
    chances = ops.broadcast(chances, [*sizes, count]) if batch else chances
    return new_array(stream.draw("multinomial", [*sizes, count], trials, chances, result=INT64))


if SHARES_BINOMIALS:
    METHODS[LEGACY, "multinomial"] = _multinomial


@method("multivariate_hypergeometric", GENERATOR)
def _multivariate_hypergeometric(
    stream: ops.Stream, colors: object, nsample: object, size: object = None, method: object = "marginals"
) -> object:
    counts, wanted, sizes = numbers(colors), numbers(nsample, INT64), sizes_of(size)
    require(known(method) in ("count", "marginals") and counts.dtype.kind == "i")
    require((counts.ndim, wanted.ndim) == (1, 0))
    counts, most = ops.cast(counts, INT64), np.iinfo(INT64).max
    reject(wanted < 0, "nsample must be nonnegative.")
    reject(counts < 0, f"colors must be a one-dimensional sequence of nonnegative integers not exceeding {most}.")
    total = ops.reduce_sum(ops.cast(counts, FLOAT64))
    reject(total > 2.0**63, f"sum(colors) must not exceed the maximum value of a 64 bit signed integer ({most})")
    if method == "marginals":
        reject(total >= 1e9, 'When method is "marginals", sum(colors) must be less than 1000000000.')
    reject(total > float(most // 8), f"When method is 'count', sum(colors) must not exceed {most // 8}")
    reject(wanted > ops.reduce_sum(counts), "nsample > sum(colors)")
    shape, options = [*sizes, ops.dim(counts, 0)], {"method": method}
    return new_array(stream.draw("multivariate_hypergeometric", shape, counts, wanted, result=INT64, **options))


def _root_of(cov: Value, way: object, tolerance: Value, is_legacy: bool) -> tuple[Value, Value | bool]:
    """A matrix that gives rows of standard draws this covariance, and whether there truly is one."""
    if way == "cholesky":
        return ops.swap_last(ops.cholesky(cov)), True
    if way == "eigh":
        values, vectors = ops.eigh(cov)
        return ops.swap_last(vectors * ops.sqrt(ops.abs(values))), ~ops.reduce("maximum", values < -tolerance)
    left, values, right = ops.svd(cov)
    rebuilt = ops.matmul(ops.swap_last(right) * values, right)
    is_definite = ops.reduce("minimum", ops.abs(rebuilt - cov) <= tolerance + tolerance * ops.abs(cov))
    return ops.swap_last((ops.swap_last(right) if is_legacy else left) * ops.sqrt(values)), is_definite


@method("multivariate_normal", GENERATOR)
def _multivariate_normal(
    stream: ops.Stream,
    mean: object,
    cov: object,
    size: object = None,
    check_valid: object = "warn",
    tol: object = 1e-8,
    *,
    method: object = "svd",
) -> object:
    centre, spread, tolerance = (numbers(item, FLOAT64) for item in (mean, cov, tol))
    require(known(method) in ("svd", "eigh", "cholesky") and known(check_valid) in ("warn", "raise", "ignore"))
    require((centre.ndim, spread.ndim, tolerance.ndim) == (1, 2, 0) and centre.sizes != (0,))
    sizes, count = sizes_of(size), ops.dim(centre, 0)
    ops.check(ops.same(*ops.shape(spread)), ValueError, "cov must be 2 dimensional and square")
    ops.check(ops.same(count, ops.dim(spread, 0)), ValueError, "mean and cov must have same length")
    standard = stream.draw("standard_normal", [ops.product(sizes), count])
    root, is_definite = _root_of(ops.reshape(spread, [count, count]), method, tolerance, stream.source == LEGACY)
    if check_valid == "raise":
        ops.check(is_definite, ValueError, _NOT_DEFINITE)
    elif check_valid == "warn":
        warn = functools.partial(call_on_host, warnings.warn, (_NOT_DEFINITE, RuntimeWarning), {}, name="warn")
        branch(ops.settled(is_definite), lambda: None, warn)
    return new_array(ops.reshape(centre + ops.matmul(standard, root), [*sizes, count]))


@method("multivariate_normal", LEGACY)
def _legacy_multivariate_normal(
    stream: ops.Stream, mean: object, cov: object, size: object = None, check_valid: object = "warn", tol: object = 1e-8
) -> object:
    return _multivariate_normal(stream, mean, cov, size, check_valid, tol)
