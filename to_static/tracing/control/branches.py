"""Branches on run-time conditions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from to_static.ir import Block, ConversionError, Value, ops
from to_static.tracing import forms
from to_static.tracing.control.joins import State, describe_slots
from to_static.tracing.faults import ends_trace
from to_static.tracing.journal import Slot
from to_static.tracing.markers import ABSENT, Choice, Dead, Unreachable
from to_static.tracing.packing import alias_facts, link_aliases
from to_static.tracing.scalars import StagedScalar, scalar
from to_static.tracing.trace import current_trace

MAX_NESTING = 200


@dataclass
class Path:
    """One traced side of a branch, or one trip of a loop. Its changes have been undone."""

    block: Block
    changes: dict[Slot, tuple[Any, int]]
    survives: bool


def run_guarded(action: Callable[[], Any]) -> bool:
    """Trace `action`, and return whether control reaches its end. What it raises is raised by the run."""
    trace = current_trace()
    try:
        try:
            action()
        except Exception as error:
            if ends_trace(error):
                raise
            trace.failures.raise_at_run_time(error)
    except Unreachable:
        return False
    return True


def trace_path(action: Callable[[], Any], block: Block | None = None) -> Path:
    trace, block = current_trace(), block or Block()
    if len(trace.journal.regions) > MAX_NESTING:
        raise ConversionError(
            f"control flow is nested more than {MAX_NESTING} deep",
            "Replace a long `elif` chain with a table, and recursion with a loop.",
        )
    trace.journal.begin(staged=True)
    try:
        with trace.inside(block):
            survives = run_guarded(action)
    finally:
        changes = trace.journal.undo()
    if not survives:
        trace.dead_ends.add(block)
    return Path(block, changes, survives)


def at_end_of(path: Path, action: Callable[[], Any]) -> Any:
    """Run `action` in the state that the path ended in."""
    trace = current_trace()
    trace.journal.begin(staged=True)
    try:
        with trace.inside(path.block):
            trace.journal.redo(path.changes)
            return action()
    finally:
        trace.journal.undo()


def branch(condition: Any, then: Callable[[], Any], orelse: Callable[[], Any]) -> Any:
    """`then() if condition else orelse()`, where the condition is a bool or a boolean IR value."""
    if not isinstance(condition := ops.settled(condition), Value):
        return then() if condition else orelse()
    trace, result = current_trace(), Slot(SimpleNamespace(_result=ABSENT), "_result")
    start = trace.journal.now()

    def path_of(side: Callable[[], Any]) -> Path:
        return trace_path(lambda: trace.journal.write(result, start, side()))

    first = path_of(then)
    if not first.survives:
        ops.add_if(condition, first.block, Block())
        return orelse()
    second = path_of(orelse)
    if second.survives:
        _join(condition, [first, second], start)
    else:
        ops.add_if(condition, Block(), second.block)
        trace.splice(first.block)
        trace.journal.redo(first.changes)
    if isinstance(value := result.get(), Dead):
        raise value.error()
    return value


def _join(condition: Value, paths: Sequence[Path], start: int) -> None:
    state = State()
    births = {slot: birth for path in paths for slot, (_, birth) in path.changes.items()}
    for path in paths:
        for slot, form in at_end_of(path, lambda: describe_slots(births)).items():
            state.widen(slot, births[slot], form)
    state.forms = {slot: forms.outliving(form, start) for slot, form in state.forms.items()}
    facts = set()
    for path in paths:
        packer = at_end_of(path, state.pack)
        path.block.yields = packer.values
        facts |= alias_facts(packer.sources, start)
    results = ops.add_if(condition, paths[0].block, paths[1].block)
    state.name_values(results)
    link_aliases(state.unpack(results), facts)


def each_option(value: Choice, action: Callable[[Any], Any]) -> Any:
    def among(options: list[tuple[int, Any]]) -> Any:
        if len(options) == 1:
            try:
                return action(options[0][1])
            except ConversionError as error:
                # Code that has tested for None still sees it as an option, on a path that is never taken.
                if options[0][1] is not None:
                    raise
                current_trace().failures.raise_at_run_time(error)
        half = len(options) // 2
        return branch(value.tag < options[half][0], lambda: among(options[:half]), lambda: among(options[half:]))

    return among(sorted(value.options.items(), key=lambda option: option[0]))


def each_kind(value: StagedScalar, action: Callable[[Any], Any]) -> Any:
    """Act on a scalar once as a Python number and once as a NumPy scalar."""
    return branch(value.weak, lambda: action(scalar(value.value, True)), lambda: action(scalar(value.value, False)))


def find_choice(value: Any, depth: int = 2) -> Choice | None:
    if isinstance(value, Choice):
        return value
    if depth and type(value) in (tuple, list, slice):
        for part in (value.start, value.stop, value.step) if type(value) is slice else value:
            if (found := find_choice(part, depth - 1)) is not None:
                return found
    return None


def _substituted(value: Any, old: Choice, new: Any, depth: int) -> Any:
    if value is old:
        return new
    if find_choice(value, depth) is None or isinstance(value, Choice):
        return value
    if type(value) is slice:
        return slice(*(new if part is old else part for part in (value.start, value.stop, value.step)))
    return type(value)(_substituted(part, old, new, depth - 1) for part in value)


def settle(function: Callable[..., Any], *arguments: Any, depth: int = 0) -> Any:
    """Call `function` once for each option of any Choice among the arguments, or `depth` levels inside them."""
    if (found := find_choice(arguments, depth + 1)) is None:
        return function(*arguments)
    return each_option(
        found,
        lambda option: settle(function, *_substituted(arguments, found, option, depth + 1), depth=depth),
    )
