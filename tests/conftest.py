"""Settings and fixtures for every test."""

import gc
import os
import shutil
import tempfile

import pytest


def pytest_configure(config):
    # Set before collection, because test modules import to_static. Workers and child processes inherit these, and so
    # share what any of them has compiled.
    if not hasattr(config, "workerinput"):
        cache = tempfile.mkdtemp(prefix="to-static-cache-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
        os.environ["TO_STATIC_CACHE_DIR"] = cache
        os.environ["TO_STATIC_VERIFY"] = os.environ["TO_STATIC_RAW_ERRORS"] = "1"
        # Without bytecode each child would take a second to start, and idle BLAS threads spin on the workers' cores.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["MPLBACKEND"] = "agg"
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    # Each worker collects every test, and compiles much that the others do.
    return min(os.cpu_count() or 1, 4)


def pytest_collection_finish():
    # Each full collection of garbage would otherwise walk through thousands of tests.
    gc.freeze()


@pytest.fixture(params=["native", "interpreter"])
def backend(request, monkeypatch):
    """Run the test once on each backend, which becomes the default."""
    monkeypatch.setenv("TO_STATIC_BACKEND", request.param)
    return request.param


@pytest.fixture(
    params=["", "avx512,avx10,amx", "avx,fma,f16c,amx,vaes,vpclmul,sha512,sm3,sm4"],
    ids=["host", "avx2", "sse"],
)
def features(request, monkeypatch):
    """Run the test once for each width of vector that the machine has."""
    monkeypatch.setenv("TO_STATIC_MASK_FEATURES", request.param)
