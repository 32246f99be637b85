import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import pairwise_distances

from vicinal import InputError, KNeighborsClassifier, KNeighborsRegressor, kneighbors_graph
from vicinal.estimators import voters

rng = np.random.default_rng(0)
COARSE, QUERIES = rng.integers(0, 5, (70, 2)), rng.integers(0, 9, (30, 2)) / 2
LABELS, TARGETS = np.arange(70) % 3, rng.normal(size=70)
COPIES, FRACTIONS = rng.integers(0, 4, 70), rng.random(70) * 3 * (rng.random(70) < 0.7)


def kernel(distances):
    return 2 - distances / (1e-9 + distances.max(axis=1, keepdims=True))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(voters, "_CELLS_PER_SEARCH", 200)
    monkeypatch.setattr(voters, "_CELLS_PER_VOTE", 90)


@pytest.mark.parametrize("include_ties", [False, True])
@pytest.mark.parametrize("weights", ["uniform", "distance", kernel])
@pytest.mark.parametrize("k", [1, 6, 80])
def test_whole_weights_act_as_copies(k, weights, include_ties, small_batches):
    options = {"weights": weights, "include_ties": include_ties}
    for model, y, method in [
        (KNeighborsClassifier(k, **options, class_weight="balanced"), LABELS, "predict_proba"),
        (KNeighborsRegressor(k, **options), TARGETS, "predict"),
    ]:
        weighted = clone(model).fit(COARSE, y, COPIES)
        repeated = model.fit(COARSE.repeat(COPIES, axis=0), y.repeat(COPIES))
        answers = (getattr(each, method)(QUERIES) for each in (weighted, repeated))
        assert_allclose(*answers, atol=1e-13)


def test_weights_up_to_one_only_scale_the_votes():
    light = np.random.default_rng(1).uniform(0.001, 1, 70)
    for scale in (1, 1e-6):
        model = KNeighborsRegressor(7).fit(COARSE, TARGETS, light * scale)
        nearest = model.kneighbors(QUERIES, return_distance=False)
        assert_allclose(model.predict(QUERIES), np.average(TARGETS[nearest], 1, light[nearest]))


def test_the_last_voter_takes_the_places_that_are_left():
    model = KNeighborsClassifier(4).fit([[0], [1], [2], [3]], list("abcd"), [0.5, 0, 1.5, 9])
    assert_allclose(model.predict_proba([[0]]), np.array([[0.5, 0, 1.5, 1.5]]) / 3.5)
    assert model.kneighbors([[0]], return_distance=False).tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize("include_ties", [False, True])
def test_no_queries_leaves_out_all_of_a_rows_weight(include_ties, small_batches):
    model = KNeighborsRegressor(4, weights="distance", include_ties=include_ties)
    refits = [
        model.fit(COARSE[others], TARGETS[others], FRACTIONS[others]).predict(COARSE[~others])[0]
        for others in ~np.eye(70, dtype=bool)
    ]
    assert_array_equal(model.fit(COARSE, TARGETS, FRACTIONS).predict(None), refits)


def test_with_ties_included_the_order_of_weighted_rows_changes_no_bit():
    order = np.random.default_rng(1).permutation(70)
    model = KNeighborsClassifier(6, include_ties=True, class_weight={0: 0.3, 2: 1.7})
    shuffled = clone(model).fit(COARSE[order], LABELS[order], FRACTIONS[order])
    model.fit(COARSE, LABELS, FRACTIONS)
    assert_array_equal(shuffled.predict_proba(QUERIES), model.predict_proba(QUERIES))


def test_the_search_goes_past_any_number_of_weightless_rows():
    rows = np.arange(500.0)[:, None]
    model = KNeighborsRegressor(2).fit(rows, rows[:, 0], rows[:, 0] >= 300)
    assert model.predict([[0], [499]]).tolist() == [300.5, 498.5]


@pytest.mark.parametrize("sample_weight", [None, FRACTIONS], ids=["plain", "weighted"])
@pytest.mark.parametrize("include_ties", [False, True])
@pytest.mark.parametrize("form", ["sparse rows", "matrix", "graph", "graph with self edges"])
def test_every_form_of_input_votes_alike(form, include_ties, sample_weight, small_batches):
    model = KNeighborsRegressor(4, metric="manhattan", include_ties=include_ties)
    expected = model.fit(COARSE, TARGETS, sample_weight).predict(None)
    if form == "sparse rows":
        rows = sparse.csr_array(COARSE)
    elif form == "matrix":
        rows = pairwise_distances(COARSE, metric="manhattan")
    else:
        rows = kneighbors_graph(COARSE, 40, mode="distance", p=1, include_self=form != "graph")
    model.set_params(metric="manhattan" if form == "sparse rows" else "precomputed")
    assert_array_equal(model.fit(rows, TARGETS, sample_weight).predict(None), expected)


def test_class_weights_scale_each_outputs_votes():
    y = np.column_stack([LABELS, LABELS > 0])
    plain = KNeighborsClassifier().fit(COARSE, y).predict_proba(QUERIES)
    for class_weight, factors in [
        ([{1: 4}, {0: 0.5, 1: 3, 7: 2}], [[1, 4, 1], [0.5, 3]]),
        ("balanced", [1 / np.bincount(column) for column in y.T]),
    ]:
        model = KNeighborsClassifier(class_weight=class_weight).fit(COARSE, y)
        for output, shares in enumerate(model.predict_proba(QUERIES)):
            scaled = plain[output] * factors[output]
            assert_allclose(shares, scaled / scaled.sum(axis=1, keepdims=True))
            assert_array_equal(model.predict(QUERIES)[:, output], shares.argmax(axis=1))


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "message"),
    [
        ({"1": 2}, None, r"names \['1'\], which y does not hold"),
        ({1: 0}, None, "positive and finite"),
        ([{1: 2}, {1: 2}], None, "one dict an output"),
        (None, -COPIES, "Negative values"),
        (None, COPIES * np.nan, "NaN"),
        (None, np.arange(70) < 3, "count for only 3"),
    ],
)
def test_unusable_weights_are_named(class_weight, sample_weight, message):
    model = KNeighborsClassifier(class_weight=class_weight)
    with pytest.raises(ValueError, match=message):
        model.fit(COARSE, LABELS, sample_weight).predict(QUERIES)


def test_a_short_graph_is_named():
    graph = kneighbors_graph(COARSE, 3, mode="distance")
    with pytest.raises(InputError, match=r"5 neighbors per samples are required.*only 3"):
        KNeighborsClassifier(metric="precomputed").fit(graph, LABELS).predict(graph)


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(("k", "n_classes"), [(1000, 3), (20, 1000)])
def test_votes_take_bounded_memory(k, n_classes, own, monkeypatch):
    monkeypatch.setattr(voters, "_CELLS_PER_SEARCH", 50_000)
    rows = np.random.default_rng(1).normal(size=(2000, 2))
    model = KNeighborsClassifier(k, weights="distance").fit(rows, np.arange(2000) % n_classes)
    queries = None if own else rows
    model.predict(queries)
    tracemalloc.start()
    model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 1000 * 8 / 2
