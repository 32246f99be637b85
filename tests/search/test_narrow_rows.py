"""float16 and int8 rows keep their type, and give the bits of the same values in float64."""

import numpy as np
import pytest
from awkward_data import NARROW_TYPES, narrow
from oracle import assert_same, nearest

from vicinal import Index, InputError
from vicinal.kernels.rows import as_rows, keys_from, read_rows
from vicinal.search.metrics import METRICS
from vicinal.search.plan import forced_route

every_type = pytest.mark.parametrize("dtype", NARROW_TYPES)


@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize(("dtype", "bits"), [("f2", "u2"), ("i1", "u1"), ("u1", "u1")])
def test_every_value_is_read_exactly(dtype, bits, width):
    values = np.arange(np.iinfo(bits).max + 1, dtype=bits).view(dtype).reshape(-1, width)
    with np.errstate(invalid="ignore"):  # for the NaNs that signal
        expected = values.astype(np.float64) + 0
    found = read_rows(as_rows(values), np.arange(len(values)))[:, :width]
    np.testing.assert_array_equal(found, expected)
    if width == 1:  # by the defining function, which reads its last columns one by one
        keys = keys_from(as_rows(values), np.array([-70_000]), 1)
        np.testing.assert_array_equal(keys, np.abs(expected[:, 0] + 70_000))


@every_type
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
@pytest.mark.parametrize("width", [3, 33, 50, 96])
def test_each_route_matches_the_oracle(route, dtype, metric, width):
    rows, queries = narrow(dtype, width, size=200, queries=10)
    index, expected = Index(rows, metric), nearest(rows, queries, 7, metric)
    assert index.rows.dtype == dtype
    assert_same(index.query(queries, 7), expected)
    assert_same(index.query(queries[:2], 7), [part[:2] for part in expected])
    assert_same(Index(rows.astype(float), metric).query(queries, 7), expected)
    between = queries + np.float64(0.3)
    assert_same(index.query(between, 7), nearest(rows, between, 7, metric))


@every_type
@pytest.mark.parametrize("width", [2, 50])
def test_own_graph_and_radius(route, dtype, width):
    rows, _ = narrow(dtype, width)
    index, wide = Index(rows), Index(rows.astype(float))
    assert_same(index.query(k=5), expected := wide.query(k=5))
    radii = expected[0][:, -1]
    lists = wide.neighborhoods(None, radii)
    np.testing.assert_equal(index.neighborhoods(None, radii), lists)
    np.testing.assert_array_equal(index.count_radius(None, radii), np.diff(lists.offsets))


@every_type
@pytest.mark.parametrize("approximate", ["ivf", "quantized"])
def test_a_recall_finds_what_it_does_in_float64(dtype, approximate):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, 5)) @ rng.normal(size=(5, 50))
    rows = ((8 * points).clip(-128, 127) + 128 * (dtype == np.uint8)).astype(dtype)
    with forced_route(approximate):
        index, wide = Index(rows, recall=0.9), Index(rows.astype(float), recall=0.9)
    assert_same(index.query(k=5), wide.query(k=5))
    assert index.recall_bound == wide.recall_bound
    assert index.recall_bound.basis != "exact"


@every_type
def test_a_streamed_file_and_a_saved_index(tmp_path, dtype):
    rows, queries = narrow(dtype, 50)
    np.save(tmp_path / "rows.npy", rows)
    with forced_route("streamed"):
        streamed = Index(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    streamed.save(tmp_path / "saved")
    loaded = Index.load(tmp_path / "saved")
    assert (streamed.route, loaded.rows.dtype) == ("streamed", dtype)
    for index in (streamed, loaded):
        assert_same(index.query(queries, 5), nearest(rows, queries, 5))


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
@pytest.mark.parametrize("metric", sorted(METRICS - {"gower", "haversine", "pyfunc"}))
def test_every_metric_gives_the_bits_of_float64(dtype, metric):
    rows = narrow(dtype, 40, size=40)[0]
    rows = np.maximum(rows, 0) if metric == "precomputed" else rows[:, :9]
    wide = rows.astype(float)
    assert_same(Index(rows, metric).query(rows, 4), Index(wide, metric).query(wide, 4))


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("column", [0, 10])
def test_halves_that_are_not_finite_are_refused(route, value, column):
    rows, queries = narrow(np.float16, 11)
    index = Index(rows)
    index.query(queries[:1])
    rows[7, column] = value
    for refused in (Index, index.query, lambda rows: index.query(rows[7:8])):
        with pytest.raises(InputError, match=f"column {column}"):
            refused(rows)


@pytest.mark.parametrize(("dtype", "most"), [("f4", 1.6), ("f2", 2.2), ("i1", 2.2), ("u1", 2.2)])
def test_the_size_of_a_screen(dtype, most):
    rows = np.random.default_rng(0).integers(0, 128, (30_000, 160), np.int8).astype(dtype)
    with forced_route("screen"):
        (index := Index(rows)).query(rows[:1])
    assert (
        rows.nbytes < index.rows.nbytes + index._now().backend.planner.nbytes <= most * rows.nbytes
    )
