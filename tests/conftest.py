"""Settings and fixtures for every test."""

import os
import shutil
import tempfile

import pytest


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run all of the tables that are otherwise sampled")


def pytest_configure(config):
    # Set before collection, because test modules import to_static and child processes inherit these.
    cache = tempfile.mkdtemp(prefix="to-static-cache-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    os.environ["TO_STATIC_CACHE_DIR"] = cache
    os.environ["TO_STATIC_VERIFY"] = os.environ["TO_STATIC_RAW_ERRORS"] = "1"


def pytest_runtest_setup(item):
    # The GPU tests decide for themselves, since a real GPU runs them all.
    if (
        item.get_closest_marker("thorough")
        and item.path.parent.name != "cuda"
        and not item.config.getoption("--thorough")
    ):
        pytest.skip("runs only with --thorough")


@pytest.fixture(params=["native", "interpreter"])
def backend(request, monkeypatch):
    """Run the test once on each backend, which becomes the default."""
    monkeypatch.setenv("TO_STATIC_BACKEND", request.param)
    return request.param
