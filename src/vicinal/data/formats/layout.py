"""Where the table is among the records of a text file or a sheet, and which of them are rows."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate, filterfalse
from statistics import median_high
from typing import NamedTuple

from vicinal.base.errors import InputError
from vicinal.base.wording import counted, numbered
from vicinal.data.columns.dates import looks_like_date
from vicinal.data.columns.numerals import parse_numeral
from vicinal.data.columns.spelling import is_missing_number, name_key
from vicinal.data.options import Expected
from vicinal.data.table import Origin

Record = tuple[int, list[str]]
"""A line number, and the cells of the record that starts there, without surrounding spaces."""

_SAMPLED_CELLS = 50
_SHORT_COUNT = 8
_MOST_HEADER_ROWS, _MOST_TITLE_ROWS = 4, 12
_RULE = re.compile(r"[-=_\N{EN DASH}\N{EM DASH}]*")


class Body:
    """What the columns hold in some rows of data, by which other records are judged."""

    def __init__(self, records: list[Record], width: int, missing: Collection[str]) -> None:
        self._missing = missing
        self._rows = [fields for _, fields in records if len(fields) == width][1:]
        top = min(_MOST_HEADER_ROWS, len(self._rows)) // 2  # These may be headings still.
        self.seen: list[Counter[str]] = []
        self.holds_values: list[bool] = []
        self.is_used: list[bool] = []
        for column in zip(*self._rows, strict=True) if self._rows else [()] * width:
            self.seen.append(Counter(filterfalse(is_missing_number, column)))
            sample = [*filterfalse(is_missing_number, column[top:])]
            sample = sample[:: max(1, len(sample) // _SAMPLED_CELLS)]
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
    records: list[Record]
    body: Body


def find_layout(head: list[Record], origin: Origin, expected: Expected, notes: list[str]) -> Layout:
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
            cure = f" If it is a row, give --header --skip {records[0][0] - 1}." * (not is_rule)
            notes.append(f"Skipped the {what} under the header in {place}.{cure}")
        else:
            header = _joined(header, fields)
            notes.append(f"The headings in {place} were joined to those above them.")
    return Layout(width, header, [fields for _, fields in records[:count]], records[count:], body)


def data_rows(
    records: Iterable[Record], layout: Layout, origin: Origin, notes: list[str]
) -> Iterator[Record]:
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
            continue
        padded = fields if len(fields) == width else (fields + [""] * width)[:width]
        if padded in layout.heading_rows:
            repeated += [*(above for above, _, _ in waiting), line]
            waiting.clear()
            continue
        is_lone = width > 2 and not any(fields[1:]) and not body.fits(fields) and _is_wordy(fields)
        if is_lone or ((after_gap or waiting) and body.is_heading(fields)):
            waiting.append((line, fields, after_gap or len(fields) != width))
            continue
        for above, cells, _ in waiting:
            if any(cells[1:]):
                raise InputError(
                    f"{name}, {origin.unit} {above} seems to head a second table, with other "
                    "columns than the first. Give each table a file or sheet of its own."
                )
            if len(cells) == width and body.holds_values[0]:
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
    for lines, what in (
        (empty, counted(len(empty), "empty row")),
        (repeated, "the repeated header"),
        (remarks, f"{counted(len(remarks), 'remark')} in or below the table"),
    ):
        if lines:
            notes.append(f"Skipped {what} in {name}: {numbered(origin.unit, lines)}.")


def _even(line: int, fields: list[str], width: int, name: str) -> list[str]:
    if len(fields) < width or any(fields[width:]):
        raise InputError(
            f"{name}, line {line} has {counted(len(fields), 'cell')}, but the table has "
            f"{counted(width, 'column')}. Complete or remove that line, and put quotation marks "
            "around any cell that contains the separator. --separator and --skip say how the "
            "file is laid out."
        )
    return fields[:width]


def _known_header(head: list[Record], headings: tuple[str, ...]) -> int | None:
    wanted = set(map(name_key, headings))
    found = (i for i, (_, fields) in enumerate(head) if wanted <= set(map(name_key, fields)))
    # A title may name a single column.
    return next(found, None) if len(wanted) > 1 else None


def _after_titles(head: list[Record], width: int) -> int:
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


def _joined(upper: list[str], lower: list[str]) -> list[str]:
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
    """Recognize headings that merely count the columns, forgiving a slip in a long count."""
    for start in (0, 1):
        positions = [str(start + i) for i in range(len(first))]
        slips = sum(cell != position for cell, position in zip(first, positions, strict=True))
        if slips <= len(first) // 20 and all(map(str.isdecimal, first)):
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
