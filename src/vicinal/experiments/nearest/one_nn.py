"""1-NN's risk and neighbor distance as the rows grow, under their bounds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vicinal import theory
from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import whole
from vicinal.base.progress import task
from vicinal.base.wording import quantity
from vicinal.experiments.display import plot, text_lines
from vicinal.experiments.magnitudes import at_most
from vicinal.experiments.nearest import trials
from vicinal.experiments.nearest.trials import Measured, Steps
from vicinal.render.text import Line
from vicinal.theory.distributions import Classification, Wave
from vicinal.theory.distributions.base import Seed, generator

if TYPE_CHECKING:
    from vicinal.render.charts import Chart


@dataclass(frozen=True)
class OneNNConvergence:
    """Each array has one value for each of `rows`. A bound is None if its conditions do not hold.

    `risk` and `distance` are estimates, and so is `risk_given_distance`, the sharp bound at the
    measured distance. The other bounds are textbook formulas.
    """

    distribution: str
    dimension: int
    bayes_error: float
    one_nn_limit: float | None
    lipschitz: float | None
    repeats: int
    test_rows: int
    rows: Integers
    risk: Measured
    distance: Measured
    risk_given_distance: Measured | None
    risk_bound: Floats | None
    sharp_risk_bound: Floats | None
    distance_bound: Floats | None
    floor_distance_bound: Floats | None
    unmet: tuple[str, ...]


def one_nn_convergence(
    distribution: Classification | None = None,
    rows: Steps = 50_000,
    *,
    repeats: int = 20,
    test_rows: int = 1000,
    seed: Seed = 0,
) -> OneNNConvergence:
    """Measure 1-NN's mean risk and mean neighbor distance on ever more rows.

    Parameters
    ----------
    distribution : Classification, optional
        One of `vicinal.theory.distributions`. The default is ``Wave(2)``.
    rows : int or list of int, default=50_000
        The numbers of training rows, or the largest of 10, 20, 50, 100, ...
    repeats : int, default=20
        How many independent training sets of each size to average.
    test_rows : int, default=1000
        How many new rows to test each one on.
    seed : int, default=0

    Returns
    -------
    OneNNConvergence

    Examples
    --------
    >>> result = one_nn_convergence(rows=[100, 1000], repeats=5)
    >>> (result.risk.mean < result.sharp_risk_bound).tolist()
    [True, True]
    """
    source = trials.checked_classification(Wave() if distribution is None else distribution)
    sizes, repeats = trials.checked_steps("rows", rows, 10), trials.checked_repeats(repeats)
    test_rows, rng, d = whole("test_rows", test_rows), generator(seed), source.dimension
    trials.check_work(repeats, ((n, max(d, source.n_classes - 1)) for n in sizes), test_rows)
    risks, distances = np.empty((2, repeats, len(sizes)))
    with task("Measuring 1-NN", repeats) as advance:
        for repeat in range(repeats):
            X, queries = source.sample_rows(sizes[-1], rng), source.sample_rows(test_rows, rng)
            found = [trials.one_nn_trial(source, X[:n], queries) for n in sizes]
            risks[repeat], distances[repeat] = np.transpose(found)
            advance(1)

    best, slope, cube = source.bayes_error, source.lipschitz or 0.0, source.in_unit_cube
    conditions = {
        "the rows leave the unit cube": cube,
        "there are more than two classes": source.n_classes == 2,
        "eta has no known Lipschitz constant": source.lipschitz is not None,
    }
    smooth, given_distance = source.n_classes == 2 and source.lipschitz is not None, None
    if smooth:
        at_zero = theory.one_nn_risk_given_distance(best, slope, 0, sharp=True)
        given_distance = Measured.over(at_zero + slope * distances)

    def curve(holds: bool, bound: Callable[[int], float]) -> Floats | None:
        return np.array([bound(n) for n in sizes]) if holds else None

    return OneNNConvergence(
        distribution=source.description,
        dimension=d,
        bayes_error=best,
        one_nn_limit=source.one_nn_limit,
        lipschitz=source.lipschitz,
        repeats=repeats,
        test_rows=test_rows,
        rows=sizes,
        risk=Measured.over(risks),
        distance=Measured.over(distances),
        risk_given_distance=given_distance,
        risk_bound=curve(smooth and cube, lambda n: theory.one_nn_risk_bound(best, slope, d, n)),
        sharp_risk_bound=curve(
            smooth and cube, lambda n: theory.one_nn_risk_bound(best, slope, d, n, sharp=True)
        ),
        distance_bound=curve(cube, lambda n: theory.nn_distance_bound(d, n)),
        floor_distance_bound=curve(cube, lambda n: theory.nn_distance_bound(d, n, "floor")),
        unmet=tuple(reason for reason, met in conditions.items() if not met),
    )


@text_lines.register
def _lines(record: OneNNConvergence) -> list[Line]:
    facts = [f"Bayes error R* = {quantity(record.bayes_error)}"]
    if record.one_nn_limit is not None:
        facts.append(f"1-NN's limit = {quantity(record.one_nn_limit)}")
    if record.lipschitz is not None:
        facts.append(f"Lipschitz constant c = {quantity(record.lipschitz)}")
    columns, notes = {"Risk": trials.estimates(record.risk)}, []
    if record.sharp_risk_bound is not None:
        columns["Risk bound"] = [at_most(each, 1) for each in record.sharp_risk_bound]
        notes.append(("Textbook", "Risk bound = 2 R* (1 - R*) + c times the distance bound."))
    elif record.risk_given_distance is not None:
        shown = zip(
            trials.estimates(record.risk_given_distance),
            record.risk_given_distance.mean,
            strict=True,
        )
        columns["Risk bound"] = [cell + " (vacuous)" * bool(mean >= 1) for cell, mean in shown]
        notes.append(("Estimate", "Risk bound = 2 R* (1 - R*) + c times the measured distance."))
    columns["Distance"] = trials.estimates(record.distance)
    if record.distance_bound is not None:
        diameter = math.sqrt(record.dimension)
        columns["Distance bound"] = [at_most(each, diameter) for each in record.distance_bound]
        notes.append(("Textbook", "Distance bound = 2 sqrt(d) (e m)^(-1/(d+1)), for m rows."))
    if record.unmet:
        notes.append(("Note", f"Some bounds do not apply: {', and '.join(record.unmet)}."))
    method = trials.how_measured(record.repeats, record.test_rows)
    return [
        ("Source", f"Rows from {record.distribution}."),
        ("Textbook", f"{', '.join(facts)}."),
        ("Estimate", f"1-NN's risk and the distance to the nearest row: {method}"),
        *trials.table("Rows", record.rows, columns),
        *notes,
    ]


@plot.register(OneNNConvergence)
def _plot(record: OneNNConvergence) -> "Chart":
    from vicinal.experiments.nearest import plotting
    from vicinal.render.charts import chart, label, log_scale

    def off_chart_note(bound: Floats) -> str:
        return " (off the chart)" if bound.min() > plotting.HIGHEST_RISK_SHOWN else ""

    rows = record.rows
    with chart(9, 5) as figure:
        risk, distance = figure.subplots(1, 2)
        if record.risk_bound is not None and record.sharp_risk_bound is not None:
            for start, bound, color in (
                ("2R*", record.risk_bound, plotting.BOUND),
                ("2R*(1 - R*)", record.sharp_risk_bound, plotting.SHARP),
            ):
                name = f"{start} + c · distance bound{off_chart_note(bound)}"
                risk.plot(rows, bound, color=color, label=name)
        if record.risk_given_distance is not None:
            note = off_chart_note(record.risk_given_distance.mean)
            name = f"2R*(1 - R*) + c · measured distance{note}"
            plotting.draw_measured(
                risk, rows, record.risk_given_distance, color=plotting.OTHER, marker="", label=name
            )
        plotting.draw_risk(
            risk, rows, "Training rows m", record.risk, record.one_nn_limit, record.bayes_error
        )
        if record.distance_bound is not None and record.floor_distance_bound is not None:
            name = "Bound 2√d / floor(t)"
            distance.plot(rows, record.floor_distance_bound, color=plotting.BOUND, label=name)
            name = "Bound 2√d / t, with t = (em)^(1/(d+1))"
            distance.plot(rows, record.distance_bound, color=plotting.SHARP, label=name)
        plotting.draw_measured(distance, rows, record.distance, label="Measured")
        if record.distance.mean.all():
            log_scale(distance, "y")
        if record.distance_bound is not None:
            plotting.shade_vacuous(distance, math.sqrt(record.dimension))
        distance.set(title="Distance to the nearest row", ylabel="Mean distance")
        plotting.log_steps(distance, "Training rows m")
        plotting.legend_below(distance)
        figure.suptitle(f"1-NN on {label(record.distribution, 160)}", wrap=True)
    return figure
