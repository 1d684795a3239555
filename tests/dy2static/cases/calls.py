"""Control flow reached through calls, classes, scopes and other Python constructs."""

import contextlib
import functools

import numpy as np

from tests.dy2static.registry import case, rand

UP = np.array([0.6, 1.4, 2.3])
DOWN = np.array([-0.8, -1.7, 0.4])
FLAT = np.array([-0.3, 0.1, -0.15])
THREE = (UP,), (DOWN,), (FLAT,)
COUNTED = (UP, np.array(3)), (UP, np.array(0)), (DOWN, np.array(1)), (FLAT, np.array(5))


def shrink(x, limit=1.0):
    while np.abs(x).max() > limit:
        x = x * 0.7
    return x


def fold(x):
    if x.sum() < 0:
        return -shrink(x)
    return shrink(x * x, 2.0)


@case(*COUNTED, grad=True)
def callees_have_their_own_control_flow(x, n):
    for _ in range(n):
        x = fold(x) - 0.45
    return fold(x) if fold(-x).sum() > 0.9 else x


def make_limiter(limit):
    def limiter(x):
        if x.max() > limit:
            return x * limit / x.max()
        return x

    return limiter


@case(*THREE, grad=True)
def closures_share_code_but_not_cells(x):
    tight, loose, own = make_limiter(0.2), make_limiter(2.0), make_limiter(x.mean() + 0.95)
    return tight(x), loose(x), own(x)


@case(*COUNTED, grad=True)
def nonlocal_is_updated_from_inside_a_loop(x, n):
    total, accepted = np.zeros_like(x), 0

    def accept(value):
        nonlocal total, accepted
        if value.sum() > 0:
            total = total + value
            accepted += 1

    for i in range(n):
        accept(np.cos(x * (i + 1)))
    return (total + 1) * x, accepted


@case(*COUNTED, grad=True)
def closures_bind_late(x, n):
    def doubled():
        return x * 2

    late = [lambda: x * k for k in (1, 2, 3)]
    early = [lambda k=k: x * k for k in (1, 2, 3)]
    for _ in range(n):
        x = np.sin(doubled())
    if x.sum() > 0:
        x = x + 1
    return doubled(), late[0](), early[0]()


RISE, FALL = lambda x: x * x if x.sum() > 0 else x, lambda x: -x if x.sum() > 0 else np.sin(x)


@case((UP,), (DOWN,), grad=True)
def lambdas_that_share_a_source_line(x):
    apply = lambda f, value: f(value) if value[0] > 0 or value[2] > 1 else f(-value) + f(value)
    return apply(RISE, x), apply(FALL, x)


def blend(x, /, gain=2.0, *extras, floor=-1.0, **named):
    for extra in (*extras, *named.values()):
        if extra.sum() > floor:
            x = x * 0.5 + extra
    return x * gain


@case(*THREE, grad=True)
def default_keyword_and_variadic_arguments(x, gain=3.0, *, floor=0.0):
    extras, options = (x * x, -x), {"floor": floor, "z": np.sin(x), "a": np.cos(x)}
    return blend(x), blend(x, gain, *extras), blend(x, gain=x[0], **options)


class Layer:
    slope = 0.1

    def __init__(self, gain):
        self.gain = gain

    def activate(self, x):
        if x.sum() < 0:
            return x * self.slope
        return x * self.gain

    @staticmethod
    def centre(x):
        return x - x.mean() if x.max() > 1 else x

    @classmethod
    def suited_to(cls, x):
        return cls(x.max() if x.max() > 0.3 else x[0] * x[1])

    def __call__(self, x):
        return self.activate(self.centre(x) + 0.2)


class SaturatingLayer(Layer):
    slope = 0.3

    def activate(self, x):
        if x.max() > 0.5:
            x = np.tanh(super().activate(x))
        else:
            while x.min() < -0.05:
                x = super().activate(x - 0.1) * 0.5
        return x


@case(*THREE, grad=True)
def instance_static_class_and_call_methods(x):
    layer = Layer.suited_to(x)
    return layer(x), Layer(2.0).activate(-x)


@case(*THREE, grad=True)
def super_inside_a_branch_and_a_loop(x):
    return SaturatingLayer(1.5).activate(x)


class Gauge:
    def __init__(self, raw):
        self.raw = raw

    @property
    def reading(self):
        if self.raw.sum() < 0:
            return -self.raw
        return self.raw

    @reading.setter
    def reading(self, value):
        self.raw = value / value.max() if value.max() > 2 else value


@case(*COUNTED, grad=True)
def property_getter_and_setter_branch(x, n):
    gauge = Gauge(x)
    for _ in range(n):
        gauge.reading = gauge.reading * 1.3 - 0.1
    return gauge.reading


class Vault:
    def __init__(self, x):
        self.__held = x

    def __discount(self, x):
        return x * 0.5 if x.max() > 0 else x + 0.3

    def drain(self):
        __taken = np.zeros_like(self.__held)
        while np.abs(self.__held).sum() > 1.2:
            __taken = __taken + self.__held
            self.__held = self.__discount(self.__held)
        return __taken


@case((UP,), (FLAT,), (DOWN - 0.5,), grad=True)
def private_names_are_mangled(x):
    vault = Vault(x)
    return vault.drain(), vault._Vault__held


SHRINK_HARD = functools.partial(shrink, limit=0.25)


@case(*THREE, grad=True)
def partial_objects(x):
    mix = functools.partial(blend, x, 0.5, floor=x.mean())
    return SHRINK_HARD(x), mix(np.sin(x))


def mirrored(fn):
    @functools.wraps(fn)
    def wrapper(x):
        if x.sum() < 0:
            return -fn(-x)
        return fn(x) + 1

    return wrapper


@mirrored
def soften(x):
    return np.tanh(x) if x.max() > 1 else x * x


@case(*THREE, grad=True)
@mirrored
def wrapping_decorators_are_not_dropped(x):
    if x.min() < 0:
        x = x - 0.2
    return soften(x) * 3


def tournament(x):
    if x.shape[0] == 1:
        return x[0]
    half = x.shape[0] // 2
    left, right = tournament(x[:half]), tournament(x[half:])
    if left > right:
        return left + 0.1 * right
    return right * 0.9


@case((rand(5, seed=1),), (rand(5, seed=2),), (rand(5, seed=3),), grad=True)
def recursion_of_static_depth(x):
    return tournament(x)


def halvings(x):
    if np.abs(x).max() < 0.5:
        return x
    return x + halvings(x / 2)


@case(*THREE)
def recursion_of_data_dependent_depth(x):
    return halvings(x)


def iterates(x, count):
    for _ in range(count):
        if x.sum() > 0:
            x = x - 0.7
        else:
            x = np.cos(x)
        yield x


@case(*THREE, grad=True)
def generator_of_static_length(x):
    total = x
    for k, value in enumerate(iterates(x, 3)):
        if value.max() > 0.95:
            total = total + value * (k + 1)
    first, second = iterates(total, 2)
    return first * second


def decaying(x):
    while np.abs(x).max() > 0.5:
        x = x * 0.6
        yield x


@case(*THREE)
def generator_of_data_dependent_length(x):
    total = x
    for value in decaying(x):
        total = total + value * value
    return total


@contextlib.contextmanager
def scaled(settings, factor):
    before = settings["scale"]
    settings["scale"] = before * factor
    try:
        yield settings["scale"]
    finally:
        settings["scale"] = before


@case(*THREE, grad=True)
def with_block_around_and_inside_control_flow(x):
    settings = {"scale": 1.0}
    with scaled(settings, 2.0) as outer:
        while np.abs(x).sum() < 4:
            with scaled(settings, 0.8):
                x = x * settings["scale"]
                if x.min() < -2:
                    break
        x = x + outer
    return x * settings["scale"]


LEVELS = {"scale": 1.0}


class Halving(contextlib.ContextDecorator):
    def __enter__(self):
        LEVELS["scale"] /= 2

    def __exit__(self, *_):
        LEVELS["scale"] *= 2


class Amplifier:
    @scaled(LEVELS, factor=4.0)
    def apply(self, x):
        return x * LEVELS["scale"] if x.sum() > 0 else -x


@Halving()
def attenuated(x, by=0.0):
    return x * LEVELS["scale"] - by


@case(*THREE, grad=True)
def context_managers_as_decorators(x):
    @Halving()
    @scaled(LEVELS, 8.0)
    def inner(y):
        return attenuated(y, by=1.0)

    if x.max() > 1:
        x = inner(x) + len(inner.__name__)
    return Amplifier().apply(x) + attenuated(x) + LEVELS["scale"]


def guarded_step(x, ledger):
    try:
        if x.sum() > 1:
            return x * 0.5
        x = x + 0.6
    finally:
        ledger["spent"] = ledger["spent"] + x.max()
    return x


@case(*COUNTED, grad=True)
def finally_runs_on_return_break_and_continue(x, n):
    ledger, cleanups = {"spent": x[0]}, 0
    for _ in range(n):
        try:
            x = guarded_step(x, ledger)
            if x.min() < 0:
                continue
            if x.max() < 0.6:
                break
            x = x * 0.9
        finally:
            cleanups += 1
    return x, ledger["spent"], cleanups


@case((UP, np.array(1)), (UP, np.array(8)), (DOWN, np.array(-3)), grad=True)
def except_catches_a_run_time_error(x, i):
    try:
        y = x * x[i]
    except IndexError:
        y = -x
    return y


@case(*COUNTED, grad=True)
def names_that_generated_code_might_use(x, n):
    true_fn, false_fn, cond, body, state = x, x * 2, x.sum(), x * x, np.sin(x)
    to_static, ts, _ts, __ts__, _rt, self = 1, 2, 3, 4, 5, 6
    _break, _continue, _returned, _retval, _0 = 7, 8, 9, 10, 11
    bool, len, locals, tuple = 0.1, 0.2, 0.3, 0.4
    for _i in range(n):
        if cond > 0:
            true_fn, cond = true_fn + body * bool, cond - 3
            continue
        if false_fn.sum() > 0:
            break
        if state.min() < -0.9:
            return state * _retval + _returned
        false_fn = false_fn + len
    numbers = to_static + ts + _ts + __ts__ + _rt + self + _break + _continue + _0
    return true_fn * locals + false_fn * tuple + numbers
