"""Calls of code that is neither ours nor the user's."""

import collections
import colorsys
import dataclasses
import datetime
import functools
import io
import json
import os
import queue
import random
import statistics
import sys
import tempfile
import threading
import warnings

import numpy as np
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.sparse
import tqdm
from scipy import stats
from scipy.cluster import vq

import to_static as ts
from tests.dy2static.registry import case, rand, scenario

X = np.array([0.5, -1.5, 2.0])


@scenario()
def library_draws_follow_the_global_streams(jit):
    draws = [
        lambda x: x + stats.norm.rvs(size=3),
        lambda x: stats.norm(x[0], 2).rvs(),
        lambda x: stats.gaussian_kde([1.0, 2.0, 4.0]).resample(3),
        lambda x: scipy.sparse.rand(4, 4, 0.5).toarray(),
        lambda x: vq.kmeans2(np.arange(20.0), 3, iter=1, minit="points")[0],
        lambda x: statistics.NormalDist().samples(3),
    ]
    np.random.seed(0), random.seed(0)
    return [(compiled(X), compiled(X)) for compiled in map(jit, draws)], np.random.rand(), random.random()


@scenario()
def fresh_entropy_and_clocks_are_not_frozen(jit):
    draws = [lambda: stats.qmc.LatinHypercube(2).random(3), lambda: os.urandom(16), lambda: datetime.datetime.now()]
    return [np.array_equal(compiled(), compiled()) for compiled in map(jit, draws)]


def _as_generator(seed):
    return seed if isinstance(seed, np.random.Generator) else np.random.default_rng(seed)


@case((np.int64(3),), (np.int64(4),))
def generators_made_inside_are_objects(seed):
    generators = [_as_generator(_as_generator(seed + k)) for k in range(10)]
    return [generator.random() for generator in generators], generators[0].spawn(1)[0].integers(9)


@case((rand(3, 4),))
def shuffles_and_choices_act_on_the_real_object(a):
    np.random.default_rng(0).shuffle(a, axis=1)
    np.random.default_rng(0).standard_normal(out=a[0])
    rng, order = random.Random(1), list(range(5))
    row = rng.choice(a)
    row += 1
    rng.shuffle(order)
    rng.shuffle(a)
    return order


@case((np.array([[4.0, 1], [0, 5]]), np.array([1.0, 2])))
def library_writes_reach_the_array(a, b):
    y = b * 1
    scipy.linalg.solve_triangular(a, y, overwrite_b=True)
    scipy.ndimage.gaussian_filter1d(y, 1.0, output=b)
    return y


@case((X,), (np.array([1.0, np.nan, 0.0]),))
def call_made_only_for_its_exception_stays(a):
    np.asarray_chkfinite(a)
    return a.sum()


@scenario()
def result_of_another_type_compiles_again(jit):
    doubled = jit(lambda a: np.linalg.eigvals(a) * 2)
    return doubled(np.array([[2.0, 0], [0, 1]])), doubled(np.array([[0.0, -1], [1, 0]]))


@case((np.array([[1.0, -2.0], [3.0, 4.0]]),))
def subclasses_made_inside_keep_their_arithmetic(x):
    dense = scipy.sparse.csr_matrix([[1.0, 2.0], [3.0, 4.0]]).todense()
    return np.ma.masked_less(x, 0).mean(), (np.matrix(x) * np.matrix(x)).sum(), (dense * x).sum()


@case((X,), (-X,))
def library_object_made_inside_is_changed_on_one_path(x):
    matrix = scipy.sparse.lil_matrix((3, 3))
    if x[0] > 0:
        matrix.setdiag([1, 2, 3])
    matrix[0, 1] = x[1]
    return matrix.toarray()


@case((rand(40),))
def opaque_objects_work_with_every_construct(x):
    recent, total = collections.deque(maxlen=3), 0
    for value in x:
        recent.append(value)
        if len(recent) == 3 and recent[0] > 0:
            total += sum(recent)
    first, second, third = recent
    x[0], x[1:3] = first, np.tanh(second)
    x += third
    recent.rotate(1)
    labels = [f"{k}: {item:.2f}" for k, item in enumerate(recent)]
    return total, labels, isinstance(first, float), first is None, x[recent.maxlen], [0] * recent.maxlen


@case((np.array([0.2, 0.5, 0.9]),), (np.array([0.7, 0.1, 0.4]),), grad=True)
def plain_python_of_the_standard_library_is_traced(rgb):
    return np.array(colorsys.rgb_to_hsv(*rgb))


@scenario()
def files_and_locks_are_used_in_order(jit):
    lock = threading.Lock()

    @jit
    def log(path, x, i):
        with lock, open(path, "a") as file:
            file.write(json.dumps({"sum": float(x.sum())}))
            print(x[i], file=file)
        with open(path) as file:
            return [line.strip() for line in file]

    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "log")
        try:
            log(path, X, np.int64(7))
        except IndexError:
            return log(path, X, np.int64(1)), lock.locked()


@scenario()
def objects_of_the_caller_are_the_real_ones(jit):
    waiting, text, curve = queue.Queue(), io.StringIO(), np.polynomial.Polynomial([1.0, 2.0])
    spline, history = scipy.interpolate.CubicSpline([0, 1, 2], [1, 0, 3]), collections.deque(maxlen=5)

    @jit
    def step(x):
        before = waiting.unfinished_tasks
        waiting.put(x.sum())
        history.append(x * 2)
        text.write("x")
        return before, waiting.unfinished_tasks, text.tell(), curve(x) + spline(x), len(history)

    first = step(X)
    curve.coef[0] = 5
    return first, step(X), list(history), waiting.get()


@scenario()
def list_of_the_caller_is_read_again_after_a_call(jit):
    import heapq

    @jit
    def push(heap, x):
        heapq.heappush(heap, x[0])
        return heap[0], len(heap)

    heap = [1.0]
    return push(heap, X), push(heap, -X), heap


@functools.cache
def _fibonacci(n):
    return n if n < 2 else _fibonacci(n - 1) + _fibonacci(n - 2)


@case((X,), grad=True)
def memoized_recursion_is_quick(x):
    return x * (_fibonacci(60) % 7)


@scenario()
def caches_are_the_ones_that_python_uses(jit):
    @functools.lru_cache
    def settings():
        return {"rate": 0.1}

    @functools.cache
    def projection(n):
        print("drawing")
        return np.random.rand(n)

    @functools.cache
    def counter(name):
        return np.zeros(1)

    @jit
    def step(x, k):
        counter("steps")[0] += 1
        counter(k)[0] += 1
        return x @ projection(3) * settings()["rate"]

    np.random.seed(0)
    settings()["rate"] = 0.5
    seen = [step(X, np.int64(1)), step(X, np.int64(1))]
    settings.cache_clear()
    return seen, step(X, np.int64(2)), counter("steps"), counter(np.int64(1))


def _warn_about_the_caller():
    warnings.warn("deprecated", DeprecationWarning, stacklevel=2)


@scenario()
def warnings_name_the_users_lines(jit):
    def solve(x):
        if x[0] > 0:
            warnings.warn("did not converge")
        _warn_about_the_caller()
        warnings.warn("about the call", stacklevel=2)

    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        jit(solve)(X)
    return [(str(each.message), each.filename, each.lineno) for each in seen]


@dataclasses.dataclass
class Pair:
    first: object
    second: object = None


@case((X,))
def dataclass_helpers_recurse(x):
    nested = Pair(Pair(x[0], [Pair(x)]), {"k": Pair(1)})
    return dataclasses.asdict(nested), dataclasses.astuple(nested), dataclasses.asdict(nested, dict_factory=list)


@case((X,), (np.float64("nan"),))
def containers_take_an_object_to_equal_itself(x):
    pair = Pair(x)
    return bool(pair == pair), [x] == [x], x in [x], {"k": x} == {"k": x}, (x, 1).count(x) if np.ndim(x) == 0 else 0


@case((X,))
def structures_of_the_interpreter_are_read(x):
    return x + sys.float_info.epsilon if sys.version_info >= (3, 8) else sys.version_info[0]


@case((X,))
def built_ins_take_their_keywords(x):
    return round(x[0], ndigits=1), int("11", base=2), pow(base=x[2], exp=2), collections.defaultdict(int, a=1)["a"]


def _in_python(x):
    x[0] = eval("7")
    return x[1:] * 2, len(x)


@case((X,))
def callback_gives_a_result_of_a_known_form(x):
    doubled, count = ts.callback(_in_python, (x, 0), x)
    return doubled.sum() + count + x[0], ts.callback(print, None, "in order")


@scenario()
def cache_is_cleared_inside(jit):
    setting = [1]

    @functools.cache
    def remembered():
        return setting[0]

    @jit
    def refresh():
        before = remembered()
        setting[0] += 1
        remembered.cache_clear()
        return before, remembered()

    return refresh(), refresh()


@case((X,))
def installed_package_that_cannot_be_traced_runs_on_the_host(x):
    return sum(x[k] for k in tqdm.tqdm(range(3), disable=True))


@case((X,), (-X,))
def text_made_by_the_run_is_taken_apart(x):
    return f"{x[0]}".split("."), len(str(x[1])), int(f"{int(x[2])}"), collections.Counter(int(v) for v in x)[0]


@scenario()
def moving_average_over_a_deque(jit):
    window = collections.deque(maxlen=2)

    @jit
    def smooth(x):
        window.append(x.copy())
        window[0] += 1
        return np.mean(window, axis=0)

    return [smooth(X * k) for k in range(3)]


@case((X,), (-X,))
def call_that_gives_text_raises_in_its_place(x):
    letter = chr(int(x[2]) * 40)
    x += 1
    return letter
