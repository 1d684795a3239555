"""The attributes of a class that traced code made. They need no guard, and the journal follows their changes."""

import dataclasses
from typing import Any

from to_static.boundary import classes
from to_static.boundary.trace import current_trace
from to_static.boundary.variables import Variable, readable
from to_static.tracing import Slot, is_users_class
from to_static.tracing.made_classes import MadeClasses, set_on_class
from to_static.tracing.markers import UNBOUND


class ClassSlot(Slot):
    __slots__ = ()

    def get(self) -> object:
        return vars(self.owner).get(self.name, UNBOUND)

    def set(self, value: object) -> None:
        set_on_class(self.owner, self.name, value)


class ClassVariable(Variable):
    """`real` is the class, or a field of such a dataclass."""

    real: Any

    def load(self) -> object:
        cls, name = self.real, self.name
        if self.kind == "member":
            return ClassSlot(cls, name).get()
        base = classes.class_attribute(cls, name)[0] if isinstance(cls, type) else None
        if base is None or not is_users_class(base) or hasattr(vars(type).get(name), "__set__"):
            return getattr(cls, name, UNBOUND)
        member = self.outside.member(base, name).load()
        if (getter := classes.special_method(member, "__get__")) is not None:
            return getter(None, cls)
        return getattr(type(member), "__get__", lambda member, *_: member)(member, None, cls)

    def read(self) -> Any:
        return readable(self.load(), self.path, lambda: (AttributeError, f"type object has no attribute '{self.name}'"))

    def write(self, value: object) -> None:
        made = current_trace().part(MadeClasses)[self.real]
        made.written[self.name] = None
        current_trace().journal.write(ClassSlot(self.real, self.name), made.birth, value)


def is_made_here(owner: object) -> bool:
    made = current_trace().part(MadeClasses)
    return bool(made.find(owner)) or (isinstance(owner, dataclasses.Field) and owner in made.fields)


def is_being_defined(cls: object) -> bool:
    """Whether it was made inside the innermost branch or loop, so that a change to it never has to be undone."""
    trace = current_trace()
    made = trace.part(MadeClasses).find(cls)
    return made is not None and all(region.start < made.birth for region in trace.journal.regions)
