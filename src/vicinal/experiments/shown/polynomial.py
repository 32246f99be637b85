"""N^d exp(-N) in words and as a plot."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

from vicinal.experiments.polynomial import PolynomialDecay
from vicinal.experiments.shown.exhibit import lines, plot
from vicinal.experiments.shown.magnitudes import power_label, power_of_ten
from vicinal.render.charts import MUTED, SEQUENTIAL, Chart, chart
from vicinal.render.lines import Line

_CURVES_PER_COLUMN = 15


@lines.register
def _lines(result: PolynomialDecay) -> list[Line]:
    rows = zip(result.degrees, result.log10_peaks, result.crossings, strict=True)
    return [
        (
            "Textbook",
            "N^d exp(-N) has the shape of the VC bound, without its constants. It peaks at N = d, "
            "and then the exponential wins, whatever d is.",
        ),
        *(
            (
                f"d = {d} ",
                f"Peaks at {power_of_ten(peak)}. At most {result.delta} from N = {n:,} on.",
            )
            for d, peak, n in rows
        ),
    ]


@plot.register
def _plot(result: PolynomialDecay) -> Chart:
    small, top = math.log10(result.delta), max(*result.log10_peaks, 1)
    colors = colormaps[SEQUENTIAL](np.linspace(0, 0.85, len(result.degrees)))
    with chart() as figure:
        axes = figure.subplots()
        for d, values, color in zip(result.degrees, result.log10_values, colors, strict=True):
            axes.plot(result.sizes, values, color=color, label=f"d = {d:,}")
        axes.axhline(small, color=MUTED, ls=":", label=f"δ = {result.delta}")
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(power_label)
        room = (top - small) / 20
        axes.set(
            title="The exponential beats every polynomial in the end",
            xlabel="N",
            ylabel="Nᵈ exp(\N{MINUS SIGN}N)",
            xlim=(0, result.sizes[-1]),
            ylim=(small - 3 * room, top + room),
        )
        axes.legend(loc="upper right", ncols=math.ceil(len(colors) / _CURVES_PER_COLUMN))
    return figure
