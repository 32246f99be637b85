"""The curse of dimensionality: the same easy problem, with ever more columns that do not matter."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vicinal import theory
from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import check_margin, whole
from vicinal.base.progress import task
from vicinal.base.wording import counted, quantity
from vicinal.experiments.display import plot, text_lines
from vicinal.experiments.magnitudes import at_most
from vicinal.experiments.nearest import trials
from vicinal.experiments.nearest.trials import Measured, Steps
from vicinal.render.text import Line
from vicinal.theory.bounds.nearest_sizes import log10_grid_points
from vicinal.theory.distributions import Wave, with_irrelevant_columns
from vicinal.theory.distributions.base import Seed, generator

if TYPE_CHECKING:
    from vicinal.render.charts import Chart


@dataclass(frozen=True)
class CurseOfDimensionality:
    """Each array has one value for each of `dimensions`.

    `risk` and the mean distances, to the nearest training row and to a random one, are estimates.
    The rest are textbook formulas: `log10_enough` rows keep 1-NN within `epsilon` of twice the
    Bayes error on every distribution this smooth, and with `log10_too_few` any learner has a risk
    of 1/4 on some noiseless one.
    """

    bayes_error: float
    one_nn_limit: float | None
    lipschitz: float
    rows: int
    epsilon: float
    repeats: int
    test_rows: int
    dimensions: Integers
    risk: Measured
    nearest_distance: Measured
    random_distance: Measured
    risk_bound: Floats
    log10_enough: Floats
    log10_too_few: Floats


def curse_of_dimensionality(
    dimensions: Steps = 100,
    rows: int = 1000,
    *,
    epsilon: float = 0.1,
    repeats: int = 20,
    test_rows: int = 500,
    seed: Seed = 0,
) -> CurseOfDimensionality:
    """Measure 1-NN on a fixed number of rows in the unit cube, as its dimension grows.

    The label depends on the first column alone, as in ``Wave(1)``. So the Bayes error and the
    Lipschitz constant stay the same, and any loss is due to the dimension.

    Parameters
    ----------
    dimensions : int or list of int, default=100
        The dimensions, or the largest of 1, 2, 5, 10, ...
    rows : int, default=1000
    epsilon : float, default=0.1
        The margin for which to count the rows that are enough.
    repeats, test_rows, seed
        As for `one_nn_convergence`.

    Returns
    -------
    CurseOfDimensionality

    Examples
    --------
    >>> curse_of_dimensionality([10, 100], repeats=5).risk.mean.round(1).tolist()
    [0.3, 0.4]
    """
    widths, rows = trials.checked_steps("dimensions", dimensions, 1), whole("rows", rows)
    repeats, test_rows = trials.checked_repeats(repeats), whole("test_rows", test_rows)
    epsilon, rng, line = check_margin(epsilon), generator(seed), Wave(1)
    trials.check_work(repeats, ((rows, d) for d in widths), test_rows)
    sources = [with_irrelevant_columns(line, d - 1) for d in widths]
    risks, nearest, random = np.empty((3, repeats, len(widths)))
    with task("Measuring 1-NN", risks.size) as advance:
        for trial in np.ndindex(risks.shape):
            source = sources[trial[1]]
            X, queries = source.sample_rows(rows, rng), source.sample_rows(test_rows, rng)
            risks[trial], nearest[trial] = trials.one_nn_trial(source, X, queries)
            random[trial] = np.linalg.norm(queries - rng.choice(X, test_rows), axis=1).mean()
            advance(1)
    best, slope = line.bayes_error, line.lipschitz or 0.0
    return CurseOfDimensionality(
        bayes_error=best,
        one_nn_limit=line.one_nn_limit,
        lipschitz=slope,
        rows=rows,
        epsilon=epsilon,
        repeats=repeats,
        test_rows=test_rows,
        dimensions=widths,
        risk=Measured.over(risks),
        nearest_distance=Measured.over(nearest),
        random_distance=Measured.over(random),
        risk_bound=np.array(
            [theory.one_nn_risk_bound(best, slope, d, rows, sharp=True) for d in widths]
        ),
        log10_enough=np.array([theory.one_nn_log10_sample_size(slope, d, epsilon) for d in widths]),
        log10_too_few=np.array([log10_grid_points(slope, d) for d in widths]) - math.log10(2),
    )


@text_lines.register
def _lines(record: CurseOfDimensionality) -> list[Line]:
    ratios = record.nearest_distance.mean / record.random_distance.mean
    columns = {
        "Risk": trials.estimates(record.risk),
        "Risk bound": [at_most(each, 1) for each in record.risk_bound],
        "Near/any": [f"{ratio:.2g}" for ratio in ratios],
        "Enough": [f"10^{math.ceil(10 * log) / 10:,.1f}" for log in record.log10_enough],
        "Too few": [f"10^{math.floor(10 * log + 1e-9) / 10:,.1f}" for log in record.log10_too_few],
    }
    method = trials.how_measured(record.repeats, record.test_rows)
    return [
        (
            "Source",
            f"{counted(record.rows, 'row')} in the unit cube, whose label depends on the first "
            "column alone. In every dimension the Bayes error is R* = "
            f"{quantity(record.bayes_error)} and the Lipschitz constant is "
            f"{quantity(record.lipschitz)}.",
        ),
        ("Estimate", f"1-NN's risk, and the nearest row's distance over a random row's: {method}"),
        *trials.table("Dimension", record.dimensions, columns),
        (
            "Textbook",
            f"Enough rows keep 1-NN's risk within {record.epsilon:g} of 2 R* on every distribution "
            "this smooth. With too few, every learner has a risk of at least 1/4 on some such "
            "distribution that has no noise.",
        ),
    ]


@plot.register(CurseOfDimensionality)
def _plot(record: CurseOfDimensionality) -> "Chart":
    from vicinal.experiments.nearest import plotting
    from vicinal.render.charts import chart

    widths = record.dimensions
    with chart(10.5, 4.6) as figure:
        risk, distance, rows = figure.subplots(1, 3)
        plotting.draw_level(risk, 0.5, "A coin flip", "-")
        plotting.draw_risk(
            risk, widths, "Dimension d", record.risk, record.one_nn_limit, record.bayes_error
        )
        plotting.draw_measured(
            distance, widths, record.random_distance, color=plotting.OTHER, label="To a random row"
        )
        plotting.draw_measured(
            distance, widths, record.nearest_distance, label="To the nearest row"
        )
        distance.set(title="The nearest row is hardly near", ylabel="Mean distance", ylim=(0, None))
        plotting.log_steps(distance, "Dimension d")
        name = f"Enough for 1-NN to be within {record.epsilon:g} of 2R*"
        rows.plot(widths, record.log10_enough, ".-", color=plotting.SHARP, label=name)
        name = "Too few for any learner, in the worst case"
        rows.plot(widths, record.log10_too_few, ".-", color=plotting.BOUND, label=name)
        plotting.draw_level(rows, math.log10(record.rows), "The rows used here")
        rows.yaxis.set_major_formatter("10^{x:g}")
        rows.set(title="Rows that the theorems demand", xlabel="Dimension d", ylabel="Rows")
        plotting.legend_below(distance)
        plotting.legend_below(rows)
        figure.suptitle(
            f"The curse of dimensionality: {counted(record.rows, 'row')}, one column that matters"
        )
    return figure
