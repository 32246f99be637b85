"""Which lines of a delimited file are its title, its header and its footer."""

import re
from collections import Counter
from statistics import median_high
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.wording import numbered
from vicinal.data.columns.dates import looks_like_date
from vicinal.data.columns.numbers import parse_numeral
from vicinal.data.columns.spelling import is_missing_number, name_key
from vicinal.data.options import Expected
from vicinal.data.table import Origin

Record = tuple[int, list[str]]
"""A line number, and the cells of the record that starts there."""


_SAMPLED_CELLS = 50
_SHORT_COUNT = 8
_TOTALS = ("total", "totals", "grand total", "sum")
_RULE = re.compile(r"[-=_\N{EN DASH}\N{EM DASH}]*")


def find_start(
    head: list[Record], origin: Origin, expected: Expected, notes: list[str]
) -> tuple[list[Record], int]:
    """Drop any title from a file's first records, and return the rest with the table's width."""
    start = 0 if origin.file_format.skip is not None else _known_header(head, expected.headings)
    widths = Counter(len(fields) for _, fields in head[start:])
    width = max(widths, key=lambda each: (widths[each], each))
    if start is None:
        usual = median_high(_filled(fields) for _, fields in head if len(fields) == width)
        start = 0
        while start < len(head) - 1 and _is_title(head[start][1], head[start + 1][1], width, usual):
            start += 1
    if start:
        notes.append(
            f"Skipped {numbered(origin.unit, [line for line, _ in head[:start]])} above the "
            f"table in {origin.name}: {head[0][1][0][:40]!r}."
        )
    (line, first), *rest = head[start:]
    if len(first) == width - 1 and _is_wordy(first):
        # R gives row names no heading, and other writers end only data rows with a separator.
        trailing = all(not fields[-1].strip() for _, fields in rest)
        first = [*first, ""] if trailing else ["", *first]
    return [(line, first), *rest], width


def find_header(columns: list[NDArray[Any]], expected: bool | None) -> list[str] | None:
    """Return the headings if the first row holds them.

    Words above numbers are headings. So are, unless none are `expected`, cells that never recur.
    """
    first = [str(column[0]) for column in columns]
    if len(first) > (_SHORT_COUNT if expected is False else 2) and (
        positions := _counting_header(first, columns)
    ):
        return positions
    if expected:
        return first
    titled = unseen = recurring = numeric = 0
    for cell, column in zip(first, columns, strict=True):
        if is_missing_number(cell):
            continue
        below = column[1:]
        sample = below[:: max(1, len(below) // _SAMPLED_CELLS)].tolist()
        sample = [text for text in sample if not is_missing_number(text)]
        recurs = bool((below == cell).any())
        recurring += recurs
        if _is_value(cell):
            numeric += 1
        elif sum(map(_is_value, sample)) > 0.8 * len(sample):
            titled += 1
        else:
            unseen += not recurs and len(set(sample)) < len(sample)
    if titled:
        return first if titled > recurring or titled >= numeric else None
    # Years may head columns, but fractions do not.
    if expected is not None or any(_is_value(cell) and not cell.isdecimal() for cell in first):
        return None
    return first if unseen > recurring or not (recurring or numeric) else None


def is_footer(fields: list[str], width: int) -> bool:
    """Tell whether a record of the wrong width could be a remark, such as a source."""
    return len(fields) == 1 and width > 2 and _is_wordy(fields)


def has_rule(columns: list[NDArray[Any]]) -> bool:
    """Tell whether the second row is only dashes, which underline a header or say "no unit"."""
    if len(columns) < 2 or len(columns[0]) < 3:
        return False
    return all(_RULE.fullmatch(str(column[1])) for column in columns)


def is_total(columns: list[NDArray[Any]]) -> bool:
    """Tell whether the last row sums up the others."""
    label = str(columns[0][-1])
    if len(columns[0]) < 4 or label.casefold().rstrip(":") not in _TOTALS:
        return False
    return np.count_nonzero(columns[0] == label) == 1


def _known_header(head: list[Record], headings: tuple[str, ...]) -> int | None:
    wanted = set(map(name_key, headings))
    found = (i for i, (_, fields) in enumerate(head) if wanted <= set(map(name_key, fields)))
    # A title may name a single column.
    return next(found, None) if len(wanted) > 1 else None


def _is_title(fields: list[str], following: list[str], width: int, usual: int) -> bool:
    if not _is_wordy(fields[:1]):
        return False
    if len(fields) < width - 1 or (fields[0].startswith("# ") and _is_wordy(following)):
        return True
    filled = _filled(fields)
    if len(fields) == width - 1:
        # Unless it is a header that lacks a heading for the row names.
        return filled == 1 or _is_wordy(following)
    return filled <= 2 and filled < usual and all(map(str.strip, fields[:filled]))


def _counting_header(first: list[str], columns: list[NDArray[Any]]) -> list[str] | None:
    """Recognize headings that merely count the columns, forgiving a slip in a long count."""
    for start in (0, 1):
        positions = [str(start + i) for i in range(len(first))]
        slips = sum(cell != position for cell, position in zip(first, positions, strict=True))
        if slips <= len(first) // 20 and all(map(str.isdecimal, first)):
            # A short count is a likely row of small whole numbers, unless it stands out.
            stands_out = any(not (column[1:] == column[0]).any() for column in columns)
            if len(first) > _SHORT_COUNT or (stands_out and len(columns[0]) > 1):
                return positions
    return None


def _filled(fields: list[str]) -> int:
    return sum(bool(field.strip()) for field in fields)


def _is_value(text: str) -> bool:
    return parse_numeral(text) is not None or looks_like_date(text)


def _is_wordy(fields: list[str]) -> bool:
    return not any(_is_value(field.strip()) for field in fields)
