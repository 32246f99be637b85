"""Chernoff's bound in its relative-entropy (KL) form, for the mean of losses between 0 and 1.

    P(the mean of n losses is q or less) <= exp(-n kl(q, p)), if their expected value is p > q

It also gives a tolerance bound for errors that may depend on those before them. For a fixed
threshold, let p be the average of each error's chance of exceeding it, given the earlier errors.
Chernoff's argument needs no independence: p is above a fixed p0, while the share q that do exceed
has n * kl(q, p0) >= ln(1 / delta), with a chance of at most delta. The threshold is chosen after
the test, so delta is divided among all numbers of 8 significant bits.
"""

import math
from bisect import bisect_left
from decimal import Decimal
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from vicinal.base.checks import check_probability, check_share, whole
from vicinal.base.errors import InputError
from vicinal.theory.bounds import solving

_HALVINGS = 60
_BITS = 8
_EXPONENTS = 2100  # Of float64, subnormal numbers included.
_THRESHOLDS = _EXPONENTS << (_BITS - 1)


def kl_upper(mean: float, n: int, delta: float) -> float:
    """Bound an expected loss from above, given the `mean` of `n` independent losses in [0, 1].

    Parameters
    ----------
    mean : float
    n : int
    delta : float
        The most chance, over the draw of the losses, that the expected loss exceeds the bound.

    Returns
    -------
    float
        The largest p with ``n * kl(mean, p) <= ln(1 / delta)``.

    Examples
    --------
    >>> round(kl_upper(0.1, 100, 0.05), 4)
    0.1888
    """
    return _upper(check_share("mean", mean), whole("n", n), check_probability("delta", delta))


def kl_probability(mean: float, n: int, bound: float, *, log: bool = False) -> float:
    """Give the delta at which `kl_upper` equals `bound`.

    Parameters
    ----------
    mean, n
        As for `kl_upper`.
    bound : float
        An expected loss.
    log : bool, default=False
        Give the natural logarithm, which does not underflow.

    Returns
    -------
    float
        ``exp(-n * kl(mean, bound))``: the most chance of so low a mean, if the expected loss is
        `bound` or more. It is 1 unless `bound` is above `mean`.

    Examples
    --------
    >>> round(kl_probability(0.1, 100, 0.2), 4)
    0.0255
    """
    mean, n, bound = check_share("mean", mean), whole("n", n), check_share("bound", bound)
    with solving.high_precision():
        divergence = precise_kl(Decimal(mean), Decimal(bound)) if bound > mean else Decimal(0)
        return solving.as_probability(0 - n * divergence, log)


def kl_sample_size(mean: float, bound: float, delta: float) -> int:
    """Count the fewest losses with this `mean` for which `kl_upper` is at most `bound`.

    Parameters
    ----------
    mean, bound, delta
        As for `kl_upper` and `kl_probability`.

    Returns
    -------
    int

    Examples
    --------
    >>> kl_sample_size(0.1, 0.12, 0.05)
    1503
    """
    mean, bound = check_above("mean", mean, bound)
    with solving.high_precision():
        needed = -Decimal(check_probability("delta", delta)).ln()
        divergence = precise_kl(Decimal(mean), Decimal(bound))
        return solving.checked_sample_size(
            max(1, math.ceil(needed / divergence)) if divergence > 0 else None
        )


def sequential_tolerance_bound(errors: ArrayLike, coverage: float, delta: float) -> float | None:
    """Find a size that the `errors` had an average chance of at least `coverage` to stay within.

    Parameters
    ----------
    errors : array-like
        Absolute errors, in any order. Each one's chance is taken given the earlier ones.
    coverage : float
    delta : float
        The most chance that the statement is false.

    Returns
    -------
    float or None
        None if there are fewer errors than `sequential_sample_size`.

    Examples
    --------
    >>> sequential_tolerance_bound(range(1000), 0.9, 0.05)
    948.0
    """
    ordered = np.sort(np.asarray(errors, np.float64))
    n, needed = len(ordered), _needed_exponent(coverage, delta)
    misses = range(math.floor(n * (1 - coverage)) + 1)
    too_many = bisect_left(misses, True, key=lambda m: n * kl(m / max(n, 1), 1 - coverage) < needed)
    if not too_many:
        return None
    fraction, exponent = np.frexp(ordered[n - too_many])
    with np.errstate(over="ignore"):
        return float(np.ldexp(np.ceil(np.ldexp(fraction, _BITS)), exponent - _BITS))


def sequential_sample_size(coverage: float, delta: float) -> int:
    """Count the fewest errors for which `sequential_tolerance_bound` has an answer.

    Parameters
    ----------
    coverage, delta : float

    Returns
    -------
    int

    Examples
    --------
    >>> sequential_sample_size(0.9, 0.05)
    148
    """
    return math.ceil(_needed_exponent(coverage, delta) / -math.log(coverage))


def kl(q: float, p: float) -> float:
    """The relative entropy of a coin with chance q from one with chance p."""
    return float(rel_entr(q, p) + rel_entr(1 - q, 1 - p))


def precise_kl(q: Decimal, p: Decimal) -> Decimal:
    """`kl` in decimals, for p above 0, since its two terms nearly cancel when p is near q."""
    if p == 1 and q < 1:
        return Decimal("Infinity")
    return sum((a * (a / b).ln() for a, b in ((q, p), (1 - q, 1 - p)) if a), Decimal(0))


def check_above(name: str, observed: float, bound: float) -> tuple[float, float]:
    """Check two shares. No sample size exists unless the bound is above the observed one."""
    observed, bound = check_share(name, observed), check_share("bound", bound)
    if bound <= observed:
        raise InputError(
            f"No number of rows bounds an observed {observed} by {bound}. Give a higher bound."
        )
    return observed, bound


@lru_cache(solving.CACHED_BOUNDS)
def _upper(mean: float, n: int, delta: float) -> float:
    low, high = mean, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if n * kl(mean, middle) <= -math.log(delta) else (low, middle)
    return _refined(high, mean, n, delta)


def _refined(bound: float, mean: float, n: int, delta: float) -> float:
    """Settle the last digits by Newton's steps. kl is convex, so each lands above the root."""

    def step(bound: float) -> float:
        q, p = Decimal(mean), Decimal(bound)
        excess = precise_kl(q, p) - allowed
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
