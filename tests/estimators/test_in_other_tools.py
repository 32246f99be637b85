"""What the manual says of meta-estimators, and what its recipes need of a search.

`other_libraries.py` runs the recipes for UMAP, scanpy and SMOTE with the libraries themselves.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as peer
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs, make_classification
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, VotingClassifier
from sklearn.pipeline import make_pipeline

import vicinal

X, y = make_classification(200, 5, flip_y=0.2, random_state=0)
Q = X + 0.3
WITH_COPIES = np.vstack([X, X[:9]])


def test_dbscan_needs_the_graph_by_radius():
    rows = make_blobs(2000, centers=[[0, 0], [0, 9], [9, 0], [9, 9]], random_state=0)[0]
    by_radius, by_count = (
        make_pipeline(graph, DBSCAN(0.8, min_samples=10, metric="precomputed")).fit_predict(rows)
        for graph in (
            vicinal.RadiusNeighborsTransformer(radius=0.8),
            vicinal.KNeighborsTransformer(),
        )
    )
    assert_array_equal(by_radius, DBSCAN(0.8, min_samples=10).fit_predict(rows))
    assert by_radius.max() == 3 != by_count.max()


def test_umap_and_smote_get_each_row_or_a_copy_as_its_first_neighbor():
    search = clone(vicinal.NearestNeighbors(n_neighbors=6)).fit(WITH_COPIES)
    distances, indices = search.kneighbors(WITH_COPIES)
    assert indices.shape == (209, 6) and not distances[:, 0].any()
    assert_array_equal(WITH_COPIES[indices[:, 0]], WITH_COPIES)
    assert_array_equal(search.kneighbors(WITH_COPIES, return_distance=False), indices)


def test_scanpy_gets_rows_of_equal_length_in_order_of_distance_with_stored_zeros():
    graph = vicinal.KNeighborsTransformer(n_neighbors=15).fit_transform(WITH_COPIES)
    assert isinstance(graph, sparse.csr_matrix) and set(np.diff(graph.indptr)) == {16}
    assert (np.diff(graph.data.reshape(-1, 16)) >= 0).all()
    assert (graph.indices.reshape(-1, 16) == np.arange(209)[:, None]).any(axis=1).all()


@pytest.mark.parametrize(
    ("name", "size"), [("KNeighborsClassifier", 5), ("RadiusNeighborsClassifier", 5.0)]
)
def test_bagging_by_weights_answers_as_bagging_by_copies(name, size):
    ours, theirs = (
        BaggingClassifier(getattr(library, name)(size), random_state=0).fit(X, y)
        for library in (vicinal, peer)
    )
    assert ours.estimators_[0].n_samples_fit_ == len(X)
    assert_allclose(ours.predict_proba(Q), theirs.predict_proba(Q))


def test_boosting_stops_at_once_if_each_row_decides_its_own_vote():
    model = vicinal.KNeighborsClassifier(weights="distance")
    assert len(AdaBoostClassifier(model).fit(X, y).estimators_) == 1


def test_meta_estimators_pass_weights_on_to_the_votes():
    model, heavy = vicinal.KNeighborsClassifier(5), np.full(len(X), 5)
    nearest = vicinal.KNeighborsClassifier(1).fit(X, y).predict_proba(Q)
    voting = VotingClassifier([("only", model)], voting="soft").fit(X, y, sample_weight=heavy)
    assert_array_equal(voting.predict_proba(Q), nearest)
    calibrated = CalibratedClassifierCV(model, ensemble=False).fit(X, y, sample_weight=heavy)
    assert_array_equal(calibrated.calibrated_classifiers_[0].estimator.predict_proba(Q), nearest)
