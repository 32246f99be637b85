"""A count by radius is the length of the list, though it takes many rows unseen."""

import tracemalloc

import numpy as np
import pytest
from awkward_data import draw
from scipy import sparse
from sweeps import sweep

from vicinal import Index, InputError


def assert_counts(index, queries, radius):
    expected = np.diff(index.neighborhoods(queries, radius).offsets)
    counts = index.count_radius(queries, radius)
    assert counts.dtype == np.int64
    np.testing.assert_array_equal(counts, expected)
    return counts


@sweep("metric", ["euclidean", "manhattan"], slow=["sqeuclidean", "chebyshev", "cosine"])
@sweep("width", [3, 50], slow=[1, 13])
def test_awkward_data_with_a_row_on_each_edge(route, metric, width):
    for seed in range(11):
        rows, queries = draw(seed, width, size=700, queries=70)
        index, queries = Index(rows, metric), queries[3:7] if seed % 2 else queries
        for rank in (1, 300, 700):
            radii = index.query(queries, rank)[0][:, -1]
            assert (assert_counts(index, queries, radii) >= rank).all()
            assert (assert_counts(index, queries, np.nextafter(radii, 0))[radii > 0] < rank).all()


@pytest.mark.parametrize("radius", [0, 1, 5, 12.5, 100, np.inf])
@sweep("dtype", [np.uint8], slow=[np.float32, np.int64])
def test_a_grid_full_of_copies(route, radius, dtype):
    rows = np.random.default_rng(0).integers(0, 30, (5000, 2))
    rows[:1500] = 7
    within = ((rows[:2000:9, None] - rows) ** 2).sum(axis=2) <= radius**2
    index = Index(rows.astype(dtype))
    assert index.count_radius(rows[:2000:9], radius).tolist() == within.sum(axis=1).tolist()
    assert index.count_radius(None, radius)[:2000:9].tolist() == (within.sum(axis=1) - 1).tolist()


@pytest.mark.parametrize("exponent", [-1000, -530, -70, 70, 660])
def test_a_few_rows_of_another_scale(route, exponent):
    rows = np.random.default_rng(1).uniform(1, 2, (600, 3))
    rows[::5] = np.ldexp(rows[::5], exponent)
    for radius in (0.5, np.ldexp(0.5, exponent), 3):
        assert_counts(Index(rows), rows[:40], radius)


@pytest.mark.parametrize("metric", ["haversine", "cosine", "canberra", "mahalanobis"])
def test_other_metrics_count_each_rows_others(route, metric):
    rows = np.random.default_rng(2).integers(0, 40, (1500, 2)) / 40
    assert assert_counts(Index(rows, metric), None, 0.3).max() > 50


def test_sparse_rows_and_queries():
    rows = np.random.default_rng(3).integers(0, 2, (200, 6))
    expected = Index(rows).count_radius(rows, 1)
    for given in (rows, sparse.csr_array(rows)):
        assert Index(given).count_radius(sparse.csr_array(rows), 1).tolist() == expected.tolist()


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_no_queries_and_bad_input(metric):
    index = Index([[0.0], [1]], metric)
    assert index.count_radius(np.empty((0, 1)), 1).shape == (0,)
    with pytest.raises(InputError, match="radius must be"):
        index.count_radius([[0]], -1)
    with pytest.raises(InputError, match="NaN at row 1"):
        index.count_radius([[0], [np.nan]], 1)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_copies_are_counted_without_a_list(route, metric):
    index = Index(np.ones((50_000, 2)), metric)
    index.count_radius([[1, 1]], 0)
    tracemalloc.start()
    try:
        assert index.count_radius(np.ones((60, 2)), 0).tolist() == [50_000] * 60
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("copies", [3, 3000])
def test_a_gap_whose_square_vanishes_is_not_within_0(route, copies):
    rows = np.repeat([[1, 0], [1, 1e-200], [2, 2]], copies, axis=0)
    assert Index(rows).count_radius([[1, 0], [1, 1e-200], [1, 1e-250]], 0).tolist() == [
        copies,
        copies,
        0,
    ]
