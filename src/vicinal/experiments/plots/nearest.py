"""The plots of the nearest-neighbor experiments."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator

from vicinal import theory
from vicinal.base.arrays import Floats
from vicinal.base.wording import counted
from vicinal.experiments.nearest.bayes import BayesRule, Regions, rule_name
from vicinal.experiments.nearest.bias_variance import BiasVariance, ExampleFits
from vicinal.experiments.nearest.convergence import CurseOfDimensionality, OneNNConvergence
from vicinal.experiments.nearest.grid import HardGrid, points_text
from vicinal.experiments.nearest.missing_mass import EmptyCells, MissingMass
from vicinal.experiments.nearest.search_cost import SearchCost
from vicinal.experiments.plots import marks
from vicinal.experiments.plots.marks import BOUND, MEASURED, OTHER, SHARP, draw
from vicinal.render.charts import INK, MUTED, PALETTE, Chart, label, log_scale
from vicinal.theory.distributions.base import Labels

_MOST_MARKERS = 10
_EMPTY = "#f3c4bb"


@draw.register
def _bayes_rule(record: BayesRule, figure: Chart) -> None:
    regions = record.regions
    figure.set_size_inches(10.5, 4)
    best, voted, bounds = figure.subplots(1, 3)
    _draw_rule(best, regions, regions.bayes, regions.eta)
    _draw_rule(voted, regions, regions.neighbors, regions.votes)
    best.set_title(f"Bayes rule: risk {record.bayes_error:.3f}")
    voted.set_title(f"{rule_name(record, record.k[-1])}: mean risk {record.risk.mean[-1]:.3f}")
    if regions.y is None:
        best.set_ylabel(f"Probability of class {record.n_classes - 1}")
        voted.set_ylabel(f"Votes for class {record.n_classes - 1}")
    _draw_cover_hart(bounds, record)
    cut = " (a slice through the middle)" * (record.dimension > 2)
    title = f"{counted(record.rows, 'row')} from {label(record.distribution, 160)}{cut}"
    figure.suptitle(title, wrap=True)


def _draw_rule(axes: Axes, regions: Regions, answers: Labels, shares: Floats | None) -> None:
    colors, (left, right) = to_rgba_array(PALETTE), regions.x[[0, -1]]
    tints = colors[np.atleast_2d(answers) % len(colors)] * [1, 1, 1, 0.25]
    bottom, top = (-0.05, 1.05) if regions.y is None else regions.y[[0, -1]]
    extent = left, right, bottom, top
    axes.imshow(tints, extent=extent, origin="lower", aspect="auto", interpolation="nearest")
    if shares is None:
        heights = regions.rows[:, 1]
        axes.set_ylabel("Column 2")
    else:
        heights = regions.labels / max(1, regions.labels.max())
        axes.plot(regions.x, shares, color=INK, linewidth=1.2)
    axes.scatter(
        regions.rows[:, 0], heights, 12, colors[regions.labels % len(colors)], linewidths=0
    )
    axes.set(xlabel="Column 1", xlim=(left, right), ylim=(bottom, top))
    axes.grid(False)


def _draw_cover_hart(axes: Axes, record: BayesRule) -> None:
    errors = np.linspace(0, 1 - 1 / record.n_classes, 100)
    upper = [theory.cover_hart_upper(each, record.n_classes) for each in errors]
    name = "Possible limits"
    axes.fill_between(errors, errors, upper, color=MUTED, alpha=0.2, linewidth=0, label=name)
    if record.one_nn_limit is not None:
        place = record.bayes_error, record.one_nn_limit
        axes.plot(*place, "_", color=INK, markersize=18, label="1-NN's limit here")
    styles = [("o", BOUND), ("s", OTHER)]
    for k, risk, (marker, color) in zip(record.k, record.risk.mean, styles, strict=False):
        name = f"{rule_name(record, k)}, measured"
        axes.plot(record.bayes_error, risk, marker, color=color, markersize=5, label=name)
    axes.set(title="Cover and Hart's bounds", xlabel="Bayes error", ylabel="Risk")
    axes.legend(loc="lower right", fontsize=8.5, borderaxespad=0, handletextpad=0.5)


@draw.register
def _missing_mass(record: MissingMass, figure: Chart) -> None:
    axes, rows = figure.subplots(), record.rows
    smooth = np.geomspace(float(rows[0]), float(rows[-1]), 200)
    bound = record.bound[0] * rows[0] / smooth
    axes.plot(smooth, bound, color=BOUND, label="Bound r / (em)")
    axes.plot(rows, record.exact, color=SHARP, label="Exact mean")
    marks.draw_measured(axes, rows, record.measured, linestyle="", label="Measured")
    axes.set_title(f"The missing mass of r = {counted(record.cells, 'cell')}, {record.masses}")
    axes.set(ylabel="Mass of the cells that no row hit", ylim=(0, 1.15))
    marks.shade_vacuous(axes, 1)
    marks.log_steps(axes, "Rows m")
    figure.legend(loc="outside lower center", ncols=3)


@draw.register
def _empty_cells(record: EmptyCells, figure: Chart) -> None:
    cuts, empty = np.linspace(0, 1, record.slices + 1), record.counts == 0
    figure.set_size_inches(9, 5.4)
    square, bound = figure.subplots(1, 2)
    colors, width = ListedColormap(["white", _EMPTY]), min(0.4, 8 / record.slices)
    square.pcolormesh(cuts, cuts, empty.T, cmap=colors, vmin=0, vmax=1, ec=MUTED, lw=width)
    size = np.clip(2000 / record.rows, 1, 16)
    dots = square.scatter(*record.points.T, size, MEASURED, lw=0, label="Training row")
    name = f"Empty cell: {empty.sum():,} of {empty.size:,}, with mass {record.sample_mass:.3g}"
    marks.legend_below(square, handles=[dots, Patch(color=_EMPTY, label=name)])
    title = f"{counted(record.rows, 'row')} in {record.slices} \N{MULTIPLICATION SIGN} "
    square.set(title=f"{title}{record.slices} cells", aspect=1)
    square.set(xlabel="Column 1", ylabel="Column 2", xlim=(0, 1), ylim=(0, 1))
    square.grid(False)

    slices = np.arange(1, 2 * max(record.slices, round((math.e * record.rows) ** (1 / 3))) + 1)
    occupied, missed = math.sqrt(2) / slices, math.sqrt(2) * slices**2 / (math.e * record.rows)
    bound.plot(slices, occupied, color=SHARP, label="From occupied cells: the diagonal, √2 / T")
    bound.plot(slices, missed, color=BOUND, label="From empty cells: √2 T² / (em)")
    bound.plot(slices, occupied + missed, color=INK, label="The bound: their sum")
    name = f"The bound for the cells on the left, T = {record.slices}"
    bound.plot(record.slices, record.distance_bound, "o", color=INK, label=name)
    marks.draw_level(bound, record.distance.mean[0], "Measured mean distance")
    bound.set(title="Mean distance to the nearest row", xlabel="Cells along each side, T")
    bound.set_ylim(0, 2 * record.distance_bound)
    bound.locator_params("x", integer=True)
    marks.shade_vacuous(bound, math.sqrt(2))
    marks.legend_below(bound)


@draw.register
def _one_nn(record: OneNNConvergence, figure: Chart) -> None:
    def off_chart_note(bound: Floats) -> str:
        return " (off the chart)" if bound.min() > marks.HIGHEST_RISK_SHOWN else ""

    rows = record.rows
    figure.set_size_inches(9, 5)
    risk, distance = figure.subplots(1, 2)
    if record.risk_bound is not None and record.sharp_risk_bound is not None:
        for start, bound, color in (
            ("2R*", record.risk_bound, BOUND),
            ("2R*(1 - R*)", record.sharp_risk_bound, SHARP),
        ):
            name = f"{start} + c · distance bound{off_chart_note(bound)}"
            risk.plot(rows, bound, color=color, label=name)
    if record.risk_given_distance is not None:
        note = off_chart_note(record.risk_given_distance.mean)
        name = f"2R*(1 - R*) + c · measured distance{note}"
        marks.draw_measured(
            risk, rows, record.risk_given_distance, color=OTHER, marker="", label=name
        )
    marks.draw_risk(
        risk, rows, "Training rows m", record.risk, record.one_nn_limit, record.bayes_error
    )
    if record.distance_bound is not None and record.floor_distance_bound is not None:
        name = "Bound 2√d / floor(t)"
        distance.plot(rows, record.floor_distance_bound, color=BOUND, label=name)
        name = "Bound 2√d / t, with t = (em)^(1/(d+1))"
        distance.plot(rows, record.distance_bound, color=SHARP, label=name)
    marks.draw_measured(distance, rows, record.distance, label="Measured")
    if record.distance.mean.all():
        log_scale(distance, "y")
    if record.distance_bound is not None:
        marks.shade_vacuous(distance, math.sqrt(record.dimension))
    distance.set(title="Distance to the nearest row", ylabel="Mean distance")
    marks.log_steps(distance, "Training rows m")
    marks.legend_below(distance)
    figure.suptitle(f"1-NN on {label(record.distribution, 160)}", wrap=True)


@draw.register
def _curse(record: CurseOfDimensionality, figure: Chart) -> None:
    widths = record.dimensions
    figure.set_size_inches(10.5, 4.6)
    risk, distance, rows = figure.subplots(1, 3)
    marks.draw_level(risk, 0.5, "A coin flip", "-")
    marks.draw_risk(
        risk, widths, "Dimension d", record.risk, record.one_nn_limit, record.bayes_error
    )
    marks.draw_measured(
        distance, widths, record.random_distance, color=OTHER, label="To a random row"
    )
    marks.draw_measured(distance, widths, record.nearest_distance, label="To the nearest row")
    distance.set(title="Distance from a new row", ylabel="Mean distance", ylim=(0, None))
    marks.log_steps(distance, "Dimension d")
    name = f"Enough for 1-NN to be within {record.epsilon:g} of 2R*"
    rows.plot(widths, record.log10_enough, ".-", color=SHARP, label=name)
    name = "Too few for any learner, in the worst case"
    rows.plot(widths, record.log10_too_few, ".-", color=BOUND, label=name)
    marks.draw_level(rows, math.log10(record.rows), "The rows used here")
    rows.yaxis.set_major_formatter("10^{x:g}")
    rows.set(title="Rows that the theorems require", xlabel="Dimension d", ylabel="Rows")
    marks.legend_below(distance)
    marks.legend_below(rows)
    figure.suptitle(
        f"The curse of dimensionality: {counted(record.rows, 'row')}, one column that matters"
    )


@draw.register
def _hard_grid(record: HardGrid, figure: Chart) -> None:
    figure.set_size_inches(6.4, 5.2)
    axes, rows, name = figure.subplots(), record.rows, label(record.estimator)
    # The floor is drawn wide, since a learner that memorizes lies exactly on it.
    floor = "Floor for any learner: half of the unseen share"
    axes.plot(rows, record.floor, color=BOUND, linewidth=5, alpha=0.5, label=floor)
    risk = f"Risk of {name}: floor + error on seen points (never lower, by construction)"
    axes.plot(rows, record.risk.mean, ".-", color=MEASURED, label=risk)
    tested = "Test error, ± 2 standard errors: the independent check"
    mean, error = record.test_error.mean, 2 * record.test_error.standard_error
    axes.errorbar(rows, mean, error, fmt="o", color=INK, mfc="white", ms=4, lw=1, label=tested)
    marks.draw_level(axes, 0.25, "1/4")
    if record.threshold is not None and int(rows[0]) <= record.threshold <= int(rows[-1]):
        half = f"Half of the points: {counted(record.threshold, 'row')}"
        axes.axvline(record.threshold, color=MUTED, linestyle="--", linewidth=1.2, label=half)
    axes.set_title(f"A grid of {points_text(record)} points with coin-flip labels and no noise")
    axes.set(ylabel="Risk, averaged over labelings", ylim=(0, max(0.6, axes.get_ylim()[1])))
    marks.log_steps(axes, "Training rows m")
    figure.legend(loc="outside lower center")


@draw.register
def _bias_variance(record: BiasVariance, figure: Chart) -> None:
    figure.set_size_inches(9 if record.example else 6.4, 4.4)
    axes, *others = figure.subplots(1, 2 if record.example else 1, squeeze=False)[0]
    for name, part, color in (
        ("Total", record.total, INK),
        ("Squared bias", record.squared_bias, BOUND),
        ("Variance", record.variance, MEASURED),
        ("Noise", record.noise, MUTED),
    ):
        marker = "o" if len(record.k) <= _MOST_MARKERS else ""
        marks.draw_measured(axes, record.k, part, color=color, marker=marker, label=name)
    axes.plot(record.best_k, record.total.mean.min(), "o", color=INK)
    axes.set(title=f"The total is least at k = {record.best_k:,}", ylabel=f"Mean {record.loss}")
    axes.set_ylim(0, None)
    marks.log_steps(axes, "Neighbors k")
    marks.legend_below(axes, ncols=2)
    if record.example:
        _draw_fits(others[0], record.example, record.best_k)
    title = f"k-NN on {counted(record.rows, 'row')} from {label(record.distribution, 160)}"
    figure.suptitle(title, wrap=True)


def _draw_fits(axes: Axes, fits: ExampleFits, best_k: int) -> None:
    axes.scatter(fits.training_x, fits.training_y, 8, MUTED, alpha=0.5, linewidths=0)
    axes.plot(fits.x, fits.truth, "--", color=INK, linewidth=1.2, label="True mean", zorder=3)
    for k, predictions in zip(fits.k, fits.predictions, strict=True):
        color = PALETTE[0 if k < best_k else 1 if k == best_k else 2]
        width = 0.7 if k < best_k else 2
        axes.plot(fits.x, predictions, color=color, linewidth=width, label=f"k = {k:,}")
    axes.set(title="Fits to one training set", xlabel="x", ylabel="Target")
    marks.legend_below(axes, ncols=2)


@draw.register
def _search_cost(record: SearchCost, figure: Chart) -> None:
    rows, widths, middle = record.rows, record.dimensions, record.moderate_dimension_index
    figure.set_size_inches(11.5, 4.2)
    by_width, by_rows, times = figure.subplots(1, 3)
    for name, cost, color in (
        ("Scan (all rows, by definition)", record.scan, BOUND),
        ("k-d tree (scikit-learn)", record.tree, SHARP),
        ("vicinal's screen (8-bit codes)", record.screen, MEASURED),
    ):
        by_width.plot(widths, cost.share[-1], ".-", color=color, label=name)
        by_rows.plot(rows, cost.share[:, middle], ".-", color=color)
        times.plot(widths, 1e6 * cost.seconds[-1], ".-", color=color)
    name = "Candidates that the codes do not rule out"
    by_width.plot(widths, record.candidates[-1], ".:", color=MEASURED, label=name)
    by_rows.plot(rows, record.candidates[:, middle], ".:", color=MEASURED)
    most, share = counted(rows[-1], "row"), "Share of rows compared with a query"
    by_width.set(title=most, ylabel=share)
    by_rows.set(title=counted(widths[middle], "dimension"), ylabel=share)
    times.set(title=f"{most}, timed on this computer", ylabel="CPU microseconds per query")
    for axes, name in ((by_width, "Dimension d"), (by_rows, "Rows"), (times, "Dimension d")):
        marks.log_steps(axes, name)
        log_scale(axes, "y")
        if axes is not by_rows and widths[-1] <= 100:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    for axes in (by_width, by_rows):
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    figure.legend(loc="outside lower center", ncols=4)
    figure.suptitle(f"The cost of an exact {record.k:,}-NN search in the unit cube")
