"""Reduces a function to a small core of Python.

Afterwards every nested function, lambda and comprehension is a plain `def` with a fresh name and no
decorators, defaults or annotations; private names are mangled; `class`, `match`, `assert` and `import` are gone;
each `with` has one item; and no statement follows one that always leaves.
"""

import __future__

import copy
from types import CodeType
from typing import Any

import gast

from to_static.rewrite import classes, generators, nodes
from to_static.rewrite.generators import CONSUMER
from to_static.rewrite.nodes import Names, Node, always_leaves, assign, call, literal, load, placed, tuple_of
from to_static.rewrite.patterns import match_to_ifs

# How deep the statements after `if ...: return` are moved into its `else`; later ones stay flat.
MOVES_INTO_ELSE = 12


class Desugar(gast.NodeTransformer):
    def __init__(self, names: Names, class_name: str | None, code: CodeType) -> None:
        self.names = names
        self.postpones_annotations = bool(code.co_flags & __future__.annotations.compiler_flag)
        # What the `__qualname__` of a definition here begins with, and whether here is the body of a class.
        self.prefix, self.is_in_class = code.co_qualname.removesuffix(code.co_name), False
        self.class_name = (class_name or "").lstrip("_")
        self.hoisted: list[Node] = []
        self.declared_global: set[str] = set()
        # The name that tracebacks show for each generated `def`.
        self.display_names: dict[str, str] = {}
        # For each that stands for a `def` or a lambda: its first line, and whether it had annotations.
        self.origins: dict[str, tuple[int, bool]] = {}
        # For each that stands for a generator: its definition as it was, and the class around it.
        self.generators: dict[str, tuple[Node, str]] = {}

    def mangled(self, name: str) -> str:
        private = self.class_name and name.startswith("__") and not name.endswith("__")
        return f"_{self.class_name}{name}" if private else name

    def qualified(self, name: str) -> str:
        return name if name in self.declared_global else self.prefix + name

    def function(self, node: Node, display_name: str, is_class: bool = False) -> Node:
        is_lambda = isinstance(node, gast.Lambda)
        body = [placed(gast.Return(node.body), node.body)] if is_lambda else node.body
        generator = copy.deepcopy(node) if self.origins and generators.suits_a_loop(node) else None
        arguments = node.args
        annotations = [getattr(node, "returns", None), *(p.annotation for p in nodes.parameter_nodes(arguments))]
        first_line = min(item.lineno for item in [node, *getattr(node, "decorator_list", [])])
        arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
        for parameter in nodes.parameter_nodes(arguments):
            parameter.id, parameter.annotation = self.mangled(parameter.id), None
        name, outer = self.names.fresh("function"), (self.declared_global, self.prefix, self.is_in_class)
        self.display_names[name], self.origins[name] = display_name, (first_line, any(annotations))
        if generator is not None:
            self.generators[name] = generator, self.class_name
        if self.is_in_class and any(getattr(item, "id", None) == "super" for item in gast.walk(node)):
            body = [placed(gast.Nonlocal(["__class__"]), node), *body]
        self.prefix = self.qualified(display_name) + ("." if is_class else ".<locals>.")
        self.is_in_class = is_class
        own = (item for statement in body for item in nodes.in_scope(statement))
        self.declared_global = {name for item in own if isinstance(item, gast.Global) for name in item.names}
        body = self.block([*body, placed(gast.Return(None), body[-1])])
        self.declared_global, self.prefix, self.is_in_class = outer
        return placed(nodes.define(name, arguments, _move_rest_into_else(body, MOVES_INTO_ELSE)), node)

    def block(self, statements: list[Node]) -> list[Node]:
        outer, result = self.hoisted, []
        for statement in statements:
            self.hoisted = []
            visited = self.visit(statement)
            made = self.hoisted + (visited if isinstance(visited, list) else [visited])
            result += [placed(new, statement) for new in made]
        self.hoisted = outer
        return result

    def generic_visit(self, node: Node) -> Node:
        for field, value in gast.iter_fields(node):
            if isinstance(value, list) and value and isinstance(value[0], gast.stmt):
                setattr(node, field, self.block(value))
            elif isinstance(value, list):
                setattr(node, field, [self.visit(item) if isinstance(item, gast.AST) else item for item in value])
            elif isinstance(value, gast.AST):
                setattr(node, field, self.visit(value))
        return node

    def visit_Name(self, node: Node) -> Node:
        node.id = self.mangled(node.id)
        return node

    def visit_Attribute(self, node: Node) -> Node:
        node.attr = self.mangled(node.attr)
        return self.generic_visit(node)

    def visit_Global(self, node: Node) -> Node:
        node.names = [self.mangled(name) for name in node.names]
        return node

    visit_Nonlocal = visit_Global

    def closure(self, node: Node, display_name: str) -> Node:
        arguments = node.args
        defaults = tuple_of(map(self.visit, arguments.defaults))
        named = [(p.id, value) for p, value in zip(arguments.kwonlyargs, arguments.kw_defaults) if value]
        keywords = tuple_of(tuple_of([literal(self.mangled(name)), self.visit(value)]) for name, value in named)
        twins = [generators.pushed(copy.deepcopy(node), CONSUMER, self.names)] if generators.suits_a_loop(node) else []
        self.hoisted += (functions := [self.function(each, display_name) for each in [node, *twins]])
        made = [load(function.name) for function in functions]
        return placed(self.names.operator("closure", made[0], defaults, keywords, *made[1:]), node)

    def visit_Lambda(self, node: Node) -> Node:
        return self.closure(node, "<lambda>")

    def visit_FunctionDef(self, node: Node) -> Node:
        decorators = [self.visit(decorator) for decorator in node.decorator_list]
        value = self.closure(node, node.name)
        for decorator in reversed(decorators):
            value = placed(call(decorator, value), decorator)
        return assign(self.mangled(node.name), value)

    def comprehension(self, node: Node, innermost: list[Node], extra: list[str], ends: Any = ((), ())) -> Node:
        """A function of the outermost iterable, which runs `innermost` for each element."""
        source, body = self.names.fresh("iterable"), innermost
        for position, clause in reversed(list(enumerate(node.generators))):
            for condition in reversed(clause.ifs):
                body = [placed(gast.If(condition, body, []), condition)]
            body = [placed(gast.For(clause.target, clause.iter if position else load(source), body, [], None), node)]
        # A walrus binds in the function around the comprehension.
        walruses = sorted({item.target.id for item in gast.walk(body[0]) if isinstance(item, gast.NamedExpr)})
        declarations = []
        for name in walruses:
            is_global = name in self.declared_global
            declarations.append((gast.Global if is_global else gast.Nonlocal)([name]))
            self.hoisted.append(gast.AnnAssign(nodes.store(self.mangled(name)), literal(None), None, 1))
        body = [placed(statement, node) for statement in [*declarations, *ends[0], *body, *ends[1]]]
        definition = placed(nodes.define("", nodes.parameters([source, *extra]), body), node)
        function = self.function(definition, "<comprehension>")
        self.hoisted.append(function)
        return load(function.name)

    def collect(self, node: Node) -> Node:
        result = self.names.fresh("result")
        if isinstance(node, gast.DictComp):
            empty, method, items = gast.Dict([], []), "__setitem__", [node.key, node.value]
        elif isinstance(node, gast.SetComp):
            empty, method, items = gast.Set([]), "add", [node.elt]
        else:
            empty, method, items = gast.List([], gast.Load()), "append", [node.elt]
        add = placed(gast.Expr(call(gast.Attribute(load(result), method, gast.Load()), *items)), items[0])
        iterable = self.visit(node.generators[0].iter)
        function = self.comprehension(node, [add], [], ([assign(result, empty)], [gast.Return(load(result))]))
        return placed(call(function, iterable), node)

    visit_ListComp = visit_SetComp = visit_DictComp = collect

    def visit_GeneratorExp(self, node: Node) -> Node:
        """Two forms: one yields, and one is a loop that hands each element to a consumer, so it can be staged."""
        iterable, twin, emit = (self.visit(node.generators[0].iter), copy.deepcopy(node), self.names.fresh("emit"))
        hand_over = gast.If(call(load(emit), node.elt), [gast.Return(None)], [])
        push = self.comprehension(node, [placed(hand_over, node.elt)], [emit])
        pull = self.comprehension(twin, [placed(gast.Expr(gast.Yield(twin.elt)), node.elt)], [])
        return placed(self.names.operator("generator", iterable, push, pull), node)

    def visit_Match(self, node: Node) -> list[Node]:
        return self.block(match_to_ifs(node, self.names))

    def visit_Assert(self, node: Node) -> list[Node]:
        failure = gast.Raise(self.names.operator("assertion_error", *filter(None, [node.msg])), None)
        test = gast.If(gast.UnaryOp(gast.Not(), node.test), [placed(failure, node)], [])
        return self.block([placed(test if __debug__ else gast.Pass(), node)])

    def visit_AnnAssign(self, node: Node) -> Node | list[Node]:
        if self.is_in_class and node.simple:
            name = self.mangled(node.target.id)
            note = classes.annotating(name, node.annotation, self.names, self.postpones_annotations)
            first = [] if node.value is None else [assign(node.target, node.value)]
            return self.block([placed(statement, node) for statement in (*first, note)])
        if node.value is not None:
            return self.visit(assign(node.target, node.value))
        return gast.AnnAssign(self.visit(node.target), literal(None), None, 1) if node.simple else gast.Pass()

    def visit_With(self, node: Node) -> Node:
        if len(node.items) > 1:
            node.items, node.body = node.items[:1], [placed(gast.With(node.items[1:], node.body, None), node)]
        return self.generic_visit(node)

    def visit_Import(self, node: Node) -> list[Node]:
        return [
            assign(
                alias.asname or alias.name.split(".")[0],
                self.names.operator("import_module", literal(alias.name), literal(alias.asname is not None)),
            )
            for alias in node.names
        ]

    def visit_ImportFrom(self, node: Node) -> list[Node]:
        origin = node.module or "", node.level or 0
        return [
            assign(alias.asname or alias.name, self.names.on_frame("import_from", *map(literal, (*origin, alias.name))))
            for alias in node.names
        ]

    def refuse(self, construct: str) -> Node:
        return gast.Expr(self.names.operator("unsupported", literal(construct)))

    def visit_ClassDef(self, node: Node) -> Node:
        if getattr(node, "type_params", None):
            return self.refuse("a class with type parameters")
        names, outer = self.names, self.class_name
        decorators = [self.visit(decorator) for decorator in node.decorator_list]
        bases = self.visit(tuple_of(classes.as_type(base, names) for base in node.bases))
        keys = [keyword.arg and literal(keyword.arg) for keyword in node.keywords]
        keywords = self.visit(gast.Dict(keys, [keyword.value for keyword in node.keywords]))
        *_, namespace = header = [names.fresh(hint) for hint in ("bases", "keywords", "namespace")]
        making = assign("__class__", names.operator("make_class", literal(node.name), *map(load, header)))
        body = [*classes.preamble(node, self.qualified(node.name), names), *node.body, making]
        body = [placed(statement, node) for statement in (*body, gast.Return(load("__class__")))]
        self.class_name = node.name.lstrip("_")
        function = self.function(placed(nodes.define("", nodes.parameters(header), body), node), node.name, True)
        self.class_name = outer
        classes.InNamespace(function.body, namespace, names).generic_visit(function)
        self.hoisted.append(function)
        value = placed(call(load(function.name), bases, keywords, gast.Dict([], [])), node)
        for decorator in reversed(decorators):
            value = placed(call(decorator, value), decorator)
        return assign(self.mangled(node.name), value)

    def visit_AsyncFunctionDef(self, node: Node) -> Node:
        return self.refuse("`async def`")

    def visit_TryStar(self, node: Node) -> Node:
        return self.refuse("`except*`")

    def visit_TypeAlias(self, node: Node) -> Node:
        return self.refuse("a type statement")


def _is_inert(statement: Node) -> bool:
    """Unreachable statements still decide which names are local, and whether a function is a generator."""
    kinds = gast.Yield | gast.YieldFrom | gast.Global | gast.Nonlocal
    return not any(isinstance(node, kinds) for node in nodes.in_scope(statement))


def _move_rest_into_else(statements: list[Node], moves: int) -> list[Node]:
    result: list[Node] = []
    for position, statement in enumerate(statements):
        result.append(statement)
        open_branch = None
        if isinstance(statement, gast.If) and moves and position + 1 < len(statements):
            leaving = always_leaves(statement.body), always_leaves(statement.orelse)
            if leaving[0] != leaving[1]:
                open_branch = statement.orelse if leaving[0] else statement.body
                open_branch += statements[position + 1 :]
        for block in nodes.blocks_of(statement):
            block[:] = _move_rest_into_else(block, moves - (block is open_branch))
        if open_branch is not None:
            break
        if always_leaves(result) and all(map(_is_inert, statements[position + 1 :])):
            break
    return result
