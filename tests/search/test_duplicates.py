import metric_oracle
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sweeps import sweep

from vicinal import Index, InputError
from vicinal.search import duplicates
from vicinal.search.engine import Engine
from vicinal.search.metrics import METRICS
from vicinal.search.plan import forced_route


def components(linked):
    """Give each row the first row that it can reach, and number those in order."""
    reach = linked | linked.T | np.eye(len(linked), dtype=bool)
    for _ in range(len(linked).bit_length()):
        reach = reach.astype(np.float32) @ reach.astype(np.float32) > 0
    return np.unique(reach.argmax(axis=1), return_inverse=True)[1]


def assert_exact(index, rows, shares=(0, 0.002, 0.01, 0.03, 0.1, 0.3)):
    """Each radius equals a distance, so a link lies exactly on it."""
    distances, neighbors = index.query(rows, k=len(index))
    table = np.take_along_axis(distances, neighbors.argsort(axis=1), 1)
    for radius in (0, *np.quantile(table, shares, method="lower"), np.inf):
        found = index.duplicates(radius)
        assert found.dtype == np.int64
        np.testing.assert_array_equal(found, components(table <= radius))


def clumps(seed, width=3):
    """Crowds of several widths, which touch each other and stray rows."""
    rng = np.random.default_rng(seed)
    which = rng.integers(8, size=240)
    spreads = np.array([0, 0, 0.01, 0.02, 0.05, 0.05, 0.1, 1])[which, None]
    return 0.4 * rng.normal(size=(8, width))[which] + spreads * rng.normal(size=(240, width))


@pytest.fixture
def searches(monkeypatch):
    """The number of queries and of pairs in each search by radius."""
    sizes, within = [], Engine.within

    def counting(*arguments):
        found = within(*arguments)
        sizes.append((len(found.offsets) - 1, len(found.indices)))
        return found

    monkeypatch.setattr(Engine, "within", counting)
    return sizes


@pytest.mark.parametrize("metric", sorted(METRICS - {"precomputed", "pyfunc", "inner_product"}))
def test_every_metric_gives_the_components(metric):
    rows = metric_oracle.sample(metric, 90, width=4)
    assert_exact(Index(rows, metric), rows, shares=(0.02, 0.05, 0.2))


@sweep("metric", ["euclidean", "cosine"], slow=["sqeuclidean", "manhattan"])
@pytest.mark.parametrize("route", ["scan", "screen"])
def test_skipping_crowds_and_cutting_batches_lose_no_link(metric, route, monkeypatch):
    monkeypatch.setattr(duplicates, "_PAIRS_PER_BATCH", 1 if route == "scan" else 10**6)
    for seed in range(2):
        with forced_route(route):
            assert_exact(Index(rows := clumps(seed), metric), rows)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_two_crowds_that_touch_at_one_pair_are_joined(metric):
    rows = np.repeat([0.0, 1, 2, 3], [40, 1, 1, 40])[:, None]
    for seed in range(10):
        shuffled = np.random.default_rng(seed).permutation(rows)
        assert not Index(shuffled, metric).duplicates(1).any()


def test_a_link_in_one_direction_is_enough():
    table = np.random.default_rng(0).random((60, 60))
    graph = sparse.csr_array(table * (table < 0.1))
    for index in (
        Index(table, "precomputed"),
        Index(graph, "precomputed"),
        Index(np.arange(60)[:, None], lambda a, b: table[int(a[0]), int(b[0])]),
    ):
        np.testing.assert_array_equal(index.duplicates(0.01), components(table <= 0.01))


def test_every_kind_of_index_is_exact(tmp_path):
    rows = clumps(2)
    np.save(tmp_path / "rows.npy", rows)
    with forced_route("streamed"):
        assert_exact(Index(np.load(tmp_path / "rows.npy", mmap_mode="r")), rows, [0.03])
    assert_exact(Index(matrix := sparse.csr_array(rows.clip(0)), "cosine"), matrix, [0.1])
    assert_exact(Index(huge := rows * 1e200), huge, [0.03])
    assert_exact(Index(rows, "minkowski", metric_params={"p": 3}), rows, [0.03])
    expected = Index(rows).duplicates(0.1)
    np.testing.assert_array_equal(Index(rows, recall=0.5).duplicates(0.1), expected)
    frame = pd.DataFrame({"age": [30, 60, 31, 30], "city": ["Oslo", "Oslo", "Oslo", "Rome"]})
    assert Index(frame, "gower").duplicates(0.1).tolist() == [0, 1, 0, 2]
    assert Index([[1.0]]).duplicates(1).tolist() == [0]


@pytest.mark.parametrize("spread", [0, 1e-4])
def test_the_pairs_of_large_tight_groups_are_never_listed(spread, searches):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30_000, 6))
    rows[:20_000] = rows[-2:].repeat(10_000, axis=0) + spread * rng.normal(size=(20_000, 6))
    groups = Index(rows).duplicates(0.01)
    assert np.bincount(groups).tolist() == [10_001] * 2 + [1] * 9998
    queries, pairs = np.sum(searches, axis=0)
    assert queries < 11_000
    assert pairs < 5 * len(rows)


def test_an_inner_product_is_refused():
    with pytest.raises(InputError, match="cannot find duplicates"):
        Index([[1], [1]], "inner_product").duplicates(0)


def test_a_batch_holds_few_of_the_pairs(searches, monkeypatch):
    monkeypatch.setattr(duplicates, "_PAIRS_PER_BATCH", 2000)
    rows = np.random.default_rng(0).normal(size=(1000, 8))
    Index(rows, "canberra").duplicates(3.5)
    Index(rows).duplicates(2.5)
    assert 0 < max(pairs for _, pairs in searches) <= 2000


@pytest.mark.parametrize("radius", [-1, np.nan, "1", None, [1, 2], True])
def test_a_bad_radius_is_refused(radius):
    with pytest.raises(InputError, match="one number of at least 0"):
        Index([[0], [1]]).duplicates(radius)


@pytest.mark.parametrize(("metric", "value"), [("cosine", 0), ("correlation", 0.1)])
def test_rows_with_no_direction_are_never_queried(searches, metric, value):
    rows = np.vstack([clumps(0, width=5)[:40], np.full((200, 5), value)])
    index = Index(rows, metric)
    assert len({*index.duplicates(0.5)[40:]}) == 200
    assert sum(queries for queries, _ in searches) <= 80
    assert_exact(index, rows)
