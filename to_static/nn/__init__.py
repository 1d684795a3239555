"""Building blocks of neural networks."""

from to_static.nn import functional

__all__ = ["functional"]
