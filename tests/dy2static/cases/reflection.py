"""Code that asks what its functions and arrays are, as libraries do before they compute."""

import dataclasses
import functools
import inspect
import operator
import threading

import numpy as np
import pytest

from tests.dy2static.registry import case, rand, scenario

VECTORS = (rand(4),), (rand(6, seed=1),)
UP = np.array([1.0, 2.0, 4.0])


def scale(x: np.ndarray, factor: float = 2.0, *rest, shift=0.5, **options):
    return x * factor + shift


@functools.wraps(scale)
def logged(*arguments, **keywords):
    return scale(*arguments, **keywords)


@dataclasses.dataclass
class Model:
    rate: float = 0.5

    def __call__(self, x, t=0):
        return x * self.rate + t


MODEL = Model()


@case(*VECTORS, grad=True)
def signatures_of_every_kind_of_callable(x):
    def local(y, by=x[0]):
        return y * by

    total = 0.0
    for function in (scale, logged, functools.partial(scale, shift=x[1]), MODEL, MODEL.__call__, Model, local):
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.default is not inspect.Parameter.empty:
                total += parameter.default * len(name)
            total += parameter.kind == parameter.KEYWORD_ONLY or parameter.annotation is float
    return total, len(inspect.getfullargspec(scale).args), "axis" in inspect.signature(np.sum).parameters


@case(*VECTORS, grad=True)
def arguments_are_bound(x):
    bound = inspect.signature(scale).bind(x, shift=x[0])
    bound.apply_defaults()
    if x[1] > 0:
        bound.arguments["factor"] = x[2]
    try:
        inspect.signature(scale).bind()
    except TypeError:
        return scale(*bound.args, **bound.kwargs)


@case(*VECTORS)
def kinds_of_callables(x):
    tests = inspect.isfunction, inspect.ismethod, inspect.isclass, inspect.isgeneratorfunction
    things = scale, MODEL.__call__, Model, x, lambda: 1
    return np.ones([2 for thing in things for test in tests if test(thing)]), str(inspect.signature(scale))


@case(*VECTORS)
def a_signature_leaves(x):
    return inspect.signature(lambda y, by=x[0]: y)


@scenario()
def a_signature_changes(jit):
    def model(x, factor=2.0):
        return x * factor

    @jit
    def run(x):
        parameters = inspect.signature(model).parameters
        return x * parameters["factor"].default if "factor" in parameters else x

    results = [run(UP)]
    model.__defaults__ = (3.0,)
    results.append(run(UP))
    model.__code__ = (lambda x, other: x).__code__
    return [*results, run(UP)]


@case(*VECTORS, grad=True)
def flags_before_a_write(x):
    y, wide = x.copy(), np.broadcast_to(x, (2, len(x)))
    for array in (y, wide):
        if array.flags.writeable:
            array[0] = 0
    return y, wide * 1, y.flags["C_CONTIGUOUS"], y[::2].flags.c_contiguous


@case(*VECTORS)
def arrays_take_no_attributes(x):
    refusals = 0
    for item in (2 * x, x, x[0], x.sum() > 0, float(x[0])):
        try:
            item.name = "double"
        except AttributeError:
            refusals += 1
    return refusals


@case(*VECTORS, grad=True)
def operator_functions_with_effects(x):
    items = [0, 1.0, 2.0]
    operator.setitem(items, 0, operator.truth(x.sum()))
    operator.setitem(items, 1, operator.call(scale, x[0], shift=x[1]))
    operator.delitem(items, 2)
    return operator.iconcat(items, [x[2]]), operator.concat(items, [x[3]])


@scenario()
def a_default_for_each_thread(jit):
    state, results = threading.local(), []

    @jit
    def configured(x):
        if not hasattr(state, "factor"):
            state.factor = 2.0
        return x * state.factor

    results += [configured(UP), configured(UP)]
    state.factor = 3.0
    thread = threading.Thread(target=lambda: results.append(configured(UP)))
    thread.start()
    thread.join()
    return [*results, configured(UP)]


@scenario()
def a_librarys_test_of_a_type_is_known(jit):
    sparse = pytest.importorskip("scipy.sparse")
    return jit(lambda x: np.add(*[a for a in (x, 2 * x) if not sparse.issparse(a) and not np.isscalar(a)]))(UP)
