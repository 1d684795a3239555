"""What a type checker sees of a user's functions."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent

# A line that must be an error says so, and mypy reports one that is not.
PROGRAM = """
from typing import Any, assert_type

import to_static as ts


def plain(x: float, *, steps: int = 3) -> float:
    return x * steps


@ts.to_static
def bare(x: float, *, steps: int = 3) -> float:
    return x * steps


@ts.jit.to_static(backend="interpreter")
def with_options(x: float, *, steps: int = 3) -> float:
    return x * steps


class Model(ts.nn.Layer):
    @ts.to_static
    def run(self, x: float, *, steps: int = 3) -> float:
        return x * steps

    @ts.grad
    def slope(self, x: float, *, steps: int = 3) -> float:
        return x * steps


assert_type(ts.to_static(Model()), Model)
assert_type(ts.value_and_grad(bare)(1.0), tuple[float, Any])
assert_type(ts.jvp(bare, (1.0,), (1.0,))[0], float)
assert_type(ts.vjp(bare, 1.0)[0], float)
assert_type(bare.explain(1.0), str)
assert_type(Model.run(Model(), 1.0), float)
ts.grad(bare).explain(1.0)
ts.grad(ts.Tensor(1.0), [ts.Tensor(1.0)], create_graph=True)
with ts.no_grad():
    pass
"""
SAME_RESULT = ["bare", "with_options", "Model().run", "ts.no_grad()(plain)", "ts.jit.not_to_static(plain)"]
SAME_RESULT += [f"ts.{name}(plain)" for name in ("custom_vjp", "custom_jvp", "recompute", "no_grad")]
OTHER_RESULT = [f"ts.{name}(bare)" for name in ("value_and_grad", "grad", "jacobian", "hessian", "vmap")]
OTHER_RESULT += ["ts.vmap(ts.grad(plain))", "Model().slope"]


def test_decorators_and_transforms_keep_the_signature(tmp_path):
    lines = [f"assert_type({function}(1.0, steps=2), float)" for function in SAME_RESULT]
    for function in SAME_RESULT + OTHER_RESULT:
        lines += [f"{function}(1.0, steps=2)", f"{function}('1')  # type: ignore[arg-type]"]
        lines += [f"{function}(1.0, stops=2)  # type: ignore[call-arg]"]
    (tmp_path / "user.py").write_text("# mypy: warn-unused-ignores" + PROGRAM + "\n".join(lines))
    # Laid out as `.ci/typecheck` does it, whose cache then serves.
    for name in ("to_static", "ir", "autograd", "executor"):
        target = tmp_path / "to_static" / name.removeprefix("to_static")
        shutil.copytree(ROOT / name, target, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copy)
    options = ["--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache"]
    command = [sys.executable, "-m", "mypy", *options, "user.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "source file" in report and "user.py" not in report, report
