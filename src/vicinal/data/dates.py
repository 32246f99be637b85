"""Dates and clock times as people write them."""

import re
from datetime import UTC, datetime, timedelta, timezone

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
_DAY, _MONTH_NAME = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY_FORMS = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    rf"(?P<first>\d\d?)(?P<mark>[-/])(?P<next>\d\d?)(?P=mark){_YEAR}",
    # 1.2.10 is more likely a version.
    rf"(?!\d\.\d+\.\d\d\b|\d+\.\d\.\d\d\b)(?P<first>\d\d?)\. ?(?P<next>\d\d?)\. ?{_YEAR}",
    rf"{_DAY}\.?[-/ ]?{_MONTH_NAME},?[-/ ]?{_YEAR}",
    rf"{_MONTH_NAME}[- ]{_DAY},?[- ]{_YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH_NAME}[-/ ]{_DAY}",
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


def parse_date(text: str, day_first: bool) -> float | None:
    """Return seconds since 1970, or None if the text is no date. With no zone, it is in UTC."""
    try:
        moment = _moment(text, day_first)
    except (KeyError, ValueError, OverflowError):
        return None
    if moment is None:
        return None
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()


def parse_clock(text: str) -> float | None:
    """Return the seconds since midnight of a time such as 12:30, or of a duration such as 36:00."""
    parts = _CLOCK_ALONE.fullmatch(text)
    return _clock_seconds(parts) if parts else None


def looks_like_date(text: str) -> bool:
    dates = (parse_date(text, day_first) for day_first in (True, False))
    return parse_clock(text) is not None or any(each is not None for each in dates)


def day_and_month(text: str) -> tuple[int, int] | None:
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


def _moment(text: str, day_first: bool) -> datetime | None:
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
        year += 1900 if year >= 69 else 2000  # as POSIX does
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
