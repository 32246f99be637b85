import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as peer
from sklearn.pipeline import make_pipeline

from vicinal import KNeighborsTransformer, LocalOutlierFactor

X, Q = np.random.default_rng(0).standard_t(3, size=(2, 300, 4))


@pytest.mark.parametrize(
    "options", [{}, {"contamination": 0.1, "p": 1}, {"n_neighbors": 3, "metric": "cosine"}], ids=str
)
def test_the_answers_are_scikit_learns(options):
    ours, theirs = (
        kind(novelty=True, **options).fit(X)
        for kind in (LocalOutlierFactor, peer.LocalOutlierFactor)
    )
    assert_allclose(ours.score_samples(None), theirs.negative_outlier_factor_)
    assert_allclose(ours.decision_function(Q), theirs.decision_function(Q), atol=1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(Q), theirs.predict(Q))
    assert_array_equal(LocalOutlierFactor(**options).fit_predict(X), theirs.predict())


@pytest.mark.filterwarnings("error")
def test_a_frame_or_a_graph_gives_the_same_scores():
    expected = LocalOutlierFactor(novelty=True).fit(X).score_samples(Q)
    rows, queries = (pd.DataFrame(each, columns=list("abcd")) for each in (X, Q))
    assert_array_equal(LocalOutlierFactor(novelty=True).fit(rows).score_samples(queries), expected)
    reader = LocalOutlierFactor(novelty=True, metric="precomputed")
    pipeline = make_pipeline(KNeighborsTransformer(n_neighbors=20), reader)
    assert_array_equal(pipeline.fit(X).score_samples(Q), expected)


@pytest.mark.filterwarnings("error")
def test_a_row_that_shares_no_column_is_an_outlier_and_spoils_no_score():
    rows = np.column_stack([X, np.full(len(X), np.nan)])
    rows[0] = [np.nan] * 4 + [1]
    model = LocalOutlierFactor(metric="nan_euclidean", contamination=0.001)
    assert np.flatnonzero(model.fit_predict(rows) < 0).tolist() == [0]
    others = LocalOutlierFactor().fit(X[1:]).negative_outlier_factor_
    assert_allclose(model.negative_outlier_factor_[1:], others)


@pytest.mark.usefixtures("approximate_when_small")
def test_an_approximate_search_gives_about_the_same_scores():
    rows = np.random.default_rng(1).normal(size=(3000, 16))
    model = LocalOutlierFactor(search_recall=0.9).fit(rows)
    assert model.recall_bound_.basis != "exact"
    exact = LocalOutlierFactor().fit(rows).negative_outlier_factor_
    assert np.corrcoef(model.negative_outlier_factor_, exact)[0, 1] > 0.95
