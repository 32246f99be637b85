import os

import numpy as np
import pytest

from vicinal.search.exact import screen
from vicinal.search.exact.axes import leading_axes
from vicinal.search.plan import forced_route

# Left out unless named on the command line, as `make test-models` does.
collect_ignore = ["real_models"]


# The only tests that may skip on a Linux machine with every optional package.
EXPECTED_SKIPS = ("the forced axes take seconds", "control groups are Linux's")


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail on an unexpected skip")
    parser.addoption("--part", choices=("quick", "slow"), help="run only this part of the tests")


def pytest_collection_modifyitems(config, items):
    """A test that takes `quick_fit` is in both parts, so that it also meets the default model."""
    if config.getoption("--part") == "quick":
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    elif config.getoption("--part") == "slow":
        items[:] = [
            item
            for item in items
            if item.get_closest_marker("slow") or "quick_fit" in item.fixturenames
        ]


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if not (reporter and session.config.getoption("--strict-skips")):
        return
    for report in reporter.stats.get("skipped", ()):
        if not (reason := report.longrepr[2]).endswith(EXPECTED_SKIPS):
            reporter.write_line(f"\nUnexpected skip in {report.nodeid}: {reason}", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Give each test an embedding cache of its own, which is made only if used."""
    folder = tmp_path_factory.getbasetemp() / f"cache-{os.urandom(8).hex()}"
    monkeypatch.setenv("VICINAL_CACHE", str(folder))
    return folder / "embeddings"


@pytest.fixture(autouse=True, scope="session")
def _ignore_the_users_settings(tmp_path_factory):
    """Cover the fixtures of a module too, which run before those of a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VICINAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("COLUMNS", raising=False)
        yield


def skewed_axes(*given):
    axes, usual_length = leading_axes(*given)
    return axes + np.random.default_rng(0).normal(0, 1e-3, axes.shape), usual_length


@pytest.fixture(params=["scan", "screen", "projected"])
def route(request, monkeypatch):
    """Each way of searching dense rows, on data too small for the plan to choose it."""
    if request.param == "projected":  # made harder: many leaves, and axes that are not orthogonal
        monkeypatch.setattr(screen, "leading_axes", skewed_axes)
        monkeypatch.setattr(screen, "leaf_size", lambda *_: 40)
    with forced_route(request.param):
        yield request.param


@pytest.fixture
def plain_vote(monkeypatch):
    """Fit no ensemble, for a test of what only a plain vote does."""
    monkeypatch.setattr("vicinal.learning.tuning.learn_ensemble", lambda *_: None)


@pytest.fixture
def quick_fit(request):
    """Save the ensemble's time in the quick part, for a test that holds with it or without."""
    if request.config.getoption("--part") == "quick":
        request.getfixturevalue("plain_vote")


@pytest.fixture
def approximate_when_small():
    """Let a recall take effect on data that the exact search would finish as fast."""
    with forced_route("quantized"):
        yield
