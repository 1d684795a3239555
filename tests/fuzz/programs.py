"""Which program a seed stands for.

A program is the text of a module with a function `f`, and a generator `calls` that yields its arguments and may change
anything in between. With a gradient, `f` returns a loss and anything else, and is differentiated in its first argument.
"""

import dataclasses
import random

from tests.fuzz import array_programs, container_programs, large, nest_programs, python_programs, value_programs

LINEAR_ALGEBRA_EVERY, LARGE_EVERY = 20, 1000
VALUES_EVERY = 10
REPRODUCTION = """

if __name__ == "__main__":
    import runpy

    import to_static as ts

    for backend in (None, "interpreter", "native"):
        print("==", backend or "Python")
        np.random.seed(0), __import__("random").seed(0)
        module = runpy.run_path(__file__)
        function = module["f"]
        if backend:
            function = ts.to_static(function, backend=backend)
            function = ts.value_and_grad(function, has_aux=True) if HAS_GRADIENT else function
        for arguments in module["calls"]():
            try:
                print(repr(function(*arguments)), "with", arguments)
            except Exception as error:
                print(repr(error), "with", arguments)
"""


@dataclasses.dataclass
class Program:
    family: str
    text: str
    has_gradient: bool

    def reproduction(self):
        return f"{self.text}\n\nHAS_GRADIENT = {self.has_gradient}\n{REPRODUCTION}"


def generate(seed):
    choices = random.Random(f"family {seed}")
    roll, has_gradient = choices.random(), choices.random() < 0.2
    if seed % LINEAR_ALGEBRA_EVERY == 0:
        text = array_programs.linear_algebra(seed // LINEAR_ALGEBRA_EVERY, has_gradient)
        return Program("linear algebra", text, has_gradient)
    if seed % LARGE_EVERY == LARGE_EVERY - 1:
        return Program("large", large.source(seed, has_gradient), has_gradient)
    if seed % VALUES_EVERY == VALUES_EVERY - 3:
        return Program(*value_programs.generate(seed, has_gradient))
    if seed % VALUES_EVERY == VALUES_EVERY - 6:
        return Program(*container_programs.generate(seed, has_gradient))
    if seed % VALUES_EVERY == VALUES_EVERY - 5:
        return Program("loop nests", nest_programs.source(seed, has_gradient), has_gradient)
    if roll < 0.2:
        return Program("dtypes", array_programs.typed(seed), False)
    if roll < 0.26:
        return Program("kinks", array_programs.kinks(seed), True)
    if roll < 0.38:
        return Program("library", array_programs.library(seed), False)
    return Program("python", python_programs.source(seed, has_gradient), has_gradient)
