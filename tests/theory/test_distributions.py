import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.stats import multivariate_normal
from sklearn.datasets import make_friedman1

from vicinal import InputError
from vicinal.theory import distributions as known

CLASSES = [
    known.TwoGaussians(),
    known.TwoGaussians(1.5, dimension=3, prior=0.1),
    known.TwoGaussians(0, prior=0.8),
    known.SimplexGaussians(2),
    known.SimplexGaussians(6),
    known.ScaledGaussians(3, dimension=1),
    known.ScaledGaussians(1.6, dimension=10),
    known.XorGaussians(),
    known.LinearEta(2),
    known.Wave(1),
    known.Wave(2),
    known.Wave(7, half_waves=3, amplitude=0.7),
    known.Checkerboard(0.2, dimension=3, squares=3),
    known.Discrete([[0, 0], [0, 1], [5, 5]], [[4, 1, 0], [1, 1, 2], [0, 0, 9]]),
    known.Grid(3, 2),
    known.with_irrelevant_columns(known.XorGaussians(1), 3),
    known.with_label_noise(known.with_irrelevant_columns(known.Wave(1), 2), 0.3),
    known.with_label_noise(known.SimplexGaussians(4), 0.2),
    known.with_label_noise(known.Discrete([0, 1], [[4, 1, 0], [1, 1, 2]]), 0.4),
]
CURVES = [
    known.SineCurve(0.3, waves=2),
    known.Friedman(5),
    known.with_irrelevant_columns(known.Friedman(6, noise=4), 2),
]


def assert_mean_is(values, expected):
    error = np.std(values) / np.sqrt(len(values))
    assert np.mean(values) == pytest.approx(expected, abs=4 * error + 1e-12)


@pytest.mark.parametrize("source", CLASSES, ids=repr)
def test_a_sample_has_the_stated_errors(source):
    X, y = source.sample(100_000, seed=0)
    chances = source.probabilities(X)
    assert chances.shape == (len(X), source.n_classes)
    assert_allclose(chances.sum(axis=1), 1)
    assert_mean_is(source.bayes_rule(X) != y, source.bayes_error)
    assert_mean_is(1 - chances.max(axis=1), source.bayes_error)
    if source.one_nn_limit is not None:
        assert_mean_is(1 - (chances**2).sum(axis=1), source.one_nn_limit)
    guesses = (X[:, 0] > 0.4).astype(int)
    assert source.risk(X, guesses) == pytest.approx((guesses != y).mean(), abs=0.007)


@pytest.mark.parametrize("source", CURVES, ids=repr)
def test_a_sample_has_the_stated_noise(source):
    X, y = source.sample(100_000, seed=0)
    assert_mean_is(y - source.mean(X), 0)
    assert_mean_is((y - source.mean(X)) ** 2, source.noise)
    assert source.risk(X, source.mean(X) + 2) == pytest.approx(source.noise + 4)


@pytest.mark.parametrize("source", CLASSES + CURVES, ids=repr)
def test_a_seed_fixes_the_sample_and_none_does_not(source):
    X, y = source.sample(200, seed=3)
    again = pickle.loads(pickle.dumps(source)).sample(200, np.random.default_rng(3))
    assert X.shape == (200, source.dimension)
    assert_array_equal(np.column_stack([X, y]), np.column_stack(again))
    assert not np.array_equal(source.sample(200)[0], source.sample(200)[0])
    assert source.in_unit_cube == ((X >= 0) & (X <= 1)).all()
    assert source.sample(0)[1].shape == (0,)


# The grid's cones have no gradient at their tips, so it has a test of its own.
SMOOTH = [each for each in CLASSES + CURVES if each.lipschitz and not isinstance(each, known.Grid)]


@pytest.mark.parametrize("source", SMOOTH, ids=repr)
def test_the_lipschitz_constant_is_the_steepest_slope(source):
    X = source.sample_rows(20_000, seed=0)
    if source.in_unit_cube:
        X = np.random.default_rng(0).beta(0.3, 0.3, X.shape) * (1 - 1e-6)
    truth = source.mean if isinstance(source, known.Regression) else source.probabilities
    here = truth(X)
    slopes = [(truth(X + step) - here) / 1e-7 for step in 1e-7 * np.eye(source.dimension)]
    steepest = np.linalg.norm(slopes, axis=0).max()
    assert 0.95 * source.lipschitz <= steepest <= 1.0001 * source.lipschitz


def test_the_probabilities_follow_from_the_gaussian_densities():
    X = np.random.default_rng(0).normal(size=(50, 2))

    def density(center, scale=1):
        return multivariate_normal(center, scale**2).pdf(X)

    for source, zero, one in [
        (known.TwoGaussians(3, prior=0.2), 0.8 * density([-1.5, 0]), 0.2 * density([1.5, 0])),
        (known.ScaledGaussians(2), density([0, 0]), density([0, 0], 2)),
        (
            known.XorGaussians(2),
            density([2, 2]) + density([-2, -2]),
            density([2, -2]) + density([-2, 2]),
        ),
    ]:
        assert_allclose(source.probabilities(X)[:, 1], one / (zero + one))


def test_friedmans_function_is_scikit_learns():
    X, y = make_friedman1(50, noise=0, random_state=0)
    assert_allclose(known.Friedman().mean(X), y)


def test_the_bayes_rule_needs_more_than_half_for_class_one():
    assert known.LinearEta().bayes_rule([[0.5], [0.5001]]).tolist() == [0, 1]


@pytest.mark.parametrize(("c", "d"), [(1, 1), (1, 3), (2.9, 2), (49, 1), (5, 2)])
def test_the_grid_is_noiseless_at_its_points_and_lipschitz_between_any_two_rows(c, d):
    grid = known.Grid(c, d, seed=1)
    points = np.array(list(itertools.product(range(int(c) + 1), repeat=d))) / int(c)
    assert (grid.lipschitz, grid.points) == (int(c), len(points))
    assert_array_equal(np.unique(grid.sample_rows(2000, seed=0), axis=0), points)
    assert np.isin(grid.probabilities(points), [0, 1]).all()
    X = np.vstack([points, np.random.default_rng(0).random((1000, d))])
    assert (pdist(grid.probabilities(X)[:, 1:]) <= int(c) * pdist(X) + 1e-12).all()


def test_the_grids_labels_are_independent_coin_flips():
    corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    codes = [known.Grid(1, 2, seed).bayes_rule(corners) @ [1, 2, 4, 8] for seed in range(1600)]
    assert abs(np.bincount(codes, minlength=16) - 100).max() < 40
    huge = known.Grid(1000, 500)
    X, y = huge.sample(2000, seed=0)
    assert_mean_is(y, 0.5)
    assert_array_equal(huge.bayes_rule(np.asfortranarray(X[::-1])), y[::-1])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: known.named("wavy"), "Choose from wave"),
        (lambda: known.named("xor", dimension=3), "It has offset=1.5"),
        (lambda: known.Wave(2.5), "dimension"),
        (lambda: known.Wave(amplitude=2), "amplitude"),
        (lambda: known.TwoGaussians(prior=1), "prior"),
        (lambda: known.ScaledGaussians(1), "above 1"),
        (lambda: known.Friedman(4), "from 5"),
        (lambda: known.Grid(0.5), "lipschitz"),
        (lambda: known.Checkerboard(0.6), "flip"),
        (lambda: known.FlippedRule(lambda X: X[:, 0]).sample(5), "truth value"),
        (lambda: known.Discrete([0, 0], [[1, 2], [2, 1]]), "twice"),
        (lambda: known.Discrete([0, 1], [[1, 2]]), "a row for each"),
        (lambda: known.Discrete([0, 1], [[1, 2], [0, 0]]), "above 0"),
        (lambda: known.with_label_noise(known.SineCurve(), 0.1), "set its noise"),
        (lambda: known.with_irrelevant_columns(known.Wave(), -1), "irrelevant"),
        (lambda: known.Wave().sample(10**12), "2,000,000,000,000 numbers"),
        (lambda: known.Wave().sample(5, seed=-1), "seed"),
        (lambda: known.Wave().probabilities([0.5, 0.5]), r"\(rows, 2\)"),
        (lambda: known.Wave().probabilities([[0.5, np.nan]]), "NaN"),
        (lambda: known.Wave().risk([[0.5, 0.5]], [0.3]), "classes from 0 to 1"),
        (lambda: known.SineCurve().risk([[0.5], [0.1]], [[1], [1]]), "one number for each"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
