"""Bias, variance and noise against k."""

import numpy as np
from matplotlib.axes import Axes

from vicinal.base.wording import counted, quantity
from vicinal.experiments.shown import measured
from vicinal.experiments.shown.exhibit import lines, plot
from vicinal.experiments.tradeoff import BiasVariance, Fits
from vicinal.experiments.trials import Measured
from vicinal.render.charts import INK, MUTED, PALETTE, Chart, chart, label
from vicinal.render.lines import Line

_MOST_LINES = 10


@lines.register
def _lines(record: BiasVariance) -> list[Line]:
    best = int(record.total.mean.argmin())
    shown = np.union1d(np.linspace(0, len(record.k) - 1, _MOST_LINES).round().astype(int), [best])
    parts = {
        "Squared bias": record.squared_bias,
        "Variance": record.variance,
        "Total": record.total,
    }
    columns = {
        name: measured.estimates(Measured(part.mean[shown], part.standard_error[shown]))
        for name, part in parts.items()
    }
    noise = "Estimate", f"The noise is {measured.estimates(record.noise)[0]} at every k."
    if record.loss == "squared error":
        noise = "Textbook", f"The noise is {quantity(record.noise.mean[0])} at every k."
    return [
        ("Source", f"{counted(record.rows, 'row')} from {record.distribution}."),
        (
            "Estimate",
            f"k-NN's mean {record.loss} = noise + squared bias + variance. Means of "
            f"{record.repeats:,} repeats, each tested on {counted(record.test_rows, 'row')}, with "
            "standard errors.",
        ),
        *measured.table("k", record.k[shown], columns),
        noise,
        ("Estimate", f"Of the values tried, k = {record.best_k:,} has the least total."),
    ]


@plot.register
def _plot(record: BiasVariance) -> Chart:
    with chart(9 if record.example else 6.4, 4.4) as figure:
        axes, *others = figure.subplots(1, 2 if record.example else 1, squeeze=False)[0]
        for name, part, color in (
            ("Total", record.total, INK),
            ("Squared bias", record.squared_bias, measured.BOUND),
            ("Variance", record.variance, measured.MEASURED),
            ("Noise", record.noise, MUTED),
        ):
            marker = "o" if len(record.k) <= _MOST_LINES else ""
            measured.draw_measured(axes, record.k, part, color=color, marker=marker, label=name)
        axes.plot(record.best_k, record.total.mean.min(), "o", color=INK)
        axes.set(title=f"The total is least at k = {record.best_k:,}", ylabel=f"Mean {record.loss}")
        axes.set_ylim(0, None)
        measured.log_steps(axes, "Neighbors k")
        measured.legend_below(axes, 2)
        if record.example:
            _draw_fits(others[0], record.example, record.best_k)
        title = f"k-NN on {counted(record.rows, 'row')} from {label(record.distribution, 160)}"
        figure.suptitle(title, wrap=True)
    return figure


def _draw_fits(axes: Axes, fits: Fits, best_k: int) -> None:
    axes.scatter(fits.training_x, fits.training_y, 8, MUTED, alpha=0.5, linewidths=0)
    axes.plot(fits.x, fits.truth, "--", color=INK, linewidth=1.2, label="True mean", zorder=3)
    for k, predictions in zip(fits.k, fits.predictions, strict=True):
        color = PALETTE[0 if k < best_k else 1 if k == best_k else 2]
        width = 0.7 if k < best_k else 2
        axes.plot(fits.x, predictions, color=color, linewidth=width, label=f"k = {k:,}")
    axes.set(title="Fits to one training set", xlabel="x", ylabel="Target")
    measured.legend_below(axes, 2)
