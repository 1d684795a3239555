"""Long programs: their sections and loop nests are compiled once each, and give Python's results."""

import itertools

import numpy as np
import pytest

import to_static as ts
from tests.fuzz import compare
from tests.sampling import some
from to_static.executor.cpu.runtime import jit
from to_static.executor.cpu.sections import cuts


@pytest.fixture
def texts(monkeypatch):
    """The LLVM text of each program that is compiled."""
    found, load = [], jit.Library.__init__

    def watched(self, text, *arguments, **keywords):
        found.extend([text] * ("@program" in text))
        load(self, text, *arguments, **keywords)

    monkeypatch.setattr(jit.Library, "__init__", watched)
    return found


@pytest.fixture
def cut_everywhere(monkeypatch):
    monkeypatch.setattr(cuts, "HEAVIEST_SECTION", 12)
    monkeypatch.setattr(cuts, "HEAVIEST_WHOLE_BLOCK", 4)
    monkeypatch.setattr(cuts, "HEAVIEST_WHOLE_BODY", 4)


def unrolled(step, count):
    def repeated(x):
        for k in itertools.compress(range(count), range(1, count + 1)):
            x = step(x, k)
        return x

    return repeated


def assert_like_python(function, *arguments):
    np.testing.assert_allclose(ts.to_static(function, backend="native")(*arguments), function(*arguments), 1e-9)


def test_the_code_of_a_repeated_step_does_not_grow_with_its_count(texts):
    for count in 200, 600:
        assert_like_python(unrolled(lambda x, k: np.sin(x) * (1 + k / 1e4) + x[k % 8], count), np.linspace(0, 1, 8))
    short, long = (text.count(" = f") for text in texts)
    assert "@section" in texts[0] and long < 1.5 * short


def test_loop_nests_that_differ_only_in_their_sizes_share_code(texts, cut_everywhere):
    assert_like_python(unrolled(lambda x, k: np.tanh(x[32:] - x[:-32]), 8), np.linspace(0, 1, 512))
    assert texts[0].count("call i32 @routine") >= 4 * texts[0].count("define internal i32 @routine") > 0


def test_a_function_that_only_calls_is_not_optimised(texts, cut_everywhere):
    weights = np.random.default_rng(0).random((3, 64, 64)) / 64
    assert_like_python(unrolled(lambda x, k: np.tanh(x @ weights[k]), 3), np.ones((256, 64)))
    assert "optnone" in texts[0]


def test_a_short_program_is_one_function(texts):
    assert_like_python(unrolled(lambda x, k: np.sin(x) + k, 3), np.ones(200))
    assert not any(word in texts[0] for word in ("@section", "@routine", "optnone"))


def test_an_error_in_a_shared_section_is_that_of_its_own_call(cut_everywhere):
    def lookups(x, positions):
        return unrolled(lambda y, k: y + x[positions[k]], 12)(x)

    static = ts.to_static(lookups, backend="native")
    for k in 0, 7, 11:
        with pytest.raises(IndexError, match=f"index {100 + k} "):
            static(np.ones(3), np.where(np.arange(12) == k, 100 + k, 0))


@pytest.mark.parametrize("seed", some(range(100, 160), every=10))
def test_random_programs_survive_being_cut(seed, cut_everywhere):
    assert not compare.judge(seed, native_every=1).failure
