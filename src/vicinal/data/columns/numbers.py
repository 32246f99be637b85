"""A column of numbers. Its marks, unit and missing codes are decided once, from its own cells."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import filterfalse, islice
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Mask
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, option
from vicinal.data.columns import numerals as syntax
from vicinal.data.columns.numerals import CURRENCY, SECONDS, Numeral, fits_unit, parse_numeral
from vicinal.data.dataset import NumberColumn
from vicinal.data.notes import note_column
from vicinal.data.spelling import is_missing_number
from vicinal.data.table import Cells

SHOWS_POINT = re.compile(r"\.(?!\d{3}\b)|(?:\b0|\d{4})\.")
"""Finds a point that cannot group thousands, in plain numbers."""
BLANKS = frozenset({"", "?", "-", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None"})
_COMMA_LINES = re.compile(
    r"(?:(?:-?[0-9]{1,99}(?:,[0-9]{1,99})?(?:[eE][-+]?[0-9]{1,2})?|"
    rf"{'|'.join(map(re.escape, sorted(BLANKS)))})\n)*+"
)
_SHOWS_COMMA = re.compile(r",(?![0-9]{3}(?![0-9]))")
# With no more distinct numbers than this, "1, 2, 3, many" is a fair set of categories.
_MOST_NUMBERED_LEVELS = 10
_MOST_WORDS, _MOST_UNITS = 3, 5
_CHOICES = re.compile(r"(0|[1-9]\d{0,2})(,[1-9]\d{0,2})*")
_OTHER_MARK = {".": ",", ",": "."}
_BOOLEANS = {"true": Numeral(1, 1), "false": Numeral(0, 0)}
_MISSING_CODE = re.compile(
    r"-?9+[789](?:\.9+)?|-999\.25|-?([78])\1{2,}|-3276[78]|32767|65535|-214748364[78]|.*e\+(?:20|3\d)"
)
# How many ranges of the other values away a code must lie. A high one is more often a true value.
_RANGES_BELOW, _RANGES_ABOVE = 1, 3


class Numbers(NamedTuple):
    """Cells read as numbers. Missing cells and `strays`, the non-numeric cells, are NaN.

    `is_number_column` means that the cells are meant as numbers, so any stray is a mistake.
    `ambiguous_row` is a row whose decimal mark is not settled. `assumptions` holds the lead and
    hint of a note for each. The numbers `could_be_labels` if some cells are like 5G or 3+.
    """

    cells: Cells
    column: NumberColumn
    values: Floats
    strays: Mask
    is_number_column: bool
    ambiguous_row: int | None = None
    assumptions: Sequence[tuple[str, str]] = ()
    could_be_labels: bool = False

    def present(self) -> Floats:
        missing = np.isnan(self.values)
        return self.values[~missing] if missing.any() else self.values

    def share(self) -> float:
        """The share of numbers among the cells that are not missing."""
        numbers = len(self.present())
        return numbers / max(1, numbers + int(self.strays.sum()))

    def check(self, hint: str | None) -> None:
        """Refuse an ambiguous decimal mark and an infinity, and with a `hint` any stray too."""
        cite, unit = self.cells.cite, self.column.unit
        if hint is not None and self.strays.any():
            others = np.count_nonzero(self.strays) - 1
            raise InputError(
                f"{cite(self.strays.argmax())} where a number{f' in {unit}' * bool(unit)} "
                f"belongs{f', and {others:,} more like it' * bool(others)}. Write a number or "
                f"leave the cell empty{hint}. {option('missing')} names a code for missing values."
            )
        if self.ambiguous_row is not None:
            raise InputError(
                f"{cite(self.ambiguous_row)}, and it is ambiguous whether that mark starts "
                f"decimals or groups thousands. Name the decimal mark with {option('decimal')}."
            )
        if (infinite := np.isinf(self.values)).any():
            raise InputError(
                f"{cite(infinite.argmax())}, which is infinite. "
                "Write a finite number, or leave the cell empty."
            )

    def accepted(self, notes: list[str], hint: str | None) -> "Numbers":
        """Accept training cells. Strays are refused with the `hint`, or else count as missing."""
        self.check(hint)
        name, codes = self.cells.name, self.missing_codes()
        for lead, override in self.assumptions:
            note_column(notes, lead, name, hint=override)
        if n_words := np.count_nonzero(self.strays):
            note_column(notes, "Words count as missing values", name, counted(n_words, "row"))
        if missing := tuple(repr(code).removesuffix(".0") for code in codes):
            count = counted(np.isin(self.values, codes).sum(), "row")
            lead = "Outlying codes count as missing values"
            override = f"{option('missing', '')} keeps them as numbers."
            note_column(notes, lead, name, f"{' or '.join(missing)} in {count}", override)
        column = replace(self.column, words_are_missing=bool(n_words), missing=missing)
        return self._replace(column=column, values=without_codes(self.values, codes))

    def missing_codes(self) -> list[float]:
        """Find codes such as -9999 that lie far from the other values, or alone below 0."""
        if self.cells.origin.file_format.missing == ():
            return []
        extremes = [np.fmin.reduce(self.values), np.fmax.reduce(self.values)]
        if not any(map(looks_like_code, extremes)):
            return []
        # A part of the values has a smaller range, so a code that is near those is near them all.
        part = np.append(self.values[:: 1 + len(self.values) // 1000], extremes)
        return [] if _far_codes(part) == [] else _far_codes(self.values) or []


def read_numbers(cells: Cells, known: NumberColumn | None = None) -> Numbers:
    """Read cells as a `known` column was read, or else decide from all of them how to."""
    cells = cells.also_missing(known.missing if known else ())
    numbers = _plain_numbers(cells, known) or _written_numbers(cells, known)
    codes = map(parse_numeral, cells.origin.file_format.missing or ())
    values = [code.point or code.comma or 0 for code in codes if code]
    return numbers._replace(values=without_codes(numbers.values, values))


def read_number_column(cells: Cells, column: NumberColumn) -> Floats:
    """Read new cells of a known number column."""
    numbers = read_numbers(cells, column)
    unit = f"in {column.unit}" if column.unit else "with no unit"
    numbers.check(
        None if column.words_are_missing else f", as the training rows had numbers {unit}"
    )
    return numbers.values


def wrong_kind(cells: Cells, kind: str) -> InputError:
    return InputError(
        f"{cells.cite(0)}, and no cell in it is a {kind}. Change its kind with {option('kinds')}."
    )


def other_kind_or_drop() -> str:
    """End the message about a cell that does not fit its column."""
    return f", or set the column's kind with {option('kinds')} or drop it with {option('drop')}"


def _far_codes(numbers: Floats) -> list[float] | None:
    """List the outlying codes, or give None if there are too few other values to judge by."""
    values = np.unique(numbers[~np.isnan(numbers)]).tolist()
    ends = {each for each in values[:3] + values[-3:] if looks_like_code(each)}
    if len(others := [each for each in values if each not in ends]) < 2:
        return [code for code in ends if others and code < 0 <= others[0]] or None
    low, high = others[0], others[-1]
    are_prices = sum(f"{each:g}".endswith("9") for each in others[:100]) > len(others[:100]) / 2
    lowest = -1e-9 if low >= 0 else low - _RANGES_BELOW * (high - low)
    highest = np.inf if are_prices else high + _RANGES_ABOVE * (high - low)
    return sorted(code for code in ends if not lowest <= code <= highest)


def looks_like_code(value: float) -> bool:
    return bool(_MISSING_CODE.fullmatch(f"{value:.7g}" if abs(value) < 1e6 else f"{value:.15g}"))


def without_codes(values: Array, codes: Sequence[Any]) -> Array:
    # A code such as -999.9 has other last digits once it has been a float32.
    narrowed = [float(np.float32(code)) for code in codes if 1e-30 < abs(code) < 3e38 and code % 1]
    return np.where(np.isin(values, [*codes, *narrowed]), np.nan, values) if codes else values


def _plain_numbers(cells: Cells, known: NumberColumn | None) -> Numbers | None:
    """Convert the usual column at C speed, or return None if it needs a closer look."""
    if known and not fits_unit("", known.unit):
        return None
    decimal = cells.origin.file_format.decimal
    if cells.is_numeric:
        values = cells.values.astype(np.float64, copy=False)
        is_float = cells.values.dtype.kind == "f" and cells.given_as != "integer"
        mark = "." * (is_float and not are_whole(values))
    else:
        texts = cells.levels or cells.texts().tolist()
        try:
            values, joined = _floats(texts), " ".join(texts)
        except ValueError:
            if not (with_points := _decimal_commas_as_points(texts, cells, known)):
                return None
            values, mark = _floats(with_points), ","
        else:
            mark = "." * ("." in joined)
            groups = decimal == "," or (known and known.thousands == ".")
            # Python reads the code 1_2 as twelve.
            if "_" in joined or (mark and (groups or not SHOWS_POINT.search(joined))):
                return None
        values = values[cells.stored] if cells.levels else values
    column = _with_marks(NumberColumn(cells.name), decimal or mark or ".", cells, mark)
    return Numbers(cells, column, values, np.zeros(len(values), bool), not np.isnan(values).all())


def _decimal_commas_as_points(
    texts: list[str], cells: Cells, known: NumberColumn | None
) -> list[str] | None:
    """Rewrite numbers such as -1,5 all at once, where the comma is certainly a decimal mark."""
    options, lines = cells.origin.file_format, "\n".join([*texts, ""])
    if (
        (options.decimal or (known.decimal if known else ",")) != ","
        or "," in "".join(options.missing or ())
        or not (_COMMA_LINES.fullmatch(lines) and _SHOWS_COMMA.search(lines))
        or _are_multiple_choice(texts)
    ):
        return None
    with_points = lines.replace(",", ".").splitlines()
    return with_points if len(with_points) == len(texts) else None


def _floats(texts: list[str]) -> Floats:
    try:
        return np.fromiter(map(float, texts), np.float64, len(texts))
    except ValueError:
        return np.array([np.nan if text in BLANKS else float(text) for text in texts])


def are_whole(values: Floats) -> bool:
    """Tell whether no value has a fraction."""
    parts = (values[start : start + 20_000] for start in range(0, len(values), 20_000))
    return not any((np.floor(part) < part).any() for part in parts)


def _written_numbers(cells: Cells, known: NumberColumn | None) -> Numbers:
    """Read each distinct text as a numeral, and settle the column's unit and decimal mark."""
    positions, texts = cells.distinct()
    phrase = known.unit if known else syntax.common_phrase(texts)
    parsed = [parse_numeral(text) or syntax.parse_with_phrase(text, phrase) for text in texts]
    units, assumptions = Counter(each.unit for each in parsed if each), []
    unit = known.unit if known else _commonest_unit(units)
    fitting = [each if each and fits_unit(each.unit, unit) else None for each in parsed]
    strays = np.flatnonzero(_strays(texts, fitting)).tolist()
    if known:
        for i in strays:
            duration = syntax.parse_duration(texts[i]) if unit == SECONDS else None
            fitting[i] = duration or _BOOLEANS.get(texts[i].casefold())
    elif strays and syntax.are_durations([*filterfalse(is_missing_number, texts)]):
        fitting, unit = [*map(syntax.parse_duration, texts)], SECONDS
        assumptions.append(("Durations were read as seconds", ""))
    numerals = [each for each in fitting if each]
    marks = "".join({each.marks for each in numerals})
    if "," in marks and not cells.origin.file_format.decimal and not _shown_marks(numerals):
        override = f"{option('decimal', ',')} reads them as decimal marks."
        assumptions.append(("Commas were read as thousands separators", override))
    if any(each.is_limit for each in numerals):
        assumptions.append(("Limits such as <5 or 5+ were read as plain numbers", ""))
    decimals = {mark: _decimal_mark(mark, numerals, cells, known) for mark in (".", ",")}
    values, ambiguous = np.full(len(texts), np.nan), np.zeros(len(texts), bool)
    for i, each in enumerate(fitting):
        if each:
            decimal = decimals[each.marks] if each.is_ambiguous else None
            values[i] = each.comma if each.point is None or decimal == "," else each.point
            ambiguous[i] = each.is_ambiguous and decimal is None
    column, decimal = NumberColumn(cells.name, unit), decimals[marks[:1] or "."]
    numbers = Numbers(
        cells,
        _with_marks(column, decimal, cells, marks) if decimal else column,
        values[positions],
        _strays(texts, fitting)[positions],
        is_number_column=False,
        ambiguous_row=int(ambiguous[positions].argmax()) if ambiguous.any() else None,
        assumptions=tuple(assumptions),
        could_be_labels=any(each.is_limit or each.could_be_code for each in numerals),
    )
    if _are_multiple_choice(texts):
        return numbers
    n_words = int(_strays(texts, parsed).sum())
    is_number_column = _is_number_column(numbers, len(numerals), units, n_words)
    return numbers._replace(is_number_column=is_number_column)


def _strays(texts: list[str], numerals: list[Numeral | None]) -> Mask:
    pairs = zip(texts, numerals, strict=True)
    return np.array([not (numeral or is_missing_number(text)) for text, numeral in pairs], bool)


def _is_number_column(numbers: Numbers, n_numerals: int, units: Counter[str], n_words: int) -> bool:
    n_values = len(np.unique(numbers.present()))
    are_few = n_values <= _MOST_NUMBERED_LEVELS
    if not numbers.strays.any():
        # As numbers, <50 and >50 would be one.
        return n_values > 0 and not (are_few and numbers.could_be_labels and n_values < n_numerals)
    if not are_few and numbers.share() >= 0.9:
        return True
    # Amounts in several units, or with a few words that recur. Seats such as 12A are neither.
    letters = (each for each in units if re.fullmatch("[^kKMBmgsdh]", each) and each.isalpha())
    are_codes = len(units) > _MOST_UNITS or any(letters)
    are_many = units.total() > 2 * _MOST_NUMBERED_LEVELS
    return are_many and not are_codes and n_words <= max(_MOST_WORDS, units.total() // 10)


def _are_multiple_choice(texts: Collection[str]) -> bool:
    """Recognize answers such as 1,3 that list options. Decimals would have 2,2 or 3,1 too."""
    if not all(map(_CHOICES.fullmatch, filterfalse(is_missing_number, texts))):
        return False
    answers = [*filterfalse(is_missing_number, texts)]
    lists = [[*map(int, text.split(","))] for text in answers if "," in text]
    has_repeats = any(len({*each}) < len(each) for each in lists)
    if len(lists) < 2 or has_repeats or all(each[1:] == [5] for each in lists):
        return False
    options = {choice for each in lists for choice in each}
    if {*map(str, options)} <= {*answers}:
        return True
    are_counted = len(options) > 0.8 * (max(options) - min(options) + 1)
    are_rising = all(each == sorted(each) for each in lists) and len({e[0] for e in lists}) > 1
    return are_counted and (are_rising or max(map(len, lists)) > 2)


def shows_decimal_commas(texts: Collection[str]) -> bool:
    with_commas = [parse_numeral(text) for text in islice((t for t in texts if "," in t), 50)]
    shown = _shown_marks([each for each in with_commas if each])
    return all(with_commas) and shown == {","} and not _are_multiple_choice(texts)


def _commonest_unit(units: Counter[str]) -> str:
    commonest = max(units, key=units.__getitem__, default="")
    # Spreadsheets often put a currency sign on some cells only.
    return commonest or next(filter(CURRENCY.fullmatch, units), "")


def _shown_marks(numerals: Sequence[Numeral]) -> set[str]:
    """The decimal marks of the cells that can be read in only one way."""
    one_way = (each for each in numerals if each.point is None or each.comma is None)
    return {"," if each.point is None else "." for each in one_way}


def _decimal_mark(
    mark: str, numerals: Sequence[Numeral], cells: Cells, known: NumberColumn | None
) -> str | None:
    """Give the decimal mark by which to read 1.234 or 1,234, or None if it is ambiguous."""
    origin, shown = cells.origin, _shown_marks(numerals)
    if origin.file_format.decimal:
        return origin.file_format.decimal
    usual = "." if mark in origin.english_marks else None
    if known:
        # The other new rows can have a cell refused, but never give it another value.
        stored = {known.decimal: mark, known.thousands: _OTHER_MARK[mark]}.get(mark)
        has_decimal_commas = mark == "," and shown == {","} and origin.separator != ","
        decimal = stored or usual or ("," if has_decimal_commas else None)
        return decimal if not shown or decimal in shown else None
    if shown:
        return shown.pop() if len(shown) == 1 else None
    # Beside 850, 1.900 is more likely 1900 than 1.9, and no price has three decimals in euros.
    whole = [each.point or 0 for each in numerals if not each.marks]
    dotted = np.median([abs(each.point or 0) for each in numerals if each.marks] or np.inf)
    groups = any(max(10, 2 * dotted) <= abs(v) < 1000 and not looks_like_code(v) for v in whole)
    return None if mark == "." and (groups or any(e.unit == "€" for e in numerals)) else usual


def _with_marks(column: NumberColumn, decimal: str, cells: Cells, used: str) -> NumberColumn:
    """Record the marks that the cells used, or both if the user named the decimal mark."""
    used = ".," if cells.origin.file_format.decimal else used
    other = _OTHER_MARK[decimal]
    return replace(column, decimal=decimal * (decimal in used), thousands=other * (other in used))
