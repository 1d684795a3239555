"""What a cached program must not freeze, skip or share between calls.

A scenario runs twice, so each one first resets the module state that it uses.
"""

import concurrent.futures
import random
import threading

import numpy as np

from tests.dy2static.registry import case, rand, scenario

UP = np.array([0.6, 1.4, 2.3])
DOWN = np.array([-0.8, -1.7, 0.4])
FLAT = np.array([-0.3, 0.1, -0.15])

THRESHOLD = 0.0
WEIGHTS = rand(3)
CALLS = 0


def activation(x):
    return np.tanh(x)


def dampen(x):
    return x * 0.5 if x.sum() > THRESHOLD else x + THRESHOLD


@scenario()
def global_number_changes_between_calls(jit):
    global THRESHOLD

    @jit
    def direct(x):
        if x.sum() > THRESHOLD:
            return x - THRESHOLD
        return -x

    @jit
    def through_a_callee(x):
        return dampen(x) * 2

    seen = []
    for THRESHOLD in (1.0, 2.0, 9.0, 1.0):
        seen += [direct(UP), through_a_callee(UP), direct(DOWN), through_a_callee(DOWN)]
    return seen


@scenario()
def closure_number_changes_between_calls(jit):
    limit = 1.0

    @jit
    def shrink(x):
        while x.max() > limit:
            x = x * 0.5
        return x

    seen = []
    for limit in (1.0, 0.1, 5.0, 1.0):
        seen += [shrink(UP), shrink(DOWN)]
    return seen


@scenario()
def attributes_and_dict_entries_change_between_calls(jit):
    class Settings:
        gain = 2.0

    settings = Settings()
    settings.training, settings.options = True, {"shifts": [1.0]}

    @jit
    def forward(x):
        if settings.training and x.sum() > 0:
            x = x * settings.gain
        for shift in settings.options["shifts"]:
            x = x + shift
        return x

    seen = [forward(UP), forward(DOWN)]
    Settings.gain = 3.0
    seen.append(forward(UP))
    settings.gain = 4.0
    seen.append(forward(UP))
    settings.options["shifts"][0] = -1.0
    seen.append(forward(UP))
    settings.options["shifts"].append(0.25)
    seen.append(forward(UP))
    settings.training = False
    return [*seen, forward(UP)]


@scenario()
def global_array_is_mutated_or_rebound_between_calls(jit):
    global WEIGHTS
    WEIGHTS = UP.copy()

    @jit
    def score(x):
        """Parts of this depend on the global alone, which invites constant folding."""
        if WEIGHTS.sum() > 0:
            return x * np.exp(WEIGHTS) + WEIGHTS[0]
        return x - WEIGHTS.mean()

    seen = [score(FLAT)]
    WEIGHTS[0] = 0.1
    seen.append(score(FLAT))
    WEIGHTS *= -1
    seen.append(score(FLAT))
    WEIGHTS = UP * 2
    seen.append(score(FLAT))
    WEIGHTS = rand(2, 3) ** 2
    return [*seen, score(FLAT)]


@scenario()
def function_writes_a_global_number_and_a_global_array(jit):
    global CALLS, WEIGHTS
    CALLS, WEIGHTS = 0, FLAT.copy()
    original = WEIGHTS

    @jit
    def learn(x):
        global CALLS
        CALLS += 1
        if x.sum() > 0:
            WEIGHTS[:] = WEIGHTS + x / CALLS
        return (WEIGHTS * x).sum()

    return [(learn(x), CALLS, original.copy()) for x in (UP, DOWN, UP, UP)]


@scenario()
def callee_is_rebound_between_calls(jit):
    global activation
    original = activation

    def finish(x):
        return x + 1

    @jit
    def forward(x):
        return finish(activation(x) if x.sum() > 0 else x)

    def square(x):
        return x * x

    try:
        seen = [forward(UP), forward(DOWN)]
        activation = square
        seen.append(forward(UP))
        finish = square
        seen += [forward(UP), forward(DOWN)]
    finally:
        activation = original
    return [*seen, forward(UP)]


@scenario()
def method_updates_its_attributes_on_every_call(jit):
    class RunningMean:
        def __init__(self):
            self.count, self.rejected, self.mean = 0, 0, FLAT * 0

        @jit
        def update(self, x):
            self.count += 1
            if x.min() < -1:
                self.rejected += 1
            else:
                self.mean = self.mean + (x - self.mean) / (self.count - self.rejected)
            return self.mean * self.count

    tracker = RunningMean()
    return [(tracker.update(x), tracker.count, tracker.rejected, tracker.mean) for x in (UP, DOWN, FLAT, UP, DOWN)]


@scenario()
def instances_of_one_class_keep_their_own_values(jit):
    class Scaler:
        def __init__(self, weights, limit):
            self.weights, self.limit = weights, limit

        @jit
        def apply(self, x):
            if x.sum() > self.limit:
                return x * self.weights
            return x + self.limit

    a, b = Scaler(UP, 0.0), Scaler(DOWN, -3.0)
    seen = [scaler.apply(x) for x in (UP, DOWN) for scaler in (a, b, a)]
    # Short-lived instances tend to reuse one address.
    return seen + [Scaler(FLAT * k, 2.0 * k).apply(UP) for k in range(4)]


@scenario()
def closures_from_one_factory_are_compiled_separately(jit):
    def make(power, offset):
        def step(x):
            return x**power if x.sum() > 0 else x + offset

        return jit(step)

    square, cube = make(2, UP), make(3, FLAT)
    return [step(x) for x in (UP, DOWN) for step in (square, cube)]


@scenario()
def append_to_an_outer_list(jit):
    log = []

    @jit
    def step(x):
        log.append("called")
        while x.max() > 1:
            x = x * 0.5
            log.append(x.max())
        return x

    return [(step(x), list(log)) for x in (UP, DOWN, UP)]


@scenario()
def seeded_numpy_global_random(jit):
    @jit
    def jitter(x):
        if x.sum() > 0:
            x = x + np.random.standard_normal(3)
        return x * np.random.uniform()

    np.random.seed(7)
    return [jitter(x) for x in (UP, UP, DOWN, UP)], np.random.uniform()


@scenario()
def seeded_numpy_generator_in_a_loop(jit):
    rng = np.random.default_rng(7)

    @jit
    def walk(x):
        while x.sum() < 3:
            x = x + rng.random(3)
        return x

    return [walk(x) for x in (DOWN, DOWN, UP, FLAT)], rng.random()


@scenario()
def seeded_standard_library_random(jit):
    @jit
    def jitter(x):
        scale = random.random()
        return x * scale if x.sum() > 0 else x + scale

    random.seed(7)
    return [jitter(x) for x in (UP, UP, DOWN, UP)], random.random()


@scenario()
def next_on_an_outer_iterator(jit):
    rates = iter([0.5, 0.25, 0.125, 2.0, 4.0, 8.0])

    @jit
    def step(x):
        rate = next(rates)
        return x * rate if x.sum() > 0 else x - rate

    return [step(x) for x in (UP, UP, DOWN, UP)], list(rates)


@case((UP, 1), (UP, 1.0), (UP, True), (DOWN, 1))
def one_as_int_float_and_bool(x, one):
    flags = x > 1
    return flags + one, x if one is True or x.sum() < 0 else -x


@case((UP, 0.0), (UP, -0.0), (DOWN, -0.0))
def positive_and_negative_zero(x, zero):
    return x / zero if x.sum() > 0 else 1 / (x * zero)


@scenario()
def keyword_positional_and_default_spellings(jit):
    @jit
    def affine(x, gain=2.0, shift=FLAT):
        return x * gain + shift if x.sum() > 0 else shift - gain

    return [
        affine(UP),
        affine(UP, 3.0),
        affine(UP, shift=3.0),
        affine(x=UP, shift=DOWN),
        affine(shift=UP, x=DOWN),
        affine(UP, gain=DOWN, shift=UP),
        affine(UP, shift=DOWN, gain=UP),
    ]


@scenario()
def results_are_independent_of_later_calls(jit):
    @jit
    def split(x):
        ones = np.ones_like(x)
        while x.max() > 0.2:
            x = x * 0.5
        return x * 2, ones

    first, second = split(UP), split(DOWN)
    for array in second:
        array[:] = 99.0
    return first, second, split(DOWN), split(FLAT)


@scenario()
def same_array_passed_as_two_arguments(jit):
    @jit
    def bump(a, b):
        if a.sum() > 0:
            a[0] = a[0] + 10
        return a + b

    seen = []
    for x, shared in ((UP, False), (UP, True), (DOWN, True), (UP, False)):
        a = x.copy()
        b = a if shared else x.copy()
        seen.append((bump(a, b), a, b))
    return seen


class Diverged(Exception):
    pass


@scenario()
def good_call_after_an_exception(jit):
    @jit
    def grow(x):
        while np.abs(x).sum() < 6:
            x = x * 2
            if x.min() < -3:
                raise Diverged("fell too far")
        return x

    seen = []
    for x in (DOWN, UP, DOWN, -FLAT):
        try:
            seen.append(grow(x))
        except Diverged as error:
            seen.append(str(error))
    return seen


@scenario()
def writes_before_an_exception_are_kept(jit):
    @jit
    def fill(x, out):
        for i in range(3):
            if x[i] < 0:
                raise Diverged
            out[i] = np.sqrt(x[i])

    seen = []
    for x in (UP, -FLAT, DOWN):
        out = FLAT.copy()
        try:
            seen.append((fill(x, out), out))
        except Diverged:
            seen.append(("raised", out))
    return seen


@scenario()
def writes_before_an_index_error_in_a_staged_loop_are_kept(jit):
    @jit
    def copy_rows(x, out, n):
        for i in range(n):
            out[i] = x[i] * 2

    seen = []
    for n in (2, 5, 3):
        out = rand(6)
        try:
            seen.append((copy_rows(UP, out, np.array(n)), out))
        except IndexError:
            seen.append(("raised", out))
    return seen


@scenario()
def four_threads_call_at_once(jit):
    @jit
    def relax(x):
        trips = 0
        while np.abs(x).max() > 0.01:
            x = np.sin(x) * 0.9
            trips += 1
        return x, trips

    start = threading.Barrier(4)

    def work(worker):
        inputs = [rand(3, seed=100 * worker + k) for k in range(10)]
        start.wait(timeout=30)
        return [relax(x) for x in inputs]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, range(4)))
