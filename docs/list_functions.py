"""Writes functions.md from the code: `./run docs/list_functions.py`."""

import operator
import textwrap
from pathlib import Path

import to_static as ts
from to_static import public
from to_static.autograd.rules.special import DERIVATIVES
from to_static.numpy_api import python_math
from to_static.numpy_api.functions import registry, special, ufuncs
from to_static.tensor import arrays
from to_static.tensor.functions import methods
from to_static.tensor.wrapping import COMPOSITES, FUNCTIONS

PAGE = Path(__file__).with_name("functions.md")
MODULES = """
    linalg fft signal nn.functional nn nn.initializer nn.utils optimizer optimizer.lr io metric amp distribution
""".split()
INTRODUCTION = """\
# Supported functions

`docs/list_functions.py` generates this page. Each function here compiles, and is differentiable in its
floating-point inputs. The matching `ndarray` and `Tensor` methods compile too.

Every other ufunc of NumPy and of `scipy.special` compiles too, and refuses a gradient. So do the order of a
Bessel function, the degree of a polynomial, and the parameters of a hypergeometric function.

Any other function of NumPy or SciPy, or one of these with an argument that is not implemented, is traced from its
Python source or called from the compiled program. `fn.explain(...)` lists those calls, which have no gradient.
"""


def page() -> str:
    numpy_names = sorted(registry.NAMES.values())
    differentiable = [name.rpartition(".")[2] for name in DERIVATIVES if name.startswith("scipy.special.")]
    scipy_names = {"special": {*special.UFUNCS, *special.FUNCTIONS, *(n for n in differentiable if n[0] != "_")}}
    for name, modules in registry.SCIPY.items():
        for module in modules:
            scipy_names.setdefault(module, set()).add(name)
    known = {*FUNCTIONS, *methods.IN_PLACE}
    sections = {
        "`numpy`": [name for name in numpy_names if not name.startswith(("linalg.", "fft."))],
        "`numpy` ufuncs, with `out=`, `where=` and `.outer`": ufuncs.UFUNCS,
        "Ufuncs with `.reduce`, `.accumulate` and `.at`": ["add", "multiply", "maximum", "minimum"],
        "`numpy.linalg`": [name.removeprefix("linalg.") for name in numpy_names if name.startswith("linalg.")],
        "`numpy.fft`": [name.removeprefix("fft.") for name in numpy_names if name.startswith("fft.")],
        **{f"`scipy.{module}`": names for module, names in sorted(scipy_names.items())},
        "`math`": [function.__name__ for function in python_math.FUNCTIONS if function.__module__ == "math"],
        "`cmath`": [function.__name__ for function in python_math.FUNCTIONS if function.__module__ == "cmath"],
        "`to_static`, on Tensors": [name for name in FUNCTIONS if name in public.every_name()],
        "`to_static`, in place": methods.IN_PLACE,
        "`to_static.tensor`, besides those": ["fill_constant", "gaussian", *arrays.__all__],
        "`Tensor`, besides those": [name for name in dir(ts.Tensor) if name[0] != "_" and name not in known],
        **{f"`to_static.{path}`": operator.attrgetter(path)(ts).__all__ for path in MODULES},
        "Composites, which `decompose` expands": [*COMPOSITES, "batch_norm"],
    }
    parts = [f"## {title}\n\n{textwrap.fill(', '.join(sorted(names)), 110)}\n" for title, names in sections.items()]
    return "\n".join([INTRODUCTION, *parts])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
