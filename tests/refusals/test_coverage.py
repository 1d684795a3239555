"""No refusal gives advice that has not been tried."""

import ast
import dataclasses
from pathlib import Path

from tests.refusals.registry import PAIRS

ROOT = Path(__file__).parent.parent.parent

# The position of the advice among the arguments of each call that makes a refusal.
ADVICE_POSITIONS = {"NeedsConcrete": 2} | dict.fromkeys(
    "ConversionError Dead ForeignArray UnforeseenResult require_eager __init__".split(), 1
)

# A part of each cause, and why.
WITHOUT_A_PAIR = {
    "the device cannot be changed": "needs a GPU",
    "a static function has one device": "needs a GPU",
    "native code needs": "needs a broken library, which test_platforms.py imitates before it follows the advice",
    "a static function runs on one stream": "needs CuPy, so test_cuda_arrays.py follows the advice",
    "CuPy lets a diagonal or a broadcast be written": "needs CuPy, so test_cuda_arrays.py follows the advice",
    "to_static itself failed": "needs a fault, which test_failures.py injects before it follows the advice",
    "control flow nests too deeply to be compiled": "tracing meets its own limits before the passes meet theirs",
    "what this dict, set or list holds": "the trace begins again with a table, or reports why it could not",
    "the members of this set": "the trace begins again with a table, or reports why it could not",
    "where its handler cannot be reached": "no program is known to reach it",
}


@dataclasses.dataclass(frozen=True)
class Site:
    place: str
    cause: tuple[str, ...]
    advice: str

    def has_cause(self, text):
        """A cause that is all computed could be any."""
        parts = [part for part in self.cause if len(part) > 12]
        return not parts or any(text in part or part in text for part in parts)


def texts(node, assignments):
    """The strings written in an expression, or in what was last assigned to its name."""
    if isinstance(node, ast.Name):
        earlier = [each for each in assignments if ast.unparse(each.targets[0]) == node.id]
        earlier = sorted((each for each in earlier if each.lineno < node.lineno), key=lambda each: each.lineno)
        return texts(earlier[-1].value, []) if earlier else ()
    if isinstance(node, ast.JoinedStr):
        return tuple(part.value for part in node.values if isinstance(part, ast.Constant))
    return tuple(part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and type(part.value) is str)


def sites_in(path):
    source = path.read_text("utf-8")
    if not any(name in source for name in ADVICE_POSITIONS if name != "__init__"):
        return
    nodes = list(ast.walk(ast.parse(source)))
    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    for node in nodes:
        given = []
        if isinstance(node, ast.Call) and (position := ADVICE_POSITIONS.get(ast.unparse(node.func).split(".")[-1])):
            advice = node.args[position : position + 1] + [each.value for each in node.keywords if each.arg == "advice"]
            given = [(texts(node.args[0], assignments), each) for each in advice]
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).endswith("advice"):
            given = [((), node.value)]
        elif isinstance(node, ast.arguments) and node.args and node.args[-1].arg == "advice":
            given = [((), each) for each in node.defaults[-1:]]
        for cause, advice in given:
            for text in texts(advice, assignments):
                if text[:1].isupper():
                    yield Site(f"{path.relative_to(ROOT)}:{advice.lineno}", cause, text)


def test_every_advice_has_a_pair():
    paths = (path for folder in ("to_static", "ir", "autograd", "executor") for path in (ROOT / folder).rglob("*.py"))
    sites = [site for path in paths for site in sites_in(path)]
    untried = [s for s in sites if not any(pair.advice in s.advice and s.has_cause(pair.cause) for pair in PAIRS)]
    excused = {key: [site for site in untried if key in "".join(site.cause)] for key in WITHOUT_A_PAIR}
    assert set(untried) - {site for found in excused.values() for site in found} == set()
    assert [key for key, found in excused.items() if not found] == [], "these need no excuse any more"
