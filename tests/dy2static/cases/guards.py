"""Whatever a trace read is read again by the next call, and whatever it wrote goes back, and nothing more."""

import abc
import collections
import copy
import dataclasses
import enum
import logging
import threading
import types
from unittest import mock

import numpy as np

from tests.dy2static.registry import case, scenario

UP, DOWN = np.ones(2), -np.ones(2)


@scenario()
def code_is_replaced(jit):
    def shifted(x):
        return x + 1

    compiled = jit(shifted)
    first = compiled(UP)
    shifted.__code__ = (lambda x: x + 2).__code__
    return first, compiled(UP)


@scenario()
def built_in_is_patched(jit):
    compiled = jit(lambda x: divmod(x[0], 2))
    first = compiled(UP)
    with mock.patch("builtins.divmod", lambda a, b: "patched"):
        return first, compiled(UP)


@dataclasses.dataclass(order=True, unsafe_hash=True)
class Point:
    x: float


@scenario()
def objects_are_compared_by_their_fields(jit):
    a, b = Point(1.0), Point(1.0)
    compiled = jit(lambda: (a in [b], [a] == [b], [b].count(a), sorted([a, b])[0] is a, a in {Point(1.0): 0}))
    first = compiled()
    a.x = 4.0
    return first, compiled()


class Length(float):
    pass


class Labelled(tuple):
    pass


@scenario()
def equal_values_differ_in_their_details(jit):
    metre, kilometre, first, second = Length(1), Length(1), Labelled([1]), Labelled([1])
    metre.unit, kilometre.unit, first.unit, second.unit = 1.0, 1000.0, "m", "km"
    shrunk = set(range(100))
    shrunk -= set(range(95))
    calls = [
        (lambda d: d["k"], collections.defaultdict(lambda: 1.0), collections.defaultdict(lambda: 2.0)),
        (lambda q: q.unit, metre, kilometre, first, second),
        (lambda s: np.array(sorted(s)), {1, 2}, {1.0, 2.0}, frozenset({1}), frozenset({1.0})),
        (lambda s: [k for k in s], set(range(95, 100)), shrunk),
        (lambda r: r.stop, range(0, 3, 2), range(0, 4, 2)),
        (lambda d: list(d), {(1, 2): 0}, {(1.0, 2.0): 0}),
    ]
    return [list(map(jit(function), arguments)) for function, *arguments in calls]


@scenario()
def objects_reached_by_other_routes_are_followed(jit):
    class Preset(enum.Enum):
        A = [1.0]

    class Key:
        weight = 1.0

    key, logger = Key(), logging.getLogger("guarded")
    table = {key: 0}
    compiled = jit(lambda: (Preset.A.value[0], [k.weight for k in table], logging.getLogger("guarded").level))
    logger.setLevel(0)
    first = compiled()
    Preset.A.value[0], key.weight = 3.0, 2.0
    logger.setLevel(10)
    return first, compiled()


@scenario()
def classes_are_changed_inside_and_between_calls(jit):
    class Base:
        steps = 0

        def __call__(self, x):
            return x + 1

    class Child(Base):
        pass

    model = Child()

    @jit
    def step(x):
        Base.steps += 1
        if x[0] > 0:
            Child.steps = 100
        return Child.steps, model.steps, Child().steps, model(x), bool(model)

    seen = [step(DOWN), step(DOWN), step(UP)]
    Child.__call__, Base.__bool__ = (lambda self, x: x + 100), (lambda self: False)
    return seen, step(DOWN)


class Result:
    converged = False


@case((UP,), (DOWN,))
def attribute_set_on_one_path_falls_back(x):
    result = Result()
    if x[0] > 0:
        result.converged, result.steps = True, 4
    a, b = types.SimpleNamespace(k=1.0), types.SimpleNamespace(k=2.0)
    return result.converged, getattr(result, "steps", 0), hasattr(result, "steps"), (a if x[0] > 0 else b).k


@scenario()
def attributes_are_set_and_deleted_only_where_python_does(jit):
    class Local(threading.local):
        calls = 0

    @jit
    def change(result, local, x):
        local.calls += 1
        if x[0] > 0:
            result.converged = False
            result.note = 1
        if x[1] > 0:
            del result.note
        return result.converged, getattr(result, "note", None)

    local, seen = Local(), []
    for x in ([1.0, -1.0], [-1.0, -1.0], [1.0, 1.0]):
        seen += [change(result := Result(), local, np.array(x)), vars(result)]
    return seen, local.calls


@scenario()
def change_that_is_undone_after_a_host_call_goes_back(jit):
    @jit
    def visit(state, stack):
        state.converged = True
        stack.append(len(stack))
        print("inside")
        state.converged = False
        stack.pop()

    state, stack = types.SimpleNamespace(converged=False), [0]
    visit(state, stack)
    return vars(state), stack


@scenario()
def only_the_written_items_go_back(jit):
    slots, table, state = [0, 0, 0], {"a": 0, "b": 0}, types.SimpleNamespace(best=0)

    class OtherThread:
        """It acts in the middle of the call, as another thread might."""

        def write(self, text):
            slots[2], table["b"], table["c"], state.best = 7, 8, 9, 10

    @jit
    def work(x, k, gate):
        print(end="", file=gate)
        slots[k], table["a"] = int(x.sum()), x[0]
        if x[0] < 0:
            state.best = 1

    work(UP, np.int64(1), OtherThread())
    return slots, sorted(table.items()), state.best


@case((np.ones((15, 20)),), (np.ones((12, 20)),))
def table_follows_a_second_size(x):
    table = np.zeros(len(x) + 1)
    for i in range(len(x)):
        for j in range(20):
            table[i + 1] += x[i, j]
    return table


@scenario()
def lambda_inside_a_comprehension_inside_a_lambda(jit):
    squares = lambda rows: np.mean([jit(lambda v: v * v)(row) for row in rows], axis=0)
    return squares(np.array([[1.0, 2.0], [3.0, 4.0]]))


@scenario()
def code_behind_descriptors_and_bases_is_replaced(jit):
    class First:
        size = property(lambda self: 1)
        shift = staticmethod(lambda x: x + 1)

    class Second:
        size, shift = 7, staticmethod(abs)

    class Model(First):
        pass

    class Marked(abc.ABC):
        pass

    compiled = jit(lambda x: (Model().shift(x), Model().size, isinstance(Model(), Marked)))
    seen = [compiled(UP)]
    First.size.fget.__code__, First.shift.__code__ = (lambda self: 5).__code__, (lambda x: x + 2).__code__
    seen.append(compiled(UP))
    Model.__bases__ = (Second,)
    seen.append(compiled(UP))
    Marked.register(Model)
    return seen, compiled(UP)


@scenario()
def text_shows_things_as_they_were_when_it_was_made(jit):
    class Shown:
        value = 1

        def __str__(self):
            return f"{self.value}{unit}"

    def describe(shown):
        texts = f"{shown}", str(Shown()), f"{Shown()}", str(np.array([1 / 3]))
        shown.value = 2
        return texts

    unit, compiled = "m", jit(describe)
    first, unit = compiled(Shown()), "km"
    with np.printoptions(precision=2):
        return first, compiled(Shown())


@scenario()
def copy_sees_a_new_attribute(jit):
    result = Result()
    compiled = jit(lambda: vars(copy.copy(result)))
    first, result.steps = compiled(), 2
    return first, compiled()


TWO = Length(2)


class Axis(enum.IntEnum):
    SECOND = 1


@case((UP,))
def subclasses_of_numbers_are_operands(x):
    return x.astype("f4") * TWO, float(x[0]) * TWO, x * Axis.SECOND, x.__class__ is np.ndarray


@scenario()
def returned_object_has_only_the_attributes_that_were_set(jit):
    @jit
    def iterate(count):
        result = Result()
        for _ in range(count):
            result.converged = True
        return result

    return [vars(iterate(np.int64(count))) for count in (0, 2)]


@case((UP, collections.Counter(a=2)), (DOWN, collections.Counter(a=2)))
def counter_keeps_its_counts_through_a_branch(x, tally):
    if x[0] > 0:
        tally["a"] += 1
    return tally["a"]


@case((UP, np.int64(2), [0.5]), (DOWN, np.int64(0), [0.5]))
def largest_of_a_growing_list_is_a_number(x, count, given):
    for value in x[:count]:
        given.insert(0, np.sin(value))
    return np.cos(max(given))


@case((UP, types.SimpleNamespace()), (DOWN, types.SimpleNamespace()))
def new_attribute_is_set_on_each_of_two_paths(x, state):
    if x[0] > 0:
        state.sign = 1
    else:
        state.sign = -1
    return state.sign
