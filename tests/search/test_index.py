import pickle
import subprocess
import sys

import numpy as np
import pytest
from awkward_data import draw
from oracle import assert_same, nearest

from vicinal import Index, InputError


def test_the_index_owns_its_rows():
    rows, queries = draw(0, 5)
    index = Index(rows)
    before = index.query(queries, 3)
    rows[:] = 0
    assert_same(index.query(queries, 3), before)


def test_pickle(route):
    rows, queries = draw(0, 50)
    index = Index(rows * 1e-200)
    before = index.query(queries * 1e-200, 3)
    assert_same(pickle.loads(pickle.dumps(index)).query(queries * 1e-200, 3), before)


def test_no_queries_give_empty_answers(route):
    distances, indices = Index(draw(0, 50)[0]).query(np.empty((0, 50)), 3)
    assert distances.shape == indices.shape == (0, 3)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([1, 2, 3], "must be 2-D"),
        (np.empty((3, 0)), "at least one row"),
        ([[1, 2], [3]], "all of one length"),
        ([["a"]], "real numbers"),
        ([[1j]], "real numbers"),
        ([[0, 1], [2, np.nan]], "NaN at row 1, column 1"),
        ([[np.inf]], "infinity at row 0, column 0"),
        ([[None, 1]], "NaN at row 0, column 0"),
        (np.ma.masked_equal([[1, 2]], 2), "masked"),
        ([[10**400]], "too large"),
        ("rows.npy", "not a string"),
    ],
)
def test_bad_rows(rows, message):
    with pytest.raises(InputError, match=message):
        Index(rows)


@pytest.mark.parametrize(
    ("queries", "k", "message"),
    [
        ([[1, 2, 3]], 1, "3 columns, but the index has 2"),
        ([[1, np.nan]], 1, "Q contains NaN"),
        ([[1, 2]], 4, "k is 4, but the index has 3 rows"),
        (None, 3, "each has 2 others"),
        ([[1, 2]], 0, "at least 1"),
        ([[1, 2]], 1.5, "whole number"),
    ],
)
def test_bad_queries(queries, k, message):
    with pytest.raises(InputError, match=message):
        Index([[0, 0], [1, 1], [2, 2]]).query(queries, k)


@pytest.mark.parametrize("radius", [-1, np.nan, "1", None, [1, 2, 3], [[1, 2]]])
def test_bad_radii(radius):
    with pytest.raises(InputError, match="radius"):
        Index([[0], [1]]).query_radius(None, radius)


def test_one_row_is_counted_in_the_singular():
    assert repr(Index([[0]])) == "<Index of 1 row and 1 column by 'euclidean'>"
    with pytest.raises(InputError, match=r"has 2 rows, so each has 1 other\."):
        Index([[0], [1]]).query(k=2)


def test_radius_answers_are_object_arrays_even_when_equally_long():
    distances, indices = Index([[0], [1]]).query_radius([[0], [1]], 1)
    assert (distances.shape, indices.dtype) == ((2,), object)
    assert [row.tolist() for row in indices] == [[0, 1], [1, 0]]


def test_five_identical_rows_leave_themselves_out_by_index():
    distances, indices = Index(np.full((5, 3), 0.1)).query(k=4)
    assert not distances.any()
    assert indices.tolist() == [[j for j in range(5) if j != i] for i in range(5)]


def test_two_values_give_the_first_copies(route):
    rows = np.arange(50_000)[:, None] % 2
    assert Index(rows).query([[1], [0]], 3)[1].tolist() == [[1, 3, 5], [0, 2, 4]]


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float32])
def test_three_levels_give_one_answer_in_any_type_and_batch(dtype, route):
    rows, queries = np.split(np.random.default_rng(0).integers(0, 3, (3000, 6)), [500])
    index, expected = Index(rows.astype(dtype)), nearest(rows, queries[:100], 10)
    assert_same(index.query(queries[:100].astype(dtype)), expected)
    assert_same([part[:100] for part in index.query(queries)], expected)


def test_importing_the_index_loads_no_rare_backend():
    heavy = "{'scipy.sparse', 'pandas', 'sklearn', 'torch'}"
    code = f"import sys, vicinal.search.index; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
