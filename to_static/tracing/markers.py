"""Values that stand where Python has no value, or one of several."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

from to_static.ir import ConversionError, Value, ops

# Traced code may call anything with anything.
Function = Callable[..., object]
Decorated = TypeVar("Decorated", bound=Function)
Thunk = Callable[[], object]
Arguments = Sequence[object]
Keywords = dict[str, object]


class Marker:
    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


UNBOUND = Marker("unbound")
# In a slot that nothing on this path reads.
ABSENT = Marker("absent")
# In a description of several paths, where they differ.
VARIES = Marker("varies")


@dataclass(frozen=True)
class Dead:
    """A value that could not be tracked. Only reading it is an error."""

    cause: str
    advice: str
    # Begins the trace again, if it could track the value by holding some objects otherwise.
    remedy: Thunk = field(default=lambda: None, compare=False)

    def error(self, name: str = "") -> ConversionError:
        self.remedy()
        return ConversionError(self.cause.replace("this value", f"`{name}`") if name else self.cause, self.advice)


class NeedsConcrete(ConversionError):
    """Tracing again with less left to run time may help."""

    def __init__(self, what: str, value: Value | None = None, advice: str = "") -> None:
        advice = advice or "Compute it outside the static function, or keep it independent of array values."
        super().__init__(f"{what} must be known when compiling, but is known only at run time", advice)
        self.value = value


class TooLarge(ConversionError):
    """Tracing again with less left to run time would only take as long again, and give more operations."""

    def __init__(self, limit: int) -> None:
        advice = "Loop over a range or an array, and keep what the body needs in arrays, so that it can stay a loop."
        super().__init__(f"unrolled, the loops and calls here come to more than {limit:,} operations", advice)


class LeftToHost(NeedsConcrete):
    """If nothing can be made concrete, tracing again with `key` among what is left to the host will do."""

    def __init__(self, what: str, value: Value | None, key: Hashable) -> None:
        super().__init__(what, value)
        self.key = key


class Unreachable(BaseException):
    """Every path through the code being traced has raised. User code never sees this."""


class TraceAgain(BaseException):
    """The trace has found that it should have begun otherwise, and has changed its policy to say so."""


class Staged:
    """A stand-in for a value that only the run knows. Python must not take a decision on one."""

    __slots__ = ()

    def witness(self) -> Value | None:
        """An IR value that this depends on."""
        return None

    def is_twin_of(self, other: object) -> bool:
        """Whether another stand-in of this class is for the very same value."""
        return False

    def holds_opaque(self) -> bool:
        """Whether this is, or contains, an object that only host calls can use."""
        return False

    def real_type(self) -> type:
        """The class of the value, if that is known."""
        return getattr(self, "kind", type(self))

    def refuse(self, use: str) -> NoReturn:
        raise NeedsConcrete(use, self.witness())

    def __bool__(self) -> bool:
        raise NeedsConcrete(
            "this condition",
            self.witness(),
            "Branches on run-time values compile only in functions that have source. In a generator, keep each `yield`"
            " a statement of its own, outside any `try` or `with`.",
        )

    def __index__(self) -> int:
        self.refuse("this integer")

    def __float__(self) -> float:
        self.refuse("this number")

    def __hash__(self) -> int:
        self.refuse("a dict key or set member")

    def __eq__(self, other: object) -> Any:
        self.refuse("this comparison")

    def __str__(self) -> str:
        self.refuse("this text")

    def __format__(self, spec: str) -> str:
        self.refuse("this text")

    def __repr__(self) -> str:
        self.refuse("this text")


def type_of(item: object) -> type:
    return item.real_type() if isinstance(item, Staged) else type(item)


class HostObject(Staged):
    """Any Python object, which only the run knows and only host calls can use.

    Its handle is a float, so that a gradient which would have to pass through it is noticed, and refused.
    """

    __slots__ = ("handle", "kind")

    def __init__(self, handle: Value, kind: type = object) -> None:
        self.handle = handle
        # Its exact class, if that is known.
        self.kind = kind

    def witness(self) -> Value:
        return self.handle

    def holds_opaque(self) -> bool:
        return True

    def refuse(self, use: str) -> NoReturn:
        raise NeedsConcrete(
            f"{use}, which comes from a call that runs in Python,",
            self.handle,
            "Convert it with `float` or `int`, or make the call through `ts.callback`, which is told its form.",
        )


class Choice(Staged):
    """One of several values of unlike kinds: `options[tag]`."""

    __slots__ = ("tag", "options")

    def __init__(self, tag: Value, options: Mapping[int, object]) -> None:
        self.tag, self.options = tag, options

    def witness(self) -> Value:
        return self.tag


def choice(tag: Value, options: Mapping[int, object]) -> Any:
    if not options:
        raise Unreachable
    first = next(iter(options.values()))
    if isinstance(known := ops.settled(tag), int) and known in options:
        return options[known]
    return first if all(option is first for option in options.values()) else Choice(tag, options)


def holds(value: object, marker: object) -> ops.Condition:
    """Whether `value` is `marker`."""
    if not isinstance(value, Choice):
        return value is marker
    result: ops.Condition = False
    for tag, option in value.options.items():
        if option is marker:
            result = ops.same(value.tag, tag) | result
    return ops.settled(result)


def without(value: object, marker: object) -> Any:
    if not isinstance(value, Choice):
        return value
    return choice(value.tag, {tag: option for tag, option in value.options.items() if option is not marker})


class Deferred(Staged):
    """`function(*arguments)`, evaluated when the run needs it: text or an exception made from staged values."""

    __slots__ = ("kind", "function", "arguments")

    def __init__(self, kind: type, function: Function, arguments: tuple[object, ...]) -> None:
        self.kind, self.function, self.arguments = kind, function, arguments
