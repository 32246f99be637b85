"""Telling columns that name rows, people or things from those that measure them."""

import re
from collections.abc import Sequence, Set
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from vicinal.data.columns.spelling import factorize, is_missing, value_key
from vicinal.data.table import Cells

_SUBJECT = "patient|subject|participant|respondent|person|user|customer|client|member|student"
_RECORD = "account|order|invoice|employee|household|session|transaction|record|case|sample|serial"
_NUMBERED = r"[\W_]*(?:id|no\.?|nr\.?|nbr|num|number|key|code|code[\W_]number|#)"
_ID_HEADING = re.compile(
    rf"(?i:(^|[\W_])(uu|gu)?id$|^id[\W_]|^unnamed\W|^(?:{_SUBJECT}|{_RECORD}){_NUMBERED}$)"
    r"|[a-z](ID|Id)$"
)
_SUBJECT_HEADING = re.compile(rf"(?:{_SUBJECT})(?:{_NUMBERED})?", re.IGNORECASE)
_COUNTER_HEADING = re.compile(r"(?i)(?:order|session|sample|record)[\W_]*(?:n\w+\.?|#)")
_CODE = re.compile(r"[A-Za-z]+[-_]?\d{3,}|[\da-f]{8}[-\da-f]{8,}")
_FEWEST = 10
_UNIX_TIMES = (9e8, 2.2e9)
_WIDEST_PADDING = 20


def is_identifier_heading(name: str) -> bool:
    return bool(_ID_HEADING.search(name) or _SUBJECT_HEADING.fullmatch(name))


def is_text_identifier(
    name: str, distinct: Sequence[str], n_present: int, leads_unnamed: bool
) -> bool:
    """With few values, a column such as store_id is a useful code and not an identifier."""
    if len(distinct) < _FEWEST:
        return False
    # However many rows each patient has, the model is meant for other patients.
    if _SUBJECT_HEADING.fullmatch(name) and all(re.search(r"\d", text) for text in distinct):
        return True
    if is_identifier_heading(name) or (leads_unnamed and all(map(_CODE.fullmatch, distinct))):
        return len(distinct) >= 0.02 * n_present
    return len(distinct) >= 0.8 * n_present


def recur(n_distinct: int, n_present: int) -> bool:
    return n_distinct < 0.98 * n_present


def restarts_a_count(name: str, whole_numbers: NDArray[np.float64]) -> bool:
    """Recognize a position, such as each customer's first, second and third order."""
    if not _COUNTER_HEADING.fullmatch(name) or whole_numbers.min() not in (0, 1):
        return False
    # Lines of one order share its number too, but they stand together.
    return bool(np.count_nonzero(np.diff(whole_numbers) == 1) > len(np.unique(whole_numbers)))


def is_row_number(whole_numbers: NDArray[np.float64]) -> bool:
    if len(whole_numbers) < _FEWEST or whole_numbers[0] not in (0, 1):
        return False
    steps = np.diff(whole_numbers)
    # Rows that were removed leave a few gaps in the count.
    return bool((steps > 0).all() and (steps == 1).mean() >= 0.9)


def are_serial_numbers(whole_numbers: NDArray[np.float64]) -> bool:
    """Recognize long numbers that were handed out, not measured.

    A count or a weight repeats about as often as its neighboring values are close, and a price
    favors some last digits. A serial number does neither, or it simply counts up.
    """
    distinct = np.unique(whole_numbers)
    if len(distinct) < max(3 * _FEWEST, 0.02 * len(whole_numbers)) or distinct[0] < 10_000:
        return False
    if _UNIX_TIMES[0] < distinct[0] and distinct[-1] < _UNIX_TIMES[1]:
        return False
    if np.bincount((distinct % 10).astype(np.int64)).max() > 0.3 * len(distinct):
        return False
    gaps = np.diff(distinct)
    if len(distinct) == len(whole_numbers):
        return bool((np.diff(whole_numbers) == 1).mean() >= 0.9)
    n_repeats, by_chance = len(whole_numbers) - len(distinct), len(gaps) / np.median(gaps)
    return bool(n_repeats >= _FEWEST and n_repeats > 10 * by_chance)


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
