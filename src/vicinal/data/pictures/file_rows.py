"""Data in which each picture or text file is one row, and its folder is its label."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from PIL import Image

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.base.files import open_input, user_path
from vicinal.base.wording import option, shortened
from vicinal.data import limits
from vicinal.data.dataset import Examples, Schema
from vicinal.data.formats.detect import read_file
from vicinal.data.formats.frames import wrap
from vicinal.data.formats.input_file import as_utf8
from vicinal.data.formats.parquet import parquet_parts
from vicinal.data.options import Expected, FileFormat
from vicinal.data.pictures.decoding import Pictures, decode
from vicinal.data.pictures.files import (
    FOREIGN_SUFFIXES,
    SUFFIXES,
    Shape,
    WantedSize,
    as_original,
    as_stack,
    is_picture,
    is_picture_shape,
)
from vicinal.data.pictures.folders import FileKind, Listing, file_origin, list_folder, readable
from vicinal.data.table import Cells, Origin, RawArray, Source, Table, as_path

TEXT_COLUMN = "text"


def is_folder(data: Any) -> bool:
    """Tell whether the data is a folder of files that are each one row."""
    path = as_path(data)
    return path is not None and path.is_dir() and not parquet_parts(path)


def check_no_labels(folder: Any, labels: Any) -> None:
    """Refuse separate labels for a folder, whose files have no order to pair them by."""
    if labels is not None:
        raise InputError(
            f"The labels of {folder} are the names of its class folders, so give no others. "
            "In Python, other labels can go with a list of the files' paths."
        )


def open_files(
    data: Any, name: str, file_format: FileFormat, size: WantedSize, *, labeled: bool
) -> Any:
    """Read a folder or a list of pictures, and give any other data back unread."""
    data = _gathered(data)
    items = _listed(data)
    are_named = items and (all(map(_names_picture, items)) or all(map(_names_text_file, items)))
    are_files = are_named or is_folder(data) or isinstance(data, Pictures)
    found = _find(data, name, None, labeled) if are_files else None
    if size is not None and (found is None or found.content == "text"):
        raise InputError(f"{option('size')} is for a folder of pictures only. Leave it out.")
    if found is None:
        return data
    if found.content == "text":
        return _texts(found, TEXT_COLUMN, file_format, None)
    if isinstance(data, Pictures) and size is None:
        labels = found.label_cells()
        return RawArray(data.values, found.origin, labels, data.notes, data.paths, data.white)
    return _pictures(found, size=size)


def open_new_files(
    data: Any,
    name: str,
    file_format: FileFormat,
    schema: Schema,
    training: Examples | None,
    *,
    labeled: bool,
) -> Any:
    """Read the pictures or text files that a model can take, and give other data back unread."""
    if isinstance(data, Source):
        return data
    data = _gathered(data)
    if len(schema.texts) == 1 == len(schema.used):
        if isinstance(data, str) and not os.path.exists(user_path(data)):  # noqa: PTH110
            raise InputError(
                f"The file {shortened(data, 100)!r} does not exist. Check its name or, if this is "
                "a text to predict for, put it in a list."
            )
        if not _holds_texts(data, is_whole=training is not None and training.files is not None):
            return data
        files = _find(data, name, "text", labeled, schema)
        return _texts(files, schema.used[0], file_format, schema.file_format.encoding)
    shape = schema.row_shape
    if shape is None or not (schema.pictures or _are_eight_bit_pictures(training, shape)):
        if any(isinstance(item, os.PathLike | Image.Image) for item in _listed(data)[:1]):
            raise InputError(
                "The model was not fitted on pictures or text files, so it cannot take those. "
                "Give one table or array."
            )
        return data
    if _holds_pictures(data, schema):
        return _pictures(_find(data, name, "picture", labeled, schema), schema=schema)
    return _pixels(data, name, file_format, schema) if schema.pictures else data


def _listed(data: Any) -> list[Any]:
    """Give the items of a list, or of a column of objects or texts, and otherwise none."""
    if isinstance(data, Image.Image):
        return [data]
    is_column = getattr(data, "ndim", 0) == 1 and getattr(data.dtype, "kind", "") in ("O", "U", "T")
    return list(data) if is_column or isinstance(data, list | tuple) else []


def _gathered(data: Any) -> Any:
    """Make a list of what Path.glob or map yields."""
    return list(data) if isinstance(data, Iterator) and not hasattr(data, "read") else data


def _are_eight_bit_pictures(training: Examples | None, shape: Shape) -> bool:
    """Tell whether an array's rows are on the scale of picture files."""
    if training is None or not is_picture_shape(shape):
        return False
    numbers = training.features.numbers
    return bool(numbers.dtype == np.uint8 and numbers[:1000].max() > 127)


def _holds_pictures(data: Any, schema: Schema) -> bool:
    if path := as_path(data):
        return is_folder(path) or is_picture(path)
    items = _listed(data)
    of_arrays = schema.pictures and any(getattr(item, "ndim", 0) > 1 for item in items)
    of_files = any(isinstance(item, str | os.PathLike | Image.Image) for item in items)
    return of_arrays or of_files or isinstance(data, Pictures)


def _holds_texts(data: Any, is_whole: bool) -> bool:
    """Recognize text files. With `is_whole`, a .txt file is one text and not a text a line."""
    if isinstance(data, str | os.PathLike):
        return is_folder(data) or (is_whole and _names_text_file(data))
    items = _listed(data)
    are_paths = all(isinstance(item, os.PathLike) for item in items)
    return bool(items) and (are_paths or (is_whole and all(map(_names_text_file, items))))


def _names_picture(item: Any) -> bool:
    """Tell a picture from a table's cell, where no model says that pictures are wanted."""
    if isinstance(item, str):
        return item.lower().endswith((*SUFFIXES, *FOREIGN_SUFFIXES))
    return isinstance(item, Image.Image | os.PathLike)


def _names_text_file(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) and str(item).lower().endswith(".txt")


def _find(
    data: Any, name: str, content: FileKind | None, labeled: bool, schema: Schema | None = None
) -> Listing:
    """List a folder, a file, what `read_pictures` gave, or a list of paths and pictures."""
    if isinstance(data, Pictures):
        return Listing(
            "picture", data.paths, file_origin(name, data.files), data.labels, data.notes
        )
    if path := as_path(data):
        found = list_folder(path, content, schema.target.classes if schema else (), labeled)
        return found if labeled else found._replace(labels=None)
    white = schema.white if schema else None
    originals = [as_original(item, name, white) for item in _listed(data)]
    paths = [readable(each.as_posix()) for each in originals if isinstance(each, Path)]
    if len(paths) < len(originals):
        return Listing("picture", originals, Origin.counted(name, len(originals)))
    content = "text" if all(map(_names_text_file, paths)) else "picture"
    return Listing(content, originals, file_origin(name, paths))


def _pictures(files: Listing, size: WantedSize = None, schema: Schema | None = None) -> RawArray:
    notes = list(files.notes)
    values, white = decode(files.originals, files.origin.name, notes, size, schema)
    return RawArray(values, files.origin, files.label_cells(), tuple(notes), files.originals, white)


def _pixels(data: Any, name: str, file_format: FileFormat, schema: Schema) -> Source:
    """Read an array for a model of pictures."""
    path = as_path(data)
    source = read_file(path, file_format, Expected()) if path else wrap(data, name)
    name = source.origin.name
    if isinstance(source, Table):
        raise InputError(
            f"The model takes pictures, and {name} is a table. Give a picture, a folder of them "
            "or an array of pixels."
        )
    stack = as_stack(source.values, schema.row_shape or (), name)
    if stack.dtype == np.uint8 and stack.shape[1:] == schema.row_shape:
        return RawArray(stack, Origin.counted(name, len(stack)), source.labels)
    files = _find(list(stack), name, "picture", False, schema)
    return replace(_pictures(files, schema=schema), labels=source.labels)


def _texts(files: Listing, column: str, file_format: FileFormat, known: str | None) -> Table:
    """Read each file whole. `known` is the encoding that was named for the training data."""
    origin, encoding = replace(files.origin, file_format=file_format), file_format.encoding
    texts, guesses, total = [], list[str](), 0
    with progress.task("Reading the texts", len(files.originals)) as advance:
        for path in files.originals:
            with open_input(path) as stream:
                size = path.stat().st_size
                total += size
                limits.check_count(str(path), size, limits.LONGEST_LINE, "bytes")
                limits.check_count(origin.name, total, limits.MOST_TEXT_BYTES, "bytes or more")
                content = as_utf8(stream.read(), str(path), encoding, known, guesses)
            texts.append(content.decode().strip())
            advance(1)
    cells = Cells(column, np.array(texts, StringDType()), origin)
    return Table((cells,), origin, True, (*files.notes, *guesses[:1]), files.label_cells())
