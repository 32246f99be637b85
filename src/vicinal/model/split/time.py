"""Rows in order of time: columns that hold it, targets that drift with it, and series.

A target drifts if, in the order of a date, adjacent targets agree more than by chance, or if its
mean or its covariance with a column differs between twelve periods.

Rows with no date are a series if adjacent ones are clearly more alike than those a twentieth of the
file apart, not counting the columns that the file is sorted by. At least 20 contiguous blocks then
serve as groups. A series of under 100 rows, or a shuffled one, is not detected.
"""

import re
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask
from vicinal.data.dataset import UNKNOWN, Dataset, Examples, Schema, Task
from vicinal.model.split.groups import (
    adjacent_pairs,
    are_the_classes,
    chance_difference,
    group_means,
    percentile_ranks,
    renumbered,
    sample_rows,
    standard_errors,
)

_DAY = 86_400
_UNIX_TIMES = (6e8, 2.5e9)
_STANDARD_ERRORS = 4
_LEAST_CORRELATION = 0.05
_FEWEST_EXCESS_PAIRS = 5
_BANDS = 4
_PERIODS, _FEWEST_IN_A_PERIOD = 12, 20
_FALSE_ALARMS = 1e-4
_LEAST_DRIFT = 0.02
_MOST_ROWS, _MOST_COLUMNS, _MOST_CLASSES = 20_000, 30, 5
# A target that changes with age says nothing about when its row was recorded.
_AGE = re.compile(r"(?i)birth|(?<![a-z])(dob|born)(?![a-z])")
_MADE = re.compile(r"(?i)buil[dt]|blt|construct|renov|remod|model|found|grad|manufact|hire")

# A series with no date.
_FEWEST_ROWS = 100
_FEWEST_BLOCKS = 20
_PAIRS, _FEWEST_PAIRS = 2000, 20
_MOST_SERIES_COLUMNS = 40
_LEAST_AUTOCORRELATION = 0.15
_RUN_SPREAD = 0.1  # of their mean length, where runs that end by chance have about 0.7
_RUNS_OF_A_VALUE = 3  # as where a few sorted files were joined


class Timeline(NamedTuple):
    """Each row's time, or NaN. It is in seconds since 1970 if it follows a `calendar`."""

    times: Floats
    calendar: bool


def timelines(data: Dataset) -> dict[str, Timeline]:
    """Read the dates, the column that the user named, and the dates that are written as numbers."""
    dated = {column.name for column in data.schema.dates}
    found = {name: Timeline(times, name in dated) for name, times in data.dates.items()}
    numbers = dates_in_numbers(data.examples, data.schema)
    return found | {
        name: Timeline(each, True) for name, each in numbers.items() if name not in found
    }


def is_yearly(timeline: Timeline) -> bool:
    instants = np.unique(timeline.times[~np.isnan(timeline.times)])
    return bool((np.diff(instants) >= 365 * _DAY).all())


def times_of(data: Dataset, name: str) -> Floats:
    """Read the time column of new rows, which may lack it."""
    found = timelines(data).get(name)
    return found.times if found else np.full(len(data.examples), np.nan)


def instant_columns(examples: Examples, schema: Schema) -> Integers:
    """Find the numbers that only grow as time passes, among the columns of `Features.numbers`."""
    growing = {*dates_in_numbers(examples, schema), schema.time}
    growing |= {column.name for column in schema.dates if column.parts and not column.is_clock}
    if growing == {None}:  # Spares listing the pixels of a picture.
        return np.arange(0)
    sources = schema.number_sources
    return np.array(sorted(sources.index(name) for name in growing if name in sources), np.intp)


def dates_in_numbers(examples: Examples, schema: Schema) -> dict[str, Floats]:
    """Read Unix times, and years with any month, day and hour. The year's column names the date."""
    numbers = examples.features.numbers
    if schema.is_multidimensional or numbers.dtype == np.uint8:
        return {}
    names = schema.used if schema.row_shape else [column.name for column in schema.numbers]
    columns, dates = dict(zip(names, numbers.T, strict=False)), {}
    sample = numbers[sample_rows(len(numbers), 100), : len(names)]
    for j in np.flatnonzero((sample > _UNIX_TIMES[0]).any(axis=0)):
        for per_second in (1, 1e3, 1e6, 1e9):
            if _lies_within(seconds := numbers[:, j].astype(float) / per_second, *_UNIX_TIMES):
                dates[names[j]] = seconds
    dates = {name: each for name, each in dates.items() if np.nanmax(each) - np.nanmin(each) > 60}

    def part(pattern: str, low: int, high: int) -> str | None:
        heading = re.compile(
            rf"(?:^|[\W_]|(?<=[a-z])(?=[A-Z]))(?i:{pattern})(?![a-z])(?!.*[Ww]eek)"
        )
        named = (name for name in names if heading.search(name) and not _MADE.search(name))
        return next((each for each in named if _lies_within(columns[each], low, high)), None)

    if year := part("year|yr", 1900, 2100):
        month = part("month|mnth|mo", 1, 12)
        day, hour = (part("day", 1, 31), part("hour|hr", 0, 24)) if month else (None, None)
        months = 12 * (columns[year] - 1970) + (np.nan_to_num(columns[month] - 1) if month else 0)
        starts = np.nan_to_num(months).astype(np.int64).astype("M8[M]").astype("M8[s]")
        dates[year] = np.where(np.isnan(months), np.nan, starts.astype(np.int64))
        dates[year] += _DAY * np.nan_to_num(columns[day] - 1) if day else 0
        dates[year] += 3600 * np.nan_to_num(columns[hour]) if day and hour else 0
    return dates


def _lies_within(values: Array, low: float, high: float) -> bool:
    present = values[~np.isnan(values)]
    return bool(len(present) and low <= present.min() and present.max() <= high)


def drifting_dates(examples: Examples, dates: dict[str, Timeline], rows: Integers) -> list[str]:
    """Name the dates with which the targets of these unrelated `rows` change."""
    drifting = []
    for name, (times, _) in dates.items():
        dated = rows[~np.isnan(times[rows])]
        if _AGE.search(name) or len(dated) < 2:
            continue
        first, second = adjacent_pairs(times[dated])
        task: Task = "regression" if examples.targets.dtype.kind == "f" else "classification"
        sample = dated[sample_rows(len(dated), _MOST_ROWS)]
        in_order = examples.targets[dated[np.r_[first, second[-1]]]]
        is_correlated = follows_predecessor(in_order, task)
        if is_correlated or _periods_differ(examples.take(sample), times[sample]):
            drifting.append(name)
    return drifting


def follows_predecessor(targets: Array, task: Task) -> bool:
    """Tell whether adjacent targets agree clearly more often than in a random order."""
    n_pairs = len(targets) - 1
    if n_pairs < 1:
        return False
    if task == "regression":
        # Bands of equal count make the test blind to heavy tails.
        edges = np.quantile(targets, np.arange(1, _BANDS) / _BANDS, method="lower")
        targets = np.searchsorted(np.unique(edges), targets)
    shares = np.unique(targets, return_counts=True)[1] / len(targets)
    chance = np.sum(shares**2)
    excess = np.count_nonzero(targets[1:] == targets[:-1]) - n_pairs * chance
    variance = n_pairs * max(0.0, chance + chance**2 - 2 * np.sum(shares**3))
    least = _LEAST_CORRELATION * n_pairs * (1 - chance)
    return bool(excess > max(_STANDARD_ERRORS * np.sqrt(variance), least, _FEWEST_EXCESS_PAIRS))


def _periods_differ(examples: Examples, times: Floats) -> bool:
    """Test whether the mean target, or its covariance with a column, differs between periods."""
    from scipy.special import chdtri

    count = min(_PERIODS, len(times) // _FEWEST_IN_A_PERIOD)
    periods = renumbered((percentile_ranks(times) * count).astype(np.intp))
    if not (freedom := periods.max()):
        return False
    targets, hours = examples.targets, renumbered(times % _DAY // 3600)
    if targets.dtype.kind == "f":
        outcomes = [percentile_ranks(targets)]
    else:
        classes, counts = np.unique(targets, return_counts=True)
        commonest = np.argsort(-counts)[: min(_MOST_CLASSES, len(classes) - 1)]
        enough = np.minimum(counts, len(targets) - counts) >= 3 * count
        outcomes = [targets == classes[each] for each in commonest if enough[each]]
    # A daily cycle is no drift, and its variance would drown one.
    series = [each - group_means(each, hours)[hours] for each in outcomes]
    columns = [percentile_ranks(each) - 0.5 for each in examples.features.numbers.T[:_MOST_COLUMNS]]
    series += [each * column for each in series[:1] for column in columns]
    limit = chdtri(freedom, _FALSE_ALARMS / max(1, len(series)))
    for each in series:
        between = np.square(group_means(each, periods) - each.mean()) @ np.bincount(periods)
        if between > max(limit, freedom + _LEAST_DRIFT * len(each)) * (each.var() + 1e-12):
            return True
    return False


def series_blocks(examples: Examples, rows: Integers, groups: Integers) -> Integers | None:
    """Cut these `rows` into contiguous blocks, if adjacent ones are alike and not just sorted.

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
    features, targets = examples.features, examples.targets
    if targets.dtype.kind != "f":  # Classes that the model does not know need not be one class.
        targets = np.where(targets == UNKNOWN, UNKNOWN - np.arange(len(targets)), targets)
    columns = [targets, *_some(features.numbers), *_some(features.categories)]
    columns = [each[picked] for each in columns]
    keys, same_cell = _sort_keys(columns, len(rows), _is_in_even_runs(targets[rows]))
    gaps = {j: _gaps(each) for j, each in enumerate(columns) if j not in keys}
    far = int(np.flatnonzero(same_cell.sum(axis=1) >= _FEWEST_PAIRS).max(initial=0))
    others = [each for j, each in gaps.items() if j and each.any()]
    candidates = [np.mean(others, axis=0)] if others else []
    for each in candidates + [gaps[j] for j in gaps if not j]:
        gains = (each[far] - each[0])[same_cell[far]]
        # The added tenth keeps a column that nearly equals a sort key from passing for a series.
        least = _LEAST_AUTOCORRELATION * (each[far][same_cell[far]].sum() + 0.1 * len(gains))
        if gains.sum() > least and standard_errors(gains) > 4:
            blocks = _blocks(len(rows), lags[1:], each.mean(axis=1))
            return None if are_the_classes(blocks, targets[rows]) else blocks
    return None


def _some(columns: Array) -> Array:
    return columns.T[:: 1 + columns.shape[1] // _MOST_SERIES_COLUMNS]


def _gaps(column: Array) -> Floats:
    """Compare the rows at each lag with those at lag 0, where 1 is usual for unrelated rows."""
    if column.dtype in (np.int32, np.int64):  # Categories and classes have no order.
        return (column[1:] != column[0]) / (chance_difference(column) or 1.0)
    values = percentile_ranks(column.ravel()).reshape(column.shape)
    return np.square(values[1:] - values[0]) / (chance_difference(values) or 1.0)


def _is_in_even_runs(targets: Array) -> bool:
    """Tell whether each class's runs are about equally long, as in folds that were each sorted.

    Such labels are no series by themselves, since the classes' shares never wander.
    """
    if targets.dtype.kind == "f":
        return False
    starts = np.r_[0, 1 + np.flatnonzero(np.diff(targets))]
    lengths, classes = np.diff(starts, append=len(targets)), renumbered(targets[starts])
    spread = np.abs(lengths / group_means(lengths, classes)[classes] - 1)
    return bool(spread.mean() <= _RUN_SPREAD and np.bincount(classes).min() > 2 < lengths.mean())


def _sort_keys(columns: list[Array], n_rows: int, by_class: bool) -> tuple[set[int], Mask]:
    """Find the columns that the rows are sorted by, one within the ties of the other.

    Also mark, for each lag, the pairs that agree in the keys that seldom change and in the class.
    """
    keys: set[int] = set()
    tied = same_cell = np.ones(columns[0][1:].shape, bool)
    while tied[0].sum() >= _FEWEST_PAIRS / 2:
        others = (j for j in range(len(columns)) if j not in keys)
        found = (j for j in others if _is_sorted(columns[j], tied[0], n_rows))
        if (key := 0 if by_class and not keys else next(found, None)) is None:
            break
        keys.add(key)
        column = np.nan_to_num(columns[key])
        tied = tied & (column[1:] == column[0])
        if tied[0].mean() >= 0.8 or (not key and column.dtype.kind != "f"):
            same_cell = tied
    return keys, same_cell


def _is_sorted(column: Array, pairs: Mask, n_rows: int) -> bool:
    """Tell whether the values only rise or only fall, or each stands in very few runs."""
    here, after = column[0, pairs], column[1, pairs]
    rises, falls = np.count_nonzero(after > here), np.count_nonzero(after < here)
    changes = (rises + falls) / len(here)
    distinct = len(np.unique(column))
    runs = _RUNS_OF_A_VALUE if distinct < _FEWEST_BLOCKS else 1.5
    in_runs = changes < 0.7 and changes * n_rows <= runs * distinct
    return bool(in_runs or min(rises, falls) <= 0.02 * max(rises, falls))


def _blocks(n_rows: int, lags: Integers, variogram: Floats) -> Integers:
    """Make blocks much longer than the range of the likeness, so that their edges matter little.

    More rows give a tighter bound, in which the edges must matter less still.
    """
    rise = variogram - variogram[0]
    extent = lags[np.argmax(rise >= 0.8 * rise.max())]
    length = extent * max(2, (n_rows / extent) ** (1 / 3) / 3)
    return np.arange(n_rows) * max(_FEWEST_BLOCKS, int(n_rows / length)) // n_rows
