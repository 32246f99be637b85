"""The function with which each plot registers, and the marks that several plots share."""

from functools import singledispatch
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from vicinal.base.arrays import Integers
from vicinal.base.errors import InputError
from vicinal.experiments.trials import Measured
from vicinal.render.charts import MUTED, PALETTE, Chart, log_scale

MEASURED, BOUND, SHARP, OTHER = PALETTE[0], PALETTE[2], PALETTE[1], PALETTE[4]
HIGHEST_RISK_SHOWN = 1.15


@singledispatch
def draw(record: object, _figure: Chart) -> None:
    """Draw a result on an empty figure. Each kind of result registers its own plot."""
    raise InputError(f"{type(record).__name__} has no plot. Give the result of an experiment.")


def draw_measured(axes: Axes, steps: Integers, measured: Measured, **style: Any) -> None:
    """Draw the means, in a band of two standard errors each way."""
    style = {"color": MEASURED, "marker": "o", "markersize": 4, "zorder": 3, **style}
    axes.plot(steps, measured.mean, **style)
    low, high = (measured.mean + side * measured.standard_error for side in (-2, 2))
    axes.fill_between(steps, low, high, color=style["color"], alpha=0.2, linewidth=0)


def draw_risk(
    axes: Axes, steps: Integers, name: str, risk: Measured, limit: float | None, bayes_error: float
) -> None:
    """Draw 1-NN's risk above its limit and the Bayes error. Any bounds must be drawn already."""
    draw_measured(axes, steps, risk, label="Measured")
    draw_level(axes, limit, "Limit with unlimited rows", "--")
    draw_level(axes, bayes_error, "Bayes error R*")
    axes.set(title="Risk of 1-NN", ylabel="Probability of a wrong label")
    axes.set_ylim(0, min(HIGHEST_RISK_SHOWN, 1.03 * axes.get_ylim()[1]))
    shade_vacuous(axes, 1)
    log_steps(axes, name)
    legend_below(axes)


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


def legend_below(axes: Axes, **style: Any) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.17), borderaxespad=0, **style)
