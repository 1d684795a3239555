"""`ParamAttr`, under the path that Paddle's own models use."""

from to_static.tensor import ParamAttr

__all__ = ["ParamAttr"]
