"""Delimited text to a `Table`.

Python's csv module splits the records, and `grid` finds the table among them. The rows of a large,
regular file take a fast path through pandas' parser, `_read_in_bulk`, with the same result.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.dtypes import StringDType

from vicinal.base import progress
from vicinal.base.cores import thread_count
from vicinal.base.errors import InputError
from vicinal.base.threads import in_threads
from vicinal.base.wording import counted, numbered
from vicinal.data.columns.numbers import BLANKS, SHOWS_POINT, are_whole
from vicinal.data.formats.grid import Grid, NumberedRecord
from vicinal.data.formats.input_file import InputFile, count_lines, not_text, read_lines
from vicinal.data.options import Expected
from vicinal.data.spelling import factorize, name_key
from vicinal.data.table import Cells, Origin, RowLines, Table

_SEPARATORS = ",;\t| "
_SNIFFED_CHARACTERS, _FEWEST_SNIFFED_LINES = 30_000, 20
_MOST_TITLE_LINES = 10
# R gives row names no heading.
_ROW_NAME = re.compile(r'"[^"]*"[,;| ]|[^\t]*\t')
# The sniffer's time grows with the square of a cell's length.
_LONG_CELL = re.compile(r'(?<=")[^"]{200,}(?="(?:[,;\t| ]|$))|[^,;\t|" ]{60,}')
_ALIGNED_NUMBERS = re.compile(r"(?<!\S)-?\d+(?:(?:\.\d+ +| {2,})-?[\d.]+| -?\d\d?(?:\.\d+)?)(?!\S)")

FEWEST_BULK_BYTES = 2_000_000
"""Below this, importing pandas takes longer than it saves."""
_SAMPLED_LINES, _SAMPLED_BYTES = 2000, 1_000_000
_BLOCK_BYTES = 1 << 22
# With so few values, a column may be labels, whose spelling counts.
_MOST_LABELS = 20
# Numerals that are kept as text are parsed as bytes, which makes no object for each cell.
_NUMERAL_BYTES = np.dtype("S32")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_FRACTION = re.compile(r"-0|[-+]?[0-9]*(?:\.[0-9]+(?:[eE][-+]?[0-9]+)?|[0-9][eE][-+]?[0-9]+)")


def read_delimited(file: InputFile) -> Table:
    """Read a table, skipping its title and empty rows. Whatever else is left out gets a note."""
    content, name, options = file.text, file.name, file.file_format
    n_lines = count_lines(content, name)
    if n_skipped := min(options.skip or 0, n_lines):
        file.notes.append(f"Skipped {counted(n_skipped, 'line')} at the top of {name}, as asked.")
    head = _first_lines(islice(read_lines(content, name), n_skipped, None))
    if sum(line.count("\0") for line in head) > sum(map(len, head)) / 10:
        raise not_text(name)
    separator = options.separator
    if head and (declared := re.fullmatch(r'sep=([^\n"])\n', head[0])):
        separator, n_skipped = separator or declared[1], n_skipped + 1
    sample = [line.strip(" \n").replace("\0", "") for line in head if line.strip()]
    separator = separator or _find_separator(sample, file.expected)
    if separator == " ":
        content = content.replace(b"\t", b" ")
    marks = {",": ".,", ";": ""}.get(separator, ".")
    origin = replace(file.origin("line"), separator=separator, english_marks=marks)
    is_quoted = separator != "\t" or _quotes_enclose_cells(content, n_skipped, origin)
    quoting = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    spanning: list[NumberedRecord] = []
    grid = Grid(_records(content, n_skipped, origin, quoting, spanning), n_lines, origin, file)
    columns = _read_in_bulk(file, n_lines, quoting, grid) or grid.read_columns()
    _check_quotes(spanning, grid)
    return grid.table(columns)


def _first_lines(lines: Iterator[str]) -> list[str]:
    head, size = list[str](), 0
    for line in lines:
        head.append(line)
        size += len(line)
        if size >= _SNIFFED_CHARACTERS and len(head) >= _FEWEST_SNIFFED_LINES:
            break
    return head


def _find_separator(lines: list[str], expected: Expected) -> str:
    def is_regular(mark: str) -> bool:
        return sum(mark in line for line in lines) > len(lines) / 2

    if lines and _is_one_column(lines, expected):
        # With a tab as the separator, commas and stray quotation marks stay in the cells.
        has_stray_quote = any(line.startswith('"') and not line.endswith('"') for line in lines)
        return "," if max(_widths(lines, ",")) == 1 and not has_stray_quote else "\t"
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
    import clevercsv  # slow to import, and most files are settled by now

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


def _quotes_enclose_cells(content: bytes, n_skipped: int, origin: Origin) -> bool:
    """Tell whether a tab-separated file is quoted. In many, quotation marks are just text."""
    records = _records(content, n_skipped, origin, csv.QUOTE_MINIMAL, []) if b'"' in content else ()
    try:
        # Two stray marks that happen to pair up would swallow the rows between them.
        return not any("\n" in cell and "\t" in cell for _, fields in records for cell in fields)
    except InputError:
        return False


def _check_quotes(spanning: list[NumberedRecord], grid: Grid) -> None:
    """Refuse a cell of several lines if those are rows of the table, and note it if they may be."""
    origin, suspects = grid.origin, []
    for line, lines in spanning:
        rows = [[*map(str.strip, each.split(origin.separator))] for each in lines if each]
        rows = [row for row in rows if len(row) == grid.width]
        if len(rows) < max(2, len(lines) / 2):
            continue
        suspects.append(line)
        if sum(map(grid.profile.fits, rows)) > max(1, 0.6 * len(lines)):
            raise InputError(
                f"{origin.name}, line {line}: a quotation mark opens a cell that takes in the rows "
                f"up to line {line + len(lines) - 1}. Remove the stray marks, or double them "
                'inside a quoted cell, as in "12"" pipe".'
            )
    if len(suspects) > len(spanning) / 2:
        grid.notes.append(
            f"Quoted cells in {origin.name} span lines that look like rows, from "
            f"{numbered('line', suspects, 5)} on. If they are rows, remove the quotation marks."
        )


def _records(
    content: bytes, n_skipped: int, origin: Origin, quoting: Any, spanning: list[NumberedRecord]
) -> Iterator[NumberedRecord]:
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


def _read_in_bulk(file: InputFile, n_lines: int, quoting: Any, grid: Grid) -> list[Cells] | None:
    """Give the columns, or None unless each line below the header is one whole row of data.

    Unless they are wanted `verbatim`, plain numbers go straight to floats.
    """
    content, verbatim, origin, width = file.text, file.expected.verbatim, grid.origin, grid.width
    if len(content) < FEWEST_BULK_BYTES or not grid.first_line or b"\0" in content:
        return None
    stream = io.BytesIO(content)
    for _ in range(grid.first_line - 1):
        stream.readline()
    start, separator = stream.tell(), origin.separator or ","
    has_quotes = content.find(b'"', start) > 0
    # Skipping spaces is slow, and only matters before a quotation mark or between spaces.
    skips = separator == " " or (has_quotes and f'{separator} "'.encode() in content)
    dialect = {"delimiter": separator, "quoting": quoting, "skipinitialspace": skips}
    if not separator.isascii() or not (sample := _sampled_columns(content, start, width, dialect)):
        return None
    has_points = not verbatim and origin.file_format.decimal != ","
    kinds = [_bulk_kind(texts, verbatim, has_points) for texts in sample]
    lines = np.arange(grid.first_line, n_lines + 1)
    row_lines = RowLines(content, start, width) if verbatim and separator == "," else None
    origin = replace(origin, lines=lines, row_lines=row_lines)
    try:
        with progress.task(f"Reading {origin.name}"):
            columns = _parse_blocks(content, start, kinds, dialect, origin)
    except (ValueError, IndexError):
        return None
    if len(columns[0].stored) != len(lines) or _has_other_rows(columns, grid):
        return None
    if _blank(columns[-1]).any():  # pandas pads a short row, so count the separators.
        texts = (each.values.tolist() for each in columns if each.is_text and has_quotes)
        quoted = sum("".join(each).count(separator) for each in texts)
        if content.count(separator.encode(), start) != quoted + (width - 1) * len(lines):
            return None
    for j in (j for j, kind in enumerate(kinds) if kind == "integer"):
        values = columns[j].values
        if not are_whole(values) or max(np.fmax.reduce(values), -np.fmin.reduce(values)) >= 1e15:
            return None
        columns[j] = replace(columns[j], given_as="integer")
    return columns


def _sampled_columns(
    content: bytes, start: int, width: int, dialect: dict[str, Any]
) -> list[list[str]]:
    """Take the columns of lines from all over the file, since it may be sorted."""
    line_bytes = content.find(b"\n", start) - start + 1
    count = max(_MOST_LABELS, min(_SAMPLED_LINES, _SAMPLED_BYTES // max(1, line_bytes)))
    places = np.linspace(start, len(content) - 1, count).astype(int).tolist()
    starts = sorted({content.rfind(b"\n", 0, place) + 1 for place in places})
    lines = [content[at : content.find(b"\n", at) + 1 or None].decode() for at in starts]
    try:
        rows = [fields for fields in csv.reader(lines, strict=True, **dialect) if fields]
    except csv.Error:
        return []
    is_regular = all(len(fields) == width for fields in rows)
    return [[*map(str.strip, each)] for each in zip(*rows, strict=True)] if is_regular else []


def _bulk_kind(texts: list[str], verbatim: bool, has_points: bool) -> str:
    values = {*texts} - BLANKS
    others = [text for text in values if not _INTEGER.fullmatch(text)]
    if not verbatim and values and not others:
        return "integer"
    are_fractions = all(map(_FRACTION.fullmatch, others)) and SHOWS_POINT.search(" ".join(others))
    if has_points and are_fractions and len(values) > _MOST_LABELS:
        return "float"
    if len(values) < len(texts) / 2:
        return "category"
    return "numeral" if are_fractions or not others else "text"


def _parse_blocks(
    content: bytes, start: int, kinds: list[str], dialect: dict[str, Any], origin: Origin
) -> list[Cells]:
    """Parse blocks of whole lines on all cores. A cut within a quoted cell raises ValueError."""
    import pandas as pd

    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    options = dialect | ({} if is_exact else {"float_precision": "round_trip"})
    numeric = {j for j, kind in enumerate(kinds) if kind in ("integer", "float")}
    options |= {"keep_default_na": False, "na_values": dict.fromkeys(numeric, BLANKS)}
    # pandas is quickest with text that it finds to be text. Any other is parsed again as such.
    named = {"float": np.float64, "numeral": _NUMERAL_BYTES}
    types: dict[int, Any] = {j: named[kind] for j, kind in enumerate(kinds) if kind in named}

    def parse(span: tuple[int, int]) -> list[Any]:
        block, asked = io.BytesIO(content[span[0] : span[1]]), dict(types)
        frame = pd.read_csv(block, header=None, dtype=asked, low_memory=False, **options)
        is_text = pd.api.types.is_string_dtype
        changed = [j for j in {*frame} - numeric - {*asked} if not is_text(frame[j])]
        changed += [j for j in asked if asked[j] is _NUMERAL_BYTES and not _fit_bytes(frame[j])]
        if changed:
            types.update(dict.fromkeys(changed, object))
            return parse(span)
        return [_block_column(frame[j], kind) for j, kind in zip(frame, kinds, strict=True)]

    step = max(_BLOCK_BYTES, 100 * (content.find(b"\n", start) - start))
    cuts = {content.rfind(b"\n", 0, at) + 1 for at in range(start, len(content) - step // 2, step)}
    spans = [*pairwise(sorted({start, *cuts, len(content)}))]
    threads = thread_count(None)
    parts = [*zip(kinds, zip(*in_threads(parse, spans, threads, 1), strict=True), strict=True)]
    return [*in_threads(lambda column: _joined_blocks(*column, origin), parts, threads, 1)]


def _fit_bytes(cells: Any) -> bool:
    """Tell whether all cells are printable ASCII, and none was cut short."""
    codes = np.ascontiguousarray(cells, _NUMERAL_BYTES)[:, None].view(np.uint8)
    is_control = (codes > 0) & (codes < ord(" "))
    return bool(codes.max() <= ord("~") and not is_control.any() and not codes[:, -1].any())


def _block_column(cells: Any, kind: str) -> Any:
    stored = cells.dtype.kind
    if kind == "integer" and not (stored == "i" or (stored == "f" and cells.hasnans)):
        raise ValueError("a cell such as 1.000 or a word is among the integers")
    if kind in ("integer", "float"):
        return cells.to_numpy(np.float64)
    if kind == "category":
        return cells.factorize()
    if isinstance(cells.iat[0], bytes):
        return np.strings.strip(np.asarray(cells, _NUMERAL_BYTES)).astype(StringDType())
    return np.array([*map(str.strip, cells.tolist())], object if kind == "text" else StringDType())


def _joined_blocks(kind: str, parts: Sequence[Any], origin: Origin) -> Cells:
    if kind != "category":
        return Cells("", np.concatenate(parts), origin)
    texts = [text.strip() for _, some in parts for text in some.tolist()]
    merged, levels = factorize(np.array(texts, object))
    numbers = np.split(merged, np.cumsum([len(some) for _, some in parts]))
    positions = [each.take(codes) for each, (codes, _) in zip(numbers, parts, strict=False)]
    return Cells("", np.concatenate(positions), origin, levels=levels)


def _has_other_rows(columns: list[Cells], grid: Grid) -> bool:
    """Look for what may be a repeated header, a title or an empty row."""
    first = columns[0]
    if first.is_text and any(row[0] in (first.levels or first.values) for row in grid.heading_rows):
        return True
    empty = _blank(columns[-1])
    for cells in columns[1:-1]:
        if not empty.any():
            break
        empty &= _blank(cells)
    return bool(empty.any())


def _blank(cells: Cells) -> Any:
    if cells.levels:
        return (np.array(cells.levels, object) == "")[cells.stored]
    return np.isnan(cells.values) if cells.is_numeric else cells.values == ""
