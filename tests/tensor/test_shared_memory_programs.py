"""Random programs of views, writes, branches and loops. NumPy, whose views share memory too, gives the values."""

import random

import numpy as np
import pytest

import to_static as ts
from tests.sampling import some

# Each gives a vector of three elements from a matrix, or from such a vector.
OF_MATRICES = (
    "{m}[0]",
    "{m}[2]",
    "{m}[:, 1]",
    "{m}.T[0]",
    "{m}.reshape([-1])[2:5]",
    "{m}[k % 3]",
    "{m}.reshape([-1])[::4]",
)
OF_VECTORS = "{v}[::-1]", "{v}.reshape([3, 1])[:, 0]", "{v} + 1"
WRITES = "{v}[1] = {v}[0] + {w}[2] + 1", "{m}[1] = {w} - 2", "{m}[:, 2] = {m}[:, 0] * -1", "{v}[:] = {w} * -1 + 1"


def statements(rng, count, depth):
    for _ in range(count):
        names = {"m": rng.choice("xyh"), "v": rng.choice("abc"), "w": rng.choice("abc")}
        kind = rng.choice(["view", "view", "write", "write", "read", *(["if", "for", "while"] if depth else [])])
        if kind == "view":
            yield f"{names['w']} = " + rng.choice(OF_MATRICES + OF_VECTORS).format(**names)
        elif kind == "write":
            yield rng.choice(WRITES).format(**names)
        elif kind == "read":
            yield "total = total + {v} + {m}[1]".format(**names)
        else:
            heads = {"if": "if {v}[0] > 0:", "for": "for k in range(int(n)):", "while": "while total[0] < 9 and k < 4:"}
            yield heads[kind].format(**names)
            yield from (f"    {line}" for line in statements(rng, rng.randint(1, 3), depth - 1))
            yield "    k = k + 1" if kind == "while" else "    pass"


def source(seed):
    start = ["h = x * 2", "a, b, c, k, total = x[1], h[:, 0], y[0] * 1, 0, x[0] * 0"]
    lines = [*start, *statements(random.Random(seed), 7, 1), "return total + a - b * 2 + c * 3, h"]
    return "def program(x, y, n):\n" + "".join(f"    {line}\n" for line in lines)


def outcome(function, make, is_shared):
    x = make(np.arange(9.0).reshape(3, 3) - 3)
    y = x.T if is_shared else make(np.eye(3))
    return [np.asarray(part).tolist() for part in (*function(x, y, make(np.array(2))), x, y)]


def check(seed, folder):
    """Gives how many of the two static calls were refused."""
    (path := folder / f"program_{seed}.py").write_text(source(seed))
    exec(compile(path.read_text("utf-8"), path, "exec"), names := {})
    static, refused = ts.to_static(names["program"], backend="interpreter"), 0
    for is_shared in (False, True):
        want = outcome(names["program"], np.array, is_shared)
        assert outcome(names["program"], ts.to_tensor, is_shared) == want, source(seed)
        try:
            assert outcome(static, ts.to_tensor, is_shared) == want, source(seed)
        except ts.ConversionError as error:
            assert "run-time values" in str(error), source(seed)
            refused += 1
    return refused


@pytest.mark.parametrize("first", some(range(0, 400, 40), 10))
def test_the_values_are_numpys_or_the_program_is_refused(first, tmp_path):
    assert sum(check(seed, tmp_path) for seed in range(first, first + 40)) < 30
