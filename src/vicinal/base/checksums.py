"""Reading a part of a file together with its CRC-32, on several threads."""

import os
import zlib
from functools import cache
from itertools import pairwise
from typing import IO

import numpy as np

from vicinal.base.arrays import Bytes, aligned
from vicinal.base.threads import in_threads

_PIECE_BYTES = 1 << 21  # which are still in cache when they are summed
_POLYNOMIAL = 0xEDB88320  # with x**0 in the highest bit


def read_with_checksum(file: IO[bytes], start: int, size: int, threads: int) -> tuple[Bytes, int]:
    """So many bytes from `start` on, in a new aligned array. The file's position may change."""
    content = aligned((size,), np.uint8)
    by_position = hasattr(os, "preadv")  # Windows cannot, so one thread reads there

    def read(ends: tuple[int, int]) -> int:
        piece = content[slice(*ends)]
        if by_position:
            count = os.preadv(file.fileno(), [piece.data], start + ends[0])
        else:
            file.seek(start + ends[0])
            count = file.readinto(piece)  # type: ignore[attr-defined]
        if count < len(piece):
            raise EOFError
        return zlib.crc32(piece.data)

    # Only the first piece is short, so each of the others shifts the checksum equally far.
    pieces = list(pairwise([0, *range(size % _PIECE_BYTES, size + 1, _PIECE_BYTES)]))
    checksum = 0
    for own in in_threads(read, pieces, threads if by_position else 1, 4e-10 * size):
        checksum = own ^ (checksum and _product(checksum, _shift()))
    return content, checksum


@cache
def _shift() -> int:
    """x to the power of a piece's bits, which is what its length in zeros makes of 1."""
    return zlib.crc32(bytes(_PIECE_BYTES), 0x7FFFFFFF) ^ 0xFFFFFFFF


def _product(left: int, right: int) -> int:
    """Of two polynomials, modulo that of the checksum."""
    product = 0
    for bit in range(31, -1, -1):
        product ^= right * (left >> bit & 1)
        right = right >> 1 ^ _POLYNOMIAL * (right & 1)
    return product
