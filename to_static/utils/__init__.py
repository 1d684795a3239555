"""The part of `paddle.utils` that model files import."""
