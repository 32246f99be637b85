"""Reading the arguments of the nearest-neighbor theorems as plain Python numbers."""

import math
import sys
from numbers import Real
from typing import Any

import numpy as np

from vicinal.base.errors import InputError
from vicinal.theory.solving import whole

_MOST_DIMENSIONS = 10**9


def checked_dimension(dimension: object) -> int:
    return whole("dimension", dimension, most=_MOST_DIMENSIONS)


def checked_rows(n: object, fewest: int = 1) -> int:
    """There is no most, because these theorems themselves ask for astronomically many."""
    return whole("n", n, fewest, math.inf)


def number(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    plain: Any = value.item() if isinstance(value, np.generic) else value
    is_real = isinstance(plain, Real) and not isinstance(plain, bool)
    if is_real and least <= plain <= min(most, sys.float_info.max):
        return float(plain)
    span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
    raise InputError(f"{name} must be a finite number {span}, not {plain!r}.")
