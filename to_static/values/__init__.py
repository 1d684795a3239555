"""The families of NumPy's and Python's values. Importing this registers them."""

from to_static.tracing.ownership import Role, declare
from to_static.values import iteration, objects
from to_static.values.arrays import families as array_families
from to_static.values.containers import families as container_families

__all__ = ["array_families", "container_families", "iteration", "objects"]

declare(__name__, Role.TRACER)
