"""Cells to the vectors between which distance is measured."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers
from vicinal.learning.distances.products import product
from vicinal.learning.training_set import Cells

Scaling = Literal["z-score", "shared", "weighted", "mapped"]
Metric = Literal["euclidean", "manhattan"]
LEARNED: tuple[Scaling, ...] = ("weighted", "mapped")

_CELLS_PER_BLOCK = 1 << 20
# Far beyond any training row, and it still fits in float32 once weighted.
_FARTHEST = 1e25


@dataclass(frozen=True)
class Embedding:
    """A frozen map from rows to vectors. A row's vector does not depend on the other rows.

    The raw coordinates are, in this order:

    - each number as `(x - center) / scale`, with `fill` for a missing x. The x of a column
      in `instants` is first clipped to its pair in `limits`;
    - a 0/1 flag for a missing cell, for each number column in `flagged`;
    - a 0/1 flag for each (category column, level) pair in `indicators`;
    - `means[i, level]` for the category column `mean_columns[i]`. The last entry is for
      unknown levels.

    Each is multiplied by its entry in `weights`. If there are `knots`, number j then gains the
    curve through `knots[j]` and `heights[j]` at `x / scale`. Coordinates of weight 0 are
    dropped, the rest are multiplied by `matrix` unless it is empty, and the words follow, times
    `text_weight`.
    """

    scaling: Scaling
    metric: Metric
    precision: Literal["float32", "float64"]
    text_weight: float
    fill: Floats
    center: Floats
    scale: Floats
    flagged: NDArray[np.int32]
    indicators: NDArray[np.int32]
    mean_columns: NDArray[np.int32]
    means: Floats
    weights: Floats
    knots: Floats
    heights: Floats
    matrix: Floats
    instants: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    limits: Floats = field(default_factory=lambda: np.empty((0, 2)))

    @property
    def width(self) -> int:
        """The number of coordinates before the words."""
        return int(np.count_nonzero(self.weights))

    def limited_to(self, numbers: NDArray[Any]) -> "Embedding":
        """Take any later time for the last of these rows', so that it cannot rule the distance."""
        times = np.where(
            np.isnan(numbers[:, self.instants]), self.fill[self.instants], numbers[:, self.instants]
        )
        return replace(self, limits=np.column_stack([times.min(axis=0), times.max(axis=0)]))

    def vectors(self, cells: Cells) -> Any:
        return self.with_words(self.dense(cells), cells)

    def with_words(self, dense: NDArray[Any], cells: Cells) -> Any:
        if not self.text_weight:
            return dense
        words = cells.words * np.float32(self.text_weight)
        if isinstance(words, np.ndarray):
            return np.hstack([dense, words])
        from scipy import sparse

        return sparse.hstack([sparse.csr_array(dense), words], "csr") if self.width else words

    def dense(self, cells: Cells) -> NDArray[Any]:
        """The coordinates before the words."""
        unchanged = self._changes_nothing()
        if unchanged and not np.isnan(cells.numbers).any():
            return cells.numbers
        vectors = np.empty((len(cells), self.width), np.float64 if unchanged else self.precision)
        step = max(1, _CELLS_PER_BLOCK // max(1, len(self.weights)))
        for start in range(0, len(cells), step):
            block = slice(start, start + step)
            part = Cells(cells.numbers[block], cells.categories[block])
            vectors[block] = self._filled(part.numbers) if unchanged else self._weighted(part)
        return vectors

    def raw(self, cells: Cells) -> Floats:
        """The coordinates before any weight or curve."""
        with np.errstate(over="ignore"):
            scaled = (self._filled(cells.numbers) - self.center) / self.scale
        columns, levels = self.indicators.T
        flags = np.isnan(cells.numbers[:, self.flagged]), cells.categories[:, columns] == levels
        return np.hstack([scaled.clip(-_FARTHEST, _FARTHEST), *flags, self.level_means(cells)])

    def level_means(self, cells: Cells) -> Floats:
        levels = np.minimum(cells.categories[:, self.mean_columns], self.means.shape[1] - 1)
        return self.means[np.arange(len(self.means)), levels]

    def curve_inputs(self, numbers: NDArray[Any]) -> Floats:
        # Not centered, since one huge outlier would then round all other values together.
        with np.errstate(over="ignore"):
            return self._filled(numbers) / self.scale

    def _filled(self, numbers: NDArray[Any]) -> Floats:
        filled = np.where(np.isnan(numbers), self.fill, numbers)
        filled[:, self.instants] = filled[:, self.instants].clip(*self.limits.T)
        return filled

    def _weighted(self, cells: Cells) -> Floats:
        coordinates = self.raw(cells) * self.weights
        if self.knots.size:
            segments, fractions = locate(self.curve_inputs(cells.numbers), self.knots)
            coordinates[:, : len(self.knots)] += on_curves(self.heights, segments, fractions)
        coordinates = coordinates[:, self.weights > 0]
        return product(coordinates, self.matrix) if self.matrix.size else coordinates

    def _changes_nothing(self) -> bool:
        return (
            self.scaling == "shared"
            and len(self.weights) == len(self.fill)
            and not len(self.instants)
            and not (self.center.any() or (self.scale != 1).any() or (self.weights != 1).any())
        )


def locate(values: Floats, knots: Floats) -> tuple[Integers, Floats]:
    """Each value's segment, as a position in `knots.ravel()`, and how far along it lies."""
    values = values.clip(knots[:, 0], knots[:, -1])
    segments = np.empty(values.shape, np.intp)
    for column, own in enumerate(knots):
        segments[:, column] = np.searchsorted(own[1:-1], values[:, column]) + column * len(own)
    starts, ends = knots.take(segments), knots.take(segments + 1)
    return segments, (values - starts) / np.where(ends > starts, ends - starts, 1)


def on_curves(heights: NDArray[Any], segments: Integers, fractions: NDArray[Any]) -> NDArray[Any]:
    flat = heights.ravel()
    return flat.take(segments) + np.diff(flat).take(segments) * fractions
