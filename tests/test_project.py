"""The wheel and the examples."""

import functools
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.systems import importing_from

ROOT = Path(__file__).parent.parent
FOLDERS = ("ir", "autograd", "executor", "to_static")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel, built from a copy and unpacked away from the checkout."""
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    for name in (*FOLDERS, "setup.cfg", "pyproject.toml", "README.md"):
        copy = functools.partial(shutil.copytree, copy_function=shutil.copy) if name in FOLDERS else shutil.copy
        copy(ROOT / name, source / name)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    zipfile.ZipFile(next((source / "dist").glob("*.whl"))).extractall(target)
    return target


def test_wheel_holds_every_module(installed):
    for folder in FOLDERS:
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".py", ".ll", ".cuh", ".typed"):
                assert (
                    installed / "to_static" / path.relative_to(ROOT).as_posix().removeprefix("to_static/")
                ).is_file(), path


@pytest.mark.parametrize("example", sorted(path.name for path in (ROOT / "examples").glob("*.py")))
def test_example_runs_from_the_wheel(example, installed, tmp_path):
    command = [sys.executable, shutil.copy(ROOT / "examples" / example, tmp_path), "--quick"]
    done = subprocess.run(
        command,
        cwd=tmp_path,
        env=importing_from(installed),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and done.stdout, done.stderr
