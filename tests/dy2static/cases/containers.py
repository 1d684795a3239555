"""Lists, dicts and objects that change under data-dependent control flow."""

import collections
import dataclasses

import numpy as np

from tests.dy2static.registry import case, rand

SMALL = np.array([0.11, 0.23, 0.07])
MEDIUM = np.array([0.9, 0.35, 1.3])
LARGE = np.array([6.5, 3.1, 4.7])
THREE = (SMALL,), (MEDIUM,), (LARGE,)
COUNTED = (MEDIUM, np.array(3)), (MEDIUM, np.array(0)), (SMALL, np.array(1)), (SMALL, np.array(6))
GRIDS = (rand(5, 2, seed=1),), (rand(5, 2, seed=2),), (rand(5, 2, seed=3),)


@case(*THREE, grad=True)
def append_in_a_while_then_stack(x):
    history = [x]
    while x.sum() < 10:
        x = x * 1.8 + np.tanh(x)
        history.append(x)
    return np.stack(history), len(history)


@case(*GRIDS, grad=True)
def conditional_append_to_an_empty_list(rows):
    kept = []
    for row in rows:
        if row.sum() > 0:
            kept.append(row * len(kept) + row)
    return np.concatenate(kept)


@case(*COUNTED[:3])
def stacking_a_list_left_empty_raises(x, n):
    parts = []
    for i in range(n):
        parts.append(x * i)
    return np.stack(parts)


@case((rand(6, seed=1),), (rand(6, seed=2),), (rand(6, seed=3),), grad=True)
def list_used_as_a_stack(x):
    pending, discarded = [], x[0] * 0
    for value in x:
        while pending and pending[-1] < value:
            discarded = discarded + pending.pop() * value
        pending.append(value)
    return np.stack(pending), discarded


@case(*COUNTED, grad=True)
def list_read_and_written_at_a_carried_index(x, n):
    terms = [x, x * x]
    for i in range(n):
        terms.append(terms[-1] * 0.5 + terms[i])
        terms[i] = np.sin(terms[i])
    return np.stack(terms), terms[n], terms[len(terms) // 2]


@case(*COUNTED, grad=True)
def loop_over_a_list_built_by_an_earlier_loop(x, n):
    pieces = [x[:1]]
    for i in range(n):
        pieces += [np.cos(x[: i + 1])]
    total = x.sum()
    for piece in reversed(pieces):
        total = total * 0.5 + piece.sum()
    return total, np.concatenate(pieces)


@case(*COUNTED)
def list_of_data_dependent_length_is_returned(x, n):
    outputs = []
    for _ in range(n):
        x = np.tanh(x) + 0.2
        outputs.append(x)
    return x, outputs


@case(*COUNTED, grad=True)
def two_names_for_one_list(x, n):
    first = [x]
    second, snapshot = first, list(first)
    for i in range(n):
        second.append(first[-1] * 0.5 + i)
    if x.sum() > 1:
        first[0] = x * x
    return np.stack(first), second[0], np.stack(snapshot)


@case(*THREE)
def branch_chooses_which_list_a_name_refers_to(x):
    low, high = [x], [-x]
    target = high if x.sum() > 1 else low
    target.append(x * x)
    return np.stack(low), np.stack(high)


@case(*THREE, grad=True)
def dict_with_fixed_keys_updated_in_a_loop(x):
    state = {"position": x, "velocity": np.zeros_like(x), "steps": 0}
    while state["position"].sum() < 8:
        state["velocity"] = 0.5 * state["velocity"] + np.sqrt(state["position"])
        state.update(position=state["position"] + state["velocity"])
        state["steps"] += 1
    return state


@case(*THREE)
def dict_key_added_in_one_branch(x):
    report = {"mean": x.mean()}
    if x.max() > 1:
        report["excess"] = x.max() - 1
    return report


Point = collections.namedtuple("Point", "position velocity")


@case(*COUNTED, grad=True)
def namedtuple_carried_and_returned(x, n):
    point = Point(x, np.ones_like(x))
    for _ in range(n):
        position, velocity = point
        point = Point(position + 0.3 * velocity, velocity - 0.3 * np.sin(position))
        if point.position.max() > 1.5:
            point = point._replace(velocity=-0.5 * point.velocity)
    return point


@dataclasses.dataclass
class Extremes:
    best: object
    total: object
    improvements: int = 0


@case(*GRIDS, grad=True)
def dataclass_fields_updated_in_place(rows):
    seen = Extremes(rows[0], rows[0].sum())
    for row in rows[1:]:
        seen.total = seen.total * 0.5 + row.sum()
        if row.sum() > seen.best.sum():
            seen.best = row
            seen.improvements += 1
    return seen.best, seen.total, seen.improvements


@case(*((Extremes(x, x[0]), MEDIUM * 2) for x in (SMALL, LARGE)))
def dataclass_argument_is_mutated_and_a_new_one_returned(seen, x):
    if x.sum() > seen.best.sum():
        seen.best = x
        seen.improvements += 1
    return Extremes(seen.best * 2, seen.total + x.sum(), seen.improvements)


class Tank:
    def __init__(self, level):
        self.level = level
        self.spilled = level.sum() * 0


@case(*COUNTED, grad=True)
def object_attributes_updated_through_an_alias(x, n):
    tank = Tank(x)
    site = {"tank": tank}
    for _ in range(n):
        tank.level = tank.level * 1.5
        if site["tank"].level.max() > 1.6:
            site["tank"].spilled += tank.level.mean()
            site["tank"].level = tank.level * 0.4
    return tank.level, tank.spilled


def network(seed):
    layers = [(rand(3, 3, seed=seed + k), rand(3, seed=seed + k + 10)) for k in range(2)]
    return {"layers": layers, "options": {"skip": True, "name": "net", "mask": None}}


@case((MEDIUM, network(0)), (MEDIUM, network(2)), (-SMALL, network(4)), grad=True)
def nested_inputs_and_outputs(x, model):
    activations = []
    for weight, bias in model["layers"]:
        y = weight @ x + bias
        if y.sum() > 0 and model["options"]["skip"]:
            y = y + x
        x = np.tanh(y)
        activations.append({"before": y, "after": (x, [x.max()])})
    return {"output": x, "activations": activations, "options": model["options"]}


@case(*THREE)
def array_is_written_after_it_was_appended(x):
    x, history = x * 1.0, [x]
    while x.sum() < 10:
        history.append(x)
        x += 1
    return np.stack(history)
