"""Plain scaling, which looks at no label."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.learning.distances.embedding import Embedding, Metric
from vicinal.learning.training_set import Cells

_MOST_LEVELS = 64
_INDICATOR_CELLS = 50_000_000
_DOUBLE_CELLS = 25_000_000


def z_scores(cells: Cells, metric: Metric, all_rows: int) -> Embedding:
    """Give each number column the same spread. `cells` is a sample of `all_rows` rows."""
    n_numbers = cells.numbers.shape[1]
    summaries = [_summarize(column) for column in cells.numbers.T]
    median, mean, spread = np.array(summaries).reshape(n_numbers, 3).T.copy()
    indicators = common_levels(cells.categories, _MOST_LEVELS, all_rows)
    small = all_rows * (n_numbers + len(indicators)) <= _DOUBLE_CELLS
    nothing = np.empty((0, 0))
    return Embedding(
        scaling="z-score",
        metric=metric,
        precision="float64" if small and cells.numbers.dtype == np.float64 else "float32",
        text_weight=0.0,
        fill=median,
        center=mean,
        scale=np.where(spread > 0, spread, 1.0),
        flagged=np.empty(0, np.int32),
        indicators=indicators,
        mean_columns=np.empty(0, np.int32),
        means=np.empty((0, 1)),
        weights=np.ones(n_numbers + len(indicators)),
        knots=nothing,
        heights=nothing,
        matrix=nothing,
    )


def shared_scale(plain: Embedding, cells: Cells) -> Embedding:
    """Let the numbers keep their relative sizes."""
    n_numbers = len(plain.fill)
    if not len(plain.indicators) and cells.words is None:
        return replace(
            plain, scaling="shared", center=np.zeros(n_numbers), scale=np.ones(n_numbers)
        )
    # Sized so that the numbers together weigh as much as their z-scores would.
    pooled = np.hypot.reduce(plain.scale / np.sqrt(n_numbers))
    return replace(plain, scaling="shared", scale=np.full(n_numbers, pooled))


def as_they_are(points: NDArray[Any]) -> Embedding:
    """Change no number. `points` is a sample, whose means stand in for missing ones."""
    width = points.shape[1]
    no_columns = z_scores(
        Cells(points[:, :0], np.empty((len(points), 0), np.int32)), "euclidean", 1
    )
    return replace(
        no_columns,
        scaling="shared",
        fill=np.sum(points / len(points), axis=0, dtype=np.float64),
        center=np.zeros(width),
        scale=np.ones(width),
        weights=np.ones(width),
    )


def common_levels(categories: NDArray[np.int32], most: int, all_rows: int) -> NDArray[np.int32]:
    """Choose each column's commonest levels. A rarer level is equally far from all of them."""
    most = int(np.clip(_INDICATOR_CELLS // max(1, all_rows * categories.shape[1]), 2, most))
    pairs = []
    for position, column in enumerate(categories.T):
        levels, counts = np.unique(column, return_counts=True)
        commonest = levels[np.argsort(-counts, kind="stable")[:most]]
        pairs += [(position, level) for level in np.sort(commonest)]
    return np.array(pairs, np.int32).reshape(-1, 2)


def with_levels(embedding: Embedding, categories: NDArray[np.int32]) -> Embedding:
    """Flag the common levels that have no flag yet, each as strongly as its column's usual one."""
    known = {*map(tuple, embedding.indicators.tolist())}
    common = common_levels(categories, _MOST_LEVELS, len(categories)).tolist()
    first = len(embedding.fill) + len(embedding.flagged)
    end = first + len(known)
    strengths = embedding.weights.copy()
    if embedding.matrix.size:
        strengths[strengths > 0] *= np.linalg.norm(embedding.matrix, axis=1)
    columns, flags = embedding.indicators[:, 0], strengths[first:end]
    usual = {column: np.median(flags[columns == column]) for column in np.unique(columns)}
    new = [pair for pair in common if (*pair,) not in known and pair[1] >= 0 and usual.get(pair[0])]
    if not new:
        return embedding
    weights, matrix = (
        np.insert(embedding.weights, end, [usual[c] for c, _ in new]),
        embedding.matrix,
    )
    if matrix.size:  # The new flags pass through the map unchanged.
        start = np.count_nonzero(weights[:end])
        old = np.delete(np.arange(len(matrix) + len(new)), np.arange(start, start + len(new)))
        matrix = np.eye(len(matrix) + len(new))
        matrix[np.ix_(old, old)] = embedding.matrix
    indicators = np.vstack([embedding.indicators, new]).astype(np.int32)
    return replace(embedding, indicators=indicators, weights=weights, matrix=matrix)


def _summarize(column: NDArray[Any]) -> tuple[float, float, float]:
    """Return the median, mean and standard deviation of the cells that are not missing."""
    values = column.astype(np.float64)
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return 0.0, 0.0, 0.0
    low, high = values.min(), values.max()
    if low == high:
        return low, low, 0.0
    # In units of a power of two, so that no sum or square leaves the range of float64.
    unit = np.ldexp(0.5, np.frexp(max(-low, high))[1])
    values /= unit
    return np.median(values) * unit, values.mean() * unit, values.std() * unit
