"""Which differently written cells mean the same thing."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import count

import numpy as np

from vicinal.base.arrays import Array

# Thai, Lao, kana and Han, which have no spaces between words.
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
_MISSING = {"", "?", "na", "n/a", "<na>", "nan", "null", "\\n", *_SPREADSHEET_ERRORS}
# These can be real categories ("None", "-"), but they cannot be numbers.
_MISSING_NUMBER = _MISSING | {"none", "nil", "n.a.", "n.a", "nat", "missing", "unknown"}
_MISSING_NUMBER |= {"-", "--", ".", "..", "\N{EN DASH}", "\N{EM DASH}"}
_MISSING_NUMBER |= {"0000-00-00", "0000-00-00 00:00:00"}
TRUTHS = {"1": "1", "true": "1", "yes": "1", "0": "0", "false": "0", "no": "0"}
_ANSWERS = TRUTHS | dict.fromkeys("tTyY", "1") | dict.fromkeys("fFnN", "0")
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")
_WITH_EXPONENT = re.compile(r"-?\d(\.\d{1,17})?e\+\d\d")  # as R and NumPy write large round codes


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING


def is_missing_number(text: str) -> bool:
    return text.casefold() in _MISSING_NUMBER


def name_key(name: str) -> str:
    """Normalize a column name, so that `Body Mass` finds `body_mass`."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def value_key(text: str) -> str:
    """Normalize a category or label, so that `Yes` equals `yes`, and `1.0` and `1e+00` equal `1`.

    Saved models match new cells through this function, so it is part of their file format.
    """
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if whole := _WHOLE_WITH_POINT.fullmatch(text):
        return whole[1]
    if _WITH_EXPONENT.fullmatch(text) and (number := Decimal(text)) == int(number):
        return str(int(number))
    folded = text.casefold()
    # Case carries meaning in short codes: letters (a, A) and genotypes (Aa, AA).
    return folded if len(text) > 2 or folded in ("no", "ok") else text


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Order names as a person would: s2 before s10, whatever the case."""
    pieces = re.split(r"([0-9]+)", unicodedata.normalize("NFC", name).casefold())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], name


def factorize(texts: Array) -> tuple[Array, list[str]]:
    """Return each cell's number among the distinct texts, and those texts as they first occur."""
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    return np.fromiter(map(numbers.__getitem__, texts.tolist()), np.int32, len(texts)), [*numbers]


def spellings(positions: Array, texts: Sequence[str]) -> dict[str, Counter[str]]:
    """Group the texts that mean the same, leaving out missing cells, and count each spelling."""
    na_is_code = "NA" in texts and _are_capital_codes(texts)
    counts = zip(texts, np.bincount(positions, minlength=len(texts)).tolist(), strict=True)
    present = [(t, n) for t, n in counts if not is_missing(t) or (na_is_code and t == "NA")]
    keys = [value_key(text) for text, _ in present]
    if all(key in TRUTHS for key in keys):
        keys = [TRUTHS[key] for key in keys]
    groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for key, (text, n) in zip(keys, present, strict=True):
        groups[key][text] += n
    return groups


def find_levels(texts: Sequence[str], levels: Sequence[str]) -> list[int | None]:
    """Find each text among known levels: as it is spelled, or else by what it means."""
    exact = {level: number for number, level in enumerate(levels)}
    keys = [value_key(level) for level in levels]
    uses = Counter(keys)
    alike = {key: number for number, key in enumerate(keys) if uses[key] == 1}
    answers = {_ANSWERS.get(key): number for key, number in alike.items() if key}
    if len(answers) == 2 == sum(map(bool, levels)) and None not in answers:
        alike = {word: answers[truth] for word, truth in _ANSWERS.items()} | alike
    return [exact[text] if text in exact else alike.get(value_key(text)) for text in texts]


def _are_capital_codes(texts: Sequence[str]) -> bool:
    """Recognize labels such as EU and APAC, among which NA is North America."""
    others = {text for text in texts if not is_missing(text)}
    if others & {"YES", "TRUE", "MALE"}:
        return False
    return bool(others) and all(re.fullmatch("[A-Z]{2,5}", text) for text in others)
