"""The container of every stored object: a zip of plain arrays and one JSON header.

The first member, `vicinal.json`, gives the `kind` of object, that kind's `format` version, the
release it was `written_by`, and the kind's own `content`. Each array is a member `NAME.npy`.
Nothing is compressed, so an archive cannot expand beyond its size on disk, and the zip's
checksums reveal damage.
"""

import json
import zipfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.base.files import PathLike, check_destination, open_input, replacing
from vicinal.base.npy import read_npy

_HEADER = "vicinal.json"
_FIRST_NAME_OFFSET = 30
_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    KeyError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)


class Archive(NamedTuple):
    """One stored object. `content` is anything that strict JSON can hold."""

    kind: str
    format: int
    content: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]]


def write_archive(path: PathLike, archive: Archive) -> None:
    """Store `archive` atomically. Equal archives give equal bytes."""
    check_replaceable(path)
    header = {
        "kind": archive.kind,
        "format": archive.format,
        "written_by": f"vicinal {version('vicinal')}",
        "content": archive.content,
    }
    with replacing(Path(path)) as stream, zipfile.ZipFile(stream, "w") as members:
        members.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, allow_nan=False, indent=1))
        for name, array in archive.arrays.items():
            with members.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(path: PathLike, kind: str, newest_format: int) -> Archive:
    """Read an archive of this `kind` in any format from 1 to `newest_format`."""
    path = Path(path)
    if not is_archive(path):
        raise InputError(f"{path} is not a vicinal {kind} file. Give a file that vicinal saved.")
    try:
        with zipfile.ZipFile(path) as members:
            _check_uncompressed(members, path.stat().st_size)
            header = json.loads(members.read(_HEADER))
            _check_header(path, header, kind, newest_format)
            return Archive(kind, header["format"], header["content"], _read_arrays(members))
    except InputError:
        raise
    except _DAMAGE as error:
        raise damaged(path, kind) from error


def is_archive(path: Path) -> bool:
    """Tell whether vicinal wrote this file, even if the rest of it is damaged."""
    with open_input(path) as stream:
        start = stream.read(_FIRST_NAME_OFFSET + len(_HEADER))
    return start.startswith(b"PK\x03\x04") and start[_FIRST_NAME_OFFSET:] == _HEADER.encode()


def check_replaceable(path: PathLike) -> None:
    """Refuse a destination that is unwritable, or holds a file that vicinal did not write."""
    path = Path(path)
    check_destination(path)
    if path.exists() and not is_archive(path):
        raise InputError(
            f"{path} exists and vicinal did not save it. Choose another name, or move that file."
        )


def damaged(path: PathLike, kind: str) -> InputError:
    """The error for an archive whose bytes or content make no sense."""
    return InputError(f"{path} is damaged or incomplete. Copy it again, or make the {kind} anew.")


def _check_uncompressed(members: zipfile.ZipFile, size_on_disk: int) -> None:
    entries = members.infolist()
    if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
        raise ValueError("a member is compressed")
    if sum(entry.file_size for entry in entries) > size_on_disk:
        raise ValueError("the members are larger than the file")


def _check_header(path: Path, header: Mapping[str, Any], kind: str, newest_format: int) -> None:
    if header["kind"] != kind:
        raise InputError(f"{path} is a vicinal {header['kind']} file. Give a {kind} file.")
    if header["format"] > newest_format:
        raise InputError(
            f"{path} is in format {header['format']}, and this release reads {kind} files up to "
            f"format {newest_format}. It comes from a newer release: upgrade vicinal."
        )
    if header["format"] not in range(1, newest_format + 1):
        raise ValueError("no such format")


def _read_arrays(members: zipfile.ZipFile) -> dict[str, NDArray[Any]]:
    arrays = {}
    for entry in members.infolist():
        if entry.filename.endswith(".npy"):
            with members.open(entry) as member:
                arrays[entry.filename.removesuffix(".npy")] = read_npy(member, entry.file_size)
    return arrays
