"""The tracer: it follows values of any kind through branches and loops, and records a program."""

from to_static.tracing.ownership import Role, declare

declare(__name__, Role.TRACER)
