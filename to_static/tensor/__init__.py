"""`Tensor`, with Paddle's names and conventions, eagerly and in traces.

Only the modules of this folder see a Tensor's insides. Importing it fills `wrapping.FUNCTIONS` from the two below it.
"""

from to_static.tensor import families
from to_static.tensor.creation import to_tensor
from to_static.tensor.functions import methods
from to_static.tensor.leaves import stored_gradient
from to_static.tensor.networks import activations, convolution, functional, losses, margins, pooling, resizing
from to_static.tensor.parameter import Attr, ParamAttr, Parameter
from to_static.tensor.tensor import Tensor, ir_value, wrap
from to_static.tensor.traced import traced_tensors
from to_static.tensor.wrapping import FUNCTIONS
