"""Numbers and names for people. A bound is rounded upward, so that it stays true in print."""

from decimal import ROUND_CEILING, ROUND_HALF_EVEN, Decimal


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
