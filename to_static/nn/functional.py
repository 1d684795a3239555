"""Activations, normalizations and dropout, with Paddle's names and arguments."""

from to_static.tensor.methods import FUNCTIONS

__all__ = """
    batch_norm dropout elu gelu group_norm hardsigmoid hardswish layer_norm leaky_relu linear log_sigmoid log_softmax
    mse_loss one_hot pad relu relu6 sigmoid silu softmax softplus softsign swiglu swish tanh
""".split()
globals().update({name: FUNCTIONS[name] for name in __all__})
