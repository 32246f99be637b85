"""The search among threads, forks and interrupts."""

import multiprocessing
import os
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import assert_same, nearest

from vicinal import Index
from vicinal.search.exact import screen
from vicinal.search.exact.searcher import Scan

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def test_threads_share_one_index_and_one_build(monkeypatch):
    builds, build = [], screen.build_tree
    monkeypatch.setattr(screen, "build_tree", lambda *given: builds.append(1) or build(*given))
    rows, queries = normal(20_000, 6), normal(8, 500, 6)
    index = Index(rows)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(index.query, queries))
    assert len(builds) == 1
    for answer, asked in zip(answers, queries, strict=True):
        assert_same([part[:5] for part in answer], nearest(rows, asked[:5], 10))


@posix_only
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_can_search_even_if_it_came_during_a_build():
    rows, queries = normal(20_000, 6), normal(2000, 6)
    expected, index = Index(rows).query(queries), Index(rows)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(index.query(queries), expected), daemon=True
    )
    with index._now().backend.planner._lock.for_this_process():
        child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.fixture
def interruptible():
    """A test run in the background inherits a SIGINT that is ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@posix_only
@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_the_kernels_and_leaves_the_index_usable(route, monkeypatch, n_jobs):
    rows, queries = normal(30_000, 50), normal(8000, 50)
    index, tasks = Index(rows, n_jobs=n_jobs), []
    searcher = Scan if route == "scan" else screen.Screen
    search, first = searcher.run, threading.Lock()

    def interrupted(self, work, asked, members, homes, found, answers, stop):
        if first.acquire(blocking=False):
            threading.Event().wait(0.1)  # until the pool is up
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for _ in range(3000):
            if stop[0] or threading.Event().wait(0.01):
                break
        search(self, work, asked, members, homes, found, answers, stop)
        tasks.append(found.limits[: len(members)])

    index.query(queries[:1], 100)  # builds, and plans for this k
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(searcher, "run", interrupted)
        index.query(queries, 100)
    # Told to stop, a kernel leaves before it has seen 100 rows, and no further task starts.
    assert 1 <= len(tasks) <= n_jobs
    assert all(np.isinf(limits).all() for limits in tasks)
    assert_same(index.query(queries[:3]), nearest(rows, queries[:3], 10))


def test_queries_do_not_take_memory_by_the_pair():
    index, queries = Index(normal(50_000, 20)), normal(20_000, 20)
    index.query(queries[:1000])
    tracemalloc.start()
    try:
        index.query(queries, 1)
        assert tracemalloc.get_traced_memory()[1] < 3 * queries.nbytes + 1e6 * os.cpu_count()
    finally:
        tracemalloc.stop()
