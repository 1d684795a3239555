"""`Tensor`, with Paddle's names and conventions, eagerly and in traces.

Only the modules of this folder see a Tensor's insides. Importing it fills `wrapping.FUNCTIONS` from the two below it.
"""

from to_static.tensor import families
from to_static.tensor.functions import methods
from to_static.tensor.networks import convolution, functional, losses, pooling, resizing

__all__ = ["convolution", "families", "functional", "losses", "methods", "pooling", "resizing"]
