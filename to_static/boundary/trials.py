"""Library code is traced on trial. If it needs what only Python can do, the trace begins again without entering it."""

from collections.abc import Hashable
from dataclasses import dataclass

from to_static.tracing.markers import TraceAgain
from to_static.tracing.trace import Policy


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
