"""The short-time Fourier transform, and its inverse."""

from to_static.tensor import FUNCTIONS

__all__ = ["istft", "stft"]
istft, stft = FUNCTIONS["istft"], FUNCTIONS["stft"]
