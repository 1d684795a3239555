"""NumPy for stand-ins. Importing this fills the registry and gives the stand-ins their methods."""

from to_static.numpy_api import creation, fft, joining, linalg, manipulation, methods, numerics, reductions, sorting

__all__ = ["creation", "fft", "joining", "linalg", "manipulation", "methods", "numerics", "reductions", "sorting"]
