"""Linear algebra on Tensors, with Paddle's names and arguments."""

from to_static.tensor.wrapping import FUNCTIONS

__all__ = "cholesky det eigh eigvalsh inv matmul norm slogdet solve svd".split()
globals().update({name: FUNCTIONS[name] for name in __all__})
