"""Paddle's `incubate`."""

from to_static.incubate import autograd, nn

__all__ = ["autograd", "nn"]
