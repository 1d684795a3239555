"""Paddle's names for the decorator and its switch."""

from to_static.static_function import enable_to_static, to_static

__all__ = ["enable_to_static", "to_static"]
