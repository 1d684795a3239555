"""Paddle's mixed precision for hand-built programs, of which models use only the marker."""

import contextlib

__all__ = ["fp16_guard"]


def fp16_guard() -> contextlib.AbstractContextManager[None]:
    """It changes nothing in eager mode, in Paddle either. `amp.auto_cast` is what chooses precision."""
    return contextlib.nullcontext()
