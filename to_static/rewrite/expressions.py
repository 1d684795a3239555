"""Rewrites expressions into calls of operators."""

import gast

from to_static.rewrite.nodes import Names, Node, literal, load, placed, thunk, tuple_of
from to_static.rewrite.scopes import Scope

OPERATOR_NAMES = {
    **{gast.Add: "add", gast.Sub: "sub", gast.Mult: "mul", gast.Div: "truediv", gast.FloorDiv: "floordiv"},
    **{gast.Mod: "mod", gast.Pow: "pow", gast.MatMult: "matmul", gast.LShift: "lshift", gast.RShift: "rshift"},
    **{gast.BitAnd: "and", gast.BitOr: "or", gast.BitXor: "xor"},
    **{gast.USub: "neg", gast.UAdd: "pos", gast.Invert: "invert"},
    **{gast.Lt: "lt", gast.LtE: "le", gast.Gt: "gt", gast.GtE: "ge", gast.Eq: "eq", gast.NotEq: "ne"},
    **{gast.Is: "is", gast.IsNot: "is_not", gast.In: "in", gast.NotIn: "not_in"},
}


def _yields(node: Node) -> bool:
    return any(isinstance(item, gast.Yield | gast.YieldFrom) for item in gast.walk(node))


class Expressions(gast.NodeTransformer):
    """`enclosing` is the variables of the functions around this one."""

    def __init__(self, names: Names, scope: Scope, enclosing: frozenset[str]) -> None:
        self.names = names
        self.operator = names.operator
        self.scope = scope
        self.enclosing = enclosing - scope.declared_global

    def visit(self, node: Node) -> Node:
        return placed(super().visit(node), node)

    def lazy(self, node: Node, as_truth: bool = False) -> Node:
        if self.scope.is_generator and _yields(node):
            return self.operator("unsupported", literal("`yield` in a conditional part of an expression"))
        return thunk(self.truth(node) if as_truth else self.visit(node))

    def truth(self, node: Node) -> Node:
        """An expression of which only the truth is used, so its branches need not agree in type."""
        if isinstance(node, gast.BoolOp):
            return placed(self.visit_BoolOp(node, as_truth=True), node)
        return placed(self.operator("truth", self.visit(node)), node)

    def is_cell(self, name: str) -> bool:
        return name in self.scope.locals or name in self.enclosing

    def store_name(self, name: str, value: Node) -> Node:
        if self.is_cell(name):
            return self.operator("store_cell", thunk(load(name)), value)
        return self.names.on_frame("store_global", literal(name), value)

    def visit_Name(self, node: Node) -> Node:
        name = node.id
        if name in self.scope.locals:
            return self.operator("local", thunk(node)) if name in self.scope.uncertain else node
        if name.startswith(self.names.operators + "_function"):
            return node
        if name in self.enclosing:
            return self.operator("load_cell", thunk(node))
        return self.names.on_frame("load_global", literal(name))

    def visit_NamedExpr(self, node: Node) -> Node:
        return self.store_name(node.target.id, self.visit(node.value))

    def visit_Attribute(self, node: Node) -> Node:
        return self.operator("attribute", self.visit(node.value), literal(node.attr))

    def visit_Subscript(self, node: Node) -> Node:
        return self.operator("item", self.visit(node.value), self.visit(node.slice))

    def visit_Slice(self, node: Node) -> Node:
        parts = node.lower, node.upper, node.step
        return self.operator("slice", *(self.visit(part) if part else literal(None) for part in parts))

    def visit_Starred(self, node: Node) -> Node:
        return gast.Starred(self.operator("iterate", self.visit(node.value)), gast.Load())

    def visit_YieldFrom(self, node: Node) -> Node:
        return gast.YieldFrom(self.operator("iterate", self.visit(node.value)))

    def visit_keyword(self, node: Node) -> Node:
        value = self.visit(node.value)
        return gast.keyword(node.arg, value if node.arg else self.operator("mapping", value))

    def visit_Call(self, node: Node) -> Node:
        function, arguments = node.func, node.args
        if self.names.is_operator(function):
            node.args = [self.visit(argument) for argument in arguments]
            return node
        is_super = isinstance(function, gast.Name) and function.id == "super" and not arguments
        if is_super and "__class__" in self.enclosing and self.scope.parameters:
            arguments = [load("__class__"), load(self.scope.parameters[0])]
        if _is_append(function):
            # Appending to a list from outside need not read it.
            owner = function.value
            is_attribute = isinstance(owner, gast.Attribute)
            parts = [self.visit(owner.value), literal(owner.attr)] if is_attribute else [self.lazy(owner)]
            callee = self.operator("append_method", *parts)
        elif isinstance(function, gast.Attribute) and function.attr == "size":
            callee = self.operator("size_method", self.visit(function.value))
        else:
            callee = self.visit(function)
        result = self.operator("call", callee, *map(self.visit, arguments))
        result.keywords = [self.visit(keyword) for keyword in node.keywords]
        return result

    def visit_BinOp(self, node: Node) -> Node:
        name = literal(OPERATOR_NAMES[type(node.op)])
        return self.operator("binary", name, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: Node) -> Node:
        if isinstance(node.op, gast.Not):
            return self.operator("not_", self.truth(node.operand))
        if isinstance(node.operand, gast.Constant):
            return node
        return self.operator("unary", literal(OPERATOR_NAMES[type(node.op)]), self.visit(node.operand))

    def visit_BoolOp(self, node: Node, as_truth: bool = False) -> Node:
        first = self.truth(node.values[0]) if as_truth else self.visit(node.values[0])
        rest = [self.lazy(value, as_truth) for value in node.values[1:]]
        return self.operator("and_" if isinstance(node.op, gast.And) else "or_", first, *rest)

    def visit_IfExp(self, node: Node) -> Node:
        return self.operator("if_expression", self.truth(node.test), self.lazy(node.body), self.lazy(node.orelse))

    def visit_Compare(self, node: Node) -> Node:
        names, left = [literal(OPERATOR_NAMES[type(op)]) for op in node.ops], self.visit(node.left)
        if len(names) == 1:
            return self.operator("compare", names[0], left, self.visit(node.comparators[0]))
        links = [tuple_of([name, self.lazy(right)]) for name, right in zip(names, node.comparators)]
        return self.operator("compare_chain", left, *links)

    def visit_List(self, node: Node) -> Node:
        return self.operator("new", self.generic_visit(node))

    def visit_Set(self, node: Node) -> Node:
        return self.operator("new_set", tuple_of(map(self.visit, node.elts)))

    def visit_Dict(self, node: Node) -> Node:
        parts = (tuple_of(map(self.visit, filter(None, pair))) for pair in zip(node.keys, node.values))
        return self.operator("new_dict", *parts)

    def visit_JoinedStr(self, node: Node) -> Node:
        return self.operator("join_text", *map(self.visit, node.values))

    def visit_FormattedValue(self, node: Node) -> Node:
        spec = self.visit(node.format_spec) if node.format_spec else literal("")
        return self.operator("format_value", self.visit(node.value), literal(node.conversion), spec)


def _is_append(function: Node) -> bool:
    is_method = isinstance(function, gast.Attribute) and function.attr == "append"
    return is_method and isinstance(function.value, gast.Name | gast.Attribute)
