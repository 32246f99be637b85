import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as peer
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneOut, cross_val_score

from vicinal import (
    InputError,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    KNeighborsTransformer,
)
from vicinal.learning.votes import TIE_BREAKS, WEIGHTINGS


@pytest.fixture(params=[(12, 11), (70, 9)], ids=["every k", "some k"])
def tied_rows(request):
    n_rows, largest_k = request.param
    return np.random.default_rng(0).integers(0, 5, (n_rows, 2)), largest_k


def left_out_predictions(estimator, X, y, largest_k, weights, options):
    model = estimator(weights=weights, **options).fit(X, y)
    answers = [model.set_params(n_neighbors=k).predict(None) for k in range(1, largest_k + 1)]
    return np.reshape(answers, (largest_k, len(y), -1))


@pytest.mark.parametrize("outputs", [(), (2,)])
@pytest.mark.parametrize("include_ties", [False, True])
@pytest.mark.parametrize("tie_break", TIE_BREAKS)
def test_error_rates_are_the_predictors_own(tied_rows, tie_break, include_ties, outputs):
    X, largest_k = tied_rows
    y = np.random.default_rng(1).integers(0, 3, (len(X), *outputs))
    options = {"tie_break": tie_break, "include_ties": include_ties}
    tuned = KNeighborsClassifierCV(largest_k, **options).fit(X, y)
    for weights in WEIGHTINGS:
        answers = left_out_predictions(KNeighborsClassifier, X, y, largest_k, weights, options)
        wrong = (answers != y.reshape(len(y), -1)).any(axis=2)
        assert_array_equal(tuned.losses_[weights], wrong.mean(axis=1))
    assert (tuned.predict(None) != y).reshape(len(y), -1).any(axis=1).mean() == tuned.best_loss_


@pytest.mark.parametrize("outputs", [(), (2,)])
@pytest.mark.parametrize("include_ties", [False, True])
def test_regression_losses_are_the_predictors_own(tied_rows, include_ties, outputs):
    X, largest_k = tied_rows
    y = np.random.default_rng(1).normal(size=(len(X), *outputs))
    options = {"include_ties": include_ties}
    tuned = KNeighborsRegressorCV(largest_k, **options).fit(X, y)
    for weights in WEIGHTINGS:
        answers = left_out_predictions(KNeighborsRegressor, X, y, largest_k, weights, options)
        expected = np.sqrt(np.square(answers - y.reshape(len(y), -1)).mean(axis=(1, 2)))
        assert_allclose(tuned.losses_[weights], expected, rtol=1e-13)


@pytest.mark.parametrize("include_ties", [False, True])
@pytest.mark.parametrize("metric", ["cosine", "hamming", "nan_euclidean", "gower", "precomputed"])
def test_balanced_losses_are_the_predictors_own_under_any_metric(metric, include_ties):
    rng = np.random.default_rng(4)
    X, y = rng.integers(0, 4, (40, 2)).astype(float), rng.choice(3, 40, p=[0.6, 0.3, 0.1])
    if metric == "nan_euclidean":
        X[:36, 0], X[33:, 1] = np.nan, np.nan
    if metric == "precomputed":
        X = KNeighborsTransformer(n_neighbors=8).fit_transform(X)
    options = {"metric": metric, "include_ties": include_ties, "class_weight": "balanced"}
    tuned = KNeighborsClassifierCV(50 if metric == "precomputed" else 8, **options).fit(X, y)
    for weights in WEIGHTINGS:
        answers = left_out_predictions(KNeighborsClassifier, X, y, 8, weights, options)
        expected = [1 - balanced_accuracy_score(y, answer) for answer in answers]
        assert_allclose(tuned.losses_[weights], expected, rtol=1e-13)


def test_the_best_loss_matches_scikit_learns_leave_one_out():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(50, 2))
    y = X[:, 0] + rng.normal(size=50) > 0
    tuned = KNeighborsClassifierCV().fit(X, y)
    chosen = peer.KNeighborsClassifier(tuned.n_neighbors_, weights=tuned.weights_)
    assert tuned.best_loss_ == (1 - cross_val_score(chosen, X, y, cv=LeaveOneOut())).mean()
    assert_array_equal(tuned.predict(X + 0.3), chosen.fit(X, y).predict(X + 0.3))


@pytest.mark.parametrize("weights", ["auto", *WEIGHTINGS])
def test_the_model_predicts_with_the_best_allowed_setting(weights):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(40, 2))
    y = X[:, 0] + rng.normal(size=40)
    tuned = KNeighborsRegressorCV(1000, weights=weights).fit(X, y)
    assert tuple(tuned.losses_) == (WEIGHTINGS if weights == "auto" else (weights,))
    assert len(tuned.losses_[tuned.weights_]) == 39
    assert tuned.best_loss_ == tuned.losses_[tuned.weights_][tuned.n_neighbors_ - 1]
    assert tuned.best_loss_ == np.min(list(tuned.losses_.values()))
    plain = KNeighborsRegressor(tuned.n_neighbors_, weights=tuned.weights_).fit(X, y)
    assert_array_equal(tuned.predict(X + 0.3), plain.predict(X + 0.3))
    assert_array_equal(tuned.kneighbors(), plain.kneighbors())


def test_leave_one_out_needs_two_rows():
    with pytest.raises(InputError, match="at least 2 rows"):
        KNeighborsRegressorCV().fit([[0]], [1])
    assert KNeighborsRegressorCV().fit([[0], [1]], [1, 4]).best_loss_ == 3
