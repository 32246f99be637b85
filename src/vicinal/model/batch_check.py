"""Noticing, without labels, that rows to predict are the training rows or are unlike them.

A batch is unlike them if the share of rows beyond the test rows' 95th percentile of nearest
distances has risen by 15 points, or if a column's Kolmogorov-Smirnov distance exceeds chance by
0.25. This is a hint with no guarantee, and it cannot see a change in the labels alone.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.wording import listing, option, percent, quantity, shortened
from vicinal.data.dataset import UNKNOWN, CategoryColumn, Features
from vicinal.kernels.row_filter import RowFilter
from vicinal.model.fitted import Fitted
from vicinal.model.split.duplicates import fingerprints, on_the_same_lines
from vicinal.model.split.groups import group_sizes, sample_rows

FEWEST_ROWS = 3
_MOST_ROWS, _MOST_TEST_ROWS, _MOST_NAMED = 2000, 300, 2
_FAR_QUANTILE, _FEWEST_OF_A_LEVEL = 0.95, 10
# A difference must be both too large for chance and large enough to matter.
_CHANCE, _LARGE_SHARE, _LARGE_SHIFT = 1e-4, 0.15, 0.25


class BatchCheck:
    """Compares batches with a model's own rows, which it samples on first use."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    def reuse(self, rows: Features, lines: Integers, nearest: Floats) -> str | None:
        """Say so if many of the rows are training rows, given their `nearest` distances."""
        fitted, is_equal = self._fitted, nearest == 0
        if is_equal.mean() < _LARGE_SHARE:
            return None
        tested = self._test_distances(np.arange(len(fitted.test)))
        if not _is_more_often(is_equal, tested == 0):
            training = fitted.saved.training
            _, here, there = np.intersect1d(lines, training.lines, return_indices=True)
            here, there = here[:_MOST_ROWS], there[:_MOST_ROWS]
            own, known = fingerprints(rows.take(here)), fingerprints(training.features.take(there))
            if not on_the_same_lines(lines[here], own, lines[here], known).any():
                return None
        unit = fitted.evaluation.guarantee.unit
        return (
            f"{np.count_nonzero(is_equal):,} of these {len(rows):,} {unit}s equal a training "
            f"{unit}, so the predictions look better than they are. "
            f"{option('leave_one_out', True)} answers each without itself."
        )

    def shift(self, rows: Features, nearest: Floats) -> str | None:
        """Say so if the rows lie farther off than the test rows did, or their columns differ."""
        fitted, (limit, were_far) = self._fitted, self._far
        is_far = _is_more_often(nearest > limit, were_far)
        # A period of time always differs from the whole past, as a week's weather does.
        if not is_far and fitted.evaluation.guarantee.scope == "test_period":
            return None
        moved = sorted(self._moved_columns(rows.take(sample_rows(len(rows), _MOST_ROWS)), is_far))
        if not (is_far or moved):
            return None
        unit = fitted.evaluation.guarantee.unit
        unlike = f"These {unit}s are unlike the training {unit}s, so the guarantee may not hold."
        if not moved:
            return (
                f"{unlike} {percent((nearest > limit).mean())} of them lie far from every training "
                f"{unit}, where {percent(were_far.mean())} of the test {unit}s did."
            )
        (_, name, how), others = moved[0], [name for _, name, _ in moved[1:]]
        also = f" Also shifted: {listing(others, _MOST_NAMED)}." * bool(others)
        return f"{unlike} Column {shortened(repr(name))} {how}.{also}"

    def _moved_columns(self, rows: Features, is_far: bool) -> Iterator[tuple[float, str, str]]:
        """Each shifted column's negated Kolmogorov-Smirnov distance, its name, and how it moved."""
        schema, known = self._fitted.schema, self._sorted_columns
        evidence = math.log(2 * max(1, len(known)) / _CHANCE) / 2
        for (name, position), usual in known.items():
            noise = math.sqrt(evidence * (1 / len(rows) + 1 / len(usual)))
            least = min(noise, 0.9) if is_far else noise + _LARGE_SHIFT
            if least > 1:
                return
            if (at := position - schema.n_numbers) < 0:
                values = np.sort(rows.numbers[:, position])
            else:
                codes = rows.categories[:, at]
                values = np.sort(np.where(np.isin(codes, usual), codes, UNKNOWN))
            if (distance := _largest_gap(values, usual)) >= least:
                if at < 0:
                    how = _number_change(values, usual)
                else:
                    how = _level_change(values, usual, schema.categories[at])
                yield -distance, name, how

    @cached_property
    def _sorted_columns(self) -> dict[tuple[str, int], Array]:
        """A sample of each plain number and category. Times move on, so they are left out."""
        fitted, schema = self._fitted, self._fitted.schema
        if fitted.saved.distance.takes_wide_rows or schema.is_multidimensional:
            return {}
        training = fitted.saved.training
        rows = training.features.take(sample_rows(len(training), _MOST_ROWS))
        names = schema.used if schema.row_shape else [each.name for each in schema.numbers]
        columns = {(name, i): rows.numbers[:, i] for i, name in enumerate(names)}
        for i, category in enumerate(schema.categories):
            # New rows bring new levels wherever many are rare, so those all count as one.
            codes = rows.categories[:, i]
            is_common = group_sizes(codes) >= max(_FEWEST_OF_A_LEVEL, len(codes) // 100)
            columns[category.name, schema.n_numbers + i] = np.where(is_common, codes, UNKNOWN)
        skipped = {fitted.provenance.time, *fitted.unweighted}
        return {key: np.sort(values) for key, values in columns.items() if key[0] not in skipped}

    @cached_property
    def _far(self) -> tuple[float, Array]:
        """The distance that few test rows exceed, and which of them do."""
        if not self._fitted.calibration:
            return np.inf, np.zeros(1, bool)
        distances = self._test_distances(min(self._fitted.calibration, key=len))
        limit = np.quantile(distances, _FAR_QUANTILE, method="higher")
        return limit, distances > limit

    def _test_distances(self, rows: Integers) -> Floats:
        """From a sample of these test rows to the nearest voter that the tested model had."""
        fitted, saved = self._fitted, self._fitted.saved
        queries = fitted.test.features.take(rows[sample_rows(len(rows), _MOST_TEST_ROWS)])
        if not fitted.refitted:
            return saved.neighbors(queries, 1)[0][:, 0]
        tested = RowFilter(np.arange(len(saved.training)) < len(fitted.training))
        return saved.neighbors(queries, 1, tested)[0][:, 0]


def _is_more_often(events: Array, usual: Array) -> bool:
    """Compare two shares by a likelihood ratio test."""
    if events.mean() < usual.mean() + _LARGE_SHARE:
        return False

    def fit(sample: Array) -> float:
        counts = np.bincount(sample)
        return float(sum(count * math.log(count / len(sample)) for count in counts if count))

    return fit(events) + fit(usual) - fit(np.r_[events, usual]) > -math.log(_CHANCE)


def _largest_gap(values: Array, usual: Array) -> float:
    """Between the distribution functions of two sorted samples. NaN is the largest value."""
    gaps = (
        usual.searchsorted(values, side) / len(usual)
        - values.searchsorted(values, side) / len(values)
        for side in ("left", "right")
    )
    return float(max(np.abs(each).max() for each in gaps))


def _number_change(values: Array, usual: Array) -> str:
    empty, was_empty = np.isnan(values).mean(), np.isnan(usual).mean()
    if abs(empty - was_empty) > _LARGE_SHARE or 1 in (empty, was_empty):
        return f"is empty in {percent(empty)} of them, against {percent(was_empty)} in training"
    here, there = (
        " to ".join(map(quantity, np.nanquantile(each, [0.1, 0.9], method="nearest")))
        for each in (values, usual)
    )
    return f"mostly runs from {here}, against {there} in training"


def _level_change(codes: Array, usual: Array, column: CategoryColumn) -> str:
    size = len(column.levels) + 1  # The last is for UNKNOWN.
    here, there = (np.bincount(each % size, minlength=size) / len(each) for each in (codes, usual))
    level = int(np.argmax(here - there))
    name = "new or rare" if level == size - 1 else shortened(repr(column.levels[level]))
    return (
        f"is {'empty' if name == repr('') else name} in {percent(here[level])} of them, "
        f"against {percent(there[level])} in training"
    )
