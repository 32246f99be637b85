"""Counts and chances as text, from their logarithms where no float holds them."""

import math

from vicinal.base.wording import quantity
from vicinal.experiments.growth import Count

_MOST_DIGITS = 60
_MOST_PLAIN_EXPONENT = 6
_MOST_EXPONENT_WITH_DIGITS = 1e9
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def count_text(count: Count | int, most_digits: int = _MOST_DIGITS) -> str:
    """Write a count in full if it is short, and otherwise say that it is rounded."""
    if isinstance(count, int):
        count = Count(count, math.log10(count))
    is_short = count.value is not None and count.log10 < most_digits
    return f"{count.value:,}" if is_short else about(count.log10)


def labelings_text(n: int) -> str:
    return f"{2**n:,}" if n <= 20 else f"2^{n}"


def about(log10: float) -> str:
    if log10 > _MOST_EXPONENT_WITH_DIGITS:
        return f"about 10^{log10:,.12g}"
    return f"about {power_of_ten(log10, upward=False)}"


def power_of_ten(log10: float, upward: bool = True) -> str:
    """Write a number to four digits, or to those that its logarithm still tells."""
    if log10 == -math.inf:
        return "0"
    if abs(log10) < _MOST_PLAIN_EXPONENT:
        return quantity(10**log10, upward=upward)
    log10 += 4 * math.ulp(log10)
    if abs(log10) > _MOST_EXPONENT_WITH_DIGITS:
        return f"1e{math.ceil(log10):+}"
    exponent = math.floor(log10)
    scaled = 10 ** (log10 - exponent + 3)
    digits = (math.ceil(scaled) if upward else round(scaled)) / 1000
    return f"1e{exponent + 1:+}" if digits >= 10 else f"{digits:g}e{exponent:+}"


def power_label(power: float, _position: object = None) -> str:
    """Label a tick on an axis of logarithms."""
    if abs(power) > _MOST_EXPONENT_WITH_DIGITS:
        return f"10^{power:.3g}"
    if 0 <= power < 5:
        return f"{10**power:,.0f}"
    return f"10{str(round(power)).translate(_SUPERSCRIPTS)}"
