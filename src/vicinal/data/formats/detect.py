"""Reading a file by what it holds, whatever its name."""

import gzip
import math
import os
import re
import zipfile
import zlib
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from vicinal.base.archive import is_archive
from vicinal.base.errors import InputError
from vicinal.base.files import open_input
from vicinal.base.npy import ArrayError, map_npy, read_npy
from vicinal.data import limits
from vicinal.data.columns.numbers import without_codes
from vicinal.data.columns.numerals import parse_numeral
from vicinal.data.formats.arrays import is_idx, read_idx, read_npz
from vicinal.data.formats.csv import read_delimited
from vicinal.data.formats.excel import is_workbook, read_workbook
from vicinal.data.formats.frames import check_has_rows, only_column, wrap, wrap_array, wrap_labels
from vicinal.data.formats.json import read_json
from vicinal.data.formats.parquet import parquet_parts, read_parquet, read_parts
from vicinal.data.formats.text import as_utf8
from vicinal.data.formats.toolkits import ARFF_START, is_libsvm, read_arff, read_libsvm
from vicinal.data.options import Expected, FileFormat
from vicinal.data.table import Array, Cells, Origin, Source, Table

_OTHER_FORMATS = {
    b"ARROW1": "an Arrow file",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"%PDF": "a PDF document",
    b"\x89HDF": "an HDF5 file",
    b"\x80\x04": "a pickle",
    b"\x80\x05": "a pickle",
    b"SQLiteformat": "a database",
}
_PICTURE_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"P5\n", b"P6\n", b"RIFF", b"GIF8", b"II*\0")
_CHUNK_BYTES, _SNIFFED_BYTES = 1 << 22, 100_000
# After a comment or a code fence too, so that the message can say that these are not JSON.
_JSON_START = re.compile(rb'\s*(?:(?:#|//|```).*\n+)*(?:(?:\[\s*)?\{\s*"|\[\s*\[[^\]]*\]\s*[,\]])')


def open_source(data: Any, name: str, file_format: FileFormat, expected: Expected) -> Source:
    """Read a path, or wrap data in memory, which messages will call `name`."""
    if isinstance(data, Table | Array):
        return data
    if isinstance(data, str | os.PathLike):
        return read_file(Path(data).expanduser(), file_format, expected)
    return _as_asked(wrap(data, name), file_format, expected)


def read_file(path: Path, file_format: FileFormat, expected: Expected) -> Source:
    """Read a table or an array, gzipped or not, or a folder of Parquet files."""
    if path.is_dir() and parquet_parts(path):
        return read_parts(path).read_as(file_format)
    with open_input(path) as stream:
        size, start = path.stat().st_size, stream.read(6)
        stream.seek(0)
        origin = Origin(str(path), np.empty(0, np.int64), written=True, file_format=file_format)
        try:
            if start.startswith(b"\x1f\x8b"):
                with gzip.open(stream) as expanded:
                    source = _read(cast(IO[bytes], expanded), size, True, origin, expected)
            elif not start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                source = _read(stream, size, False, origin, expected)
            elif is_workbook(stream):
                source = read_workbook(stream, size, origin, expected)
            elif is_archive(path):
                raise InputError(
                    f"{path} is a file that vicinal saved, not data. Give a table or array."
                )
            else:
                source = read_npz(
                    path, min(limits.MOST_ARRAY_BYTES, limits.most_expanded_bytes(size))
                )
        except ArrayError as error:
            raise _unreadable(path, error) from None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
            raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again.") from None
    return _as_asked(source, file_format, expected)


def _as_asked(source: Source, file_format: FileFormat, expected: Expected) -> Source:
    if isinstance(source, Table):
        return source if source.origin.written else source.read_as(file_format)
    if hasattr(source.values, "toarray") and not expected.sparse:
        name, size = source.origin.name, math.prod(source.values.shape)
        limits.check_count(name, size, limits.MOST_CELLS, "cells once its zeros are filled in")
        source = replace(source, values=source.values.toarray())
    if codes := [code.point for code in map(parse_numeral, file_format.missing or ()) if code]:
        source = replace(source, values=without_codes(source.values, codes))
    said = replace(source.origin.file_format, missing=file_format.missing)
    return replace(source, origin=replace(source.origin, file_format=said))


def map_file(path: Path) -> Array | None:
    """Map the rows of an uncompressed .npy file of numbers. Any other file gives None."""
    with open_input(path) as stream:
        if stream.read(6) != np.lib.format.MAGIC_PREFIX:
            return None
        stream.seek(0)
        try:
            values = map_npy(stream)
        except ArrayError as error:
            raise _unreadable(path, error) from None
    if values.dtype.kind not in "biuf":
        return None
    check_has_rows(values, str(path))
    return Array(values, Origin.unlisted(str(path)))


def _unreadable(path: Path, error: ArrayError) -> InputError:
    return InputError(
        f"The array in {path} {error}. Save it again, uncompressed, with numpy.save as "
        "an array of numbers or fixed-width text."
    )


def _read(
    stream: IO[bytes], size: int, is_packed: bool, origin: Origin, expected: Expected
) -> Source:
    name, file_format, start = origin.name, origin.file_format, stream.read(16)
    stream.seek(0)
    most_bytes = limits.most_expanded_bytes(size) if is_packed else size
    if start.startswith(b"\x93NUMPY") or is_idx(start):
        limits.check_count(name, size, limits.MOST_ARRAY_BYTES, "bytes")
        read = read_idx if is_idx(start) else read_npy
        return wrap_array(read(stream, min(most_bytes, limits.MOST_ARRAY_BYTES)), name)
    if start.startswith(_PICTURE_STARTS):
        raise InputError(
            f"{name} is an image, where a table or an array is needed. To learn from pictures, "
            "give a folder with one folder of them for each class."
        )
    for signature, description in _OTHER_FORMATS.items():
        if b"".join(start.split()).startswith(signature):
            raise InputError(f"{name} is {description}. Save the data as CSV or .npy.")
    if not (is_parquet := start.startswith(b"PAR1\x15")):
        limits.check_count(name, size, limits.MOST_TEXT_BYTES, "bytes of text")
    if is_packed:  # It is measured without being held, so that a bomb costs no memory.
        for total in accumulate(map(len, iter(lambda: stream.read(_CHUNK_BYTES), b""))):
            limits.check_expansion(name, total, min(most_bytes, limits.MOST_TEXT_BYTES))
        stream.seek(0)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return read_workbook(stream, size, origin, expected)
    if file_format.sheet is not None:
        raise InputError(
            f"{name} is not an Excel workbook, so it has no sheets. Leave out --sheet."
        )
    if is_parquet:
        return read_parquet(stream, size, name)
    notes: list[str] = []
    known, origin = expected.file_format.encoding, replace(origin, unit="line")
    content = as_utf8(
        stream.read(-1 if is_packed else size), name, file_format.encoding, known, notes
    )
    if _JSON_START.match(content, 0, _SNIFFED_BYTES):
        return read_json(content, origin, expected, notes)
    if ARFF_START.match(content, 0, _SNIFFED_BYTES):
        return read_arff(content, origin, notes)
    if not file_format.separator and is_libsvm(content[:_SNIFFED_BYTES], expected):
        return read_libsvm(content, origin, expected, notes)
    return read_delimited(content, origin, expected, notes)


def separate_labels(source: Source, labels: Any, said: FileFormat) -> Cells | None:
    """Return the labels given for a source or stored in it, if there are any."""
    n_rows = len(source.origin.lines)
    if isinstance(labels, str | os.PathLike):
        cells = _read_labels(Path(labels).expanduser(), n_rows, said.encoding)
    elif labels is not None:
        cells = wrap_labels(labels, "y")
    elif source.labels is not None:
        cells = source.labels
    else:
        return None
    if len(cells.values) != n_rows:
        raise InputError(
            f"{source.origin.name} has {n_rows:,} rows, but {cells.origin.name} has "
            f"{len(cells.values):,} labels. Give one label for each row, in the same order."
        )
    return replace(cells, origin=replace(cells.origin, file_format=said))


def _read_labels(path: Path, n_rows: int, encoding: str | None) -> Cells:
    cells = only_column(read_file(path, FileFormat(encoding), Expected(header=False, width=1)))
    # Notes name this file, and a report that shows them must not give its folders away.
    cells = replace(cells, origin=replace(cells.origin, name=path.name))
    if cells.origin.written and len(cells.values) == n_rows + 1:
        heading = str(cells.values[0])
        if np.count_nonzero(cells.values == heading) == 1 and not heading[-1:].isdigit():
            return replace(cells.take(np.arange(1, n_rows + 1)), name=heading)
    return cells
