"""What a call from compiled code into Python costs over the call itself.

./run -m benchmarks.host_calls
"""

import collections
import functools
import time

import numpy as np

import to_static as ts
from benchmarks.measure import seconds_per_call

TRIPS = 10_000
latest = collections.deque(maxlen=3)


def doubled(x):
    return x + x


def of_a_clock(x):
    for _ in range(TRIPS):
        time.time()


def of_a_pure_function_of_an_array(x):
    return sum(np.packbits(x > k)[0] * 1.0 for k in range(TRIPS))


def of_a_callback_on_a_number(x):
    return sum(ts.callback(doubled, 0.0, 1.0 * k) for k in range(TRIPS))


def of_a_callback_on_an_array(x):
    return sum(ts.callback(doubled, x, x)[0] for _ in range(TRIPS))


def of_a_method_of_the_callers_object(x):
    for k in range(TRIPS):
        latest.append(k)


def main():
    x, flags = np.arange(8.0), np.ones(8, bool)
    alone = {
        of_a_clock: time.time,
        of_a_pure_function_of_an_array: functools.partial(np.packbits, flags),
        of_a_callback_on_a_number: functools.partial(doubled, 1.0),
        of_a_callback_on_an_array: functools.partial(doubled, x),
        of_a_method_of_the_callers_object: functools.partial(latest.append, 1),
    }
    print("| call | alone, µs | added, µs |\n|---|---|---|")
    for loop, call in alone.items():
        static = functools.partial(ts.to_static(loop), x)
        static()
        ours = min(seconds_per_call(static) for _ in range(3)) / TRIPS
        bare = min(seconds_per_call(lambda call=call: [call() for _ in range(TRIPS)]) for _ in range(3)) / TRIPS
        print(f"| {loop.__name__.replace('_', ' ')} | {1e6 * bare:.2f} | {1e6 * (ours - bare):.2f} |", flush=True)


if __name__ == "__main__":
    main()
