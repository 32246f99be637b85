"""Charts of a regression's errors. Each has the prediction, and never the truth, across."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from vicinal.base.wording import quantity
from vicinal.findings.residuals.caps import Cap
from vicinal.findings.residuals.measure import Errors
from vicinal.render.charts import HEIGHT, INK, MUTED, PALETTE, WIDTH, Chart, chart, dots
from vicinal.render.text import short

_BOUND = "Guaranteed bound"


def against_truth(errors: Errors, caps: tuple[Cap, ...], target: str, with_rows: bool) -> Chart:
    middles = np.array([band.predicted for band in errors.bands])
    ends = [errors.bands[0].lowest, errors.bands[-1].highest] if with_rows else middles[[0, -1]]
    name = short(target, 26)
    with chart(WIDTH, HEIGHT + 0.3) as figure:
        axes = figure.subplots()
        if with_rows:
            dots(axes, errors.predicted, errors.true, len(errors.true), color=PALETTE[0], alpha=0.6)
        else:
            # Means alone would fill the chart, and make chance look like bias.
            below, above = middles + np.array([(band.below, band.above) for band in errors.bands]).T
            axes.vlines(middles, below, above, PALETTE[0], label="90% of errors")
        axes.plot(ends, ends, color=INK, linewidth=1, label="Perfect")
        means = middles + [band.mean for band in errors.bands]
        axes.plot(middles, means, "o-", color=PALETTE[2], markersize=4, label="Mean true value")
        for cap in caps:
            axes.axhline(cap.value, color=MUTED, linestyle=":", label=f"{cap.side.title()} value")
        axes.set(xlabel=f"Predicted {name}", ylabel=f"True {name}")
        _finish(axes)
    return figure


def against_prediction(errors: Errors, bound: float | None, target: str, with_rows: bool) -> Chart:
    middles, means, below, above = np.array(
        [(band.predicted, band.mean, band.below, band.above) for band in errors.bands]
    ).T
    with chart(WIDTH, HEIGHT + 0.3) as figure:
        axes = figure.subplots()
        if with_rows:
            residuals = errors.true - errors.predicted
            dots(axes, errors.predicted, residuals, len(residuals), color=PALETTE[0], alpha=0.6)
        axes.axhline(0, color=INK, linewidth=1)
        axes.plot(middles, means, "o", color=PALETTE[2], markersize=4, label="Mean")
        axes.vlines(middles, below, above, PALETTE[2], label="Middle 90%")
        if bound is not None:
            axes.axhline(bound, color=INK, linestyle="--", linewidth=1, label=_BOUND)
            axes.axhline(-bound, color=INK, linestyle="--", linewidth=1)
        axes.set(xlabel=f"Predicted {short(target, 26)}", ylabel="True less predicted")
        _finish(axes)
    return figure


def histogram(errors: Errors, bound: float | None) -> Chart:
    with chart(WIDTH, HEIGHT - 0.4) as figure:
        axes = figure.subplots()
        axes.stairs(errors.counts, errors.edges, fill=True, color=PALETTE[0])
        if bound is not None:
            axes.axvline(bound, color=INK, linestyle="--", linewidth=1, label=_BOUND)
            axes.axvline(-bound, color=INK, linestyle="--", linewidth=1)
        axes.set(xlabel="True less predicted", ylabel="Test rows")
        _finish(axes)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def _finish(axes: Axes) -> None:
    axes.locator_params(nbins=5, steps=[1, 2, 2.5, 5, 10])
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        # Thousands read better with commas, as long as four digits tell the ticks apart.
        if 1e4 <= max(-low, high) < min(1e8, 20 * (high - low)):
            axis.set_major_formatter(lambda value, _: quantity(value))
    if names := axes.get_legend_handles_labels()[1]:
        columns = 2 if len(names) > 3 else 3
        axes.figure.legend(loc="outside lower center", ncols=columns, columnspacing=1.2)
