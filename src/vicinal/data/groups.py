"""Codes for the groups that a column puts rows in."""

from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from vicinal.data.spelling import factorize, is_missing, value_key
from vicinal.data.table import Cells


def group_codes(cells: Cells) -> NDArray[np.int64]:
    """Hash each value, so that codes agree between files. A missing cell is a group of one."""
    positions, texts = factorize(cells.texts())
    codes = np.array([_hash(value_key(text)) for text in texts], np.int64)[positions]
    missing = np.array([is_missing(text) for text in texts])[positions]
    if missing.any():
        # From the content, not the file's name, so that a renamed file is split in the same way.
        start = _hash(blake2b(codes.tobytes()).hexdigest()) >> 1
        codes[missing] = start + np.flatnonzero(missing)
    return codes


def _hash(text: str) -> int:
    digest = blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
