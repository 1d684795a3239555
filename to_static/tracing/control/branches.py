"""Branches on run-time conditions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from to_static.ir import Block, ConversionError, Value, ops
from to_static.tracing import forms
from to_static.tracing.control.joins import State, describe_slots
from to_static.tracing.faults import ends_trace
from to_static.tracing.journal import Changes, Slot
from to_static.tracing.markers import ABSENT, Choice, Dead, Function, Thunk, TooLarge, Unreachable
from to_static.tracing.packing import alias_facts, link_aliases
from to_static.tracing.protocol import T, family_of, parts_of
from to_static.tracing.scalars import StagedScalar, scalar
from to_static.tracing.trace import current_trace

MAX_NESTING = 200


@dataclass
class Path:
    """One traced side of a branch, or one trip of a loop. Its changes have been undone."""

    block: Block
    changes: Changes
    survives: bool


def run_guarded(action: Thunk) -> bool:
    """Trace `action`, and return whether control reaches its end. What it raises is raised by the run."""
    trace = current_trace()
    try:
        try:
            action()
        except Exception as error:
            if ends_trace(error):
                raise
            trace.raise_at_run_time(error)
    except Unreachable:
        return False
    return True


def trace_path(action: Thunk, block: Block | None = None) -> Path:
    trace, block = current_trace(), block or Block()
    if len(trace.journal.regions) > MAX_NESTING:
        cause = f"control flow is nested more than {MAX_NESTING} deep"
        raise ConversionError(cause, "Replace a long `elif` chain with a table, and recursion with a loop.")
    trace.journal.begin(staged=True)
    try:
        with trace.inside(block):
            survives = run_guarded(action)
    finally:
        changes = trace.journal.undo()
    if not survives:
        trace.dead_ends.add(block)
    return Path(block, changes, survives)


def at_end_of(path: Path, action: Callable[[], T]) -> T:
    """Run `action` in the state that the path ended in."""
    trace = current_trace()
    trace.journal.begin(staged=True)
    try:
        with trace.inside(path.block):
            trace.journal.redo(path.changes)
            return action()
    finally:
        trace.journal.undo()


def branch(condition: ops.Condition, then: Thunk, orelse: Thunk) -> Any:
    """`then() if condition else orelse()`, where the condition is a bool or a boolean IR value."""
    if not isinstance(condition := ops.settled(condition), Value):
        return then() if condition else orelse()
    trace, result = current_trace(), Slot(SimpleNamespace(_result=ABSENT), "_result")
    start = trace.journal.now()

    def path_of(side: Thunk) -> Path:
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


def each_option(value: Choice, action: Function) -> Any:
    def among(options: list[tuple[int, object]]) -> object:
        if len(options) == 1:
            try:
                return action(options[0][1])
            except ConversionError as error:
                # Code that has tested for None still sees it as an option, on a path that is never taken.
                if options[0][1] is not None or isinstance(error, TooLarge):
                    raise
                current_trace().raise_at_run_time(error)
        half = len(options) // 2
        return branch(value.tag < options[half][0], lambda: among(options[:half]), lambda: among(options[half:]))

    return among(sorted(value.options.items(), key=lambda option: option[0]))


def each_kind(value: StagedScalar, action: Function) -> Any:
    """Act on a scalar once as a Python number and once as a NumPy scalar."""
    return branch(value.weak, lambda: action(scalar(value.value, True)), lambda: action(scalar(value.value, False)))


def find_choice(value: object, depth: int = 2) -> Choice | None:
    if isinstance(value, Choice):
        return value
    for part in family_of(value).arguments(value) if depth else ():
        if (found := find_choice(part, depth - 1)) is not None:
            return found
    return None


def _substituted(value: object, old: Choice, new: object, depth: int) -> object:
    if value is old:
        return new
    if find_choice(value, depth) is None or (parts := parts_of(value)) is None:
        return value
    return parts[0].build([_substituted(part, old, new, depth - 1) for part in parts[1]])


def settle(function: Function, *arguments: object, depth: int = 0) -> Any:
    """Call `function` once for each option of any Choice among the arguments, or `depth` levels inside them."""
    for argument in arguments:
        if (found := find_choice(argument, depth)) is not None:
            break
    else:
        return function(*arguments)
    return each_option(
        found, lambda option: settle(function, *(_substituted(x, found, option, depth) for x in arguments), depth=depth)
    )
