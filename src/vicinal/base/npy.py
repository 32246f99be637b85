"""Reading arrays from streams whose headers may lie."""

import math
import sys
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_CHUNK_BYTES = 1 << 24
_MOST_AXES = 32


class ArrayError(ValueError):
    """An unreadable array. The message completes "the array ..."."""


def read_npy(stream: IO[bytes], most_bytes: int) -> NDArray[Any]:
    """Read one array in NumPy's format, never unpickling and never taking over `most_bytes`."""
    try:
        major, _ = np.lib.format.read_magic(stream)
        if major == 1:
            shape, column_major, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, column_major, dtype = np.lib.format.read_array_header_2_0(stream)
    except (ValueError, TypeError, SyntaxError, TokenError):
        raise ArrayError("has a damaged header") from None
    if dtype.hasobject:
        raise ArrayError("holds pickled Python objects, which could run code")
    if dtype.kind not in "biufSU" or dtype.itemsize == 0:
        raise ArrayError(f"holds values of type {dtype}, not plain numbers or text")
    if column_major:
        return read_values(stream, shape[::-1], dtype, most_bytes).T
    return read_values(stream, shape, dtype, most_bytes)


def read_values(
    stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], most_bytes: int
) -> NDArray[Any]:
    """Read the values that a header promised, and return them in this machine's byte order."""
    size = math.prod(shape) * dtype.itemsize
    # An array with a side of 0 takes no bytes, but its other sides must still be addressable.
    addressable = math.prod(side or 1 for side in shape) * dtype.itemsize <= sys.maxsize
    if size > most_bytes or len(shape) > _MOST_AXES or min(shape, default=0) < 0 or not addressable:
        raise ArrayError(
            f"claims the shape {shape}, which is more than the {most_bytes:,} bytes it can hold"
        )
    # Grown as the bytes arrive, so that a false header costs no memory.
    content = bytearray()
    while len(content) < size:
        chunk = stream.read(min(_CHUNK_BYTES, size - len(content)))
        if not chunk:
            raise ArrayError(f"ends after {len(content):,} of its {size:,} bytes")
        content += chunk
    if stream.read(1):
        raise ArrayError("is longer than its header says")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
