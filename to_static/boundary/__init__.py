"""All that faces the outside: guards, write-backs, host calls, failures and what library functions do."""

from to_static.tracing.ownership import Role, declare

declare(__name__, Role.TRACER)
