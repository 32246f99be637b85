"""Reading a file by what it holds, whatever its name.

To add a format, write its test and its reader in a file of their own, and list them in `FORMATS`.
"""

import gzip
import math
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from vicinal.base.arrays import is_sparse
from vicinal.base.errors import InputError
from vicinal.base.files import open_input
from vicinal.base.npy import ArrayError, map_npy
from vicinal.base.wording import counted
from vicinal.data import limits
from vicinal.data.columns.numbers import without_codes
from vicinal.data.columns.numerals import parse_numeral
from vicinal.data.formats import arrays, csv, excel, json, parquet, toolkits
from vicinal.data.formats.frames import check_has_rows, only_column, wrap, wrap_labels
from vicinal.data.formats.input_file import InputFile
from vicinal.data.options import Expected, FileFormat
from vicinal.data.table import Cells, Origin, RawArray, Source, Table, as_path

FORMATS: list[tuple[Callable[[InputFile], bool], Callable[[InputFile], Source]]] = [
    (excel.is_workbook, excel.read_workbook),
    (lambda file: file.is_zip, arrays.read_npz),
    (arrays.is_npy_or_idx, arrays.read_npy_or_idx),
    (parquet.is_parquet, parquet.read_parquet),
    (json.is_json, json.read_json),
    (toolkits.is_arff, toolkits.read_arff),
    (toolkits.is_libsvm, toolkits.read_libsvm),
]
"""Each format's test and reader. The first that fits is taken, and else the file is delimited text.

Binary formats come first, since the test of a text format decodes the file.
"""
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


def open_source(data: Any, name: str, file_format: FileFormat, expected: Expected) -> Source:
    """Read a path, or wrap data in memory, which messages will call `name`."""
    if isinstance(data, Source):
        return data
    if path := as_path(data):
        return read_file(path, file_format, expected)
    return _with_options(wrap(data, name), file_format, expected)


def read_file(path: Path, file_format: FileFormat, expected: Expected) -> Source:
    """Read a table or an array, gzipped or not, or a folder of Parquet files."""
    if path.is_dir() and (parts := parquet.parquet_parts(path)):
        return _with_options(parquet.read_parts(path, parts), file_format, expected)
    with open_input(path) as raw:
        is_gzipped = raw.read(2) == b"\x1f\x8b"
        raw.seek(0)
        stream = cast(IO[bytes], gzip.open(raw)) if is_gzipped else raw  # noqa: SIM115
        file = InputFile(path, stream, path.stat().st_size, is_gzipped, file_format, expected)
        try:
            _refuse_other_formats(file)
            readers = (read for is_format, read in FORMATS if is_format(file))
            source = next(readers, csv.read_delimited)(file)
        except ArrayError as error:
            raise _unreadable(path, error) from None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
            raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again.") from None
    return _with_options(replace(source, notes=tuple(file.notes)), file_format, expected)


def _refuse_other_formats(file: InputFile) -> None:
    if file.start.startswith(_PICTURE_STARTS):
        raise InputError(
            f"{file.name} is an image, where a table or an array is needed. To learn from "
            "pictures, give a folder with one folder of them for each class."
        )
    for signature, description in _OTHER_FORMATS.items():
        if b"".join(file.start.split()).startswith(signature):
            raise InputError(f"{file.name} is {description}. Save the data as CSV or .npy.")


def _with_options(source: Source, file_format: FileFormat, expected: Expected) -> Source:
    if isinstance(source, Table):
        origin = replace(source.origin, file_format=file_format)
        return source if origin.written else source.replaced(source.names, origin)
    if is_sparse(source.values) and not expected.sparse:
        name, size = source.origin.name, math.prod(source.values.shape)
        limits.check_count(name, size, limits.MOST_CELLS, "cells once its zeros are filled in")
        source = replace(source, values=cast(Any, source.values).toarray())
    if codes := [code.point for code in map(parse_numeral, file_format.missing or ()) if code]:
        source = replace(source, values=without_codes(source.values, codes))
    return replace(source, origin=source.origin.with_format(missing=file_format.missing))


def map_file(path: Path) -> RawArray | None:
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
    return RawArray(values, Origin.unlisted(str(path)))


def _unreadable(path: Path, error: ArrayError) -> InputError:
    return InputError(
        f"The array in {path} {error}. Save it again, uncompressed, with numpy.save as "
        "an array of numbers or fixed-width text."
    )


def separate_labels(source: Source, labels: Any, file_format: FileFormat) -> Cells | None:
    """Return the labels given for a source or stored in it, if there are any."""
    n_rows = len(source.origin.lines)
    if path := as_path(labels):
        cells = _read_labels(path, n_rows, file_format.encoding)
    elif labels is not None:
        cells = wrap_labels(labels, "y")
    elif source.labels is not None:
        cells = source.labels
    else:
        return None
    if len(cells.values) != n_rows:
        raise InputError(
            f"{source.origin.name} has {counted(n_rows, 'row')}, but {cells.origin.name} has "
            f"{counted(len(cells.values), 'label')}. Give one for each row, in the same order."
        )
    return replace(cells, origin=replace(cells.origin, file_format=file_format))


def _read_labels(path: Path, n_rows: int, encoding: str | None) -> Cells:
    cells = only_column(read_file(path, FileFormat(encoding), Expected(header=False, width=1)))
    # Notes name this file, and a report that shows them must not give its folders away.
    cells = replace(cells, origin=replace(cells.origin, name=path.name))
    if cells.origin.written and len(cells.values) == n_rows + 1:
        heading = str(cells.values[0])
        if np.count_nonzero(cells.values == heading) == 1 and not heading[-1:].isdigit():
            return replace(cells.take(np.arange(1, n_rows + 1)), name=heading)
    return cells
