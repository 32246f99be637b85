"""Reading arrays in NumPy's format, without trusting what their headers say."""

import io
import math
import os
import sys
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from vicinal.base.arrays import Array, Bytes

_CHUNK_BYTES = 1 << 24
_MOST_AXES = 32
_MOST_HEADER_BYTES = 1 << 14  # more than NumPy accepts


class ArrayError(ValueError):
    """An unreadable array. The message completes "the array ..."."""


def read_npy(stream: IO[bytes], most_bytes: int) -> Array:
    """Read one array in NumPy's format, never unpickling and never taking over `most_bytes`."""
    shape, column_major, dtype = _read_header(stream)
    values = read_values(stream, shape, dtype, most_bytes)
    return values.T if column_major else values


def view_npy(content: Bytes) -> Array:
    """The array that these bytes hold, after the checks of `read_npy`, with no needless copy."""
    start = io.BytesIO(content[:_MOST_HEADER_BYTES].data)
    shape, column_major, dtype = _read_header(start)
    _check_length(len(content) - start.tell(), _checked_size(shape, dtype, len(content)))
    values = np.ndarray(shape, dtype, content.data, start.tell())
    values = np.require(values, dtype.newbyteorder("="), "A")
    return values.T if column_major else values


def map_npy(file: IO[bytes], end: int | None = None) -> Array:
    """Map an array read-only, after the checks of `read_npy`. It keeps its byte order.

    It lies from the file's position to `end`, or to the end of the file.
    """
    shape, column_major, dtype = _read_header(file)
    start, end = file.tell(), end or os.fstat(file.fileno()).st_size
    _check_length(end - start, _checked_size(shape, dtype, end))
    values = np.memmap(file, dtype, "r", start, shape) if end > start else np.empty(shape, dtype)
    return np.asarray(values.T if column_major else values)


def read_values(
    stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], most_bytes: int
) -> Array:
    """Read the values that a header promised, and return them in this machine's byte order."""
    size = _checked_size(shape, dtype, most_bytes)
    # Grown as the bytes arrive, so that a false header costs no memory.
    content = bytearray()
    while len(content) < size and (chunk := stream.read(min(_CHUNK_BYTES, size - len(content)))):
        content += chunk
    _check_length(len(content) + len(stream.read(1)), size)
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape as it is stored, whether the array is the transpose of that, and the type."""
    try:
        major, _ = npy.read_magic(stream)
        read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, column_major, dtype = read(stream)
    except (ValueError, TypeError, SyntaxError, TokenError):
        raise ArrayError("has a damaged header") from None
    if dtype.hasobject:
        raise ArrayError("holds pickled Python objects, which could run code")
    if dtype.kind not in "biufSU" or dtype.itemsize == 0:
        raise ArrayError(f"holds values of type {dtype}, not plain numbers or text")
    return shape[::-1] if column_major else shape, column_major, dtype


def _checked_size(shape: tuple[int, ...], dtype: np.dtype[Any], most_bytes: int) -> int:
    size = math.prod(shape) * dtype.itemsize
    # An array with a side of 0 takes no bytes, but its other sides must still be addressable.
    addressable = math.prod(side or 1 for side in shape) * dtype.itemsize <= sys.maxsize
    if size > most_bytes or len(shape) > _MOST_AXES or min(shape, default=0) < 0 or not addressable:
        raise ArrayError(
            f"claims the shape {shape}, which is more than the {most_bytes:,} bytes it can hold"
        )
    return size


def _check_length(length: int, size: int) -> None:
    if length < size:
        raise ArrayError(f"ends after {length:,} of its {size:,} bytes")
    if length > size:
        raise ArrayError("is longer than its header says")
