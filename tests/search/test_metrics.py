import pickle

import metric_oracle
import numpy as np
import pytest
from metric_oracle import assert_radius_matches, ranked, sample
from oracle import assert_same
from sklearn.neighbors import VALID_METRICS, VALID_METRICS_SPARSE

from vicinal import Index, InputError
from vicinal.kernels.row_filter import EVERY_ROW
from vicinal.search.metrics import METRICS, NAN_METRICS, SPARSE_METRICS, pairwise

WEIGHTS = np.arange(11) / 4
CASES = [(name, {}) for name in sorted(METRICS - {"precomputed", "pyfunc"})] + [
    ("minkowski", {"p": 0.5}),
    ("minkowski", {"p": 3, "w": WEIGHTS}),
    ("seuclidean", {"V": WEIGHTS + 1}),
    ("mahalanobis", {"VI": np.eye(11) + 0.3}),
    *((name, {"w": WEIGHTS}) for name in ("braycurtis", "canberra", "chebyshev", "hamming")),
    *((name, {"w": WEIGHTS}) for name in ("euclidean", "manhattan", "sqeuclidean")),
]
every_metric = pytest.mark.parametrize(("metric", "given"), CASES)


@pytest.fixture
def small_tiles(monkeypatch):
    """Many tiles and tasks, shared among threads."""
    monkeypatch.setattr(pairwise.PairwiseSearch, "tile_queries", 7)
    monkeypatch.setattr(pairwise.PairwiseSearch, "tile_rows", 37)
    monkeypatch.setattr("vicinal.base.threads._SECONDS_FOR_A_THREAD", 1e-12)


def test_every_name_of_scikit_learn_is_here():
    assert set().union(*VALID_METRICS.values()) <= METRICS
    assert set().union(*VALID_METRICS_SPARSE.values()) <= SPARSE_METRICS


@every_metric
def test_distances_follow_the_formula(metric, given):
    rows, queries = np.split(sample(metric, 720), [700])
    index = Index(rows, metric, metric_params=given)
    distances, indices = index.query(queries, len(rows))
    expected = metric_oracle.distances(metric, queries, rows, index.metric_params)
    np.testing.assert_array_equal(np.sort(indices), np.tile(np.arange(700), (20, 1)))
    np.testing.assert_allclose(distances, np.take_along_axis(expected, indices, 1), 1e-12, 1e-14)
    assert (distances[:, 1:] >= distances[:, :-1]).all()


@pytest.mark.parametrize("metric", [*metric_oracle.BOOLEAN, "hamming", "braycurtis"])
def test_ratios_of_counts_tie_exactly(metric, small_tiles):
    rows = sample(metric, 200)
    expected = ranked(metric_oracle.distances(metric, rows, rows, {}), own=True)
    assert_same(Index(rows, metric).query(None, 199), expected)


@every_metric
def test_one_answer_for_any_k_batch_layout_and_threads(metric, given, request):
    rows, queries = np.split(sample(metric, 330), [300])
    everything = Index(rows, metric, metric_params=given, n_jobs=1).query(queries, 300)
    request.getfixturevalue("small_tiles")
    index = Index(np.asfortranarray(rows), metric, metric_params=given, n_jobs=3)
    for k in (1, 5, 40):
        assert_same(index.query(np.asfortranarray(queries), k), [a[:, :k] for a in everything])
    for i in (0, 29):
        assert_same(index.query(queries[[i]], 9), [a[[i], :9] for a in everything])
    assert_radius_matches(index, queries, everything)
    assert index.query(queries[:0], 3)[1].shape == (0, 3)
    assert index.query_radius(queries[:0], 1)[1].shape == (0,)


@every_metric
def test_a_row_is_left_out_by_index_and_its_copies_are_at_zero(metric, given, small_tiles):
    rows = sample(metric, 100)
    index = Index(rows, metric, metric_params=given)
    distances, indices = index.query(rows, 100)
    others = indices != np.arange(100)[:, None]
    everything = distances[others].reshape(100, 99), indices[others].reshape(100, 99)
    assert_same(index.query(None, 6), [part[:, :6] for part in everything])
    assert_radius_matches(index, None, everything)
    if metric not in ("inner_product", "russellrao"):  # which put few rows at 0 from themselves
        assert (distances[1][np.isin(indices[1], [1, 50, 54])] == 0).all()


@every_metric
def test_the_index_owns_its_rows_and_survives_pickle_and_save(metric, given, tmp_path):
    rows, queries = np.split(sample(metric, 60), [50])
    index, original = Index(rows, metric, metric_params=given), rows.copy()
    before = index.query(queries, 5)
    rows[:] = 0
    index.save(tmp_path / "index")
    for copy in (index, pickle.loads(pickle.dumps(index)), Index.load(tmp_path / "index")):
        assert_same(copy.query(queries, 5), before)
        np.testing.assert_array_equal(copy.rows, original)
        np.testing.assert_equal(copy.metric_params, index.metric_params)
        assert (copy.metric, copy.rows.flags.writeable) == (metric, False)


@pytest.mark.parametrize("metric", sorted(METRICS - {"pyfunc"}))
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite(metric, value):
    good, bad = np.eye(2), np.array([[0, 1], [value, 0]])
    if metric in NAN_METRICS and np.isnan(value):
        assert np.isfinite(Index(bad, metric).query(bad, 2)[0]).all()
        return
    with pytest.raises(InputError, match=r"X contains (NaN|infinity)"):
        Index(bad, metric)
    with pytest.raises(InputError, match=r"Q contains (NaN|infinity)"):
        Index(good, metric).query(bad, 1)


@pytest.mark.parametrize("metric", sorted(METRICS - {"pyfunc", "precomputed"}))
def test_a_single_row(metric):
    assert Index([[1, 0]], metric).query([[0, 1]], 1)[1].tolist() == [[0]]


@pytest.mark.parametrize(
    ("metric", "given", "message"),
    [
        ("euclidian", None, "Did you mean 'euclidean'"),
        (3, None, "Unknown metric 3"),
        ("cosine", {"p": 2}, "no parameter 'p'"),
        ("cosine", [1], "must be a dict"),
        ("minkowski", {"p": 0}, "greater than 0"),
        ("minkowski", {"p": np.nan}, "greater than 0"),
        ("minkowski", {"w": [1]}, "X has 2 columns"),
        ("minkowski", {"w": [1, -1]}, "negative"),
        ("hamming", {"w": [0, 0]}, "0 for every column"),
        ("seuclidean", {"V": [1, np.nan]}, "NaN"),
        ("mahalanobis", {"VI": [[1, 2], [2, 1]]}, "not positive semidefinite"),
        ("pyfunc", None, "needs a function"),
        ("gower", {"categorical": ["size"]}, "not a column of X"),
    ],
)
def test_bad_metrics(metric, given, message):
    with pytest.raises(InputError, match=message):
        Index(np.eye(2), metric, metric_params=given)


def test_hamming_on_bits_with_queries_that_are_not():
    rows = sample("jaccard", 90)
    queries = np.random.default_rng(1).choice([0, 1, 2, 0.5, -1], (9, rows.shape[1]))
    for points in (queries, rows[:9]):
        expected = ranked((points[:, None] != rows).mean(axis=2))
        assert_same(Index(rows, "hamming").query(points, 90), expected)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_hamming_tells_large_integers_apart(dtype):
    rows = (2**62 + np.random.default_rng(0).integers(0, 3, (40, 5))).astype(dtype)
    expected = ranked((rows[:, None] != rows).mean(axis=2))
    assert_same(Index(rows, "hamming").query(rows, 40), expected)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize("offset", [1_700_000_000, 1_700_000_000 * 10**9])
def test_an_offset_costs_a_scaled_metric_nothing(metric, offset):
    rows = np.random.default_rng(0).integers(0, 3600, (200, 4))
    shifted = rows + np.array([offset, 0, 0, 0])
    assert_same(Index(shifted, metric).query(shifted, 5), Index(rows, metric).query(rows, 5))


def test_estimated_parameters_are_the_sample_variance_and_covariance():
    rows = np.random.default_rng(0).normal(size=(50, 3)) * [1e-6, 1, 1e6]
    np.testing.assert_allclose(Index(rows, "seuclidean").metric_params["V"], rows.var(0, ddof=1))
    for given in (None, {"V": np.cov(rows.T)}):
        inverse = Index(rows, "mahalanobis", metric_params=given).metric_params["VI"]
        np.testing.assert_allclose(inverse, np.linalg.inv(np.cov(rows.T)))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_constant_and_dependent_columns_add_nothing(metric):
    rows = np.random.default_rng(0).normal(size=(80, 3))
    extra = [np.full(80, 0.1)] + [rows[:, 0] - 3 * rows[:, 1]] * (metric == "mahalanobis")
    found, expected = (Index(x, metric).query(k=5) for x in (np.c_[rows, *extra], rows))
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_allclose(found[0], expected[0])
    with pytest.raises(InputError, match="variance of column 0"):
        Index(rows * 1e-200, metric)


def test_haversine_names_radians_and_the_column_order():
    paris = np.array([[48.86, 2.35]])
    with pytest.raises(InputError, match=r"\(latitude, longitude\) in radians"):
        Index(paris, "haversine")
    with pytest.raises(InputError, match="latitude first"):
        Index(np.radians(paris), "haversine").query(np.radians([[139.7, 35.7]]), 1)
    with pytest.raises(InputError, match="2 dimensions"):
        Index(np.eye(3), "haversine")


def test_haversine_across_the_date_line_and_to_the_antipode():
    index = Index([[0, 0], [0, -np.pi + 1e-9], [np.pi / 2, 0]], "haversine")
    distances, indices = index.query_radius([[0, np.pi]], 4)
    assert indices[0].tolist() == [1, 2, 0]
    np.testing.assert_allclose(distances[0], [1e-9, np.pi / 2, np.pi], rtol=1e-6)


@pytest.mark.parametrize("scale", [1, 2.0**700, 2.0**-600])
def test_nan_euclidean_ranks_a_row_with_no_shared_column_last(scale):
    index = Index(np.array([[np.nan, 1], [5, np.nan], [2, 2]]) * scale, "nan_euclidean")
    expected = np.sqrt([[2, 32, np.inf]]) * scale, np.array([[2, 1, 0]])
    assert_same(index.query([[scale, np.nan]], 3), expected)
    assert_radius_matches(index, [[scale, np.nan]], expected, rank=1)


def test_nan_euclidean_with_another_marker():
    given = {"missing_values": -1, "squared": True}
    index = Index([[-1, 1], [5, -1]], "nan_euclidean", metric_params=given)
    assert_same(index.query([[1, -1]], 2), ([[32, np.inf]], [[1, 0]]))


def test_a_new_pairwise_metric_needs_only_its_rows_and_its_formula():
    class Lorentzian(pairwise.PairwiseSearch):
        def rows(self):
            return points

        def measure(self, batch, rows, wanted, keys):
            keys[:] = np.log1p(np.abs(batch[:, None] - points[rows])).sum(axis=2)

    points = np.array([[0.0, 0], [3, 0], [2, 2]])
    search = Lorentzian(points, 1)
    assert search.nearest(np.zeros((1, 2)), 3, EVERY_ROW)[1].tolist() == [[0, 1, 2]]
    with pytest.raises(InputError, match="Q contains NaN at row 0, column 1"):
        search.nearest(np.array([[0, np.nan]]), 1, EVERY_ROW)
    with pytest.raises(InputError, match="X contains infinity"):
        Lorentzian(points + np.inf, 1)
