"""The decorator: its cache, its options and its errors."""

import gc
import traceback
import warnings
import weakref

import numpy as np
import pytest

import to_static as ts

pytestmark = pytest.mark.usefixtures("backend")


def descend(x, rate):
    while np.abs(x).max() > 0.1:
        x = x - rate * x
    return x


def pick(x, i):
    doubled = x * 2
    return doubled[i]


def user_lines(error):
    frames = traceback.extract_tb(error.__traceback__)[1:]
    return [frame.line for frame in frames]


def test_a_hundred_sizes_and_rates_trace_at_most_three_times():
    compiled = ts.to_static(descend)
    for size, rate in [*((n, 0.5) for n in range(1, 101)), *((7, 0.1 + k / 200) for k in range(100))]:
        x = np.linspace(1, 2, size)
        np.testing.assert_allclose(compiled(x, rate), descend(x, rate))
    assert compiled.cache_info().misses <= 3
    assert sum(compiled.cache_info()[:2]) == 200


def test_a_number_that_must_be_known_stays_specialised_and_retracing_warns_once():
    @ts.to_static
    def total(x, axis):
        return x.sum(axis=axis % 2)

    x = np.arange(6.0).reshape(2, 3)
    with pytest.warns(UserWarning, match="axis is") as caught:
        for axis in range(70):
            np.testing.assert_array_equal(total(x, axis), x.sum(axis % 2))
    assert len(caught) == 1
    assert total.cache_info().currsize == total.cache_info().maxsize < 70


def test_input_spec_gives_one_program_and_checks_arguments():
    compiled = ts.to_static(descend, [ts.static.InputSpec([None], "float64")])
    for size in (3, 1, 8):
        np.testing.assert_allclose(compiled(np.ones(size), 0.5), descend(np.ones(size), 0.5))
    assert compiled.cache_info().misses == 1
    with pytest.raises(ValueError, match="InputSpec"):
        compiled(np.ones((2, 2)), 0.5)


def test_index_error_at_run_time_shows_the_users_line():
    with pytest.raises(IndexError, match="index 7 is out of bounds for axis 0 with size 3") as caught:
        ts.to_static(pick)(np.ones(3), np.array(7))
    assert user_lines(caught.value) == ["return doubled[i]"]


def test_shape_mismatch_keeps_its_type_and_shows_each_call():
    def inner(a, b):
        if a.sum() > 0:
            return a + b
        return a

    def outer(a, b):
        return inner(a, b) * 2

    compiled = ts.to_static(outer)
    np.testing.assert_array_equal(compiled(-np.ones(3), np.ones(4)), [-2] * 3)
    with pytest.raises(ValueError, match="could not be broadcast") as caught:
        compiled(np.ones(3), np.ones(4))
    assert user_lines(caught.value) == ["return inner(a, b) * 2", "return a + b"]


def evaluates_text(x):
    return x * eval("2")


def test_refusal_names_the_line_and_a_way_out():
    with pytest.raises(
        ts.ConversionError, match=r"test_static_function.py:\d+: .*\n    return x . eval.*\nUse it outside"
    ):
        ts.to_static(evaluates_text)(np.ones(2))


def test_without_full_graph_a_refusal_warns_once_and_runs_eagerly():
    compiled = ts.to_static(evaluates_text, full_graph=False)
    with pytest.warns(UserWarning, match="running eagerly"):
        compiled(np.ones(2))
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(compiled(np.ones(2)), evaluates_text(np.ones(2)))


def test_switch_cache_and_introspection():
    compiled, x = ts.jit.to_static(descend), np.ones(2)
    ts.jit.enable_to_static(False)
    try:
        np.testing.assert_array_equal(compiled(x, 0.5), descend(x, 0.5))
        assert ts.value_and_grad(lambda x: (x * x).sum())(x)[1].tolist() == [2, 2]
    finally:
        ts.jit.enable_to_static(True)
    assert compiled.cache_info().misses == 0
    compiled(x, 0.5)
    assert "while_" in compiled.code and compiled.rollback() is descend
    report = compiled.explain(x, 0.25)
    assert "x is f64[2]" in report and "it no longer held that rate is 0.5" in report
    compiled.program_cache.clear()
    assert compiled.cache_info().currsize == 0


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: ts.to_static(3), TypeError),
        (lambda: ts.to_static(descend, backend="tpu"), ValueError),
        (lambda: ts.to_static(descend)(np.ones(2)), TypeError),
        (lambda: ts.to_static(descend)(np.array(["a"]), 0.5), ts.ConversionError),
        (lambda: ts.to_static(descend)(np.ma.masked_array([1.0, 2.0], [0, 1]), 0.5), ts.ConversionError),
        (lambda: ts.value_and_grad(descend)(np.ones(2), 0.5), TypeError),
        (lambda: ts.value_and_grad(np.sum)(np.arange(2)), TypeError),
        (lambda: ts.value_and_grad(np.sum, 2)(np.ones(2)), TypeError),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(error):
        call()


def test_a_new_random_generator_causes_no_retrace():
    def jitter(x, rng):
        return x + rng.normal(size=x.shape) * rng.random()

    compiled = ts.to_static(jitter)
    for seed in range(4):
        got, want = (function(np.ones(3), np.random.default_rng(seed)) for function in (compiled, jitter))
        np.testing.assert_array_equal(got, want)
    assert compiled.cache_info().misses == 1


def test_the_cache_does_not_keep_arguments_alive():
    class Model:
        def __init__(self):
            self.weights, self.calls = np.ones(3), 0

        @ts.to_static
        def step(self, x):
            self.calls += 1
            x[0] = 2.0
            return self.weights * x[self.calls], x[1:]

    model, x = Model(), np.ones(3)
    model.step(x)
    references = [weakref.ref(item) for item in (model, model.weights, x)]
    del model, x
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
