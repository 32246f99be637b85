"""Every route gives the oracle's bits."""

import numpy as np
import pytest
from awkward_data import draw, low_rank
from oracle import assert_same, nearest
from sweeps import sweep

from vicinal import Index


@sweep("width", [2, 13, 50], slow=[1, 3, 7, 8, 24, 131])
def test_awkward_data_matches_the_oracle(route, width):
    for seed in range(22):
        rows, queries = draw(seed, width)
        k = (1, 2, 10, 33, 45)[seed % 5]
        assert_same(Index(rows).query(queries, k), nearest(rows, queries, k))


@pytest.mark.parametrize("width", [2, 64])
def test_own_graph_leaves_each_row_out_by_index(route, width):
    for seed in range(11):
        rows, _ = draw(seed, width, size=150)
        assert_same(Index(rows).query(k=4), nearest(rows, None, 4))


@pytest.mark.parametrize("width", [5, 60])
def test_batch_size_threads_and_k_change_no_bit(route, width):
    rows, queries = draw(3, width, size=3000, queries=600)
    whole = Index(rows, n_jobs=1).query(queries, 10)
    index = Index(rows, n_jobs=3)
    assert_same(index.query(queries, 10), whole)
    assert_same(index.query(queries, 5), [part[:, :5] for part in whole])
    pieces = [index.query(piece, 10) for piece in np.split(queries, [1, 3, 70])]
    assert_same([np.vstack(parts) for parts in zip(*pieces, strict=True)], whole)


def test_the_planners_own_projection_matches_the_oracle():
    points = low_rank(np.random.default_rng(0), 40_000, 200).astype(np.float32)
    index = Index(points[:30_000])
    found = index.query(points[30_000:], 10)
    assert index.route == "projected"
    assert_same([part[:20] for part in found], nearest(points[:30_000], points[30_000:][:20], 10))


@pytest.mark.parametrize("dtype", [*"?BbhHiIqQefd", ">f4", ">i8"])
def test_element_types(route, dtype):
    rng = np.random.default_rng(0)
    rows, queries = np.split(rng.choice([0, 1, 126, 127], (420, 52)).astype(dtype), [400])
    index = Index(rows)
    assert_same(index.query(queries, 5), nearest(rows, queries, 5))
    assert_same(index.query(queries + 0.25, 5), nearest(rows, queries + 0.25, 5))


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda rows: rows[::-1, ::-2], np.matrix])
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_memory_layouts(layout):
    rows, queries = (layout(part) for part in draw(0, 12))
    rows.flags.writeable = queries.flags.writeable = False
    assert_same(Index(rows).query(queries, 3), nearest(np.array(rows), np.array(queries), 3))


def test_k_may_be_every_row():
    rows, queries = draw(2, 4, size=131)
    assert_same(Index(rows).query(queries, 131), nearest(rows, queries, 131))
    assert_same(Index(rows).query(k=130), nearest(rows, None, 130))


@pytest.mark.parametrize("width", [3, 50])
@pytest.mark.parametrize("exponent", [-1000, -530, -200, 200, 660, 1000])
def test_huge_and_tiny_values_keep_every_bit(route, width, exponent):
    rows, queries = np.split(np.random.default_rng(1).uniform(1, 2, (310, width)), [300])
    distances, indices = nearest(rows, queries, 5)
    found = Index(np.ldexp(rows, exponent)).query(np.ldexp(queries, exponent), 5)
    assert_same(found, (np.ldexp(distances, exponent), indices))


@pytest.mark.parametrize("width", [3, 50])
def test_scales_that_no_one_power_of_two_serves(route, width):
    rows, queries = np.split(np.random.default_rng(2).uniform(1, 2, (105, width)), [100])
    distances, indices = nearest(rows, queries, 5)
    # Each scale lies where the others cannot be nearer.
    scales = {-700: 0, 0: 100, 700: 200}
    index = Index(np.vstack([np.ldexp(rows, exponent) for exponent in scales]))
    found = index.query(np.vstack([np.ldexp(queries, exponent) for exponent in scales]), 5)
    expected = [(np.ldexp(distances, e), indices + first) for e, first in scales.items()]
    assert_same(found, [np.vstack(parts) for parts in zip(*expected, strict=True)])


def test_a_query_that_does_not_fit_the_scale_of_tiny_rows():
    distances, indices = Index([[1e-300], [3e-300]]).query([[1e300], [2.5e-300]], 1)
    assert distances[:, 0].tolist() == [1e300, 3e-300 - 2.5e-300]
    assert indices[:, 0].tolist() == [0, 1]


def test_differences_past_the_largest_float_are_still_ordered():
    distances, indices = Index([[-1.7e308], [-1.5e308], [1e308]]).query([[1.7e308]], 3)
    assert indices.tolist() == [[2, 1, 0]]
    assert distances.tolist() == [[1.7e308 - 1e308, np.inf, np.inf]]


@pytest.mark.parametrize(
    ("dtype", "base"), [("i8", 17 * 10**17), ("i8", -(2**63)), ("u8", 2**64 - 999)]
)
def test_large_integers_are_subtracted_before_rounding(route, dtype, base):
    small = np.random.default_rng(3).integers(0, 999, (320, 3))
    large = small.astype(dtype) + np.array(base, dtype)
    assert_same(Index(large[:300]).query(large[300:], 7), nearest(small[:300], small[300:], 7))
