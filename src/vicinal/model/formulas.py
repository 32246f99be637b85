"""Short formulas that compute a target from a few number columns."""

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats

_MOST_COLUMNS = 60
_MOST_TERMS = 5
_ROWS_PER_COLUMN = 3
_FEWEST_ROWS = 20
_LEFT_OF_VARIANCE = 1e-4
_LEAST_MISFIT = 1e-5
_RIDGE = 1e-11


def linear_terms(numbers: Floats, values: Floats) -> list[int]:
    """Find a few columns of which `values` is a weighted sum, up to rounding, or else none.

    It fits all columns and then removes the needless ones. Adding columns one by one would miss
    a small difference of two large ones.
    """
    numbers, values = numbers[np.isfinite(values)], values[np.isfinite(values)]
    finite = np.isfinite(numbers)
    # Columns with gaps are welcome while half of the rows stay complete.
    columns = np.argsort(-finite.sum(axis=0), kind="stable")
    complete = np.logical_and.accumulate(finite[:, columns], axis=1).sum(axis=0)
    columns = columns[complete >= len(values) / 2]
    rows = finite[:, columns].all(axis=1)
    if np.count_nonzero(rows) < _FEWEST_ROWS or not len(columns):
        return []
    x, y = _standardized(numbers[rows][:, columns]), _standardized(values[rows])
    most = min(_MOST_COLUMNS, len(y) // _ROWS_PER_COLUMN)
    kept = np.argsort(-np.abs(y @ x), kind="stable")[:most]
    terms, weights = _needed_terms(x[:, kept], y)
    if not 0 < len(terms) <= _MOST_TERMS:
        return []
    # One huge row can hold nearly all of the variance, so the usual row must fit as well.
    misfit = np.median(np.abs(x[:, kept[terms]] @ weights - y))
    usual = np.median(np.abs(np.unique(y) - np.median(y)))
    return sorted(columns[kept[terms]].tolist()) if misfit < _LEFT_OF_VARIANCE**0.5 * usual else []


def is_within_rounding(numbers: Floats, values: Floats, originals: Floats | None = None) -> bool:
    """Tell an identity from a close fit, by whether the usual misfit is within one rounding step.

    `values` may be the logarithms of some `originals`, which are what was rounded.
    """
    rows = np.isfinite(values) & np.isfinite(numbers).all(axis=1)
    x, y = _standardized(numbers[rows]), _standardized(values[rows])
    misfits = np.abs(x @ np.linalg.lstsq(x, y)[0] - y)
    rounded = (values if originals is None else originals)[rows]
    # A step of the target, as a share of the spread of the values.
    step = np.diff(np.unique(rounded)).min() / np.ptp(values[rows]) * np.ptp(y)
    return bool(np.median(misfits - step / (1 if originals is None else rounded)) <= _LEAST_MISFIT)


def compared_pair(numbers: Floats, positive: NDArray[np.bool_], left: float) -> list[int]:
    """Find two columns whose order tells the class, but for a share `left` of the rarer one."""
    rarer = min(np.count_nonzero(positive), np.count_nonzero(~positive))
    if rarer < _FEWEST_ROWS:
        return []
    numbers = numbers[:, :_MOST_COLUMNS]
    for first, column in enumerate(numbers.T):
        wrong = np.count_nonzero((column[:, None] > numbers) != positive[:, None], axis=0)
        wrong = np.minimum(wrong, len(positive) - wrong)
        if wrong.min() <= left * rarer:
            return sorted([first, int(wrong.argmin())])
    return []


def _needed_terms(x: Floats, y: Floats) -> tuple[list[int], Floats]:
    gram, moments = x.T @ x / len(y) + _RIDGE * np.eye(x.shape[1]), y @ x / len(y)
    terms = list(range(x.shape[1]))
    best: tuple[list[int], Floats] = [], np.empty(0)
    while terms:
        inverse = np.linalg.inv(gram[np.ix_(terms, terms)])
        weights = inverse @ moments[terms]
        if np.mean((x[:, terms] @ weights - y) ** 2) > _LEFT_OF_VARIANCE:
            break
        best = terms.copy(), weights
        terms.pop(int(np.argmin(weights**2 / np.diag(inverse))))
    return best


def _standardized(values: Floats) -> Floats:
    values = values / np.maximum(np.abs(values).max(axis=0), np.finfo(np.float64).tiny)
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)
