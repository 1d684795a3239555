import pytest

from tests.fuzz import compare


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_programs_match_python(first):
    verdicts = [compare.verdict(seed) for seed in range(first, first + 20)]
    assert verdicts.count("same") >= 18
