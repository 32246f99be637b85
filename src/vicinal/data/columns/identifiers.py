"""Telling columns that name rows, people or things from those that measure them."""

import re
from collections.abc import Sequence, Set
from hashlib import blake2b

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.data.columns.numbers import Numbers, are_whole
from vicinal.data.spelling import is_missing, value_key
from vicinal.data.table import Cells

_SUBJECT = "patient|subject|participant|respondent|person|user|customer|client|member|student"
_RECORD = "account|order|invoice|employee|household|session|transaction|record|case|sample|serial"
_NUMBERED = r"[\W_]*(?:id|no\.?|nr\.?|nbr|num|number|key|code|code[\W_]number|#)"
_ID_HEADING = re.compile(
    rf"(?i:(^|[\W_])(uu|gu)?id$|^id[\W_]|^unnamed\W|^(?:{_SUBJECT}|{_RECORD}){_NUMBERED}$)"
    r"|[a-z](ID|Id)$|^(?![A-Z]?[AO]ID|ACID|GRID|[BM]ID)[A-Z]{1,2}ID$"
    r"|(?i:^(?:(?:tele)?phone|mobile|fax|ssn|isbn|ean|upc|iban|barcode)(?:[\W_]*n\w+\.?)?$)"
)
_SUBJECT_HEADING = re.compile(rf"(?:{_SUBJECT})(?:{_NUMBERED})?", re.IGNORECASE)
_COUNTER_HEADING = re.compile(r"(?i)(?:order|session|sample|record)[\W_]*(?:n\w+\.?|#)")
_POSTAL_HEADING = re.compile(r"(?i)(^|[\W_])(zip([\W_]?code)?|post(al)?[\W_]?code)$")
_CODE = re.compile(r"[A-Za-z]+[-_]?\d{3,}|[\da-f]{8}[-\da-f]{8,}")
_FEWEST = 10
_UNIX_TIMES = (9e8, 2.2e9)
_WIDEST_PADDING = 20


def is_identifier_heading(name: str) -> bool:
    return bool(_ID_HEADING.search(name) or _SUBJECT_HEADING.fullmatch(name))


def is_text_identifier(
    name: str, sample: Sequence[str], n_distinct: int, n_present: int, is_first: bool
) -> bool:
    """Tell whether texts name their rows. With few values, even store_id is a useful category."""
    if n_distinct < _FEWEST:
        return False
    # However many rows each patient has, the model is meant for other patients.
    if _SUBJECT_HEADING.fullmatch(name) and all(re.search(r"\d", text) for text in sample):
        return True
    if is_identifier_heading(name) or (is_first and all(map(_CODE.fullmatch, sample))):
        return n_distinct >= 0.02 * n_present
    return n_distinct >= 0.8 * n_present


def sign_of_codes(numbers: Numbers) -> str | None:
    """If whole numbers are codes and not amounts, give the evidence: "heading", or a phrase."""
    cells, present, name = numbers.cells, numbers.present(), numbers.cells.name
    is_whole = cells.given_as == "integer" or are_whole(present)
    if not is_whole or _restarts_a_count(name, present):
        return None
    if numbers.column.unit and not numbers.could_be_labels:
        return None
    if is_identifier_heading(name) or _POSTAL_HEADING.search(name):
        # A blank heading says too little about a few small numbers.
        is_blank = name.lower().startswith("unnamed")
        return None if is_blank and len(np.unique(present)) < len(present) / 2 else "heading"
    if numbers.column.unit or numbers.strays.any() or present.min() < 0:
        return None
    # Two digits are left alone: 01 is a month or an hour.
    if has_leading_zeros(cells, digits=3):
        return "Numbers with leading zeros"
    return "Long whole numbers" if are_long_codes(present) else None


def has_leading_zeros(cells: Cells, digits: int) -> bool:
    texts = () if cells.is_numeric else cells.distinct()[1]
    return any(text[:1] == "0" and len(text) >= digits and text.isdigit() for text in texts)


def are_long_codes(whole_numbers: Floats) -> bool:
    """Recognize numbers of one length, nine digits or more, that are all different and not round.

    Beyond 15 digits a float would merge some, so there they may also repeat.
    """
    low, high = whole_numbers.min(), whole_numbers.max()
    if not 1e8 <= low <= high < 1e40 or (_are_unix_times(low, high) and high > low * (1 + 1e-12)):
        return False
    if high > 2**53:
        return len(f"{high:.0f}") - len(f"{low:.0f}") <= 3
    distinct = np.unique(whole_numbers)
    is_one_length = len(f"{low:.0f}") == len(f"{high:.0f}")
    are_all_different = not recur(len(distinct), len(whole_numbers))
    are_many = len(distinct) >= 3 * _FEWEST
    return is_one_length and are_many and are_all_different and not _are_round(distinct)


def _are_unix_times(low: float, high: float) -> bool:
    first, last = _UNIX_TIMES
    return any(first < low / unit and high / unit < last for unit in (1, 1e3, 1e6, 1e9))


def _are_round(distinct: Floats) -> bool:
    return bool(np.bincount((distinct % 10).astype(np.int64)).max() > 0.3 * len(distinct))


def recur(n_distinct: int, n_present: int) -> bool:
    return n_distinct < 0.98 * n_present


def _restarts_a_count(name: str, whole_numbers: Floats) -> bool:
    """Recognize a position, such as each customer's first, second and third order."""
    if not _COUNTER_HEADING.fullmatch(name) or whole_numbers.min() not in (0, 1):
        return False
    # Lines of one order share its number too, but they stand together.
    return bool(np.count_nonzero(np.diff(whole_numbers) == 1) > len(np.unique(whole_numbers)))


def is_row_number(whole_numbers: Floats) -> bool:
    if len(whole_numbers) < _FEWEST or whole_numbers[0] not in (0, 1):
        return False
    if whole_numbers[-1] < len(whole_numbers) - 1:
        return False
    steps = np.diff(whole_numbers)
    # Rows that were removed leave a few gaps in the count.
    return bool((steps > 0).all() and (steps == 1).mean() >= 0.9)


def are_serial_numbers(whole_numbers: Floats) -> bool:
    """Recognize long numbers that were assigned, not measured.

    A count or a weight repeats about as often as its neighboring values are close, and a price
    favors some last digits. A serial number does neither, or it simply counts up.
    """
    distinct = np.unique(whole_numbers)
    if len(distinct) < max(3 * _FEWEST, 0.02 * len(whole_numbers)) or distinct[0] < 10_000:
        return False
    if _are_unix_times(distinct[0], distinct[-1]) or _are_round(distinct):
        return False
    gaps = np.diff(distinct)
    if len(distinct) == len(whole_numbers):
        return bool((np.diff(whole_numbers) == 1).mean() >= 0.9)
    n_repeats, by_chance = len(whole_numbers) - len(distinct), len(gaps) / np.median(gaps)
    return bool(n_repeats >= _FEWEST and n_repeats > 10 * by_chance)


def group_codes(cells: Cells, known: Set[int] = frozenset()) -> Integers:
    """Hash each value, so that codes agree between files. A missing cell is a group of one.

    `known` holds the codes of groups from another file, which may have other leading zeros.
    """
    return value_codes(*cells.distinct(), known)


def value_codes(positions: Array, texts: Sequence[str], known: Set[int] = frozenset()) -> Integers:
    """Do as `group_codes`, for cells that are given as positions among distinct `texts`."""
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
