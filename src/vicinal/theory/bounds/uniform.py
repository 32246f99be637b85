"""The VC and Hoeffding inequalities, for hypotheses that were fixed before the rows were drawn."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, get_args

from vicinal.base.checks import MOST_ROWS, check_margin, check_probability, check_share, whole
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
    """Bound the probability that any hypothesis's sample error is off by more than `epsilon`.

    The bound is ``4 * m(2 * n) * exp(-epsilon**2 * n / 8)``, or 1 if that is less, where m is the
    growth function of a class that was fixed before the `n` independent rows were drawn.

    Parameters
    ----------
    vc_dimension : int, math.inf or a hypothesis class
        The class, or only its VC dimension d, up to 10^9. Above 100, the growth function's
        logarithm is a float, so the results are good to about 14 digits.
    growth : {"sauer", "polynomial"}, optional
        Bound the growth function by Sauer's sum or by N**d + 1. By default a class uses its own
        growth function, and a dimension uses Sauer's sum.

    Examples
    --------
    >>> round(vc_probability(30_000, 3, 0.1), 4)
    0.0075
    """
    n = whole("n", n)
    with solving.high_precision():
        exponent = Decimal(check_margin(epsilon)) ** 2 * n / 8
        return solving.as_probability(_log_vc_factor(n, vc_dimension, growth) - exponent, log)


def vc_epsilon(
    n: int,
    vc_dimension: float | HypothesisClass,
    delta: float,
    *,
    growth: GrowthBound | None = None,
    choices: int = 1,
) -> float:
    """Solve `vc_probability` for the margin, ``sqrt(8 / n * ln(4 * m(2 * n) * choices / delta))``.

    It is vacuous from 1 up. If the data chose the class, `choices` is the number of classes that it
    was chosen from. They must all have been fixed beforehand, and they share `delta` equally.

    >>> round(vc_epsilon(1000, 3, 0.1), 4)
    0.4445
    """
    n, delta = whole("n", n), check_probability("delta", delta)
    with solving.high_precision():
        log_factor = solving.log_count(whole("choices", choices, 1, math.inf)) - Decimal(delta).ln()
        return solving.rounded_up(
            (8 * (_log_vc_factor(n, vc_dimension, growth) + log_factor) / n).sqrt()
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

    It raises `InputError` if no number of rows will do, as with an infinite VC dimension.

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


def _log_vc_factor(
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


def hoeffding_probability(
    n: int, epsilon: float, hypotheses: int = 1, *, sides: int = 2, log: bool = False
) -> float:
    """Bound the probability that some hypothesis's sample error is off by more than `epsilon`.

    The bound is ``sides * hypotheses * exp(-2 * epsilon**2 * n)``, or 1 if that is less. It covers
    all the `hypotheses` at once, if they were fixed before the `n` independent rows were drawn and
    the loss lies in [0, 1]. With ``sides=1``, only a sample error that is too low counts.

    >>> round(hoeffding_probability(100, 0.1), 4)
    0.2707
    >>> round(hoeffding_probability(10**9, 0.1, log=True))
    -19999999
    """
    with solving.high_precision():
        exponent = 2 * Decimal(check_margin(epsilon)) ** 2 * whole("n", n)
        return solving.as_probability(_log_hoeffding_factor(hypotheses, sides) - exponent, log)


def hoeffding_epsilon(n: int, delta: float, hypotheses: int = 1, *, sides: int = 2) -> float:
    """Solve `hoeffding_probability` for the margin that is exceeded with probability `delta`.

    It is ``sqrt(ln(sides * hypotheses / delta) / (2 * n))``, which is vacuous from 1 up.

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

    >>> hoeffding_sample_size(0.05, 0.05, hypotheses=100)
    1659
    """
    with solving.high_precision():
        per_row = 2 * Decimal(check_margin(epsilon)) ** 2
        return solving.checked_sample_size(
            math.ceil(_needed_exponent(delta, hypotheses, sides) / per_row)
        )


def hoeffding_upper(mean: float, n: int, delta: float) -> float:
    """Bound an expected loss by ``mean + sqrt(ln(1 / delta) / (2 * n))``, or 1 if that is less.

    `mean` is the average of `n` losses in [0, 1]. They may depend on each other. The result then
    bounds the average of their expected values, each given the earlier losses (Azuma's inequality).

    >>> round(hoeffding_upper(0.1, 100, 0.05), 4)
    0.2224
    """
    return balanced_error_upper(mean, [n], delta)


def balanced_error_upper(mean: float, class_rows: Sequence[int], delta: float) -> float:
    """Bound the balanced error rate, given the `mean` of the C classes' error rates in a test.

    `class_rows` has each class's number of independent test rows. The bound is
    ``mean + sqrt(ln(1 / delta) * sum(1 / class_rows) / 2) / C``, or 1 if that is less.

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
    return (
        _log_hoeffding_factor(hypotheses, sides) - Decimal(check_probability("delta", delta)).ln()
    )


def _log_hoeffding_factor(hypotheses: int, sides: int) -> Decimal:
    """The logarithm of the number of events in the union bound."""
    return solving.log_count(
        whole("sides", sides, 1, 2) * whole("hypotheses", hypotheses, 1, math.inf)
    )
