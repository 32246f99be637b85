"""A tolerance bound for errors that may depend on those before them.

For a fixed threshold, let p be the average of each error's chance of exceeding it, given the
earlier errors. Chernoff's argument needs no independence: p is above a fixed p0, while the share q
that do exceed has n * kl(q, p0) >= ln(1 / delta), with a chance of at most delta. The threshold is
chosen after the test, so delta is divided among all numbers of 8 significant bits.
"""

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike

from vicinal.base.checks import check_probability
from vicinal.theory.means import kl

_BITS = 8
_EXPONENTS = 2100  # Of float64, subnormal numbers included.
_THRESHOLDS = _EXPONENTS << (_BITS - 1)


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
    n, needed = len(ordered), _evidence(coverage, delta)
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
    return math.ceil(_evidence(coverage, delta) / -math.log(coverage))


def _evidence(coverage: float, delta: float) -> float:
    check_probability("coverage", coverage)
    check_probability("delta", delta)
    return math.log(_THRESHOLDS / delta)
