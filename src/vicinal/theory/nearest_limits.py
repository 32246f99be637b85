"""What neighbor votes achieve with unlimited rows, against the Bayes error."""

import math

from scipy.special import betainc

from vicinal.base.checks import number, whole

_MOST = 10**15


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
    best, guessing = _beside_guessing(bayes_error, n_classes)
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
    guessing = _guessing(n_classes)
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
    eta, k = number("eta", eta, most=1), whole("k", k, most=_MOST)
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
    best, guessing = _beside_guessing(bayes_error, n_classes)
    return best + number("share", share, most=1) * (guessing - best)


def _guessing(n_classes: int) -> float:
    n_classes = whole("n_classes", n_classes, 2, _MOST)
    return (n_classes - 1) / n_classes


def _beside_guessing(bayes_error: float, n_classes: int) -> tuple[float, float]:
    guessing = _guessing(n_classes)
    # 1 - 1/3 is a bit above 2/3 in floats.
    best = number(f"With {n_classes} classes, bayes_error", bayes_error, most=guessing + 1e-12)
    return min(best, guessing), guessing
