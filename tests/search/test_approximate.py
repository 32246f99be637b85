import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sweeps import sweep

from vicinal import Index, InputError
from vicinal.base.archive import read_archive, write_archive
from vicinal.kernels.ivf import mark_nearest
from vicinal.kernels.row_filter import EVERY_ROW
from vicinal.search import plan
from vicinal.search.approximate import ivf, policy
from vicinal.search.approximate.ivf import IvfSearcher
from vicinal.search.approximate.recall import check_probes, lower_bound, plan_probes

pytestmark = pytest.mark.usefixtures("approximate_when_small")
ROWS, QUERIES = 6000, 1000
TRIALS = int(os.environ.get("VICINAL_TRIALS", "20"))


def sheet(rng, count, width=24):
    """Rows that vary in ten directions."""
    mixing = np.random.default_rng(99).normal(size=(10, width))
    return (rng.normal(size=(count, 10)) @ mixing).astype(np.float32)


def clustered(rng, count):
    fixed = np.random.default_rng(99)
    which = rng.zipf(1.5, count) % 30
    return (20 * fixed.normal(size=(30, 24)))[which] + sheet(rng, count) * (1 + which[:, None]) / 9


def repeated(rng, count):
    return sheet(np.random.default_rng(5), 1500)[rng.integers(1500, size=count)]


SOURCES = {
    "plain": lambda rng: (sheet(rng, ROWS), sheet(rng, QUERIES)),
    "clustered": lambda rng: (clustered(rng, ROWS), clustered(rng, QUERIES)),
    "duplicates": lambda rng: (repeated(rng, ROWS), repeated(rng, QUERIES)),
    "shifted": lambda rng: (sheet(rng, ROWS), 2 * sheet(rng, QUERIES) + rng.normal(0, 4, 24)),
}


def recall_of(found, true):
    return (found[:, :, None] == true[:, None]).any(axis=2).mean()


@sweep(
    ("source", "job"),
    [("plain", "batch")],
    slow=[
        *((name, "batch") for name in ("clustered", "duplicates", "shifted")),
        *((name, "graph") for name in ("plain", "clustered", "duplicates")),
        ("plain", "frozen"),
    ],
)
def test_the_recall_reaches_its_bound(source, job):
    recalls, bounds = np.empty((2, TRIALS))
    for seed in range(TRIALS):
        rows, queries = SOURCES[source](np.random.default_rng(seed))
        index = Index(rows, recall=0.95, seed=seed)
        queries = None if job == "graph" else queries
        if job == "frozen":
            index.freeze()
        recalls[seed] = recall_of(index.query(queries)[1], Index(rows).query(queries)[1])
        bounds[seed] = index.recall_bound.bound
    short, approximated = np.sum(recalls < bounds), np.sum(recalls < 1)
    print(
        f"{approximated} approximate, {np.sum(recalls < 0.95)} under 0.95, {short} under the bound"
    )
    assert bounds.min() >= 0.95 and short <= TRIALS / 20 and approximated >= TRIALS / 2


@sweep(
    ("size", "spread", "k", "gains"),
    [(6, 0.01, 5, True)],
    slow=[(2, 0.05, 1, True), (12, 0.3, 10, False), (200, 0.4, 10, False)],
)
def test_a_frozen_recall_holds_for_new_and_known_groups(size, spread, k, gains):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        known = np.repeat(sheet(rng, 18_000 // size), size, axis=0)
        rows, *batches = (
            each + spread * sheet(rng, len(each)) for each in (known, known[::18], sheet(rng, 1000))
        )
        index, exact = Index(rows, recall=0.95, seed=seed), Index(rows)
        stated = index.freeze(k)
        assert stated.probes or not gains
        for queries in batches:
            assert recall_of(index.query(queries, k)[1], exact.query(queries, k)[1]) >= stated.bound


@pytest.mark.parametrize("clusters", [1, 6])
def test_rows_without_groups_keep_their_frozen_effort(monkeypatch, clusters):
    rng = np.random.default_rng(0)
    rows = sheet(rng, 12_000) + 20 * rng.normal(size=(clusters, 24))[np.arange(12_000) % clusters]
    stated = Index(rows, recall=0.95).freeze()
    monkeypatch.setattr(policy, "find_groups", lambda *_: None)
    assert stated.probes and stated == Index(rows, recall=0.95).freeze()


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(
    ("metric", "width"),
    [("euclidean", 24), ("euclidean", 70), ("cosine", 70), ("manhattan", 24), ("seuclidean", 24)],
)
def test_answers_are_distinct_rows_at_their_true_distances(metric, width, own):
    rng = np.random.default_rng(0)
    rows, queries = sheet(rng, 3000, width), None if own else sheet(rng, QUERIES, width)
    index = Index(rows, metric, recall=0.8)
    distances, found = index.query(queries, 7)
    all_distances, order = Index(rows, metric).query(queries, 400)
    assert 0.8 <= recall_of(found, order[:, :7]) < 1
    listed = found[:, :, None] == order[:, None]
    known = listed.any(axis=2)
    places = listed.argmax(axis=2)
    assert known.mean() > 0.99 and (np.diff(places)[known[:, 1:]] > 0).all()
    assert np.array_equal(distances[known], np.take_along_axis(all_distances, places, 1)[known])
    assert not own or (found != np.arange(3000)[:, None]).all()


@pytest.mark.parametrize("k", [1, 10, 150])
@pytest.mark.parametrize("kind", ["plain", "copies", "huge", "tiny", "bytes", "outlier"])
def test_the_probed_cells_are_searched_exactly(route, monkeypatch, kind, k):
    monkeypatch.setattr(ivf, "_LARGEST_LEAF", 64)
    rng = np.random.default_rng(k)
    points = sheet(rng, 2600, 50 if route == "projected" else 13).astype(np.float64)
    points *= {"huge": 1e200, "tiny": 1e-200}.get(kind, 1)
    if kind == "copies":
        points[rng.random(2600) < 0.6] = points[0]
    points[5] *= 1e30 if kind == "outlier" else 1
    points = (8 * points + 128).clip(0, 255).astype(np.uint8) if kind == "bytes" else points
    rows, queries = points[:2500], points[2500:]
    index = Index(rows, recall=0.9)
    search = index._now().approximate
    built, exact = search.cells(48, False), index._now().backend
    everything = Index(rows).query(queries, 2500)
    assert np.array_equal(exact.nearest(queries, k, EVERY_ROW, built)[1], everything[1][:, :k])
    wanted = IvfSearcher(built, 2, k).probed(exact.block(queries, np.arange(100)).scaled)
    allowed = np.take_along_axis(wanted, built.cell_of_row[everything[1]], axis=1)
    first = np.argsort(~allowed, axis=1, kind="stable")[:, :k]
    for got, all_rows in zip(
        exact.nearest(queries, k, EVERY_ROW, IvfSearcher(built, 2, k)), everything, strict=True
    ):
        assert np.array_equal(got, np.take_along_axis(all_rows, first, axis=1))


def test_the_same_seed_and_batch_give_the_same_answer():
    rows, queries = SOURCES["plain"](np.random.default_rng(0))
    used = Index(rows, recall=0.9, n_jobs=1)
    used.query(queries[::-1] + 1, 3)
    fresh = Index(rows, recall=0.9).query(queries)[1]
    with ThreadPoolExecutor(3) as pool:
        assert all(np.array_equal(i, fresh) for _, i in pool.map(used.query, [queries] * 3))
    assert not np.array_equal(Index(rows, recall=0.9, seed=1).query(queries)[1], fresh)


def test_queries_unlike_the_rows_keep_their_recall():
    rng = np.random.default_rng(0)
    rows = np.c_[sheet(rng, ROWS), rng.normal(size=(ROWS, 8)) / 4]
    # Far out along columns that the cells hardly follow.
    queries = np.c_[sheet(rng, QUERIES), rng.normal(size=(QUERIES, 8)) * 150]
    index, true = Index(rows, recall=0.9), Index(rows).query(queries)[1]
    assert recall_of(index.query(queries)[1], true) >= 0.9
    index.freeze()
    assert recall_of(index.query(queries)[1], true) < 0.85


@pytest.fixture
def unforced(monkeypatch):
    """Let the plan choose, by every rule but that of the job's size."""
    monkeypatch.setattr(plan, "_LEAST_IVF_PRODUCTS", 0)
    with plan.forced_route(None):
        yield


@pytest.mark.parametrize(
    ("options", "count", "width", "reason"),
    [
        ({"recall": 0.9}, 50, 24, "too few queries"),
        ({"recall": 0.9999}, QUERIES, 24, "too few queries"),
        ({"recall": 1}, QUERIES, 24, "recall of 1"),
        ({"recall": 0.9}, QUERIES, 3, "as fast"),
        ({"recall": 0.9, "metric": "canberra"}, QUERIES, 12, "no approximate search"),
    ],
)
def test_an_exact_search_says_why(unforced, options, count, width, reason):
    rng = np.random.default_rng(0)
    rows, queries = sheet(rng, 1000, width), sheet(rng, count, width)
    index, exact = Index(rows, **options), Index(rows, options.get("metric", "euclidean"))
    assert np.array_equal(index.query(queries)[1], exact.query(queries)[1])
    assert index.recall_bound.bound == 1 and reason in str(index.recall_bound)


def test_rows_with_no_structure_are_searched_exactly(unforced):
    rows, queries = np.random.default_rng(0).normal(size=(2, 3000, 200))
    index = Index(rows, recall=0.97)
    assert np.array_equal(index.query(queries)[1], Index(rows).query(queries)[1])
    assert "as fast" in str(index.recall_bound)


@pytest.mark.parametrize("recall", [0, 95, -0.5, np.nan, "0.9", True])
def test_a_bad_recall_is_refused(recall):
    with pytest.raises(InputError, match="recall must be"):
        Index([[0.0]], recall=recall)


def test_a_missing_value_is_named_by_its_row():
    rows, queries = SOURCES["plain"](np.random.default_rng(0))
    queries[40:, 3] = np.nan
    with pytest.raises(InputError, match="NaN at row 40, column 3"):
        Index(rows, recall=0.9).query(queries)


@pytest.fixture
def frozen():
    rows, queries = SOURCES["plain"](np.random.default_rng(0))
    index = Index(rows, "cosine", recall=0.9, seed=3)
    assert "like the training rows" in str(index.freeze(5))
    return index, queries


def test_a_frozen_answer_depends_on_no_batch_and_survives_saving(frozen, tmp_path):
    index, queries = frozen
    found, exact = index.query(queries, 5)[1], Index(index.rows, "cosine")
    assert 0.9 <= recall_of(found, exact.query(queries, 5)[1]) < 1
    alone = [index.query(queries[row, None], 5)[1][0] for row in range(100)]
    assert np.array_equal(alone, found[:100])
    assert np.array_equal(index.query(sparse.csr_array(queries), 5)[1], found)
    index.save(tmp_path / "index")
    for copy in (Index.load(tmp_path / "index"), pickle.loads(pickle.dumps(index))):
        assert copy.recall_bound == index.recall_bound
        assert np.array_equal(copy.query(queries, 5)[1], found)
    assert np.array_equal(index.query(queries, 8)[1], exact.query(queries, 8)[1])


@pytest.mark.parametrize(
    "edit",
    [
        lambda content, _: content["frozen"].update(probes=0),
        lambda content, _: content.update(recall=7),
        lambda _, arrays: arrays["cells/centroids"].fill(np.nan),
        lambda _, arrays: arrays.update({n: arrays[n][..., :16] for n in arrays if "cells/" in n}),
    ],
)
def test_cells_that_do_not_fit_are_damage(frozen, tmp_path, edit):
    frozen[0].save(tmp_path / "index")
    archive = read_archive(tmp_path / "index", "index", 3)
    edit(archive.content, archive.arrays)
    write_archive(tmp_path / "edited", archive)
    with pytest.raises(InputError, match="damaged"):
        Index.load(tmp_path / "edited")


def test_a_format_2_file_still_misses_the_same_rows():
    # Never regenerate these: users hold such files.
    folder = Path(__file__).with_name("format-2")
    then, index = np.load(folder / "answers.npz"), Index.load(folder / "frozen.index")
    assert np.array_equal(index.query(then["queries"], 5)[1], then["indices"])
    assert not np.array_equal(Index(index.rows).query(then["queries"], 5)[1], then["indices"])


@pytest.mark.parametrize("stake", [0.25, 0.97])
@pytest.mark.parametrize("tries", [1, 10])
def test_the_bound_fails_at_most_as_often_as_it_says(stake, tries):
    rng = np.random.default_rng(0)
    bounds = [lower_bound(rng.binomial(tries, 0.95, 150) / tries, stake) for _ in range(400)]
    assert np.mean(np.array(bounds) > 0.95) <= 0.05 and np.median(bounds) > 0.8


def test_trying_every_effort_costs_no_confidence():
    rng, failures = np.random.default_rng(0), 0
    for _ in range(400):
        # With one neighbor and a rank that is uniform below 1,000, the recall is probes / 1,000.
        planning, checking = rng.integers(1000, size=(2, 150, 1))
        planned = plan_probes(planning[:50], 0.9, 150, 1000)
        probes, bound, _ = check_probes(checking, 0.9, *planned, 1000)
        failures += probes / 1000 < bound
    assert failures <= 20


@pytest.mark.parametrize("probes", [1, 2, 17, 37])
def test_the_nearest_cells_are_marked_with_their_ties(probes):
    rng = np.random.default_rng(probes)
    scores = np.full((300, 48), np.inf, np.float32)
    scores[:, :37] = rng.normal(size=(300, 37)) * 10.0 ** rng.integers(-20, 20, (300, 37))
    scores[:200, :37] = rng.integers(-3, 4, (200, 37)) * (rng.random((200, 1)) < 0.9)
    marks = np.zeros((300, 5), np.uint8)
    mark_nearest(scores, np.ones(37, np.int64), probes, 1, marks)
    expected = scores <= np.sort(scores, axis=1)[:, probes - 1, None]
    assert np.array_equal(np.unpackbits(marks, axis=1, bitorder="little"), expected[:, :40])
