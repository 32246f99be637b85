"""Records of text, from a delimited file or a sheet, to a `Table`.

The first records show the layout: where any title and the header are, and what the columns hold.
Each later record is then a row, or is skipped with a note, or is refused.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import accumulate, chain, filterfalse, islice
from statistics import median_high

import numpy as np
from numpy.dtypes import StringDType

from vicinal.base import progress
from vicinal.base.arrays import Array
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, option
from vicinal.data import limits
from vicinal.data.columns.dates import looks_like_date
from vicinal.data.columns.numbers import shows_decimal_commas
from vicinal.data.columns.numerals import parse_numeral
from vicinal.data.formats.input_file import InputFile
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


class Profile:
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
        """Tell whether a record looks like data: a cell is a value among values, or it recurs."""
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


class Grid:
    """The layout of a table among records: its `width`, `header` and the `heading_rows` for that.

    `first_line` is that of its first row of data, or 0 if it has none. `origin` has no lines yet.
    """

    def __init__(
        self, records: Iterator[NumberedRecord], most_rows: int, origin: Origin, file: InputFile
    ) -> None:
        self._most_rows, self._expected, self.notes = most_rows, file.expected, file.notes
        self.origin, head = origin, _first_records(records, origin)
        rows = self._skip_titles([record for record in head if any(record[1])])
        self.header, count = self._read_header(rows)
        self.heading_rows, rows = [fields for _, fields in rows[:count]], rows[count:]
        limits.check_count(origin.name, self.width * most_rows, limits.MOST_CELLS, "cells")
        self.first_line = rows[0][0] if rows else 0
        below = (record for record in head if rows and record[0] > self.first_line)
        self._records = chain(rows[:1], below, records)
        # Another column can make a mark ambiguous, though it never settles one.
        if any(map(shows_decimal_commas, self.profile.seen)):
            origin = replace(origin, english_marks="")
        has_words = any(map(str.isalnum, "".join(chain(*self.heading_rows[1:]))))
        self.origin = origin.with_format(has_subheadings=has_words)

    def read_columns(self) -> list[Cells]:
        """Fill the columns in place, with compact strings unless they may be a `StoredNumber`."""
        rows, kind = self._data_rows(), StringDType() if self.origin.separator else np.dtype(object)
        columns = [np.empty(self._most_rows, kind) for _ in range(self.width)]
        lines, end = np.empty(self._most_rows, np.int64), 0
        with progress.task(f"Reading {self.origin.name}", self._most_rows) as advance:
            while block := list(islice(rows, max(100, _CELLS_PER_BLOCK // self.width))):
                span, end = slice(end, end + len(block)), end + len(block)
                lines[span], records = zip(*block, strict=True)
                for column, cells in zip(columns, zip(*records, strict=True), strict=True):
                    column[span] = cells
                advance(len(block))
        origin = replace(self.origin, lines=lines[:end])
        return [_encoded(column[:end], origin) for column in columns]

    def table(self, columns: list[Cells]) -> Table:
        """Name the columns, and leave out any empty ones at the right and a row of totals."""
        if not len(columns[0].stored):
            name = self.origin.name
            raise InputError(f"{name} has a header and no rows. Add one row for each example.")
        header = self.header or [""] * len(columns)
        # Trailing separators make empty columns, but a model that reads by position may need them.
        while len(columns) > max(1, self._expected.width) and not header[len(columns) - 1]:
            if not (columns[-1].is_text and (columns[-1].values == "").all()):
                break
            columns.pop()
        if _ends_with_total(columns):
            self.notes.append(f"Skipped the totals in {columns[0].origin.place(-1)}.")
            columns = [cells.take(np.arange(len(cells.stored) - 1)) for cells in columns]
        names = distinct_names(self.header or [str(i + 1) for i in range(len(columns))])
        table = Table(tuple(columns), columns[0].origin, self.header is not None)
        return table.replaced(names[: len(columns)], table.origin)

    def _skip_titles(self, head: list[NumberedRecord]) -> list[NumberedRecord]:
        """Settle the `width` and the `profile`, and give the records from the header on."""
        origin, options = self.origin, self.origin.file_format
        start = 0 if options.skip is not None else _known_header(head, self._expected.headings)
        widths = Counter(len(fields) for _, fields in head[start:])
        self.width = max(widths, key=lambda each: (widths[each], each))
        start = _after_titles(head, self.width) if start is None else start
        (line, first), *rest = head[start:]
        if len(first) == self.width - 1 and _has_no_values(first):
            # R gives row names no heading, and other writers end only data rows with a separator.
            first = [*first, ""] if all(not fields[-1] for _, fields in rest) else ["", *first]
        records = [(line, first), *rest]
        self.profile = Profile(records, self.width, options.missing or ())
        if options.skip is None and options.header is not False:
            top = [fields for _, fields in records[:_MOST_TITLE_ROWS]]
            at = _header_below(top, self.profile, self._expected)
            start, records = start + at, records[at:]
        if start:
            where = origin.listed([line for line, _ in head[:start]])
            title = next(filter(None, head[0][1]))[:40]
            self.notes.append(f"Skipped {where} above the table in {origin.name}: {title!r}.")
        return records

    def _read_header(self, records: list[NumberedRecord]) -> tuple[list[str] | None, int]:
        """Give the headings, if there are any, and the number of records that they take."""
        options, expected, profile = self.origin.file_format, self._expected, self.profile
        top, first = records[0]
        if len(first) != self.width or options.header is False:
            return None, 0
        if not (header := first if options.header else _find_header(first, profile, expected)):
            return None, 0
        # The header is one row if the options say so, or if that of the training file was.
        is_single = (options.header and options.skip is not None) or (
            expected.header and not expected.file_format.has_subheadings
        )
        count = 1
        for line, fields in records[1:-1][: _MOST_HEADER_ROWS - 1]:
            place = f"{self.origin.name}, {self.origin.unit} {line}"
            if len(fields) == self.width > 1 and all(map(_RULE.fullmatch, fields)):
                self.notes.append(f"Skipped the dashes under the header in {place}.")
            elif len(fields) != self.width or is_single or not profile.is_heading(fields):
                break
            elif _names_every_column(header, profile):
                self.notes.append(
                    f"Skipped the second row of headings under the header in {place}. If it is a "
                    f"row, give {option('header', True)} {option('skip', top - 1)}."
                )
            else:
                header = _joined_headings(header, fields)
                self.notes.append(f"The headings in {place} were joined to those above them.")
            count += 1
        return header, count

    def _data_rows(self) -> Iterator[NumberedRecord]:
        """Yield the rows of data, at the table's width. Every other record is noted or refused."""
        width, profile, origin = self.width, self.profile, self.origin
        empty, repeated, remarks = list[int](), list[int](), list[int]()
        # What may be a remark, a second block's title or a row with gaps: the next rows will tell.
        waiting: list[tuple[int, list[str], bool]] = []
        after_gap = False
        for line, fields in self._records:
            padded = fields if len(fields) == width else (fields + [""] * width)[:width]
            is_lone = width > 2 and not any(fields[1:])
            if not any(fields):
                empty += [line] * bool(fields)
                after_gap = True
            elif padded in self.heading_rows:
                repeated += [*(above for above, _, _ in waiting), line]
                waiting.clear()
            elif (is_lone and not profile.fits(fields) and _has_no_values(fields)) or (
                (after_gap or waiting) and profile.is_heading(fields)
            ):
                waiting.append((line, fields, after_gap or len(fields) != width))
            else:
                for above, cells, _ in waiting:
                    if any(cells[1:]):
                        raise InputError(
                            f"{origin.name}, {origin.unit} {above} seems to head a second table, "
                            "with other columns. Give each table a file or sheet of its own."
                        )
                    if len(cells) == width and profile.holds_values[0]:
                        remarks.append(above)
                    else:
                        yield above, self._trimmed(above, cells)
                waiting.clear()
                after_gap = False
                yield line, fields if len(fields) == width else self._trimmed(line, fields)
        for line, fields, stands_apart in waiting:
            if stands_apart or profile.holds_values[0] or any(fields[1:]):
                remarks.append(line)
            else:
                yield line, fields
        for what, lines in (
            (counted(len(empty), "empty row"), empty),
            ("the repeated header", repeated),
            (f"{counted(len(remarks), 'remark')} in or below the table", remarks),
        ):
            if lines:
                self.notes.append(f"Skipped {what} in {origin.name}: {origin.listed(lines)}.")

    def _trimmed(self, line: int, fields: list[str]) -> list[str]:
        if len(fields) < self.width or any(fields[self.width :]):
            raise InputError(
                f"{self.origin.name}, line {line} has {counted(len(fields), 'cell')}, but the "
                f"table has {counted(self.width, 'column')}. Complete or remove that line, and put "
                "quotation marks around any cell that contains the separator. "
                f"{option('separator')} and {option('skip')} say how the file is laid out."
            )
        return fields[: self.width]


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


def _known_header(head: list[NumberedRecord], headings: tuple[str, ...]) -> int | None:
    wanted = set(map(name_key, headings))
    found = (i for i, (_, fields) in enumerate(head) if wanted <= set(map(name_key, fields)))
    # A title may name a single column.
    return next(found, None) if len(wanted) > 1 else None


def _after_titles(head: list[NumberedRecord], width: int) -> int:
    usual = median_high(sum(map(bool, fields)) for _, fields in head if len(fields) == width)

    def is_title(fields: list[str], following: list[str]) -> bool:
        if not _has_no_values(fields[:1]):
            return False
        if len(fields) < width - 1 or (fields[0].startswith("# ") and _has_no_values(following)):
            return True
        filled = sum(map(bool, fields))
        if len(fields) == width - 1:
            # Unless it is a header that lacks a heading for the row names.
            return filled == 1 or _has_no_values(following)
        # It is the top row of a header, and not a title, if the cell below its first is empty.
        is_short = filled <= 2 and filled < usual and all(fields[:filled])
        return is_short and (filled == 1 or all(following[:1]))

    last = len(head) - 1
    return next((i for i in range(last) if not is_title(head[i][1], head[i + 1][1])), last)


def _header_below(rows: list[list[str]], profile: Profile, expected: Expected) -> int:
    """Find the header under a title that has a date or a page number beside it, or give 0."""
    wanted = {*map(name_key, expected.headings)}
    whole = [i for i, fields in enumerate(rows) if _names_every_column(fields, profile)]
    named = [i for i in whole if wanted and wanted <= {*map(name_key, rows[i])}]
    at = [*named, *whole, 0][0]
    are_sparse = named or all(len({*fields} - {""}) < max(3, len(rows[at])) for fields in rows[:at])
    # A heading that is merged downward stands in both rows of a header.
    is_merged = any(a and a == b for a, b in zip(rows[at], rows[at - 1], strict=False))
    return at if are_sparse and not is_merged and profile.is_heading(rows[at]) else 0


def _names_every_column(fields: list[str], profile: Profile) -> bool:
    """Tell whether each column with data has a heading of its own. Row names need none."""
    names = [cell for cell, is_used in zip(fields, profile.is_used, strict=False) if is_used]
    return len(fields) == len(profile.seen) and all(names[1:]) and len({*names}) == len(names)


def _joined_headings(upper: list[str], lower: list[str]) -> list[str]:
    """Join two header rows. An upper heading also covers the empty cells to its right."""
    spread: Iterator[str] = accumulate(upper, lambda left, cell: cell or left)
    return [
        " ".join(dict.fromkeys(filter(None, (group, cell)))) if cell else own
        for own, group, cell in zip(upper, spread, lower, strict=True)
    ]


def _find_header(first: list[str], profile: Profile, expected: Expected) -> list[str] | None:
    """Return the headings if the first row holds them.

    Words above numbers are headings. So are cells that never recur, unless none are expected.
    """
    shortest_count = _SHORT_COUNT if expected.header is False else 2
    if len(first) > shortest_count and (positions := _counting_header(first, profile)):
        return positions
    if expected.header:
        return first
    titled = unseen = recurring = numeric = 0
    for j, cell in enumerate(first):
        if is_missing_number(cell):
            continue
        recurring += cell in profile.seen[j]
        if _is_value(cell):
            numeric += 1
        elif profile.holds_values[j]:
            titled += 1
        else:
            unseen += cell not in profile.seen[j] and profile.seen[j].total() > len(profile.seen[j])
    if titled:
        return first if titled > recurring or titled >= numeric else None
    # Years may head columns, but fractions do not.
    if expected.header is False or any(_is_value(c) and not c.isdecimal() for c in first):
        return None
    return first if unseen > recurring or not (recurring or numeric) else None


def _counting_header(first: list[str], profile: Profile) -> list[str] | None:
    """Recognize headings that merely count the columns, forgiving a mistake in a long count."""
    for start in (0, 1):
        positions = [str(start + i) for i in range(len(first))]
        mistakes = sum(cell != position for cell, position in zip(first, positions, strict=True))
        if mistakes <= len(first) // 20 and all(map(str.isdecimal, first)):
            # A short count is a likely row of small whole numbers, unless it stands out.
            pairs = zip(first, profile.seen, strict=True)
            if len(first) > _SHORT_COUNT or any(seen and cell not in seen for cell, seen in pairs):
                return positions
    return None


def _is_value(text: str) -> bool:
    """Tell whether a cell is a number, a date or a vector."""
    if numeral := parse_numeral(text):
        # A heading such as 2D or 5yr is not a number, though it could be read as one.
        return not (numeral.could_be_code and not numeral.marks and len(text) < 4)
    return looks_like_date(text) or bool(re.match(r"\[\s*-?[\d.]+[\de.+-]*[,\s]+-?\d", text))


def _has_no_values(fields: list[str]) -> bool:
    return not any(map(_is_value, fields))


def _encoded(texts: Array, origin: Origin) -> Cells:
    """Factorize a column with few distinct texts, so that each is parsed only once."""
    if len({*texts[:_SAMPLED_RECORDS].tolist()}) > _SAMPLED_RECORDS / 2:
        return Cells("", texts, origin)
    positions, levels = factorize(texts)
    return Cells("", positions, origin, levels=levels)


def _ends_with_total(columns: list[Cells]) -> bool:
    """Recognize a last row that starts with "Total", unless it is full and has other words."""
    if len(columns[0].stored) < 3:
        return False
    last = (str(cells.take(np.array([-1])).texts()[0]) for cells in columns)
    if (label := next(last)).casefold().rstrip(":") not in _TOTALS:
        return False
    others = [*last]
    is_row = all(others) and not all(is_missing_number(t) or parse_numeral(t) for t in others)
    return not is_row and np.count_nonzero(columns[0].values == label) == 1
