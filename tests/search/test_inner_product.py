"""The scan and the screen of the inner product give the oracle's bits."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
from awkward_data import draw
from filters import check_filtered, draw_filter, duplicated_rows, each_filter
from scipy.sparse import csr_array
from sweeps import sweep

from vicinal import Index, InputError
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter
from vicinal.kernels.rows import MAX_WIDTH
from vicinal.kernels.screen import inner_product as screen
from vicinal.kernels.topk import NO_ROW
from vicinal.search.exact.radius import TooManyPairsError, limiting_pairs
from vicinal.search.metrics import inner_product
from vicinal.search.metrics.catalog import build_backend
from vicinal.search.metrics.inner_product import InnerProductSearch
from vicinal.search.plan import Plan, forced_route

METRIC = "inner_product"


@pytest.fixture(params=["pairwise", "screen"])
def route(request, monkeypatch):
    """Both ways to search, with many blocks in small data."""
    monkeypatch.setattr(screen, "_MOST_BLOCK_ROWS", 64)
    with forced_route(request.param):
        yield request.param


def assert_same_bits(found, expected):
    oracle.assert_same(found, expected)
    np.testing.assert_array_equal(np.signbit(found[0]), np.signbit(expected[0]))


def check(rows, queries, k):
    """By count, and by radii that each equal a distance."""
    search = InnerProductSearch(rows, Plan(None))
    distances, ids = oracle.nearest(rows, queries, len(rows), METRIC)
    assert_same_bits(search.nearest(queries, k, EVERY_ROW), (distances[:, :k], ids[:, :k]))
    inside = distances <= distances[:, [k - 1]]
    lists = search.within(queries, distances[:, k - 1], False, EVERY_ROW)
    np.testing.assert_array_equal(np.diff(lists.offsets), inside.sum(axis=1))
    assert_same_bits(lists[1:], (distances[inside], ids[inside]))


def normal(size, width, seed=0):
    return np.random.default_rng(seed).normal(size=(size, width))


@sweep("width", [3, 50], slow=[1, 2, 8, 13, 131])
def test_awkward_data(route, width):
    for seed in range(22):
        rows, queries = draw(seed, width)
        queries[7], rows[seed] = 0, 0
        check(rows, queries, (1, 2, 10, 33, 150)[seed % 5])


@pytest.mark.parametrize("width", [1, 5, 40])
@pytest.mark.parametrize("k", [3, 16, 300, 1500])
def test_products_of_one_sign_and_of_both(route, width, k):
    rows, queries = np.split(np.abs(normal(1506, width)), [1500])
    check(rows, np.vstack([queries, -queries, normal(6, width)]), k)


@pytest.mark.parametrize("dtype", [*"?BbhHiIqQefd", ">f4", ">i8"])
def test_integers_of_any_type_give_exact_integers(route, dtype):
    values = np.random.default_rng(0).choice([0, 1, 126, 127, -1, -128], (420, 21))
    values = (np.abs(values) if np.dtype(dtype).kind in "bu" else values).astype(dtype)
    rows, queries = np.split(values, [400])
    check(np.asfortranarray(rows), queries[:, ::-1], 5)
    distances, ids = Index(rows, METRIC).query(queries, 5)
    products = queries.astype(np.int64) @ rows.astype(np.int64).T
    np.testing.assert_array_equal(distances, -np.take_along_axis(products, ids, 1))


@pytest.mark.parametrize("of_rows", [-1070, -540, -455, -200, 0, 460])
def test_huge_and_tiny_values(route, of_rows):
    rows, queries = np.split(normal(303, 11), [300])
    queries = np.vstack([np.ldexp(queries, each) for each in (-1070, -540, -455, 0, 460)])
    check(np.ldexp(rows, of_rows), queries, 5)
    check(np.ldexp(rows, np.arange(300)[:, None] % 2 * of_rows), queries, 200)


@pytest.mark.parametrize("width", [2, 9, 70])
def test_an_offset_so_large_that_rounding_decides_the_order(route, width):
    rows, queries = np.split(normal(620, width), [600])
    for offset in (1e13, 1e15, 1e16):
        check(rows + offset, queries, 4)


@pytest.mark.parametrize("rounded", ["rows", "queries"])
def test_rounding_errors_that_all_point_the_same_way(route, rounded):
    """The first column sets the scale, at which the others lie near the middle of two codes."""
    rng = np.random.default_rng(0)
    coarse = np.c_[np.full(700, screen.LIMIT), rng.integers(0, 5, (700, 7)) + 0.49]
    coarse[:, 1:] += 0.02 * rng.integers(0, 2, (700, 1))
    exact = np.c_[np.full(700, screen.LIMIT), rng.integers(37, 42, (700, 7))].astype(float)
    rows, queries = (coarse, exact[:9]) if rounded == "rows" else (exact, coarse[:9])
    check(np.vstack([rows, 0 * rows, -rows]), queries, 20)


def test_rows_that_are_barely_longer_than_the_block_before(route):
    """The order by length is rough, the more so beside a zero row."""
    lengths = 1 + np.arange(400) * 1e-5
    rows = np.r_[lengths, np.zeros(400), -lengths][:, None]
    check(rows, np.array([[1.0], [-2.0]]), 3)


@pytest.mark.parametrize("width", [1100, MAX_WIDTH, MAX_WIDTH + 1])
def test_wide_rows_of_extreme_codes(route, width):
    signs = np.where(normal(9, width) < np.linspace(-3, 3, 9)[:, None], 1, -1).astype(np.float32)
    check(signs, signs[[0, 4, 8]], 2)


def test_codes_that_rounding_lengthens_still_fit_a_narrow_lane(route):
    for width in range(250, 330, 9):
        rows = np.outer([1, -1, 0.9, -0.9, 0, 0, 0], np.ones(width))
        check(rows, rows[:2], 1)


@each_filter
def test_filters(route, kind, share):
    rows = duplicated_rows(9)
    row_filter, asked = draw_filter(rows, kind, share)
    ranked = [oracle.ranking(rows, query, METRIC) for query in rows[asked]]
    check_filtered(Index(rows, METRIC), rows[asked], row_filter, ranked)


def test_places_that_no_permitted_row_fills(route):
    search = InnerProductSearch(np.arange(40.0)[:, None], Plan(None))
    for k in (3, 20):
        found = search.nearest(np.ones((1, 1)), k, RowFilter(np.arange(40) % 20 == 1))
        assert_same_bits(found, ([[-21, -1] + [np.inf] * (k - 2)], [[21, 1] + [NO_ROW] * (k - 2)]))


def test_batches_threads_and_subsets_change_no_bit(route, monkeypatch):
    rows, queries = draw(0, 21, size=2000, queries=600)
    whole = Index(rows, METRIC, n_jobs=1).query(queries, 20)
    monkeypatch.setattr("vicinal.base.threads._SECONDS_FOR_A_THREAD", 1e-12)
    monkeypatch.setattr(inner_product, "_SHORT", 0)
    index = Index(rows, METRIC, n_jobs=5)
    pieces = [index.query(piece, 20) for piece in np.split(queries, [1, 3, 3, 36])]
    assert_same_bits([np.vstack(parts) for parts in zip(*pieces, strict=True)], whole)
    assert index.route == route
    subset = np.unique(whole[1][0])
    distances, ids = Index(rows[subset], METRIC).query(queries[:1], 20)
    assert_same_bits((distances, subset[ids]), [part[:1] for part in whole])
    own = Index(rows[:33], METRIC, n_jobs=5).query(k=4)
    assert_same_bits(own, oracle.nearest(rows[:33], None, 4, METRIC))


def test_long_lists_in_index_order_and_within_a_limit(route):
    rows, queries = np.split(normal(3003, 4), [3000])
    search, radii = InnerProductSearch(rows, Plan(None)), np.array([np.inf, -np.inf, 0.5])
    lists = search.within(queries, radii, True, EVERY_ROW)
    keys = np.array([oracle.keys(rows, query, METRIC) for query in queries])
    inside = keys <= radii[:, None]
    assert_same_bits(lists[1:], (keys[inside], inside.nonzero()[1]))
    with pytest.raises(TooManyPairsError), limiting_pairs(3000):
        search.within(queries, radii, True, EVERY_ROW)


def test_codes_are_built_once_and_only_when_queries_repay_them(monkeypatch):
    built, build = [], inner_product._built_codes
    monkeypatch.setattr(inner_product, "_built_codes", lambda *a: built.append(1) or build(*a))
    rows, queries = np.split(normal(5200, 30), [5000])
    index = Index(rows, METRIC)
    first = index.query(queries[:1], 3)
    assert (index.route, built) == ("pairwise", [])
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda query: index.query(query[None], 3), queries))
    assert (index.route, built) == ("screen", [1])
    assert_same_bits(answers[0], first)
    found = [np.vstack(parts) for parts in zip(*answers, strict=True)]
    assert_same_bits(found, oracle.nearest(rows, queries, 3, METRIC))


@pytest.mark.parametrize(("dtype", "most"), [(np.float32, 1.6), (np.uint8, 2.2)])
def test_the_memory_of_a_warm_search(dtype, most):
    rows = np.random.default_rng(0).integers(0, 99, (10_000, 96)).astype(dtype)
    tracemalloc.start()
    try:
        search = InnerProductSearch(rows, Plan(1))
        search.warm()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert search.route == "screen"
    assert rows.nbytes < held <= most * rows.nbytes


@pytest.mark.parametrize("way", ["streamed", "screen"])
def test_a_mapped_file(tmp_path, way):
    rows, queries = draw(0, 12)
    np.save(tmp_path / "rows.npy", rows)
    with forced_route(way):
        index = Index(np.load(tmp_path / "rows.npy", mmap_mode="r"), METRIC, memory="1GB")
    assert_same_bits(index.query(queries, 40), oracle.nearest(rows, queries, 40, METRIC))
    assert index.route == way


def test_a_recall_is_met_exactly():
    rows, queries = draw(0, 12)
    index = Index(rows, METRIC, recall=0.9)
    assert index.freeze(3).basis == "exact"
    assert_same_bits(index.query(queries, 3), oracle.nearest(rows, queries, 3, METRIC))


@pytest.mark.parametrize("value", [1e141, -1e300])
def test_values_that_could_overflow_are_refused(value):
    with pytest.raises(InputError, match=r"X has values above 1e\+140"):
        Index([[1, value]], METRIC)
    with pytest.raises(InputError, match=r"Q has values above 1e\+140"):
        Index([[1, 2]], METRIC).query([[0, value]], 1)


def test_sparse_rows_and_gpus_are_refused():
    with pytest.raises(InputError, match="does not run on a GPU"):
        build_backend(METRIC, np.eye(2), {}, Plan(None, "cuda"))
    with pytest.raises(InputError, match="not valid for sparse input"):
        Index(csr_array(np.eye(2)), METRIC)


@pytest.mark.parametrize("name", ["ip", "IP", "dot", "inner", "dot_product", "mips", "product"])
def test_other_names_get_a_hint(name):
    with pytest.raises(InputError, match="Did you mean 'inner_product'"):
        Index(np.eye(2), name)
