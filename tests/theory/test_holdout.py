import pytest
from scipy.stats import binom

from vicinal import InputError
from vicinal.theory import clopper_pearson_upper, tolerance_rank, tolerance_sample_size


@pytest.mark.parametrize("delta", [0.05, 0.5, 1e-9])
@pytest.mark.parametrize(("errors", "n"), [(0, 5), (0, 30), (3, 30), (200, 2000), (7, 50_000)])
def test_upper_bound_makes_so_few_errors_exactly_as_rare_as_delta(errors, n, delta):
    bound = clopper_pearson_upper(errors, n, delta)
    assert binom.cdf(errors, n, bound) == pytest.approx(delta, rel=1e-6)


def test_all_wrong_bounds_nothing():
    assert clopper_pearson_upper(9, 9, 0.05) == 1


@pytest.mark.parametrize("arguments", [(-1, 5, 0.05), (6, 5, 0.05), (0, 0, 0.05), (1, 5, 1.0)])
def test_impossible_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        clopper_pearson_upper(*arguments)


@pytest.mark.parametrize("n", [29, 30, 100, 4001])
def test_tolerance_rank_is_the_least_that_works(n):
    rank = tolerance_rank(n, 0.9, 0.05)
    assert binom.cdf(rank - 2, n, 0.9) < 0.95 <= binom.cdf(rank - 1, n, 0.9)


@pytest.mark.parametrize(("coverage", "delta"), [(0.9, 0.05), (0.9, 0.01), (0.99, 0.2)])
def test_tolerance_sample_size_is_where_a_rank_first_exists(coverage, delta):
    n = tolerance_sample_size(coverage, delta)
    assert tolerance_rank(n, coverage, delta) == n
    assert tolerance_rank(n - 1, coverage, delta) is None


def test_a_trillion_rows_are_bounded():
    assert 10**12 * clopper_pearson_upper(0, 10**12, 0.05) == pytest.approx(2.995732273)
    margin = clopper_pearson_upper(10**11, 10**12, 0.05) - 0.1
    assert margin == pytest.approx(1.644854 * 0.3e-6, rel=1e-4)


def test_a_tolerance_rank_reads_its_count_as_the_other_bounds_do():
    assert (tolerance_rank(1e2, 0.9, 0.05), tolerance_rank(0, 0.9, 0.05)) == (96, None)
    with pytest.raises(InputError, match="whole number"):
        tolerance_rank(2.5, 0.9, 0.05)
