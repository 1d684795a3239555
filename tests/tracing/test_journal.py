"""The undo log, against copies of a dict."""

from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from to_static.tracing.journal import InstanceSlot, Journal
from to_static.tracing.markers import UNBOUND

WRITES = st.tuples(st.sampled_from("abc"), st.integers(0, 3) | st.just(UNBOUND))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(WRITES | st.sampled_from(["begin", "undo", "keep", "redo"]), max_size=30))
def test_regions_nest_as_saved_copies_do(steps):
    journal, owner, model, saved = Journal(), SimpleNamespace(a=0), {"a": 0}, []
    for step in steps:
        if step == "begin":
            journal.begin(staged=True)
            saved.append(dict(model))
        elif isinstance(step, tuple):
            journal.write(InstanceSlot(owner, step[0]), 0, step[1])
            model = {name: value for name, value in {**model, step[0]: step[1]}.items() if value is not UNBOUND}
        elif saved:
            before = saved.pop()
            changes = journal.keep() if step == "keep" else journal.undo()
            if step == "undo":
                model = before
            elif step == "redo":
                journal.redo(changes)
        assert vars(owner) == model


def test_what_was_made_inside_a_region_is_not_undone():
    journal, owner = Journal(), SimpleNamespace(a=0)
    journal.begin(staged=True)
    journal.write(InstanceSlot(owner, "a"), journal.now(), 1)
    assert journal.undo() == {} and owner.a == 1


def test_a_snapshot_brings_back_its_moment():
    journal, owner = Journal(), SimpleNamespace(a=0, b=0)
    region = journal.begin(staged=False)
    journal.write(InstanceSlot(owner, "a"), 0, 1)
    moment = journal.snapshot(region)
    for name in "ab":
        journal.write(InstanceSlot(owner, name), 0, 2)
    journal.release([moment])
    journal.undo()
    journal.redo(moment)
    assert vars(owner) == {"a": 1, "b": 0}
