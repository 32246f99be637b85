import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as peer

from vicinal import (
    InputError,
    KNeighborsClassifier,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    RadiusNeighborsTransformer,
    radius_neighbors_graph,
)
from vicinal.estimators import voters
from vicinal.search import plan

pytestmark = pytest.mark.filterwarnings("ignore:One or more samples", "ignore:Outlier label")

rng = np.random.default_rng(0)
# Rounding makes copies, and distances that equal the radius.
X, Q = (rng.normal(scale=3, size=(size, 2)).round() for size in (300, 400))
Q[::50] += 100
y = rng.integers(3, size=len(X))


def answers(kind, rows, targets, queries, library=None, **options):
    kind = getattr(library, kind.__name__, kind)
    if hasattr(kind, "predict_proba"):
        model = kind(2, outlier_label="most_frequent", **options).fit(rows, targets)
        return np.column_stack([model.predict_proba(queries), model.predict(queries)])
    return kind(2, **options).fit(rows, 1.0 * targets).predict(queries)


both = pytest.mark.parametrize("kind", [RadiusNeighborsClassifier, RadiusNeighborsRegressor])


@both
@pytest.mark.parametrize("queries", [Q, None], ids=["new", "left out"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_answers_are_scikit_learns_in_batches_of_any_size(
    kind, queries, weights, form, monkeypatch
):
    found = answers(kind, form(X), y, queries, weights=weights)
    expected = answers(kind, X, y, queries, library=peer, weights=weights)
    if found.ndim == 2:  # rounding decides a tie of inverse distances
        assert_array_equal(found[:, -1], found[:, :-1].argmax(axis=1))
    assert_allclose(found.reshape(len(found), -1)[:, :3], expected.reshape(len(found), -1)[:, :3])
    monkeypatch.setattr(plan, "available_memory", lambda: 2_000_000)
    monkeypatch.setattr(voters, "_CELLS_PER_VOTE", 90)
    assert_array_equal(answers(kind, form(X), y, queries, weights=weights), found)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize(
    "options",
    [{}, {"tie_break": "last"}, {"tie_break": "nearest"}],
    ids=str,
)
def test_many_queries_at_once_get_the_bits_of_a_few(metric, options):
    """Enough of them are counted by class, and not listed."""
    radius = 0.3 if metric == "cosine" else 4
    model = RadiusNeighborsClassifier(radius, metric=metric, outlier_label=-1, **options).fit(X, y)
    assert model._counting_pays(Q) and not model._counting_pays(Q[:200])
    assert -1 in model.predict(Q)
    for method in (model.predict, model.predict_proba):
        assert_array_equal(method(Q), np.concatenate([method(Q[:200]), method(Q[200:])]))


def test_tied_votes():
    def winner(**options):
        model = RadiusNeighborsClassifier(2, **options).fit([[0], [1], [2], [9]], list("cbaa"))
        return model.predict([[0.9]])[0]

    assert [winner(tie_break=rule) for rule in ("first", "last", "nearest")] == ["a", "c", "b"]


def test_a_query_with_no_voter():
    rows, labels, queries = [[0], [5]], ["a", "b"], [[0], [5], [50]]
    with pytest.raises(InputError, match="1 of 3 queries, first for row 2"):
        RadiusNeighborsClassifier().fit(rows, labels).predict(queries)
    model = RadiusNeighborsClassifier(outlier_label="neither").fit(rows, labels)
    with pytest.warns(UserWarning, match="neither is not in training classes") as caught:
        assert model.predict(queries).tolist() == ["a", "b", "neither"]
        assert model.predict_proba(queries)[2].tolist() == [0, 0]
    assert {warning.filename for warning in caught} == {__file__}
    with pytest.raises(TypeError, match="same kind as the class 'a'"):
        RadiusNeighborsClassifier(outlier_label=-1).fit(rows, labels)
    model = RadiusNeighborsClassifier(outlier_label=-1).fit(rows, np.array(labels, object))
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict(queries).tolist() == ["a", "b", -1]


def test_a_radius_that_holds_every_row_takes_little_memory(monkeypatch):
    monkeypatch.setattr(plan, "available_memory", lambda: 100_000_000)
    targets = np.arange(2000.0)
    model = RadiusNeighborsRegressor(np.inf).fit(targets[:, None], targets)
    tracemalloc.start()
    means = model.predict(None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(means, (targets.sum() - targets) / 1999)
    assert peak < 16 * 2000**2 / 4


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [False, True, "auto"])
def test_the_graph_is_scikit_learns_from_rows_or_from_any_estimator(mode, include_self):
    expected = peer.radius_neighbors_graph(X, 2, mode=mode, include_self=include_self)
    fitted = [RadiusNeighborsTransformer(), KNeighborsClassifier(), peer.NearestNeighbors()]
    for source in [X, *(each.fit(X, y) for each in fitted)]:
        graph = radius_neighbors_graph(source, 2, mode=mode, include_self=include_self)
        for part in ("indptr", "indices", "data"):
            assert_array_equal(getattr(graph, part), getattr(expected.sorted_indices(), part))
