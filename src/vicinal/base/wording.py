"""Numbers, lists and options as messages give them. A bound is rounded upward, to stay true."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import ROUND_CEILING, ROUND_HALF_EVEN, Decimal
from typing import SupportsIndex

Spelling = Callable[[str, object], str]


def _as_argument(name: str, value: object) -> str:
    return f"`{name}`" if value is ... else f"`{name}={value!r}`"


_spellings: list[Spelling] = [_as_argument]


def option(name: str, value: object = ...) -> str:
    """Spell an option, given by its Python name and value, as the user would type it."""
    return _spellings[-1](name, value)


@contextmanager
def options_spelled(spelling: Spelling) -> Iterator[None]:
    """Let an interface spell options its own way, in every thread."""
    _spellings.append(spelling)
    try:
        yield
    finally:
        _spellings.pop()


def listing(items: Sequence[object], most: int = 5) -> str:
    """Quote the first few items for a message."""
    shown = ", ".join(repr(str(item)[:60]) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def numbered(unit: str, numbers: Sequence[int], most_runs: int = 20) -> str:
    """List rising line numbers, as in "lines 3, 8-12"."""
    import numpy as np  # not at the top, so that --help is instant

    runs = np.split(np.asarray(numbers), np.flatnonzero(np.diff(numbers) > 1)[:most_runs] + 1)
    shown = ", ".join(
        f"{run[0]}-{run[-1]}" if run[1:].size else f"{run[0]}" for run in runs[:most_runs]
    )
    rest = f" and {len(runs[-1]):,} more" if len(runs) > most_runs else ""
    return f"{unit}{'s' if len(numbers) > 1 else ''} {shown}{rest}"


def counted(count: SupportsIndex, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float, *, upward: bool = False) -> str:
    """Write a share to a tenth of a percent, or to two digits where that is finer."""
    value = Decimal(repr(float(share))) * 100
    place = min(-1, value.adjusted() - 1) if value else -1
    return f"{_rounded(value, place, upward):f}%"


def exact_percent(share: float) -> str:
    """Write a share that was chosen, not measured, such as a confidence of 0.975."""
    return f"{(Decimal(repr(float(share))) * 100).normalize():f}%"


def quantity(amount: float, *, upward: bool = False) -> str:
    """Write an amount to four significant digits."""
    value = Decimal(repr(float(amount)))
    if not value.is_finite():
        return str(amount)
    rounded = _rounded(value, value.adjusted() - 3, upward).normalize()
    return f"{rounded:,f}" if -6 <= rounded.adjusted() < 15 else f"{rounded:e}"


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def shortened(name: object, longest: int = 200) -> str:
    """Make a label printable, and cut off one that is a whole document."""
    shown = printable(str(name)[: longest + 1])
    return shown if len(shown) <= longest else f"{shown[: longest - 1]}\N{HORIZONTAL ELLIPSIS}"


def _rounded(value: Decimal, place: int, upward: bool) -> Decimal:
    return value.quantize(Decimal(1).scaleb(place), ROUND_CEILING if upward else ROUND_HALF_EVEN)
