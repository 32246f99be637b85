"""One cell as a number: decimal commas, grouped thousands, signs, units, limits and durations."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from vicinal.data.spelling import is_missing_number
from vicinal.data.table import StoredNumber

SECONDS = "s"
CURRENCY = re.compile(r"[A-Z]{0,2}\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|(?:Rs|kr)\.?|zł")
_NUMERAL = re.compile(
    r"(?P<limit>(?:[<>]=?|[≤≥~≈]) ?)?(?P<bracket>\()?(?P<sign>[-+])?"
    rf"(?:(?P<currency>{CURRENCY.pattern}) ?(?P<inner_sign>-)?)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>[eE][-+]?\d+)?"
    rf"(?: ?(?P<symbol>%|{CURRENCY.pattern})"
    r"|(?P<space> )?(?P<word>(?!(?i:st|nd|rd|th|[ap]m)$)[^\W\d_][^\W\d_]{0,9}[23]?"
    r"(?:/[^\W_]{1,9})?|°[CF]?))?"
    r"(?P<late_sign>-)?(?P<plus>\+)?(?(bracket)\))"
)
_GROUPED = r"(?:\d+|[1-9]\d{{0,2}}(?:(?:{0}\d\d)*{0}\d{{3}}|(?:[{0}' ]\d{{3}})+))"
_WITH_POINT = re.compile(_GROUPED.format(",") + r"(?:\.\d*)?|\.\d+")
_WITH_COMMA = re.compile(_GROUPED.format(r"\.") + r"(?:,\d+)?|,\d+")
_AMOUNT = r"(\d+(?:\.\d+)?)"
_DURATION = re.compile(
    rf"(?=.*\d)p?(?:(-?\d+(?:\.\d+)?) ?d(?:ays?)?,? ?\+?)?t?(?:(\d+):([0-5]\d):{_AMOUNT}|"
    rf"(?:{_AMOUNT} ?h(?:ours?|rs?)?,? ?)?(?:{_AMOUNT} ?m(?:ins?|inutes?)?,? ?)?"
    rf"(?:{_AMOUNT} ?s(?:ecs?|econds?)?)?)"
)
_ALMOST_A_NUMBER = re.compile(r"\W{0,2}\d[\W\d]{0,20}(?:[^\W\d]{1,3}[\W\d]{1,6}){0,2}[^\W\d]{0,4}")
_WITH_PHRASE = re.compile(r"\W{0,3}\d[\d.,]* ?([^\d.,].{1,24})")
_SHORT_UNIT = re.compile(r"(?i)\d ?[hs:]|min")
_SECONDS_IN = (86_400, 3600, 60, 1, 3600, 60, 1)
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_LONGEST_NUMERAL = 400


class Numeral(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. Either may not fit.

    `marks` are the points and commas in it. It `is_limit` as in <0.5 or 100+. It `could_be_code`
    if letters touch its digits, as in 5G.
    """

    point: float | None
    comma: float | None
    unit: str = ""
    marks: str = ""
    is_limit: bool = False
    could_be_code: bool = False

    @property
    def is_ambiguous(self) -> bool:
        return self.point != self.comma and self.point is not None and self.comma is not None


def parse_numeral(text: str) -> Numeral | None:
    """Read one cell, or return None if it is not a number."""
    if isinstance(text, StoredNumber):
        return Numeral(float(text), float(text))
    if len(text) > _LONGEST_NUMERAL:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    if text.lstrip("+-").casefold() in ("inf", "infinity", "∞"):
        return Numeral(math.inf, math.inf)
    if not (parts := _NUMERAL.fullmatch(text)):
        return None
    digits, exponent = parts["digits"], parts["exponent"] or ""
    negative = parts["sign"] == "-" or any(parts.group("bracket", "inner_sign", "late_sign"))
    bare = ("-" if negative else "") + digits.replace(" ", "").replace("'", "") + exponent
    point = float(bare.replace(",", "")) if _WITH_POINT.fullmatch(digits) else None
    comma = None
    if _WITH_COMMA.fullmatch(digits):
        comma = float(bare.replace(".", "").replace(",", "."))
    if point is None and comma is None:
        return None
    # Both are kept, so that $5k and $5M are not read as the same five dollars.
    currency, suffix = parts["currency"] or "", parts["symbol"] or parts["word"] or ""
    unit = currency if CURRENCY.fullmatch(suffix) and currency else currency + suffix
    marks = "." * ("." in digits) + "," * ("," in digits)
    is_limit = bool(parts["limit"] or parts["plus"])
    return Numeral(point, comma, unit, marks, is_limit, bool(parts["word"] and not parts["space"]))


def parse_duration(text: str) -> Numeral | None:
    """Read 1h 30m, PT1H30M or 2 days 01:30:00 as seconds."""
    if len(text) > _LONGEST_NUMERAL or not (parts := _DURATION.fullmatch(text.casefold())):
        return None
    seconds = sum(float(n) * size for n, size in zip(parts.groups("0"), _SECONDS_IN, strict=True))
    return Numeral(seconds, seconds, SECONDS, could_be_code=True)


def are_durations(texts: Sequence[str]) -> bool:
    """Recognize durations. Some need hours or seconds, since in 10d and 3m, m may be months."""
    return all(map(parse_duration, texts)) and bool(_SHORT_UNIT.search(" ".join(texts)))


def common_phrase(texts: Sequence[str]) -> str:
    """Find the words that follow the number in each of many cells, as in 12 sq ft or 8.3/10."""
    present = [text for text in texts if not is_missing_number(text)]
    parts = _WITH_PHRASE.fullmatch(present[0]) if present[10:] else None
    return parts[1] if parts and all(text.endswith(parts[1]) for text in present) else ""


def parse_with_phrase(text: str, unit: str) -> Numeral | None:
    """Read a number before a phrase. A stored `unit` also has any currency sign in front."""
    phrase = unit[sign.end() :] if unit and (sign := CURRENCY.match(unit)) else unit
    if not (unit and text.endswith(phrase)):
        return None
    numeral = parse_numeral(text.removesuffix(phrase).rstrip())
    return numeral and numeral._replace(unit=numeral.unit + phrase)


def look_like_numbers(texts: Sequence[str]) -> bool:
    """Recognize many amounts in a form that cannot be read, such as 5'11", 10-20 or 3.1 ± 0.2."""
    n_amounts = sum(bool(_ALMOST_A_NUMBER.fullmatch(text)) for text in texts)
    return len(texts) > 20 and n_amounts > 0.9 * len(texts)


def fits_unit(unit: str, column_unit: str) -> bool:
    """Tell whether a number in `unit` can stand in a column whose numbers are in `column_unit`."""
    if not unit:
        # 12 and 0.12 could each mean 12%, and 900 beside 1.2k is no 900k.
        return column_unit != "%" and not re.fullmatch(r"\W*(?:[kKMB]|bn)", column_unit)
    if not column_unit:
        return bool(CURRENCY.fullmatch(unit))
    return unit == column_unit or _unit_key(unit) == _unit_key(column_unit)


def _unit_key(unit: str) -> str:
    """Normalize a unit's case and plural, but keep milli apart from mega and bits from bytes."""
    if re.fullmatch(r"[mM]\w?|[a-zA-Z]?[bB](?:ps)?", unit) and unit.casefold() not in ("lb", "ml"):
        return unit
    return re.sub(r"(?<=\w\w)s$", "", unit.casefold())
