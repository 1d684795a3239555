"""Calls of CuPy, and of other libraries with CuPy's arrays: whose arrays each gives, and which CuPy would refuse."""

import functools
import sys
import types
from dataclasses import dataclass
from typing import Any

import numpy as np

from to_static import rewrite
from to_static.boundary import active_trace, current_trace, traced
from to_static.boundary.cupy_names import cupy_raises, follows_cupy, has_cupy_twin, numpy_twin
from to_static.boundary.declarations import qualified_name
from to_static.numpy_api import cupy_methods
from to_static.numpy_api.cupy_rules import MIXING, giving, holds_cupys, holds_numpys, on_device, require_on_device
from to_static.python_api.language import expressions, prelude
from to_static.tensor import Tensor
from to_static.tracing import Arguments, Keywords, StandIn, settle
from to_static.tracing.markers import Choice, Staged
from to_static.tracing.ownership import is_users_function
from to_static.values import StagedArray
from to_static.values.arrays.staged import is_cupys

# NumPy looks for CuPy's arrays inside the sequence that one of these is given.
_TAKE_SEQUENCES = frozenset("column_stack concatenate dstack hstack ravel_multi_index select stack vstack".split())
# Like its ufuncs, these functions of CuPy's take no NumPy array.
_NEVER_MIX = frozenset(
    """array_equal choose clip column_stack concatenate copyto dot inner interp kron outer polyval searchsorted select
    solve stack tensordot vdot where""".split()
)
# These functions of CuPy's only use methods, and so leave a NumPy array to NumPy.
_CALL_THE_METHOD = frozenset(
    """amax amin argmax argmin broadcast_arrays copy diagonal flip fliplr flipud max mean min prod ravel real_if_close
    reshape squeeze std sum swapaxes transpose var""".split()
)
# NumPy gives a Python number for these.
_COUNTS = frozenset("allclose array_equal array_equiv count_nonzero".split())
# These ask nothing of an array that CuPy's cannot answer.
_ONLY_LOOK = frozenset("dtype finfo float64 fromiter iinfo isscalar iterable".split())
# These need the `__index__`, `__round__` or `__hash__` of a NumPy scalar.
_NEED_SCALARS = frozenset("builtins.range builtins.round builtins.hash _operator.index".split())


@dataclass
class Examined:
    """A function to call in the usual way."""

    function: object


def call(function: object, arguments: Arguments, keywords: Keywords) -> object:
    """NotImplemented where CuPy makes no difference."""
    if isinstance(function, Staged) or rewrite.is_local_function(function) or (trace := active_trace()) is None:
        return NotImplemented
    cupy = sys.modules["cupy"]
    if cupy is not None and (function is cupy.asnumpy or function is cupy.get_array_module):
        ours: Any = _as_numpy if function is cupy.asnumpy else _array_module
        return settle(functools.partial(ours, **keywords), *arguments)
    if not trace.placement.has_both_kinds:
        return NotImplemented
    if (twin := _twin_of(cupy, function)) is not None:
        how = functools.partial(_of_cupy, twin)
    elif is_users_function(getattr(function, "__func__", function)) or not follows_cupy():
        return NotImplemented
    elif isinstance(function, types.MethodType) and isinstance(function.__self__, StandIn):
        how = functools.partial(_method, function)
    elif _is_numerical(function):
        how = functools.partial(_of_numpy, function)
    else:
        return _other(function, arguments, keywords)
    return settle(lambda *items: how(items, keywords), *arguments)


def _twin_of(cupy: types.ModuleType, function: object) -> Any:
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None)
    if (twin := numpy_twin(cupy, owner)) is not None:
        return getattr(twin, getattr(function, "__name__", ""), None)
    return numpy_twin(cupy, function)


def _is_numerical(function: object) -> bool:
    is_ufuncs = isinstance(getattr(function, "__self__", function), np.ufunc)
    return is_ufuncs or qualified_name(function).partition(".")[0] in ("numpy", "scipy")


def _usual(function: object, arguments: Arguments, keywords: Keywords) -> functools.partial[object]:
    return functools.partial(traced, Examined(function), *arguments, **keywords)


def _of_cupy(twin: Any, arguments: Arguments, keywords: Keywords) -> object:
    name, given = getattr(twin, "__name__", ""), (*arguments, *keywords.values())
    first = arguments[0] if arguments else None
    if isinstance(first, StagedArray) and not holds_cupys(given) and name in _CALL_THE_METHOD:
        return giving(True, _usual(twin, arguments, keywords))
    if isinstance(twin, np.ufunc):
        require_on_device(arguments)
    elif name in _NEVER_MIX and holds_numpys(given):
        cupy_raises(MIXING)
    return on_device(_usual(twin, arguments, keywords), name in _COUNTS)


def _of_numpy(function: Any, arguments: Arguments, keywords: Keywords) -> object:
    """NumPy hands a call to CuPy's function of the same name, if an argument that it looks at is CuPy's."""
    name, given = getattr(function, "__name__", ""), (*arguments, *keywords.values())
    # The prelude's own conversions stand for those of `fromiter` and `apply_along_axis`, which take CuPy's arrays.
    if holds_cupys(given) and name in ("array", "asarray") and _is_in_prelude():
        return giving(current_trace().placement.gives_numpy is True, _usual(function, arguments, keywords))
    if not holds_cupys(given) or name in _ONLY_LOOK:
        return giving(True, _usual(function, arguments, keywords))
    is_ufuncs = isinstance(getattr(function, "__self__", function), np.ufunc)
    dispatches = (hasattr(function, "_implementation") or "like" in keywords) and has_cupy_twin(function)
    if not (is_ufuncs or dispatches) or not (name in _TAKE_SEQUENCES or any(map(_shows_cupy, given))):
        cupy_raises("an implicit conversion to a NumPy array")
    return _of_cupy(function, arguments, {key: item for key, item in keywords.items() if key != "like"})


def _is_in_prelude() -> bool:
    frame: types.FrameType | None = sys._getframe()
    while frame is not None and not rewrite.is_rewritten(frame.f_code):
        frame = frame.f_back
    return frame is not None and frame.f_globals is vars(prelude)


def _shows_cupy(item: object) -> bool:
    return any(map(_shows_cupy, item.options.values())) if isinstance(item, Choice) else is_cupys(item)


def _method(method: types.MethodType, arguments: Arguments, keywords: Keywords) -> object:
    usual, given = _usual(method, arguments, keywords), (arguments, keywords)
    if not is_cupys(method.__self__):
        if holds_cupys(given) and method.__func__ is not StagedArray.fill:  # type: ignore[attr-defined]
            cupy_raises(MIXING)
        return giving(True, usual)
    if method.__func__ is StagedArray.dot and holds_numpys(given):  # type: ignore[attr-defined]
        cupy_raises(MIXING)
    return usual() if method.__func__ is cupy_methods.get else on_device(usual)


def _other(function: object, arguments: Arguments, keywords: Keywords) -> object:
    """What is made from arrays is of their kind."""
    given = (*arguments, *keywords.values())
    if qualified_name(function) in _NEED_SCALARS and any(map(_shows_cupy, given)):
        cupy_raises(f"`{qualified_name(function).rpartition('.')[2]}` of an array")
    if function is abs and len(given) == 1 and holds_cupys(given):
        return expressions.unary("abs", *given)
    if holds_cupys(given) or holds_numpys(given):
        return giving(not holds_cupys(given), _usual(function, arguments, keywords))
    return NotImplemented


def _as_numpy(a: Any, stream: object = None, order: str = "C", out: object = None, *, blocking: bool = True) -> object:
    if cupy_methods.is_on_device(a) or isinstance(a, Tensor):
        return cupy_methods.get(a.numpy() if isinstance(a, Tensor) else a, stream, order, out)
    result = giving(True, _usual(np.asarray, [a], {"order": order}))
    return result if out is None else cupy_methods.get(result, None, order, out)


def _array_module(*arrays: object) -> types.ModuleType:
    placement = current_trace().placement
    is_cupy = any(map(cupy_methods.is_on_device, arrays)) if placement.has_both_kinds else placement.uses_cupy
    return sys.modules["cupy"] if is_cupy else np
