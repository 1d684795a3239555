"""Large random programs: nested control flow, early exits, aliases, writes, lists and mixed dtypes.

Every program is `def f(x, m, k, n)`: a float64 vector of 5, a 3 by 5 matrix, 5 small integers, and a 0-d count.
Values stay bounded, and every loop ends.
"""

import random

VECTORS, FLOATS, INTEGERS = ["a", "b", "c"], ["s", "t"], ["p", "q"]
PROLOGUE = """\
import numpy as np

def shrink(v, limit):
    while np.abs(v).max() > limit:
        v = v * 0.6
    return v

def pick(u, w):
    if u[0] > w[1]:
        return u * 0.5
    return u - np.tanh(w)

def f(x, m, k, n):
    a, b, c = x * 1.0, np.cos(x), np.zeros(5)
    grid, narrow, small = m + x, x.astype(np.float32), k.astype(np.int8)
    s, t, p, q = 0.5, x[0], 1, k[0]
    numbers, rows, ragged = [0.25], [x * 2], x[:2] * 1.0
    state, found = {"total": 0, "last": x + 1}, None
"""
RESULT = "a, b, c, grid, narrow, small, s, t, p, q, np.array(numbers), np.stack(rows), ragged, state, found"
LOSS = "(a * b + c).sum() + np.sin(grid).sum() + s * t + sum(numbers) + rows[-1].sum() + ragged.sum() + state['total']"
EPILOGUE = """

# Ties would make argmax and the gradient of max depend on rounding.
TIES = np.arange(5) * 0.00123

def calls():
    rng = np.random.default_rng({seed})
    for n in (0, 2, 4):
        yield rng.standard_normal(5), rng.standard_normal((3, 5)), rng.integers(0, 5, 5), np.array(n)
"""


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loop_names = []
        self.loop_depth = 0
        self.count = 0

    def any_of(self, *options):
        """Each option is text, in which `{name}` calls the method of that name."""
        return self.random.choice(options).format_map(self)

    def __getitem__(self, name):
        self.count += 1
        return getattr(self, name)()

    def is_deep(self):
        return self.random.random() < 0.45 + 0.03 * self.count

    def v(self):
        return self.random.choice(VECTORS)

    def number(self):
        return f"{self.random.uniform(-1.5, 1.5):.3f}"

    def digit(self):
        return str(self.random.randint(0, 4))

    def integer(self):
        if self.is_deep():
            return self.any_of("{digit}", "n", "k[{digit}]", *INTEGERS, *self.loop_names * 2)
        return self.any_of(
            "({integer} + {integer})",
            "({integer} * {integer} % 7)",
            "({integer} - {digit})",
            "({integer} // 2)",
            "min({integer}, {integer})",
            "abs({integer})",
            "len(numbers)",
            "len(ragged)",
            "int(3 * np.tanh({scalar}) + 0.0123)",
            "np.argmax({v} + TIES)",
            "({vector} > 0.0123).sum()",
            "({integer} if {test} else {integer})",
        )

    def index(self):
        return self.any_of(*["{digit}", "-1", "{integer} % 5", "{integer} % 5"] * 8, "{integer}")

    def scalar(self):
        if self.is_deep():
            return self.any_of("{number}", "{v}[{index}]", "x[{digit}]", *FLOATS)
        return self.any_of(
            "({scalar} + {scalar})",
            "({scalar} * np.sin({scalar}))",
            "({scalar} / 2 - {integer} * 0.1)",
            "{vector}.sum()",
            "{vector}.mean()",
            "({v} + TIES).max()",
            "({v} @ np.tanh({vector}))",
            "grid[{integer} % 3, {index}]",
            "max({scalar}, {number})",
            "float({scalar})",
            "numbers[{integer} % len(numbers)]",
            "sum(numbers)",
            "ragged.sum()",
            "{v}[{integer}:{integer}].sum()",
            "sum(z * 0.5 for z in {v} if z > 0.0123)",
            "({scalar} if {test} else {scalar})",
            "(0.5 if found is None else found)",
        )

    def vector(self):
        if self.is_deep():
            return self.any_of("{v}", "{v}", "x", "{v}[::-1]", "grid[{integer} % 3]", "rows[-1]", "state['last']")
        return self.any_of(
            "({vector} + {vector})",
            "({vector} * np.cos({vector}))",
            "({vector} - {scalar})",
            "np.tanh({vector})",
            "np.roll({vector}, {integer})",
            "np.where({vector} > 0.0123, {vector}, {scalar})",
            "{v}[k % 5]",
            "np.cumsum({vector})",
            "grid.sum(axis=0)",
            "(np.tanh(grid @ {vector}) @ m)",
            "({vector} + small * 0.01)",
            "shrink({vector}, 0.777)",
            "pick({vector}, {vector})",
            "({vector} if {test} else {vector})",
        )

    def test(self):
        if self.is_deep():
            return self.any_of(
                "{scalar} > {number}1", "{scalar} < {number}1", "{integer} % 2 == 0", "{integer} > {digit}"
            )
        return self.any_of(
            "({test} and {test})",
            "({test} or {test})",
            "(not {test})",
            "(0 < {integer} <= 3)",
            "({vector} > 1.0123).any()",
            "found is None",
            "{integer} in (1, 3)",
        )

    def simple_statement(self):
        self.count = 0
        return self.any_of(
            *["{v} = np.tanh({vector})", "s = np.sin({scalar})", "t = {scalar} / (1 + {integer} ** 2)"] * 2,
            *["p = {integer} % 9", "q = {integer} % 6", "{v}[{index}] = np.cos({scalar})"] * 2,
            "{v} += np.sin({vector})",
            "{v} *= 0.7",
            "{v}[1:] = np.sin({v}[:-1])",
            "{v}[::2] -= np.tanh({scalar})",
            "{v}[{integer}:] = {number}",
            "{v}[{vector} > 0.0123] = {number}",
            "{v}[k % 5] += 0.25",
            "a, b = b, a",
            "{v} = {v}",
            "{v} = {v}.copy()",
            "s, t = t, s",
            "grid[{integer} % 3] = np.sin({vector})",
            "grid.T[{index}] *= 0.5",
            "view = grid[:, {index}]; view[1] = np.tanh({scalar})",
            "m[{integer} % 3, {index}] = {number}",
            "narrow = narrow * 0.5 + {number}",
            "narrow[{index}] = {integer}",
            "small = small * 37 + 11",
            "numbers.append(np.sin({scalar}))",
            "numbers[{integer} % len(numbers)] = {number}",
            "s = numbers.pop() if len(numbers) > 1 else {number}",
            "rows.append(np.tanh({vector}))",
            "ragged = np.concatenate([ragged[:4], {v}[:{integer}]])",
            "ragged = ragged[ragged > -0.4123]",
            "state['total'] += np.tanh({scalar})",
            "state['last'] = np.sin({vector})",
            "found = np.cos({scalar})",
            "print('at', int({integer}))",
        )

    def exit_statement(self):
        exits = (
            ["return " + RESULT] * 2 + ["raise ValueError('stop')"] + ["break", "continue"] * 4 * bool(self.loop_depth)
        )
        return [f"if {self.condition()}:", "    " + self.random.choice(exits)]

    def condition(self):
        self.count = 0
        return self.test()

    def loop(self, depth):
        name = f"i{len(self.loop_names)}"
        kind, self.count = self.random.randrange(6), 0
        head = [
            [f"for {name} in range({self.random.choice(['2', '3', '10', 'n'])}):"],
            [f"for {name} in range({self.integer()} % 4, -1, -1):"],
            [f"for {name}, t in enumerate({self.v()}[:{self.integer()}]):"],
            [f"for {name} in k[:3]:"],
            [f"{name} = 0", f"while {name} < 4 and {self.condition()}:", f"    {name} += 1"],
            [f"{name} = 0", "while True:", f"    {name} += 1", f"    if {name} > n:", "        break"],
        ][kind]
        self.loop_names.append(name)
        self.loop_depth += 1
        body = self.block(depth + 1)
        self.loop_names.pop()
        self.loop_depth -= 1
        return head + body + (["else:", *self.block(depth + 1)] if self.random.random() < 0.15 else [])

    def statement(self, depth):
        roll = self.random.random() + 0.13 * depth
        if roll < 0.2:
            return self.loop(depth)
        if roll < 0.45:
            lines = [f"if {self.condition()}:", *self.block(depth + 1)]
            if self.random.random() < 0.3:
                lines += [f"elif {self.condition()}:", *self.block(depth + 1)]
            return lines + (["else:", *self.block(depth + 1)] if self.random.random() < 0.5 else [])
        if self.random.random() < 0.3 and depth and roll < 0.65:
            return self.loop(depth) if self.loop_depth < 2 else self.exit_statement()
        return self.exit_statement() if self.random.random() < 0.12 else [self.simple_statement()]

    def block(self, depth):
        count = self.random.randint(1, 3) if depth else self.random.randint(3, 6)
        return ["    " + line for _ in range(count) for line in self.statement(depth)]


def source(seed, has_gradient=False):
    text = PROLOGUE + "\n".join([*Generator(seed).block(0), "    return " + RESULT]) + EPILOGUE.format(seed=seed)
    return text.replace(RESULT, f"{LOSS}, ({RESULT})") if has_gradient else text
