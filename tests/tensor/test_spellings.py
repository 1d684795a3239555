"""The other ways in which Paddle's programs write things. Each value is Paddle 3.3's, which checks it if installed."""

import importlib
import pickle

import numpy as np
import pytest

import to_static as ts
from to_static.base.dygraph import to_variable

DATA = np.arange(6, dtype="float32").reshape(2, 3)


def into(p, x):
    out = p.zeros([1])
    p.exp(x * 0, out=out)
    return out


def silu_in_place(p, x):
    y = x * 0 + 1
    p.nn.functional.silu(y, True)
    return y[0, :1] > 0.9


def counted(p, x):
    count = p.tensor.fill_constant([1], "int64", 0)
    while count < x.size(1):
        p.increment(count)
    return count


def written_to_an_array(p, x):
    array = p.tensor.create_array("float32")
    for k in range(2):
        p.tensor.array_write(x[k], p.to_tensor([k]), array)
    return p.tensor.array_read(array, p.to_tensor([1])) + p.tensor.array_length(array)


CALLS = [
    (lambda p, x: p.sum(input=x, dim=1, keepdim=True), np.float32([[3], [12]])),
    (lambda p, x: x[None].flatten(start_dim=0, end_dim=1), np.float32([[0, 1, 2], [3, 4, 5]])),
    (lambda p, x: x.sum(0, True), np.float32([[3, 5, 7]])),
    (lambda p, x: x.transpose(0, 1).size(0) * x.size()[0] + x.size + x[0, 0], np.float32(12)),
    (lambda p, x: p.cat(tensors=[x, x], dim=0).view(3, 4).permute(1, 0).contiguous()[0], np.float32([0, 4, 2])),
    (lambda p, x: p.zeros(1, 2).long() + x.new_ones([2]).long(), np.int64([[1, 1]])),
    (lambda p, x: x.topk(1, dim=0).indices, np.int64([[1, 1, 1]])),
    (lambda p, x: p.median(x, dim=1)[1], np.int64([1, 1])),
    (lambda p, x: p.mm(x, x.T, "product")[0], np.float32([5, 14])),
    (lambda p, x: x[0] * p.to_tensor(2.0, "float64"), np.float32([0, 2, 4])),
    (lambda p, x: x[0].maximum(p.to_tensor(1.0, "float64")), np.float64([1, 1, 2])),
    (lambda p, x: x @ np.ones(3), np.float32([3, 12])),
    (lambda p, x: x[None].expand(2, 2, 3)[1, :, [2, 0, 1]], np.float32([[2, 0, 1], [5, 3, 4]])),
    (lambda p, x: x[None].softmax()[0, 0], np.float32([1, 1, 1])),
    (lambda p, x: x[0].masked_fill(x[0] > 0, p.finfo(x.dtype).min)[1:2], np.float32([np.finfo("f").min])),
    (lambda p, x: p.full([1], p.iinfo(p.int8).max, "int8"), np.int8([127])),
    (lambda p, x: p.tensor.math.add(x[0], p.tensor([1.0])), np.float32([1, 2, 3])),
    (lambda p, x: (x * 1).fill_diagonal_(9.0).sub_(x), np.float32([[9, 0, 0], [0, 5, 0]])),
    (into, np.ones((2, 3), "float32")),
    (silu_in_place, np.array([False])),
    (counted, np.int64([3])),
    (written_to_an_array, np.float32([5, 6, 7])),
]


@pytest.mark.parametrize(("call", "expected"), CALLS)
def test_eagerly_and_compiled(call, expected):
    for run in (call, ts.to_static(call, backend="interpreter")):
        np.testing.assert_array_equal(run(ts, ts.to_tensor(DATA)).numpy(), expected, strict=True)


@pytest.mark.paddle
@pytest.mark.parametrize(("call", "expected"), CALLS)
def test_against_paddle(call, expected):
    paddle = pytest.importorskip("paddle")
    np.testing.assert_array_equal(call(paddle, paddle.to_tensor(DATA)).numpy(), expected, strict=True)


def test_a_size_is_an_integer_wherever_it_goes(tmp_path):
    size = ts.ones([2, 3]).size
    ts.save({"size": size}, tmp_path / "size")
    assert ts.load(tmp_path / "size") == {"size": 6} and type(pickle.loads(pickle.dumps(size))) is int
    assert (ts.ones([1]) * size).dtype == ts.float32 and ts.arange(size).reshape([size]).shape == [6]
    assert ts.to_static(lambda n: ts.ones([n]).sum() + n if n > 2 else 0)(size) == 12


def test_names_that_mean_something_else_in_pytorch_are_refused():
    with pytest.raises(TypeError, match="max.. got an unexpected keyword argument 'dim'"):
        ts.ones([2]).max(dim=0)
    with pytest.raises(TypeError, match="twice"):
        ts.ones([2]).sum(dim=0, axis=0)


@pytest.mark.parametrize(
    ("statement", "error", "nearest"),
    [
        ("ts.nn.FractionalMaxPool2D", AttributeError, "MaxPool2[dD]"),
        ("from to_static.optimizer import NAdam", ImportError, "Adam"),
        ("ts.ones([1]).transpose_", AttributeError, "transpose"),
        ("ts.static.nn.fc", AttributeError, "nn.Linear"),
        ("ts.to_static(lambda x: ts.linalg.ormqr(x))(ts.ones([1]))", AttributeError, "qr|norm"),
    ],
)
def test_a_missing_name_says_so_with_the_nearest(statement, error, nearest, tmp_path):
    (path := tmp_path / "missing.py").write_text(statement)
    with pytest.raises(error, match=f"does not implement it. The nearest is `.*({nearest})`"):
        exec(compile(statement, path, "exec"), {"ts": ts})


@pytest.mark.parametrize(
    "path",
    [
        "tensor.manipulation.reshape",
        "nn.layer.conv.Conv2D",
        "framework.ParamAttr",
        "base.core.eager.Tensor",
        "base.core.CPUPlace",
    ],
)
def test_inner_modules_can_be_imported(path):
    module, _, name = path.rpartition(".")
    assert getattr(importlib.import_module(f"to_static.{module}"), name) is getattr(ts.nn if "nn" in path else ts, name)


def test_a_star_import_hides_no_more_builtins_or_modules():
    exec("from to_static import *", names := {})
    assert not {"range", "float", "int", "complex", "io", "signal", "e"} & set(names) and ts.float == ts.float32


def test_a_subclass_reads_the_settings_of_a_pooling_layer():
    pool = ts.nn.AdaptiveAvgPool2D(1)
    pool._output_size += 1
    assert pool(ts.ones([1, 1, 4, 4])).shape == [1, 1, 2, 2] and ts.nn.MaxPool2D(3).ksize == 3


def test_to_variable_keeps_the_gradient_of_a_tensor():
    def scaled(x):
        return to_variable(x * 2) * to_variable(np.float32([3])), to_variable([0.5], "half")

    for run in (scaled, ts.to_static(scaled, backend="interpreter")):
        product, half = run(x := ts.to_tensor([1.0], stop_gradient=False))
        product.backward()
        assert x.grad.tolist() == [6] and half.dtype == ts.float64
    assert to_variable([0.5], "half").name == "half"


class Gain:
    def __mul__(self, other):
        return other * 10

    def __rmul__(self, other):
        return other * 20


def beside_other_things(n):
    repeated = [1, 2] * n, n * [0.5], "ab" * n, len([n] * n)
    return *repeated, "%03d" % n, (Gain() * n).item(), (n * Gain()).item(), n == [2], [2] != n  # noqa: UP031


def test_an_operator_leaves_to_the_other_operand_what_is_not_arithmetic():
    for run in (beside_other_things, ts.to_static(beside_other_things, backend="interpreter")):
        assert run(ts.to_tensor(2)) == ([1, 2, 1, 2], [0.5, 0.5], "abab", 2, "002", 20, 40, False, True)
        with pytest.raises(TypeError, match="integer"):
            run(ts.to_tensor(2.5))
    assert (ts.to_tensor([2.0, 3.0]) * [1.0, 2.0]).tolist() == [2, 6]


def test_item_checks_its_indices_as_paddle_does():
    def element(x, *index):
        return x.item(*index)

    x = ts.to_tensor(DATA)
    for run in (element, ts.to_static(element, backend="interpreter")):
        assert (run(x, 4), run(x, 1, 2), run(x, ts.to_tensor(3)), run(x, -1)) == (4, 5, 3, 5)
        for index in [(6,), (-7,), (0, 3), (0, 0, 0), (ts.to_tensor(6),)]:
            with pytest.raises(ValueError, match="out of bounds|number of indices"):
                run(x, *index)
        with pytest.raises(TypeError):
            run(x, 1.0)


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (1.5, ["1.50000000)"]),
        ([[1.0, -2.5], [0.25, 3.0]], ["[[ 1.        , -2.50000000],", " [ 0.25000000,  3.        ]])"]),
        ([True, False], ["[True , False])"]),
        (np.arange(1001), ["[0   , 1   , 2   , ..., 998 , 999 , 1000])"]),
    ],
)
def test_a_tensor_prints_as_in_paddle(data, lines):
    assert [line[7:] for line in str(ts.to_tensor(data)).splitlines()[1:]] == lines
