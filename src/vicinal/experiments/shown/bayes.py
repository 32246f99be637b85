"""The Bayes rule beside a k-NN rule, and both beside Cover and Hart's bounds."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from vicinal.base.arrays import Floats
from vicinal.base.wording import counted, quantity
from vicinal.experiments.bayes import BayesRule, Regions
from vicinal.experiments.shown import measured
from vicinal.experiments.shown.exhibit import lines, plot
from vicinal.render.charts import INK, MUTED, PALETTE, Chart, chart, label
from vicinal.render.lines import Line
from vicinal.theory.distributions.interface import Labels
from vicinal.theory.nearest_limits import cover_hart_upper


@lines.register
def _lines(record: BayesRule) -> list[Line]:
    best, limit = record.bayes_error, record.one_nn_limit
    known = "" if limit is None else f" Here it is {quantity(limit)}."
    risks = zip(record.k, measured.estimates(record.risk), strict=True)
    return [
        ("Source", f"Rows from {record.distribution}."),
        (
            "Textbook",
            f"The Bayes rule answers the likeliest class. Its risk is {quantity(best)}, and no "
            "rule has less.",
        ),
        (
            "Textbook",
            f"With unlimited rows, 1-NN's risk lies from {measured.at_least(best)} to "
            f"{measured.at_most(record.cover_hart_upper)} (Cover and Hart).{known} With finitely "
            "many it can be higher.",
        ),
        (
            "Estimate",
            f"On {counted(record.rows, 'row')}, the risk is "
            f"{' and '.join(f'{risk} for {_name(record, k)}' for k, risk in risks)}: means of "
            f"{record.repeats:,} training sets, each tested on {counted(record.test_rows, 'row')}, "
            "with standard errors.",
        ),
    ]


@plot.register
def _plot(record: BayesRule) -> Chart:
    regions = record.regions
    with chart(10.5, 4) as figure:
        best, voted, bounds = figure.subplots(1, 3)
        _draw_rule(best, regions, regions.bayes, regions.eta)
        _draw_rule(voted, regions, regions.neighbors, regions.votes)
        best.set_title(f"Bayes rule: risk {record.bayes_error:.3f}")
        voted.set_title(f"{_name(record, record.k[-1])}: mean risk {record.risk.mean[-1]:.3f}")
        if regions.y is None:
            best.set_ylabel(f"Chance of class {record.n_classes - 1}")
            voted.set_ylabel(f"Votes for class {record.n_classes - 1}")
        _draw_cover_hart(bounds, record)
        cut = " (a slice through the middle)" * (record.dimension > 2)
        title = f"{counted(record.rows, 'row')} from {label(record.distribution, 160)}{cut}"
        figure.suptitle(title, wrap=True)
    return figure


def _name(record: BayesRule, k: int) -> str:
    return f"{k:,}-NN{' by 1/distance' * bool(k > 1 and record.weights == 'distance')}"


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
    upper = [cover_hart_upper(each, record.n_classes) for each in errors]
    name = "Possible limits"
    axes.fill_between(errors, errors, upper, color=MUTED, alpha=0.2, linewidth=0, label=name)
    if record.one_nn_limit is not None:
        place = record.bayes_error, record.one_nn_limit
        axes.plot(*place, "_", color=INK, markersize=18, label="1-NN's limit here")
    looks = [("o", measured.BOUND), ("s", measured.OTHER)]
    for k, risk, (marker, color) in zip(record.k, record.risk.mean, looks, strict=False):
        name = f"{_name(record, k)}, measured"
        axes.plot(record.bayes_error, risk, marker, color=color, markersize=5, label=name)
    axes.set(title="Cover and Hart's bounds", xlabel="Bayes error", ylabel="Risk")
    axes.legend(loc="lower right", fontsize=8.5, borderaxespad=0, handletextpad=0.5)
