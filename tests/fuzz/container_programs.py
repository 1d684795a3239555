"""Programs about tables, queues, linked objects, the caller's nests, recursion and generators."""

import random

from tests.fuzz.grammar import indent, module, rules, used
from tests.fuzz.statements import COMMON, CONTROL, Statements

_SHARED = rules(
    number="$number + $number | np.sin($number) | $number * $number | $read | $read | $read",
    number_leaf="x[$index] | x[$index] | total | 0.25",
    test="$number $sign $number | x[i] > 0.1 | $question | $question | not $question",
    test_leaf="x[$index] > 0.1 | i % 2 == 0",
    key="$small | $small | ($small, i % 2) | $small * 8",
    small="i | int(x[$index] * 3) | int(x[$index] * 3) | len(x) - i | 1",
)

_TABLES = rules(
    simple="""
        table[$key] = $number | table[$key] = table.get($key, 0.0) + $number | total += table.pop($key, 0.5)
        total += table.setdefault($key, $number) | del table[$key] | groups[$key].append($number) | counts[$key] += 1
        seen.add($key) | seen.discard($key) | seen $combine {$key for i in range(len(x))} | total += $read
        table = {key: value * 2 for key, value in table.items() if value > 0} | table.update({$key: $number})
        counts.update($small for i in range(len(x))) | recent[$key] = $number | recent.move_to_end($key)
        total += recent.popitem(last=False)[1] if recent else 0.0 | kept.append(list(seen)) | table.clear()
        kept.append(counts.most_common(2)) | total += own[$key] | own[$key] += $number | groups.pop($key, None)
        other = table; table = dict(recent); other[$key] = $number | kept.append(list(table))
    """,
    combine="|= | &= | -= | ^=",
    read="""
        table.get($key, 0.5) | sum(table.values(), 0.0) | sum(groups[$key], 0.0) | counts[$key] * 0.5 | len(seen) * 0.5
        max(table.values(), default=0.0) | table[$key] | sum((k * v for k, v in enumerate(recent.values())), 0.0)
    """,
    question="$key in table | $key in seen | $key in groups | table | len(counts) > 1",
)
_QUEUES = rules(
    simple="""
        heapq.heappush(heap, ($number, i)) | total += heapq.heappop(heap)[0] if heap else 0.0 | line.append($number)
        total += heapq.heappushpop(heap, ($number, i))[0] | line.appendleft($number) | total += line.popleft()
        total -= line.pop() if line else 0.0 | line.rotate($small) | window.append($number) | items.append($number)
        bisect.insort(ordered, $number) | items.insert($small, $number) | total += items.pop(0) | items.reverse()
        items.sort(key=lambda v: (int(v * 2), -v)) | rows.append([v for v in items if v > 0.1]) | rows.append(items)
        rows[$small % len(rows)].append($number) | items = rows[$small % len(rows)] | rows.sort(key=len)
        items = items[1:] + [$number] | kept.append(($number, list(items))) | total += $read | stack.push($number)
    """,
    read="""
        sum(line, 0.0) | sum(window, 0.0) | bisect.bisect(ordered, $number) * 0.5 | items[$small] | stack.top()
        sum(rows[$small % len(rows)], 0.0) | sum(heapq.nsmallest(2, items), 0.0) | min(heap, default=(0.5, 0))[0]
    """,
    question="heap | line | len(items) > 2 | rows[-1] is items | stack",
)
_OBJECTS = rules(
    simple="""
        nodes.append(Node($number, $node)) | node = $node | $node.value $update $number | $node.link = $node
        node = Node($number, node) | nodes = [each for each in nodes if each.value > 0] + [node] | total += $read
        $node.place += $number | $node.place[$small % 2] $update $number | $node.place = $node.place * 0.5
        $node.place = $node.place | nodes.sort(key=lambda each: int(each.value * 3)) | $node.log.append($number)
        people.append({"age": $number, "state": "new"}) | $person["age"] $update $number | $person["state"] = "old"
        person = $person | $person["note"] = 1.0 | people = [each for each in people if each["age"] > 0] + [person]
    """,
    node="node | node | nodes[$small % len(nodes)] | nodes[-1] | (node.link or node)",
    person="person | people[$small % len(people)]",
    read="""
        $node.value | $node.place.sum() | sum(each.value for each in nodes) | $person["age"] | sum($node.log, 0.0)
        np.array([each.place for each in nodes]).mean() | max(nodes, key=lambda each: int(each.value)).value
    """,
    question='$node is $node | $node.link is None | $person["state"] == "old" | person is $person',
)
_NESTS = rules(
    simple="""
        grid[$row][$small % 3] $update $small | grid[$row].append($small) | row = grid[$row] | row.reverse()
        total += $read | graph[$row].append(($row, 0.5)) | graph[$row + 20] = [] | edges.sort(key=lambda e: e[1])
        kept.append(grid[$row]) | grid[$row] = [1, 2, $small] | total += edges.pop()[0] | costs[$row][0] = 1.5
        grid[$row], grid[0] = grid[0], grid[$row] | print(grid[$row])
    """,
    row="$small % 20",
    read="""
        grid[$row][$small % 3] * 0.5 | sum(row) * 0.25 | sum((w * x[v % len(x)] for v, w in graph[$row]), 0.0)
        edges[$small][0] | costs[$row].get($small, 0.5) | sum(costs[$row].values(), 0.0) | len(graph) * 0.5
    """,
    question="$small in row | row is grid[$row] | $small * 8 in graph | $small in costs[$row]",
)
_RECURSION = rules(
    simple="total += $read | total = $read | kept.append($number) | x[$index] $update $number",
    read="""
        walk($number, $depth, kept) | split(x, $depth) | even($number, $depth) | size(grown(x[i:], $depth))
        recalled($depth + 3) * x[i] | sum(merged(list(x[i:])), 0.0) | guarded($number, $depth) | local($depth)
    """,
    depth="i | int(abs(x[$index]) * 4) % 6 | 2",
    question="is_odd($depth)",
    step="np.sin(v) | v * 0.5 + 1 | -v",
    again="walk($step, n - 1, log) | walk($step, n - 1, log) * walk(v, n // 2, log) | walk($step, n - 2, log) + v",
)
_GENERATORS = rules(
    simple="""
        total += $read | total += next(stream, 0.5) | stream = $items_leaf | kept.append(list($items))
        x[$index] += 0.25 | limit = $number | kept.append([a * b for a, b in zip($items, $items_leaf)])
    """,
    items="""
        above(x, $number) | above(x, 0.1) | watching() | pairs_of($items) | (v * 2 for v in $items if v < 1)
        itertools.islice($items, 1, i + 2) | itertools.takewhile(lambda v: v < 1, $items) | halves(x[i], 3)
    """,
    items_leaf="above(x, 0.1) | watching()",
    read="sum($items, 0.0) | max($items, default=0.5) | next($items, 0.25)",
    question="any(v > 0.5 for v in $items)",
)

_DEFINITIONS = {
    "Own": "class Own(dict):\n    def __missing__(self, key):\n        return 0.25",
    "Stack": """
class Stack(list):
    def push(self, value):
        self.append(value)

    def top(self):
        return self[-1] if self else 0.5""",
    "Node": """
class Node:
    def __init__(self, value, link):
        self.value, self.link, self.place, self.log = value, link, np.array([value, 1.0]), []""",
    "walk": """
def walk(v, n, log):
    if n <= 0:
        return v
    log.append(v)
    return $again""",
    "split": """
def split(part, n):
    if len(part) < 2 or not n:
        return part.sum()
    return split(part[: len(part) // 2], n - 1) * np.cos(split(part[len(part) // 2 :], n - 1))""",
    "even": """
def even(v, n):
    return odd($step, n - 1) * 0.5 if n > 0 else -v


def odd(v, n):
    return even($step, n - 1) + v if n > 0 else v""",
    "is_odd": "def is_odd(n):\n    return n > 0 and not is_odd(n - 1)",
    "grown": """
def grown(part, n):
    if len(part) < 2 or not n:
        return None
    return {"at": part[0], "low": grown(part[part < part[0]], n - 1), "high": grown(part[part > part[0]], n - 1)}""",
    "size": """
def size(tree):
    return 0.0 if tree is None else tree["at"] + size(tree["low"]) - 0.5 * size(tree["high"])""",
    "recalled": """
@functools.cache
def recalled(n):
    return 1.0 if n < 2 else recalled(n - 1) / 2 + recalled(n - 2) / 3""",
    "merged": """
def merged(items):
    if len(items) < 2:
        return items
    return merged(items[1::2]) + [v * 0.5 for v in merged(items[::2])]""",
    "guarded": """
def guarded(v, n):
    if n <= 0:
        raise ValueError
    try:
        return guarded($step, n - 1) + v
    except ValueError:
        return v * 2""",
    "above": "def above(values, least):\n    for v in values:\n        if v > least:\n            yield v",
    "pairs_of": """
def pairs_of(items):
    last = 0.0
    for k, v in enumerate(items):
        if k % 2:
            yield last + v
        last = v""",
    "halves": """
def halves(v, n):
    if n and abs(v) > 0.2:
        yield from halves(v / 2, n - 1)
        yield v""",
}
_LOCALS = {
    "table": "table = {}",
    "groups": "groups = collections.defaultdict(list)",
    "counts": "counts = collections.Counter()",
    "seen": "seen = set()",
    "recent": "recent = collections.OrderedDict()",
    "own": "own = Own()",
    "heap": "heap = []",
    "line": "line = collections.deque([0.5])",
    "window": "window = collections.deque(maxlen=3)",
    "ordered": "ordered = []",
    "items": "items = [x[0], x[1]]",
    "rows": "rows = [[x[2]]]",
    "stack": "stack = Stack()",
    "node": "node = Node(x[0], None)",
    "nodes": "nodes = [Node(v, node) for v in x]",
    "person": 'person = {"age": x[1], "state": "new"}',
    "people": "people = [person]",
    "row": "row = grid[1]",
    "limit": "limit = 0.0",
    "watching": "def watching():\n    for v in x:\n        if v > limit:\n            yield v - limit",
    "stream": "stream = watching()",
    "local": "def local(n):\n    nonlocal total\n    total += 0.125\n    return x[n % 3] * local(n - 1) if n else 1.0",
}
# These have cycles, or are no data.
_SHOWN_AS = {
    "node": "node.value, node.place, node.log",
    "nodes": "[(each.value, each.place, each.log, each.link is node) for each in nodes]",
    **dict.fromkeys(("watching", "stream", "local"), "0"),
}
_GIVEN = {
    "grid": "[draw.integers(0, 5, 3 + k % 2).tolist() for k in range(20)]",
    "graph": "{k: [(int(v), draw.random()) for v in draw.integers(0, 20, k % 4)] for k in range(20)}",
    "edges": "[(draw.random(), k % 7) for k in range(40)]",
    "costs": "[{int(v): draw.random() for v in draw.integers(-2, 4, 3)} for _ in range(20)]",
}
SUBJECTS = {
    "tables": _TABLES,
    "queues": _QUEUES,
    "objects": _OBJECTS,
    "nests": _NESTS,
    "recursion": _RECURSION,
    "generators": _GENERATORS,
}


def generate(seed, has_gradient):
    """The subject, the text, and whether it is differentiated."""
    choices = random.Random(f"containers {seed}")
    subject = choices.choice(list(SUBJECTS))
    grammar, lines = Statements(seed, CONTROL | COMMON | _SHARED | SUBJECTS[subject], budget=4), []
    for _ in range(choices.randint(2, 4)):
        grammar.spent = 0
        lines += grammar.lines("$statement")
    local = used("\n".join(lines), _LOCALS)
    shown = "".join(f"{_SHOWN_AS.get(name, name)}, " for name in local)
    start = "x, total, fuel, i, kept = x.copy(), x[0] * 0.5, 5, 0, []"
    body = "\n".join([start, *local.values(), *lines, f"return total, (kept, {shown})"])
    given = used(body, _GIVEN)
    calls = [
        f"draw = np.random.default_rng({seed})",
        f"for length in {choices.choice([(4, 4), (3, 5, 6), (12, 12)])}:",
        f"    yield draw.normal(size=length), {', '.join(given.values())}",
    ]
    text = module(
        *(grammar.expand(each.strip()) for each in used(body, _DEFINITIONS).values()),
        f"def f(x, {', '.join(given)}):\n{indent(body)}",
        "def calls():\n" + indent("\n".join(calls)),
    )
    return subject, text, has_gradient
