"""Turns `match` into `if` statements."""

import gast

from to_static.rewrite.nodes import Names, Node, assign, literal, load, placed, store, tuple_of


def match_to_ifs(node: Node, names: Names) -> list[Node]:
    subject = names.fresh("subject")
    chain: list[Node] = []
    for case in reversed(node.cases):
        translator = _Pattern(names)
        tests = [translator.test(case.pattern, load(subject))]
        # Python binds a pattern's names only once all of it has matched.
        tests += [_binding(name, load(held)) for name, held in translator.captures.items()]
        test = placed(_all([*tests, *filter(None, [case.guard])]), case.pattern)
        chain = [placed(gast.If(test, case.body, chain), case.pattern)]
    return [placed(assign(subject, node.subject), node), *chain]


def _all(tests: list[Node]) -> Node:
    return gast.BoolOp(gast.And(), tests) if len(tests) > 1 else tests[0]


def _binding(name: str, value: Node) -> Node:
    """Assign, and be true: a tuple of one element is."""
    return tuple_of([gast.NamedExpr(store(name), value)])


def _compare(left: Node, operator: Node, right: Node) -> Node:
    return gast.Compare(left, [operator], [right])


def _item(owner: str, key: Node) -> Node:
    return gast.Subscript(load(owner), key, gast.Load())


class _Pattern:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.captures: dict[str, str] = {}

    def capture(self, name: str | None, value: Node) -> Node:
        if name is None:
            return literal(True)
        return _binding(self.captures.setdefault(name, self.names.fresh("capture")), value)

    def test(self, pattern: Node, value: Node) -> Node:
        if isinstance(pattern, gast.MatchValue):
            return _compare(value, gast.Eq(), pattern.value)
        if isinstance(pattern, gast.MatchSingleton):
            return _compare(value, gast.Is(), literal(pattern.value))
        if not isinstance(value, gast.Name):
            held = self.names.fresh("part")
            return _all([_binding(held, value), self.test(pattern, load(held))])
        if isinstance(pattern, gast.MatchOr):
            return gast.BoolOp(gast.Or(), [self.test(option, load(value.id)) for option in pattern.patterns])
        if isinstance(pattern, gast.MatchAs | gast.MatchStar):
            inner = [self.test(pattern.pattern, load(value.id))] if getattr(pattern, "pattern", None) else []
            return _all([*inner, self.capture(pattern.name, value)])
        return self.destructure(pattern, value.id)

    def destructure(self, pattern: Node, subject: str) -> Node:
        """The operator gives the values for the subpatterns, or None."""
        operator, parts = self.names.operator, list(pattern.patterns)
        if isinstance(pattern, gast.MatchSequence):
            star = next((k for k, part in enumerate(parts) if isinstance(part, gast.MatchStar)), None)
            values = operator("match_sequence", load(subject), literal(len(parts)), literal(star))
        elif isinstance(pattern, gast.MatchMapping):
            values = operator("match_mapping", load(subject), tuple_of(pattern.keys))
            parts.append(gast.MatchAs(None, pattern.rest))
        else:
            keywords = literal(tuple(pattern.kwd_attrs))
            values = operator("match_class", load(subject), pattern.cls, literal(len(parts)), keywords)
            parts += pattern.kwd_patterns
        held = self.names.fresh("parts")
        matched = _compare(gast.NamedExpr(store(held), values), gast.IsNot(), literal(None))
        return _all([matched, *(self.test(part, _item(held, literal(k))) for k, part in enumerate(parts))])
