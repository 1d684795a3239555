"""A join of several slots at once: the state that a branch or a loop passes on."""

from collections.abc import Iterable
from dataclasses import replace

from to_static.ir import ArrayType, Value
from to_static.tracing import forms
from to_static.tracing.heap import Record
from to_static.tracing.journal import Slot
from to_static.tracing.markers import VARIES, Dead
from to_static.tracing.packing import Packer, Unpacker
from to_static.tracing.protocol import Form
from to_static.tracing.trace import current_trace

_NESTED = Dead(
    "this value holds lists of run-time length inside a list of run-time length", "Store each inner list as an array."
)


def describe_slot(slot: Slot) -> Form:
    form = forms.describe(slot.get())
    if not slot.holds_copy or isinstance(form, forms.OpaqueForm):
        return form
    # The contents are a fresh copy each time, so only what is in them can be the same.
    return forms.dead(form.cause) if isinstance(form, forms.DeadForm) else replace(form, same=VARIES)


def describe_slots(slots: Iterable[Slot]) -> dict[Slot, Form]:
    return {slot: describe_slot(slot) for slot in slots}


class State:
    def __init__(self) -> None:
        self.forms: dict[Slot, Form] = {}
        self.births: dict[Slot, int] = {}

    def widen(self, slot: Slot, birth: int, form: Form) -> bool:
        """Make room for one more value. Returns whether that changed anything."""
        old = self.forms.get(slot)
        new = form if old is None else forms.join(old, form)
        self.forms[slot], self.births[slot] = new if new.can_be_passed() else forms.dead(_NESTED), birth
        return old is None or not forms.equivalent(old, self.forms[slot])

    def types(self) -> list[ArrayType]:
        return [type for form in self.forms.values() for type in form.leaves()]

    def pack(self) -> Packer:
        packer = Packer()
        for slot, form in self.forms.items():
            packer.pack(form, slot.get())
        current_trace().require_in_scope(packer.values)
        return packer

    def unpack(self, values: Iterable[Value]) -> list[Record]:
        """Set each slot from the joined values, and return the mutable objects that this made."""
        trace, unpacker = current_trace(), Unpacker(values)
        for slot, form in self.forms.items():
            position = len(unpacker.made)
            trace.journal.write(slot, self.births[slot], unpacker.unpack(form))
            if slot.holds_copy and len(unpacker.made) > position:
                unpacker.made[position] = trace.heap.record(slot.owner)
        return unpacker.made

    def name_values(self, values: Iterable[Value]) -> None:
        rest = iter(values)
        for slot, form in self.forms.items():
            for position, _ in enumerate(form.leaves()):
                value = next(rest)
                if not position and slot.name and not slot.name.startswith("_"):
                    value.name = slot.name
