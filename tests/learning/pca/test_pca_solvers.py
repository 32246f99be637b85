import math
import subprocess
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from vicinal import InputError
from vicinal.learning.pca import centering, krylov, routes, solvers
from vicinal.learning.pca.solvers import SOLVERS, decompose


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """Take the shortcuts of a large job too, in many blocks."""
    if request.param == "large":
        monkeypatch.setattr(routes, "SMALL_JOB", 0)
        monkeypatch.setattr(centering, "_BLOCK_CELLS", 1)
        monkeypatch.setattr(routes, "_SHORTEST_PRODUCT_BLOCK", 64)
        monkeypatch.setattr(routes, "_FLOAT32_ROWS", 64)
        monkeypatch.setattr(routes, "_WORTH_A_SUBSET", 0)
    return request.param


def drawn(n, p, seed=0, rank=None):
    rng = np.random.default_rng(seed)
    rank = rank or min(n, p)
    return (rng.normal(size=(n, rank)) / np.arange(1, rank + 1)) @ rng.normal(size=(rank, p))


def oracle(rows):
    rows = rows.astype(np.float64) - rows[0]
    _, values, axes = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    return values**2 / (len(rows) - 1), axes


def assert_orthonormal(components):
    assert_allclose(components @ components.T, np.eye(len(components)), atol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(600, 100), (100, 600), (30, 30), (7, 1), (2, 5)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float32, np.float64])
def test_every_route_agrees_with_the_svd(size, solver, shape, dtype):
    rows = (128 + 15 * drawn(*shape)).clip(0, 255).astype(dtype)
    count = min(5, shape[0] - 1, shape[1])
    axes, (variances, components) = decompose(rows, count, solver=solver), oracle(rows)
    rough = axes.solver == "randomized" or (dtype == np.float32 and size == "large")
    assert_allclose(axes.variances, variances[:count], rtol=1e-5 if rough else 1e-11)
    assert_allclose(axes.total_spread**2, variances.sum(), rtol=1e-6 if rough else 1e-12)
    assert_allclose(axes.mean, rows.mean(axis=0, dtype=float), rtol=1e-6 if rough else 1e-14)
    assert_allclose(np.abs((axes.components * components[:count]).sum(axis=1)), 1, atol=1e-5)
    assert_orthonormal(axes.components)


def test_the_route_follows_the_shape(monkeypatch):
    assert decompose(drawn(300, 20), 3).solver == "covariance"
    assert decompose(np.random.default_rng(0).normal(size=(20, 300)), 20).solver == "gram"
    monkeypatch.setattr(solvers, "_AFFORDABLE", 0)
    monkeypatch.setattr(solvers, "_USUAL_PASSES", 1)
    assert decompose(drawn(400, 400), 3).solver == "randomized"
    assert decompose(drawn(400, 400), 100).solver == "covariance"


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1.7e9)])
def test_a_large_offset_does_not_swamp_the_variance(size, solver, dtype, offset):
    rows = (np.random.default_rng(0).normal(size=(500, 3)) * [5, 2, 1] + offset).astype(dtype)
    variances = decompose(rows, 3, solver=solver).variances
    assert_allclose(variances, oracle(rows)[0], rtol=1e-6)
    assert 22 < variances[0] < 28


def test_integers_above_2_to_the_53_keep_their_differences():
    small = np.random.default_rng(0).integers(0, 50, (200, 3))
    for rows in (small + 2**62, small - 2**62, small.astype(np.uint64) + np.uint64(2**63)):
        assert_allclose(decompose(rows, 3).variances, oracle(small)[0], rtol=1e-9)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(400, 120), (120, 400)])
@pytest.mark.parametrize(("dtype", "offset"), [("f8", 0), ("f8", 1.7e9), ("f4", 0), ("f4", 1e4)])
def test_null_directions_have_a_variance_of_exactly_0(size, solver, shape, dtype, offset):
    rows = (drawn(*shape, rank=3) + offset).astype(dtype)
    axes = decompose(rows, 8, solver=solver)
    assert_allclose(axes.variances[:3], oracle(rows)[0][:3], rtol=1e-5)
    assert_array_equal(axes.variances[3:], 0)
    assert_orthonormal(axes.components)


def test_repeated_and_constant_columns_do_not_cost_a_large_job_an_svd(monkeypatch):
    monkeypatch.setattr(routes, "SMALL_JOB", 0)
    rows = drawn(500, 6)
    axes = decompose(np.column_stack([rows, rows[:, 0], np.full(500, 0.1)]), 8)
    assert axes.solver == "covariance"
    assert np.count_nonzero(axes.variances) == 6


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(90, 80), (80, 90)])
def test_constant_rows(size, solver, shape):
    axes = decompose(np.full(shape, 0.1), 2, solver=solver)
    assert axes.total_spread == 0 and not axes.variances.any() and (axes.mean == 0.1).all()
    assert_orthonormal(axes.components)


def test_signs_do_not_depend_on_the_order_of_the_rows(size):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 2)) @ [[1, 0.6], [0, 1]]
    for _ in range(30):
        rows = rng.permutation(rows)
        axes = decompose((rows - rows.mean(axis=0)) / rows.std(axis=0), 2)
        assert_allclose(axes.components, np.array([[1, 1], [1, -1]]) / np.sqrt(2))


@pytest.mark.parametrize("shape", [(300, 6), (20, 60)])
@pytest.mark.parametrize("large", [1e9, 1e30])
def test_small_columns_count_beside_large_ones(size, shape, large):
    rows = drawn(*shape) * 1e-3
    rows[:, 4] = np.random.default_rng(1).normal(size=len(rows)) * large
    # In the limit, the other variances are those left after regressing on the large column.
    centered = rows - rows.mean(axis=0)
    unit, others = centered[:, 4] / np.linalg.norm(centered[:, 4]), np.delete(centered, 4, axis=1)
    expected = oracle(others - np.outer(unit, unit @ others))[0]
    axes = decompose(rows, 5)
    assert axes.solver == "svd"
    assert_allclose(axes.variances[1:], expected[:4], rtol=1e-7)
    assert_orthonormal(axes.components)
    assert_allclose(decompose(rows, 1).rest_spread ** 2, expected.sum(), rtol=1e-7)


def test_a_small_column_outranks_the_rounding_of_large_ones(size):
    large, small = np.random.default_rng(0).normal(size=(2, 300))
    axes = decompose(np.column_stack([1e9 * large, 1e9 * large / 3, 1e-9 * small]), 3)
    assert_allclose(axes.variances[1:], [1e-18 * small.var(), 0], rtol=0.05)


def test_nearly_equal_columns(size):
    base, noise = np.random.default_rng(0).normal(size=(2, 50))
    rows = np.column_stack([base, base + 1e-9 * noise])
    exact = np.vectorize(Fraction)(rows)
    exact -= exact.sum(axis=0) / 50
    (a, b), (_, d) = exact.T @ exact / 49
    assert_allclose(decompose(rows, 2).variances[1], float((a * d - b * b) / (a + d)), 1e-5)


def test_float32_products_give_way_where_they_are_too_rough(monkeypatch):
    monkeypatch.setattr(routes, "SMALL_JOB", 0)
    rows = (drawn(2000, 10, rank=2) + 1e-3 * drawn(2000, 10, seed=1)).astype(np.float32)
    for scale in (1, 1e-25, 1e25):
        scaled = rows * np.float32(scale)
        assert_allclose(decompose(scaled, 6).variances, oracle(scaled)[0][:6], rtol=1e-6)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-4), (np.float64, 1e-10)])
@pytest.mark.parametrize("order", "CF")
def test_rows_near_zero_are_read_in_place_and_left_unchanged(monkeypatch, dtype, rtol, order):
    monkeypatch.setattr(routes, "SMALL_JOB", 0)
    rows = (drawn(9000, 12) + 1).astype(dtype, order=order)
    rows.flags.writeable = False
    assert not centering.shifted(rows).unshifted_if_near_zero().shift.any()
    assert centering.shifted(rows + 100).unshifted_if_near_zero().shift.all()
    for count in (3, 12):
        assert_allclose(decompose(rows, count).variances, oracle(rows)[0][:count], rtol)


def test_an_offset_that_the_sampled_rows_hide_is_noticed(monkeypatch):
    monkeypatch.setattr(routes, "SMALL_JOB", 0)
    rows = (drawn(9000, 5) + 1e4).astype(np.float32)
    rows[0] = 0
    assert_allclose(decompose(rows, 5).variances, oracle(rows)[0], rtol=1e-5)


@pytest.mark.parametrize("rank", [0, 2])
def test_sparse_rows_of_low_rank(size, rank):
    rows = np.zeros((120, 100))
    rows[:rank, ::3] = np.random.default_rng(0).normal(size=(rank, 34))
    found = decompose(sparse.csr_array(rows), 4, solver="randomized")
    assert_allclose(found.spreads[:rank] ** 2, oracle(rows)[0][:rank])
    assert_array_equal(found.spreads[rank:], 0)


def test_the_covariance_of_bytes_is_exact():
    rows = np.random.default_rng(0).choice(np.array([0, 0, 0, 1], np.uint8), (5000, 4))
    rows[:, 1] += 254
    matrix, _ = routes._covariance(centering.shifted(rows))
    assert_allclose(matrix, np.cov(rows.T), rtol=0, atol=1e-14)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_extreme_scales(solver, scale):
    rows = drawn(120, 90) + 3
    usual, found = (decompose(each, 3, solver=solver) for each in (rows, rows * scale))
    assert_allclose(found.components, usual.components, atol=1e-9)
    assert_allclose(found.spreads, usual.spreads * scale, rtol=1e-9)
    assert_allclose(found.mean, usual.mean * scale, rtol=1e-9)
    assert_allclose(found.shares, usual.shares, rtol=1e-9)
    assert_array_equal(decompose(rows * scale, 3, solver=solver).components, found.components)


def test_standardizing_ignores_each_column_s_unit():
    rows = drawn(100, 4)
    found = decompose(rows * [1e200, 1e-200, 1, 7], 4, standardize=True)
    assert_allclose(found.spreads**2, np.linalg.eigvalsh(np.corrcoef(rows.T))[::-1])
    assert_allclose(found.scales, rows.std(axis=0, ddof=1) * [1e200, 1e-200, 1, 7])


@pytest.mark.parametrize("shape", [(400, 200), (200, 400)])
def test_the_randomized_solver_keeps_its_tolerance_on_a_flat_spectrum(shape):
    rows = np.random.default_rng(0).normal(size=shape)
    axes = decompose(rows, 10, solver="randomized")
    assert axes.solver == "randomized"
    assert_allclose(axes.variances, oracle(rows)[0][:10], rtol=solvers.TOLERANCE)


def test_the_randomized_solver_says_when_it_stops_short(monkeypatch):
    monkeypatch.setattr(krylov, "_MOST_PASSES", 2)
    with pytest.warns(RuntimeWarning, match="only known to"):
        decompose(np.random.default_rng(0).normal(size=(200, 100)), 3, solver="randomized")


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(300, 280), (280, 300)])
def test_a_share_takes_the_fewest_components_that_exceed_it(solver, shape):
    rows = drawn(*shape)
    shares = np.cumsum(oracle(rows)[0]) / oracle(rows)[0].sum()
    for share in (0.9, 0.995):
        found = decompose(rows, share, solver=solver)
        assert len(found.components) == np.count_nonzero(shares <= share) + 1
        assert_allclose(found.shares.sum() + (found.rest_spread / found.total_spread) ** 2, 1)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(200, 90), (90, 200)])
def test_sparse_rows_with_a_column_of_timestamps(solver, shape):
    rows = drawn(*shape)
    rows[np.abs(rows) < 2] = 0
    rows[:, 3] += 1.7e9
    found = decompose(sparse.csc_matrix(rows), 3, solver=solver)
    assert_allclose(found.spreads**2, oracle(rows)[0][:3], rtol=1e-5)


@pytest.mark.parametrize("solver", ["auto", "svd"])
@pytest.mark.parametrize("shape", [(40_000, 30), (120, 12_000)])
def test_a_memory_map_is_never_copied_whole(tmp_path, monkeypatch, solver, shape):
    monkeypatch.setattr(centering, "_BLOCK_CELLS", 10_000)
    np.save(tmp_path / "rows.npy", drawn(*shape))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    tracemalloc.start()
    axes = decompose(rows, 1, solver=solver)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * rows.nbytes
    assert_allclose(axes.variances, oracle(rows)[0][:1])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_named(size, solver, value):
    rows = drawn(100, 80).astype(np.float32)
    rows[33, 4] = value
    with pytest.raises(InputError, match="Column 5"):
        decompose(rows, 2, solver=solver)


def test_mistakes(monkeypatch):
    with pytest.raises(InputError, match="up to 3"):
        decompose(drawn(10, 3), 4)
    with pytest.raises(InputError, match="at least 2 rows"):
        decompose(np.ones((1, 3)), 1)
    with pytest.raises(InputError, match="no solver"):
        decompose(drawn(10, 3), 1, solver="fast")
    monkeypatch.setattr(solvers, "MOST_EXACT_SIDE", 50)
    with pytest.raises(InputError, match="fewer components"):
        decompose(drawn(100, 80), 80)


def test_scikit_learn_is_not_imported():
    code = f"import sys, {solvers.__name__}; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("count", [5, 10, 30])
@pytest.mark.parametrize("levels", [(20, 400), (50, 7, 300), (12, 500)])
def test_sparse_rows_with_many_equal_variances(levels, count):
    numbers = np.arange(math.lcm(*levels) * 2)
    rows = sparse.hstack([sparse.eye_array(n, format="csr")[numbers % n] for n in levels]).tocsr()
    expected = np.linalg.eigvalsh(np.cov(rows.toarray().T))[::-1][:count]
    found = decompose(rows, count, solver="randomized")
    np.testing.assert_allclose(found.spreads[:count] ** 2, expected, rtol=1e-3)
