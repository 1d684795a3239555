"""`custom_vjp`, `custom_jvp`, `stop_gradient` and `fixed_point`."""

import itertools

import numpy as np
import pytest
import scipy.special

import to_static as ts
from tests.sampling import some
from tests.transforms.checks import assert_close, differences
from to_static.ir import ListType

X = np.array([0.3, -0.7, 1.1])
MODES = "forward", "reverse"


# Each rule gives twice the true slope, which shows whether it was used.
@ts.custom_vjp
def by_vjp(x, gain=1.0):
    return np.sin(x) * gain


by_vjp.defvjp(
    lambda x, gain: (by_vjp(x, gain), (x, gain)), lambda saved, grad: (2 * np.cos(saved[0]) * saved[1] * grad, None)
)


@ts.custom_jvp
def by_jvp(x, gain=1.0):
    return np.sin(x) * gain


@by_jvp.defjvp
def _(primals, tangents):
    return by_jvp(*primals), 2 * np.cos(primals[0]) * primals[1] * tangents[0]


@pytest.mark.parametrize("function", [by_vjp, by_jvp])
def test_a_rule_serves_every_transform(function, backend):
    def in_a_loop(x):
        while np.abs(x).sum() < 50:
            x = x + function(x / 1000, gain=1000.0)
        return x

    assert_close(function(X), np.sin(X), 0), assert_close(ts.to_static(function)(X), np.sin(X), 1e-15)
    for mode in MODES:
        assert_close(ts.jacobian(function, mode=mode)(X), np.diag(2 * np.cos(X)))
        assert_close(ts.jacobian(in_a_loop, mode=mode)(X), 3**5 * np.eye(3), 1e-3)
    assert_close(ts.vmap(ts.grad(function))(X), 2 * np.cos(X))
    of_x, of_gain = ts.grad(lambda x, gain: ts.vmap(function, (0, None))(x, gain).sum(), (0, 1))(X, 3.0)
    assert_close(of_x, 6 * np.cos(X)), assert_close(of_gain, 0)
    assert_close(ts.jvp(ts.vmap(function), (X,), (X,))[1], 2 * np.cos(X) * X)
    assert_close(ts.hessian(lambda x: (function(x) ** 2).sum())(X), np.diag(8 * np.cos(X) ** 2 - 4 * np.sin(X) ** 2))


@ts.custom_jvp
def exponential(x):
    return ts.callback(np.exp, x, x)


@exponential.defjvp
def _(primals, tangents):
    return (y := exponential(*primals)), y * tangents[0]


def test_a_rule_that_uses_its_own_function_gives_every_order():
    assert ts.grad(ts.hessian(exponential))(np.float64(0.5)) == pytest.approx(np.exp(0.5))


def slope_of_airy(x, grad):
    print("backward")
    return scipy.special.airy(x)[1] * grad


def value_of_airy(x):
    return scipy.special.airy(x)[0]


@ts.custom_vjp
def airy(x):
    return ts.callback(value_of_airy, x, x)


airy.defvjp(lambda x: (airy(x), x), lambda x, grad: (ts.callback(slope_of_airy, x, x, grad),))


def test_rules_may_call_python(backend, capsys):
    want = np.diag(scipy.special.airy(X)[1])
    assert_close(ts.grad(lambda x: airy(x).sum())(X), want.sum(0))
    assert capsys.readouterr().out == "backward\n"
    assert_close(ts.vjp(airy, X)[1](X)[0], want @ X)
    for mode in MODES:
        assert_close(ts.jacobian(airy, mode=mode)(X), want)


def test_a_callback_may_be_made_in_the_trace(backend):
    def function(x, log, helper):
        gain = x[0] + 1

        def noted(x, shift=2.0, *, power=3):
            log.append(float(gain))
            return helper(x) * gain + shift**power

        return ts.callback(noted, x, x) + ts.callback(lambda: gain * x, x)

    static, logs = ts.to_static(function), ([], [])
    for x in (X, 2 * X):
        assert_close(static(x, logs[0], value_of_airy), function(x, logs[1], value_of_airy), 1e-14)
    assert logs[0] == logs[1] == [1.3, 1.6]


@ts.custom_vjp
def clipped(limit, x):
    return x


clipped.defvjp(lambda limit, x: (x, limit), lambda limit, grad: (None, grad.clip(-limit, limit)))


def test_a_backward_rule_need_not_be_linear_and_the_tape_uses_it(backend):
    assert ts.grad(lambda x: (clipped(1, x) ** 2).sum())(X).tolist() == [0.6, -1, 1]
    for run in (clipped, ts.to_static(clipped)):
        (run(1, x := ts.to_tensor(X, stop_gradient=False)) ** 2).sum().backward()
        assert x.grad.tolist() == [0.6, -1, 1]


def test_a_forward_rule_that_iterates_serves_reverse_mode():
    @ts.custom_jvp
    def scaled(pair):
        return {"y": pair[0] / (1 - pair[1])}

    def rule(primals, tangents):
        ((x, rate),), total = primals, np.zeros_like(primals[0][0])
        term = tangents[0][0] + tangents[0][1] * x / (1 - rate)
        while np.abs(term).max() > 1e-14:
            total, term = total + term, term * rate
        return scaled((x, rate)), {"y": total}

    scaled.defjvp(rule)
    of_x, of_rate = ts.grad(lambda pair: scaled(pair)["y"] @ X)((X, 0.5))
    assert_close(of_x, 2 * X), assert_close(of_rate, 4 * X @ X)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", [ts.custom_vjp, ts.custom_jvp])
def test_rules_made_in_a_trace_may_read_only_constants(kind, mode):
    def outer(x, gain):
        inner = kind(lambda x: x * gain)
        if kind is ts.custom_vjp:
            inner.defvjp(lambda x: (inner(x), None), lambda _, grad: (grad * 2 * gain,))
        else:
            inner.defjvp(lambda primals, tangents: (inner(*primals), tangents[0] * 2 * gain))
        return inner(x)

    assert_close(ts.jacobian(outer, 0, mode)(X, X), np.diag(2 * X))
    with pytest.raises(ts.ConversionError, match="none of its arguments"):
        ts.jacobian(outer, 1, mode)(X, X)


@pytest.mark.parametrize("mode", MODES)
def test_a_pylayer_and_recompute_have_tangents(mode):
    class Doubled(ts.autograd.PyLayer):
        @staticmethod
        def forward(context, x):
            return x[::-1] * 1.0

        @staticmethod
        def backward(context, grad):
            return 2 * grad[::-1]

    assert_close(
        ts.jacobian(lambda x: ts.recompute(np.sin, Doubled.apply(x)), mode=mode)(X), np.diag(2 * np.cos(X))[::-1]
    )


@pytest.mark.parametrize(
    ("forward", "backward", "message"),
    [
        (None, None, "`broken` is differentiated, but has no rule"),
        (lambda x: x, print, "forward rule of `broken` must return a pair"),
        (lambda x: (x, None), lambda _, grad: grad, "must return a tuple of 1 gradients"),
        (lambda x: (x, None), lambda _, grad: (grad[:2],), r"gradients\[0\]` has shape \(2,\)"),
    ],
)
def test_a_wrong_rule_is_named(forward, backward, message):
    @ts.custom_vjp
    def broken(x):
        return x

    if forward:
        broken.defvjp(forward, backward)
    with pytest.raises((TypeError, ValueError), match=message):
        ts.grad(lambda x: broken(x).sum())(X)


def test_stop_gradient(backend):
    def function(x):
        held = ts.stop_gradient({"x": x, "pair": (x[0], 3)})
        return x * held["x"] * held["pair"][0] * held["pair"][1]

    def aliased(x):
        held = ts.stop_gradient(y := x * 2)
        y += 1
        held[0] = 7
        return y, held

    assert ts.stop_gradient(X) is X and ts.stop_gradient([ts.to_tensor(X, stop_gradient=False)])[0].stop_gradient
    for mode in MODES:
        assert_close(ts.jacobian(function, mode=mode)(X), np.diag(0.9 * X))
    assert_close(ts.to_static(aliased)(X), aliased(X), 0)


def sqrt(a):
    return ts.fixed_point(lambda x, a: (x + a / x) / 2, np.ones_like(a), a)


def test_fixed_point_settles_or_raises(backend):
    for run in (lambda function: function, ts.to_static):
        assert_close(run(sqrt)(X * X), np.abs(X), 1e-12)
        assert run(sqrt)(np.float32([2])).dtype == np.float32
        assert run(lambda: ts.fixed_point(np.cos, 0))() == pytest.approx(0.7390851332)
        assert_close(run(lambda x: ts.fixed_point(lambda x: np.multiply(x, 0.5, out=x), x))(X.copy()), 0 * X, 1e-9)
        for bad in (-2.0, np.nan):
            with pytest.raises(RuntimeError, match="not settled after 1000 steps"), np.errstate(all="ignore"):
                run(sqrt)(np.array([bad]))


def coupled(p):
    def step(state):
        return {"u": np.tanh(p * state["v"] / 2 + state["u"][::-1] / 3), "v": np.cos(state["u"].sum() / 4) + p[0]}

    found = ts.fixed_point(step, {"u": np.zeros(3), "v": 0.0}, tol=1e-14)
    return found["u"] * found["v"]


@pytest.mark.parametrize("mode", MODES)
def test_the_derivative_of_a_fixed_point(mode, backend):
    assert_close(ts.jacobian(coupled, mode=mode)(X), differences(coupled, X))
    # No step is taken, so none could be differentiated.
    assert ts.jacobian(lambda a: ts.fixed_point(lambda x: x / 2 + a, 2.0), mode=mode)(1.0) == pytest.approx(2)
    with pytest.raises(ts.ConversionError, match="does not contract"):
        ts.jacobian(lambda a: ts.fixed_point(lambda x: 2 * x - a, 1.0), mode=mode)(1.0)


@pytest.mark.parametrize("modes", some(list(itertools.product(MODES, repeat=2))[::-1], 2), ids="-".join)
def test_second_derivatives_of_a_fixed_point_even_where_the_first_is_zero(modes):
    target = coupled(X)

    def misfit(p):
        return ((coupled(p) - target) ** 2).sum() / 2

    slopes = differences(coupled, X)
    assert_close(ts.jacobian(ts.jacobian(misfit, mode=modes[0]), mode=modes[1])(X), slopes.T @ slopes)
    assert ts.jacobian(ts.jacobian(sqrt, mode=modes[0]), mode=modes[1])(np.array(4.0)) == pytest.approx(-1 / 32)


def test_the_gradient_of_a_fixed_point_saves_no_steps():
    program = ts.grad(lambda p: coupled(p).sum()).get_concrete_program(X).forward_program
    assert not [x for op in program.block.walk() for x in op.results if isinstance(x.type, ListType)]


def test_fixed_points_under_vmap_and_on_the_tape():
    rows = np.linspace(1, 9, 140)
    assert_close(ts.vmap(ts.grad(sqrt))(rows), 0.5 / np.sqrt(rows))
    assert_close(ts.grad(lambda rows: ts.vmap(sqrt)(rows).sum())(rows), 0.5 / np.sqrt(rows))
    a = ts.to_tensor([1.0, 4.0], stop_gradient=False)
    ts.fixed_point(lambda x, a: (x + a / x) / 2, ts.to_tensor([1.0, 2.0]), a).sum().backward()
    assert_close(a.grad.numpy(), [0.5, 0.25])


@pytest.mark.parametrize("mode", MODES)
def test_what_a_fixed_point_hands_on_has_the_derivative_of_its_start(mode):
    def heat(p):
        def step(u):
            new = u.copy()
            new[1:-1] = (u[2:] + u[:-2]) / 2 + p[2]
            return new

        return ts.fixed_point(step, np.array([p[0], 0, 0, 0, 0, p[1]]))[2]

    assert_close(ts.jacobian(heat, mode=mode)(X), [0.6, 0.4, 6])
    with pytest.raises(ts.ConversionError, match="may therefore depend on `x0`"):
        ts.jacobian(
            lambda a: ts.fixed_point(lambda s: ((s[0] + s[1]) / 2, np.sqrt(s[0] * s[1])), (1.0, a))[0], mode=mode
        )(2.0)


@pytest.mark.parametrize("mode", MODES)
def test_each_element_of_a_fixed_points_derivative_settles(mode):
    def uneven(p):
        return ts.fixed_point(lambda x: x * [0.5, 0.99] + p * [1e10, 1], np.zeros(2), max_steps=10**5)

    np.testing.assert_allclose(ts.jacobian(lambda a: uneven(np.ones(2) * a), mode=mode)(1.0), [2e10, 100], 1e-7)
    np.testing.assert_allclose(ts.jacobian(lambda p: uneven(p) @ [1e9, 1], mode=mode)(np.ones(2)), [2e19, 100], 1e-7)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("x", [2.0, X])
def test_a_closure_that_is_also_an_argument_is_noticed(x, mode):
    def squared(x):
        scaled = ts.custom_vjp(lambda y: x * y)
        scaled.defvjp(lambda y: (x * y, None), lambda _, grad: (x * grad,))
        return scaled(x)

    with pytest.raises(ts.ConversionError, match="none of its arguments"):
        ts.jacobian(squared, mode=mode)(x)


def test_the_tape_loses_no_parameter_that_a_rule_reads():
    weight, scaled = ts.to_tensor(2.0, stop_gradient=False), ts.custom_jvp(lambda x: x * weight)
    scaled.defjvp(lambda primals, tangents: (primals[0] * weight, tangents[0] * weight))
    with pytest.raises(ts.ConversionError, match="none of its arguments"):
        scaled(ts.to_tensor(3.0, stop_gradient=False)).backward()


def test_a_saved_function_keeps_its_rules(tmp_path):
    def function(x):
        return (by_vjp(x) + by_jvp(x) + ts.fixed_point(lambda y: y / 2 + x, 2 * ts.stop_gradient(x))).sum()

    ts.jit.save(function, str(tmp_path / "ruled"), [X])
    for mode in MODES:
        assert_close(ts.jacobian(ts.jit.load(str(tmp_path / "ruled")), mode=mode)(X), 4 * np.cos(X) + 2)


def test_what_is_stopped_stays_so_when_its_array_is_written(backend):
    def function(x):
        held = ts.stop_gradient(z := 2 * x)[::-1]
        total = 0.0
        while z[0] < 3:
            z += x * x + 1
            total += (held * x).sum()
        return total

    assert_close(ts.grad(function)(X), sum(2 * X + k * (X * X + 1) for k in (1, 2, 3))[::-1])


def test_the_default_jacobian_agrees_with_grad_where_a_rule_is_not_linear():
    assert ts.jacobian(lambda x: 9 * clipped(1, x))(np.float64(1)) == 1


def halved_until_small(x):
    while True:
        if abs(x) < 1:
            return x
        x = x / 2


def test_a_function_may_end_in_while_true():
    ruled = ts.custom_jvp(halved_until_small)
    ruled.defjvp(lambda primals, tangents: (y := ruled(*primals), tangents[0] * y / primals[0]))
    assert ts.vmap(halved_until_small)(np.array([3.0, 5])).tolist() == [0.75, 0.625]
    assert ts.grad(ruled)(3.0) == 0.25 == ts.vjp(halved_until_small, np.float64(3))[1](1.0)[0]
    assert ts.grad(lambda a: ts.fixed_point(lambda x: halved_until_small(x + a), 0.0))(0.9) == pytest.approx(1)


class Part:
    def __init__(self):
        self.gain, self.whole = np.array([0.3, 0.2, 0.1]), self


def test_an_object_that_refers_to_itself_may_be_passed_but_not_differentiated():
    part = Part()
    root = ts.fixed_point(lambda x, part: part.gain * np.cos(x), X, part)
    assert_close(root, part.gain * np.cos(root))
    assert_close(ts.custom_vjp(lambda x, part: x * part.gain)(X, part), X * part.gain)
    assert ts.stop_gradient(part) is part
    with pytest.raises(TypeError, match="`part.whole` leads back"):
        ts.grad(lambda part: part.whole.gain.sum())(part)
