"""The plots of growth functions and generalization bounds."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from vicinal.base.wording import exact_percent, percent
from vicinal.experiments.plots import marks
from vicinal.experiments.plots.marks import BOUND, MEASURED, draw
from vicinal.experiments.vc.coins import CoinFlips
from vicinal.experiments.vc.growth import GrowthCurve, GrowthCurves, capacity_text
from vicinal.experiments.vc.polynomial import PolynomialDecay
from vicinal.experiments.vc.vc_gap import VCGap
from vicinal.experiments.vc.vc_model import VCModel
from vicinal.experiments.wording import power_label
from vicinal.render.charts import INK, MUTED, PALETTE, SEQUENTIAL, Chart, label, log_scale

_CURVES_PER_COLUMN = 15


@draw.register
def _growth(record: GrowthCurves, figure: Chart) -> None:
    count = len(record.classes)
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure.set_size_inches(max(6.4, 3.2 * columns), 1.3 + 2.7 * rows)
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes, curve in zip(panels, record.classes, strict=False):
        _draw_growth(axes, record, curve)
    for axes in panels[count:]:
        axes.remove()
    keys = {line.get_label(): line for axes in panels[:count] for line in axes.lines}
    figure.legend(keys.values(), map(str, keys), loc="outside lower center", ncols=len(keys))
    figure.suptitle("With a break point, the growth function is bounded by a polynomial")
    for axes in panels[:count:columns]:
        axes.set_ylabel("Dichotomies")


def _draw_growth(axes: Axes, record: GrowthCurves, curve: GrowthCurve) -> None:
    sizes = list(map(float, record.sizes))
    heights = [count.log10 for count in record.labelings]
    axes.plot(sizes, heights, "--", color=MUTED, label="2ᴺ")
    top = heights[-1]
    if curve.sauer:
        bound = [count.log10 for count in curve.sauer]
        axes.plot(sizes, bound, color=PALETTE[1], linewidth=2.5, label="Sauer's bound")
        top = min(top, max(4, 1.6 * bound[-1]))
    for exact, fill, name in ((True, PALETTE[0], "m(N)"), (False, "white", "bound on m(N)")):
        shown = [i for i, each in enumerate(curve.exact) if each == exact]
        if shown:
            xs, ys = [sizes[i] for i in shown], [curve.growth[i].log10 for i in shown]
            axes.plot(xs, ys, "o", color=PALETTE[0], mfc=fill, markersize=4, label=name)
    if curve.break_point and curve.break_point <= sizes[-1]:
        axes.axvline(float(curve.break_point), ls=":", color=PALETTE[2], label="break point")
    if len(sizes) < sizes[-1]:
        log_scale(axes)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(power_label)
    axes.set(xlabel="Points, N", ylim=(0, max(1, top * 1.05)))
    axes.set_title(f"{label(curve.name, 38)}\n{capacity_text(curve)}", fontsize=9.5)


@draw.register
def _coins(record: CoinFlips, figure: Chart) -> None:
    coins, margins = f"{record.coins:,}", record.margins
    axes = figure.subplots()
    for shares, coin, bounds, bound, color in (
        (record.first_shares, "First coin", record.single_bounds, "Hoeffding", MEASURED),
        (record.best_shares, f"Best of {coins}", record.union_bounds, "Union bound", BOUND),
    ):
        seen = shares > 0
        axes.plot(margins[seen], shares[seen], "o", c=color, ms=4, label=f"{coin}, observed")
        axes.plot(margins, bounds, color=color, label=bound)
    marks.draw_level(axes, record.delta, f"δ = {record.delta}")
    axes.set_ylim(min(0.5 / record.repeats, record.delta / 2), 1.5)
    log_scale(axes, "y")
    axes.set(
        title=f"Hoeffding, one coin, and the best of {coins} (N = {record.flips:,} flips)",
        xlabel="Margin ε between the share of heads and 1/2",
        ylabel="Probability of a gap above ε",
        xlim=(0, None),
    )
    figure.legend(loc="outside lower center", ncols=3)


@draw.register
def _polynomial(record: PolynomialDecay, figure: Chart) -> None:
    small, top = math.log10(record.delta), max(*record.log10_peaks, 1)
    colors = colormaps[SEQUENTIAL](np.linspace(0, 0.85, len(record.degrees)))
    axes = figure.subplots()
    for d, values, color in zip(record.degrees, record.log10_values, colors, strict=True):
        axes.plot(record.sizes, values, color=color, label=f"d = {d:,}")
    marks.draw_level(axes, small, f"δ = {record.delta}")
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


@draw.register
def _vc_gap(record: VCGap, figure: Chart) -> None:
    curves = (
        (record.worst_to_second, "Worst in the class, to a second sample", PALETTE[2], "o--"),
        (record.worst_to_truth, "Worst in the class, to the true error", PALETTE[2], "o-"),
        (record.learned_to_second, "Learned, to a second sample", PALETTE[0], "o--"),
        (record.learned_to_truth, "Learned, to the true error", PALETTE[0], "o-"),
    )
    figure.set_size_inches(6.4, 4.6)
    axes = figure.subplots()
    name = f"VC margin at δ = {record.delta}"
    axes.plot(record.sizes, record.margins, "o-", color=INK, ms=3, lw=2, label=name)
    for gaps, name, color, style in curves:
        axes.plot(record.sizes, gaps.mean, style, color=color, ms=3, label=name)
    log_scale(axes, "xy")
    axes.set_ylim(top=1.5 * max(1, record.margins.max()))
    marks.shade_vacuous(axes, 1)
    axes.set(
        title=f"The VC margin and the gaps observed: {record.hypothesis_class}",
        xlabel="Rows N",
        ylabel=f"Gap from the sample error (mean of {record.repeats:,} trials)",
    )
    axes.xaxis.set_major_formatter("{x:,.0f}")
    figure.legend(loc="outside lower center", ncols=2)


@draw.register
def _vc_model(record: VCModel, figure: Chart) -> None:
    holdout, training, guess = record.holdout, record.training, record.holdout.guess_error
    names = (
        f"VC bound\n{training.rows:,} training rows",
        f"Hold-out bound\n{holdout.rows:,} test rows",
    )
    errors, bounds = (training.error, holdout.error), (record.vc_bound, holdout.guarantee.bound)
    reasons = "no bound: the rows are not independent", "no bound: too few test rows"
    reaches = [min(1, bound or 0) for bound in bounds]
    widest = max(guess, *errors, *reaches)
    figure.set_size_inches(6.4, 2.9)
    axes = figure.subplots()
    axes.barh(names, reaches, 0.5, color=PALETTE[0], alpha=0.3, label="Up to the bound")
    axes.barh(names, errors, 0.5, color=PALETTE[0], label="Observed error")
    for y, (error, bound, reason) in enumerate(zip(errors, bounds, reasons, strict=True)):
        text = reason if bound is None else f"at most {percent(bound, upward=True)}"
        text += ": vacuous" if y == 0 and bound is not None and record.vacuous else ""
        text = f" {percent(error)} wrong, {text}"
        axes.text(0, y - 0.29, text, va="bottom", backgroundcolor="white", zorder=0.9)
    name = "Guessing the most frequent class"
    axes.vlines([guess] * 2, [-0.27, 0.73], [0.27, 1.27], MUTED, ":", label=name)
    axes.set(xlim=(0, min(1, 1.1 * widest) or 1), ylim=(1.4, -0.6), xlabel="Error")
    axes.xaxis.set_major_formatter(lambda x, _: f"{round(100 * x, 4):g}%")
    axes.grid(False, axis="y")
    figure.suptitle(
        f"A linear classifier for '{label(record.target, 16)}': VC dimension "
        f"{record.vc_dimension:,}, {exact_percent(record.confidence)} confidence"
    )
    figure.legend(loc="outside lower center", ncols=3)
