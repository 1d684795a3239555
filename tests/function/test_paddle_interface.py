"""What Paddle's programs ask of a static function."""

import numpy as np
import pytest

import to_static as ts
from to_static.static import InputSpec


class Net(ts.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = ts.nn.Linear(4, 2)

    def forward(self, x, extra):
        out = self.linear(x) + extra["shift"]
        return out, out.mean(), out * 2


def test_the_program_of_an_input_spec():
    net = ts.to_static(Net(), [InputSpec([None, 4]), {"shift": InputSpec([2], name="label")}])
    assert [(x.name, x.shape) for x in net.forward.inputs] == [("x", (-1, 4)), ("label", (2,))]
    assert [x.shape for x in net.forward.outputs] == [(-1, 2), (), (-1, 2)]
    assert net.forward.main_program is net.forward.concrete_program.main_program
    assert "linear" in [op.name() for op in net.forward.main_program.global_block().ops]
    assert net.forward.program_cache.concrete_programs() == [net.forward.concrete_program]


def test_the_program_of_the_last_trace():
    add = ts.to_static(lambda pair, k: pair[0] + pair[1] * k)
    with pytest.raises(ValueError, match="no program yet"):
        _ = add.concrete_program
    add([ts.ones([3]), ts.ones([1], "float64")], k=2)
    assert [(x.name, x.shape, x.dtype) for x in add.inputs] == [
        ("pair_0", (3,), "float32"),
        ("pair_1", (1,), "float64"),
    ]


def test_output_spec_keeps_some_results(tmp_path):
    net, arguments = ts.to_static(Net()), (ts.ones([3, 4]), {"shift": ts.ones([2])})
    results = net(*arguments)
    for spec, kept in (([results[1]], [1]), ([2, 0], [2, 0]), (net.forward.outputs[2:], [2])):
        ts.jit.save(net, tmp_path / "net", output_spec=spec)
        found = ts.jit.load(tmp_path / "net")(*arguments)
        for got, k in zip(found if len(kept) > 1 else [found], kept, strict=True):
            np.testing.assert_allclose(got.numpy(), results[k].numpy(), rtol=1e-6)
    for spec in ([3], [ts.ones([1])]):
        with pytest.raises(ts.ConversionError, match="position from 0 to 2"):
            ts.jit.save(net, tmp_path / "net", output_spec=spec)


def test_not_to_static():
    @ts.jit.not_to_static
    def double(x):
        return x * 2 if x.sum() > 0 else x

    assert ts.to_static(double) is double
    assert ts.to_static(lambda x: double(x) + 1)(ts.ones([1])).item() == 3
