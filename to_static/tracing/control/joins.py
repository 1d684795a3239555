"""A join of several slots at once: the state that a branch or a loop passes on."""

from collections.abc import Hashable, Iterable, Mapping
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


# After this many traces of one body, whatever still changes form is given up. Pools are tried sooner.
PATIENCE, _PATIENCE_WITH_COPIES = 10, 3
# So is a form that still grows at this size, since each trace of the body then takes longer.
_LARGEST_GROWING = 2000


def passable(form: Form) -> Form:
    if form.can_be_passed():
        return form
    heap = current_trace().heap
    return forms.dead(replace(_NESTED, remedy=lambda: heap.share(form.sites_in_the_way())))


def settling(old: Form, new: Form, attempt: int) -> Form:
    """`new`, unless it has grown for too long."""
    if attempt < _PATIENCE_WITH_COPIES or _size(new) <= _size(old):
        return new
    current_trace().heap.share(_nested_in_their_like(new, frozenset()))
    return new if attempt < PATIENCE and _size(new) < _LARGEST_GROWING else forms.dead(forms.UNSETTLED)


def _size(form: Form) -> int:
    return 1 + sum(map(_size, form.children))


def _nested_in_their_like(form: Form, outer: frozenset[Hashable]) -> frozenset[Hashable]:
    """The sites of the objects that hold others from the same site, as the nodes of a tree do."""
    if form.same is not VARIES:
        return frozenset()
    return (form.sites & outer).union(*(_nested_in_their_like(child, outer | form.sites) for child in form.children))


def _is_constant(form: Form) -> bool:
    if form.same is not VARIES:
        return True
    return isinstance(form, forms.Composite) and all(child.same is not VARIES for child in form.children)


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
        self.forms[slot], self.births[slot] = passable(new), birth
        return old is None or not forms.equivalent(old, self.forms[slot])

    def absorb(self, found: Mapping[Slot, Form], births: Mapping[Slot, int], start: int, attempt: int) -> bool:
        """Make room for what slots held inside a body that began at `start`, and may run again."""
        changed = False
        for slot, form in found.items():
            if slot not in self.forms:
                before = describe_slot(slot)
                if forms.equivalent(before, forms.join(before, form)) and _is_constant(before):
                    continue
                self.widen(slot, births[slot], before)
                changed = True
            before = self.forms[slot]
            self.widen(slot, births[slot], form)
            self.forms[slot] = forms.outliving(self.forms[slot], start)
            if not forms.equivalent(before, self.forms[slot]):
                self.forms[slot], changed = settling(before, self.forms[slot], attempt), True
        return changed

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
