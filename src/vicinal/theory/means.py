"""Bounds on the mean of losses between 0 and 1, such as each group's share of wrong answers."""

import math
from collections.abc import Sequence

from scipy.special import rel_entr

from vicinal.base.errors import InputError
from vicinal.theory.holdout import check_probability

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
    _check(mean, n, delta)
    low, high = mean, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if n * kl(mean, middle) <= -math.log(delta) else (low, middle)
    return high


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
    _check(mean, min(class_rows, default=0), delta)
    spread = sum(1 / n for n in class_rows)
    return min(1.0, mean + math.sqrt(-math.log(delta) * spread / 2) / len(class_rows))


def kl(q: float, p: float) -> float:
    """The relative entropy of a coin with chance q from one with chance p."""
    return float(rel_entr(q, p) + rel_entr(1 - q, 1 - p))


def _check(mean: float, n: int, delta: float) -> None:
    check_probability("delta", delta)
    if n < 1 or not 0 <= mean <= 1:
        raise InputError(f"Need n >= 1 and 0 <= mean <= 1, not mean={mean} and n={n}.")
