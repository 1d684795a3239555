"""The models that are timed. Each in MODELS takes `nn`, which is ours, Paddle's or PyTorch's."""

import numpy as np


def _names(nn):
    """PyTorch's spellings, where they differ."""
    is_torch = nn.__name__ == "torch.nn"
    return is_torch, nn.Module if is_torch else nn.Layer


def mlp(nn):
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))
    return model, np.random.default_rng(0).standard_normal((64, 784), "float32")


def _cnn(nn, side):
    names = ("Conv2d", "BatchNorm2d", "MaxPool2d") if _names(nn)[0] else ("Conv2D", "BatchNorm2D", "MaxPool2D")
    conv, norm, pool = (getattr(nn, name) for name in names)
    features = conv(1, 32, 3, padding=1), norm(32), nn.ReLU(), conv(32, 64, 3, padding=1), nn.ReLU(), pool(2)
    head = nn.Flatten(), nn.Linear(16 * side * side, 64), nn.ReLU(), nn.Linear(64, 10)
    return nn.Sequential(*features, *head), np.random.default_rng(0).standard_normal((64, 1, side, side), "float32")


def cnn(nn):
    """The network of examples/digits.py, on its 8 by 8 images."""
    return _cnn(nn, 8)


def cnn_28(nn):
    return _cnn(nn, 28)


def lstm(nn):
    """The framework's own LSTM layer, which PyTorch and Paddle run as one fused kernel."""
    is_torch, base = _names(nn)

    class Model(base):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = nn.LSTM(32, 64, **({"batch_first": True} if is_torch else {})), nn.Linear(64, 10)

        def forward(self, x):
            return self.head(self.lstm(x)[0][:, -1])

    return Model(), np.random.default_rng(0).standard_normal((16, 50, 32), "float32")


def lstm_cell(nn):
    """The same network, as a Python loop over the cell."""

    class Model(_names(nn)[1]):
        def __init__(self):
            super().__init__()
            self.cell, self.head = nn.LSTMCell(32, 64), nn.Linear(64, 10)
            self.is_torch = _names(nn)[0]

        def step(self, x, state):
            return self.cell(x, state) if self.is_torch else self.cell(x, state)[1]

        def forward(self, x):
            state = self.step(x[:, 0], None)
            for t in range(1, x.shape[1]):
                state = self.step(x[:, t], state)
            return self.head(state[0])

    return Model(), np.random.default_rng(0).standard_normal((16, 50, 32), "float32")


def transformer(nn):
    is_torch, base = _names(nn)

    class Model(base):
        def __init__(self):
            super().__init__()
            layer = nn.TransformerEncoderLayer(128, 4, 512, 0.0, **({"batch_first": True} if is_torch else {}))
            self.embedding, self.encoder, self.head = (
                nn.Embedding(1000, 128),
                nn.TransformerEncoder(layer, 2),
                nn.Linear(128, 10),
            )

        def forward(self, ids):
            return self.head(self.encoder(self.embedding(ids)).mean(1))

    return Model(), np.random.default_rng(0).integers(0, 1000, (16, 64))


def resnet18(nn):
    is_torch, base = _names(nn)
    names = ("Conv", "BatchNorm", "MaxPool", "AdaptiveAvgPool")
    conv, norm, pool, mean = (getattr(nn, name + ("2d" if is_torch else "2D")) for name in names)

    def conv_norm(inputs, outputs, side, stride):
        no_bias = {"bias" if is_torch else "bias_attr": False}
        return [conv(inputs, outputs, side, stride, side // 2, **no_bias), norm(outputs)]

    class Block(base):
        def __init__(self, inputs, outputs):
            super().__init__()
            first, second = conv_norm(inputs, outputs, 3, outputs // inputs), conv_norm(outputs, outputs, 3, 1)
            self.path = nn.Sequential(*first, nn.ReLU(), *second)
            self.skip = nn.Identity() if inputs == outputs else nn.Sequential(*conv_norm(inputs, outputs, 1, 2))

        def forward(self, x):
            return nn.functional.relu(self.path(x) + self.skip(x))

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem, head = [*conv_norm(3, 64, 7, 2), nn.ReLU(), pool(3, 2, 1)], [mean(1), nn.Flatten(), nn.Linear(512, 1000)]
    return nn.Sequential(*stem, *map(Block, widths, widths[1:]), *head)


def densenet(nn, concat, layer_counts, growth=32):
    """DenseNet-BC for ImageNet, in Paddle's spelling. `layer_counts` has the number of layers in each dense block."""

    def norm_relu_conv(inputs, outputs, side):
        conv = nn.Conv2D(inputs, outputs, side, padding=side // 2, bias_attr=False)
        return nn.Sequential(nn.BatchNorm2D(inputs), nn.ReLU(), conv)

    class DenseLayer(nn.Layer):
        def __init__(self, channels):
            super().__init__()
            self.squeeze, self.grow = norm_relu_conv(channels, 4 * growth, 1), norm_relu_conv(4 * growth, growth, 3)

        def forward(self, x):
            return concat([x, self.grow(self.squeeze(x))], axis=1)

    channels = 2 * growth
    stem = nn.Conv2D(3, channels, 7, stride=2, padding=3, bias_attr=False)
    layers = [stem, nn.BatchNorm2D(channels), nn.ReLU(), nn.MaxPool2D(3, stride=2, padding=1)]
    for block, count in enumerate(layer_counts):
        if block:
            layers += [norm_relu_conv(channels, channels // 2, 1), nn.AvgPool2D(2)]
            channels //= 2
        layers += [DenseLayer(channels + k * growth) for k in range(count)]
        channels += count * growth
    head = nn.BatchNorm2D(channels), nn.ReLU(), nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(channels, 1000)
    return nn.Sequential(*layers, *head)


MODELS = {model.__name__: model for model in (mlp, cnn, cnn_28, lstm, lstm_cell, transformer)}
