"""Paddle's names for weight penalties."""

from to_static.optimizer.regularizer import L1Decay, L2Decay

__all__ = ["L1Decay", "L2Decay"]
