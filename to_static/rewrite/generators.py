"""A generator function as a plain one, which hands each item to a function that it is given by keyword."""

import gast

from to_static.rewrite import nodes
from to_static.rewrite.nodes import Names, Node

# A `with` statement's body, which runs in place of the one `yield`.
RECEIVER = "to_static_receiver"
# A loop's body. It says whether the loop is over, and so does the function.
CONSUMER = "to_static_consumer"


class _ToReceiver(gast.NodeTransformer):
    def visit_Yield(self, node: Node) -> Node:
        value = nodes.literal(None) if node.value is None else self.visit(node.value)
        return nodes.placed(nodes.call(nodes.load(RECEIVER), value), node)

    def visit_FunctionDef(self, node: Node) -> Node:
        return node

    visit_Lambda = visit_ClassDef = visit_FunctionDef


class _ToConsumer(_ToReceiver):
    def __init__(self, names: Names) -> None:
        self.names = names

    def visit_Expr(self, node: Node) -> Node:
        if not isinstance(node.value, gast.Yield | gast.YieldFrom):
            return node
        value, consumer = node.value.value or nodes.literal(None), nodes.load(CONSUMER)
        if isinstance(node.value, gast.Yield):
            is_over = nodes.call(consumer, value)
        else:
            is_over = self.names.operator("delegate", value, consumer)
        leave = nodes.placed(gast.Return(nodes.literal(True)), node)
        return nodes.placed(gast.If(nodes.placed(is_over, node), [leave], []), node)

    def visit_Return(self, node: Node) -> list[Node]:
        dropped = [gast.Expr(node.value)] if node.value else []
        return [nodes.placed(new, node) for new in [*dropped, gast.Return(nodes.literal(False))]]


def _own_nodes(statements: list[Node]) -> list[Node]:
    return [node for statement in statements for node in nodes.in_scope(statement)]


def yields_in(statements: list[Node]) -> list[Node]:
    return [node for node in _own_nodes(statements) if isinstance(node, gast.Yield | gast.YieldFrom)]


def suits_a_loop(function: Node) -> bool:
    """Whether it yields, only by whole statements, and not in a `try` or `with`, which would see the loop's errors."""
    if not isinstance(function, gast.FunctionDef) or not (found := yields_in(function.body)):
        return False
    own = _own_nodes(function.body)
    whole = {id(node.value) for node in own if isinstance(node, gast.Expr)}
    is_guarded = yields_in([node for node in own if isinstance(node, gast.Try | gast.TryStar | gast.With)])
    return not is_guarded and all(id(node) in whole for node in found)


def pushed(function: Node, keyword: str, names: Names) -> Node:
    """Changes the definition itself."""
    (_ToReceiver() if keyword == RECEIVER else _ToConsumer(names)).generic_visit(function)
    if keyword == CONSUMER:
        function.body.append(nodes.placed(gast.Return(nodes.literal(False)), function.body[-1]))
    function.args.kwonlyargs += nodes.parameters([keyword]).args
    function.args.kw_defaults.append(None)
    return function
