"""Sauer's bound B(N, k): the most dichotomies on N points that shatter no k of them."""

import math

import numpy as np
from scipy.special import erfcx

from vicinal.base.checks import whole
from vicinal.base.errors import InputError

_LN2 = math.log(2)
_MOST_BITS = 10**8
_MOST_BIT_STEPS = 2 * 10**10
_MOST_ADDITIONS = 10**7
_FEW_TERMS = 64
_MANY_TERMS = 1 << 16
MOST_POINTS = 10**300


def sauer_bound(n: int, break_point: int) -> int:
    """Count the most dichotomies on `n` points of a class that never shatters `break_point` points.

    That is B(N, k), the exact sum of binom(n, i) over i < `break_point`. A sum that would take more
    than seconds is refused; `log_sauer_bound` has no such limit.

    >>> sauer_bound(3, 2), sauer_bound(100, 4)
    (4, 166751)
    """
    n, k = checked_points(n), checked_break_point(break_point)
    terms = max(0, min(k, n + 1 - k))
    bits = log_sauer_bound(n, k) / _LN2
    if bits > _MOST_BITS or terms * bits > _MOST_BIT_STEPS:
        raise InputError(
            f"This count has about {bits * math.log10(2):.3g} digits, too many to work out. "
            "Ask for its logarithm, with log_sauer_bound or log_growth."
        )
    return _binomial_sum(n, k) if terms == k else (1 << n) - _binomial_sum(n, terms)


def log_sauer_bound(n: int, break_point: int) -> float:
    """Take the natural logarithm of `sauer_bound`, to about 14 digits, at any size.

    >>> round(log_sauer_bound(10**12, 10**6))
    14815488
    """
    n, k = checked_points(n), checked_break_point(break_point)
    if k > n:
        return n * _LN2
    if 2 * k <= n + 1:
        return _log_lower_sum(n, k - 1)
    # By symmetry, the terms left out are a lower sum too, and at most half of the whole.
    log_share = min(_log_lower_sum(n, n - k) - n * _LN2, -_LN2)
    return n * _LN2 + math.log1p(-math.exp(log_share))


def sauer_recursion(n: int, break_point: int) -> int:
    """Find `sauer_bound` from B(N, k) = B(N-1, k) + B(N-1, k-1), with B(N, 1) = B(0, k) = 1.

    >>> [sauer_recursion(n, 3) for n in range(1, 7)]
    [2, 4, 7, 11, 16, 22]
    """
    n, k = checked_points(n), checked_break_point(break_point)
    k = min(k, n + 1)
    if n * k > _MOST_ADDITIONS:
        raise InputError(
            f"The recursion would take {n * k:,} additions, and the limit is "
            f"{_MOST_ADDITIONS:,}. Use sauer_bound, which gives the same number."
        )
    row = [1] * k
    for _ in range(n):
        row[1:] = map(int.__add__, row[1:], row[:-1])
    return row[-1]


def log_polynomial_bounds(n: int, vc_dimension: int) -> tuple[float, float | None]:
    """Give ln(N^d + 1) and ln((eN/d)^d), for two polynomials that lie above Sauer's sum.

    N is `n` and d is `vc_dimension`. The second is a bound only if N >= d >= 1, and otherwise None.

    >>> [round(math.exp(each)) for each in log_polynomial_bounds(100, 3)]
    [1000001, 743909]
    """
    n, d = checked_points(n, 1), whole("vc_dimension", vc_dimension, 0, MOST_POINTS)
    power = d * math.log(n)
    scaled = d * (1 + math.log(n / d)) if n >= d >= 1 else None
    return power + math.log1p(math.exp(-power)), scaled


def checked_points(n: object, fewest: int = 0) -> int:
    return whole("n", n, fewest, MOST_POINTS)


def checked_break_point(k: object) -> int:
    return whole("break_point", k, 1, MOST_POINTS)


def _binomial_sum(n: int, terms: int) -> int:
    total, term = 0, 1
    for i in range(terms):
        total += term
        term = term * (n - i) // (i + 1)
    return total


def _log_lower_sum(n: int, d: int) -> float:
    """ln of the sum of binom(n, i) over i <= d, for d < n/2, as its last term times a factor."""
    if d < _FEW_TERMS:
        return math.log(_binomial_sum(n, d + 1))
    # Going down from the last term, each is at most d / (n - d + 1) of the one before.
    needed = min(d, 45 / math.log1p((n - 2 * d + 1) / d))
    steps = np.arange(math.ceil(min(needed, _MANY_TERMS)), dtype=float)
    shares = np.cumprod((float(d) - steps) / (float(n - d + 1) + steps))
    if needed <= _MANY_TERMS or shares[-1] < 1e-20:
        factor = 1 + shares.sum()
    else:
        # So n > 1e8 and d is near n/2, where the normal curve errs by less than a float shows.
        factor = 0.5 + math.sqrt(math.pi * n / 8) * erfcx((n - 2 * d) / math.sqrt(2 * n))
    return _log_binomial(n, d) + math.log(factor)


def _log_binomial(n: int, d: int) -> float:
    """Stirling's series, arranged so that nothing cancels as differences of lgamma would."""
    entropy = d * math.log(n / d) - (n - d) * math.log1p(-d / n)
    spread = math.log(2 * math.pi * d) + math.log1p(-d / n)
    rests = [x / 12 - x**3 / 360 + x**5 / 1260 for x in (1 / n, 1 / d, 1 / (n - d))]
    return entropy - spread / 2 + rests[0] - rests[1] - rests[2]
