"""Activations, normalizations, convolutions, pooling and losses, with Paddle's names and arguments."""

from typing import TYPE_CHECKING, Any

from to_static.tensor import FUNCTIONS

__all__ = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_max_pool1d adaptive_max_pool2d avg_pool1d avg_pool2d batch_norm
    binary_cross_entropy binary_cross_entropy_with_logits celu conv1d conv2d conv2d_transpose cosine_similarity
    cross_entropy dropout dropout2d elu embedding gelu glu group_norm hardsigmoid hardswish hardtanh instance_norm
    interpolate kl_div l1_loss label_smooth layer_norm leaky_relu linear log_sigmoid log_softmax max_pool1d max_pool2d
    mish mse_loss nll_loss normalize one_hot pad pixel_shuffle prelu relu relu6 rms_norm scaled_dot_product_attention
    selu sequence_mask sigmoid silu smooth_l1_loss softmax softplus softsign square_error_cost swiglu swish tanh
    tanhshrink
""".split()
globals().update({name: FUNCTIONS[name] for name in __all__})

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
