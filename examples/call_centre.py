"""Staff a call centre by gradient descent through its event simulation, which is a heap and a queue.

    ./run examples/call_centre.py

Three desks pass calls to each other. The simulation is plain Python, and gives the mean time that a caller spends. Its
gradient says which desk should work faster, for a fixed total effort.
"""

import argparse
import collections
import heapq
import time

import numpy as np

import to_static as ts

ARRIVES, IS_DONE = 0, 1
# For each desk, the chances that a call goes on to desk 0, 1 or 2, or ends.
ONWARD = np.array([[0.0, 0.6, 0.1, 0.3], [0.1, 0.0, 0.2, 0.7], [0.0, 0.0, 0.0, 1.0]])
EFFORT, LONGEST_ROUTE = 4.0, 6


def mean_stay(shares, arrivals, work, routes):
    speeds = EFFORT * np.exp(shares) / np.exp(shares).sum()
    events = [(when, ARRIVES, caller, 0) for caller, when in enumerate(arrivals)]
    heapq.heapify(events)
    lines, total = collections.defaultdict(collections.deque), 0.0
    while events:
        now, kind, caller, leg = heapq.heappop(events)
        desk = routes[caller, leg]
        line = lines[desk]
        if kind == ARRIVES:
            line.append((caller, leg))
        else:
            line.popleft()
            if leg + 1 < LONGEST_ROUTE and routes[caller, leg + 1] < len(speeds):
                heapq.heappush(events, (now, ARRIVES, caller, leg + 1))
            else:
                total += now - arrivals[caller]
        if line and (kind == IS_DONE or len(line) == 1):
            heapq.heappush(events, (now + work[line[0]] / speeds[desk], IS_DONE, *line[0]))
    return total / len(arrivals)


def one_day(callers, rng):
    routes = np.zeros((callers, LONGEST_ROUTE), int)
    for leg in range(1, LONGEST_ROUTE):
        chances = ONWARD[np.minimum(routes[:, leg - 1], 2)].cumsum(1)
        routes[:, leg] = (rng.random((callers, 1)) > chances).sum(1)
    return rng.exponential(1.0, callers).cumsum(), rng.exponential(1.0, routes.shape), routes


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="simulate 500 callers, not 20,000")
    options = parser.parse_args()
    day, shares = one_day(500 if options.quick else 20_000, np.random.default_rng(0)), np.zeros(3)
    with_gradient = ts.to_static(ts.value_and_grad(mean_stay))

    first, slope = with_gradient(shares, *day)
    # The step is so small that no two events change places.
    measured = [(mean_stay(shares + step, *day) - mean_stay(shares - step, *day)) / 2e-9 for step in 1e-9 * np.eye(3)]
    print(f"Gradient: {slope.round(3)}. By finite differences in plain Python: {np.round(measured, 3)}")
    np.testing.assert_allclose(slope, measured, rtol=1e-2, atol=1e-2)
    ratio = seconds(mean_stay, shares, *day) / seconds(with_gradient, shares, *day)
    print(f"The compiled value and gradient took 1/{ratio:.1f} of the time of the plain value alone.")

    for step in range(40):
        stay, slope = with_gradient(shares, *day)
        shares -= 0.15 * 0.9**step * slope / np.linalg.norm(slope)
    speeds = EFFORT * np.exp(shares) / np.exp(shares).sum()
    print(f"With speeds {speeds.round(2)} in place of equal ones, the mean stay falls from {first:.2f} to {stay:.2f}.")
    if stay >= first:
        raise SystemExit("That is no better.")


if __name__ == "__main__":
    main()
