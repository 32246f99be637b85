"""Dates and clock times as people write them."""

import re
import warnings
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from itertools import filterfalse, islice

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.base.errors import InputError
from vicinal.base.wording import option
from vicinal.data.columns.numbers import Numbers, other_kind_or_drop, wrong_kind
from vicinal.data.dataset import DateColumn
from vicinal.data.notes import note_column
from vicinal.data.spelling import is_missing_number
from vicinal.data.table import Cells, Distinct

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:end]: n for n, name in enumerate(_MONTHS, 1) for end in (3, 4, None)}
_CLOCK = (
    r"(?P<hour>\d{1,3}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"(?:\s?(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r"\s?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?"
_DAY_NUMBER, _MONTH_NAME = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY_FORMS = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    rf"(?P<first>\d\d?)(?P<mark>[-/])(?P<next>\d\d?)(?P=mark){_YEAR}",
    # 1.2.10 is more likely a version.
    rf"(?!\d\.\d+\.\d\d\b|\d+\.\d\.\d\d\b)(?P<first>\d\d?)\. ?(?P<next>\d\d?)\. ?{_YEAR}",
    rf"{_DAY_NUMBER}\.?[-/ ]?{_MONTH_NAME},?[-/ ]?{_YEAR}",
    rf"{_MONTH_NAME}[- ]{_DAY_NUMBER},?[- ]{_YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH_NAME}[-/ ]{_DAY_NUMBER}",
    r"(?P<year>(?:19|20)\d\d)[-/](?P<month>0[1-9]|1[0-2])",
    r"(?P<month>0?[1-9]|1[0-2])/(?P<year>(?:19|20)\d\d)",
    rf"{_MONTH_NAME}[- ](?P<year>\d{{4}})",
    r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DATES = [
    re.compile(rf"{_WEEKDAY}{form}(?:(?:t|,? +| at ){_CLOCK}{_ZONE})?", re.IGNORECASE)
    for form in _DAY_FORMS
]
_CLOCK_ALONE = re.compile(_CLOCK, re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1)
_LONGEST_DATE = 60
_DAY = 86_400.0
_PERIODS = {"time of day": _DAY, "weekday": 7 * _DAY, "season": 365.2425 * _DAY}
_WAVES = {"sine": np.sin, "cosine": np.cos}
PARTS = ("instant", *(f"{cycle} {wave}" for cycle in _PERIODS for wave in _WAVES))
"""The features that a date can give. Saved models hold these names."""
_DATE_HEADING = re.compile(r"(?i:(^|[\W_])(date|day|dt)($|[\W_]))|[a-z]Date|^date[A-Z]")
_BIRTH_HEADING = re.compile(r"(?i)birth|born|\bdob\b|_dob|dob_")
_ISO_WITHOUT_ZONE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?")
_SERIAL_DAYS = (18_264, 54_789)  # from 1950 to 2050
_SAMPLED_TEXTS = 500


def _parse_date(text: str, day_first: bool, last_year: int = DateColumn.last_year) -> float | None:
    """Return seconds since 1970, or None if the text is no date. With no zone, it is in UTC."""
    try:
        if moment := _moment(text, day_first, last_year):
            return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()
    except (KeyError, ValueError, OverflowError):
        pass
    return None


def _parse_clock(text: str) -> float | None:
    """Return the seconds since midnight of a time such as 12:30, or of a duration such as 36:00."""
    parts = _CLOCK_ALONE.fullmatch(text)
    return _clock_seconds(parts) if parts else None


def looks_like_date(text: str) -> bool:
    dates = (_parse_date(text, day_first) for day_first in (True, False))
    return _parse_clock(text) is not None or any(each is not None for each in dates)


def _day_and_month(text: str) -> tuple[int, int] | None:
    """Return the two figures before the year as they are written, if a date has such figures."""
    parts = None if _is_iso(text) else _match(text)
    if parts is None or "first" not in parts.re.groupindex:
        return None
    return int(parts["first"]), int(parts["next"])


def _is_iso(text: str) -> bool:
    return text[4:5] == text[7:8] == "-" and text[10:11] in "T " and text[13:14] in ":"


def _match(text: str) -> re.Match[str] | None:
    if len(text) > _LONGEST_DATE:
        return None
    text = " ".join(text.split())
    return next(filter(None, (form.fullmatch(text) for form in _DATES)), None)


def _moment(text: str, day_first: bool, last_year: int) -> datetime | None:
    if _is_iso(text):
        try:
            return datetime.fromisoformat(text)  # ten times as fast as the patterns
        except ValueError:
            pass
    if not (parts := _match(text)):
        return None
    found = parts.groupdict()
    day, month = found.get("day", "1"), found.get("month", "")
    if "first" in found:
        day, month = parts.group("first", "next")[:: 1 if day_first else -1]
    year = int(found["year"])
    if len(found["year"]) == 2:
        year = last_year - (last_year - year) % 100
    zone = UTC
    if found["sign"]:
        offset = timedelta(hours=int(found["zone_hours"]), minutes=int(found["zone_minutes"] or 0))
        zone = timezone(-offset if found["sign"] == "-" else offset)
    number = int(month) if month.isdecimal() else _MONTH_NUMBERS[month.lower()]
    seconds = _clock_seconds(parts) if found["hour"] else 0
    if seconds is None or seconds > 86_400:
        return None
    return datetime(year, number, int(day), tzinfo=zone) + timedelta(seconds=seconds)


def _clock_seconds(parts: re.Match[str]) -> float | None:
    hour = int(parts["hour"])
    if parts["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if parts["half"].lower() == "p" else 0)
    second = float((parts["second"] or "0").replace(",", "."))
    return hour * 3600 + int(parts["minute"]) * 60 + second


def holds_dates(cells: Cells) -> bool:
    texts = dict.fromkeys(cells.sample(10 * _SAMPLED_TEXTS) if cells.is_text else ())
    sample = [text for text in texts if not is_missing_number(text)]
    sample = sample[:: max(1, len(sample) // _SAMPLED_TEXTS)]
    others = (text for text in sample if text.isdecimal() or not looks_like_date(text))
    return bool(sample) and len([*islice(others, len(sample) // 10 + 1)]) < 0.1 * len(sample)


def holds_compact_dates(numbers: Numbers) -> bool:
    """Recognize 20240131 under a heading that says it is a date."""
    if not _DATE_HEADING.search(numbers.cells.name) or numbers.strays.any():
        return False
    distinct = np.unique(numbers.present())
    return all(each.is_integer() and looks_like_date(f"{each:.0f}") for each in distinct)


def may_be_serial_dates(numbers: Numbers) -> bool:
    """Recognize the day numbers that a spreadsheet saves for dates that have lost their format."""
    if numbers.column.unit or not _DATE_HEADING.search(numbers.cells.name):
        return False
    present = numbers.present()
    return len(present) > 0 and _SERIAL_DAYS[0] <= present.min() <= present.max() <= _SERIAL_DAYS[1]


def describe_dates(cells: Cells, notes: list[str]) -> tuple[DateColumn, Floats]:
    """Read the training rows' dates, and choose the parts of them that can tell rows apart."""
    codes, texts = _distinct_texts(cells)
    sample = [*islice(filterfalse(is_missing_number, texts), _SAMPLED_TEXTS)]
    if not sample:
        raise wrong_kind(cells, "date")
    is_clock = sum(_parse_clock(text) is not None for text in sample) > len(sample) / 2
    column = DateColumn(cells.name, is_clock=is_clock)
    years = [parts["year"] for text in sample if not _is_iso(text) and (parts := _match(text))]
    if decades := {year[0] for year in years if len(year) == 2}:
        # Births are in the past, and so are years that run from the sixties into the seventies.
        if _BIRTH_HEADING.search(cells.name) or {"6", "7"} <= decades:
            column = replace(column, last_year=datetime.now(UTC).year)
        century = f"{column.last_year - 99} to {column.last_year}"
        note_column(notes, f"Years of two digits were read as {century}", cells.name)
    column, seconds = _seconds(cells, codes, texts, column, other_kind_or_drop())
    return replace(column, parts=_parts(seconds[~np.isnan(seconds)], is_clock)), seconds


def read_date_column(cells: Cells, column: DateColumn) -> Floats:
    """Read new cells of a known date column, as seconds."""
    return _seconds(cells, *_distinct_texts(cells), column)[1]


def date_features(seconds: Floats, column: DateColumn) -> list[Floats]:
    """Compute the date's parts. A cycle is a sine and a cosine, so 23:59 lies next to 00:01."""
    features = []
    for cycle, _, wave in (part.rpartition(" ") for part in column.parts):
        if cycle:
            phase = seconds % _PERIODS[cycle] / _PERIODS[cycle]
            # Rounded, so that equal phases are equal and sin(pi) is no tiny signal to scale up.
            features.append(_WAVES[wave](2 * np.pi * phase).round(12))
        else:
            features.append(seconds)
    return features


def _distinct_texts(cells: Cells) -> Distinct:
    """Do as `Cells.distinct`, but save the search for repeats if a sample has none."""
    sample = cells.sample(_SAMPLED_TEXTS)
    if cells.is_text and cells.levels is None and len({*sample}) == len(sample):
        cells = replace(cells, stored=np.arange(len(cells.stored)), levels=cells.stored.tolist())
    return cells.distinct()


def _order(cells: Cells, codes: Array, texts: list[str], known: str) -> str:
    """Settle whether the day or the month comes first, or refuse to guess."""
    figures = ((code, pair) for code, text in enumerate(texts) if (pair := _day_and_month(text)))
    if (day_first := cells.origin.file_format.day_first) is not None and next(figures, None):
        return "dmy" if day_first else "mdy"
    if known:
        return known
    pairs = dict(figures)
    if lead := sum((first > 12) - (second > 12) for first, second in pairs.values()):
        return "dmy" if lead > 0 else "mdy"
    for code, (first, second) in pairs.items():
        if first != second:
            raise InputError(
                f"{cells.cite(int((codes == code).argmax()))}, and nothing in the column settles "
                "whether the day or the month comes first. "
                f"Give {option('day_first', True)} or {option('day_first', False)}."
            )
    return ""


def _seconds(
    cells: Cells, codes: Array, texts: list[str], column: DateColumn, hint: str = ""
) -> tuple[DateColumn, Floats]:
    """Give the column with the order of its day and month, and its cells as seconds."""
    first = next(filter(None, texts), "")
    if _ISO_WITHOUT_ZONE.fullmatch(first) and {*map(len, texts)} <= {0, len(first)}:
        with suppress(ValueError, Warning), warnings.catch_warnings(action="error"):
            moments = np.array(texts, "datetime64[us]") - np.datetime64(0, "us")
            return column, (moments / np.timedelta64(1, "s"))[codes]
    column = replace(column, order=_order(cells, codes, texts, column.order))
    day_first = column.order == "dmy"
    parsed = [
        _parse_clock(text) if column.is_clock else _parse_date(text, day_first, column.last_year)
        for text in texts
    ]
    for code, text in enumerate(texts):
        if parsed[code] is not None or is_missing_number(text):
            continue
        is_swapped = column.order and _parse_date(text, not day_first) is not None
        if column.words_are_missing and not is_swapped:
            continue
        cell = cells.cite(int((codes == code).argmax()))
        if is_swapped:
            raise InputError(
                f"{cell}, but the column's dates have the {'day' if day_first else 'month'} first. "
                f"Write them all one way, and give {option('day_first', not day_first)} if "
                "it is this way."
            )
        kind, example = ("time", "14:30") if column.is_clock else ("date", "2024-01-31")
        raise InputError(
            f"{cell} where a {kind} belongs. Write it as in {example} or leave it empty{hint}."
        )
    return column, np.array(parsed, np.float64)[codes]


def _parts(seconds: Floats, is_clock: bool) -> tuple[str, ...]:
    """Choose the cycles that the dates span in full, in steps shorter than the cycle."""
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
