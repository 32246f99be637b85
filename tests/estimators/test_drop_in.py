"""The same calls on vicinal and on scikit-learn, alone and inside scikit-learn's other tools."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn import neighbors as peer
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.neighbors import _base as peer_base
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import vicinal
from vicinal import InputError, KNeighborsClassifier, KNeighborsTransformer, NearestNeighbors

CLASSES = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
]
BIT_METRICS = ["dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
rng = np.random.default_rng(0)
X, Q, y = rng.random((60, 4)), rng.random((15, 4)), rng.integers(0, 3, 60)


def weighted_gap(first, second, scale=1):
    return scale * np.abs(first - second) @ [1, 2, 3, 4]


def assert_same_neighbors(ours, theirs, queries):
    found, expected = ours.kneighbors(queries), theirs.kneighbors(queries)
    assert_array_equal(found[1], expected[1])
    assert_allclose(found[0], expected[0], atol=1e-12)


@pytest.mark.parametrize("name", [*CLASSES, "kneighbors_graph"])
def test_every_public_name_and_default_is_there(name):
    ours, theirs = getattr(vicinal, name), getattr(peer, name)
    pairs = [(ours, theirs)]
    if name in CLASSES:
        fitted, expected = ours().fit(X, y), theirs().fit(X, y)
        assert {each for each in dir(expected) if each[0] != "_"} - {"radius"} <= set(dir(fitted))
        tags = expected.__sklearn_tags__()
        tags.input_tags.sparse = True  # scikit-learn 1.6.0 takes sparse rows, but does not say so
        assert fitted.__sklearn_tags__() == tags
        methods = inspect.getmembers(theirs, inspect.isfunction)
        pairs += [(getattr(ours, each), method) for each, method in methods if each[0] != "_"]
    for pair in pairs:
        found, wanted = (
            [
                (each.name, each.kind, each.default)
                for each in inspect.signature(f).parameters.values()
            ]
            for f in pair
        )
        assert found[: len(wanted)] == wanted


@pytest.mark.parametrize(
    "options",
    [
        *({"p": p} for p in (1, 2, 3.5, np.inf)),
        {"p": 3, "metric_params": {"w": np.array([1.0, 0, 2, 3])}},
        {"p": None, "metric_params": {"p": 1}},
        *({"metric": name} for name in ("braycurtis", "canberra", "correlation", "cosine")),
        *({"metric": name} for name in ("infinity", "l1", "nan_euclidean", "p", "sqeuclidean")),
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 5)}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(4) + 0.5}},
        {"metric": weighted_gap, "metric_params": {"scale": 2}},
        {"metric": "pyfunc", "metric_params": {"func": weighted_gap}},
    ],
    ids=lambda options: str(options.get("metric", options.get("p")))[:14],
)
def test_each_metric_gives_scikit_learns_neighbors_also_after_pickling(options):
    ours, theirs = (lib.KNeighborsClassifier(**options).fit(X, y) for lib in (vicinal, peer))
    ours = pickle.loads(pickle.dumps(ours))
    assert_same_neighbors(ours, theirs, Q)
    assert_same_neighbors(ours, theirs, None)
    assert_allclose(ours.predict_proba(Q), theirs.predict_proba(Q))
    if options.get("metric") != "pyfunc":
        assert ours.effective_metric_ == theirs.effective_metric_
        assert ours.effective_metric_params_.keys() >= theirs.effective_metric_params_.keys()


@pytest.mark.parametrize("metric", BIT_METRICS)
def test_bit_metrics_give_scikit_learns_distances(metric):
    bits = np.random.default_rng(1).random((50, 40)) < 0.4
    ours, theirs = (lib.NearestNeighbors(metric=metric).fit(bits[9:]) for lib in (vicinal, peer))
    assert_allclose(ours.kneighbors(bits[:9])[0], theirs.kneighbors(bits[:9])[0])


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("chebyshev", {}),
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 3, "w": np.arange(1.0, 5)}),
        ("seuclidean", {"V": np.arange(1.0, 5)}),
        ("mahalanobis", {"V": np.eye(4) + 0.5}),
        ("pyfunc", {"func": weighted_gap, "scale": 3}),
    ],
)
def test_metric_objects_and_trees_bring_their_parameters(name, params):
    metric = DistanceMetric.get_metric(name, **params)
    expected = np.sort(metric.pairwise(X[:5], X))[:, :5]
    by_object = NearestNeighbors(metric=metric).fit(X)
    assert by_object.effective_metric_ is metric
    by_tree = NearestNeighbors().fit(peer.BallTree(X, metric=metric))
    for search in (by_object, by_tree, NearestNeighbors().fit(by_object)):
        assert_allclose(pickle.loads(pickle.dumps(search)).kneighbors(X[:5])[0], expected)


def test_a_metric_object_with_no_name_of_its_own_is_called():
    metric, bits = DistanceMetric.get_metric("kulsinski"), X[:12].round()
    expected = np.sort(metric.pairwise(bits))[:, :5]
    assert_allclose(NearestNeighbors(metric=metric).fit(bits).kneighbors(bits)[0], expected)


def test_either_library_fits_on_the_others_estimator():
    ours, theirs = (lib.NearestNeighbors(p=1).fit(X) for lib in (vicinal, peer))
    assert_same_neighbors(NearestNeighbors().fit(theirs), theirs, Q)
    assert_same_neighbors(peer.NearestNeighbors(p=1).fit(ours), theirs, Q)
    assert NearestNeighbors(metric="cosine").fit(ours).effective_metric_ == "cosine"
    expected = peer.kneighbors_graph(X, 3, p=1).toarray()
    assert_array_equal(peer.kneighbors_graph(ours, 3, p=1).toarray(), expected)
    assert_array_equal(vicinal.kneighbors_graph(theirs, 3, p=1).toarray(), expected)
    with pytest.raises(InputError, match="Got 2 for p, while the estimator has 1"):
        vicinal.kneighbors_graph(ours, 3)
    with pytest.raises(NotFittedError):
        NearestNeighbors().fit(NearestNeighbors())


def test_scikit_learn_never_does_the_search():
    bases = (peer_base.NeighborsBase, peer_base.KNeighborsMixin, peer_base.RadiusNeighborsMixin)
    searching = ["kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"]
    inherited = {vars(base).get(method) for base in bases for method in searching} - {None}
    assert len(inherited) == 4
    for name in CLASSES:
        assert not inherited & {getattr(getattr(vicinal, name), each, None) for each in searching}


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_and_dense_rows_mix(metric):
    rows, queries = X * (X > 0.1), Q * (Q > 0.1)
    theirs = peer.NearestNeighbors(metric=metric).fit(rows)
    expected = theirs.kneighbors(queries)[1]
    for fitted, asked in [(sparse.coo_array, np.array), (np.array, sparse.csc_matrix)]:
        ours = NearestNeighbors(metric=metric).fit(fitted(rows))
        assert_array_equal(ours.kneighbors(asked(queries))[1], expected)


@pytest.mark.parametrize("sort_results", [False, True])
@pytest.mark.parametrize("queries", [None, Q], ids=["own", "new"])
def test_radius_queries_come_in_scikit_learns_order(queries, sort_results):
    ours = NearestNeighbors(radius=0.4).fit(X)
    theirs = peer.NearestNeighbors(radius=0.4, algorithm="brute").fit(X)
    found, expected = (
        search.radius_neighbors(queries, sort_results=sort_results) for search in (ours, theirs)
    )
    assert list(map(len, found[1])) == list(map(len, expected[1]))
    assert_array_equal(np.concatenate(found[1]), np.concatenate(expected[1]), strict=True)
    graph = ours.radius_neighbors_graph(queries, mode="distance", sort_results=sort_results)
    assert_allclose(graph.data, np.concatenate(expected[0]))
    assert_array_equal(graph.data, np.concatenate(found[0]))


@pytest.mark.parametrize(
    "reader",
    [
        Isomap(n_neighbors=25, metric="precomputed", eigen_solver="dense"),
        TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0),
    ],
    ids=lambda reader: type(reader).__name__,
)
def test_the_graph_feeds_other_estimators(reader):
    rows = make_blobs(60, centers=3, cluster_std=0.5, random_state=0)[0]
    results = []
    for library in (vicinal, peer):
        pipeline = make_pipeline(library.KNeighborsTransformer(n_neighbors=25), reader)
        with threadpool_limits(1):  # t-SNE's threads crawl on a busy machine
            results.append(pipeline.fit_transform(rows))
    assert len(np.unique(results[0])) > 2
    assert_allclose(*results, atol=1e-6)


def test_one_graph_serves_a_whole_grid_search():
    grid = {"kneighborsclassifier__n_neighbors": [1, 4, 9]}
    steps = KNeighborsTransformer(n_neighbors=9), KNeighborsClassifier(metric="precomputed")
    ours = GridSearchCV(make_pipeline(*steps), grid, cv=3).fit(X, y)
    theirs = GridSearchCV(make_pipeline(peer.KNeighborsClassifier()), grid, cv=3).fit(X, y)
    assert_array_equal(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_cross_validation_cuts_a_precomputed_matrix_both_ways():
    by_matrix = cross_validate(KNeighborsClassifier(metric="precomputed"), pairwise_distances(X), y)
    by_rows = cross_validate(KNeighborsClassifier(), X, y)
    assert_array_equal(by_matrix["test_score"], by_rows["test_score"])


def test_sample_weights_are_routed():
    weights = 1.0 + y
    with config_context(enable_metadata_routing=True):
        model = KNeighborsClassifier().set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        folds = [(np.arange(40), np.arange(40, 60))]
        routed = cross_validate(model, X, y, cv=folds, params={"sample_weight": weights})
    direct = KNeighborsClassifier().fit(X[:40], y[:40], weights[:40])
    assert routed["test_score"] == [direct.score(X[40:], y[40:], weights[40:])]


def test_the_transformer_names_its_columns_and_stays_sparse():
    frame = pd.DataFrame(X, columns=list("abcd"))
    step = KNeighborsTransformer().set_output(transform="default").fit(frame)
    assert step.get_feature_names_out()[-1] == "kneighborstransformer59"
    assert_array_equal(step.transform(frame).toarray(), step.fit_transform(frame).toarray())
    assert NearestNeighbors().fit(step).feature_names_in_.tolist() == list("abcd")
    with pytest.raises(ValueError, match="outputs a scipy sparse matrix"):
        step.set_output(transform="pandas").transform(frame)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({}, np.ones((0, 2)), r"Found array with 0 sample\(s\)"),
        ({}, np.ones((3, 2, 1)), "Found array with dim 3"),
        ({}, np.array([[1.0], [np.nan]]), "Input X contains NaN"),
        ({}, np.array([[1.0], [np.inf]]), "Input X contains infinity"),
        ({"metric": "haversine"}, sparse.csr_array(X), "'haversine' not valid for sparse input"),
        ({"metric": "precomputed"}, X, "Precomputed matrix must be square"),
        ({"metric": "precomputed"}, -X[:4], "Negative values in data"),
        ({"metric": "cosine", "algorithm": "kd_tree"}, X, "Metric 'cosine' not valid"),
        ({"metric": "nearest"}, X, "'metric' parameter"),
    ],
)
def test_both_libraries_refuse_in_the_same_words(options, rows, message):
    for library in (vicinal, peer):
        with pytest.raises(ValueError, match=message):
            library.NearestNeighbors(**options).fit(rows)


def test_a_failed_refit_leaves_no_half_fitted_model():
    model = KNeighborsClassifier().fit(X, y)
    with pytest.raises(InputError, match="NaN"):
        model.fit(X * np.nan, y[::-1])
    with pytest.raises(NotFittedError):
        model.predict(Q)
