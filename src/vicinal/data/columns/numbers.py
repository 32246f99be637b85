"""Numbers as people write them: decimal commas, grouped thousands, signs and units."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.data.columns.spelling import factorize, is_missing_number
from vicinal.data.options import DecimalMark
from vicinal.data.table import Cells

_CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩₽]"
_NUMERAL = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[-+])?(?:(?P<currency>{_CURRENCY}) ?(?P<inner_sign>-)?)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>[eE][-+]?\d+)?"
    rf"(?: ?(?P<symbol>%|{_CURRENCY})| (?P<word>[^\W\d][\w/]{{0,9}}|°[CF]?))?"
    r"(?P<late_sign>-)?(?(bracket)\))"
)
_GROUPED = r"(?:\d+|[1-9]\d{{0,2}}(?:(?:{0}\d\d)*{0}\d{{3}}|(?:[{0}' ]\d{{3}})+))"
_WITH_POINT = re.compile(_GROUPED.format(",") + r"(?:\.\d*)?|\.\d+")
_WITH_COMMA = re.compile(_GROUPED.format(r"\.") + r"(?:,\d+)?|,\d+")
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_LONGEST_NUMERAL = 400
_SAMPLED_CELLS = 50_000
_CELLS_PER_BLOCK = 10_000
_BLANKS = {"", "?", "-", "NA", "N/A", "n/a", "NULL", "null", "None"}


class Numeral(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. Either may not fit."""

    point: float | None
    comma: float | None
    unit: str


class Numbers(NamedTuple):
    """A column read as numbers. Missing cells and `strays`, which are no numbers, are NaN."""

    values: NDArray[np.float64]
    strays: NDArray[np.bool_]
    unit: str = ""

    def share(self) -> float:
        """The share of numbers among the cells that are not missing."""
        numbers = int(np.count_nonzero(~np.isnan(self.values)))
        return numbers / max(1, numbers + int(self.strays.sum()))


def parse_numeral(text: str) -> Numeral | None:
    """Read one cell, or return None if it is no number."""
    if len(text) > _LONGEST_NUMERAL:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    if text.lstrip("+-").casefold() in ("inf", "infinity", "∞"):
        return Numeral(math.inf, math.inf, "")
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
    return Numeral(point, comma, parts["currency"] or parts["symbol"] or parts["word"] or "")


def shown_decimal_mark(columns: Sequence[NDArray[Any]]) -> DecimalMark | None:
    """Find the mark that a file's number columns show beyond doubt, if they show one."""
    numerals: list[Numeral | None] = []
    step = max(1, len(columns) * len(columns[0]) // _SAMPLED_CELLS)
    for column in columns:
        texts = set(column[::step].tolist())
        parsed = [parse_numeral(text) for text in texts if not is_missing_number(text)]
        if all(parsed):
            numerals += parsed
    return _proven_mark(numerals)


def read_numbers(cells: Cells) -> Numbers:
    """Read a column as numbers, deciding its decimal mark and unit once from all its cells."""
    if cells.is_numeric:
        return Numbers(cells.values.astype(np.float64), np.zeros(len(cells.values), bool))
    texts = cells.texts()
    has_points = cells.decimal == "." or (not cells.decimal and cells.origin.separator != ";")
    if has_points and (plain := _plain_numbers(texts)) is not None:
        return Numbers(plain, np.zeros(len(plain), bool))
    codes, distinct = factorize(texts)
    numerals = [parse_numeral(text) for text in distinct]
    mark = _proven_mark(numerals) or cells.decimal
    units = Counter(numeral.unit for numeral in numerals if numeral)
    unit = _column_unit(units)
    values = np.full(len(distinct), np.nan)
    strays = np.zeros(len(distinct), bool)
    doubtful = np.zeros(len(distinct), bool)
    for code, numeral in enumerate(numerals):
        if numeral is None or not fits_unit(numeral.unit, unit):
            strays[code] = not is_missing_number(distinct[code])
            continue
        readings = [each for each in (numeral.point, numeral.comma) if each is not None]
        values[code] = readings[-1 if mark == "," else 0]
        doubtful[code] = mark is None and readings[0] != readings[-1]
    numbers = Numbers(values[codes], strays[codes], unit)
    if doubtful.any() and numbers.share() > 0.5:
        _check_doubt(cells, doubtful[codes])
    return numbers


def fits_unit(unit: str, column_unit: str) -> bool:
    """Tell whether a number in `unit` can stand in a column whose numbers are in `column_unit`."""
    if not unit:
        return column_unit != "%"  # 12 and 0.12 could each mean 12%
    return unit == column_unit or (not column_unit and bool(re.fullmatch(_CURRENCY, unit)))


def check_finite(cells: Cells, numbers: Numbers) -> None:
    if (infinite := np.isinf(numbers.values)).any():
        raise InputError(
            f"{cells.cite(int(infinite.argmax()))}, which is infinite. "
            "Write a finite number, or leave the cell empty."
        )


def check_no_strays(cells: Cells, numbers: Numbers, cure: str = "") -> None:
    if numbers.strays.any():
        others = np.count_nonzero(numbers.strays) - 1
        raise InputError(
            f"{cells.cite(int(numbers.strays.argmax()))} where a number"
            + (f" in {numbers.unit}" if numbers.unit else "")
            + " belongs"
            + (f", and {others:,} more like it" if others else "")
            + f". Write a number or leave the cell empty{cure}."
        )


def _plain_numbers(texts: NDArray[Any]) -> NDArray[np.float64] | None:
    """Convert the usual column at C speed, or return None if it needs a closer look."""
    values = np.empty(len(texts))
    for start in range(0, len(texts), _CELLS_PER_BLOCK):
        block = texts[start : start + _CELLS_PER_BLOCK].tolist()
        if "_" in "".join(block):  # Python reads the code 1_2 as twelve
            return None
        if not _BLANKS.isdisjoint(block):
            block = ["nan" if text in _BLANKS else text for text in block]
        try:
            values[start : start + len(block)] = list(map(float, block))
        except ValueError:
            return None
    return values


def _proven_mark(numerals: Sequence[Numeral | None]) -> DecimalMark | None:
    points = sum(numeral.comma is None for numeral in numerals if numeral)
    commas = sum(numeral.point is None for numeral in numerals if numeral)
    if points == commas:
        return None
    return "." if points > commas else ","


def _column_unit(units: Counter[str]) -> str:
    commonest = max(units, key=units.__getitem__, default="")
    # Spreadsheets often put a currency sign on some cells only.
    return commonest or next((unit for unit in units if re.fullmatch(_CURRENCY, unit)), "")


def _check_doubt(cells: Cells, doubtful: NDArray[np.bool_]) -> None:
    """Refuse 1,234 where nothing shows its meaning, and 1.234 too in a file with semicolons."""
    if cells.origin.separator != ";":
        doubtful = doubtful & (np.strings.find(cells.values, ",") >= 0)
    if doubtful.any():
        raise InputError(
            f"{cells.cite(int(doubtful.argmax()))}, and nothing in the file shows whether that "
            "mark starts decimals or groups thousands. Name the decimal mark with --decimal."
        )
