"""Each test runs on an emulated GPU, and with `-m gpu` on a real one."""

import functools
import sys

import pytest

import to_static as ts
from tests.cuda import double, double_functions, routing, toolchain  # noqa: F401
from to_static import executor
from to_static.ir.devices import Devices, require_gpu


@functools.cache
def real_cupy():
    """The module, or why there is none."""
    try:
        return require_gpu(0)
    except RuntimeError as error:
        return str(error)


@pytest.fixture(scope="module")
def compilers():
    """Every kernel that ran on the emulator must also compile with NVRTC, for each architecture."""
    if toolchain.COMPILER is None or toolchain.nvrtc() is None:
        pytest.skip("emulating a GPU needs g++ and nvidia-cuda-nvrtc")
    yield
    toolchain.check_with_nvrtc()


@pytest.fixture
def emulated(compilers, monkeypatch):
    """The double's counts."""
    toolchain.scheduler()
    for name, module in double.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(Devices, "in_use", False)
    monkeypatch.setattr(Devices, "default", None)
    return double.counts


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def cupy(request, monkeypatch):
    if request.param == "emulated":
        request.getfixturevalue("emulated")
        return double.cupy
    if isinstance(real_cupy(), str):
        pytest.skip(real_cupy())
    monkeypatch.setattr(Devices, "default", None)
    return real_cupy()


@pytest.fixture
def gpu_tensors(cupy):
    ts.set_device("gpu")


@pytest.fixture
def front_end(cupy, monkeypatch):
    """For what only the tracer decides. Compiling an emulated kernel takes a tenth of a second, so none is."""
    if cupy is double.cupy:
        monkeypatch.setattr(executor, "compile_program", routing.compile_for_host)
        monkeypatch.setattr(Devices, "evaluate", routing.evaluate_on_host)


@pytest.fixture
def gpu_programs(cupy, monkeypatch):
    monkeypatch.setattr(executor, "compile_program", routing.compile_for_gpu)
