"""Fourier transforms of Tensors, with Paddle's names and arguments."""

from to_static.tensor import FUNCTIONS

_OWN = {key.removeprefix("fft."): function for key, function in FUNCTIONS.items() if key.startswith("fft.")}
__all__ = list(_OWN)
globals().update(_OWN)
