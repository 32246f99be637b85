"""How many threads run, under the limits that users and containers set."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from vicinal import Index, KNeighborsClassifier
from vicinal.base import cgroups, cores, threads
from vicinal.base.cores import thread_count
from vicinal.base.threads import one_blas_thread
from vicinal.search.exact import screen
from vicinal.search.plan import forced_route

ROWS = np.random.default_rng(0).random((4000, 50))


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cores, "cpu_quotas", list)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(
    ("setting", "expected"), [("3", 3), (" 2,4", 2), ("12", 12), ("", 8), ("0", 8), ("many", 8)]
)
def test_omp_num_threads_sets_only_the_default(monkeypatch, setting, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, 5)] == [expected, 8, 7, 5]


@pytest.mark.usefixtures("eight_cores")
def test_threadpoolctl_limits_the_default_for_as_long_as_it_says(monkeypatch):
    with threadpool_limits(3):
        with threadpool_limits(2, user_api="openmp"):
            assert (thread_count(None), thread_count(5)) == (2, 5)
        assert thread_count(None) == 3
    with threadpool_limits(1, user_api="blas"):
        assert thread_count(None) == 8
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    assert thread_count(None) == 4


def test_a_limit_holds_though_the_search_is_first_imported_within_it():
    code = """
import numpy, threadpoolctl, vicinal
with threadpoolctl.threadpool_limits(3):
    print(vicinal.Index([[0]])._plan.threads)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "3\n"


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(
    ("metric", "recall", "route"),
    [("euclidean", None, "screen"), ("canberra", None, None), ("euclidean", 0.9, "quantized")],
)
def test_a_limit_binds_an_index_that_was_built_before_it(monkeypatch, metric, recall, route):
    sizes, is_for_the_caller = [], threads._is_for_the_caller

    def recording(items, count, seconds):
        sizes.append(count)
        return is_for_the_caller(items, count, seconds)

    monkeypatch.setattr(threads, "_is_for_the_caller", recording)
    with forced_route(route):
        index = Index(ROWS, metric, recall=recall)
    index.query(k=3)
    assert max(sizes) == 8
    sizes.clear()
    with threadpool_limits(2):
        index.query(k=3)
    assert max(sizes) == 2


@pytest.mark.slow
def test_a_parallel_grid_search_does_not_multiply_the_threads():
    def threads_in_worker(_estimator, _X, _y):
        return thread_count(None)

    jobs = max(2, thread_count(-1))
    grid = GridSearchCV(KNeighborsClassifier(), {"p": [1, 2]}, scoring=threads_in_worker, cv=2)
    grid.set_params(n_jobs=jobs, refit=False).fit(ROWS[:40], np.arange(40) % 2)
    assert grid.best_score_ == int(os.environ.get("OMP_NUM_THREADS", 1))


@pytest.mark.parametrize(
    ("line", "files", "expected"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "5000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("2:cpuacct,cpu:/docker/id", {"cpu/cpu.cfs_quota_us": "200000"}, 2),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1"}, 8),
    ],
)
@pytest.mark.usefixtures("eight_cores")
def test_a_containers_quota_counts_as_the_cores(tmp_path, monkeypatch, line, files, expected):
    for name, text in {"groups": line, "cpu/cpu.cfs_period_us": "100000", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroups, "_GROUPS", tmp_path / "groups")
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cores, "cpu_quotas", cgroups.cpu_quotas.__wrapped__)
    assert thread_count(None) == thread_count(-1) == expected


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_gets_its_threads_back_when_two_limits_overlap():
    entered, may_leave = threading.Event(), threading.Event()

    def other():
        with one_blas_thread():
            entered.set()
            may_leave.wait()

    with threadpool_limits(2, user_api="blas"):
        with one_blas_thread():
            (thread := threading.Thread(target=other)).start()
            entered.wait()
            during = blas_threads()
        may_leave.set()
        thread.join()
        assert (during, blas_threads()) == ({1}, {2})


def test_a_limit_that_waits_its_turn_outlasts_another_threads():
    first_has_left, seen = threading.Event(), []

    def other():
        with one_blas_thread(wait=True):
            first_has_left.wait()
            seen.append(blas_threads())

    before = blas_threads()
    with one_blas_thread():
        (thread := threading.Thread(target=other)).start()
        thread.join(0.05)
    first_has_left.set()
    thread.join()
    assert (seen, blas_threads()) == ([{1}], before)


def test_building_a_screen_wakes_no_blas_threads(monkeypatch):
    seen, project = [], screen.new_projection
    monkeypatch.setattr(
        screen, "new_projection", lambda axes: seen.append(blas_threads()) or project(axes)
    )
    with threadpool_limits(2, user_api="blas"), forced_route("projected"):
        Index(ROWS).query(ROWS[:1])
    assert seen == [{1}, {1}]
