import pickle
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from oracle import assert_same

from vicinal import Index, InputError


def people():
    return pd.DataFrame(
        {
            "age": pd.array([20, 60, None, 30], "Int64"),
            "city": ["Oslo", "Rome", "Oslo", None],
            "zone": pd.Categorical([1, 2, 9, 1]),
            "member": [True, False, True, True],
            "joined": pd.to_datetime(["2020-01-01", "2020-01-05", "2020-01-02", None]),
        }
    )


def test_a_mixed_frame(tmp_path):
    index = Index(people(), "gower")
    assert index.metric_params["categorical"] == [False, True, True, True, False]
    index.save(tmp_path / "index")
    expected = [[0, 0.25 / 3, 1.25 / 4, 1]], [[0, 3, 2, 1]]
    for copy in (index, pickle.loads(pickle.dumps(index)), Index.load(tmp_path / "index")):
        for query in (people()[:1], people().to_numpy()[:1]):
            np.testing.assert_allclose(copy.query(query, 4), expected)


def test_lists_with_unseen_categories_weights_and_nothing_in_common():
    rows = [[None, "a"], [0, "b"], [10, np.nan]]
    index = Index(rows, "gower", metric_params={"w": [3, 1]})
    assert_same(index.query([[5, "new"]], 3), ([[0.5, 0.625, 1]], [[2, 1, 0]]))
    assert_same(index.query([[20, None]], 3), ([[1, 2, np.inf]], [[2, 1, 0]]))


@pytest.mark.parametrize("categorical", [["code"], [0], [True, False]])
def test_numbers_declared_as_categories(categorical):
    frame = pd.DataFrame({"code": [1, 2, 100], "same": 7})
    index = Index(frame, "gower", metric_params={"categorical": categorical})
    assert_same(index.query([[100, 7], [1, 8]], 2), ([[0, 0.5], [0.5, 1]], [[2, 0], [0, 1]]))


def test_queries_that_do_not_fit():
    index = Index(people(), "gower")
    with pytest.raises(InputError, match="same columns in the same order"):
        index.query(people().iloc[:, ::-1], 1)
    with pytest.raises(InputError, match="Column 'age' of Q"):
        index.query(people().assign(age="old"), 1)


@pytest.mark.parametrize(
    ("origin", "arrow_type"),
    [
        (date(1500, 1, 1), pa.date32()),
        (datetime(9000, 1, 1, tzinfo=UTC), pa.timestamp("us", "UTC")),
        (timedelta(200_000), pa.duration("s")),
    ],
)
def test_times_may_lie_beyond_the_range_of_nanoseconds(origin, arrow_type):
    times = [origin, origin + timedelta(1), origin + timedelta(4), None]
    in_arrow = pd.arrays.ArrowExtensionArray(pa.array(times, arrow_type))
    for column in (times, pd.Series(times, dtype=object), in_arrow):
        frame = pd.DataFrame({"when": column})
        distances, _ = Index(frame, "gower").query(frame[:1], 4)
        np.testing.assert_allclose(distances, [[0, 0.25, 1, np.inf]])
