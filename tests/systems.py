"""What only some operating systems, and some releases of NumPy, have."""

import ctypes
import os
import re
import sys

import numpy as np
import pytest

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has neither fork nor interval timers")


def glibc_function(name):
    if sys.platform != "linux" or not hasattr(libc := ctypes.CDLL(None), name):
        pytest.skip("needs glibc")
    return getattr(libc, name)


def cap_memory(size):
    """Unless there is a cap already. Only Linux enforces one."""
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (size, hard))


def importing_from(folder):
    """The environment for a child process, which still finds whatever this one does."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def skip_if_numpy_lacks(source):
    if missing := [name for name in re.findall(r"\bnp\.(\w+)\(", source) if not hasattr(np, name)]:
        pytest.skip(f"this NumPy has no `{missing[0]}`")
