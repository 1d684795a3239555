"""Paddle's names for clipping gradients in place."""

from to_static.nn.clip import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_"]
