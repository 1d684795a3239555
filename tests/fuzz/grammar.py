"""Expands templates into a program's text, and declares the names that it turns out to use."""

import random
import re
import textwrap

WORD = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
IMPORTS = {
    "np": "import numpy as np",
    "scipy": "import scipy.linalg, scipy.ndimage, scipy.special",
    **{name: f"import {name}" for name in "bisect collections contextlib dataclasses functools heapq math".split()},
    **{name: f"import {name}" for name in "io itertools random statistics".split()},
}


def options(text):
    """Templates are separated by ` | ` or by new lines. An indented line, or a clause, continues the one above."""
    entries = re.split(r"\n(?! |else|elif|except|finally)", textwrap.dedent(text).strip())
    return [option for entry in entries for option in entry.split(" | ")]


def indent(text):
    return textwrap.indent(text, "    ")


def used(text, table):
    """The entries of `table` that `text` needs, directly or not. An entry may only need earlier ones."""
    words, found = set(WORD.findall(text)), {}
    for name in reversed(table):
        if name in words:
            found[name] = table[name]
            words.update(WORD.findall(table[name]))
    return dict(reversed(found.items()))


def module(*parts):
    text = "\n\n\n".join(parts)
    return "\n".join(used(text, IMPORTS).values()) + "\n\n\n" + text + "\n"


def literal(array):
    text = re.sub(r"\b(inf|nan)\b", r"np.\1", repr(array.ravel().tolist()))
    return f"np.array({text}, '{array.dtype}')" + (f".reshape({array.shape})" if array.ndim != 1 else "")


class Grammar:
    """`$name` stands for one of the templates of that name. Past `budget` expansions, `name_leaf` is used instead."""

    def __init__(self, seed, core, features=(), budget=3):
        self.random = random.Random(seed)
        self.core, self.features, self.budget = core, features, budget
        self.spent = 0

    def pick(self, name):
        if f"{name}_leaf" in self.core:
            self.spent += 1
            if self.random.random() < self.spent / (self.budget + 1):
                name += "_leaf"
        special = [feature[name] for feature in self.features if name in feature]
        if special and (name not in self.core or self.random.random() < 0.7):
            return self.random.choice(self.random.choice(special))
        return self.random.choice(self.core[name])

    def expand(self, text):
        return re.sub(r"\$([a-z_]+)", lambda match: self.expand(self.pick(match[1])), text)


def rules(**texts):
    return {name: options(text) for name, text in texts.items()}
