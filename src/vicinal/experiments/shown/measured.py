"""Estimates beside their bounds, in tables and on axes, for the nearest-neighbor experiments."""

import math
from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from vicinal.base.wording import quantity
from vicinal.experiments.trials import Counts, Measured
from vicinal.render.charts import MUTED, PALETTE, log_scale
from vicinal.render.lines import Line

MEASURED, BOUND, SHARP, OTHER = PALETTE[0], PALETTE[2], PALETTE[1], PALETTE[4]


def at_most(bound: float, ceiling: float = math.inf) -> str:
    """Round an upper bound up, though not for its last bits, and say if it is vacuous."""
    return quantity(float(f"{bound:.14g}"), upward=True) + " (vacuous)" * bool(bound >= ceiling)


def at_least(bound: float) -> str:
    return at_most(-bound).lstrip("-")


def estimates(measured: Measured) -> list[str]:
    """Write each mean down to the second digit of its standard error, but to at most 6 places."""
    cells = []
    for mean, error in zip(measured.mean, measured.standard_error, strict=True):
        if error <= 1e-12 * abs(mean):
            cells.append(f"{quantity(mean)} \N{PLUS-MINUS SIGN} 0")
            continue
        most = max(6, 1 - math.floor(math.log10(max(abs(mean), error))))
        places = min(most, max(0, 1 - math.floor(math.log10(error))))
        shown_error = max(error, 10.0**-places)
        cells.append(f"{mean:z.{places}f} \N{PLUS-MINUS SIGN} {shown_error:.{places}f}")
    return cells


def table(heading: str, steps: Iterable[int], columns: dict[str, list[str]]) -> list[Line]:
    """Give a line for each step, which stands where a line's heading does."""
    widths = [max(map(len, [name, *cells])) for name, cells in columns.items()]
    heads = [heading, *(f"{step:,} " for step in steps)]
    body = [list(columns), *zip(*columns.values(), strict=True)]
    return [
        (head, "   ".join(map(str.ljust, cells, widths)).rstrip())
        for head, cells in zip(heads, body, strict=True)
    ]


def draw_measured(axes: Axes, steps: Counts, measured: Measured, **looks: Any) -> None:
    """Draw the means, in a band of two standard errors each way."""
    looks = {"color": MEASURED, "marker": "o", "markersize": 4, "zorder": 3, **looks}
    axes.plot(steps, measured.mean, **looks)
    low, high = (measured.mean + side * measured.standard_error for side in (-2, 2))
    axes.fill_between(steps, low, high, color=looks["color"], alpha=0.2, linewidth=0)


def draw_level(axes: Axes, level: float | None, name: str, style: str = ":") -> None:
    if level is not None:
        axes.axhline(level, color=MUTED, linestyle=style, linewidth=1.2, label=name)


def shade_vacuous(axes: Axes, ceiling: float) -> None:
    low, high = axes.get_ylim()
    if high > ceiling:
        axes.axhspan(ceiling, high, color=MUTED, alpha=0.12, linewidth=0)
        axes.annotate(
            "vacuous", (0.98, 0.98), xycoords="axes fraction", ha="right", va="top", color=MUTED
        )
    axes.set_ylim(low, high)


def log_steps(axes: Axes, name: str) -> None:
    log_scale(axes)
    axes.set_xlabel(name)
    if axes.get_xlim()[1] > 10 * axes.get_xlim()[0]:
        axes.xaxis.set_minor_formatter(NullFormatter())


def legend_below(axes: Axes, columns: int = 1) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.17), borderaxespad=0, ncols=columns)
