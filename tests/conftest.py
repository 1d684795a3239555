"""Settings and fixtures for every test."""

import os
import shutil
import tempfile

import pytest


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run every GPU test on the emulator, not only a sample")


def pytest_configure(config):
    # Set before collection, because test modules import to_static and child processes inherit these.
    cache = tempfile.mkdtemp(prefix="to-static-cache-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    os.environ["TO_STATIC_CACHE_DIR"] = cache
    os.environ["TO_STATIC_VERIFY"] = os.environ["TO_STATIC_RAW_ERRORS"] = "1"


@pytest.fixture(params=["native", "interpreter"])
def backend(request, monkeypatch):
    """Run the test once on each backend, which becomes the default."""
    monkeypatch.setenv("TO_STATIC_BACKEND", request.param)
    return request.param
