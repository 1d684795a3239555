"""Calls of the distributions of `scipy.stats`, frozen or not."""

import copy
import functools
import sys
import types
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from to_static.boundary import current_trace, foreign, traced
from to_static.boundary.host import source_site
from to_static.boundary.trials import Trial
from to_static.ir import FLOAT64, Value, ops
from to_static.numpy_api import multivariate_normal
from to_static.numpy_api.arguments.conversion import Unsupported
from to_static.numpy_api.arguments.requirements import numbers, require
from to_static.numpy_api.dispatch import accepts
from to_static.python_api.library.formulas import TAILS, Formulas, of_continuous, of_discrete, quantile
from to_static.tracing import (
    Arguments,
    Exporter,
    Family,
    Function,
    Keywords,
    Maker,
    Parts,
    Staged,
    Thunk,
    ends_trace,
    family,
    package_of,
    settle,
)
from to_static.tracing.forms import Composite
from to_static.tracing.runs import once
from to_static.values import StagedArray, WrappedArray, array_or_scalar, new_array

# Those whose formulas neither raise nor warn outside their support, or for bad parameters.
DISTRIBUTIONS = """norm expon gamma beta t chi2 lognorm uniform laplace cauchy logistic weibull_min weibull_max chi f
    halfnorm halfcauchy invgamma rayleigh maxwell pareto lomax gumbel_r gumbel_l poisson binom bernoulli nbinom
    geom""".split()
# Marks the trial in which SciPy's source is evaluating a formula for us.
_FORMULA = "a distribution's formula"
_SUMMARIES = "mean", "median", "var", "std", "entropy", "support"
_CONTINUOUS, _DISCRETE = ("pdf", "logpdf", "ppf", "isf", *TAILS), ("pmf", "logpmf", *TAILS)


@functools.cache
def _twin(cls: type) -> Any:
    """An instance that is none of the caller's, so that reading it needs no guard. None for any other class."""
    name = cls.__name__.removesuffix("_gen")
    instance = getattr(sys.modules["scipy.stats"], name, None)
    return copy.copy(instance) if name in [*DISTRIBUTIONS, "multivariate_normal"] and type(instance) is cls else None


def _twin_of(item: object) -> Any:
    return _twin(type(item))  # type: ignore[arg-type]


class Frozen(Staged):
    """A distribution with its parameters. The run makes the real object only if it leaves."""

    def __init__(self, distribution: Any, arguments: Arguments, keywords: Keywords, site: Hashable) -> None:
        self.distribution, self.arguments, self.keywords, self.site = distribution, tuple(arguments), keywords, site

    def real_type(self) -> type:
        return type(_frozen_example(_twin_of(self.distribution)))

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if name not in (*_CONTINUOUS, *_DISCRETE, *_SUMMARIES * _has_one_variable(self.distribution)):
            raise foreign.leave_to_host(self.site)
        return functools.partial(_call_frozen, self, name)


def _call_frozen(frozen: Frozen, name: str, /, *arguments: object, **keywords: object) -> object:
    if len(arguments) + len(keywords) != (name not in _SUMMARIES) or keywords:
        raise foreign.leave_to_host(frozen.site)
    return traced(getattr(frozen.distribution, name), *arguments, *frozen.arguments, **frozen.keywords)


@dataclass(frozen=True, eq=False, kw_only=True)
class FrozenForm(Composite):
    """Its parts are the distribution and its arguments, of which the last ones have these names."""

    is_mutable = False
    cls: type
    names: tuple[str, ...]
    site: Hashable

    def _split(self, parts: list[object]) -> tuple[Arguments, Keywords]:
        count = len(parts) - len(self.names)
        return parts[1:count], dict(zip(self.names, parts[count:]))

    def build(self, parts: list[object]) -> Frozen:
        return Frozen(parts[0], *self._split(parts), self.site)

    def build_real(self, parts: list[Any]) -> object:
        arguments, keywords = self._split(parts)
        return parts[0](*arguments, **keywords)


@family(Frozen)
class FrozenDistributions(Family[Frozen]):
    def has_own_attribute(self, value: Frozen, name: str) -> bool:
        return name in vars(_frozen_example(_twin_of(value.distribution)))

    def parts(self, value: Frozen) -> Parts:
        form = FrozenForm(cls=type(value.distribution), names=tuple(value.keywords), site=value.site)
        return form, [value.distribution, *value.arguments, *value.keywords.values()]

    def export(self, value: Frozen, exporter: Exporter) -> Maker:
        # Making one takes SciPy far longer than most calls that it could be given to.
        if exporter.copies:
            raise foreign.leave_to_host(value.site)
        return once(id(value), exporter.by_parts(value))


def _has_one_variable(distribution: object) -> bool:
    return hasattr(distribution, "numargs")


@functools.cache
def _frozen_example(twin: Any) -> object:
    return twin(*[0.5] * getattr(twin, "numargs", 0))


def call(function: Function, arguments: Arguments, keywords: Keywords) -> object:
    """NotImplemented for any other call."""
    trace, owner = current_trace(), getattr(function, "__self__", None)
    if package_of(function) != "scipy" or not trace.policy.enters_libraries:
        return NotImplemented
    name = foreign.name_of(function)
    if trace.trials and _FORMULA in trace.trials[-1].keys:
        if name == "apply_where":
            return _chosen(*arguments, **keywords)
        if name.startswith("_") and isinstance(function, types.MethodType) and (twin := _twin_of(owner)):
            return trace.operators.trace_into(function.__func__, twin, *arguments, **keywords)
    if foreign.holds_foreign((arguments, keywords)) or source_site(name) in trace.policy.on_host:
        return NotImplemented
    if _twin_of(function):
        return _freeze(function, arguments, keywords)
    if name not in (*_CONTINUOUS, *_DISCRETE) or (method := _method(owner, name)) is None:
        return NotImplemented
    return settle(lambda *items: _on_trial(name, lambda: method(*items, **keywords)), *arguments)


def _freeze(distribution: Any, arguments: Arguments, keywords: Keywords) -> object:
    try:
        if _has_one_variable(distribution):
            distribution._parse_args(*arguments, **keywords)
        else:
            require(accepts(multivariate_normal.parameters, len(arguments), *keywords))
            mean = [*arguments, keywords.get("mean")][0]
            arguments, keywords = list(map(new_array, multivariate_normal.parameters(*arguments, **keywords))), {}
            # SciPy takes the covariance apart at once, but may keep the array of means.
            if isinstance(mean, StagedArray) and mean.dtype == FLOAT64:
                arguments[0] = mean
    except (TypeError, Unsupported):
        return NotImplemented
    current_trace().has_entered_library = True
    return Frozen(distribution, arguments, keywords, source_site(foreign.name_of(distribution)))


def _method(owner: Any, name: str) -> Function | None:
    """Ours for a distribution, or for one that the caller has frozen."""
    outside = current_trace().outside
    if twin := _twin_of(owner):
        return functools.partial(_evaluate, twin, name)
    if (source := outside.trace.heap.source_of(owner)) is None or not type(owner).__name__.endswith("_frozen"):
        return None
    path = outside.names.get(source, "the distribution")
    if _twin_of(getattr(owner, "dist", None)):
        distribution, parameters, named = outside.bring_fields(owner, source, path, "dist", "args", "kwds")
        return lambda x: _evaluate(_twin_of(distribution), name, x, *parameters, **dict(named))
    if not _twin_of(getattr(owner, "_dist", None)) or name not in ("pdf", "logpdf"):
        return None
    taken_apart = multivariate_normal.taken_apart
    parts = outside.bring(taken_apart(owner), f"{outside.guards.constant(taken_apart)}({source})", path)
    return parts and (lambda x: _from_logarithm(name, multivariate_normal.whitened_log_density(x, *parts)))


def _from_logarithm(name: str, density: Value) -> object:
    return array_or_scalar(ops.exp(density) if name == "pdf" else density)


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


def _chosen(condition: object, given: object, then: object, orelse: object = None, /, **options: object) -> object:
    """SciPy's `apply_where`. Both sides are computed, which needs no arrays of run-time length."""
    given = given if isinstance(given, tuple) else (given,)
    other = options["fill_value"] if orelse is None else traced(orelse, *given)
    return traced(np.where, condition, traced(then, *given), other)


def _evaluate(distribution: Any, name: str, /, *arguments: object, **keywords: object) -> object:
    require(arguments and not any(isinstance(item, WrappedArray) for item in (*arguments, *keywords.values())))
    if not _has_one_variable(distribution):
        require(name in ("pdf", "logpdf"))
        return _from_logarithm(name, multivariate_normal.log_density(*arguments, **keywords))
    require(name in (_DISCRETE if hasattr(distribution, "pmf") else _CONTINUOUS))
    shapes, loc, scale = distribution._parse_args(*arguments[1:], **keywords)
    formulas = Formulas(distribution, [numbers(shape) for shape in shapes])
    x, centre, spread = (numbers(item) for item in (arguments[0], loc, scale))
    require(all(np.can_cast(value.dtype, FLOAT64) for value in (x, centre, spread, *formulas.shapes)))
    evaluate = quantile if name in ("ppf", "isf") else of_discrete if hasattr(distribution, "pmf") else of_continuous
    return array_or_scalar(evaluate(formulas, name, x, centre, spread))
