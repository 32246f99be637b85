"""Arguments as plain Python numbers, or a message that says what is wrong with them."""

import math
import reprlib
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from vicinal.base.errors import InputError

MOST_ROWS = 10**18


def whole(name: str, value: object, fewest: int = 1, most: float = MOST_ROWS) -> int:
    """Give a count as a Python integer, which cannot overflow. 1e9 is a count; True is not."""
    plain = _plain(value)
    if not isinstance(plain, bool) and (
        isinstance(plain, (int, Integral)) or _real(plain).is_integer()
    ):
        if fewest <= plain <= most:
            return int(plain)
        if plain > most:
            raise _refusal(name, f"be a whole number from {fewest} to {_shown(most)}", plain)
    raise _refusal(name, f"be a whole number from {fewest} up", plain)


def checked_seed(seed: object) -> int:
    return whole("The seed", seed, 0, math.inf)


def number(name: str, value: object, least: float = 0, most: float = math.inf) -> float:
    real = _real(value)
    if least <= real <= most and real < math.inf:
        return real
    span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
    raise _refusal(name, f"be a finite number {span}", value, is_share=most <= 1)


def check_share(name: str, value: object) -> float:
    return number(name, value, 0, 1)


def check_probability(name: str, value: object) -> float:
    if 0 < (real := _real(value)) < 1:
        return real
    raise _refusal(name, "lie strictly between 0 and 1", value, is_share=True)


def check_margin(value: object) -> float:
    if 0 < (real := _real(value)) < math.inf:
        return real
    raise _refusal("epsilon", "be a finite number above 0", value)


def _plain(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _real(value: object) -> float:
    """Give NaN, which fails every comparison, for what no float can hold."""
    plain = _plain(value)
    if isinstance(plain, bool) or not isinstance(plain, Real):
        return math.nan
    try:
        return float(plain)
    except OverflowError:
        return math.nan


def _refusal(name: str, rule: str, value: object, is_share: bool = False) -> InputError:
    advice, real = "", _real(value)
    if isinstance(_plain(value), list | tuple | range | np.ndarray):
        advice = " Give one number at a time."
    elif is_share and 1 < real < 100:
        advice = f" For {real:g}%, give {real / 100:g}."
    return InputError(f"{name} must {rule}, not {_shown(_plain(value))}.{advice}")


def _shown(value: object) -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}" if abs(value) < 10**30 else f"{Decimal(value):.3e}"
    return reprlib.repr(value)


def check_unmasked(**arguments: Any) -> None:
    """Refuse masked values, since scikit-learn's checks drop the mask and keep what it hid."""
    for name, values in arguments.items():
        parts = values if isinstance(values, list | tuple) else [values]
        if any(isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part) for part in parts):
            raise InputError(f"{name} has masked values. Fill them in, or drop those rows.")
