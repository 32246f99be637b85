"""The container of every stored object: a zip of plain arrays and one JSON header.

The first member, `vicinal.json`, gives the `kind` of object, that kind's `format` version, the
release it was `written_by`, and the kind's own `content`. Each array is a member `NAME.npy`.
Nothing is compressed, so an archive cannot expand beyond its size on disk, and the zip's
checksums reveal damage.
"""

import json
import os
import struct
import zipfile
import zlib
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, aligned
from vicinal.base.cores import thread_count
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike, check_destination, open_input, replacing
from vicinal.base.npy import map_npy, view_npy
from vicinal.base.release import RELEASE
from vicinal.base.threads import in_threads

_HEADER = "vicinal.json"
_FIRST_NAME_OFFSET = 30
_ZIP64_BYTES = 20  # the field that `force_zip64` adds to a member's header
_PADDING_FIELD, _ALIGNMENT = 0xD935, 64  # as Android's zipalign writes it
_PIECE_BYTES = 1 << 21  # so that a piece is still in cache when its checksum is taken
_POLYNOMIAL = 0xEDB88320  # of CRC-32, with x**0 in the highest bit
_BAD_ZIP = zipfile.BadZipFile, EOFError, OSError, OverflowError, RuntimeError


class Archive(NamedTuple):
    """One stored object. `content` is anything that strict JSON can hold."""

    kind: str
    format: int
    content: Mapping[str, Any]
    arrays: Mapping[str, Array]


def write_archive(path: PathLike, archive: Archive) -> None:
    """Store `archive` atomically. Equal archives give equal bytes."""
    check_replaceable(path)
    header = {
        "kind": archive.kind,
        "format": archive.format,
        "written_by": f"vicinal {RELEASE}",
        "content": archive.content,
    }
    with replacing(Path(path)) as stream, zipfile.ZipFile(stream, "w") as members:
        members.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, allow_nan=False, indent=1))
        for name, array in archive.arrays.items():
            entry = _aligned_entry(f"{name}.npy", stream.tell())
            with members.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(
    path: PathLike,
    kind: str,
    newest_format: int,
    most_read: Mapping[str, int] | None = None,
    n_jobs: int | None = None,
) -> Archive:
    """Read an archive of this `kind` in any format from 1 to `newest_format`.

    An array with more bytes than `most_read` gives for the start of its name is checked, and then
    mapped. The others start on a cache line and belong to the caller, who need not copy them.
    """
    path = Path(path)
    if not is_archive(path):
        raise InputError(f"{path} is not a vicinal {kind} file. Give a file that vicinal saved.")
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as members:
            _check_directory(members, path.stat().st_size)
            header = json.loads(members.read(_HEADER))
            _check_header(path, header, kind, newest_format)
            arrays = _read_arrays(members, file, most_read or {}, thread_count(n_jobs))
            return Archive(kind, header["format"], header["content"], arrays)
    except InputError:
        raise
    except (*_BAD_ZIP, KeyError, TypeError, ValueError) as error:
        raise damaged(path, kind) from error


def in_folder(folder: str, arrays: Mapping[str, Any]) -> dict[str, Array]:
    """Name the arrays as members of a folder, and leave out any that is None."""
    return {f"{folder}/{name}": each for name, each in arrays.items() if each is not None}


def out_of_folder(folder: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Undo `in_folder`."""
    start = f"{folder}/"
    return {name.removeprefix(start): arrays[name] for name in arrays if name.startswith(start)}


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
    return InputError(f"{path} is damaged or incomplete. Copy it again, or recreate the {kind}.")


def _aligned_entry(name: str, start: int) -> zipfile.ZipInfo:
    """Make an entry whose values are aligned in the file. Readers skip the field that pads it."""
    entry = zipfile.ZipInfo(name)
    padding = -(start + _FIRST_NAME_OFFSET + len(name.encode()) + _ZIP64_BYTES + 6) % _ALIGNMENT
    entry.extra = struct.pack("<3H", _PADDING_FIELD, 2 + padding, _ALIGNMENT) + bytes(padding)
    return entry


def _check_directory(members: zipfile.ZipFile, size_on_disk: int) -> None:
    entries = members.infolist()
    if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
        raise ValueError("a member is compressed")
    if any(entry.compress_size != entry.file_size for entry in entries):
        raise ValueError("a member has two sizes")
    # The zip's directory has no checksum. Damage there can rename an array, or hide those after it.
    if any(each.comment or not each.filename.endswith((".npy", _HEADER)) for each in entries):
        raise ValueError("the directory is damaged")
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


def _read_arrays(
    members: zipfile.ZipFile, file: IO[bytes], most_read: Mapping[str, int], threads: int
) -> dict[str, Array]:
    arrays = {}
    for entry in members.infolist():
        if entry.filename.endswith(".npy"):
            name, size = entry.filename.removesuffix(".npy"), entry.file_size
            with members.open(entry) as member:  # which checks the member's own header
                if all(size <= most for start, most in most_read.items() if name.startswith(start)):
                    arrays[name] = _read(entry, file, threads)
                else:
                    arrays[name] = _mapped(member, entry, file)
    return arrays


def _mapped(member: IO[bytes], entry: zipfile.ZipInfo, file: IO[bytes]) -> Array:
    # The zip compares the checksum once it has given the last byte.
    if sum(map(len, iter(lambda: member.read(_PIECE_BYTES // 2), b""))) != entry.file_size:
        raise ValueError("a member has another size")
    return map_npy(file, _seek_member(entry, file) + entry.file_size)


def _seek_member(entry: zipfile.ZipInfo, file: IO[bytes]) -> int:
    file.seek(entry.header_offset + _FIRST_NAME_OFFSET - 4)
    return file.seek(sum(struct.unpack("<2H", file.read(4))), os.SEEK_CUR)


def _read(entry: zipfile.ZipInfo, file: IO[bytes], threads: int) -> Array:
    """Read a member in pieces on several threads, and join the pieces' checksums."""
    start, size = _seek_member(entry, file), entry.file_size
    content = aligned((size,), np.uint8)
    by_position = hasattr(os, "preadv")  # Windows cannot, so one thread reads there

    def read(ends: tuple[int, int]) -> int:
        piece = content[slice(*ends)]
        if by_position:
            count = os.preadv(file.fileno(), [piece.data], start + ends[0])
        else:
            count = file.readinto(piece)  # type: ignore[attr-defined]
        if count < len(piece):
            raise EOFError
        return zlib.crc32(piece.data)

    # Only the first piece is short, so each of the others shifts the checksum equally far.
    pieces = list(pairwise([0, *range(size % _PIECE_BYTES, size + 1, _PIECE_BYTES)]))
    checksum = 0
    for own in in_threads(read, pieces, threads if by_position else 1, 4e-10 * size):
        checksum = own ^ (checksum and _product(checksum, _shift()))
    if checksum != entry.CRC:
        raise ValueError("a member has another checksum")
    return view_npy(content)


@cache
def _shift() -> int:
    """Return x**n for a piece of n bits, which is the checksum's state of 1 after n zeros."""
    return zlib.crc32(bytes(_PIECE_BYTES), 0x7FFFFFFF) ^ 0xFFFFFFFF


def _product(left: int, right: int) -> int:
    """Multiply two polynomials modulo the polynomial of CRC-32."""
    product = 0
    for bit in range(31, -1, -1):
        product ^= right * (left >> bit & 1)
        right = right >> 1 ^ _POLYNOMIAL * (right & 1)
    return product
