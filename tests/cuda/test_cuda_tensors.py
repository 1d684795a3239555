"""CuPy's arrays meet a Tensor on a GPU as NumPy's meet one on the CPU, gradients included."""

import operator

import numpy as np
import pytest

import to_static as ts
from tests.dy2static import oracle
from to_static.ir.devices import moved

pytestmark = pytest.mark.usefixtures("front_end")

ARITHMETIC = [getattr(operator, name) for name in "add sub mul truediv floordiv mod pow matmul lt ge eq ne".split()]
BITWISE = operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift


# Each takes the arrays' module, arrays of floats and of indices, and a Tensor.
def operators(xp, a, i, w):
    k = w.astype("int64")
    bits = [(apply(i, k), apply(k, i)) for apply in BITWISE]
    return [(apply(a, w), apply(w, a)) for apply in ARITHMETIC], bits, a[0] * w, divmod(a, w), w @ a.astype("float64")


def functions(xp, a, i, w):
    like_operators = np.multiply(a, w), xp.subtract(a, w), np.add(w, a), xp.add(w, w)
    return like_operators, np.maximum(a, w), np.maximum(w, a), xp.exp(w), np.where(i > 0, w, a), np.dot(w, a)


def in_place(xp, a, i, w):
    before = a
    a += w
    v = w * 1
    v *= a
    return a, a is before, v


def reading(xp, a, i, w):
    m = w[:, None] * a
    return w[i], w[i > 0], w[i[0]], w[i[1] : i[0]], w[None, i], w[[i[0], i[1]]], m[i, i], m[0, i], m[..., i > 0]


def writing(xp, a, i, w):
    v, u = w * w, w * 1
    v[i[:1]] = a[:1]
    u[i > 0] = 7
    tail = u[i[0] :]
    i[0] = 0
    u[i[1] + 1] = v[0]
    return v, u, tail


def conversions(xp, a, i, w):
    return ts.to_tensor([a[0], a[1]]) * w, ts.to_tensor([a, a]), w.numpy() * 2, w.numpy().sum()


def described(item, place):
    if isinstance(item, ts.Tensor):
        assert item.place == place
        return item.stop_gradient, item.numpy()
    return moved(item, None)


@pytest.mark.parametrize("function", [operators, functions, in_place, reading, writing, conversions])
def test_cuda_arrays_meet_tensors(function, cupy):
    outcomes = []
    for xp, device in ((np, "cpu"), (cupy, "gpu")):
        for version in (function, ts.to_static(function, backend="interpreter")):
            place, a, i = ts.set_device(device), xp.asarray(np.array([3, 4], "float32")), xp.asarray(np.array([1, 0]))
            results = list(oracle.leaves(version(xp, a, i, w := ts.to_tensor([1.5, 2.0], stop_gradient=False))))
            sum(x.sum() for x in results if isinstance(x, ts.Tensor) and not x.stop_gradient).backward()
            outcomes.append([described(item, place) for item in (*results, w.grad, a)])
    for outcome in outcomes[1:]:
        oracle.assert_same(outcome, outcomes[0], "result")


def test_cuda_an_index_goes_to_the_tensors_device(cupy):
    w = ts.to_tensor([1.0, 2.0], stop_gradient=False)
    (picked := w[cupy.asarray(np.array([1, 1]))] * w[ts.to_tensor([0], place="gpu")]).sum().backward()
    assert (picked.place, w.grad.place, w.grad.tolist()) == (w.place, w.place, [4, 2])


def test_cuda_bfloat16_is_shared_under_its_own_name(cupy):
    tensor = ts.to_tensor([1.5, -2.0], "bfloat16", "gpu")
    assert not hasattr(tensor, "__cuda_array_interface__")
    for array in (cupy.asarray(tensor), cupy.from_dlpack(tensor)):
        assert array.dtype == ts.bfloat16 and ts.to_tensor(array).tolist() == ts.from_dlpack(array).tolist() == [
            1.5,
            -2,
        ]
