"""What each feature column means: decided once, from its own cells and never from the target."""

import re
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array
from vicinal.base.errors import InputError
from vicinal.base.wording import option
from vicinal.data.columns import dates, identifiers
from vicinal.data.columns.numbers import (
    Numbers,
    are_whole,
    other_kind_or_drop,
    read_number_column,
    read_numbers,
    wrong_kind,
)
from vicinal.data.columns.numerals import look_like_numbers, parse_duration, parse_numeral
from vicinal.data.columns.vectors import read_vectors, vector_width
from vicinal.data.dataset import (
    UNKNOWN,
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    TextColumn,
    VectorColumn,
)
from vicinal.data.notes import note_column
from vicinal.data.options import Kind
from vicinal.data.spelling import UNSPACED, find_levels, is_missing, spellings
from vicinal.data.table import Cells

_FEWEST_TEXTS, _MANY_TEXTS, _SAMPLED_TEXTS = 10, 100, 5000
_UNSPACED = re.compile(f"[{UNSPACED}]")


class Reading(NamedTuple):
    """How a column is read, and its numbers, level numbers, seconds, texts or vectors."""

    column: Column
    values: Array


class Dropped(NamedTuple):
    """An unused column. If it `repeats`, rows that share a value are not independent."""

    reason: str
    repeats: bool = False


def interpret(cells: Cells, notes: list[str], is_first: bool = False) -> Reading | Dropped:
    """Decide what a column holds, or drop it with the reason. No note quotes a cell.

    `is_first` marks the first column of a file with no header, where identifiers usually are.
    """
    if width := vector_width(cells):
        return _varying(Reading(VectorColumn(cells.name, width), read_vectors(cells, width)))
    if dates.holds_dates(cells):
        return _varying(read_as(cells, "date", notes))
    numbers = read_numbers(cells) if _may_hold_numbers(cells) else None
    is_numeric = numbers is not None and numbers.is_number_column
    override = f"{option('kinds', {cells.name: 'number'})} overrides that."
    if numbers and is_numeric and not cells.declared_category:
        if dates.holds_compact_dates(numbers):
            return _varying(read_as(cells, "date", notes))
        if not (sign := identifiers.sign_of_codes(numbers)):
            return _interpret_numbers(numbers, notes, is_first)
        if sign != "heading":
            note_column(notes, f"{sign} were read as codes", cells.name, hint=override)
    reading = _interpret_text(cells, notes, is_first, is_numeric)
    is_partly_numeric = numbers is not None and not is_numeric and numbers.share() >= 0.5
    if numbers and is_partly_numeric and not identifiers.is_identifier_heading(cells.name):
        lead, place = "Lists such as 1,3 and limits such as <5 were not read as numbers", ""
        if numbers.strays.any():
            lead = "Numbers mixed with other text were not read as numbers"
            place = f"{cells.origin.unit} {cells.origin.lines[numbers.strays.argmax()]}"
        note_column(notes, lead, cells.name, place, override)
        # Amounts with words among them recur by chance, which ties no rows together.
        return Dropped(reading.reason) if isinstance(reading, Dropped) else reading
    return reading


def read_as(cells: Cells, kind: Kind, notes: list[str]) -> Reading:
    """Take a column for what the user says it is."""
    if kind == "category":
        positions, texts = cells.distinct()
        groups = spellings(positions, texts)
        levels = [groups[key].most_common(1)[0][0] for key in sorted(groups)]
        has_blanks = sum(group.total() for group in groups.values()) < len(positions)
        column = CategoryColumn(cells.name, ("",) * has_blanks + tuple(levels))
        return Reading(column, _level_numbers(texts, column).take(positions))
    if kind == "text":
        return Reading(TextColumn(cells.name), read_column(cells, TextColumn(cells.name)))
    if kind == "date":
        return Reading(*dates.describe_dates(cells, notes))
    if not (numbers := read_numbers(cells)).share():
        raise wrong_kind(cells, "number")
    numbers = numbers.accepted(notes, None)
    return Reading(numbers.column, numbers.values)


def read_column(cells: Cells, column: Column) -> Array:
    """Read new cells as a known column. No cell's value depends on the others."""
    if isinstance(column, NumberColumn):
        return read_number_column(cells, column)
    if isinstance(column, DateColumn):
        return dates.read_date_column(cells, column)
    if isinstance(column, VectorColumn):
        return read_vectors(cells, column.width)
    positions, texts = cells.distinct()
    if isinstance(column, CategoryColumn):
        return _level_numbers(texts, column).take(positions)
    return np.array(["" if is_missing(text) else str(text) for text in texts], object)[positions]


def read_with_new_levels(cells: Cells, column: CategoryColumn) -> tuple[CategoryColumn, Any]:
    """Read categories, and list the levels that only they have after the known ones."""
    codes = read_column(cells, column)
    if (unseen := codes == UNKNOWN).any():
        new, own = read_as(cells.take(unseen), "category", [])
        assert isinstance(new, CategoryColumn)
        codes[unseen] = len(column.levels) + own
        column = replace(column, levels=column.levels + new.levels)
    return column, codes


def allow_unlabeled_cells(column: Column, others: Cells) -> Column:
    """Let words in the unlabeled rows count as missing, so that `predict` accepts their file."""
    try:
        read_column(others, column)
    except InputError:
        if not isinstance(column, NumberColumn | DateColumn):
            raise
        column = replace(column, words_are_missing=True)
        read_column(others, column)
    return column


def _may_hold_numbers(cells: Cells) -> bool:
    """Rule out a column with no number in it, judging by a sample if it has many texts."""
    if not cells.is_text or len(sample := {*cells.sample(_SAMPLED_TEXTS)}) < _SAMPLED_TEXTS / 2:
        return cells.levels is None or any(map(_is_amount, cells.distinct()[1]))
    return any(map(_is_amount, sample))


def _is_amount(text: str) -> bool:
    return bool(re.match(r"\W{0,3}\d", text) or parse_numeral(text) or parse_duration(text))


def _interpret_numbers(numbers: Numbers, notes: list[str], is_first: bool) -> Reading | Dropped:
    numbers = numbers.accepted(notes, other_kind_or_drop())
    present = numbers.present()
    if dates.may_be_serial_dates(numbers):
        lead = "Values that may be a spreadsheet's dates were read as plain numbers"
        note_column(notes, lead, numbers.cells.name, hint="Format any dates as dates.")
    if not numbers.column.unit and (numbers.cells.given_as == "integer" or are_whole(present)):
        if identifiers.is_row_number(present):
            return Dropped("row number")
        if is_first and identifiers.are_serial_numbers(present):
            return Dropped("identifier", identifiers.recur(len(np.unique(present)), len(present)))
    return _varying(Reading(numbers.column, numbers.values))


def _interpret_text(
    cells: Cells, notes: list[str], is_first: bool, are_codes: bool
) -> Reading | Dropped:
    sample, n_distinct, n_present = _count_distinct(cells)
    if not n_present:
        return Dropped("empty")
    if not (cells.declared_category or are_codes):
        if look_like_numbers(sample) and not identifiers.is_identifier_heading(cells.name):
            lead = "Numbers in an unsupported format were read as codes"
            note_column(notes, lead, cells.name, hint="Write any amounts as plain numbers.")
        elif _is_free_text(sample, n_distinct, n_present):
            return read_as(cells, "text", notes)
    if identifiers.is_text_identifier(cells.name, sample, n_distinct, n_present, is_first):
        return Dropped("identifier", identifiers.recur(n_distinct, n_present))
    return _varying(read_as(cells, "category", notes))


def _count_distinct(cells: Cells) -> tuple[list[str], int, int]:
    """Give some distinct texts, how many there are, and how many cells are not missing."""
    sample = dict.fromkeys(cells.sample(_SAMPLED_TEXTS))
    if len(sample) < _SAMPLED_TEXTS / 2:
        positions, texts = cells.distinct()
        counts = np.bincount(positions, minlength=len(texts)) * [not is_missing(t) for t in texts]
        present = [*compress(texts, counts)]
        return present, len(present), int(counts.sum())
    # Among so many texts, only the blanks that show in the sample are common enough to count.
    present = [text for text in sample if not is_missing(text)]
    values = read_numbers(cells).present() if cells.is_numeric else cells.values
    for blank in sample.keys() - present if cells.is_text else ():
        values = values[values != blank]
    return present, len({*values.tolist()}), len(values)


def _level_numbers(texts: list[str], column: CategoryColumn) -> Array:
    levels = {level: number for number, level in enumerate(column.levels)}
    # A spreadsheet or a frame turns the code 02134 into 2134, and pandas turns NA into nothing.
    changed = {level.lstrip("0") or "0": n for level, n in levels.items() if level.isdigit()}
    changed[""] = levels.get("NA", UNKNOWN)
    texts = ["" if is_missing(text) and text not in levels else text for text in texts]
    found = zip(texts, find_levels(texts, column.levels), strict=True)
    return np.array([changed.get(text, UNKNOWN) if n is None else n for text, n in found], np.int32)


def _is_free_text(sample: list[str], n_distinct: int, n_present: int) -> bool:
    if n_distinct < _FEWEST_TEXTS:
        return False
    joined = "".join(sample)
    # In scripts that leave no spaces, about three characters make a word.
    words = 1 + (joined.count(" ") + _UNSPACED.subn("", joined)[1] / 3) / len(sample)
    mostly_differ, are_many = n_distinct >= n_present / 2, n_distinct >= _MANY_TEXTS
    return (words >= 3 and mostly_differ) or (words >= 6 and are_many)


def _varying(reading: Reading) -> Reading | Dropped:
    lowest, highest = np.fmin.reduce(reading.values), np.fmax.reduce(reading.values)
    if np.isnan(lowest).all():
        return Dropped("empty")
    return reading if (lowest < highest).any() else Dropped("constant")
