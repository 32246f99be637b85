"""A column that identifies subjects, recognized by its values whatever its heading.

It holds categories or whole numbers, with at least 8 values and none on over 30% of the rows. Its
targets agree within a value more than by chance. And either the other columns do too, or it has at
least 20 values of a few rows each, within which the target is nearly constant.
"""

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.data.columns.identifiers import is_identifier_heading
from vicinal.data.dataset import Examples, Schema
from vicinal.model.split.groups import (
    adjacent_pairs,
    chance_difference,
    comparable,
    differences,
    percentile_ranks,
    sample_rows,
    standard_errors,
)

_FEWEST_VALUES, _MANY_VALUES = 8, 20
_LARGEST_SHARE = 0.3
_LEAST_REPEATED_SHARE = 0.2
_MOST_ROWS, _MOST_COLUMNS = 20_000, 200
# Shares of the usual difference between rows that may be left between rows of one value.
_RESEMBLING_ROWS, _ROWS_OF_FEW_VALUES, _RESEMBLING_TARGETS = 0.7, 0.5, 0.9
_SAME_CLASSES, _SAME_VALUES = 0.15, 0.03
_MOST_ROWS_OF_A_CODE = 20
_LEAST_ROUGHNESS = 0.6


def find_identifier(examples: Examples, schema: Schema) -> str | None:
    """Name the column within whose values both the rows and their targets resemble each other."""
    features = examples.features
    if schema.is_multidimensional or features.numbers.shape[1] > _MOST_COLUMNS * 10:
        return None
    names = schema.used if schema.row_shape else [column.name for column in schema.numbers]
    found = {
        name: _identified(examples, name, column, is_number=True)
        for name, column in zip(names[:_MOST_COLUMNS], features.numbers.T, strict=False)
        if _could_be_codes(column)
    }
    for category, codes in zip(schema.categories, features.categories.T, strict=True):
        missing = np.array([not level for level in category.levels])[codes]
        column = np.where(missing, np.nan, codes)
        found[category.name] = _identified(examples, category.name, column, is_number=False)
    # Where identifiers nest, as visits do in patients, the coarsest keeps them all whole.
    return min(filter(found.get, found), key=found.__getitem__, default=None)


def _could_be_codes(column: Floats) -> bool:
    """Codes are handed out in even steps, or are long and scattered."""
    sample = column[sample_rows(len(column), 200)]
    if (np.nan_to_num(sample) % 1).any() or np.isnan(sample).all():
        return False
    values = np.unique(column[~np.isnan(column)]).astype(np.float64)
    if len(values) < _FEWEST_VALUES or (values % 1).any() or np.abs(values).max() > 2**53:
        return False
    steps = np.diff(values)
    return bool(np.mean(steps == steps.min()) >= 0.7 or (values[0] >= 100 and steps.mean() >= 5))


def _identified(examples: Examples, name: str, column: Floats, *, is_number: bool) -> int:
    """Count the column's values if it acts as an identifier, and otherwise give 0."""
    rows = np.flatnonzero(~np.isnan(column))
    values, counts = np.unique(column[rows], return_counts=True)
    if (
        len(values) < _FEWEST_VALUES
        or len(rows) < (1 - _LARGEST_SHARE) * len(column)
        or counts.max() > _LARGEST_SHARE * len(rows)
        or len(values) > (1 - _LEAST_REPEATED_SHARE) * len(rows)
    ):
        return 0
    if len(rows) > _MOST_ROWS:
        # Fewer values, where each has few rows, and otherwise fewer rows of each.
        kept = values[: max(1000, len(values) * _MOST_ROWS // len(rows))]
        rows = rows[column[rows] <= kept[-1]]
        rows = rows[sample_rows(len(rows), _MOST_ROWS)]
    first, second = adjacent_pairs(column[rows])
    same = column[rows[first]] == column[rows[second]]
    inside, targets = (first[same], second[same]), comparable(examples.targets[rows])
    gaps, chance = differences(targets, *inside), chance_difference(targets)
    if standard_errors(chance - gaps) < 3 or gaps.mean() >= _RESEMBLING_TARGETS * chance:
        return 0
    between = _across_values(column[rows], is_number)
    apart = differences(targets, *between).mean()
    if is_identifier_heading(name) and gaps.mean() < _RESEMBLING_ROWS * apart:
        return len(values)
    n_classes = 0 if targets.dtype.kind == "f" else len(np.unique(targets))
    if len(values) < 2 * n_classes:  # It may be the class under another name.
        return 0
    # Where only the targets agree, a column with few values or many rows of each is a category.
    many = len(values) >= _MANY_VALUES
    is_code = many and counts.mean() <= _MOST_ROWS_OF_A_CODE and apart > _LEAST_ROUGHNESS * chance
    if is_code and gaps.mean() < (_SAME_CLASSES if n_classes else _SAME_VALUES) * apart:
        return len(values)
    ratio = _within_to_between(examples.take(rows), column[rows], inside, between)
    return len(values) if ratio < (_RESEMBLING_ROWS if many else _ROWS_OF_FEW_VALUES) else 0


def _across_values(column: Floats, is_number: bool) -> tuple[Integers, Integers]:
    """Pair rows of different values. Adjacent measurements are alike, unlike adjacent codes."""
    rng = np.random.default_rng(0)
    if not is_number:
        return np.arange(len(column)), rng.permutation(len(column))
    order = np.argsort(column)
    _, starts, counts = np.unique(column[order], return_index=True, return_counts=True)
    value = rng.integers(len(starts) - 1, size=len(column))
    lower, upper = (order[starts[each] + rng.integers(counts[each])] for each in (value, value + 1))
    return lower, upper


def _within_to_between(
    examples: Examples,
    own: Floats,
    inside: tuple[Integers, Integers],
    between: tuple[Integers, Integers],
) -> float:
    """Compare the rows of one value with those of two, as a mean ratio over the other columns.

    A column that changes smoothly with the value, as height does with age, is no sign of a code.
    """
    features = examples.features
    numbers = features.embedded if features.embedded.shape[1] else features.numbers
    ratios = []
    for column in [
        *map(percentile_ranks, numbers.T[:_MOST_COLUMNS]),
        *features.categories.T[:_MOST_COLUMNS],
    ]:
        near, far = (differences(column, *pairs).mean() for pairs in (inside, between))
        # A column that the value fixes may be the same thing under another heading.
        if far and (near or len(np.unique(column)) < len(np.unique(own)) - 1):
            is_smooth = far < _LEAST_ROUGHNESS * chance_difference(column)
            ratios.append(1.0 if is_smooth else min(near / far, 1.0))
    return float(np.mean(ratios)) if len(ratios) > 1 else 1.0
