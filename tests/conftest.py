import os

import numpy as np
import pytest

from vicinal.search import coordinates, engine, plan, screen
from vicinal.search.approximate import policy
from vicinal.search.rows import read_rows

# Left out unless named on the command line, as `make test-models` does.
collect_ignore = ["real_models"]


# The only tests that may skip on a Linux machine with every optional package.
EXPECTED_SKIPS = ("the forced axes take seconds", "control groups are Linux's")


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail on an unexpected skip")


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
def _spare_the_users_cache(tmp_path_factory):
    """Cover the fixtures of a module too, which run before those of a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VICINAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def skewed_axes(rows, *_):
    """Axes that are not quite orthogonal: the bound must not rely on their being so."""
    sample = read_rows(rows, np.arange(31) % rows.size)[:, : rows.width].clip(-1e9, 1e9)
    axes = np.linalg.svd(sample, full_matrices=False)[2]
    return axes + np.random.default_rng(0).normal(0, 1e-3, axes.shape)


def forced_projection(rows, *_):
    center, usual_length = coordinates.find_center(rows)
    return coordinates.Projected(skewed_axes(rows), center, np.clip(usual_length, 1e-9, 1e9))


@pytest.fixture(params=["scan", "screen", "projected"])
def route(request, monkeypatch):
    """Force each way of searching on data too small for the planner to choose it."""
    screened = request.param != "scan"
    monkeypatch.setattr(plan.Planner, "_build_is_due", lambda self: screened and not self._screen)
    monkeypatch.setattr(engine, "_SCAN_SHARE", 0)
    if request.param == "projected":
        monkeypatch.setattr(screen, "choose_coordinates", forced_projection)
        monkeypatch.setattr(screen, "leaf_size", lambda *_: 40)
    return request.param


@pytest.fixture
def approximate_when_small(monkeypatch):
    """Let a recall take effect on data that the exact search would finish as fast."""
    monkeypatch.setattr(policy, "_LEAST_PRODUCTS", 0)
