"""The op checker: every row, in every mode, against NumPy and finite differences."""

import functools

import numpy as np
import pytest

import to_static as ts
from tests.sampling import in_turns, some
from tests.tensor.op_table import ROWS
from to_static.tensor.wrapping import COMPOSITES, FUNCTIONS

TOLERANCES = {"float64": 1e-7, "float32": 2e-4, "float16": 2e-2, "bfloat16": 1e-1}
EXACT = [row for row in ROWS if not row.random]


def is_composite(row):
    """The top-level `unfold` is another function than that of `nn.functional`."""
    return row.name != "unfold" and row.name.rpartition(".")[2] in COMPOSITES | {"batch_norm"}


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def is_real(array):
    return array.dtype.kind == "f"


def weights(shape, position):
    return np.cos(np.arange(np.prod(shape, dtype=int)) + position).reshape(shape)


def run(package, function, row, dtype="float64"):
    """The outputs, then the gradient of their weighted sum for each floating-point input."""
    tensors = [package.to_tensor(x).astype(dtype) if is_real(x) else package.to_tensor(x) for x in row.inputs]
    tracked = [tensor for tensor, x in zip(tensors, row.inputs) if is_real(x)]
    for tensor in tracked:
        tensor.stop_gradient = False
    outputs = listed(function(*tensors))
    terms = [
        (y.astype("float64") * package.to_tensor(weights(tuple(y.shape), k))).sum()
        for k, y in enumerate(outputs)
        if "float" in str(y.dtype) and tracked and row.differentiable
    ]
    if terms:
        sum(terms[1:], terms[0]).backward()
    return [y.numpy() for y in outputs], [x.grad.numpy() for x in tracked] if terms else []


_slopes = {}


def finite_differences(row):
    """Found once, for all the modes and dtypes."""
    if id(row) not in _slopes:
        _slopes[id(row)] = row, central_differences(row)
    return _slopes[id(row)][1]


def central_differences(row):
    def loss(inputs):
        outputs = map(np.asarray, listed(row.expected(*inputs)))
        return sum((y * weights(y.shape, k)).sum() for k, y in enumerate(outputs) if is_real(y))

    def slope(position, index, step=1e-6):
        up, down = ([x.copy() for x in row.inputs] for _ in range(2))
        up[position][index] += step
        down[position][index] -= step
        return (loss(up) - loss(down)) / (2 * step)

    real = [(k, x) for k, x in enumerate(row.inputs) if is_real(x)]
    return [np.reshape([slope(k, index) for index in np.ndindex(x.shape)], x.shape) for k, x in real]


def assert_right(row, outputs, grads, dtype="float64"):
    tolerance = TOLERANCES[dtype]
    for got, want in zip(outputs, map(np.asarray, listed(row.expected(*row.inputs))), strict=True):
        follows_input = want.dtype == "float64" and any(map(is_real, row.inputs)) and row.name != "astype"
        assert (got.dtype, got.shape) == (dtype if follows_input else want.dtype, want.shape)
        np.testing.assert_allclose(got.astype(want.dtype), want, rtol=tolerance, atol=tolerance)
    if row.differentiable and any(map(is_real, row.inputs)) and any("float" in y.dtype.name for y in outputs):
        for got, want in zip(grads, finite_differences(row), strict=True):
            assert (got.dtype, got.shape) == (dtype, want.shape)
            slack = max(tolerance, 1e-6) * (1 + np.abs(want).max())
            np.testing.assert_allclose(got.astype("float64"), want, atol=slack)


def compiled(row, backend, dynamic=False, dtype="float64"):
    specs = [ts.static.InputSpec([None] * x.ndim, dtype if is_real(x) else x.dtype) for x in row.inputs]
    return ts.to_static(functools.partial(row.call, ts), specs if dynamic else None, backend=backend)


def test_every_function_has_a_row():
    assert set(FUNCTIONS) == {row.name for row in ROWS}


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("row", EXACT, ids=str)
def test_eager(row, dtype):
    dtype = dtype if row.half_precision or dtype == "float64" else "float32"
    assert_right(row, *run(ts, functools.partial(row.call, ts), row, dtype), dtype)


@pytest.mark.parametrize(
    ("row", "backend_name", "dynamic", "dtype"),
    # A quick run gives the interpreter dynamic sizes where native code has static ones, and the reverse.
    in_turns(EXACT, ("interpreter", True, "float64"), ("interpreter", False, "float64"))
    + in_turns(EXACT, ("native", False, "float32"), ("native", True, "float64"), every=5),
    ids=str,
)
def test_compiled(row, backend_name, dynamic, dtype):
    assert_right(row, *run(ts, compiled(row, backend_name, dynamic, dtype), row, dtype), dtype)


@pytest.mark.parametrize(
    ("backend_name", "dynamic"),
    [("interpreter", False), *(pytest.param("native", each, marks=pytest.mark.sweep) for each in (False, True))],
)
@pytest.mark.parametrize("row", some([row for row in EXACT if any(map(is_real, row.inputs))], 5), ids=str)
def test_transforms(row, backend_name, dynamic):
    """Forward mode against reverse mode, both against differences, and `vmap` against a loop."""
    real = tuple(k for k, x in enumerate(row.inputs) if is_real(x))
    directions = [weights(row.inputs[k].shape, k + 0.5) for k in real]
    batches = [np.stack([x, x * (1 - 1e-6)]) if is_real(x) else x for x in row.inputs]

    def loss(*inputs):
        floats = [(k, y) for k, y in enumerate(listed(row.call(ts, *inputs))) if "float" in str(y.dtype)]
        terms = [(y * ts.cos(ts.arange(y.numel(), dtype="float64") + k).reshape(y.shape)).sum() for k, y in floats]
        return sum(terms, 0.0)

    def transformed(*batches):
        inputs = [x[0] if k in real else x for k, x in enumerate(batches)]
        mapped = ts.vmap(functools.partial(row.call, ts), tuple(0 if k in real else None for k in range(len(inputs))))
        if not row.differentiable:
            return mapped(*batches), None

        def of_real(*given):
            return loss(*(given[real.index(k)] if k in real else x for k, x in enumerate(inputs)))

        tangent = ts.jvp(of_real, [inputs[k] for k in real], directions)[1]
        return mapped(*batches), (tangent, ts.jacobian(loss, real, "forward")(*inputs), ts.grad(loss, real)(*inputs))

    specs = [ts.static.InputSpec([None] * x.ndim, x.dtype) for x in batches] if dynamic else None
    stacks, derivatives = ts.to_static(transformed, specs, backend=backend_name)(*map(ts.to_tensor, batches))
    for number in range(2):
        wanted = row.expected(*(x[number] if k in real else x for k, x in enumerate(batches)))
        for got, want in zip(listed(stacks), listed(wanted), strict=True):
            np.testing.assert_allclose(got.numpy()[number], want, rtol=1e-7, atol=1e-7)
    if derivatives is not None:
        tangent, columns, grads = derivatives
        assert float(tangent) == pytest.approx(sum((g.numpy() * d).sum() for g, d in zip(grads, directions)), abs=1e-9)
        for column, grad, want in zip(columns, grads, finite_differences(row), strict=True):
            np.testing.assert_allclose(
                [column.numpy(), grad.numpy()], [want, want], atol=1e-6 * (1 + np.abs(want).max())
            )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("row", [row for row in EXACT if row.half_precision][::9], ids=str)
def test_compiled_in_half_precision(row, dtype):
    assert_right(row, *run(ts, compiled(row, "native"), row, dtype), dtype)


@pytest.mark.parametrize("backend_name", ["interpreter", pytest.param("native", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("gradient_first", [False, True])
@pytest.mark.parametrize("row", [row for row in EXACT if is_composite(row)], ids=str)
def test_decomposed(row, gradient_first, backend_name, monkeypatch):
    """No backend sees a composite whole, so `test_compiled` has run the same operations natively."""
    monkeypatch.setenv("TO_STATIC_BACKEND", backend_name)

    def gradients():
        shapes = [np.shape(y) for y in listed(row.expected(*row.inputs))]
        return ts.static.gradients(outputs, real, [ts.to_tensor(weights(shape, k)) for k, shape in enumerate(shapes)])

    with ts.static.program_guard(program := ts.static.Program()):
        inputs = [ts.static.data(f"x{k}", [None] * x.ndim, x.dtype) for k, x in enumerate(row.inputs)]
        real = [tensor for tensor, x in zip(inputs, row.inputs) if is_real(x)]
        for tensor in real:
            tensor.stop_gradient = False
        outputs = listed(row.call(ts, *inputs))
        grads = gradients() if gradient_first else None
        assert row.name.rpartition(".")[2] in [op.name() for op in program.global_block().walk()]
        outputs = ts.decomposition.decompose(program, outputs)
        assert row.name not in [op.name() for op in program.global_block().walk() if op.blocks()]
        assert not COMPOSITES & {op.name() for op in program.global_block().walk()}
        grads = grads or gradients()
    results = ts.static.Executor().run(program, {f"x{k}": x for k, x in enumerate(row.inputs)}, outputs + grads)
    assert_right(row, results[: len(outputs)], results[len(outputs) :])


@pytest.mark.parametrize("row", [row for row in ROWS if row.random], ids=str)
def test_random(row, backend):
    draws = []
    for function in (functools.partial(row.call, ts), compiled(row, backend)):
        ts.seed(3)
        draws.append([function(*map(ts.to_tensor, row.inputs)).numpy() for _ in range(2)])
    assert all(map(row.expected, draws[0]))
    np.testing.assert_allclose(draws[1], draws[0], rtol=1e-6)
    assert row.name.startswith("empty") or not np.array_equal(*draws[1])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x.clip(0, 1), [1, 1, 1]),
        (lambda x: x.max(), [0, 0.5, 0.5]),
        (lambda x: ts.fmax(x, ts.ones_like(x)), [0, 1, 1]),
        (lambda x: ts.maximum(x, ts.ones_like(x)), [0, 0.5, 0.5]),
        (ts.nn.functional.relu, [0, 1, 1]),
        (ts.nn.functional.leaky_relu, [1, 1, 1]),
    ],
)
def test_gradients_at_ties_are_those_of_paddle(function, expected):
    x = ts.to_tensor([0.0, 1.0, 1.0], stop_gradient=False)
    assert ts.grad(function(x), x)[0].tolist() == expected


def test_batch_norm_updates_its_running_statistics(backend):
    mean, variance, x = ts.zeros([2]), ts.ones([2]), np.arange(8, dtype="float32").reshape(4, 2)
    step = ts.to_static(lambda x: ts.nn.functional.batch_norm(x, mean, variance, training=True))
    for _ in range(2):
        step(ts.to_tensor(x))
    np.testing.assert_allclose([mean.numpy(), variance.numpy()], [0.19 * x.mean(0), 0.81 + 0.19 * x.var(0)], rtol=1e-5)


@pytest.mark.parametrize("row", [row for row in EXACT if row.paddle_differs in ("", "gradient")], ids=str)
@pytest.mark.paddle
def test_against_paddle(row):
    paddle = pytest.importorskip("paddle")
    row = row if not row.paddle_differs else type(row)(**{**vars(row), "differentiable": False})
    ours, theirs = (run(package, functools.partial(row.call, package), row) for package in (ts, paddle))
    for got, want in zip(ours[0] + ours[1], theirs[0] + theirs[1], strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def test_the_variance_of_complex_numbers_is_real():
    data = np.array([1 + 2j, 3, 4j], "complex64")
    np.testing.assert_allclose(ts.var(ts.to_tensor(data)).numpy(), data.var(ddof=1), rtol=1e-6, strict=True)


def test_reductions_take_python_numbers():
    assert ts.logsumexp(0.5).item() == 0.5 and ts.nansum(1.0).item() == 1


@pytest.mark.parametrize("function", [ts.trace, ts.diagonal])
def test_a_vector_has_no_diagonal(function):
    for run in (function, ts.to_static(lambda x: function(x))):
        with pytest.raises(ValueError, match="two dimensions"):
            run(ts.ones([3]))


@pytest.mark.parametrize("function", [ts.trace, ts.diagonal])
@pytest.mark.parametrize("axes", [(0, 3), (-3, 0)])
def test_a_diagonals_axes_do_not_wrap_around(function, axes):
    for run in (function, ts.to_static(lambda *arguments: function(*arguments))):
        with pytest.raises(IndexError):
            run(ts.ones([2, 3]), 0, *axes)
