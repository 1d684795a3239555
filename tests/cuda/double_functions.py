"""The stand-in's operators, ufuncs and functions, by CuPy 14's rules: no scalars, and no operands from the host."""

import numpy as np

from tests.cuda import double
from tests.cuda.double import cupy, ndarray
from to_static.numpy_api.arithmetic import UFUNCS


def _from_device(item):
    if isinstance(item, list | tuple):
        return type(item)(map(_from_device, item))
    if isinstance(item, np.ndarray):
        raise TypeError(f"Unsupported type {type(item)}")
    item = item.__cupy_get_ndarray__() if hasattr(item, "__cupy_get_ndarray__") else item
    double._require_here([item] * isinstance(item, ndarray))
    return item._host if isinstance(item, ndarray) else item


def _on_device(function):
    def call(*arguments, **keywords):
        result = function(*_from_device(arguments), **{name: _from_device(x) for name, x in keywords.items()})
        for item in (*arguments, *keywords.values()):
            if isinstance(item, ndarray) and item._host is result:
                return item
        return result if result is None else tuple(map(_new, result)) if isinstance(result, tuple) else _new(result)

    return call


def _new(result):
    return double._computed(np.asarray(result), [])


class ufunc:
    __module__ = "cupy"

    def __init__(self, twin):
        self.twin = twin

    def __call__(self, *arguments, **keywords):
        for item in arguments:
            if hasattr(item, "__cupy_override_elementwise_kernel__"):
                return item.__cupy_override_elementwise_kernel__(self, *arguments, **keywords)
        if any(isinstance(item, list | tuple) for item in arguments):
            raise TypeError("Unsupported type <class 'list'>")
        return _on_device(self.twin)(*arguments, **keywords)

    def at(self, *arguments):
        return _on_device(self.twin.at)(*arguments)


def _array_ufunc(self, function, method, *inputs, out=(None,), **options):
    if not all(np.isscalar(x) or isinstance(x, np.ndarray) or hasattr(x, "__cuda_array_interface__") for x in inputs):
        return NotImplemented
    options |= {} if out[0] is None else {"out": out[0]}
    return getattr(getattr(cupy, function.__name__), method)(*inputs, **options)


def _array_function(self, function, types, arguments, keywords):
    if function is np.shape:
        return self.shape
    if function is np.may_share_memory:
        return function(*_from_device(arguments))
    twin = vars(cupy).get(function.__name__)
    is_handled = twin is not None and all(issubclass(cls, ndarray | np.ndarray) for cls in types)
    return twin(*arguments, **keywords) if is_handled else NotImplemented


def _define_operator(name, function):
    def forward(self, *other):
        leaves_it = other and not isinstance(other[0], ndarray) and getattr(other[0], "__array_ufunc__", 0) is None
        return NotImplemented if leaves_it else function(self, *other)

    setattr(ndarray, f"__{name}__", forward)
    if function.nin == 2 and name not in ("lt", "le", "gt", "ge", "eq", "ne"):
        setattr(ndarray, f"__r{name}__", lambda self, other: function(other, self))
    if function.nin == 2 and name not in ("lt", "le", "gt", "ge", "eq", "ne", "matmul"):
        setattr(ndarray, f"__i{name}__", lambda self, other: getattr(cupy, function.__name__)(self, other, self))


def _set(self, arr, stream=None):
    if not isinstance(arr, np.ndarray) or arr.dtype != self.dtype:
        raise TypeError("Only a numpy.ndarray of the same dtype can be set to cupy.ndarray")
    self._host[...] = arr


def _method(name):
    return lambda self, *arguments, **keywords: _on_device(getattr(np, name))(self, *arguments, **keywords)


def _by_method(name):
    return lambda a, *arguments, **keywords: getattr(a, name)(*arguments, **keywords)


_FUNCTIONS = """allclose arange array clip concatenate count_nonzero diagonal dot full isclose nonzero ones
    ones_like sort stack where zeros_like""".split()
_ONLY_IN_NUMPY = "ctypes getfield resize setfield setflags to_device".split()
_REDUCTIONS = "all any argmax max mean min ptp sum".split()

vars(cupy).update({name: ufunc(f) for name, f in vars(np).items() if isinstance(f, np.ufunc) and not f.signature})
vars(cupy).update({name: _on_device(getattr(np, name)) for name in _FUNCTIONS})
vars(cupy).update({name: _by_method(name) for name in _REDUCTIONS})
cupy.asnumpy = lambda a: a.get() if isinstance(a, ndarray) else np.asarray(a)
cupy.get_array_module = lambda *arrays: cupy if any(isinstance(x, ndarray) for x in arrays) else np
for _name, _member in {
    **{name: _method(name) for name in (*_REDUCTIONS, "dot")},
    "__array_ufunc__": _array_ufunc,
    "__array_function__": _array_function,
    "__iter__": lambda self: (self[k] for k in range(len(self))),
    "__format__": lambda self, spec: format(self.get(), spec),
    "__deepcopy__": lambda self, memo: self.copy(),
    "__hash__": None,
    "T": property(ndarray.transpose),
    "flat": property(lambda self: self.copy().ravel()),
    "ravel": lambda self: self.reshape(-1),
    "set": _set,
    "tolist": lambda self: self.get().tolist(),
    "toDlpack": ndarray.__dlpack__,
}.items():
    setattr(ndarray, _name, _member)
for _name, _function in {**UFUNCS, "divmod": np.divmod}.items():
    _define_operator(_name, _function)
# The tracer asks the class what it has.
for _name in set(dir(np.ndarray)) - {*dir(ndarray), *_ONLY_IN_NUMPY}:
    if not _name.startswith("_"):
        setattr(ndarray, _name, NotImplemented)
