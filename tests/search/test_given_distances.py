"""Precomputed matrices, graphs and functions."""

import numpy as np
import pytest
from metric_oracle import assert_radius_matches, ranked
from oracle import assert_same
from scipy import sparse

from vicinal import Index, InputError

TABLE = np.random.default_rng(0).integers(0, 9, (70, 60))


def full_graph(table):
    """A graph that stores the zeros too."""
    return sparse.coo_matrix((table.ravel(), np.indices(table.shape).reshape(2, -1)))


@pytest.mark.parametrize("query_form", [np.asarray, full_graph])
@pytest.mark.parametrize("form", [np.asarray, full_graph])
def test_precomputed(form, query_form, tmp_path):
    Index(form(TABLE[:60]), "precomputed").save(tmp_path / "index")
    index = Index.load(tmp_path / "index")
    for queries, expected in (
        (query_form(TABLE[60:]), ranked(TABLE[60:])),
        (None, ranked(TABLE[:60], own=True)),
    ):
        assert_same(index.query(queries, 9), [part[:, :9] for part in expected])
        assert_radius_matches(index, queries, expected)


def test_only_a_graphs_stored_entries_are_neighbors():
    index = Index(sparse.csr_array([[0, 2, 0], [2, 0, 1], [0, 1, 0]]), "precomputed")
    assert [row.tolist() for row in index.query_radius(None, np.inf)[1]] == [[1], [2, 0], [1]]
    with pytest.raises(InputError, match="2 neighbors per samples are required, but some samples"):
        index.query(None, 1)


@pytest.mark.parametrize(
    ("rows", "queries", "message"),
    [
        (np.ones((2, 3)), None, "must be square. Input is a 2x3"),
        (-np.eye(2), None, "Negative values"),
        (np.eye(2), [[1, -1]], "Negative values"),
        (np.eye(2), sparse.csr_array([[1, -1]]), "Negative values"),
        (sparse.csr_array(-np.eye(2)), None, "Negative values"),
        (sparse.eye_array(2), None, "'dia' format is not supported"),
    ],
)
def test_bad_distances(rows, queries, message):
    with pytest.raises(InputError, match=message):
        Index(rows, "precomputed").query(queries, 1)


def test_a_function_that_is_no_metric_is_scanned():
    def look_up(query, row, table):
        return table[int(query[0]), int(row[0])]

    numbers = np.arange(70)[:, None]
    for index in (
        Index(numbers[:60], look_up, metric_params={"table": TABLE}),
        Index(numbers[:60], "pyfunc", metric_params={"func": look_up, "table": TABLE}),
    ):
        assert_same(index.query(numbers, 60), ranked(TABLE))
        assert_radius_matches(index, None, ranked(TABLE[:60], own=True))


def test_a_function_gets_text_nan_and_sparse_rows():
    words = Index([["apple", 1], ["fig", 2]], lambda a, b: abs(len(a[0]) - len(b[0])) + b[1])
    assert_same(words.query([["ox", 0]], 2), ([[3, 4]], [[1, 0]]))
    gaps = Index([[np.nan], [3.0]], lambda a, b: abs(a - b))
    assert_same(gaps.query([[1]], 2), ([[2, np.inf]], [[1, 0]]))
    overlap = Index(sparse.eye_array(3), lambda a, b: 1 - a.multiply(b).sum())
    for queries in ([[0, 0, 1]], sparse.csr_array([[0, 0, 1]])):
        assert_same(overlap.query(queries, 2), ([[0, 1]], [[2, 0]]))


def test_a_function_can_neither_wrap_bytes_nor_change_the_index():
    def careless(query, row):
        row -= query
        return abs(row).sum()

    index = Index(np.uint8([[0], [200]]), careless)
    for _ in range(2):
        assert_same(index.query(np.uint8([[10]]), 2), ([[10, 190]], [[0, 1]]))


@pytest.mark.parametrize("result", [None, "far", [1, 2]])
def test_a_function_must_return_a_number(result):
    with pytest.raises(InputError, match="one number"):
        Index(np.eye(2), lambda a, b: result).query(k=1)
