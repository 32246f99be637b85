"""Which differently written cells mean the same thing."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
_MISSING = {"", "?", "na", "n/a", "<na>", "nan", "null", "\\n", *_SPREADSHEET_ERRORS}
# These can be real categories ("None", "-"), but they cannot be numbers.
_MISSING_NUMBER = _MISSING | {
    "none",
    "nil",
    "n.a.",
    "n.a",
    "nat",
    "0000-00-00",
    "0000-00-00 00:00:00",
    "missing",
    "unknown",
}
_MISSING_NUMBER |= {"-", "--", ".", "..", "\N{EN DASH}", "\N{EM DASH}"}
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING


def is_missing_number(text: str) -> bool:
    return text.casefold() in _MISSING_NUMBER


def name_key(name: str) -> str:
    """Reduce a column name, so that `Body Mass` finds `body_mass`."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def value_key(text: str) -> str:
    """Reduce a category or label, so that `Yes` equals `yes` and `1.0` equals `1`.

    Saved models match new cells through this function, so it is part of their file format.
    """
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if whole := _WHOLE_WITH_POINT.fullmatch(text):
        return whole[1]
    folded = text.casefold()
    # Case carries meaning in short codes: letters (a, A) and genotypes (Aa, AA).
    return folded if len(text) > 2 or folded in ("no", "ok") else text


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Order names as a person would: s2 before s10, whatever the case."""
    pieces = re.split(r"([0-9]+)", unicodedata.normalize("NFC", name).casefold())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], name


def factorize(texts: NDArray[Any]) -> tuple[NDArray[np.int32], list[str]]:
    """Return each cell's number among the distinct texts, and those texts in order of arrival."""
    numbers: dict[str, int] = {}
    codes = (numbers.setdefault(text, len(numbers)) for text in texts.tolist())
    return np.fromiter(codes, np.int32, len(texts)), list(numbers)


def merge_spellings(codes: NDArray[np.int32], texts: Sequence[str]) -> dict[str, list[str]]:
    """Group the texts that share a key, with each group's commonest spelling first."""
    groups: dict[str, list[str]] = {}
    for code in np.argsort(-np.bincount(codes, minlength=len(texts)), kind="stable"):
        groups.setdefault(value_key(texts[code]), []).append(texts[code])
    return groups
