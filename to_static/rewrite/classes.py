"""The body of a `class` statement, as a function that fills a dict and then makes the class of it."""

import ast

import gast

from to_static.rewrite import nodes
from to_static.rewrite.nodes import Names, Node, assign, literal, load, placed


def as_type(node: Node, names: Names) -> Node:
    """An annotation or a base, whose `[]` and `|` make types while tracing."""
    if isinstance(node, gast.Subscript):
        return placed(names.operator("type_item", as_type(node.value, names), as_type(node.slice, names)), node)
    if isinstance(node, gast.BinOp) and isinstance(node.op, gast.BitOr):
        return placed(names.operator("type_union", as_type(node.left, names), as_type(node.right, names)), node)
    if isinstance(node, gast.Tuple | gast.List):
        node.elts = [as_type(item, names) for item in node.elts]
    return node


def annotating(name: str, annotation: Node, names: Names, is_postponed: bool) -> Node:
    value = literal(ast.unparse(gast.gast_to_ast(annotation))) if is_postponed else as_type(annotation, names)
    return assign(gast.Subscript(load("__annotations__"), literal(name), gast.Store()), value)


def preamble(node: Node, qualified_name: str, names: Names) -> list[Node]:
    """What Python puts in the namespace before the body runs."""
    statements = [assign("__module__", names.on_frame("load_global", literal("__name__")))]
    statements.append(assign("__qualname__", literal(qualified_name)))
    if any(isinstance(item, gast.AnnAssign) for statement in node.body for item in _own_nodes(statement)):
        statements.append(assign("__annotations__", gast.Dict([], [])))
    if (text := gast.get_docstring(node, clean=False)) is not None:
        statements.append(assign("__doc__", literal(text)))
    return statements


def _own_nodes(node: Node) -> list[Node]:
    is_scope = isinstance(node, gast.FunctionDef | gast.ClassDef)
    return [] if is_scope else [node, *(item for child in gast.iter_child_nodes(node) for item in _own_nodes(child))]


class InNamespace(gast.NodeTransformer):
    """Makes the names that a desugared body binds into items of a dict, which the functions in it cannot see."""

    def __init__(self, body: list[Node], namespace: str, names: Names) -> None:
        self.namespace, self.names = namespace, names
        own = [item for statement in body for item in nodes.in_scope(statement)]
        bound = {item.id for item in own if isinstance(item, gast.Name) and not isinstance(item.ctx, gast.Load)}
        declared = {name for item in own if isinstance(item, gast.Global | gast.Nonlocal) for name in item.names}
        self.bound = {name for name in bound - declared - {"__class__"} if not name.startswith(names.operators)}

    def visit_FunctionDef(self, node: Node) -> Node:
        return node

    def visit_Name(self, node: Node) -> Node:
        if node.id not in self.bound:
            return node
        if isinstance(node.ctx, gast.Load):
            return placed(self.names.on_frame("load_member", load(self.namespace), literal(node.id)), node)
        return placed(gast.Subscript(load(self.namespace), literal(node.id), node.ctx), node)

    def visit_AugAssign(self, node: Node) -> list[Node]:
        name = getattr(node.target, "id", "")
        first = [placed(assign(name, load(name)), node)] if name in self.bound else []
        return [self.generic_visit(statement) for statement in (*first, node)]

    def visit_AnnAssign(self, node: Node) -> Node:
        return placed(gast.Pass(), node)

    def visit_NamedExpr(self, node: Node) -> Node:
        if node.target.id in self.bound:
            return placed(self.names.operator("unsupported", literal("`:=` or `match` in a class body")), node)
        return self.generic_visit(node)

    def visit_ExceptHandler(self, node: Node) -> Node:
        name, node.name = node.name, None
        if name is not None and name.id in self.bound:
            # A handler can only bind a variable.
            error = self.names.fresh("error")
            cleanup = placed(gast.Delete([gast.Name(name.id, gast.Del(), None, None)]), node)
            guarded = placed(gast.Try(node.body, [], [], [cleanup]), node)
            node.body, name = [placed(assign(name.id, load(error)), node), guarded], nodes.store(error)
        self.generic_visit(node).name = name
        return node
