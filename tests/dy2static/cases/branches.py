"""Conditionals whose outcome depends on array values."""

import dataclasses

import numpy as np

from tests.dy2static.registry import case

UP = np.array([0.6, 1.4, 2.3])  # sum 4.3
DOWN = np.array([-0.8, -1.7, 0.4])  # sum -2.1
MIXED = np.array([1.2, -0.9, 0.25])  # sum 0.55
FLAT = np.array([-0.3, 0.1, -0.15])  # sum -0.35
FOUR = (UP,), (DOWN,), (MIXED,), (FLAT,)


@case(*FOUR, grad=True)
def if_elif_else_chain(x):
    total = x.sum()
    if total > 2:
        y = np.tanh(x)
    elif total > 0:
        y = x * x
    elif total > -1:
        y = np.exp(x)
    else:
        y = -x
    return y * total


@case(*FOUR, grad=True)
def nested_ifs_with_missing_elses(x):
    y, z = x, np.cos(x)
    if x.sum() > 0:
        y = y * 2
        if x.min() < 0:
            z = z + y
    else:
        if x.max() < 0.2:
            y = y * z
        z = z - 1
    return y, z


@case(*FOUR, grad=True)
def early_returns_skip_the_rest(x):
    if x.min() > 0:
        return np.log(x)
    y = x * 3
    if y.sum() < 0:
        if y.min() < -2:
            return y * y
        y = y + 1
    y = np.sin(y)
    return y - x


@case(*FOUR, grad=True)
def nested_conditional_expressions(x):
    sign = 1.0 if x[0] > 0 else -1.0
    y = x * x if x.sum() > 2 else np.sin(x) if x.sum() > -1 else np.exp(x)
    return sign * y + (x.max() if x[1] < 0 else x.min())


@case((UP, np.array(1)), (DOWN, np.array(1)), (UP, np.array(3)), (UP, np.array(50)), grad=True)
def and_skips_an_out_of_range_index(x, i):
    if i < x.shape[0] and x[i] > 0:
        return x * x[i]
    return x - 1


def log_of_smallest(x):
    if x.min() <= 0:
        raise ValueError("needs positive values")
    return np.log(x.min())


@case((UP,), (DOWN,), (UP * 3,), grad=True)
def or_skips_a_call_that_would_raise(x):
    if x.min() <= 0 or log_of_smallest(x) < 0:
        x = x * x
    return x + 1


@case(*FOUR, grad=True)
def not_and_or_combined(x):
    positive, wide = x.sum() > 0, x.max() - x.min() > 2
    if not (positive and wide) and (not positive or x[0] > 1):
        x = np.sin(x) if not wide else np.cos(x)
    return x * 2, not positive


@case(
    (np.array([0.0, 2.5, -1.0]),),
    (np.array([1.5, 0.0, 4.0]),),
    (np.array([0.0, 0.0, 7.0]),),
    (np.array([np.nan, -3.0, 0.0]),),
)
def and_or_return_an_operand(x):
    return x[0] or x[1], x[0] and x[1], x[0] or x[1] or x[2], (x[0] and x[2]) or 9.0


@case((UP, np.array(1)), (UP, np.array(0)), (UP, np.array(7)), (UP, np.array(-9)), grad=True)
def chained_comparison_stops_at_the_first_false_link(x, i):
    if 0 <= i < 3 < 4 * x[i] < 8:
        return x * x[i]
    return np.cos(x)


@case((UP,), (DOWN,), (MIXED,), grad=True)
def walrus_binds_only_when_evaluated(x):
    spread = x[0]
    if (total := x.sum()) > 0 and (spread := x.max() - x.min()) > 2:
        x = x / spread
    return x * total + spread


@case((UP, np.array(0)), (UP, np.array(2)), (UP, np.array(5)), (DOWN, np.array(5)), grad=True)
def match_on_an_array_scalar(x, mode):
    match mode:
        case 0:
            y = x * x
        case 1 | 2:
            y = np.sin(x)
        case other if x.sum() > 0:
            y = x * other
        case _:
            return -x
    return y + 1


@case((UP,), (DOWN,), grad=True)
def names_bound_and_used_in_one_branch_only(x):
    if x.sum() > 0:
        centre = x.mean()
        label = "centred"
        y = (x - centre) * len(label)
    else:
        pair = np.stack([x, x * x])
        y = pair[0] * pair[1]
    return y


@case((UP,), (DOWN,))
def reading_a_name_the_taken_branch_left_unbound(x):
    if x.sum() > 0:
        y = x * 2
    return y + 1


@dataclasses.dataclass(frozen=True)
class Interval:
    low: object
    high: object


@case(*FOUR, grad=True)
def tuple_dict_and_dataclass_replaced_in_branches(x):
    pair, terms, span = (x, x * x), {"gain": x.mean(), "shift": x}, Interval(x.min(), x.max())
    if x.sum() > 0:
        pair = pair[1], pair[0]
        terms["gain"] = terms["gain"] * 3
    else:
        terms = {"gain": x[0], "shift": np.sin(x)}
    if span.high - span.low > 2:
        span = dataclasses.replace(span, high=span.low + 2)
    return pair, terms, span.high * span.low


@case((UP,), (DOWN,), (MIXED,), grad=True)
def branches_give_different_sizes(x):
    if x.sum() > 2:
        y = np.concatenate([x, x * x])
    elif x.sum() > 0:
        y = x[:1]
    else:
        y = x[1:] * 2
    return y * y.shape[0] + y.mean()


@case((UP,), (DOWN,), grad=True)
def branches_give_different_ranks(x):
    y = x.sum() if x[0] > 0 else np.stack([x, x])
    return y * y


@case((np.array([1, 2, 4]),), (np.array([1, 3, 5]),))
def branches_give_different_dtypes(counts):
    if counts.sum() > 8:
        counts = counts / 2
    return counts + 1


@case((UP,), (DOWN,))
def branches_give_none_or_an_array(x):
    found = None
    if x.min() > 0:
        found = np.sqrt(x)
    return x if found is None else found, found


@case((UP,), (DOWN,), (np.array([0.0, -2.0, 1.0]),), grad=True)
def untaken_branch_would_give_a_nan_gradient(x):
    if x.min() > 0.1:
        y = np.sqrt(x) * np.log(x) + 1 / x
    else:
        y = x * x
    return y + (np.exp(1000 * x[2]) if x[2] < -5 else x[2])


@case((UP,), (DOWN,), (np.array([np.nan, 1.0, 2.0]),))
def nan_fails_a_comparison_and_its_opposite(x):
    code = 0
    if x[0] > 0:
        code += 1
    if x[0] <= 0:
        code += 2
    if not x[0] > 0:
        code += 4
    if x[0] != x[0]:
        code += 8
    return x[1:] * code


@case((UP, True), (DOWN, True), (UP, False), (DOWN, None), grad=True)
def python_flag_mixed_with_an_array_condition(x, rectify):
    if rectify is None:
        return x.sum()
    if rectify and x.min() < 0:
        x = np.where(x > 0, x, 0.1 * x)
    return x * x


@case((UP,), (DOWN,))
def truth_of_several_elements_raises_only_when_reached(x):
    if x.sum() < 0:
        if x > 0:
            x = -x
    return x * 2


@case((UP,), (DOWN,), (MIXED,), (FLAT,))
def assert_under_an_array_condition(x):
    assert x.sum() > -1, "too negative"
    if x[0] > 0:
        assert x.min() > 0
        x = np.sqrt(x)
    return x * 2


class OutOfBounds(Exception):
    pass


@case(*FOUR)
def raise_under_an_array_condition(x):
    if x.max() > 2:
        raise OutOfBounds(f"largest value {x.max():.2f}")
    elif x.min() < -1:
        raise ZeroDivisionError
    return x / x.sum()


@case((UP,), (DOWN,), (MIXED,))
def print_runs_on_every_call_in_the_taken_branch_only(x):
    print("start")
    if x.max() > 2:
        print("clipping", x.max(), sep=": ")
        x = x / x.max()
    elif x.sum() < 0:
        print(f"negative sum {x.sum():.3f}", end=" | ")
    print("done")
    return x
