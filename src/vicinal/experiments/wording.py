"""Results as text and JSON, and counts and bounds that may be beyond the range of floats."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from vicinal.base.errors import InputError
from vicinal.base.wording import quantity
from vicinal.render.export import as_data
from vicinal.render.text import Line

# Python prints no integer of over 4,300 digits.
COUNTED_DIGITS = 4000
_MOST_DIGITS = 60
_MOST_PLAIN_EXPONENT = 6
_MOST_EXPONENT_WITH_DIGITS = 1e9
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@singledispatch
def text_lines(record: object, *_options: Any) -> Iterable[Line]:
    """Give the headed lines that `describe` lays out. Each kind of result registers its own."""
    raise InputError(f"{type(record).__name__} has no text. Give the result of an experiment.")


@singledispatch
def json_data(record: object) -> dict[str, Any]:
    return as_data(record)


@dataclass(frozen=True)
class Count:
    """A count's base-10 logarithm `log10`, and its exact `value` if that has under 4,000 digits."""

    value: int | None
    log10: float

    @classmethod
    def of(cls, log: float, exact: Callable[[], int]) -> "Count":
        log10 = log / math.log(10)
        return cls(exact() if log10 < COUNTED_DIGITS else None, log10)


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
    """Write a number to four digits, or to its exponent if the logarithm is too coarse for more."""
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


def at_most(bound: float, ceiling: float = math.inf) -> str:
    """Write an upper bound rounded up, ignoring float noise. From `ceiling` up it is vacuous."""
    return quantity(float(f"{bound:.14g}"), upward=True) + " (vacuous)" * bool(bound >= ceiling)


def at_least(bound: float) -> str:
    """Write a lower bound rounded down."""
    return at_most(-bound).lstrip("-")


def table(heading: str, steps: Iterable[int], columns: dict[str, list[str]]) -> list[Line]:
    """Give a line for each step, with the step as its heading."""
    widths = [max(map(len, [name, *cells])) for name, cells in columns.items()]
    heads = [heading, *(f"{step:,} " for step in steps)]
    body = [list(columns), *zip(*columns.values(), strict=True)]
    return [
        (head, "   ".join(map(str.ljust, cells, widths)).rstrip())
        for head, cells in zip(heads, body, strict=True)
    ]
