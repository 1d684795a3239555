"""All that faces the outside: guards, write-backs, host calls, failures and what library functions do."""

from to_static.boundary.failures import Handler
from to_static.boundary.host import call_on_host
from to_static.boundary.lending import call_lending
from to_static.boundary.outside import Outside
from to_static.boundary.results import OPAQUE, has_form
from to_static.boundary.trace import CallTrace, active_trace, current_trace, require_eager, traced
from to_static.boundary.variables import readable
from to_static.boundary.write_backs import Given
from to_static.tracing import Role, declare

declare(__name__, Role.TRACER)
