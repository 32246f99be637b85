"""The form shared by the distances that give each column of a table its own coordinates.

`plain` and `weighted` fill it in. A target mean is the mean target of a category's level, shrunk
toward the overall mean, so that a column with hundreds of levels needs few coordinates.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Array, Floats, Mask
from vicinal.base.cores import thread_count
from vicinal.base.threads import run, spans
from vicinal.data.dataset import Features, Schema
from vicinal.kernels.products import product
from vicinal.learning.curves import locate, on_curves
from vicinal.learning.distances.base import Candidate, has_form, source_spreads
from vicinal.learning.training_set import TrainingSet

Positions = NDArray[np.int32]
Precision = Literal["float32", "float64"]

MOST_LEVELS = 64
_INDICATOR_CELLS = 50_000_000
_PRIOR_ROWS = 10
_MOST_MEANS = 8
_CELLS_IN_CACHE, _FEWEST_ROWS = 1 << 17, 256
_SECONDS_PER_CELL = 1e-8
# Far beyond any training row, and it still fits in float32 once weighted.
_FARTHEST = 1e25
_FEWEST_SAMPLED, _MOST_SAMPLED, _MOST_SAMPLED_CELLS = 500, 40_000, 5_000_000


def _empty(*shape: int, dtype: type = np.float64) -> Callable[[], Array]:
    return lambda: np.empty(shape, dtype)


@dataclass(frozen=True, kw_only=True)
class ColumnDistance(Candidate):
    """Scaled numbers, flags and target means, then weights, curves and a linear map.

    The raw coordinates are, in this order:

    - each number as `(x - center) / scale`, with `fill` for a missing x. The x of a column
      in `instants` is first clipped to its pair in `limits`;
    - a 0/1 flag for a missing cell, for each number column in `flagged`;
    - a 0/1 flag for each (category column, level) pair in `indicators`;
    - `means[i, level]` for the category column `mean_columns[i]`. The last entry is for
      unknown levels.

    Each is multiplied by its entry in `weights`. If there are `knots`, number j then gains the
    curve through `knots[j]` and `heights[j]` at `x / scale`. Coordinates of weight 0 are
    dropped, and the rest are multiplied by `matrix` unless it is empty.
    """

    precision: Precision
    fill: Floats
    center: Floats
    scale: Floats
    weights: Floats
    flagged: Positions = field(default_factory=_empty(0, dtype=np.int32))
    indicators: Positions = field(default_factory=_empty(0, 2, dtype=np.int32))
    mean_columns: Positions = field(default_factory=_empty(0, dtype=np.int32))
    means: Floats = field(default_factory=_empty(0, 1))
    knots: Floats = field(default_factory=_empty(0, 0))
    heights: Floats = field(default_factory=_empty(0, 0))
    matrix: Floats = field(default_factory=_empty(0, 0))
    instants: Positions = field(default_factory=_empty(0, dtype=np.int32))
    limits: Floats = field(default_factory=_empty(0, 2))
    coded_classes: int = 0
    """How many classes there were when the means were learned, which fixes how they are coded."""

    @classmethod
    def like(cls, other: "ColumnDistance", **changes: Any) -> Self:
        """Start from another candidate's fields."""
        return cls(**vars(other) | changes)

    # From rows to vectors

    @property
    def width(self) -> int:
        return int(np.count_nonzero(self.weights))

    @property
    def n_numbers(self) -> int:
        return int(np.count_nonzero(self.weights[: len(self.fill)]))

    def coordinates(self, rows: Features) -> Array:
        points = np.empty((len(rows), self.width), self.precision)

        def fill(block: slice) -> None:
            points[block] = self._weighted(Features(rows.numbers[block], rows.categories[block]))

        blocks = spans(len(rows), max(_FEWEST_ROWS, _CELLS_IN_CACHE // max(1, len(self.weights))))
        run(fill, blocks, thread_count(None), len(rows) * len(self.weights) * _SECONDS_PER_CELL)
        return points

    def raw(self, rows: Features) -> Floats:
        """The coordinates before any weight or curve."""
        with np.errstate(over="ignore"):
            scaled = (self._filled(rows.numbers) - self.center) / self.scale
        columns, levels = self.indicators.T
        flags = np.isnan(rows.numbers[:, self.flagged]), rows.categories[:, columns] == levels
        return np.hstack([scaled.clip(-_FARTHEST, _FARTHEST), *flags, self.target_means(rows)])

    def target_means(self, rows: Features) -> Floats:
        levels = np.minimum(rows.categories[:, self.mean_columns], self.means.shape[1] - 1)
        return self.means[np.arange(len(self.means)), levels]

    def curve_inputs(self, numbers: Array) -> Floats:
        # Not centered, since one huge outlier would then round all other values together.
        with np.errstate(over="ignore"):
            return self._filled(numbers) / self.scale

    def _filled(self, numbers: Array) -> Floats:
        filled = np.where(np.isnan(numbers), self.fill, numbers)
        filled[:, self.instants] = filled[:, self.instants].clip(*self.limits.T)
        return filled

    def _weighted(self, rows: Features) -> Floats:
        coordinates = self.raw(rows) * self.weights
        if self.knots.size:
            segments, fractions = locate(self.curve_inputs(rows.numbers), self.knots)
            coordinates[:, : len(self.knots)] += on_curves(self.heights, segments, fractions)
        coordinates = coordinates[:, self.weights > 0]
        return product(coordinates, self.matrix) if self.matrix.size else coordinates

    # Learning it again

    @property
    def has_target_means(self) -> bool:
        return len(self.mean_columns) > 0

    def for_fold(self, training: TrainingSet, known: Mask | None = None) -> Self:
        if not self.has_target_means:
            return self
        known = np.ones(len(training), bool) if known is None else known
        categories = training.features.categories
        means = np.zeros((len(self.mean_columns), categories.max() + 2))
        coded_classes = self.coded_classes or training.n_classes
        codes = _target_codes(training, known, coded_classes)
        weights = training.row_weights[known]
        codes = (codes - weights @ codes / weights.sum()) * weights[:, None]
        for position, column in enumerate(self.mean_columns):
            levels = categories[known, column] % means.shape[1]
            sums = np.bincount(levels, codes[:, position % codes.shape[1]], means.shape[1])
            means[position] = sums / (np.bincount(levels, weights, means.shape[1]) + _PRIOR_ROWS)
        return replace(self, means=means, coded_classes=coded_classes)

    def with_time_limits(self, instants: Array, rows: Features) -> Self:
        times = rows.numbers[:, instants]
        times = np.where(np.isnan(times), self.fill[instants], times)
        limits = np.column_stack([times.min(axis=0), times.max(axis=0)])
        return replace(self, instants=instants.astype(np.int32), limits=limits)

    def with_times_of(self, rows: Features) -> Self:
        return self.with_time_limits(self.instants, rows)

    def with_voters(self, training: TrainingSet) -> Self:
        rows = training.features
        distance = super().with_voters(training)._with_levels(rows.categories)
        return distance.for_fold(training).with_times_of(rows)

    def _with_levels(self, categories: Positions) -> Self:
        """Flag the common levels that have no flag yet, as strongly as is usual in their column."""
        known = {*map(tuple, self.indicators.tolist())}
        common = common_levels(categories, MOST_LEVELS, len(categories)).tolist()
        first = len(self.fill) + len(self.flagged)
        end = first + len(known)
        strengths = self.weights.copy()
        if self.matrix.size:
            strengths[strengths > 0] *= np.linalg.norm(self.matrix, axis=1)
        columns, flags = self.indicators[:, 0], strengths[first:end]
        usual = {column: np.median(flags[columns == column]) for column in np.unique(columns)}
        unflagged = (pair for pair in map(tuple, common) if pair not in known)
        new = [(column, level) for column, level in unflagged if level >= 0 and usual.get(column)]
        if not new:
            return self
        weights, matrix = np.insert(self.weights, end, [usual[c] for c, _ in new]), self.matrix
        if matrix.size:  # The new flags pass through the map unchanged.
            start = np.count_nonzero(weights[:end])
            old = np.delete(np.arange(len(matrix) + len(new)), np.arange(start, start + len(new)))
            matrix = np.eye(len(matrix) + len(new))
            matrix[np.ix_(old, old)] = self.matrix
        indicators = np.vstack([self.indicators, new]).astype(np.int32)
        return replace(self, indicators=indicators, weights=weights, matrix=matrix)

    # The columns' parts in it

    def _sources(self, schema: Schema) -> list[str]:
        """The name of the column that each weight belongs to."""
        numbers, categories = schema.number_sources, [each.name for each in schema.categories]
        sources = [*numbers, *(numbers[i] for i in self.flagged)]
        return sources + [categories[i] for i in (*self.indicators[:, 0], *self.mean_columns)]

    def _column_spreads(self, rows: Features, schema: Schema) -> dict[str, float]:
        if not self.width:
            return {}
        count = np.clip(_MOST_SAMPLED_CELLS // len(self.weights), _FEWEST_SAMPLED, _MOST_SAMPLED)
        points = replace(self, matrix=np.empty((0, 0))).coordinates(rows.take(slice(count)))
        return source_spreads(points, [*compress(self._sources(schema), self.weights)], self.matrix)

    def unweighted_columns(self, schema: Schema) -> list[str]:
        weighted = {*compress(self._sources(schema), self.weights)}
        weighted |= {column.name for column in schema.texts if self.text_weight}
        return [name for name in schema.used if name not in weighted]

    def ignoring(self, schema: Schema, names: Collection[str]) -> Self:
        """The same distance, with no weight on these columns."""
        kept = [name not in names for name in self._sources(schema)]
        return replace(self, weights=self.weights * kept)

    def without_columns(self, schema: Schema, names: Collection[str]) -> Self:
        """Their medians, knots and limits go too, since those are cells of the data."""
        distance, dropped = super().without_columns(schema, names), {*names}

        def kept(sources: Iterable[str]) -> Mask:
            return np.array([name not in dropped for name in sources], bool)

        numbers = kept(schema.number_sources)
        categories = kept(each.name for each in schema.categories)
        by_number: dict[str, Any] = {
            name: values
            for name in ("fill", "center", "scale", "knots", "heights")
            if len(values := getattr(self, name))
        }
        is_instant = numbers[self.instants]
        instants, limits = self.instants[is_instant], self.limits[is_instant]
        if schema.row_shape is not None:  # An array keeps its shape.
            for name, values in by_number.items():
                by_number[name] = np.where(numbers, values.T, float(name == "scale")).T.copy()
            return replace(distance, **by_number, instants=instants, limits=limits)
        number_at, category_at = (
            np.cumsum(each, dtype=np.int32) - 1 for each in (numbers, categories)
        )
        columns, levels = self.indicators[categories[self.indicators[:, 0]]].T
        has_means = categories[self.mean_columns]
        return replace(
            distance,
            **{name: values[numbers] for name, values in by_number.items()},
            flagged=number_at[self.flagged[numbers[self.flagged]]],
            indicators=np.column_stack([category_at[columns], levels]),
            mean_columns=category_at[self.mean_columns[has_means]],
            means=self.means[has_means],
            weights=self.weights[kept(self._sources(schema))],
            instants=number_at[instants],
            limits=limits,
        )

    def is_sound(self, schema: Schema) -> bool:
        n_numbers, n_means, n_instants = schema.n_numbers, len(self.means), len(self.instants)
        numbers = np.r_[self.flagged, self.instants]
        categories = np.r_[self.indicators[:, 0], self.mean_columns]
        n_curves, n_knots = self.knots.shape
        side = self.width if len(self.matrix) else 0
        return super().is_sound(schema) and bool(
            all(has_form(x, float, n_numbers) for x in (self.fill, self.center, self.scale))
            and has_form(self.weights, float, n_numbers + len(self.flagged) + len(categories))
            and has_form(self.flagged, np.int32, len(self.flagged))
            and has_form(self.indicators, np.int32, len(self.indicators), 2)
            and has_form(self.mean_columns, np.int32, n_means)
            and has_form(self.means, float, n_means, max(1, self.means.shape[1]))
            and has_form(self.instants, np.int32, n_instants)
            and has_form(self.limits, float, n_instants, 2)
            and all(has_form(x, float, n_curves, n_knots) for x in (self.knots, self.heights))
            and has_form(self.matrix, float, side, side)
            and (n_curves == 0 or (n_curves == n_numbers and n_knots > 1))
            and ((numbers >= 0) & (numbers < n_numbers)).all()
            and ((categories >= 0) & (categories < len(schema.categories))).all()
            and (self.scale > 0).all()
            and (self.weights >= 0).all()
            and (np.diff(self.knots) >= 0).all()
        )


def common_levels(categories: Positions, most: int, all_rows: int) -> Positions:
    """Choose each column's commonest levels. A rarer level is equally far from all of them."""
    most = int(np.clip(_INDICATOR_CELLS // max(1, all_rows * categories.shape[1]), 2, most))
    pairs = []
    for position, column in enumerate(categories.T):
        levels, counts = np.unique(column, return_counts=True)
        commonest = levels[np.argsort(-counts, kind="stable")[:most]]
        pairs += [(position, level) for level in np.sort(commonest)]
    return np.array(pairs, np.int32).reshape(-1, 2)


def columns_worth_means(training: TrainingSet) -> Positions:
    """Each category column that has more levels than means, once for each of its means."""
    width = _means_per_level(training.n_classes)
    levels = np.array([len(np.unique(column)) for column in training.features.categories.T])
    return np.repeat(np.flatnonzero(levels > width + 1), width).astype(np.int32)


def _means_per_level(n_classes: int) -> int:
    return 1 if n_classes <= 2 else min(n_classes, _MOST_MEANS)


def _target_codes(training: TrainingSet, rows: Mask, coded_classes: int) -> Floats:
    """The numbers that are averaged, with shape (rows, width)."""
    classes = training.n_classes
    if not classes:
        return training.standard_targets[rows, None]
    if coded_classes <= _MOST_MEANS:
        codes = 2 * np.eye(classes, _means_per_level(coded_classes))
    else:
        # A random projection of the class shares keeps their distances, and reads no label.
        codes = np.random.default_rng(0).normal(size=(classes, _MOST_MEANS))
    return codes[training.targets[rows]]
