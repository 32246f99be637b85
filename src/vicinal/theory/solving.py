"""What it takes to solve a bound for each of its quantities, and to err on the safe side.

Margins and probabilities are rounded up to the next float. They then stay true, and the sample
size for the margin of n rows is n itself.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from decimal import Context, Decimal, localcontext
from numbers import Integral, Real

from vicinal.base.errors import InputError

MOST_ROWS = 10**18


def precisely(digits: int = 60) -> AbstractContextManager[Context]:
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
    with precisely():
        return max(rounded_up(min(logarithm, Decimal(0)).exp()), math.ulp(0))


def least(works: Callable[[int], bool], most: int) -> int | None:
    """Find the least of 1 to `most` that works, given that all above it work too."""
    low, high = 0, 1
    while not works(high):
        if high == most:
            return None
        low, high = high, min(2 * high, most)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if works(middle) else (middle, high)
    return high


def within_limit(n: int | None, most: int = MOST_ROWS) -> int:
    if n is None or n > most:
        raise InputError(
            f"That takes more than {most:,} rows, the most that are counted. Allow a wider margin."
        )
    return n


def whole(name: str, value: object, fewest: int = 1, most: float = MOST_ROWS) -> int:
    """Give a count as a Python integer, which cannot overflow. 1e9 is a count too."""
    if not isinstance(value, bool) and (isinstance(value, Integral) or _real(value).is_integer()):
        count = int(value)  # type: ignore[call-overload]
        if fewest <= count <= most:
            return count
    allowed = f"from {fewest} up" if most == math.inf else f"from {fewest} to {most:,}"
    raise InputError(f"{name} must be a whole number {allowed}, not {_shown(value)}.")


def check_probability(name: str, value: object) -> float:
    if not 0 < _real(value) < 1:
        raise InputError(
            f"{name} must lie strictly between 0 and 1, not {_shown(value)}. For 5%, give 0.05."
        )
    return _real(value)


def check_share(name: str, value: object) -> float:
    if not 0 <= _real(value) <= 1:
        raise InputError(
            f"{name} must lie between 0 and 1, not {_shown(value)}. For 5%, give 0.05."
        )
    return _real(value)


def check_margin(value: object) -> float:
    if not 0 < _real(value) < math.inf:
        raise InputError(f"epsilon must be a finite number above 0, not {_shown(value)}.")
    return _real(value)


def _real(value: object) -> float:
    """Give NaN, which fails every comparison, for what no float can hold."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return math.nan
    try:
        return float(value)
    except OverflowError:
        return math.nan


def _shown(value: object) -> str:
    if isinstance(value, int) and abs(value) > 10**30:
        return f"{Decimal(value):.3e}"
    return str(value) if isinstance(value, Real) else repr(value)
