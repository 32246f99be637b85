"""Typed rows as the matrices that suit a linear model and trees."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import error_unit
from vicinal.data.dataset import Features
from vicinal.learning.distances.plain import ZScores
from vicinal.learning.distances.subspace import wide_rows
from vicinal.model.fitted import Fitted

MOST_LEVELS = 254
_MOST_COMPONENTS = 256
_MOST_TOPICS = 32
_ROWS_FOR_AXES = 4000
_ROWS_FOR_SCALES = 50_000
_CELLS_PER_BLOCK = 1 << 22
# A number is cut off this many times the usual range beyond it.
_FENCE = 10


class Inputs(NamedTuple):
    """Rows in blocks, any of which may have no columns.

    `numbers` are as given, and `scores` are their z-scores, then flags for missing cells. `levels`
    number each category by how common it is, with -1 for an unseen one, and `flags` are their
    sparse indicators. `components` are the principal ones of pixels, embeddings or `words`.
    """

    numbers: NDArray[np.float64]
    scores: NDArray[np.float32]
    levels: NDArray[np.intp]
    flags: Any
    components: NDArray[np.float32]
    words: Any

    def take(self, rows: NDArray[Any] | slice) -> "Inputs":
        return Inputs._make(block[rows] for block in self)


@dataclass(frozen=True)
class _Axes:
    """Principal axes, scaled so that the first component has a spread of a few units."""

    unit: float
    mean: NDArray[np.float64]
    axes: NDArray[np.float32]

    def components(self, rows: Any) -> NDArray[np.float32]:
        if not isinstance(rows, np.ndarray):
            return np.asarray(rows @ self.axes, np.float32)
        step = max(1, _CELLS_PER_BLOCK // rows.shape[1])
        parts = (rows[start : start + step] for start in range(0, len(rows), step))
        return np.concatenate([_centered(part, self.unit, self.mean) @ self.axes for part in parts])


class Encoder:
    """Learns scales, levels and axes from some training rows. It never reads a label."""

    def __init__(self, fitted: Fitted, rows: Features, seed: int) -> None:
        distance = fitted.predictor.distance
        self._is_wide, self._vocabulary = distance.takes_wide_rows, distance.vocabulary
        numbers = self._numbers(rows.take(slice(_ROWS_FOR_SCALES)))
        self._units = np.array([error_unit(each[~np.isnan(each)]) for each in numbers.T])
        self._fences = _fences(numbers / self._units)
        # A line through a few days' dates would run away on later ones.
        parts = [part for column in fitted.schema.dates for part in column.parts]
        for at in len(fitted.schema.numbers) + np.flatnonzero(
            [part == "instant" for part in parts]
        ):
            if not np.isnan(column := numbers[:, at] / self._units[at]).all():
                self._fences[:, at] = np.nanmin(column), np.nanmax(column)
        self._flagged = np.flatnonzero(np.isnan(numbers).any(axis=0))
        self._scaling = ZScores.of(self._fenced(numbers), len(numbers))
        sizes = [len(column.levels) for column in fitted.schema.categories]
        self._ranks = [_ranks(*each) for each in zip(rows.categories.T, sizes, strict=True)]
        few = rows.take(slice(_ROWS_FOR_AXES))
        self._axes = _principal_axes(self._wide(few, self._words(few)), seed)

    def __call__(self, rows: Features) -> Inputs:
        numbers, words = self._numbers(rows), self._words(rows)
        scores = np.isnan(numbers[:, self._flagged])
        if numbers.shape[1]:
            scores = np.hstack([self._scaling.transform(self._fenced(numbers)), scores])
        levels = np.empty(rows.categories.shape, np.intp)
        for position, ranks in enumerate(self._ranks):
            levels[:, position] = ranks[rows.categories[:, position]]
        components = np.empty((len(rows), 0), np.float32)
        if self._axes:
            components = self._axes.components(self._wide(rows, words))
        with np.errstate(over="ignore"):
            numbers = (numbers / self._units).clip(-_FENCE, _FENCE)
        flags = self._flags(levels)
        return Inputs(numbers, scores.astype(np.float32), levels, flags, components, words)

    def _numbers(self, rows: Features) -> NDArray[np.float64]:
        return rows.numbers[:, : 0 if self._is_wide else None].astype(np.float64)

    def _fenced(self, numbers: NDArray[np.float64]) -> Features:
        with np.errstate(over="ignore"):
            fenced = (numbers / self._units).clip(*self._fences)
        return Features(fenced, np.empty((len(numbers), 0), np.int32))

    def _words(self, rows: Features) -> Any:
        from scipy import sparse

        if not self._vocabulary.terms:
            return sparse.csr_array((len(rows), 0), dtype=np.float32)
        return self._vocabulary.vectors(rows.texts)

    def _wide(self, rows: Features, words: Any) -> Any:
        return wide_rows(rows) if self._is_wide or rows.embedded.shape[1] else words

    def _flags(self, levels: NDArray[np.intp]) -> Any:
        from scipy import sparse

        starts = np.cumsum([0, *(ranks.max() + 1 for ranks in self._ranks)])
        rows, columns = np.nonzero(levels >= 0)
        places = rows.astype(np.int32), (starts[columns] + levels[rows, columns]).astype(np.int32)
        return sparse.csr_array((np.ones(len(rows), np.float32), places), (len(levels), starts[-1]))


def _fences(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Limits that only a wild value passes, which would otherwise flatten its whole column."""
    ordered, counts = np.sort(numbers, axis=0), np.count_nonzero(~np.isnan(numbers), axis=0)
    columns, tail = np.arange(numbers.shape[1]), (counts + 180) // 200
    ends = [(tail, counts - 1 - tail), (0, counts - 1)]
    usual, whole = (np.nan_to_num([ordered[at, columns] for at in pair]) for pair in ends)
    low, high = np.where(usual[1] > usual[0], usual, whole)
    return np.array([low - _FENCE * (high - low), high + _FENCE * (high - low)])


def _ranks(column: NDArray[np.int32], n_levels: int) -> NDArray[np.intp]:
    """Each level's place by frequency, or -1 if it is absent. The last entry is for unknowns."""
    counts = np.bincount(column[column >= 0], minlength=n_levels + 1)
    return np.where(counts > 0, np.argsort(-counts, kind="stable").argsort(), -1)


def _centered(rows: NDArray[Any], unit: float, mean: Any) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return np.nan_to_num(rows / unit - mean).clip(-_FENCE, _FENCE).astype(np.float32)


def _principal_axes(rows: Any, seed: int) -> _Axes | None:
    from sklearn.utils.extmath import randomized_svd

    if not rows.shape[1]:
        return None
    unit, mean, most = 1.0, np.zeros(0), _MOST_TOPICS
    if isinstance(rows, np.ndarray):
        rows = rows[: max(_MOST_COMPONENTS * 2, 4 * _CELLS_PER_BLOCK // rows.shape[1])]
        present = ~np.isnan(rows)
        unit, most = error_unit(rows[present]), _MOST_COMPONENTS
        mean = np.nansum(rows / unit, axis=0, dtype=np.float64) / present.sum(axis=0).clip(1)
        rows = _centered(rows, unit, mean)
    _, sizes, axes = randomized_svd(rows, min(most, *rows.shape), n_iter=2, random_state=seed)
    spread = float(sizes[0]) / np.sqrt(rows.shape[0]) or 1.0
    return _Axes(unit, mean, (3 * axes.T / spread).astype(np.float32))
