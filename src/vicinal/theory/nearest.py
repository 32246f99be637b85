"""How far the nearest of n rows is, and how much 1-NN errs for it.

The rows are independent and lie in the unit cube of d dimensions, under Euclidean distance. There
are two classes, and eta(x), the chance of class 1, changes by at most c for each unit of distance.
Every mean includes the draw of the training rows. No bound is clipped, so any may be vacuous.
"""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import xlog1py

from vicinal.base.checks import checked_dimension, checked_rows, number, whole
from vicinal.base.errors import InputError
from vicinal.theory.nearest_sizes import most_slices

DistanceForm = Literal["root", "floor", "grid", "line"]
_LOG_OF_MANY = 30  # Rounding so many slices to a whole number changes a bound by 1e-13 of itself.


def missing_mass(masses: ArrayLike, n: int) -> float:
    """Find the mean total probability of the sets that `n` independent rows all miss.

    Parameters
    ----------
    masses : array-like
        The probability of each set. The sets may overlap, and need not cover the space.
    n : int

    Returns
    -------
    float
        ``sum(masses * (1 - masses) ** n)``.

    Examples
    --------
    >>> missing_mass([0.5, 0.25, 0.25], 2)
    0.40625
    """
    shares = checked_masses(masses)
    return float(shares @ np.exp(xlog1py(float(whole("n", n, 0)), -shares)))


def missing_mass_bound(sets: int, n: int) -> float:
    """Bound `missing_mass` for any masses, from the number of sets alone.

    Parameters
    ----------
    sets, n : int

    Returns
    -------
    float
        ``sets / (e * n)``. It is nearly attained by n sets of equal mass.

    Examples
    --------
    >>> round(missing_mass_bound(10, 100), 4)
    0.0368
    """
    return whole("sets", sets) / checked_rows(n) / math.e


def nn_distance_bound(dimension: int, n: int, form: DistanceForm = "root") -> float:
    """Bound the mean distance from a new row to the nearest of `n`, for any law on the unit cube.

    Parameters
    ----------
    dimension, n : int
    form : {"root", "floor", "grid", "line"}, default="root"
        With t = (e n)^(1/(d+1)), "root" is 2 sqrt(d) / t, and the weaker "floor" is
        2 sqrt(d) / floor(t). Both come from cutting each axis into T slices, which gives
        sqrt(d) (1/T + T^d / (e n)); "grid" is that at the best T. "line" is 2 / (n + 1), and
        holds in one dimension only.

    Returns
    -------
    float
        Vacuous from sqrt(d) up, the cube's diameter.

    Examples
    --------
    >>> [round(nn_distance_bound(2, 100, form), 4) for form in ("floor", "root", "grid")]
    [0.4714, 0.4366, 0.4129]
    """
    dimension, n = checked_dimension(dimension), checked_rows(n)
    diameter, log_en = math.sqrt(dimension), 1 + math.log(n)
    log_t = log_en / (dimension + 1)
    if form == "floor" and log_t < _LOG_OF_MANY:
        return 2 * diameter / most_slices(dimension, n)
    if form in ("root", "floor"):
        return 2 * diameter * math.exp(-log_t)
    if form == "grid":
        return diameter * _best_grid(dimension, log_en)
    if form != "line":
        raise InputError(f"form must be root, floor, grid or line, not {form!r}.")
    if dimension > 1:
        raise InputError(f"The form 'line' holds in 1 dimension, not {dimension}. Use 'grid'.")
    return 2 / (n + 1)


def label_disagreement(a: float, b: float) -> float:
    """Find the chance that two independent labels differ: 1-NN's error at one row.

    Parameters
    ----------
    a, b : float
        The chance of class 1 at the row, and at its nearest neighbor.

    Returns
    -------
    float
        ``2 * a * (1 - a) + (2 * a - 1) * (a - b)``: the error with a neighbor at distance 0, and a
        term of at most ``abs(a - b)``.

    Examples
    --------
    >>> label_disagreement(0.25, 0.5)
    0.5
    """
    a, b = number("a", a, most=1), number("b", b, most=1)
    return a * (1 - b) + b * (1 - a)


def one_nn_risk_given_distance(
    bayes_error: float, lipschitz: float, distance: float, *, sharp: bool = False
) -> float:
    """Bound 1-NN's mean risk by the mean `distance` to the nearest row. This needs no cube.

    Parameters
    ----------
    bayes_error : float
        R*, from 0 to 1/2.
    lipschitz : float
        The constant c.
    distance : float
    sharp : bool, default=False
        Use 2 R* (1 - R*) in place of 2 R*. It holds under the same conditions.

    Returns
    -------
    float
        ``2 * bayes_error + lipschitz * distance``.

    Examples
    --------
    >>> one_nn_risk_given_distance(0.25, 1, 0.125, sharp=True)
    0.5
    """
    best = number("With two classes, bayes_error", bayes_error, most=0.5)
    limit = 2 * best * (1 - best) if sharp else 2 * best
    return limit + number("lipschitz", lipschitz) * number("distance", distance)


def one_nn_risk_bound(
    bayes_error: float, lipschitz: float, dimension: int, n: int, *, sharp: bool = False
) -> float:
    """Bound the mean risk of 1-NN on `n` rows in the unit cube.

    Parameters
    ----------
    bayes_error, lipschitz, sharp
        As for `one_nn_risk_given_distance`.
    dimension, n : int

    Returns
    -------
    float
        2 R* + 2 c sqrt(d) (e n)^(-1/(d+1)). Vacuous from 1 up.

    Examples
    --------
    >>> round(one_nn_risk_bound(0.05, 1, 2, 10_000), 4)
    0.1941
    >>> round(one_nn_risk_bound(0.05, 1, 10, 1_000_000), 4)
    1.7447
    """
    distance = nn_distance_bound(dimension, n)
    return one_nn_risk_given_distance(bayes_error, lipschitz, distance, sharp=sharp)


def checked_masses(masses: ArrayLike) -> NDArray[np.float64]:
    problem = InputError("masses must be a list of one or more probabilities, each from 0 to 1.")
    try:
        shares = np.array(masses, np.float64)
    except (TypeError, ValueError):
        raise problem from None
    if shares.ndim != 1 or not shares.size or not ((shares >= 0) & (shares <= 1)).all():
        raise problem
    return shares


def _best_grid(dimension: int, log_en: float) -> float:
    """The least 1/T + T^d / (e n). It is convex, so the best whole T is next to the best T."""
    log_best = (log_en - math.log(dimension)) / (dimension + 1)
    logs = [log_best]
    if log_best < _LOG_OF_MANY:
        below = max(1, math.floor(math.exp(log_best)))
        logs = [math.log(below), math.log(below + 1)]
    return math.exp(min(np.logaddexp(-log, dimension * log - log_en) for log in logs))
