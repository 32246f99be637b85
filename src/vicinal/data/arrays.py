"""The array containers: IDX and .npz."""

import struct
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.base.npy import ArrayError, read_npy, read_values
from vicinal.data.memory import wrap_array, wrap_labels
from vicinal.data.spelling import listing
from vicinal.data.table import Array, Source

_IDX_TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_ROW_NAMES = ("x", "data", "features", "images", "embeddings", "vectors", "arr_0")
_LABEL_NAMES = ("y", "labels", "label", "target", "targets", "arr_1")


def is_idx(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and start[3] > 0


def read_idx(stream: IO[bytes], most_bytes: int) -> NDArray[Any]:
    _, _, type_code, n_axes = stream.read(4)
    sides = stream.read(4 * n_axes)
    if len(sides) < 4 * n_axes:
        raise ArrayError("has a damaged header")
    shape = struct.unpack(f">{n_axes}I", sides)
    return read_values(stream, shape, np.dtype(_IDX_TYPES[type_code]), most_bytes)


def read_npz(path: Path, most_bytes: int) -> Source:
    """Read the rows of an .npz file, and its labels if it has them."""
    with zipfile.ZipFile(path) as members:
        files = members.namelist()
        if not files or not all(name.endswith(".npy") for name in files):
            raise InputError(f"{path} is a zip file that holds no arrays. Unpack it first.")
        names = [name.removesuffix(".npy") for name in files]
        rows_name = names[0] if len(names) == 1 else _first_named(names, _ROW_NAMES)
        if rows_name is None:
            raise InputError(
                f"{path} holds the arrays {listing(names)}, and it is unclear which are the rows. "
                "Save it with numpy.savez(path, X=rows, y=labels)."
            )
        source = wrap_array(_read_member(members, rows_name, most_bytes), str(path))
        labels_name = _first_named(names, _LABEL_NAMES)
        if isinstance(source, Array) and labels_name not in (None, rows_name):
            labels = _read_member(members, str(labels_name), most_bytes)
            return replace(source, labels=wrap_labels(labels, f"{path} ({labels_name})"))
        return source


def _first_named(names: list[str], wanted: tuple[str, ...]) -> str | None:
    return next((name for each in wanted for name in names if name.casefold() == each), None)


def _read_member(members: zipfile.ZipFile, name: str, most_bytes: int) -> NDArray[Any]:
    entry = members.getinfo(f"{name}.npy")
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ArrayError("is encrypted, or compressed in a way that NumPy does not write")
    with members.open(entry) as member:
        return read_npy(member, min(most_bytes, entry.file_size))
