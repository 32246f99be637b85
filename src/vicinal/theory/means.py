"""Bounds on the mean of losses between 0 and 1, such as each group's share of wrong answers."""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

from scipy.special import rel_entr

from vicinal.base.checks import check_probability, check_share, checked_rows, whole
from vicinal.base.errors import InputError
from vicinal.theory.solving import (
    REMEMBERED_BOUNDS,
    as_probability,
    precisely,
    rounded_up,
    within_limit,
)

_HALVINGS = 60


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
    return _upper(*_checked(mean, n, delta))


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
    with precisely():
        divergence = precise_kl(Decimal(mean), Decimal(bound)) if bound > mean else Decimal(0)
        return as_probability(0 - n * divergence, log)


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
    with precisely():
        evidence = -Decimal(check_probability("delta", delta)).ln()
        divergence = precise_kl(Decimal(mean), Decimal(bound))
        return within_limit(max(1, math.ceil(evidence / divergence)) if divergence > 0 else None)


def hoeffding_upper(mean: float, n: int, delta: float) -> float:
    """Add Hoeffding's one-sided margin to the `mean` of `n` losses in [0, 1].

    The losses may depend on each other. The result then bounds the average of their expected
    values, each given the losses before it (Azuma's inequality).

    Parameters
    ----------
    mean, n, delta
        As for `kl_upper`.

    Returns
    -------
    float
        ``mean + sqrt(ln(1 / delta) / (2 * n))``, or 1 if that is less.

    Examples
    --------
    >>> round(hoeffding_upper(0.1, 100, 0.05), 4)
    0.2224
    """
    return balanced_error_upper(mean, [n], delta)


def balanced_error_upper(mean: float, class_rows: Sequence[int], delta: float) -> float:
    """Bound the average of the classes' error rates, given the `mean` of those in a test.

    Parameters
    ----------
    mean, delta
        As for `kl_upper`.
    class_rows : sequence of int
        The number of test rows in each of the C classes.

    Returns
    -------
    float
        ``mean + sqrt(ln(1 / delta) * sum(1 / class_rows) / 2) / C``, or 1 if that is less.

    Examples
    --------
    >>> round(balanced_error_upper(0.1, [900, 100], 0.05), 4)
    0.1645
    """
    mean, delta = check_share("mean", mean), check_probability("delta", delta)
    spread = sum(1 / checked_rows(n) for n in class_rows)
    if not len(class_rows):
        raise InputError("class_rows is empty. Give the number of test rows in each class.")
    return min(1.0, mean + math.sqrt(-math.log(delta) * spread / 2) / len(class_rows))


def kl(q: float, p: float) -> float:
    """The relative entropy of a coin with chance q from one with chance p."""
    return float(rel_entr(q, p) + rel_entr(1 - q, 1 - p))


def precise_kl(q: Decimal, p: Decimal) -> Decimal:
    """`kl` for p above 0. Its two terms nearly cancel when p is near q."""
    if p == 1 and q < 1:
        return Decimal("Infinity")
    return sum((a * (a / b).ln() for a, b in ((q, p), (1 - q, 1 - p)) if a), Decimal(0))


def check_above(name: str, observed: float, bound: float) -> tuple[float, float]:
    observed, bound = check_share(name, observed), check_share("bound", bound)
    if bound <= observed:
        raise InputError(
            f"No number of rows bounds an observed {observed} by {bound}. Give a higher bound."
        )
    return observed, bound


@lru_cache(REMEMBERED_BOUNDS)
def _upper(mean: float, n: int, delta: float) -> float:
    low, high = mean, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if n * kl(mean, middle) <= -math.log(delta) else (low, middle)
    return _polished(high, mean, n, delta)


def _polished(bound: float, mean: float, n: int, delta: float) -> float:
    """Settle the last digits by Newton's steps. kl is convex, so each lands above the root."""

    def step(bound: float) -> float:
        q, p = Decimal(mean), Decimal(bound)
        excess = precise_kl(q, p) - allowed
        return min(1.0, rounded_up(p - excess * p * (1 - p) / (p - q)))

    if not mean < bound < 1:
        return bound
    with precisely():
        allowed = -Decimal(delta).ln() / n
        bound = step(bound)
        while bound < 1 and (closer := step(bound)) < bound:
            bound = closer
    return bound


def _checked(mean: float, n: int, delta: float) -> tuple[float, int, float]:
    return check_share("mean", mean), whole("n", n), check_probability("delta", delta)
