"""Runs a user's script in processes of its own."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.systems import importing_from

ROOT = Path(__file__).parents[2]


def run_script(text, folder, *launcher, options=()):
    (folder / "script.py").write_text(text)
    # The launcher ends ranks that hang, which killing it would leave behind.
    environment = importing_from(ROOT) | {"MPIEXEC_TIMEOUT": "180"}
    return subprocess.run(
        [*launcher, sys.executable, *options, "script.py"],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=200,
        # A launcher that aborts kills whole process groups, so it gets its own.
        start_new_session=True,
    )


def launcher(count):
    """The `mpich` wheel puts it beside Python's scripts, and MS-MPI on the PATH."""
    pytest.importorskip("mpi4py")
    if (path := shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")) is None:
        pytest.skip("there is no mpiexec")
    return path, "-n", str(count)
