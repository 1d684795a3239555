"""A generator function as a plain one that takes a single step. Its variables are the entries of a dict."""

import gast

from to_static.rewrite import generators, nodes
from to_static.rewrite.nodes import Names, Node, assign, literal, load, placed

# The entry that says where the next step begins, and what it holds once there is none.
RESUME, FINISHED = "<resume>", -1
# These bind a name in a way that no entry of a dict can stand for.
_BINDERS = gast.NamedExpr | gast.FunctionDef | gast.ClassDef | gast.Import | gast.ImportFrom | gast.Match
_COMPREHENSIONS = gast.ListComp | gast.SetComp | gast.DictComp | gast.GeneratorExp


def suits_a_machine(function: Node) -> bool:
    inside = [node for statement in function.body for node in gast.walk(statement)]
    binds = any(isinstance(node, _BINDERS) or (isinstance(node, gast.ExceptHandler) and node.name) for node in inside)
    is_special = (isinstance(x, gast.Name) and (x.id[:2] == "__" or isinstance(x.ctx, gast.Del)) for x in inside)
    return generators.suits_a_loop(function) and not binds and not any(is_special)


def _stored_in(node: Node) -> list[str]:
    """Leaving out the names of inner scopes."""
    if isinstance(node, gast.Name):
        return [node.id] * isinstance(node.ctx, gast.Store | gast.Param)
    if isinstance(node, _COMPREHENSIONS | gast.Lambda):
        return []
    return [name for child in gast.iter_child_nodes(node) for name in _stored_in(child)]


class _ToEntries(gast.NodeTransformer):
    def __init__(self, variables: set[str], state: str, names: Names) -> None:
        self.variables, self.state, self.names = variables, state, names

    def entry(self, name: str, context: Node) -> Node:
        return gast.Subscript(load(self.state), literal(name), context)

    def visit_Name(self, node: Node) -> Node:
        if node.id not in self.variables:
            return node
        entry = placed(self.entry(node.id, node.ctx), node)
        is_read = isinstance(node.ctx, gast.Load)
        return placed(self.names.operator("bound", entry, literal(node.id)), node) if is_read else entry

    def visit_AugAssign(self, node: Node) -> Node | list[Node]:
        if not isinstance(node.target, gast.Name) or node.target.id not in self.variables:
            return self.generic_visit(node)
        held, read = self.names.fresh("held"), self.visit(placed(load(node.target.id), node))
        update = gast.AugAssign(nodes.store(held), node.op, self.visit(node.value))
        return [placed(new, node) for new in (assign(held, read), update, assign(self.visit(node.target), load(held)))]

    def visit_AnnAssign(self, node: Node) -> Node:
        return placed(gast.Pass() if node.value is None else self.visit(assign(node.target, node.value)), node)

    def _without(self, shadowing: list[str]) -> "_ToEntries":
        return _ToEntries(self.variables - set(shadowing), self.state, self.names)

    def visit_Lambda(self, node: Node) -> Node:
        arguments = node.args
        arguments.defaults = list(map(self.visit, arguments.defaults))
        arguments.kw_defaults = [value and self.visit(value) for value in arguments.kw_defaults]
        node.body = self._without([p.id for p in nodes.parameter_nodes(arguments)]).visit(node.body)
        return node

    def visit_ListComp(self, node: Node) -> Node:
        first, node.generators[0].iter = self.visit(node.generators[0].iter), literal(None)
        self._without([name for clause in node.generators for name in _stored_in(clause.target)]).generic_visit(node)
        node.generators[0].iter = first
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp


class _Blocks(gast.NodeTransformer):
    """Cuts the body where it yields. As a visitor, it redirects the jumps of a statement that does not."""

    def __init__(self, entries: _ToEntries) -> None:
        self.entries, self.names, self.label = entries, entries.names, entries.names.fresh("label")
        self.blocks: list[list[Node]] = [[]]
        self.iterators: list[str] = []
        # Where `continue` and `break` lead. None inside a loop that stays one.
        self.loop: tuple[int, int] | None = None

    def new(self) -> int:
        self.blocks.append([])
        return len(self.blocks) - 1

    def jump(self, block: int) -> list[Node]:
        return [assign(self.label, literal(block)), gast.Continue()]

    def visit_Return(self, node: Node) -> list[Node]:
        dropped = [gast.Expr(node.value)] if node.value else []
        return [placed(new, node) for new in [*dropped, gast.Return(self.names.operator("no_item"))]]

    def visit_Break(self, node: Node) -> Node | list[Node]:
        target = self.loop and self.loop[isinstance(node, gast.Break)]
        return node if target is None else [placed(new, node) for new in self.jump(target)]

    visit_Continue = visit_Break

    def visit_For(self, node: Node) -> Node:
        outer, self.loop = self.loop, None
        node.body = self.generic_visit(gast.Module(node.body, [])).body
        self.loop = outer
        node.orelse = self.generic_visit(gast.Module(node.orelse, [])).body
        return node

    visit_While = visit_For

    def emit(self, block: int, origin: Node, *statements: Node) -> None:
        self.blocks[block] += [placed(statement, origin) for statement in statements]

    def add(self, statements: list[Node], block: int, then: int | None) -> None:
        """From `block` on. After them comes the block `then`, or the end."""
        for node in statements:
            if isinstance(node, gast.Expr) and isinstance(node.value, gast.YieldFrom):
                handed = gast.Expr(gast.Yield(load(item := self.names.fresh("item"))))
                node = placed(gast.For(nodes.store(item), node.value.value, [placed(handed, node)], [], None), node)
            if not generators.yields_in([node]):
                self.emit(block, node, *self.generic_visit(gast.Module([node], [])).body)
            else:
                self.cut(node, block, block := self.new())
        end = [gast.Return(self.names.operator("no_item"))] if then is None else self.jump(then)
        self.emit(block, statements[-1] if statements else None, *end)

    def cut(self, node: Node, block: int, after: int) -> None:
        if isinstance(node, gast.Expr):
            item, resume = self.names.fresh("item"), self.entries.entry(RESUME, gast.Store())
            made = assign(item, node.value.value or literal(None))
            return self.emit(block, node, made, assign(resume, literal(after)), gast.Return(load(item)))
        orelse = self.new() if node.orelse else after
        if isinstance(node, gast.If):
            self.emit(block, node, self.unless(node.test, orelse, node))
            self.add(node.body, block, after)
        else:
            self.begin_loop(node, block, head := self.new(), orelse)
            outer, self.loop = self.loop, (head, after)
            self.add(node.body, head, head)
            self.loop = outer
        if node.orelse:
            self.add(node.orelse, orelse, after)

    def unless(self, test: Node, block: int, origin: Node) -> Node:
        return gast.If(test, [placed(gast.Pass(), origin)], [placed(new, origin) for new in self.jump(block)])

    def begin_loop(self, node: Node, block: int, head: int, orelse: int) -> None:
        if isinstance(node, gast.While):
            self.emit(head, node, self.unless(node.test, orelse, node))
        else:
            operator, entry, item = self.names.operator, self.entries.entry, self.names.fresh("item")
            self.iterators.append(name := f"<iterator {len(self.iterators)}>")
            self.emit(block, node, assign(entry(name, gast.Store()), operator("stepper", node.iter)))
            step = operator("advanced", operator("bound", entry(name, gast.Load()), literal(name)))
            taken = assign(gast.Tuple([nodes.store(item), entry(name, gast.Store())], gast.Store()), step)
            test = self.unless(operator("is_item", load(item)), orelse, node)
            self.emit(head, node, taken, test, assign(node.target, operator("as_item", load(item))))
        self.emit(block, node, *self.jump(head))


def stepping(function: Node, names: Names) -> list[str]:
    """Changes the definition itself, and gives the keys of the dict that is now its one parameter."""
    statements = [node for statement in function.body for node in gast.walk(statement)]
    declarations = [node for node in statements if isinstance(node, gast.Global | gast.Nonlocal)]
    stored = [p.id for p in nodes.parameter_nodes(function.args)] + _stored_in(gast.Module(function.body, []))
    variables = [name for name in dict.fromkeys(stored) if not any(name in node.names for node in declarations)]
    entries = _ToEntries(set(variables), names.fresh("state"), names)
    (cut := _Blocks(entries)).add(entries.visit(gast.Module(function.body, [])).body, 0, None)
    tests = (gast.Compare(load(cut.label), [gast.Eq()], [literal(number)]) for number in range(len(cut.blocks)))
    finished = gast.Return(names.operator("no_item"))
    loop = [*(gast.If(test, block, []) for test, block in zip(tests, cut.blocks)), finished]
    body = [
        *(type(node)(node.names) for node in declarations),
        assign(cut.label, entries.entry(RESUME, gast.Load())),
        assign(entries.entry(RESUME, gast.Store()), literal(FINISHED)),
        gast.While(literal(True), [placed(node, function) for node in loop], []),
    ]
    function.args, function.body = nodes.parameters([entries.state]), [placed(node, function) for node in body]
    return [RESUME, *variables, *cut.iterators]
