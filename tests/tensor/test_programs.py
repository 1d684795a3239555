"""Programs in Paddle's style. Compiled must equal eager, and eager must equal Paddle where that is installed."""

import functools

import numpy as np
import pytest

import to_static as ts

DATA = [np.random.default_rng(seed).standard_normal((4, 3)).astype("float32") for seed in (1, 2, 3)]


def shapes_in_python(p, x):
    batch, width = x.shape
    if x.shape == [batch, 3] and len(x.shape) == 2 and x.dtype == p.float32:
        x = x.reshape([batch * width]).unsqueeze(0)
    return p.concat([x, p.zeros([1, p.shape(x)[1]])], axis=0).T


def augmented_assignment_rebinds(p, x):
    y = old = x * 2
    if x.mean() > 0:
        y += 1
    y2 = y * 1
    y2[:2] += x[2:]
    y2[x > 1] = 0.0
    return y2 + old


def loop_over_a_tensor_range(p, x):
    total = p.zeros([3])
    for i in range((x > 0).sum()):
        total = total + x[i % 4] * i
    for row in x:
        if row.sum() < -1:
            continue
        total = total * 0.5 + row
    return total


def greedy_decoding(p, x):
    tokens, h, i = p.zeros([1], dtype="int64"), x[0], p.to_tensor(0)
    while i < 6:
        h = p.tanh(h + p.gather(x, tokens[-1:])[0])
        best = p.argmax(p.nn.functional.softmax(p.matmul(x, h)))
        if best.item() == 3:
            break
        tokens = p.concat([tokens, best.reshape([1])])
        i += 1
    return h * tokens.astype("float32").sum() + float(i)


def outputs_in_a_list(p, x):
    outputs = []
    while x.abs().max() < 5 and len(outputs) < 7:
        x = x * 1.6
        outputs.append(x.mean(axis=0))
    return p.stack(outputs, axis=1).sum(axis=1) + outputs[-1]


def experts(p, x):
    out = p.zeros_like(x)
    chosen = x.argmax(axis=1)
    for expert in range(3):
        rows = p.nonzero(chosen == expert).flatten()
        if rows.shape[0] > 0:
            out = p.index_add(out, rows, 0, p.index_select(x, rows) ** 2 * (expert + 1))
    return out


def accumulates_from_zero(p, x):
    loss = 0
    for k in range(12):
        loss += (x[k % 4] * k).sum() if x[k % 4, 0] > 0 else 0.5
    return loss + x.sum()


def in_place_methods(p, x):
    y = x.clone()
    while y.abs().sum() < 20:
        y.scale_(1.5)
        y.add_(x)
    return y


def detaches_and_no_grad(p, x):
    @p.no_grad()
    def scale(t):
        return t.abs().max() if t.sum() > 0 else t.abs().mean()

    z = x.detach()
    z.stop_gradient = False
    (slope,) = p.grad([(z**3).sum()], [z])
    return x * slope / scale(x) + min(x[0, 0], x[1, 1]) + p.to_tensor(x.numpy().max())


def truncated_steps(p, x):
    h = p.zeros([3])
    for t in range(10):
        h = p.tanh(h + x[t % 4])
        if t % 4 == 3:
            h = h.detach()
    return h


PROGRAMS = [
    shapes_in_python,
    augmented_assignment_rebinds,
    loop_over_a_tensor_range,
    greedy_decoding,
    outputs_in_a_list,
    experts,
    accumulates_from_zero,
    in_place_methods,
    detaches_and_no_grad,
    truncated_steps,
]


def assert_agree(first, second):
    for data in DATA:
        seen = []
        for package, function in (first, second):
            y = function(x := package.to_tensor(data, stop_gradient=False))
            (y * y).sum().backward()
            seen.append((y.numpy(), x.grad.numpy()))
        for got, want in zip(*seen):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("spec", [None, [ts.static.InputSpec([None, 3])]], ids=["static", "dynamic"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_compiled_equals_eager(program, spec, backend):
    compiled = ts.to_static(functools.partial(program, ts), spec)
    assert_agree((ts, compiled), (ts, functools.partial(program, ts)))
    assert compiled.cache_info().misses == 1


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.paddle
def test_against_paddle(program):
    paddle = pytest.importorskip("paddle")
    assert_agree((ts, functools.partial(program, ts)), (paddle, functools.partial(program, paddle)))


def test_a_seed_takes_effect_where_and_when_python_would_set_it(backend):
    def noisy(x, k):
        first = ts.rand([2])
        if x.sum() > 0:
            ts.seed(k)
        return first + ts.rand([2])

    def draws(function):
        ts.seed(0)
        return [
            function(ts.to_tensor([x]), k).tolist() for x, k in ((-1.0, 4), (1.0, 4), (1.0, 4), (1.0, 5), (-1.0, 6))
        ]

    assert draws(ts.to_static(noisy)) == draws(noisy)


def test_the_default_dtype_is_set_by_each_call(backend, request):
    request.addfinalizer(lambda: ts.set_default_dtype("float32"))

    def widen(x):
        before = ts.ones([1])
        ts.set_default_dtype("float64")
        return before + x, ts.ones([1]), ts.get_default_dtype()

    compiled, x = ts.to_static(widen), ts.ones([1], "float32")
    for start in ("float32", "float64", "float32", "float32"):
        ts.set_default_dtype(start)
        before, after, name = compiled(x)
        assert (before.dtype, after.dtype, name, ts.get_default_dtype()) == (start, "float64", "float64", "float64")
    assert compiled.cache_info().misses == 2


def test_the_default_dtype_is_put_back_on_every_way_out(backend):
    def widened(x):
        while x.sum() < 9:
            ts.set_default_dtype("float64")
            try:
                if x[x.argmax() + 1] > 3:
                    break
                x = x + (ts.full([2], 1e-50) * 1e50).astype("float32")
            finally:
                ts.set_default_dtype("float32")
        return x + ts.zeros([2])

    for start, want in ([2.0, 1.0], [5, 4]), ([4.0, 4.0], [4, 4]):
        got = ts.to_static(widened)(ts.to_tensor(start))
        assert got.tolist() == want and got.dtype == "float32" == ts.get_default_dtype()
