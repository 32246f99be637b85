"""Reading a file by what it holds, whatever its name."""

import gzip
import os
import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from vicinal.base.archive import is_archive
from vicinal.base.errors import InputError
from vicinal.base.files import open_input
from vicinal.base.npy import ArrayError, map_npy, read_npy
from vicinal.data import limits
from vicinal.data.formats.arrays import is_idx, read_idx, read_npz
from vicinal.data.formats.csv import read_delimited
from vicinal.data.formats.excel import is_workbook, read_workbook
from vicinal.data.formats.frames import check_has_rows, only_column, wrap, wrap_array, wrap_labels
from vicinal.data.formats.json import read_json
from vicinal.data.formats.parquet import read_parquet
from vicinal.data.formats.text import find_encoding, open_text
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
_CHUNK_BYTES = 1 << 22
# After a comment or a code fence too, so that the message can say that these are not JSON.
_JSON_START = re.compile(r'\s*(?:(?:#|//|```).*\n+)*(\[\s*)?\{\s*"')


def read_file(path: Path, file_format: FileFormat, expected: Expected) -> Source:
    """Read a table or an array, gzipped or not."""
    with open_input(path) as stream:
        size, start = path.stat().st_size, stream.read(2)
        stream.seek(0)
        try:
            if start == b"\x1f\x8b":
                with gzip.open(stream) as expanded:
                    most = limits.most_expanded_bytes(size)
                    return _read(cast(IO[bytes], expanded), path, most, file_format, expected)
            if start == b"PK" and stream.read(4)[2:] in (b"\x03\x04", b"\x05\x06"):
                stream.seek(0)
                if is_workbook(stream):
                    return read_workbook(stream, size, _origin(path, file_format), expected)
                return _read_zip(path, size)
            stream.seek(0)
            return _read(stream, path, size, file_format, expected)
        except ArrayError as error:
            raise _unreadable(path, error) from None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
            raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again.") from None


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


def _read_zip(path: Path, size: int) -> Source:
    if is_archive(path):
        raise InputError(f"{path} is a file that vicinal saved, not data. Give a table or array.")
    return read_npz(path, min(limits.MOST_ARRAY_BYTES, limits.most_expanded_bytes(size)))


def _read(
    stream: IO[bytes],
    path: Path,
    most_bytes: int,
    file_format: FileFormat,
    expected: Expected,
) -> Source:
    start = stream.read(16)
    stream.seek(0)
    if start.startswith(b"\x93NUMPY"):
        return wrap_array(read_npy(stream, min(most_bytes, limits.MOST_ARRAY_BYTES)), str(path))
    if is_idx(start):
        return wrap_array(read_idx(stream, min(most_bytes, limits.MOST_ARRAY_BYTES)), str(path))
    origin = _origin(path, file_format)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return read_workbook(stream, _size(stream, path, most_bytes), origin, expected)
    if file_format.sheet is not None:
        raise InputError(
            f"{path} is not an Excel workbook, so it has no sheets. Leave out --sheet."
        )
    if start.startswith(b"PAR1\x15"):
        _size(stream, path, most_bytes)
        return read_parquet(stream, path.stat().st_size, str(path)).read_as(file_format)
    if start.startswith(_PICTURE_STARTS):
        raise InputError(
            f"{path} is an image, where a table or an array is needed. To learn from pictures, "
            "give a folder with one folder of them for each class."
        )
    for signature, description in _OTHER_FORMATS.items():
        if b"".join(start.split()).startswith(signature):
            raise InputError(f"{path} is {description}. Save the data as CSV or .npy.")
    limits.check_count(str(path), path.stat().st_size, limits.MOST_TEXT_BYTES, "bytes of text")
    _size(stream, path, min(most_bytes, limits.MOST_TEXT_BYTES))
    return _read_text(stream, replace(origin, unit="line"), expected)


def _origin(path: Path, file_format: FileFormat) -> Origin:
    return Origin(str(path), np.empty(0, np.int64), written=True, file_format=file_format)


def _read_text(stream: IO[bytes], origin: Origin, expected: Expected) -> Table:
    notes: list[str] = []
    encoding = origin.file_format.encoding or find_encoding(
        stream.read(), origin.name, expected.file_format.encoding, notes
    )
    stream.seek(0)
    try:
        with open_text(stream, encoding) as text:
            is_json = _JSON_START.match(text.read(1000))
            text.seek(0)
            if is_json:
                return read_json(text, origin, notes, is_list=bool(is_json[1]))
            return read_delimited(text, origin, expected, notes)
    except UnicodeError:
        raise InputError(
            f"{origin.name} is not in the encoding {encoding}. Name the right one with --encoding."
        ) from None


def _size(stream: IO[bytes], path: Path, most_bytes: int) -> int:
    """Measure a stream without holding it, so that a bomb costs no memory."""
    total = 0
    while chunk := stream.read(_CHUNK_BYTES):
        total += len(chunk)
        limits.check_expansion(str(path), total, most_bytes)
    stream.seek(0)
    return total


def open_source(data: Any, name: str, file_format: FileFormat, expected: Expected) -> Source:
    """Read a path, or wrap data in memory, which messages will call `name`."""
    if isinstance(data, Table | Array):
        return data
    if isinstance(data, str | os.PathLike):
        return read_file(Path(data).expanduser(), file_format, expected)
    source = wrap(data, name)
    return source.read_as(file_format) if isinstance(source, Table) else source


def separate_labels(source: Source, labels: Any, encoding: str | None) -> Cells | None:
    """Return the labels given for a source or stored in it, if there are any."""
    n_rows = len(source.origin.lines)
    if isinstance(labels, str | os.PathLike):
        cells = _read_labels(Path(labels).expanduser(), n_rows, encoding)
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
    return cells


def _read_labels(path: Path, n_rows: int, encoding: str | None) -> Cells:
    cells = only_column(read_file(path, FileFormat(encoding), Expected(header=False, width=1)))
    # Notes name this file, and a report that shows them must not give its folders away.
    cells = replace(cells, origin=replace(cells.origin, name=path.name))
    if cells.origin.written and len(cells.values) == n_rows + 1:
        heading = str(cells.values[0])
        if np.count_nonzero(cells.values == heading) == 1 and not heading[-1:].isdigit():
            return replace(cells.take(np.arange(1, n_rows + 1)), name=heading)
    return cells
