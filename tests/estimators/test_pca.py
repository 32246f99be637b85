import inspect
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import decomposition
from sklearn.utils.estimator_checks import check_estimator

from vicinal import PCA, InputError
from vicinal.learning.pca import centering


def drawn(n, p, rank=None):
    rng, rank = np.random.default_rng(0), rank or min(n, p)
    return (rng.normal(size=(n, rank)) / np.arange(1, rank + 1)) @ rng.normal(size=(rank, p)) + 2


@pytest.mark.parametrize("pca", [PCA(), PCA(1, whiten=True, svd_solver="full")], ids=repr)
def test_scikit_learn_estimator_checks(pca):
    results = check_estimator(pca, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) >= 40


def test_the_constructor_is_scikit_learn_s():
    assert PCA().get_params() == decomposition.PCA().get_params()
    assert [*inspect.signature(PCA).parameters] == [
        *inspect.signature(decomposition.PCA).parameters
    ]


@pytest.mark.parametrize("shape", [(200, 80), (80, 200)])
@pytest.mark.parametrize("size", [3, 0.9])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("solver", ["auto", "full", "covariance_eigh", "arpack"])
def test_it_agrees_with_scikit_learn_s_full_svd(shape, size, whiten, solver):
    X = drawn(*shape)
    ours = PCA(size, whiten=whiten, svd_solver=solver).fit(X)
    theirs = decomposition.PCA(size, whiten=whiten, svd_solver="full").fit(X)
    for name in (name for name in vars(theirs) if name.endswith("_")):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8, err_msg=name)
    codes = theirs.transform(X)
    assert_allclose(ours.transform(X), codes, atol=1e-8)
    assert_allclose(ours.inverse_transform(codes), theirs.inverse_transform(codes), atol=1e-8)


@pytest.mark.parametrize("size", [0, 2, 6])
@pytest.mark.parametrize("whiten", [False, True])
def test_the_probabilistic_model(size, whiten):
    X = drawn(100, 6)
    pca = PCA(size, whiten=whiten).fit(X)
    covariance = decomposition.PCA(size).fit(X).get_covariance()
    assert_allclose(pca.get_covariance(), covariance, atol=1e-12)
    assert_allclose(pca.get_precision() @ covariance, np.eye(6), atol=1e-9)
    assert_allclose(
        pca.score_samples(X), stats.multivariate_normal(X.mean(0), covariance).logpdf(X)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 1000)])
@pytest.mark.parametrize("shape", [(200, 5), (200, 12), (20, 60)])
def test_the_score_is_highest_from_the_rank_of_the_data(dtype, scale, offset, shape):
    X = (drawn(*shape, rank=4) * scale + offset).astype(dtype)
    training, new = X[5:], X[:5]
    models = [PCA(size).fit(training) for size in range(6)]
    for rows in (training, new):
        scores = [pca.score(rows) for pca in models]
        assert np.isfinite(scores).all() and min(scores[4:]) > max(scores[:4])
    outside = new + scale * np.random.default_rng(1).normal(size=new.shape)
    assert models[4].score(outside) < models[3].score(outside)


def test_constant_columns_have_a_score():
    X = np.c_[drawn(50, 2) * [1e9, 1e-3], np.zeros(50)].astype(np.float32)
    assert PCA(2).fit(X).score(X) > PCA(1).fit(X).score(X)
    pca = PCA().fit(X * 0)
    assert pca.score(X * 0) > 0 > pca.score(X)


def test_mle_finds_the_dimension_in_any_unit():
    X = drawn(300, 10, rank=3)
    noisy = X + 0.01 * np.random.default_rng(1).normal(size=X.shape)
    assert [PCA("mle").fit(each).n_components_ for each in (X, noisy, noisy * 1e-20)] == [3] * 3
    with pytest.raises(InputError, match="as many rows"):
        PCA("mle").fit(X.T)


def test_the_reconstruction_error_is_the_variance_left_out():
    X = drawn(50, 20)
    pca, values = PCA(4).fit(X), np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    error = np.square(X - pca.inverse_transform(pca.transform(X))).sum()
    assert_allclose(error, np.square(values[4:]).sum())


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1.7e9)])
def test_codes_keep_their_digits_beside_a_large_offset(dtype, offset):
    X = (np.random.default_rng(0).normal(size=(2000, 3)) * [5, 2, 1] + offset).astype(dtype)
    pca = PCA().fit(X)
    codes = pca.transform(X)
    assert codes.dtype == dtype
    assert_allclose(codes, (X - X.mean(axis=0, dtype=float)) @ pca.components_.T, atol=2e-5)
    assert_allclose(pca.explained_variance_, [25, 4, 1], rtol=0.1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(500, 10), (10, 500)])
def test_whitening_gives_0_along_null_directions(dtype, shape):
    X = drawn(*shape, rank=3).astype(dtype)
    pca = PCA(whiten=True).fit(X)
    assert_allclose(pca.transform(X)[:, :3].std(axis=0, ddof=1), 1, rtol=1e-5)
    assert_array_equal(pca.transform(drawn(*shape) + 5)[:, 3:], 0)
    assert_allclose(pca.inverse_transform(pca.transform(X)), X, atol=1e-4)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_whitening_and_shares_survive_variances_out_of_range(scale):
    X = drawn(40, 5)
    usual, extreme = PCA(0.9, whiten=True).fit(X), PCA(0.9, whiten=True).fit(X * scale)
    assert_allclose(extreme.explained_variance_ratio_, usual.explained_variance_ratio_)
    assert_allclose(extreme.transform(X * scale), usual.transform(X))
    assert_allclose(extreme.score(X * scale), usual.score(X) - 5 * np.log(scale))


def test_sparse_rows_give_the_dense_answer():
    X = sparse.random_array((80, 30), density=0.2, random_state=0)
    ours, dense = PCA(4).fit(X), PCA(4).fit(X.toarray())
    assert_allclose(ours.transform(X), dense.transform(X.toarray()), atol=1e-12)
    assert_allclose(ours.score(X), dense.score(X.toarray()))


def test_frames_in_and_out():
    frame = pd.DataFrame(drawn(20, 3), columns=[*"abc"], index=range(100, 120))
    frame["flag"], frame["count"] = frame["a"] > 2, pd.array(range(20), "Int64")
    codes = PCA(2).set_output(transform="pandas").fit_transform(frame)
    assert [*codes.columns] == ["pca0", "pca1"] and codes.index.equals(frame.index)
    assert_allclose(codes, PCA(2).fit_transform(frame.to_numpy(float)), atol=1e-12)


def test_a_memory_map_is_fitted_and_transformed_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(centering, "_BLOCK_CELLS", 10_000)
    pixels = np.random.default_rng(0).integers(0, 256, (30_000, 100), np.uint8)
    np.save(tmp_path / "pixels.npy", pixels)
    mapped = np.load(tmp_path / "pixels.npy", mmap_mode="r")
    tracemalloc.start()
    codes = PCA(2).fit_transform(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pixels.nbytes / 2
    assert_allclose(codes, PCA(2).fit_transform(pixels.astype(float)), atol=1e-7)


def test_nan_is_refused_even_in_a_column_with_no_weight():
    X = np.column_stack([drawn(20, 3), np.ones(20)])
    pca = PCA(1).fit(X)
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        pca.transform(X)
