"""How much nearest neighbors err, and how many rows are enough for 1-NN or too few for anyone."""

import math
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from fractions import Fraction
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc, xlog1py

from vicinal.base.checks import check_margin, number, whole
from vicinal.base.errors import InputError
from vicinal.theory.bounds.solving import checked_row_count
from vicinal.theory.classes.points import checked_dimension

_MOST_COUNT = 10**15
DistanceForm = Literal["root", "floor", "grid", "line"]
_LOG_OF_MANY_SLICES = 30  # Rounding so many to a whole number changes a bound by 1e-13 of itself.
MOST_DIGITS = 50_000
_GUARD_DIGITS = 30


def cover_hart_upper(bayes_error: float, n_classes: int = 2) -> float:
    """Bound the error that 1-NN approaches with unlimited rows (Cover and Hart, 1967).

    With C classes and a Bayes error R* from 0 to 1 - 1/C, the limit lies from R* to this bound,
    ``R* * (2 - R* * C / (C - 1))``.

    >>> round(cover_hart_upper(0.1, 2), 4), round(cover_hart_upper(0.1, 10), 4)
    (0.18, 0.1889)
    """
    best, guessing = _bayes_and_guessing_errors(bayes_error, n_classes)
    return best * (2 - best / guessing)


def cover_hart_lower(nn_error: float, n_classes: int = 2) -> float:
    """Invert `cover_hart_upper`, to bound the Bayes error from below by 1-NN's limit `nn_error`.

    An error measured on finitely many rows is not that limit, and gives no bound. An error above
    1 - 1/C, that of guessing, counts as 1 - 1/C.

    >>> round(cover_hart_lower(0.18, 2), 4)
    0.1
    """
    guessing = _guessing_error(n_classes)
    error = min(number("nn_error", nn_error, most=1), guessing)
    # Rearranged, because 1 - sqrt(1 - x) loses a small x.
    return error / (1 + math.sqrt(1 - error / guessing))


def knn_limit(eta: float, k: int) -> float:
    """Find k-NN's error with unlimited rows, at a point where class 1 has probability `eta`.

    Class 1 wins with at least k/2 votes, so an even `k` favors it. For an odd `k`, this is also the
    whole error on a rule whose labels are flipped with probability `eta`.

    >>> [round(knn_limit(0.1, k), 4) for k in (1, 3, 15)]
    [0.18, 0.1224, 0.1]
    """
    eta, k = number("eta", eta, most=1), whole("k", k, most=_MOST_COUNT)
    needed = (k + 1) // 2
    wins = float(betainc(needed, k - needed + 1, eta))
    return wins * (1 - eta) + (1 - wins) * eta


def label_noise_bayes_error(bayes_error: float, share: float, n_classes: int = 2) -> float:
    """Find the Bayes error after a `share` of the labels is redrawn uniformly from all C classes.

    From a Bayes error of R*, it rises to ``R* + share * (1 - 1/C - R*)``.

    >>> round(label_noise_bayes_error(0.1, 0.2, 10), 4)
    0.26
    """
    best, guessing = _bayes_and_guessing_errors(bayes_error, n_classes)
    return best + number("share", share, most=1) * (guessing - best)


def missing_mass(masses: ArrayLike, n: int) -> float:
    """Find the mean total probability of the sets that `n` independent rows all miss.

    It is ``sum(masses * (1 - masses) ** n)``, where `masses` has the probability of each set. The
    sets may overlap, and need not cover the space.

    >>> missing_mass([0.5, 0.25, 0.25], 2)
    0.40625
    """
    shares = checked_masses(masses)
    return float(shares @ np.exp(xlog1py(float(whole("n", n, 0)), -shares)))


def missing_mass_bound(sets: int, n: int) -> float:
    """Bound `missing_mass` for any masses by ``sets / (e * n)``. n equal sets nearly attain it.

    >>> round(missing_mass_bound(10, 100), 4)
    0.0368
    """
    return whole("sets", sets) / checked_row_count(n) / math.e


def nn_distance_bound(dimension: int, n: int, form: DistanceForm = "root") -> float:
    """Bound the mean Euclidean distance from a new row to the nearest of `n` in the unit cube.

    The rows are independent, from any distribution, and the mean includes their draw. The bound is
    vacuous from sqrt(d) up, the cube's diameter. `n` may be of any size.

    Parameters
    ----------
    form : {"root", "floor", "grid", "line"}, default="root"
        With t = (e n)^(1/(d+1)), "root" is 2 sqrt(d) / t, and the weaker "floor" is
        2 sqrt(d) / floor(t). Both come from cutting each axis into T slices, which gives
        sqrt(d) (1/T + T^d / (e n)); "grid" is that at the best T. "line" is 2 / (n + 1), and
        holds in one dimension only.

    Examples
    --------
    >>> [round(nn_distance_bound(2, 100, form), 4) for form in ("floor", "root", "grid")]
    [0.4714, 0.4366, 0.4129]
    """
    dimension, n = checked_dimension(dimension), checked_row_count(n)
    diameter, log_en = math.sqrt(dimension), 1 + math.log(n)
    log_t = log_en / (dimension + 1)
    if form == "floor" and log_t < _LOG_OF_MANY_SLICES:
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
    """Find 1-NN's error at a row where class 1 has probability `a`, if it has `b` at the neighbor.

    It is ``2 * a * (1 - a) + (2 * a - 1) * (a - b)``: the error with a neighbor at distance 0, and
    a term of at most ``abs(a - b)``.

    >>> label_disagreement(0.25, 0.5)
    0.5
    """
    a, b = number("a", a, most=1), number("b", b, most=1)
    return a * (1 - b) + b * (1 - a)


def one_nn_risk_given_distance(
    bayes_error: float, lipschitz: float, distance: float, *, sharp: bool = False
) -> float:
    """Bound 1-NN's mean risk by ``2 * bayes_error + lipschitz * distance``, inside a cube or not.

    Parameters
    ----------
    bayes_error : float
        R*, from 0 to 1/2. There are two classes, and the rows are independent.
    lipschitz : float
        The most that eta, the probability of class 1, changes for each unit of distance.
    distance : float
        The mean distance to the nearest training row. Both means include the draw of those rows.
    sharp : bool, default=False
        Use 2 R* (1 - R*) in place of 2 R*. It holds under the same conditions.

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
    """Bound the mean risk of 1-NN on `n` rows in the unit cube, by 2 R* + 2 c sqrt(d) / t.

    This is `one_nn_risk_given_distance` at `nn_distance_bound`, with their arguments and
    conditions, so t = (e n)^(1/(d+1)). It is not clipped, and is vacuous from 1 up.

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
    if log_best < _LOG_OF_MANY_SLICES:
        below = max(1, math.floor(math.exp(log_best)))
        logs = [math.log(below), math.log(below + 1)]
    return math.exp(min(np.logaddexp(-log, dimension * log - log_en) for log in logs))


def one_nn_sample_size(lipschitz: float, dimension: int, epsilon: float) -> int:
    """Count the rows at which `one_nn_risk_bound` is within `epsilon` of twice the Bayes error.

    That is the least n of at least (2 c sqrt(d) / epsilon)^(d+1) / e. Fewer rows may suffice. Every
    digit is exact, with a float read as its decimal, so that 0.1 is a tenth. More than 50,000
    digits are refused; `one_nn_log10_sample_size` has no limit.

    >>> one_nn_sample_size(1, 2, 0.1), one_nn_sample_size(1, 10, 0.1)
    (8325, 23825140499490397760)
    """
    ratio, dimension = _squared_ratio(lipschitz, dimension, epsilon)
    return _rows_for(ratio, dimension)


def one_nn_log10_sample_size(lipschitz: float, dimension: int, epsilon: float) -> float:
    """Give the base-10 logarithm of `one_nn_sample_size`, before rounding up. It is at least 0.

    >>> round(one_nn_log10_sample_size(1, 1_000_000, 0.1))
    4301034
    """
    return _log10_rows_for(*_squared_ratio(lipschitz, dimension, epsilon))


def curse_sample_threshold(lipschitz: float, dimension: int) -> int:
    """Count the most rows at which every learner is sure to fail on some noiseless distribution.

    That is ``(c + 1) ** dimension // 2``, where c is `lipschitz` rounded down, and at least 1. For
    each learner and each n up to it, some distribution on the unit cube has a c-Lipschitz eta and
    a Bayes error of 0, yet the learner's mean risk is at least 1/4. Which distribution that is
    depends on the learner and on n. More than 50,000 digits are refused.

    >>> curse_sample_threshold(2, 5), curse_sample_threshold(1, 100)
    (121, 633825300114114700748351602688)
    """
    _check_digits(log10_grid_points(lipschitz, dimension), "The grid's number of points")
    return (grid_steps(lipschitz) + 1) ** int(dimension) // 2


def curse_risk_floor(lipschitz: float, dimension: int, n: int) -> float:
    """Bound any learner's risk on `distributions.Grid` from below, on average over its labelings.

    The label of a point that is not among the `n` training rows can only be guessed. So the floor
    is ``(1 - 1 / points) ** n / 2``, at least 1/4 up to `curse_sample_threshold`. 1-NN attains it.

    >>> round(curse_risk_floor(2, 5, 121), 4)
    0.3036
    """
    log_points, n = log10_grid_points(lipschitz, dimension) * math.log(10), checked_row_count(n, 0)
    if n == 0:
        return 0.5
    # The rate is -ln(1 - 1 / points), which is 1 / points to the last bit on a large grid.
    log_rate = -log_points if log_points > 40 else math.log(-math.log1p(-math.exp(-log_points)))
    return math.exp(-math.exp(min(math.log(n) + log_rate, 7))) / 2


def grid_steps(lipschitz: float) -> int:
    number("On the grid, lipschitz", lipschitz, least=1)
    return int(lipschitz)


def log10_grid_points(lipschitz: float, dimension: int) -> float:
    dimension = checked_dimension(dimension)
    return dimension * math.log10(grid_steps(lipschitz) + 1)


def most_slices(dimension: int, n: int) -> int:
    """The floor of (e n)^(1/(d+1)). Floats alone would misjudge n next to a step."""
    root = math.exp((1 + math.log(n)) / (dimension + 1))
    nearest = round(root)
    if abs(root - nearest) > 1e-12 * root:
        return math.floor(root)
    return nearest - (n < _rows_for(Fraction(nearest**2), dimension))


def _squared_ratio(lipschitz: float, dimension: int, epsilon: float) -> tuple[Fraction, int]:
    """The square of 2 c sqrt(d) / epsilon, which is rational."""
    dimension = checked_dimension(dimension)
    slope = Fraction(repr(number("lipschitz", lipschitz)))
    return 4 * dimension * (slope / Fraction(repr(check_margin(epsilon)))) ** 2, dimension


def _log10_rows_for(square: Fraction, dimension: int) -> float:
    if square <= 1:
        return 0.0
    log_square = math.log10(square.numerator) - math.log10(square.denominator)
    return max(0.0, (dimension + 1) * log_square / 2 - math.log10(math.e))


def _rows_for(square: Fraction, dimension: int) -> int:
    """Round sqrt(square)^(d+1) / e up. As e is transcendental, enough digits always decide."""
    if square <= 1:
        return 1
    digits, guard = _log10_rows_for(square, dimension), _GUARD_DIGITS
    _check_digits(digits, "The sample size")
    while True:
        with localcontext(Context(int(digits) + 2 * guard, Emin=MIN_EMIN, Emax=MAX_EMAX)):
            base = (Decimal(square.numerator) / square.denominator).sqrt()
            rows, part = divmod(base ** (dimension + 1) / _e(), 1)
            if min(part, 1 - part) > Decimal(1).scaleb(-guard):
                return int(rows) + 1
        guard *= 2


def _e() -> Decimal:
    """Sum the series to the context's precision. Decimal's exp takes minutes at our limit."""
    total, term, count = Decimal(0), Decimal(1), 0
    while total + term != total:
        total, count = total + term, count + 1
        term /= count
    return total


def _check_digits(log10: float, what: str) -> None:
    if log10 >= MOST_DIGITS:
        raise InputError(
            f"{what} has about {log10:,.0f} digits, and exact counts stop at {MOST_DIGITS:,}. "
            "Lower the dimension."
        )
