"""Bounds for a model that was frozen before it met its independent test rows."""

import math
from bisect import bisect_left

from scipy.special import betainc, betainccinv

from vicinal.base.errors import InputError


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
    check_probability("delta", delta)
    if n < 1 or not 0 <= errors <= n:
        raise InputError(f"Need n >= 1 and 0 <= errors <= n, not errors={errors} and n={n}.")
    return 1.0 if errors == n else float(betainccinv(errors + 1, n - errors, delta))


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


def check_probability(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, not {value}.")
