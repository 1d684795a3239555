"""Classes and functions that random programs use. Each program gets its own copy of the text of those it names."""

import collections
import contextlib
import dataclasses

import numpy as np

HISTORY = []
Pair = collections.namedtuple("Pair", "first second")


class Box:
    rate, flag, mode, made = 0.5, True, "fast", 0

    def __init__(self, total):
        self.total, self.count, self.data = total, 0, np.ones(3)

    @property
    def double(self):
        return self.total * 2

    @double.setter
    def double(self, value):
        self.total = value / 2

    def scaled(self, z):
        return z * self.rate

    def add(self, z):
        if z > 0.01237:
            self.count += 1
            self.total = np.sin(self.total + z)
        return self.total

    def __call__(self, z):
        return z - self.total

    @staticmethod
    def half(z):
        return z / 2

    @classmethod
    def tick(cls):
        cls.made += 1


class Child(Box):
    mode = "slow"

    def scaled(self, z):
        return super().scaled(z) + 1


class Slotted:
    __slots__ = ("value",)

    def __init__(self):
        self.value = 0.5


@dataclasses.dataclass
class Point:
    u: float
    w: np.ndarray
    label: str = "point"

    def norm(self):
        return np.sqrt(1 + self.u * self.u)

    def __add__(self, other):
        return Point(self.u + other.u, self.w + other.w)


class Failure(Exception):
    def __init__(self, value):
        super().__init__("failed")
        self.value = value


class Worse(Failure):
    pass


class Scope:
    def __init__(self, owner, kinds):
        self.owner, self.kinds = owner, kinds

    def __enter__(self):
        self.owner.count += 1
        return 2

    def __exit__(self, kind, error, traceback):
        print("exit", kind is None)
        return isinstance(error, self.kinds)


@contextlib.contextmanager
def managed(owner):
    owner.count += 1
    try:
        yield
    except (IndexError, Failure):
        owner.total = -1.0
    finally:
        owner.count += 10


def checked(z):
    if z < 0.01237:
        raise Failure(z * 2)
    return np.sin(z)


def outer(z):
    try:
        return checked(z) + checked(z - 0.5)
    finally:
        print("outer")


def make_counter(total):
    def count(z):
        nonlocal total
        total = np.sin(total + z)
        return total

    return count


def twice(function):
    return lambda z: function(function(z))


def blend(z, *, w):
    return z * 0.25 + np.sin(w)


def shrink(z):
    while (z * z).sum() > 0.71233:
        z = z * 0.5
    return z


def defaulted(z, factor=0.5):
    return z * factor


def note(z):
    HISTORY.append(np.cos(z))


def halve(z):
    z *= 0.5
