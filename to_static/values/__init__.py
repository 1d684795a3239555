"""The families of NumPy's and Python's values, each with its stand-ins, forms, guards and way out."""

from to_static.tracing.ownership import Role, declare

declare(__name__, Role.TRACER)
