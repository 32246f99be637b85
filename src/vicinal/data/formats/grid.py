"""Records of text, from a delimited file or a sheet, to a `Table`.

The first records show the layout: where any title and the header are, and what the columns hold.
Each later record is then a row, or is skipped with a note, or is refused.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, chain, filterfalse, islice
from statistics import median_high
from typing import Any, NamedTuple

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, numbered, option
from vicinal.data import limits
from vicinal.data.columns.dates import looks_like_date
from vicinal.data.columns.numbers import shows_decimal_commas
from vicinal.data.columns.numerals import parse_numeral
from vicinal.data.options import Expected
from vicinal.data.spelling import factorize, is_missing_number, name_key
from vicinal.data.table import Cells, Origin, Table, distinct_names

NumberedRecord = tuple[int, list[str]]
"""A line number, and the cells of the record that starts there, without surrounding spaces."""

_SAMPLED_RECORDS, _FEWEST_SAMPLED, _SAMPLED_CELLS = 1000, 40, 200_000
_CELLS_PER_BLOCK = 20_000
_TOTALS = ("total", "totals", "grand total", "sum")
_CELLS_JUDGED = 50
_SHORT_COUNT = 8
_MOST_HEADER_ROWS, _MOST_TITLE_ROWS = 4, 12
_RULE = re.compile(r"[-=_\N{EN DASH}\N{EM DASH}]*")


class Body:
    """What the columns hold in some rows of data, by which other records are judged."""

    def __init__(self, records: list[NumberedRecord], width: int, missing: Collection[str]) -> None:
        self._missing = missing
        self._rows = [fields for _, fields in records if len(fields) == width][1:]
        top = min(_MOST_HEADER_ROWS, len(self._rows)) // 2  # These may be headings still.
        self.seen: list[Counter[str]] = []
        self.holds_values: list[bool] = []
        self.is_used: list[bool] = []
        for column in zip(*self._rows, strict=True) if self._rows else [()] * width:
            self.seen.append(Counter(filterfalse(is_missing_number, column)))
            sample = [*filterfalse(is_missing_number, column[top:])]
            sample = sample[:: max(1, len(sample) // _CELLS_JUDGED)]
            self.holds_values.append(sum(map(_is_value, sample)) > 0.8 * len(sample))
            self.is_used.append(bool(sample))

    def fits(self, fields: list[str]) -> bool:
        """Tell whether any cell is a value among values, or also stands in another row."""
        columns = zip(fields, self.seen, self.holds_values, strict=False)
        n_seen = 0
        for cell, seen, holds_values in columns:
            if seen[cell] > 1 or (holds_values and _is_value(cell)):
                return True
            n_seen += seen[cell]
        # A cell that was seen once may have been seen in this very row.
        return n_seen > 0 and fields not in self._rows

    def is_heading(self, fields: list[str]) -> bool:
        """Recognize words above numbers, or phrases above several columns of shorter answers."""
        if self.fits(fields):
            return False
        columns = zip(fields, self.seen, self.holds_values, strict=False)
        n_phrases = 0
        for cell, seen, holds_values in columns:
            if holds_values and not is_missing_number(cell) and cell not in self._missing:
                return True
            answers = [text for text, count in seen.items() if count > 1]
            n_phrases += " " in cell and len(cell) > max(map(len, answers), default=len(cell))
        return n_phrases > 1


class Layout(NamedTuple):
    """A table's `header`, the `heading_rows` that gave it, and the first of its `records`."""

    width: int
    header: list[str] | None
    heading_rows: list[list[str]]
    records: list[NumberedRecord]
    body: Body

    def is_lone_text(self, fields: list[str]) -> bool:
        """Recognize a record with only some words in its first cell."""
        is_lone = self.width > 2 and not any(fields[1:])
        return is_lone and not self.body.fits(fields) and _is_wordy(fields)


def read_grid(
    records: Iterator[NumberedRecord],
    most_rows: int,
    origin: Origin,
    expected: Expected,
    notes: list[str],
    read_fast: Callable[[Layout, Origin], list[Cells] | None] = lambda *_: None,
    check: Callable[[Layout], None] = lambda _: None,
) -> Table:
    """Find the table among the records, noting what is left out. `origin` has no lines yet.

    `read_fast` may give the columns of a table that is nothing but rows. `check` is called once
    the records have been read.
    """
    head = _first_records(records, origin)
    layout = _find_layout([record for record in head if any(record[1])], origin, expected, notes)
    limits.check_count(origin.name, layout.width * most_rows, limits.MOST_CELLS, "cells")
    # Another column can raise a doubt about a mark, though it never settles one.
    marks = "" if any(map(shows_decimal_commas, layout.body.seen)) else origin.usual_marks
    has_words = any(map(str.isalnum, "".join(chain(*layout.heading_rows[1:]))))
    said = replace(origin.file_format, has_subheadings=has_words)
    origin = replace(origin, usual_marks=marks, file_format=said)
    first = layout.records[0][0] if layout.records else np.inf
    if not layout.header and layout.records:  # It may have been padded.
        head = [layout.records[0] if line == first else (line, cells) for line, cells in head]
    below = (record for record in head if record[0] >= first)
    with progress.task(f"Reading {origin.name}", most_rows) as advance:
        rows = _data_rows(chain(below, records), layout, origin, notes)
        columns = read_fast(layout, origin) or _gather(
            rows, most_rows, layout.width, origin, advance
        )
    check(layout)
    if not len(columns[0].stored):
        raise InputError(f"{origin.name} has a header and no rows. Add one row for each example.")
    header = layout.header or [""] * len(columns)
    # Trailing separators make empty columns, but a model that reads by position may need them.
    while len(columns) > max(1, expected.width) and not header[len(columns) - 1]:
        if not (columns[-1].is_text and (columns[-1].values == "").all()):
            break
        columns.pop()
    if _ends_with_total(columns):
        notes.append(f"Skipped the totals in {columns[0].origin.place(-1)}.")
        columns = [cells.take(np.arange(len(cells.stored) - 1)) for cells in columns]
    names = distinct_names(layout.header or [str(i + 1) for i in range(len(columns))])
    origin = columns[0].origin
    named = (replace(c, name=name, origin=origin) for c, name in zip(columns, names, strict=False))
    return Table(tuple(named), origin, layout.header is not None, tuple(notes))


def _first_records(records: Iterator[NumberedRecord], origin: Origin) -> list[NumberedRecord]:
    head, n_filled, n_cells = [], 0, 0
    for record in records:
        limits.check_count(origin.name, len(record[1]), limits.MOST_COLUMNS, "columns")
        head.append(record)
        n_filled, n_cells = n_filled + any(record[1]), n_cells + len(record[1])
        if n_filled >= (_SAMPLED_RECORDS if n_cells < _SAMPLED_CELLS else _FEWEST_SAMPLED):
            break
    if not n_filled:
        below = " below the skipped lines" if origin.file_format.skip else ""
        raise InputError(f"{origin.name} is empty{below}. Give one row for each example.")
    return head


def _find_layout(
    head: list[NumberedRecord], origin: Origin, expected: Expected, notes: list[str]
) -> Layout:
    """Find the title and the header among a file's first records, which are not empty."""
    said = origin.file_format
    start = 0 if said.skip is not None else _known_header(head, expected.headings)
    widths = Counter(len(fields) for _, fields in head[start:])
    width = max(widths, key=lambda each: (widths[each], each))
    start = _after_titles(head, width) if start is None else start
    (line, first), *rest = head[start:]
    if len(first) == width - 1 and _is_wordy(first):
        # R gives row names no heading, and other writers end only data rows with a separator.
        first = [*first, ""] if all(not fields[-1] for _, fields in rest) else ["", *first]
    records = [(line, first), *rest]
    body = Body(records, width, said.missing or ())
    if said.skip is None and said.header is not False:
        at = _header_below([fields for _, fields in records[:_MOST_TITLE_ROWS]], body, expected)
        start, records = start + at, records[at:]
    if start:
        where = numbered(origin.unit, [line for line, _ in head[:start]])
        title = next(filter(None, head[0][1]))
        notes.append(f"Skipped {where} above the table in {origin.name}: {title[:40]!r}.")
    header = None
    if len(first := records[0][1]) == width and said.header is not False:
        header = first if said.header else _find_header(first, body, expected.header)
    if header is None:
        return Layout(width, None, [], records, body)
    # New rows are not taken for headings where the training file had none, nor against the user.
    is_single = (said.header and said.skip is not None) or (
        expected.header and not expected.file_format.has_subheadings
    )
    count = 1
    for line, fields in records[1:-1][: _MOST_HEADER_ROWS - 1]:
        is_rule = width > 1 and all(map(_RULE.fullmatch, fields))
        if len(fields) != width or not (is_rule or (not is_single and body.is_heading(fields))):
            break
        count += 1
        place = f"{origin.name}, {origin.unit} {line}"
        if is_rule or _names_every_column(header, body):
            what = "dashes" if is_rule else "second row of headings"
            override = f"{option('header', True)} {option('skip', records[0][0] - 1)}"
            cure = "" if is_rule else f" If it is a row, give {override}."
            notes.append(f"Skipped the {what} under the header in {place}.{cure}")
        else:
            header = _joined_headings(header, fields)
            notes.append(f"The headings in {place} were joined to those above them.")
    return Layout(width, header, [fields for _, fields in records[:count]], records[count:], body)


def _known_header(head: list[NumberedRecord], headings: tuple[str, ...]) -> int | None:
    wanted = set(map(name_key, headings))
    found = (i for i, (_, fields) in enumerate(head) if wanted <= set(map(name_key, fields)))
    # A title may name a single column.
    return next(found, None) if len(wanted) > 1 else None


def _after_titles(head: list[NumberedRecord], width: int) -> int:
    usual = median_high(sum(map(bool, fields)) for _, fields in head if len(fields) == width)

    def is_title(fields: list[str], following: list[str]) -> bool:
        if not _is_wordy(fields[:1]):
            return False
        if len(fields) < width - 1 or (fields[0].startswith("# ") and _is_wordy(following)):
            return True
        filled = sum(map(bool, fields))
        if len(fields) == width - 1:
            # Unless it is a header that lacks a heading for the row names.
            return filled == 1 or _is_wordy(following)
        # A heading above others is no title, if those leave their own place empty.
        return (
            filled <= 2
            and filled < usual
            and all(fields[:filled])
            and (filled == 1 or all(following[:1]))
        )

    last = len(head) - 1
    return next((i for i in range(last) if not is_title(head[i][1], head[i + 1][1])), last)


def _header_below(rows: list[list[str]], body: Body, expected: Expected) -> int:
    """Find the header under a title that has a date or a page number beside it, or give 0."""
    wanted = {*map(name_key, expected.headings)}
    whole = [i for i, fields in enumerate(rows) if _names_every_column(fields, body)]
    named = [i for i in whole if wanted and wanted <= {*map(name_key, rows[i])}]
    at = [*named, *whole, 0][0]
    are_sparse = named or all(len({*fields} - {""}) < max(3, len(rows[at])) for fields in rows[:at])
    # A heading that is merged downward stands in both rows of a header.
    is_merged = any(
        cell and cell == above for cell, above in zip(rows[at], rows[at - 1], strict=False)
    )
    return at if are_sparse and not is_merged and body.is_heading(rows[at]) else 0


def _names_every_column(fields: list[str], body: Body) -> bool:
    """Tell whether each column with data has a heading of its own. Row names need none."""
    names = [cell for cell, is_used in zip(fields, body.is_used, strict=False) if is_used]
    return len(fields) == len(body.seen) and all(names[1:]) and len({*names}) == len(names)


def _joined_headings(upper: list[str], lower: list[str]) -> list[str]:
    """A heading over several columns stands above the first of them."""
    spread: Iterator[str] = accumulate(upper, lambda left, cell: cell or left)
    return [
        " ".join(dict.fromkeys(filter(None, (group, cell)))) if cell else own
        for own, group, cell in zip(upper, spread, lower, strict=True)
    ]


def _find_header(first: list[str], body: Body, expected: bool | None) -> list[str] | None:
    """Return the headings if the first row holds them.

    Words above numbers are headings. So are, unless none are `expected`, cells that never recur.
    """
    if len(first) > (_SHORT_COUNT if expected is False else 2) and (
        positions := _counting_header(first, body)
    ):
        return positions
    if expected:
        return first
    titled = unseen = recurring = numeric = 0
    for j, cell in enumerate(first):
        if is_missing_number(cell):
            continue
        recurring += cell in body.seen[j]
        if _is_value(cell):
            numeric += 1
        elif body.holds_values[j]:
            titled += 1
        else:
            unseen += cell not in body.seen[j] and body.seen[j].total() > len(body.seen[j])
    if titled:
        return first if titled > recurring or titled >= numeric else None
    # Years may head columns, but fractions do not.
    if expected is not None or any(_is_value(cell) and not cell.isdecimal() for cell in first):
        return None
    return first if unseen > recurring or not (recurring or numeric) else None


def _counting_header(first: list[str], body: Body) -> list[str] | None:
    """Recognize headings that merely count the columns, forgiving a mistake in a long count."""
    for start in (0, 1):
        positions = [str(start + i) for i in range(len(first))]
        mistakes = sum(cell != position for cell, position in zip(first, positions, strict=True))
        if mistakes <= len(first) // 20 and all(map(str.isdecimal, first)):
            # A short count is a likely row of small whole numbers, unless it stands out.
            pairs = zip(first, body.seen, strict=True)
            if len(first) > _SHORT_COUNT or any(seen and cell not in seen for cell, seen in pairs):
                return positions
    return None


def _is_value(text: str) -> bool:
    if numeral := parse_numeral(text):
        # A heading such as 2D or 5yr is no number, though it could be read as one.
        return not (numeral.could_be_code and not numeral.marks and len(text) < 4)
    return looks_like_date(text) or bool(re.match(r"\[\s*-?[\d.]+[\de.+-]*[,\s]+-?\d", text))


def _is_wordy(fields: list[str]) -> bool:
    return not any(map(_is_value, fields))


def _data_rows(
    records: Iterable[NumberedRecord], layout: Layout, origin: Origin, notes: list[str]
) -> Iterator[NumberedRecord]:
    """Yield the rows of data, at the table's width. Every other record is noted or refused."""
    width, body, name = layout.width, layout.body, origin.name
    empty, repeated, remarks = list[int](), list[int](), list[int]()
    # What may be a remark, a second block's title or a row with gaps: the next rows will tell.
    waiting: list[tuple[int, list[str], bool]] = []
    after_gap = False
    for line, fields in records:
        if not any(fields):
            empty += [line] * bool(fields)
            after_gap = True
        elif (
            fields if len(fields) == width else (fields + [""] * width)[:width]
        ) in layout.heading_rows:
            repeated += [*(above for above, _, _ in waiting), line]
            waiting.clear()
        elif layout.is_lone_text(fields) or ((after_gap or waiting) and body.is_heading(fields)):
            waiting.append((line, fields, after_gap or len(fields) != width))
        else:
            for above, cells, _ in waiting:
                if _is_remark_between_rows(above, cells, layout, origin):
                    remarks.append(above)
                else:
                    yield above, _even(above, cells, width, name)
            waiting.clear()
            after_gap = False
            yield line, fields if len(fields) == width else _even(line, fields, width, name)
    for line, fields, stands_apart in waiting:
        if stands_apart or body.holds_values[0] or any(fields[1:]):
            remarks.append(line)
        else:
            yield line, fields
    notes += _skipped(counted(len(empty), "empty row"), empty, origin)
    notes += _skipped("the repeated header", repeated, origin)
    notes += _skipped(f"{counted(len(remarks), 'remark')} in or below the table", remarks, origin)


def _is_remark_between_rows(line: int, fields: list[str], layout: Layout, origin: Origin) -> bool:
    if any(fields[1:]):
        raise InputError(
            f"{origin.name}, {origin.unit} {line} seems to head a second table, with other "
            "columns than the first. Give each table a file or sheet of its own."
        )
    return len(fields) == layout.width and layout.body.holds_values[0]


def _skipped(what: str, lines: list[int], origin: Origin) -> list[str]:
    return [f"Skipped {what} in {origin.name}: {numbered(origin.unit, lines)}."] if lines else []


def _even(line: int, fields: list[str], width: int, name: str) -> list[str]:
    if len(fields) < width or any(fields[width:]):
        raise InputError(
            f"{name}, line {line} has {counted(len(fields), 'cell')}, but the table has "
            f"{counted(width, 'column')}. Complete or remove that line, and put quotation marks "
            f"around any cell that contains the separator. {option('separator')} and "
            f"{option('skip')} say how the file is laid out."
        )
    return fields[:width]


def _gather(
    rows: Iterator[NumberedRecord],
    most_rows: int,
    width: int,
    origin: Origin,
    advance: progress.Advance,
) -> list[Cells]:
    """Fill the columns in place, with compact strings unless they may be a `StoredNumber`."""
    kind = StringDType() if origin.separator else np.dtype(object)
    columns = [np.empty(most_rows, kind) for _ in range(width)]
    lines, end = np.empty(most_rows, np.int64), 0
    while block := list(islice(rows, max(100, _CELLS_PER_BLOCK // width))):
        span = slice(end, end + len(block))
        lines[span] = [line for line, _ in block]
        for column, cells in zip(columns, zip(*(f for _, f in block), strict=True), strict=True):
            column[span] = cells
        end = span.stop
        advance(len(block))
    origin = replace(origin, lines=lines[:end])
    return [_encoded(column[:end], origin) for column in columns]


def _encoded(texts: NDArray[Any], origin: Origin) -> Cells:
    """Number the texts of a column that has few, so that each is looked at once."""
    if len({*texts[:_SAMPLED_RECORDS].tolist()}) > _SAMPLED_RECORDS / 2:
        return Cells("", texts, origin)
    positions, levels = factorize(texts)
    return Cells("", positions, origin, levels=levels)


def _ends_with_total(columns: list[Cells]) -> bool:
    """A last row headed "Total" sums up the others, unless it is a whole row with other words."""
    if len(columns[0].stored) < 3:
        return False
    last = (str(cells.take(np.array([-1])).texts()[0]) for cells in columns)
    if (label := next(last)).casefold().rstrip(":") not in _TOTALS:
        return False
    others = [*last]
    is_row = all(others) and not all(is_missing_number(t) or parse_numeral(t) for t in others)
    return not is_row and np.count_nonzero(columns[0].values == label) == 1
