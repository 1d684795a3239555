"""Classes that are defined inside a static function, and what leaves it of them."""

import abc
import collections
import dataclasses
import enum
import functools
import typing

import numpy as np

from tests.dy2static.registry import case, rand, scenario

VECTORS = (rand(5),), (rand(5, seed=1),), (rand(8, seed=2),)
UP = np.array([1.0, -2.0, 3.0])
gain = 3.0
Item = typing.TypeVar("Item")


@case(*VECTORS, grad=True)
def methods_close_over_variables(x):
    calls, decay = 0, np.tanh(x[0])

    class Average:
        """Forgets."""

        start = x.sum()

        def __init__(self, weight=decay):
            self.__weight, self.value = weight, self.start

        def add(self, item):
            nonlocal calls
            calls += 1
            self.value = self.__weight * self.value + item * decay

        @property
        def doubled(self):
            return 2 * self.value

        @doubled.setter
        def doubled(self, new):
            self.value = new / 2

        @staticmethod
        def half(item):
            return item / 2

        @classmethod
        def fast(cls):
            return cls(cls.half(decay))

    slow, fast = Average(), Average.fast()
    for item in x:
        decay *= 0.9
        if item > 0:
            slow.add(item)
        else:
            fast.add(item)
    fast.doubled += 1
    return slow.doubled, fast.value, calls, Average.__doc__, Average.__qualname__, list(vars(slow))


@case(*VECTORS, grad=True)
def class_attributes_change(x):
    class Base:
        made, total, seen = 0, 0.0, []

        def __init__(self, item):
            Base.made += 1
            type(self).total += item
            self.seen.append(item)

    class Child(Base):
        def __init__(self, item):
            super().__init__(item * item)

    for item in x:
        if item > 0:
            Child(item)
        else:
            Base(item)
    return Base.made, Base.total, Child.total, sum(Child.seen), Child(1.0).made


@case(*VECTORS)
def the_body_has_a_scope_of_its_own(x):
    scale, size = 2.0, len(x)

    class Settings:
        gain = gain * 2
        scale = 5.0
        squares = [k * size for k in range(int(scale))]
        if x[0] > 0:
            sign = 1
        else:
            sign = -1
        for power in range(3):
            scale += power
        del power
        try:
            int("x")
        except ValueError as error:
            problem = type(error).__name__

        def outer(self):
            return scale, gain

        class Inner:
            depth = size

    names = [hasattr(Settings, name) for name in ("power", "error", "scale")]
    inner = Settings.Inner.depth, Settings.Inner.__qualname__
    return Settings.gain, Settings.scale, Settings.squares, Settings.sign, Settings().outer(), names, inner


@case(*VECTORS, grad=True)
def dataclasses_and_named_tuples(x):
    @dataclasses.dataclass
    class Body:
        place: float
        speed: float | None = x[1]
        path: list[float] = dataclasses.field(default_factory=lambda: [x[2]])
        drag: typing.ClassVar[float] = 0.9
        push: dataclasses.InitVar[float] = 0.0

        def __post_init__(self, push):
            self.speed += push

    @dataclasses.dataclass(frozen=True, order=True, slots=True)
    class Mark:
        height: float
        step: int = 0

    class Span(typing.NamedTuple):
        low: float
        high: float = x.max()

        def width(self):
            return self.high - self.low

    Pair = collections.namedtuple("Pair", ["first", "second"], defaults=[1])
    body, best, span = Body(x[0], push=0.5), Mark(-np.inf), Span(x[0])
    for step, force in enumerate(x):
        body.speed = body.drag * body.speed + force
        body.place += body.speed
        body.path.append(body.place)
        best = max(best, Mark(body.place, step))
        span = span._replace(low=min(span.low, force))
    names = [field.name for field in dataclasses.fields(Body)]
    return sum(body.path), dataclasses.astuple(best), span.width(), tuple(Pair(x[0])), len(names)


@case(*VECTORS, grad=True)
def operators_and_protocols(x):
    class Shape(abc.ABC, typing.Generic[Item]):
        @abc.abstractmethod
        def area(self): ...

    class Positive:
        def __set_name__(self, owner, name):
            self.name = "_" + name

        def __get__(self, instance, owner):
            return getattr(instance, self.name)

        def __set__(self, instance, value):
            setattr(instance, self.name, abs(value))

    def sized(cls):
        cls.corners, cls.__len__ = 4, lambda self: self.corners
        return cls

    @sized
    class Square(Shape[float]):
        side = Positive()

        def __init__(self, side):
            self.side = side

        def __add__(self, other):
            return Square(self.side - other.side)

        @functools.cached_property
        def diagonal(self):
            return self.side * 2**0.5

        def area(self):
            return self.side**2

    total = Square(0.0)
    for item in x:
        total = total + Square(item)
    try:
        Shape()
    except TypeError:
        return total.area() + total.diagonal, len(total), isinstance(total, Shape)


@case(*VECTORS, grad=True)
def exceptions_and_enums(x):
    class TooLarge(ValueError):
        def __init__(self, excess):
            super().__init__("too large")
            self.excess = excess

    class Mood(enum.Enum):
        CALM = enum.auto()
        WILD = enum.auto()

    total, mood = 0.0, Mood.CALM
    for item in x:
        try:
            if item > 0.3:
                raise TooLarge(item - 0.3)
            total += item * mood.value
        except TooLarge as error:
            total, mood = total - error.excess, Mood.WILD
    return total, mood is Mood.WILD, len(Mood)


@case(*VECTORS, grad=True)
def a_class_in_each_trip(x):
    total = 0.0
    for item in x:

        class Term:
            weight = np.sin(item)

            def of(self, other):
                return self.weight * other + item

        total = Term().of(total)
    return total


@case(*VECTORS)
def instances_are_printed(x):
    unit = "m"

    @dataclasses.dataclass
    class Point:
        east: float

    class Length:
        def __init__(self, value):
            self.value = value

        def __repr__(self):
            return f"{self.value:.2f} {unit}"

    print(Point(x[0]), Length(x[1]))
    unit = "km"
    print([Length(x[2])], f"{Point(x[1])}")


@scenario()
def instances_leave_with_a_class_of_their_own(jit):
    offset = 10

    @jit
    def fit(x):
        mean, uses = x.mean(), 0

        class Model:
            __slots__ = ("slope",)
            made = 0

            def predict(self, t, by=x[0]):
                nonlocal uses
                uses += 1
                return self.slope * t + mean + offset + by, uses

        class Steep(Model):
            __slots__ = ("extra",)

            def __init__(self, slope):
                Model.made += 1
                self.slope, self.extra = 2 * slope, None

            def predict(self, t):
                return super().predict(t + 1)

        @dataclasses.dataclass(frozen=True)
        class Report:
            worst: float
            spread: float = x.std()

        class Row(typing.NamedTuple):
            value: float

        model = Steep(x[-1])
        return model, model, Report(x.min()), [Row(item) for item in x if item > 0], Row

    (model, same, report, rows, Row), (other, _, again, *_) = fit(UP), fit(UP)
    offset = 20
    answers = model.predict(1.0), model.predict(2.0), other.predict(1.0), model.made, model is same
    classes = type(model) is type(other), report == again, report == type(report)(-2.0), type(rows[1]) is Row
    return answers, classes, repr(report), repr(rows), type(report).__doc__


@scenario()
def enums_and_exceptions_leave(jit):
    @jit
    def judge(x):
        class Sign(enum.Enum):
            UP, DOWN = 1, -1

            def flipped(self):
                return Sign(-self.value)

        class Empty(Exception):
            def hint(self):
                return x.sum()

        if not x.any():
            raise Empty("all zero")
        return Sign.UP if x[0] > 0 else Sign.DOWN, {Sign.UP: x.max(), Sign.DOWN: x.min()}

    sign, extremes = judge(-UP)
    try:
        judge(UP * 0)
    except Exception as error:
        return sign.name, extremes[sign.flipped()], type(error).__qualname__, error.args, error.hint()


class Interned:
    def __new__(cls, value):
        if value < 0:
            return -value
        self = super().__new__(cls)
        self.value = value
        return self


class Counted(Interned):
    def __init__(self, value):
        self.value += 1


class Steps:
    def __new__(cls, *bounds):
        return range(*bounds)


@case(*VECTORS, grad=True)
def new_without_init(x):
    total = 0.0
    for i in Steps(len(x)):
        for made in (Interned(x[i]), Counted(x[i])):
            total += made.value if isinstance(made, Interned) else made * made
    return total
