"""Typed rows to the vectors between which distance is measured."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Features, Schema

Scaling = Literal["z-score", "shared"]

_MOST_LEVELS = 64
_INDICATOR_CELLS = 100_000_000
_CELLS_PER_BLOCK = 1 << 20
_FEWEST_PIXELS = 64
# Far beyond any training row, and its square still fits in float64.
_FARTHEST = 1e30


@dataclass(frozen=True)
class Encoding:
    """A number becomes `(x - center) / scale`, with `fill` for a missing x.

    Each row of `indicators` is a (category column, level) pair that gets a 0/1 coordinate.
    `precision` names the float type in which the result is held.
    """

    scaling: Scaling
    precision: Literal["float32", "float64"]
    fill: NDArray[np.float64]
    center: NDArray[np.float64]
    scale: NDArray[np.float64]
    indicators: NDArray[np.int32]

    def vectors(self, features: Features) -> NDArray[Any]:
        numbers = features.numbers
        unchanged = not (len(self.indicators) or self.center.any() or (self.scale != 1).any())
        if unchanged and not np.isnan(numbers).any():
            return numbers
        width = len(self.fill) + len(self.indicators)
        vectors = np.empty((len(features), width), np.float64 if unchanged else self.precision)
        step = max(1, _CELLS_PER_BLOCK // width)
        columns, levels = self.indicators.T
        for start in range(0, len(features), step):
            block = slice(start, start + step)
            filled = np.where(np.isnan(numbers[block]), self.fill, numbers[block])
            vectors[block, : len(self.fill)] = filled if unchanged else self._scaled(filled)
            vectors[block, len(self.fill) :] = features.categories[block][:, columns] == levels
        return vectors

    def _scaled(self, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        with np.errstate(over="ignore"):
            return ((numbers - self.center) / self.scale).clip(-_FARTHEST, _FARTHEST)


def candidate_encodings(training: Features, schema: Schema) -> list[Encoding]:
    """Learn the encodings that are worth comparing, the likelier one first."""
    n_numbers = training.numbers.shape[1]
    summaries = [_summarize(column) for column in training.numbers.T]
    median, mean, spread = np.array(summaries).reshape(n_numbers, 3).T.copy()
    indicators = _common_levels(training.categories)
    precision: Any = "float64" if training.numbers.dtype == np.float64 else "float32"
    separate = np.where(spread > 0, spread, 1.0)
    z_scores = Encoding("z-score", precision, median, mean, separate, indicators)
    if n_numbers < 2:
        return [z_scores]
    if len(indicators):
        # One scale for all numbers, sized so that they weigh as much as z-scores would.
        pooled = np.full(n_numbers, np.hypot.reduce(spread / np.sqrt(n_numbers)) or 1.0)
        return [z_scores, Encoding("shared", precision, median, mean, pooled, indicators)]
    zeros, ones = np.zeros(n_numbers), np.ones(n_numbers)
    shared = Encoding("shared", precision, median, zeros, ones, indicators)
    return [shared] if _are_pixels(training, schema) else [z_scores, shared]


def _are_pixels(training: Features, schema: Schema) -> bool:
    """Z-scores would magnify the noise in pixels that hardly vary, at the price of a search."""
    is_picture = len(schema.row_shape or ()) > 1 or training.numbers.dtype == np.uint8
    return is_picture and training.numbers.shape[1] >= _FEWEST_PIXELS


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


def _common_levels(categories: NDArray[np.int32]) -> NDArray[np.int32]:
    """Choose each column's commonest levels. A rarer level is equally far from all of them."""
    most = int(np.clip(_INDICATOR_CELLS // max(1, categories.size), 2, _MOST_LEVELS))
    pairs = []
    for position, column in enumerate(categories.T):
        levels, counts = np.unique(column, return_counts=True)
        commonest = levels[np.argsort(-counts, kind="stable")[:most]]
        pairs += [(position, level) for level in np.sort(commonest)]
    return np.array(pairs, np.int32).reshape(-1, 2)
