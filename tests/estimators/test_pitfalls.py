"""Inputs on which neighbor estimators commonly give wrong answers."""

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from vicinal import (
    InputError,
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
    kneighbors_graph,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_column_of_unix_seconds(rng):
    rows = rng.normal(size=(400, 24))
    rows[:, 5] += 1.7e9
    found = NearestNeighbors().fit(rows[40:]).kneighbors(rows[:40])
    oracle.assert_same(found, oracle.nearest(rows[40:], rows[:40], 5))


def test_a_query_equal_to_a_training_row_takes_its_target(rng):
    rows, y = (1e3 + rng.normal(size=(100, 30))).astype(np.float32), rng.normal(size=100)
    model = KNeighborsRegressor(weights="distance").fit(rows, y)
    assert_array_equal(model.kneighbors(rows)[0][:, 0], 0)
    assert_array_equal(model.predict(rows), y)


def test_the_batch_size_changes_no_bit(rng):
    rows, queries = rng.normal(size=(2, 2500, 20)).astype(np.float32)
    model = KNeighborsRegressor(weights="distance").fit(rows, rng.normal(size=2500))
    pieces = [model.predict(batch) for batch in np.split(queries, 25)]
    assert_array_equal(np.concatenate(pieces), model.predict(queries))


@pytest.mark.parametrize(
    ("options", "container"),
    [
        *(({"algorithm": name, "leaf_size": 2}, np.array) for name in ("kd_tree", "ball_tree")),
        *(({}, kind) for kind in (np.float32, np.uint8, pd.DataFrame, sparse.csr_array)),
        ({"algorithm": "brute"}, np.ndarray.tolist),
    ],
)
def test_three_level_features_have_one_answer(options, container, rng):
    rows = rng.integers(0, 3, (150, 4))
    found = NearestNeighbors(**options).fit(container(rows)).kneighbors(container(rows[:30]))
    oracle.assert_same(found, oracle.nearest(rows, rows[:30], 5))


def test_repeated_rows_sorted_by_label(rng):
    rows = rng.integers(0, 2, (1000, 1))
    y = rows[:, 0] ^ (rng.random(1000) < 0.2)
    order = y.argsort()
    assert KNeighborsClassifier().fit(rows[order], y[order]).score(rows, y) < 0.55
    assert KNeighborsClassifier(include_ties=True).fit(rows[order], y[order]).score(rows, y) > 0.75


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "precomputed"])
def test_identical_rows_neither_list_themselves_nor_lose_their_self_edge(metric):
    rows = np.zeros((5, 5))
    assert not kneighbors_graph(rows, 2, metric=metric).diagonal().any()
    for graph in (
        kneighbors_graph(rows, 2, metric=metric, include_self=True),
        KNeighborsTransformer(n_neighbors=1, metric=metric).fit_transform(rows),
    ):
        assert graph.indices.reshape(5, 2).tolist() == [[0, 1], [0, 1], [0, 2], [0, 3], [0, 4]]


def test_many_rows_of_two_values(rng):
    rows = rng.integers(0, 2, (50_000, 1))
    found = NearestNeighbors().fit(rows).kneighbors(rows[:200], return_distance=False)
    earliest = np.array([np.flatnonzero(rows == value)[:5] for value in (0, 1)])
    assert_array_equal(found, earliest[rows[:200, 0]])


def test_k_at_and_above_the_row_count(rng):
    search = NearestNeighbors().fit(rng.integers(0, 2, (7, 1)))
    assert sorted(search.kneighbors([[0]], 7)[1][0]) == list(range(7))
    with pytest.raises(InputError, match="n_neighbors = 8, n_samples_fit = 7"):
        search.kneighbors([[0]], 8)


@pytest.mark.parametrize("scale", [2.0**664, 2.0**-532])
def test_huge_and_tiny_values(scale, rng):
    rows, y = rng.normal(size=(80, 3)), rng.normal(size=80)
    plain, scaled = (
        KNeighborsRegressor(weights="distance").fit(each, y) for each in (rows, rows * scale)
    )
    distances, indices = oracle.nearest(rows, None, 5)
    oracle.assert_same(scaled.kneighbors(), (distances * scale, indices))
    assert_array_equal(scaled.predict(None), plain.predict(None))


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, list])
def test_integers_above_two_to_the_53(container):
    search = NearestNeighbors().fit(container([[2**60 + step] for step in (0, 3, 7)]))
    found = search.kneighbors(container([[2**60 + 6]]), 3)
    oracle.assert_same(found, ([[1, 3, 6]], [[2, 1, 0]]))


@pytest.mark.parametrize("include_ties", [False, True])
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 2 - d / d.max()])
def test_a_row_with_no_column_in_common_has_no_weight(weights, include_ties):
    rows, y = [[np.nan, 0], [1, np.nan], [-1, 5]], ["apart", "near", "near"]
    model = KNeighborsClassifier(
        3, weights=weights, metric="nan_euclidean", include_ties=include_ties
    ).fit(rows, y)
    assert model.kneighbors([[0, np.nan]])[1].tolist() == [[1, 2, 0]]
    assert model.predict_proba([[0, np.nan]]).tolist() == [[0, 1]]
    assert_allclose(model.predict_proba([[np.nan, np.nan]]), [[1 / 3, 2 / 3]])


def test_nan_and_text_reach_a_callable():
    def gap(first, second):
        return (first[0] != second[0]) + np.nan_to_num(abs(first[1] - second[1]), nan=0.25)

    rows = [["red", 1.0], ["blue", 1.0], ["red", np.nan]]
    for container in (list, pd.DataFrame):
        search = NearestNeighbors(metric=gap).fit(container(rows))
        found = search.kneighbors(container([["red", 1.5]]), 3)
        oracle.assert_same(found, ([[0.25, 0.5, 1.5]], [[2, 0, 1]]))


def test_a_callable_that_breaks_the_triangle_inequality(rng):
    def wavy(first, second):
        return abs(np.sin(9 * (first - second)).sum())

    rows = rng.normal(size=(100, 2))
    search = NearestNeighbors(metric=wavy, algorithm="ball_tree", leaf_size=2).fit(rows[10:])
    expected = cdist(rows[:10], rows[10:], wavy).argsort(axis=1)[:, :5]
    assert_array_equal(search.kneighbors(rows[:10])[1], expected)


def test_a_metric_with_negative_distances_is_refused():
    with pytest.raises(InputError, match=r"negative distances.*vicinal\.Index"):
        NearestNeighbors(metric="inner_product").fit(np.eye(3))


def test_haversine_in_degrees_is_refused():
    cities = np.array([[48.9, 2.4], [51.5, -0.1]])
    with pytest.raises(InputError, match=r"(?s)(?=.*radians).*latitude.*longitude"):
        NearestNeighbors(metric="haversine").fit(cities)
    with pytest.raises(InputError, match="radians"):
        NearestNeighbors(metric="haversine").fit(np.radians(cities)).kneighbors(cities, 1)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_missing_metric_parameters_are_estimated(metric, rng):
    rows = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 3))
    estimates = {"V": rows.var(axis=0, ddof=1), "VI": np.linalg.inv(np.cov(rows.T))}
    name = "V" if metric == "seuclidean" else "VI"
    search = NearestNeighbors(metric=metric).fit(rows)
    assert search.metric_params is None
    assert_allclose(search.effective_metric_params_[name], estimates[name])
    expected = np.sort(cdist(rows[:9] + 1, rows, metric, **{name: estimates[name]}))[:, :5]
    assert_allclose(search.kneighbors(rows[:9] + 1)[0], expected)


@pytest.mark.parametrize("metric", ["euclidean", "canberra", "precomputed"])
def test_edits_after_fit_change_nothing(metric, rng):
    rows, y, weights = rng.random((30, 30)), rng.random(30), rng.random(30)
    model = KNeighborsRegressor(metric=metric).fit(rows, y, weights)
    before = model.predict(None)
    rows[:], y[:], weights[:] = 0, 0, 0
    assert_array_equal(model.predict(None), before)


@pytest.mark.parametrize("include_ties", [False, True])
def test_mixed_columns_by_gower_distance(include_ties):
    people = pd.DataFrame({"age": [20, 30, 60, 20], "city": ["Oslo", "Rome", "Rome", "Oslo"]})
    model = KNeighborsClassifier(1, metric="gower", include_ties=include_ties)
    model.fit(people, list("abca"))
    query = pd.DataFrame({"age": [20], "city": ["Rome"]})
    assert_allclose(model.kneighbors(query, 3)[0], [[0.125, 0.5, 0.5]])
    assert model.predict(query).tolist() == ["b"]
    assert model.predict(None).tolist() == list("acba")
    with pytest.raises(ValueError, match="feature names"):
        model.predict(query[["city", "age"]])
