"""Python for stand-ins. Rewritten code calls `operators`."""

from to_static.tracing import Role, declare

declare(__name__, Role.TRACER)
