"""What each feature column means: decided once, from all its cells and never from the target."""

import re
import shlex
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.base.wording import counted
from vicinal.data.columns import identifiers
from vicinal.data.columns.dates import DateReading, describe_dates, holds_dates, holds_packed_dates
from vicinal.data.columns.numbers import (
    Numbers,
    check_finite,
    check_no_strays,
    fits_unit,
    read_numbers,
)
from vicinal.data.columns.spelling import factorize, is_missing, merge_spellings, value_key
from vicinal.data.dataset import UNKNOWN, CategoryColumn, NumberColumn, TextColumn
from vicinal.data.options import Kind
from vicinal.data.table import Cells

# With no more distinct numbers than this, "1, 2, 3, 4+" is a fair set of categories.
_MOST_NUMBERED_LEVELS = 10
_FEWEST_TEXTS = 10
_MANY_TEXTS = 100
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, kana, Han
_POSTAL_HEADING = re.compile(r"(?i)(^|[\W_])(zip([\W_]?code)?|post(al)?[\W_]?code)$")


class NumberReading(NamedTuple):
    column: NumberColumn
    values: NDArray[np.float64]


class CategoryReading(NamedTuple):
    column: CategoryColumn
    codes: NDArray[np.int32]


class TextReading(NamedTuple):
    column: TextColumn
    texts: NDArray[np.object_]


class Dropped(NamedTuple):
    """An unused column. If it `repeats`, rows that share a value are not independent."""

    reason: str
    repeats: bool = False


Reading = NumberReading | CategoryReading | DateReading | TextReading | Dropped


def interpret(cells: Cells, notes: list[str], leads_unnamed: bool = False) -> Reading:
    """Take a column for numbers, categories, dates or text, or drop it with the reason.

    `leads_unnamed` marks the first column of a file with no header, where identifiers usually are.
    """
    numbers = read_numbers(cells)
    if not cells.declared_category and is_number_column(numbers):
        if holds_packed_dates(cells, numbers):
            return _varying(describe_dates(cells, notes))
        if not _are_codes(cells, numbers):
            return _interpret_numbers(cells, numbers, leads_unnamed)
    codes, texts = factorize(cells.texts())
    present = [text for text in texts if not is_missing(text)]
    if not present:
        return Dropped("empty")
    if len(present) > 1 and holds_dates(present):
        return _varying(describe_dates(cells, notes))
    if 0.5 <= numbers.share() < 1:
        stray = cells.cite(int(numbers.strays.argmax()))
        notes.append(f"{stray}, so the column was not read as numbers. {_as_numbers(cells)}")
    elif numbers.share() == 1 and not (cells.declared_category or _names_codes(cells.name)):
        notes.append(f"Column {cells.name!r} has leading zeros, like codes. {_as_numbers(cells)}")
    n_present = int(np.array([not is_missing(text) for text in texts])[codes].sum())
    if not cells.declared_category and _is_free_text(present, n_present):
        return read_as(cells, "text", notes)
    if identifiers.is_text_identifier(cells.name, present, n_present, leads_unnamed):
        # Amounts with words among them recur by chance, which ties no rows together.
        named = identifiers.is_identifier_heading(cells.name) or numbers.share() < 0.5
        return Dropped("identifier", named and identifiers.recur(len(present), n_present))
    reading = _categories(cells.name, codes, texts)
    return reading if len(reading.column.levels) > 1 else Dropped("constant")


def read_as(cells: Cells, kind: Kind, notes: list[str]) -> Reading:
    """Take a column for what the user says it is."""
    if kind == "category":
        return _categories(cells.name, *factorize(cells.texts()))
    if kind == "text":
        return TextReading(TextColumn(cells.name), read_text_column(cells))
    if kind == "date":
        return describe_dates(cells, notes)
    numbers = read_numbers(cells)
    check_finite(cells, numbers)
    if not numbers.share():
        raise InputError(f"{cells.cite(0)}, and no cell in it is a number. Give it another --kind.")
    if strays := int(numbers.strays.sum()):
        notes.append(
            f"{cells.cite(int(numbers.strays.argmax()))}. Such cells count as missing numbers "
            f"({counted(strays, 'row')})."
        )
    return NumberReading(NumberColumn(cells.name, numbers.unit, bool(strays)), numbers.values)


def is_number_column(numbers: Numbers) -> bool:
    """Tell whether a column is meant as numbers, so that any other text in it is a mistake."""
    share = numbers.share()
    if share == 1 or share < 0.9:
        return share == 1
    return len(np.unique(numbers.values[~np.isnan(numbers.values)])) > _MOST_NUMBERED_LEVELS


def read_number_column(cells: Cells, column: NumberColumn) -> NDArray[np.float64]:
    """Read new cells of a known number column."""
    numbers = read_numbers(cells)
    if not column.words_are_missing:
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


def read_text_column(cells: Cells) -> NDArray[np.object_]:
    return np.array(["" if is_missing(text) else text for text in cells.texts().tolist()], object)


def _categories(name: str, codes: NDArray[np.int32], texts: list[str]) -> CategoryReading:
    groups = merge_spellings(codes, texts)
    levels = {"" if is_missing(group[0]) else key: group[0] for key, group in groups.items()}
    column = CategoryColumn(name, tuple(key and levels[key] for key in sorted(levels)))
    return CategoryReading(column, _level_numbers(texts, column)[codes])


def _level_numbers(texts: list[str], column: CategoryColumn) -> NDArray[np.int32]:
    numbers = {value_key(level): number for number, level in enumerate(column.levels)}
    # A spreadsheet or a frame turns the code 02134 into 2134.
    unpadded = {key.lstrip("0") or "0": number for key, number in numbers.items() if key.isdigit()}
    numbers = unpadded | numbers
    keys = ("" if is_missing(text) else value_key(text) for text in texts)
    return np.array([numbers.get(key, UNKNOWN) for key in keys], np.int32)


def _interpret_numbers(cells: Cells, numbers: Numbers, leads_unnamed: bool) -> Reading:
    cure = ", or give --kind to read such cells as missing or --drop to leave the column out"
    if cells.origin.written and numbers.strays[0] and not numbers.strays[1:].any():
        cure += f". If this {cells.origin.unit} holds units or more headings, remove it"
    check_no_strays(cells, numbers, cure)
    check_finite(cells, numbers)
    present = numbers.values[~np.isnan(numbers.values)]
    if present.min() == present.max():
        return Dropped("constant")
    if not numbers.unit and not (present % 1).any():
        if identifiers.is_row_number(present):
            return Dropped("row number")
        if leads_unnamed and identifiers.are_serial_numbers(present):
            return Dropped("identifier", identifiers.recur(len(np.unique(present)), len(present)))
    return NumberReading(NumberColumn(cells.name, numbers.unit), numbers.values)


def _are_codes(cells: Cells, numbers: Numbers) -> bool:
    """Recognize whole numbers that name things, and so have no order or distance."""
    present = numbers.values[~np.isnan(numbers.values)]
    if numbers.unit or (present != present.round()).any():
        return False
    if identifiers.restarts_a_count(cells.name, present):
        return False
    if _names_codes(cells.name):
        # A blank heading says too little about a few small numbers.
        return not cells.name.lower().startswith("unnamed") or len(set(present)) >= len(present) / 2
    if cells.is_numeric or present.min() < 0:
        return False
    # Two digits are left alone: 01 is a month or an hour.
    padded = cells.values[np.strings.startswith(cells.values, "0")]
    return bool((np.strings.isdigit(padded) & (np.strings.str_len(padded) > 2)).any())


def _names_codes(heading: str) -> bool:
    return identifiers.is_identifier_heading(heading) or bool(_POSTAL_HEADING.search(heading))


def _as_numbers(cells: Cells) -> str:
    return f"--kind {shlex.quote(cells.name + '=number')} reads it as numbers."


def _is_free_text(distinct: list[str], n_present: int) -> bool:
    if len(distinct) < _FEWEST_TEXTS:
        return False
    joined = "".join(distinct)
    # In scripts that leave no spaces, about three characters make a word.
    words = 1 + (joined.count(" ") + _UNSPACED.subn("", joined)[1] / 3) / len(distinct)
    return (words >= 3 and len(distinct) >= n_present / 2) or (
        words >= 6 and len(distinct) >= _MANY_TEXTS
    )


def _varying(reading: DateReading) -> DateReading | Dropped:
    return (
        reading if np.nanmin(reading.seconds) < np.nanmax(reading.seconds) else Dropped("constant")
    )
