"""Bounds for a model that was fixed before its test: exact binomial ones, and the KL bound.

The latter is Chernoff's bound in its relative-entropy form, for losses between 0 and 1:

    P(the mean of n losses is q or less) <= exp(-n kl(q, p)), if their expected value is p > q

It also gives a tolerance bound for errors that may depend on those before them. For a fixed
threshold, let p be the average of each error's chance of exceeding it, given the earlier errors.
Chernoff's argument needs no independence: p is above a fixed p0, while the share q that do exceed
has n * kl(q, p0) >= ln(1 / delta), with a chance of at most delta. The threshold is chosen after
the test, so delta is divided among all numbers of 8 significant bits.
"""

import math
import struct
from bisect import bisect_left
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, betaincc, rel_entr

from vicinal.base.checks import check_probability, check_share, whole
from vicinal.base.errors import InputError
from vicinal.theory.bounds import solving

MOST_TEST_ROWS = 10**11
# The upper and lower bounds need no long sum or search over n, so they take more rows:
# any count that a float holds exactly.
_MOST_BOUNDED_ROWS = 10**15
_NEAR_UNDERFLOW = 1e-200
_HALVINGS = 60
_BITS = 8
_EXPONENTS = 2100  # Of float64, subnormal numbers included.
_THRESHOLDS = _EXPONENTS << (_BITS - 1)


def clopper_pearson_upper(errors: int, n: int, delta: float) -> float:
    """Bound a fixed model's error rate from above, given its `errors` on `n` independent rows.

    The bound is the rate p at which P(Binomial(n, p) <= errors) equals `delta`. `n` is up to 10^15.

    >>> round(clopper_pearson_upper(10, 100, 0.05), 4)
    0.1637
    """
    errors, n = _checked_counts(errors, n, _MOST_BOUNDED_ROWS)
    return _binomial_upper(errors, n, check_probability("delta", delta))


def clopper_pearson_lower(errors: int, n: int, delta: float) -> float:
    """Bound the error rate from below, by the p at which P(Binomial(n, p) >= errors) is `delta`.

    For a two-sided interval, give this and `clopper_pearson_upper` half of `delta` each.

    >>> round(clopper_pearson_lower(10, 100, 0.05), 4)
    0.0553
    """
    errors, n = _checked_counts(errors, n, _MOST_BOUNDED_ROWS)
    delta = check_probability("delta", delta)
    if not errors:
        return 0.0
    return math.nextafter(_least_rate(lambda p: betainc(errors, n - errors + 1, p) > delta), 0)


def clopper_pearson_probability(errors: int, n: int, bound: float, *, log: bool = False) -> float:
    """Give the delta at which `clopper_pearson_upper` equals `bound`, for `n` up to 10^11.

    That is P(Binomial(n, bound) <= errors), which bounds the probability of so few errors if the
    true rate is `bound` or more.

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
    """Count the fewest test rows, up to 10^11, on which an `error_rate` would certify `bound`.

    That is the least n with ``clopper_pearson_upper(ceil(error_rate * n), n, delta) <= bound``.
    The number of errors is rounded up, so a few more rows can add one and just miss the bound.

    >>> clopper_pearson_sample_size(0, 0.01, 0.05)
    299
    >>> clopper_pearson_sample_size(0.1, 0.12, 0.05)
    750
    """
    rate, bound = _check_above("error_rate", error_rate, bound)
    delta = check_probability("delta", delta)
    if bound == 1:
        return 1

    def works(errors: float, n: int) -> bool:
        return errors < n and _binomial_cdf(errors, n, bound) <= delta

    # With a fractional number of errors the tail is monotone in n. Rounding up only adds rows.
    n = _fewest_rows(lambda n: works(rate * n, n))
    n = max(1, n - 1 - n // 10**7)  # That search may overshoot by its rounding errors.
    errors, share = allowed_errors(rate, n), _least_rounding_to(rate)
    # Try only the n where the error rate dips: just before an error is added, and just after a
    # correct answer is.
    while errors and not works(errors, n := math.floor(errors / share)):
        errors = max(errors + 1, math.ceil(share * (n - errors + 1) / (1 - share)))
    return _fewest_rows(lambda n: works(errors, n))


def allowed_errors(rate: float, n: int) -> int:
    """Round `rate * n` up, ignoring the float's own rounding error: 10% of 30 rows is 3."""
    return math.ceil(_least_rounding_to(rate) * n) if rate else 0


def tolerance_rank(n: int, coverage: float, delta: float) -> int | None:
    """Find which of `n` sorted independent values is at least a share `coverage` of new ones.

    That is the least rank r, counting from 1, with P(Binomial(n, coverage) >= r) <= `delta`. It is
    None if even the largest value will not do.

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
    """Count the fewest values for which `tolerance_rank` has an answer: ``coverage**n <= delta``.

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
def _binomial_upper(errors: int, n: int, delta: float) -> float:
    return 1.0 if errors == n else _least_rate(lambda p: _binomial_cdf(errors, n, p) <= delta)


def _binomial_cdf(errors: float, n: int, rate: float) -> float:
    return float(betaincc(errors + 1, n - errors, rate))


def _fewest_rows(works: Callable[[int], bool]) -> int:
    return solving.checked_sample_size(
        solving.least_that_works(works, MOST_TEST_ROWS), MOST_TEST_ROWS
    )


def _least_rate(works: Callable[[float], bool]) -> float:
    """Search the floats up to 1, which are ordered as their bits are.

    SciPy's own inverses go wrong: for 999 errors in 10**9 rows, one doubles delta.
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
        return Decimal(factor).ln() - n * _precise_kl(Decimal(errors) / n, Decimal(rate))


def _least_rounding_to(rate: float) -> Fraction:
    """The least number that rounds to this float."""
    return (Fraction(rate) + Fraction(math.nextafter(rate, 0))) / 2


def kl_upper(mean: float, n: int, delta: float) -> float:
    """Bound an expected loss from above, given the `mean` of `n` independent losses in [0, 1].

    The bound is the largest p with ``n * kl(mean, p) <= ln(1 / delta)``, where kl is the relative
    entropy between two Bernoulli distributions. It is never looser than `hoeffding_upper`.

    >>> round(kl_upper(0.1, 100, 0.05), 4)
    0.1888
    """
    return _kl_upper(check_share("mean", mean), whole("n", n), check_probability("delta", delta))


def kl_probability(mean: float, n: int, bound: float, *, log: bool = False) -> float:
    """Give the delta at which `kl_upper` equals `bound`: ``exp(-n * kl(mean, bound))``.

    It bounds the probability of so low a mean if the expected loss is `bound` or more, and is 1
    unless `bound` is above `mean`.

    >>> round(kl_probability(0.1, 100, 0.2), 4)
    0.0255
    """
    mean, n, bound = check_share("mean", mean), whole("n", n), check_share("bound", bound)
    with solving.high_precision():
        divergence = _precise_kl(Decimal(mean), Decimal(bound)) if bound > mean else Decimal(0)
        return solving.as_probability(0 - n * divergence, log)


def kl_sample_size(mean: float, bound: float, delta: float) -> int:
    """Count the fewest losses with this `mean` for which `kl_upper` is at most `bound`.

    >>> kl_sample_size(0.1, 0.12, 0.05)
    1503
    """
    mean, bound = _check_above("mean", mean, bound)
    with solving.high_precision():
        needed = -Decimal(check_probability("delta", delta)).ln()
        divergence = _precise_kl(Decimal(mean), Decimal(bound))
        return solving.checked_sample_size(
            max(1, math.ceil(needed / divergence)) if divergence > 0 else None
        )


def sequential_tolerance_bound(errors: ArrayLike, coverage: float, delta: float) -> float | None:
    """Give a tolerance bound for absolute `errors` that may depend on the earlier ones.

    Take each error's probability of being within the bound, given the earlier errors. Except with
    probability `delta`, the average of these is at least `coverage`. The errors may be listed in
    any order. With fewer than `sequential_sample_size` of them, the result is None.

    >>> sequential_tolerance_bound(range(1000), 0.9, 0.05)
    948.0
    """
    ordered = np.sort(np.asarray(errors, np.float64))
    n, needed = len(ordered), _needed_exponent(coverage, delta)
    misses = range(math.floor(n * (1 - coverage)) + 1)
    too_many = bisect_left(
        misses, True, key=lambda m: n * _kl(m / max(n, 1), 1 - coverage) < needed
    )
    if not too_many:
        return None
    fraction, exponent = np.frexp(ordered[n - too_many])
    with np.errstate(over="ignore"):
        return float(np.ldexp(np.ceil(np.ldexp(fraction, _BITS)), exponent - _BITS))


def sequential_sample_size(coverage: float, delta: float) -> int:
    """Count the fewest errors for which `sequential_tolerance_bound` has an answer.

    >>> sequential_sample_size(0.9, 0.05)
    148
    """
    return math.ceil(_needed_exponent(coverage, delta) / -math.log(coverage))


def _kl(q: float, p: float) -> float:
    """The relative entropy of a coin with chance q from one with chance p."""
    return float(rel_entr(q, p) + rel_entr(1 - q, 1 - p))


def _precise_kl(q: Decimal, p: Decimal) -> Decimal:
    """`kl` in decimals, for p above 0, since its two terms nearly cancel when p is near q."""
    if p == 1 and q < 1:
        return Decimal("Infinity")
    return sum((a * (a / b).ln() for a, b in ((q, p), (1 - q, 1 - p)) if a), Decimal(0))


def _check_above(name: str, observed: float, bound: float) -> tuple[float, float]:
    """Check two shares. No sample size exists unless the bound is above the observed one."""
    observed, bound = check_share(name, observed), check_share("bound", bound)
    if bound <= observed:
        raise InputError(
            f"No number of rows bounds an observed {observed} by {bound}. Give a higher bound."
        )
    return observed, bound


@lru_cache(solving.CACHED_BOUNDS)
def _kl_upper(mean: float, n: int, delta: float) -> float:
    low, high = mean, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if n * _kl(mean, middle) <= -math.log(delta) else (low, middle)
    return _refined(high, mean, n, delta)


def _refined(bound: float, mean: float, n: int, delta: float) -> float:
    """Settle the last digits by Newton's steps. kl is convex, so each lands above the root."""

    def step(bound: float) -> float:
        q, p = Decimal(mean), Decimal(bound)
        excess = _precise_kl(q, p) - allowed
        return min(1.0, solving.rounded_up(p - excess * p * (1 - p) / (p - q)))

    if not mean < bound < 1:
        return bound
    with solving.high_precision():
        allowed = -Decimal(delta).ln() / n
        bound = step(bound)
        while bound < 1 and (closer := step(bound)) < bound:
            bound = closer
    return bound


def _needed_exponent(coverage: float, delta: float) -> float:
    """ln(1 / delta), after `delta` is divided among all the thresholds."""
    check_probability("coverage", coverage)
    check_probability("delta", delta)
    return math.log(_THRESHOLDS / delta)
