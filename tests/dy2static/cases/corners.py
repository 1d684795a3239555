"""Corners where a cached or rewritten function could differ without anyone noticing."""

import contextlib
import functools

import numpy as np

from tests.dy2static.registry import case, rand, scenario

UP, DOWN = np.array([0.6, 1.4, 2.3, 0.2]), np.array([-0.8, -1.7, 0.4, 1.1])
BOTH = (UP,), (DOWN,)
COUNTED = (UP, np.array(3)), (DOWN, np.array(0)), (DOWN, np.array(5))


@scenario()
def solver_object_keeps_history_and_counts_failures(jit):
    class Solver:
        def __init__(self):
            self.calls, self.history, self.cache, self.x = 0, [], {"best": np.inf}, np.zeros(4)

        @jit
        def step(self, target):
            self.calls += 1
            self.x += 0.5 * (target - self.x)
            self.history.append(self.x.sum())
            if self.x.sum() < self.cache["best"]:
                self.cache["best"] = self.x.sum()
            assert target[0] > 0, f"bad target after {self.calls} calls"
            return self.x

    solver, seen = Solver(), []
    for target in (UP, UP, DOWN, UP, DOWN):
        try:
            seen.append(solver.step(target) is solver.x)
        except AssertionError as error:
            seen.append(str(error).splitlines()[0])
    return seen, vars(solver)


@scenario()
def fresh_lambda_each_call(jit):
    @jit
    def integrate(f, y):
        while y.sum() < 9:
            y = y + 0.5 * f(y)
        return y

    return [
        integrate(lambda y, rate=rate: rate * np.abs(y) + shift, UP)
        for rate, shift in ((1.0, 0.1), (2.0, 0.2), (3.0, 0.3))
    ]


@scenario()
def finally_runs_before_a_run_time_error_leaves(jit):
    state = {"open": 0}

    @jit
    def read(x, i):
        state["open"] += 2
        try:
            return x[i]
        finally:
            state["open"] -= 1

    with contextlib.suppress(IndexError):
        read(UP, np.array(9))
    return read(UP, np.array(1)), state


@scenario()
def changing_python_numbers_and_lists(jit):
    @jit
    def evaluate(x, coefficients, steps):
        y = np.zeros(steps) + x[:1]
        for c in coefficients:
            y = y * 0.5 + c
        return y, tuple(coefficients)[-1] / steps

    return [evaluate(UP, [0.5 * k for k in range(n)], n + 1) for n in (2, 3, 4, 70)]


@case((UP, np.array(1)), (UP, np.array(7)))
def finally_counts_once_when_the_check_passes(x, i):
    visits = 0
    try:
        y = x[i]
    finally:
        visits += 1
    return y, visits


@scenario()
def static_method_and_cached_function_are_replaced(jit):
    class Tools:
        scale = staticmethod(lambda x: x * 2)

    tools, gain = Tools(), functools.cache(lambda: 1.0)
    run = jit(lambda x: type(tools)().scale(x) * gain())
    seen = [run(UP)]
    Tools.scale = staticmethod(lambda x: x * 3)
    seen.append(run(UP))
    gain = functools.cache(lambda: 5.0)
    return [*seen, run(UP)]


@scenario()
def class_attribute_is_set_and_then_read_through_an_instance(jit):
    class Counter:
        total = 0

    @jit
    def bump(counter, x):
        Counter.total += 1
        return x * counter.total

    return [bump(Counter(), UP) for _ in range(3)]


@scenario()
def dict_subclass_changes_between_calls(jit):
    class Options(dict):
        pass

    options = Options(gain=2.0)
    run = jit(lambda x: x * options["gain"])
    seen = [run(UP)]
    options["gain"] = 3.0
    return [*seen, run(UP)]


@case(*BOTH, grad=True)
def aliases_survive_joins_and_loops(x):
    a, b = x * 2, x * 3.1
    while a.sum() < 30.5:
        if a[0] > b[1] + 0.03:
            b = a
        else:
            a = np.abs(a) + b * b
        b += 1
    return a * 1, b * 1


@case(*BOTH)
def none_is_ruled_out_by_a_test(x):
    found = None
    for value in x:
        if value < 0:
            found = value
    return np.cos(0.5 if found is None else found)


@case(*COUNTED, grad=True)
def closure_and_helper_defined_in_a_loop(x, n):
    for k in range(n):

        def shifted(v, by=k):
            return v + by * x[0]

        x = np.sin(shifted(x))
    return x


@case(*COUNTED, grad=True)
def generator_expression_is_enumerated_and_zipped(x, n):
    squares = (v * v for v in x[:n])
    total = sum(k * v for k, v in enumerate(squares))
    return total, [a - b for a, b in zip(x, x[1:])], np.fromiter((v + 1 for v in x), float)


@case((rand(3, 4, seed=1),), (rand(3, 4, seed=2),), grad=True)
def flat_and_index_helpers(m):
    m = m.copy()
    m.flat[5] = m.flat[0] * 2
    for i, j in np.ndindex(m.shape):
        if m[i, j] > 1:
            m[i, j] = 1.0
    rows, columns = np.triu_indices(3, 1)
    return m[rows, columns], m[np.ix_([0, 2], [1, 3])], np.apply_along_axis(lambda row: row.max() - row, 1, m)


@case((np.array([3, 1, 3, 2]),), (np.array([0, 0, 0, 9]),))
def stores_into_narrow_integers(k):
    small = np.zeros(2, np.int8)
    small[0] = k[0] * 20
    small[1] = k[3] * 20
    return small


@case(*BOTH)
def recursion_through_a_static_depth_with_early_exits(x):
    def search(low, high):
        if high - low == 1:
            return low
        middle = (low + high) // 2
        return search(low, middle) if x[low:middle].max() > x[middle:high].max() else search(middle, high)

    return search(0, 4), f"{search(0, 2)}"


@case(*BOTH)
def container_methods_called_through_their_class(x):
    items, table = [1.0], {"a": 1.0}
    if x[0] > 0:
        list.append(items, 2.0)
        dict.update(table, a=3.0)
    return items, table


@case(*BOTH)
def text_built_from_run_time_pieces(x):
    signs = ""
    for value in x:
        signs += "+" if value > 0 else "-"
    return signs, signs.count("+"), f"{x.sum()=:.2f} {x!r}"


@case(*BOTH)
def functions_that_return_their_argument(x):
    np.conj(x)[3] = 0.0
    x.real[0], x.conj()[1], np.float64(x)[2] = 1.0, 8.0, 9.0
