"""Each way that the scan and a short call can go gives the oracle's bits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from awkward_data import draw
from oracle import assert_same, nearest
from sweeps import sweep

from vicinal import Index, InputError
from vicinal.base import threads
from vicinal.kernels.row_filter import RowFilter
from vicinal.search import engine
from vicinal.search.plan import forced_route


def scanned(rows, metric="euclidean"):
    with forced_route("scan"):
        return Index(rows, metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "chebyshev"])
@sweep("width", [33], slow=[2, 17, 300])
def test_any_number_of_queries_and_neighbors(metric, width):
    for seed in range(11):
        rows, queries = draw(seed, width, size=700 if width > 50 else 1300, queries=35)
        index, expected = scanned(rows, metric), nearest(rows, queries, 600, metric)
        for k in (1, 15, 16, (70, 260, 600)[seed % 3]):
            for some in (slice(3, 4), slice(3, 7), slice(8), slice(9), slice(35)):
                assert_same(index.query(queries[some], k), [part[some, :k] for part in expected])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.parametrize("width", [3, 40, 30_000])
def test_near_rows_far_from_the_center_are_kept_at_the_edge_of_the_radius(dtype, count, width):
    rng = np.random.default_rng(width)
    for gap in (1e-7, 1e-5, 1e-3):
        rows = rng.normal(size=(count + 1, width)).astype(dtype)
        queries = rows[1:] + gap * rng.normal(size=(count, width))
        index, (distances, ids) = scanned(rows), nearest(rows, queries, 1)
        assert index.neighborhoods(queries, distances[:, 0]).indices.tolist() == ids[:, 0].tolist()
        assert not index.count_radius(queries, 0.999 * distances[:, 0]).any()


@pytest.mark.parametrize("exponent", [-140, -70, -56, 58, 61, 64, 127, 130])
@pytest.mark.parametrize("width", [4, 40])
def test_lengths_at_the_ends_of_float32(exponent, width):
    points = np.random.default_rng(0).normal(size=(640, width))
    points[::3] = np.ldexp(points[::3], exponent)
    rows, queries = np.split(points, [600])
    for some in (queries[:3], queries):
        assert_same(scanned(rows).query(some, 250), nearest(rows, some, 250))
        assert_same(scanned(rows).query(some, 2), nearest(rows, some, 2))


@pytest.mark.parametrize("k", [3, 40])
@pytest.mark.parametrize("width", [3, 60])
@sweep("count", [7], slow=[1, 40])
def test_threads_that_divide_the_rows_find_each_row_once(route, monkeypatch, k, width, count):
    monkeypatch.setattr(engine, "_SHORT", 0)
    monkeypatch.setattr(threads, "_SECONDS_FOR_A_THREAD", 1e-12)
    for seed in range(6):
        rows, _ = draw(seed, width, size=6000 if width < 8 else 1500)
        queries, own = rows[:count], RowFilter(excluded=np.arange(count))
        expected = nearest(rows, queries, k + 1)
        assert_same(Index(rows, n_jobs=7).query(queries, k + 1), expected)
        alone = Index(rows, n_jobs=1).nearest(queries, k, own)
        assert_same(Index(rows, n_jobs=7).nearest(queries, k, own), alone)


def test_reused_memory_carries_nothing_between_calls_indexes_or_threads(route):
    jobs = []
    for seed in range(11):  # of one shape, so that they share their memory
        rows, queries = draw(seed, 50, size=300)
        jobs += [
            (Index(rows), queries[i : i + 2], nearest(rows, queries[i : i + 2], 5)) for i in (0, 5)
        ]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda job: job[0].query(job[1], 5), jobs * 5))
    for answer, (_, _, expected) in zip(answers, jobs * 5, strict=True):
        assert_same(answer, expected)


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("count", [1, 40])
def test_a_short_call_refuses_what_is_not_finite(route, metric, bad, count):
    rows = np.random.default_rng(0).random((300, 50), np.float32)
    index, queries = Index(rows, metric), rows[:count].copy()
    index.query(queries)
    queries[-1, 49] = bad
    with pytest.raises(InputError, match=f"at row {count - 1}, column 49"):
        index.query(queries)
    assert_same(index.query(rows[:count]), nearest(rows, rows[:count], 10, metric))


def test_single_queries_come_to_repay_a_screen():
    rows = np.random.default_rng(0).random((50_000, 3))
    index, routes = Index(rows), []
    for query in rows[:300, None]:
        index.query(query)
        routes.append(index.route)
    assert (routes[0], routes[-1]) == ("scan", "screen")


@pytest.mark.parametrize(
    ("scale", "apart", "expected"),
    [(1, 0, "scan"), (1e25, 0, "screen"), (0, 0, "screen"), (1, 1e5, "screen")],
)
def test_a_screen_is_built_early_where_the_scan_would_verify_most_pairs(scale, apart, expected):
    rng = np.random.default_rng(0)
    rows = scale * rng.normal(size=(20_000, 40)) + apart * rng.integers(0, 4, (20_000, 1))
    (index := Index(rows)).query(rows[:200])
    assert index.route == expected
