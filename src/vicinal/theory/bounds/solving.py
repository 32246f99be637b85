"""What it takes to solve a bound for each of its quantities, and to err on the safe side.

Margins and probabilities are rounded up to the next float. They then stay true, and the sample
size for the margin of n rows is n itself.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from contextlib import AbstractContextManager
from decimal import Context, Decimal, localcontext

from vicinal.base.checks import MOST_ROWS, whole
from vicinal.base.errors import InputError

# A fit asks for one bound for each class, and many classes have the same few rows and mistakes.
CACHED_BOUNDS = 1 << 14


def checked_row_count(n: object, fewest: int = 1) -> int:
    """There is no upper limit, because the 1-NN theorems ask for astronomically many rows."""
    return whole("n", n, fewest, math.inf)


def checked_sample_size(n: int | None, most: int = MOST_ROWS) -> int:
    """Refuse a sample size that is above `most`, or that a search did not find."""
    if n is None or n > most:
        raise InputError(
            f"That takes more than {most:,} rows, the most that are counted. Allow a wider margin."
        )
    return n


def least_that_works(works: Callable[[int], bool], most: int) -> int | None:
    """Find the least n from 1 to `most` that works, given that every larger n works too."""
    low, high = 0, 1
    while not works(high):
        if high == most:
            return None
        low, high = high, min(2 * high, most)
    return bisect_left(range(high), True, low + 1, key=works)


def high_precision(digits: int = 60) -> AbstractContextManager[Context]:
    """Work in decimals, whatever precision and traps the caller has set."""
    return localcontext(Context(prec=digits))


def log_count(count: int) -> Decimal:
    """Take the logarithm from the leading bits, since converting a million digits is slow."""
    dropped = max(0, count.bit_length() - 256)
    return Decimal(count >> dropped).ln() + (dropped and dropped * Decimal(2).ln())


def rounded_up(value: Decimal) -> float:
    nearest = float(value)
    return nearest if Decimal.from_float(nearest) >= value else math.nextafter(nearest, math.inf)


def as_probability(logarithm: Decimal, log: bool) -> float:
    """Give the logarithm as it is, or a bound of at most 1 that never underflows to 0."""
    if log:
        return rounded_up(logarithm)
    with high_precision():
        return max(rounded_up(min(logarithm, Decimal(0)).exp()), math.ulp(0))
