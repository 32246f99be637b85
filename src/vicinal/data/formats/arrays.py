"""Arrays: the .npy, IDX and .npz formats, and passes over rows that may be mapped from a file."""

import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from vicinal.base.archive import is_archive
from vicinal.base.arrays import Array, Mask
from vicinal.base.errors import InputError
from vicinal.base.mapping import release
from vicinal.base.npy import ArrayError, read_npy, read_values
from vicinal.base.progress import task
from vicinal.base.wording import listing
from vicinal.data import limits
from vicinal.data.dataset import Features
from vicinal.data.formats.frames import wrap_array, wrap_labels, wrap_sparse
from vicinal.data.formats.input_file import InputFile
from vicinal.data.table import Origin, RawArray, Source

_IDX_TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_ROW_NAMES = ("x", "data", "features", "images", "embeddings", "vectors", "arr_0")
_LABEL_NAMES = ("y", "labels", "label", "target", "targets", "arr_1")
_BLOCK_VALUES = 1 << 19


def is_npy_or_idx(file: InputFile) -> bool:
    return file.start.startswith(np.lib.format.MAGIC_PREFIX) or _is_idx(file.start)


def read_npy_or_idx(file: InputFile) -> Source:
    limits.check_count(file.name, file.size, limits.MOST_ARRAY_BYTES, "bytes")
    expanded = limits.most_expanded_bytes(file.size, limits.MOST_ARRAY_BYTES)
    read = _read_idx if _is_idx(file.start) else read_npy
    return wrap_array(read(file.stream, expanded if file.is_gzipped else file.size), file.name)


def _is_idx(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and start[3] > 0


def _read_idx(stream: IO[bytes], most_bytes: int) -> Array:
    _, _, type_code, n_axes = stream.read(4)
    sides = stream.read(4 * n_axes)
    if len(sides) < 4 * n_axes:
        raise ArrayError("has a damaged header")
    shape = struct.unpack(f">{n_axes}I", sides)
    return read_values(stream, shape, np.dtype(_IDX_TYPES[type_code]), most_bytes)


def read_npz(file: InputFile) -> Source:
    """Read the rows of an .npz file, and its labels if it has them."""
    if is_archive(path := file.path):
        raise InputError(f"{path} is a file that vicinal saved, not data. Give a table or array.")
    most_bytes = limits.most_expanded_bytes(file.size, limits.MOST_ARRAY_BYTES)
    with zipfile.ZipFile(path) as members:
        files = members.namelist()
        if not files or not all(name.endswith(".npy") for name in files):
            raise InputError(f"{path} is a zip file that holds no arrays. Unpack it first.")
        names = [name.removesuffix(".npy") for name in files]
        if {"format", "shape", "data"} <= {*names}:
            n_bytes = sum(entry.file_size for entry in members.infolist())
            limits.check_expansion(file.name, n_bytes, most_bytes)
            return wrap_sparse(_load_sparse(path), str(path))
        rows_name = names[0] if len(names) == 1 else _first_named(names, _ROW_NAMES)
        if rows_name is None:
            raise InputError(
                f"{path} holds the arrays {listing(names)}, and it is unclear which are the rows. "
                "Save it with numpy.savez(path, X=rows, y=labels)."
            )
        source = wrap_array(_read_member(members, rows_name, most_bytes), str(path))
        labels_name = _first_named(names, _LABEL_NAMES)
        if isinstance(source, RawArray) and labels_name not in (None, rows_name):
            labels = _read_member(members, str(labels_name), most_bytes)
            return replace(source, labels=wrap_labels(labels, f"{path} ({labels_name})"))
        return source


def _load_sparse(path: Path) -> Any:
    from scipy import sparse

    try:
        matrix = sparse.load_npz(path)
        if hasattr(matrix, "check_format"):  # SciPy's routines trust the indices.
            matrix.check_format(full_check=True)
    except (ValueError, TypeError, LookupError, RuntimeError, MemoryError, AttributeError) as error:
        raise InputError(f"{path} is a damaged sparse matrix ({error}). Save it again.") from None
    return matrix


def _first_named(names: list[str], wanted: tuple[str, ...]) -> str | None:
    return next((name for each in wanted for name in names if name.casefold() == each), None)


def _read_member(members: zipfile.ZipFile, name: str, most_bytes: int) -> Array:
    entry = members.getinfo(f"{name}.npy")
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ArrayError("is encrypted, or compressed in a way that NumPy does not write")
    with members.open(entry) as member:
        return read_npy(member, min(most_bytes, entry.file_size))


def array_features(array: RawArray, rows: Mask | None = None) -> Features:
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


def blocks(values: Array, description: str) -> Iterator[tuple[int, Array]]:
    """Some rows at a time, each with the number of its first. Mapped pages are then released."""
    size = max(1, _BLOCK_VALUES // values[0].size)
    with task(description, len(values)) as advance:
        for first in range(0, len(values), size):
            block = values[first : first + size]
            yield first, block
            release(values)
            advance(len(block))


def flat_rows(array: RawArray) -> Array:
    """The rows as a matrix. It is a view of their file if a search can use one, or else a copy."""
    values = array.values
    if values.itemsize > 8:
        return rewritten(array, lambda part: array_features(part).numbers)
    # The order of the columns is that of a distance's sum, so it must not follow the file's.
    if not values.flags.c_contiguous and sum(side > 1 for side in values.shape[1:]) > 1:
        return rewritten(array, RawArray.flat)
    return array.flat()


def rewritten(array: RawArray, convert: Callable[[RawArray], Array]) -> Array:
    """Convert the rows a block at a time. Several blocks go to a temporary file, and are mapped."""
    name = array.origin.name
    parts = (
        convert(RawArray(block, Origin(name, np.arange(first, first + len(block)) + 1)))
        for first, block in blocks(array.values, f"Converting {name}")
    )
    head = next(parts)
    if len(head) == len(array.values):
        return head
    try:
        with tempfile.TemporaryFile() as file:
            file.writelines(part.tobytes() for part in chain([head], parts))
            file.flush()
            shape = len(array.values), head.shape[1]
            return np.asarray(np.memmap(file, head.dtype, "r", shape=shape))
    except OSError as error:
        raise InputError(
            f"Cannot write a converted copy of {name} in {tempfile.gettempdir()}: "
            f"{error.strerror}. Free some space, or name another folder in TMPDIR."
        ) from None
