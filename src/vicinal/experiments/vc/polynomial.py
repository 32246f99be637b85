"""N^d exp(-N): however high its degree, a polynomial loses to an exponential."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.base.checks import MOST_ROWS, check_probability, whole
from vicinal.base.errors import InputError
from vicinal.experiments.wording import power_of_ten, text_lines
from vicinal.render.text import Line
from vicinal.theory.bounds.solving import checked_sample_size, least_that_works

MOST_DEGREE, MOST_CURVES = 10**6, 30
_POINTS = 400


@dataclass(frozen=True)
class PolynomialDecay:
    """The result of `polynomial_decay`, with one entry for each of the `degrees` d.

    `log10_peaks` are the logarithms of the highest values, at N = d. From its N in `crossings` on,
    a curve is at most `delta`. `log10_values` has a column for each N in `sizes`.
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
    """Follow N^d exp(-N) over its peak until it stays below `delta`, for up to 30 `degrees` d.

    The curve has the shape of the VC bound, but not its constants.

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
        degrees=tuple(powers),
        delta=delta,
        log10_peaks=tuple(d * (math.log(d) - 1) / math.log(10) for d in powers),
        crossings=crossings,
        sizes=sizes,
        log10_values=(np.outer(powers, np.log(sizes)) - sizes) / math.log(10),
    )


def _crossing(d: int, delta: float) -> int:
    def stays_small(n: int) -> bool:
        highest = max(n, d)  # The curve rises until N = d.
        return d * math.log(highest) - highest <= math.log(delta)

    return checked_sample_size(least_that_works(stays_small, MOST_ROWS))


@text_lines.register
def _lines(record: PolynomialDecay) -> Iterator[Line]:
    yield (
        "Textbook",
        "N^d exp(-N) has the shape of the VC bound, without its constants. It peaks at N = d, and "
        "then the exponential wins, whatever d is.",
    )
    for d, peak, n in zip(record.degrees, record.log10_peaks, record.crossings, strict=True):
        top = power_of_ten(peak)
        yield f"d = {d} ", f"Peaks at {top}, and is at most {record.delta} from N = {n:,} on."
