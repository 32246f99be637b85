import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute as peer

from vicinal import InputError, KNNImputer


def with_gaps(size, width, share, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((size, width)) < share, np.nan, rng.normal(size=(size, width)))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("size", "width", "share"),
    [(2500, 5, 0.1), (300, 4, 0.7), (40, 200, 0.8), (200, 3, [0, 0.99, 1])],
    ids=["several tiles", "rows with nothing in common", "a row in several tasks", "few donors"],
)
def test_the_answers_are_scikit_learns(size, width, share, weights):
    X, Q = with_gaps(size, width, share), with_gaps(60, width, share, seed=1)
    ours, theirs = (
        kind(weights=weights, add_indicator=True).fit(X) for kind in (KNNImputer, peer.KNNImputer)
    )
    assert_allclose(ours.transform(Q), theirs.transform(Q), atol=1e-7)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_the_bits_do_not_depend_on_batches_threads_layout_or_pickling(monkeypatch):
    X = with_gaps(1500, 6, 0.3).round()
    expected = KNNImputer(n_jobs=1).fit_transform(X)
    model = pickle.loads(pickle.dumps(KNNImputer(n_jobs=3).fit(np.asfortranarray(X))))
    assert_array_equal(model.transform(np.asfortranarray(X)), expected)
    monkeypatch.setattr("vicinal.estimators.imputer._DONORS_PER_SEARCH", 35)
    assert_array_equal(model.transform(X[:50]), expected[:50])


def test_earlier_rows_win_ties_and_a_large_offset_costs_no_precision():
    X = np.array([[3, 30], [1, 10], [3, 50], [2, np.nan], [0, np.nan]])
    X[:, 0] += 1.7e9
    assert KNNImputer(n_neighbors=1).fit_transform(X)[3:, 1].tolist() == [30, 10]


def test_a_function_meets_each_pair_once_and_sees_the_marker():
    calls = []

    def first_gap(row, other, *, missing_values):
        calls.append(missing_values)
        return abs(row[0] - other[0])

    X = [[0, -1, -1], [1, 10, -1], [2, 20, 200], [3, 30, 300]]
    model = KNNImputer(missing_values=-1, n_neighbors=1, metric=first_gap)
    assert model.fit_transform(X)[:2].tolist() == [[0, 10, 200], [1, 10, 200]]
    assert calls == [-1] * 8


@pytest.mark.parametrize("copy", [True, False])
def test_the_input_changes_only_if_asked_and_the_model_never_does(copy):
    X = with_gaps(50, 3, 0.2).astype(np.float32)
    original, model = X.copy(), KNNImputer(copy=copy).fit(X)
    filled = model.transform(X).copy()
    assert filled.dtype == np.float32 and np.isfinite(filled).all()
    assert_array_equal(X, original if copy else filled)
    X[:] = 0
    assert_array_equal(model.transform(original), filled)


@pytest.mark.parametrize("marker", [np.nan, None, pd.NA])
def test_frames_with_nullable_and_empty_columns(marker):
    frame = pd.DataFrame({"a": [1, 2, 9], "b": pd.array([5, None, 7], "Int64"), "c": np.nan})
    model = KNNImputer(missing_values=marker, n_neighbors=1).set_output(transform="pandas")
    assert model.fit_transform(frame).to_dict("list") == {"a": [1, 2, 9], "b": [5, 5, 7]}
    model.set_params(keep_empty_features=True)
    assert model.fit_transform(frame)["c"].tolist() == [0, 0, 0]


def test_unusable_input_is_named():
    with pytest.raises(InputError, match="X has masked values"):
        KNNImputer().fit(np.ma.masked_less([[-1.0], [1.0]], 0))
    with pytest.raises(ValueError, match="'missing_values' parameter"):
        KNNImputer(missing_values="?").fit([[1.0]])
    with pytest.raises(ValueError, match="'metric' parameter"):
        KNNImputer(metric="euclidean").fit([[1.0]])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("marker", [-9999, -9.9])
def test_a_marker_is_found_where_the_type_has_rounded_it(dtype, marker):
    X = with_gaps(100, 4, 0.2).astype(dtype)
    marked = np.where(np.isnan(X), dtype(marker), X)
    filled = KNNImputer(missing_values=marker).fit_transform(marked)
    assert_array_equal(filled, KNNImputer().fit_transform(X))
