import pickle

import numpy as np
import oracle
import pytest
from filters import KINDS, check_filtered, draw_filter, each_filter
from metric_oracle import assert_radius_matches
from oracle import assert_same
from scipy import sparse
from sweeps import sweep

from vicinal import Index, InputError

every_metric = pytest.mark.parametrize(
    "metric", ["euclidean", "sqeuclidean", "manhattan", "cosine"]
)


def draw(kind, size=260, width=45):
    rng = np.random.default_rng(0)
    values = {
        "signed": rng.normal(size=(size, width)),
        "counts": rng.integers(1, 3, (size, width)),
        "narrow": rng.random((size, width), np.float32),
        "near": 1 + rng.normal(size=(size, width)) * 1e-9,
    }[kind]
    rows = values * (rng.random((size, width)) < (1 if kind == "near" else 0.1))
    rows[:, 9] = values[:, 9]  # a common column, which the inverted index writes out
    rows[::13], rows[5:250:31] = 0, rows[-1]
    return rows[:-30], rows[-30:]


@every_metric
@pytest.mark.parametrize("kind", ["signed", "counts", "narrow", "near"])
def test_sparse_rows_give_the_bits_of_dense_ones(metric, kind):
    rows, queries = draw(kind)
    index = Index(sparse.csr_array(rows), metric, n_jobs=2)
    everything = oracle.nearest(rows, queries, len(rows), metric)
    for k in (1, 7, 50, len(rows)):
        expected = [part[:, :k] for part in everything]
        assert_same(index.query(sparse.coo_matrix(queries), k), expected)
    assert_same(index.query(queries[:1], 7), [part[:1, :7] for part in everything])
    assert_radius_matches(index, sparse.csr_array(queries), everything)
    own = oracle.nearest(rows, None, len(rows) - 1, metric)
    assert_same(index.query(None, 4), [part[:, :4] for part in own])
    assert_radius_matches(index, None, own)


def draw_table(seed, size):
    """Numbers and a category beside words, with zero rows, duplicates and many ties."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(size, rng.integers(1, 4))) * 3 + rng.choice([0, 0, 1e7])
    flags = np.eye(4)[rng.integers(4, size=size)]
    words = rng.choice([-1, 1, 2], (size, 21)) * (rng.random((size, 21)) < 0.5 / np.arange(1, 22))
    rows = np.hstack([numbers.round(seed % 2 * 9), flags, words * rng.choice([0.01, 1, 5])])
    rows[::97], rows[rng.integers(size, size=size // 10)] = 0, rows[1]
    return rows[:, rng.permutation(rows.shape[1])]


@every_metric
@sweep("seed", [0, 1], slow=[2, 3, 4, 5])
def test_text_beside_columns(metric, seed):
    rows = draw_table(seed, [1100, 2560, 4500][seed % 3])
    queries = np.vstack([rows[:30], rows[30:60] * 1.01, -rows[60:65], rows[65:70] * 1e6])
    index = Index(sparse.csr_array(rows), metric, n_jobs=1)
    everything = oracle.nearest(rows, queries, len(rows), metric)
    for k, count in ((1, 70), (10, 70), (10, 3), (300, 70)):
        expected = [part[:count, :k] for part in everything]
        assert_same(index.query(sparse.csr_array(queries[:count]), k), expected)
    assert_radius_matches(index, sparse.csr_array(queries), everything)


@each_filter
def test_text_beside_columns_under_a_filter(kind, share):
    rows = draw_table(KINDS.index(kind), 4500)
    row_filter, asked = draw_filter(rows, kind, share)
    ranked = [oracle.ranking(rows, query, "euclidean") for query in rows[asked]]
    check_filtered(Index(sparse.csr_array(rows)), sparse.csr_array(rows[asked]), row_filter, ranked)


def test_a_huge_query_among_usual_ones():
    rows = draw_table(1, 1100)
    queries = rows[:40] * np.where(np.arange(40) == 7, 2.0**450, 1)[:, None]
    found = Index(sparse.csr_array(rows), "manhattan").query(queries, 5)
    assert_same(found, oracle.nearest(rows, queries, 5, "manhattan"))


@every_metric
def test_sparse_queries_against_dense_rows(metric):
    rows, queries = draw("signed")
    index, everything = Index(rows, metric), oracle.nearest(rows, queries, len(rows), metric)
    assert_same(index.query(sparse.csr_array(queries), len(rows)), everything)
    assert_radius_matches(index, sparse.csr_array(queries), everything)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("scale", [2.0**700, 2.0**-600])
def test_huge_and_tiny_values(metric, scale):
    rows, queries = draw("counts")
    distances, indices = oracle.nearest(rows, queries, len(rows), metric)
    distances *= 1 if metric == "cosine" else scale
    index = Index(sparse.csr_array(rows * scale), metric)
    assert_same(index.query(queries * scale, 9), (distances[:, :9], indices[:, :9]))
    assert_radius_matches(index, queries * scale, (distances, indices))


@every_metric
@pytest.mark.parametrize("size", [260, 1200])
def test_a_trillion_columns_are_never_made_dense(metric, size):
    rows, queries = draw("counts", size, width=40)
    rows[:, 9] *= np.arange(len(rows)) % 7
    queries = np.vstack([queries, rows[:10]])
    rows[:, 3] = 0

    def spread(dense):
        narrow = sparse.csr_array(dense)
        parts = narrow.data, narrow.indices.astype(np.int64) * (2**34 + 1), narrow.indptr
        return sparse.csr_array(parts, shape=(len(dense), 2**40))

    found = Index(spread(rows), metric).query(spread(queries), 5)
    assert_same(found, oracle.nearest(rows, queries, 5, metric))


def test_unsorted_and_repeated_entries_are_summed_in_a_copy(tmp_path):
    matrix = sparse.csr_matrix(([1.0, 2, 3, 0], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    index = Index(matrix, "minkowski", metric_params={"p": 1})
    index.save(tmp_path / "index")
    for copy in (index, pickle.loads(pickle.dumps(index)), Index.load(tmp_path / "index")):
        assert_same(copy.query(matrix, 2), ([[0, 6], [0, 6]], [[0, 1], [1, 0]]))
        assert not copy.rows.data.flags.writeable
    assert matrix.indices.tolist() == [2, 0, 2, 1]
    assert_same(Index(index.rows).query(index.rows, 1), ([[0], [0]], [[0], [1]]))


@every_metric
def test_no_stored_values(metric):
    index = Index(sparse.csr_array((3, 4)), metric)
    assert_same(index.query(None, 1), ([[metric == "cosine"]] * 3, [[1], [0], [0]]))


@pytest.mark.parametrize(
    ("rows", "metric", "given", "message"),
    [
        (sparse.eye_array(2), "chebyshev", None, "not valid for sparse input"),
        (sparse.eye_array(2), "minkowski", {"p": 3}, "not valid for sparse input"),
        (sparse.csr_array([[0, 0], [0, np.nan]]), "cosine", None, "NaN at row 1, column 1"),
        (sparse.csr_array([[1j]]), "cosine", None, "real numbers"),
        (sparse.csr_array(([1], [7], [0, 1]), shape=(1, 2)), "l1", None, "do not fit its shape"),
    ],
)
def test_bad_sparse_rows(rows, metric, given, message):
    with pytest.raises(InputError, match=message):
        Index(rows, metric, metric_params=given)
