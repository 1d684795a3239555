"""The distributions of `scipy.stats`. Their formulas are traced from SciPy, and computed outside the support too."""

import copy
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.boundary import current_trace, foreign, traced
from to_static.boundary.host import source_site
from to_static.boundary.trials import Trial
from to_static.ir import FLOAT64, Value, ops
from to_static.numpy_api import multivariate_normal
from to_static.numpy_api.arguments.conversion import Unsupported, value_of
from to_static.numpy_api.arguments.requirements import numbers, require
from to_static.numpy_api.dispatch import accepts
from to_static.tracing import Arguments, Function, Keywords, Thunk, ends_trace, package_of, settle
from to_static.tracing.markers import Deferred
from to_static.values import WrappedArray, array_or_scalar

# Those whose formulas neither raise nor warn outside their support, or for bad parameters.
DISTRIBUTIONS = """norm expon gamma beta t chi2 lognorm uniform laplace cauchy logistic weibull_min weibull_max chi f
    halfnorm halfcauchy invgamma rayleigh maxwell pareto lomax gumbel_r gumbel_l poisson binom bernoulli nbinom
    geom""".split()
# Marks the trial in which SciPy's source is evaluating a formula for us.
_FORMULA = "a distribution's formula"
_TAILS = "cdf", "logcdf", "sf", "logsf"
_CONTINUOUS, _DISCRETE = ("pdf", "logpdf", "ppf", "isf", *_TAILS), ("pmf", "logpmf", *_TAILS)


@functools.cache
def _twin(cls: type) -> Any:
    """An instance that is none of the caller's, so that reading it needs no guard. None for any other class."""
    name = cls.__name__.removesuffix("_gen")
    instance = getattr(sys.modules["scipy.stats"], name, None)
    return copy.copy(instance) if name in [*DISTRIBUTIONS, "multivariate_normal"] and type(instance) is cls else None


def _frozen(distribution: Function, arguments: Arguments, keywords: Sequence[tuple[str, object]]) -> object:
    return distribution(*arguments, **dict(keywords))


def call(function: Function, arguments: Arguments, keywords: Keywords) -> object:
    """NotImplemented for any other call."""
    trace, owner = current_trace(), getattr(function, "__self__", None)
    if package_of(function) != "scipy" or not trace.policy.enters_libraries:
        return NotImplemented
    name = foreign.name_of(function)
    if trace.trials and _FORMULA in trace.trials[-1].keys:
        if name == "apply_where":
            return _chosen(*arguments, **keywords)
        if name.startswith("_") and _twin(type(owner)) is not None:
            return trace.operators.trace_into(function.__func__, _twin(type(owner)), *arguments, **keywords)  # type: ignore[attr-defined]
    if foreign.holds_foreign((arguments, keywords)) or source_site(name) in trace.policy.on_host:
        return NotImplemented
    if _twin(type(function)) is not None:  # type: ignore[arg-type]
        return _freeze(function, arguments, keywords)
    if owner is None and arguments and isinstance(arguments[0], Deferred) and arguments[0].function is _frozen:
        owner, *arguments = arguments
    if name not in (*_CONTINUOUS, *_DISCRETE) or (parts := _thawed(owner, arguments, keywords)) is None:
        return NotImplemented
    distribution, given, named = parts
    return settle(
        lambda *items: _on_trial(name, lambda: _evaluate(_twin(type(distribution)), name, items, named)), *given
    )


def _freeze(distribution: Any, arguments: Arguments, keywords: Keywords) -> object:
    """The run makes the real object only if something else than a density asks for it."""
    try:
        if hasattr(distribution, "_parse_args"):
            distribution._parse_args(*arguments, **keywords)
            kind = type(distribution(*[0.5] * distribution.numargs))
        else:
            require(accepts(multivariate_normal.parameters, len(arguments), *keywords))
            multivariate_normal.parameters(*arguments, **keywords)
            kind = type(distribution())
    except (TypeError, Unsupported):
        return NotImplemented
    current_trace().has_entered_library = True
    return Deferred(kind, _frozen, (distribution, tuple(arguments), tuple(keywords.items())))


def _thawed(owner: Any, arguments: Arguments, keywords: Keywords) -> tuple[object, Arguments, Keywords] | None:
    """The distribution, and all the arguments of its method."""
    if _twin(type(owner)) is not None:  # type: ignore[arg-type]
        return owner, arguments, keywords
    trace = current_trace()
    if len(arguments) != 1 or keywords:
        return None
    if isinstance(owner, Deferred):
        distribution, parameters, named = owner.arguments
        return distribution, (*arguments, *parameters), dict(named)  # type: ignore[misc,call-overload]
    if (source := trace.heap.source_of(owner)) is None or package_of(type(owner)) != "scipy":
        return None
    bring = functools.partial(trace.outside.bring_fields, owner, source, trace.outside.names.get(source, "it"))
    if type(owner).__name__ == "multivariate_normal_frozen" and type(owner.cov_object).__name__ == "CovViaPSD":
        is_regular = not owner.allow_singular
        trace.outside.guards.require(f"(not {source}.allow_singular) is {is_regular}", "it is as singular as it was")
        return (owner._dist, (*arguments, *bring("mean", "cov")), {}) if is_regular else None
    if not type(owner).__name__.endswith("_frozen") or _twin(type(getattr(owner, "dist", None))) is None:  # type: ignore[arg-type]
        return None
    distribution, parameters, named = bring("dist", "args", "kwds")
    return distribution, (*arguments, *parameters), dict(named)


def _on_trial(name: str, evaluate: Thunk) -> object:
    trace = current_trace()
    trials, trace.has_entered_library = trace.trials, True
    trials.append(Trial(frozenset([source_site(name), _FORMULA]), is_numerical=True))
    try:
        return evaluate()
    except Exception as error:
        is_refusal = isinstance(error, Unsupported) or ends_trace(error)
        raise trials.failure(trace.policy, "its formula does not compile" if is_refusal else "it raises") from None
    finally:
        trials.pop()


def _chosen(
    condition: object, given: object, then: Function, orelse: Function | None = None, /, **options: object
) -> object:
    """SciPy's `apply_where`. Both sides are computed, which needs no arrays of run-time length."""
    given = given if isinstance(given, tuple) else (given,)
    other = options["fill_value"] if orelse is None else traced(orelse, *given)
    return traced(np.where, condition, traced(then, *given), other)


def _evaluate(distribution: Any, name: str, arguments: Arguments, keywords: Keywords) -> object:
    require(arguments and not any(isinstance(item, WrappedArray) for item in (*arguments, *keywords.values())))
    if not hasattr(distribution, "_parse_args"):
        require(name in ("pdf", "logpdf"))
        density = multivariate_normal.log_density(*arguments, **keywords)
        return array_or_scalar(ops.exp(density) if name == "pdf" else density)
    require(name in (_DISCRETE if hasattr(distribution, "pmf") else _CONTINUOUS))
    shapes, loc, scale = distribution._parse_args(*arguments[1:], **keywords)
    formulas = _Formulas(distribution, [numbers(shape) for shape in shapes])
    x, centre, spread = (numbers(item) for item in (arguments[0], loc, scale))
    require(all(np.can_cast(value.dtype, FLOAT64) for value in (x, centre, spread, *formulas.shapes)))
    evaluate = _quantile if name in ("ppf", "isf") else _of_discrete if hasattr(distribution, "pmf") else _of_continuous
    return array_or_scalar(evaluate(formulas, name, x, centre, spread))


class _Formulas:
    """The private methods of a distribution, for these shape parameters."""

    def __init__(self, distribution: Any, shapes: Sequence[Value]) -> None:
        self.distribution, self.shapes = distribution, shapes

    def _call(self, name: str, *points: Value) -> Any:
        given = [array_or_scalar(value) for value in (*points, *self.shapes)]
        method = getattr(type(self.distribution), name)
        return current_trace().operators.trace_into(method, self.distribution, *given)

    def at(self, name: str, x: Value) -> Value:
        return value_of(self._call(f"_{name}", x), FLOAT64)

    def holds(self, name: str, *points: Value) -> Value:
        return value_of(self._call(name, *points), bool)

    def support(self) -> list[Value]:
        return [value_of(end, FLOAT64) for end in self._call("_get_support")]


def _real(x: Value) -> Value:
    return ops.cast(x, FLOAT64)


def _promoted(operation: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    dtype = np.result_type(a.dtype, b.dtype)
    return operation(ops.cast(a, dtype), ops.cast(b, dtype))


def _beyond(name: str, is_above: Value) -> Value:
    """What a tail's probability is outside the support."""
    never, surely = (-np.inf, 0.0) if name.startswith("log") else (0.0, 1.0)
    return ops.where(is_above, *((surely, never) if name.endswith("cdf") else (never, surely)))


def _of_continuous(formulas: _Formulas, name: str, x: Value, centre: Value, spread: Value) -> Value:
    shifted = _promoted(ops.sub, x, centre)
    z = _real(_promoted(ops.div, shifted if shifted.dtype.kind == "f" else _real(shifted), spread))
    inside, is_valid = formulas.at(name, z), formulas.holds("_argcheck") & (_real(spread) > 0) & ~ops.isnan(z)
    if name in _TAILS:
        low, high = formulas.support()
        result = ops.where((low < z) & (z < high), inside, _beyond(name, z >= high))
    elif name == "pdf":
        result = ops.where(formulas.holds("_support_mask", z), inside / _real(spread), 0.0)
    else:
        logarithm = _real(ops.log(spread if spread.dtype.kind == "f" else _real(spread)))
        result = ops.where(formulas.holds("_support_mask", z), inside - logarithm, -np.inf)
    return ops.where(is_valid, result, np.nan)


def _of_discrete(formulas: _Formulas, name: str, x: Value, centre: Value, _: Value) -> Value:
    k, (low, high) = _real(_promoted(ops.sub, x, centre)), formulas.support()
    inside, is_valid = formulas.at(name, k), formulas.holds("_argcheck")
    inside = inside if name.startswith("log") else ops.clip(inside, 0.0, 1.0)
    if name in _TAILS:
        result = ops.where((low <= k) & (k < high), inside, _beyond(name, k >= high))
        # Here SciPy lets the end of the support outweigh a bad parameter.
        is_valid = is_valid | (k >= high) if name == "logcdf" else is_valid
    else:
        is_possible = (low <= k) & (k <= high) & ops.eq(ops.floor(k), k)
        result = ops.where(is_possible, inside, -np.inf if name == "logpmf" else 0.0)
    return ops.where(is_valid & ~ops.isnan(k), result, np.nan)


def _quantile(formulas: _Formulas, name: str, q: Value, centre: Value, spread: Value) -> Value:
    require(q.dtype == FLOAT64 or q.dtype.kind != "f")
    q, (first, last) = _real(q), formulas.support()[:: 1 if name == "ppf" else -1]
    # Some formulas raise at the ends.
    inside = formulas.at(name, ops.where((q > 0) & (q < 1), q, 0.5))
    standard = ops.where(ops.eq(q, 0), first, ops.where(ops.eq(q, 1), last, inside))
    is_valid = formulas.holds("_argcheck") & (_real(spread) > 0) & (q >= 0) & (q <= 1)
    return ops.where(is_valid, standard * _real(spread) + _real(centre), np.nan)
