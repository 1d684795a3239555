"""Small models and optimizers, each written once for either package, and three steps of training them.

`python -m tests.nn.training`, with Paddle installed, writes the losses that CI compares with.
"""

import json
import zlib
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("paddle_losses.json")
IMAGES, SEQUENCES, ROWS = (3, 4, 6, 6), (3, 5, 4), (5, 4)
LENGTHS = np.array([5, 2, 4])


def numbers(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-0.6, 0.6, shape)


def wrapped(p, call, **layers):
    class Model(p.nn.Layer):
        def __init__(self):
            super(Model, self).__init__()  # noqa: UP008
            for name, layer in layers.items():
                setattr(self, name, layer)

        def forward(self, x):
            return call(self, x)

    return Model()


def flat(p, parts):
    return p.concat([flat(p, x) for x in parts]) if isinstance(parts, tuple | list) else parts.flatten()


def recurrent(p, layer, *arguments):
    return wrapped(p, lambda self, x: flat(p, self.inner(x, *arguments)), inner=layer)


def own_cell(p):
    class Cell(p.nn.RNNCellBase):
        state_shape = (3,)

        def __init__(self):
            super().__init__()
            self.mix = p.nn.Linear(7, 3)

        def forward(self, x, state):
            state = p.tanh(self.mix(p.concat([x, state], 1)))
            return 2 * state, state

    return Cell()


def decode_with_cache(p):
    def call(self, x):
        cache, outputs = self.decoder.gen_cache(x), []
        for k in range(2):
            output, cache = self.decoder(x[:, k : k + 1], x, cache=cache)
            outputs.append(output)
        return p.concat(outputs, 1)

    return wrapped(p, call, decoder=p.nn.TransformerDecoder(p.nn.TransformerDecoderLayer(4, 2, 6, 0.0), 2))


def with_attributes(p):
    slow = p.ParamAttr(learning_rate=0.25, regularizer=p.regularizer.L2Decay(0.3), need_clip=False)
    return p.nn.Sequential(
        p.nn.Linear(4, 5, slow, p.ParamAttr(trainable=False)), p.nn.GELU(), p.nn.Linear(5, 2, bias_attr=False)
    )


def mlp(p):
    return p.nn.Sequential(p.nn.Linear(4, 6), p.nn.Tanh(), p.nn.Linear(6, 3))


def experts(p):
    """The second expert is first used in the last step, and the third never."""

    def call(self, x):
        return self.experts[1](x) if x[0, 0] > 1.4 else self.experts[0](x)

    return wrapped(p, call, experts=p.nn.LayerList([p.nn.Linear(4, 3) for _ in range(3)]))


def sgd(p, model):
    return p.optimizer.SGD(0.1, model.parameters())


def adamw(p, model):
    return p.optimizer.AdamW(0.05, parameters=model.parameters(), weight_decay=0.3)


MODELS = {
    "mlp": (ROWS, mlp),
    "activations": (
        ROWS,
        lambda p: p.nn.Sequential(
            p.nn.Linear(4, 6), p.nn.PReLU(6), p.nn.LeakyReLU(0.2), p.nn.Silu(), p.nn.LogSoftmax()
        ),
    ),
    "embedding": (
        ROWS,
        lambda p: wrapped(
            p, lambda self, x: self.table((x.abs() * 9).astype("int64") % 6), table=p.nn.Embedding(6, 3, 2)
        ),
    ),
    "conv2d": (
        IMAGES,
        lambda p: p.nn.Sequential(
            p.nn.Conv2D(4, 6, 3, padding=1),
            p.nn.BatchNorm2D(6),
            p.nn.ReLU(),
            p.nn.MaxPool2D(2),
            p.nn.Conv2D(6, 4, 2, groups=2, bias_attr=False),
            p.nn.AdaptiveAvgPool2D(1),
            p.nn.Flatten(),
        ),
    ),
    "strided": (
        IMAGES,
        lambda p: p.nn.Sequential(
            p.nn.Conv2D(4, 4, 3, 2, 2, 2, padding_mode="reflect"),
            p.nn.GroupNorm(2, 4),
            p.nn.Conv2DTranspose(4, 2, 3, 2),
            p.nn.AvgPool2D(3, 2, 1),
        ),
    ),
    "conv1d": (
        SEQUENCES,
        lambda p: p.nn.Sequential(
            p.nn.Conv1D(5, 4, 2, padding=1), p.nn.BatchNorm1D(4), p.nn.MaxPool1D(2), p.nn.LayerNorm([4, 2])
        ),
    ),
    "lstm": (SEQUENCES, lambda p: recurrent(p, p.nn.LSTM(4, 3, 2, direction="bidirect"))),
    "lstm_lengths": (
        SEQUENCES,
        lambda p: recurrent(p, p.nn.LSTM(4, 3, direction="bidirect"), None, p.to_tensor(LENGTHS)),
    ),
    "gru": (
        SEQUENCES,
        lambda p: recurrent(p, p.nn.GRU(4, 3, 2, time_major=True), p.to_tensor(numbers("h", (2, 5, 3)), "float32")),
    ),
    "simple_rnn": (SEQUENCES, lambda p: recurrent(p, p.nn.SimpleRNN(4, 3, activation="relu"))),
    "cells": (
        ROWS,
        lambda p: wrapped(
            p, lambda self, x: flat(p, self.b(x, self.a(x)[0])), a=p.nn.LSTMCell(4, 3), b=p.nn.GRUCell(4, 3)
        ),
    ),
    "bidirectional_cells": (
        SEQUENCES,
        lambda p: recurrent(p, p.nn.BiRNN(p.nn.LSTMCell(4, 3), p.nn.LSTMCell(4, 3)), None, p.to_tensor(LENGTHS)),
    ),
    "own_cell": (SEQUENCES, lambda p: recurrent(p, p.nn.RNN(own_cell(p), is_reverse=True))),
    "attention": (
        SEQUENCES,
        lambda p: recurrent(
            p, p.nn.MultiHeadAttention(4, 2, need_weights=True), None, None, p.to_tensor(np.tri(5, dtype=bool))
        ),
    ),
    "encoder": (
        SEQUENCES,
        lambda p: p.nn.TransformerEncoder(
            p.nn.TransformerEncoderLayer(4, 2, 8, 0.0, "gelu", normalize_before=True), 2, p.nn.LayerNorm(4)
        ),
    ),
    "decoder": (SEQUENCES, decode_with_cache),
    "transformer": (
        SEQUENCES,
        lambda p: wrapped(
            p,
            lambda self, x: self.inner(x, x[:, :3], tgt_mask=self.inner.generate_square_subsequent_mask(3)),
            inner=p.nn.Transformer(4, 2, 1, 1, 6, 0.0),
        ),
    ),
    "upsampling": (
        IMAGES,
        lambda p: p.nn.Sequential(
            p.nn.BatchNorm(4, act="tanh"),
            p.nn.Upsample(scale_factor=1.5, mode="bilinear"),
            p.nn.InstanceNorm2D(4),
            p.nn.PixelShuffle(2),
            p.nn.Flatten(2),
            p.nn.Pad1D([1, 2], "reflect"),
            p.nn.BatchNorm1D(1, use_global_stats=False),
        ),
    ),
}
MODELS |= {
    "volumes": (
        (2, 2, 4, 4, 4),
        lambda p: p.nn.Sequential(
            *(p.nn.Conv3D(2, 4, 2, padding=1, groups=2, bias_attr=False), p.nn.BatchNorm3D(4), p.nn.Hardshrink(0.1)),
            *(p.nn.MaxPool3D(2), p.nn.Conv3DTranspose(4, 2, 2, 2), p.nn.ReflectionPad3D(1), p.nn.AvgPool3D(2)),
        ),
    ),
    "patches": (
        IMAGES,
        lambda p: p.nn.Sequential(
            *(p.nn.utils.weight_norm(p.nn.Conv2D(4, 4, 3)), p.nn.ChannelShuffle(2), p.nn.UpsamplingBilinear2D([6, 5])),
            *(p.nn.Softmax2D(), p.nn.Unfold(2, 2, 1), p.nn.Conv1DTranspose(16, 2, 2, 1, 0, 0, 2), p.nn.Silu(False)),
        ),
    ),
}


def signs(p, model):
    """A subclass that defines the update of one parameter."""

    class Signs(p.optimizer.Optimizer):
        def _create_accumulators(self, block, parameters):
            for x in parameters:
                self._add_accumulator("trend", x, fill_value=0.5)

        def _append_optimize_op(self, block, param_and_grad):
            x, grad = param_and_grad
            trend = self._get_accumulator("trend", x)
            trend.set_value(0.5 * trend + grad)
            x.set_value(x - self._create_param_lr(param_and_grad) * p.tanh(trend))

    return Signs(0.1, model.parameters(), 0.1, p.nn.ClipGradByValue(0.2))


def by_hand(p, model):
    """One that defines the whole step, under a schedule of its own."""

    class Halving(p.optimizer.lr.LRScheduler):
        def get_lr(self):
            return self.base_lr / 2**self.last_epoch

    class ByHand(p.optimizer.Optimizer):
        @p.no_grad()
        def step(self):
            for group in self._param_groups:
                for x in group["params"]:
                    x.subtract_(x.grad * self.get_lr() * group["boost"])

    return ByHand(Halving(0.1), [{"params": model[k].parameters(), "boost": k + 1} for k in (0, 2)])


def shrinking(p, model):
    """One that adds to an existing update."""

    class Shrinking(p.optimizer.Momentum):
        def _append_optimize_op(self, block, param_and_grad):
            param_and_grad[0].scale_(0.9)
            return super()._append_optimize_op(block, param_and_grad)

    return Shrinking(0.1, parameters=model.parameters())


OPTIMIZERS = {
    **{each.__name__: each for each in (signs, by_hand, shrinking)},
    "tensor_betas": lambda p, m: p.optimizer.Adam(0.05, p.to_tensor([0.7]), p.to_tensor([0.9]), 1e-2, m.parameters()),
    "adagrad": lambda p, m: p.optimizer.Adagrad(0.1, 1e-2, m.parameters(), 0.1, initial_accumulator_value=0.2),
    "adadelta": lambda p, m: p.optimizer.Adadelta(0.5, 1e-2, 0.8, m.parameters()),
    "adamax": lambda p, m: p.optimizer.Adamax(0.05, 0.7, 0.9, 1e-2, m.parameters()),
    "rmsprop": lambda p, m: p.optimizer.RMSProp(0.02, 0.8, 1e-2, 0.5, True, m.parameters()),
    "lamb": lambda p, m: p.optimizer.Lamb(
        0.05, 0.1, 0.7, 0.9, 1e-2, m.parameters(), exclude_from_weight_decay_fn=lambda x: x.ndim == 1
    ),
    "sgd_decay": lambda p, m: p.optimizer.SGD(
        p.optimizer.lr.StepDecay(0.1, 1, 0.5), m.parameters(), 0.1, p.nn.ClipGradByValue(0.2)
    ),
    "momentum": lambda p, m: p.optimizer.Momentum(
        0.1, 0.8, m.parameters(), weight_decay=0.05, grad_clip=p.nn.ClipGradByNorm(0.3)
    ),
    "nesterov": lambda p, m: p.optimizer.Momentum(0.1, 0.8, m.parameters(), True, p.regularizer.L1Decay(0.05)),
    "adam": lambda p, m: p.optimizer.Adam(0.05, 0.7, 0.9, 1e-2, m.parameters(), 0.1, p.nn.ClipGradByGlobalNorm(0.3)),
    "amsgrad": lambda p, m: p.optimizer.Adam(0.05, beta2=0.5, parameters=m.parameters(), amsgrad=True),
    "adamw": lambda p, m: p.optimizer.AdamW(
        p.optimizer.lr.CosineAnnealingDecay(0.05, 4),
        parameters=m.parameters(),
        weight_decay=0.3,
        apply_decay_param_fun=lambda name: ".b_" not in name,
    ),
    "groups": lambda p, m: p.optimizer.Adam(
        0.05,
        parameters=[
            {"params": m[0].parameters(), "learning_rate": 0.1, "beta1": 0.5},
            {"params": m[2].parameters(), "weight_decay": 0.2},
        ],
    ),
}
CASES = {
    **{name: (*model, sgd) for name, model in MODELS.items()},
    **{name: (ROWS, mlp, optimizer) for name, optimizer in OPTIMIZERS.items()},
    "attributes": (ROWS, with_attributes, OPTIMIZERS["adam"]),
    "skipped_experts": (ROWS, experts, adamw),
}


def train(p, case, compile_step=lambda step: step, compile_model=lambda model: model):
    """The loss at each step and then in evaluation, the final state, and the step."""
    shape, build, optimize = CASES[case]
    model = build(p)
    for name, parameter in model.named_parameters():
        parameter.set_value((numbers(name, parameter.shape) + ("_variance" in name)).astype("float32"))
    model, optimizer = compile_model(model), optimize(p, model)

    def loss_of(x):
        y = model(x).flatten()
        return (p.sin(y + p.arange(y.shape[0], dtype="float32")) ** 2).mean() * 4

    @compile_step
    def step(x):
        loss = loss_of(x)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    losses = []
    for k in range(3):
        losses.append(float(step(p.to_tensor(numbers(str(k), shape) + 2 * (k == 2), "float32"))))
        if not isinstance(optimizer._learning_rate, float):
            optimizer._learning_rate.step()
    model.eval()
    losses += [float(loss_of(p.to_tensor(numbers("test", shape) + shift, "float32"))) for shift in (0, 2)]
    return losses, {name: x.numpy() for name, x in model.state_dict().items()}, step


SCHEDULES = {
    "cyclic": lambda lr: lr.CyclicLR(0.1, 0.5, 2, 3, "triangular2"),
    "exponential": lambda lr: lr.ExponentialDecay(0.5, 0.9),
    "natural": lambda lr: lr.NaturalExpDecay(0.5, 0.1),
    "inverse": lambda lr: lr.InverseTimeDecay(0.5, 0.1),
    "step": lambda lr: lr.StepDecay(0.5, 3, 0.8),
    "multi_step": lambda lr: lr.MultiStepDecay(0.5, [2, 4, 7], 0.8),
    "piecewise": lambda lr: lr.PiecewiseDecay([3, 6], [0.1, 0.2, 0.3]),
    "noam": lambda lr: lr.NoamDecay(16, 4),
    "polynomial": lambda lr: lr.PolynomialDecay(0.5, 6, 0.1, 2.0),
    "polynomial_cycle": lambda lr: lr.PolynomialDecay(0.5, 4, cycle=True),
    "linear": lambda lr: lr.LinearLR(0.5, 5),
    "warmup": lambda lr: lr.LinearWarmup(lr.CosineAnnealingDecay(0.5, 5, 0.1), 3, 0, 0.5),
    "lambda": lambda lr: lr.LambdaDecay(0.5, lambda epoch: 0.95**epoch),
    "multiplicative": lambda lr: lr.MultiplicativeDecay(0.5, lambda epoch: 1 - epoch / 50),
    "cosine": lambda lr: lr.CosineAnnealingDecay(0.5, 4),
    "restarts": lambda lr: lr.CosineAnnealingWarmRestarts(0.5, 2, 2),
    "one_cycle": lambda lr: lr.OneCycleLR(0.5, 12),
    "three_phases": lambda lr: lr.OneCycleLR(0.5, 12, anneal_strategy="linear", three_phase=True),
    "plateau": lambda lr: lr.ReduceOnPlateau(0.5, patience=1, cooldown=1),
}


def rates(p, case, compile_step=lambda step: step):
    schedule = SCHEDULES[case](p.optimizer.lr)

    @compile_step
    def step(metric):
        rate = schedule()
        schedule.step(metric) if case == "plateau" else schedule.step()
        return rate

    return [
        float(step(p.to_tensor(metric))) for metric in (3.0, 2.0, 2.5, 2.2, 2.1, 2.3, 2.4, 1.0, 1.5, 1.5, 1.5)
    ], step


if __name__ == "__main__":
    import paddle

    found = {case: train(paddle, case)[0] for case in CASES} | {case: rates(paddle, case)[0] for case in SCHEDULES}
    lines = [f' "{case}": {json.dumps([float(f"{x:.8g}") for x in values])}' for case, values in found.items()]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
