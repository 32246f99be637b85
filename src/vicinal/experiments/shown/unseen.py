"""What a sample has not seen: the missing mass, and the grid whose unseen points defeat all."""

import numpy as np

from vicinal.base.wording import counted, quantity
from vicinal.experiments.grid import HardGrid
from vicinal.experiments.shown import measured
from vicinal.experiments.shown.exhibit import lines, plot
from vicinal.experiments.unseen import MissingMass
from vicinal.render.charts import MUTED, Chart, chart, label
from vicinal.render.lines import Line


@lines.register
def _missing_lines(record: MissingMass) -> list[Line]:
    columns = {
        "Measured": measured.estimates(record.measured),
        "Exact": [quantity(each) for each in record.exact],
        "Bound": [measured.at_most(each, 1) for each in record.bound],
    }
    return [
        ("Source", f"r = {counted(record.cells, 'cell')} with {record.masses}."),
        (
            "Estimate",
            f"The total mass of the cells that m rows all miss: the mean of {record.repeats:,} "
            "samples, with its standard error.",
        ),
        *measured.table("Rows", record.rows, columns),
        (
            "Textbook",
            "The exact mean is the sum of w (1 - w)^m over the masses w. It is at most r / (e m), "
            "whatever they are.",
        ),
    ]


@plot.register
def _missing_plot(record: MissingMass) -> Chart:
    with chart() as figure:
        axes, rows = figure.subplots(), record.rows
        smooth = np.geomspace(float(rows[0]), float(rows[-1]), 200)
        bound = record.bound[0] * rows[0] / smooth
        axes.plot(smooth, bound, color=measured.BOUND, label="Bound r / (em)")
        axes.plot(rows, record.exact, color=measured.SHARP, label="Exact mean")
        measured.draw_measured(axes, rows, record.measured, linestyle="", label="Measured")
        axes.set_title(f"The missing mass of r = {counted(record.cells, 'cell')}, {record.masses}")
        axes.set(ylabel="Mass of the cells that no row hit", ylim=(0, 1.15))
        measured.shade_vacuous(axes, 1)
        measured.log_steps(axes, "Rows m")
        figure.legend(loc="outside lower center", ncols=3)
    return figure


@lines.register
def _grid_lines(record: HardGrid) -> list[Line]:
    columns = {
        "Risk": measured.estimates(record.risk),
        "Floor": [measured.at_least(each) for each in record.floor],
    }
    return [
        (
            "Source",
            f"The {_points(record)} points of a grid in the unit cube, labeled by coin flips. The "
            f"Bayes error is 0, and the Lipschitz constant is {record.lipschitz:,}.",
        ),
        (
            "Estimate",
            f"The risk of {record.estimator}: the mean of {record.repeats:,} labelings, each "
            f"tested on {counted(record.test_rows, 'row')}, with its standard error.",
        ),
        *measured.table("Rows", record.rows, columns),
        (
            "Textbook",
            "Averaged over all labelings, any learner's risk on m rows is at least the floor, "
            f"(1 - 1/points)^m / 2. Up to m = {_threshold(record)} that is 1/4 or more, so some "
            "labeling is at least that hard for it. Others may be easy, and an estimate can fall "
            "below the floor by chance.",
        ),
    ]


@plot.register
def _grid_plot(record: HardGrid) -> Chart:
    with chart(6.4, 4.4) as figure:
        axes, rows, name = figure.subplots(), record.rows, label(record.estimator)
        measured.draw_measured(axes, rows, record.risk, label=f"Measured risk of {name}")
        floor = "Floor for any learner: half of the unseen share"
        axes.plot(rows, record.floor, color=measured.BOUND, label=floor)
        measured.draw_level(axes, 0.25, "A quarter")
        if record.threshold is not None and int(rows[0]) <= record.threshold <= int(rows[-1]):
            half = f"Half of the points: {counted(record.threshold, 'row')}"
            axes.axvline(record.threshold, color=MUTED, linestyle="--", linewidth=1.2, label=half)
        axes.set_title(f"A grid of {_points(record)} points with coin-flip labels and no noise")
        axes.set(ylabel="Risk, averaged over labelings", ylim=(0, max(0.6, axes.get_ylim()[1])))
        measured.log_steps(axes, "Training rows m")
        figure.legend(loc="outside lower center", ncols=2)
    return figure


def _points(record: HardGrid) -> str:
    return f"{record.lipschitz + 1}^{record.dimension}"


def _threshold(record: HardGrid) -> str:
    is_short = record.threshold is not None and record.threshold < 10**15
    return f"{record.threshold:,}" if is_short else f"{_points(record)} / 2"
