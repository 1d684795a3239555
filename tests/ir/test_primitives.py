"""A primitive is whole, is all that passes ask about, and is added as the architecture page says."""

import ast
import re
import shutil
import subprocess
import sys

from tests.systems import importing_from
from tests.test_rooms import MACHINE, ROOT, SOURCES
from to_static.autograd.rules import RULES, has_forward_rule
from to_static.executor.cpu.llvm.instructions import INSTRUCTIONS
from to_static.executor.cpu.lowerings.compiler import LOWERINGS
from to_static.executor.expansions import EXPANSIONS, ON_PARTS
from to_static.ir import PRIMITIVES, Kind, Primitive
from to_static.ir.core import no_kernel


def gaps():
    """What each primitive lacks, unless it says that it is meant to."""
    for name, primitive in PRIMITIVES.items():
        is_gone_by_then = primitive.kind in (Kind.MARKER, Kind.COMPOSITE)
        is_lowered = any(primitive in table for table in (LOWERINGS, INSTRUCTIONS, EXPANSIONS, ON_PARTS))
        if not primitive.is_structured and primitive.has_gradient != (primitive in RULES):
            yield name, "rule"
        if primitive in RULES and not has_forward_rule(primitive):
            yield name, "forward rule"
        if not (is_lowered or is_gone_by_then or primitive.runs_by_kernel):
            yield name, "lowering"
        if primitive.is_saved and not (primitive.is_structured or is_gone_by_then) and primitive.kernel is no_kernel:
            yield name, "kernel"


def test_every_primitive_has_a_rule_a_lowering_and_a_kernel():
    assert not list(gaps())


def test_a_bare_primitive_is_noticed():
    Primitive("bare")
    try:
        assert list(gaps()) == [("bare", "rule"), ("bare", "lowering"), ("bare", "kernel")]
    finally:
        del PRIMITIVES["bare"]


def keys_in(tree):
    """The expressions that are compared, matched or looked up."""
    for node in ast.walk(tree):
        match node:
            case ast.Compare():
                yield from [node.left, *node.comparators]
            case ast.Match(subject=key) | ast.Subscript(slice=key):
                yield key
            case ast.Call(func=ast.Attribute(attr="get"), args=[key, *_]):
                yield key
            case ast.Call(func=ast.Attribute(attr="startswith" | "endswith", value=key)):
                yield key


def names_compared(tree):
    candidates = (node for node in keys_in(tree) if isinstance(node, ast.Attribute | ast.Call))
    return [node.lineno for node in candidates if ast.unparse(node).endswith(("primitive.name", ".name()", ".label()"))]


def test_nothing_decides_by_an_operations_name():
    assert names_compared(ast.parse("op.primitive.name == 'add'\nTABLE[op.name()]")) == [1, 2]
    assert not [f"{path}:{line}" for path, tree in SOURCES.items() for line in names_compared(tree)]


USES_THE_NEW_PRIMITIVE = """
import numpy as np
from to_static.autograd.reverse.expand import expand_gradients
from to_static.executor import BACKENDS, compile_program
from to_static.executor.cpu.lowerings.compiler import is_lowered
from to_static.ir import parse_program

program = parse_program('''program main(%x: f64[20], %ones: f64[20]) {
  %y: f64[20] = isru(%x)
  %slope: f64[20] = grad(%y, %ones, %x, outputs=1, inputs=1)
  yield(%y, %slope)
}''')
assert is_lowered(program.block.ops[0])
x, expected = np.linspace(-3, 3, 20), lambda x: np.sin(np.arctan(x))
for backend in BACKENDS:
    y, slope = compile_program(expand_gradients(program), backend)(x, np.ones(20))
    np.testing.assert_allclose([y, slope], [expected(x), (expected(x + 1e-6) - expected(x - 1e-6)) / 2e-6], rtol=1e-6)
"""


def test_the_worked_example_adds_a_primitive_in_three_files(tmp_path):
    for folder in (*MACHINE, "to_static"):
        shutil.copytree(ROOT / folder, tmp_path / folder, copy_function=shutil.copy)
    shutil.copy(ROOT / "setup.cfg", tmp_path)
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    additions = re.findall(r"^# (\S+\.py).*\n(.*\n)", page, re.MULTILINE)
    assert [path.split("/")[0] for path, _ in additions] == list(MACHINE)
    for path, line in additions:
        (tmp_path / path).write_text((tmp_path / path).read_text("utf-8") + line, "utf-8")
    command, environment = [sys.executable, "-c", USES_THE_NEW_PRIMITIVE], importing_from(tmp_path)
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
