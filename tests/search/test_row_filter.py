"""A filter is exact under every kind of pruning, on rows that are full of duplicates."""

import numpy as np
import oracle
import pytest
from filters import KINDS, check_filtered, draw_filter, duplicated_rows, each_filter
from scipy.sparse import csr_array

from vicinal import Index, InputError
from vicinal.kernels.row_filter import RowFilter
from vicinal.search.plan import forced_route


def ranked_by_oracle(rows, queries, metric):
    return [oracle.ranking(rows, query, metric) for query in queries]


def ranked_without_a_filter(index, queries):
    return list(zip(*index.query(queries, len(index)), strict=True))


@each_filter
@pytest.mark.parametrize(("width", "metric"), [(3, "euclidean"), (60, "cosine"), (9, "manhattan")])
def test_dense_rows(route, kind, share, width, metric):
    rows = duplicated_rows(width)
    row_filter, asked = draw_filter(rows, kind, share)
    ranked = ranked_by_oracle(rows, rows[asked], metric)
    check_filtered(Index(rows, metric), rows[asked], row_filter, ranked)


@each_filter
def test_rows_in_shards(tmp_path, kind, share):
    np.save(tmp_path / "rows.npy", rows := duplicated_rows(60))
    row_filter, asked = draw_filter(rows, kind, share)
    for metric in ("euclidean", "hamming"):
        with forced_route("streamed"):
            index = Index(np.load(tmp_path / "rows.npy", mmap_mode="r"), metric)
        assert index.route == "streamed"
        ranked = ranked_without_a_filter(Index(rows, metric), rows[asked])
        check_filtered(index, rows[asked], row_filter, ranked)


@each_filter
def test_sparse_rows(kind, share):
    rows = duplicated_rows(20)
    rows[np.abs(rows) < 1] = 0
    row_filter, asked = draw_filter(rows, kind, share)
    ranked = ranked_by_oracle(rows, rows[asked], "euclidean")
    for searched in (csr_array(rows), rows):
        check_filtered(Index(searched), csr_array(rows[asked]), row_filter, ranked)


@each_filter
@pytest.mark.parametrize("metric", ["canberra", "jaccard", "gower", "haversine"])
def test_other_metrics(kind, share, metric):
    rows = duplicated_rows(2) / 9
    row_filter, asked = draw_filter(rows, kind, share)
    index = Index(rows, metric)
    check_filtered(index, rows[asked], row_filter, ranked_without_a_filter(index, rows[asked]))


@each_filter
def test_keys_that_overflow_or_vanish(tmp_path, kind, share):
    rows = duplicated_rows(3) * np.ldexp(1.0, np.arange(4000) % 3 * 700 - 700)[:, None]
    np.save(tmp_path / "rows.npy", rows)
    row_filter, asked = draw_filter(rows, kind, share)
    ranked = ranked_without_a_filter(Index(rows), rows[asked])
    for route in ("screen", "streamed"):
        with forced_route(route):
            index = Index(np.load(tmp_path / "rows.npy", mmap_mode="r"))
        check_filtered(index, rows[asked], row_filter, ranked)


@pytest.mark.parametrize("kind", KINDS)
def test_a_recall_is_met_exactly_where_rows_are_left_out(kind):
    rows = np.random.default_rng(0).normal(size=(4000, 20))
    row_filter, asked = draw_filter(rows, kind, 0.1)
    with forced_route("ivf"):
        index = Index(rows, recall=0.5)
    assert index.freeze(40).probes
    check_filtered(index, rows[asked], row_filter, ranked_by_oracle(rows, rows[asked], "euclidean"))
    assert index.recall_bound.basis == "exact"


def test_k_may_not_exceed_the_rows_that_are_left():
    index = Index(np.arange(6.0)[:, None])
    groups, allowed = np.array([0, 0, 0, 1, 1, 2]), np.arange(6) != 5
    row_filter = RowFilter(allowed, groups, np.array([0, 1]))
    assert index.nearest([[0], [3]], 2, row_filter)[1].tolist() == [[3, 4], [2, 1]]
    with pytest.raises(InputError, match="each has 2 others"):
        index.nearest([[0], [3]], 3, row_filter)
    assert index.nearest(None, 4, RowFilter(allowed))[1][0].tolist() == [1, 2, 3, 4]
    with pytest.raises(InputError, match="each has 4 others"):
        index.nearest(None, 5, RowFilter(allowed))
