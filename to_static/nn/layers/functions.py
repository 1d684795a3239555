"""Layers without parameters. Each keeps the settings of one function, and takes them as that function does."""

import inspect
from typing import ClassVar

from to_static.nn.layers.layer import Layer
from to_static.tensor import FUNCTIONS, Tensor


class _Function(Layer):
    _function_name: ClassVar[str]
    _defaults: ClassVar[dict[str, object]]

    def __init__(self, *arguments: object, **keywords: object) -> None:
        super().__init__()
        names, given = [*self._defaults, "name"], dict(keywords)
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

    def _settings(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self._defaults}

    def forward(self, x: Tensor) -> Tensor:
        return FUNCTIONS[self._function_name](x, **self._settings())

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._settings().items())


class _Loss(_Function):
    def forward(self, input: Tensor, label: Tensor) -> Tensor:  # type: ignore[override]
        return FUNCTIONS[self._function_name](input, label, **self._settings())


_OF_ONE_TENSOR = """
    CELU=celu ELU=elu GELU=gelu GLU=glu Hardsigmoid=hardsigmoid Hardswish=hardswish Hardtanh=hardtanh
    LeakyReLU=leaky_relu LogSigmoid=log_sigmoid LogSoftmax=log_softmax Mish=mish ReLU=relu ReLU6=relu6 SELU=selu
    Sigmoid=sigmoid Silu=silu SiLU=silu Softmax=softmax Softplus=softplus Softsign=softsign Swish=swish Tanh=tanh
    Tanhshrink=tanhshrink MaxPool1D=max_pool1d MaxPool2D=max_pool2d AvgPool1D=avg_pool1d AvgPool2D=avg_pool2d
    AdaptiveAvgPool1D=adaptive_avg_pool1d AdaptiveAvgPool2D=adaptive_avg_pool2d
    AdaptiveMaxPool1D=adaptive_max_pool1d AdaptiveMaxPool2D=adaptive_max_pool2d
    PixelShuffle=pixel_shuffle Upsample=interpolate
"""
_OF_TWO_TENSORS = """
    BCELoss=binary_cross_entropy BCEWithLogitsLoss=binary_cross_entropy_with_logits CrossEntropyLoss=cross_entropy
    KLDivLoss=kl_div L1Loss=l1_loss MSELoss=mse_loss NLLLoss=nll_loss SmoothL1Loss=smooth_l1_loss
    CosineSimilarity=cosine_similarity
"""


def _define(base: type, inputs: int, name: str, function: str) -> type:
    settings = list(inspect.signature(FUNCTIONS[function]).parameters.values())[inputs:]
    members = {
        "__doc__": f"`nn.functional.{function}` as a layer.",
        "__module__": __name__,
        "__signature__": inspect.Signature(settings),
        "_function_name": function,
        "_defaults": {setting.name: setting.default for setting in settings},
    }
    return type(name, (base,), members)


LAYERS = {
    entry.split("=")[0]: _define(base, inputs, *entry.split("="))
    for base, inputs, table in ((_Function, 1, _OF_ONE_TENSOR), (_Loss, 2, _OF_TWO_TENSORS))
    for entry in table.split()
}
globals().update(LAYERS)
