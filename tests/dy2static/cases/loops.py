"""Loops whose trip count or exit depends on array values."""

import numpy as np

from tests.dy2static.registry import case, rand

SMALL = np.array([0.11, 0.23, 0.07])
MEDIUM = np.array([0.9, 0.35, 1.3])
LARGE = np.array([6.5, 3.1, 4.7])
THREE = (SMALL,), (MEDIUM,), (LARGE,)
COUNTED = (MEDIUM, np.array(3)), (MEDIUM, np.array(0)), (SMALL, np.array(1)), (SMALL, np.array(6))
NEVER_ZERO = (MEDIUM, np.array(3)), (SMALL, np.array(1)), (SMALL, np.array(6))
GRIDS = (rand(4, 3, seed=1),), (rand(4, 3, seed=2),), (rand(4, 3, seed=3),)


@case(*THREE, grad=True)
def while_runs_many_few_or_zero_trips(x):
    while x.sum() < 10:
        x = x * 1.5 + np.tanh(x)
    return x


@case(*THREE, grad=True)
def while_true_with_a_break_in_the_middle(x):
    while True:
        x = x * 0.6
        if x.max() < 0.3:
            break
        x = x + 0.1 * np.sin(x)
    return x


@case((rand(6, seed=1),), (rand(6, seed=2),), (np.abs(rand(6, seed=3)),), grad=True)
def continue_in_a_while(x):
    i, total = 0, x[0] * 0
    while i < 6 and total < 2:
        i += 1
        if x[i - 1] < 0:
            continue
        total = total + x[i - 1] * i
    return total, i


@case(*THREE, grad=True)
def break_and_continue_in_a_fixed_range(x):
    for step in range(6):
        if x.sum() > 12:
            break
        x = x * 1.4
        if x.min() < 0.2:
            continue
        x = x + 0.1 * step
    return x, step


@case((MEDIUM,), (SMALL,), (np.array([0.2, 1.4, 0.3]),), grad=True)
def while_condition_guards_its_own_index(x):
    i = 0
    while i < x.shape[0] and x[i] < 1:
        i += 1
    return x * x * i


@case((SMALL,), (MEDIUM,), (LARGE,), grad=True)
def return_from_nested_loops(x):
    for outer in range(3):
        y = x * (outer + 1)
        while y.sum() < 8:
            y = y * 1.7
            if y.max() > 5.5:
                return y, outer
        x = x + 0.05 * np.cos(y)
    return -x, -1


@case(*COUNTED, grad=True)
def break_leaves_only_the_inner_loop(x, n):
    for i in range(n):
        for j in range(i, n):
            x = x + 0.2 * np.cos(x * j / 8)
            if x.sum() > 1.1 * (i + 1):
                break
        x = x * 0.95
    return x


@case(*COUNTED, grad=True)
def for_else_runs_unless_broken(x, n):
    for _ in range(n):
        x = x * 2
        if x.max() > 5:
            break
    else:
        x = -np.sin(x)
    return x


@case(*THREE, grad=True)
def break_in_a_while_else_leaves_the_outer_loop(x):
    for _ in range(3):
        while x.sum() < 6:
            x = x * 2.1
            if x.max() < 1:
                break
        else:
            x = x - 0.5
            break
        x = x + 0.01
    return x


@case(*COUNTED[:3], (MEDIUM, np.array(-2)), grad=True)
def for_over_the_range_of_an_array_scalar(x, n):
    for i in range(n):
        x = np.sin(x) + x * i / 4
    return x


@case(
    (rand(7), np.array(6), np.array(-1), np.array(-1)),
    (rand(7), np.array(5), np.array(0), np.array(-2)),
    (rand(7), np.array(1), np.array(7), np.array(4)),
    (rand(7), np.array(2), np.array(5), np.array(-1)),
    grad=True,
)
def range_with_a_step_of_either_sign(x, start, stop, step):
    value = x.mean()
    for i in range(start, stop, step):
        value = value * 0.7 + x[i]
    return value


@case(*COUNTED, grad=True)
def rebinding_the_bound_or_the_target_does_not_steer_a_for(x, n):
    i = -1
    for i in range(n):
        n = n - 1
        i = i * 3
        x = x * 1.1 + i
    return x, i, n


@case(*GRIDS, grad=True)
def for_over_the_rows_of_an_array(rows):
    hidden = np.zeros_like(rows[0])
    for row in rows:
        if row.sum() < -0.5:
            continue
        hidden = np.tanh(hidden + row)
    return hidden


@case((rand(5), np.array(5)), (rand(5), np.array(2)), (rand(5, seed=4), np.array(0)), grad=True)
def enumerate_zip_and_reversed(x, n):
    total = x.sum()
    for k, (a, b) in enumerate(zip(x[:n], x[1:]), start=1):
        total = total + (k * a if a > b else a * b)
    for i in reversed(range(n)):
        total = total * 0.5 + x[i]
    for value in reversed(x[:n]):
        total = np.sin(total) + value
    return total


@case(*THREE, grad=True)
def python_counter_flag_and_float_are_carried(x):
    trips, done, flip, rate = 0, False, True, 1.0
    while not done:
        x = x + rate if flip else x * (1 + rate)
        flip = not flip
        rate *= 0.8
        trips += 1
        if x.sum() > 9 or trips >= 5:
            done = True
    return x * rate, trips, flip


@case(*((x.astype("float32"),) for x in (SMALL, MEDIUM, LARGE)))
def carried_python_numbers_do_not_widen_float32(x):
    rate, trips = 0.5, 0
    while x.sum() < 14:
        trips += 1
        x = x * (1 + rate) + trips
        rate = rate * 0.9
    return x * rate / (trips + 1)


@case(*NEVER_ZERO, grad=True)
def int_zero_becomes_a_float_array(x, n):
    total, norm = 0, 0
    for i in range(n):
        total = total + np.sin(x * (i + 1))
        norm += total.sum()
    return total, norm


@case(*COUNTED)
def int_zero_stays_a_scalar_after_zero_trips(x, n):
    total = 0
    for _ in range(n):
        total = total + x
    return total


@case((SMALL, np.array(3)), (MEDIUM, np.array(22)))
def python_int_just_fits_64_bits(x, n):
    power = 1
    for _ in range(n):
        power *= 7
    return x * (power % 1000)


@case((SMALL, np.array(23)), (SMALL, np.array(30)), (MEDIUM, np.array(60)), refused="more than 64 bits")
def python_int_outgrows_64_bits(x, n):
    return python_int_just_fits_64_bits(x, n)


@case(*THREE, grad=True)
def carried_array_grows_by_concatenate(x):
    while x.sum() < 8:
        x = np.concatenate([x, x[-2:] * 1.6 + x.mean()])
    return x, x.shape[0]


@case((rand(6, seed=1),), (np.abs(rand(6, seed=2)),), (-np.abs(rand(6, seed=3)),), grad=True)
def carried_array_shrinks_until_empty(x):
    dropped = x[0] * 0
    while len(x) and x[0] > 0:
        dropped = dropped + x[0] * len(x)
        x = x[1:]
    return x, dropped


@case(*NEVER_ZERO, grad=True)
def name_first_bound_inside_the_loop(x, n):
    for i in range(n):
        previous = x
        x = np.cos(x)
    return x - previous, i


@case(*COUNTED[:3])
def name_left_unbound_by_zero_trips(x, n):
    for _ in range(n):
        last = x = x * 2
    return last


@case(*COUNTED, grad=True)
def swaps_and_rotations_are_simultaneous(x, n):
    a, b, c = x, x * x, np.ones_like(x)
    for _ in range(n):
        a, b, c = b, c, a
        if a.sum() > b.sum():
            a, b = b, a + 0.5 * b
    return a, b, c


@case(*NEVER_ZERO, grad=True)
def comprehensions_over_a_data_dependent_range(x, n):
    k = 10
    waves = np.stack([np.sin(x * k) for k in range(1, n + 1)])
    kept = [x * k for k in range(n) if k == 0 or x.sum() * k > 1]
    return waves, np.stack(kept) * k


@case(*COUNTED[:3], (LARGE, np.array(9)), grad=True)
def any_and_all_stop_at_the_deciding_element(x, n):
    if any(x[i] > 1 for i in range(n)):
        x = x * x
    if all(value > 0.1 for value in x):
        x = np.log(x)
    return x, all(x[i] < 1 for i in range(n))


@case(*COUNTED, grad=True)
def sum_min_and_max_builtins(x, n):
    series = sum((x**k / (k + 1) for k in range(n)), np.zeros_like(x))
    clipped = max(min(x[0], x[1], 0.3), x[2] - 1.1)
    return series + sum(x), clipped * max(x), x[min(n, 2)]


@case(*THREE, (-MEDIUM,))
def int_float_bool_item_and_len(x):
    trips, scale, large = int(x.sum()), float(x.max()), bool(x[0] > 0.5)
    for _ in range(trips % 4 + len(x)):
        scale = scale * 0.5 + x[1].item()
    if large:
        x = x + trips
    return x * scale, trips, scale, large


@case((np.array(27),), (np.array(1),), (np.array(96),))
def integer_state_with_a_branch_in_the_body(n):
    steps, peak = 0, n
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        peak = max(peak, n)
        steps += 1
    return steps, peak


@case((MEDIUM, np.array(100_000)), (SMALL, np.array(10)))
def one_hundred_thousand_trips(x, n):
    value, i = x[0], 0
    while i < n:
        value = value * 0.9999 + 0.001
        i += 1
    return value, i
