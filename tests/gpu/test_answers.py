"""Each way through a device's search gives the bits of the oracle, or of the CPU's search."""

import numpy as np
import pytest
from awkward_data import NARROW_TYPES, draw, narrow
from filters import check_filtered, draw_filter, duplicated_rows, each_filter
from hard_cases import CASES
from oracle import assert_same, nearest, ranking
from sweeps import sweep

from vicinal import Index
from vicinal.search.plan import forced_route

torch = pytest.importorskip("torch")

from vicinal.search.gpu import screen  # noqa: E402

ON_THE_CPU = ("bool_jaccard", "fortran_read_only")  # by their metrics


def assert_same_lists(found, expected):
    for part in ("offsets", "indices", "distances"):
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part), err_msg=part)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ON_THE_CPU])
def test_hard_case(device, device_route, name):
    rows, queries, k, metric = CASES[name]()
    expected = Index(rows, metric).query(queries, k)
    assert_same(Index(rows, metric, device=device).query(queries, k), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@sweep("width", [13], slow=[1, 3, 50])
def test_awkward_data_matches_the_oracle(device, device_route, metric, width):
    for seed in range(11):
        rows, queries = draw(seed, width, queries=9)
        k = (1, 2, 10, 33, 45)[seed % 5]
        found = Index(rows, metric, device=device).query(queries, k)
        assert_same(found, nearest(rows, queries, k, metric))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", NARROW_TYPES)
def test_narrow_rows_match_the_oracle(device, device_route, metric, dtype):
    rows, queries = narrow(dtype, 50, queries=9)
    found = Index(rows, metric, device=device).query(queries, 5)
    assert_same(found, nearest(rows, queries, 5, metric))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_at_exactly_the_radius_are_listed(device, device_route, metric):
    for seed in range(11):
        rows, queries = draw(seed, 9)
        cpu = Index(rows, metric)
        radii = cpu.query(queries, 12)[0][:, -1]
        found = Index(rows, metric, device=device).neighborhoods(queries, radii)
        assert_same_lists(found, cpu.neighborhoods(queries, radii))


def test_own_graph(device, device_route):
    for seed in (0, 2, 5, 9):
        rows = draw(seed, 6, size=600)[0]
        assert_same(Index(rows, device=device).query(k=4), Index(rows).query(k=4))


@pytest.mark.parametrize("k", [100, 225, 900])
def test_k_may_be_large(device, device_route, k):
    rows, queries = draw(2, 5, size=900)
    assert_same(Index(rows, device=device).query(queries, k), nearest(rows, queries, k))


@pytest.mark.parametrize("metric", ["sqeuclidean", "seuclidean", "mahalanobis", "correlation"])
def test_metrics_that_map_their_rows(device, metric):
    rows, queries = draw(8, 10)
    expected = Index(rows, metric).query(queries, 7)
    assert_same(Index(rows, metric, device=device).query(queries, 7), expected)


@pytest.mark.parametrize("exponents", [[-1000], [1000], [-700, 0, 700], [-1070, 1022]])
def test_huge_and_tiny_values(device, device_route, exponents):
    points = np.random.default_rng(1).uniform(-2, 2, (310, 5))
    points = np.ldexp(points, np.resize(exponents, (310, 1)))
    expected = Index(points[:300]).query(points[300:], 5)
    assert_same(Index(points[:300], device=device).query(points[300:], 5), expected)


@pytest.mark.parametrize("on_host", ["scan", "screen"])
def test_crowded_queries_meet_each_of_the_cpus_searchers(device, monkeypatch, on_host):
    monkeypatch.setattr(screen, "_LEAST_CROWD", 100)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3060, 50))
    points[::2] = 1e-6 * points[::2] + 5 * rng.integers(1, 3, (1530, 1))
    rows, queries = np.split(points, [3000])
    with forced_route(on_host):
        index, expected = Index(rows, device=device), nearest(rows, queries, 40)
    for k in (3, 40):
        assert_same(index.query(queries, k), [part[:, :k] for part in expected])
    lists = index.neighborhoods(queries, expected[0][:, -1])
    assert_same((lists.distances, lists.indices), [part.ravel() for part in expected])


@pytest.mark.parametrize("width", [32_768, 32_769])
def test_the_widest_rows_and_those_too_wide_for_the_device(device, width):
    rows, queries = np.split(np.random.default_rng(0).integers(0, 9, (26, width), "u1"), [24])
    assert_same(Index(rows, device=device).query(queries, 3), Index(rows).query(queries, 3))


def test_threads_and_batches_change_no_bit(device, device_route):
    rows, queries = draw(3, 20, size=3000, queries=400)
    expected = Index(rows).query(queries, 10)
    index = Index(rows, n_jobs=3, device=device)
    assert_same(index.query(queries, 10), expected)
    pieces = [index.query(piece, 10) for piece in np.split(queries, [1, 3, 70])]
    assert_same([np.vstack(parts) for parts in zip(*pieces, strict=True)], expected)


def test_pytorchs_settings_change_no_bit_and_stay_as_they_were(device, matmul):
    rows, queries = draw(0, 40)
    matmul.allow_fp16_accumulation = True
    torch.set_float32_matmul_precision("medium")
    torch.set_default_dtype(torch.bfloat16)
    try:
        # A tensor made without naming its device would land on "meta", and fail.
        with torch.autocast("cuda" if device == "cuda" else "cpu"), torch.device("meta"):
            with torch.inference_mode():
                index = Index(rows, n_jobs=1, device=device)
                found = index.query(queries, 5)
            lists = index.neighborhoods(queries, found[0][:, -1])
        assert matmul.allow_fp16_accumulation and torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_default_dtype(torch.float32)
    assert_same(found, nearest(rows, queries, 5))
    assert_same_lists(lists, Index(rows).neighborhoods(queries, found[0][:, -1]))


@each_filter
def test_a_row_filter(device, kind, share):
    rows = duplicated_rows(20)
    row_filter, asked = draw_filter(rows, kind, share)
    ranked = [ranking(rows, query, "euclidean") for query in rows[asked]]
    check_filtered(Index(rows, device=device), rows[asked], row_filter, ranked)
