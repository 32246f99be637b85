"""How much nearest neighbors err: in the limit of unlimited rows, and then on n rows.

The bounds for n rows assume independent rows in the unit cube of d dimensions, under Euclidean
distance. There are two classes, and eta(x), the chance of class 1, changes by at most c for each
unit of distance. Every mean includes the draw of the training rows. No bound is clipped, so any
may be vacuous.
"""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc, xlog1py

from vicinal.base.checks import number, whole
from vicinal.base.errors import InputError
from vicinal.theory.bounds.nearest_sizes import most_slices
from vicinal.theory.bounds.solving import checked_row_count
from vicinal.theory.classes.points import checked_dimension

_MOST_COUNT = 10**15
DistanceForm = Literal["root", "floor", "grid", "line"]
_LOG_OF_MANY = 30  # Rounding so many slices to a whole number changes a bound by 1e-13 of itself.


def cover_hart_upper(bayes_error: float, n_classes: int = 2) -> float:
    """Bound the error that 1-NN approaches with unlimited rows (Cover and Hart, 1967).

    Parameters
    ----------
    bayes_error : float
        R*, from 0 to 1 - 1/C. It is the lower bound.
    n_classes : int, default=2

    Returns
    -------
    float
        ``R* * (2 - R* * C / (C - 1))``.

    Examples
    --------
    >>> round(cover_hart_upper(0.1, 2), 4), round(cover_hart_upper(0.1, 10), 4)
    (0.18, 0.1889)
    """
    best, guessing = _bayes_and_guessing_errors(bayes_error, n_classes)
    return best * (2 - best / guessing)


def cover_hart_lower(nn_error: float, n_classes: int = 2) -> float:
    """Bound the Bayes error from below, by the error that 1-NN approaches with unlimited rows.

    An error measured on finitely many rows is not that limit, and gives no bound.

    Parameters
    ----------
    nn_error : float
        An error above 1 - 1/C, that of guessing, counts as 1 - 1/C.
    n_classes : int, default=2

    Returns
    -------
    float
        The inverse of `cover_hart_upper`.

    Examples
    --------
    >>> round(cover_hart_lower(0.18, 2), 4)
    0.1
    """
    guessing = _guessing_error(n_classes)
    error = min(number("nn_error", nn_error, most=1), guessing)
    # Rearranged, because 1 - sqrt(1 - x) loses a small x.
    return error / (1 + math.sqrt(1 - error / guessing))


def knn_limit(eta: float, k: int) -> float:
    """Find the error that k-NN approaches with unlimited rows, where class 1 has the chance `eta`.

    Parameters
    ----------
    eta : float
    k : int
        Class 1 wins with at least k/2 votes, so an even k favors it.

    Returns
    -------
    float
        For an odd k, also the whole error on a rule whose labels flip with the chance `eta`.

    Examples
    --------
    >>> [round(knn_limit(0.1, k), 4) for k in (1, 3, 15)]
    [0.18, 0.1224, 0.1]
    """
    eta, k = number("eta", eta, most=1), whole("k", k, most=_MOST_COUNT)
    needed = (k + 1) // 2
    wins = float(betainc(needed, k - needed + 1, eta))
    return wins * (1 - eta) + (1 - wins) * eta


def label_noise_bayes_error(bayes_error: float, share: float, n_classes: int = 2) -> float:
    """Find the Bayes error after a `share` of the labels is redrawn evenly from all classes.

    Parameters
    ----------
    bayes_error, share : float
    n_classes : int, default=2

    Returns
    -------
    float
        ``R* + share * (1 - 1/C - R*)``.

    Examples
    --------
    >>> round(label_noise_bayes_error(0.1, 0.2, 10), 4)
    0.26
    """
    best, guessing = _bayes_and_guessing_errors(bayes_error, n_classes)
    return best + number("share", share, most=1) * (guessing - best)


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
    return whole("sets", sets) / checked_row_count(n) / math.e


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
    dimension, n = checked_dimension(dimension), checked_row_count(n)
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


def _guessing_error(n_classes: int) -> float:
    n_classes = whole("n_classes", n_classes, 2, _MOST_COUNT)
    return (n_classes - 1) / n_classes


def _bayes_and_guessing_errors(bayes_error: float, n_classes: int) -> tuple[float, float]:
    guessing = _guessing_error(n_classes)
    # 1 - 1/3 is a bit above 2/3 in floats.
    best = number(f"With {n_classes} classes, bayes_error", bayes_error, most=guessing + 1e-12)
    return min(best, guessing), guessing


def _best_grid(dimension: int, log_en: float) -> float:
    """The least 1/T + T^d / (e n). It is convex, so the best whole T is next to the best T."""
    log_best = (log_en - math.log(dimension)) / (dimension + 1)
    logs = [log_best]
    if log_best < _LOG_OF_MANY:
        below = max(1, math.floor(math.exp(log_best)))
        logs = [math.log(below), math.log(below + 1)]
    return math.exp(min(np.logaddexp(-log, dimension * log - log_en) for log in logs))
