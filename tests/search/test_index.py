import pickle

import numpy as np
import pytest
from awkward_data import draw
from oracle import assert_same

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
        (np.empty((0, 3)), "at least one row"),
        ([[1, 2], [3]], "all of one length"),
        ([["a"]], "real numbers"),
        ([[1j]], "real numbers"),
        ([[0, 1], [2, np.nan]], "NaN at row 1, column 1"),
        ([[np.inf]], "infinity at row 0, column 0"),
        ([[None, 1]], "NaN at row 0, column 0"),
        (np.ma.masked_equal([[1, 2]], 2), "masked"),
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
