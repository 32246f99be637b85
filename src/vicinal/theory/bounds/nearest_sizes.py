"""Rows that are enough for 1-NN, and rows that are too few for any learner. Counts are exact."""

import math
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from fractions import Fraction

from vicinal.base.checks import check_margin, number
from vicinal.base.errors import InputError
from vicinal.theory.bounds.solving import checked_row_count
from vicinal.theory.classes.points import checked_dimension

MOST_DIGITS = 50_000
_GUARD_DIGITS = 30


def one_nn_sample_size(lipschitz: float, dimension: int, epsilon: float) -> int:
    """Count rows that are enough to keep 1-NN's mean risk within `epsilon` of twice the best.

    Fewer may do: this is where `one_nn_risk_bound` first promises it.

    Parameters
    ----------
    lipschitz : float
    dimension : int
    epsilon : float
        Floats stand for their decimals, so 0.1 is exactly a tenth.

    Returns
    -------
    int
        The least n of at least (2 c sqrt(d) / epsilon)^(d+1) / e, with every digit exact. More
        than 50,000 digits are refused; `one_nn_log10_sample_size` has no limit.

    Examples
    --------
    >>> one_nn_sample_size(1, 2, 0.1), one_nn_sample_size(1, 10, 0.1)
    (8325, 23825140499490397760)
    """
    ratio, dimension = _squared_ratio(lipschitz, dimension, epsilon)
    return _rows_for(ratio, dimension)


def one_nn_log10_sample_size(lipschitz: float, dimension: int, epsilon: float) -> float:
    """Give the size of `one_nn_sample_size` as a power of ten, before it is rounded up.

    Parameters
    ----------
    lipschitz, dimension, epsilon
        As for `one_nn_sample_size`.

    Returns
    -------
    float
        0 where one row is enough.

    Examples
    --------
    >>> round(one_nn_log10_sample_size(1, 1_000_000, 0.1))
    4301034
    """
    return _log10_rows_for(*_squared_ratio(lipschitz, dimension, epsilon))


def curse_sample_threshold(lipschitz: float, dimension: int) -> int:
    """Count the most rows at which every learner is sure to fail on some easy distribution.

    For each learner and each n up to this, some distribution on the unit cube has a c-Lipschitz
    eta and a Bayes error of 0, yet the learner's mean risk is at least 1/4. Which distribution
    that is depends on the learner and on n.

    Parameters
    ----------
    lipschitz : float
        At least 1. It is rounded down to a whole number c.
    dimension : int

    Returns
    -------
    int
        ``(c + 1) ** dimension // 2``. More than 50,000 digits are refused.

    Examples
    --------
    >>> curse_sample_threshold(2, 5), curse_sample_threshold(1, 100)
    (121, 633825300114114700748351602688)
    """
    _check_digits(log10_grid_points(lipschitz, dimension), "The grid's number of points")
    return (grid_steps(lipschitz) + 1) ** int(dimension) // 2


def curse_risk_floor(lipschitz: float, dimension: int, n: int) -> float:
    """Bound any learner's risk on `distributions.Grid` from below, on average over its labelings.

    A point that is not among the training rows has a label that is still a coin flip.

    Parameters
    ----------
    lipschitz, dimension
        As for `curse_sample_threshold`.
    n : int
        The number of training rows, above that threshold or not.

    Returns
    -------
    float
        ``(1 - 1 / points) ** n / 2``, at least 1/4 up to the threshold. 1-NN attains it.

    Examples
    --------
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
