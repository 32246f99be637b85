"""A column of dates: the order of its day and month, and the features that it gives."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.data.dataset import DateColumn
from vicinal.data.dates import day_and_month, looks_like_date, parse_clock, parse_date
from vicinal.data.numerals import Numbers
from vicinal.data.spelling import factorize, is_missing_number
from vicinal.data.table import Cells

_DAY = 86_400.0
_PERIODS = {"time of day": _DAY, "weekday": 7 * _DAY, "season": 365.2425 * _DAY}
_WAVES = {"sine": np.sin, "cosine": np.cos}
PARTS = ("instant", *(f"{cycle} {wave}" for cycle in _PERIODS for wave in _WAVES))
"""The features that a date can give. Saved models hold these names."""
_DATE_HEADING = re.compile(r"(?i:(^|[\W_])(date|day|dt)($|[\W_]))|[a-z]Date|^date[A-Z]")
_OPTIONS = {"dmy": "--day-first", "mdy": "--month-first"}
_SAMPLED_TEXTS = 500


class DateReading(NamedTuple):
    column: DateColumn
    seconds: NDArray[np.float64]


def holds_dates(texts: Sequence[str]) -> bool:
    sample = texts[:: max(1, len(texts) // _SAMPLED_TEXTS)]
    sample = [text for text in sample if not is_missing_number(text)]
    n_dates = sum(looks_like_date(text) and not text.isdecimal() for text in sample)
    return n_dates > 0.9 * len(sample)


def holds_packed_dates(cells: Cells, numbers: Numbers) -> bool:
    """Recognize 20240131 under a heading that says it is a date."""
    if not _DATE_HEADING.search(cells.name) or numbers.strays.any():
        return False
    distinct = np.unique(numbers.values[~np.isnan(numbers.values)])
    return all(each.is_integer() and looks_like_date(f"{each:.0f}") for each in distinct)


def describe_dates(cells: Cells, notes: list[str]) -> DateReading:
    """Read the training rows' dates, and choose the parts of them that can tell rows apart."""
    codes, texts = _distinct(cells)
    present = [text for text in texts if not is_missing_number(text)]
    if not present:
        raise InputError(f"{cells.cite(0)}, and no cell in it is a date. Give it another --kind.")
    sample = present[:_SAMPLED_TEXTS]
    is_clock = sum(parse_clock(text) is not None for text in sample) > len(sample) / 2
    column = DateColumn(cells.name, _order(cells, codes, texts, ""), is_clock=is_clock)
    cure = ", or give the column another --kind or leave it out with --drop"
    seconds = _seconds(cells, codes, texts, column, cure)
    short = (text for text in sample if re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d\b", text))
    if example := next(short, None):
        day = np.datetime64(int(parse_date(example, column.order == "dmy") or 0), "s")
        notes.append(
            f"Column {cells.name!r} has years of two digits: {example} was read as "
            f"{np.datetime_as_string(day, unit='D')}."
        )
    parts = _parts(seconds[~np.isnan(seconds)], is_clock)
    return DateReading(DateColumn(cells.name, column.order, parts, is_clock), seconds)


def read_date_column(cells: Cells, column: DateColumn) -> NDArray[np.float64]:
    """Read new cells of a known date column, as seconds."""
    codes, texts = _distinct(cells)
    order = _order(cells, codes, texts, column.order)
    return _seconds(cells, codes, texts, DateColumn(column.name, order, (), column.is_clock))


def date_features(seconds: NDArray[np.float64], column: DateColumn) -> list[NDArray[np.float64]]:
    """A cycle is a point on a circle, so that 23:59 lies next to 00:01."""
    features = []
    for part in column.parts:
        cycle, _, wave = part.rpartition(" ")
        if cycle:
            turns = seconds % _PERIODS[cycle] / _PERIODS[cycle]
            # Rounded, so that equal phases are equal and sin(pi) is no tiny signal to scale up.
            features.append(_WAVES[wave](2 * np.pi * turns).round(12))
        else:
            features.append(seconds)
    return features


def _distinct(cells: Cells) -> tuple[NDArray[np.int32], list[str]]:
    codes, texts = factorize(cells.texts())
    return codes, [text.removesuffix(".0") for text in texts] if cells.is_numeric else texts


def _order(cells: Cells, codes: NDArray[np.int32], texts: list[str], known: str) -> str:
    """Settle whether the day or the month comes first, or refuse to guess."""
    figures = ((code, pair) for code, text in enumerate(texts) if (pair := day_and_month(text)))
    if (said := cells.origin.file_format.day_first) is not None and next(figures, None):
        return "dmy" if said else "mdy"
    if known:
        return known
    pairs = dict(figures)
    if lead := sum((first > 12) - (second > 12) for first, second in pairs.values()):
        return "dmy" if lead > 0 else "mdy"
    for code, (first, second) in pairs.items():
        if first != second:
            raise InputError(
                f"{cells.cite(int((codes == code).argmax()))}, and nothing in the column settles "
                "whether the day or the month comes first. Give --day-first or --month-first."
            )
    return ""


def _seconds(
    cells: Cells, codes: NDArray[np.int32], texts: list[str], column: DateColumn, cure: str = ""
) -> NDArray[np.float64]:
    day_first = column.order == "dmy"
    parsed = [parse_clock(t) if column.is_clock else parse_date(t, day_first) for t in texts]
    for code, text in enumerate(texts):
        if parsed[code] is not None or is_missing_number(text):
            continue
        cell = cells.cite(int((codes == code).argmax()))
        if column.order and parse_date(text, not day_first) is not None:
            raise InputError(
                f"{cell}, but the column's dates have the {'day' if day_first else 'month'} first. "
                f"Write them all one way, and give {_OPTIONS['mdy' if day_first else 'dmy']} if "
                "it is this way."
            )
        kind, example = ("time", "14:30") if column.is_clock else ("date", "2024-01-31")
        raise InputError(
            f"{cell} where a {kind} belongs. Write it as in {example} or leave it empty{cure}."
        )
    return np.array(parsed, np.float64)[codes]


def _parts(seconds: NDArray[np.float64], is_clock: bool) -> tuple[str, ...]:
    """A cycle counts if the dates go round it, and at a finer step than its own."""
    days = np.unique(seconds // _DAY)
    span, step = days[-1] - days[0], np.median(np.diff(days)) if len(days) > 1 else np.inf
    times_vary = np.ptp(seconds % _DAY) > 0
    cycles = {
        "time of day": times_vary and (days[-1] == 0 if is_clock else span >= 1),
        "weekday": not is_clock and span >= 13 and step < 28 and np.ptp(days % 7) > 0,
        "season": not is_clock and span >= 365 and step < 360,
    }
    waves = (f"{cycle} {wave}" for cycle, counts in cycles.items() if counts for wave in _WAVES)
    return ("instant", *waves)
