"""Paddle's `incubate`."""

from to_static.incubate import autograd

__all__ = ["autograd"]
