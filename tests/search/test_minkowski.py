"""The tuned search under each of its distances, by count and by radius."""

import numpy as np
import pytest
from awkward_data import draw
from oracle import assert_same, nearest, ranking
from sweeps import sweep

from vicinal import Index

METRICS = ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine"]


def by_power(rows, power):
    return Index(rows, "minkowski", metric_params={"p": power})


def split_lists(found):
    return zip(*(np.split(part, found.offsets[1:-1]) for part in found[1:]), strict=True)


@sweep("width", [3, 70], slow=[1, 9, 32])
@pytest.mark.parametrize("metric", ["sqeuclidean", "manhattan", "chebyshev", "cosine"])
def test_nearest_matches_the_oracle(route, metric, width):
    for seed in range(11):
        rows, queries = draw(seed, width)
        k = (1, 10, 40)[seed % 3]
        found = Index(rows, metric).query(queries, k)
        assert_same(found, nearest(rows, queries, k, metric))


@sweep("width", [60], slow=[2, 11])
@pytest.mark.parametrize("metric", METRICS)
def test_a_radius_takes_the_rows_up_to_and_at_it(route, metric, width):
    for seed in range(11):
        rows, queries = draw(seed, width, size=400)
        by_index = seed % 2 == 1
        ranked = [ranking(rows, query, metric) for query in queries]
        radii = np.array([distances[i * i % 400] for i, (distances, _) in enumerate(ranked)])
        found = Index(rows, metric).neighborhoods(queries, radii, by_index=by_index)
        for answer, (distances, ids), radius in zip(split_lists(found), ranked, radii, strict=True):
            inside = np.flatnonzero(distances <= radius)
            inside = inside[np.argsort(ids[inside])] if by_index else inside
            assert_same(answer, (distances[inside], ids[inside]))


@pytest.mark.parametrize("scale", [1, 2.0**-700, 2.0**700])
def test_an_infinite_radius_lists_all_other_rows(route, scale):
    rows, _ = draw(2, 3, size=120)
    distances, indices = nearest(rows, None, 119)
    mixed = np.vstack([rows * scale, np.full((200, 3), 2.0**1000)])
    found = Index(mixed).neighborhoods(None, np.full(320, np.inf))
    assert (np.diff(found.offsets) == 319).all()
    assert_same(
        [part.reshape(320, 319)[:120, :119] for part in found[1:]], (distances * scale, indices)
    )


@pytest.mark.parametrize("power", [0.5, 1.5, 3, 40])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_other_powers(route, power, scale):
    rows, queries = np.split(np.random.default_rng(0).normal(size=(620, 6)), [600])
    expected = (np.abs(rows - queries[:, None]) ** power).sum(axis=2) ** (1 / power)
    distances, indices = by_power(rows * scale, power).query(queries * scale, 7)
    np.testing.assert_array_equal(indices, np.argsort(expected)[:, :7])
    np.testing.assert_allclose(distances, np.sort(expected)[:, :7] * scale, rtol=1e-12)


def test_cosine_ignores_length_and_puts_zero_rows_at_one(route):
    rows = np.array([[0, 0], [1e300, 0], [-1e-300, 0], [3, 3], [0, 0]])
    distances, indices = Index(rows, "cosine").query(np.eye(2) * [5, 0], 5)
    assert indices.tolist() == [[1, 3, 0, 4, 2], [0, 1, 2, 3, 4]]
    np.testing.assert_allclose(distances, [[0, 1 - 0.5**0.5, 1, 1, 2], [1] * 5], atol=1e-15)


def test_one_vanishing_key_leaves_the_others_their_bits(route):
    search = Index(np.array([[1e-130, 0], [1, 1], [3, 2]]), "sqeuclidean")
    assert search.query(np.zeros((1, 2)), 3)[0].tolist() == [[1e-130 * 1e-130, 2, 13]]
    assert search.neighborhoods(np.zeros((1, 2)), np.array([2.0])).indices.tolist() == [0, 1]


def test_one_overflowing_key_leaves_the_others_their_order(route):
    rows, queries = np.split(np.random.default_rng(0).integers(0, 9, (230, 3)) * 1.0, [30])
    search = by_power(np.vstack([rows, [2000, 0, 0]]), 100)
    assert_same([part[:, :30] for part in search.query(queries, 31)], search.query(queries, 30))


def test_the_integer_offset_follows_the_whole_column():
    rows = 2**60 + np.arange(3003)[:, None]
    rows[::3] = 0
    assert_same(Index(rows).query(rows[[1001]], 2), ([[0, 1]], [[1001, 1000]]))
