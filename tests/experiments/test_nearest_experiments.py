import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KDTree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeClassifier

from vicinal import InputError, KNeighborsClassifier, KNeighborsRegressor, experiments, theory
from vicinal.experiments.trials import Measured
from vicinal.theory import distributions as known


def assert_near(measured, expected, other_error=0):
    error = np.hypot(measured.standard_error, other_error)
    assert (abs(measured.mean - expected) <= 4.5 * error + 1e-12).all(), (measured, expected)


def test_on_a_line_the_distance_and_the_risk_are_as_calculated():
    result = experiments.one_nn_convergence(known.LinearEta(), [1, 5, 50], repeats=100)
    m = result.rows
    assert_near(result.distance, (m + 3) / (2 * (m + 1) * (m + 2)))
    assert result.risk.mean[0] == pytest.approx(1 / 2, abs=4 * result.risk.standard_error[0])
    assert result.risk.mean[-1] == pytest.approx(1 / 3, abs=0.002)
    assert (result.distance.mean < [theory.nn_distance_bound(1, n, "line") for n in m]).all()


@pytest.mark.parametrize("source", [known.Wave(1), known.Wave(3), known.Grid(2, 2)], ids=repr)
def test_each_bound_lies_above_the_last(source):
    found = experiments.one_nn_convergence(source, 500, repeats=4, test_rows=300)
    assert found.rows.tolist() == [10, 20, 50, 100, 200, 500]
    risks = (
        found.risk.mean,
        found.risk_given_distance.mean,
        found.sharp_risk_bound,
        found.risk_bound,
    )
    distances = found.distance.mean, found.distance_bound, found.floor_distance_bound
    assert (np.diff(risks, axis=0) >= 0).all()
    assert (np.diff(distances, axis=0) >= 0).all()


@pytest.mark.parametrize(
    ("source", "bounds"),
    [
        (known.TwoGaussians(), {"risk_given_distance"}),
        (known.Checkerboard(), {"distance_bound"}),
        (known.SimplexGaussians(), set()),
    ],
)
def test_a_bound_is_left_out_where_its_conditions_fail(source, bounds):
    result = experiments.one_nn_convergence(source, 10, repeats=2, test_rows=10)
    names = {"risk_given_distance", "distance_bound", "risk_bound", "sharp_risk_bound"}
    assert {name for name in names if getattr(result, name) is not None} == bounds
    assert result.unmet


@pytest.mark.parametrize("source", [known.TwoGaussians(), known.SimplexGaussians(4)], ids=repr)
def test_risks_agree_with_counted_mistakes(source):
    result, rng = experiments.bayes_rule(source, 40, 4, repeats=40), np.random.default_rng(1)
    counted = np.empty((50, 2))
    for errors in counted:
        (X, y), (queries, truth) = source.sample(40, rng), source.sample(500, rng)
        models = (KNeighborsClassifier(k, tie_break="last").fit(X, y) for k in (1, 4))
        errors[:] = [1 - model.score(queries, truth) for model in models]
    counted = Measured.over(counted)
    assert_near(result.risk, counted.mean, counted.standard_error)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_the_drawn_rules_are_the_bayes_rule_and_the_textbook_vote(weights, monkeypatch):
    monkeypatch.setattr(experiments.nearest.bayes, "_VOTES_AT_ONCE", 30_000)
    source = known.Checkerboard(squares=3)
    regions = experiments.bayes_rule(source, 50, 4, weights=weights, repeats=2).regions
    plane = [(x, y) for y in regions.y for x in regions.x]
    model = KNeighborsClassifier(4, weights=weights, tie_break="last")
    assert_array_equal(
        regions.neighbors.ravel(), model.fit(regions.rows, regions.labels).predict(plane)
    )
    assert_array_equal(regions.bayes.ravel(), source.bayes_rule(plane))


def test_one_nn_attains_cover_and_harts_bound_on_a_flipped_rule():
    result = experiments.bayes_rule(known.Checkerboard(0.2, 1, squares=2), 3000, 3, repeats=10)
    assert result.risk.mean[0] == pytest.approx(result.cover_hart_upper, abs=0.001)
    assert result.risk.mean[1] == pytest.approx(theory.knn_limit(0.2, 3), abs=0.01)


def test_the_dimension_alone_spoils_one_nn():
    result = experiments.curse_of_dimensionality([1, 10, 100], 200, repeats=10, test_rows=300)
    assert (np.diff(result.risk.mean) > 0.05).all()
    assert (result.risk.mean < result.risk_bound).all()
    assert_allclose(result.random_distance.mean[[0, 2]], [1 / 3, (100 / 6) ** 0.5], rtol=0.03)
    assert result.nearest_distance.mean[2] > 0.8 * result.random_distance.mean[2]
    assert_allclose(10**result.log10_too_few, [1, 2**9, 2.0**99])


@pytest.mark.parametrize("source", [known.SineCurve(), known.Friedman(5), known.SimplexGaussians()])
def test_bias_variance_and_noise_add_up_to_the_estimators_error(source):
    result, rng = experiments.bias_variance(source, 30, [1, 8]), np.random.default_rng(1)
    losses = np.empty((100, 2))
    for row in losses:
        (X, y), (queries, truth) = source.sample(30, rng), source.sample(200, rng)
        if isinstance(source, known.Classification):
            y, truth = np.eye(3)[y], np.eye(3)[truth]
        gaps = (KNeighborsRegressor(k).fit(X, y).predict(queries) - truth for k in (1, 8))
        row[:] = [(gap**2).sum() / 200 for gap in gaps]
    losses = Measured.over(losses)
    assert_near(result.total, losses.mean, losses.standard_error)
    assert_allclose(
        result.noise.mean + result.squared_bias.mean + result.variance.mean, result.total.mean
    )


def test_with_every_row_as_a_neighbor_the_parts_are_as_calculated():
    result = experiments.bias_variance(known.SineCurve(0.3), 2, [2], repeats=300, test_rows=50)
    assert_near(result.squared_bias, 1 / 2)
    assert_near(result.variance, (1 / 2 + 0.3) / 2)


@pytest.mark.parametrize(
    "cells", [{"cells": 50}, {"cells": 200, "skew": 1}, {"cells": [0.1, 0.02]}]
)
def test_the_measured_missing_mass_is_the_exact_one(cells):
    result = experiments.missing_mass(rows=[1, 10, 30], repeats=1000, **cells)
    assert_near(result.measured, result.exact)
    assert (result.exact <= result.bound).all()


@pytest.mark.parametrize("skew", [0, 2])
def test_the_empty_cells_are_those_that_the_distance_bound_counts(skew):
    result = experiments.empty_cells(50, skew=skew, repeats=150, test_rows=50)
    occupied = {tuple(cell) for cell in (result.points * 5).astype(int)}
    assert occupied == {tuple(cell) for cell in np.argwhere(result.counts)}
    new = (np.random.default_rng(1).random((50_000, 2)) ** (1 + skew) * 5).astype(int)
    assert np.mean(result.counts[*new.T] == 0) == pytest.approx(result.sample_mass, abs=0.007)
    assert_near(result.empty_mass, result.exact_mass)
    assert result.exact_mass <= result.mass_bound
    assert result.distance.mean < result.distance_bound <= theory.nn_distance_bound(2, 50)


def test_the_best_number_of_cells_gives_the_grid_form_of_the_bound():
    bounds = [experiments.empty_cells(50, T, repeats=2).distance_bound for T in range(1, 9)]
    assert min(bounds) == pytest.approx(theory.nn_distance_bound(2, 50, "grid"))


def test_leaves_are_skipped_only_in_few_dimensions_but_the_codes_leave_few_candidates():
    result = experiments.search_cost([1000, 5000], [2, 30, 60], k=3, queries=20)
    assert (result.scan.share == 1).all()
    assert result.tree.share[1, 0] < result.tree.share[0, 0] < 0.2
    assert (result.tree.share[:, 1:] > 0.99).all()
    measured = result.candidates * result.rows[:, None]
    assert (measured >= 3).all() and (measured < 50).all()
    assert result.screen.share[1, 0] < 0.2 < 0.99 < result.screen.share[1, 1] <= 1


def test_the_trees_share_is_its_own_count_of_distance_calls():
    rng = np.random.default_rng(4)
    tree = KDTree(rng.random((1000, 5)))
    tree.query(rng.random((30, 5)))
    found = experiments.search_cost(1000, [5], queries=30, seed=4)
    assert found.tree.share[0, 0] == tree.get_n_calls() / 30_000


def test_a_billion_rows_miss_nothing():
    assert experiments.missing_mass(10, 10**9, repeats=2).measured.mean[-1] == 0


def test_one_nn_attains_the_floor_on_the_grid():
    result = experiments.hard_grid("1-nn", 3, 3, 100, repeats=60, test_rows=200)
    assert (result.threshold, result.rows.tolist()) == (32, [10, 20, 32, 50, 100])
    assert_near(result.test_error, result.floor)
    assert_array_equal(result.risk.mean, result.floor)


@pytest.mark.parametrize("test_rows", [10, 200])
def test_the_risk_on_the_grid_is_unbiased(test_rows):
    constant = experiments.hard_grid(Vandal(), 3, 3, [20, 100], repeats=100, test_rows=test_rows)
    assert_near(constant.risk, 1 / 2)
    assert_near(constant.test_error, 1 / 2)


@pytest.mark.parametrize("estimator", ["1-nn", "k-nn", "logistic", "svm", "tree", "forest"])
def test_each_learner_refuses_work_that_would_take_too_long(estimator):
    with pytest.raises(InputError, match=f"fits of {estimator} would take roughly"):
        experiments.hard_grid(estimator, 9, 8, 10**5, repeats=1200)


class Vandal:
    """Has no scikit-learn base, and overwrites what it is given."""

    def fit(self, X, y):
        X[:], y[:] = 0, 0

    def predict(self, X):
        X[:] = 0
        return np.ones(len(X), bool)


@pytest.mark.parametrize("estimator", ["k-nn", "logistic", "svm", "tree", "forest", Vandal()])
def test_no_learner_beats_the_floor(estimator):
    result = experiments.hard_grid(estimator, 1, 6, [2, 32], repeats=8, test_rows=200)
    assert (result.test_error.mean + 3 * result.test_error.standard_error > result.floor).all()
    assert (result.risk.mean >= result.floor).all()
    assert (result.test_error.mean > 0.25).all()
    assert (result.risk.mean > 0.25).all()


def test_a_random_estimator_is_seeded_and_the_users_own_is_not_touched():
    model = make_pipeline(StandardScaler(), ExtraTreeClassifier())
    first, second = (experiments.hard_grid(model, 9, 5000, [20], repeats=2) for _ in range(2))
    assert first.test_error.mean == second.test_error.mean
    assert first.threshold is None
    assert model[-1].random_state is None
    assert not hasattr(model[-1], "tree_")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: experiments.hard_grid(LinearRegression()), "Use a classifier"),
        (lambda: experiments.hard_grid(ExtraTreeClassifier), "instance"),
        (lambda: experiments.hard_grid(KNeighborsClassifier(15)), "failed on 10 rows"),
        (lambda: experiments.one_nn_convergence(known.SineCurve()), "distribution of classes"),
        (lambda: experiments.one_nn_convergence(rows=[]), "list of 1 to"),
        (lambda: experiments.one_nn_convergence(rows=10**7, repeats=1000), "or repeats"),
        (lambda: experiments.one_nn_convergence(repeats=1), "standard error"),
        (lambda: experiments.bias_variance("sine"), "distributions"),
        (lambda: experiments.bias_variance(rows=10, k=11), "Lower k"),
        (lambda: experiments.bayes_rule(weights="gaussian"), "uniform or distance"),
        (lambda: experiments.missing_mass([0.7, 0.7]), "sum to 1.4"),
        (lambda: experiments.missing_mass(10**6), "fewer cells"),
        (lambda: experiments.empty_cells(10**6), "from 1 to 100,000"),
        (lambda: experiments.empty_cells(slices=101), "from 1 to 100,"),
        (lambda: experiments.search_cost(10**6, 100, queries=2000), "would take roughly"),
        (lambda: experiments.search_cost(10**7, 1, queries=300), "distances at a time"),
        (lambda: experiments.search_cost(10**9), "fewer rows"),
        (lambda: experiments.search_cost(10, k=3), "12 rows or more"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
