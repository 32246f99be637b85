"""Recognizing a column of dates, and putting it in order."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAYS = (
    r"\d{4}([-/.])\d\d?\1\d\d?",
    r"\d\d?([-/.])\d\d?\2(?:\d\d){1,2}",
    rf"\d\d?[- ]{_MONTH}[- ](?:\d\d){{1,2}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
_DATE = re.compile(rf"(?:{'|'.join(_DAYS)})(?:[T ,]+\d\d?:\d\d.*)?", re.IGNORECASE)


def are_dates(texts: Sequence[str]) -> bool:
    return sum(bool(_DATE.fullmatch(text)) for text in texts) > 0.9 * len(texts)


def instants(texts: Sequence[str]) -> NDArray[np.float64]:
    """Return seconds since 1970 under the one format that reads most texts, and NaN for the rest.

    The result only orders rows for a check. Day-first and month-first both fit only when no day
    is above 12, and either then keeps each day's rows together.
    """
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    example = next(text for text in texts if _DATE.fullmatch(text))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = [guess_datetime_format(example, dayfirst=first) for first in (False, True)]
    formats = ["ISO8601", *filter(None, guesses), "%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y"]
    readings = (pd.to_datetime(texts, format=each, errors="coerce", utc=True) for each in formats)
    best = max(readings, key=lambda reading: reading.notna().sum())
    return (best - pd.Timestamp(0, unit="s", tz="UTC")).total_seconds().to_numpy(np.float64)
