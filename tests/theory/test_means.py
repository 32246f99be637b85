import math

import numpy as np
import pytest
from scipy.stats import binom, entropy

from vicinal import InputError, theory


@pytest.mark.parametrize(("errors", "n"), [(0, 5), (0, 300), (3, 30), (200, 2000), (29, 30)])
def test_the_kl_bound_solves_its_equation_and_lies_between_the_others(errors, n):
    q = errors / n
    p = theory.kl_upper(q, n, 0.05)
    assert n * entropy([q, 1 - q], [p, 1 - p]) == pytest.approx(math.log(20))
    assert theory.clopper_pearson_upper(errors, n, 0.05) <= p + 1e-12
    assert p <= theory.hoeffding_upper(q, n, 0.05) <= 1


def test_the_balanced_bound_follows_its_formula():
    margin = math.sqrt(math.log(10) * (1 / 50 + 1 / 400 + 1 / 20) / 2) / 3
    assert theory.balanced_error_upper(0.2, [50, 400, 20], 0.1) == pytest.approx(0.2 + margin)


@pytest.mark.parametrize("bound", [theory.kl_upper, theory.hoeffding_upper])
@pytest.mark.parametrize("arguments", [(-0.1, 5, 0.05), (1.1, 5, 0.05), (0, 0, 0.05), (0, 5, 0)])
def test_impossible_arguments_are_refused(bound, arguments):
    with pytest.raises(InputError):
        bound(*arguments)


@pytest.mark.parametrize(("coverage", "delta"), [(0.9, 0.05), (0.8, 0.01), (0.99, 0.2)])
def test_the_sequential_sample_size_is_where_a_bound_first_exists(coverage, delta):
    n = theory.sequential_sample_size(coverage, delta)
    assert n - 1 <= theory.sequential_tolerance_bound(range(n), coverage, delta) <= 1.01 * n
    assert theory.sequential_tolerance_bound(range(n - 1), coverage, delta) is None


def test_bounds_for_ordered_rows_hold_where_each_error_feeds_the_next():
    rng, trials, n = np.random.default_rng(0), 500, 400
    # Row i is uniform below scales[i], which is large for long spells.
    scales, errors = np.ones((trials, n)), np.empty((trials, n))
    for i in range(n):
        errors[:, i] = rng.random(trials) * scales[:, i]
        if i + 1 < n:
            flips = errors[:, i] < 0.02 * scales[:, i]
            scales[:, i + 1] = np.where(flips, 4 - scales[:, i], scales[:, i])
    sizes = np.array([theory.sequential_tolerance_bound(each, 0.9, 0.05) for each in errors])
    within = np.minimum(sizes[:, None] / scales, 1).mean(axis=1)
    rates = [theory.hoeffding_upper(np.mean(each > 0.9), n, 0.05) for each in errors]
    too_low = (1 - 0.9 / scales).mean(axis=1) > rates
    assert max(np.sum(within < 0.9), too_low.sum()) <= binom.isf(0.001, trials, 0.05)
    assert np.median(within) < 0.99, "a bound must also say something"


@pytest.mark.parametrize("class_rows", [[], [3, 0], [3, math.nan]])
def test_each_class_needs_rows(class_rows):
    with pytest.raises(InputError):
        theory.balanced_error_upper(0.1, class_rows, 0.05)
