"""The functions of the `operator` module, and the built-ins that are operators."""

import functools
import operator

import numpy as np

from to_static.boundary import foreign, traced
from to_static.numpy_api import arithmetic
from to_static.numpy_api.declared import call_pure
from to_static.python_api.language import attributes, expressions
from to_static.python_api.library.builtin_functions import replaces
from to_static.tracing import Function, StandIn
from to_static.tracing.markers import type_of
from to_static.values import StagedArray, WrappedArray
from to_static.values.truth import truth


def _get_each(names: tuple[str, ...], owner: object) -> object:
    found = tuple(functools.reduce(attributes.get, name.split("."), owner) for name in names)
    return found[0] if len(names) == 1 else found


def _concatenated(add: Function, left: object, right: object) -> object:
    if isinstance(left, StandIn) or not hasattr(type_of(left), "__getitem__") and not foreign.is_foreign(left):
        return call_pure(operator.concat, (left, right), {})
    return add("add", left, right)


for _name, _ufunc in arithmetic.UFUNCS.items():
    _operate = expressions.binary if _ufunc.nin == 2 else expressions.unary
    replaces(arithmetic.python_operator(_name))(functools.partial(_operate, _name))
replaces(operator.getitem)(expressions.item)
replaces(operator.not_)(expressions.not_)
replaces(operator.truth)(truth)
replaces(operator.setitem)(lambda owner, key, value: expressions.set_item(value, owner, key))
replaces(operator.delitem)(expressions.delete_item)
replaces(operator.contains)(lambda container, wanted: expressions.compare("in", wanted, container))
replaces(operator.is_)(functools.partial(expressions.compare, "is"))
replaces(operator.is_not)(functools.partial(expressions.compare, "is_not"))
for _name in "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split():
    replaces(getattr(operator, f"i{_name}"))(functools.partial(expressions.inplace, _name))
replaces(operator.concat)(functools.partial(_concatenated, expressions.binary))
replaces(operator.iconcat)(functools.partial(_concatenated, expressions.inplace))
replaces(operator.call, settled=False)(traced)
replaces(operator.methodcaller)(
    lambda name, /, *given, **named: lambda x: traced(attributes.get(x, name), *given, **named)
)
replaces(operator.itemgetter)(
    lambda *keys: (
        lambda x: expressions.item(x, keys[0]) if len(keys) == 1 else tuple(expressions.item(x, k) for k in keys)
    )
)
replaces(operator.attrgetter)(lambda *names: functools.partial(_get_each, names))


@replaces(divmod)
def _divmod(a: object, b: object) -> object:
    if isinstance(a, StagedArray) and isinstance(b, WrappedArray):
        return traced(np.divmod, a, b)  # A Tensor has no `divmod`, so the array's takes its data.
    return expressions.binary("floordiv", a, b), expressions.binary("mod", a, b)


replaces(pow)(
    lambda base, exp, mod=None: (
        expressions.binary("pow", base, exp) if mod is None else call_pure(pow, (base, exp, mod), {})
    )
)
