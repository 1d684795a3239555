"""Which variables may be read after each statement: a backward pass over the structured tree."""

import gast

from to_static.rewrite import nodes
from to_static.rewrite.nodes import Node
from to_static.rewrite.scopes import Scope, names_in

Live = frozenset[str]
# What is live where each kind of jump lands; "always" is live everywhere.
Landings = dict[str, Live]


class Liveness:
    def __init__(self, function: Node, scope: Scope) -> None:
        # Live after the statement, or wherever a jump from it or from before it in its block lands.
        self.after: dict[Node, Live] = {}
        self.scope = scope
        none: Live = frozenset()
        always = frozenset(scope.captured | scope.walrus_targets)
        self.block(function.body, none, {"break": none, "continue": none, "return": none, "always": always}, True)

    def block(self, statements: list[Node], live: Live, landings: Landings, record: bool) -> Live:
        pending: list[frozenset[str]] = []
        for statement in statements:
            pending.append(frozenset(self.scope.facts[statement].jumps).union(*pending[-1:]))
        for statement, jumps in zip(reversed(statements), reversed(pending)):
            live |= landings["always"]
            if record:
                self.after[statement] = live.union(*(landings[kind] for kind in jumps))
            live = self.statement(statement, live, landings, record)
        return live

    def statement(self, node: Node, live: Live, landings: Landings, record: bool) -> Live:
        parts = nodes.expressions_of(node)
        read = names_in(parts, gast.Load, gast.Del)
        if isinstance(node, gast.If):
            then, orelse = (self.block(branch, live, landings, record) for branch in (node.body, node.orelse))
            return then | orelse | read
        if isinstance(node, nodes.LOOPS):
            return self.loop(node, live, landings, record) | read
        if isinstance(node, gast.Try | gast.With):
            # An exception can leave from anywhere, so all that is read later stays live throughout.
            later = live.union(names_in([node], gast.Load, gast.Del, gast.Store), *landings.values())
            for block in nodes.blocks_of(node):
                self.block(block, later, {**landings, "always": later}, record)
            return later
        if isinstance(node, gast.Break | gast.Continue | gast.Return):
            return landings[type(node).__name__.lower()] | read
        if isinstance(node, gast.Assign):
            return live - names_in(node.targets, gast.Store) | read
        return live | read | (names_in([node.target], gast.Store) if isinstance(node, gast.AugAssign) else set())

    def loop(self, node: Node, live: Live, landings: Landings, record: bool) -> Live:
        target = names_in([node.target], gast.Store) if isinstance(node, gast.For) else set()
        head = self.block(node.orelse, live, landings, record)
        head |= names_in([node.target if isinstance(node, gast.For) else node.test], gast.Load)
        # One pass finds what a trip reads before it writes; a second records with the head complete.
        head |= self.block(node.body, head, {**landings, "break": live, "continue": head}, False) - target
        if record:
            self.block(node.body, head, {**landings, "break": live, "continue": head}, True)
            self.after[node] |= head
        return head
