"""Delimited text to a `Table`."""

import codecs
import csv
import io
import math
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TextIO

import charset_normalizer
import clevercsv
import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.data import limits
from vicinal.data.layout import Expected, Record, find_header, find_start, is_footer, is_total
from vicinal.data.numerals import decimal_mark
from vicinal.data.spelling import counted
from vicinal.data.table import Cells, DecimalMark, Origin, Table, distinct_names

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = ",;\t| "
_SNIFFED_CHARACTERS = 30_000
_SAMPLED_RECORDS = 200
_SAMPLED_CELLS = 50_000
_CELLS_PER_BLOCK = 500_000


def read_delimited(content: bytes, name: str, encoding: str | None, expected: Expected) -> Table:
    """Read a table, skipping its title and empty rows. Nothing else is left out unsaid."""
    n_lines = max(content.count(b"\n"), content.count(b"\r"))
    limits.check_count(name, n_lines, limits.MOST_LINES, "lines")
    notes: list[str] = []
    text = _open_text(content, name, encoding, notes)
    try:
        separator, records = _split(text, name, one_column=expected.width == 1)
        limits.check_count(name, content.count(separator.encode()), limits.MOST_CELLS, "cells")
        with progress.task(f"Reading {name}", n_lines) as advance:
            columns, lines = _gather(records, name, notes, advance)
    except UnicodeError:
        raise InputError(
            f"{name} is not in the encoding {text.encoding}. Name the right one with --encoding."
        ) from None
    return _name_columns(columns, Origin(name, lines, separator), expected, notes)


def _open_text(content: bytes, name: str, encoding: str | None, notes: list[str]) -> TextIO:
    if encoding is None:
        # The first that fits, not the library's favorite: it scores prose, and so takes a
        # column of UTF-8 minus signs for Windows-1252.
        matches = charset_normalizer.from_bytes(
            content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        if not matches:
            raise _not_text(name)
        encoding = min((match.encoding for match in matches), key=_ENCODINGS.index)
        if encoding == "cp1252":
            notes.append(
                f"{name} is not UTF-8 and was read as Windows-1252. "
                "If letters look wrong, name its encoding with --encoding."
            )
    try:
        if codecs.lookup(encoding).name == "utf-8":
            encoding = "utf-8-sig"
        return io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
    except LookupError:
        raise InputError(
            f"There is no text encoding {encoding!r}. Use a name such as utf-8, cp1251 or gbk."
        ) from None


def _not_text(name: str) -> InputError:
    return InputError(
        f"{name} is neither an array nor text in UTF-8, UTF-16 or Windows-1252. "
        "If it is a table, name its encoding with --encoding."
    )


def _split(text: TextIO, name: str, one_column: bool) -> tuple[str, Iterator[Record]]:
    """Find the separator and start reading records."""
    sample = text.read(_SNIFFED_CHARACTERS)
    text.seek(0)
    if sample.count("\0") > len(sample) / 10:
        raise _not_text(name)
    if declared := re.match(r"sep=([^\r\n\"])[\r\n]", sample):
        return declared[1], islice(_records(text, name, declared[1], quoted=True), 1, None)
    if len(sample) == _SNIFFED_CHARACTERS:
        sample = sample.rpartition("\n")[0] or sample
    sample = "\n".join(line.strip(" ") for line in sample.splitlines() if line.strip())
    sample = sample.replace("\0", "")
    # A space separates only where no other separator is in regular use.
    lines = sample.split("\n")
    regular = [each for each in _SEPARATORS if sum(each in line for line in lines) > len(lines) / 2]
    candidates = _SEPARATORS if regular == [" "] and not one_column else _SEPARATORS[:-1]
    dialect = clevercsv.Sniffer().sniff(sample, list(candidates)) if sample else None
    separator = (dialect and dialect.delimiter) or ","
    # Tab-separated text often has quotation marks that are just text.
    quoted = not dialect or separator != "\t" or '"' not in sample or dialect.quotechar == '"'
    return separator, _records(text, name, separator, quoted)


def _records(text: TextIO, name: str, separator: str, quoted: bool) -> Iterator[Record]:
    """Yield each record that is not blank, with the line on which it starts."""
    lines = _lines(text, name)
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for fields in reader:
            if fields:
                yield line, fields
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: the row cannot be split into cells ({error}). "
            "Close any open quotation mark, and double those inside a quoted cell."
        ) from None


def _lines(text: TextIO, name: str) -> Iterator[str]:
    while line := text.readline(limits.LONGEST_LINE + 1):
        if len(line) > limits.LONGEST_LINE:
            raise InputError(
                f"{name} has a line of over {limits.LONGEST_LINE:,} characters, which is the "
                "limit. Give a table with one row on each line."
            )
        # The strict parser refuses spaces after a closing quotation mark.
        yield line.rstrip("\r\n").rstrip(" ") + "\n"


def _gather(
    records: Iterator[Record], name: str, notes: list[str], advance: progress.Advance
) -> tuple[list[NDArray[Any]], NDArray[np.int64]]:
    """Collect the table's records into columns of compact strings, a block at a time."""
    records = _without_empty_rows(records, name, notes)
    head = []
    for record in islice(records, _SAMPLED_RECORDS):
        limits.check_count(name, len(record[1]), limits.MOST_COLUMNS, "columns")
        head.append(record)
    if not head:
        raise InputError(f"{name} is empty. Give a file with one row for each example.")
    head, width = find_start(head, name, notes)
    even = _evened(chain(head, records), width, name, notes)
    blocks, lines = [], []
    while block := list(islice(even, max(1, _CELLS_PER_BLOCK // width))):
        lines.append(np.array([line for line, _ in block], np.int64))
        cells = np.array([fields for _, fields in block], StringDType())
        blocks.append([np.strings.strip(column) for column in cells.T])
        advance(len(block))
    columns = [np.concatenate([block.pop() for block in blocks]) for _ in range(width)]
    return columns[::-1], np.concatenate(lines)


def _without_empty_rows(records: Iterator[Record], name: str, notes: list[str]) -> Iterator[Record]:
    empty = []
    for line, fields in records:
        if any(map(str.strip, fields)):
            yield line, fields
        else:
            empty.append(line)
    if empty:
        notes.append(f"Skipped {counted(len(empty), 'empty row')} in {name}, from line {empty[0]}.")


def _evened(records: Iterator[Record], width: int, name: str, notes: list[str]) -> Iterator[Record]:
    """Yield records of equal width. Only a remark below the table may have another."""
    footer: list[Record] = []
    for line, fields in records:
        if len(fields) != width and is_footer(fields, width):
            footer.append((line, fields))
            continue
        if footer:
            raise _ragged(name, footer[0], width)
        if len(fields) != width:
            if len(fields) < width or any(map(str.strip, fields[width:])):
                raise _ragged(name, (line, fields), width)
            fields = fields[:width]
        yield line, fields
    if footer:
        notes.append(
            f"Skipped {counted(len(footer), 'line')} below the table in {name}, "
            f"from line {footer[0][0]}: {footer[0][1][0][:40]!r}."
        )


def _ragged(name: str, record: Record, width: int) -> InputError:
    return InputError(
        f"{name}, line {record[0]} has {counted(len(record[1]), 'cell')}, but the table has "
        f"{counted(width, 'column')}. Complete or remove that line, and put quotation marks "
        "around any cell that contains the separator."
    )


def _name_columns(
    columns: list[NDArray[Any]], origin: Origin, expected: Expected, notes: list[str]
) -> Table:
    # Trailing separators make empty columns, but a model that reads by position may need them.
    while len(columns) > expected.width and (columns[-1] == "").all():
        columns.pop()
    header = find_header(columns, expected.header)
    kept = np.ones(len(origin.lines), bool)
    if header is not None:
        kept = ~_equal_to_first_row(columns)
        if repeats := np.count_nonzero(~kept) - 1:
            notes.append(f"Skipped {counted(repeats, 'repeat')} of the header in {origin.name}.")
    if is_total(columns):
        kept[-1] = False
        notes.append(f"Skipped the totals in {origin.place(-1)}.")
    if not kept.any():
        raise InputError(f"{origin.name} has a header and no rows. Add one row for each example.")
    origin = Origin(origin.name, origin.lines[kept], origin.separator)
    for position, column in enumerate(columns):
        columns[position] = column[kept]
    names = distinct_names(header or [str(i + 1) for i in range(len(columns))])
    decimal = _decimal(columns, origin)
    cells = (Cells(*pair, origin, decimal) for pair in zip(names, columns, strict=True))
    return Table(tuple(cells), origin, header is not None, tuple(notes))


def _equal_to_first_row(columns: list[NDArray[Any]]) -> NDArray[np.bool_]:
    equal = np.ones(len(columns[0]), bool)
    for column in columns:
        rows = np.flatnonzero(equal)
        equal[rows] = column[rows] == column[0]
    return equal


def _decimal(columns: list[NDArray[Any]], origin: Origin) -> DecimalMark | None:
    step = max(1, len(columns) * len(origin.lines) // _SAMPLED_CELLS)
    shown = decimal_mark(column[::step].tolist() for column in columns)
    return shown or ("." if origin.separator == "," else None)
