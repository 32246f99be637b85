"""Exact binomial bounds for a model that was frozen before it met its independent test rows.

Clopper-Pearson bounds an error rate, and a tolerance rank bounds the size of most errors.
"""

import math
import struct
from bisect import bisect_left
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import numpy as np
from scipy.special import betainc, betaincc

from vicinal.base.checks import check_probability, check_share, whole
from vicinal.theory.bounds import solving
from vicinal.theory.bounds.kl import check_above, precise_kl

MOST_TEST_ROWS = 10**11
# The upper and lower bounds need no long sum or search over n, so they take more rows:
# any count that a float holds exactly.
_MOST_BOUNDED_ROWS = 10**15
_NEAR_UNDERFLOW = 1e-200


def clopper_pearson_upper(errors: int, n: int, delta: float) -> float:
    """Bound an error rate from above, given `errors` mistakes on `n` independent rows.

    Parameters
    ----------
    errors, n : int
        The number of mistakes, and of rows.
    delta : float
        The chance, over the draw of the rows, that the true rate exceeds the bound.

    Returns
    -------
    float
        The rate p at which P(Binomial(n, p) <= errors) equals `delta`.

    Examples
    --------
    >>> round(clopper_pearson_upper(10, 100, 0.05), 4)
    0.1637
    """
    errors, n = _checked_counts(errors, n, _MOST_BOUNDED_ROWS)
    return _upper(errors, n, check_probability("delta", delta))


def clopper_pearson_lower(errors: int, n: int, delta: float) -> float:
    """Bound an error rate from below. For an interval, give each end half of `delta`.

    Parameters
    ----------
    errors, n : int
        The number of mistakes, and of independent rows.
    delta : float
        The chance, over the draw of the rows, that the true rate is below the bound.

    Returns
    -------
    float
        The rate p at which P(Binomial(n, p) >= errors) equals `delta`.

    Examples
    --------
    >>> round(clopper_pearson_lower(10, 100, 0.05), 4)
    0.0553
    """
    errors, n = _checked_counts(errors, n, _MOST_BOUNDED_ROWS)
    delta = check_probability("delta", delta)
    if not errors:
        return 0.0
    return math.nextafter(_least_rate(lambda p: betainc(errors, n - errors + 1, p) > delta), 0)


def clopper_pearson_probability(errors: int, n: int, bound: float, *, log: bool = False) -> float:
    """Give the delta at which `clopper_pearson_upper` equals `bound`.

    Parameters
    ----------
    errors, n : int
        The number of mistakes, and of independent rows.
    bound : float
        An error rate.
    log : bool, default=False
        Give the natural logarithm, which does not underflow.

    Returns
    -------
    float
        P(Binomial(n, bound) <= errors): the most chance of so few mistakes, if the true rate is
        `bound` or more.

    Examples
    --------
    >>> round(clopper_pearson_probability(10, 100, 0.2), 4)
    0.0057
    """
    errors, n = _checked_counts(errors, n, MOST_TEST_ROWS)
    bound = check_share("bound", bound)
    chance = 1.0 if errors == n else _binomial_cdf(errors, n, bound)
    if chance > _NEAR_UNDERFLOW:
        return math.log(chance) if log else chance
    return solving.as_probability(_log_far_tail(errors, n, bound), log)


def clopper_pearson_sample_size(error_rate: float, bound: float, delta: float) -> int:
    """Count the fewest test rows on which `error_rate` would certify `bound`.

    Parameters
    ----------
    error_rate : float
        The share of mistakes that the test is to allow. Their number is rounded up, so a few more
        rows can allow one more mistake and just miss the bound.
    bound : float
        The error rate to certify.
    delta : float
        As for `clopper_pearson_upper`.

    Returns
    -------
    int
        The least n with ``clopper_pearson_upper(ceil(error_rate * n), n, delta) <= bound``.

    Examples
    --------
    >>> clopper_pearson_sample_size(0, 0.01, 0.05)
    299
    >>> clopper_pearson_sample_size(0.1, 0.12, 0.05)
    750
    """
    rate, bound = check_above("error_rate", error_rate, bound)
    delta = check_probability("delta", delta)
    if bound == 1:
        return 1

    def works(errors: float, n: int) -> bool:
        return errors < n and _binomial_cdf(errors, n, bound) <= delta

    # With fractions of a mistake the tail falls steadily, and rounding up only adds rows.
    n = _fewest_rows(lambda n: works(rate * n, n))
    n = max(1, n - 1 - n // 10**7)  # That search may overshoot by its rounding errors.
    errors, share = allowed_errors(rate, n), _least_rounding_to(rate)
    # Try only where the share of mistakes dips: before one is added, and as a right answer is.
    while errors and not works(errors, n := math.floor(errors / share)):
        errors = max(errors + 1, math.ceil(share * (n - errors + 1) / (1 - share)))
    return _fewest_rows(lambda n: works(errors, n))


def allowed_errors(rate: float, n: int) -> int:
    """Round `rate * n` up, ignoring the float's own rounding error: 10% of 30 rows is 3."""
    return math.ceil(_least_rounding_to(rate) * n) if rate else 0


def tolerance_rank(n: int, coverage: float, delta: float) -> int | None:
    """Find which of `n` sorted independent values is above a share `coverage` of new ones.

    Parameters
    ----------
    n : int
        The number of values.
    coverage : float
        The share of new values that must be at most the chosen one.
    delta : float
        The chance, over the draw of the values, that a smaller share is.

    Returns
    -------
    int or None
        The least rank r, counting from 1, with P(Binomial(n, coverage) >= r) <= `delta`.
        None if even the largest value will not do.

    Examples
    --------
    >>> tolerance_rank(100, 0.9, 0.05)
    96
    """
    check_probability("coverage", coverage)
    check_probability("delta", delta)
    n = whole("n", n, 0)
    ranks = range(1, n + 1)
    first = bisect_left(ranks, True, key=lambda r: betainc(r, n - r + 1, coverage) <= delta)
    return ranks[first] if first < n else None


def tolerance_sample_size(coverage: float, delta: float) -> int:
    """Count the fewest values for which `tolerance_rank` has an answer.

    Parameters
    ----------
    coverage, delta : float
        As for `tolerance_rank`.

    Returns
    -------
    int
        The least n with ``coverage ** n <= delta``.

    Examples
    --------
    >>> tolerance_sample_size(0.9, 0.05)
    29
    """
    check_probability("coverage", coverage)
    check_probability("delta", delta)
    return math.ceil(math.log(delta) / math.log(coverage))


def _checked_counts(errors: int, n: int, most: int) -> tuple[int, int]:
    n = whole("n", n, 1, most)
    return whole("errors", errors, 0, n), n


@lru_cache(solving.CACHED_BOUNDS)
def _upper(errors: int, n: int, delta: float) -> float:
    return 1.0 if errors == n else _least_rate(lambda p: _binomial_cdf(errors, n, p) <= delta)


def _binomial_cdf(errors: float, n: int, rate: float) -> float:
    return float(betaincc(errors + 1, n - errors, rate))


def _fewest_rows(works: Callable[[int], bool]) -> int:
    return solving.checked_sample_size(
        solving.least_that_works(works, MOST_TEST_ROWS), MOST_TEST_ROWS
    )


def _least_rate(works: Callable[[float], bool]) -> float:
    """Search the floats up to 1, which are ordered as their bits are.

    SciPy's own inverses go wrong: for 999 errors in 10**9 rows, one doubles the risk.
    """

    def rate(bits: int) -> float:
        return struct.unpack("d", struct.pack("q", bits))[0]

    (one,) = struct.unpack("q", struct.pack("d", 1.0))
    return rate(bisect_left(range(one), True, key=lambda bits: works(rate(bits))))


def _log_far_tail(errors: int, n: int, rate: float) -> Decimal:
    """Tilt the binomial until its mode is `errors`, and sum the terms relative to that one."""
    from scipy.stats import binom

    # Term j is below exp(-j^2 / (2 * errors)), so later ones do not count.
    fewer = np.arange(min(errors, 10 * math.isqrt(errors) + 50))
    ratios = (errors - fewer) / (n - errors + 1 + fewer) * ((1 - rate) / rate)
    with np.errstate(under="ignore"):
        factor = binom.pmf(errors, n, errors / n) * (1 + np.cumprod(ratios).sum())
    with solving.high_precision():
        return Decimal(factor).ln() - n * precise_kl(Decimal(errors) / n, Decimal(rate))


def _least_rounding_to(rate: float) -> Fraction:
    """The least number that rounds to this float."""
    return (Fraction(rate) + Fraction(math.nextafter(rate, 0))) / 2
