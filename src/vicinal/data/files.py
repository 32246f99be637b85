"""Reading a file by what it holds, whatever its name."""

import gzip
import zipfile
import zlib
from pathlib import Path
from typing import IO, cast

from vicinal.base.archive import is_archive
from vicinal.base.errors import InputError
from vicinal.base.files import open_input
from vicinal.base.npy import ArrayError, read_npy
from vicinal.data import limits
from vicinal.data.arrays import is_idx, read_idx, read_npz
from vicinal.data.delimited import read_delimited
from vicinal.data.layout import Expected
from vicinal.data.memory import wrap_array
from vicinal.data.table import Source

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "a Parquet file",
    b"%PDF": "a PDF document",
    b"\x89HDF": "an HDF5 file",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x80\x04": "a pickle",
    b"\x80\x05": "a pickle",
    b"SQLiteformat": "a database",
    b'{"': "JSON",
    b"[{": "JSON",
}
_CHUNK_BYTES = 1 << 24


def read_file(path: Path, encoding: str | None, expected: Expected) -> Source:
    """Read a delimited table or an array, gzipped or not."""
    with open_input(path) as stream:
        size, start = path.stat().st_size, stream.read(2)
        stream.seek(0)
        try:
            if start == b"\x1f\x8b":
                with gzip.open(stream) as expanded:
                    most = limits.most_expanded_bytes(size)
                    return _read(cast(IO[bytes], expanded), path, most, encoding, expected)
            if start == b"PK" and stream.read(4)[2:] in (b"\x03\x04", b"\x05\x06"):
                return _read_zip(path, size)
            stream.seek(0)
            return _read(stream, path, size, encoding, expected)
        except ArrayError as error:
            raise InputError(
                f"The array in {path} {error}. Save it again, uncompressed, with numpy.save as "
                "an array of numbers or fixed-width text."
            ) from None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
            raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again.") from None


def _read_zip(path: Path, size: int) -> Source:
    if is_archive(path):
        raise InputError(f"{path} is a file that vicinal saved, not data. Give a table or array.")
    return read_npz(path, min(limits.MOST_ARRAY_BYTES, limits.most_expanded_bytes(size)))


def _read(
    stream: IO[bytes],
    path: Path,
    most_bytes: int,
    encoding: str | None,
    expected: Expected,
) -> Source:
    start = stream.read(16)
    stream.seek(0)
    if start.startswith(b"\x93NUMPY"):
        return wrap_array(read_npy(stream, min(most_bytes, limits.MOST_ARRAY_BYTES)), str(path))
    if is_idx(start):
        return wrap_array(read_idx(stream, min(most_bytes, limits.MOST_ARRAY_BYTES)), str(path))
    for signature, description in _OTHER_FORMATS.items():
        if b"".join(start.split()).startswith(signature):
            raise InputError(f"{path} is {description}. Save the data as CSV or .npy.")
    limits.check_count(str(path), path.stat().st_size, limits.MOST_TEXT_BYTES, "bytes of text")
    content = _read_at_most(stream, min(most_bytes, limits.MOST_TEXT_BYTES), path)
    return read_delimited(content, str(path), encoding, expected)


def _read_at_most(stream: IO[bytes], most_bytes: int, path: Path) -> bytes:
    chunks, total = [], 0
    while chunk := stream.read(_CHUNK_BYTES):
        chunks.append(chunk)
        total += len(chunk)
        if total > most_bytes:
            raise InputError(
                f"{path} expands to more than {most_bytes:,} bytes, the limit for a file of its "
                "size. If you trust it, unpack it yourself."
            )
    return b"".join(chunks)
