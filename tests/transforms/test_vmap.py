"""`vmap` against a loop and `np.stack`."""

import math

import numpy as np
import pytest
import scipy.special

import to_static as ts
from tests.dy2static import oracle
from tests.sampling import some
from tests.transforms.checks import assert_close, differences
from to_static.executor.cpu.passes.shared_rows import shared_rows
from to_static.ir.passes import copy_program

RNG = np.random.default_rng(0)
ROWS, W = RNG.uniform(0.5, 30, (150, 3)), RNG.standard_normal((3, 3))


def looped(function):
    return lambda rows, *shared: np.stack([np.array(function(row, *shared)) for row in rows])


def assert_as_a_loop(function, *calls):
    mapped = ts.vmap(function, (0, *[None] * (len(calls[0]) - 1)))
    for arguments in calls:
        oracle.assert_same_call(oracle.observe(mapped, arguments), oracle.observe(looped(function), arguments), "vmap")


def loops_of(function, *arguments):
    return [op for op in function.get_concrete_program(*arguments).forward_program.block.ops if op.primitive.is_loop]


def dense(x, w):
    hidden = np.tanh(w @ x / 30 + x @ w)
    return np.concatenate([hidden[::-1], np.sort(hidden), np.linalg.solve(w, x), np.outer(x, hidden).max(0)])


def indexed(x, w):
    y, best = x.copy(), np.argmax(x)
    y[best] = w[best, 1] + x[np.argsort(x)][0]
    np.add.at(y, np.array([best, 0]), w[:, best][:2])
    return y


def root(x, w):
    guess, steps = x[0], 0
    while abs(guess * guess - x[0]) > 1e-9:
        guess, steps = (guess + x[0] / guess) / 2, steps + 1
    return guess + steps


def nested_paths(x, w):
    total = x[:2].copy()
    for i in range(int(x[1]) % 7):
        if total[0] > 25:
            break
        while total[1] > i + 1:
            total[1] *= 0.5
        total[0] += math.log(total[1]) if x[2] > 10 else w[0, 0] * i
    return total


def fixed_steps(x, w):
    for _ in range(20):
        x = x + 0.01 * np.sin(w @ x)
    return x


def int_or_float(x, w):
    return 0 if x[0] < 15 else x[1]


def keeps_a_list(x, w):
    found = [x[0]]
    while found[-1] > 1:
        found.append(found[-1] / 2)
    return scipy.special.j0(np.array(found)).sum() + x[x > 9].sum()


def run_time_size(x, w):
    return (x * 2)[np.isfinite(x)]


@pytest.mark.parametrize(
    "function", [dense, indexed, root, nested_paths, fixed_steps, int_or_float, keeps_a_list, run_time_size]
)
def test_values(function, backend):
    assert_as_a_loop(function, (ROWS, W), (ROWS[:9], W), (ROWS[:1], W))


@pytest.mark.parametrize("function", some([nested_paths, dense, indexed, fixed_steps, keeps_a_list], 5))
def test_derivatives_of_it_and_in_it(function, backend):
    def loss(x, w):
        return np.sin(function(x, w)).sum()

    def total(rows, w):
        return ts.vmap(loss, (0, None))(rows, w).sum()

    each = np.stack([differences(lambda x: loss(x, W), row) for row in ROWS])
    of_rows, of_w = ts.grad(total, (0, 1))(ROWS, W)
    assert_close(of_rows, each, 1e-5)
    assert_close(of_w, differences(lambda w: looped(loss)(ROWS, w).sum(), W), 1e-5)
    assert_close(ts.vmap(ts.grad(loss), (0, None))(ROWS, W), each, 1e-5)
    assert_close(ts.jvp(total, (ROWS, W), (ROWS, W))[1], (of_rows * ROWS).sum() + (of_w * W).sum(), 1e-9)


def test_a_dense_body_becomes_array_operations_and_a_solver_is_shared_among_threads():
    for function in (dense, indexed):
        assert not loops_of(ts.vmap(function, (0, None)), ROWS, W)
    assert not loops_of(ts.vmap(ts.grad(lambda x, w: np.tanh(x @ w).sum(), 1), (0, None)), ROWS, W)
    for function in (root, keeps_a_list, ts.grad(root)):
        program = ts.vmap(function, (0, None)).get_concrete_program(ROWS, W).forward_program
        assert "tiles(" in str(shared_rows(copy_program(program)))


def test_large_intermediates_are_not_all_kept_at_once():
    def spread(x):
        return np.exp(-(np.subtract.outer(x, x) ** 2)).sum()

    rows = RNG.standard_normal((300, 200))
    program = ts.vmap(spread).get_concrete_program(rows).forward_program
    assert max(x.type.size for op in program.block.walk() for x in op.results) < 1 << 18
    assert_as_a_loop(spread, (rows,))


def test_axes_and_containers(backend):
    def combine(pair, shared, scale):
        return {"sum": pair[0] + pair[1]["b"] * scale, "same": shared.sum(), "none": None}

    a, b = RNG.standard_normal((2, 4, 3))
    mapped = ts.vmap(combine, ((0, {"b": -1}), None), {"sum": 1, "same": None, "none": 0})
    found = mapped((a, {"b": b.T}), W, scale=np.arange(4))
    assert_close(found["sum"], (a + b * np.arange(4)[:, None]).T, 1e-12)
    assert found["same"] == pytest.approx(W.sum()) and found["none"] is None
    table = ts.vmap(ts.vmap(np.hypot, (None, 0)), (0, None))(a[0], b[:, 0])
    assert_close(table, np.hypot(a[0][:, None], b[:, 0]), 1e-12)
    assert ts.vmap(np.cumsum)(np.ones((0, 3))).shape == (0, 3)
    tensor = ts.vmap(ts.nn.functional.softmax, 1)(ts.to_tensor(a))
    assert_close(tensor.numpy(), scipy.special.softmax(a.T, 1), 1e-12)


def test_effects_happen_in_order(backend):
    def acts(x, log, totals):
        print(x[0])
        log.append(x[1])
        totals += x
        x[2] = np.random.default_rng(len(log)).random()
        return totals

    assert_as_a_loop(acts, (ROWS[:4], [], np.zeros(3)))


def rarely_prints(x, w):
    if root(x, w) > 12.4:
        print(x[1])
    return x[1]


def test_a_rare_print_comes_in_order():
    assert oracle.observe(looped(rarely_prints), (ROWS, W)).printed.count("\n") > 1
    assert_as_a_loop(rarely_prints, (ROWS, W))


def two_checks(x, w):
    return w[int(x[0]) // 10] * math.sqrt(x[1])


def raises_in_a_loop(x, w):
    guess = x[1]
    while guess < 40:
        if guess < 0:
            raise KeyError(f"{guess} in {x[0]}")
        guess += w[int(x[0]) // 10, 0] ** 2 + 1
    return guess


def raises_under_a_mask(x, w):
    guess = x[0]
    while guess > 1:
        guess /= 2
        if guess > 40 or x[1] < 0:
            raise KeyError(f"{guess} in {x[1]}")
    return guess


def factorizes(x, w):
    return np.linalg.cholesky(np.diag(x))[int(x[0]) // 10]


@pytest.mark.parametrize("function", [two_checks, raises_in_a_loop, raises_under_a_mask, factorizes])
def test_the_first_row_to_fail_gives_the_exception(function, backend):
    first, second = ROWS.copy(), ROWS.copy()
    first[70, 1], first[71, 0], first[140, 1] = -1, 99, -2
    second[70, 0], second[71, 1], second[140, 0] = 99, -1, 200
    assert_as_a_loop(function, (first, W), (second, W), (ROWS, W))


def test_an_exception_can_be_caught_inside_or_around(backend):
    def inside(x, w):
        try:
            return two_checks(x, w)
        except ValueError:
            return -x

    def around(rows, mapper=ts.vmap):
        try:
            return mapper(lambda x: two_checks(x, W))(rows).sum()
        except ValueError:
            return -1.0

    (rows := ROWS[:5].copy())[3, 1] = -1
    assert_as_a_loop(inside, (rows, W))
    for given in (rows, ROWS[:5]):
        assert ts.to_static(around)(given) == pytest.approx(around(given, looped))


def test_results_of_unlike_shapes_fail_as_in_numpy():
    assert_as_a_loop(lambda x: x[x > 9], (ROWS,), (ROWS + 9,))


def test_a_long_body_is_shared_too():
    steps = [lambda x, k=k: np.sin(x + k) * 1.5 + x[::-1] / 3 for k in range(250)]

    def long(x):
        while x[0] < 100:
            y = x
            for step in steps:
                y = step(y) / 2
            if y[0] > 1e3:
                raise ValueError(y[0])
            x = x + y * y + 50
        return x

    assert_as_a_loop(long, (RNG.random((4, 6)),))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ts.vmap(dense)(ROWS, W), "`x` has 150 rows and `w` has 3"),
        (lambda: ts.vmap(dense)(ROWS, 1.0), "axis 0 of `w`, which is a float"),
        (lambda: ts.vmap(dense, (2, None))(ROWS, W), "axis 2 of `x`, which has 2 dimensions"),
        (lambda: ts.vmap(dense, (0,))(ROWS, W), "in_axes has 1 entries, but 2"),
        (lambda: ts.vmap(dense, None)(ROWS, W), "needs an array"),
        (lambda: ts.vmap(dense, ((0, 0), None))(ROWS, W), "in_axes has 2 entries for `x`"),
        (lambda: ts.vmap(dense, (0, None), 2)(ROWS, W), "out_axes is 2 for `result`"),
        (lambda: ts.vmap(dense, (0, None), None)(ROWS, W), "`result`, which differs between the rows"),
        (lambda: ts.vmap(dense, 0.5), "in_axes must be an int"),
    ],
)
def test_misuse_names_the_argument(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_function_made_in_a_row_may_be_given_attributes():
    def body(x):
        def event(t):
            return t * x

        event.direction = x[0]
        return event(2.0) * event.direction

    assert_as_a_loop(body, (ROWS,))


def test_rows_share_a_least_squares_matrix():
    assert_as_a_loop(lambda x, w: np.concatenate(np.linalg.lstsq(w[:, :2], x)[::3]), (ROWS, W))
