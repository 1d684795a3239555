"""The commands in README.md and the docs. The sweep runs the fuzzers briefly, and the benchmarks in full."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TEXT = "\n".join(path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
# The extras that each needs, and its arguments to Python.
COMMANDS = list(dict.fromkeys(re.findall(r"(?:TO_STATIC_EXTRAS=(\S+) )?\./run ([^#`\n]*[^#`\s])", TEXT)))
SHORTER = {"--count": "2", "--seconds": "0.1"}


def run(arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout + done.stderr, done.stderr


def starting(start):
    return [(extras, shlex.split(command)) for extras, command in COMMANDS if command.startswith(start)]


def test_no_command_is_of_another_kind():
    kinds = "examples/", "-m pytest", "-m tests.fuzz", "-m benchmarks"
    assert sum(len(starting(kind)) for kind in kinds) == len(COMMANDS) > 10


def test_examples_and_markers_are_ones_that_the_tests_have(pytestconfig):
    assert all((ROOT / script).is_file() for _, (script, *_) in starting("examples/"))
    markers = {line.partition(":")[0] for line in pytestconfig.getini("markers")}
    assert {arguments[3] for _, arguments in starting("-m pytest -m")} <= markers


def test_ci_and_the_workflow_run_the_readmes_commands():
    blocks = re.findall(r"```(?:sh|powershell)\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    commands = [line.partition("#")[0].strip() for block in blocks for line in block.splitlines()]
    steps = re.findall(r"- run: (.*)", (ROOT / ".github/workflows/tests.yml").read_text("utf-8"))
    assert len(blocks) == 2 and set(commands) <= set(steps)
    assert commands[1] in (ROOT / ".ci/run").read_text("utf-8").splitlines()


@pytest.mark.sweep
@pytest.mark.parametrize("arguments", [arguments for _, arguments in starting("-m tests.fuzz")], ids=" ".join)
def test_a_fuzzer_runs(arguments):
    run([SHORTER.get(before, word) for before, word in zip([None, *arguments], arguments)])


def test_each_benchmark_can_be_started():
    for _, (_, name, *_) in starting("-m benchmarks"):
        spec = importlib.util.find_spec(name)
        source = Path(spec.origin).with_name("__main__.py") if spec.submodule_search_locations else Path(spec.origin)
        assert 'if __name__ == "__main__":' in source.read_text("utf-8")


@pytest.mark.sweep
@pytest.mark.skipif(sys.platform == "win32", reason="the benchmarks measure memory with `resource`")
@pytest.mark.parametrize(("extras", "arguments"), starting("-m benchmarks"), ids=str)
def test_a_benchmark_runs(extras, arguments, tmp_path):
    for extra, module in {"bench": "jax", "cuda13": "cupy"}.items():
        if extra in extras and importlib.util.find_spec(module) is None:
            pytest.skip(f"needs the `{extra}` extra")
    if "CHECKOUT" in arguments and "NPBENCH" not in os.environ:
        pytest.skip("needs NPBENCH to name a checkout")
    places = {"CHECKOUT": os.environ.get("NPBENCH"), "docs/performance.png": tmp_path / "chart.png"}
    run([places.get(word, word) for word in arguments])
