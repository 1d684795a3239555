"""Rewrites the statements of a desugared function."""

from collections.abc import Sequence

import gast

from to_static.rewrite import nodes
from to_static.rewrite.expressions import OPERATOR_NAMES, Expressions
from to_static.rewrite.liveness import Liveness
from to_static.rewrite.nodes import Names, Node, assign, cells, literal, load, placed, store, thunk, tuple_of
from to_static.rewrite.scopes import Scope, names_in


class FunctionRewriter:
    def __init__(self, function: Node, scope: Scope, names: Names, enclosing: frozenset[str]) -> None:
        self.function, self.scope, self.names = function, scope, names
        self.expressions = Expressions(names, scope, enclosing)
        self.value = self.expressions.visit
        self.live_after = Liveness(function, scope).after
        # In a generator, statements that hold a `yield` stay Python, and so do the jumps that reach them.
        self.native_jumps = {"return"} if scope.is_generator else set()

    def rewrite(self) -> Node:
        function, scope, names = self.function, self.scope, self.names
        # An annotation makes a name local without binding it, which `nonlocal` in the blocks needs.
        declared = sorted(scope.locals - set(scope.parameters))
        body = [gast.AnnAssign(store(name), literal(...), None, 1) for name in declared]
        shared = cells((scope.captured | scope.walrus_targets) & scope.locals)
        body.append(assign(names.frame, names.operator("enter", shared)))
        if function.args.kwarg:
            body.append(gast.Expr(names.operator("new", load(function.args.kwarg.id))))
        result = names.on_frame("result")
        last = function.body[-1]
        if not scope.is_generator and not scope.of_block(function.body[:-1]).jumps and isinstance(last, gast.Return):
            body += self.statements(function.body[:-1])
            body.append(placed(gast.Return(last.value and self.value(last.value)), last))
        else:
            body += self.statements(function.body) + ([] if scope.is_generator else [gast.Return(result)])
        return placed(nodes.define(function.name, function.args, body), function)

    def statements(self, statements: list[Node]) -> list[Node]:
        """What follows a statement that may jump runs only while no jump is pending."""
        runs: list[list[Node]] = [[]]
        for statement in statements:
            runs[-1].append(statement)
            if self.scope.facts[statement].jumps and not self.is_native(statement):
                runs.append([])
        result = self.straight(runs[0])
        for run in filter(None, runs[1:]):
            variables = self.variables(self.scope.of_block(run).assigned, run[-1])
            block = self.block("rest", run, result, rewritten=self.straight(run))
            result.append(placed(gast.Expr(self.names.on_frame("proceed", block, *variables)), run[0]))
        return result

    def straight(self, statements: list[Node]) -> list[Node]:
        result = []
        for statement in statements:
            kind = type(statement).__name__
            if nodes.blocks_of(statement)[:1] not in ([], [[]]) and self.is_native(statement):
                rewritten = self.native(statement)
            else:
                rewritten = getattr(self, f"rewrite_{kind}", lambda _: [gast.Pass()])(statement)
            result += [placed(new, statement) for new in rewritten]
        return result

    def is_native(self, statement: Node) -> bool:
        facts = self.scope.facts[statement]
        return facts.yields or bool(facts.jumps & self.native_jumps)

    def variables(self, assigned: set[str], last: Node) -> list[Node]:
        """The cells that a statement may write, and the names of those that are read afterwards."""
        assigned = assigned & self.scope.locals
        return [cells(assigned), literal(tuple(sorted(assigned & self.live_after[last])))]

    def block(
        self, hint: str, statements: list[Node], into: list[Node], target: Node = None, rewritten: Node = None
    ) -> Node:
        """Define a block in `into`. With a `target`, which may be False, it takes one argument to assign."""
        if not statements:
            return literal(None)
        name, argument = self.names.fresh(hint), self.names.fresh("value")
        assigned = self.scope.of_block(statements).assigned | names_in([target] if target else [], gast.Store)
        shared = sorted(assigned & self.scope.locals)
        body = [gast.Nonlocal(shared)] if shared else []
        if target:
            body += [placed(new, target) for new in self.assignment(target, load(argument))]
        body += self.statements(statements) if rewritten is None else rewritten
        parameters = nodes.parameters([] if target is None else [argument])
        into.append(placed(nodes.define(name, parameters, body), statements[0]))
        return load(name)

    def control(self, name: str, node: Node, definitions: list[Node], *arguments: Node) -> list[Node]:
        variables = self.variables(self.scope.facts[node].assigned, node)
        # Blame the line of the keyword, not the whole statement.
        call = placed(self.names.on_frame(name, *arguments, *variables), node)
        call.end_lineno, call.end_col_offset = call.lineno, call.col_offset
        return [*definitions, gast.Expr(call)]

    def rewrite_If(self, node: Node) -> list[Node]:
        blocks: list[Node] = []
        then, orelse = self.block("then", node.body, blocks), self.block("else", node.orelse, blocks)
        return self.control("if_", node, blocks, self.expressions.truth(node.test), then, orelse)

    def loop_blocks(self, node: Node, blocks: list[Node], target: Node = None) -> list[Node]:
        outer, self.native_jumps = self.native_jumps, self.native_jumps - {"break", "continue"}
        body = self.block("body", node.body, blocks, target)
        self.native_jumps = outer
        return [body, self.block("else", node.orelse, blocks)]

    def rewrite_While(self, node: Node) -> list[Node]:
        blocks: list[Node] = []
        test = self.expressions.lazy(node.test, as_truth=True)
        return self.control("while_", node, blocks, test, *self.loop_blocks(node, blocks))

    def rewrite_For(self, node: Node) -> list[Node]:
        blocks: list[Node] = []
        return self.control("for_", node, blocks, self.value(node.iter), *self.loop_blocks(node, blocks, node.target))

    def rewrite_With(self, node: Node) -> list[Node]:
        blocks: list[Node] = []
        body = self.block("body", node.body, blocks, node.items[0].optional_vars or False)
        return self.control("with_", node, blocks, self.value(node.items[0].context_expr), body)

    def rewrite_Try(self, node: Node) -> list[Node]:
        blocks: list[Node] = []
        body, handlers = self.block("try", node.body, blocks), []
        for handler in node.handlers:
            types = self.expressions.lazy(handler.type) if handler.type else literal(None)
            block = self.block("except", handler.body, blocks, handler.name or False)
            handlers.append(tuple_of([types, block, cells([handler.name.id] if handler.name else [])]))
        orelse, final = self.block("else", node.orelse, blocks), self.block("finally", node.finalbody, blocks)
        return self.control("try_", node, blocks, body, tuple_of(handlers), orelse, final)

    def native(self, node: Node) -> list[Node]:
        operator, prologue, outer = self.names.operator, [], self.native_jumps
        if isinstance(node, nodes.LOOPS):
            self.native_jumps = outer | {"break", "continue"}
        node.body = self.statements(node.body)
        self.native_jumps = outer
        for block in nodes.blocks_of(node)[1:]:
            block[:] = self.statements(block)
        if isinstance(node, gast.If | gast.While):
            node.test = self.expressions.truth(node.test)
        elif isinstance(node, gast.For):
            item = self.names.fresh("item")
            node.body[:0] = [placed(new, node) for new in self.assignment(node.target, load(item))]
            node.target, node.iter = store(item), operator("iterate", self.value(node.iter))
        else:
            prologue.append(gast.Expr(operator("native_cleanup")))
            for item in getattr(node, "items", []):
                item.context_expr = operator("manager", self.value(item.context_expr))
            for handler in getattr(node, "handlers", []):
                handler.type = handler.type and self.value(handler.type)
                handler.body.insert(0, gast.Expr(operator("caught")))
        return [*prologue, node]

    def jump(self, node: Node, kind: str, *arguments: Node) -> list[Node]:
        if kind in self.native_jumps:
            return [gast.Return(arguments[0]) if arguments else node]
        return [gast.Expr(self.names.on_frame(kind + "_", *arguments))]

    def rewrite_Break(self, node: Node) -> list[Node]:
        return self.jump(node, "break")

    def rewrite_Continue(self, node: Node) -> list[Node]:
        return self.jump(node, "continue")

    def rewrite_Return(self, node: Node) -> list[Node]:
        return self.jump(node, "return", self.value(node.value) if node.value else literal(None))

    def rewrite_Raise(self, node: Node) -> list[Node]:
        return [gast.Expr(self.names.operator("raise_", *map(self.value, filter(None, [node.exc, node.cause]))))]

    def rewrite_Expr(self, node: Node) -> list[Node]:
        return [gast.Expr(self.value(node.value))]

    def rewrite_FunctionDef(self, node: Node) -> list[Node]:
        enclosing = self.expressions.enclosing | self.scope.locals
        return [FunctionRewriter(node, self.scope.children[node], self.names, enclosing).rewrite()]

    def held(self, values: Sequence[Node], into: list[Node]) -> list[str]:
        """Evaluate each value once, into a temporary."""
        temporaries = [self.names.fresh("held") for _ in values]
        into += [assign(name, value) for name, value in zip(temporaries, values)]
        return temporaries

    def place(self, target: Node) -> tuple[str, list[Node]]:
        if isinstance(target, gast.Attribute):
            return "attribute", [self.value(target.value), literal(target.attr)]
        return "item", [self.value(target.value), self.value(target.slice)]

    def assignment(self, target: Node, value: Node) -> list[Node]:
        if isinstance(target, gast.Name):
            if target.id in self.scope.locals:
                return [assign(target.id, self.names.operator("named", literal(target.id), value))]
            return [gast.Expr(self.expressions.store_name(target.id, value))]
        if isinstance(target, gast.Tuple | gast.List):
            star = next((k for k, item in enumerate(target.elts) if isinstance(item, gast.Starred)), None)
            parts = [self.names.fresh("part") for _ in target.elts]
            values = self.names.operator("unpack", value, literal(len(parts)), literal(star))
            result = [assign(gast.Tuple([store(part) for part in parts], gast.Store()), values)]
            for item, part in zip(target.elts, parts):
                result += self.assignment(item.value if isinstance(item, gast.Starred) else item, load(part))
            return result
        kind, place = self.place(target)
        return [gast.Expr(self.names.operator(f"set_{kind}", value, *place))]

    def rewrite_Assign(self, node: Node) -> list[Node]:
        if len(node.targets) == 1:
            return self.assignment(node.targets[0], self.value(node.value))
        result: list[Node] = []
        (value,) = self.held([self.value(node.value)], result)
        return result + [new for target in node.targets for new in self.assignment(target, load(value))]

    def rewrite_AugAssign(self, node: Node) -> list[Node]:
        operator, name, target = self.names.operator, literal(OPERATOR_NAMES[type(node.op)]), node.target
        if isinstance(target, gast.Name):
            current = self.value(placed(load(target.id), target))
            return self.assignment(target, operator("inplace", name, current, self.value(node.value)))
        result: list[Node] = []
        kind, place = self.place(target)
        owner, key = self.held(place, result)
        updated = operator("inplace", name, operator(kind, load(owner), load(key)), self.value(node.value))
        return [*result, gast.Expr(operator(f"set_{kind}", updated, load(owner), load(key)))]

    def rewrite_Delete(self, node: Node) -> list[Node]:
        result = []
        for target in node.targets:
            if isinstance(target, gast.Tuple | gast.List):
                result += self.rewrite_Delete(gast.Delete(target.elts))
            elif not isinstance(target, gast.Name):
                kind, place = self.place(target)
                result.append(gast.Expr(self.names.operator(f"delete_{kind}", *place)))
            elif self.expressions.is_cell(target.id):
                is_local = literal(target.id in self.scope.locals)
                result.append(gast.Expr(self.names.operator("delete_cell", thunk(load(target.id)), is_local)))
            else:
                result.append(gast.Expr(self.names.on_frame("delete_global", literal(target.id))))
        return result
