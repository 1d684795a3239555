"""`Tensor`, with Paddle's names and conventions, eagerly and in traces."""

from to_static.tensor import families

__all__ = ["families"]
