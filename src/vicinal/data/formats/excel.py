"""One sheet of an Excel workbook to a `Table`."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import IO, Any

from vicinal.base.errors import InputError
from vicinal.base.wording import counted, listing, option
from vicinal.data import limits
from vicinal.data.formats.grid import Grid
from vicinal.data.formats.input_file import InputFile
from vicinal.data.spelling import name_key
from vicinal.data.table import StoredNumber, Table

_CELL = re.compile(
    rb"""<(?:\w+:)?c\s[^<>]{0,200}?\br=["']([A-Za-z]{1,7})(\d{1,10})["']"""
    rb"[^<>]{0,200}(?<!/)>\s*<(?!/)"  # A cell with a color and no value takes no room.
)
_SHARED_TEXT = re.compile(rb"""\bt=["']s["'][^<>]{0,200}>\s*<(?:\w+:)?v>(\d{1,10})<""")
_CHUNK_BYTES = 1 << 22
_MOST_ROWS_ABOVE_DATA = 10


def is_workbook(file: InputFile) -> bool:
    if not file.is_zip:
        return file.start.startswith(b"\xd0\xcf\x11\xe0")  # the older .xls
    with zipfile.ZipFile(file.stream) as members:
        return bool({"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & {*members.namelist()})


def read_workbook(file: InputFile) -> Table:
    """Read a sheet's cells as text, so that the rules for any other table apply."""
    from python_calamine import CalamineWorkbook, PasswordError

    name, notes = file.name, file.notes
    limits.check_count(name, file.size, limits.MOST_TEXT_BYTES, "bytes")
    file.check_expansion()
    if file.is_zip:
        _check_size(
            file.stream, name, limits.most_expanded_bytes(file.size, limits.MOST_TEXT_BYTES)
        )
    file.stream.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file.stream)
        sheet = _choose_sheet(book, file)
        rows = sheet.to_python()
    except PasswordError:
        raise InputError(f"{name} is protected by a password. Save it without one.") from None
    except (InputError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # A panic in calamine's Rust is not an Exception.
        raise InputError(
            f"{name} is damaged or not a workbook ({error}). Save it again as .xlsx or CSV."
        ) from None
    if n_skipped := file.file_format.skip or 0:
        notes.append(f"Skipped {counted(n_skipped, 'row')} at the top of {name}, as asked.")
    if others := tuple(each for each in book.sheet_names if each != sheet.name):
        name = f"{name} (sheet {sheet.name!r})"
    if rows and (count := _fill_merged(rows, sheet.merged_cell_ranges or (), sheet.start)):
        notes.append(f"Filled {counted(count, 'merged range')} in {name} with the merged value.")
    # New files inherit the sheet by its name, since its position may change.
    origin = file.origin("row").with_format(sheet=file.file_format.sheet and sheet.name)
    numbered = enumerate(rows, sheet.start[0] + 1 if rows else 1)
    records = ((at, [*map(_text, row)]) for at, row in numbered if at > n_skipped)
    grid = Grid(records, len(rows), replace(origin, name=name, english_marks="."), file)
    return replace(grid.table(grid.read_columns()), other_sheets=others)


def _choose_sheet(book: Any, file: InputFile) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    load = partial(book.get_sheet_by_name, load_merged_cells=True)
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names, asked = [each.name for each in sheets], file.file_format.sheet
    if asked is not None:
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        known = by_number | {name_key(name): name for name in names}
        if (found := asked if asked in names else known.get(name_key(str(asked)))) is None:
            hint = f"Give {option('sheet')} one of {listing(names, 25)}."
            raise InputError(f"{file.name} has no sheet {asked!r}. {hint}")
        return load(found)
    visible = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    if file.expected.file_format.sheet in visible:
        visible = [file.expected.file_format.sheet]
    sheet = _first_table(map(load, visible), {*map(name_key, file.expected.headings)})
    if sheet is None:
        raise InputError(f"{file.name} is empty. Give a sheet with one row for each example.")
    if others := [name for name in names if name != sheet.name]:
        hint = f"{option('sheet')} picks another: {listing(others, 3)}."
        file.notes.append(f"Read the sheet {sheet.name!r} of {file.name}. {hint}")
    return sheet


def _first_table(sheets: Iterator[Any], headings: set[str]) -> Any:
    """Take the first table with the headings. Pass over a cover, a glossary or some remarks."""
    best, best_rank = None, (False, False, -1)
    for sheet in sheets:
        top = sheet.to_python(nrows=_MOST_ROWS_ABOVE_DATA)
        # A glossary names the columns too, but below its own header.
        filled = [sum(cell != "" for cell in row) for row in top]
        top = top[: filled.index(max(filled)) + 1] if top else top
        has_headings = any(headings <= {name_key(_text(cell)) for cell in row} for row in top)
        is_table = sheet.width > 1 and sheet.height > _MOST_ROWS_ABOVE_DATA
        if has_headings and is_table:
            return sheet
        is_new_rows = has_headings and len(headings) > 1
        rank = is_new_rows, is_table, 0 if is_table else sheet.height * sheet.width
        if rank > best_rank:
            best, best_rank = sheet, rank
    return best


def _fill_merged(rows: list[list[Any]], ranges: Iterable[Any], start: tuple[int, int]) -> int:
    """Copy the value of each merged range into all its cells, unless it is a title."""
    count, budget = 0, len(rows) * len(rows[0])  # Only overlapping ranges could cover more.
    for (top, left), (bottom, right) in ranges:
        block = rows[top - start[0] : bottom - start[0] + 1] if top >= start[0] else []
        span = slice(left - start[1], min(right - start[1] + 1, len(rows[0])))
        if not block or not 0 <= span.start < span.stop or budget < 0:
            continue
        budget -= len(block) * (span.stop - span.start)
        if sum(cell != "" for cell in block[0]) > 1 or right == left:
            for row in block:
                row[span] = [block[0][span.start]] * (span.stop - span.start)
            count += 1
    return count


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        # Excel holds every number as a float, so the label 7 arrives as 7.0.
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e21 else StoredNumber(cell)
    return str(cell).strip()


def _check_size(stream: IO[bytes], name: str, most_bytes: int) -> None:
    """Refuse a decompression bomb, for which calamine would fill the memory or abort."""
    with zipfile.ZipFile(stream) as members:
        entries = members.infolist()
        if "xl/workbook.xml" not in members.namelist():
            raise InputError(f"{name} is an .ods or .xlsb workbook. Save it as .xlsx or CSV.")
        limits.check_expansion(name, sum(entry.file_size for entry in entries), most_bytes)
        uses: Counter[bytes] = Counter()
        lengths: list[int] = []
        try:
            for entry in entries:
                if entry.filename.lower().endswith("sharedstrings.xml"):
                    lengths = list(map(len, re.split(rb"<(?:\w+:)?si\b", members.read(entry))[1:]))
                else:
                    with members.open(entry) as member:
                        _check_extent(member, name, uses)
        except InputError:
            raise
        except (RuntimeError, ValueError) as error:
            raise zipfile.BadZipFile(error) from None
    shared = (count * lengths[int(at)] for at, count in uses.items() if int(at) < len(lengths))
    limits.check_expansion(name, sum(shared), most_bytes)


def _check_extent(member: IO[bytes], name: str, uses: Counter[bytes]) -> None:
    """Measure the rectangle that a sheet's cells span, and count the uses of each shared text."""
    height = width = 0
    rest = b""
    while chunk := member.read(_CHUNK_BYTES):
        xml, end, rest = (rest + chunk).rpartition(b"row>")
        if not end:
            xml, rest = rest, rest[-500:]
        uses.update(_SHARED_TEXT.findall(xml))
        if cells := _CELL.findall(xml):
            height = max(height, *map(int, {row for _, row in cells}))
            width = max(width, *map(_column_number, {letters for letters, _ in cells}))
        sheet = f"A sheet of {name} with {height:,} rows and {width:,} columns"
        hint = "Delete any stray cells far from the table, or save it as CSV."
        limits.check_count(sheet, height * width, limits.MOST_SHEET_CELLS, "cells", hint)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))
