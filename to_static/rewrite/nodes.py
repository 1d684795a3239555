"""Short constructors for gast nodes, and questions about them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import gast

Node = Any
LOOPS = (gast.For, gast.While)


class Names:
    """Identifiers that the user's function does not use."""

    def __init__(self, tree: Node) -> None:
        taken = {getattr(node, "id", None) or getattr(node, "name", None) for node in gast.walk(tree)}
        self.operators = "_ts"
        while any(isinstance(name, str) and name.startswith(self.operators) for name in taken):
            self.operators += "_"
        self.frame = self.operators + "_frame"
        self._count = 0

    def fresh(self, hint: str) -> str:
        self._count += 1
        return f"{self.operators}_{hint}{self._count}"

    def operator(self, name: str, *arguments: Node) -> Node:
        return call(gast.Attribute(load(self.operators), name, gast.Load()), *arguments)

    def on_frame(self, name: str, *arguments: Node) -> Node:
        return call(gast.Attribute(load(self.frame), name, gast.Load()), *arguments)

    def is_operator(self, node: Node) -> bool:
        owner = node.value if isinstance(node, gast.Attribute) else None
        return isinstance(owner, gast.Name) and owner.id in (self.operators, self.frame)


def load(name: str) -> Node:
    return gast.Name(name, gast.Load(), None, None)


def store(name: str) -> Node:
    return gast.Name(name, gast.Store(), None, None)


def literal(value: Any) -> Node:
    return gast.Constant(value, None)


def tuple_of(items: Iterable[Node]) -> Node:
    return gast.Tuple(list(items), gast.Load())


def call(function: Node, *arguments: Node) -> Node:
    return gast.Call(function, list(arguments), [])


def assign(target: Node, value: Node) -> Node:
    return gast.Assign([store(target) if isinstance(target, str) else target], value, None)


def parameters(names: Sequence[str] = ()) -> Node:
    return gast.arguments([gast.Name(name, gast.Param(), None, None) for name in names], [], None, [], [], None, [])


def parameter_nodes(arguments: Node) -> list[Node]:
    every = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    return [node for node in every if node is not None]


def thunk(body: Node) -> Node:
    return gast.Lambda(parameters(), body)


def cells(names: Iterable[str]) -> Node:
    ordered = sorted(names)
    return thunk(tuple_of(map(load, ordered))) if ordered else literal(None)


def define(name: str, arguments: Node, body: list[Node]) -> Node:
    return gast.FunctionDef(name, arguments, body, [], None, None, [])


def placed(node: Node, origin: Node) -> Node:
    """Give `node` the position of `origin`, unless it has one."""
    if getattr(node, "lineno", None) is None and getattr(origin, "lineno", None) is not None:
        gast.copy_location(node, origin)
    return node


def in_scope(node: Node) -> Iterator[Node]:
    """The nodes under `node`, leaving out the insides of nested functions."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        if not isinstance(current, gast.FunctionDef):
            pending.extend(gast.iter_child_nodes(current))


def blocks_of(statement: Node) -> list[list[Node]]:
    if isinstance(statement, gast.FunctionDef):
        return []
    blocks = [getattr(statement, field, []) for field in ("body", "orelse", "finalbody")]
    return blocks + [handler.body for handler in getattr(statement, "handlers", [])]


def expressions_of(statement: Node) -> list[Node]:
    """The parts of a statement that are not statements."""
    if isinstance(statement, gast.FunctionDef):
        return []
    parts = [part for handler in getattr(statement, "handlers", []) for part in (handler.type, handler.name) if part]
    children = gast.iter_child_nodes(statement)
    return parts + [child for child in children if not isinstance(child, gast.stmt | gast.ExceptHandler)]


def always_leaves(statements: Sequence[Node]) -> bool:
    last = statements[-1] if statements else None
    if isinstance(last, gast.If):
        return always_leaves(last.body) and always_leaves(last.orelse)
    return isinstance(last, gast.Return | gast.Break | gast.Continue | gast.Raise)
