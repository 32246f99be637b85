"""Rows that resemble the rows beside them, as in a series with no date."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import UNKNOWN, Examples
from vicinal.model.split.groups import Codes, Rows, sample_rows
from vicinal.model.split.resemblance import (
    are_the_classes,
    chance_difference,
    ranks,
    standard_errors,
)

_FEWEST_ROWS = 100
_FEWEST_BLOCKS = 20
_PAIRS, _FEWEST_PAIRS = 2000, 20
_MOST_COLUMNS = 40
_LEAST_CORRELATION = 0.15
_RUNS_OF_A_VALUE = 3  # as where a few sorted files were joined


def series_blocks(examples: Examples, rows: Rows, groups: Codes) -> Codes | None:
    """Cut these `rows` into contiguous blocks, if adjacent ones are alike for no sort key's sake.

    The variogram, the mean squared difference of rows at each lag, is flat for independent rows.
    Only rows of different `groups` count as adjacent, since the groups explain the others.
    """
    if len(rows) < _FEWEST_ROWS:
        return None
    lags = np.r_[0, 2 ** np.arange(np.log2(len(rows) / _FEWEST_BLOCKS) + 0.5).astype(np.intp)]
    starts = np.flatnonzero(np.diff(groups[rows[: len(rows) - lags[-1] + 1]]))
    if len(starts) < _FEWEST_PAIRS:
        return None
    picked = rows[starts[sample_rows(len(starts), _PAIRS)] + lags[:, None]]
    features = examples.features
    targets = examples.targets
    if targets.dtype.kind != "f":  # Classes that the model does not know need not be one class.
        targets = np.where(targets == UNKNOWN, UNKNOWN - np.arange(len(targets)), targets)
    columns = [targets, *_some(features.numbers), *_some(features.categories)]
    columns = [each[picked] for each in columns]
    keys, same_cell = _sort_keys(columns, len(rows))
    gaps = {j: _gaps(each) for j, each in enumerate(columns) if j not in keys}
    far = int(np.flatnonzero(same_cell.sum(axis=1) >= _FEWEST_PAIRS).max(initial=0))
    others = [each for j, each in gaps.items() if j and each.any()]
    candidates = [np.mean(others, axis=0)] if others else []
    for each in candidates + [gaps[j] for j in gaps if not j]:
        gains = (each[far] - each[0])[same_cell[far]]
        # The added tenth keeps a column that nearly equals a sort key from passing for a series.
        least = _LEAST_CORRELATION * (each[far][same_cell[far]].sum() + 0.1 * len(gains))
        if gains.sum() > least and standard_errors(gains) > 4:
            blocks = _blocks(len(rows), lags[1:], each.mean(axis=1))
            return None if are_the_classes(blocks, targets[rows]) else blocks
    return None


def _some(columns: NDArray[Any]) -> NDArray[Any]:
    return columns.T[:: 1 + columns.shape[1] // _MOST_COLUMNS]


def _gaps(column: NDArray[Any]) -> NDArray[np.float64]:
    """How far each row is from the first line's, where 1 is usual between unrelated rows."""
    if column.dtype in (np.int32, np.int64):  # Categories and classes have no order.
        return (column[1:] != column[0]) / (chance_difference(column) or 1.0)
    values = ranks(column.ravel()).reshape(column.shape)
    return np.square(values[1:] - values[0]) / (chance_difference(values) or 1.0)


def _sort_keys(columns: list[NDArray[Any]], n_rows: int) -> tuple[set[int], NDArray[np.bool_]]:
    """Find the columns that the rows are sorted by, one within the ties of the other.

    Also mark, for each lag, the pairs that agree in the keys that seldom change and in the class.
    """
    keys: set[int] = set()
    tied = same_cell = np.ones(columns[0][1:].shape, bool)
    while tied[0].sum() >= _FEWEST_PAIRS / 2:
        others = (j for j in range(len(columns)) if j not in keys)
        key = next((j for j in others if _is_sorted(columns[j], tied[0], n_rows)), None)
        if key is None:
            break
        keys.add(key)
        column = np.nan_to_num(columns[key])
        tied = tied & (column[1:] == column[0])
        if tied[0].mean() >= 0.8 or (not key and column.dtype.kind != "f"):
            same_cell = tied
    return keys, same_cell


def _is_sorted(column: NDArray[Any], pairs: NDArray[np.bool_], n_rows: int) -> bool:
    """Tell whether the values only rise or only fall, or each stands in very few runs."""
    here, after = column[0, pairs], column[1, pairs]
    rises, falls = np.count_nonzero(after > here), np.count_nonzero(after < here)
    changes = (rises + falls) / len(here)
    distinct = len(np.unique(column))
    runs = _RUNS_OF_A_VALUE if distinct < _FEWEST_BLOCKS else 1.5
    in_runs = changes < 0.7 and changes * n_rows <= runs * distinct
    return bool(in_runs or min(rises, falls) <= 0.02 * max(rises, falls))


def _blocks(n_rows: int, lags: Rows, variogram: NDArray[np.float64]) -> Codes:
    """Make blocks much longer than the reach of the likeness, so that their edges matter little.

    More rows give a tighter bound, in which the edges must matter less still.
    """
    rise = variogram - variogram[0]
    reach = lags[np.argmax(rise >= 0.8 * rise.max())]
    length = reach * max(2, (n_rows / reach) ** (1 / 3) / 3)
    return np.arange(n_rows) * max(_FEWEST_BLOCKS, int(n_rows / length)) // n_rows
