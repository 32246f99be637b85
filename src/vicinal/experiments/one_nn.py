"""1-NN's risk and neighbor distance as the rows grow, under their bounds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.base.checks import whole
from vicinal.base.progress import task
from vicinal.experiments import trials
from vicinal.experiments.trials import Counts, Measured, Steps
from vicinal.theory.distributions import Classification, Wave
from vicinal.theory.distributions.interface import Seed, generator
from vicinal.theory.nearest import nn_distance_bound, one_nn_risk_bound, one_nn_risk_given_distance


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
    rows: Counts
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
    source = trials.of_classes(Wave() if distribution is None else distribution)
    sizes, repeats = trials.steps("rows", rows, 10), trials.checked_repeats(repeats)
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
        at_zero = one_nn_risk_given_distance(best, slope, 0, sharp=True)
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
        risk_bound=curve(smooth and cube, lambda n: one_nn_risk_bound(best, slope, d, n)),
        sharp_risk_bound=curve(
            smooth and cube, lambda n: one_nn_risk_bound(best, slope, d, n, sharp=True)
        ),
        distance_bound=curve(cube, lambda n: nn_distance_bound(d, n)),
        floor_distance_bound=curve(cube, lambda n: nn_distance_bound(d, n, "floor")),
        unmet=tuple(reason for reason, met in conditions.items() if not met),
    )
