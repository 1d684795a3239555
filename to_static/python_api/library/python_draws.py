"""Draws from Python's `random`. Four methods are primitives, and the others are traced from Python's own source."""

import functools
import random
import types

from to_static.boundary import current_trace, foreign
from to_static.boundary.trials import Trial
from to_static.ir import INT64, ops
from to_static.numpy_api.arguments.conversion import Unsupported, index_of
from to_static.numpy_api.arguments.requirements import require
from to_static.tracing import ends_trace, is_number, number_value, scalar

_TRACED = frozenset(
    """randrange randint choice choices sample uniform triangular normalvariate lognormvariate expovariate
    vonmisesvariate gammavariate betavariate paretovariate weibullvariate binomialvariate""".split()
)


class _Self:
    """What those methods take for the generator."""

    def __init__(self, stream: ops.Stream) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return functools.partial(_call_inner, self, name)


def _call_inner(generator: _Self, name: str, /, *arguments: object, **keywords: object) -> object:
    try:
        return call(generator.stream, name, *arguments, **keywords)
    except Unsupported:
        trace = current_trace()
        raise trace.trials.failure(trace.policy, f"it calls `{name}`, which only Python can run") from None


def _gauss(stream: ops.Stream, mu: object = 0.0, sigma: object = 1.0) -> object:
    return mu + scalar(stream.draw("gauss", []), True) * sigma


def call(stream: ops.Stream, name: str, /, *arguments: object, **keywords: object) -> object:
    """Raises Unsupported, before it draws, for what only Python can do."""
    given = [*arguments, *keywords.values()]
    require(not foreign.holds_foreign(given))
    if name == "random" and not given:
        return scalar(stream.draw("random", []), True)
    if name == "getrandbits" and len(arguments) == len(given) == 1 and type(given[0]) is int and 0 < given[0] < 64:
        return scalar(stream.draw(name, [], number_value(given[0]), result=INT64), True)
    if name == "_randbelow":
        require(type(given[0]) is not int or given[0] < 2**63)
        return scalar(stream.below(index_of(given[0])), True)
    if name == "gauss" and keywords.keys() <= {*["mu", "sigma"][len(arguments) :]} and len(given) <= 2:
        require(all(map(is_number, given)))
        return _gauss(stream, *arguments, **keywords)
    require(name in _TRACED)
    return _on_trial(getattr(random.Random, name), _Self(stream), *arguments, **keywords)


def _on_trial(function: types.FunctionType, /, *arguments: object, **keywords: object) -> object:
    trace = current_trace()
    key, trials = trace.site(function.__code__), trace.trials
    require(key not in trace.policy.on_host)
    trials.append(Trial(frozenset([key])))
    try:
        return trace.operators.trace_into(function, *arguments, **keywords)
    except Exception as error:
        if ends_trace(error):
            raise trials.failure(trace.policy, "its source does not compile for these arguments") from None
        raise
    finally:
        trials.pop()
