"""Small programs that mix control flow with one or two features of Python, and the calls to make of them."""

import ast
import inspect
import re

from tests.fuzz import helpers
from tests.fuzz.features import ARGUMENTS, CHANGES, CORE, FEATURES, GLOBALS, LOCALS, RESULTS
from tests.fuzz.grammar import WORD, Grammar, indent, module, rules, used

SETUP = rules(start="0.5 | x.sum() | x.sum() | 0", box_class="Box | Child")


def _helper_texts():
    lines = inspect.getsource(helpers).splitlines()
    for node in ast.parse("\n".join(lines)).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            first = min(each.lineno for each in [node, *node.decorator_list])
            yield node.name, "\n".join(lines[first - 1 : node.end_lineno])
        elif isinstance(node, ast.Assign) and node.targets[0].id not in GLOBALS:
            yield node.targets[0].id, ast.unparse(node)


HELPERS = dict(_helper_texts())


class Writer(Grammar):
    def line(self, name):
        self.spent = 0
        return self.expand(self.pick(name))

    def statement(self, depth, in_loop):
        roll = self.random.random()
        if roll < (0.6, 0.2, 0)[min(depth, 2)]:
            return self.compound(depth, in_loop)
        if depth and roll > 0.85:
            leave = self.random.choice(["break", "continue"]) if in_loop and roll < 0.96 else self.line("exit")
            return f"if {self.line('test')}:\n    {leave}"
        return self.line("simple")

    def block(self, depth, in_loop):
        return [self.statement(depth, in_loop) for _ in range(self.random.choice([1, 1, 2]))]

    def compound(self, depth, in_loop):
        def fill(match):
            lines = self.block(depth + 1, in_loop or match[2] == "LOOP")
            if match[2] == "RISKY":
                lines.insert(self.random.randint(0, len(lines)), self.line("risky"))
            return match[1] + "\n".join(lines).replace("\n", "\n" + match[1])

        return re.sub(r"( +)(BLOCK|LOOP|RISKY)", fill, self.line("compound").replace("COUNTER", f"i{depth}"))

    def values(self, size):
        if self.random.random() < 0.3:
            return [self.random.choice([0.0, 0.0, 1.0, -0.5]) for _ in range(size)]
        return [round(self.random.uniform(-1.5, 1.5), 4) for _ in range(size)]

    def calls(self, parameters, changing):
        size, lines = self.random.randint(2, 5), []
        count = self.random.choice(["np.int64({})"] * 4 + ["np.array({})", "{}"])
        resized, changed = self.random.choice([1, 2, 3, None, None, None]), self.random.randint(1, 3)
        for call in range(4):
            if call == resized:
                size = self.random.randint(0, 9)
            if call >= changed and changing and self.random.random() < 0.6:
                lines.append(self.random.choice(CHANGES[self.random.choice(changing)]))
            lines.append(f"x, n = np.array({self.values(size)}), {count.format(self.random.randint(0, 4))}")
            if "m" in parameters:
                lines.append(f"m = np.array([x + 1, x * x], order='{'CF'[size % 3 == 0]}')")
            lines.append(f"yield {', '.join(parameters)}")
        return "\n".join(lines)


def source(seed, has_gradient):
    writer = Writer(seed, CORE | SETUP)
    # Host calls have no gradient.
    names = [name for name in [*FEATURES, "exceptions"] if not (has_gradient and name == "host")]
    writer.features = [FEATURES[name] for name in writer.random.sample(names, writer.random.choice([1, 2, 2]))]
    body = "\n".join(writer.statement(0, False) for _ in range(writer.random.choice([1, 2, 2])))
    local = used(body + " s" * has_gradient, LOCALS)
    result = "(" + "".join(f"{name}, " for name in local if name in RESULTS) + ")"
    if has_gradient:
        result = " + ".join(RESULTS[name] for name in local if RESULTS.get(name)) + " + x.sum(), " + result
    body = writer.expand("\n".join([*local.values(), body, "return RESULT"])).replace("RESULT", result)
    words = set(WORD.findall(body))
    kept = {name: writer.expand(value) for name, value in ARGUMENTS.items() if name in words}
    parameters = ["x", "n", *["m"] * ("m" in words), *kept]
    setup = [f"{name} = {value}" for name, value in kept.items()]
    words |= set(WORD.findall(" ".join([*setup, *used(body, HELPERS).values()])))
    shared = {name: f"{name} = {value}" for name, value in GLOBALS.items() if name in words}
    declaration = [f"global {', '.join(shared)}"] if shared else []
    calls = "\n".join([*declaration, *setup, writer.calls(parameters, [name for name in CHANGES if name in words])])
    return module(
        *used("\n".join([body, calls, *shared.values()]), HELPERS).values(),
        *shared.values(),
        f"def f({', '.join(parameters)}):\n" + indent("\n".join([*declaration, body])),
        "def calls():\n" + indent(calls),
    )
