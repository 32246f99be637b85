"""The curse of dimensionality: the same easy problem, with ever more columns that do not matter."""

import math
from dataclasses import dataclass

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.base.checks import check_margin, whole
from vicinal.base.progress import task
from vicinal.experiments import trials
from vicinal.experiments.trials import Counts, Measured, Steps
from vicinal.theory.distributions import Wave, with_irrelevant_columns
from vicinal.theory.distributions.interface import Seed, generator
from vicinal.theory.nearest import one_nn_risk_bound
from vicinal.theory.nearest_sizes import log10_grid_points, one_nn_log10_sample_size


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
    dimensions: Counts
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
    widths, rows = trials.steps("dimensions", dimensions, 1), whole("rows", rows)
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
        risk_bound=np.array([one_nn_risk_bound(best, slope, d, rows, sharp=True) for d in widths]),
        log10_enough=np.array([one_nn_log10_sample_size(slope, d, epsilon) for d in widths]),
        log10_too_few=np.array([log10_grid_points(slope, d) for d in widths]) - math.log10(2),
    )
