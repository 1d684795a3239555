"""Devices. Only the CPU is supported."""

from __future__ import annotations


class CPUPlace:
    def __repr__(self) -> str:
        return "Place(cpu)"


def set_device(device: str | CPUPlace) -> CPUPlace:
    if device != "cpu" and not isinstance(device, CPUPlace):
        raise ValueError(f"only 'cpu' is supported, not {device!r}")
    return CPUPlace()


def get_device() -> str:
    return "cpu"
