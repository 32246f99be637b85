"""Rows that are unlike the others: in one cell, by their distance, or outside the subspace."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.base.threads import spans
from vicinal.data.dataset import Features
from vicinal.findings.label_issues.neighborhoods import NeighborTable, RowReference
from vicinal.search.index import Index

OutlierKind = Literal["cell", "distance", "residual"]
_Flagged = tuple[int, OutlierKind, str | None, float]

_FEWEST_ROWS = 20
_CELLS_FOR_FENCES = 2_000_000
_CELLS_PER_BLOCK = 1 << 21
_MARGIN = 2
# An outlier is at least so many times as far out as the rows at the 99th percentile.
_CELL_RATIO, _DISTANCE_RATIO, _RESIDUAL_RATIO = 3.0, 1.5, 1.5
_ROWS_FOR_A_WIDTH = 200
_SHARE_OF_THE_WIDTH = 0.5
_MOST_COLUMNS_TRIED = 300


@dataclass(frozen=True)
class Outlier:
    """A `row` that is unlike the others, whatever its target.

    The `reason` is an extreme cell, the distance to its `neighbors`, or its residual outside the
    model's principal components. `column` is the cause, if one is. `score` is 1 at the threshold.
    """

    row: RowReference
    reason: OutlierKind
    column: str | None
    score: float
    neighbors: tuple[RowReference, ...]


def find_outliers(data: NeighborTable) -> tuple[Outlier, ...]:
    found: dict[int, _Flagged] = {}
    is_wide = data.fitted.predictor.distance.takes_wide_rows
    # An odd cell comes last, so that it is the reason given where there are two.
    for each in (*_far_rows(data), *(_large_residuals(data) if is_wide else _odd_cells(data))):
        found[each[0]] = each
    odd = sorted(found.values(), key=lambda each: -each[3])
    neighbors = data.neighbors(np.array([each[0] for each in odd], np.intp))
    return tuple(
        Outlier(data.row(number), reason, column, score, near)
        for (number, reason, column, score), near in zip(odd, neighbors, strict=True)
    )


def _fence(sizes: Floats, tries: int, ratio: float) -> float:
    """Extend the tail of these sizes to where one in `tries` would rarely reach.

    Their roots are taken to fall off exponentially, which allows for skewed columns. The top 1%
    play no part, so that outliers do not hide each other.
    """
    if len(sizes) < _FEWEST_ROWS:
        return np.inf
    upper = max(3, len(sizes) // 100)
    lower = min(5 * upper, len(sizes) // 2)
    low, high = np.sqrt(np.partition(sizes, [-lower, -upper])[[-lower, -upper]])
    if not 0 < high < np.inf:
        return np.inf
    steps = (np.log(tries * upper / len(sizes)) + _MARGIN) / np.log(lower / upper)
    with np.errstate(over="ignore"):
        return float(max(np.square(high + (high - low) * steps), ratio * high * high))


def _odd_cells(data: NeighborTable) -> Iterator[_Flagged]:
    """The learned distance mutes extreme values, so each column is searched in its own right."""
    numbers, names = data.rows.features.numbers, data.fitted.schema.number_sources
    if not numbers.size:
        return
    step = -(-len(numbers) // max(2000, _CELLS_FOR_FENCES // len(names)))
    centers, fences = np.zeros(len(names)), np.full(len(names), np.inf)
    for i, column in enumerate(numbers[::step].T):
        # Halved, so that no difference overflows.
        if len(halves := column[~np.isnan(column)].astype(np.float64) / 2):
            centers[i] = np.median(halves)
            fences[i] = _fence(np.abs(halves - centers[i]), numbers.size, _CELL_RATIO)
    for block in spans(len(numbers), max(1, _CELLS_PER_BLOCK // len(names))):
        with np.errstate(over="ignore"):
            scores = np.abs(numbers[block].astype(np.float64) / 2 - centers) / fences
        for row in np.flatnonzero((scores > 1).any(axis=1)):
            column = int(np.nanargmax(scores[row]))
            yield int(block.start + row), "cell", names[column], float(scores[row, column])


def _far_rows(data: NeighborTable) -> Iterator[_Flagged]:
    if not data.distances.size:
        return
    # The second neighbor, so that two close outliers do not hide each other.
    radii = data.distances[:, :2].max(axis=1)
    # The edge of a cloud in few dimensions is sparse, but no farther off than the cloud is wide.
    fences = _fences_by_part(data, data.queries, radii, _DISTANCE_RATIO)
    scores = radii / np.maximum(fences, _SHARE_OF_THE_WIDTH * _width(data))
    rows = data.examined[scores[data.query_of[data.examined]] > 1]
    for row, column in zip(rows, _responsible_columns(data, rows), strict=True):
        yield int(row), "distance", column, float(scores[data.query_of[row]])


def _large_residuals(data: NeighborTable) -> Iterator[_Flagged]:
    rows = data.examined
    residuals = data.fitted.predictor.distance.residuals(data.rows.features.take(rows))
    if residuals is None:
        return
    # Where the axes span all rows, a residual is only rounding.
    fences = np.maximum(_fences_by_part(data, rows, residuals, _RESIDUAL_RATIO), 0.01)
    for i in np.flatnonzero(residuals > fences):
        yield int(rows[i]), "residual", None, float(residuals[i] / fences[i])


def _fences_by_part(data: NeighborTable, rows: Integers, sizes: Floats, ratio: float) -> Floats:
    """Test rows are farther out by nature: they may be later, and they shaped no axis."""
    in_test = data.in_test(rows)
    fences = [_fence(sizes[part], len(sizes), ratio) for part in (~in_test, in_test)]
    return np.where(in_test, max(fences), fences[0])


def _width(data: NeighborTable) -> float:
    """The usual distance between two training rows."""
    distance = data.fitted.predictor.distance
    rows = data.fitted.training.features.take(slice(_ROWS_FOR_A_WIDTH))
    index = Index(distance.transform(rows), distance.metric)
    return float(np.sort(index.query(k=len(rows) // 2)[0][:, -1])[len(rows) // 2])


def _responsible_columns(data: NeighborTable, rows: Integers) -> list[str | None]:
    """Take the column that adds most to the distance from the second neighbor, and name it if
    another of its values would halve that distance."""
    schema, predictor = data.fitted.schema, data.fitted.predictor
    sources = np.array(schema.number_sources, object)
    categories = np.array([each.name for each in schema.categories], object)
    names = np.array(list(dict.fromkeys([*sources, *categories])), object)
    is_wide = predictor.distance.takes_wide_rows
    if not len(rows) or is_wide or not 0 < len(names) <= _MOST_COLUMNS_TRIED:
        return [None] * len(rows)
    lines, features = data.query_of[rows], data.rows.features
    own, near = features.take(rows), features.take(data.indices[lines, :2][:, -1])

    def substituted(columns: Any, donors: Features) -> Features:
        return replace(
            own,
            numbers=np.where(sources == columns, donors.numbers, own.numbers),
            categories=np.where(categories == columns, donors.categories, own.categories),
        )

    def points(rows: Features) -> Floats:
        return predictor.distance.coordinates(rows).astype(float)

    start = points(own)
    with np.errstate(over="ignore"):
        moves = [np.abs(points(substituted(name, near)) - start).sum(axis=1) for name in names]
    suspects = names[np.argmax(moves, axis=0)]
    donors = (features.take(slice(i, i + 1)) for i in range(_FEWEST_ROWS))
    tries = [
        predictor.neighbors(substituted(suspects[:, None], each), 2)[0][:, 1] for each in donors
    ]
    halved = np.min(tries, axis=0) <= data.distances[lines, :2][:, -1] / 2
    return np.where(halved, suspects, np.array(None)).tolist()
