from threading import Thread

import numpy as np
import pytest
from sweeps import sweep

from vicinal import Index
from vicinal.kernels.row_filter import EVERY_ROW, own_rows
from vicinal.kernels.rows import as_rows
from vicinal.search.approximate import ivf, quantized
from vicinal.search.approximate.quantized import guaranteed_ranks
from vicinal.search.approximate.ranking import (
    Int8Quantizer,
    Int16Quantizer,
    find_centroids,
    quickest_quantizer,
)
from vicinal.search.exact.axes import few_axes_suffice

ROWS = 2500
KINDS = ["plain", "copies", "huge", "tiny", "bytes", "outlier", "offset", "scales", "cosine"]


def drawn(kind, width, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(ROWS + 100, 10)) @ rng.normal(size=(10, width))
    if kind == "copies":
        points[rng.random(len(points)) < 0.6] = points[0]
    elif kind == "outlier":
        points[[5, -5]] *= 1e30
    elif kind == "scales":
        points *= np.exp(3 * rng.normal(size=(len(points), 1)))
    elif kind == "cosine":
        points[rng.random(len(points)) < 0.01] = 0
    elif kind == "bytes":
        return (8 * points + 128).clip(0, 255).astype(np.uint8)
    elif kind in ("huge", "tiny"):
        return points * (1e200 if kind == "huge" else 1e-200)
    return (points + 1e6 * (kind == "offset")).astype(np.float32)


def probe(search, built, probes, queries, k):
    if queries is None:
        rows = search._engine.rows()
        return search.search(built, probes, rows, k, own_rows(slice(0, len(rows))))
    return search.search(built, probes, queries, k, EVERY_ROW)


def quantized_search(rows, metric="euclidean", n_jobs=None):
    search = Index(rows, metric, recall=0.9, n_jobs=n_jobs)._now().approximate
    return search, search.cells(48, True)


@pytest.mark.parametrize("own", [False, True])
@sweep(("k", "width"), [(10, 50), (70, 13)], slow=[(1, 13), (20, 24)])
@pytest.mark.parametrize("kind", KINDS)
def test_every_neighbor_that_calibration_counts_is_found(monkeypatch, kind, k, width, own):
    monkeypatch.setattr(ivf, "_LARGEST_LEAF", 64)
    monkeypatch.setattr(quantized, "_CELLS_IN_A_BLOCK", 7)
    points, metric = drawn(kind, width, k), "cosine" if kind == "cosine" else "euclidean"
    rows, queries = points[:ROWS], None if own else points[ROWS:]
    search, built = quantized_search(rows, metric)
    true_distances, true = Index(rows, metric).query(queries, k)
    everyone = np.arange(len(true))
    some = search._engine.block(rows if own else queries, everyone).scaled
    ranks = guaranteed_ranks(built, some, true, everyone if own else None)
    distances, found = probe(search, built, 2, queries, k)

    matches = true[:, :, None] == found[:, None]
    assert matches.any(axis=2)[ranks < 2].all()
    if k <= 20:  # More would often overflow two cells, and then all are searched.
        assert np.mean(ranks < 2) > matches.any(axis=2).mean() - 0.05
    query, true_rank, found_rank = np.nonzero(matches)
    assert np.array_equal(distances[query, found_rank], true_distances[query, true_rank])
    assert (distances >= true_distances).all() and (np.diff(distances) >= 0).all()
    assert (np.diff(np.sort(found)) > 0).all()
    assert not own or (found != everyone[:, None]).all()


def test_a_pair_that_rounds_apart_is_not_counted(monkeypatch):
    """With coarse codes and many columns that round alike, the skim does miss near rows."""
    rng = np.random.default_rng(0)
    points = np.repeat(rng.normal(size=(ROWS + 300, 2)), 100, axis=1).astype(np.float32)
    search, built = quantized_search(points[:ROWS])
    queries, count = points[ROWS:], len(built.sizes)
    true = Index(points[:ROWS]).query(queries, 2)[1]
    ranks = guaranteed_ranks(built, as_rows(queries), true, None)
    found = (true[:, :, None] == probe(search, built, count, queries, 2)[1][:, None]).any(axis=2)
    assert not found.all() and found[ranks < count].all()


def test_meeting_from_both_sides_finds_more():
    rows = drawn("plain", 24)
    search, built = quantized_search(rows)
    true = Index(rows).query()[1]
    mutual, directed = probe(search, built, 2, None, 10)[1], probe(search, built, 2, rows, 11)[1]
    recalls = [
        (true[:, :, None] == each[:, None]).any(axis=2).mean() for each in (mutual, directed)
    ]
    assert recalls[0] > recalls[1] + 0.05


@pytest.mark.parametrize("own", [False, True])
def test_threads_change_no_answer(monkeypatch, own):
    monkeypatch.setattr(quantized, "_CELLS_IN_A_BLOCK", 3)
    rows = np.repeat(drawn("plain", 2), 60, axis=1)  # where the order of visits decides misses
    answers = []
    for n_jobs in (1, 2, 7):
        search, built = quantized_search(rows, n_jobs=n_jobs)
        answers.append(probe(search, built, 3, None if own else rows + 0.01, 3)[1])
    assert np.array_equal(answers[0], answers[1]) and np.array_equal(answers[0], answers[2])


def test_after_ctrl_c_no_task_waits_for_a_canceled_one(monkeypatch):
    def cancel_all_but_the_last(work, tasks, *_):
        stop = np.zeros(1, bool)
        last = Thread(target=work, args=(tasks[-1], stop), daemon=True)
        last.start()
        stop[0] = True
        last.join(10)
        assert not last.is_alive()
        raise KeyboardInterrupt

    monkeypatch.setattr(quantized, "gather", cancel_all_but_the_last)
    search, built = quantized_search(drawn("plain", 13))
    with pytest.raises(KeyboardInterrupt):
        probe(search, built, 2, None, 10)


@pytest.mark.parametrize("blocks", [1, 2, 7, 16, 33])
def test_blocks_meet_once_and_themselves_first(blocks):
    pairs = list(quantized._block_pairs(blocks))
    assert pairs[:blocks] == [(block, block) for block in range(blocks)]
    assert sorted(pairs) == [(a, b) for a in range(blocks) for b in range(a, blocks)]


def test_bytes_rank_the_cells_unless_they_cannot_tell_them_apart():
    points = drawn("plain", 29)
    rows, ids = as_rows(points), np.arange(len(points))
    centroids = find_centroids(rows, 48, 0, 1)
    quick, careful = quickest_quantizer(centroids, 29), Int16Quantizer(centroids)
    assert isinstance(quick, Int8Quantizer)
    assert np.mean(quick.nearest(rows, ids, 1) == careful.nearest(rows, ids, 1)) > 0.9
    apart = as_rows(points + np.float32(1e4) * (ids[:, None] % 3).astype(np.float32))
    assert isinstance(quickest_quantizer(find_centroids(apart, 48, 0, 1), 29), Int16Quantizer)


def test_rows_near_a_few_axes_are_recognized():
    points = drawn("plain", 200)
    noise = np.random.default_rng(0).normal(size=points.shape)
    assert few_axes_suffice(as_rows(points + noise / 100))
    assert not few_axes_suffice(as_rows(points + noise))
