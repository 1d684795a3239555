"""Gives `Value` Python's operators."""

from collections.abc import Callable

from to_static.ir.core import Value
from to_static.ir.ops.elementwise import add, and_, div, floordiv, le, lt, mod, mul, neg, not_, or_, pow, sub
from to_static.ir.ops.products import matmul


def _install(function: Callable[..., Value], name: str, reflected: str | None = None) -> None:
    setattr(Value, f"__{name}__", lambda *operands: function(*operands))
    if reflected is not None:
        setattr(Value, f"__{reflected}__", lambda a, b: function(b, a))


_ARITHMETIC = {"add": add, "sub": sub, "mul": mul, "truediv": div, "floordiv": floordiv, "mod": mod, "pow": pow}
for _name, _function in {**_ARITHMETIC, "and": and_, "or": or_}.items():
    _install(_function, _name, f"r{_name}")
_install(lt, "lt", "gt")
_install(le, "le", "ge")
_install(neg, "neg")
_install(not_, "invert")
_install(matmul, "matmul")
