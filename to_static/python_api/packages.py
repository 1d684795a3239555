"""A call into an installed package is traced like the user's own code, unless Python would do better with all of it."""

import contextlib
import types
from collections.abc import Hashable, Iterator

import numpy as np

from to_static import rewrite
from to_static.autograd import tape
from to_static.boundary import current_trace, foreign
from to_static.boundary.trials import GivenUp, Trial, Trials, Visit
from to_static.ir import ConversionError
from to_static.tracing import Arguments, Keywords, StandIn, package_of
from to_static.tracing.ownership import is_installed, is_numerical_source, is_our_file, is_users_function

_PLAIN = StandIn | int | float | complex | np.generic | str | tuple | None


def _keys_of(function: types.FunctionType, arguments: Arguments) -> set[Hashable]:
    """What to leave to the host. A method can run there only if the host made its instance."""
    kinds = [item if isinstance(item, type) else type(item) for item in arguments[:1]]
    return {function.__code__, *(kind for kind in kinds if package_of(kind) == package_of(function))}


def _could_be_left(function: types.FunctionType, arguments: Arguments, keywords: Keywords) -> bool:
    """Whether this is another package's, and nothing but time would be lost if Python ran it."""
    code, trace = function.__code__, current_trace()
    is_hostable = not trace.trials[0].allows_calls if trace.trials else not is_numerical_source(function)
    if not is_hostable or rewrite.is_rewritten(code) or is_our_file(code.co_filename):
        return False
    if not is_installed(function, trace.package) or tape.mode.follows_arrays or trace.policy.stands_alone:
        return False
    given = arguments[len(_keys_of(function, arguments)) - 1 :], tuple(keywords.values())
    return all(isinstance(item, _PLAIN) for item in foreign.nested(given))


@contextlib.contextmanager
def entering(function: types.FunctionType, arguments: Arguments, keywords: Keywords) -> Iterator[None]:
    """Around tracing any function."""
    trace, is_ours = current_trace(), is_our_file(function.__code__.co_filename)
    trials, visit = trace.trials, trace.visit
    if visit is None and _could_be_left(function, arguments, keywords):
        trace.visit = Visit(trace.journal.clock, len(trace.open_loops))
    if trials and is_users_function(function) and not is_ours:
        trace.trials = Trials()
    try:
        yield
    except GivenUp as reason:
        if visit is not None:
            raise
        whole = trials[0] if trials else Trial(frozenset(_keys_of(function, arguments)))
        trace.policy.given_up.update(whole.keys if reason.is_guess else ())
        raise Trials([whole]).failure(trace.policy, str(reason)) from None
    except ConversionError as error:
        # The outermost function of another package counts, unless the user's own code failed further in.
        if not is_ours and not is_numerical_source(function):
            if is_installed(function, trace.package):
                vars(error)["in_package"] = vars(error).get("in_package", True) and _keys_of(function, arguments)
            else:
                vars(error).setdefault("in_package", False)
        raise
    finally:
        trace.trials, trace.visit = trials, visit
