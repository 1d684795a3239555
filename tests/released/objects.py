"""What `version_1.pickle` holds. Commit 81d71ad wrote it, as `pickle.dumps(made())`, and it is never written again."""

import numpy as np

import to_static as ts


def halved(x):
    while np.abs(x).sum() > 1:
        x = x / 2
    return (x * x).sum()


class Gate(ts.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = ts.nn.Linear(2, 2, ts.ParamAttr(initializer=ts.nn.initializer.Constant(0.5)))

    def forward(self, x):
        y = self.linear(x)
        return y if y.sum() > 0 else -y


def made():
    model = Gate()
    schedule = ts.optimizer.lr.StepDecay(0.5, step_size=1)
    optimizer = ts.optimizer.Momentum(schedule, parameters=model.parameters(), weight_decay=ts.regularizer.L2Decay(0.5))
    model(ts.ones([1, 2])).sum().backward()
    optimizer.step()
    return {
        "tensor": ts.to_tensor([1.0, 2.0], stop_gradient=False),
        "function": ts.to_static(halved, [ts.static.InputSpec([None], "float64")]),
        "gradient": ts.value_and_grad(halved),
        "static layer": ts.to_static(Gate()),
        "training": (model, optimizer, schedule),
        "info": ts.to_static(halved).cache_info(),
        "error": ts.ConversionError("a cause", "Some advice."),
        "plain": [ts.CPUPlace(), ts.distributed.ReduceOp.MAX, ts.regularizer.L1Decay(0.25)],
        "names": [
            *(ts.to_static, ts.value_and_grad, ts.jit.enable_to_static, ts.set_device, ts.distributed.all_reduce),
            *(ts.autograd.set_checkpoint_budget, ts.autograd.set_automatic_recompute, ts.jit.load, ts.static.nn.cond),
        ],
    }
