"""The VC inequality, for a class of hypotheses fixed before the rows were drawn.

    P(some hypothesis has |E_in - E_out| > epsilon) <= 4 m(2n) exp(-epsilon^2 n / 8)

The rows are independent, and m is the class's growth function or any bound on it.
"""

import math
from decimal import Decimal
from typing import Literal, get_args

from vicinal.base.checks import MOST_ROWS, check_margin, check_probability, whole
from vicinal.base.errors import InputError
from vicinal.theory.bounds import solving
from vicinal.theory.classes.base import HypothesisClass
from vicinal.theory.classes.counting import log_sauer_bound, sauer_bound
from vicinal.theory.classes.points import MOST_DIMENSION

GrowthBound = Literal["sauer", "polynomial"]

# Up to here the exact count is quick. Above, its logarithm is a float.
_MOST_COUNTED_DIMENSION = 100


def vc_probability(
    n: int,
    vc_dimension: float | HypothesisClass,
    epsilon: float,
    *,
    growth: GrowthBound | None = None,
    log: bool = False,
) -> float:
    """Bound the chance that some hypothesis's sample error misses its true error by `epsilon`.

    Parameters
    ----------
    n : int
        The number of independent rows.
    vc_dimension : int, math.inf or a hypothesis class
        The class, or only its VC dimension d.
    epsilon : float
        The margin.
    growth : {"sauer", "polynomial"}, optional
        Bound the growth function by Sauer's sum or by N**d + 1. By default a class uses its own
        growth function, and a dimension uses Sauer's sum.
    log : bool, default=False
        Give the formula's natural logarithm, which neither underflows nor stops at 1.

    Returns
    -------
    float
        ``4 * m(2 * n) * exp(-epsilon**2 * n / 8)``, or 1 if that is less.

    Examples
    --------
    >>> round(vc_probability(30_000, 3, 0.1), 4)
    0.0075
    """
    n = whole("n", n)
    with solving.high_precision():
        exponent = Decimal(check_margin(epsilon)) ** 2 * n / 8
        return solving.as_probability(_log_events(n, vc_dimension, growth) - exponent, log)


def vc_epsilon(
    n: int,
    vc_dimension: float | HypothesisClass,
    delta: float,
    *,
    growth: GrowthBound | None = None,
    choices: int = 1,
) -> float:
    """Give the margin that no hypothesis's gap exceeds, except with a chance of `delta`.

    Parameters
    ----------
    n, vc_dimension, growth
        As for `vc_probability`.
    delta : float
        The most chance, over the draw of the rows, that the margin is exceeded.
    choices : int, default=1
        If the data chose the class, the number of classes that it was chosen from. They must all
        have been fixed beforehand, and they share `delta` equally.

    Returns
    -------
    float
        ``sqrt(8 / n * ln(4 * m(2 * n) * choices / delta))``. From 1 up it is vacuous.

    Examples
    --------
    >>> round(vc_epsilon(1000, 3, 0.1), 4)
    0.4445
    """
    n, delta = whole("n", n), check_probability("delta", delta)
    with solving.high_precision():
        log_factor = solving.log_count(whole("choices", choices, 1, math.inf)) - Decimal(delta).ln()
        return solving.rounded_up(
            (8 * (_log_events(n, vc_dimension, growth) + log_factor) / n).sqrt()
        )


def vc_sample_size(
    vc_dimension: float | HypothesisClass,
    epsilon: float,
    delta: float,
    *,
    growth: GrowthBound | None = None,
    choices: int = 1,
) -> int:
    """Count the fewest rows for which `vc_epsilon` is at most `epsilon`.

    Parameters
    ----------
    vc_dimension, epsilon, delta, growth, choices
        As for `vc_probability` and `vc_epsilon`.

    Returns
    -------
    int

    Raises
    ------
    InputError
        If no number of rows will do, as with an infinite VC dimension.

    Examples
    --------
    >>> vc_sample_size(3, 0.1, 0.1), vc_sample_size(3, 0.1, 0.1, growth="polynomial")
    (27735, 29300)
    """
    epsilon = check_margin(epsilon)
    # m(N) ** (1 / N) never rises (the Loomis-Whitney inequality), so the margin only falls.
    n = solving.least_that_works(
        lambda n: vc_epsilon(n, vc_dimension, delta, growth=growth, choices=choices) <= epsilon,
        MOST_ROWS,
    )
    if n is None and dimension_of(vc_dimension) == math.inf:
        raise InputError(
            "With an infinite or unknown VC dimension, the bound is vacuous for any number of "
            "rows, so there is no sample size. Choose a class with a known break point."
        )
    return solving.checked_sample_size(n)


def growth_name(
    n: int, vc_dimension: float | HypothesisClass, growth: GrowthBound | None = None
) -> str:
    """Say what stands for the growth function in the bound for `n` rows."""
    if isinstance(vc_dimension, HypothesisClass) and growth is None:
        exact = vc_dimension.growth_is_exact(2 * n)
        return "the exact growth function" if exact else "the class's own bound on its growth"
    if dimension_of(vc_dimension) == math.inf:
        return "2^N"
    return "N^d + 1" if growth == "polynomial" else "Sauer's sum"


def dimension_of(vc_dimension: float | HypothesisClass) -> float:
    """Give the VC dimension. One that is not known may be infinite."""
    if isinstance(vc_dimension, HypothesisClass):
        return math.inf if vc_dimension.vc_dimension is None else vc_dimension.vc_dimension
    if isinstance(vc_dimension, float) and vc_dimension == math.inf:
        return math.inf
    return whole("The VC dimension", vc_dimension, 0, MOST_DIMENSION)


def _log_events(
    n: int, vc_dimension: float | HypothesisClass, growth: GrowthBound | None
) -> Decimal:
    return Decimal(4).ln() + _log_growth(2 * n, vc_dimension, growth)


def _log_growth(n: int, source: float | HypothesisClass, growth: GrowthBound | None) -> Decimal:
    if growth not in (None, *get_args(GrowthBound)):
        raise InputError(f"The growth bound must be sauer or polynomial, not {growth!r}.")
    dimension = dimension_of(source)
    counted = dimension <= _MOST_COUNTED_DIMENSION
    if isinstance(source, HypothesisClass) and growth is None:
        return solving.log_count(source.growth(n)) if counted else Decimal(source.log_growth(n))
    if dimension == math.inf:
        return n * Decimal(2).ln()
    d = int(dimension)
    if growth == "polynomial":
        power = d * Decimal(n).ln()
        return power + (1 + (-power).exp()).ln()
    return (
        solving.log_count(sauer_bound(n, d + 1)) if counted else Decimal(log_sauer_bound(n, d + 1))
    )
