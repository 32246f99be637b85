"""One way in for paths, frames and arrays, and for labels that come apart from their rows."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.data.dataset import Features
from vicinal.data.files import read_file
from vicinal.data.layout import Expected
from vicinal.data.memory import only_column, wrap, wrap_labels
from vicinal.data.options import FileFormat
from vicinal.data.table import Array, Cells, Origin, Source, Table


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


def array_features(array: Array, rows: NDArray[np.bool_] | None = None) -> Features:
    """Take an array's rows as they are. Narrow types stay narrow, for memory and for speed."""
    numbers = array.flat()
    if numbers.dtype.kind == "f" and (infinite := np.isinf(numbers).any(axis=1)).any():
        raise infinite_value(array.origin, int(infinite.argmax()))
    if rows is not None and not rows.all():
        numbers = numbers[rows]
    if numbers.dtype not in (np.uint8, np.float32, np.float64):
        narrow = np.uint8 if numbers.dtype.kind == "b" else np.float32
        numbers = numbers.astype(narrow if numbers.dtype.itemsize <= 2 else np.float64)
    return Features(numbers, np.empty((len(numbers), 0), np.int32))


def infinite_value(origin: Origin, row: int) -> InputError:
    return InputError(
        f"{origin.place(row)} holds an infinite value. "
        "Replace it with a finite number, or with NaN if it is unknown."
    )


def _read_labels(path: Path, n_rows: int, encoding: str | None) -> Cells:
    cells = only_column(read_file(path, FileFormat(encoding), Expected(header=False, width=1)))
    # Notes name this file, and a report that shows them must not give its folders away.
    cells = replace(cells, origin=replace(cells.origin, name=path.name))
    if cells.origin.written and len(cells.values) == n_rows + 1:
        heading = str(cells.values[0])
        if np.count_nonzero(cells.values == heading) == 1 and not heading[-1:].isdigit():
            return replace(cells.take(np.arange(1, n_rows + 1)), name=heading)
    return cells
