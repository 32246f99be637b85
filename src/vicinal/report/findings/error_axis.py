"""An axis for a model's error, whatever its metric and however large its unit."""

import math

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from vicinal.report.findings.marks import METRICS, capital

_PLAIN_POWERS = range(-4, 9)


def error_axis(axes: Axes, metric: str, largest: float, along: str = "y") -> float:
    """Run an axis from 0 to past `largest`, and give the unit by which to divide errors."""
    name, power = capital(METRICS[metric]), 0
    axis = axes.yaxis if along == "y" else axes.xaxis
    if metric == "rmse":
        power = max(-300, math.floor(math.log10(largest or 1)))
        power *= power not in _PLAIN_POWERS
        axis.set_major_formatter("{x:,.10g}")
    else:
        axis.set_major_formatter(PercentFormatter(1))
    unit = 10.0**power
    axis.set_label_text(f"{name} / 1e{power}" if power else name)
    axes.set(**{f"{along}lim": (0, largest / unit * 1.08 or 0.01)})
    return unit
