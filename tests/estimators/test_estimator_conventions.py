import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from vicinal import (
    PCA,
    InputError,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    KNeighborsTransformer,
    KNNImputer,
    LearnedDistance,
    LocalOutlierFactor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    RadiusNeighborsTransformer,
)

ESTIMATORS = [
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsClassifierCV,
    KNeighborsRegressorCV,
]


@pytest.fixture
def table():
    X = np.random.default_rng(0).normal(size=(40, 3))
    return X, (X[:, 0] > 0).astype(int)


@pytest.mark.parametrize(
    "estimator",
    [
        *(estimator() for estimator in [*ESTIMATORS, KNeighborsTransformer, NearestNeighbors]),
        KNeighborsClassifier(include_ties=True, weights="distance"),
        KNeighborsRegressorCV(include_ties=True),
        NearestNeighbors(metric="precomputed"),
        KNeighborsTransformer(metric="nan_euclidean"),
        RadiusNeighborsClassifier(),
        RadiusNeighborsRegressor(),
        RadiusNeighborsTransformer(),
        LocalOutlierFactor(),
        LocalOutlierFactor(novelty=True),
        KNNImputer(),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:One or more samples", "ignore:X has only")
def test_scikit_learn_estimator_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) >= 40


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_model_survives_pickling_and_edits_to_its_training_data(estimator, table):
    X, y = table[0].round(), table[1].astype(float)
    model = estimator(include_ties=True).fit(X, y)
    before = model.predict(None)
    X[:], y[:] = 0, 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(None), before)


def test_grid_search_over_a_pipeline(table):
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"kneighborsclassifier__n_neighbors": [20, 3]}, cv=2)
    assert search.fit(*table).best_params_ == {"kneighborsclassifier__n_neighbors": 3}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_data_frames_keep_their_column_names(estimator, table):
    frame = pd.DataFrame(table[0].round(), columns=["a", "b", "c"])
    model = estimator(include_ties=True).fit(frame, pd.Series(table[1]))
    assert len(model.predict(frame)) == len(model.predict(None)) == 40
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["c", "b", "a"]])


def test_the_graph_keeps_zero_distances_and_follows_the_sparse_setting():
    model = KNeighborsRegressor(2).fit(np.zeros((5, 1)), np.arange(5))
    graph = model.kneighbors_graph(mode="distance")
    assert isinstance(graph, sparse.csr_matrix)
    assert graph.indices.tolist() == [1, 2, 0, 2, 0, 1, 0, 1, 0, 1]
    if "sparse_interface" in get_config():  # from scikit-learn 1.9 on
        with config_context(sparse_interface="sparray"):
            assert isinstance(model.kneighbors_graph(), sparse.csr_array)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "l2", "p": 1},
        {"p": None, "metric_params": {"p": 2, "w": None}},
        {"algorithm": "kd_tree", "leaf_size": 1},
        {"weights": None},
        *({"n_jobs": n_jobs} for n_jobs in (1, 3, -1, -2, -999)),
    ],
)
def test_options_that_change_no_answer(options, table):
    assert_array_equal(
        KNeighborsRegressor(**options).fit(*table).predict(None),
        KNeighborsRegressor().fit(*table).predict(None),
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"p": None}, "needs a power"),
        ({"metric": "pyfunc"}, "needs a function"),
        ({"weights": "gaussian"}, "'weights' parameter"),
        ({"n_jobs": 0}, "'n_jobs' parameter"),
        ({"include_ties": "yes"}, "'include_ties' parameter"),
    ],
)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_unusable_options_are_named(estimator, options, message, table):
    with pytest.raises(ValueError, match=message):
        estimator(**options).fit(*table)


def test_unusable_queries_are_named(table):
    X, y = table
    with pytest.raises(NotFittedError):
        KNeighborsClassifier().kneighbors()
    model = KNeighborsClassifier(40).fit(X, y)
    assert sorted(model.kneighbors(X[:1], return_distance=False)[0]) == list(range(40))
    with pytest.raises(InputError, match="n_neighbors = 41, n_samples_fit = 40"):
        model.kneighbors(X, 41)
    with pytest.raises(InputError, match="each row is left out"):
        model.predict(None)
    with pytest.raises(InputError, match="n_neighbors > 0"):
        model.kneighbors(X, 0)
    with pytest.raises(TypeError, match="must be an integer"):
        model.kneighbors(X, 2.0)
    with pytest.raises(InputError, match="Unsupported mode"):
        model.kneighbors_graph(X, mode="weights")
    with pytest.raises(InputError, match="masked values"):
        model.predict(np.ma.masked_less(X, 0))


@pytest.mark.parametrize(
    ("y", "message"), [(["a", "b"], "use a classifier"), ([1.0, None], "NaN, None or infinity")]
)
def test_unusable_regression_targets_are_named(y, message):
    with pytest.raises(InputError, match=message):
        KNeighborsRegressor(1).fit([[0], [1]], y)


@pytest.mark.parametrize(
    ("estimator", "method", "masked"),
    [
        (kind(**options), method, masked)
        for kind in (KNeighborsClassifier, KNeighborsRegressor)
        for options in ({}, {"metric": "gower"})
        for method in ("fit", "score")
        for masked in ("X", "y", "sample_weight")
    ]
    + [(kind(), "fit", "y") for kind in (KNeighborsClassifierCV, KNeighborsRegressorCV)]
    + [(LearnedDistance(), "fit", masked) for masked in ("X", "y", "groups")]
    + [(LearnedDistance(), "transform", "X"), (NearestNeighbors(), "radius_neighbors", "X")]
    + [(PCA(), method, "X") for method in ("fit", "transform", "inverse_transform", "score")],
)
def test_masked_values_are_refused_and_an_empty_mask_is_not(estimator, method, masked):
    given = {"X": np.random.default_rng(0).normal(size=(20, 2)), "y": np.arange(20) % 2}
    call = getattr(estimator.fit(**given), method)
    if method not in ("fit", "score"):
        del given["y"]
    values = np.ma.array(given.get(masked, np.arange(1, 21)), copy=True)
    call(**given | {masked: values})
    values[3] = np.ma.masked
    for form in (values, list(values)):
        with pytest.raises(InputError, match=f"^{masked} has masked values"):
            call(**given | {masked: form})


def test_a_fit_that_is_interrupted_as_it_freezes_is_no_fit(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("vicinal.Index.freeze", interrupt)
    model = KNeighborsRegressor(1, search_recall=0.9)
    with pytest.raises(KeyboardInterrupt):
        model.fit([[0], [1]], [0, 1])
    with pytest.raises(NotFittedError):
        model.predict([[0]])
