"""Codes for the groups that a column puts rows in."""

from collections.abc import Sequence, Set
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from vicinal.data.spelling import factorize, is_missing, value_key
from vicinal.data.table import Cells

_WIDEST_PADDING = 20


def group_codes(cells: Cells, known: Set[int] = frozenset()) -> NDArray[np.int64]:
    """Hash each value, so that codes agree between files. A missing cell is a group of one.

    `known` holds the codes of groups from another file, which may have other leading zeros.
    """
    return value_codes(*factorize(cells.texts()), known)


def value_codes(
    positions: NDArray[np.int32], texts: Sequence[str], known: Set[int] = frozenset()
) -> NDArray[np.int64]:
    """The same, for cells that are given as positions among their distinct `texts`."""
    codes = np.array([_code(value_key(text), known) for text in texts], np.int64)[positions]
    missing = np.array([is_missing(text) for text in texts])[positions]
    if missing.any():
        # From the content, not the file's name, so that a renamed file is split in the same way.
        start = _hash(blake2b(codes.tobytes()).hexdigest()) >> 1
        codes[missing] = start + np.flatnonzero(missing)
    return codes


def _code(key: str, known: Set[int]) -> int:
    code = _hash(key)
    if not known or code in known or not key.isdigit():
        return code
    # A spreadsheet or a frame turns the patient 007 into 7.
    bare = key.lstrip("0") or "0"
    padded = (_hash(bare.zfill(width)) for width in range(len(bare), _WIDEST_PADDING + 1))
    return next((each for each in padded if each in known), code)


def _hash(text: str) -> int:
    digest = blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
