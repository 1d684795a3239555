"""`ts.grad` and `backward()` through static functions, against eager mode and closed forms."""

import numpy as np
import pytest

import to_static as ts
from to_static import executor
from to_static.autograd.reverse.residuals import Budget
from to_static.executor.cpu.runtime import jit

pytestmark = pytest.mark.usefixtures("backend")
UP, DOWN = np.array([0.5, 1.0, 2.0]), np.array([-0.4, -1.1, 0.3])


def leaf(values):
    return ts.to_tensor(values, stop_gradient=False)


def under_numel(x):
    y = ts.tanh(x)
    if x.numel() > 0:
        return ts.grad([y], [x])[0]
    return ts.ones_like(x)


def under_sum(x):
    y = ts.tanh(x)
    if x.sum() > 0:
        result = ts.grad([y], [x])[0]
    else:
        result = ts.ones_like(x)
    return result


@pytest.mark.parametrize("function", [under_numel, under_sum])
def test_backward_ops_land_in_the_branch(function):
    compiled = ts.to_static(function)
    for values in (UP, DOWN):
        expected = 1 - np.tanh(values) ** 2 if function is under_numel or values.sum() > 0 else np.ones(3)
        for each in (function, compiled):
            np.testing.assert_allclose(each(leaf(values)).numpy(), expected)
    assert compiled.cache_info().misses == 1
    top = compiled.get_concrete_program(leaf(UP)).main_program.global_block().ops
    (branch,) = [op for op in top if op.name() == "if"]
    inside, other = ({op.name() for op in block.ops} for block in branch.blocks())
    assert {"mul", "sub"} <= inside and not {"mul", "sub"} & (other | {op.name() for op in top})


def grow(x):
    while x.abs().sum() < 9:
        x = x * 1.5 + ts.sin(x) if x[0] > 0 else x * x + 1
    return x


def test_second_call_and_backward_compile_nothing_and_calls_overlap():
    def gradients(function):
        a, b = leaf(UP), leaf(DOWN)
        (function(a) * function(b)).sum().backward()
        return [a.grad.numpy(), b.grad.numpy()]

    compiled = ts.to_static(grow)
    before = executor.compiled.total()
    np.testing.assert_allclose(gradients(compiled), gradients(grow))
    counts = (
        executor.compiled.total(),
        jit.counts.total(),
        compiled.get_concrete_program(leaf(UP)).backward_program,
    )
    assert counts[0] == before + 2
    np.testing.assert_allclose(gradients(compiled), gradients(grow))
    assert counts == (
        executor.compiled.total(),
        jit.counts.total(),
        compiled.get_concrete_program(leaf(UP)).backward_program,
    )


def newton(a):
    x = ts.ones_like(a)
    while (x * x - a.abs()).abs().max() > 1e-9:
        x = x.detach()
        x.stop_gradient = False
        f = x * x - a.abs()
        x = x - f / ts.grad(f, x, create_graph=True)[0]
    return x * a


def inner_sgd(w):
    steps = 0
    while w.min() < 1.2 and steps < 20:
        w = w - 0.01 * ts.grad(((w - 3) ** 4).mean(), w, create_graph=True)[0]
        steps += 1
    return w


def of_an_earlier_loop(x):
    h = grow(x)
    y = (h * h * x).sum()
    slope, direct = ts.grad(y, [x, h], create_graph=True) if y > 0 else (x, h)
    return slope + direct


def third_derivative(x):
    y = grow(x)
    for _ in range(3):
        (y,) = ts.grad(y.sum(), x, create_graph=True)
    return y * x


def penalty_with_options(x):
    a, b, unused = x * 2, x * 2, x * 3
    slope, nothing = ts.grad([a * b, a], [a, unused], [x, None], create_graph=True, allow_unused=True)
    with ts.no_grad():
        constant = x * x
    blocked = ts.grad(a * b, x, no_grad_vars=b, create_graph=True)[0]
    return slope**2 * constant + blocked * x if nothing is None else x


def history(x):
    seen = [x]
    while x.abs().sum() < 9:
        x = x * 1.7
        x[0] = x[1] * seen[-1][2]
        seen.append(x.sin())
    return ts.stack(seen).sum(0) + ts.concat(seen).mean()


class Cube(ts.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(x)
        ctx.factor = factor
        return x**3

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensor()
        return grad * x * ctx.factor if x.sum() > 0 else grad


def custom_layer(x):
    while x.abs().sum() < 5:
        x = Cube.apply(x, 7.0) + 1
    return x


def recomputed(x):
    scale = x.sum()
    return ts.recompute(lambda y: grow(y * scale).tanh() * y)(x * 2)


def matrices(x):
    return ts.autograd.jacobian(grow(x), x)[1] + ts.autograd.hessian((x**3).sum() * x[0], x)[0]


def as_calls(x):
    _, x = ts.static.nn.while_loop(lambda i, x: x.abs().sum() < 9, lambda i, x: (i + 1, x * 2), [ts.zeros([]), x])
    return ts.static.nn.cond(x[0] > 0, lambda: x * x, lambda: x.sin())


PROGRAMS = [
    newton,
    inner_sgd,
    of_an_earlier_loop,
    third_derivative,
    penalty_with_options,
    history,
    custom_layer,
    recomputed,
    matrices,
    as_calls,
]


@pytest.mark.parametrize("function", PROGRAMS)
def test_compiled_equals_eager(function):
    compiled = ts.to_static(function)
    for values in (UP, DOWN):
        seen = []
        for each in (function, compiled):
            y = each(x := leaf(values))
            (y * y).sum().backward()
            seen.append([y.numpy(), x.grad.numpy()])
        np.testing.assert_allclose(seen[1], seen[0], rtol=1e-8, atol=1e-9)


def test_derivatives_of_a_loop_to_third_order_match_the_closed_form():
    def fifth_power(x):
        y, count = x, ts.ones([])
        while count < 5:
            y, count = y * x, count + 1
        return y

    y = ts.to_static(fifth_power)(x := leaf(UP))
    for expected in (5 * UP**4, 20 * UP**3, 60 * UP**2):
        (y,) = ts.grad(y.sum(), x, create_graph=True)
        np.testing.assert_allclose(y.numpy(), expected)


def test_value_and_grad_nests_and_takes_containers():
    def energy(parts, scale):
        return (parts["a"] ** 3).sum() * parts["b"][0] * scale, "aux"

    (value, aux), (parts, scale) = ts.value_and_grad(energy, (0, 1), has_aux=True)({"a": UP, "b": [2.0]}, 0.5)
    assert (value, aux, parts["b"], scale) == ((UP**3).sum(), "aux", [(UP**3).sum() / 2], 2 * (UP**3).sum())
    second = ts.value_and_grad(lambda x: ts.value_and_grad(np.sin)(x)[1])
    np.testing.assert_allclose(second(0.3), [np.cos(0.3), -np.sin(0.3)])


def test_an_output_without_a_cotangent_contributes_nothing():
    _, useful = ts.to_static(lambda x, w: (ts.sqrt(x - x) @ w, x * 3))(x := leaf(UP), w := leaf(UP * np.inf))
    useful.sum().backward()
    assert x.grad.tolist() == [3, 3, 3] and w.grad is None


def test_returned_list_of_run_time_length_has_gradients():
    @ts.to_static
    def powers(x):
        found = [x * x]
        while found[-1].max() < 15:
            found.append(found[-1] * x)
        return found

    square, _, fourth = powers(x := leaf(UP))
    (square + fourth).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), 2 * UP + 4 * UP**3)
    assert np.sum(square) == np.sum(UP**2)


def test_captured_parameter_is_an_input():
    w = leaf(UP)

    @ts.to_static
    def step(x):
        return (w * w * x).sum()

    for _ in range(2):
        step(ts.to_tensor(DOWN)).backward()
        np.testing.assert_allclose(w.grad.numpy(), 2 * w.numpy() * DOWN)
        with ts.no_grad():
            w.subtract_(w.grad)
        w.clear_grad()
    assert step.cache_info().misses == 1


def test_parameter_updated_inside_stays_a_leaf():
    @ts.to_static
    def train(w):
        (slope,) = ts.grad((w * w).sum(), w)
        with ts.no_grad():
            w.subtract_(0.25 * slope)

    train(w := leaf(UP))
    train(w)
    (w * w).sum().backward()
    assert w.is_leaf and w.grad.tolist() == (UP / 2).tolist()


@pytest.mark.parametrize("wrap", [lambda f: f, ts.to_static])
def test_mistakes_give_clear_errors(wrap):
    with pytest.raises(ValueError, match="allow_unused"):
        wrap(lambda x, z: ts.grad(x * x, z)[0])(leaf(UP), leaf(UP))
    y = wrap(lambda x: (x * x).sum())(leaf(UP))
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="freed"):
        y.backward()
    y = wrap(lambda h: (h * h).sum())(h := leaf(UP) * 2)
    h[0] = 5.0
    with pytest.raises(RuntimeError, match="changed in place"):
        y.backward()


def through_earlier_trips(x):
    h = x
    while h.sum() < 9:
        h = h * x + 1
        h = h + ts.grad(h.sum(), x, retain_graph=True)[0]
    return h


def both_left_the_branch(x):
    if x.sum() > 0:
        y = (h := x * 2) ** 2
    else:
        y = (h := x * 3) ** 3
    return ts.grad(y * h, h)[0]


def both_are_carried(w):
    while (loss := (w * w).sum()) > 1:
        w = w - 0.1 * ts.grad(loss, w)[0]
    return w


def is_the_input_after_no_trips(x):
    h = grow(x * 1) if x[0] < 0 else x
    return ts.grad(h * x, h)[0]


@pytest.mark.parametrize(
    "function", [through_earlier_trips, both_left_the_branch, both_are_carried, is_the_input_after_no_trips]
)
def test_a_gradient_that_would_be_partial_is_refused(function):
    with pytest.raises(ts.ConversionError, match=r"test_gradients.py:\d+: .*\n.*ts.grad"):
        ts.to_static(function)(leaf(UP))


def drift(x):
    trips = 0
    while trips < 700 + 10 * x[0]:
        x = x + 0.001 * np.sin(x) if trips % 3 else x * 0.9999
        trips += 1
    return (x * x).sum()


def test_checkpointing_gives_the_same_gradient(monkeypatch):
    stored = ts.value_and_grad(drift)
    expected = stored(UP), stored(DOWN)
    monkeypatch.setattr(Budget, "bytes", Budget.bytes)
    ts.autograd.set_checkpoint_budget(2000)
    chunked = ts.value_and_grad(drift)
    for x, (value, gradient) in zip((UP, DOWN), expected):
        np.testing.assert_allclose(np.hstack(chunked(x)), [value, *gradient], rtol=1e-12)
    assert "in_chunks" in str(chunked.get_concrete_program(UP).main_program)
    assert "in_chunks" not in str(stored.get_concrete_program(UP).main_program)


def test_checkpointing_under_backward_and_to_second_order(monkeypatch):
    def nested(x):
        for _ in range(40):
            for _ in range(10):
                x = x + 0.01 * x.sin()
        return (x * x).sum()

    def derivatives(function):
        function(x := leaf(UP)).backward()
        (slope,) = ts.grad(function(x), x, create_graph=True)
        return x.grad.numpy(), ts.grad(slope.sum(), x)[0].numpy()

    monkeypatch.setattr(Budget, "bytes", 1000)
    np.testing.assert_allclose(derivatives(compiled := ts.to_static(nested)), derivatives(nested))
    assert "in_chunks" in str(compiled.get_concrete_program(leaf(UP)).main_program)


def test_recomputing_halves_what_is_saved():
    def block(x):
        centred = x - x.mean(-1, keepdim=True)
        scaled = centred / (centred * centred).mean(-1, keepdim=True).sqrt()
        return ts.nn.functional.softmax(ts.nn.functional.gelu(scaled, True))[:, 0].sum()

    x = leaf(np.random.default_rng(0).standard_normal((256, 256)))
    ts.autograd.set_automatic_recompute(False)
    try:
        everything = ts.to_static(block).get_concrete_program(x).saved_bytes
    finally:
        ts.autograd.set_automatic_recompute(True)
    assert 2 * ts.to_static(block).get_concrete_program(x).saved_bytes <= everything
    np.testing.assert_allclose(*(ts.grad(f(x), x)[0].numpy() for f in (block, ts.to_static(block))), atol=1e-12)
