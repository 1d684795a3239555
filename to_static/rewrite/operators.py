"""What rewritten code calls: one operator for each Python construct.

A *block* is a nested function that holds a run of statements. Its result means nothing.
Locals that blocks assign are closure cells of the rewritten function. A cell is handed over as
`lambda: x`, and a set of cells as `lambda: (a, b)`, or None when it is empty. These lambdas are
never called: read their `__closure__` and `__code__.co_freevars`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, Protocol

Thunk = Callable[[], Any]
Block = Callable[[], object]
Cell = Callable[[], Any]
Cells = Callable[[], Any] | None
Handler = tuple[Thunk | None, Callable[[BaseException], object]]


class Frame(Protocol):
    """One call of a rewritten function, lambda or comprehension. It holds the pending jump.

    `assigned` is the locals that a statement's own text may write. Every `live` set is a subset of it,
    and includes the pinned cells and whatever an enclosing handler, `finally` or `with` may lead to.
    A cell that changes but is not in `assigned` went through `store_cell`, and counts as live.
    """

    def load_global(self, name: str) -> Any:
        """Read a global or builtin of the function that called `enter`."""

    def store_global(self, name: str, value: Any) -> Any:
        """Write a global and return the value."""

    def delete_global(self, name: str) -> None:
        """`del name` for a global."""

    def import_from(self, module: str, name: str, level: int) -> Any:
        """The value of `from module import name`; `module` is empty in `from . import name`."""

    def if_(self, test: Any, then: Block | None, orelse: Block | None, assigned: Cells, live: Cells) -> None:
        """Branch on the truth of `test`. `live` is read afterwards, or where a jump from inside lands."""

    def while_(
        self,
        test: Thunk,
        body: Block,
        orelse: Block | None,
        assigned: Cells,
        live_body: Cells,
        live_head: Cells,
        live_after: Cells,
    ) -> None:
        """Loop, consuming the body's breaks and continues, but not those of `orelse`.

        The sets are live on entering the body, before the test, and after the loop or on entering
        `orelse`. A break needs `live_after`, which `live_head` need not include.
        """

    def for_(
        self,
        iterable: Any,
        body: Callable[[Any], object],
        orelse: Block | None,
        assigned: Cells,
        live_body: Cells,
        live_head: Cells,
        live_after: Cells,
    ) -> None:
        """As `while_`. The body takes the item and assigns the target itself."""

    def break_(self) -> None:
        """Make a break pending. The block ends at once."""

    def continue_(self) -> None:
        """Make a continue pending. The block ends at once."""

    def return_(self, value: Any) -> None:
        """Make a return pending. The block ends at once."""

    def proceed(self, rest: Block, assigned: Cells, live: Cells) -> None:
        """Run `rest` unless a jump is pending. `live` also covers where that jump lands."""

    def try_(
        self,
        body: Block,
        handlers: Sequence[Handler],
        orelse: Block | None,
        final: Block | None,
        assigned: Cells,
        live: Cells,
    ) -> None:
        """`orelse` runs only if no jump is pending; `final` runs with the pending jump set aside.

        A jump made by `final` replaces that one and discards an exception in flight.
        A handler binds and unbinds its own `as` name.
        """

    def with_(self, manager: Any, body: Callable[[Any], object]) -> None:
        """Run the body on what `__enter__` gave. Several items arrive as nested calls."""

    def result(self) -> Any:
        """The returned value. Every path that gets here has called `return_`."""


class Operators(Protocol):
    """Everything that does not depend on the call in progress."""

    @property
    def builtins(self) -> ModuleType:
        """The `builtins` module, for names that the user may have shadowed."""

    def enter(self, shared: Cells, pinned: Cells) -> Frame:
        """Start a call; the globals are the caller's. Exceptions and generators skip `Frame.result`.

        `shared` is the locals that `load_cell`, `store_cell` or `delete_cell` can reach: those that nested
        functions and generators capture, and walrus targets. `pinned` is the cells that are always live.
        """

    def load_local(self, cell: Cell) -> Any:
        """Read a local that may be unbound. Other locals are read directly."""

    def delete_local(self, cell: Cell) -> None:
        """`del name` for a local."""

    def load_cell(self, cell: Cell) -> Any:
        """Read a variable of an enclosing function."""

    def store_cell(self, cell: Cell, value: Any) -> Any:
        """Write a `nonlocal` or the target of a walrus, and return the value."""

    def delete_cell(self, cell: Cell) -> None:
        """`del name` for a `nonlocal`."""

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Any call. `super()` arrives with both arguments; `locals()` and its kin arrive as written."""

    def iterate(self, value: Any) -> Iterable[Any]:
        """The operand of `*`, `yield from` or a native `for`. A generator must come back as it is."""

    def mapping(self, value: Any) -> Mapping[Any, Any]:
        """The operand of `**`."""

    def attribute(self, owner: Any, name: str) -> Any:
        """`owner.name`, with private names already mangled."""

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        """`owner.name = value`."""

    def delete_attribute(self, owner: Any, name: str) -> None:
        """`del owner.name`."""

    def item(self, owner: Any, key: Any) -> Any:
        """`owner[key]`."""

    def set_item(self, owner: Any, key: Any, value: Any) -> None:
        """`owner[key] = value`."""

    def delete_item(self, owner: Any, key: Any) -> None:
        """`del owner[key]`."""

    def slice(self, start: Any, stop: Any, step: Any) -> Any:
        """`start:stop:step`."""

    def binary(self, name: str, left: Any, right: Any) -> Any:
        """One of add sub mul truediv floordiv mod pow matmul lshift rshift and or xor."""

    def inplace(self, name: str, left: Any, right: Any) -> Any:
        """The augmented form of `binary`. The rewritten code stores the result."""

    def unary(self, name: str, operand: Any) -> Any:
        """One of neg pos invert."""

    def not_(self, operand: Any) -> Any:
        """`not operand`."""

    def truth(self, value: Any) -> Any:
        """`bool(value)`, for an operand of `and`, `or` or `if`-`else` of which only the truth is used."""

    def compare(self, name: str, left: Any, right: Any) -> Any:
        """One of lt le gt ge eq ne is is_not in not_in."""

    def compare_chain(self, first: Any, *links: tuple[str, Thunk]) -> Any:
        """`first < b <= c`, with each later operand evaluated at most once."""

    def and_(self, left: Any, right: Thunk) -> Any:
        """`left and right()`."""

    def or_(self, left: Any, right: Thunk) -> Any:
        """`left or right()`."""

    def if_expression(self, test: Any, then: Thunk, orelse: Thunk) -> Any:
        """`then() if test else orelse()`."""

    def new(self, display: Any) -> Any:
        """Receive a list, dict or set that was just made, and return what stands for it."""

    def format_value(self, value: Any, conversion: int, spec: Any) -> Any:
        """One field of an f-string. `conversion` is -1 or `ord` of s, r or a; `spec` is "" if absent."""

    def join_text(self, *parts: Any) -> Any:
        """An f-string, from its literal parts and formatted fields."""

    def unpack(self, value: Any, count: int, star: int | None) -> tuple[Any, ...]:
        """One value for each of `count` targets; the one at index `star` is a new list."""

    def generator(
        self,
        iterable: Any,
        push: Callable[[Any, Callable[[Any], Any]], object],
        pull: Callable[[Any], Iterator[Any]],
    ) -> Any:
        """A generator expression, in two forms that both take the outermost iterable.

        `pull` is a native generator function. `push` is a rewritten loop that passes each element to its
        second argument and stops once that returns something true.
        """

    def raise_(self, error: Any, *cause: Any) -> None:
        """`raise error`, or `raise error from cause`. The block ends at once."""

    def reraise(self) -> None:
        """A bare `raise`."""

    def unsupported(self, construct: str) -> Any:
        """Refuse a construct, named like "a class statement"."""

    def is_sequence(self, subject: Any) -> bool:
        """Whether a sequence pattern can match."""

    def is_mapping(self, subject: Any) -> bool:
        """Whether a mapping pattern can match."""

    def match_class(
        self, subject: Any, cls: Any, positional: int, keywords: tuple[str, ...]
    ) -> tuple[Any, ...] | None:
        """The values for a class pattern's subpatterns, or None if it cannot match."""

    # In a generator, a construct stays native if it holds a `yield` or a jump that leaves it.

    def concrete_truth(self, value: Any) -> bool:
        """The test of a native `if`, `while`, `and` or `or`."""

    def manager(self, value: Any) -> AbstractContextManager[Any]:
        """The operand of a native `with`."""

    def caught(self) -> None:
        """Start a native `except` clause: re-raise the exception if user code must not see it."""
