"""A static function does with CuPy's arrays what CuPy does. One that CuPy cannot run does what NumPy does."""

import copy
import itertools
import math

import numpy as np
import pytest

import to_static as ts
from tests.dy2static import oracle
from to_static.ir.devices import moved

pytestmark = pytest.mark.usefixtures("front_end")

X, TABLE = np.array([1.0, -2.0, 3.0]), np.array([2, 0])
# Each takes the module `cupy`, and X.
AS_IN_CUPY, AS_IN_NUMPY = [], []


def as_in_cupy(function):
    AS_IN_CUPY.append(function)


def as_in_numpy(function):
    AS_IN_NUMPY.append(function)


@as_in_cupy
def a_total_changes_in_place(cp, x):
    total = before = x.sum()
    total += 1
    narrow = x.astype("float32").max()
    narrow *= total
    return before, narrow


@as_in_cupy
def an_element_is_a_view(cp, x):
    first, (_, second, _), copied = x[0], x, x[x.argmax()]
    x[:] = 9
    first += 1
    return first, second, copied


@as_in_cupy
def an_element_of_flat_is_a_copy(cp, x):
    second, elements = x.flat[1], [v for v in x.flat]
    x[:] = 9
    return second, elements


@as_in_cupy
def a_swap_loses_an_element(cp, x):
    x[0], x[1] = x[1], x[0]


@as_in_cupy
def an_element_stays_a_view_through_control_flow(cp, x):
    least = x[0]
    for k in range(int(x[2])):
        if x[k] < least:
            least = x[k]
    least *= 2
    return max(x[0], x[2]), least


@as_in_cupy
def a_python_number_becomes_an_array(cp, x):
    total, kept = 0.0, []
    while total < 5:
        total = total + abs(x[1])
        kept.append(total)
    return total, kept, cp.stack(kept), sum(x)


@as_in_cupy
def a_product_sees_later_writes(cp, x):
    total = 0.0
    for a, b in itertools.product(x, (1, 2)):
        x[0] += 1
        total += a * b
    return total


@as_in_cupy
def classes(cp, x):
    items = x, x[0], x.sum(), x.get(), np.ones(2), cp.ones(2), np.ones(2)[0], np.zeros_like(x)
    items += copy.deepcopy((x, TABLE))
    kinds = np.ndarray, cp.ndarray, float, np.generic
    return [([isinstance(item, kind) for kind in kinds], type(item), np.isscalar(item)) for item in items]


@as_in_cupy
def dispatch(cp, x):
    modules = [cp.get_array_module(*given).__name__ for given in ([x], [x[0]], [TABLE], [1.0], [TABLE, x])]
    return modules, hasattr(x, "get"), hasattr(TABLE, "get"), hasattr(x, "__array_interface__")


@as_in_cupy
def host_arrays_stay_on_the_host(cp, x):
    table, log = np.arange(3) * 2, np.zeros(3)
    for k in range(3):
        log[k] = x[k]
    return x + 1, table, table.sum(), -table[1:], log, log.max(), cp.sum(table), np.fromiter((v for v in x), float)


@as_in_cupy
def each_path_has_its_own_kind(cp, x):
    ys = [np.ones(3) if x[k] > 0 else x.copy() for k in range(2)]
    firsts = [y[0] for y in ys]
    for y in ys:
        y[0] = 7
    return ys, firsts


@as_in_cupy
def a_growing_list_keeps_each_kind(cp, x):
    found = []
    while len(found) < x[2]:
        found.append(x.get() if len(found) % 2 else x * 2)
    return found


@as_in_cupy
def copies_to_and_from_the_host(cp, x):
    here, there, out = x.get(), cp.asarray(TABLE), np.zeros(3)
    first = here[0]
    here[0] = 5
    x.set(here * 2)
    return here, first, x.sum().get(), x.get(out=out) is out, out, cp.asnumpy(x), cp.asnumpy(2.0), there, x[TABLE]


@as_in_cupy
def numbers(cp, x):
    converted = float(x[0]), int(x[1]), x[2].item(), x.tolist(), np.float64(x[0]), math.sqrt(x[2]), f"{x[0]:.1f}"
    return converted, cp.exp(1.0), np.exp(1.0), np.allclose(x, x), cp.count_nonzero(x), x.shape, x @ x, -x[0]


@as_in_cupy
def methods(cp, x):
    cp.add.at(x, cp.asarray(TABLE), 1.0)
    return x.ptp(), cp.ndarray.sum(x), x.device.id, TABLE.device, np.concatenate([x, x]), np.nonzero(x > 0)


@as_in_cupy
def a_handler_sees_that_cupy_refuses(cp, x):
    try:
        return np.asarray(x)
    except TypeError:
        return x.get() * 2


@as_in_numpy
def mixing(cp, x):
    x[0], x[1] = x[1], x[0]
    return np.ones(3) + x


@as_in_numpy
def converting(cp, x):
    first = x[0]
    x[0] = 9
    return np.array([first, x[1]])


@as_in_numpy
def filling(cp, x):
    y = np.zeros(4)
    y[1:] = x
    return y


@as_in_numpy
def hashing(cp, x):
    return {x[0]: 1, x[2]: 2}[3.0] * x


@as_in_numpy
def counting(cp, x):
    return sum(x[k] for k in range(x.argmax())) + [1, 2, 3][x.argmax()] + round(x[0])


@as_in_numpy
def widening_in_place(cp, x):
    count, whole = (x > 0).sum(), x.sum()
    count /= 4
    whole += x
    return count, whole


def kinds(item):
    return [kinds(part) for part in item] if isinstance(item, list | tuple) else type(item)


def on_host(item):
    return [on_host(part) for part in item] if isinstance(item, list | tuple) else moved(item, None)


@pytest.mark.parametrize("function", AS_IN_CUPY, ids=lambda function: function.__name__)
def test_cuda_as_in_cupy(function, cupy):
    got, want = ((version(cupy, x := cupy.asarray(X)), x) for version in (ts.to_static(function), function))
    assert kinds(got) == kinds(want)
    oracle.assert_same(on_host(got), on_host(want), "result")


@pytest.mark.parametrize("function", AS_IN_NUMPY, ids=lambda function: function.__name__)
def test_cuda_as_in_numpy(function, cupy):
    with pytest.raises(TypeError):
        function(cupy, cupy.asarray(X))
    got, want = (ts.to_static(function)(cupy, x := cupy.asarray(X)), x), (function(np, y := X.copy()), y)
    assert all(isinstance(leaf, cupy.ndarray) for leaf in oracle.leaves(got))
    oracle.assert_same(on_host(got), on_host(want), "result")


def test_cuda_a_returned_element_is_a_view(cupy):
    element = ts.to_static(lambda x: x[1])(x := cupy.asarray(X))
    element += 5
    assert x.get().tolist() == [1, 3, 3]


def test_cuda_no_numpy_array_is_cupys(cupy):
    assert ts.to_static(lambda x: isinstance(x, cupy.ndarray))(X) is False


@pytest.mark.parametrize("use", [lambda x: x.data.ptr, lambda x: x.toDlpack(), lambda x: x.__cuda_array_interface__])
def test_cuda_memory_is_not_reached(use, cupy):
    with pytest.raises(ts.ConversionError, match=r"test_cuda_arrays.py:\d+: `ndarray.\w+` is not supported"):
        ts.to_static(use)(x := cupy.asarray(X))
    assert ts.to_static(lambda x: x)(x) is x


def test_cuda_a_copy_is_made_on_the_current_stream(cupy):
    x, stream = cupy.asarray(X), cupy.cuda.Stream()
    with pytest.raises(ts.ConversionError, match="Leave out `stream`"):
        ts.to_static(lambda x: x.get(stream))(x)
    with stream:
        assert ts.to_static(lambda x: x.get())(x).tolist() == X.tolist()


def test_cuda_a_diagonal_is_written_by_its_indices(cupy):
    a = cupy.asarray(np.ones((2, 2)))
    with pytest.raises(ts.ConversionError, match="Index the array itself"):
        ts.to_static(lambda a: cupy.diagonal(a).fill(0))(a)
    ts.to_static(lambda a, i: a.__setitem__((i, i), 0))(a, cupy.asarray(np.arange(2)))
    assert a.get().tolist() == [[0, 1], [1, 0]]
