"""Code that only silences warnings. Compiled code has none to silence, so it needs no call into Python."""

import inspect
import warnings
from typing import Any

from to_static.boundary import current_trace, foreign
from to_static.boundary.host import call_site
from to_static.numpy_api.arguments.conversion import concrete, holds_staged
from to_static.tracing import Arguments, Keywords


class _Open(list["Silence"]):
    """Those that are entered, outermost first."""


class Silence:
    """Stands for `catch_warnings`. If Python is called inside after all, the trace begins again with the real one."""

    def __init__(self, keywords: Keywords) -> None:
        self.site, self.real = call_site("catch_warnings"), warnings.catch_warnings(**keywords)  # type: ignore[call-overload]

    def __enter__(self) -> None:
        self.calls_before = current_trace().python_calls
        current_trace().part(_Open).append(self)
        self.real.__enter__()

    def __exit__(self, *_: object) -> None:
        self.real.__exit__(None, None, None)
        current_trace().part(_Open).pop()
        if current_trace().python_calls != self.calls_before:
            raise foreign.leave_to_host(self.site)


def call(function: Any, arguments: Arguments, keywords: Keywords) -> object:
    """NotImplemented for any other function, or use."""
    is_filter = function is warnings.simplefilter or function is warnings.filterwarnings
    if not (is_filter or function is warnings.catch_warnings) or holds_staged((arguments, keywords)):
        return NotImplemented
    trace, given = current_trace(), inspect.signature(function).bind(*arguments, **keywords).arguments
    entered = trace.part(_Open)
    if is_filter and entered:
        if given["action"] != "ignore":
            raise foreign.leave_to_host(entered[-1].site)
        return function(*concrete(arguments), **concrete(keywords))
    is_quiet = not given.get("record") and not given.get("module") and given.get("action") in (None, "ignore")
    if is_filter or not is_quiet or call_site("catch_warnings") in trace.policy.on_host:
        return NotImplemented
    return Silence(concrete(keywords))
