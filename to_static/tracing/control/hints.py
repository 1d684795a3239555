"""What a loop carried when it was last traced. Without it, each level of nesting multiplies the traces of the next."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

from to_static.tracing import forms
from to_static.tracing.control.joins import State, describe_slot
from to_static.tracing.journal import CellSlot, Slot
from to_static.tracing.markers import UNBOUND, VARIES
from to_static.tracing.protocol import Form, family_of

if TYPE_CHECKING:
    from to_static.tracing.control.loops import Loop

# By a slot's key: what it held at the loop's entry, and the form that it came to need.
Found = dict[Hashable, tuple[object, Form]]


class Hints:
    """Numbers and arrays are hinted by any visit to the statement. All else only by this same visit in the last trace
    of the loops around it, since forms only widen from one such trace to the next.
    """

    def __init__(self, loop: Loop, start: int) -> None:
        self.loop, self.trace, self.start = loop, loop.frame.trace, start
        around, site = self.trace.open_loops, self.trace.site(loop.site)
        self.visit: Hashable = ()
        self.own: Found = {}
        if around:
            around[-1].visits[site] += 1
            self.visit = around[-1].visit, site, around[-1].visits[site]
            self.own = around[0].hints.setdefault(self.visit, {})

    def _slots(self) -> dict[Hashable, tuple[Slot, int]]:
        """Slots that can be found again when this statement is next traced, by a key of their own."""
        birth, body, heap = self.loop.frame.birth, self.loop.body, self.trace.heap
        slots: dict[Hashable, tuple[Slot, int]] = {slot.name: (slot, birth) for slot in self.loop.variables.slots}
        for name, cell in zip(body.__code__.co_freevars, body.__closure__ or ()):
            family = family_of(value := CellSlot(cell).get())
            if (memory := family.memory(value)) is not value or (family.links_elements and heap.find(value)):
                slots[name, "contents"] = family_of(memory).slots(memory)[0], heap.record(memory).birth
        return slots

    def record(self, state: State) -> None:
        keys = {slot: key for key, (slot, _) in self._slots().items()}
        for slot, form in state.forms.items():
            if form.same is VARIES and _is_portable(form):
                found = _signature(describe_slot(slot)), form
                if slot in keys and all(map(_is_simple, forms.options_of(form))):
                    self.loop.notes.hints[keys[slot]] = found
                elif slot in keys or slot.holds_copy:
                    self.own[keys.get(slot, slot)] = found

    def apply(self, state: State) -> None:
        slots, heap = self._slots(), self.trace.heap
        for key in self.own:
            if isinstance(key, Slot) and (record := heap.find(key.owner)) is not None and heap.exists(record):
                slots[key] = key, record.birth
        for key, (slot, birth) in slots.items():
            if (found := self.own.get(key) or self.loop.notes.hints.get(key)) is not None:
                before, (signature, hint) = describe_slot(slot), found
                if _signature(before) == signature:
                    if hint.key == before.key:
                        sizes = (None if size is None else own for size, own in zip(hint.sizes, before.sizes))
                        hint = replace(hint, sizes=tuple(sizes))
                    state.widen(slot, birth, before)
                    state.widen(slot, birth, hint)
                    state.forms[slot] = forms.outliving(state.forms[slot], self.start)


def _signature(form: Form) -> object:
    return [(option.key, [n for n in option.sizes if isinstance(n, int)]) for option in forms.options_of(form)]


def _is_simple(option: Form) -> bool:
    return isinstance(option, forms.NumericForm) or option.same is UNBOUND or option.same is None


def _is_portable(form: Form, is_inner: bool = False) -> bool:
    """Whether the form refers to no object of this visit."""
    if form.same is not VARIES and type(form.same) not in (int, float, bool):
        return form is forms.ABSENT_FORM or form.same is UNBOUND or type(form.same) in (type(None), str, object)
    if form.without_references(0).details != form.details:
        return False
    if is_inner and not all(isinstance(size, int | None) for size in form.sizes):
        return False
    return all(_is_portable(child, is_inner or not isinstance(form, forms.ChoiceForm)) for child in form.children)
