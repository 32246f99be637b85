"""Rows searched a part at a time give the bits that they give together."""

import pickle

import numpy as np
import pytest
from awkward_data import draw
from hard_cases import CASES
from oracle import assert_same, nearest
from sweeps import sweep

from vicinal import Index, InputError
from vicinal.kernels.neighborhoods import merged, nothing_found
from vicinal.kernels.row_filter import EVERY_ROW
from vicinal.kernels.topk import NO_ROW
from vicinal.search.exact.scaling import ArraySource
from vicinal.search.metrics.catalog import own_parameters
from vicinal.search.plan import Plan, forced_route
from vicinal.search.segments.shard import Request, Shard, shard_spec


def shards_of(rows, cuts, metric="euclidean", parameters=None):
    spec = shard_spec(metric, ArraySource(rows), own_parameters(metric, parameters), Plan(2))
    spec = pickle.loads(pickle.dumps(spec))
    return [
        Shard(spec, part, [slice(first, first + len(part))], spec.plan)
        for first, part in zip([0, *cuts], np.split(rows, cuts), strict=True)
    ]


def in_turn(shards, queries, k):
    found = nothing_found(len(queries))
    for shard in shards:
        found = shard.search(queries, Request(EVERY_ROW, k), found)
    return found.final(k, False)


def apart(shards, queries, request):
    parts = [shard.search(queries, request, nothing_found(len(queries))) for shard in shards]
    return merged(parts, request.k).final(request.k, False)


def check(rows, queries, k, metric="euclidean", parameters=None):
    cuts = [1, 4, len(rows) // 3, len(rows) * 3 // 4] if len(rows) > 1 else []
    shards = shards_of(rows, cuts, metric, parameters)
    index = Index(rows, metric, metric_params=parameters)
    expected = index.query(queries, k)
    assert_same(in_turn(shards, queries, k), expected)
    assert_same(in_turn(shards[::-1], queries, k), expected)
    assert_same(apart(shards, queries, Request(EVERY_ROW, k)), expected)
    radii = expected[0][:, -1].copy()
    lists = apart(shards, queries, Request(EVERY_ROW, radii=radii))
    for found, wanted in zip(lists, index.neighborhoods(queries, radii), strict=True):
        np.testing.assert_array_equal(found, wanted)


@sweep("width", [13], slow=[2, 50])
def test_awkward_data_in_shards(route, width):
    for seed in range(22):
        rows, queries = draw(seed, width)
        check(rows, queries, (1, 10, 33, 45)[seed % 4], ("euclidean", "cosine", "l1")[seed % 3])


@sweep("route", ["scan"], slow=["screen", "projected"], indirect=True)
@pytest.mark.parametrize("name", CASES)
def test_a_hard_case_in_uneven_shards_and_from_a_file(name, route, tmp_path):
    rows, queries, k, metric = CASES[name](n=600)
    if rows.shape[1] > 1000 and route == "projected":
        pytest.skip("the forced axes take seconds")
    check(rows, queries, k, metric)
    np.save(tmp_path / "rows.npy", rows)
    whole = Index(rows, metric)
    with forced_route("streamed"):
        index = Index(np.load(tmp_path / "rows.npy", mmap_mode="r"), metric, memory=10**6)
    assert index.route == "streamed"
    assert_same(index.query(queries, k), expected := whole.query(queries, k))
    lists = (each.neighborhoods(queries, expected[0][:, -1]) for each in (index, whole))
    for found, wanted in zip(*lists, strict=True):
        np.testing.assert_array_equal(found, wanted)
    if route == "scan" and len(rows) > 100:
        assert_same(index.query(k=3), whole.query(k=3))


def test_the_key_orders_rows_whose_distances_are_equal():
    rows, queries = np.split(np.random.default_rng(0).integers(0, 9, (2100, 5)) / 10, [2000])
    distances, indices = expected = nearest(rows, queries, 40)
    assert ((np.diff(distances) == 0) & (np.diff(indices) < 0)).any()
    assert_same(in_turn(shards_of(rows, [*range(100, 2000, 100)]), queries, 40), expected)


def test_a_threshold_spares_a_shard_its_far_rows(route):
    rows, queries = np.split(np.random.default_rng(0).normal(size=(1020, 50)), [1000])
    (shard,), (distances, indices) = shards_of(rows, []), nearest(rows, queries, 3)
    for k in (10, 40):
        found = shard.backend.nearest_within(queries, k, EVERY_ROW, distances[:, -1])
        assert_same([part[:, :3] for part in found], (distances, indices))
        assert (found[1][:, 3:] == NO_ROW).all()


def sum_of_cubes(query, row):
    return np.abs(query**3 - row**3).sum()


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        *((name, None) for name in ("sqeuclidean", "chebyshev", "correlation", "seuclidean")),
        *((name, None) for name in ("mahalanobis", "haversine", "hamming", "jaccard", "canberra")),
        ("inner_product", None),
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 0.5, "w": [1, 3, 0, 2]}),
        (sum_of_cubes, None),
    ],
)
def test_each_kind_of_metric(metric, parameters):
    points = np.random.default_rng(1).integers(0, 6, (430, 2 if metric == "haversine" else 4)) / 10
    points[:200].sort(axis=0)  # so that no shard is typical
    points[-1] = 0
    check(*np.split(points, [400]), 12, metric, parameters)


@pytest.mark.parametrize("power", [1, 2, 3])
@pytest.mark.parametrize("exponents", [[-1000], [900], [-700, 0, 700], [-1060, -600], [0, 1022]])
def test_scales_that_differ_between_shards(power, exponents):
    rng = np.random.default_rng(2)
    rows, queries = (
        np.vstack([np.ldexp(rng.integers(-9, 9, (n, 3)) / 5, e) for e in exponents])
        for n in (60, 4)
    )
    queries = np.vstack([queries, rows[:2], [1.0, 1e300, 1e-300]])
    for k in (5, len(rows) - 3):
        check(rows, queries, k, "minkowski", {"p": power})
    check(rows, queries, 70 if len(exponents) > 1 else 5, "sqeuclidean")


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "hamming"])
def test_large_integers_in_some_shards(metric):
    points = np.random.default_rng(3).integers(0, 99, (320, 3))
    points[100:] += 17 * 10**17
    rows, queries = np.split(points, [300])
    check(rows, queries, 7, metric)
    swapped = Index(rows.astype(">i8"), metric).query(queries.astype(">i8"), 7)
    assert_same(swapped, Index(rows, metric).query(queries, 7))


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "seuclidean", "hamming"])
@pytest.mark.parametrize("row", [0, 77])
def test_nan_is_named_by_its_place_among_all_rows(metric, row):
    rows = np.arange(300.0).reshape(100, 3)
    rows[row, 1] = np.nan
    with pytest.raises(InputError, match=f"X contains NaN at row {row}, column 1"):
        shards_of(rows, [50], metric)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize("dtype", [np.float64, np.longdouble])
def test_a_spread_estimated_in_blocks_is_the_sample_covariance(metric, dtype, monkeypatch):
    monkeypatch.setattr("vicinal.search.exact.scaling._BLOCK_VALUES", 90)
    rows = np.random.default_rng(4).normal(size=(200, 3)).cumsum(axis=1) + 1e6
    (found,) = Index(rows.astype(dtype), metric).metric_params.values()
    covariance = np.cov(rows.T)
    expected = covariance.diagonal() if metric == "seuclidean" else np.linalg.inv(covariance)
    np.testing.assert_allclose(found, expected, rtol=1e-9)
