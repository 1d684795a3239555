"""The undo log. Tracing a branch or a loop body changes slots, and the journal can put them back."""

from types import CellType, MemberDescriptorType
from typing import Any

from to_static.tracing.markers import UNBOUND


class Slot:
    """A place that holds a value."""

    __slots__ = ("owner", "name")
    # Whether `get` gives a new copy of all that the owner holds.
    holds_copy = False

    def __init__(self, owner: Any, name: str = "") -> None:
        self.owner, self.name = owner, name

    def __hash__(self) -> int:
        return id(self.owner)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.owner is other.owner and self.name == other.name

    def get(self) -> object:
        try:
            return object.__getattribute__(self.owner, self.name)
        except AttributeError:
            return UNBOUND

    def set(self, value: object) -> None:
        if value is not UNBOUND:
            object.__setattr__(self.owner, self.name, value)
        elif self.get() is not UNBOUND:
            object.__delattr__(self.owner, self.name)


class InstanceSlot(Slot):
    """An entry of an instance's `__dict__`."""

    __slots__ = ()

    def get(self) -> object:
        return vars(self.owner).get(self.name, UNBOUND)

    def set(self, value: object) -> None:
        if value is UNBOUND:
            vars(self.owner).pop(self.name, None)
        else:
            vars(self.owner)[self.name] = value


class CellSlot(Slot):
    __slots__ = ()
    owner: CellType

    def get(self) -> object:
        try:
            return self.owner.cell_contents
        except ValueError:
            return UNBOUND

    def set(self, value: object) -> None:
        if value is UNBOUND:
            del self.owner.cell_contents
        else:
            self.owner.cell_contents = value


def _slot_names(cls: type) -> list[str]:
    members = (name for base in cls.__mro__ for name, x in vars(base).items() if isinstance(x, MemberDescriptorType))
    return [name for name in members if name != "__dict__"]


def attribute_slot(instance: object, name: str) -> Slot:
    return Slot(instance, name) if name in _slot_names(type(instance)) else InstanceSlot(instance, name)


def fields_of(instance: object) -> dict[str, object]:
    fields = dict(getattr(instance, "__dict__", {}))
    for name in _slot_names(type(instance)):
        if hasattr(instance, name):
            fields[name] = object.__getattribute__(instance, name)
    return fields


# What each slot holds, and when its owner was made.
Changes = dict[Slot, tuple[object, int]]


class Region:
    """The slots changed since it began, with what they held. What was made inside it is left out."""

    def __init__(self, start: int, staged: bool) -> None:
        self.start = start
        # Whether the run decides if, or how often, the traced code is executed.
        self.staged = staged
        self.before: Changes = {}
        # Set once an iterator from before it has moved on, which cannot be undone.
        self.irreversible = False


class Journal:
    def __init__(self) -> None:
        self.clock = 0
        self.regions: list[Region] = []
        # Each has when it was taken, and what the slots that have changed since held then.
        self.snapshots: list[tuple[int, Changes]] = []

    def now(self) -> int:
        self.clock += 1
        return self.clock

    def begin(self, staged: bool) -> Region:
        self.regions.append(Region(self.now(), staged))
        return self.regions[-1]

    def touch(self, slot: Slot, birth: int) -> None:
        """Call before changing a slot whose owner was made at `birth`."""
        if self.regions and birth < (region := self.regions[-1]).start and slot not in region.before:
            region.before[slot] = slot.get(), birth
        for time, held in self.snapshots:
            if birth < time and slot not in held:
                held[slot] = slot.get(), birth

    def snapshot(self, outermost: Region) -> Changes:
        """What `redo` needs to bring back this moment, once the region is undone. It grows until it is released."""
        regions = self.regions[self.regions.index(outermost) :]
        held = {slot: (slot.get(), birth) for region in regions for slot, (_, birth) in region.before.items()}
        self.snapshots.append((self.now(), held))
        return held

    def release(self, snapshots: list[Changes]) -> None:
        released = set(map(id, snapshots))
        self.snapshots = [entry for entry in self.snapshots if id(entry[1]) not in released]

    def write(self, slot: Slot, birth: int, value: object) -> None:
        self.touch(slot, birth)
        slot.set(value)

    def undo(self) -> Changes:
        """End the innermost region, put its slots back, and return what they had become."""
        region = self.regions.pop()
        after = {slot: (slot.get(), birth) for slot, (_, birth) in region.before.items()}
        for slot, (value, _) in region.before.items():
            slot.set(value)
        return after

    def keep(self) -> None:
        """End the innermost region, and leave its changes to the one around it."""
        region = self.regions.pop()
        if self.regions:
            outer = self.regions[-1]
            for slot, entry in region.before.items():
                if entry[1] < outer.start:
                    outer.before.setdefault(slot, entry)

    def redo(self, changes: Changes) -> None:
        for slot, (value, birth) in changes.items():
            self.write(slot, birth, value)
