"""Delimited text to a `Table`."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, TextIO

import clevercsv

from vicinal.base.errors import InputError
from vicinal.base.wording import counted
from vicinal.data.columns.spelling import name_key
from vicinal.data.formats.grid import read_grid
from vicinal.data.formats.layout import Record
from vicinal.data.formats.text import count_lines, not_text, read_lines
from vicinal.data.options import Expected
from vicinal.data.table import Origin, Table

_SEPARATORS = ",;\t| "
_SNIFFED_CHARACTERS = 30_000
_MOST_TITLE_LINES = 10
# R gives row names no heading.
_ROW_NAME = re.compile(r'"[^"]*"[,;| ]|[^\t]*\t')


def read_delimited(text: TextIO, origin: Origin, expected: Expected, notes: list[str]) -> Table:
    """Read a table, skipping its title and empty rows. Nothing else is left out unsaid."""
    name, said = origin.name, origin.file_format
    n_lines, n_skipped = count_lines(text, name), said.skip or 0
    n_skipped = min(n_skipped, n_lines)
    if n_skipped:
        notes.append(f"Skipped {counted(n_skipped, 'line')} at the top of {name}, as asked.")
    head = _first_lines(_lines_after(text, n_skipped, name))
    if sum(line.count("\0") for line in head) > sum(map(len, head)) / 10:
        raise not_text(name)
    separator = said.separator
    if head and (declared := re.fullmatch(r'sep=([^\n"])\n', head[0])):
        separator, n_skipped = separator or declared[1], n_skipped + 1
    sample = [line.strip(" \n").replace("\0", "") for line in head if line.strip()]
    separator = separator or _find_separator(sample, expected)
    quoted = separator != "\t" or _quotes_enclose_cells(text, n_skipped, name)
    records = _records(_lines_after(text, n_skipped, name), n_skipped, name, separator, quoted)
    return read_grid(records, n_lines, replace(origin, separator=separator), expected, notes)


def _lines_after(text: TextIO, n_skipped: int, name: str) -> Iterator[str]:
    text.seek(0)
    return islice(read_lines(text, name), n_skipped, None)


def _first_lines(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    while size < _SNIFFED_CHARACTERS and (line := next(lines, "")):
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
    # Prose holds commas and stray quotation marks, but hardly the same number of tabs in each line.
    tabs = {line.strip().count("\t") for line in lines}
    if len(tabs) == 1 and tabs != {0} and not re.search(r"[,;|]\t", lines[0]):
        return "\t"
    # A space separates only where no other separator is in regular use.
    spaced = list(filter(is_regular, _SEPARATORS)) == [" "] and expected.width != 1
    sample = "\n".join(lines)[: 2 * _SNIFFED_CHARACTERS]
    candidates = list(_SEPARATORS if spaced else _SEPARATORS[:-1])
    dialect = clevercsv.Sniffer().sniff(sample, candidates) if sample else None
    return (dialect and dialect.delimiter) or ","


def _is_one_column(lines: list[str], expected: Expected) -> bool:
    """Recognize a file of just the one column that is needed, whatever marks its cells hold."""
    if len(expected.headings) == 1:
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


def _widths(lines: list[str], mark: str) -> list[int]:
    """Count the cells of each record, which may span lines."""
    clipped = (line[:_SNIFFED_CHARACTERS].replace("\r", " ") for line in lines)
    return [len(fields) for fields in csv.reader(clipped, delimiter=mark, skipinitialspace=True)]


def _has_stray_quote(lines: list[str]) -> bool:
    return any(line.startswith('"') and not line.endswith('"') for line in lines)


def _quotes_enclose_cells(text: TextIO, n_skipped: int, name: str) -> bool:
    """Tell whether a tab-separated file is quoted. In many, quotation marks are just text."""
    if not any('"' in line for line in _lines_after(text, n_skipped, name)):
        return True
    records = _records(_lines_after(text, n_skipped, name), n_skipped, name, "\t")
    try:
        # Two stray marks that happen to pair up would swallow the rows between them.
        return not any("\n" in cell and "\t" in cell for _, fields in records for cell in fields)
    except InputError:
        return False


def _records(
    lines: Iterator[str], n_skipped: int, name: str, separator: str, quoted: bool = True
) -> Iterator[Record]:
    """Yield each record that is not blank, with the line on which it starts."""
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    # The strict parser refuses spaces after a closing quotation mark.
    trimmed = (line.rstrip("\n").rstrip(" ") + "\n" for line in lines)
    reader = csv.reader(
        trimmed, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
    )
    line = n_skipped + 1
    try:
        for fields in reader:
            if fields:
                yield line, fields
            line = n_skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: the row cannot be split into cells ({error}). "
            "Close any open quotation mark, and double those inside a quoted cell."
        ) from None
