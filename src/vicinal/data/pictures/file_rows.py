"""Data in which each picture or text file is one row, and its folder is its label."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from PIL import Image

from vicinal.base.errors import InputError
from vicinal.data.dataset import Examples, Schema
from vicinal.data.formats.detect import read_file
from vicinal.data.formats.frames import wrap
from vicinal.data.formats.parquet import parquet_parts
from vicinal.data.formats.text import read_texts
from vicinal.data.options import Expected, FileFormat
from vicinal.data.pictures.decoding import Pictures, decode
from vicinal.data.pictures.files import is_picture
from vicinal.data.pictures.folders import Content, in_classes, list_folder, readable
from vicinal.data.pictures.memory import (
    as_images,
    as_original,
    is_named_picture,
    listed,
    stacked_pixels,
)
from vicinal.data.pictures.shapes import Shape, WantedSize, is_picture_shape
from vicinal.data.table import Array, Cells, Origin, Source, Table

TEXT_COLUMN = "text"


@dataclass(frozen=True)
class _Files:
    """Rows that are found but not yet read."""

    content: Content
    originals: list[Any]
    origin: Origin
    labels: Cells | None = None
    notes: tuple[str, ...] = ()


def is_folder(data: Any) -> bool:
    """Tell whether the data is a folder of files that are each one row."""
    path = Path(data).expanduser() if isinstance(data, str | os.PathLike) else None
    return path is not None and path.is_dir() and not parquet_parts(path)


def check_no_labels(folder: Any, labels: Any) -> None:
    """A folder's files have no order by which separate labels could safely be paired with them."""
    if labels is not None:
        raise InputError(
            f"The labels of {folder} are the names of its class folders, so give no others. "
            "In Python, other labels can go with a list of the files' paths."
        )


def open_files(
    data: Any, name: str, file_format: FileFormat, size: WantedSize, *, labeled: bool
) -> Any:
    """Read a folder or a list of pictures, and give any other data back unread."""
    files: _Files | None
    if is_folder(data):
        files = _in_folder(data, None, labeled)
    elif isinstance(data, Pictures):
        files = _already_read(data, name)
    else:
        data = _gathered(data)
        items = listed(data)
        are_named = all(map(is_named_picture, items)) or all(map(_names_text_file, items))
        files = _in_list(items, name) if items and are_named else None
    if size is not None and (files is None or files.content == "text"):
        raise InputError("--size is for a folder of pictures, and this is none. Leave it out.")
    if files is None:
        return data
    if files.content == "text":
        return _texts(files, TEXT_COLUMN, file_format, None)
    if isinstance(data, Pictures) and size is None:
        return Array(data.values, files.origin, files.labels, files.notes, files.originals)
    return _pictures(files, size=size)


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
    if isinstance(data, Table | Array):
        return data
    data = _gathered(data)
    classes = schema.target.classes
    if len(schema.texts) == 1 == len(schema.used):
        is_whole = training is not None and training.files is not None
        files = _text_files(data, name, classes, labeled, is_whole)
        known = schema.file_format.encoding
        return data if files is None else _texts(files, schema.used[0], file_format, known)
    shape = schema.row_shape
    if shape is None or not (schema.pictures or _are_eight_bit_pictures(training, shape)):
        if any(isinstance(item, os.PathLike | Image.Image) for item in listed(data)[:1]):
            raise InputError(
                "The model was not fitted on pictures or text files, so it cannot take those. "
                "Give one table or array."
            )
        return data
    if is_folder(data):
        return _pictures(_in_folder(data, "picture", labeled, classes), shape=shape)
    if isinstance(data, Pictures):
        return _pictures(_already_read(data, name), shape=shape)
    if isinstance(data, str | os.PathLike) and is_picture(Path(data).expanduser()):
        return _pictures(_alone(data, "picture"), shape=shape)
    items = listed(data)
    of_arrays = schema.pictures and any(getattr(item, "ndim", 0) > 1 for item in items)
    if of_arrays or any(isinstance(item, str) or is_named_picture(item) for item in items):
        return _pictures(_in_list(items, name), shape=shape)
    return _pixels(data, name, file_format, shape) if schema.pictures else data


def _gathered(data: Any) -> Any:
    """Make a list of what Path.glob or map yields."""
    return list(data) if isinstance(data, Iterator) and not hasattr(data, "read") else data


def _are_eight_bit_pictures(training: Examples | None, shape: Shape) -> bool:
    """Tell whether an array's rows are on the scale of picture files."""
    if training is None or not is_picture_shape(shape):
        return False
    numbers = training.features.numbers
    return bool(numbers.dtype == np.uint8 and numbers[:1000].max() > 127)


def _in_folder(
    data: Any, content: Content | None, labeled: bool, classes: tuple[Any, ...] = ()
) -> _Files:
    found = list_folder(Path(data).expanduser(), content, classes)
    found = in_classes(found) if labeled else found
    origin = _origin(readable(str(found.root)), found.files)
    labels = _labels(found.labels, origin) if labeled else None
    return _Files(found.content, found.paths, origin, labels, tuple(found.notes))


def _in_list(items: list[Any], name: str) -> _Files:
    originals = [as_original(item, name) for item in items]
    paths = [each for each in originals if isinstance(each, Path)]
    if len(paths) < len(originals):
        return _Files("picture", originals, Origin.counted(name, len(items)))
    are_texts = all(map(_names_text_file, paths))
    origin = _origin(name, [readable(path.as_posix()) for path in paths])
    return _Files("text" if are_texts else "picture", originals, origin)


def _alone(data: Any, content: Content) -> _Files:
    path = Path(data).expanduser()
    return _Files(content, [path], _origin(readable(str(path)), [readable(path.name)]))


def _already_read(pictures: Pictures, name: str) -> _Files:
    origin = _origin(name, pictures.files.tolist())
    labels = None if pictures.labels is None else _labels(pictures.labels.tolist(), origin)
    return _Files("picture", pictures.paths, origin, labels, pictures.notes)


def _text_files(
    data: Any, name: str, classes: tuple[Any, ...], labeled: bool, is_whole: bool
) -> _Files | None:
    """A lone .txt file is one text if the model learned from such files, and else one a line."""
    if is_folder(data):
        return _in_folder(data, "text", labeled, classes)
    if isinstance(data, str | os.PathLike):
        return _alone(data, "text") if is_whole and _names_text_file(data) else None
    items = listed(data)
    are_paths = all(isinstance(item, os.PathLike) for item in items)
    if items and (are_paths or (is_whole and all(map(_names_text_file, items)))):
        return replace(_in_list(items, name), content="text")
    return None


def _names_text_file(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) and str(item).lower().endswith(".txt")


def _pictures(files: _Files, size: WantedSize = None, shape: Shape | None = None) -> Array:
    notes = list(files.notes)
    values = decode(files.originals, files.origin.name, notes, size=size, shape=shape)
    return Array(values, files.origin, files.labels, tuple(notes), files.originals)


def _pixels(data: Any, name: str, file_format: FileFormat, shape: Shape) -> Source:
    """Read an array for a model of pictures."""
    if isinstance(data, str | os.PathLike):
        source = read_file(Path(data).expanduser(), file_format, Expected())
    else:
        source = wrap(data, name)
    name = source.origin.name
    if isinstance(source, Table):
        raise InputError(
            f"The model takes pictures, and {name} is a table. Give a picture, a folder of them "
            "or an array of pixels."
        )
    stack = stacked_pixels(source.values, shape, name)
    origin = Origin.counted(name, len(stack))
    if stack.shape[1:] == shape:
        return Array(stack, origin, source.labels)
    return _pictures(_Files("picture", as_images(stack), origin, source.labels), shape=shape)


def _texts(files: _Files, column: str, file_format: FileFormat, known: str | None) -> Table:
    notes, origin = list(files.notes), replace(files.origin, file_format=file_format)
    texts = read_texts(files.originals, origin.name, file_format.encoding, known, notes)
    return Table((Cells(column, texts, origin),), origin, True, tuple(notes), files.labels)


def _origin(name: str, files: list[str]) -> Origin:
    return replace(Origin.counted(name, len(files)), unit="file", files=np.array(files, object))


def _labels(names: list[str], origin: Origin) -> Cells:
    values = np.strings.strip(np.array(names, StringDType()))
    return Cells("label", values, origin, declared_category=True)
