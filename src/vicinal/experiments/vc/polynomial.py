"""N^d exp(-N): however high its degree, a polynomial loses to an exponential."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from vicinal.base.checks import MOST_ROWS, check_probability, whole
from vicinal.base.errors import InputError
from vicinal.experiments.display import plot, text_lines
from vicinal.experiments.magnitudes import power_label, power_of_ten
from vicinal.render.text import Line
from vicinal.theory.bounds.solving import checked_sample_size, least_that_works

if TYPE_CHECKING:
    from vicinal.render.charts import Chart


MOST_DEGREE, MOST_CURVES = 10**6, 30
_POINTS = 400
_CURVES_PER_COLUMN = 15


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

    return checked_sample_size(least_that_works(stays_small, MOST_ROWS))


@text_lines.register
def _lines(record: PolynomialDecay) -> list[Line]:
    rows = zip(record.degrees, record.log10_peaks, record.crossings, strict=True)
    return [
        (
            "Textbook",
            "N^d exp(-N) has the shape of the VC bound, without its constants. It peaks at N = d, "
            "and then the exponential wins, whatever d is.",
        ),
        *(
            (
                f"d = {d} ",
                f"Peaks at {power_of_ten(peak)}. At most {record.delta} from N = {n:,} on.",
            )
            for d, peak, n in rows
        ),
    ]


@plot.register(PolynomialDecay)
def _plot(record: PolynomialDecay) -> "Chart":
    from matplotlib import colormaps
    from matplotlib.ticker import MaxNLocator

    from vicinal.render.charts import MUTED, SEQUENTIAL, chart

    small, top = math.log10(record.delta), max(*record.log10_peaks, 1)
    colors = colormaps[SEQUENTIAL](np.linspace(0, 0.85, len(record.degrees)))
    with chart() as figure:
        axes = figure.subplots()
        for d, values, color in zip(record.degrees, record.log10_values, colors, strict=True):
            axes.plot(record.sizes, values, color=color, label=f"d = {d:,}")
        axes.axhline(small, color=MUTED, ls=":", label=f"δ = {record.delta}")
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(power_label)
        room = (top - small) / 20
        axes.set(
            title="The exponential beats every polynomial in the end",
            xlabel="N",
            ylabel="Nᵈ exp(\N{MINUS SIGN}N)",
            xlim=(0, record.sizes[-1]),
            ylim=(small - 3 * room, top + room),
        )
        axes.legend(loc="upper right", ncols=math.ceil(len(colors) / _CURVES_PER_COLUMN))
    return figure
