import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as peer
from sklearn.base import clone

from vicinal import InputError, KNeighborsClassifier, KNeighborsRegressor
from vicinal.estimators import voters as voter_search
from vicinal.learning.votes import TIE_BREAKS, WEIGHTINGS


def gaussian_kernel(distances):
    return np.exp(-np.square(distances / (1e-9 + distances.max(axis=1, keepdims=True))))


def coarse_table(n_rows, seed=0):
    """Nine possible rows, so that twins and tied distances are everywhere."""
    rng = np.random.default_rng(seed)
    return rng.integers(0, 3, (n_rows, 2)), rng.integers(0, 4, n_rows), rng.normal(size=n_rows)


def voters(options, labels, targets):
    yield KNeighborsRegressor(**options), targets
    for tie_break in TIE_BREAKS:
        yield KNeighborsClassifier(**options, tie_break=tie_break), labels


@pytest.mark.parametrize("weights", [*WEIGHTINGS, gaussian_kernel])
@pytest.mark.parametrize("outputs", [(), (3,)])
@pytest.mark.parametrize("k", [1, 4, 11])
def test_predictions_match_scikit_learn_without_distance_ties(weights, outputs, k):
    rng = np.random.default_rng(k)
    X = rng.normal(size=(120, 4))
    labels = rng.choice(["cat", "dog", "eel"], (120, *outputs))
    targets = rng.normal(size=(120, *outputs))
    options = {"n_neighbors": k, "weights": weights, "algorithm": "kd_tree"}
    for queries in (None, np.vstack([rng.normal(size=(30, 4)), X[:5]])):
        ours = KNeighborsClassifier(**options).fit(X, labels)
        theirs = peer.KNeighborsClassifier(**options).fit(X, labels)
        assert_array_equal(ours.classes_, theirs.classes_, strict=True)
        assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-13)
        assert_allclose(
            KNeighborsRegressor(**options).fit(X, targets).predict(queries),
            peer.KNeighborsRegressor(**options).fit(X, targets).predict(queries),
            atol=1e-13,
            strict=True,
        )


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_graphs_and_scores_match_scikit_learn(mode):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.integers(0, 3, 60)
    ours, theirs = KNeighborsClassifier().fit(X, y), peer.KNeighborsClassifier().fit(X, y)
    for queries in (None, X + 0.1):
        graph, expected = (model.kneighbors_graph(queries, 7, mode) for model in (ours, theirs))
        assert_array_equal(graph.indices, expected.indices)
        assert_allclose(graph.toarray(), expected.toarray(), rtol=1e-14)
        assert ours.score(queries, y) == theirs.score(queries, y)


def test_sparse_label_indicators_act_as_dense_ones():
    X, y = [[0], [1], [5]], np.array([[0, 1], [1, 1], [1, 0]])
    assert_array_equal(KNeighborsClassifier(1).fit(X, sparse.csr_array(y)).predict(X), y)


@pytest.mark.parametrize(("tie_break", "winner"), [("first", "a"), ("last", "c"), ("nearest", "b")])
def test_tied_votes(tie_break, winner):
    model = KNeighborsClassifier(3, tie_break=tie_break).fit([[3], [2], [1]], ["c", "a", "b"])
    assert model.predict([[0]]) == [winner]


@pytest.mark.parametrize("include_ties", [False, True])
@pytest.mark.parametrize("weights", WEIGHTINGS)
def test_no_queries_means_refitting_without_each_row(weights, include_ties):
    X, labels, targets = coarse_table(30)
    options = {"n_neighbors": 2, "weights": weights, "include_ties": include_ties}
    for model, y in voters(options, labels, targets):
        refits = [
            clone(model).fit(np.delete(X, row, 0), np.delete(y, row)).predict(X[[row]])[0]
            for row in range(len(X))
        ]
        assert_array_equal(model.fit(X, y).predict(None), refits)


@pytest.mark.parametrize("k", [1, 7, 60, 199])
@pytest.mark.parametrize("leave_out", [False, True])
def test_every_row_at_the_kth_distance_votes(k, leave_out, monkeypatch):
    monkeypatch.setattr(voter_search, "_CELLS_PER_SEARCH", 1000)
    X, labels, _ = coarse_table(200)
    queries = X if leave_out else coarse_table(50, seed=1)[0] / 2
    squares = np.square(queries[:, None] - X).sum(axis=2).astype(float)
    if leave_out:
        np.fill_diagonal(squares, np.inf)
    votes = squares <= np.sort(squares)[:, [k - 1]]
    model = KNeighborsClassifier(k, include_ties=True).fit(X, labels)
    assert_array_equal(
        model.predict_proba(None if leave_out else queries),
        votes @ np.eye(4)[labels] / votes.sum(axis=1, keepdims=True),
    )


@pytest.mark.parametrize("weights", [*WEIGHTINGS, gaussian_kernel])
def test_with_ties_included_neither_row_order_nor_batching_changes_a_bit(weights):
    X, labels, targets = coarse_table(60)
    queries = coarse_table(25, seed=1)[0] / 2
    order = np.random.default_rng(2).permutation(len(X))
    options = {"n_neighbors": 6, "weights": weights, "include_ties": True}
    for model, y in voters(options, labels, targets):
        shuffled = clone(model).fit(X[order], y[order])
        model.fit(X, y)
        assert_array_equal(shuffled.predict(None), model.predict(None)[order])
        one_by_one = [shuffled.predict([query])[0] for query in queries]
        assert_array_equal(one_by_one, model.predict(queries))


def test_huge_ties_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(voter_search, "_CELLS_PER_SEARCH", 10_000)
    model = KNeighborsRegressor(100, include_ties=True).fit(np.zeros((4000, 1)), np.arange(4000))
    queries = np.ones((200, 1))
    model.predict(queries[:2])
    tracemalloc.start()
    means = model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(means, 1999.5)
    assert peak < 200 * 4000 * 8


def test_only_exact_matches_vote_under_distance_weights():
    X = 1.7e9 + np.array([[0.0], [0.0], [1e-4], [1.0]])

    def inverse_square(distances):
        with np.errstate(divide="ignore"):
            return 1 / distances**2

    for weights in ("distance", inverse_square):
        assert KNeighborsRegressor(4, weights=weights).fit(X, [1, 3, 50, 90]).predict(X[:1]) == [2]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.zeros_like, "zero weights"),
        (lambda distances: distances * np.nan, "NaN"),
        (lambda distances: distances[:, 0], "one weight a distance"),
    ],
)
def test_unusable_weight_functions_are_named(weights, message):
    model = KNeighborsClassifier(2, weights=weights).fit([[0], [1], [2]], [0, 1, 1])
    with pytest.raises(InputError, match=message):
        model.predict([[0.4]])
