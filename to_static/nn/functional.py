"""Activations, normalizations, convolutions, pooling and losses, with Paddle's names and arguments."""

from typing import TYPE_CHECKING, Any

from to_static.tensor import FUNCTIONS
from to_static.tensor.networks.activations import IN_PLACE

__all__ = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d
    adaptive_max_pool3d affine_grid alpha_dropout avg_pool1d avg_pool2d avg_pool3d batch_norm bilinear
    binary_cross_entropy binary_cross_entropy_with_logits celu channel_shuffle conv1d conv1d_transpose conv2d
    conv2d_transpose conv3d conv3d_transpose cosine_embedding_loss cosine_similarity cross_entropy ctc_loss diag_embed
    dice_loss dropout dropout1d dropout2d dropout3d elu embedding feature_alpha_dropout fold gather_tree
    gaussian_nll_loss gelu glu grid_sample group_norm gumbel_softmax hardshrink hardsigmoid hardswish hardtanh
    hinge_embedding_loss instance_norm interpolate kl_div l1_loss label_smooth layer_norm leaky_relu linear
    local_response_norm log_loss log_sigmoid log_softmax logsigmoid lp_pool1d lp_pool2d margin_ranking_loss max_pool1d
    max_pool2d max_pool3d max_unpool1d max_unpool2d max_unpool3d maxout mish mse_loss multi_label_margin_loss
    multi_label_soft_margin_loss multi_margin_loss nll_loss normalize npair_loss one_hot pad pairwise_distance
    pixel_shuffle pixel_unshuffle poisson_nll_loss prelu relu relu6 rms_norm rrelu scaled_dot_product_attention selu
    sequence_mask sigmoid sigmoid_focal_loss silu smooth_l1_loss soft_margin_loss softmax softmax_with_cross_entropy
    softplus softshrink softsign square_error_cost swiglu swish tanh tanhshrink temporal_shift thresholded_relu
    triplet_margin_loss triplet_margin_with_distance_loss unfold upsample zeropad2d
""".split()
globals().update({name: FUNCTIONS.get(f"functional.{name}") or FUNCTIONS[name] for name in __all__}, **IN_PLACE)
__all__ += IN_PLACE

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
