"""N^d exp(-N): however high its degree, a polynomial loses to an exponential."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.base.checks import MOST_ROWS, check_probability, whole
from vicinal.base.errors import InputError
from vicinal.theory.solving import least, within_limit

MOST_DEGREE, MOST_CURVES = 10**6, 30
_POINTS = 400


@dataclass(frozen=True)
class PolynomialDecay:
    """Curves of the textbook formula N^d exp(-N), which has the VC bound's shape but not its scale.

    Attributes
    ----------
    degrees : tuple of int
    delta : float
    log10_peaks : tuple of float
        The logarithm of each curve's highest value, which is at N = d.
    crossings : tuple of int
        The least N from which on each curve is at most `delta`.
    sizes : ndarray
        Values of N.
    log10_values : ndarray
        One row for each degree, with one logarithm for each size.
    """

    degrees: tuple[int, ...]
    delta: float
    log10_peaks: tuple[float, ...]
    crossings: tuple[int, ...]
    sizes: NDArray[np.int64]
    log10_values: NDArray[np.float64]


def polynomial_decay(
    degrees: Iterable[int] = (5, 10, 15, 20, 25, 30), *, delta: float = 0.05
) -> PolynomialDecay:
    """Follow N^d exp(-N) over its peak, until it is small for good.

    Parameters
    ----------
    degrees : iterable of int, default=(5, 10, 15, 20, 25, 30)
    delta : float, default=0.05
        What counts as small.

    Returns
    -------
    PolynomialDecay

    Examples
    --------
    >>> polynomial_decay([5, 30]).crossings
    (18, 155)
    """
    given = degrees if isinstance(degrees, Iterable) else [degrees]
    powers = sorted({whole("A degree", each, 1, MOST_DEGREE) for each in given})
    if not 1 <= len(powers) <= MOST_CURVES:
        raise InputError(f"Give from 1 to {MOST_CURVES} degrees, not {len(powers):,}.")
    delta = check_probability("delta", delta)
    crossings = tuple(_crossing(d, delta) for d in powers)
    sizes = np.union1d(np.linspace(1, 1.2 * crossings[-1] + 1, _POINTS).astype(np.int64), powers)
    return PolynomialDecay(
        tuple(powers),
        delta,
        tuple(d * (math.log(d) - 1) / math.log(10) for d in powers),
        crossings,
        sizes,
        (np.outer(powers, np.log(sizes)) - sizes) / math.log(10),
    )


def _crossing(d: int, delta: float) -> int:
    def stays_small(n: int) -> bool:
        highest = max(n, d)  # The curve rises until N = d.
        return d * math.log(highest) - highest <= math.log(delta)

    return within_limit(least(stays_small, MOST_ROWS))
