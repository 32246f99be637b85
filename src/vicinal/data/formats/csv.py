"""Delimited text to a `Table`."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import clevercsv

from vicinal.base.errors import InputError
from vicinal.base.wording import counted, numbered
from vicinal.data.columns.spelling import name_key
from vicinal.data.formats.bulk import read_in_bulk
from vicinal.data.formats.grid import read_grid
from vicinal.data.formats.layout import Layout, Record
from vicinal.data.formats.text import count_lines, not_text, read_lines
from vicinal.data.options import Expected
from vicinal.data.table import Origin, Table

_SEPARATORS = ",;\t| "
_SNIFFED_CHARACTERS, _FEWEST_SNIFFED_LINES = 30_000, 20
_MOST_TITLE_LINES = 10
# R gives row names no heading.
_ROW_NAME = re.compile(r'"[^"]*"[,;| ]|[^\t]*\t')
# The sniffer's time grows with the square of a cell's length.
_LONG_CELL = re.compile(r'(?<=")[^"]{200,}(?="(?:[,;\t| ]|$))|[^,;\t|" ]{60,}')
_ALIGNED_NUMBERS = re.compile(r"(?<!\S)-?\d+(?:(?:\.\d+ +| {2,})-?[\d.]+| -?\d\d?(?:\.\d+)?)(?!\S)")


def read_delimited(content: bytes, origin: Origin, expected: Expected, notes: list[str]) -> Table:
    """Read a table, skipping its title and empty rows. Nothing else is left out unsaid."""
    name, said = origin.name, origin.file_format
    n_lines = count_lines(content, name)
    if n_skipped := min(said.skip or 0, n_lines):
        notes.append(f"Skipped {counted(n_skipped, 'line')} at the top of {name}, as asked.")
    head = _first_lines(islice(read_lines(content, name), n_skipped, None))
    if sum(line.count("\0") for line in head) > sum(map(len, head)) / 10:
        raise not_text(name)
    separator = said.separator
    if head and (declared := re.fullmatch(r'sep=([^\n"])\n', head[0])):
        separator, n_skipped = separator or declared[1], n_skipped + 1
    sample = [line.strip(" \n").replace("\0", "") for line in head if line.strip()]
    separator = separator or _find_separator(sample, expected)
    if separator == " ":
        content = content.replace(b"\t", b" ")
    origin = replace(
        origin, separator=separator, usual_marks={",": ".,", ";": ""}.get(separator, ".")
    )
    is_quoted = separator != "\t" or _quotes_enclose_cells(content, n_skipped, origin)
    quoting = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    spanning: list[Record] = []
    return read_grid(
        _records(content, n_skipped, origin, quoting, spanning),
        n_lines,
        origin,
        expected,
        notes,
        partial(read_in_bulk, content, n_lines, quoting, expected.verbatim),
        partial(_check_quotes, origin, spanning, notes),
    )


def _first_lines(lines: Iterator[str]) -> list[str]:
    head, size = list[str](), 0
    while (size < _SNIFFED_CHARACTERS or len(head) < _FEWEST_SNIFFED_LINES) and (
        line := next(lines, "")
    ):
        head.append(line)
        size += len(line)
    return head


def _find_separator(lines: list[str], expected: Expected) -> str:
    def is_regular(mark: str) -> bool:
        return sum(mark in line for line in lines) > len(lines) / 2

    if lines and _is_one_column(lines, expected):
        # Between tabs, commas and stray quotation marks are text.
        return "," if max(_widths(lines, ",")) == 1 and not _has_stray_quote(lines) else "\t"
    if (known := expected.file_format.separator) and is_regular(known):
        return known
    tabs = {line.strip().count("\t") for line in lines}
    if any(tabs) and _are_aligned_by_blanks(lines):
        return " "
    # Prose holds commas and stray quotation marks, but hardly the same number of tabs in each line.
    if len(tabs) == 1 and tabs != {0} and not re.search(r"[,;|]\t", lines[0]):
        return "\t"
    even = [mark for mark in _SEPARATORS[:-1] if _evenness(_widths(lines, mark)) == 1]
    if len(even) == 1:
        return even[0]
    lines = [_LONG_CELL.sub("x", line) for line in lines]
    # A space separates only where no other separator is in regular use.
    spaced = list(filter(is_regular, _SEPARATORS)) == [" "] and expected.width != 1
    sample = "\n".join(lines)[: 2 * _SNIFFED_CHARACTERS]
    candidates = list(_SEPARATORS if spaced else _SEPARATORS[:-1])
    dialect = clevercsv.Sniffer().sniff(sample, candidates) if sample else None
    return (dialect and dialect.delimiter) or ","


def _are_aligned_by_blanks(lines: list[str]) -> bool:
    """Recognize columns between any mix of spaces and tabs."""
    by_blanks = _evenness(_widths([" ".join(line.split()) for line in lines], " "))
    if by_blanks < 0.9 or any(_evenness(_widths(lines, mark)) >= by_blanks for mark in ",;|"):
        return False
    are_padded = sum(map(bool, map(_ALIGNED_NUMBERS.search, lines))) > len(lines) / 10
    has_empty_cells = any("\t\t" in line or line.endswith("\t") for line in lines)
    by_tabs = _evenness([line.count("\t") + 1 for line in lines])
    return by_blanks > by_tabs + 0.1 * has_empty_cells or (are_padded and by_blanks == by_tabs)


def _is_one_column(lines: list[str], expected: Expected) -> bool:
    """Recognize a file of just the one column that is needed, whatever marks its cells hold."""
    if expected.header and len(expected.headings) == 1:
        if lines[1:] and all(map(_ROW_NAME.match, lines[1:])):
            return False
        wanted = name_key(expected.headings[0])
        below = re.split(r'[,;\t|"]', "\t".join(lines[1:_MOST_TITLE_LINES]))
        # If the heading comes again, the first line was a title.
        return name_key(lines[0].strip('"')) == wanted and wanted not in map(name_key, below)
    if not expected.one_text:
        return False
    for mark in _SEPARATORS:
        widths = _widths(lines, mark)
        split = [each for each in widths if each > 1 and (mark != " " or each <= expected.width)]
        if len(split) >= 0.9 * len(widths):
            return False
    return True


def _evenness(widths: list[int]) -> float:
    """The share of records with the commonest width, if that is more than one cell."""
    width, count = max(Counter(widths).items(), key=lambda each: each[1], default=(1, 0))
    return count / len(widths) if width > 1 else 0


def _widths(lines: list[str], mark: str) -> list[int]:
    """Count the cells of each record, which may span lines."""
    clipped = (line[:_SNIFFED_CHARACTERS] for line in lines)
    return [len(fields) for fields in csv.reader(clipped, delimiter=mark, skipinitialspace=True)]


def _has_stray_quote(lines: list[str]) -> bool:
    return any(line.startswith('"') and not line.endswith('"') for line in lines)


def _quotes_enclose_cells(content: bytes, n_skipped: int, origin: Origin) -> bool:
    """Tell whether a tab-separated file is quoted. In many, quotation marks are just text."""
    records = _records(content, n_skipped, origin, csv.QUOTE_MINIMAL, []) if b'"' in content else ()
    try:
        # Two stray marks that happen to pair up would swallow the rows between them.
        return not any("\n" in cell and "\t" in cell for _, fields in records for cell in fields)
    except InputError:
        return False


def _check_quotes(origin: Origin, spanning: list[Record], notes: list[str], layout: Layout) -> None:
    """Refuse a cell of several lines if those are rows of the table, and note it if they may be."""
    doubted = []
    for line, lines in spanning:
        rows = [[*map(str.strip, each.split(origin.separator))] for each in lines if each]
        rows = [row for row in rows if len(row) == layout.width]
        if len(rows) < max(2, len(lines) / 2):
            continue
        doubted.append(line)
        if sum(map(layout.body.fits, rows)) > max(1, 0.6 * len(lines)):
            raise InputError(
                f"{origin.name}, line {line}: a quotation mark opens a cell that takes in the rows "
                f"up to line {line + len(lines) - 1}. Remove the stray marks, or double them "
                'inside a quoted cell, as in "12"" pipe".'
            )
    if len(doubted) > len(spanning) / 2:
        notes.append(
            f"Quoted cells in {origin.name} span lines that look like rows, from "
            f"{numbered('line', doubted, 5)} on. If they are rows, remove the quotation marks."
        )


def _records(
    content: bytes, n_skipped: int, origin: Origin, quoting: Any, spanning: list[Record]
) -> Iterator[Record]:
    """Yield each record and its first line. The lines of one that has several go to `spanning`."""
    name, separator = origin.name, origin.separator or ","
    lines = islice(read_lines(content, name), n_skipped, None)
    # The strict parser refuses spaces after a closing quotation mark.
    trimmed = (line.rstrip("\n").rstrip(" ") + "\n" for line in lines)
    reader = csv.reader(
        trimmed, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
    )
    line = n_skipped + 1
    try:
        for fields in reader:
            if n_skipped + reader.line_num > line:
                spanning.append((line, separator.join(fields).split("\n")))
            yield line, [*map(str.strip, fields)]
            line = n_skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: the row cannot be split into cells ({error}). "
            "Close any open quotation mark, and double those inside a quoted cell."
        ) from None
