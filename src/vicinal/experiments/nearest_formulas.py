"""The nearest-neighbor theorems, evaluated on constants that the user supplies."""

import math
from dataclasses import dataclass

from vicinal.base.checks import checked_dimension, checked_rows
from vicinal.base.errors import InputError
from vicinal.experiments.growth import COUNTED_DIGITS
from vicinal.theory import nearest, nearest_limits, nearest_sizes


@dataclass(frozen=True)
class OneNNBounds:
    """Textbook formulas. `vacuous` names those that say nothing.

    A count of more than 4,000 digits is None, and only its logarithm is given. The threshold and
    its logarithm are None where the Lipschitz constant is below 1.
    """

    bayes_error: float
    lipschitz: float
    dimension: int
    rows: int
    epsilon: float
    distance_bounds: dict[str, float]
    risk_bound: float
    sharp_risk_bound: float
    vacuous: tuple[str, ...]
    sample_size: int | None
    log10_sample_size: float
    curse_threshold: int | None
    log10_curse_threshold: float | None


@dataclass(frozen=True)
class CoverHart:
    """Textbook bounds: the quantity that was not `given` lies from `lower` to `upper`."""

    n_classes: int
    given: str
    value: float
    lower: float
    upper: float


def one_nn_bounds(
    bayes_error: float = 0.05,
    lipschitz: float = 1,
    dimension: int = 2,
    rows: int = 10_000,
    epsilon: float = 0.1,
) -> OneNNBounds:
    """Evaluate the bounds on 1-NN's distance and risk, and the rows that are enough or too few.

    Parameters
    ----------
    bayes_error, lipschitz, dimension, rows
        As for `theory.one_nn_risk_bound`.
    epsilon : float, default=0.1
        As for `theory.one_nn_sample_size`.

    Returns
    -------
    OneNNBounds

    Examples
    --------
    >>> one_nn_bounds(dimension=10, rows=1_000_000).vacuous
    ('risk_bound', 'sharp_risk_bound')
    """
    d, n = checked_dimension(dimension), checked_rows(rows)
    plain = nearest.one_nn_risk_bound(bayes_error, lipschitz, d, n)
    sharp = nearest.one_nn_risk_bound(bayes_error, lipschitz, d, n, sharp=True)
    forms: tuple[nearest.DistanceForm, ...] = ("floor", "root", "grid", "line")
    distances = {str(form): nearest.nn_distance_bound(d, n, form) for form in forms[: 3 + (d == 1)]}
    vacuous = {form: bound >= math.sqrt(d) for form, bound in distances.items()}
    vacuous |= {"risk_bound": plain >= 1, "sharp_risk_bound": sharp >= 1}
    log_size, log_threshold = nearest_sizes.one_nn_log10_sample_size(lipschitz, d, epsilon), None
    size = threshold = None
    if log_size < COUNTED_DIGITS:
        size = nearest_sizes.one_nn_sample_size(lipschitz, d, epsilon)
    if lipschitz >= 1:
        log_threshold = nearest_sizes.log10_grid_points(lipschitz, d) - math.log10(2)
        if log_threshold < COUNTED_DIGITS:
            threshold = nearest_sizes.curse_sample_threshold(lipschitz, d)
    return OneNNBounds(
        bayes_error=float(bayes_error),
        lipschitz=float(lipschitz),
        dimension=d,
        rows=n,
        epsilon=float(epsilon),
        distance_bounds=distances,
        risk_bound=plain,
        sharp_risk_bound=sharp,
        vacuous=tuple(name for name, says_nothing in vacuous.items() if says_nothing),
        sample_size=size,
        log10_sample_size=log_size if size is None else math.log10(size),
        curse_threshold=threshold,
        log10_curse_threshold=log_threshold if threshold is None else math.log10(threshold),
    )


def cover_hart(
    *, bayes_error: float | None = None, nn_error: float | None = None, n_classes: int = 2
) -> CoverHart:
    """Bound 1-NN's error with unlimited rows by the Bayes error, or the reverse.

    Parameters
    ----------
    bayes_error, nn_error : float
        Give one of them.
    n_classes : int, default=2

    Returns
    -------
    CoverHart

    Examples
    --------
    >>> cover_hart(bayes_error=0.25).upper
    0.375
    """
    if bayes_error is not None and nn_error is None:
        upper = nearest_limits.cover_hart_upper(bayes_error, n_classes)
        best = float(bayes_error)
        return CoverHart(int(n_classes), "bayes_error", best, min(best, upper), upper)
    if nn_error is None or bayes_error is not None:
        raise InputError("Give either the Bayes error or 1-NN's error, and the other is bounded.")
    lower, guessing = nearest_limits.cover_hart_lower(nn_error, n_classes), 1 - 1 / n_classes
    if nn_error > guessing + 1e-12:
        raise InputError(
            f"With {n_classes} classes and unlimited rows, 1-NN errs at most {guessing:.4g} of "
            f"the time, not {nn_error}. Check the number of classes."
        )
    return CoverHart(int(n_classes), "nn_error", float(nn_error), lower, float(nn_error))
