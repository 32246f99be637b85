"""The candidates that only scale the numbers, and look at no label."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from vicinal.base.arrays import Array, Floats, error_unit
from vicinal.data.dataset import Features, Schema
from vicinal.learning.distances.base import Context, SearchMetric
from vicinal.learning.distances.columns import MOST_LEVELS, ColumnDistance, common_levels
from vicinal.learning.training_set import TrainingSet

_DOUBLE_CELLS = 25_000_000


class ZScores(ColumnDistance):
    """Each number column has the same spread, and each common level a flag."""

    name = "z-score"

    @classmethod
    def fit(cls, training: TrainingSet, context: Context) -> Self:
        return cls.of(training.features, context.total_rows, context.metric or "euclidean")

    @classmethod
    def of(cls, rows: Features, total_rows: int, metric: SearchMetric = "euclidean") -> Self:
        """Learn from `rows`, a sample of `total_rows`."""
        n_numbers = rows.numbers.shape[1]
        summaries = [_summarize(column) for column in rows.numbers.T]
        median, mean, spread = np.array(summaries).reshape(n_numbers, 3).T.copy()
        indicators = common_levels(rows.categories, MOST_LEVELS, total_rows)
        small = total_rows * (n_numbers + len(indicators)) <= _DOUBLE_CELLS
        return cls(
            metric=metric,
            precision="float64" if small and rows.numbers.dtype == np.float64 else "float32",
            fill=median,
            center=mean,
            scale=np.where(spread > 0, spread, 1.0),
            indicators=indicators,
            weights=np.ones(n_numbers + len(indicators)),
        )

    def describe_coordinates(self, schema: Schema, shares: dict[str, float]) -> Iterator[str]:
        if schema.n_numbers:
            yield "Numbers are standardized."


class SharedScale(ColumnDistance):
    """The numbers keep their relative sizes."""

    name = "shared"

    @classmethod
    def applies(cls, training: TrainingSet, context: Context) -> bool:
        return training.features.numbers.shape[1] > 1

    @classmethod
    def margin(cls, n_queries: int) -> float:
        return 2.0

    @classmethod
    def fit(cls, training: TrainingSet, context: Context) -> Self:
        plain: ZScores = context.fit(ZScores, training)
        n_numbers = len(plain.fill)
        if not len(plain.indicators) and not training.has_texts:
            return cls.like(plain, center=np.zeros(n_numbers), scale=np.ones(n_numbers))
        # Sized so that the numbers together weigh as much as their z-scores would.
        pooled = np.hypot.reduce(plain.scale / np.sqrt(n_numbers))
        return cls.like(plain, scale=np.full(n_numbers, pooled))

    def coordinates(self, rows: Features) -> Array:
        only_numbers = len(self.weights) == len(self.fill) and not len(self.instants)
        is_scaled = self.center.any() or (self.scale != 1).any() or (self.weights != 1).any()
        if only_numbers and not is_scaled:
            return filled(rows.numbers, self.fill)
        return super().coordinates(rows)

    def describe_coordinates(self, schema: Schema, shares: dict[str, float]) -> Iterator[str]:
        if schema.n_numbers:
            yield "Numbers keep their relative sizes."


def filled(numbers: Array, fill: Floats) -> Array:
    """Put `fill` in the missing cells. Complete rows keep their type, and are not copied."""
    missing = np.isnan(numbers)
    return np.where(missing, fill, numbers) if missing.any() else numbers


def _summarize(column: Array) -> tuple[float, float, float]:
    """Return the median, mean and standard deviation of the cells that are not missing."""
    values = column.astype(np.float64)
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return 0.0, 0.0, 0.0
    low, high = values.min(), values.max()
    if low == high:
        return low, low, 0.0
    # In units of a power of two, so that no sum or square leaves the range of float64.
    unit = error_unit(values)
    values /= unit
    return np.median(values) * unit, values.mean() * unit, values.std() * unit
