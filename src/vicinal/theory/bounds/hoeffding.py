"""Hoeffding's inequality with a union bound, for hypotheses fixed before the rows were drawn.

    P(some hypothesis has |E_in - E_out| > epsilon) <= 2 M exp(-2 epsilon^2 n)

The rows are independent, and the loss lies in [0, 1]. One side drops the factor 2.
"""

import math
from collections.abc import Sequence
from decimal import Decimal

from vicinal.base.checks import check_margin, check_probability, check_share, whole
from vicinal.base.errors import InputError
from vicinal.theory.bounds import solving


def hoeffding_probability(
    n: int, epsilon: float, hypotheses: int = 1, *, sides: int = 2, log: bool = False
) -> float:
    """Bound the chance that some hypothesis's sample error misses its true error by `epsilon`.

    Parameters
    ----------
    n : int
        The number of independent rows.
    epsilon : float
        The margin.
    hypotheses : int, default=1
        How many were fixed before the rows were drawn. The bound covers all of them at once.
    sides : {1, 2}, default=2
        With 1, only a sample error that is too low counts as a miss.
    log : bool, default=False
        Give the formula's natural logarithm, which neither underflows nor stops at 1.

    Returns
    -------
    float
        ``sides * hypotheses * exp(-2 * epsilon**2 * n)``, or 1 if that is less.

    Examples
    --------
    >>> round(hoeffding_probability(100, 0.1), 4)
    0.2707
    >>> round(hoeffding_probability(10**9, 0.1, log=True))
    -19999999
    """
    with solving.high_precision():
        exponent = 2 * Decimal(check_margin(epsilon)) ** 2 * whole("n", n)
        return solving.as_probability(_log_events(hypotheses, sides) - exponent, log)


def hoeffding_epsilon(n: int, delta: float, hypotheses: int = 1, *, sides: int = 2) -> float:
    """Give the margin that no hypothesis's gap exceeds, except with a chance of `delta`.

    Parameters
    ----------
    n, hypotheses, sides
        As for `hoeffding_probability`.
    delta : float
        The most chance, over the draw of the rows, that the margin is exceeded.

    Returns
    -------
    float
        ``sqrt(ln(sides * hypotheses / delta) / (2 * n))``. From 1 up it is vacuous.

    Examples
    --------
    >>> round(hoeffding_epsilon(1000, 0.05, hypotheses=100), 4)
    0.0644
    """
    with solving.high_precision():
        return solving.rounded_up(
            (_needed_exponent(delta, hypotheses, sides) / (2 * whole("n", n))).sqrt()
        )


def hoeffding_sample_size(
    epsilon: float, delta: float, hypotheses: int = 1, *, sides: int = 2
) -> int:
    """Count the fewest rows for which `hoeffding_epsilon` is at most `epsilon`.

    Parameters
    ----------
    epsilon, delta, hypotheses, sides
        As for `hoeffding_probability` and `hoeffding_epsilon`.

    Returns
    -------
    int

    Examples
    --------
    >>> hoeffding_sample_size(0.05, 0.05, hypotheses=100)
    1659
    """
    with solving.high_precision():
        per_row = 2 * Decimal(check_margin(epsilon)) ** 2
        return solving.checked_sample_size(
            math.ceil(_needed_exponent(delta, hypotheses, sides) / per_row)
        )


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
    spread = sum(1 / solving.checked_row_count(n) for n in class_rows)
    if not len(class_rows):
        raise InputError("class_rows is empty. Give the number of test rows in each class.")
    return min(1.0, mean + math.sqrt(-math.log(delta) * spread / 2) / len(class_rows))


def _needed_exponent(delta: float, hypotheses: int, sides: int) -> Decimal:
    """The exponent 2 epsilon^2 n at which the bound equals `delta`."""
    return _log_events(hypotheses, sides) - Decimal(check_probability("delta", delta)).ln()


def _log_events(hypotheses: int, sides: int) -> Decimal:
    """The logarithm of the number of events in the union bound."""
    return solving.log_count(
        whole("sides", sides, 1, 2) * whole("hypotheses", hypotheses, 1, math.inf)
    )
