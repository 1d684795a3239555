"""Paddle's names for devices."""

from to_static.tensor.places import CPUPlace, CUDAPlace, get_device, is_compiled_with_cuda, set_device, synchronize

__all__ = ["CPUPlace", "CUDAPlace", "get_device", "is_compiled_with_cuda", "set_device", "synchronize"]
