"""Programs built by hand."""

import numpy as np
import pytest

import to_static as ts

pytestmark = pytest.mark.usefixtures("backend")
X = np.array([[0.5, 1.0], [2.0, -0.3]], "float32")


def test_gradient_inside_cond_under_a_nested_guard():
    with ts.static.program_guard(program := ts.static.Program()):
        x = ts.static.data("x", [None, 2])
        x.stop_gradient = False
        y = ts.tanh(x)

        def slope():
            with ts.static.program_guard(program):
                return ts.static.gradients(y, x)[0]

        result = ts.static.nn.cond(x.sum() > 0, slope, lambda: ts.ones_like(x))
    assert x.shape == [-1, 2] and "grad" not in [op.name() for op in program.global_block().ops]
    run = ts.static.Executor(ts.CPUPlace()).run
    np.testing.assert_allclose(run(program, {"x": X}, [result])[0], 1 - np.tanh(X) ** 2, rtol=1e-5)
    np.testing.assert_array_equal(run(program, {"x": -X[:1]}, [result])[0], [[1, 1]])
    for feed in ({}, {"x": X.astype("float64")}, {"x": X[0]}, {"x": X, "z": X}):
        with pytest.raises(ValueError, match="input"):
            run(program, feed, [result])


def test_append_backward_through_while_loop():
    ts.enable_static()
    try:
        with ts.static.program_guard(program := ts.static.Program(), ts.static.Program()):
            x, w = ts.static.data("x", [2, 2]), ts.static.create_parameter([2], "float32", "w")
            _, y = ts.static.nn.while_loop(lambda i, y: i < 3, lambda i, y: [i + 1, y * w], [ts.zeros([], "int64"), x])
            ((parameter, slope),) = ts.static.append_backward(y.sum())
        found, start = ts.static.Executor().run(program, feed={"x": X}, fetch_list=[slope, parameter])
    finally:
        ts.disable_static()
    np.testing.assert_allclose(found, 3 * start**2 * X.sum(0), rtol=1e-5)


def test_decompose_follows_its_lists_into_sub_blocks():
    def names():
        return {op.name() for op in program.global_block().walk()} & {"gelu", "softmax", "mean"}

    with ts.static.program_guard(program := ts.static.Program()):
        x = ts.static.data("x", [2, 2])
        y = ts.static.nn.cond(x.mean() > 0, lambda: ts.nn.functional.gelu(x).softmax(), lambda: x)
    (before,) = ts.static.Executor().run(program, {"x": X}, [y])
    (y,) = ts.decomposition.decompose(program, [y], whitelist={"pd_op.gelu", "mean"}, blacklist={"mean"})
    assert names() == {"softmax", "mean"}
    (y,) = ts.decomposition.decompose(program, [y])
    assert names() == set()
    np.testing.assert_allclose(ts.static.Executor().run(program, {"x": X}, [y])[0], before)
