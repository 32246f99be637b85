"""1-NN under its bounds: as the rows grow, and as the dimension does."""

import math

from matplotlib.axes import Axes

from vicinal.base.arrays import Floats
from vicinal.base.wording import counted, quantity
from vicinal.experiments.curse import CurseOfDimensionality
from vicinal.experiments.one_nn import OneNNConvergence
from vicinal.experiments.shown.exhibit import lines, plot
from vicinal.experiments.shown.measured import (
    BOUND,
    OTHER,
    SHARP,
    at_most,
    draw_level,
    draw_measured,
    estimates,
    legend_below,
    log_steps,
    shade_vacuous,
    table,
)
from vicinal.render.charts import Chart, chart, label, log_scale
from vicinal.render.lines import Line

_TOP = 1.15


@lines.register
def _convergence_lines(record: OneNNConvergence) -> list[Line]:
    facts = [f"Bayes error R* = {quantity(record.bayes_error)}"]
    if record.one_nn_limit is not None:
        facts.append(f"1-NN's limit = {quantity(record.one_nn_limit)}")
    if record.lipschitz is not None:
        facts.append(f"Lipschitz constant c = {quantity(record.lipschitz)}")
    columns, notes = {"Risk": estimates(record.risk)}, []
    if record.sharp_risk_bound is not None:
        columns["Risk bound"] = [at_most(each, 1) for each in record.sharp_risk_bound]
        notes.append(("Textbook", "Risk bound = 2 R* (1 - R*) + c times the distance bound."))
    elif record.risk_given_distance is not None:
        shown = zip(
            estimates(record.risk_given_distance), record.risk_given_distance.mean, strict=True
        )
        columns["Risk bound"] = [cell + " (vacuous)" * bool(mean >= 1) for cell, mean in shown]
        notes.append(("Estimate", "Risk bound = 2 R* (1 - R*) + c times the measured distance."))
    columns["Distance"] = estimates(record.distance)
    if record.distance_bound is not None:
        diameter = math.sqrt(record.dimension)
        columns["Distance bound"] = [at_most(each, diameter) for each in record.distance_bound]
        notes.append(("Textbook", "Distance bound = 2 sqrt(d) (e m)^(-1/(d+1)), for m rows."))
    if record.unmet:
        notes.append(("Note", f"Some bounds do not apply: {', and '.join(record.unmet)}."))
    return [
        ("Source", f"Rows from {record.distribution}."),
        ("Textbook", f"{', '.join(facts)}."),
        _method("1-NN's risk and the distance to the nearest row", record),
        *table("Rows", record.rows, columns),
        *notes,
    ]


@plot.register
def _convergence_plot(record: OneNNConvergence) -> Chart:
    rows = record.rows
    with chart(9, 5) as figure:
        risk, distance = figure.subplots(1, 2)
        if record.risk_bound is not None and record.sharp_risk_bound is not None:
            for start, bound, color in (
                ("2R*", record.risk_bound, BOUND),
                ("2R*(1 - R*)", record.sharp_risk_bound, SHARP),
            ):
                name = f"{start} + c · distance bound{_unseen(bound)}"
                risk.plot(rows, bound, color=color, label=name)
        if record.risk_given_distance is not None:
            name = f"2R*(1 - R*) + c · measured distance{_unseen(record.risk_given_distance.mean)}"
            draw_measured(
                risk, rows, record.risk_given_distance, color=OTHER, marker="", label=name
            )
        _finish_risk(risk, record, "Training rows m")
        if record.distance_bound is not None and record.floor_distance_bound is not None:
            name = "Bound 2√d / floor(t)"
            distance.plot(rows, record.floor_distance_bound, color=BOUND, label=name)
            name = "Bound 2√d / t, with t = (em)^(1/(d+1))"
            distance.plot(rows, record.distance_bound, color=SHARP, label=name)
        draw_measured(distance, rows, record.distance, label="Measured")
        if record.distance.mean.all():
            log_scale(distance, "y")
        if record.distance_bound is not None:
            shade_vacuous(distance, math.sqrt(record.dimension))
        distance.set(title="Distance to the nearest row", ylabel="Mean distance")
        log_steps(distance, "Training rows m")
        legend_below(distance)
        figure.suptitle(f"1-NN on {label(record.distribution, 160)}", wrap=True)
    return figure


@lines.register
def _curse_lines(record: CurseOfDimensionality) -> list[Line]:
    ratios = record.nearest_distance.mean / record.random_distance.mean
    columns = {
        "Risk": estimates(record.risk),
        "Risk bound": [at_most(each, 1) for each in record.risk_bound],
        "Near/any": [f"{ratio:.2g}" for ratio in ratios],
        "Enough": [f"10^{math.ceil(10 * log) / 10:,.1f}" for log in record.log10_enough],
        "Too few": [f"10^{math.floor(10 * log + 1e-9) / 10:,.1f}" for log in record.log10_too_few],
    }
    return [
        (
            "Source",
            f"{counted(record.rows, 'row')} in the unit cube, whose label depends on the first "
            "column alone. In every dimension the Bayes error is R* = "
            f"{quantity(record.bayes_error)} and the Lipschitz constant is "
            f"{quantity(record.lipschitz)}.",
        ),
        _method("1-NN's risk, and the nearest row's distance over a random row's", record),
        *table("Dimension", record.dimensions, columns),
        (
            "Textbook",
            f"Enough rows keep 1-NN's risk within {record.epsilon:g} of 2 R* on every distribution "
            "this smooth. With too few, every learner has a risk of at least 1/4 on some such "
            "distribution that has no noise.",
        ),
    ]


@plot.register
def _curse_plot(record: CurseOfDimensionality) -> Chart:
    widths = record.dimensions
    with chart(10.5, 4.6) as figure:
        risk, distance, rows = figure.subplots(1, 3)
        draw_level(risk, 0.5, "A coin flip", "-")
        _finish_risk(risk, record, "Dimension d")
        draw_measured(
            distance, widths, record.random_distance, color=OTHER, label="To a random row"
        )
        draw_measured(distance, widths, record.nearest_distance, label="To the nearest row")
        distance.set(title="The nearest row is hardly near", ylabel="Mean distance", ylim=(0, None))
        log_steps(distance, "Dimension d")
        name = f"Enough for 1-NN to be within {record.epsilon:g} of 2R*"
        rows.plot(widths, record.log10_enough, ".-", color=SHARP, label=name)
        name = "Too few for any learner, in the worst case"
        rows.plot(widths, record.log10_too_few, ".-", color=BOUND, label=name)
        draw_level(rows, math.log10(record.rows), "The rows used here")
        rows.yaxis.set_major_formatter("10^{x:g}")
        rows.set(title="Rows that the theorems demand", xlabel="Dimension d", ylabel="Rows")
        legend_below(distance)
        legend_below(rows)
        figure.suptitle(
            f"The curse of dimensionality: {counted(record.rows, 'row')}, one column that matters"
        )
    return figure


def _method(what: str, record: OneNNConvergence | CurseOfDimensionality) -> Line:
    return "Estimate", (
        f"{what}: means of {record.repeats:,} training sets, each tested on "
        f"{counted(record.test_rows, 'row')}, with standard errors."
    )


def _unseen(bound: Floats) -> str:
    return " (off the chart)" if bound.min() > _TOP else ""


def _finish_risk(axes: Axes, record: OneNNConvergence | CurseOfDimensionality, name: str) -> None:
    steps = record.rows if isinstance(record, OneNNConvergence) else record.dimensions
    draw_measured(axes, steps, record.risk, label="Measured")
    draw_level(axes, record.one_nn_limit, "Limit with unlimited rows", "--")
    draw_level(axes, record.bayes_error, "Bayes error R*")
    axes.set(title="Risk of 1-NN", ylabel="Chance of a wrong label")
    axes.set_ylim(0, min(_TOP, 1.03 * axes.get_ylim()[1]))
    shade_vacuous(axes, 1)
    log_steps(axes, name)
    legend_below(axes)
