"""What each feature column means: decided once, from all its cells and never from the target."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.data.dataset import UNKNOWN, CategoryColumn, NumberColumn
from vicinal.data.dates import are_dates, instants
from vicinal.data.numerals import Numbers, check_finite, check_no_strays, fits_unit, read_numbers
from vicinal.data.spelling import factorize, is_missing, merge_spellings, value_key
from vicinal.data.table import Cells

_IDENTIFIER_HEADING = re.compile(r"(?i:(^|[\W_])(uu|gu)?id$|^id[\W_]|^unnamed\W)|[a-z](ID|Id)$")
_FEWEST_IDENTIFIERS = 10
# With no more distinct numbers than this, "1, 2, 3, 4+" is a fair set of categories.
_MOST_NUMBERED_LEVELS = 10


class NumberReading(NamedTuple):
    column: NumberColumn
    values: NDArray[np.float64]


class CategoryReading(NamedTuple):
    column: CategoryColumn
    codes: NDArray[np.int32]


class Dropped(NamedTuple):
    """An unused column. It may still show that rows are not independent."""

    reason: str
    instants: NDArray[np.float64] | None = None
    repeats: bool = False


def interpret(cells: Cells, notes: list[str]) -> NumberReading | CategoryReading | Dropped:
    """Take a column for numbers or categories, or drop it with the reason."""
    numbers = read_numbers(cells)
    if not cells.declared_category and is_number_column(numbers):
        check_no_strays(cells, numbers, ", or leave the column out with --drop")
        check_finite(cells, numbers)
        reading = NumberReading(NumberColumn(cells.name, numbers.unit), numbers.values)
        return _useless_numbers(cells.name, numbers.values) or reading
    codes, texts = factorize(cells.texts())
    present = [text for text in texts if not is_missing(text)]
    if not present:
        return Dropped("empty")
    if len(present) > 1 and are_dates(present):
        return Dropped("date", instants=instants(texts)[codes])
    groups = merge_spellings(codes, texts)
    levels = {"" if is_missing(group[0]) else key: group[0] for key, group in groups.items()}
    if len(levels) == 1:
        return Dropped("constant")
    n_present = np.count_nonzero(np.array([not is_missing(text) for text in texts])[codes])
    if 0.5 <= numbers.share() < 1:
        stray = cells.cite(int(numbers.strays.argmax()))
        notes.append(f"{stray}, so the column was read as text, not numbers.")
    if useless := _useless_text(cells.name, present, int(n_present)):
        return useless
    column = CategoryColumn(cells.name, tuple(key and levels[key] for key in sorted(levels)))
    return CategoryReading(column, _level_numbers(texts, column)[codes])


def is_number_column(numbers: Numbers) -> bool:
    """Tell whether a column is meant as numbers, so that any other text in it is a mistake."""
    share = numbers.share()
    if share == 1 or share < 0.9:
        return share == 1
    return len(np.unique(numbers.values[~np.isnan(numbers.values)])) > _MOST_NUMBERED_LEVELS


def read_number_column(cells: Cells, column: NumberColumn) -> NDArray[np.float64]:
    """Read new cells of a known number column."""
    numbers = read_numbers(cells)
    check_no_strays(cells, numbers)
    check_finite(cells, numbers)
    present = ~np.isnan(numbers.values)
    if present.any() and not fits_unit(numbers.unit, column.unit):
        known = f"in {column.unit}" if column.unit else "with no unit"
        raise InputError(
            f"{cells.cite(int(present.argmax()))}, but the training rows had numbers {known}. "
            "Write them the same way."
        )
    return numbers.values


def read_category_column(cells: Cells, column: CategoryColumn) -> NDArray[np.int32]:
    """Read new cells of a known category column."""
    codes, texts = factorize(cells.texts())
    return _level_numbers(texts, column)[codes]


def _level_numbers(texts: list[str], column: CategoryColumn) -> NDArray[np.int32]:
    numbers = {value_key(level): number for number, level in enumerate(column.levels)}
    keys = ("" if is_missing(text) else value_key(text) for text in texts)
    return np.array([numbers.get(key, UNKNOWN) for key in keys], np.int32)


def _useless_numbers(name: str, values: NDArray[np.float64]) -> Dropped | None:
    present = values[~np.isnan(values)]
    if present.min() == present.max():
        return Dropped("constant")
    if (present % 1).any():
        return None
    if _IDENTIFIER_HEADING.search(name):
        return _named_identifier(len(np.unique(present)), len(present))
    if len(present) >= _FEWEST_IDENTIFIERS and present[0] in (0, 1):
        steps = np.diff(present)
        # Rows that were removed leave a few gaps in the count.
        if (steps > 0).all() and (steps == 1).mean() >= 0.9:
            return Dropped("row number")
    return None


def _useless_text(name: str, distinct: list[str], n_present: int) -> Dropped | None:
    if _IDENTIFIER_HEADING.search(name):
        return _named_identifier(len(distinct), n_present)
    if len(distinct) < max(_FEWEST_IDENTIFIERS, 0.8 * n_present):
        return None
    wordy = sum(text.count(" ") for text in distinct) >= 4 * len(distinct)
    return Dropped("free text" if wordy else "identifier")


def _named_identifier(n_distinct: int, n_present: int) -> Dropped | None:
    """Judge a column that is headed like an identifier. With few values it is a useful code."""
    if n_distinct < max(_FEWEST_IDENTIFIERS, 0.02 * n_present):
        return None
    return Dropped("identifier", repeats=n_distinct < 0.98 * n_present)
