"""Which names a desugared function binds, and what each of its statements does with them."""

from dataclasses import dataclass, field

import gast

from to_static.rewrite import nodes
from to_static.rewrite.nodes import Node

_JUMPS = {gast.Break: "break", gast.Continue: "continue", gast.Return: "return"}


@dataclass
class Facts:
    """About one statement, with all that is nested in it."""

    assigned: set[str] = field(default_factory=set)
    # The kinds of jump that can leave it.
    jumps: set[str] = field(default_factory=set)
    yields: bool = False


def names_in(parts: list[Node], *contexts: type) -> set[str]:
    found = (node for part in parts for node in gast.walk(part) if isinstance(node, gast.Name))
    return {node.id for node in found if isinstance(node.ctx, contexts)}


class Scope:
    def __init__(self, function: Node) -> None:
        self.parameters = [parameter.id for parameter in nodes.parameter_nodes(function.args)]
        self.facts: dict[Node, Facts] = {}
        self.declared_global: set[str] = set()
        self.declared_nonlocal: set[str] = set()
        self.walrus_targets: set[str] = set()
        self.children: dict[Node, Scope] = {}
        # Locals that may not hold an ordinary value when read: unbound on some path, say.
        self.uncertain: set[str] = set()
        self._read: set[str] = set()
        whole = self.of_block(function.body)
        self.is_generator = whole.yields
        self.locals = (whole.assigned | set(self.parameters)) - self.declared_global - self.declared_nonlocal
        wanted = {name for child in self.children.values() for name in child.free}
        self.free: set[str] = (wanted | self._read | self.declared_nonlocal) - self.locals - self.declared_global
        self.captured = wanted & self.locals
        self.uncertain |= self.captured | self.walrus_targets

    def of_block(self, statements: list[Node]) -> Facts:
        total = Facts()
        for statement in statements:
            facts = self.facts.get(statement) or self._analyse(statement)
            if total.jumps:
                self.uncertain |= facts.assigned
            total.assigned |= facts.assigned
            total.jumps |= facts.jumps
            total.yields |= facts.yields
        return total

    def _analyse(self, statement: Node) -> Facts:
        if isinstance(statement, gast.FunctionDef):
            self.children[statement] = Scope(statement)
        elif isinstance(statement, gast.Global):
            self.declared_global.update(statement.names)
        elif isinstance(statement, gast.Nonlocal):
            self.declared_nonlocal.update(statement.names)
        parts = nodes.expressions_of(statement)
        inside = [node for part in parts for node in gast.walk(part)]
        names = [node for node in inside if isinstance(node, gast.Name)]
        self._read.update(node.id for node in names if isinstance(node.ctx, gast.Load))
        self.walrus_targets.update(node.target.id for node in inside if isinstance(node, gast.NamedExpr))
        facts = self.facts[statement] = Facts(
            {node.id for node in names if isinstance(node.ctx, gast.Store | gast.Del)},
            {_JUMPS[type(statement)]} if type(statement) in _JUMPS else set(),
            any(isinstance(node, (gast.Yield, gast.YieldFrom)) for node in inside),
        )
        for block in (blocks := [block for block in nodes.blocks_of(statement) if block]):
            inner = self.of_block(block)
            is_loop_body = isinstance(statement, nodes.LOOPS) and block is statement.body
            facts.assigned |= inner.assigned
            facts.jumps |= inner.jumps - {"break", "continue"} if is_loop_body else inner.jumps
            facts.yields |= inner.yields
        if blocks or isinstance(statement, gast.Delete | gast.AnnAssign):
            self.uncertain |= facts.assigned
        return facts
