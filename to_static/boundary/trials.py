"""Library code is traced on trial. If it needs what only Python can do, the trace begins again without entering it."""

from collections.abc import Hashable
from dataclasses import dataclass

from to_static.tracing.markers import TraceAgain
from to_static.tracing.trace import Policy

# Of the journal's clock: several seconds of tracing.
_MOST_STEPS = 16_000
_MOST_OPAQUE_CALLS, _MOST_IN_LOOPS = 6, 2


@dataclass(frozen=True)
class Trial:
    # What joins `policy.on_host` if it fails.
    keys: frozenset[Hashable]
    # Whether it is of NumPy or SciPy, whose modules' tables may be read.
    is_numerical: bool = False
    # Whether it is worth having even if some public function that it calls must run in Python.
    allows_calls: bool = False


class Trials(list[Trial]):
    """Those that are open since the user's own code last ran, outermost first."""

    def failure(self, policy: Policy, reason: str) -> TraceAgain:
        """Ends the innermost one, and those around it that cannot have it called from Python."""
        for depth, trial in enumerate(reversed(self)):
            if depth and trial.allows_calls:
                break
            policy.on_host |= trial.keys
            policy.reasons.update(dict.fromkeys(trial.keys, reason))
        return TraceAgain()


class GivenUp(BaseException):
    """Ends a visit, and says why. With `is_guess` it is tried again if the program cannot do without it."""

    def __init__(self, reason: str, is_guess: bool) -> None:
        super().__init__(reason)
        self.is_guess = is_guess


class Visit:
    """The outermost open call of another package's function, if Python could run that whole."""

    def __init__(self, start: int, loops: int) -> None:
        self.start, self.loops = start, loops
        # For each place that calls the host on opaque objects, whether it is in a loop.
        self.sites: dict[Hashable, bool] = {}

    def note_time(self, now: int) -> None:
        if now - self.start > _MOST_STEPS:
            raise GivenUp("its source takes too long to trace", False)

    def note_opaque_call(self, site: Hashable, loops: int) -> None:
        """Each costs many times what Python takes for the same step."""
        self.sites[site] = loops > self.loops
        if len(self.sites) > _MOST_OPAQUE_CALLS or sum(self.sites.values()) > _MOST_IN_LOOPS:
            raise GivenUp("it works on objects that only Python has", True)
