"""A column in which each cell is a list of numbers, such as an embedding."""

import re
from collections import Counter

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, option
from vicinal.data import limits
from vicinal.data.columns.numerals import parse_numeral
from vicinal.data.spelling import is_missing_number
from vicinal.data.table import Cells

_LIST = re.compile(r"(?:\w*\()?([\[({].*?[\])}])(?:, ?\w+=[^()]*)?\)?", re.DOTALL)
_PUNCTUATION = str.maketrans(dict.fromkeys("[](){},;|'\"", " "))
_SAMPLED_CELLS = 30
# Fewer whole numbers with no brackets are more often a phone number, a date or a list of options.
_FEWEST_BARE_WHOLE_NUMBERS = 8


def vector_width(cells: Cells) -> int | None:
    """Give the usual length of a column's lists, or None if it does not hold vectors."""
    if cells.stored.ndim > 1:
        return int(cells.stored.shape[1])
    if not cells.is_text or cells.declared_category:
        return None
    sample = [text for text in cells.sample(20 * _SAMPLED_CELLS) if not is_missing_number(text)]
    sample = sample[:: max(1, len(sample) // _SAMPLED_CELLS)]
    lists = [each for text in sample if _is_list(text) and (each := _parsed(text)) is not None]
    if len(lists) <= 0.8 * len(sample):
        return None
    width, count = Counter(map(len, lists)).most_common(1)[0]
    # Whole numbers in lists of many lengths are tags. Measurements are refused for it later.
    has_fractions = any((each != each.round()).any() for each in lists)
    # A few short lists that recur are categories, such as the bins [0, 10] and [10, 20].
    are_labels = width < 2 or (width == 2 and len({*sample}) < len(sample) / 2)
    return width if not are_labels and (has_fractions or count > 0.8 * len(lists)) else None


def read_vectors(cells: Cells, width: int) -> Array:
    """Read one row of numbers from each cell. A missing cell is a row of NaN."""
    limits.check_count(cells.origin.name, width * len(cells.values), limits.MOST_NUMBERS, "numbers")
    if cells.values.shape[1:] == (width,):
        values = cells.values
    else:
        values = np.full((len(cells.values), width), np.nan)
        for row, text in enumerate(cells.texts()):
            if is_missing_number(text) or text == "[]":
                continue
            vector = _parsed(text)
            if vector is None or len(vector) != width or "..." in text:
                found = "" if vector is None else f", a list of {counted(len(vector), 'number')},"
                found = ', a list cut short by "...",' if "..." in text else found
                raise InputError(
                    f"{cells.cite(row)}{found} where a whole list of {counted(width, 'number')} "
                    "belongs. Write each list in full and at one length, or leave the column out "
                    f"with {option('drop')}."
                )
            values[row] = vector
    if (infinite := np.isinf(values).any(axis=1)).any():
        raise InputError(f"{cells.cite(infinite.argmax())}, with an infinite number. Replace it.")
    return values


def _is_list(text: str) -> bool:
    if parse_numeral(text) or text[0] + text[-1] in ("(]", "[)"):  # 1,234.5, (12) or an interval
        return False
    n_parts = len(text.translate(_PUNCTUATION).split())
    has_fractions = n_parts > 1 and re.search(r"\d\.\d.*[\s,;|]|[\s,;|].*\d\.\d", text[:200])
    return bool(_LIST.fullmatch(text) or has_fractions or n_parts >= _FEWEST_BARE_WHOLE_NUMBERS)


def _parsed(text: str) -> Floats | None:
    if wrapped := text[:1].isalpha() and _LIST.fullmatch(text):  # array([1, 2], dtype=float32)
        text = wrapped[1]
    text = re.sub(r"np\.\w+|\.\.\.", "", text) if "np." in text or "..." in text else text
    if "." not in text and ", " not in text and re.search(r"\d,\d+[; ]+-?\d", text):
        text = text.replace(",", ".")  # [1,5; 2,25]
    text = text.replace("None", "nan").replace("null", "nan")
    try:
        return np.array(text.translate(_PUNCTUATION).split(), np.float64)
    except ValueError:
        return None
