"""Reads the tables in `pairs/`, where each entry is a refused program and the change that its advice asks for.

    = a part of the refusal's cause
    > its advice, or a part of it
      a line of both programs
    - a line of the refused program
    + a line of the rewritten one

The refusal names the line that ends in `# here`, or else the first `-` line. Where it arises outside a static function
or in code without source, the traceback leads to the line that ends in `# traceback`.

A program leaves its answer in `result`, which is `f(UP), f(DOWN)` unless it says otherwise. One that has neither `@jit`
nor `result` is the body of `f(x)`.
"""

import dataclasses
import re
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Pair:
    subject: str
    cause: str
    advice: str
    refused: str
    rewritten: str
    line: int

    def __str__(self):
        return self.subject + "." + "_".join(re.findall(r"\w+", self.cause))


def _pair(subject, entry):
    cause, advice, *lines = entry.strip().splitlines()
    assert advice.startswith("> ") and all(line[:2] in ("  ", "- ", "+ ") for line in lines), entry
    if not any(line[2:].startswith("result =") for line in lines):
        if not any("@jit" in line for line in lines):
            lines = ["  @jit", "  def f(x):", *(f"{line[:2]}    {line[2:]}" for line in lines)]
        lines.append("  result = f(UP), f(DOWN)")
    refused, rewritten = ([line for line in lines if line[0] != other] for other in "+-")
    named = [line for line in refused if line.endswith(("# here", "# traceback"))]
    named += [line for line in refused if line[0] == "-"]
    sources = ("".join(line[2:] + "\n" for line in program) for program in (refused, rewritten))
    return Pair(subject, cause, advice[2:], *sources, refused.index(named[0]) + 1)


PAIRS = [
    _pair(path.stem, entry)
    for path in sorted(Path(__file__).with_name("pairs").glob("*.txt"))
    for entry in re.split(r"(?m)^= ", path.read_text("utf-8"))[1:]
]
