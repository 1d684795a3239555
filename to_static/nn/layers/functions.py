"""Layers without parameters. Each keeps the settings of one function, and takes them as that function does."""

import inspect
from typing import ClassVar

from to_static.nn.layers.layer import Layer
from to_static.tensor import FUNCTIONS, Tensor
from to_static.tensor.spellings import renamed


class _Function(Layer):
    _function_name: ClassVar[str]
    _defaults: ClassVar[dict[str, object]]
    # The settings that the layer itself decides.
    _fixed: ClassVar[dict[str, object]]
    _takes_mode: ClassVar[bool]
    name: str | None = None

    def __init__(self, *arguments: object, **keywords: object) -> None:
        super().__init__()
        names = [*self._defaults, "name"]
        given = renamed(type(self).__name__, keywords, names)
        for position, argument in enumerate(arguments):
            if position >= len(names) or names[position] in given:
                raise TypeError(f"{type(self).__name__}() takes each of these once: {', '.join(names)}")
            given[names[position]] = argument
        for name in given:
            if name not in names:
                raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument '{name}'")
        for name, default in self._defaults.items():
            if default is inspect.Parameter.empty and name not in given:
                raise TypeError(f"{type(self).__name__}() is missing the argument '{name}'")
            setattr(self, name, given[name] if name in given else default)
        self.name = given.get("name")

    def _settings(self) -> dict[str, object]:
        # A layer that an earlier release pickled may lack the newer ones.
        return {name: getattr(self, name, default) for name, default in self._defaults.items()}

    def _call_function(self, *inputs: Tensor) -> Tensor:
        mode = {"training": self.training} if self._takes_mode else {}
        return FUNCTIONS[self._function_name](*inputs, **self._settings(), **self._fixed, **mode)

    def forward(self, x: Tensor) -> Tensor:
        return self._call_function(x)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._settings().items())


class _Loss(_Function):
    def forward(self, input: Tensor, label: Tensor) -> Tensor:  # type: ignore[override]
        return self._call_function(input, label)


class _OfMany(_Function):
    def forward(self, *inputs: Tensor, **named: Tensor) -> Tensor:
        names = list(inspect.signature(FUNCTIONS[self._function_name]).parameters)[len(inputs) :] if named else []
        return self._call_function(*inputs, *[named[name] for name in names[: len(named)]])


# By the number of Tensors that they take. After a colon come the settings, if they are not the function's own.
_TABLES = {
    1: """
        CELU=celu ELU=elu GELU=gelu GLU=glu Hardsigmoid=hardsigmoid Hardswish=hardswish Hardtanh=hardtanh
        LeakyReLU=leaky_relu LogSigmoid=log_sigmoid LogSoftmax=log_softmax Mish=mish ReLU=relu ReLU6=relu6 SELU=selu
        Sigmoid=sigmoid Silu=silu:inplace SiLU=silu:inplace Softmax=functional.softmax Softplus=softplus
        Softsign=softsign Swish=swish Tanh=tanh Tanhshrink=tanhshrink Hardshrink=hardshrink Softshrink=softshrink
        ThresholdedReLU=thresholded_relu RReLU=rrelu Maxout=maxout Softmax2D=functional.softmax:
        MaxPool1D=max_pool1d MaxPool2D=max_pool2d MaxPool3D=max_pool3d AvgPool1D=avg_pool1d AvgPool2D=avg_pool2d
        AvgPool3D=avg_pool3d LPPool1D=lp_pool1d LPPool2D=lp_pool2d AdaptiveAvgPool1D=adaptive_avg_pool1d
        AdaptiveAvgPool2D=adaptive_avg_pool2d AdaptiveAvgPool3D=adaptive_avg_pool3d
        AdaptiveMaxPool1D=adaptive_max_pool1d AdaptiveMaxPool2D=adaptive_max_pool2d
        AdaptiveMaxPool3D=adaptive_max_pool3d PixelShuffle=pixel_shuffle PixelUnshuffle=pixel_unshuffle
        ChannelShuffle=channel_shuffle Upsample=interpolate LocalResponseNorm=local_response_norm Unflatten=unflatten
        UpsamplingNearest2D=interpolate:size,scale_factor,data_format
        UpsamplingBilinear2D=interpolate:size,scale_factor,data_format
        Unfold=functional.unfold:kernel_sizes,dilations,paddings,strides
        Fold=fold:output_sizes,kernel_sizes,dilations,paddings,strides
        Dropout3D=dropout3d AlphaDropout=alpha_dropout FeatureAlphaDropout=feature_alpha_dropout
    """,
    2: """
        BCELoss=binary_cross_entropy BCEWithLogitsLoss=binary_cross_entropy_with_logits CrossEntropyLoss=cross_entropy
        KLDivLoss=kl_div L1Loss=l1_loss MSELoss=mse_loss NLLLoss=nll_loss SmoothL1Loss=smooth_l1_loss
        CosineSimilarity=cosine_similarity PairwiseDistance=pairwise_distance PoissonNLLLoss=poisson_nll_loss
        HingeEmbeddingLoss=hinge_embedding_loss SoftMarginLoss=soft_margin_loss MultiMarginLoss=multi_margin_loss
        MultiLabelSoftMarginLoss=multi_label_soft_margin_loss MultiLabelMarginLoss=multi_label_margin_loss
        MaxUnPool1D=max_unpool1d MaxUnPool2D=max_unpool2d MaxUnPool3D=max_unpool3d
    """,
    3: """
        MarginRankingLoss=margin_ranking_loss CosineEmbeddingLoss=cosine_embedding_loss
        GaussianNLLLoss=gaussian_nll_loss TripletMarginLoss=triplet_margin_loss
        TripletMarginWithDistanceLoss=triplet_margin_with_distance_loss
    """,
}
_FIXED = {"Softmax2D": {"axis": -3}, "UpsamplingBilinear2D": {"mode": "bilinear", "align_corners": True}}


def _other_name(name: str) -> property:
    def read(self: Layer) -> object:
        return getattr(self, name)

    def write(self: Layer, value: object) -> None:
        setattr(self, name, value)

    return property(read, write)


def _define(inputs: int, name: str, entry: str) -> type:
    function, has_own, listed = entry.partition(":")
    own = dict(list(inspect.signature(FUNCTIONS[function]).parameters.items())[inputs:])
    takes_mode = own.pop("training", None) is not None
    own["inplace"] = inspect.Parameter("inplace", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=False)
    settings = [own[each] for each in (filter(None, listed.split(",")) if has_own else list(own)[:-1])]
    members = {
        "__doc__": f"`nn.functional.{function.rpartition('.')[2]}` as a layer.",
        "__module__": __name__,
        "__signature__": inspect.Signature(settings),
        "_function_name": function,
        "_defaults": {setting.name: setting.default for setting in settings},
        "_fixed": _FIXED.get(name, {}),
        "_takes_mode": takes_mode,
        # Subclasses read the settings under the names that Paddle's layers keep them by.
        **{f"_{setting.name}": _other_name(setting.name) for setting in settings},
        "_name": _other_name("name"),
        **({"ksize": _other_name("kernel_size")} if "kernel_size" in own else {}),
    }
    return type(name, ((_Function, _Loss, _OfMany)[inputs - 1],), members)


LAYERS = {
    entry.split("=")[0]: _define(inputs, *entry.split("="))
    for inputs, table in _TABLES.items()
    for entry in table.split()
}
globals().update(LAYERS)
