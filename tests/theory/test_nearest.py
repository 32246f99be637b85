import itertools
import json
import math
from decimal import Decimal, localcontext
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from vicinal import InputError, theory
from vicinal.theory import distributions

REFERENCE = Path(__file__).with_name("reference_values.json")
# Within 1 / 399! of e, and below it.
E = sum(Fraction(1, math.factorial(k)) for k in range(400))


def with_limit(distribution):
    return {"bayes": distribution.bayes_error, "one_nn_limit": distribution.one_nn_limit}


FORMULAS = {
    "missing_mass_bound": lambda r, m: theory.missing_mass_bound(r, m),
    "missing_mass_equal_cells": lambda r, m: theory.missing_mass([1 / r] * r, m),
    "nn_distance_bound": lambda d, m: theory.nn_distance_bound(d, m),
    "nn_distance_bound_floor": lambda d, m: theory.nn_distance_bound(d, m, "floor"),
    "one_nn_risk_bound": lambda bayes, c, d, m: theory.one_nn_risk_bound(bayes, c, d, m),
    "one_nn_sample_size": lambda c, d, eps: theory.one_nn_sample_size(c, d, eps),
    "curse_sample_threshold": lambda c, d: theory.curse_sample_threshold(c, d),
    "cover_hart_lower": lambda nn_error, C: theory.cover_hart_lower(nn_error, C),
    "cover_hart_upper": lambda bayes, C: theory.cover_hart_upper(bayes, C),
    "label_noise_bayes": lambda bayes, rho, C: theory.label_noise_bayes_error(bayes, rho, C),
    "knn_limit_flipped_rule": lambda p, k: theory.knn_limit(p, k),
    "bayes_two_gaussians": lambda D: distributions.TwoGaussians(D).bayes_error,
    "one_nn_limit_two_gaussians": lambda D: distributions.TwoGaussians(D).one_nn_limit,
    "bayes_imbalanced_gaussians": lambda D, p: distributions.TwoGaussians(D, prior=p).bayes_error,
    "bayes_simplex_gaussians": lambda C, a: distributions.SimplexGaussians(C, a).bayes_error,
    "bayes_scaled_gaussians": lambda d, s: distributions.ScaledGaussians(s, d).bayes_error,
    "bayes_xor_gaussians": lambda a: distributions.XorGaussians(a).bayes_error,
    "bayes_flipped_rule": lambda p: with_limit(distributions.Checkerboard(p)),
    "bayes_linear_eta": lambda: with_limit(distributions.LinearEta()),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_each_formula_gives_the_reference_values(name):
    for case in json.loads(REFERENCE.read_text())[name]:
        found, expected = FORMULAS[name](**case["inputs"]), case["value"]
        assert found == (expected if type(found) is int else pytest.approx(expected, rel=1e-10))


def test_the_missing_mass_is_the_mean_over_all_samples():
    masses, mean = [0.5, 0.3, 0.2, 0], 0
    for sample in itertools.product(range(4), repeat=4):
        missed = sum(mass for cell, mass in enumerate(masses) if cell not in sample)
        mean += math.prod(masses[cell] for cell in sample) * missed
    assert theory.missing_mass(masses, 4) == pytest.approx(mean)
    assert (theory.missing_mass([1], 0), theory.missing_mass([1], 1)) == (1, 0)


def test_the_missing_mass_bound_holds_and_is_nearly_attained():
    rng = np.random.default_rng(0)
    for n in rng.integers(1, 100, 100):
        assert theory.missing_mass(rng.dirichlet([3] * 20), n) <= theory.missing_mass_bound(20, n)
    bound = theory.missing_mass_bound(3, 10**12)
    assert theory.missing_mass([1e-12] * 3, 10**12) == pytest.approx(bound, rel=1e-9, abs=0)


@pytest.mark.parametrize("d", [1, 2, 3, 7, 30])
@pytest.mark.parametrize("n", [1, 2, 9, 100, 12_345])
def test_the_grid_form_is_the_best_cut_and_implies_the_others(d, n):
    floor, root, grid = (theory.nn_distance_bound(d, n, each) for each in ("floor", "root", "grid"))
    assert grid == pytest.approx(min(d**0.5 * (1 / T + T**d / math.e / n) for T in range(1, 300)))
    proved = theory.nn_distance_bound(d, n, "line") if d == 1 else min(grid, d**0.5)
    assert proved <= root <= floor


@pytest.mark.parametrize(("d", "slices"), [(1, 7), (2, 10**6), (100, 2), (200, 3)])
def test_the_floor_form_steps_at_exactly_the_right_row(d, slices):
    n = math.ceil(slices ** (d + 1) / E)
    assert theory.nn_distance_bound(d, n, "floor") == 2 * math.sqrt(d) / slices
    assert theory.nn_distance_bound(d, n - 1, "floor") == 2 * math.sqrt(d) / (slices - 1)


@pytest.mark.parametrize(("c", "d"), [("1", 1), ("0.3", 4), ("2.5", 17), ("1", 200), ("0.06", 1)])
@pytest.mark.parametrize("epsilon", ["0.1", "0.07"])
def test_the_sample_size_is_the_least_that_meets_the_bound(c, d, epsilon):
    n = theory.one_nn_sample_size(float(c), np.int8(d) if d < 100 else d, float(epsilon))
    needed = (4 * d * (Fraction(c) / Fraction(epsilon)) ** 2) ** (d + 1)
    assert (E * (n - 1)) ** 2 < needed <= (E * n) ** 2
    assert theory.one_nn_risk_bound(0, float(c), d, n) <= float(epsilon) * (1 + 1e-12)


def test_astronomical_sizes_are_exact_or_refused_with_their_length():
    with localcontext(prec=3):
        n = theory.one_nn_sample_size(1, 2000, 0.1)
    assert math.log10(n) == pytest.approx(theory.one_nn_log10_sample_size(1, 2000, 0.1), rel=1e-14)
    assert Decimal(n).adjusted() > 4300
    assert theory.one_nn_risk_bound(0, 1, 2000, n) == pytest.approx(0.1)
    assert theory.one_nn_sample_size(0, 10**6, 0.1) == 1
    assert theory.curse_sample_threshold(np.float32(9.9), np.int64(30)) == 10**30 // 2
    with pytest.raises(InputError, match="4,301,034 digits"):
        theory.one_nn_sample_size(1, 10**6, 0.1)
    with pytest.raises(InputError, match="301,030 digits"):
        theory.curse_sample_threshold(1, 10**6)


@pytest.mark.parametrize(("c", "d"), [(1, 1), (1, 2), (2, 1), (3, 4), (1, 60), (9, 400)])
def test_the_floor_is_a_quarter_or_more_up_to_the_threshold(c, d):
    n = theory.curse_sample_threshold(c, d)
    assert 0.25 <= theory.curse_risk_floor(c, d, n) < theory.curse_risk_floor(c, d, 0) == 0.5
    if d > 50:
        assert theory.curse_risk_floor(c, d, n) == pytest.approx(math.exp(-0.5) / 2)
    assert theory.curse_risk_floor(c, d, 10**1000) == 0


def test_the_floor_is_what_the_best_learner_gets_over_all_labelings():
    errors = [
        (labels[query] if query in sample else labels[sample[0]]) != labels[query]
        for labels in itertools.product([0, 1], repeat=4)
        for *sample, query in itertools.product(range(4), repeat=3)
    ]
    assert theory.curse_risk_floor(1, 2, 2) == pytest.approx(np.mean(errors))


@pytest.mark.parametrize("classes", [2, 3, 10])
def test_cover_and_hart_enclose_any_limit_and_invert_each_other(classes):
    for chances in np.random.default_rng(0).dirichlet([0.5] * classes, (100, 3)):
        best, limit = 1 - chances.max(axis=1).mean(), 1 - (chances**2).sum(axis=1).mean()
        assert theory.cover_hart_lower(limit, classes) <= best <= limit
        assert limit <= theory.cover_hart_upper(best, classes)
    for best in (0, 1e-200, 0.3, 1 - 1 / classes):
        upper = theory.cover_hart_upper(best, classes)
        assert theory.cover_hart_lower(upper, classes) == pytest.approx(best, rel=1e-7, abs=0)


def test_the_sharp_bound_starts_at_cover_and_harts():
    at_zero = theory.one_nn_risk_given_distance(0.1, 5, 0, sharp=True)
    assert at_zero == pytest.approx(theory.cover_hart_upper(0.1))
    assert at_zero == pytest.approx(theory.label_disagreement(0.1, 0.1))
    assert theory.label_disagreement(0.9, 0.6) == pytest.approx(2 * 0.9 * 0.1 + 0.8 * 0.3)
    plain, sharp = (theory.one_nn_risk_bound(0.1, 2, 3, 50, sharp=each) for each in (False, True))
    assert plain - sharp == pytest.approx(0.02)


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_the_limit_of_k_neighbors_counts_every_vote(k):
    outcomes = np.array(list(itertools.product([0, 1], repeat=k + 1)))
    wrong = (outcomes[:, 1:].sum(axis=1) >= k / 2) != outcomes[:, 0]
    assert theory.knn_limit(0.3, k) == pytest.approx(np.where(outcomes, 0.3, 0.7).prod(1) @ wrong)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -1, True, "1", None])
@pytest.mark.parametrize(
    ("function", "good"),
    [
        (theory.missing_mass_bound, (5, 5)),
        (theory.nn_distance_bound, (2, 5, "root")),
        (theory.one_nn_risk_bound, (0.1, 1, 2, 5)),
        (theory.one_nn_sample_size, (1, 2, 0.1)),
        (theory.curse_sample_threshold, (1, 2)),
        (theory.curse_risk_floor, (1, 2, 5)),
        (theory.cover_hart_lower, (0.1, 2)),
        (theory.cover_hart_upper, (0.1, 2)),
        (theory.knn_limit, (0.1, 3)),
        (theory.label_noise_bayes_error, (0.1, 0.1, 2)),
    ],
)
def test_each_argument_is_checked(function, good, bad):
    for place in range(len(good)):
        with pytest.raises(InputError):
            function(*good[:place], bad, *good[place + 1 :])


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (theory.missing_mass, ([0.5, 1.5], 3)),
        (theory.missing_mass, ([], 3)),
        (theory.nn_distance_bound, (2.5, 10)),
        (theory.nn_distance_bound, (2, 10, "line")),
        (theory.one_nn_risk_bound, (0.6, 1, 2, 10)),
        (theory.one_nn_sample_size, (1, 2, 0)),
        (theory.curse_sample_threshold, (0.9, 2)),
        (theory.cover_hart_upper, (0.7, 3)),
    ],
)
def test_arguments_outside_a_theorem_are_refused(function, arguments):
    with pytest.raises(InputError):
        function(*arguments)
